"""Compiled dictionary encoding and decoding. Callers validate the array lengths."""

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    Rows = NDArray[np.int32]
    OutRows = NDArray[np.int32]
    Longs = NDArray[np.int64]
    OutLongs = NDArray[np.int64]
else:
    Rows = cython.typedef(cython.const[cython.int][::1])
    OutRows = cython.typedef(cython.int[::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    OutLongs = cython.typedef(cython.longlong[::1])


def fill_codes(
    values: Longs,
    multiplier: cython.ulonglong,
    slots: OutRows,
    distinct_values: OutLongs,
    out: OutRows,
) -> int:
    """Dictionary-encode integers, with multiply-shift hashing and linear probing.

    Args:
        values: (N,) int64 values to encode.
        multiplier: An odd 64-bit hash multiplier.
        slots: (S,) int32 zeros, where S is a power of two above N. It is the hash table, in which
            an occupied slot holds a code plus 1.
        distinct_values: (N,) int64, which receives the distinct values by first occurrence.
        out: (N,) int32, which receives each value's index into `distinct_values`.

    Returns:
        The number of distinct values.
    """
    row: cython.Py_ssize_t
    distinct_count: cython.int = 0
    slot_mask: cython.ulonglong = slots.shape[0] - 1
    with cython.nogil:
        for row in range(values.shape[0]):
            slot: cython.ulonglong = cython.cast(cython.ulonglong, values[row]) * multiplier
            slot = (slot >> 32) * (slot_mask + 1) >> 32
            while slots[slot] and distinct_values[slots[slot] - 1] != values[row]:
                slot = (slot + 1) & slot_mask
            if not slots[slot]:
                distinct_values[distinct_count] = values[row]
                distinct_count += 1
                slots[slot] = distinct_count
            out[row] = slots[slot] - 1
    return distinct_count


def fill_decoded(table: Rows, codes: Rows, out: OutRows) -> bool:
    """Gather `table[codes]`, with a bounds check on each code.

    Args:
        table: (K,) int32 values.
        codes: (N,) int32 indices.
        out: (N,) int32, which receives the values. It is unchanged where a code is out of range.

    Returns:
        Whether every code is in [0, K).
    """
    row: cython.Py_ssize_t
    is_valid: cython.bint = True
    table_size: cython.size_t = table.shape[0]
    with cython.nogil:
        for row in range(codes.shape[0]):
            code: cython.size_t = codes[row]
            if code < table_size:
                out[row] = table[code]
            else:
                is_valid = False
    return is_valid
