"""Evaluates detections against a ground truth, from paths or loaded data."""

from datasets_toolkit.api.scoring.evaluation import evaluate, evaluate_request
from datasets_toolkit.api.scoring.preparation import (
    extract_load_options,
    get_rule_overrides,
    prepare_request,
    prepare_request_without_detections,
)
from datasets_toolkit.api.scoring.request import EvaluationRequest

__all__ = [
    "EvaluationRequest",
    "evaluate",
    "evaluate_request",
    "extract_load_options",
    "get_rule_overrides",
    "prepare_request",
    "prepare_request_without_detections",
]
