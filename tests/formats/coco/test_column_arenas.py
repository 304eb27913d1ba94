"""Concatenating in arenas gives what `concatenate_columns` gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_toolkit.formats.coco import column_arenas
from datasets_toolkit.formats.coco.column_arenas import ColumnArenas
from datasets_toolkit.schema import Masks, Ragged
from datasets_toolkit.schema.columns import concatenate_columns

SEGMENTATIONS = [None, [[1.0, 2, 3, 4, 5, 6]], {"size": [2, 2], "counts": "13"}]


def make_chunk(values):
    return {
        "box": np.array(values, np.float64).repeat(4).reshape(-1, 4),
        "keypoints": Ragged.from_lists([[value] * (value % 3) for value in values]),
        "mask": Masks.from_segmentations([SEGMENTATIONS[value % 3] for value in values]),
    }


def convert_to_lists(columns):
    keypoints = columns["keypoints"]
    return (
        columns["box"].tolist(),
        (keypoints.items.tolist(), keypoints.offsets.tolist()),
        columns["mask"].to_segmentations(),
    )


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 99), min_size=1, max_size=5), st.booleans()),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([1, 3, 100]),
    st.sampled_from([0, 64, 4096]),
    st.randoms(),
)
def test_any_arrival_order_and_capacity_give_the_same_columns(shards, size_ratio, headroom, rng):
    lengths = [len(values) for values, _ in shards]
    expected = concatenate_columns([make_chunk(values) for values, _ in shards], lengths)
    chunks, arenas = [make_chunk(values) for values, _ in shards], ColumnArenas()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column_arenas, "MIN_ARENA_BYTES", 1)
        patch.setattr(column_arenas, "_HEADROOM_BYTES", headroom)
        for index in rng.sample(range(len(shards)), len(shards)):
            is_added = shards[index][1]
            arenas.add_shard(index, [(chunks[index], size_ratio)] * is_added)
        actual = arenas.pop_columns(chunks)
    actual |= concatenate_columns(chunks, lengths)
    assert convert_to_lists(actual) == convert_to_lists(expected)


def test_prepended_rows_do_not_move_the_added_chunks():
    arenas, chunk = ColumnArenas(), {"score": np.arange(200_000.0)}
    arenas.add_shard(0, [(chunk, 1)])
    address = chunk["score"].ctypes.data
    column = arenas.pop_columns([{"score": np.array([-1.0])}, chunk])["score"]
    assert column[1:].ctypes.data == address
    assert column.tolist() == list(range(-1, 200_000))


def test_chunk_of_another_dtype_is_not_cast_to_the_arena():
    arenas, chunk = ColumnArenas(), {"id": np.arange(200_000)}
    arenas.add_shard(0, [(chunk, 1)])
    column = arenas.pop_columns([chunk, {"id": np.array([2**70], object)}])["id"]
    assert column[-2:].tolist() == [199_999, 2**70]


def test_columns_stay_in_their_chunks_without_address_space(monkeypatch):
    def raise_os_error(*_, **__):
        raise OSError

    monkeypatch.setattr(column_arenas.mmap, "mmap", raise_os_error)
    arenas, chunk = ColumnArenas(), {"id": np.arange(200_000)}
    arenas.add_shard(0, [(chunk, 1)])
    assert arenas.pop_columns([chunk]) == {}
    assert chunk["id"].tolist() == list(range(200_000))
