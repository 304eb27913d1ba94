"""Exports to an empty file and to standard output."""

import pytest

from tests.support import EXAMPLE

COMMANDS = [
    ("stats", EXAMPLE / "instances.json"),
    ("eval", EXAMPLE / "instances.json", EXAMPLE / "detections.json"),
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("option", "name"), [("--markdown", "summary_1"), ("--csv", "table.csv")])
def test_empty_file_and_stdout_receive_the_export(cli, tmp_path, command, option, name):
    cli(*command, option, tmp_path / f"new_{name}")
    expected = (tmp_path / f"new_{name}").read_text()
    (tmp_path / name).touch()
    assert cli(*command, option, tmp_path / name).status == 0
    assert (tmp_path / name).read_text() == expected
    assert "[output-exists]" in cli(*command, option, tmp_path / name).err
    assert cli(*command, option, "-").out == expected


@pytest.mark.parametrize(
    "options", [("--plots", "-"), ("--markdown", "-", "--json"), ("--markdown", "-", "--csv", "-")]
)
def test_stdout_takes_one_text_output(cli, options):
    result = cli(*COMMANDS[0], *options)
    assert (result.status, "[bad-output]" in result.err) == (2, True)
