"""`dtk report`."""

from typing import Any

import click

from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import (
    OUTPUT,
    add_detection_options,
    add_force_option,
    add_load_options,
    add_protocol_options,
    add_score_option,
)
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api.reporting import write_report
lazy from datasets_toolkit.report.evaluation import format_primary_metric

_REPORT = OptionGroup("Report options")


@define_command(
    "report",
    "dtk report VOC2007 --out dataset.html",
    "dtk report instances.json predictions.json --images-dir images",
)
@click.argument("truth")
@click.argument("detections", required=False)
@_REPORT.add_option(
    "--title", metavar="TEXT", help="The page's heading.", default_text="the name of TRUTH"
)
@add_score_option(_REPORT, "The confidence threshold of TP, FP, FN, precision and recall.")
@OUTPUT.add_option("--out", metavar="FILE", default="report.html", help="The HTML file to write.")
@add_force_option
@add_protocol_options
@add_load_options
@add_detection_options
@handle_output
def command(truth: str, detections: str | None, **options: Any) -> CommandOutput:
    """Write the statistics and problems of the ground truth TRUTH as one offline HTML file.

    With the predictions DETECTIONS, it also has mAP, precision-recall curves, diagnostics and the
    worst images.
    """
    result = write_report(truth, detections, **options)
    lines = [f"Wrote {result.path} ({result.size / 1000:,.0f} kB)"]
    if (evaluation := result.evaluation) is not None:
        lines.append(f"{format_primary_metric(evaluation)} (protocol {evaluation.protocol})")
    return CommandOutput(result.to_dict, lambda: ["\n".join(lines)], result.problems)
