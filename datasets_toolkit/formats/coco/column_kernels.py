"""Compiled loops that fill columns, and convert between them and lists of Python values."""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from math import isfinite

    from numpy.typing import NDArray

    memcpy: Any
    populate_pages: Any

    Bytes = NDArray[np.uint8]
    OutBytes = NDArray[np.uint8]
    OutDoubles = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    OutLongs = NDArray[np.int64]
else:
    from cython.cimports.datasets_toolkit.formats.coco.memory_pages import populate_pages
    from cython.cimports.libc.math import isfinite
    from cython.cimports.libc.string import memcpy

    Bytes = cython.typedef(cython.const[cython.uchar][::1])
    OutBytes = cython.typedef(cython.uchar[::1])
    OutDoubles = cython.typedef(cython.double[::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    OutLongs = cython.typedef(cython.longlong[::1])

_NAN = cython.declare(cython.double, float("nan"))


@cython.cfunc
@cython.inline
@cython.exceptval(-1.0, check=True)
def _to_finite(value: Any) -> cython.double:
    number: cython.double = value
    if not isfinite(number):
        raise ArithmeticError(value)
    return number


def convert_floats(values: list[Any]) -> Any:
    """Return (N,) float64, with NaN for None. Raise `ArithmeticError` for a non-finite value."""
    column = np.empty(len(values))
    out: OutDoubles = column
    row: cython.Py_ssize_t
    for row in range(len(values)):
        out[row] = _NAN if values[row] is None else _to_finite(values[row])
    return column


def convert_boxes(values: list[Any]) -> Any:
    """Return tuples of 4 numbers as (N, 4) float64, with NaN for None and for an empty tuple."""
    column = np.empty((len(values), 4))
    out: OutMatrix = column
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    for row in range(len(values)):
        box: tuple[Any, ...] = values[row] or ()
        if len(box) not in (0, 4):
            raise ValueError(f"expected 4 numbers, got {len(box)}")
        for index in range(4):
            out[row, index] = _to_finite(box[index]) if box else _NAN
    return column


def convert_integers(values: list[Any]) -> Any:
    """Return (N,) int64, with -1 for None. Raise `OverflowError` beyond 64 bits."""
    column = np.empty(len(values), np.int64)
    out: OutLongs = column
    row: cython.Py_ssize_t
    for row in range(len(values)):
        out[row] = -1 if values[row] is None else values[row]
    return column


def copy_to_new_pages(source: Bytes, target: OutBytes) -> None:
    """Copy (N,) uint8 `source` into memory that was never written, without the GIL. N is positive.

    One system call that allocates all pages takes half the time of a page fault for each.
    """
    with cython.nogil:
        populate_pages(cython.address(target[0]), target.shape[0])
        memcpy(cython.address(target[0]), cython.address(source[0]), target.shape[0])


def make_records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Return a dict for each row, without None values."""
    row: cython.Py_ssize_t
    record: dict[str, Any]
    records: list[dict[str, Any]] = [{} for _ in next(iter(columns.values()))]
    for key in columns:
        column: list[Any] = columns[key]
        for row in range(len(records)):
            if (value := column[row]) is not None:
                record = records[row]
                record[key] = value
    return records
