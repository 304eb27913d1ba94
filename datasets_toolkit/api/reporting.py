"""Writes a dataset's statistics, problems and evaluation as one HTML file."""

import os
from typing import Any, NamedTuple, Unpack

from datasets_toolkit.api.checking import drop_box_warnings, run_checks
from datasets_toolkit.api.diagnosing import reject_result
from datasets_toolkit.api.loading import list_inputs, resolve_dataset
from datasets_toolkit.api.options import ScoreOptions, accepts_options
from datasets_toolkit.api.problems import translate_file_errors
from datasets_toolkit.api.scoring import extract_load_options, prepare_request
from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.inspection.statistics import Statistics, compute_statistics
from datasets_toolkit.io.interface import ALL_OPTIONAL_FIELDS
from datasets_toolkit.io.output import check_output, stage_output
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.report.page import render_page
from datasets_toolkit.schema import Dataset, Detections, Problem, group_problems

_REPORT_FIELDS = ALL_OPTIONAL_FIELDS - {"extra"}


class Report(NamedTuple):
    """The result of `write_report`.

    Attributes:
        path: The HTML file.
        size: Its size in bytes.
        statistics: The statistics of the ground truth.
        evaluation: None without detections.
        diagnosis: None without detections, and for the protocol "imagenet-loc".
        problems: The problems of reading, checking and evaluating.

    Examples:
        >>> report = dtk.write_report("fixtures/example/VOC2007")
        >>> report.statistics.images, report.evaluation
        (12, None)
    """

    path: str
    size: int
    statistics: Statistics
    evaluation: Evaluation | None
    diagnosis: Diagnosis | None
    problems: tuple[Problem, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `dtk report --json`, without `problems`."""
        counts = {"images": self.statistics.images, "objects": self.statistics.objects}
        document: dict[str, Any] = {"path": self.path, "bytes": self.size, **counts}
        if (evaluation := self.evaluation) is not None:
            document |= {
                "protocol": evaluation.protocol,
                "task": evaluation.task,
                "metrics": evaluation.metrics,
            }
        return document

    def __repr__(self) -> str:
        return f"<Report: {self.path}, {self.size:,} bytes>"


@accepts_options
def write_report(
    truth: Dataset | PathLike,
    detections: Detections | PathLike | None = None,
    *,
    out: PathLike = "report.html",
    title: str | None = None,
    score: float | None = None,
    force: bool = False,
    **options: Unpack[ScoreOptions],
) -> Report:
    """Write a self-contained HTML page of statistics, problems, metrics and error analysis.

    Args:
        truth: The ground truth, or its path.
        detections: The detections, or their path. Without them the page has only statistics and
            problems, and only the options of `load` are accepted.
        out: The file to write.
        title: The page's title; derived from the dataset's path by default.
        score: The confidence threshold of the TP, FP and FN counts; by default the one with the
            highest F1.
        force: Whether to replace an existing output.
        **options: The fields of `ScoreOptions`.

    Returns:
        The file's path and size, and the results that it shows.

    Raises:
        DataError: If a file cannot be read or written, or if a record is invalid and
            `skip_invalid` is False.
        UsageError: If an option is invalid or missing, or if `out` must not be replaced.

    Examples:
        >>> import os
        >>> report = dtk.write_report("fixtures/example/VOC2007", out="voc.html")
        >>> report.size == os.path.getsize("voc.html")
        True
    """
    reject_result(truth, "write_report")
    sources = list_inputs(options, truth, detections)
    with translate_file_errors():
        check_output(out, force=force, sources=sources)
    evaluation = diagnosis = None
    if detections is None:
        dataset = resolve_dataset(truth, extract_load_options(options, score), _REPORT_FIELDS)
    else:
        request = prepare_request(truth, detections, options, _REPORT_FIELDS)
        dataset, evaluation = request.truth, request.run_evaluation()
        if request.protocol.name != "imagenet-loc":
            diagnosis = Diagnosis.from_evaluation(evaluation, score)
            evaluation = diagnosis.evaluation
    statistics = compute_statistics(dataset)
    # An evaluation's problems include those of the dataset.
    input_problems = drop_box_warnings((evaluation or dataset).problems)
    check_problems = run_checks(dataset, decode=False)
    other_problems = (problem for problem in input_problems if problem not in check_problems)
    problems = group_problems((*other_problems, *check_problems))
    html = render_page(title, dataset, statistics, evaluation, diagnosis, problems)
    with (
        translate_file_errors(),
        stage_output(out, force=force, sources=[*sources, dataset]) as staged_path,
    ):
        size = staged_path.write_bytes(html.encode(errors="backslashreplace"))
    return Report(os.fspath(out), size, statistics, evaluation, diagnosis, problems)
