"""`dtk draw`."""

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
lazy from datasets_toolkit.api.drawing import draw
lazy from datasets_toolkit.report.diagnosis import format_confidence_threshold
lazy from datasets_toolkit.report.evaluation import format_first_threshold

_DRAWING = OptionGroup("Drawing options")
_LEGEND = """\
Blue: TP   Red: FP   Yellow, dashed: FN
White: matched ground truth   Grey, dotted: ignored"""


@define_command(
    "draw",
    "dtk draw VOC2007 --out ground_truth",
    "dtk draw VOC2007 results --score 0.5 --limit 20 --out errors",
)
@click.argument("truth")
@click.argument("detections", required=False)
@_DRAWING.add_option(
    "--image",
    metavar="NAME",
    multiple=True,
    help="Draw the image with this name or id; may be repeated.",
    default_text="the first --limit images",
)
@_DRAWING.add_option(
    "--limit", metavar="N", default=100, help="The maximum number of images, or 0 for all."
)
@add_score_option(_DRAWING, "Draw only detections with confidence >= S.")
@_DRAWING.add_option(
    "--size",
    type=int,
    metavar="N",
    help="Resize each image so that its longer side is N pixels.",
    default_text="the original size",
)
@_DRAWING.add_option(
    "--labels/--no-labels", default=True, help="Draw class names.", default_text="on"
)
@_DRAWING.add_flag("--blank", help="Draw on a blank canvas if an image file is missing.")
@OUTPUT.add_option("--out", metavar="DIR", default="drawn", help="The output directory.")
@add_force_option
@add_protocol_options
@add_load_options
@add_detection_options
@handle_output
def command(truth: str, detections: str | None, out: str, **options: Any) -> CommandOutput:
    """Draw the boxes, masks and keypoints of the ground truth TRUTH on its images.

    With the predictions DETECTIONS, colours distinguish TP, FP and FN, and the images with the
    most errors come first.
    """
    result = draw(truth, detections, out=out, **options)
    lines = [f"Drew {len(result):,} image{'s' * (len(result) != 1)} in {out}"]
    if (diagnosis := result.painter.diagnosis) is not None:
        iou_text = format_first_threshold(diagnosis.evaluation)
        lines += [f"Matched at {iou_text}, {format_confidence_threshold(diagnosis)}", _LEGEND]
    return CommandOutput(result.to_dict, lambda: ["\n".join(lines)], result.problems)
