"""Reads the long arrays of a JSON file in blocks, on several threads.

The file is divided at guessed record boundaries. Each run of blocks that parse as records is
replaced by a marker string, and the remaining text is parsed by the `json` module. If every marker
is then a direct item of its section's array, the boundaries were correct.
"""

import errno
import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.formats.coco.column_arenas import ColumnArenas
from datasets_toolkit.formats.coco.fields import ANNOTATIONS, IMAGES, RESULTS, Section
from datasets_toolkit.formats.coco.record_boundaries import find_record_comma, find_shard_boundaries
from datasets_toolkit.formats.coco.records import ColumnBuilder, Columns
from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.io.json_kernels import PADDING
from datasets_toolkit.io.source import DEFAULT_ENCODING
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import Location, Problem
lazy from datasets_toolkit.formats.coco.json_document import (
    has_coco_structure,
    make_unsupported_format_error,
    parse_json_file,
)
lazy from datasets_toolkit.schema.catalogue import coco as catalogue

BLOCK_BYTES = 1 << 19
"""Smaller blocks spend more time in Python, and larger ones have more cache misses."""
SHARD_BYTES = BLOCK_BYTES
"""A shard is usually one block, whose columns then need no concatenation."""
_MIN_BLOCK_BYTES = 1 << 12
"""A block that fails is retried in smaller ones, down to this size, before `json` gets it."""
MAX_UNDIVIDED_BYTES = 1 << 30
"""The limit on the text that is parsed in one call."""
_RECORD_START = re.compile(rb',\s*\{\s*"[^"]*"')


class RecordArray(NamedTuple):
    """The valid records of one array.

    Attributes:
        columns: N records.
        record_numbers: (N,) int32 1-based number of each in the file, or None if all are valid.
    """

    columns: Columns
    record_numbers: Rows | None


class Document(NamedTuple):
    """A parsed file.

    Attributes:
        arrays: Its `images` and `annotations`. A result list is under `annotations`.
        other_keys: The values of all other top-level keys.
        is_list: Whether the top-level value is a list of records.
        file: The path.
        problems: An error for each invalid record, and a warning for each coerced value.
    """

    arrays: dict[str, RecordArray]
    other_keys: dict[str, Any]
    is_list: bool
    file: str
    problems: list[Problem]


class _Run(NamedTuple):
    section: str
    columns: Columns
    byte_count: int


def read_file(
    path: str,
    requested_fields: frozenset[str],
    encoding: str = DEFAULT_ENCODING,
    *,
    is_results: bool,
) -> Document:
    """Parse an annotation file or, if `is_results`, a file of detections.

    Raises:
        DataError: If the file is not valid JSON, exceeds a size limit or is not COCO.
    """
    segments, arenas = _read_segments(path, requested_fields, is_results)
    marker = os.urandom(8).hex()
    runs = {
        f"{marker}{index}": segment
        for index, segment in enumerate(segments)
        if isinstance(segment, _Run)
    }
    if (
        sum(len(segment) for segment in segments if not isinstance(segment, _Run))
        > MAX_UNDIVIDED_BYTES
    ):
        raise _make_size_error(path)
    remainder = b",".join(
        f'"{marker}{index}"'.encode() if isinstance(segment, _Run) else segment
        for index, segment in enumerate(segments)
    )
    del segments
    try:
        value = json.loads(remainder)
    except ValueError, RecursionError:
        value = None
    if value is None or not _are_markers_in_arrays(value, runs):
        value, runs = _parse_undivided(path, encoding), {}
        arenas = {name: ColumnArenas() for name in arenas}
    return _build_document(
        value, runs, _create_builders(requested_fields, is_results), arenas, path
    )


