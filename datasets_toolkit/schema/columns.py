"""Column types, and the base class of tables: frozen dataclasses of equal-length columns."""

import mmap
from collections.abc import Iterable, Sequence
from dataclasses import Field, dataclass, fields, replace
from itertools import batched, chain
from typing import Any, ClassVar, Self, cast

import numpy as np

from datasets_toolkit.geometry.arrays import Ids, Ints, Selection, Values
from datasets_toolkit.parallel import get_worker_count, map_ordered

_MIN_PARALLEL_COPY_BYTES = 4 << 20


def make_object_column(items: Iterable[object]) -> Values:
    """Return `items` as an (N,) object array. Unlike `np.array`, this never unpacks a list."""
    return np.fromiter(items, dtype=object)


def make_optional_column(items: Sequence[object]) -> Values | None:
    """Return `items` as an (N,) object array, or None if every item is None."""
    return make_object_column(items) if any(item is not None for item in items) else None


def make_id_column(items: Sequence[object]) -> Ids:
    """Return ids as an (N,) array: int64 if all are integers in its range, otherwise object."""
    if set(map(type, items)) <= {int}:
        try:
            return np.array(items, dtype=np.int64)
        except OverflowError:
            pass
    return make_object_column(items)


def compute_offsets(lengths: Ints | Sequence[int]) -> Ints:
    """Return the (N + 1,) int64 start offsets of N consecutive segments, then the total length.

    Examples:
        >>> compute_offsets([2, 0, 3]).tolist()
        [0, 2, 2, 5]
    """
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def compute_segment_indices(lengths: Ints) -> tuple[Ints, Ints]:
    """Index the items of consecutive segments.

    Args:
        lengths: (N,) int64 item count of each segment. The sum is M.

    Returns:
        Two (M,) int64 arrays: each item's segment index, and its index within that segment.

    Examples:
        >>> compute_segment_indices(np.array([2, 1]))
        (array([0, 0, 1]), array([0, 1, 0]))
    """
    segment_indices = np.repeat(np.arange(len(lengths)), lengths)
    segment_starts = compute_offsets(lengths)[segment_indices]
    return segment_indices, np.arange(len(segment_indices)) - segment_starts


def gather_segments(items: Any, starts: Ints, lengths: Ints) -> Ragged:
    """Copy segments of `items` into a new ragged column.

    Args:
        items: An array or a `Ragged`.
        starts: (N,) int64 index of each segment's first item.
        lengths: (N,) int64 item count of each segment.

    Returns:
        A column whose row i is `items[starts[i]:starts[i] + lengths[i]]`.
    """
    offsets = compute_offsets(lengths)
    shifts = np.repeat(starts - offsets[:-1], lengths)
    return Ragged(_take_rows(items, shifts + np.arange(offsets[-1])), offsets)


