"""TP, FP and FN counts at one confidence threshold, of objects and of whole images."""

from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.diagnosis.outcomes import DetectionOutcomes, find_group_argmax
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE
from datasets_toolkit.evaluation.summary import compute_ratio
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows
from datasets_toolkit.schema.tables import ABSENT


class Counts(NamedTuple):
    """Object-level counts: (classes,) or (images,) int64 arrays, or integers for a total.

    Each ratio has the shape of the counts, and is NaN where its denominator is 0.

    Attributes:
        tp: The detections that match an object.
        fp: The detections that match no object and are not ignored.
        fn: The objects that no detection matches and that are not ignored.

    Examples:
        >>> counts = Counts(tp=np.array([3, 0]), fp=np.array([1, 0]), fn=np.array([1, 2]))
        >>> counts.precision.tolist(), counts.recall.tolist(), counts.f1.tolist()
        ([0.75, nan], [0.75, 0.0], [0.75, 0.0])
        >>> counts.compute_total()
        Counts(tp=3, fp=1, fn=3)
    """

    tp: Any
    fp: Any
    fn: Any

    @property
    def precision(self) -> Any:
        """TP / (TP + FP)."""
        return compute_ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Any:
        """TP / (TP + FN)."""
        return compute_ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> Any:
        """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""
        return compute_ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    def compute_total(self) -> Counts:
        """Sum each array to one integer."""
        return Counts(*(int(column.sum()) for column in self))

    def to_metrics(self) -> dict[str, Any]:
        """Return the counts and ratios under their JSON keys."""
        counts = {"TP": self.tp, "FP": self.fp, "FN": self.fn}
        return counts | {"precision": self.precision, "recall": self.recall, "F1": self.f1}


class ImageCounts(NamedTuple):
    """Image-level counts: (classes,) int64 arrays, or integers for "any class".

    A detection anywhere in the image counts, whatever its IoU. Each ratio is NaN where its
    denominator is 0.

    Attributes:
        tp: The images with an object and a detection.
        fp: The images with a detection and no object.
        fn: The images with an object and no detection.
        tn: The images with neither.

    Examples:
        >>> counts = ImageCounts(tp=3, fp=1, fn=1, tn=1)
        >>> float(counts.sensitivity), float(counts.specificity)
        (0.75, 0.5)
    """

    tp: Any
    fp: Any
    fn: Any
    tn: Any

    @property
    def sensitivity(self) -> Any:
        """TP / (TP + FN)."""
        return compute_ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Any:
        """TN / (TN + FP)."""
        return compute_ratio(self.tn, self.tn + self.fp)

    def to_metrics(self) -> dict[str, Any]:
        """Return the counts and ratios under their JSON keys."""
        counts = {name.upper(): value for name, value in self._asdict().items()}
        return counts | {"sensitivity": self.sensitivity, "specificity": self.specificity}


class BestF1(NamedTuple):
    """The maximum F1 of each class. Both fields are NaN for a class without any TP.

    Attributes:
        score: (classes,) float64. The highest confidence threshold that gives the maximum F1.
        f1: (classes,) float64. The maximum F1.
    """

    score: Floats
    f1: Floats


def count_outcomes(
    outcomes: DetectionOutcomes,
    min_score: float,
    detection_group: Rows,
    truth_group: Rows,
    group_count: int,
) -> Counts:
    """Count TP, FP and FN in each group, such as each class or each image.

    Args:
        outcomes: The outcomes of D detections and G objects.
        min_score: The confidence threshold.
        detection_group: (D,) int32 group indices.
        truth_group: (G,) int32 group indices.
        group_count: The number of groups.

    Returns:
        (group_count,) int64 counts.
    """
    group_indices = (
        detection_group[outcomes.has_outcome(TRUE_POSITIVE, min_score)],
        detection_group[outcomes.has_outcome(FALSE_POSITIVE, min_score)],
        truth_group[outcomes.is_false_negative(min_score)],
    )
    return Counts(*(np.bincount(indices, minlength=group_count) for indices in group_indices))


def find_best_f1(outcomes: DetectionOutcomes, *, pool_classes: bool = False) -> BestF1:
    """Find the confidence threshold that maximises F1.

    Args:
        outcomes: The outcome of each detection.
        pool_classes: Whether to find one threshold for all classes together (micro-averaged F1).

    Returns:
        One value for each class, or a single value if `pool_classes` is true.
    """
    indices = np.flatnonzero(outcomes.outcome != IGNORED)
    group = outcomes.category[indices]
    object_counts = outcomes.count_per_class(outcomes.truth_category[outcomes.is_counted])
    if pool_classes:
        indices = indices[np.argsort(-outcomes.score[indices])]
        group, object_counts = np.zeros_like(group), object_counts.sum(keepdims=True)
    score = outcomes.score[indices]
    # A threshold cannot separate equal confidences, so only the last of a tie is a cutoff.
    is_cutoff = np.ones(len(indices), bool)
    is_cutoff[:-1] = (score[1:] != score[:-1]) | (group[1:] != group[:-1])
    cutoffs = np.flatnonzero(is_cutoff)
    cutoff_group = group[cutoffs]
    group_starts = group.searchsorted(np.arange(len(object_counts)))[cutoff_group]
    cumulative_tp = np.concatenate([[0], np.cumsum(outcomes.outcome[indices] == TRUE_POSITIVE)])
    tp_counts = cumulative_tp[cutoffs + 1] - cumulative_tp[group_starts]
    f1 = 2 * tp_counts / (cutoffs + 1 - group_starts + object_counts[cutoff_group])
    best_indices = find_group_argmax(cutoff_group, f1)
    best_indices = best_indices[f1[best_indices] > 0]
    result = BestF1(*np.full((2, len(object_counts)), np.nan))
    result.score[cutoff_group[best_indices]] = score[cutoffs[best_indices]]
    result.f1[cutoff_group[best_indices]] = f1[best_indices]
    return result


def count_image_outcomes(
    outcomes: DetectionOutcomes, min_score: float
) -> tuple[ImageCounts, ImageCounts]:
    """Count image-level outcomes. An image with only ignored objects is excluded.

    Args:
        outcomes: The outcome of each detection.
        min_score: The confidence threshold.

    Returns:
        The counts for each class, and those for "any class".
    """
    inputs = outcomes.inputs
    objects, labels = inputs.truth.objects, inputs.truth.labels
    image_count, truth_class_count = len(inputs.truth.images), len(inputs.truth.categories)

    def encode_pairs(category: Rows, image: Rows) -> Ints:
        return category.astype(np.int64) * image_count + image

    truth_keys = encode_pairs(outcomes.truth_category, inputs.truth_image)
    keep_mask = (outcomes.score >= min_score) & (outcomes.category < truth_class_count)
    keys = _ImageClassKeys(
        positive=truth_keys[outcomes.is_counted],
        annotated=np.concatenate([truth_keys, encode_pairs(objects.category, objects.image)]),
        predicted=encode_pairs(outcomes.category[keep_mask], outcomes.image[keep_mask]),
    )
    absent_keys = None
    if inputs.protocol.federation:
        absent_keys = np.zeros(0, np.int64)
        if labels is not None:
            absent_keys = encode_pairs(labels.category, labels.image)[labels.status == ABSENT]
    by_class = _count_image_keys(keys, absent_keys, image_count, outcomes.class_count)
    by_class[:, truth_class_count:] = 0

    image_keys = _ImageClassKeys(*(class_keys % max(image_count, 1) for class_keys in keys))
    # A federated ground truth never verifies that an image is empty, so there are no negatives.
    empty_image_keys = None if absent_keys is None else absent_keys[:0]
    any_class = _count_image_keys(image_keys, empty_image_keys, image_count, 1)
    return ImageCounts(*by_class), ImageCounts(*any_class[:, 0].tolist())


class _ImageClassKeys(NamedTuple):
    """Pairs encoded as int64 `class_index * image_count + image_index`, with duplicates.

    Attributes:
        positive: The pairs with an object that is not ignored.
        annotated: The pairs with any object.
        predicted: The pairs with a detection.
    """

    positive: Ints
    annotated: Ints
    predicted: Ints


def _count_image_keys(
    keys: _ImageClassKeys, absent_keys: Ints | None, image_count: int, class_count: int
) -> Ints:
    """Return (4, class_count) int64: TP, FP, FN and TN.

    The negatives are the pairs without an object. Unless `absent_keys` is None, they are limited
    to those pairs, which are verified absent.
    """

    def count_per_class(unique_keys: Ints) -> Ints:
        return np.bincount(unique_keys // max(image_count, 1), minlength=class_count)

    positive, annotated, predicted = map(np.unique, keys)
    fp_keys = np.setdiff1d(predicted, annotated, assume_unique=True)
    negative_counts = image_count - count_per_class(annotated)
    if absent_keys is not None:
        absent_keys = np.setdiff1d(absent_keys, annotated)
        fp_keys = np.intersect1d(fp_keys, absent_keys, assume_unique=True)
        negative_counts = count_per_class(absent_keys)
    tp = count_per_class(np.intersect1d(positive, predicted, assume_unique=True))
    fp = count_per_class(fp_keys)
    return np.array([tp, fp, count_per_class(positive) - tp, negative_counts - fp])