def _read_segments(
    path: str, requested_fields: frozenset[str], is_results: bool
) -> tuple[list[_Run | bytes], dict[str, ColumnArenas]]:
    """Return the file's runs of records and the text between them, and each section's arenas."""
    with open(path, "rb") as file:
        boundaries = find_shard_boundaries(file, SHARD_BYTES)
    if max(np.diff(boundaries)) > MAX_UNDIVIDED_BYTES:
        raise _make_size_error(path)
    reader = _ShardReader(path, requested_fields, is_results)
    arenas = {
        name: ColumnArenas(builder.section.encoded_keys)
        for name, builder in reader.builders.items()
    }

    def read_shard(index: int) -> list[_Run | bytes]:
        segments = reader.read_shard(boundaries[index], boundaries[index + 1])
        remaining_bytes = boundaries[-1] - boundaries[index]
        for name, section_arenas in arenas.items():
            chunks = [
                (segment.columns.columns, remaining_bytes / segment.byte_count)
                for segment in segments
                if isinstance(segment, _Run) and segment.section == name
            ]
            section_arenas.add_shard(index, chunks)
        return segments

    # The last shard is slow, since its end is no record boundary, so it starts first.
    last_index = len(boundaries) - 2
    last_shard, *shards = map_ordered(
        read_shard, [last_index, *range(last_index)], label=f"Reading {os.path.basename(path)}"
    )
    return [segment for shard in (*shards, last_shard) for segment in shard], arenas


def _create_builders(
    requested_fields: frozenset[str], is_results: bool
) -> dict[str, ColumnBuilder]:
    sections: list[Section] = [RESULTS if is_results else ANNOTATIONS, IMAGES]
    return {section.name: ColumnBuilder(section, requested_fields) for section in sections}


