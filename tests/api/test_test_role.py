"""A source that only its path marks as test data keeps that role through every conversion."""

import json
from dataclasses import replace

import pytest
import yaml

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS

COCO_DOCUMENT = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 8, "height": 8}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}],
    "categories": [{"id": 1, "name": "fox"}],
}
OUTPUTS = [*(("first", name) for name in WRITTEN_FORMATS), ("first.json", "coco")]


@pytest.fixture
def directory(tmp_path_factory):
    """Unlike `tmp_path`, its name does not contain "test"."""
    return tmp_path_factory.mktemp("conversion")


def write_source(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(COCO_DOCUMENT))
    return path


@pytest.mark.parametrize("source_name", ["instances_test.json", "rf/test/_annotations.coco.json"])
@pytest.mark.parametrize(("output_name", "format_name"), OUTPUTS)
def test_second_conversion_keeps_test_images_out_of_train(
    source_name, output_name, format_name, directory
):
    source_path = write_source(directory / source_name)
    dtk.convert(source_path, directory / output_name, format_name)
    assert list(dtk.load(directory / output_name).splits) == ["test"]
    dtk.convert(directory / output_name, directory / "second", "yolo")
    config = yaml.safe_load((directory / "second/data.yaml").read_text())
    assert [key for key in ("train", "val", "test") if config.get(key)] == ["test"]


@pytest.mark.parametrize("source_name", ["instances_train.json", "instances_val.json", "all.json"])
def test_other_roles_add_no_split(source_name, directory):
    dtk.save(write_source(directory / source_name), directory / "first.json")
    assert not dtk.load(directory / "first.json").splits


def test_existing_splits_take_precedence_over_the_path(directory):
    dataset = dtk.load(write_source(directory / "instances_test.json"))
    dtk.save(replace(dataset, splits={"train": [0]}), directory / "first.json")
    assert list(dtk.load(directory / "first.json").splits) == ["train"]
