"""Compares two models on one ground truth."""

import re
from dataclasses import replace
from typing import Unpack, cast

from datasets_toolkit.api.options import CompareOptions, ScoreOptions, accepts_options
from datasets_toolkit.api.problems import log_warnings, suppress_warning_logs
from datasets_toolkit.api.scoring import prepare_request
from datasets_toolkit.diagnosis.comparison import Bootstrap, Comparison
from datasets_toolkit.io.interface import OptionalField
from datasets_toolkit.io.source import PathLike, exclude_paths
from datasets_toolkit.schema import Dataset, Detections, Problem, group_problems
from datasets_toolkit.schema.geometries import BOXES

_FIELDS_FOR_MODEL_B: frozenset[OptionalField] = frozenset(("image-files", "keypoints"))
"""The ground truth is read once, for A, so it must have what reading and joining B may need."""


@accepts_options
def compare(
    truth: Dataset | PathLike,
    a: Detections | PathLike,
    b: Detections | PathLike,
    *,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Evaluate two models by one protocol, with a paired bootstrap interval for B minus A.

    The `det_` options apply to both models, and those with the prefix `a_` or `b_` to one.

    Args:
        truth: The ground truth, or its path.
        a: The detections of the baseline model, or their path.
        b: The detections of the other model, or their path.
        resamples: The number of bootstrap samples. Each draws the images with replacement.
        seed: The random seed of the resampling.
        confidence: The confidence level of the intervals, between 0 and 1.
        **options: The fields of `CompareOptions`.

    Returns:
        Both evaluations, and the difference in AP with its confidence interval. If a model has a
        `likely-mismatch`, `verdict` is None and `problems` has the error `no-verdict`.

    Raises:
        DataError: If a path cannot be read, or if a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        A model does not differ from itself.

        >>> path = "fixtures/example/detections.json"
        >>> comparison = dtk.compare("fixtures/example/instances.json", path, path, resamples=20)
        >>> comparison.difference, comparison.interval
        (0.0, (0.0, 0.0))
    """
    bootstrap = Bootstrap(resamples, seed, confidence)
    bootstrap.validate()
    options_a, options_b = (_select_model_options(options, prefix) for prefix in ("a_", "b_"))
    with suppress_warning_logs(), exclude_paths(b):
        request_a = prepare_request(truth, a, options_a, _FIELDS_FOR_MODEL_B)
        request_b = prepare_request(request_a.truth, b, options_b)
        if request_b.task != request_a.task:  # Masks and keypoints both imply boxes.
            dataset = request_a.truth
            common_task = BOXES.task if len(request_b.detections) else request_a.task
            request_a = prepare_request(dataset, a, options_a | {"task": common_task})
            request_b = prepare_request(dataset, b, options_b | {"task": common_task})
        result_a, result_b = request_a.run_evaluation(), request_b.run_evaluation()
    problems = _prefix_problems_with_model(result_a.problems, result_b.problems)
    log_warnings(problems)
    return Comparison.from_evaluations(result_a, result_b, bootstrap, problems)


def _select_model_options(options: CompareOptions, prefix: str) -> ScoreOptions:
    """Return the shared options, overridden by those whose names start with `prefix`."""
    shared_options = {
        name: value for name, value in options.items() if name in ScoreOptions.__annotations__
    }
    model_options = {
        name.removeprefix(prefix): value
        for name, value in options.items()
        if name.startswith(prefix)
    }
    return cast(ScoreOptions, shared_options | model_options)


def _prefix_problems_with_model(
    problems_a: tuple[Problem, ...], problems_b: tuple[Problem, ...]
) -> tuple[Problem, ...]:
    """Prefix each problem with its model, and list one that both have once, unprefixed."""
    common_problems = [problem for problem in problems_a if problem in problems_b]
    prefixed_problems = [
        _with_model_hint(problem, model_name).with_prefix(f"{model_name.upper()}: ")
        for model_name, problems in (("a", problems_a), ("b", problems_b))
        for problem in problems
        if problem not in common_problems
    ]
    return group_problems(common_problems + prefixed_problems)


def _with_model_hint(problem: Problem, model_name: str) -> Problem:
    """Rename each `det_` option in the hint to the one that applies only to this model."""
    if (text := problem.command_text) is None:
        return problem
    return replace(
        problem,
        hint=re.sub(r"\bdet_(?=\w+=)", f"{model_name}_det_", problem.hint),
        command_text=text._replace(hint=text.hint.replace("--det-", f"--{model_name}-det-")),
    )
