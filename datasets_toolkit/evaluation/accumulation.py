"""The accumulate step: precision and recall by class, area range, detection limit and threshold."""

from typing import NamedTuple

import numpy as np

from datasets_toolkit.evaluation import accumulation_kernels as kernels
from datasets_toolkit.evaluation.inputs import compute_counted_bins
from datasets_toolkit.evaluation.matching import Matches
from datasets_toolkit.evaluation.ranking import partition_for_threads
from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.parallel import map_ordered

_CLASSES_PER_CHUNK = 128
_CLASS_OVERHEAD_ROWS = 300
"""The fixed cost of one class's curves, in detections, for balancing the threads."""


class ClassTotals(NamedTuple):
    """Each class's AP and recall, with NaN where it has no object in an area range.

    Attributes:
        points_ap: (A, K, T) float64. The mean interpolated precision at the protocol's recall
            points, under the highest detection limit.
        all_point_ap: (A, K, T) float64. The area under the interpolated precision-recall curve,
            under the highest detection limit.
        recall: (L, A, K, T) float64.
    """

    points_ap: Floats
    all_point_ap: Floats
    recall: Floats


class Curves(NamedTuple):
    """The arrays of pycocotools' `COCOeval.eval`, with NaN in place of its -1.

    The axes are the protocol's IoU thresholds (T) and recall points (R), the classes (K), and the
    protocol's area ranges (A) and detection limits (L).

    Attributes:
        precision: (T, R, K, A, L) float64. The interpolated precision at each recall point.
        recall: (T, K, A, L) float64. The maximum recall.
        scores: (T, R, K, A, L) float64. The confidence at which each recall point is reached, or 0
            if it is not reached.

    Examples:
        >>> truth = dtk.load("fixtures/example/instances.json")
        >>> result = dtk.evaluate(truth, "fixtures/example/detections.json")
        >>> precision = result.curves.precision[0, :, :, 0, -1]  # IoU 0.5, all sizes, top 100.
        >>> bool(np.isclose(precision.mean(), result.metrics["AP50"]))
        True
    """

    precision: Floats
    recall: Floats
    scores: Floats


def compute_totals(matches: Matches) -> ClassTotals:
    """Compute the APs and recalls, holding the curves of only a few classes at a time."""
    protocol = matches.protocol
    area_count, class_count = matches.object_counts.shape
    threshold_count, point_count = len(protocol.iou_thresholds), len(protocol.recall_points)
    points_ap, all_point_ap = np.full((2, area_count, class_count, threshold_count), np.nan)
    recall = np.full((len(protocol.caps), area_count, class_count, threshold_count), np.nan)
    accumulator = _Accumulator(matches)

    def accumulate_partition(partition: slice) -> None:
        for start in range(partition.start, partition.stop, _CLASSES_PER_CHUNK):
            chunk = slice(start, min(start + _CLASSES_PER_CHUNK, partition.stop))
            precision = np.zeros((chunk.stop - start, threshold_count, point_count))
            for area_index in range(area_count):
                accumulator.fill_curves(
                    chunk,
                    area_index,
                    protocol.caps[-1],
                    recall[-1, area_index, chunk],
                    all_point_ap[area_index, chunk],
                    precision,
                    np.empty((0, 0, 0)),
                )
                points_ap[area_index, chunk] = precision.sum(axis=2) / max(point_count, 1)
        # The lower limits need no curves. Their TP counts are divided by the object counts below.
        for limit_index, limit in enumerate(protocol.caps[:-1]):
            recall[limit_index, :, partition] = accumulator.count_true_positives(partition, limit)

    map_ordered(accumulate_partition, _partition_classes(matches))
    object_counts = np.where(matches.object_counts > 0, matches.object_counts, np.nan)[..., None]
    recall[:-1] /= object_counts
    return ClassTotals(np.where(np.isnan(object_counts), np.nan, points_ap), all_point_ap, recall)


def compute_curves(matches: Matches, undefined: float = np.nan) -> Curves:
    """Compute the interpolated precision-recall curves in pycocotools' layout.

    Args:
        matches: The result of matching.
        undefined: The fill value for a class that has no object in an area range.

    Returns:
        The curves of every class, area range, detection limit and IoU threshold.
    """
    protocol = matches.protocol
    shape = len(protocol.caps), *matches.object_counts.shape, len(protocol.iou_thresholds)
    precision, scores = np.empty((2, *shape, len(protocol.recall_points)))
    recall, all_point_ap = np.empty((2, *shape))
    accumulator = _Accumulator(matches)

    def accumulate_partition(partition: slice) -> None:
        for limit_index, max_detections in enumerate(protocol.caps):
            for area_index in range(shape[1]):
                index = limit_index, area_index, partition
                outputs = recall[index], all_point_ap[index], precision[index], scores[index]
                accumulator.fill_curves(partition, area_index, max_detections, *outputs)

    map_ordered(accumulate_partition, _partition_classes(matches))
    for array in (precision, scores, recall):
        array[:, matches.object_counts == 0] = undefined
    axes = 3, 4, 2, 1, 0  # From (L, A, K, T, R) to (T, R, K, A, L).
    return Curves(precision.transpose(axes), recall.transpose(3, 2, 1, 0), scores.transpose(axes))


def _partition_classes(matches: Matches) -> list[slice]:
    return partition_for_threads(
        matches.offsets + _CLASS_OVERHEAD_ROWS * np.arange(len(matches.offsets))
    )


class _Accumulator:
    """Calls the accumulation kernels on a slice of the classes. Threads may share an instance."""

    def __init__(self, matches: Matches) -> None:
        self.matches = matches
        self.matched_offsets = matches.matched.searchsorted(matches.offsets.astype(np.int32))
        self.counted_bins = compute_counted_bins(matches.protocol)
        self.recall_points = np.array(matches.protocol.recall_points, np.float64)
        self.scratch_capacity = int(np.diff(self.matched_offsets).max(initial=0)) + 1

    def count_true_positives(self, classes: slice, max_detections: int) -> Floats:
        """Return (A, classes, T) float64 counts."""
        matches, class_count = self.matches, classes.stop - classes.start
        area_count, threshold_count = len(self.counted_bins), len(matches.protocol.iou_thresholds)
        counts = np.zeros((class_count, area_count * threshold_count))
        offsets = self.matched_offsets[classes.start : classes.stop + 1]
        kernels.count_true_positives(
            offsets, matches.matched, matches.rank, max_detections, matches.true_positive, counts
        )
        return counts.reshape(class_count, area_count, threshold_count).transpose(1, 0, 2)

    def fill_curves(
        self, classes: slice, area_index: int, max_detections: int, *outputs: Floats
    ) -> None:
        """Fill `outputs`, which are the four `out_*` arguments of `kernels.fill_curves`."""
        matches, offset_range = self.matches, slice(classes.start, classes.stop + 1)
        kernels.fill_curves(
            matches.offsets[offset_range],
            matches.score,
            matches.rank,
            matches.size_bin,
            self.matched_offsets[offset_range],
            matches.matched,
            matches.true_positive,
            matches.ignored,
            matches.object_counts[area_index, classes],
            self.counted_bins[area_index],
            matches.get_setting_index(0, area_index),
            max_detections,
            self.recall_points,
            matches.protocol.precision_guard,
            np.empty((5, self.scratch_capacity), np.int32),
            np.empty(self.scratch_capacity),
            np.empty((1, len(self.recall_points)), np.int32),
            *outputs,
        )
