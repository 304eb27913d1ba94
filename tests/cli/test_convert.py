import base64
import json
import os

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_object_column
from tests.support import EXAMPLE, build_dataset, replace_columns, write_tree

VOC = EXAMPLE / "VOC2007"


def test_prints_summary_and_losses(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("convert", VOC, "out", "--to", "yolo")
    assert result.out.splitlines() == [
        "Wrote out (voc to yolo)",
        "Images: 12   Objects: 36   Classes: 3",
        "Splits: test 12",
        "Some data was lost or changed.",
    ]
    assert result.err.split()[:2] == ["warning", "[flag-dropped]:"]
    assert "Nothing was lost." in cli("convert", VOC, "out.json").out


def test_overwriting_requires_force(tmp_path, cli):
    out = write_tree(tmp_path, {"out.json": "existing"}) / "out.json"
    result = cli("convert", VOC, out)
    assert (result.status, out.read_text()) == (2, "existing") and "[output-exists]" in result.err
    assert cli("convert", VOC, out, "--force", "--json").json["lossless"]
    assert len(json.loads(out.read_text())["images"]) == 12


@pytest.mark.parametrize("copy_mode", ["copy", "link"])
@pytest.mark.parametrize("format_name", ["yolo", "voc", "coco", "labelme", "cvat", "openimages"])
def test_embedded_labelme_images_are_unpacked(tmp_path, cli, format_name, copy_mode):
    image_bytes = (write_tree(tmp_path / "images", {"a.png": (20, 10)}) / "a.png").read_bytes()
    shapes = [{"label": "cat", "shape_type": "rectangle", "points": [[1, 2], [5, 6]]}]
    fields = {"shapes": shapes, "imageWidth": 20, "imageHeight": 10}
    embedded = {"a": base64.b64encode(image_bytes).decode(), "broken": "AAAA"}
    files = {
        f"{stem}.json": json.dumps(fields | {"imagePath": f"{stem}.png", "imageData": text})
        for stem, text in embedded.items()
    }
    source, out = write_tree(tmp_path / "in", files), tmp_path / "out"
    result = cli("convert", source, out, "--to", format_name, "--images", copy_mode, "--json")
    counts = {problem["code"]: problem["count"] for problem in result.json["problems"]}
    assert counts["missing-image"] == 1
    assert ("private-dropped" in counts) == (format_name != "labelme")
    with open(dtk.load(out).images.picture[0], "rb") as image_file:
        assert image_file.read() == image_bytes
    assert sorted(os.listdir(tmp_path)) == ["images", "in", "out"]


def test_a_skipped_record_is_a_loss(tmp_path, cli):
    rows = "0 .5 .5 .2 .2\n0 .5 .5 oops .2\n"
    source = write_tree(tmp_path / "in", {"classes.txt": "cat", "a.txt": rows, "a.jpg": (20, 10)})
    command = "convert", source, tmp_path / "out.json", "--skip-invalid"
    assert (cli(*command, "--strict").status, os.listdir(tmp_path)) == (1, ["in"])
    assert "Some data was lost" in cli(*command).out


@pytest.mark.parametrize("options", [(), ("--strict",)])
@pytest.mark.parametrize("command", ["convert", "filter", "split"])
def test_many_losses_fit_one_screen_with_training_losses_first(tmp_path, cli, command, options):
    dataset = dtk.load(VOC)
    extra = make_object_column([{f"key{number}": 1 for number in range(25)}] * len(dataset.images))
    dtk.save(replace_columns(dataset, "images", extra=extra), source := tmp_path / "in.json")
    result = cli(command, source, tmp_path / "out", "--to", "yolo", *options)
    assert len((result.out + result.err).splitlines()) <= 30
    assert result.err.index("[flag-dropped]") < result.err.index("field-dropped (")
    assert "key0" in result.err


@pytest.mark.parametrize("command", ["convert", "filter", "merge", "split"])
def test_an_unread_label_file_is_a_loss(tmp_path, cli, command):
    dtk.save(VOC, source := tmp_path / "in", "voc")
    dtk.save(VOC, source / "other.json")
    arguments = command, *[source] * (1 + (command == "merge")), tmp_path / "out.json"
    assert cli(*arguments, "--strict").status == 1
    result = cli(*arguments)
    assert "other.json" in result.err and "Nothing was lost" not in result.out
    assert not cli(*arguments, "--force", "--json").json["lossless"]


def test_omitted_private_data_is_not_called_nothing(tmp_path, cli):
    dtk.save(
        build_dataset([[1, 1, 5, 5]], ["/data/a.jpg"]), tmp_path / "in.json", keep_private=True
    )
    result = cli("convert", tmp_path / "in.json", tmp_path / "out.parquet", "--strict")
    assert (result.status, result.out.splitlines()[-1]) == (0, "Only private data was omitted.")


def test_class_name_with_a_joiner_prints_as_text(tmp_path, cli):
    name = "\u0645\u06cc\u200c\u0634"
    dtk.save(build_dataset([[1, 1, 5, 5]], classes=["cat", name]), tmp_path / "in.json")
    assert name in cli("check", tmp_path / "in.json").out
