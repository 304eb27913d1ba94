"""`dtk eval`."""

from collections.abc import Iterator
from typing import Any, Unpack

import click

from datasets_toolkit.cli.exports import Exports, add_export_options
from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import (
    PROTOCOLS,
    add_detection_options,
    add_load_options,
    add_protocol_options,
    add_score_option,
)
from datasets_toolkit.cli.output import CommandOutput, handle_output
from datasets_toolkit.report.evaluation import build_evaluation_blocks, build_rank_records
lazy from datasets_toolkit.api import diagnosing
lazy from datasets_toolkit.api.options import ScoreOptions
lazy from datasets_toolkit.api.scoring import evaluate_request, prepare_request
lazy from datasets_toolkit.report.diagnosis import build_diagnosis_blocks, build_explanation_table
lazy from datasets_toolkit.report.table import Table

_ANALYSIS = OptionGroup("Analysis options")


@define_command(
    "eval",
    "dtk eval instances_val2017.json predictions.json",
    "dtk eval VOC2007 results --protocol coco --diagnose --plots plots",
)
@click.argument("truth")
@click.argument("detections")
@add_protocol_options
@_ANALYSIS.add_flag(
    "--diagnose",
    help="Also print TP, FP and FN counts, error types, confusions, calibration, the worst "
    "images and likely label errors.",
)
@add_score_option(
    _ANALYSIS,
    "The confidence threshold of precision, recall and the counts; implies --diagnose. "
    "It does not affect mAP.",
)
@_ANALYSIS.add_option(
    "--ranks",
    metavar="CLASS",
    help="List this class's detections by confidence, each as TP or FP.",
    default_text="print the class table",
)
@_ANALYSIS.add_flag("--explain", help="Show how each protocol rule changes mAP.")
@_ANALYSIS.add_choice(
    "--against",
    PROTOCOLS,
    help="The protocol to compare with, which implies --explain",
    default_text="coco, or voc2012 when evaluating under coco",
)
@_ANALYSIS.add_flag("--cross-check", help="Also run pycocotools, and compare the metrics.")
@add_load_options
@add_detection_options
@handle_output
@add_export_options
def command(
    truth: str,
    detections: str,
    ranks: str | None,
    cross_check: bool,
    diagnose: bool,
    score: float | None,
    explain: bool,
    against: str | None,
    exports: Exports,
    **options: Unpack[ScoreOptions],
) -> CommandOutput:
    """Compute the mAP of the predictions DETECTIONS against the ground truth TRUTH.

    mAP follows a benchmark's official protocol. Each class's AP is printed with its precision and
    recall at one confidence threshold. In JSON and CSV, mAP has the key AP, and the precision and
    recall in `categories` are over all detections.
    """
    request = prepare_request(truth, detections, options)
    result = evaluate_request(request, options, cross_check)
    if ranks is not None:
        result.ranks(ranks)  # Rejects an unknown class before any export is written.
    diagnosis = explanation = None
    if diagnose or score is not None:
        diagnosis = diagnosing.diagnose(result, score=score)
    if explain or against:
        explanation = diagnosing.explain(request, against=against)

    def build_document() -> dict[str, Any]:
        document = result.to_dict()
        if ranks is not None:
            document["ranks"] = build_rank_records(result, ranks)
        if diagnosis:
            document["diagnosis"] = diagnosis.to_dict()
        if explanation:
            document["explanation"] = explanation.to_dict()
        return document

    def build_blocks() -> Iterator[Table | str]:
        yield from build_evaluation_blocks(result, ranks, score)
        if diagnosis:
            yield from build_diagnosis_blocks(diagnosis)
        if explanation:
            yield build_explanation_table(explanation)

    output = CommandOutput(build_document, build_blocks, result.problems)
    return exports.save(output, diagnosis or result)
