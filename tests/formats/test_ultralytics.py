"""Ultralytics' predictions.json, whose ids are image file stems and class numbers."""

import json
from dataclasses import replace

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_id_column
from tests.support import build_dataset, count_codes, expect_error


def load_predictions(path, truth, pairs, has_file_name=True, **options):
    """Write a record for each `(stem, category_id)` as Ultralytics does, and load the file.

    Returns:
        Each detection's image name and class name, and the problems.
    """
    records = [
        {
            "image_id": int(stem) if stem.isnumeric() else stem,
            **({"file_name": f"{stem}.jpg"} if has_file_name else {}),
            "category_id": category_id,
            "bbox": [1.0, 2.0, 3.0, 4.0],
            "score": 0.5,
        }
        for stem, category_id in pairs
    ]
    path.write_text(json.dumps(records))
    detections = dtk.load_detections(path, truth, **options)
    columns = truth.images.names[detections.image], detections.categories.name[detections.category]
    return list(zip(*columns, strict=True)), detections.problems


def build_truth(image_ids, category_ids):
    """Build a dataset from dicts of the id of each image name and of each class name."""
    dataset = build_dataset([], [f"{name}.jpg" for name in image_ids], classes=list(category_ids))
    return replace(
        dataset,
        images=dataset.images.with_columns(id=make_id_column([*image_ids.values()])),
        categories=dataset.categories.with_columns(id=make_id_column([*category_ids.values()])),
        declares_classes=True,
    )


# Read as COCO ids, each number would give the wrong image and the wrong class.
TRUTH = build_truth({"007": 1, "b, é.1": 7}, {"cat": 2, "dog": 1})
EXPECTED = [("007", "cat"), ("b, é.1", "dog")]


@pytest.mark.parametrize("name", ["predictions.json", "epoch10.json"])
@pytest.mark.parametrize("step", [1, -1])
def test_newer_file_is_detected_by_content_and_is_one_based(name, step, tmp_path):
    pairs = [("007", 1), ("b, é.1", 2)][::step]
    assert load_predictions(tmp_path / name, TRUTH, pairs)[0] == EXPECTED[::step]


def test_names_option_gives_the_models_class_order(tmp_path):
    pairs = [("007", 2), ("b, é.1", 1)]
    assert load_predictions(tmp_path / "a.json", TRUTH, pairs, names=["dog", "cat"])[0] == EXPECTED


@pytest.mark.parametrize(("first_id", "warnings"), [(0, {}), (1, {"class-numbering": 1})])
def test_older_file_is_read_with_the_format_option(tmp_path, first_id, warnings):
    pairs = [("007", first_id), ("b, é.1", first_id + 1)]
    actual, problems = load_predictions(
        tmp_path / "a.json", TRUTH, pairs, has_file_name=False, format="ultralytics"
    )
    assert (actual, count_codes(problems, "warning")) == (EXPECTED, warnings)


def test_category_ids_on_coco_images_are_coco_ids(tmp_path):
    stem = "000000000139"
    truth = build_truth({stem: 139}, {"stop sign": 13, "toothbrush": 90})
    actual, _ = load_predictions(tmp_path / "a.json", truth, [(stem, 13), (stem, 90)])
    assert actual == [(stem, "stop sign"), (stem, "toothbrush")]
    with expect_error(dtk.UsageError, "class-numbering", "format"):
        load_predictions(tmp_path / "a.json", truth, [(stem, 13)])
