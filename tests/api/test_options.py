"""Each option either has its effect or is reported, and no input is ever replaced."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import datasets_toolkit as dtk
from tests.support import EXAMPLE, EXIF_ORIENTATION, expect_error

TRUTH, DETECTIONS = EXAMPLE / "instances.json", EXAMPLE / "detections.json"
VOC = EXAMPLE / "VOC2007"
CLASSES = ["circle", "square", "triangle"]


@pytest.fixture
def names_path(tmp_path):
    (path := tmp_path / "names.txt").write_text("\n".join(CLASSES))
    return path


def list_unused_options(result):
    problems = [problem for problem in result.problems if problem.code == "option-unused"]
    assert all(problem.severity == "warning" for problem in problems)
    return [re.search(r"--[\w-]+", problem.command_text.message)[0] for problem in problems]


@pytest.mark.parametrize("box_format", ["xyxy", "cxcywh"])
def test_det_boxes_applies_to_coco_results(box_format, tmp_path):
    results = json.loads(DETECTIONS.read_text())
    for detection in results:
        x, y, w, h = detection["bbox"]
        detection["bbox"] = (
            [x, y, x + w, y + h] if box_format == "xyxy" else [x + w / 2, y + h / 2, w, h]
        )
    (path := tmp_path / "results.json").write_text(json.dumps(results))
    evaluation = dtk.evaluate(TRUTH, path, det_boxes=box_format)
    assert evaluation.metrics["AP"] == pytest.approx(dtk.evaluate(TRUTH, DETECTIONS).metrics["AP"])
    assert list_unused_options(evaluation) == []


@pytest.mark.parametrize(
    ("format_name", "expected"),
    [
        ("coco", ["--boxes", "--pixels", "--names"]),
        ("parquet", ["--boxes", "--pixels", "--names"]),
        ("cvat", ["--boxes"]),
        ("voc", ["--boxes"]),
        ("labelme", ["--boxes"]),
        ("yolo", ["--pixels"]),
    ],
)
def test_option_unused_by_format_is_reported(format_name, expected, names_path, tmp_path):
    dtk.save(TRUTH, tmp_path / "out", format_name)
    assert list_unused_options(dtk.load(tmp_path / "out")) == []
    options = {"boxes": "cxcywh", "pixels": "zero-based", "names": names_path}
    assert list_unused_options(dtk.load(tmp_path / "out", **options)) == expected


def test_option_unused_by_detections_is_reported(names_path):
    options = {"det_boxes": "xywh", "det_pixels": "one-based", "det_names": names_path}
    by_name = dtk.evaluate(VOC, EXAMPLE / "results", **options)
    assert list_unused_options(by_name) == ["--det-boxes", "--det-names"]
    by_number = dtk.evaluate(TRUTH, DETECTIONS, **options | {"det_names": ["none", *CLASSES]})
    assert list_unused_options(by_number) == ["--det-pixels"]
    preloaded_result = dtk.evaluate(TRUTH, dtk.load_detections(DETECTIONS, TRUTH), **options)
    assert list_unused_options(preloaded_result) == ["--det-boxes", "--det-pixels", "--det-names"]


def test_options_used_by_run_are_not_reported():
    empty_prediction = {"boxes": [], "labels": [], "scores": []}
    result = dtk.run(VOC, lambda _: empty_prediction, det_names=CLASSES, det_boxes="xywh")
    assert list_unused_options(result) == []


@pytest.mark.parametrize("command", ["report", "draw"])
@pytest.mark.parametrize("option", ["--names", "--det-names"])
def test_force_does_not_overwrite_class_list(command, option, names_path, cli):
    invocation = cli(
        command, VOC, EXAMPLE / "results", option, names_path, "--out", names_path, "--force"
    )
    assert (invocation.status, "output-is-source" in invocation.err) == (2, True)
    assert names_path.read_text().split() == CLASSES


@pytest.mark.parametrize("file_name", ["hierarchy.json", "class-descriptions.csv"])
@pytest.mark.parametrize("command", [("convert", "--to", "coco"), ("stats", "--markdown")])
def test_force_does_not_overwrite_open_images_auxiliary_files(file_name, command, tmp_path, cli):
    files = {
        "hierarchy.json": '{"LabelName": "/m/0", "Subcategory": [{"LabelName": "/m/1"}]}',
        "class-descriptions.csv": "/m/1,Cat\n",
        "test-annotations-bbox.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/1,0,1,0,1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    invocation = cli(command[0], tmp_path, *command[1:], tmp_path / file_name, "--force")
    assert (invocation.status, "output-is-source" in invocation.err) == (2, True)
    assert (tmp_path / file_name).read_text() == files[file_name]


@pytest.mark.parametrize(
    "arguments",
    [("eval", TRUTH), ("eval", TRUTH, DETECTIONS, "--task", "x"), ("stats", "--x"), ("x",), ()],
)
def test_invalid_arguments_give_json_document(arguments, cli):
    invocation = cli(*arguments, "--json")
    assert (invocation.status, [problem["code"] for problem in invocation.json["problems"]]) == (
        2,
        ["bad-option"],
    )
    assert cli(*arguments).out == ""


def test_save_accepts_path_and_rejects_other_types(tmp_path):
    dtk.save(TRUTH, tmp_path / "out.json")
    actual, expected = (json.loads(path.read_text()) for path in (tmp_path / "out.json", TRUTH))
    assert len(actual["annotations"]) == len(expected["annotations"])
    with pytest.raises(TypeError, match=r"Dataset.*Detections"):
        dtk.save(dtk.load_detections(DETECTIONS, TRUTH), tmp_path / "other.json")


def test_blank_canvas_of_unknown_size_raises_data_error(tmp_path):
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    with expect_error(dtk.DataError, "not-drawn"):
        dtk.draw(tmp_path, blank=True)[0]


def test_detector_receives_16_bit_image_rescaled_and_oriented(tmp_path):
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 3  # Rotated by 180 degrees.
    Image.fromarray(np.array([[0, 257, 65535]], np.uint16)).save(tmp_path / "a.png", exif=exif)
    received_pixels = []

    def detect(image):
        received_pixels.append(np.asarray(image)[0, :, 0].tolist())
        return {"boxes": [], "labels": [], "scores": []}

    dtk.run(tmp_path, detect, warmup=0)
    assert received_pixels == [[255, 1, 0]]


@pytest.mark.parametrize("format_name", ["voc", "coco", "yolo"])
def test_split_named_as_windows_device_is_renamed(format_name, tmp_path):
    dtk.save(
        dtk.split(TRUTH, {"con": 0.4, "train": 0.3, "val": 0.3}), tmp_path / "out", format_name
    )
    assert not [path for path in (tmp_path / "out").rglob("*") if path.stem == "con"]
    assert len(dtk.load(tmp_path / "out").splits) == 3
