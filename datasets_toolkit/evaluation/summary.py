"""The summarise step: reduces AP and recall to each protocol's named metrics."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.evaluation.accumulation import ClassTotals
from datasets_toolkit.evaluation.protocols import COCO, PROTOCOLS, Protocol
from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.schema import Categories


class Metric(NamedTuple):
    """The definition of one AP or AR metric, which is a mean over classes.

    Attributes:
        name: The key in `Evaluation.metrics`.
        is_recall: True for AR, and False for AP.
        threshold: An index into `Protocol.iou_thresholds`, or None for the mean over all.
        area_range: An index into `Protocol.area_ranges`.
        max_detections_index: An index into `Protocol.caps`.
    """

    name: str
    is_recall: bool = False
    threshold: int | None = None
    area_range: int = 0
    max_detections_index: int = -1


class Metrics(dict[str, float]):
    """A dict whose `KeyError` names the keys, since mAP is not under the key that users expect."""

    def __missing__(self, key: object) -> float:
        hint = "; mAP has the key 'AP'" if "AP" in self and "map" in str(key).lower() else ""
        raise KeyError(f"{key!r} is not one of the metrics {', '.join(self)}{hint}")

    def __reduce__(self) -> tuple[type, tuple[()], None, None, Iterator[tuple[str, float]]]:
        """Pickle as `OrderedDict`: `torch.load` rejects a checkpoint with any other dict class."""
        return OrderedDict, (), None, None, iter(self.items())


def list_metrics(protocol: Protocol) -> list[Metric]:
    """Return the protocol's AP and AR metrics in pycocotools' order, which starts with `AP`."""
    thresholds = protocol.iou_thresholds
    # The thresholds that get a metric of their own, such as AP50.
    threshold_indices = list(range(len(thresholds)))
    if thresholds == COCO.iou_thresholds:
        threshold_indices = [0, 5]
    elif thresholds == PROTOCOLS.get(protocol.name, protocol).iou_thresholds:
        threshold_indices = []
    threshold_suffixes = [(index, f"{thresholds[index] * 100:g}") for index in threshold_indices]
    size_suffixes = list(enumerate(area_range.suffix for area_range in protocol.area_ranges))[1:]
    metrics = [
        Metric("AP"),
        *(Metric(f"AP{suffix}", threshold=index) for index, suffix in threshold_suffixes),
        *(Metric(f"AP{suffix}", area_range=index) for index, suffix in size_suffixes),
    ]
    if not size_suffixes:
        return metrics
    if len(protocol.caps) > 1 or protocol.federation:
        metrics += [
            Metric(f"AR{max_detections}", is_recall=True, max_detections_index=index)
            for index, max_detections in enumerate(protocol.caps)
        ]
    else:
        metrics.append(Metric("AR", is_recall=True))
        metrics += [
            Metric(f"AR{suffix}", is_recall=True, threshold=index)
            for index, suffix in threshold_suffixes
        ]
    return metrics + [
        Metric(f"AR{suffix}", is_recall=True, area_range=index) for index, suffix in size_suffixes
    ]


def compute_class_metrics(totals: ClassTotals, protocol: Protocol) -> dict[str, Floats]:
    """Return a (K,) float64 array for each metric, with NaN for a class that has no object."""
    ap = totals.points_ap if protocol.interpolation == "points" else totals.all_point_ap
    class_metrics = {}
    for metric in list_metrics(protocol):
        values_by_area = totals.recall[metric.max_detections_index] if metric.is_recall else ap
        values = values_by_area[metric.area_range]
        class_metrics[metric.name] = (
            values.mean(axis=1) if metric.threshold is None else values[:, metric.threshold]
        )
    if protocol.name.startswith("voc"):
        class_metrics["AP_11point"] = totals.points_ap[0].mean(axis=1)
        class_metrics["AP_allpoint"] = totals.all_point_ap[0].mean(axis=1)
    return class_metrics


def compute_overall_metrics(
    class_metrics: dict[str, Floats], protocol: Protocol, categories: Categories
) -> dict[str, float]:
    """Average each metric over the classes for which it is defined.

    Args:
        class_metrics: The result of `compute_class_metrics`.
        protocol: The evaluation rules.
        categories: The K classes.

    Returns:
        The means, with ImageNet's `AP_median` or LVIS's `APr`, `APc` and `APf` where they apply.
    """
    metrics = {name: compute_defined_mean(column) for name, column in class_metrics.items()}
    ap = class_metrics["AP"]
    if protocol.name == "imagenet":
        defined_ap = ap[~np.isnan(ap)]
        metrics["AP_median"] = float(np.median(defined_ap)) if len(defined_ap) else math.nan
    if protocol.federation == "lvis":
        frequency = np.full(len(ap), None) if categories.frequency is None else categories.frequency
        ap_metrics = {name: value for name, value in metrics.items() if name.startswith("AP")}
        frequency_metrics = {
            f"AP{group}": compute_defined_mean(ap[frequency == group]) for group in "rcf"
        }
        metrics = ap_metrics | frequency_metrics | metrics  # The AR keys come last.
    return Metrics(metrics)


def compute_defined_mean(values: Floats) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    defined_values = values[~np.isnan(values)]
    return float(defined_values.mean()) if len(defined_values) else math.nan


def compute_ratio(numerator: Any, denominator: Any) -> Any:
    """Divide scalars or arrays element-wise, with NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
