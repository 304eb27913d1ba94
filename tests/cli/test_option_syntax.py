"""The command names options where the library names keyword arguments."""

import pytest

import datasets_toolkit as dtk
from datasets_toolkit import report
from datasets_toolkit.schema.problems import use_command_syntax
from tests.report.coco_files import write_coco_files
from tests.support import EXAMPLE, capture_error, write_tree


def assert_names_only(text, expected, unexpected):
    assert expected in text
    assert unexpected not in text


def test_error_names_the_option_in_text_and_json(cli, tmp_path):
    source, out = EXAMPLE / "VOC2007", write_tree(tmp_path, {"out.json": "{}"}) / "out.json"
    assert_names_only(cli("convert", source, out).err, "--force", "force=True")
    hint = cli("convert", source, out, "--json").json["problems"][0]["hint"]
    assert_names_only(hint, "--force", "force=True")
    assert not use_command_syntax.get()
    assert_names_only(str(capture_error(dtk.convert, source, out)), "force=True", "--force")


def test_html_report_names_the_option_of_its_interface(cli, tmp_path):
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, [0, 0, 5, 5])])
    cli("report", *paths, "--out", command_path := tmp_path / "command.html")
    dtk.write_report(*paths, out=(library_path := tmp_path / "library.html"))
    assert_names_only(command_path.read_text("utf-8"), "--images-dir", "images_dir=")
    assert_names_only(library_path.read_text("utf-8"), "images_dir=", "--images-dir")


@pytest.fixture
def unsized_dataset(tmp_path):
    files = {"classes.txt": "cat", "a.txt": "0 .5 .5 .2 .2\n"}
    return write_tree(tmp_path / "labels", files)


def test_markdown_names_the_option_of_its_interface(cli, tmp_path, unsized_dataset):
    cli("stats", unsized_dataset, "--markdown", path := tmp_path / "stats.md")
    assert_names_only(path.read_text("utf-8"), "--sizes-from", "sizes_from")
    assert_names_only(report.to_markdown(dtk.stats(unsized_dataset)), "sizes_from=", "--sizes-from")
