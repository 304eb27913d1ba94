"""The rank step: sorts detections by class and score, and finds the candidates for matching."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from datasets_toolkit.evaluation import ranking_kernels as kernels
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows
from datasets_toolkit.geometry.codes import look_up_codes
from datasets_toolkit.parallel import get_worker_count, map_ordered

_MIN_ROWS_PER_THREAD = 20_000
_MIN_BATCH_PAIRS = 1 << 18
_BATCH_PAIRS_PER_CANDIDATE = 8
_MAX_RADIX_BUCKETS = 1 << 14
_IDENTITY_ORDER = np.zeros(0, np.int32)


class Groups(NamedTuple):
    """Row indices in groups: group g is `rows[offsets[g]:offsets[g + 1]]`.

    Attributes:
        offsets: (groups + 1,) int64, ascending from 0.
        rows: (offsets[-1],) int32.
    """

    offsets: Ints
    rows: Rows


class Candidates(NamedTuple):
    """The ranked detections whose image has ground truth of their class.

    Attributes:
        position: (candidates,) int32 indices into the ranking.
        row: (candidates,) int32 indices into the detections.
        truth_start: (candidates,) int32. The truth index of the first object to compare with.
        truth_count: (candidates,) int32. The number of consecutive objects to compare with.
    """

    position: Rows
    row: Rows
    truth_start: Rows
    truth_count: Rows


class CandidatePairs(NamedTuple):
    """The pairs that reach `EvalInputs.min_iou`, sorted by candidate and then by truth index.

    Attributes:
        candidate_index: (P,) int32 indices into the candidates.
        truth_index: (P,) int32 indices into the ground truth of `EvalInputs`.
        overlap: (P,) float64 IoU or OKS.
    """

    candidate_index: Rows
    truth_index: Rows
    overlap: Floats


def concatenate_pairs(chunks: Sequence[CandidatePairs]) -> CandidatePairs:
    """Concatenate one or more `chunks`, in order."""
    return CandidatePairs(*(np.concatenate(column) for column in zip(*chunks, strict=True)))


def compute_pair_limit(candidate_count: int) -> int:
    """Return how many pairs to hold at once for `candidate_count` candidates.

    The limit keeps memory linear in the number of detections. Typical inputs do not reach it.
    """
    return max(_MIN_BATCH_PAIRS, _BATCH_PAIRS_PER_CANDIDATE * candidate_count)


def group_rows_by_key(key: Rows, group_count: int, then_by: Rows | None = None) -> Groups:
    """Group row indices by `key` with a stable counting sort.

    Args:
        key: (n,) int32, below `group_count`. A row with a negative key is omitted.
        group_count: The number of groups.
        then_by: (n,) int32 >= 0. The sort key within a group; by default, the row index.

    Returns:
        One group for each value of `key`.
    """
    order = _IDENTITY_ORDER
    if then_by is not None and (then_by[1:] < then_by[:-1]).any():
        order = group_rows_by_key(then_by, int(then_by.max()) + 1).rows
    offsets, rows = np.zeros(group_count + 2, np.int64), np.empty(len(key), np.int32)
    kernels.group_rows(key, order, offsets, rows)
    return Groups(offsets[:-1], rows[: offsets[-1]])


def sort_by_score(groups: Groups, score: Floats) -> Floats:
    """Sort each group in place by descending score. The sort is stable.

    Args:
        groups: The groups, whose `rows` index `score`.
        score: (n,) float64, contiguous and without NaN.

    Returns:
        float64 scores in the new order of `groups.rows`.
    """
    keys = np.empty(len(groups.rows), np.uint64)

    def sort_partition(partition: slice) -> None:
        offsets = groups.offsets[partition.start : partition.stop + 1]
        max_group_size = int(np.diff(offsets).max(initial=0))
        scratch_buffers = (
            np.empty(max_group_size, np.uint64),
            np.empty(max_group_size, np.int32),
            np.empty(_MAX_RADIX_BUCKETS, np.int32),
        )
        kernels.sort_groups(score.view(np.uint64), offsets, groups.rows, keys, *scratch_buffers)

    map_ordered(sort_partition, partition_for_threads(groups.offsets))
    return keys.view(np.float64)


def find_candidates(
    ranking: Groups,
    image: Rows,
    truth_offsets: Ints,
    truth_image: Rows,
    image_count: int,
    max_detections: int,
) -> tuple[Rows, Candidates]:
    """Rank the detections within each image and class, and find their ground truth.

    Args:
        ranking: Detection indices, grouped by class.
        image: (D,) int32 image indices of the detections.
        truth_offsets: As in `EvalInputs`.
        truth_image: As in `EvalInputs`.
        image_count: The number of images.
        max_detections: The maximum number of candidates for one image and class.

    Returns:
        The (N,) int32 0-based ranks in the order of `ranking`, and the candidates.
    """
    rank = np.empty(len(ranking.rows), np.int32)

    def rank_partition(partition: slice) -> Rows:
        offset_range = slice(partition.start, partition.stop + 1)
        offsets = ranking.offsets[offset_range]
        image_state = np.full((image_count, 4), -1, np.int32)
        out = np.empty((3, offsets[-1] - offsets[0] + 1), np.int32)
        candidate_count = kernels.rank_in_images(
            offsets,
            ranking.rows,
            image,
            truth_offsets[offset_range],
            truth_image,
            max_detections,
            image_state,
            rank,
            out,
        )
        return out[:, :candidate_count]

    partitions = partition_for_threads(ranking.offsets)
    position, truth_start, truth_count = np.hstack(map_ordered(rank_partition, partitions))
    row = look_up_codes(ranking.rows, position)
    return rank, Candidates(position, row, truth_start, truth_count)


def partition_for_threads(offsets: Ints) -> list[slice]:
    """Split consecutive groups into partitions with about equal numbers of rows.

    Args:
        offsets: (groups + 1,) cumulative row counts, from 0.

    Returns:
        At least one slice of group indices, and only one if threads would cost more than they save.
    """
    partition_count = min(2 * get_worker_count(), int(offsets[-1]) // _MIN_ROWS_PER_THREAD)
    if partition_count < 2:
        return [slice(0, len(offsets) - 1)]
    target_offsets = np.arange(1, partition_count) * offsets[-1] // partition_count
    boundaries = sorted({0, *np.searchsorted(offsets, target_offsets).tolist(), len(offsets) - 1})
    return [slice(start, stop) for start, stop in pairwise(boundaries)]
