"""Reads the size and EXIF orientation of ordinary JPEG and PNG files, without the GIL.

Any other file is left to Pillow, as is one that is malformed or may store its orientation in XMP
or in a PNG chunk. For the rest, both give the same values.
"""

from typing import Any

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    BytePointer = Any
    String = Any
    Strings = Any
    memcmp: Any
    read_file_head: Any

    OutLongTable = NDArray[np.int64]
    Long = int
else:
    from cython.cimports.datasets_toolkit.io.file_access import (
        BytePointer,
        String,
        Strings,
        read_file_head,
    )
    from cython.cimports.libc.string import memcmp

    OutLongTable = cython.typedef(cython.longlong[:, ::1])
    Long = cython.typedef(cython.longlong)

_FIRST_READ_BYTES = cython.declare(cython.uint, 1 << 11)
_MAX_READ_BYTES = cython.declare(cython.uint, 1 << 17)


def fill_headers(paths: list[bytes], headers: OutLongTable) -> None:
    """Set each row of the (N, 3) int64 `headers` to a file's width, height and orientation.

    The orientation is 0 for a file that is left to Pillow.
    """
    path_strings: Strings = paths
    buffer: String = bytes(_MAX_READ_BYTES)
    data: BytePointer = cython.cast(BytePointer, buffer.data())
    row: cython.Py_ssize_t
    capacity: cython.uint
    size: Long
    with cython.nogil:
        for row in range(headers.shape[0]):
            capacity, headers[row, 2] = _FIRST_READ_BYTES, 0
            while headers[row, 2] == 0 and capacity <= _MAX_READ_BYTES:
                size = read_file_head(
                    path_strings[row].c_str(), cython.address(buffer[0]), capacity
                )
                if size >= 16 and memcmp(data, b"\xff\xd8\xff", 3) == 0:
                    headers[row, 2] = _parse_jpeg(data, size, headers, row)
                elif size >= 33 and memcmp(data, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16) == 0:
                    headers[row, 2] = _parse_png(data, size, headers, row)
                else:
                    break
                capacity *= 8


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _parse_jpeg(data: BytePointer, size: Long, headers: OutLongTable, row: Long) -> Long:
    """Store the size, and return the orientation, or 0 for an unusual or malformed segment."""
    offset: Long = 2
    orientation: Long = 1
    has_frame: cython.bint = False
    has_exif: cython.bint = False
    marker: Long
    length: Long
    payload: BytePointer
    while offset + 4 <= size and data[offset] == 0xFF:
        marker, length = data[offset + 1], _read_integer(data + offset + 2, 2, True) - 2
        payload, offset = data + offset + 4, offset + 4 + length
        if length < 0 or offset > size:
            return 0
        if marker == 0xDA:  # Start of scan
            return orientation if has_frame else 0
        if 0xC0 <= marker <= 0xC2 and length >= 6 and payload[0] == 8:  # Start of frame, 8 bits
            headers[row, 0] = _read_integer(payload + 3, 2, True)
            headers[row, 1] = _read_integer(payload + 1, 2, True)
            has_frame = headers[row, 0] > 0 and headers[row, 1] > 0
        elif marker == 0xE1 and length >= 6 and memcmp(payload, b"Exif\0\0", 6) == 0:
            orientation = 0 if has_exif else _parse_exif(payload + 6, length - 6)
            has_exif = True
        elif marker == 0xE1:
            if _has_xmp_orientation(payload, length):
                return 0
        elif not (marker in (0xC4, 0xDB, 0xDD, 0xFE) or 0xE0 <= marker <= 0xEF):
            return 0
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _parse_exif(data: BytePointer, size: Long) -> Long:
    """Return the orientation in the first TIFF directory: 1 if it has none, 0 if malformed."""
    if size < 8 or (memcmp(data, b"MM\0*", 4) != 0 and memcmp(data, b"II*\0", 4) != 0):
        return 0
    is_big_endian: cython.bint = data[0] == 77  # "M"
    offset: Long = _read_integer(data + 4, 4, is_big_endian) + 2
    if offset > size:
        return 0
    stop: Long = offset + 12 * _read_integer(data + offset - 2, 2, is_big_endian)
    if stop > size:
        return 0
    while offset < stop:
        if _read_integer(data + offset, 2, is_big_endian) == 0x0112:
            if _read_integer(data + offset + 2, 2, is_big_endian) != 3:  # The type SHORT
                return 0
            if _read_integer(data + offset + 4, 4, is_big_endian) != 1:  # The value count
                return 0
            return _read_integer(data + offset + 8, 2, is_big_endian)
        offset += 12
    return 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _has_xmp_orientation(data: BytePointer, size: Long) -> cython.bint:
    offset: Long
    for offset in range(size - 15):  # noqa: SIM110
        if memcmp(data + offset, b"tiff:Orientation", 16) == 0:
            return True
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _parse_png(data: BytePointer, size: Long, headers: OutLongTable, row: Long) -> Long:
    """Store the size, and return 1, or 0 if a chunk before the pixels can hold EXIF data."""
    headers[row, 0] = _read_integer(data + 16, 4, True)
    headers[row, 1] = _read_integer(data + 20, 4, True)
    offset: Long = 33
    while offset + 8 <= size:
        if memcmp(data + offset + 4, b"IDAT", 4) == 0:
            return 1 if headers[row, 0] > 0 and headers[row, 1] > 0 else 0
        if data[offset + 5] == 88 or data[offset + 6] == 88:  # "X": eXIf, iTXt, tEXt or zTXt
            return 0
        offset += 12 + _read_integer(data + offset, 4, True)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _read_integer(data: BytePointer, byte_count: Long, is_big_endian: cython.bint) -> Long:
    value: Long = 0
    index: Long
    for index in range(byte_count):
        value = value << 8 | data[index if is_big_endian else byte_count - 1 - index]
    return value
