"""Finds duplicate rows, with a fast path for the common case that there are none."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets_toolkit.geometry.arrays import Bools, Ints

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio.


def find_first_occurrences(keys: Sequence[Hashable]) -> Ints:
    """Return, for each of N keys, the int64 index of the first equal key. None equals no other key.

    Examples:
        >>> find_first_occurrences(["a", None, "a", None]).tolist()
        [0, 1, 0, 3]
    """
    if len(set(keys)) == len(keys):
        return np.arange(len(keys))
    first_row_by_key: dict[Hashable, int] = {}
    first_rows = (
        row if key is None else first_row_by_key.setdefault(key, row)
        for row, key in enumerate(keys)
    )
    return np.fromiter(first_rows, np.int64, len(keys))


def is_duplicate(first_occurrences: Ints) -> Bools:
    """Return the (N,) mask of rows that equal an earlier row, from `find_first_occurrences`."""
    has_earlier_row: Bools = first_occurrences != np.arange(len(first_occurrences))
    return has_earlier_row


def find_duplicate_candidates(*columns: NDArray[Any]) -> Ints:
    """Find the rows that may have a duplicate, by sorting a 64-bit hash of each row.

    Args:
        *columns: One or more (N,) arrays of float64, integer or boolean dtype.

    Returns:
        Ascending int64 indices of every row that equals another in all columns. A hash collision
        can add other rows, so the caller must compare the values.
    """
    if (columns[0][1:] > columns[0][:-1]).all():
        return np.zeros(0, np.int64)
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # Adding 0.0 turns -0.0 into 0.0.
        values = column + 0.0 if column.dtype.kind == "f" else column.astype(np.int64)
        hashes ^= values.view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= _HASH_MULTIPLIER
    sorted_hashes = np.sort(hashes)
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(repeated_hashes):
        return np.zeros(0, np.int64)
    indices = repeated_hashes.searchsorted(hashes)
    return np.flatnonzero(repeated_hashes.take(indices, mode="clip") == hashes)
