"""`dtk merge`."""

from typing import Any

import click

from datasets_toolkit.cli.edits import (
    add_edit_output_options,
    add_rename_option,
    build_edit_output,
)
from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import add_load_options
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api import editing

_MERGE = OptionGroup("Merge options")


@define_command(
    "merge",
    "dtk merge day.json night.json merged.json",
    "dtk merge VOC2007 extra.json merged --to yolo --rename automobile=car",
)
@click.argument("data", nargs=-1, required=True)
@click.argument("out")
@add_rename_option(_MERGE)
@_MERGE.add_flag("--same-images", help="Treat images with the same name as one image.")
@add_edit_output_options
@add_load_options
@handle_output
def command(data: tuple[str, ...], out: str, **options: Any) -> CommandOutput:
    """Merge two or more datasets by class name, and write them to OUT with new ids.

    If their formats differ, --to or OUT's extension must name the output format.
    """
    return build_edit_output(editing.save_edit(editing.merge, data, out, **options))
