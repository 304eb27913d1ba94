"""The outcome of each detection and each object at a protocol's first IoU threshold."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.matching import IGNORED, TRUE_POSITIVE, match_detections
from datasets_toolkit.evaluation.overlap import iter_overlapping_pairs
from datasets_toolkit.evaluation.ranking import Candidates, group_rows_by_key
from datasets_toolkit.geometry.arrays import Bools, Flags, Floats, Ints, Rows

BACKGROUND_IOU = 0.1
"""TIDE's background threshold: an FP with no higher IoU with any object is a background error."""
_PAIR_KIND_COUNT = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectionOutcomes:
    """The D evaluated detections, by class and descending confidence, and the G objects.

    The objects are in the order of `inputs.truth_rows`.

    Attributes:
        inputs: The aligned inputs, whose protocol has only the first IoU threshold.
        row: (D,) int32 row indices into `inputs.detections`.
        category: (D,) int32 class indices.
        image: (D,) int32 image indices.
        score: (D,) float64 confidence.
        outcome: (D,) int8: `TRUE_POSITIVE`, `FALSE_POSITIVE` or `IGNORED`.
        truth_category: (G,) int32 class indices.
        is_counted: (G,) bool. True for an object that is an FN if no detection matches it.
        match_score: (G,) float64 confidence of the object's TP, or NaN if it has none.
    """

    inputs: EvalInputs
    row: Rows
    category: Rows
    image: Rows
    score: Floats
    outcome: Flags
    truth_category: Rows
    is_counted: Bools
    match_score: Floats

    @staticmethod
    def from_inputs(inputs: EvalInputs) -> DetectionOutcomes:
        """Match the detections of `inputs` at the first IoU threshold of its protocol."""
        protocol = replace(inputs.protocol, iou_thresholds=inputs.protocol.iou_thresholds[:1])
        inputs = replace(inputs, protocol=protocol)
        matches = match_detections(inputs, record_matched_objects=True)
        assert matches.matched_objects is not None
        outcome, category = matches.get_outcomes(), compute_group_indices(matches.offsets)
        # Detections of a class that is not in the ground truth cannot be evaluated.
        outcome[category >= len(inputs.truth.categories)] = IGNORED
        is_tp = outcome[matches.matched] == TRUE_POSITIVE
        detected_objects = matches.matched_objects.truth_index[is_tp, 0]
        match_score = np.full(len(inputs.truth_rows), np.nan)
        match_score[detected_objects] = matches.score[matches.matched[is_tp]]
        keep_mask = matches.rank < protocol.caps[-1]
        return DetectionOutcomes(
            inputs=inputs,
            row=matches.row[keep_mask],
            category=category[keep_mask],
            image=inputs.detections.image[matches.row[keep_mask]],
            score=matches.score[keep_mask],
            outcome=outcome[keep_mask],
            truth_category=compute_group_indices(inputs.truth_offsets),
            is_counted=~inputs.truth_ignored[0],
            match_score=match_score,
        )

    @property
    def class_count(self) -> int:
        """The number of classes, including those that only the detections have."""
        return len(self.inputs.detections.categories)

    def count_per_class(self, category: Rows) -> Ints:
        """Return (class_count,) int64: the occurrences of each class index in `category`."""
        return np.bincount(category, minlength=self.class_count)

    def has_outcome(self, outcome: int, min_score: float) -> Bools:
        """Return (D,) bool: the detections with `outcome` and a confidence >= `min_score`."""
        is_selected: Bools = (self.outcome == outcome) & (self.score >= min_score)
        return is_selected

    def is_false_negative(self, min_score: float) -> Bools:
        """Return (G,) bool: the counted objects without a TP of confidence >= `min_score`."""
        return self.is_counted & ~(self.match_score >= min_score)


