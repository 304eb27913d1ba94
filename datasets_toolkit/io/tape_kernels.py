"""Copies the values of parsed JSON into columns. `json_tape.pxd` describes the parsed form.

Every `positions` argument is (N,) int32, and must come from the same parser since its last
`parse_records`. A `read_*` method treats an absent value like null, and returns None if any value
has a type that it does not read.
"""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from numpy.typing import NDArray

    ARRAY_TAG: int
    FALSE_TAG: int
    INT64_TAG: int
    NULL_TAG: int
    STRING_TAG: int
    TRUE_TAG: int
    DoublePointer = Any
    Tape = Any
    count_array_words: Any
    get_end: Any
    get_number: Any
    get_string: Any
    get_string_length: Any
    get_type: Any
    skip_value: Any
    NAN: float
    memcpy: Any

    OutBytes = NDArray[np.uint8]
    Positions = NDArray[np.int32]
    OutPositions = NDArray[np.int32]
    OutLongs = NDArray[np.int64]
    OutDoubles = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    Long = int
else:
    from cython.cimports.datasets_toolkit.io.json_tape import (
        ARRAY_TAG,
        FALSE_TAG,
        INT64_TAG,
        NULL_TAG,
        STRING_TAG,
        TRUE_TAG,
        Tape,
        count_array_words,
        get_end,
        get_number,
        get_string,
        get_string_length,
        get_type,
        skip_value,
    )
    from cython.cimports.libc.math import NAN
    from cython.cimports.libc.string import memcpy

    OutBytes = cython.typedef(cython.uchar[::1])
    Positions = cython.typedef(cython.const[cython.int][::1])
    OutPositions = cython.typedef(cython.int[::1])
    OutLongs = cython.typedef(cython.longlong[::1])
    OutDoubles = cython.typedef(cython.double[::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    DoublePointer = cython.typedef(cython.p_double)
    Long = cython.typedef(cython.longlong)

_MAX_EXACT_INTEGER = cython.declare(cython.double, 2.0**53)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _copy_numbers(tape: Tape, position: Long, count: Long, out: DoublePointer) -> cython.bint:
    """Copy the `count` items of the array at `position`. Return whether all are numbers."""
    index: Long
    for index in range(count):
        out[index] = get_number(tape, position + 1 + 2 * index)
        if out[index] != out[index]:
            return False
    return True


@cython.cfunc
def _count_words(tape: Tape, positions: Positions) -> Long:
    count: Long = 0
    row: Long
    for row in range(positions.shape[0]):
        count += max(count_array_words(tape, positions[row]), 0)
    return count


class TapeReader:
    """Reads the tape that a subclass has parsed. `tape_kernels.pxd` makes it an extension type."""

    if not cython.compiled:
        tape: Tape

    def list_items(self, positions: Positions) -> tuple[Any, Any]:
        """Return the positions of the items of each array, and (N + 1,) int64 offsets into them.

        A value of another type has no items.
        """
        offsets = np.zeros(positions.shape[0] + 1, np.int64)
        out_offsets: OutLongs = offsets
        items = np.empty(_count_words(self.tape, positions), np.int32)
        out: OutPositions = items
        count: Long = 0
        row: Long
        for row in range(positions.shape[0]):
            if get_type(self.tape, positions[row]) == ARRAY_TAG:
                position: Long = positions[row] + 1
                while position < get_end(self.tape, positions[row]):
                    out[count] = position
                    count += 1
                    position = skip_value(self.tape, position)
            out_offsets[row + 1] = count
        return items[:count], offsets

    def read_floats(self, positions: Positions) -> Any:
        """Return (N,) float64 numbers, with NaN for null."""
        numbers = np.empty(positions.shape[0])
        out: OutDoubles = numbers
        row: Long
        for row in range(positions.shape[0]):
            out[row] = get_number(self.tape, positions[row])
            if out[row] != out[row] and get_type(self.tape, positions[row]) != NULL_TAG:
                return None
        return numbers

    def read_integers(
        self,
        positions: Positions,
        minimum: Long = 1 - 2**63,
        maximum: Long = 2**63 - 1,
        accepts_null: cython.bint = True,
        accepts_bool: cython.bint = False,
    ) -> Any:
        """Return (N,) int64 numbers within the inclusive bounds, with -1 for null. 2.0 is 2."""
        integers = np.empty(positions.shape[0], np.int64)
        out: OutLongs = integers
        row: Long
        value: Long
        for row in range(positions.shape[0]):
            value_type: cython.int = get_type(self.tape, positions[row])
            if value_type == INT64_TAG:
                value = cython.cast(Long, self.tape.words[positions[row] + 1])
            elif value_type == NULL_TAG and accepts_null:
                out[row] = -1
                continue
            elif value_type in (TRUE_TAG, FALSE_TAG) and accepts_bool:
                value = value_type == TRUE_TAG
            else:
                number: cython.double = get_number(self.tape, positions[row])
                if not -_MAX_EXACT_INTEGER <= number <= _MAX_EXACT_INTEGER:
                    return None
                value = cython.cast(Long, number)
                if value != number:
                    return None
            if not minimum <= value <= maximum:
                return None
            out[row] = value
        return integers

    def read_vectors(self, positions: Positions, length: Long) -> Any:
        """Return arrays of `length` numbers as (N, length) float64, with NaN for null and []."""
        vectors = np.empty((positions.shape[0], length))
        out: OutMatrix = vectors
        is_valid: cython.bint = True
        row: Long
        index: Long
        with cython.nogil:
            for row in range(positions.shape[0]):
                word_count: Long = count_array_words(self.tape, positions[row])
                if word_count == 0:
                    for index in range(length):
                        out[row, index] = NAN
                else:
                    is_valid &= word_count == 2 * length and _copy_numbers(
                        self.tape, positions[row], length, cython.address(out[row, 0])
                    )
        return vectors if is_valid else None

    def read_number_lists(self, positions: Positions, keeps_numbers: cython.bint = True) -> Any:
        """Return the float64 items of arrays of numbers, and (N + 1,) int64 offsets into them.

        Null is an empty array. Without `keeps_numbers`, the items have shape (count, 0).
        """
        numbers = np.empty(_count_words(self.tape, positions) // 2)
        out: OutDoubles = numbers
        offsets = np.zeros(positions.shape[0] + 1, np.int64)
        out_offsets: OutLongs = offsets
        count: Long = 0
        is_valid: cython.bint = True
        row: Long
        with cython.nogil:
            for row in range(positions.shape[0]):
                word_count: Long = count_array_words(self.tape, positions[row])
                if word_count % 2:  # This includes -1, for another type.
                    is_valid = False
                elif word_count:
                    is_valid &= _copy_numbers(
                        self.tape, positions[row], word_count // 2, cython.address(out[count])
                    )
                    count += word_count // 2
                out_offsets[row + 1] = count
        if not is_valid:
            return None
        return numbers if keeps_numbers else np.empty((count, 0)), offsets

    def join_strings(self, positions: Positions) -> tuple[Any, Any]:
        """Return the uint8 UTF-8 bytes of all strings, and (N + 1,) int64 offsets into them.

        A value of another type has no bytes.
        """
        offsets = np.zeros(positions.shape[0] + 1, np.int64)
        out_offsets: OutLongs = offsets
        row: Long
        for row in range(positions.shape[0]):
            out_offsets[row + 1] = out_offsets[row]
            if get_type(self.tape, positions[row]) == STRING_TAG:
                out_offsets[row + 1] += get_string_length(self.tape, positions[row])
        text = np.empty(offsets[positions.shape[0]], np.uint8)
        out: OutBytes = text
        with cython.nogil:
            for row in range(positions.shape[0]):
                length: Long = out_offsets[row + 1] - out_offsets[row]
                if length:
                    memcpy(
                        cython.address(out[out_offsets[row]]),
                        get_string(self.tape, positions[row]),
                        length,
                    )
        return text, offsets
