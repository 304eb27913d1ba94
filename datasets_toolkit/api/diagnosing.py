"""Analyses an evaluation: the types of its errors, and why two protocols give different APs."""

from typing import Unpack

from datasets_toolkit.api.options import ScoreOptions, accepts_options
from datasets_toolkit.api.scoring import EvaluationRequest, prepare_request
from datasets_toolkit.diagnosis.protocol_diff import Explanation, diff_protocols
from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.evaluation import protocols
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset, Detections


@accepts_options
def diagnose(
    truth: Dataset | PathLike | Evaluation | EvaluationRequest,
    detections: Detections | PathLike | None = None,
    *,
    score: float | None = None,
    **options: Unpack[ScoreOptions],
) -> Diagnosis:
    """Count TP, FP and FN by class, and classify the errors, at the first IoU threshold.

    Args:
        truth: The ground truth or its path. It may also be the result of `evaluate` or a prepared
            request, and then `score` is the only other argument.
        detections: The detections, or their path.
        score: The confidence threshold of the counts; by default the one with the highest F1.
        **options: The fields of `ScoreOptions`.

    Returns:
        The counts, the confusion matrix, the error types with their cost in AP, and the evaluation.

    Raises:
        DataError: If a path cannot be read, or if a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.
        TypeError: If `detections` is missing, or an argument does not apply to `truth`.

    Examples:
        >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
        >>> diagnosis = dtk.diagnose(result, score=0.25)
        >>> diagnosis.score, diagnosis.iou
        (0.25, 0.5)
    """
    if isinstance(truth, Evaluation):
        if detections is not None or options:
            raise TypeError("diagnose() accepts only `score` when `truth` is an Evaluation")
        return Diagnosis.from_evaluation(truth, score)
    return Diagnosis.from_evaluation(
        _resolve_request(truth, detections, options).run_evaluation(), score
    )


@accepts_options
def explain(
    truth: Dataset | PathLike | EvaluationRequest,
    detections: Detections | PathLike | None = None,
    *,
    against: str | Protocol | None = None,
    **options: Unpack[ScoreOptions],
) -> Explanation:
    """Show how each rule changes AP, from `protocol` to the protocol `against`.

    Args:
        truth: The ground truth or its path. It may also be a prepared request, and then `against`
            is the only other argument.
        detections: The detections, or their path.
        against: The protocol to end at. The default is "coco", or "voc2012" if `protocol` is
            "coco".
        **options: The fields of `ScoreOptions`.

    Returns:
        One step for each rule that differs, with its change in AP.

    Raises:
        DataError: If a path cannot be read, or if a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.
        TypeError: If `detections` is missing, or an argument does not apply to `truth`.

    Examples:
        The changes add up to the difference between the two protocols' APs.

        >>> paths = "fixtures/example/VOC2007", "fixtures/example/results"
        >>> total_change = sum(step.change for step in dtk.explain(*paths, against="coco").steps)
        >>> voc_ap = dtk.evaluate(*paths).metrics["AP"]
        >>> coco_ap = dtk.evaluate(*paths, protocol="coco").metrics["AP"]
        >>> bool(np.isclose(total_change, coco_ap - voc_ap))
        True
    """
    reject_result(truth, "explain")
    request = _resolve_request(truth, detections, options)
    against = against or ("voc2012" if request.protocol.name == "coco" else "coco")
    target = protocols.resolve_protocol(against, request.task, sigmas=request.protocol.sigmas)
    return diff_protocols(
        request.truth,
        request.detections,
        request.protocol,
        request.task,
        request.blacklist,
        target,
        request.problems,
    )


def reject_result(truth: object, function_name: str) -> None:
    """Raise `TypeError` if `truth` is a result, which has only the fields that its task needed."""
    if isinstance(truth, Evaluation | Diagnosis):
        raise TypeError(
            f"{function_name}() takes the ground truth and the detections, not their "
            f"{type(truth).__name__}: call {function_name}(truth, detections) with the arguments "
            "of evaluate()"
        )


def _resolve_request(
    truth: Dataset | PathLike | EvaluationRequest,
    detections: Detections | PathLike | None,
    options: ScoreOptions,
) -> EvaluationRequest:
    if not isinstance(truth, EvaluationRequest):
        if detections is None:
            raise TypeError("`detections` is required when `truth` is a dataset or a path")
        return prepare_request(truth, detections, options)
    if detections is not None or options:
        raise TypeError("`detections` and options must be omitted when `truth` is a request")
    return truth
