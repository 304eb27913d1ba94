"""`dtk filter`."""

from typing import Any

import click

from datasets_toolkit.cli.edits import (
    add_edit_output_options,
    add_rename_option,
    build_edit_output,
)
from datasets_toolkit.cli.help import Decorator, OptionGroup, define_command
from datasets_toolkit.cli.options import add_load_options
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api import editing

_CLASSES = OptionGroup("Class options")
_OBJECTS = OptionGroup("Object options")
_IMAGES = OptionGroup("Image options")


def _add_list_option(group: OptionGroup, *flags: str, help: str) -> Decorator:
    return group.add_option(
        *flags,
        multiple=True,
        metavar="A,B",
        callback=lambda _, __, values: values or None,
        help=help,
        default_text="no filter",
    )


def _add_limit_option(flag: str, help: str) -> Decorator:
    return _OBJECTS.add_option(flag, type=float, metavar="N", help=help, default_text="no limit")


def _add_image_option(flag: str, metavar: str, help: str) -> Decorator:
    return _IMAGES.add_option(flag, metavar=metavar, help=help, default_text="no filter")


@define_command(
    "filter",
    "dtk filter instances.json pets.json --classes cat,dog --drop-empty",
    "dtk filter VOC2007 cleaned --exclude-flags difficult --min-side 8",
)
@click.argument("data")
@click.argument("out")
@_add_list_option(_CLASSES, "--categories", "--classes", help="Keep only these classes.")
@_add_list_option(
    _CLASSES, "--exclude-categories", "--exclude-classes", help="Remove these classes."
)
@add_rename_option(_CLASSES)
@_add_limit_option("--min-area", "Remove objects whose area is under N square pixels.")
@_add_limit_option("--max-area", "Remove objects whose area is over N square pixels.")
@_add_limit_option("--min-side", "Remove objects whose box has a side under N pixels.")
@_add_limit_option("--max-side", "Remove objects whose box has a side over N pixels.")
@_add_limit_option("--min-score", "Remove objects whose confidence is under N.")
@_add_list_option(
    _OBJECTS,
    "--flags",
    help="Keep only objects with all these flags: crowd, difficult, truncated, occluded, group-of.",
)
@_add_list_option(_OBJECTS, "--exclude-flags", help="Remove objects with any of these flags.")
@_add_image_option("--image-list", "FILE", "Keep only the images named in FILE, one per line.")
@_add_image_option("--exclude-image-list", "FILE", "Remove the images named in FILE.")
@_add_image_option("--match", "REGEX", "Keep only images whose name contains a match.")
@_IMAGES.add_flag("--drop-empty", help="Remove images that have no objects after filtering.")
@add_edit_output_options
@add_load_options
@handle_output
def command(data: str, out: str, **options: Any) -> CommandOutput:
    """Write a subset of the dataset DATA to OUT, and rename or merge classes.

    Options refer to the class names in DATA, before any --rename.
    """
    return build_edit_output(editing.save_edit(editing.filter, [data], out, **options))
