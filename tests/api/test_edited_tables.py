"""Preloaded and edited tables give the same metrics as their files."""

from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import build_one_image_case, run_pycocotools, write_inputs
from tests.support import expect_error

OBJECTS = [([10, 10, 50, 50], {}), ([200, 10, 50, 50], {})]
DETECTIONS = [
    ([400, 400, 50, 50], 1),
    ([10, 10, 50, 50], 3),
    ([300, 300, 9, 9], 2),
    (OBJECTS[1][0], 4),
]


@pytest.fixture
def loaded_inputs(tmp_path):
    paths = write_inputs(tmp_path, *build_one_image_case(OBJECTS, DETECTIONS))
    truth = dtk.load(paths[0])
    return truth, dtk.load_detections(paths[1], truth)


@pytest.mark.parametrize(
    ("name", "convert_column"),
    [
        ("score", np.float32),
        ("score", np.float16),
        ("score", np.int64),
        ("box", np.float32),
        ("box", np.int64),
        ("box", np.asfortranarray),
        ("category", np.int64),
        ("image", lambda column: column.repeat(2)[::2]),
    ],
)
def test_columns_of_any_dtype_and_memory_layout_are_accepted(loaded_inputs, name, convert_column):
    truth, detections = loaded_inputs
    detections = detections.with_columns(**{name: convert_column(getattr(detections, name))})
    if name != "score":
        objects = truth.objects.with_columns(**{name: convert_column(getattr(truth.objects, name))})
        truth = replace(truth, objects=objects)
    result = dtk.evaluate(truth, detections)
    assert result.metrics["AP"] == pytest.approx(
        run_pycocotools(*build_one_image_case(OBJECTS, DETECTIONS)).stats[0]
    )
    assert result.ranks("cat").score.tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize("name", ["box", "score"])
def test_non_finite_value_is_rejected(loaded_inputs, name):
    truth, detections = loaded_inputs
    column = getattr(detections, name).copy()
    column[2] = np.nan
    with expect_error(dtk.DataError, "not-finite", f"detections.{name}", "row 2"):
        dtk.evaluate(truth, detections.with_columns(**{name: column}))


@pytest.fixture
def yolo_paths(tmp_path):
    """Exact detections on two images without image files, and COCO files with their sizes."""
    for directory_name, score_suffix in (("labels", ""), ("predictions", " 0.9")):
        (tmp_path / directory_name).mkdir()
        for name in "ab":
            (tmp_path / directory_name / f"{name}.txt").write_text(
                f"0 0.5 0.5 0.2 0.2{score_suffix}\n"
            )
    (tmp_path / "labels" / "classes.txt").write_text("cat\n")
    first = build_one_image_case(OBJECTS, [])[0]
    second = {"id": 2, "file_name": "b.jpg", "width": 300, "height": 200}
    sizes = write_inputs(tmp_path, first, first | {"images": [*first["images"], second]})
    return tmp_path / "labels", tmp_path / "predictions", *sizes


@pytest.mark.parametrize("has_some_sizes", [False, True])
def test_detections_are_rescaled_when_truth_gets_image_sizes(yolo_paths, has_some_sizes):
    labels, predictions, one_size, all_sizes = yolo_paths
    truth = dtk.load(labels, sizes_from=one_size if has_some_sizes else None)
    detections = dtk.load_detections(predictions, truth)
    assert dtk.evaluate(truth, detections, sizes_from=all_sizes).metrics["AP"] == pytest.approx(1)


def test_pixel_detections_require_sizes_for_normalised_truth(yolo_paths):
    labels, predictions, _, all_sizes = yolo_paths
    detections = dtk.load_detections(predictions, dtk.load(labels, sizes_from=all_sizes))
    with expect_error(dtk.UsageError, "unknown-size"):
        dtk.evaluate(labels, detections)
