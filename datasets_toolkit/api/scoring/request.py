"""The inputs of one evaluation, after they have been read and joined."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datasets_toolkit.api.problems import log_warnings
from datasets_toolkit.api.scoring.detection_source import DetectionSource
from datasets_toolkit.evaluation import pipeline
from datasets_toolkit.evaluation.coverage import (
    report_classes_without_detections,
    report_images_without_detections,
)
from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, TRUE_POSITIVE
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.schema import Dataset, Detections, Problem, group_problems
from datasets_toolkit.schema.geometries import Task
lazy from datasets_toolkit.api.scoring.mismatches import detect_mismatch
lazy from datasets_toolkit.evaluation.localisation import evaluate_localisation

# The mismatch search is skipped if either AP50 or precision is above its limit.
_MISMATCH_AP_LIMIT = 0.4
_MISMATCH_PRECISION_LIMIT = 0.8


class EvaluationRequest(NamedTuple):
    """Everything that the evaluation pipeline takes.

    Attributes:
        truth: The ground truth, with at most one split.
        detections: The detections, joined to `truth`.
        protocol: The rules, with the caller's overrides applied.
        task: The geometry to evaluate.
        blacklist: The image and category indices to exclude, if any.
        problems: The warnings and notices from reading the inputs.
        detection_source: How to read the detections again, or None if a model produced them.
    """

    truth: Dataset
    detections: Detections
    protocol: Protocol
    task: Task
    blacklist: ImageCategoryPairs | None
    problems: tuple[Problem, ...]
    detection_source: DetectionSource | None = None

    def run_pipeline_only(self) -> Evaluation:
        """Evaluate without the mismatch search, without logging and without `problems`."""
        return pipeline.run_pipeline(
            self.truth, self.detections, self.protocol, self.task, self.blacklist
        )

    def run_evaluation(self) -> Evaluation:
        """Evaluate, search for a mismatch if AP is low, and log the new warnings."""
        if self.protocol.name == "imagenet-loc":
            excluded_images = None if self.blacklist is None else self.blacklist[0]
            result = evaluate_localisation(
                self.truth, self.detections, excluded_images, self.protocol
            )
        else:
            result = self.run_pipeline_only()
            missing_classes = report_classes_without_detections(result)
            has_unknown_class = len(result.classes) > len(self.truth.categories)
            mismatch_warnings: tuple[Problem, ...] = ()
            if is_mismatch_plausible(result) or (missing_classes and has_unknown_class):
                mismatch_warnings = self.report_mismatch(result.metrics["AP"])
            missing_images = report_images_without_detections(self.truth, self.detections)
            problems = (*mismatch_warnings, *missing_images, *result.problems, *missing_classes)
            result = replace(result, problems=problems)
        log_warnings(result.problems)
        return replace(result, problems=group_problems((*self.problems, *result.problems)))

    def report_mismatch(self, baseline_ap: float) -> tuple[Problem, ...]:
        """Return a `likely-mismatch` warning if a `det_fix` would clearly raise `baseline_ap`."""

        def compute_ap(detections: Detections) -> float:
            return self._replace(detections=detections).run_pipeline_only().metrics["AP"]

        return detect_mismatch(
            self.truth, self.detections, self.task, self.detection_source, baseline_ap, compute_ap
        )


def is_mismatch_plausible(result: Evaluation) -> bool:
    """Return whether both AP and precision are low.

    Low AP with high precision is due to a detection limit or a confidence threshold instead.
    """
    if not result.metrics.get("AP50", result.metrics["AP"]) < _MISMATCH_AP_LIMIT:
        return False
    assert result.matches is not None
    outcomes = result.matches.get_outcomes()
    true_positives = np.count_nonzero(outcomes == TRUE_POSITIVE)
    false_positives = np.count_nonzero(outcomes == FALSE_POSITIVE)
    return bool(
        result.by_class["detections"].any()
        and true_positives <= _MISMATCH_PRECISION_LIMIT * (true_positives + false_positives)
    )
