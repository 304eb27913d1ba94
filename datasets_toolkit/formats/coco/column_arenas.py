"""Collects the chunks of each column in the memory that the concatenated column will have.

Page faults cost more than copying. A parser thread therefore moves each chunk into its column's
arena and reuses its own memory, and the final concatenation usually has nothing left to move.
"""

import mmap
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from datasets_toolkit.formats.coco.column_kernels import copy_to_new_pages
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.schema.columns import Ragged, Table, compute_offsets

MIN_ARENA_BYTES = 1 << 20
_HEADROOM_BYTES = 1 << 20
"""Unused address space before the first chunk, for the rows that are prepended later."""
_CAPACITY_FACTOR = 1.5

type Chunk = dict[str, Any]
"""The columns of consecutive rows by name: arrays, `Ragged` columns or nested tables."""
type _ColumnPath = tuple[str, ...]


class _Arena:
    """A bump allocator for the rows of one array. Pages that are never written use no memory."""

    def __init__(self, prototype: Any, byte_count: int) -> None:
        row_bytes = prototype[0].nbytes
        self._next_row = _HEADROOM_BYTES // row_bytes
        row_count = self._next_row + byte_count // row_bytes + 1
        # NumPy would request huge pages, which some virtual machines allocate 20 times more slowly.
        memory = mmap.mmap(-1, row_count * row_bytes, access=mmap.ACCESS_COPY)
        self._rows = np.ndarray((row_count, *prototype.shape[1:]), prototype.dtype, memory)

    def allocate_like(self, array: Any) -> Any:
        """Return the next `len(array)` rows, or None if the capacity or the type does not fit."""
        start, stop = self._next_row, self._next_row + len(array)
        if stop > len(self._rows) or not self._has_same_type(array):
            return None
        self._next_row = stop
        return self._rows[start:stop]

    def concatenate_within_arena(self, arrays: Sequence[Any]) -> Any:
        """Concatenate all allocations and other arrays between them, or return None if too long."""
        offsets = compute_offsets([len(array) for array in arrays]).tolist()
        first = next((i for i, array in enumerate(arrays) if array.base is self._rows), 0)
        start = max(_HEADROOM_BYTES // self._rows.strides[0] - offsets[first], 0)
        if start + offsets[-1] > len(self._rows) or not all(map(self._has_same_type, arrays)):
            return None
        result = self._rows[start : start + offsets[-1]]
        # Allocations only move towards the end. NumPy skips an assignment of a view to itself.
        for index in reversed(range(len(arrays))):
            result[offsets[index] : offsets[index + 1]] = arrays[index]
        return result

    def _has_same_type(self, array: Any) -> bool:
        return bool(array.dtype == self._rows.dtype and array.shape[1:] == self._rows.shape[1:])


class ColumnArenas:
    """The arenas of one table, whose chunks come from numbered shards. `add_shard` is thread-safe.

    Args:
        excluded_names: The columns to leave in their chunks.
    """

    def __init__(self, excluded_names: Collection[str] = ()) -> None:
        self._excluded_names = excluded_names
        self._arenas: dict[_ColumnPath, _Arena] = {}
        self._pending_shards: dict[int, Sequence[tuple[Chunk, float]]] = {}
        self._next_shard_index = 0
        self._lock = threading.Lock()

    def add_shard(self, shard_index: int, chunks: Sequence[tuple[Chunk, float]]) -> None:
        """Replace the arrays of a shard's chunks by copies in the arenas.

        A shard that arrives early is copied by the call that adds the last shard before it.

        Args:
            shard_index: Each index from 0 on must be added once, in any order.
            chunks: Each chunk, with an estimate of how many times larger the whole table is.
        """
        copies: list[tuple[Any, Any]] = []
        with self._lock:
            self._pending_shards[shard_index] = chunks
            while self._next_shard_index in self._pending_shards:
                for chunk, size_ratio in self._pending_shards.pop(self._next_shard_index):
                    for name in chunk.keys() - self._excluded_names:
                        chunk[name] = self._allocate_column(
                            chunk[name], (name,), size_ratio, copies
                        )
                self._next_shard_index += 1
        for target, source in copies:
            copy_to_new_pages(source.ravel().view(np.uint8), target.ravel().view(np.uint8))

    def pop_columns(self, chunks: Sequence[Chunk]) -> Chunk:
        """Remove and concatenate the columns that have an arena and occur in every chunk.

        Args:
            chunks: All added chunks in order, and any other chunks between them.
        """
        names = dict.fromkeys(path[0] for path in self._arenas)
        return {
            name: self._concatenate_column([chunk.pop(name) for chunk in chunks], (name,))
            for name in names
            if chunks and all(name in chunk for chunk in chunks)
        }

    def _allocate_column(
        self, column: Any, path: _ColumnPath, size_ratio: float, copies: list[tuple[Any, Any]]
    ) -> Any:
        """Return `column` with its arrays in arenas, and append each (target, source) pair."""
        if isinstance(column, Ragged):
            items = self._allocate_column(column.items, path, size_ratio, copies)
            return Ragged(items, column.offsets)
        if isinstance(column, Table):
            return column.with_columns(
                **{
                    name: self._allocate_column(child, (*path, name), size_ratio, copies)
                    for name, child in column.get_columns().items()
                }
            )
        if column.dtype == object or not column.nbytes:
            return column
        if path not in self._arenas and column.nbytes * size_ratio >= MIN_ARENA_BYTES:
            with suppress(OSError):  # The address space is limited.
                byte_count = int(column.nbytes * size_ratio * _CAPACITY_FACTOR)
                self._arenas[path] = _Arena(column, byte_count)
        if path not in self._arenas or (target := self._arenas[path].allocate_like(column)) is None:
            return column
        copies.append((target, column))
        return target

    def _concatenate_column(self, columns: Sequence[Any], path: _ColumnPath) -> Any:
        first = columns[0]
        if isinstance(first, Ragged):
            items = self._concatenate_column([column.items for column in columns], path)
            return Ragged(items, _concatenate_offsets([column.offsets for column in columns]))
        if isinstance(first, Table):
            return first.with_columns(
                **{
                    name: self._concatenate_column(
                        [getattr(column, name) for column in columns], (*path, name)
                    )
                    for name in first.get_columns()
                }
            )
        arena = self._arenas.pop(path, None)
        result = None if arena is None else arena.concatenate_within_arena(columns)
        return np.concatenate(columns) if result is None else result


def _concatenate_offsets(chunks: Sequence[Ints]) -> Ints:
    """Return the offsets of concatenated `Ragged` columns. Leading zeros are never written."""
    offsets = np.zeros(sum(len(chunk) - 1 for chunk in chunks) + 1, np.int64)
    start = item_count = 0
    for chunk in chunks:
        if item_count or chunk[-1]:
            np.add(chunk, item_count, out=offsets[start : start + len(chunk)])
        start, item_count = start + len(chunk) - 1, item_count + int(chunk[-1])
    return offsets
