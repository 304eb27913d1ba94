"""Reads, tokenises and formats text with rows of numbers, without the GIL."""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from numpy.typing import NDArray

    CharPointer = Any
    String = Any
    Strings = Any
    parse_decimal: Any
    read_file_head: Any

    Doubles = NDArray[np.float64]
    OutDoubles = NDArray[np.float64]
    Longs = NDArray[np.int64]
    OutLongs = NDArray[np.int64]
    OutLongTable = NDArray[np.int64]
    OutBytes = NDArray[np.uint8]
else:
    from cython.cimports.datasets_toolkit.io.decimals import parse_decimal
    from cython.cimports.datasets_toolkit.io.file_access import (
        CharPointer,
        String,
        Strings,
        read_file_head,
    )

    Doubles = cython.typedef(cython.const[cython.double][::1])
    OutDoubles = cython.typedef(cython.double[::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    OutLongs = cython.typedef(cython.longlong[::1])
    OutLongTable = cython.typedef(cython.longlong[:, ::1])
    OutBytes = cython.typedef(cython.uchar[::1])

_NAN = cython.declare(cython.double, float("nan"))


def read_file_heads(paths: list[bytes], max_bytes: cython.uint) -> list[bytes | None]:
    """Return the first `max_bytes` of each file, or None for a file that cannot be read."""
    path_strings: Strings = paths
    heads: Strings = [b""] * len(paths)
    buffer: String = bytes(max_bytes + 1)
    sizes: OutLongs = np.empty(len(paths), np.int64)
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(sizes.shape[0]):
            sizes[index] = read_file_head(
                path_strings[index].c_str(), cython.address(buffer[0]), max_bytes
            )
            if sizes[index] > 0:
                heads[index] = buffer.substr(0, sizes[index])
    return [heads[index] if sizes[index] >= 0 else None for index in range(len(paths))]


def tokenise_rows(
    text: bytes, file_offsets: Longs, max_magnitude: cython.double
) -> tuple[Any, Any, Any]:
    """Split the concatenated texts of F files into rows of tokens. A blank line is no row.

    Args:
        text: The texts, each followed by a newline.
        file_offsets: (F + 1,) int64 start of each file in `text`, and then its length.
        max_magnitude: The exclusive limit on the absolute value of a number.

    Returns:
        The (T,) float64 value of each token, or NaN if it is no number within the limit; its (T,)
        int64 offset in `text`; and for each of R rows, (R, 3) int64 file index, 1-based line
        number and index of its first token.
    """
    data: CharPointer = text
    size: cython.Py_ssize_t = len(text)
    offset: cython.Py_ssize_t
    token_count: cython.Py_ssize_t = 0
    row_count: cython.Py_ssize_t = 0
    with cython.nogil:
        for offset in range(1, size):
            token_count += _is_space(data[offset]) > _is_space(data[offset - 1])
            row_count += data[offset] == 10
    arrays = (
        np.empty(token_count),
        np.empty(token_count, np.int64),
        np.empty((row_count, 3), np.int64),
    )
    values: OutDoubles = arrays[0]
    token_offsets: OutLongs = arrays[1]
    rows: OutLongTable = arrays[2]
    file_index: cython.Py_ssize_t
    start: cython.Py_ssize_t
    line: cython.longlong
    row_line: cython.longlong
    value: cython.double
    with cython.nogil:
        offset = token_count = row_count = 0
        for file_index in range(file_offsets.shape[0] - 1):
            line, row_line = 1, 0
            while offset < file_offsets[file_index + 1]:
                if _is_space(data[offset]):
                    line += data[offset] == 10
                    offset += 1
                    continue
                if line != row_line:
                    rows[row_count, 0], rows[row_count, 1] = file_index, line
                    rows[row_count, 2] = token_count
                    row_line, row_count = line, row_count + 1
                start = offset
                while not _is_space(data[offset]):
                    offset += 1
                value = parse_decimal(data + start, data + offset)
                values[token_count] = value if -max_magnitude < value < max_magnitude else _NAN
                token_offsets[token_count] = start
                token_count += 1
    return arrays[0], arrays[1], arrays[2][:row_count]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_space(byte: cython.uchar) -> cython.int:
    return byte <= 32


def format_rows(numbers: Doubles, offsets: Longs, out: OutBytes, row_ends: OutLongs) -> None:
    """Write each of R rows as a line of numbers with at most 15 decimals and no exponent.

    Args:
        numbers: (T,) float64 values whose magnitude is below 1e15.
        offsets: (R + 1,) int64 index of each row's first number, and then T.
        out: (33 T,) uint8 buffer for the text.
        row_ends: (R,) int64 output: the offset in `out` after each row.
    """
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    offset: cython.Py_ssize_t = 0
    magnitude: cython.double
    power: cython.ulonglong
    integer_part: cython.ulonglong
    fraction: cython.ulonglong
    digit_count: cython.int
    with cython.nogil:
        for row in range(row_ends.shape[0]):
            for index in range(offsets[row], offsets[row + 1]):
                magnitude = abs(numbers[index])
                integer_part = cython.cast(cython.ulonglong, magnitude)
                fraction = cython.cast(cython.ulonglong, (magnitude - integer_part) * 1e15 + 0.5)
                if fraction >= 1e15:
                    integer_part, fraction = integer_part + 1, 0
                if numbers[index] < 0 and (integer_part or fraction):
                    out[offset] = 45  # "-"
                    offset += 1
                digit_count, power = 1, 10
                while integer_part >= power:
                    digit_count, power = digit_count + 1, power * 10
                offset = _write_digits(out, offset, integer_part, digit_count)
                if fraction:
                    out[offset] = 46  # "."
                    offset = _write_digits(out, offset + 1, fraction, 15)
                    while out[offset - 1] == 48:  # "0"
                        offset -= 1
                out[offset] = 32 if index + 1 < offsets[row + 1] else 10
                offset += 1
            row_ends[row] = offset


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _write_digits(
    out: OutBytes, offset: cython.Py_ssize_t, number: cython.ulonglong, digit_count: cython.int
) -> cython.Py_ssize_t:
    index: cython.int
    for index in range(digit_count - 1, -1, -1):
        out[offset + index] = 48 + number % 10
        number //= 10
    return offset + digit_count
