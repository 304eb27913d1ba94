"""Encodes columns as JSON text, without a Python object for each record."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from datasets_toolkit.formats.coco import json_text_kernels as kernels
from datasets_toolkit.geometry.arrays import Bools, Bytes, Ints, Rows, Values
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.schema.columns import compute_offsets

_COMMA, _NEWLINE = b",\n"
_MAX_EXACT_INTEGER = 2**53


class TextColumn(NamedTuple):
    """N JSON values, each followed by a comma. A row whose slice is empty has no value.

    Attributes:
        data: (B,) uint8 UTF-8 text.
        starts: (N,) int64 offset of each row in `data`.
        stops: (N,) int64 offset after each row's comma.
    """

    data: Bytes
    starts: Ints
    stops: Ints

    @staticmethod
    def from_offsets(data: Bytes, offsets: Ints) -> TextColumn:
        """Build a column of consecutive rows from (N + 1,) int64 offsets."""
        return TextColumn(data, offsets[:-1], offsets[1:])

    def take(self, rows: Rows) -> TextColumn:
        """Return the rows at (K,) indices."""
        return TextColumn(self.data, self.starts[rows], self.stops[rows])

    def keep_rows(self, has_value: Bools) -> TextColumn:
        """Return the column without a value in the rows where the (N,) mask is False."""
        return self._replace(stops=np.where(has_value, self.stops, self.starts))


type Member = tuple[str, TextColumn]
"""A key and its values. Two members may have one key if no row has a value in both."""


class DistinctCells(NamedTuple):
    """A column of Python objects, dictionary-encoded by identity. Readers share equal cells.

    Attributes:
        values: The distinct objects.
        codes: (N,) int32 index into `values` of each row.
    """

    values: list[Any]
    codes: Rows

    @staticmethod
    def from_column(column: Values) -> DistinctCells:
        """Encode an (N,) object array."""
        codes, addresses = encode_values(
            np.fromiter(map(id, column.tolist()), np.int64, len(column))
        )
        rows = np.empty(len(addresses), np.int64)
        rows[codes] = np.arange(len(codes))
        return DistinctCells(column[rows].tolist(), codes)


def encode_list(values: Sequence[Any]) -> TextColumn:
    """Encode N Python values. None is a row without a value."""
    is_present = np.array([value is not None for value in values], bool)
    return _encode_lines(values).keep_rows(is_present)


def encode_column(column: Any) -> TextColumn:
    """Encode an (N,) array of integers, or of Python objects as `encode_list` does."""
    if column.dtype != object:
        return _format_decimals(column, 0)
    values, codes = DistinctCells.from_column(column)
    return encode_list(values).take(codes)


def encode_floats(numbers: Any, prefers_integers: bool = True) -> TextColumn:
    """Encode (N,) float64 numbers as consecutive rows that parse to the same values.

    Args:
        numbers: The numbers. NaN and infinities become `null`.
        prefers_integers: Whether to omit the decimal point if all numbers are integers.
    """
    for decimal_count in (0, 2, 8) if prefers_integers else (2, 8):
        scale = 10.0**decimal_count
        with np.errstate(over="ignore", invalid="ignore"):
            mantissas = np.rint(numbers * scale)
        # Division and decimal parsing both round correctly, so they give the same float.
        if ((mantissas / scale == numbers) & (np.abs(mantissas) < _MAX_EXACT_INTEGER)).all():
            return _format_decimals(mantissas, decimal_count)
    return _encode_lines(numbers.tolist())


def group_into_arrays(items: TextColumn, offsets: Ints) -> TextColumn:
    """Return N arrays, where array i has the consecutive rows `offsets[i]:offsets[i + 1]`."""
    boundaries = np.append(0, items.stops)[offsets]
    return _join_columns([(b"", TextColumn.from_offsets(items.data, boundaries))], b"[]")


def encode_records(members: Sequence[Member], extra: DistinctCells | None = None) -> TextColumn:
    """Return N JSON objects as consecutive rows.

    Args:
        members: One or more keys with N rows each.
        extra: Each row's dict of further keys, or None. It overrides no value of `members`.
    """
    if extra is not None:
        members, extra = _move_colliding_keys(members, extra)
    columns = [(f'"{key}":'.encode(), column) for key, column in members]
    if extra is not None:
        data, starts, stops = _encode_lines([fields or {} for fields in extra.values])
        data[stops - 2] = _COMMA  # It replaces the closing brace.
        contents = TextColumn(data, starts + 1, stops - 1).keep_rows(stops - starts > len("{},"))
        columns.append((b"", contents.take(extra.codes)))
    return _join_columns(columns, b"{}")


def make_members(columns: Mapping[str, Any]) -> list[Member]:
    """Apply `encode_column` to each column that is not None."""
    return [(key, encode_column(column)) for key, column in columns.items() if column is not None]


def _move_colliding_keys(
    members: Sequence[Member], extra: DistinctCells
) -> tuple[Sequence[Member], DistinctCells]:
    """Turn each key of `extra` that is a member's into a member, for the rows that lack it."""
    cells = [fields or {} for fields in extra.values]
    keys = sorted(set().union(*cells) & {key for key, _ in members})
    if not keys:
        return members, extra
    new_members = []
    for key in keys:
        is_free = np.array([key in fields for fields in cells])[extra.codes]
        for column in (column for name, column in members if name == key):
            is_free &= column.starts == column.stops
        values = _encode_lines([fields.get(key) for fields in cells])
        new_members.append((key, values.take(extra.codes).keep_rows(is_free)))
    cells = [{key: value for key, value in fields.items() if key not in keys} for fields in cells]
    return [*members, *new_members], extra._replace(values=cells)


def _encode_lines(values: Sequence[Any]) -> TextColumn:
    data = np.frombuffer(bytearray(msgspec.json.Encoder().encode_lines(values)), np.uint8)
    line_ends = np.flatnonzero(data == _NEWLINE)  # JSON escapes each newline inside a string.
    data[line_ends] = _COMMA
    return TextColumn.from_offsets(data, np.append(0, line_ends + 1))


def _format_decimals(mantissas: Any, decimal_count: int) -> TextColumn:
    data = np.empty(len(mantissas) * kernels.MAX_NUMBER_BYTES, np.uint8)
    offsets = np.empty(len(mantissas) + 1, np.int64)
    kernels.format_decimals(np.ascontiguousarray(mantissas, np.int64), decimal_count, data, offsets)
    return TextColumn.from_offsets(data, offsets)


def _join_columns(columns: Sequence[tuple[bytes, TextColumn]], brackets: bytes) -> TextColumn:
    """Concatenate each row's values, each after its column's prefix, between two `brackets`."""
    lengths: Any = 0
    for prefix, (_, starts, stops) in columns:
        lengths = lengths + (stops - starts) + len(prefix) * (stops > starts)
    # The closing bracket replaces the last comma, which an empty row does not have.
    offsets = compute_offsets(np.maximum(lengths, 1) + 2)
    target, cursors = np.empty(offsets[-1], np.uint8), offsets[:-1] + 1
    for prefix, column in columns:
        kernels.append_slices(np.frombuffer(prefix, np.uint8), *column, target, cursors)
    target[offsets[:-1]], target[offsets[1:] - 2], target[offsets[1:] - 1] = brackets + b","
    return TextColumn.from_offsets(target, offsets)
