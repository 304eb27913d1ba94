"""The column of user-defined attributes, which stores each attribute as a typed array."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, overload

import numpy as np

from datasets_toolkit.geometry.arrays import Selection, Values
from datasets_toolkit.schema.columns import (
    Ragged,
    compute_offsets,
    make_object_column,
    make_read_only,
)

_DTYPE_BY_TYPE: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


@dataclass(frozen=True, eq=False, repr=False)
class Attributes:
    """The attributes of N rows, indexed by name for a typed column, or by row for a dict.

    Storage is sparse, so memory grows with the number of values and not with rows times names.

    Attributes:
        names: The A attribute names, in order of first occurrence.
        values: For each name, an array of its values: bool, int64 or float64 if they all have
            that type, otherwise object.
        entries: For each row, (K, 2) int64 pairs of an index into `names` and one into its values.

    Examples:
        >>> attributes = Attributes.from_dicts([{"age": 3, "tame": True}, None, {"age": 5}])
        >>> attributes["age"].tolist(), attributes["tame"].dtype
        ([3, None, 5], dtype('bool'))
        >>> attributes[2], (attributes["age"] > 4).filled(False).tolist()
        ({'age': 5}, [False, False, True])
    """

    names: tuple[str, ...]
    values: tuple[Any, ...]
    entries: Ragged

    @staticmethod
    def from_dicts(rows: Iterable[Mapping[str, Any] | None]) -> Attributes:
        """Build a column from a dict of JSON values, or None, for each row."""
        columns: dict[str, tuple[int, list[Any]]] = {}
        entries: list[int] = []
        lengths = []
        for row in rows:
            lengths.append(len(row or ()))
            for name, value in row.items() if row else ():
                if name not in columns:
                    columns[name] = len(columns), []
                name_index, values = columns[name]
                entries += name_index, len(values)
                values.append(value)
        return Attributes(
            tuple(columns),
            tuple(make_read_only(_make_typed_array(values)) for _, values in columns.values()),
            Ragged(np.array(entries, np.int64).reshape(-1, 2), compute_offsets(lengths)),
        )

    @staticmethod
    def concatenate(columns: Sequence[Attributes]) -> Attributes:
        """Return the rows of one or more columns, in order."""
        return Attributes.from_dicts(chain.from_iterable(columns))

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<Attributes: {len(self):,} rows of {', '.join(map(str, self.names))}>"

    def __iter__(self) -> Iterator[dict[str, Any] | None]:
        return iter(self.tolist())

    @overload
    def __getitem__(self, key: str) -> np.ma.MaskedArray[Any, Any]: ...
    @overload
    def __getitem__(self, key: int) -> dict[str, Any] | None: ...
    @overload
    def __getitem__(self, key: Selection | slice) -> Attributes: ...
    def __getitem__(self, key: Any) -> Any:
        """Return one attribute's column, one row's dict (None if it is empty), or some rows."""
        if isinstance(key, str):
            return self.get_column(key)
        if isinstance(key, int | np.integer):
            pairs = self.entries[range(len(self))[key]].tolist()
            return {self.names[a]: self.values[a].item(index) for a, index in pairs} or None
        return self.take(np.arange(len(self))[key])

    def get_column(self, name: str) -> np.ma.MaskedArray[Any, Any]:
        """Return the (N,) values of one attribute, masked in the rows that lack it.

        An attribute with both integers and floats is float64.

        Raises:
            KeyError: If no attribute has that name.
        """
        if name not in self.names:
            raise KeyError(f"no attribute is named {name!r}; the names are {list(self.names)}")
        name_index = self.names.index(name)
        entry_indices = np.flatnonzero(self.entries.items[:, 0] == name_index)
        values = self.values[name_index][self.entries.items[entry_indices, 1]]
        if values.dtype == object and set(map(type, values)) == {int, float}:
            values = values.astype(np.float64)
        rows = self.entries.find_rows(entry_indices)
        data, is_missing = np.zeros(len(self), values.dtype), np.ones(len(self), bool)
        data[rows], is_missing[rows] = values, False
        return np.ma.MaskedArray(data, is_missing)

    def tolist(self) -> list[dict[str, Any] | None]:
        """Return a new dict for each row, or None for a row without attributes."""
        value_lists = [array.tolist() for array in self.values]
        items = [(self.names[a], value_lists[a][i]) for a, i in self.entries.items.tolist()]
        offsets = self.entries.offsets.tolist()
        return [dict(items[start:stop]) or None for start, stop in pairwise(offsets)]

    def take(self, rows: Selection) -> Attributes:
        """Return the rows selected by (K,) integer indices or an (N,) boolean mask."""
        entries = self.entries.take(rows)
        name_indices, value_indices = entries.items.T
        # Only the selected values are kept, so that `tolist` is linear in the selection.
        order = np.argsort(name_indices, stable=True)
        counts = np.bincount(name_indices, minlength=len(self.names))
        used_names, offsets = np.flatnonzero(counts), compute_offsets(counts)
        values = tuple(
            make_read_only(self.values[a][value_indices[order[offsets[a] : offsets[a + 1]]]])
            for a in used_names.tolist()
        )
        items = np.empty_like(entries.items)
        items[:, 0] = used_names.searchsorted(name_indices)
        items[order, 1] = np.arange(len(order)) - offsets[name_indices[order]]
        names = tuple(self.names[a] for a in used_names.tolist())
        return Attributes(names, values, Ragged(items, entries.offsets))

    def make_empty_rows(self, count: int) -> Attributes:
        """Return a column of `count` rows without attributes."""
        return Attributes((), (), self.entries.make_empty_rows(count))


def make_optional_attributes(rows: Sequence[Mapping[str, Any] | None]) -> Attributes | None:
    """Return `Attributes.from_dicts(rows)`, or None if no row has an attribute."""
    return Attributes.from_dicts(rows) if any(rows) else None


def _make_typed_array(values: list[Any]) -> Values:
    value_types = set(map(type, values))
    if len(value_types) == 1 and (dtype := _DTYPE_BY_TYPE.get(value_types.pop())):
        try:
            return np.array(values, dtype)
        except OverflowError:
            pass
    return make_object_column(values)
