"""`Diagnosis`: the error analysis of one evaluation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from datasets_toolkit.diagnosis.calibration import Calibration, compute_calibration
from datasets_toolkit.diagnosis.confusion import (
    Confusion,
    LabelErrors,
    compute_confusion,
    find_label_errors,
)
from datasets_toolkit.diagnosis.counts import (
    BestF1,
    Counts,
    ImageCounts,
    count_image_outcomes,
    count_outcomes,
    find_best_f1,
)
from datasets_toolkit.diagnosis.error_types import (
    NO_ERROR,
    ErrorTypes,
    assign_errors,
    compute_error_types,
)
from datasets_toolkit.diagnosis.outcomes import DetectionOutcomes, OverlapPairs
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.geometry.arrays import Flags, Ints, Rows
from datasets_toolkit.schema import Dataset, Detections, Problem
from datasets_toolkit.schema.flatten import HtmlTablesMixin, convert_columns_to_records
from datasets_toolkit.schema.geometries import GEOMETRIES
lazy from datasets_toolkit.schema.catalogue import diagnosis as catalogue

FALSE_NEGATIVE = 0
"""The value in `Diagnosis.object_outcome` of an object without a TP."""
BELOW_SCORE = -2
"""The value in `Diagnosis.detection_outcome` of a detection below the confidence threshold."""

MAX_RECORDS = 100
"""The maximum number of worst images, and of label errors, in a JSON document."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(HtmlTablesMixin):
    """The result of `diagnose`: an error analysis at one IoU and one confidence threshold.

    Per-class arrays are in the order of `evaluation.classes`, and per-image arrays in that of
    `truth.images`.

    Attributes:
        evaluation: The evaluation that is analysed.
        truth: The ground truth.
        detections: The detections.
        iou: The IoU threshold (OKS for keypoints): the protocol's first.
        score: The confidence threshold. Detections with a confidence >= `score` are counted.
        best_score: The confidence threshold that maximises F1 over all classes together. NaN if
            there is no TP.
        best_f1: The F1 at `best_score`.
        by_class: TP, FP and FN of each class.
        by_image: TP, FP and FN of each image.
        best_by_class: The maximum F1 of each class, and its confidence threshold.
        image_level: Image-level counts of each class.
        any_class: Image-level counts of "has any object" against "has any detection".
        confusion: The confusion matrix.
        errors: TIDE's error types and their costs. Independent of `score`.
        calibration: Confidence against precision, of the detections at `score`. None if these have
            no TP or FP, or if a confidence is outside [0, 1].
        label_errors: High-confidence FPs that suggest errors in the ground truth.
        detection_outcome: (detections,) int8: 1 for TP, 0 for FP, -1 for ignored and -2 for a
            confidence below `score`.
        detection_error: (detections,) int8 index into `errors.names` for an FP of any confidence,
            else -1.
        object_outcome: (truth.objects,) int8: 1 for TP, 0 for FN and -1 for ignored.

    Examples:
        Each object that is not ignored, here as `difficult`, is a TP or an FN:

        >>> diagnosis = dtk.diagnose(
        ...     "fixtures/example/instances.json", "fixtures/example/detections.json", score=0.5
        ... )
        >>> diagnosis.iou, diagnosis.score
        (0.5, 0.5)
        >>> total = diagnosis.by_class.compute_total()
        >>> total.tp + total.fn == int((~diagnosis.truth.objects.flag("difficult")).sum())
        True
        >>> int(diagnosis.confusion.dense().trace()) == total.tp
        True
    """

    evaluation: Evaluation
    truth: Dataset
    detections: Detections
    iou: float
    score: float
    best_score: float
    best_f1: float
    by_class: Counts
    by_image: Counts
    best_by_class: BestF1
    image_level: ImageCounts
    any_class: ImageCounts
    confusion: Confusion
    errors: ErrorTypes
    calibration: Calibration | None
    label_errors: LabelErrors
    detection_outcome: Flags
    detection_error: Flags
    object_outcome: Flags

    @staticmethod
    def from_evaluation(evaluation: Evaluation, score: float | None = None) -> Diagnosis:
        """Analyse an evaluation.

        Args:
            evaluation: The result of `evaluate`.
            score: The confidence threshold. None selects the one that maximises F1, or one that
                includes every detection if there is no TP.

        Returns:
            The diagnosis.

        Raises:
            UsageError: If `evaluation` lacks its inputs or match table (`no-diagnosis`), or if
                `score` is not finite (`bad-option`).
        """
        if evaluation.inputs is None or evaluation.matches is None:
            raise catalogue.DIAGNOSIS_UNAVAILABLE.make_error()
        if score is not None and not math.isfinite(score):
            raise catalogue.NON_FINITE_CONFIDENCE_THRESHOLD.make_error(value=score)
        outcomes = DetectionOutcomes.from_inputs(evaluation.inputs)
        inputs = outcomes.inputs
        best_score, best_f1 = (array.item() for array in find_best_f1(outcomes, pool_classes=True))
        if score is None:
            has_tp = not math.isnan(best_score)
            score = best_score if has_tp else float(inputs.detections.score.min(initial=0))
        pairs = OverlapPairs.from_outcomes(outcomes, score)
        assignments = assign_errors(outcomes, pairs)
        detection_error = np.full(len(inputs.detections), NO_ERROR, np.int8)
        is_fp = outcomes.outcome == FALSE_POSITIVE
        detection_error[outcomes.row[is_fp]] = assignments.error_type[is_fp]
        image_level, any_class = count_image_outcomes(outcomes, score)
        return Diagnosis(
            evaluation=evaluation,
            truth=inputs.truth,
            detections=inputs.detections,
            iou=inputs.protocol.iou_thresholds[0],
            score=score,
            best_score=best_score,
            best_f1=best_f1,
            by_class=count_outcomes(
                outcomes, score, outcomes.category, outcomes.truth_category, outcomes.class_count
            ),
            by_image=count_outcomes(
                outcomes, score, outcomes.image, inputs.truth_image, len(inputs.truth.images)
            ),
            best_by_class=find_best_f1(outcomes),
            image_level=image_level,
            any_class=any_class,
            confusion=compute_confusion(outcomes, pairs, score),
            errors=compute_error_types(outcomes, assignments),
            calibration=compute_calibration(outcomes, score),
            label_errors=find_label_errors(outcomes, assignments, score),
            detection_outcome=_compute_detection_outcomes(outcomes, score),
            detection_error=detection_error,
            object_outcome=_compute_object_outcomes(outcomes, score),
        )

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The warnings and notices of the evaluation."""
        return self.evaluation.problems

    @property
    def worst_images(self) -> Ints:
        """The int64 indices of the images with an error, by descending FP + FN, then fewest TP."""
        error_counts = self.by_image.fp + self.by_image.fn
        order: Ints = np.lexsort((self.by_image.tp, -error_counts))
        return order[: np.count_nonzero(error_counts)]

    def get_class_records(self) -> list[dict[str, Any]]:
        """Return each class's counts, ratios, maximum F1 and image-level metrics (`image_*`)."""
        image_level = self.image_level.to_metrics()
        return build_records(
            {"name": self.detections.categories.name, **self.by_class.to_metrics()}
            | {"best_score": self.best_by_class.score, "best_F1": self.best_by_class.f1}
            | {f"image_{name}": column for name, column in image_level.items()}
        )

    def get_confusion_records(self) -> list[dict[str, Any]]:
        """Return each non-zero cell's `truth`, `found` and `count`. None is the background."""
        confusion = self.confusion
        class_names = np.append(self.detections.categories.name, np.array([None]))
        return build_records(
            {
                "truth": class_names[confusion.truth],
                "found": class_names[confusion.predicted],
                "count": confusion.counts,
            }
        )

    def get_calibration_records(self) -> list[dict[str, Any]]:
        """Return one record for each confidence bin, or none if `calibration` is None."""
        if (calibration := self.calibration) is None:
            return []
        return build_records(
            {
                "from": calibration.edges[:-1],
                "to": calibration.edges[1:],
                "detections": calibration.detections,
                "mean_score": calibration.mean_score,
                "precision": calibration.precision,
            }
        )

    def get_worst_image_records(self, max_records: int = MAX_RECORDS) -> list[dict[str, Any]]:
        """Return the name, TP, FP and FN of the first `max_records` of `worst_images`."""
        rows = self.worst_images[:max_records]
        tp, fp, fn = (column[rows] for column in self.by_image)
        return build_records({"image": self._get_image_names(rows), "TP": tp, "FP": fp, "FN": fn})

    def get_label_error_records(self, max_records: int = MAX_RECORDS) -> list[dict[str, Any]]:
        """Return the first `max_records` of `label_errors`.

        `found` is the predicted class. `labelled` is the class of the overlapping ground-truth
        object, or None if there is none.
        """
        detection_rows = self.label_errors.detection[:max_records]
        object_rows = self.label_errors.object[:max_records]
        class_names, truth_category = self.detections.categories.name, self.truth.objects.category
        return build_records(
            {
                "image": self._get_image_names(self.detections.image[detection_rows]),
                "found": class_names[self.detections.category[detection_rows]],
                "score": self.detections.score[detection_rows],
                "labelled": [
                    None if row < 0 else class_names[truth_category[row]] for row in object_rows
                ],
                "bbox": self.detections.box[detection_rows],
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the value of `diagnosis` in the output of `dtk eval --diagnose --json`."""
        errors, calibration = self.errors, self.calibration
        calibration_bins = self.get_calibration_records()
        return {
            "iou": self.iou,
            "score": self.score,
            "best_score": self.best_score,
            "best_F1": self.best_f1,
            "overall": build_records(self.by_class.compute_total().to_metrics())[0],
            "image_level": build_records(self.any_class.to_metrics())[0],
            "categories": self.get_class_records(),
            "confusion": self.get_confusion_records(),
            "errors": {
                "AP": errors.ap,
                "types": build_records(
                    {"name": errors.names, "count": errors.counts, "cost": errors.cost}
                ),
                "false_positive_cost": errors.false_positive_cost,
                "false_negative_cost": errors.false_negative_cost,
            },
            "calibration": calibration and {"ECE": calibration.ece, "bins": calibration_bins},
            "worst_images": self.get_worst_image_records(),
            "label_error_count": len(self.label_errors.score),
            "label_errors": self.get_label_error_records(),
        }

    def __repr__(self) -> str:
        total = self.by_class.compute_total()
        overlap_name = GEOMETRIES[self.evaluation.task].overlap_name
        threshold_text = f"confidence {self.score:g} and {overlap_name} {self.iou:g}"
        count_text = f"TP={total.tp}, FP={total.fp}, FN={total.fn}, F1={total.f1:.4f}"
        return f"<Diagnosis: at {threshold_text}, {count_text}>"

    def _get_image_names(self, rows: Ints | Rows) -> list[str]:
        return list(map(self.truth.images.get_display_name, rows.tolist()))


def build_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Convert columns to one dict of built-in values for each row. Scalars form a single row.

    Examples:
        >>> build_records({"TP": np.array([3, 4]), "FP": [0, 1]})
        [{'TP': 3, 'FP': 0}, {'TP': 4, 'FP': 1}]
    """
    return convert_columns_to_records(
        {name: np.atleast_1d(column).tolist() for name, column in columns.items()}
    )


def _compute_detection_outcomes(outcomes: DetectionOutcomes, min_score: float) -> Flags:
    outcome = np.full(len(outcomes.inputs.detections), IGNORED, np.int8)
    outcome[outcomes.row] = outcomes.outcome
    outcome[outcomes.inputs.detections.score < min_score] = BELOW_SCORE
    return outcome


def _compute_object_outcomes(outcomes: DetectionOutcomes, min_score: float) -> Flags:
    """Return each object's outcome in its labelled class, not in a class hierarchy's ancestors."""
    objects, rows = outcomes.inputs.truth.objects, outcomes.inputs.truth_rows
    keep_mask = outcomes.is_counted & (outcomes.truth_category == objects.category[rows])
    outcome = np.full(len(objects), IGNORED, np.int8)
    outcome[rows[keep_mask]] = np.where(
        outcomes.is_false_negative(min_score)[keep_mask], FALSE_NEGATIVE, TRUE_POSITIVE
    )
    return outcome
