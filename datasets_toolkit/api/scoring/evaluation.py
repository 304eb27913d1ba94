"""The public function `evaluate`."""

from typing import Unpack

from datasets_toolkit.api.options import ScoreOptions, accepts_options
from datasets_toolkit.api.scoring.preparation import get_rule_overrides, prepare_request
from datasets_toolkit.api.scoring.request import EvaluationRequest
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset, Detections
lazy from datasets_toolkit.evaluation.cross_check import run_cross_check


@accepts_options
def evaluate(
    truth: Dataset | PathLike,
    detections: Detections | PathLike,
    *,
    cross_check: bool = False,
    **options: Unpack[ScoreOptions],
) -> Evaluation:
    """Compute mAP and the other metrics of a benchmark's official protocol.

    Args:
        truth: The ground truth, or its path. If it has several splits, `split` selects one.
        detections: The detections, or their path.
        cross_check: Whether to run pycocotools too, and add its metrics to the result.
        **options: The fields of `ScoreOptions`.

    Returns:
        The metrics, the AP of each class, the precision-recall curves and the problems found.

    Raises:
        DataError: If a path cannot be read, or if a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        Detections that equal the ground truth have an AP of 1.

        >>> truth = dtk.load("fixtures/example/instances.json")
        >>> objects = truth.objects
        >>> detections = dtk.Detections(
        ...     image=objects.image, category=objects.category, box=objects.box,
        ...     score=np.ones(len(objects)), images=truth.images, categories=truth.categories,
        ... )
        >>> result = dtk.evaluate(truth, detections)
        >>> result.protocol, result.task, round(result.metrics["AP"], 6)
        ('coco', 'bbox', 1.0)
    """
    return evaluate_request(prepare_request(truth, detections, options), options, cross_check)


def evaluate_request(
    request: EvaluationRequest, options: ScoreOptions, cross_check: bool
) -> Evaluation:
    """Evaluate a prepared request.

    Args:
        request: The result of `prepare_request`.
        options: The options that it was prepared with.
        cross_check: Whether to run pycocotools too, and add its metrics to the result.
    """
    result = request.run_evaluation()
    if not cross_check:
        return result
    overrides = get_rule_overrides(options) | {"sigmas": request.protocol.sigmas}
    return run_cross_check(result, request.truth, request.detections, request.blacklist, overrides)
