"""Converts COCO records, as JSON text or as dicts, into columns."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from datasets_toolkit.formats.coco.coercion import coerce_records
from datasets_toolkit.formats.coco.fields import MASK_SIZES, Section
from datasets_toolkit.geometry.arrays import Bytes
from datasets_toolkit.geometry.codes import encode_values, look_up_codes
from datasets_toolkit.io.json_kernels import RecordParser
from datasets_toolkit.schema import Location, Problem, make_object_column, make_optional_column
from datasets_toolkit.schema.columns import concatenate_columns
lazy from datasets_toolkit.schema.catalogue import coco as catalogue
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue

_MAX_BATCH_SIZE = 2048
_VALUE_ERRORS = (ValueError, ArithmeticError, RecursionError)
_ONLY_NONE = make_object_column([None])


class Columns(NamedTuple):
    """Consecutive records of one array.

    Attributes:
        row_count: The number N of records.
        columns: The (N,) column of each key that was read. A dictionary-encoded one has int32
            indices into its entry of `distinct_values`.
        distinct_values: For each dictionary-encoded key, an array; after `concatenate`, a list.
        keys: Every key that occurs, whether it was read or not.
    """

    row_count: int
    columns: dict[str, Any]
    distinct_values: dict[str, Any]
    keys: frozenset[str]

    @staticmethod
    def concatenate(chunks: Sequence[Columns]) -> Columns:
        """Return the records of all `chunks`, whose dicts of columns are emptied."""
        lengths = [chunk.row_count for chunk in chunks]
        columns, distinct_values = {}, {}
        for key in {key for chunk in chunks for key in chunk.distinct_values}:
            chunk_values = [chunk.distinct_values.get(key, _ONLY_NONE) for chunk in chunks]
            merged_codes, merged_values = encode_values(np.concatenate(chunk_values))
            columns[key] = np.empty(sum(lengths), np.int32)
            distinct_values[key] = merged_values.tolist()
            code_maps = np.split(merged_codes, np.cumsum(list(map(len, chunk_values))))
            targets = np.split(columns[key], np.cumsum(lengths))
            for chunk, code_map, target in zip(chunks, code_maps, targets, strict=False):
                codes = chunk.columns.pop(key, None)
                look_up_codes(code_map, np.zeros_like(target) if codes is None else codes, target)
        columns |= concatenate_columns([chunk.columns for chunk in chunks], lengths)
        keys = frozenset().union(*(chunk.keys for chunk in chunks))
        return Columns(sum(lengths), columns, distinct_values, keys)


class ColumnBuilder:
    """Collects batches of one section's records. It is not thread-safe.

    Args:
        section: The array that the records belong to.
        requested_fields: The optional fields to read.
    """

    def __init__(self, section: Section, requested_fields: frozenset[str]) -> None:
        self.section = section
        self._keeps_extra = "extra" in requested_fields
        self._fields = {
            key: field
            for key, field in section.fields.items()
            if field.optional_field is None or field.optional_field in requested_fields
        }
        counts_vertices = "mask-sizes" in requested_fields and "masks" not in requested_fields
        if counts_vertices and "segmentation" in section.fields:
            self._fields["segmentation"] = MASK_SIZES
        self._parser = RecordParser(list(section.fields))
        self._clear_batches()

    def add_json(self, buffer: Bytes, start: int, stop: int) -> bool:
        """Add the JSON array in `buffer[start:stop]`, unless any part of it is invalid.

        Returns:
            Whether it was added. If not, `add_dicts` can say which records are invalid.
        """
        parser = self._parser
        record_count = parser.parse_records(buffer, start, stop)
        keys = parser.list_keys() if record_count else []
        if self.section.required_key not in keys:
            return False
        batch = {}
        for key in filter(self._fields.__contains__, keys):
            positions = parser.get_positions(key)
            batch[key] = self._fields[key].from_parser(parser, positions)
            if batch[key] is None:
                try:
                    batch[key] = self._convert_values(key, parser.build_values(positions))
                except _VALUE_ERRORS:
                    return False
        if self._keeps_extra and not self.section.fields.keys() >= set(keys):
            batch["extra"] = make_object_column(parser.build_undeclared())
        self._append_batch(batch, record_count, keys)
        return True

    def add_dicts(
        self, records: Sequence[Any], first_record_number: int, file: str | None
    ) -> list[Problem]:
        """Add the valid records, and return an error for each other one.

        A batch that fails is divided recursively, until each invalid record is alone.

        Args:
            records: The items of the section's array, as `json.loads` returns them.
            first_record_number: The 1-based number of `records[0]` in `file`.
            file: The path, for the problems.
        """
        if len(records) <= _MAX_BATCH_SIZE:
            try:
                self._add_valid_dicts(records)
                return []
            except _VALUE_ERRORS as error:
                location = Location(file, None, first_record_number)
                records, warnings = coerce_records(
                    records, self._fields, self._describe_mask_error, location
                )
                if warnings:
                    return warnings + self.add_dicts(records, first_record_number, file)
                if len(records) == 1:
                    return [self._report_error(error, location)]
        size = min(_MAX_BATCH_SIZE, -(-len(records) // 8))
        return [
            problem
            for start in range(0, len(records), size)
            for problem in self.add_dicts(
                records[start : start + size], first_record_number + start, file
            )
        ]

    def flush_columns(self) -> Columns:
        """Return the records that were added since the last call."""
        keys = [key for key in self.section.encoded_keys if key in self._used_keys]
        for batch, length in zip(self._batches, self._lengths, strict=True):
            batch.update({key: _ONLY_NONE.repeat(length) for key in keys if key not in batch})
        columns, distinct_values = concatenate_columns(self._batches, self._lengths), {}
        for key in keys:
            columns[key], distinct_values[key] = encode_values(columns[key])
        result = Columns(sum(self._lengths), columns, distinct_values, frozenset(self._used_keys))
        self._clear_batches()
        return result

    def _clear_batches(self) -> None:
        self._batches: list[dict[str, Any]] = []
        self._lengths: list[int] = []
        self._used_keys: set[str] = set()

    def _append_batch(self, batch: dict[str, Any], record_count: int, keys: Iterable[str]) -> None:
        self._batches.append(batch)
        self._lengths.append(record_count)
        self._used_keys.update(keys)

    def _add_valid_dicts(self, records: Sequence[Any]) -> None:
        required_key = self.section.required_key
        for record in records:
            if not isinstance(record, dict):
                raise ValueError(f"expected an object, got {record!r:.80}")
            if required_key not in record:
                raise ValueError(f"{required_key} is missing")
        keys = dict.fromkeys(chain.from_iterable(records))
        batch = {
            key: self._convert_values(key, [record.get(key) for record in records])
            for key in filter(self._fields.__contains__, keys)
        }
        known_keys = self.section.fields.keys()
        if self._keeps_extra and not known_keys >= keys.keys():
            batch["extra"] = make_optional_column(
                [
                    {key: value for key, value in record.items() if key not in known_keys} or None
                    for record in records
                ]
            )
        self._append_batch(batch, len(records), keys)

    def _convert_values(self, key: str, values: list[Any]) -> Any:
        """Return the column of one key. An exception's message starts with the key."""
        field = self._fields[key]
        value_type: Any = field.type
        try:
            return field.from_values(msgspec.convert(values, list[value_type], strict=False))
        except (ValueError, ArithmeticError) as error:
            # msgspec ends its message with the value's path, which starts with the row.
            reason, _, path = str(error).replace("`", "").partition(" - at $")
            error.args = (f"{key}{re.sub(r'^\[\d+\]', '', path)}: {reason}",)
            raise

    def _describe_mask_error(self, segmentation: Any) -> str:
        try:
            self._convert_values("segmentation", [segmentation])
        except _VALUE_ERRORS as error:
            return str(error)
        return ""

    def _report_error(self, error: BaseException, location: Location) -> Problem:
        location = location._replace(detail=str(error))
        if type(error) is ArithmeticError:
            return format_catalogue.NON_FINITE_NUMBER.report(location)
        return catalogue.MALFORMED_RECORD.report(location, section=self.section.name)
