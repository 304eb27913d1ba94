"""Parses a JSON array of records with simdjson, and locates the value of each key.

simdjson validates the text and writes a tape, which `json_tape.pxd` describes. The methods that
copy located values into columns are inherited from `tape_kernels.py`.
"""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from datasets_toolkit.io.tape_kernels import TapeReader

    ARRAY_TAG: int
    DOUBLE_TAG: int
    INT64_TAG: int
    NULL_TAG: int
    OBJECT_TAG: int
    STRING_TAG: int
    TRUE_TAG: int
    UINT64_TAG: int
    BytePointer = Any
    CharPointer = Any
    Tape = Any
    get_end: Any
    get_number: Any
    get_string: Any
    get_string_length: Any
    get_type: Any
    is_string_equal: Callable[..., bool]
    skip_value: Any
    DomParser = Any
    SIMDJSON_PADDING: int
    parse_to_tape: Any
    get_tape: Any
    get_strings: Any
    memcpy: Any
    PyUnicode_DecodeUTF8: Any

    Bytes = NDArray[np.uint8]
    OutBytes = NDArray[np.uint8]
    Positions = NDArray[np.int32]
    OutPositionMatrix = NDArray[np.int32]
    OutLongs = NDArray[np.int64]
    Long = int
else:
    from cython.cimports.cpython.unicode import PyUnicode_DecodeUTF8
    from cython.cimports.datasets_toolkit.io.json_tape import (
        ARRAY_TAG,
        DOUBLE_TAG,
        INT64_TAG,
        NULL_TAG,
        OBJECT_TAG,
        STRING_TAG,
        TRUE_TAG,
        UINT64_TAG,
        BytePointer,
        CharPointer,
        Tape,
        get_end,
        get_number,
        get_string,
        get_string_length,
        get_type,
        is_string_equal,
        skip_value,
    )
    from cython.cimports.datasets_toolkit.io.simdjson import (
        SIMDJSON_PADDING,
        DomParser,
        get_strings,
        get_tape,
        parse_to_tape,
    )
    from cython.cimports.datasets_toolkit.io.tape_kernels import TapeReader
    from cython.cimports.libc.string import memcpy

    Bytes = cython.typedef(cython.const[cython.uchar][::1])
    OutBytes = cython.typedef(cython.uchar[::1])
    Positions = cython.typedef(cython.const[cython.int][::1])
    OutPositionMatrix = cython.typedef(cython.int[:, ::1])
    OutLongs = cython.typedef(cython.longlong[::1])
    Long = cython.typedef(cython.longlong)

PADDING = SIMDJSON_PADDING
"""The number of bytes that must follow the text in its buffer, since simdjson reads past it."""

_MAX_KEYS = cython.declare(Long, 256)
_MAX_KEY_BYTES = cython.declare(Long, 1 << 15)


