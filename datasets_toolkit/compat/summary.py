"""The metrics that `COCOeval.summarize` computes and prints."""

from typing import Any, Literal, NamedTuple

import numpy as np

_ARRAY_NAMES: tuple[Literal["precision", "recall"], ...] = "precision", "recall"


class SummaryMetric(NamedTuple):
    """One value of `COCOeval.stats`, and one line of the printed summary.

    Attributes:
        array_name: The key in `COCOeval.eval`: "precision" for AP, or "recall" for AR.
        max_detections: A value of `params.maxDets`.
        area_label: A value of `params.areaRngLbl`.
        iou_threshold: A value of `params.iouThrs`, or None for the mean over all of them.
    """

    array_name: Literal["precision", "recall"]
    max_detections: int
    area_label: str = "all"
    iou_threshold: float | None = None

    def compute_mean(self, arrays: Any, params: Any) -> float:
        """Return the metric's value from `arrays` (`COCOeval.eval`), or -1 if it is undefined."""
        area_indices = _find_occurrences(params.areaRngLbl, self.area_label)
        max_detections_indices = _find_occurrences(params.maxDets, self.max_detections)
        values = arrays[self.array_name][..., area_indices, max_detections_indices]
        if self.iou_threshold is not None:
            values = values[np.flatnonzero(np.asarray(params.iouThrs) == self.iou_threshold)]
        defined_values = values[values > -1]
        return float(defined_values.mean()) if len(defined_values) else -1.0

    def format_line(self, params: Any, value: float) -> str:
        """Format `value` exactly as pycocotools prints it."""
        if self.iou_threshold is None:
            iou_text = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}"
        else:
            iou_text = f"{self.iou_threshold:0.2f}"
        title = self.array_name.capitalize()
        return (
            f" Average {title:<10} (A{title[0]}) @[ IoU={iou_text:<9} | "
            f"area={self.area_label:>6} | maxDets={self.max_detections:>3d} ] = {value:0.3f}"
        )


def list_summary_metrics(params: Any) -> list[SummaryMetric]:
    """List pycocotools' summary metrics: 10 for keypoints, and otherwise 12.

    pycocotools requires 20 (keypoints) or 100 in `params.maxDets`, and at least three values for
    boxes and masks. Here an evaluated value replaces any that is missing.
    """
    max_dets = list(params.maxDets)
    if params.iouType == "keypoints":
        max_detections = 20 if 20 in max_dets else max_dets[-1]
        settings = ("all", None), ("all", 0.5), ("all", 0.75), ("medium", None), ("large", None)
        return [
            SummaryMetric(array_name, max_detections, *setting)
            for array_name in _ARRAY_NAMES
            for setting in settings
        ]
    max_dets = (max_dets + max_dets[-1:] * 2)[:3]
    area_labels = "small", "medium", "large"
    return [
        SummaryMetric("precision", 100 if 100 in params.maxDets else max_dets[2]),
        *(SummaryMetric("precision", max_dets[2], iou_threshold=iou) for iou in (0.5, 0.75)),
        *(SummaryMetric("precision", max_dets[2], label) for label in area_labels),
        *(SummaryMetric("recall", max_detections) for max_detections in max_dets),
        *(SummaryMetric("recall", max_dets[2], label) for label in area_labels),
    ]


def _find_occurrences(values: Any, target: object) -> list[int]:
    return [index for index, value in enumerate(values) if value == target]
