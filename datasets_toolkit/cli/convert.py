"""`dtk convert`."""

from typing import Any

import click

from datasets_toolkit.cli.edits import add_output_options, format_count_lines, parse_renames
from datasets_toolkit.cli.help import define_command
from datasets_toolkit.cli.options import OUTPUT, add_load_options
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api.converting import convert


@define_command(
    "convert",
    "dtk convert VOC2007 instances.json",
    "dtk convert VOC2007 yolo_dataset --to yolo --images copy",
)
@click.argument("data")
@click.argument("out")
@add_output_options("coco if OUT ends in .json, parquet if in .parquet")
@OUTPUT.add_option(
    "--rename-split",
    multiple=True,
    metavar="OLD=NEW",
    callback=parse_renames,
    help="Rename a split, which sets its role (train, val or test); may be repeated.",
    default_text="none",
)
@add_load_options
@handle_output
def command(data: str, out: str, **options: Any) -> CommandOutput:
    """Write the dataset DATA to OUT in another format, and list what is lost or changed."""
    result = convert(data, out, **options)
    document = result.to_dict()
    if not document["lossless"]:
        verdict = "Some data was lost or changed."
    elif any(problem.code == "private-dropped" for problem in result.losses):
        verdict = "Only private data was omitted."
    else:
        verdict = "Nothing was lost."
    heading = "Wrote {path} ({from} to {format})".format_map(document)
    text = "\n".join([heading, *format_count_lines(document), verdict])
    return CommandOutput(lambda: document, lambda: [text], result.problems, fits_screen=True)