@cython.final
@cython.cclass
class RecordParser(TapeReader):
    """Parses one array of JSON objects at a time, and reuses its buffers. It is not thread-safe.

    Args:
        keys: The keys whose values `get_positions` can locate; fewer than 256.
    """

    parser: DomParser
    record_count: Long
    positions: OutPositionMatrix
    # The key table starts with `keys`, and continues with the other keys of the current array.
    key_names: list[str]
    declared_key_count: Long
    key_count: Long
    key_bytes: OutBytes
    key_offsets: OutLongs
    is_key_used: OutBytes
    next_key: OutLongs
    interned_keys: dict[str, str]

    def __init__(self, keys: list[str]) -> None:
        encoded_keys = [key.encode() for key in keys]
        self.key_names = list(keys)
        self.declared_key_count = self.key_count = len(keys)
        joined_keys = b"".join(encoded_keys).ljust(_MAX_KEY_BYTES)
        self.key_bytes = np.frombuffer(joined_keys, np.uint8).copy()
        key_offsets = np.zeros(_MAX_KEYS + 1, np.int64)
        key_offsets[1 : len(keys) + 1] = np.cumsum([len(key) for key in encoded_keys])
        self.key_offsets = key_offsets
        self.is_key_used = np.zeros(_MAX_KEYS, np.uint8)
        self.next_key = np.zeros(_MAX_KEYS, np.int64)
        self.positions = np.zeros((len(keys), 0), np.int32)
        self.interned_keys = {}

    def parse_records(self, buffer: Bytes, start: Long, stop: Long) -> int:
        """Parse `buffer[start:stop]` without the GIL.

        Returns:
            The number of records, or 0 if the text is not a valid array of objects, has an integer
            beyond 64 bits or a lone surrogate, or its records have over 256 distinct keys.

        Raises:
            ValueError: If fewer than `PADDING` bytes follow `stop`.
        """
        if not 0 <= start <= stop <= buffer.shape[0] - PADDING:
            raise ValueError(f"{PADDING} bytes of buffer must follow the range {start}:{stop}")
        text: BytePointer = cython.address(buffer[start])
        with cython.nogil:
            self.record_count = self._parse_text(text, stop - start)
            if self.record_count <= self.positions.shape[1]:
                self.record_count = self._locate_values()
        if self.record_count > self.positions.shape[1]:
            self.positions = np.empty((self.declared_key_count, 2 * self.record_count), np.int32)
            self.record_count = self._locate_values()
        return self.record_count

    def list_keys(self) -> list[str]:
        """Return every key that a record has, declared or not."""
        key: Long
        keys = []
        for key in range(self.key_count):
            if self.is_key_used[key]:
                keys.append(self._get_key_name(key))
        return keys

    def get_positions(self, key: str) -> Any:
        """Return the position of each record's value of a declared key. The last one counts."""
        return np.asarray(self.positions[self.key_names.index(key), : self.record_count])

    def build_values(self, positions: Positions) -> list[Any]:
        """Return the Python values that `json.loads` would, with None for an absent one."""
        values = []
        row: Long
        for row in range(positions.shape[0]):
            values.append(self._build_value(positions[row]))
        return values

    def build_undeclared(self) -> list[Any]:
        """Return each record's dict of its undeclared keys, or None if it has none."""
        names = [self._get_key_name(index) for index in range(self.key_count)]
        rows: list[Any] = []
        record: Long = 2
        key: Long = 0
        while len(rows) < self.record_count:
            values: dict[str, Any] = {}
            position: Long = record + 1
            while position < get_end(self.tape, record):
                key = self._find_key(position, key)
                if key >= self.declared_key_count:
                    values[names[key]] = self._build_value(position + 1)
                position = skip_value(self.tape, position + 1)
            rows.append(values or None)
            record = position + 1
        return rows

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _parse_text(self, text: BytePointer, size: Long) -> Long:
        """Return the number of records, or 0. Word 0 is the root, so the array is at position 1."""
        if parse_to_tape(self.parser, text, size):
            return 0
        self.tape.words = get_tape(self.parser)
        self.tape.strings = get_strings(self.parser)
        if get_type(self.tape, 1) != ARRAY_TAG or size >= 1 << 30:  # Positions must fit int32.
            return 0
        count: Long = 0
        position: Long = 2
        while position < get_end(self.tape, 1):
            if get_type(self.tape, position) != OBJECT_TAG:
                return 0
            position = get_end(self.tape, position) + 1
            count += 1
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _locate_values(self) -> Long:
        """Fill `positions` and the key table. Return `record_count`, or 0 if the table is full."""
        tape: Tape = self.tape
        key: Long
        row: Long
        self.key_count = self.declared_key_count
        for key in range(_MAX_KEYS):
            self.is_key_used[key] = False
        for key in range(self.declared_key_count):
            for row in range(self.record_count):
                self.positions[key, row] = 0
        record: Long = 2
        key = 0
        for row in range(self.record_count):
            position: Long = record + 1
            end: Long = get_end(tape, record)
            while position < end:
                key = self._find_key(position, key)
                if key < 0:
                    return 0
                self.is_key_used[key] = True
                if key < self.declared_key_count:
                    self.positions[key, row] = position + 1
                position = skip_value(tape, position + 1)
            record = end + 1
        return self.record_count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_key(self, position: Long, previous_key: Long) -> Long:
        """Return the table index of the key at `position`, adding it if need be, or -1 if full.

        Records usually repeat one key order, so the last successor of `previous_key` comes first.
        """
        key: Long = self.next_key[previous_key]
        if key < self.key_count and self._is_key(key, position):
            return key
        key = 0
        while key < self.key_count and not self._is_key(key, position):
            key += 1
        if key == self.key_count:
            offset: Long = self.key_offsets[key]
            length: Long = get_string_length(self.tape, position)
            if key == _MAX_KEYS or offset + length >= _MAX_KEY_BYTES:
                return -1
            memcpy(cython.address(self.key_bytes[offset]), get_string(self.tape, position), length)
            self.key_offsets[key + 1] = offset + length
            self.key_count += 1
        self.next_key[previous_key] = key
        return key

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_key(self, key: Long, position: Long) -> cython.bint:
        offset: Long = self.key_offsets[key]
        length: Long = self.key_offsets[key + 1] - offset
        return is_string_equal(self.tape, position, cython.address(self.key_bytes[offset]), length)

    @cython.cfunc
    def _get_key_name(self, key: Long) -> str:
        if key < self.declared_key_count:
            return self.key_names[key]
        offset: Long = self.key_offsets[key]
        return self._intern_key(
            cython.address(self.key_bytes[offset]), self.key_offsets[key + 1] - offset
        )

    @cython.cfunc
    def _intern_key(self, text: BytePointer, length: Long) -> str:
        """Equal keys share one string, as in `json.loads`."""
        key: str = PyUnicode_DecodeUTF8(cython.cast(CharPointer, text), length, cython.NULL)
        return self.interned_keys.setdefault(key, key)

    @cython.cfunc
    def _build_value(self, position: Long) -> Any:
        """The recursion is bounded by simdjson's depth limit of 1,024."""
        value_type: cython.int = get_type(self.tape, position)
        item: Long = position + 1
        if value_type == STRING_TAG:
            text: CharPointer = cython.cast(CharPointer, get_string(self.tape, position))
            return PyUnicode_DecodeUTF8(text, get_string_length(self.tape, position), cython.NULL)
        if value_type == INT64_TAG:
            return cython.cast(Long, self.tape.words[item])
        if value_type == UINT64_TAG:
            return self.tape.words[item]
        if value_type == DOUBLE_TAG:
            return get_number(self.tape, position)
        if value_type == ARRAY_TAG:
            items: list[Any] = []
            while item < get_end(self.tape, position):
                items.append(self._build_value(item))
                item = skip_value(self.tape, item)
            return items
        if value_type == OBJECT_TAG:
            members: dict[str, Any] = {}
            while item < get_end(self.tape, position):
                key = self._intern_key(
                    get_string(self.tape, item), get_string_length(self.tape, item)
                )
                members[key] = self._build_value(item + 1)
                item = skip_value(self.tape, item + 1)
            return members
        return None if value_type == NULL_TAG else value_type == TRUE_TAG