@dataclass(frozen=True, eq=False)
class Ragged:
    """A column of N variable-length rows: row i is `items[offsets[i]:offsets[i + 1]]`.

    Attributes:
        items: The (M,) array of all items, or another `Ragged` for a list of lists per row.
        offsets: (N + 1,) int64, ascending from 0 to M.

    Examples:
        >>> column = Ragged.from_lists([[1, 2], [], [3]])
        >>> column.lengths.tolist(), column[2].tolist()
        ([2, 0, 1], [3.0])
    """

    items: Any
    offsets: Ints

    @staticmethod
    def from_lists(rows: Sequence[Sequence[Any]], dtype: type = np.float64) -> Ragged:
        """Build a column from one sequence per row, with items of type `dtype`."""
        offsets = compute_offsets([len(row) for row in rows])
        return Ragged(np.fromiter(chain.from_iterable(rows), dtype, offsets[-1]), offsets)

    @staticmethod
    def concatenate(columns: Sequence[Ragged]) -> Ragged:
        """Return the rows of one or more columns, in order."""
        lengths = np.concatenate([column.lengths for column in columns])
        items = _concatenate_chunks([column.items for column in columns])
        return Ragged(items, compute_offsets(lengths))

    @property
    def lengths(self) -> Ints:
        """(N,) int64 item count of each row."""
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Any:
        """Return one row: an array, or a list of arrays if `items` is a `Ragged`."""
        start, stop = self.offsets[row], self.offsets[row + 1]
        if isinstance(self.items, Ragged):
            return [self.items[item_index] for item_index in range(start, stop)]
        return self.items[start:stop]

    def find_rows(self, item_indices: Ints) -> Ints:
        """Return the (K,) int64 row that contains each of K indices into `items`."""
        return self.offsets.searchsorted(item_indices, "right") - 1

    def take(self, rows: Selection) -> Ragged:
        """Return the rows selected by (K,) integer indices or an (N,) boolean mask."""
        starts = self.offsets[:-1][rows]
        return gather_segments(self.items, starts, self.offsets[1:][rows] - starts)

    def make_empty_rows(self, count: int) -> Ragged:
        """Return a column of `count` empty rows with the same item type."""
        no_items = _take_rows(self.items, np.zeros(0, np.int64))
        return Ragged(no_items, np.zeros(count + 1, np.int64))


def make_read_only[Column](column: Column) -> Column:
    """Return a read-only view of an array or a `Ragged`, without changing the original's flags.

    Args:
        column: Any column. One that is already read-only, or of another type, is returned as is.
    """
    if isinstance(column, np.ndarray) and column.flags.writeable:
        view = column.view()
        view.flags.writeable = False
        return cast(Column, view)
    if isinstance(column, Ragged):
        items, offsets = make_read_only(column.items), make_read_only(column.offsets)
        if items is not column.items or offsets is not column.offsets:
            return cast(Column, Ragged(items, offsets))
    return column


NON_COLUMN = {"shared": True}
"""The dataclass metadata of a table's field that applies to all rows and is not a column."""


