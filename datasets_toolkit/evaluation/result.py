"""The result of an evaluation, and the precision-recall curves that it provides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

import numpy as np

from datasets_toolkit.evaluation import accumulation, summary
from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, TRUE_POSITIVE, Matches
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.summary import compute_ratio
from datasets_toolkit.geometry.arrays import Flags, Floats, Ints, Rows
from datasets_toolkit.schema import Categories, Problem
from datasets_toolkit.schema.flatten import HtmlTablesMixin, convert_columns_to_records
from datasets_toolkit.schema.geometries import GEOMETRIES, Task
from datasets_toolkit.schema.join import find_categories, find_ids
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue


class Ranks(NamedTuple):
    """One class's precision-recall curve, with an entry for each of its n evaluated detections.

    The detections are in order of descending confidence. `Evaluation.ranks` has an example.

    Attributes:
        row: (n,) int32 indices into the detections, or -1 if they came from an `Evaluator`.
        score: (n,) float64 confidences.
        outcome: (n,) int8: 1 for a TP, 0 for an FP and -1 for an ignored detection.
        true_positives: (n,) int64 cumulative TP counts.
        false_positives: (n,) int64 cumulative FP counts.
        precision: (n,) float64 TP / (TP + FP), or NaN before the first TP or FP.
        recall: (n,) float64 TP / objects, or NaN if the class has no objects.
    """

    row: Rows
    score: Floats
    outcome: Flags
    true_positives: Ints
    false_positives: Ints
    precision: Floats
    recall: Floats

    @property
    def envelope(self) -> Floats:
        """(n,) float64. The interpolated precision: the maximum at this or any later detection."""
        return np.fmax.accumulate(self.precision[::-1])[::-1]


class CrossCheck(NamedTuple):
    """This package's metrics under the `coco` protocol, next to those of pycocotools.

    Attributes:
        ours: This package's value of each metric.
        pycocotools: pycocotools' value of each metric.
        largest_difference: The maximum absolute difference between the two.
    """

    ours: dict[str, float]
    pycocotools: dict[str, float]
    largest_difference: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(HtmlTablesMixin):
    """The metrics of one set of detections, from `dtk.evaluate` or `Evaluator.compute`.

    Attributes:
        rules: The protocol that was applied.
        task: The geometry that was evaluated: "bbox", "segm" or "keypoints".
        metrics: Each metric in [0, 1], or NaN where it is undefined. `AP` is the protocol's mAP.
        classes: The K classes.
        by_class: A (K,) array for each per-class metric, and for the counts `objects` and
            `detections`. `categories` has the same values by row.
        problems: Warnings, and a notice for each rule that ignored or excluded something.
        matches: The outcome of each detection, or None under `imagenet-loc`.
        inputs: The ground truth and the detections, or None if they came from an `Evaluator`.
        cross_check: The comparison with pycocotools, if `cross_check=True` was passed.

    Examples:
        One of two objects is detected, and there is no FP:

        >>> target = {"boxes": [[0, 0, 10, 10], [20, 20, 30, 30]], "labels": [1, 1]}
        >>> prediction = {"boxes": [[0, 0, 10, 8]], "labels": [1], "scores": [0.9]}
        >>> evaluator = dtk.Evaluator(protocol="voc2012", names={1: "cat"})
        >>> evaluator.update([prediction], [target])
        >>> result = evaluator.compute()
        >>> result.metrics["AP"]
        0.5
        >>> [result.categories[0][key] for key in ("name", "TP", "FP", "precision", "recall")]
        ['cat', 1, 0, 1.0, 0.5]
    """

    rules: Protocol
    task: Task
    metrics: dict[str, float]
    classes: Categories
    by_class: dict[str, Any]
    problems: tuple[Problem, ...] = ()
    matches: Matches | None = None
    inputs: EvalInputs | None = None
    cross_check: CrossCheck | None = None

    @classmethod
    def from_matches(
        cls, matches: Matches, task: Task, classes: Categories, detection_counts: Ints
    ) -> Evaluation:
        """Run the accumulate and summarise steps.

        Args:
            matches: The result of matching.
            task: The geometry that was matched.
            classes: The K classes of `matches`.
            detection_counts: (K,) int64 numbers of detections, including the excluded ones.

        Returns:
            An evaluation without `inputs` or `problems`.
        """
        protocol = matches.protocol
        totals = accumulation.compute_totals(matches)
        class_metrics = summary.compute_class_metrics(totals, protocol)
        counts = {"objects": matches.object_counts[0], "detections": detection_counts}
        return cls(
            rules=protocol,
            task=task,
            metrics=summary.compute_overall_metrics(class_metrics, protocol, classes),
            classes=classes,
            by_class=counts | class_metrics,
            matches=matches,
        )

    @property
    def protocol(self) -> str:
        """The name of the protocol, which is `rules.name`.

        Examples:
            >>> dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results").protocol
            'voc2007'
        """
        return self.rules.name

    @property
    def overlap_name(self) -> str:
        """The measure that the thresholds apply to: "IoU", or "OKS" for keypoints."""
        return GEOMETRIES[self.task].overlap_name

    @cached_property
    def categories(self) -> list[dict[str, Any]]:
        """A dict for each class, with `id`, `name`, any `code`, and the values of `by_class`.

        Except under `imagenet-loc` it also has `TP`, `FP`, `precision` and `recall`. These are at
        the first IoU threshold, over the detections of every confidence.

        Examples:
            >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
            >>> [row["name"] for row in result.categories]
            ['circle', 'square', 'triangle']
            >>> all(row["recall"] == row["TP"] / row["objects"] for row in result.categories)
            True
        """
        classes = self.classes
        ids = np.full(len(classes), None) if classes.id is None else classes.id
        columns = {"id": ids, "name": classes.name}
        if classes.code is not None:
            columns["code"] = classes.code
        columns |= self.by_class
        if self.matches is not None:
            columns |= _count_outcomes_by_class(self.matches)
        return convert_columns_to_records({name: array.tolist() for name, array in columns.items()})

    @cached_property
    def curves(self) -> accumulation.Curves:
        """The interpolated precision, recall and confidences, shaped like pycocotools' arrays.

        The axes of `precision` are IoU thresholds, recall points, classes, area ranges and
        detection limits.

        Raises:
            UsageError: Under `imagenet-loc`, which has no curves.

        Examples:
            >>> truth = dtk.load("fixtures/example/instances.json")  # It has 3 classes.
            >>> dtk.evaluate(truth, "fixtures/example/detections.json").curves.precision.shape
            (10, 101, 3, 4, 3)
        """
        return accumulation.compute_curves(self._require_matches())

    def ap(self, iou: float | Sequence[float], category: str | int | None = None) -> float:
        """Return the AP of one class, or the mAP, at some of the evaluated IoU thresholds.

        Args:
            iou: One of `rules.iou_thresholds`, or several to average over.
            category: A class's name, code or id, or None for the mean over all classes.

        Returns:
            The AP in [0, 1], or NaN if there are no ground-truth objects.

        Raises:
            UsageError: If a threshold was not evaluated, if `category` does not identify one
                class, or under `imagenet-loc`.

        Examples:
            The only detection has an IoU of 0.8:

            >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
            >>> prediction = {"boxes": [[0, 0, 10, 8]], "labels": [1], "scores": [0.9]}
            >>> evaluator = dtk.Evaluator(protocol="voc2012", iou=[0.5, 0.9], names={1: "cat"})
            >>> evaluator.update([prediction], [target])
            >>> result = evaluator.compute()
            >>> result.ap(0.5), result.ap(0.9), result.ap([0.5, 0.9], "cat")
            (1.0, 0.0, 0.5)
        """
        totals = accumulation.compute_totals(self._require_matches())
        ap = totals.points_ap if self.rules.interpolation == "points" else totals.all_point_ap
        threshold_indices = list(map(self.rules.get_threshold_index, np.atleast_1d(iou).tolist()))
        class_index = slice(None) if category is None else self.get_class_index(category)
        return summary.compute_defined_mean(ap[0][class_index][..., threshold_indices])

    def ranks(self, category: str | int, iou: float | None = None) -> Ranks:
        """Return one class's precision-recall curve, with an entry for each detection.

        Args:
            category: The class's name, code or id.
            iou: One of `rules.iou_thresholds`, or None for the first.

        Returns:
            The class's detections by descending confidence, with their cumulative metrics.

        Raises:
            UsageError: If `iou` was not evaluated, if `category` does not identify one class, or
                under `imagenet-loc`.

        Examples:
            An FP has a higher confidence than the TP:

            >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
            >>> boxes = [[50, 50, 60, 60], [0, 0, 10, 10]]
            >>> prediction = {"boxes": boxes, "labels": [1, 1], "scores": [0.9, 0.8]}
            >>> evaluator = dtk.Evaluator(names={1: "cat"})
            >>> evaluator.update([prediction], [target])
            >>> curve = evaluator.compute().ranks("cat", iou=0.5)
            >>> curve.recall.tolist(), curve.precision.tolist(), curve.envelope.tolist()
            ([0.0, 1.0], [0.0, 0.5], [0.5, 0.5])
        """
        return self.get_ranks_by_index(self.get_class_index(category), iou)

    def get_ranks_by_index(self, class_index: int, iou: float | None = None) -> Ranks:
        """Return `ranks` for the class at `class_index` in `classes`."""
        matches = self._require_matches()
        threshold_index = self.rules.get_threshold_index(iou)
        if threshold_index not in self._outcome_cache:
            self._outcome_cache[threshold_index] = matches.get_outcomes(threshold_index)
        positions = slice(*matches.offsets[class_index : class_index + 2])
        outcome = self._outcome_cache[threshold_index][positions]
        true_positives = np.cumsum(outcome == TRUE_POSITIVE)
        false_positives = np.cumsum(outcome == FALSE_POSITIVE)
        return Ranks(
            row=matches.row[positions],
            score=matches.score[positions],
            outcome=outcome,
            true_positives=true_positives,
            false_positives=false_positives,
            precision=compute_ratio(true_positives, true_positives + false_positives),
            recall=compute_ratio(true_positives, matches.object_counts[0, class_index]),
        )

    def get_class_index(self, category: str | int) -> int:
        """Return a class's index in `classes` and in the arrays of `by_class`.

        Args:
            category: The class's name, code or id. Names and codes take precedence.

        Returns:
            The 0-based index.

        Raises:
            UsageError: If `category` does not identify exactly one class.

        Examples:
            >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
            >>> result.classes.name[result.get_class_index("square")]
            'square'
        """
        class_index = int(find_categories([category], self.classes)[0])
        if class_index < 0 and self.classes.id is not None:
            class_index = int(find_ids([category], self.classes.id.tolist())[0])
        if class_index < 0:
            names = get_close_matches(str(category), self.classes.name.tolist(), n=5, cutoff=0)
            raise catalogue.UNKNOWN_CLASS.make_error(
                category=category, similar_names=", ".join(names)
            )
        return class_index

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON output of `dtk eval`, without its problems.

        Returns:
            `protocol`, `task`, `iou_thresholds`, `metrics`, `categories`, and `cross_check` if it
            was run. An undefined metric is NaN.

        Examples:
            >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
            >>> document = result.to_dict()
            >>> document["protocol"], document["task"], document["iou_thresholds"]
            ('voc2007', 'bbox', [0.5])
        """
        document = {
            "protocol": self.protocol,
            "task": self.task,
            "iou_thresholds": list(self.rules.iou_thresholds),
            "metrics": dict(self.metrics),
            "categories": self.categories,
        }
        return document | ({"cross_check": self.cross_check._asdict()} if self.cross_check else {})

    def flat(self, prefix: str = "", per_class: bool = False) -> dict[str, float]:
        """Return the metrics as one flat dict, for an experiment logger.

        Args:
            prefix: The text to prepend to every key, such as "val/".
            per_class: Whether to add each class's AP as `AP/<class name>`.

        Returns:
            The metrics that are not NaN.

        Examples:
            >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
            >>> evaluator = dtk.Evaluator(protocol="voc2012", names={1: "cat"})
            >>> evaluator.update([target | {"scores": [0.9]}], [target])
            >>> metrics = evaluator.compute().flat("val/", per_class=True)
            >>> metrics["val/AP"], metrics["val/AP/cat"]
            (1.0, 1.0)
        """
        metrics = dict(self.metrics)
        if per_class and "AP" in self.by_class:
            names = (f"AP/{name}" for name in self.classes.name)
            metrics |= zip(names, self.by_class["AP"].tolist(), strict=True)
        return {prefix + name: value for name, value in metrics.items() if not math.isnan(value)}

    def __repr__(self) -> str:
        metrics_text = ", ".join(f"{name}={value:.4f}" for name, value in self.metrics.items())
        return f"<Evaluation: {self.protocol} {self.task}, {metrics_text}>"

    @cached_property
    def _outcome_cache(self) -> dict[int, Flags]:
        """The result of `Matches.get_outcomes` for each threshold index that was requested."""
        return {}

    def _require_matches(self) -> Matches:
        if self.matches is None:
            raise catalogue.NO_CURVES.make_error(protocol=self.protocol)
        return self.matches


def _count_outcomes_by_class(matches: Matches) -> dict[str, Any]:
    """Return (K,) columns at the first IoU threshold, over the detections of every confidence."""
    outcome = matches.get_outcomes()
    true_positives, false_positives = (
        np.diff(np.flatnonzero(outcome == value).searchsorted(matches.offsets))
        for value in (TRUE_POSITIVE, FALSE_POSITIVE)
    )
    return {
        "TP": true_positives,
        "FP": false_positives,
        "precision": compute_ratio(true_positives, true_positives + false_positives),
        "recall": compute_ratio(true_positives, matches.object_counts[0]),
    }
