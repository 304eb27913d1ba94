"""The overlap step: dispatches to the algorithm for boxes, masks or keypoints."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from datasets_toolkit.evaluation import box_overlap
from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.ranking import CandidatePairs, Candidates
from datasets_toolkit.schema import Problem
from datasets_toolkit.schema.geometries import Task
lazy from datasets_toolkit.evaluation import keypoint_overlap, mask_overlap


class _OverlapFunctions(NamedTuple):
    iter_pairs: Callable[[EvalInputs, Candidates], Iterator[CandidatePairs]]
    report_warnings: Callable[[EvalInputs], list[Problem]] = lambda _: []


# The lambdas defer each lazy import until its task is evaluated.
_OVERLAP_FUNCTIONS: Mapping[Task, _OverlapFunctions] = {
    "bbox": _OverlapFunctions(box_overlap.iter_box_pairs),
    "segm": _OverlapFunctions(
        lambda inputs, candidates: mask_overlap.iter_mask_pairs(inputs, candidates),
        lambda inputs: mask_overlap.report_degenerate_polygons(inputs),
    ),
    "keypoints": _OverlapFunctions(
        lambda inputs, candidates: keypoint_overlap.iter_keypoint_pairs(inputs, candidates)
    ),
}


def iter_overlapping_pairs(inputs: EvalInputs, candidates: Candidates) -> Iterator[CandidatePairs]:
    """Compare each candidate with its ground-truth objects, in the geometry of `inputs.task`.

    Args:
        inputs: The aligned ground truth and detections.
        candidates: The detections to compare, each with a range of truth indices.

    Returns:
        One or more batches of the pairs whose overlap is at least `inputs.min_iou`, in candidate
        order. All pairs of a candidate are in one batch. `compute_pair_limit` bounds a batch's
        size, so callers reduce each batch before they request the next.

    Raises:
        DataError: If a mask or a set of keypoints is missing or invalid.
        UsageError: If the number of sigmas is not the number of keypoints.
    """
    return _OVERLAP_FUNCTIONS[inputs.task].iter_pairs(inputs, candidates)


def report_geometry_warnings(inputs: EvalInputs) -> list[Problem]:
    """Report geometry that is degenerate, but is evaluated nonetheless."""
    return _OVERLAP_FUNCTIONS[inputs.task].report_warnings(inputs)
