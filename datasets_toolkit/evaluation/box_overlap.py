"""The overlap step for boxes."""

from collections.abc import Iterator

import numpy as np

from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.ranking import (
    CandidatePairs,
    Candidates,
    compute_pair_limit,
    concatenate_pairs,
    partition_for_threads,
)
from datasets_toolkit.geometry.arrays import Bools, Floats
from datasets_toolkit.geometry.box_kernels import fill_overlapping_pairs
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema.columns import compute_offsets

_PAIRS_PER_CHUNK = 1 << 18


def iter_box_pairs(inputs: EvalInputs, candidates: Candidates) -> Iterator[CandidatePairs]:
    """Yield batches of the pairs whose box IoU is at least `inputs.min_iou`."""
    truth_box = inputs.truth.objects.box.take(inputs.truth_rows, axis=0)
    return compare_boxes(
        inputs.detections.box, candidates, truth_box, inputs.is_region, inputs.min_iou
    )


def compare_boxes(
    detection_box: Floats,
    candidates: Candidates,
    truth_box: Floats,
    is_region: Bools,
    min_iou: Floats,
) -> Iterator[CandidatePairs]:
    """Compute the IoU of each candidate's box with the boxes of its ground-truth objects.

    Args:
        detection_box: (D, 4) float64 x, y, width, height, indexed by `candidates.row`.
        candidates: The detections to compare, each with a range of truth indices.
        truth_box: (G, 4) float64, in the same format and unit.
        is_region: (G,) bool. Where True, the overlap is intersection / detection area.
        min_iou: (G,) float64. The lowest overlap to return for each object.

    Yields:
        The pairs whose overlap is at least `min_iou`, in batches as `iter_overlapping_pairs` does.
    """
    _, rows, truth_start, truth_count = candidates
    if not len(rows):
        yield CandidatePairs(rows, rows, np.zeros(0))
        return
    pair_offsets = compute_offsets(truth_count.astype(np.int64))
    capacity = min(int(pair_offsets[-1]), max(_PAIRS_PER_CHUNK, int(truth_count.max())))

    def compare_partition(partition: slice) -> tuple[list[CandidatePairs], slice]:
        """Compare candidates up to the pair limit. Return their pairs, and the remaining range."""
        chunks = []
        remaining_quota = compute_pair_limit(partition.stop - partition.start)
        buffers = CandidatePairs(
            np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
        )
        while partition.start < partition.stop and remaining_quota > 0:
            candidate_count, pair_count = fill_overlapping_pairs(
                detection_box,
                rows[partition],
                truth_start[partition],
                truth_count[partition],
                truth_box,
                is_region.view(np.uint8),
                min_iou,
                *buffers,
            )
            chunks.append(
                CandidatePairs(
                    buffers.candidate_index[:pair_count] + np.int32(partition.start),
                    buffers.truth_index[:pair_count].copy(),
                    buffers.overlap[:pair_count].copy(),
                )
            )
            partition = slice(partition.start + candidate_count, partition.stop)
            remaining_quota -= pair_count
        return chunks, partition

    results = map_ordered(compare_partition, partition_for_threads(pair_offsets))
    pending_chunks: list[CandidatePairs] = []
    while results:
        chunks, remaining_range = results.pop(0)
        pending_chunks += chunks
        del chunks
        if remaining_range.start < remaining_range.stop:
            results.insert(0, compare_partition(remaining_range))
        elif results:
            continue
        batch, pending_chunks = concatenate_pairs(pending_chunks), []
        yield batch
