import shutil

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.imagenet.blacklist import read_blacklist
from datasets_toolkit.schema import DataError, UsageError
from tests.formats.trials import expect_located_error, round_trip_through_coco
from tests.formats.xml.files import (
    write_ilsvrc,
)
from tests.support import expect_error, write_tree


@pytest.fixture(params=["as shipped", "as COCO"])
def truth(request, tmp_path):
    dataset = dtk.load(write_ilsvrc(tmp_path / "ILSVRC"), split="val")
    return dataset if request.param == "as shipped" else round_trip_through_coco(dataset, tmp_path)


@pytest.mark.parametrize("ids", ["2 2", "2.0\t2.0", "2.000000e+00 2.000000e+00"])
def test_ids_follow_the_list_and_the_map(tmp_path, truth, ids):
    path = (
        write_tree(tmp_path, {"submission.txt": f"{ids} 0.5 0 0 9 19\r\n\r\n3 1 -0.25 9 9 2 9\r\n"})
        / "submission.txt"
    )
    actual = dtk.load_detections(path, truth)
    assert actual.images.names[actual.image].tolist() == ["v1", "v3"]
    assert actual.categories.name[actual.category].tolist() == ["domestic cat", "ant"]
    assert actual.box.tolist() == [[0, 0, 10, 20], [9, 9, -6, 1]]


def test_an_empty_submission_is_no_detections(tmp_path, truth):
    assert (
        len(
            dtk.load_detections(
                write_tree(tmp_path, {"submission.txt": "\n"}) / "submission.txt", truth
            )
        )
        == 0
    )


@pytest.mark.parametrize(
    ("invalid", "code"),
    [
        ("1 1 0.5 0 0 9", "malformed"),
        ("1.5 1 0.5 0 0 9 9", "malformed"),
        ("9 1 0.5 0 0 9 9", "unknown-image"),
    ],
)
def test_an_invalid_line_is_named(tmp_path, truth, invalid, code):
    with expect_located_error(DataError, code, file="submission.txt", line=2):
        dtk.load_detections(
            write_tree(tmp_path, {"submission.txt": f"1 1 0.5 0 0 9 9\n{invalid}"})
            / "submission.txt",
            truth,
        )


def test_without_a_map_the_ids_are_those_of_the_benchmark(tmp_path):
    shutil.rmtree(write_ilsvrc(tmp_path / "ILSVRC") / "devkit")
    # The devkit's map has the line `n02121808 59 domestic cat`.
    submission = write_tree(tmp_path, {"submission.txt": "2 59 0.5 0 0 9 19"}) / "submission.txt"
    truth = dtk.load(tmp_path / "ILSVRC", split="val")
    assert (len(truth.categories), truth.categories.name[58]) == (200, "domestic cat")
    assert dtk.evaluate(truth, submission).metrics["AP"] == 1


def test_a_submission_without_an_image_list_is_an_error(tmp_path):
    shutil.rmtree(write_ilsvrc(tmp_path / "ILSVRC") / "ImageSets")
    truth = dtk.load(tmp_path / "ILSVRC", split="val")
    with expect_error(UsageError, "no-image-ids"):
        dtk.load_detections(
            write_tree(tmp_path, {"submission.txt": "1 1 0.5 0 0 9 9"}) / "submission.txt", truth
        )


def test_blacklist(tmp_path, truth):
    path = (
        write_tree(tmp_path, {"blacklist.txt": "2 n02121808\n\n3\tn02219486\n9 n02219486\nv1\n"})
        / "blacklist.txt"
    )
    images, categories, problems = read_blacklist(path, truth, "utf-8")
    assert (truth.images.names[images].tolist(), categories.tolist()) == (["v1", "v3"], [1, 0])
    actual = [(item.severity, item.code, item.places[0].line) for item in problems]
    assert actual == [("error", "malformed", 5), ("warning", "blacklist-unused", 4)]


def test_real_submission_keeps_its_inverted_boxes(real_data):
    directory = real_data("ilsvrc-det-val2")
    actual = dtk.load_detections(directory / "demo.val.pred.det.txt", directory)
    # A far corner before the near one leaves an inclusive side of under one pixel.
    assert (len(actual), (actual.box[:, 2:] < 1).any(axis=1).sum()) == (23590, 815)
