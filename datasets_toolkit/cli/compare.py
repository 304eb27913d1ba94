"""`dtk compare`."""

from typing import Any

import click

from datasets_toolkit.cli.exports import Exports, add_export_options
from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import (
    add_detection_options,
    add_load_options,
    add_model_options,
    add_protocol_options,
)
from datasets_toolkit.cli.output import CommandOutput, handle_output
from datasets_toolkit.report.comparison import build_comparison_blocks
lazy from datasets_toolkit.api.comparing import compare

_BOOTSTRAP = OptionGroup("Bootstrap options")


@define_command(
    "compare",
    "dtk compare instances.json baseline.json candidate.json",
    "dtk compare VOC2007 results_a results_b --resamples 5000 --plots plots",
)
@click.argument("truth")
@click.argument("a")
@click.argument("b")
@_BOOTSTRAP.add_option(
    "--resamples", default=1000, metavar="N", help="The number of resamples of the images."
)
@_BOOTSTRAP.add_option("--seed", default=0, metavar="N", help="The random seed.")
@_BOOTSTRAP.add_option(
    "--confidence", default=0.95, metavar="C", help="The confidence level of the intervals."
)
@add_protocol_options
@add_load_options
@add_detection_options
@add_model_options
@handle_output
@add_export_options
def command(truth: str, a: str, b: str, exports: Exports, **options: Any) -> CommandOutput:
    """Compare the mAP of the predictions A and B against the ground truth TRUTH.

    A paired bootstrap over the images gives a confidence interval for B - A. If a model has a
    likely mismatch, there is no verdict and the exit status is 1.
    """
    result = compare(truth, a, b, **options)
    output = CommandOutput(result.to_dict, lambda: build_comparison_blocks(result), result.problems)
    return exports.save(output, result)
