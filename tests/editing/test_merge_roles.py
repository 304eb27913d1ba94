"""In a merge, a source without splits keeps the role that its path names."""

import json
from dataclasses import replace

import pytest
import yaml

import datasets_toolkit as dtk
from tests.support import build_dataset, count_codes, get_split_image_names, write_tree

BOX = [10, 10, 20, 20]


def build_source(source, image_name, splits=None):
    """Build a dataset of one image, as if it had been loaded from the path `source`."""
    return replace(build_dataset([BOX], [f"{image_name}.jpg"], splits=splits), source=source)


def encode_coco(image_name):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": f"{image_name}.jpg", "width": 200, "height": 100}],
            "categories": [{"id": 1, "name": "cat"}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": BOX}],
        }
    )


@pytest.mark.parametrize(
    ("first_path", "second_path", "expected_splits"),
    [
        ("export/train", "export/test", {"train": ["a"], "test": ["b"]}),
        ("instances_train.json", "instances_val2017.json", {"train": ["a"], "val": ["b"]}),
        ("day/test", "night/test", {"test": ["a", "b"]}),
        ("day.json", "instances_test.json", {"test": ["b"]}),
        ("day.json", "instances_val.json", {"val": ["b"]}),
        ("day/train", "night/train", {}),
        ("day.json", "instances_train.json", {}),
        ("day.json", "night.json", {}),
    ],
)
def test_path_roles_become_splits_if_they_differ_or_include_test(
    first_path, second_path, expected_splits
):
    merged = dtk.merge(build_source(first_path, "a"), build_source(second_path, "b"))
    assert get_split_image_names(merged) == expected_splits
    assigned_count = sum(map(len, expected_splits.values()))
    assert count_codes(merged.problems, "info").get("split-renamed", 0) == assigned_count
    assert count_codes(merged.problems).get("no-split", 0) == (assigned_count == 1)


def test_path_role_joins_the_split_of_another_source():
    merged = dtk.merge(build_source("coco", "a", {"valid": [0]}), build_source("export/val", "b"))
    assert get_split_image_names(merged) == {"val": ["a", "b"]}
    assert "no-split" not in count_codes(merged.problems)


def test_declared_splits_take_precedence_over_the_path():
    merged = dtk.merge(build_source("test", "a", {"train": [0]}), build_source("train", "b"))
    assert get_split_image_names(merged) == {"train": ["a", "b"]}


@pytest.mark.parametrize(
    ("file_pattern", "source_pattern"),
    [("{}/_annotations.coco.json", "{}"), ("instances_{}.json", "instances_{}.json")],
)
def test_test_images_are_not_written_under_yolo_train(tmp_path, file_pattern, source_pattern):
    image_names = {"train": "a", "test": "b"}
    files = {file_pattern.format(role): encode_coco(name) for role, name in image_names.items()}
    export_directory = write_tree(tmp_path / "export", files)
    merged = dtk.merge([export_directory / source_pattern.format(role) for role in image_names])
    output_directory = tmp_path / "merged"
    dtk.save(merged, output_directory, "yolo")
    config = yaml.safe_load((output_directory / "data.yaml").read_text())
    for role, image_name in image_names.items():
        label_directory = output_directory / config[role].replace("images", "labels")
        assert [path.stem for path in label_directory.iterdir()] == [image_name]
