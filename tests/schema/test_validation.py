"""Datasets built or edited in Python are validated by every public function."""

from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.schema import (
    Detections,
    Labels,
    Masks,
    Ragged,
    make_object_column,
    validation,
)
from datasets_toolkit.schema.validation import validate_dataset, validate_detections
from tests.support import build_two_image_dataset, expect_error, replace_columns

NAN_BOXES = np.array([[1, 2, 10, 20], [3, np.nan, 30, 40]])
NAN_POLYGON = Masks.from_segmentations([[[0, 0, 5, 0, 5, 5]] * 2, [[0, 0, np.nan, 0, 5, 5]]])


def build_detections(dataset, **columns):
    columns = {**dataset.objects.get_columns(), "score": np.array([0.9, 0.8]), **columns}
    return Detections(**columns, images=dataset.images, categories=dataset.categories)


@pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
def test_save_rejects_nan_box(tmp_path, format_name):
    dataset = replace_columns(build_two_image_dataset(), "objects", box=NAN_BOXES)
    with expect_error(dtk.DataError, "not-finite", "objects.box", "row 1", "[3.0, nan"):
        dtk.save(dataset, tmp_path / "output", format_name, strict=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "call",
    [
        dtk.stats,
        dtk.filter,
        dtk.split,
        dtk.Evaluator,
        lambda dataset: dtk.merge(build_two_image_dataset(), dataset),
        lambda dataset: dtk.stats(build_two_image_dataset(), sizes_from=dataset),
        lambda dataset: dtk.evaluate(
            dataset, build_detections(build_two_image_dataset()), split="val"
        ),
    ],
)
def test_public_functions_reject_nan_box(call):
    with expect_error(dtk.DataError, "not-finite", "objects.box"):
        call(replace_columns(build_two_image_dataset(), "objects", box=NAN_BOXES))


def test_check_reports_nan_box():
    result = dtk.check(replace_columns(build_two_image_dataset(), "objects", box=NAN_BOXES))
    assert (result.ok, [problem.code for problem in result.problems]) == (False, ["not-finite"])


@pytest.mark.parametrize(
    ("label", "column", "code", "expected_text"),
    [
        ("objects.image", [0, 2], "unknown-image", "row 1: 2"),
        ("objects.category", [-1, 0], "unknown-category", "row 0: -1"),
        ("objects.image", [0, 2**32], "malformed", "row 1: 4294967296"),
        ("objects.category", [0, 0.5], "malformed", "row 1: 0.5"),
        ("objects.box", np.ones((2, 3)), "malformed", "(2, 3)"),
        ("objects.box", [[1, 2, 3, 4], [1]], "malformed", "objects.box"),
        ("objects.box", [list("1234")] * 2, "malformed", "<U1"),
        ("objects.box", None, "missing-field", "None"),
        ("objects.score", [np.nan, np.inf], "not-finite", "row 1: inf"),
        ("objects.crowd", [0, 2], "malformed", "row 1: 2"),
        ("objects.extra", [None, "text"], "malformed", "row 1: 'text'"),
        ("objects.mask", NAN_POLYGON, "not-finite", "row 1: nan"),
        ("objects.mask", [None, None], "malformed", "list"),
        ("objects.keypoints", Ragged.from_lists([[], [1, 2]]), "malformed", "row 1: 2"),
        ("objects.keypoints", Ragged(np.ones(3), np.array([0, 3, 6])), "malformed", "offsets"),
        ("images.width", [64, -1], "malformed", "row 1: -1"),
        ("images.file_name", ["a.jpg", None], "malformed", "row 1: None"),
        ("categories.name", ["cat", 7], "malformed", "row 1: 7"),
    ],
)
def test_error_names_table_column_and_row(label, column, code, expected_text):
    table_name, column_name = label.split(".")
    with pytest.raises(dtk.DataError) as error:
        validate_dataset(
            replace_columns(build_two_image_dataset(), table_name, **{column_name: column})
        )
    assert [(problem.code, problem.count) for problem in error.value.problems] == [(code, 1)]
    assert label in str(error.value)
    assert expected_text in str(error.value)


@pytest.mark.parametrize(
    ("attributes", "code", "values"),
    [
        ({"images": [{"file_name": "a.jpg"}]}, "malformed", ["images", "Images", "list"]),
        ({"objects": {"box": []}}, "malformed", ["objects", "Objects", "dict"]),
        ({"splits": {"train": [0, 2]}}, "unknown-image", ["splits['train']", "row 1: 2"]),
        ({"splits": {"train": [True, False]}}, "malformed", ["splits['train']", "bool"]),
        (
            {"labels": Labels(image=[5], category=[0], status=[1])},
            "unknown-image",
            ["labels.image", "row 0: 5"],
        ),
    ],
)
def test_invalid_tables_and_splits_are_rejected(attributes, code, values):
    with expect_error(dtk.DataError, code, *values):
        dtk.stats(replace(build_two_image_dataset(), **attributes))


def test_lists_and_other_dtypes_are_cast(tmp_path):
    expected = build_two_image_dataset()
    dataset = replace_columns(expected, "objects", image=[0, 1], box=expected.objects.box.tolist())
    dataset = replace_columns(dataset, "images", width=[64.0, 64.0], id=np.array([7, 8], np.uint8))
    dataset = replace_columns(
        dataset, "categories", name=make_object_column(np.array(["cat", "dog"]))
    )
    dtk.save(replace(dataset, splits={"train": [0, 1]}), tmp_path / "output.json", strict=True)
    actual = dtk.load(tmp_path / "output.json")
    assert actual.objects.box.tolist() == expected.objects.box.tolist()
    assert (actual.images.width.tolist(), actual.images.id.tolist()) == ([64, 64], [7, 8])
    assert actual.categories.name.tolist() == ["cat", "dog"]


def test_valid_inputs_are_not_copied():
    dataset = build_two_image_dataset()
    detections = build_detections(dataset)
    assert validate_dataset(dataset) is dataset
    assert validate_detections(detections) is detections


def test_detection_index_out_of_range_is_rejected():
    dataset = replace(build_two_image_dataset(), splits={})
    with expect_error(dtk.DataError, "unknown-category", "detections.category", "row 1: 9"):
        dtk.evaluate(dataset, build_detections(dataset, category=[0, 9]))


def test_only_edited_tables_of_a_loaded_dataset_are_validated(tmp_path, monkeypatch):
    dtk.save(build_two_image_dataset(), tmp_path / "input.json")
    dataset, labels = dtk.load(tmp_path / "input.json"), []

    def record_label(column, field, label):
        labels.append(label)
        return column

    monkeypatch.setattr(validation, "_validate_column", record_label)
    validate_dataset(replace_columns(dataset, "objects", box=dataset.objects.box * 2))
    assert {label.partition(".")[0] for label in labels} == {"objects"}
