"""The overlap step for keypoints: COCO's object keypoint similarity (OKS)."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.ranking import (
    CandidatePairs,
    Candidates,
    compute_pair_limit,
    concatenate_pairs,
    group_rows_by_key,
)
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows
from datasets_toolkit.geometry.keypoint_kernels import fill_exponents
from datasets_toolkit.geometry.keypoints import COCO_SIGMAS
from datasets_toolkit.parallel import map_ordered, map_row_slices
from datasets_toolkit.schema import DataError, Location, Objects, Problem, Ragged
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.columns import compute_offsets
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

_KEYPOINTS_PER_CHUNK = 1 << 17


def iter_keypoint_pairs(inputs: EvalInputs, candidates: Candidates) -> Iterator[CandidatePairs]:
    """Yield batches of the pairs whose OKS is at least `inputs.min_iou`.

    Raises:
        UsageError: If the number of sigmas is not the most common number of keypoints.
        DataError: If any keypoints are missing, are not finite or differ in number from the sigmas.
    """
    objects = inputs.truth.objects
    truth_points, detection_points = _get_keypoints(objects), _get_keypoints(inputs.detections)
    sigmas = _resolve_sigmas(inputs, truth_points, detection_points)
    if errors := _report_keypoint_errors(inputs, truth_points, detection_points, len(sigmas)):
        raise DataError(errors)
    rows, min_oks, variances = inputs.truth_rows, inputs.min_iou, (sigmas * 2) ** 2
    truth_box = objects.box[rows]
    truth_area = compute_object_areas(inputs.truth)[rows] + np.spacing(1)
    # Objects without keypoints share one appended skeleton of zeros, which means all unlabelled.
    truth_values, is_empty = truth_points.items, truth_points.lengths == 0
    if is_empty.any():
        truth_values = np.append(truth_values, np.zeros(3 * len(sigmas)))
    truth_value_starts = np.where(is_empty, len(truth_points.items), truth_points.offsets[:-1])[
        rows
    ]

    def compare_chunk(candidate_indices: Rows) -> CandidatePairs:
        pair_counts = candidates.truth_count[candidate_indices]
        pair_offsets = compute_offsets(pair_counts.astype(np.int64))
        candidate_index = candidate_indices.repeat(pair_counts)
        index_in_candidate = np.arange(pair_offsets[-1]) - pair_offsets[:-1].repeat(pair_counts)
        truth_index = candidates.truth_start[candidate_index] + index_in_candidate.astype(np.int32)
        exponents = np.empty(len(candidate_index) * (len(sigmas) + 1))
        exponent_offsets = np.zeros(len(candidate_index) + 1, np.int64)
        fill_exponents(
            detection_points.items,
            detection_points.offsets[candidates.row[candidate_index]],
            truth_values,
            truth_value_starts,
            truth_box,
            truth_area,
            truth_index,
            variances,
            min_oks,
            exponents,
            exponent_offsets,
        )
        oks = _compute_mean_exponentials(exponents[: exponent_offsets[-1]], exponent_offsets)
        keep_mask = oks >= min_oks[truth_index]
        return CandidatePairs(candidate_index[keep_mask], truth_index[keep_mask], oks[keep_mask])

    pairs_per_chunk = max(_KEYPOINTS_PER_CHUNK // len(sigmas), 1)
    for batch in _split_by_pairs(candidates.truth_count, compute_pair_limit(len(candidates.row))):
        # Visit the candidates in file order, so that their keypoints are read sequentially.
        order = group_rows_by_key(candidates.row[batch], len(detection_points)).rows
        order += batch.start
        chunks = _split_by_pairs(candidates.truth_count[order], pairs_per_chunk)
        pairs = concatenate_pairs(map_ordered(compare_chunk, [order[chunk] for chunk in chunks]))
        pair_order = group_rows_by_key(pairs.candidate_index, batch.stop).rows
        yield CandidatePairs(
            pairs.candidate_index[pair_order],
            pairs.truth_index[pair_order],
            pairs.overlap[pair_order],
        )


def _split_by_pairs(pair_counts: Rows, pairs_per_slice: int) -> list[slice]:
    """Split candidates with `pair_counts` into one or more slices of about `pairs_per_slice`."""
    pair_offsets = compute_offsets(pair_counts.astype(np.int64))
    starts = pair_offsets.searchsorted(np.arange(0, pair_offsets[-1], pairs_per_slice))
    boundaries = sorted({*starts.tolist(), len(pair_counts)})
    return [slice(start, stop) for start, stop in pairwise(boundaries)] or [slice(0, 0)]


def _compute_mean_exponentials(exponents: Floats, offsets: Ints) -> Floats:
    """Return each segment's mean of exp(), overwriting `exponents`.

    NumPy's `exp` and `sum` equal pycocotools' results bit for bit; C's do not. `reduceat` computes
    first + sum(rest), so each segment starts with a padding term whose exponential is 0.
    """
    with np.errstate(over="ignore", under="ignore"):
        np.exp(exponents, out=exponents)
    means: Floats = np.add.reduceat(exponents, offsets[:-1]) / (np.diff(offsets) - 1)
    return means


def _get_keypoints(objects: Objects) -> Ragged:
    """Return each row's x, y, visibility values as contiguous float64."""
    points = objects.keypoints or Ragged.from_lists([]).make_empty_rows(len(objects))
    return Ragged(np.ascontiguousarray(points.items, np.float64), points.offsets)


