"""The error types of TIDE (Bolya et al., ECCV 2020), and the AP gained by fixing each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datasets_toolkit.diagnosis.outcomes import (
    BACKGROUND_IOU,
    DetectionOutcomes,
    OverlapPairs,
    find_group_argmax,
)
from datasets_toolkit.evaluation import accumulation, summary
from datasets_toolkit.evaluation.inputs import compute_counted_bins
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, TRUE_POSITIVE, Matches
from datasets_toolkit.evaluation.protocols import UNLIMITED_DETECTIONS, AreaRange
from datasets_toolkit.evaluation.ranking import group_rows_by_key, sort_by_score
from datasets_toolkit.geometry.arrays import Bools, Flags, Floats, Ints, Rows

ERROR_TYPE_NAMES = ("classification", "localisation", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(6)
NO_ERROR = -1


class ErrorAssignments(NamedTuple):
    """The error of each of the D detections in a `DetectionOutcomes`.

    Attributes:
        error_type: (D,) int8 index into `ERROR_TYPE_NAMES`, or `NO_ERROR` for a TP. Ignored
            detections have a type too, because fixing one can still produce a TP.
        truth_index: (D,) int32 target object of a classification or localisation error, else -1.
    """

    error_type: Flags
    truth_index: Rows


class ErrorTypes(NamedTuple):
    """TIDE's analysis of all detections, without a confidence threshold.

    Attributes:
        names: The six error types, in the order of `counts` and `cost`.
        counts: (6,) int64 number of errors.
        cost: (6,) float64 mAP gained by fixing that type alone. The costs do not sum to `1 - ap`.
        ap: The mAP at the protocol's first IoU threshold, with nothing fixed.
        false_positive_cost: The mAP gained by removing every FP.
        false_negative_cost: The mAP gained by removing every FN.
        false_negative_count: The number of FNs, which include the "missed" errors.

    Examples:
        >>> errors = dtk.diagnose(
        ...     "fixtures/example/instances.json", "fixtures/example/detections.json"
        ... ).errors
        >>> errors.names
        ('classification', 'localisation', 'both', 'duplicate', 'background', 'missed')
        >>> bool((errors.ap + errors.cost <= 1).all())
        True
    """

    names: tuple[str, ...]
    counts: Ints
    cost: Floats
    ap: float
    false_positive_cost: float
    false_negative_cost: float
    false_negative_count: int


def assign_errors(outcomes: DetectionOutcomes, pairs: OverlapPairs) -> ErrorAssignments:
    """Assign a TIDE error type to each detection in `outcomes`, from its overlaps in `pairs`."""
    # Each assignment overrides the previous ones, which gives TIDE's order of precedence.
    error_type = np.where(outcomes.outcome == TRUE_POSITIVE, np.int8(NO_ERROR), np.int8(BACKGROUND))
    truth_index = np.full(len(error_type), -1, np.int32)
    error_type[pairs.detection_index[pairs.overlap > BACKGROUND_IOU]] = BOTH
    error_type[pairs.detection_index[pairs.is_same_class & pairs.meets_threshold]] = DUPLICATE
    other_class_pairs = pairs.find_best_pairs(~pairs.is_same_class & pairs.meets_threshold)
    same_class_pairs = pairs.find_best_pairs(pairs.is_same_class)
    for pair_indices, assigned_type in (
        (other_class_pairs, CLASSIFICATION),
        (same_class_pairs[~pairs.meets_threshold[same_class_pairs]], LOCALISATION),
    ):
        detection_indices = pairs.detection_index[pair_indices]
        error_type[detection_indices] = assigned_type
        truth_index[detection_indices] = pairs.truth_index[pair_indices]
    return ErrorAssignments(error_type, truth_index)


def compute_error_types(outcomes: DetectionOutcomes, assignments: ErrorAssignments) -> ErrorTypes:
    """Count each error type in `assignments`, and compute its cost by fixing it in `outcomes`."""
    error_type, truth_index = assignments
    is_tp, is_fp = outcomes.outcome == TRUE_POSITIVE, outcomes.outcome == FALSE_POSITIVE
    is_fn = outcomes.is_false_negative(-np.inf)
    # Of the errors that target one FN, only the one with the highest confidence can become a TP.
    candidates = np.flatnonzero(np.append(is_fn, False)[truth_index])
    fixable = candidates[find_group_argmax(truth_index[candidates], outcomes.score[candidates])]
    is_missed = is_fn.copy()
    is_missed[truth_index[fixable]] = False

    def compute_fixed_ap(fixed_type: int) -> float:
        fixed_indices = fixable[error_type[fixable] == fixed_type]
        is_fixed_tp, category = is_tp.copy(), outcomes.category.copy()
        is_fixed_tp[fixed_indices] = True
        category[fixed_indices] = outcomes.truth_category[truth_index[fixed_indices]]
        is_remaining_fp = is_fp & (error_type != fixed_type)
        return _compute_ap(outcomes, is_fixed_tp, is_remaining_fp, outcomes.is_counted, category)

    def compute_ap_without(is_removed_fp: Bools, is_removed_object: Bools) -> float:
        is_counted = outcomes.is_counted & ~is_removed_object
        return _compute_ap(outcomes, is_tp, is_fp & ~is_removed_fp, is_counted, outcomes.category)

    no_detections, no_objects = np.zeros_like(is_fp), np.zeros_like(is_missed)
    ap = compute_ap_without(no_detections, no_objects)
    fixed_aps = np.array(
        [*map(compute_fixed_ap, range(MISSED)), compute_ap_without(no_detections, is_missed)]
    )
    return ErrorTypes(
        ERROR_TYPE_NAMES,
        np.append(np.bincount(error_type[is_fp], minlength=MISSED), is_missed.sum()),
        (fixed_aps - ap).clip(0),
        ap,
        compute_ap_without(is_fp, no_objects) - ap,
        compute_ap_without(no_detections, is_fn) - ap,
        int(is_fn.sum()),
    )


def _compute_ap(
    outcomes: DetectionOutcomes, is_tp: Bools, is_fp: Bools, is_counted: Bools, category: Rows
) -> float:
    """Compute the mAP of a match table that has only these TPs, FPs and objects.

    Args:
        outcomes: The confidences of D detections, and the classes of G objects.
        is_tp: (D,) bool.
        is_fp: (D,) bool.
        is_counted: (G,) bool.
        category: (D,) int32 class index of each detection.
    """
    protocol = replace(
        outcomes.inputs.protocol,
        area_ranges=(AreaRange("", -np.inf, np.inf),),
        caps=(UNLIMITED_DETECTIONS,),
    )
    included_category = np.where(is_tp | is_fp, category, np.int32(-1))
    ranked = group_rows_by_key(included_category, outcomes.class_count)
    score = sort_by_score(ranked, outcomes.score)
    matched = np.flatnonzero(is_tp[ranked.rows]).astype(np.int32)
    matches = Matches(
        protocol=protocol,
        object_counts=outcomes.count_per_class(outcomes.truth_category[is_counted])[None],
        offsets=ranked.offsets,
        row=ranked.rows,
        score=score,
        rank=np.zeros(len(score), np.int32),
        size_bin=np.full(len(score), compute_counted_bins(protocol)[0].argmax(), np.uint8),
        matched=matched,
        true_positive=np.ones((1, len(matched)), np.uint64),
        ignored=np.zeros((1, len(matched)), np.uint64),
    )
    return summary.compute_defined_mean(
        summary.compute_class_metrics(accumulation.compute_totals(matches), protocol)["AP"]
    )
