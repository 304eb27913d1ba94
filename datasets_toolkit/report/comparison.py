"""Tables of a comparison of two models."""

from math import isnan

from datasets_toolkit.report.evaluation import format_headline
from datasets_toolkit.report.table import Cell, Table
lazy from datasets_toolkit.diagnosis.comparison import Comparison

_KEYS = ["a", "b", "difference", "low", "high"]
_HEADERS = ["A", "B", "B - A", "CI low", "CI high"]
_FORMATS = [".4f", ".4f", "+.4f", "+.4f", "+.4f"]
_CONCLUSIONS = {"a": "A is better", "b": "B is better", "tie": "No significant difference"}


def build_comparison_blocks(result: Comparison) -> list[Table | str]:
    """Build what `dtk compare` prints: the inputs, per-class AP, the metrics and a conclusion."""
    return [
        _format_heading(result),
        _build_class_table(result),
        _build_metrics_table(result),
        _format_conclusion(result),
    ]


def _format_heading(result: Comparison) -> str:
    lines = format_headline(result.a).splitlines()[:1]
    for model_name, inputs in (("A", result.a.inputs), ("B", result.b.inputs)):
        assert inputs is not None
        source = inputs.detections.source or "in memory"
        lines.append(f"{model_name}: {source}, {len(inputs.detections):,} detections")
    return "\n".join(lines)


def _build_class_table(result: Comparison) -> Table:
    records = [record for record in result.categories if record["objects"]]
    rows = [
        [record["name"], record["objects"], *_build_cells(record)]
        for record in sorted(records, key=lambda record: -record["difference"])
    ]
    title = "AP per class, by B - A; * marks a confidence interval (CI) that excludes 0"
    return Table(title, ["class", "objects", *_HEADERS, ""], rows, ["", "", *_FORMATS, ""])


def _build_metrics_table(result: Comparison) -> Table:
    rows = [[name, *_build_cells(record)] for name, record in result.metrics.items()]
    title = "Means over classes; AP is the mAP"
    return Table(title, ["metric", *_HEADERS, ""], rows, ["", *_FORMATS, ""])


def _build_cells(record: dict[str, float]) -> list[Cell]:
    is_significant = record["low"] > 0 or record["high"] < 0
    return [*(record[key] for key in _KEYS), "*" if is_significant else ""]


def _format_conclusion(result: Comparison) -> str:
    (low, high), (resample_count, seed, confidence_level) = result.interval, result.bootstrap
    if isnan(low):
        return "The ground truth has no objects to compare the models on."
    if result.verdict is None:
        return "No verdict: a model's mAP reflects a likely mismatch, not its accuracy."
    conclusion = _CONCLUSIONS[result.verdict]
    return (
        f"{conclusion}: B - A is {result.difference:+.4f} mAP, with a {confidence_level * 100:g}% "
        f"confidence interval of {low:+.4f} to {high:+.4f}. B has the higher mAP in "
        f"{result.b_wins:.1%} of {resample_count:,} bootstrap resamples of the images "
        f"(seed {seed})."
    )
