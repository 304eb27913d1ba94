"""Every command's `--help`, and the choices that the command declares apart from the library."""

import re
import shlex
import subprocess
import sys
from typing import get_args

import click
import pytest

from datasets_toolkit.api.saving import Layout
from datasets_toolkit.cli import edits, options
from datasets_toolkit.cli.help import GroupedOption
from datasets_toolkit.cli.main import dtk
from datasets_toolkit.editing.crowds import CrowdPolicy
from datasets_toolkit.evaluation.protocols import PROTOCOLS
from datasets_toolkit.geometry.boxes import BoxFormat, PixelConvention
from datasets_toolkit.io.sink import CopyMode
from datasets_toolkit.schema.geometries import GEOMETRIES

COMMAND_NAMES = dtk.list_commands(click.Context(dtk))


def get_command(name):
    return dtk.get_command(click.Context(dtk), name)


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_every_option_is_listed_under_a_heading_with_its_default(cli, name):
    help_text = cli(name, "--help").out
    sections = dict(re.findall(r"^(\w[\w ]* options):\n((?:  .*\n)+)", help_text, re.MULTILINE))
    assert len(sections) >= 3
    assert "\nOptions:" not in help_text
    for option in get_command(name).params:
        if isinstance(option, click.Option):
            assert isinstance(option, GroupedOption)
            assert f"  {option.opts[0]}" in sections[option.heading]
            assert re.fullmatch(r"[A-Z].+\. Default: .+\.", option.help), option.name
    assert max(map(len, help_text.splitlines())) <= 80


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_examples_parse(cli, name):
    examples = cli(name, "--help").out.partition("\nExamples:\n")[2].partition("\n\n")[0]
    assert examples
    for example in examples.splitlines():
        program, command_name, *arguments = shlex.split(example)
        assert (program, command_name) == ("dtk", name)
        get_command(name).make_context(name, arguments)


def test_help_uses_standard_terms(cli):
    eval_help = " ".join(cli("eval", "--help").out.split())
    for term in ("mAP", "ground truth", "predictions", "confidence", "IoU", "TP", "FP", "FN"):
        assert term in eval_help
    for name in COMMAND_NAMES:
        # "folder" is also a value of --group-by.
        help_text = re.sub(r"--group-by.folder|\|folder|'folder'", "", cli(name, "--help").out)
        assert not re.findall(r"picture|folder|false alarm|\bhits?\b|the truth", help_text)


def test_help_does_not_import_numpy():
    script = (
        "import sys; from datasets_toolkit.cli.main import dtk\n"
        f"for name in {COMMAND_NAMES}: dtk([name, '--help'], standalone_mode=False)\n"
        "sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (options.TASKS, GEOMETRIES),
        (edits.SHAPES, [geometry.shapes_option for geometry in GEOMETRIES.values()]),
        (options.PROTOCOLS, PROTOCOLS),
        (options.BOX_FORMATS, get_args(BoxFormat)),
        (options.PIXEL_CONVENTIONS, get_args(PixelConvention)),
        (edits.COPY_MODES, get_args(CopyMode)),
        (edits.CROWD_POLICIES, get_args(CrowdPolicy)),
        (edits.LAYOUTS, get_args(Layout)),
    ],
)
def test_choices_equal_those_of_the_library(actual, expected):
    assert set(actual) == set(expected)