class _ShardReader(threading.local):
    """Each thread has its own builders and buffer, and reuses them for all its shards."""

    def __init__(self, path: str, requested_fields: frozenset[str], is_results: bool) -> None:
        self._path, self.builders = path, _create_builders(requested_fields, is_results)
        self._data = bytearray()

    def read_shard(self, first_comma: int, last_comma: int) -> list[_Run | bytes]:
        """Return the text between two commas, as runs of records and the text that is neither."""
        end = last_comma - first_comma
        if len(self._data) <= end + PADDING:
            self._data = bytearray(end + end // 8 + PADDING + 1)
        data, buffer = self._data, np.frombuffer(self._data, np.uint8)
        with open(self._path, "rb") as file:
            file.seek(first_comma + 1)
            if file.readinto(buffer[1:end].data) < end - 1:
                raise OSError(errno.EIO, "The file became shorter while it was read", self._path)
        data[0] = data[end] = ord(",")
        segments: list[_Run | bytes] = []
        run_builder: ColumnBuilder | None = None
        start, run_start, record_start, block_size = 0, 0, b"", BLOCK_BYTES
        while start < end:
            stop = end
            if end - start > block_size * 3 // 2:
                stop = _find_block_end(data, start + block_size, end, record_start)
            has_image_id = data.find(b'"image_id"', start, stop) > 0
            builder = self.builders["annotations" if has_image_id else "images"]
            # The commas on both sides become brackets, which makes an array without a copy.
            data[start], data[stop] = b"[]"
            is_added = _has_record_keys(data, start, stop) and builder.add_json(
                buffer, start, stop + 1
            )
            data[start] = data[stop] = ord(",")
            if not is_added and block_size > _MIN_BLOCK_BYTES:
                block_size, record_start = block_size // 8, b""
                continue
            if run_builder is not None and not (is_added and run_builder is builder):
                segments.append(_flush_run(run_builder, start - run_start))
            if is_added:
                run_start = run_start if run_builder is builder else start
                first_key = _RECORD_START.match(data, start, stop)
                record_start = b"}" + first_key.group() if first_key else b""
                run_builder, block_size = builder, min(2 * block_size, BLOCK_BYTES)
            else:
                segments.append(bytes(buffer[start + 1 : stop]))
                run_builder, record_start = None, b""
            start = stop
        if run_builder is not None:
            segments.append(_flush_run(run_builder, end - run_start))
        return segments


def _flush_run(builder: ColumnBuilder, byte_count: int) -> _Run:
    return _Run(builder.section.name, builder.flush_columns(), byte_count)


def _has_record_keys(data: bytearray, start: int, stop: int) -> bool:
    """Licences and categories have ids too, but no size or file name."""
    keys = (b'"image_id"', b'"width"', b'"file_name"')
    return any(data.find(key, start, stop) > 0 for key in keys)


def _find_block_end(data: bytearray, start: int, end: int, record_start: bytes) -> int:
    """Return the offset of a comma between records, or `end`.

    One before the records' usual first key cannot be the comma of a nested list.
    """
    search_end = min(start + BLOCK_BYTES // 4, end)
    if record_start and (offset := data.find(record_start, start, search_end)) >= 0:
        return offset + 1
    return find_record_comma(data, start, end) or end


def _are_markers_in_arrays(value: Any, runs: Mapping[str, _Run]) -> bool:
    arrays = {"annotations": value} if isinstance(value, list) else value
    marker_count = sum(
        type(item) is str and item in runs and runs[item].section == name
        for name in {run.section for run in runs.values()}
        if isinstance(arrays, dict) and isinstance(arrays.get(name), list)
        for item in arrays[name]
    )
    return marker_count == len(runs)


def _build_document(
    value: Any,
    runs: dict[str, _Run],
    builders: Mapping[str, ColumnBuilder],
    arenas: Mapping[str, ColumnArenas],
    file: str,
) -> Document:
    if not isinstance(value, dict | list):
        raise catalogue.INVALID_ROOT_TYPE.make_error(Location(file))
    if isinstance(value, dict) and "image_id" in value and "annotations" not in value:
        value = [value]  # JSON Lines with one record.
    if not runs and not has_coco_structure(value):
        raise make_unsupported_format_error(file)
    other_keys = {"annotations": value} if isinstance(value, list) else dict(value)
    arrays: dict[str, RecordArray] = {}
    problems: list[Problem] = []
    for name, builder in builders.items():
        if (items := other_keys.pop(name, None)) is None:
            continue
        if not isinstance(items, list):
            raise catalogue.VALUE_NOT_A_LIST.make_error(Location(file), key=name)
        arrays[name], errors = _build_array(items, runs, builder, arenas[name], file)
        problems += errors
    return Document(arrays, other_keys, isinstance(value, list), file, problems)


def _build_array(
    items: Sequence[Any],
    runs: dict[str, _Run],
    builder: ColumnBuilder,
    arenas: ColumnArenas,
    file: str,
) -> tuple[RecordArray, list[Problem]]:
    chunks: list[Columns] = []
    problems: list[Problem] = []
    record_count = 0
    groups = groupby(items, lambda item: type(item) is str and item in runs) if runs else []
    for is_run, group in [(key, list(group)) for key, group in groups] or [(False, list(items))]:
        if is_run:
            chunks += [runs.pop(marker).columns for marker in group]
            record_count += sum(chunk.row_count for chunk in chunks[-len(group) :])
        else:
            problems += builder.add_dicts(group, record_count + 1, file)
            chunks.append(builder.flush_columns())
            record_count += len(group)
    problems.sort(key=lambda problem: problem.places[0].record or 0)
    invalid_indices = [
        (problem.places[0].record or 0) - 1 for problem in problems if problem.severity == "error"
    ]
    record_numbers = (
        np.delete(np.arange(1, record_count + 1, dtype=np.int32), invalid_indices)
        if invalid_indices
        else None
    )
    chunks = [chunk for chunk in chunks if chunk.row_count]
    arena_columns = arenas.pop_columns([chunk.columns for chunk in chunks])
    columns = Columns.concatenate(chunks)
    columns.columns.update(arena_columns)
    return RecordArray(columns, record_numbers), problems


def _parse_undivided(path: str, encoding: str) -> Any:
    if os.path.getsize(path) > MAX_UNDIVIDED_BYTES:
        raise catalogue.LARGE_FILE_NOT_PARSED.make_error(Location(path))
    return parse_json_file(path, encoding)


def _make_size_error(path: str) -> Exception:
    return catalogue.TOO_MUCH_NON_RECORD_DATA.make_error(
        Location(path), max_gibibytes=MAX_UNDIVIDED_BYTES >> 30
    )
