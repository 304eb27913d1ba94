"""Classifies parsed COCO `segmentation` values by encoding, in one pass without the GIL."""

from typing import Any

import cython
import numpy as np

from datasets_toolkit.geometry import mask_codes

if not cython.compiled:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from datasets_toolkit.io.tape_kernels import TapeReader

    ARRAY_TAG: int
    OBJECT_TAG: int
    STRING_TAG: int
    BytePointer = Any
    CharPointer = Any
    Tape = Any
    count_array_words: Any
    get_end: Callable[..., int]
    get_number: Any
    get_type: Any
    is_string_equal: Any
    skip_value: Any

    OutBytes = NDArray[np.uint8]
    Positions = NDArray[np.int32]
    OutPositions = NDArray[np.int32]
    OutLongMatrix = NDArray[np.int64]
    Long = int
else:
    from cython.cimports.datasets_toolkit.io.json_tape import (
        ARRAY_TAG,
        OBJECT_TAG,
        STRING_TAG,
        BytePointer,
        CharPointer,
        Tape,
        count_array_words,
        get_end,
        get_number,
        get_type,
        is_string_equal,
        skip_value,
    )
    from cython.cimports.datasets_toolkit.io.tape_kernels import TapeReader

    OutBytes = cython.typedef(cython.uchar[::1])
    Positions = cython.typedef(cython.const[cython.int][::1])
    OutPositions = cython.typedef(cython.int[::1])
    OutLongMatrix = cython.typedef(cython.longlong[:, ::1])
    Long = cython.typedef(cython.longlong)

POLYGONS = cython.declare(cython.uchar, mask_codes.POLYGONS)
RUN_COUNTS = cython.declare(cython.uchar, mask_codes.RUN_COUNTS)
RUN_TEXT = cython.declare(cython.uchar, mask_codes.RUN_TEXT)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_member(tape: Tape, parent: Long, key: CharPointer, key_length: Long) -> Long:
    """Return the position of the last value of `key` in the object at `parent`, or 0."""
    member: Long = 0
    position: Long = parent + 1
    while position < get_end(tape, parent):
        if is_string_equal(tape, position, cython.cast(BytePointer, key), key_length):
            member = position + 1
        position = skip_value(tape, position + 1)
    return member


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _are_items_arrays(tape: Tape, parent: Long) -> cython.bint:
    position: Long = parent + 1
    while get_type(tape, position) == ARRAY_TAG:
        position = get_end(tape, position) + 1
    return position == get_end(tape, parent)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _are_items_sizes(tape: Tape, parent: Long) -> cython.bint:
    """Return whether all items of the array at `parent` are integers from 0 to 2**31 - 1."""
    position: Long
    for position in range(parent + 1, get_end(tape, parent), 2):
        number: cython.double = get_number(tape, position)
        if not 0 <= number <= 0x7FFFFFFF or number != cython.cast(Long, number):
            return False
    return True


def scan_segmentations(reader: TapeReader, positions: Positions) -> tuple[Any, Any, Any] | None:
    """Validate the structure of N `segmentation` values, except for the items of polygon rings.

    Args:
        reader: The parser of the records.
        positions: (N,) int32 positions of the values.

    Returns:
        None if a value is invalid. Otherwise the (N,) uint8 encodings of `mask_codes`, the (N, 2)
        int64 RLE sizes, and the (N,) int32 positions of the RLE `counts`. Other rows have zeros.
    """
    encodings = np.zeros(positions.shape[0], np.uint8)
    sizes = np.zeros((positions.shape[0], 2), np.int64)
    count_positions = np.zeros(positions.shape[0], np.int32)
    out_encodings: OutBytes = encodings
    out_sizes: OutLongMatrix = sizes
    out_counts: OutPositions = count_positions
    tape: Tape = reader.tape
    is_valid: cython.bint = True
    row: Long
    with cython.nogil:
        for row in range(positions.shape[0]):
            position: Long = positions[row]
            if get_type(tape, position) != OBJECT_TAG:
                if count_array_words(tape, position):
                    out_encodings[row] = POLYGONS
                    is_valid &= get_type(tape, position) == ARRAY_TAG and _are_items_arrays(
                        tape, position
                    )
                continue
            size: Long = _find_member(tape, position, b"size", 4)
            if count_array_words(tape, size) != 4 or not _are_items_sizes(tape, size):
                is_valid = False
                break
            out_sizes[row, 0] = cython.cast(Long, get_number(tape, size + 1))
            out_sizes[row, 1] = cython.cast(Long, get_number(tape, size + 3))
            counts: Long = _find_member(tape, position, b"counts", 6)
            out_counts[row] = cython.cast(cython.int, counts)
            if get_type(tape, counts) == STRING_TAG:
                out_encodings[row] = RUN_TEXT
            else:
                out_encodings[row] = RUN_COUNTS
                is_valid &= get_type(tape, counts) == ARRAY_TAG and _are_items_sizes(tape, counts)
    return (encodings, sizes, count_positions) if is_valid else None
