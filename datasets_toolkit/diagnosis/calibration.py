"""Confidence calibration: how well a confidence predicts the probability of a TP."""

from typing import NamedTuple

import numpy as np

from datasets_toolkit.diagnosis.outcomes import DetectionOutcomes
from datasets_toolkit.evaluation.matching import IGNORED, TRUE_POSITIVE
from datasets_toolkit.evaluation.summary import compute_ratio
from datasets_toolkit.geometry.arrays import Floats, Ints

_BIN_COUNT = 10


class Calibration(NamedTuple):
    """The TPs and FPs at the confidence threshold, in 10 confidence bins of equal width.

    Attributes:
        edges: (11,) float64 bin edges, from 0 to 1.
        detections: (10,) int64 number of detections.
        mean_score: (10,) float64 mean confidence. NaN for an empty bin.
        precision: (10,) float64 TP / (TP + FP). NaN for an empty bin.
        ece: The expected calibration error: the mean of `|mean_score - precision|`, weighted by
            `detections`.
    """

    edges: Floats
    detections: Ints
    mean_score: Floats
    precision: Floats
    ece: float


def compute_calibration(outcomes: DetectionOutcomes, min_score: float) -> Calibration | None:
    """Bin the TPs and FPs whose confidence is >= `min_score`.

    The many FPs near confidence 0 are trivially calibrated, and would dominate the mean error.

    Returns:
        None if there is no such detection, or if any confidence is outside [0, 1].
    """
    keep_mask = (outcomes.outcome != IGNORED) & (outcomes.score >= min_score)
    score, is_tp = outcomes.score[keep_mask], outcomes.outcome[keep_mask] == TRUE_POSITIVE
    if not len(score) or outcomes.score.min() < 0 or outcomes.score.max() > 1:
        return None
    edges = np.arange(_BIN_COUNT + 1, dtype=np.float64) / _BIN_COUNT
    bin_index = edges[1:-1].searchsorted(score, side="right")
    detection_counts = np.bincount(bin_index, minlength=_BIN_COUNT)
    score_sums = np.bincount(bin_index, score, _BIN_COUNT)
    tp_counts = np.bincount(bin_index, is_tp, _BIN_COUNT)
    return Calibration(
        edges=edges,
        detections=detection_counts,
        mean_score=compute_ratio(score_sums, detection_counts),
        precision=compute_ratio(tp_counts, detection_counts),
        ece=float(np.abs(score_sums - tp_counts).sum() / len(score)),
    )
