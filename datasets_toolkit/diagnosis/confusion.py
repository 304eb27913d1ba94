"""The confusion matrix, and the detections that suggest errors in the ground truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets_toolkit.diagnosis.error_types import BACKGROUND, CLASSIFICATION, ErrorAssignments
from datasets_toolkit.diagnosis.outcomes import DetectionOutcomes, OverlapPairs, find_group_argmax
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, TRUE_POSITIVE
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows


class Confusion(NamedTuple):
    """A sparse confusion matrix: its K non-zero cells, by descending count.

    A class's row sums to its object count and its column to TP + FP. Its diagonal cell is TP.

    Attributes:
        truth: (K,) int64 ground-truth class index: the row of each cell.
        predicted: (K,) int64 predicted class index: the column of each cell.
        counts: (K,) int64 value of each cell.
        background: The class index of the background, which equals the number of classes.
    """

    truth: Ints
    predicted: Ints
    counts: Ints
    background: int

    def dense(self, classes: Sequence[int] | Ints | None = None) -> Ints:
        """Return the dense matrix: ground-truth classes by row, predicted classes by column.

        Args:
            classes: The indices of the C classes to include, in order. None includes all.

        Returns:
            (C + 1, C + 1) int64. The last row and the last column are the background.

        Examples:
            Class 0 has five TPs, and two objects of class 1 are not detected:

            >>> confusion = Confusion(np.array([0, 1]), np.array([0, 2]), np.array([5, 2]), 2)
            >>> confusion.dense().tolist()
            [[5, 0, 0], [0, 0, 2], [0, 0, 0]]
            >>> confusion.dense([1]).tolist()
            [[0, 2], [0, 0]]
        """
        class_indices = [*(range(self.background) if classes is None else classes), self.background]
        # Excluded classes get index -1: an extra row and column, which are sliced off.
        matrix_index = np.full(self.background + 1, -1)
        matrix_index[class_indices] = np.arange(len(class_indices))
        matrix = np.zeros((len(class_indices) + 1, len(class_indices) + 1), np.int64)
        matrix[matrix_index[self.truth], matrix_index[self.predicted]] = self.counts
        return matrix[:-1, :-1]


class LabelErrors(NamedTuple):
    """High-confidence FPs that suggest a missing or wrong label, by descending confidence.

    Attributes:
        detection: (K,) int32 row indices into the detections.
        object: (K,) int32 row index of the overlapping ground-truth object of another class, or
            -1 if there is none.
        score: (K,) float64 confidence.
    """

    detection: Rows
    object: Rows
    score: Floats


def compute_confusion(
    outcomes: DetectionOutcomes, pairs: OverlapPairs, min_score: float
) -> Confusion:
    """Compute the confusion matrix.

    An FP that meets the IoU threshold with an FN of another class forms one off-diagonal entry
    with it. The remaining FPs and FNs are counted against the background.

    Args:
        outcomes: The outcome of each detection.
        pairs: The overlaps of `outcomes`, computed with the same `min_score`.
        min_score: The confidence threshold.

    Returns:
        The non-zero cells.
    """
    is_fp = outcomes.has_outcome(FALSE_POSITIVE, min_score)
    is_fn = outcomes.is_false_negative(min_score)
    pair_indices = pairs.find_best_pairs(
        pairs.meets_threshold
        & ~pairs.is_same_class
        & is_fp[pairs.detection_index]
        & is_fn[pairs.truth_index]
    )
    pair_scores = outcomes.score[pairs.detection_index[pair_indices]]
    pair_indices = pair_indices[find_group_argmax(pairs.truth_index[pair_indices], pair_scores)]
    confused_detections = pairs.detection_index[pair_indices]
    confused_objects = pairs.truth_index[pair_indices]
    is_fp[confused_detections] = is_fn[confused_objects] = False

    background = outcomes.class_count
    predicted_category = outcomes.category.astype(np.int64)
    truth_category = outcomes.truth_category.astype(np.int64)
    tp_category = predicted_category[outcomes.has_outcome(TRUE_POSITIVE, min_score)]
    coordinates = (
        (tp_category, tp_category),
        (truth_category[confused_objects], predicted_category[confused_detections]),
        (truth_category[is_fn], background),
        (background, predicted_category[is_fp]),
    )
    flat_indices = np.concatenate([row * (background + 1) + column for row, column in coordinates])
    cells, cell_counts = np.unique(flat_indices, return_counts=True)
    order = np.argsort(-cell_counts, kind="stable")
    rows, columns = np.divmod(cells[order], background + 1)
    return Confusion(rows, columns, cell_counts[order], background)


def find_label_errors(
    outcomes: DetectionOutcomes, assignments: ErrorAssignments, min_score: float
) -> LabelErrors:
    """Find background and classification errors with at least the median TP's confidence.

    Args:
        outcomes: The outcome of each detection.
        assignments: The error type of each detection.
        min_score: The confidence threshold for the TPs whose median is taken.

    Returns:
        The suspected label errors. There are none if there is no TP.
    """
    tp_scores = outcomes.score[outcomes.has_outcome(TRUE_POSITIVE, min_score)]
    median_tp_score = float(np.median(tp_scores)) if len(tp_scores) else np.inf
    is_confident_fp = outcomes.has_outcome(FALSE_POSITIVE, median_tp_score)
    # A label is not suspect if the model detects the labelled class with at least equal confidence.
    label_score = np.append(outcomes.match_score, np.nan)[assignments.truth_index]
    is_label_confirmed = label_score >= outcomes.score
    error_type = assignments.error_type
    is_suspect = (error_type == BACKGROUND) | ((error_type == CLASSIFICATION) & ~is_label_confirmed)
    indices = np.flatnonzero(is_confident_fp & is_suspect)
    indices = indices[np.argsort(-outcomes.score[indices], kind="stable")]
    truth_indices = assignments.truth_index[indices]
    object_rows = np.append(outcomes.inputs.truth_rows, np.int32(-1))[truth_indices]
    return LabelErrors(outcomes.row[indices], object_rows, outcomes.score[indices])