class Table:
    """The base class of the tables. `len(table)` is the row count.

    An optional column is None if the source has no such field. Within a column, a missing value
    is None (object), NaN (float), -1 (signed integer) or False (bool). Columns are read-only
    views, because tables share their arrays.

    Raises:
        ValueError: On construction, if the columns differ in length.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def get_columns(self) -> dict[str, Any]:
        """Return a new dict of the columns that are not None, by name."""
        return {
            field.name: column
            for field in fields(self)
            if not field.metadata and (column := getattr(self, field.name)) is not None
        }

    def __post_init__(self) -> None:
        lengths = {}
        for name, column in self.get_columns().items():
            object.__setattr__(self, name, make_read_only(column))
            lengths[name] = len(column)
        if len(set(lengths.values())) > 1:
            raise ValueError(f"{type(self).__name__} columns differ in length: {lengths}")

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Restore read-only columns: unpickling and deep copying bypass `__post_init__`."""
        self.__dict__.update({name: make_read_only(value) for name, value in attributes.items()})

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rows of {', '.join(self.get_columns())}>"

    def with_columns(self, **columns: Any) -> Self:
        """Return a copy of the table with some columns replaced.

        Args:
            **columns: New columns by name, with the shape and dtype that the class documents.
                None removes an optional column. The table holds a read-only view of each array.

        Returns:
            A table of the same class, which shares the other columns with this one.

        Raises:
            TypeError: If the table has no field of that name.
            ValueError: If the columns differ in length.

        Examples:
            >>> objects = dtk.load("fixtures/example/instances.json").objects
            >>> translated = objects.with_columns(box=objects.box + [1, 0, 0, 0])
            >>> (translated.box[0] - objects.box[0]).tolist()
            [1.0, 0.0, 0.0, 0.0]
        """
        return replace(self, **columns)

    def take(self, rows: Selection) -> Self:
        """Select rows.

        Indices in other tables that refer to this one are not updated; to select images with
        their annotations, use `Dataset.take_images`.

        Args:
            rows: (K,) integer row indices, or an (N,) boolean mask.

        Returns:
            A table of the same class with those rows, in the order of `rows`.

        Raises:
            IndexError: If an index is out of range, or a mask has another length than the table.

        Examples:
            >>> images = dtk.load("fixtures/example/instances.json").images
            >>> images.take(images.id <= 2).file_name.tolist()
            ['000001.jpg', '000002.jpg']
        """
        return self.with_columns(
            **{name: _take_rows(column, rows) for name, column in self.get_columns().items()}
        )

    def make_empty_rows(self, count: int) -> Self:
        """Return a table with the same columns and `count` rows of missing values."""
        return self.with_columns(
            **{
                name: _make_missing_values(column, count)
                for name, column in self.get_columns().items()
            }
        )

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Concatenate the rows of tables.

        Args:
            tables: One or more tables. Fields that are not columns come from the first.

        Returns:
            A table with every column of any input, and missing values where an input lacks it.
        """
        if len(tables) == 1:
            return tables[0]
        columns = concatenate_columns(
            [table.get_columns() for table in tables], [len(table) for table in tables]
        )
        return tables[0].with_columns(**columns)


def concatenate_columns(chunks: Sequence[dict[str, Any]], lengths: Sequence[int]) -> dict[str, Any]:
    """Concatenate chunks of named columns.

    Args:
        chunks: The columns of each chunk by name. The dicts are emptied, to halve the peak memory.
        lengths: The row count of each chunk.

    Returns:
        Every column of any chunk by name, with missing values where a chunk lacks it.
    """
    columns = {}
    for name in list(dict.fromkeys(name for chunk in chunks for name in chunk)):
        prototype = next(chunk[name] for chunk in chunks if name in chunk)
        columns[name] = _concatenate_chunks(
            [
                chunk.pop(name) if name in chunk else _make_missing_values(prototype, length)
                for chunk, length in zip(chunks, lengths, strict=True)
            ]
        )
    return columns


def _take_rows(column: Any, rows: Selection) -> Any:
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def _concatenate_chunks(chunks: Sequence[Any]) -> Any:
    """Concatenate the chunks of one column: arrays, `Ragged` columns or nested tables."""
    if len(chunks) == 1:
        return chunks[0]
    if isinstance(chunks[0], np.ndarray):
        return _concatenate_arrays(chunks)
    return type(chunks[0]).concatenate(chunks)


def _concatenate_arrays(arrays: Sequence[Any]) -> Any:
    """Concatenate arrays; large ones on all cores, because page faults dominate the copy."""
    first, byte_count = arrays[0], sum(array.nbytes for array in arrays)
    if (
        byte_count < _MIN_PARALLEL_COPY_BYTES
        or first.dtype == object
        or len({array.dtype for array in arrays}) > 1
    ):
        return np.concatenate(arrays)
    offsets = compute_offsets([len(array) for array in arrays])
    # NumPy would request huge pages, which some virtual machines allocate 20 times more slowly.
    buffer = mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY)
    result = np.frombuffer(buffer, first.dtype).reshape(-1, *first.shape[1:])

    def copy_batch(indices: Sequence[int]) -> None:
        start, stop = offsets[indices[0]], offsets[indices[-1] + 1]
        np.concatenate([arrays[index] for index in indices], out=result[start:stop])

    batch_size = -(-len(arrays) // get_worker_count())
    map_ordered(copy_batch, list(batched(range(len(arrays)), batch_size, strict=False)))
    return result


def _make_missing_values(column: Any, count: int) -> Any:
    if not isinstance(column, np.ndarray):
        return column.make_empty_rows(count)
    missing_value = {"f": np.nan, "i": -1, "O": None}.get(column.dtype.kind, 0)
    return np.full((count, *column.shape[1:]), missing_value, column.dtype)
