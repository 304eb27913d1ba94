"""`dtk check`."""

from typing import Any

import click

from datasets_toolkit.cli.edits import COUNTS_FORMAT
from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import add_load_options
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api.checking import check
lazy from datasets_toolkit.schema.problems import MAX_LOCATIONS

_CHECK = OptionGroup("Check options")
_SUMMARY_FORMAT = (
    COUNTS_FORMAT + "\nErrors: {errors:,}   Warnings: {warnings:,}   Notices: {notices:,}"
)


@define_command(
    "check", "dtk check VOC2007", "dtk check instances.json --images-dir images --decode --strict"
)
@click.argument("data")
@_CHECK.add_flag("--all", "show_all", help="Show up to 10,000 locations per problem, not 10.")
@_CHECK.add_flag("--strict", help="Treat warnings as errors.")
@_CHECK.add_flag("--decode", help="Decode every image file, not only its header; slow.")
@add_load_options
@handle_output
def command(data: str, show_all: bool, **options: Any) -> CommandOutput:
    """List every problem in the annotations and image files of the dataset DATA.

    The exit status is 1 if any problem is an error.
    """
    result = check(data, **options)
    return CommandOutput(
        result.to_dict,
        lambda: [f"Checked {data}\n{_SUMMARY_FORMAT.format_map(result.to_dict())}"],
        result.problems,
        max_locations=MAX_LOCATIONS if show_all else 10,
        problems_to_stdout=True,
    )
