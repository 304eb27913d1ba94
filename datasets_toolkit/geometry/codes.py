"""Dictionary encoding: a column as codes, which are indices into its distinct values."""

import os
from typing import Any

import numpy as np

from datasets_toolkit.geometry import code_kernels
from datasets_toolkit.geometry.arrays import Ids, Rows
from datasets_toolkit.parallel import map_row_slices

# Random and odd, so that no fixed set of ids always collides. The codes do not depend on it.
_HASH_MULTIPLIER = int.from_bytes(os.urandom(8)) | 1


def encode_values(column: Ids) -> tuple[Rows, Ids]:
    """Dictionary-encode a column.

    Args:
        column: (N,) int64, or hashable Python objects.

    Returns:
        The (N,) int32 codes, and the distinct values in order of first occurrence.

    Examples:
        >>> codes, distinct_values = encode_values(np.array([7, 3, 7]))
        >>> codes.tolist(), distinct_values.tolist()
        ([0, 1, 0], [7, 3])
    """
    if column.dtype == object:
        code_by_value: dict[Any, int] = {}
        indices = [code_by_value.setdefault(value, len(code_by_value)) for value in column.tolist()]
        return np.array(indices, np.int32), np.fromiter(code_by_value, object, len(code_by_value))
    codes, distinct_values = np.empty(len(column), np.int32), np.empty(len(column), np.int64)
    slots = np.zeros(1 << (3 * len(column) // 2).bit_length(), np.int32)
    distinct_count = code_kernels.fill_codes(
        np.ascontiguousarray(column), _HASH_MULTIPLIER, slots, distinct_values, codes
    )
    return codes, distinct_values[:distinct_count].copy()


def look_up_codes(table: Rows, codes: Rows, out: Rows | None = None) -> Rows:
    """Compute `table[codes]` without the int64 copy of `codes` that NumPy would make.

    Args:
        table: (K,) int32 value of each code.
        codes: (N,) int32 indices into `table`.
        out: A C-contiguous (N,) int32 array for the result. The default is a new array.

    Returns:
        (N,) int32 values.

    Raises:
        IndexError: If a code is outside [0, K), or if `out` has another length than `codes`.
    """
    out = np.empty(len(codes), np.int32) if out is None else out
    table, codes = np.ascontiguousarray(table, np.int32), np.ascontiguousarray(codes, np.int32)
    if len(out) != len(codes) or not all(
        map_row_slices(
            lambda rows: code_kernels.fill_decoded(table, codes[rows], out[rows]), len(out)
        )
    ):
        raise IndexError(f"codes must be {len(out)} indices in the range [0, {len(table)})")
    return out