class OverlapPairs(NamedTuple):
    """The P overlapping pairs of a detection that is not a TP and a counted object of any class.

    A detection's pairs are of five kinds: one for each combination of `is_same_class` and
    `meets_threshold`, and one for an FN of another class that meets the threshold. Pairs other
    than the best of each kind may be omitted, so a query must select whole kinds.

    Attributes:
        detection_index: (P,) int32 indices into the detections of a `DetectionOutcomes`.
        truth_index: (P,) int32 indices into its objects.
        overlap: (P,) float64 IoU, or OKS for keypoints.
        is_same_class: (P,) bool.
        meets_threshold: (P,) bool. True where `overlap` is sufficient for a match.
    """

    detection_index: Rows
    truth_index: Rows
    overlap: Floats
    is_same_class: Bools
    meets_threshold: Bools

    @staticmethod
    def from_outcomes(outcomes: DetectionOutcomes, min_score: float) -> OverlapPairs:
        """Run the pipeline's overlap step with the objects grouped by image, not by class.

        Args:
            outcomes: The outcome of each detection.
            min_score: The confidence threshold that determines which objects are FNs.

        Returns:
            The pairs, sorted by detection.
        """
        inputs = outcomes.inputs
        truth_image = np.where(outcomes.is_counted, inputs.truth_image, np.int32(-1))
        offsets, order = group_rows_by_key(truth_image, len(inputs.truth.images))
        min_iou = min(BACKGROUND_IOU, inputs.protocol.iou_thresholds[0])
        threshold_override = inputs.iou_threshold_override
        if threshold_override is not None:
            threshold_override = threshold_override[order]
        class_agnostic_inputs = replace(
            inputs,
            protocol=replace(inputs.protocol, iou_thresholds=(min_iou,)),
            truth_offsets=np.array([0, len(order)]),
            truth_rows=inputs.truth_rows[order],
            truth_image=inputs.truth_image[order],
            is_region=inputs.is_region[order],
            truth_ignored=inputs.truth_ignored[:, order],
            iou_threshold_override=threshold_override,
        )
        starts, lengths = offsets.astype(np.int32), np.diff(offsets).astype(np.int32)
        is_query = (outcomes.outcome != TRUE_POSITIVE) & (lengths[outcomes.image] > 0)
        queries = np.flatnonzero(is_query).astype(np.int32)
        image = outcomes.image[queries]
        candidates = Candidates(queries, outcomes.row[queries], starts[image], lengths[image])
        match_iou, is_fn = inputs.min_iou, outcomes.is_false_negative(min_score)
        batches = []
        for pairs in iter_overlapping_pairs(class_agnostic_inputs, candidates):
            detection_index, truth_index = queries[pairs.candidate_index], order[pairs.truth_index]
            batch = OverlapPairs(
                detection_index,
                truth_index,
                pairs.overlap,
                outcomes.category[detection_index] == outcomes.truth_category[truth_index],
                pairs.overlap >= match_iou[truth_index],
            )
            batches.append(_keep_best_of_each_kind(batch, is_fn))
        return OverlapPairs(*(np.concatenate(column) for column in zip(*batches, strict=True)))

    def find_best_pairs(self, is_eligible: Bools) -> Ints:
        """Find each detection's eligible pair with the highest `overlap`.

        Args:
            is_eligible: (P,) bool.

        Returns:
            int64 pair indices, one for each detection that has an eligible pair.
        """
        indices = np.flatnonzero(is_eligible)
        return indices[find_group_argmax(self.detection_index[indices], self.overlap[indices])]


def _keep_best_of_each_kind(pairs: OverlapPairs, is_fn: Bools) -> OverlapPairs:
    """Reduce `pairs` to at most `_PAIR_KIND_COUNT` per detection on average, in the same order."""
    detection_index = pairs.detection_index
    is_first_pair = np.diff(detection_index, prepend=np.int32(-1)) != 0
    if len(detection_index) <= _PAIR_KIND_COUNT * np.count_nonzero(is_first_pair):
        return pairs
    kind = pairs.is_same_class * np.int32(2) + pairs.meets_threshold
    kind[pairs.meets_threshold & ~pairs.is_same_class & is_fn[pairs.truth_index]] = 4
    group = is_first_pair.cumsum(dtype=np.int32) * np.int32(_PAIR_KIND_COUNT) + kind
    kept_rows = np.sort(find_group_argmax(group, pairs.overlap))
    return OverlapPairs._make(column[kept_rows] for column in pairs)


def find_group_argmax(group: Rows, value: Floats) -> Ints:
    """Find the index of the maximum value in each non-empty group.

    Args:
        group: (N,) int32 group indices, >= 0.
        value: (N,) float64.

    Returns:
        int64 indices into `value`, in group order. A tie resolves to the lowest index.

    Examples:
        >>> find_group_argmax(np.array([2, 0, 0, 2]), np.array([0.5, 0.1, 0.9, 0.5])).tolist()
        [2, 0]
    """
    group_maximum = np.full(group.max(initial=-1) + 1, -np.inf)
    np.maximum.at(group_maximum, group, value)
    indices = np.flatnonzero(value == group_maximum[group])
    return indices[np.unique(group[indices], return_index=True)[1]]


def compute_group_indices(offsets: Ints) -> Rows:
    """Expand (groups + 1,) `offsets` to the int32 group index of each element.

    Examples:
        >>> compute_group_indices(np.array([0, 2, 2, 3])).tolist()
        [0, 0, 2]
    """
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
