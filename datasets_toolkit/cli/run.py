"""`dtk run`."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click

from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import (
    BOX_FORMATS,
    OUTPUT,
    add_force_option,
    add_load_options,
    add_protocol_options,
)
from datasets_toolkit.cli.output import CommandOutput, handle_output
from datasets_toolkit.report.evaluation import build_evaluation_blocks
from datasets_toolkit.report.speed import build_speed_blocks
from datasets_toolkit.report.table import Table
lazy from datasets_toolkit.api.running import run

_TIMING = OptionGroup("Timing options")
_DETECTOR = OptionGroup("Detector output options")


@define_command(
    "run",
    "dtk run VOC2007 model.py:detect --out predictions.json",
    "dtk run VOC2007 model:detect --batch-size 8 --sync torch.cuda:synchronize",
)
@click.argument("truth")
@click.argument("detector")
@_TIMING.add_option(
    "--warmup", default=5, metavar="N", help="The number of detector calls before timing starts."
)
@_TIMING.add_option(
    "--batch-size",
    type=int,
    metavar="N",
    help="Pass the detector lists of up to N images.",
    default_text="one image, not in a list",
)
@_TIMING.add_option(
    "--sync",
    metavar="FUNCTION",
    help="A function that waits for the GPU, such as torch.cuda:synchronize.",
    default_text="none",
)
@_DETECTOR.add_option(
    "--det-names",
    metavar="FILE",
    help="The class list that numeric labels index.",
    default_text="the ground truth's",
)
@_DETECTOR.add_option(
    "--labels",
    type=click.Choice(["ids", "indices"]),
    help="Whether numeric labels are the ground truth's class ids or 0-based class indices.",
    default_text="ids if the ground truth has them, else indices",
)
@_DETECTOR.add_option(
    "--det-boxes",
    type=click.Choice(BOX_FORMATS),
    help="The format of the detector's boxes.",
    default_text="xyxy",
)
@_DETECTOR.add_flag("--normalised", help="The detector's coordinates are normalised to 0-1.")
@OUTPUT.add_option(
    "--out", metavar="FILE", help="Save the predictions as COCO results.", default_text="none"
)
@add_force_option
@add_protocol_options
@add_load_options
@handle_output
def command(truth: str, detector: str, **options: Any) -> CommandOutput:
    """Measure the speed and mAP of DETECTOR on the images of the ground truth TRUTH.

    DETECTOR is module:function or file.py:function. It takes an RGB Pillow image, and returns a
    dict of boxes, labels and scores.
    """
    with _redirect_stdout_to_stderr():  # The detector's prints must not corrupt the result.
        result = run(truth, detector, **options)

    def build_blocks() -> Iterator[Table | str]:
        yield from build_evaluation_blocks(result.evaluation)
        yield from build_speed_blocks(result.speed)
        if result.path is not None:
            yield f"Wrote {result.path}"

    return CommandOutput(result.to_dict, build_blocks, result.problems)


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect `sys.stdout` and descriptor 1, which native libraries and child processes use."""
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)