def _resolve_sigmas(inputs: EvalInputs, truth_points: Ragged, detection_points: Ragged) -> Floats:
    """Return the protocol's sigmas or COCO's, if they fit the most common number of keypoints."""
    custom_sigmas = inputs.protocol.sigmas
    sigmas = COCO_SIGMAS if custom_sigmas is None else np.array(custom_sigmas, np.float64)
    lengths = (truth_points if len(truth_points.items) else detection_points).lengths
    keypoint_count = int(np.bincount(lengths[lengths >= 3] // 3, minlength=1).argmax())
    if keypoint_count in (0, len(sigmas)):
        return sigmas
    template = (
        catalogue.SIGMAS_REQUIRED if custom_sigmas is None else catalogue.SIGMA_COUNT_MISMATCH
    )
    raise template.make_error(
        Location(inputs.truth.source), keypoint_count=keypoint_count, sigma_count=len(sigmas)
    )


def _report_keypoint_errors(
    inputs: EvalInputs, truth_points: Ragged, detection_points: Ragged, keypoint_count: int
) -> list[Problem]:
    """An object without keypoints is an error only if no object has any."""
    objects, locate_object = inputs.truth.objects, inputs.truth.locate_object
    detections, locate_detection = inputs.detections, inputs.locate_detection
    truth_lengths, detection_lengths = truth_points.lengths, detection_points.lengths
    is_unlabelled = truth_lengths == 0
    return [
        *catalogue.OBJECT_WITHOUT_KEYPOINTS.report_rows(
            objects, is_unlabelled & is_unlabelled.all(), locate_object
        ),
        *catalogue.OBJECT_KEYPOINT_COUNT.report_rows(
            objects,
            ~is_unlabelled & (truth_lengths != 3 * keypoint_count),
            lambda row: locate_object(row, f"{truth_lengths[row]} numbers"),
            keypoint_count=keypoint_count,
        ),
        *catalogue.OBJECT_KEYPOINT_NOT_FINITE.report_rows(
            objects, _find_non_finite_rows(truth_points), locate_object
        ),
        *catalogue.DETECTION_WITHOUT_KEYPOINTS.report_rows(
            detections, detection_lengths == 0, locate_detection
        ),
        *catalogue.DETECTION_KEYPOINT_COUNT.report_rows(
            detections,
            (detection_lengths != 0) & (detection_lengths != 3 * keypoint_count),
            lambda row: locate_detection(row, f"{detection_lengths[row]} numbers"),
            keypoint_count=keypoint_count,
        ),
        *catalogue.DETECTION_KEYPOINT_NOT_FINITE.report_rows(
            detections, _find_non_finite_rows(detection_points), locate_detection
        ),
    ]


def _find_non_finite_rows(points: Ragged) -> Ints:
    def has_finite_sum(values: slice) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(points.items[values].sum()))

    # A finite sum proves it without a temporary array.
    if all(map_row_slices(has_finite_sum, len(points.items))):
        return np.zeros(0, np.int64)
    value_indices = np.flatnonzero(~np.isfinite(points.items))
    return np.unique(points.offsets.searchsorted(value_indices, "right") - 1)
