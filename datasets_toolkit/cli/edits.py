"""Options and output shared by the commands that write a dataset."""

from typing import Any

import click

from datasets_toolkit.cli.help import Decorator, OptionGroup
from datasets_toolkit.cli.options import (
    OUTPUT,
    PIXEL_CONVENTIONS,
    add_force_option,
    combine_decorators,
)
from datasets_toolkit.cli.output import CommandOutput
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
lazy from datasets_toolkit.api.converting import Conversion

COUNTS_FORMAT = "Images: {images:,}   Objects: {objects:,}   Classes: {categories:,}"
COPY_MODES = ("copy", "link")
SHAPES = ("boxes", "polygons", "keypoints")
CROWD_POLICIES = ("omit", "keep")
LAYOUTS = ("standard", "roboflow")
_MAX_SPLITS_SHOWN = 10

# Each entry has a flag, its choices, its help and the description of its default.
_OUTPUT_CHOICES = (
    (
        "--images",
        COPY_MODES,
        "Copy or link the image files into OUT.",
        "write only the annotations",
    ),
    ("--shapes", SHAPES, "Write only boxes, or boxes and this one other geometry.", "the format's"),
    (
        "--crowds",
        CROWD_POLICIES,
        "Whether to write crowd and group-of regions.",
        "omit them if the format cannot mark them",
    ),
    (
        "--layout",
        LAYOUTS,
        "The directory layout of OUT.",
        "standard, but an edit in the same format keeps the source's",
    ),
    (
        "--to-pixels",
        PIXEL_CONVENTIONS,
        "The pixel convention of VOC or ImageNet output.",
        "--pixels if the format is unchanged, else the format's",
    ),
)


def parse_renames(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Parse the values of a repeated OLD=NEW option, as a click callback.

    Raises:
        click.BadParameter: If a value has no "=", or one OLD has two different NEWs.
    """
    renames: dict[str, str] = {}
    for pair in pairs:
        old_name, separator, new_name = pair.rpartition("=")
        if not separator or renames.setdefault(old_name, new_name) != new_name:
            raise click.BadParameter(f"expected one OLD=NEW per name, got {pair!r}")
    return renames


def add_output_options(default_format_text: str) -> Decorator:
    """Return a decorator that adds the writer's options. `--to` has `default_format_text`."""
    return combine_decorators(
        OUTPUT.add_choice(
            "--to", WRITTEN_FORMATS, help="The output format", default_text=default_format_text
        ),
        add_force_option,
        OUTPUT.add_flag("--strict", help="Fail without writing if anything would be lost."),
        *(
            OUTPUT.add_option(flag, type=click.Choice(choices), help=help, default_text=default)
            for flag, choices, help, default in _OUTPUT_CHOICES
        ),
        OUTPUT.add_option(
            "--class-order",
            metavar="FILE|A,B",
            help="Number the classes in this order. Every object keeps its class.",
            default_text="the dataset's order",
        ),
        OUTPUT.add_flag(
            "--keep-scores", help="Write confidences in YOLO labels, which training rejects."
        ),
        OUTPUT.add_flag(
            "--keep-private",
            help="Carry account names, e-mail addresses, server URLs, local paths and embedded "
            "images into another format.",
        ),
    )


add_edit_output_options = add_output_options("that of OUT's extension, else the input's")


def add_rename_option(group: OptionGroup) -> Decorator:
    """Return a decorator that adds `--rename` to `group`."""
    return group.add_option(
        "--rename",
        multiple=True,
        metavar="OLD=NEW",
        callback=parse_renames,
        help="Rename a class; may be repeated. Classes with the same new name are merged.",
        default_text="none",
    )


def format_count_lines(document: dict[str, Any]) -> list[str]:
    """Return the totals and split sizes in a conversion's JSON document, as lines of text."""
    lines = [COUNTS_FORMAT.format_map(document)]
    if splits := document["splits"]:
        sizes = [f"{name} {count:,}" for name, count in splits.items()]
        if (omitted_count := len(sizes) - _MAX_SPLITS_SHOWN) > 0:
            sizes[_MAX_SPLITS_SHOWN:] = [f"and {omitted_count:,} more"]
        lines.append("Splits: " + ", ".join(sizes))
    return lines


def build_edit_output(result: Conversion) -> CommandOutput:
    """Build the output of `filter`, `merge` or `split`."""
    document = result.to_dict()
    lines = ["Wrote {path} ({format})".format_map(document), *format_count_lines(document)]
    return CommandOutput(
        lambda: document, lambda: ["\n".join(lines)], result.problems, fits_screen=True
    )
