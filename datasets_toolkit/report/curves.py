"""Precision-recall curves, downsampled to the resolution of a plot."""

from typing import NamedTuple

import numpy as np

from datasets_toolkit.evaluation.matching import IGNORED, TRUE_POSITIVE
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.geometry.arrays import Floats, Ints


class Curve(NamedTuple):
    """One class's precision-recall curve at the protocol's first IoU threshold.

    Attributes:
        name: The class name.
        caption: The class's AP, as text.
        measured: (N, 2) int64 recall and precision, in grid steps.
        envelope: (M, 2) int64 vertices of the interpolated curve, in grid steps.
    """

    name: str
    caption: str
    measured: Ints
    envelope: Ints


def get_scored_classes(result: Evaluation) -> list[int]:
    """Return the indices of the classes that have a curve: those with a counted object."""
    if result.matches is None:
        return []
    class_indices: list[int] = np.flatnonzero(result.by_class["objects"]).tolist()
    return class_indices


def build_class_curve(result: Evaluation, class_index: int, grid_steps: int) -> Curve:
    """Build a class's curve on a grid that divides the range 0 to 1 into `grid_steps` steps."""
    ranks = result.get_ranks_by_index(class_index)
    is_counted, is_tp = ranks.outcome != IGNORED, ranks.outcome == TRUE_POSITIVE
    measured = _downsample_points(ranks.recall[is_counted], ranks.precision[is_counted], grid_steps)
    # A step function: each TP's precision applies from the previous recall to its own, and
    # precision is 0 beyond the last TP.
    step_recall = np.append(0.0, ranks.recall[is_tp]).repeat(2)[1:]
    step_precision = np.append(ranks.envelope[is_tp].repeat(2), 0.0)
    envelope = _downsample_points(step_recall, step_precision, grid_steps)
    has_ap50 = "AP50" in result.by_class and result.rules.iou_thresholds[0] == 0.5
    metric_name = "AP50" if has_ap50 else "AP"
    caption = f"{metric_name} {result.by_class[metric_name][class_index]:.3f}"
    return Curve(result.classes.name[class_index], caption, measured, envelope)


def _downsample_points(x: Floats, y: Floats, grid_steps: int) -> Ints:
    """Round to the grid, and keep the first and last of consecutive points with equal x."""
    points: Ints = np.rint(np.column_stack([x, y]) * grid_steps).astype(np.int64)
    is_x_change = np.diff(points[:, 0], prepend=-1, append=-1) != 0
    points = points[is_x_change[:-1] | is_x_change[1:]]
    return np.compress(np.diff(points, axis=0, prepend=-1).any(axis=1), points, axis=0)
