"""Guesses where one record of a JSON array ends. A wrong guess costs only time."""

import os
import re
from typing import BinaryIO

_OBJECT_SEPARATOR = re.compile(rb"\}\s{0,200},(?=\s{0,200}\{)")
_UNIQUE_KEY = re.compile(rb'"(?:image_id|file_name|width)"')
"""A key that occurs once in a record."""
_MAX_RECORD_BYTES = 1 << 18


def find_shard_boundaries(file: BinaryIO, shard_bytes: int) -> list[int]:
    """Return -1, the offsets of commas about `shard_bytes` apart, and the file's size."""
    file_size = file.seek(0, os.SEEK_END)
    offsets = [-1]
    for start in range(shard_bytes, file_size - shard_bytes // 2, shard_bytes):
        for window_bytes in (min(1 << 13, shard_bytes // 4), shard_bytes // 4):
            file.seek(start)
            data = file.read(window_bytes)
            if (offset := find_record_comma(data, 0, len(data))) is not None:
                offsets.append(start + offset)
                break
    return [*offsets, file_size]


def find_record_comma(data: bytes | bytearray, start: int, end: int) -> int | None:
    """Return the offset in `data[start:end]` of a comma between records, or None.

    Between two occurrences of a record's key, that is the least nested comma between objects.
    """
    best_offset, depth, min_depth = None, 0, 0
    if key := _UNIQUE_KEY.search(data, start, min(start + _MAX_RECORD_BYTES, end)):
        offset = key.end()
        stop = data.find(key[0], offset, min(offset + _MAX_RECORD_BYTES, end))
        for separator in _OBJECT_SEPARATOR.finditer(data, offset, max(stop, offset)):
            previous_offset, offset = offset, separator.end()
            depth += data.count(b"{", previous_offset, offset)
            depth -= data.count(b"}", previous_offset, offset)
            if depth < min_depth:
                best_offset, min_depth = offset - 1, depth
    if best_offset is None and (first_separator := _OBJECT_SEPARATOR.search(data, start, end)):
        return first_separator.end() - 1
    return best_offset
