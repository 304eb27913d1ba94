"""Precision and recall at one confidence threshold, read from the match table."""

from decimal import ROUND_FLOOR, Context
from math import isfinite
from typing import NamedTuple

import numpy as np

from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.evaluation.summary import compute_ratio
from datasets_toolkit.geometry.arrays import Floats

_MIN_SIGNIFICANT_DIGITS = 6
_FLOAT64_SIGNIFICANT_DIGITS = 17


class OperatingPoint(NamedTuple):
    """Per-class precision and recall at the protocol's first IoU threshold.

    Attributes:
        threshold: The minimum confidence of a counted detection, from `round_threshold_down`.
        is_best_f1: Whether `threshold` was chosen to maximise the micro-averaged F1.
        precision: (C,) float64. NaN for a class without a counted detection.
        recall: (C,) float64. NaN for a class without an object.
    """

    threshold: float
    is_best_f1: bool
    precision: Floats
    recall: Floats


def compute_operating_point(result: Evaluation, threshold: float | None = None) -> OperatingPoint:
    """Compute the precision and recall that a diagnosis reports, without matching again.

    Args:
        result: An evaluation whose `matches` is not None.
        threshold: The minimum confidence. The default maximises the micro-averaged F1, or counts
            every detection if there is no TP.

    Returns:
        The threshold, and each class's precision and recall at it.
    """
    matches = result.matches
    assert matches is not None
    outcomes, object_counts = matches.get_outcomes(), matches.object_counts[0]
    all_scores = matches.score
    if result.inputs is not None:
        all_scores = result.inputs.detections.score
        # A detection of a class that the ground truth does not define is neither TP nor FP.
        outcomes[matches.offsets[len(result.inputs.truth.categories)] :] = IGNORED
    is_tp, is_fp = outcomes == TRUE_POSITIVE, outcomes == FALSE_POSITIVE
    is_best_f1 = threshold is None and bool(is_tp.any())
    if is_best_f1:
        threshold = _find_best_f1_threshold(
            matches.score[is_tp], matches.score[is_fp], int(object_counts.sum())
        )
    elif threshold is None:
        threshold = float(all_scores.min(initial=0))
    assert threshold is not None
    is_counted = matches.score >= threshold
    tp_counts, fp_counts = (
        np.diff(np.flatnonzero(mask & is_counted).searchsorted(matches.offsets))
        for mask in (is_tp, is_fp)
    )
    return OperatingPoint(
        round_threshold_down(threshold, all_scores),
        is_best_f1,
        compute_ratio(tp_counts, tp_counts + fp_counts),
        compute_ratio(tp_counts, object_counts),
    )


def round_threshold_down(threshold: float, scores: Floats) -> float:
    """Shorten a confidence threshold for printing, without changing the detections it selects.

    Args:
        threshold: The exact threshold. NaN is returned unchanged.
        scores: (N,) float64 confidences that the threshold applies to.

    Returns:
        `threshold` rounded down to 6 significant digits, or to more if a score lies in between.

    Examples:
        >>> round_threshold_down(0.12345678, np.array([0.1, 0.12345678]))
        0.123456
        >>> round_threshold_down(0.12345678, np.array([0.1234565, 0.12345678]))
        0.1234567
    """
    threshold = float(threshold)
    if not isfinite(threshold):
        return threshold
    for digit_count in range(_MIN_SIGNIFICANT_DIGITS, _FLOAT64_SIGNIFICANT_DIGITS):
        rounded = float(Context(digit_count, ROUND_FLOOR).create_decimal(repr(threshold)))
        if rounded == threshold or not ((scores >= rounded) & (scores < threshold)).any():
            return rounded
    return threshold


def _find_best_f1_threshold(tp_scores: Floats, fp_scores: Floats, object_count: int) -> float:
    """Return the highest threshold that maximises F1 = 2 TP / (TP + FP + objects).

    Lowering the threshold to an FP's score cannot raise F1, so only TP scores are candidates.
    Both arrays are sorted in place, and `tp_scores` must not be empty.
    """
    tp_scores.sort()
    fp_scores.sort()
    tp_counts = len(tp_scores) - tp_scores.searchsorted(tp_scores)
    fp_counts = len(fp_scores) - fp_scores.searchsorted(tp_scores)
    f1 = 2 * tp_counts / (tp_counts + fp_counts + object_count)
    return float(tp_scores[::-1][f1[::-1].argmax()])
