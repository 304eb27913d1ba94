"""Compiled loops that write JSON text. Callers allocate the buffers."""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from numpy.typing import NDArray

    memcpy: Any

    Bytes = NDArray[np.uint8]
    Longs = NDArray[np.int64]
    OutBytes = NDArray[np.uint8]
    OutLongs = NDArray[np.int64]
else:
    from cython.cimports.libc.string import memcpy

    Bytes = cython.typedef(cython.const[cython.uchar][::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    OutBytes = cython.typedef(cython.uchar[::1])
    OutLongs = cython.typedef(cython.longlong[::1])

MAX_NUMBER_BYTES = 22
"""A sign, 19 digits, a decimal point and a comma."""


def format_decimals(
    mantissas: Longs, decimal_count: cython.int, target: OutBytes, offsets: OutLongs
) -> None:
    """Write each of N numbers `mantissas / 10 ** decimal_count`, and a comma after it.

    Args:
        mantissas: (N,) int64.
        decimal_count: From 0 to 18. Trailing zeros after the first decimal are omitted.
        target: uint8, at least N * `MAX_NUMBER_BYTES` long.
        offsets: (N + 1,) int64. Receives each number's offset in `target`, then the total length.
    """
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    cursor: cython.Py_ssize_t = 0
    digit_count: cython.int
    fraction_count: cython.int
    magnitude: cython.ulonglong
    quotient: cython.ulonglong
    with cython.nogil:
        for row in range(mantissas.shape[0]):
            offsets[row] = cursor
            magnitude = mantissas[row]
            if mantissas[row] < 0:
                magnitude = 0 - magnitude
                target[cursor] = ord("-")
                cursor += 1
            fraction_count = decimal_count
            while fraction_count > 1 and magnitude % 10 == 0:
                magnitude //= 10
                fraction_count -= 1
            digit_count, quotient = 1, magnitude // 10
            while quotient:
                quotient //= 10
                digit_count += 1
            digit_count = max(digit_count, fraction_count + 1) + (fraction_count > 0)
            cursor += digit_count
            for index in range(digit_count):
                if index == fraction_count and fraction_count:
                    target[cursor - 1 - index] = ord(".")
                else:
                    target[cursor - 1 - index] = ord("0") + magnitude % 10
                    magnitude //= 10
            target[cursor] = ord(",")
            cursor += 1
    offsets[mantissas.shape[0]] = cursor


def append_slices(
    prefix: Bytes, data: Bytes, starts: Longs, stops: Longs, target: OutBytes, cursors: OutLongs
) -> None:
    """For each non-empty `data[starts[i]:stops[i]]`, write `prefix` and it at `cursors[i]`.

    Each cursor is an offset in `target`, and advances by the number of bytes written.
    """
    row: cython.Py_ssize_t
    length: cython.Py_ssize_t
    prefix_length: cython.Py_ssize_t = prefix.shape[0]
    with cython.nogil:
        for row in range(starts.shape[0]):
            length = stops[row] - starts[row]
            if length > 0:
                if prefix_length:
                    memcpy(
                        cython.address(target[cursors[row]]),
                        cython.address(prefix[0]),
                        prefix_length,
                    )
                    cursors[row] += prefix_length
                memcpy(
                    cython.address(target[cursors[row]]), cython.address(data[starts[row]]), length
                )
                cursors[row] += length
