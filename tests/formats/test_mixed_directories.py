"""Directories that hold more than one dataset, or detections beside the ground truth."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.support import (
    build_dataset,
    count_codes,
    expect_error,
    get_problem,
    replace_columns,
    write_tree,
)

BOXES = [[10, 10, 20, 20], [50, 40, 30, 30]]
TRUTH = build_dataset(BOXES, ["a.jpg", "b.jpg"], image=[0, 1])
# The first is exact, and the second misses its object: AP at IoU 0.5 covers recall 0 to 0.5.
PREDICTIONS = replace_columns(
    TRUTH, "objects", box=np.array([BOXES[0], [150, 5, 9, 9]], float), score=np.array([0.9, 0.8])
)
EXPECTED_AP50 = 51 / 101
OUTPUT_NAMES = {"coco": "%s.json", "voc": "%s", "labelme": "%s", "cvat": "%s.xml"}


def write_flat(dataset, path, format_name):
    """Write only the label files, with no layout that marks the format."""
    staged_path = path.parent.parent / f"staged-{path.name}"
    dtk.save(dataset, staged_path, format_name)
    path.parent.mkdir(exist_ok=True)
    if staged_path.is_file():
        return shutil.copy(staged_path, path)
    path.mkdir()
    for file in (*staged_path.rglob("*.xml"), *staged_path.rglob("*.json")):
        shutil.copy(file, path)
    return path


@pytest.mark.parametrize("detection_format", OUTPUT_NAMES)
@pytest.mark.parametrize("truth_format", OUTPUT_NAMES)
def test_detections_inside_the_truth_are_not_truth(tmp_path, truth_format, detection_format):
    root = tmp_path / "set"
    write_flat(TRUTH, root / (OUTPUT_NAMES[truth_format] % "labels"), truth_format)
    path = write_flat(
        PREDICTIONS, root / (OUTPUT_NAMES[detection_format] % "run"), detection_format
    )
    metrics = dtk.evaluate(root, path, protocol="coco").metrics
    assert metrics["AP50"] == pytest.approx(EXPECTED_AP50)
    if truth_format == detection_format:
        with expect_error(dtk.UsageError, "ambiguous-format"):
            dtk.load(root)
    else:
        assert dtk.load(root).objects.box.tolist() == BOXES


def test_equally_likely_formats_must_agree(tmp_path):
    root = tmp_path / "set"
    write_flat(TRUTH, root / "xml", "voc")
    write_flat(TRUTH, root / "same.json", "coco")
    assert count_codes(dtk.load(root).problems)["other-formats"] == 2
    moved = replace_columns(TRUTH, "objects", box=TRUTH.objects.box + 5)
    dtk.save(moved, root / "same.json", force=True)
    with expect_error(dtk.UsageError, "ambiguous-format", "coco", "voc"):
        dtk.load(root)


def test_image_list_with_any_name_is_reported(tmp_path):
    root = write_flat(TRUTH, tmp_path / "set" / "labels", "labelme")
    write_tree(root, {"holdout.txt": "a.jpg\n", "notes.txt": "Labelled in May.\n"})
    problem = get_problem(dtk.load(root).problems, "not-read")
    assert [location.file for location in problem.places] == [f"{root}/holdout.txt"]


@pytest.fixture
def same_names():
    splits = {"train": [0], "test": [1]}
    dataset = build_dataset(BOXES, ["a.jpg", "a.jpg"], image=[0, 1], splits=splits)
    return replace_columns(dataset, "images", width=np.array([200, 300]))


def test_image_file_of_one_split_is_not_given_to_another(tmp_path, same_names):
    dtk.save(same_names, tmp_path / "coco", "coco")
    write_tree(tmp_path, {"photos/test/a.jpg": (300, 100)})
    dataset = dtk.load(tmp_path / "coco", images_dir=tmp_path / "photos" / "test")
    has_file = dataset.images.has_image_file
    assert {name: has_file[rows].tolist() for name, rows in dataset.splits.items()} == {
        "train": [False],
        "test": [True],
    }


@pytest.mark.parametrize("split", [None, "test"])
def test_sizes_from_tells_equal_names_apart_by_split(tmp_path, same_names, split):
    dtk.save(same_names, tmp_path / "yolo", "yolo")
    assert (tmp_path / "yolo" / "labels" / "test" / "a.txt").exists()
    dataset = dtk.load(tmp_path / "yolo", split=split, sizes_from=same_names).only_split("test")
    assert dataset.images.width.tolist() == [300]
    assert dataset.objects.box.round(6).tolist() == [BOXES[1]]


def test_cvats_default_subset_is_training_data(tmp_path):
    dtk.save(replace(TRUTH, splits={"default": np.arange(2)}), tmp_path / "yolo", "yolo")
    assert "train: images/default" in (tmp_path / "yolo" / "data.yaml").read_text()


@pytest.mark.parametrize("copy_name", ["copy.json", "copy.parquet"])
def test_copy_of_voc_gives_the_devkits_score(tmp_path, copy_name):
    corners = "<xmin>0</xmin><ymin>0</ymin><xmax>3</xmax><ymax>3</ymax>"
    size = "<size><width>9</width><height>9</height></size>"
    cat = f"<object><name>cat</name><bndbox>{corners}</bndbox></object>"
    xml = f"<annotation>{size}{cat}</annotation>"
    write_tree(tmp_path, {"voc/a.xml": xml, "out/comp4_det_test_cat.txt": "a 0.9 0 0 3 3\n"})
    dtk.convert(tmp_path / "voc", tmp_path / copy_name)
    for truth in ("voc", copy_name):  # Equal numbers have an IoU of 1 in the devkit.
        result = dtk.evaluate(tmp_path / truth, tmp_path / "out", protocol="voc2012", iou=0.9)
        assert result.metrics["AP"] == 1


def test_unlabelled_coco_test_split_passes_strict(tmp_path):
    dtk.save(replace(TRUTH, splits={"train": np.arange(2)}), tmp_path / "coco", "coco")
    image_info = '{"images": [{"id": 9, "file_name": "c.jpg"}], "categories": []}'
    write_tree(tmp_path, {"coco/annotations/image_info_test.json": image_info})
    conversion = dtk.convert(tmp_path / "coco", tmp_path / "out.json", split="train", strict=True)
    assert len(conversion.dataset.images) == 2


def test_directory_in_an_unsupported_format_names_its_files(tmp_path):
    write_tree(tmp_path, {"export.json": '[{"image": "a.jpg", "annotations": [{"label": "x"}]}]'})
    with expect_error(dtk.DataError, "nothing-readable", "export.json"):
        dtk.load(tmp_path)
