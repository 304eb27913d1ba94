"""`dtk split`."""

from typing import Any

import click

from datasets_toolkit.cli.edits import add_edit_output_options, build_edit_output
from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import add_load_options
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api import editing

_SPLIT = OptionGroup("Split options")


@define_command(
    "split",
    "dtk split VOC2007 resplit --seed 1",
    "dtk split frames frames_split --ratios train=90,val=10 --group-by folder",
)
@click.argument("data")
@click.argument("out")
@_SPLIT.add_option(
    "--ratios",
    default="0.8,0.1,0.1",
    metavar="A,B,...",
    help="The fractions of the images for train, val and test, or named splits such as "
    "train=90,test=10.",
)
@_SPLIT.add_option("--seed", default=0, metavar="N", help="The random seed.")
@_SPLIT.add_option(
    "--group-by",
    metavar="REGEX|folder|none",
    help="Keep images in one split if REGEX matches the same text in their names or, with "
    "'folder', if they are in the same directory.",
    default_text="group the numbered frames in a clip's directory, which 'none' prevents",
)
@_SPLIT.add_flag(
    "--reassign", help="Replace the existing splits even if only some images have one."
)
@add_edit_output_options
@add_load_options
@handle_output
def command(data: str, out: str, **options: Any) -> CommandOutput:
    """Divide the images of DATA into splits, stratified by class, and write them to OUT."""
    return build_edit_output(editing.save_edit(editing.split, [data], out, **options))
