"""The class table prints precision and recall at one named confidence threshold."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets_toolkit as dtk
from datasets_toolkit import report
from datasets_toolkit.report.operating_point import compute_operating_point, round_threshold_down
from tests.report.coco_files import write_coco_files
from tests.support import EXAMPLE

BOXES = [[20 * index, 0, 10, 10] for index in range(9)]
BACKGROUND_BOX = [0, 50, 10, 10]


def parse_threshold(text):
    return re.search(r"confidence >= (\S+)", text)[1]


def parse_class_rows(text):
    """Return the precision and recall in the first table of `dtk eval`, by class."""
    rows = map(str.split, text.split("\n\n")[1].splitlines())
    return {row[0]: row[-2:] for row in rows if row[0] in ("cat", "dog")}


@pytest.fixture
def two_class_paths(tmp_path):
    """Three cats and two dogs, so that F1 = 2 TP / (TP + FP + 5).

    confidence  0.9     0.8     0.7     0.6     0.3 (4 times)  0.1
    outcome     cat TP  dog TP  cat FP  cat TP  dog FP         dog TP
    F1          2/6     4/7     4/8     6/9     6/13           8/14
    """
    objects = [(0, category, BOXES[index]) for index, category in enumerate([0, 0, 0, 1, 1])]
    detections = [(0, 0, BOXES[0], 0.9), (0, 1, BOXES[3], 0.8), (0, 0, BACKGROUND_BOX, 0.7)]
    detections += [(0, 0, BOXES[1], 0.6), *[(0, 1, BACKGROUND_BOX, 0.3)] * 4, (0, 1, BOXES[4], 0.1)]
    return write_coco_files(tmp_path, ["cat", "dog"], objects, detections)


def test_default_threshold_maximises_f1_over_all_classes(two_class_paths):
    table = report.tables(dtk.evaluate(*two_class_paths))[1]
    assert table.title.endswith("IoU 0.5, confidence >= 0.6 (best F1)")
    assert table.headers[-2:] == ["precision", "recall"]
    assert [row[-2:] for row in table.rows] == [[2 / 3, 2 / 3], [1 / 1, 1 / 2]]


def test_score_option_sets_the_threshold(cli, two_class_paths):
    output = cli("eval", *two_class_paths, "--score", 0.25).out
    assert parse_threshold(output) == "0.25"
    assert "(best F1)" not in output
    assert parse_class_rows(output) == {"cat": ["0.6667", "0.6667"], "dog": ["0.2000", "0.5000"]}


def test_json_precision_and_recall_include_every_detection(cli, two_class_paths):
    dog = cli("eval", *two_class_paths, "--json").json["categories"][1]
    assert (dog["precision"], dog["recall"]) == (2 / 6, 2 / 2)


@pytest.mark.parametrize(
    ("tp_score", "fp_score"), [(0.12345678, 0.1), (0.12345678, 0.12345677), (-0.12345612, -0.2)]
)
def test_printed_threshold_reproduces_the_printed_values(cli, tmp_path, tp_score, fp_score):
    """Rounding to nearest would exclude the TP; six digits alone would include the second FP."""
    detections = [(0, 0, BOXES[0], tp_score), (0, 0, BACKGROUND_BOX, fp_score)]
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, BOXES[0])], detections)
    output = cli("eval", *paths, "--diagnose").out
    (threshold,) = set(re.findall(r"confidence >= (\S+)", output))
    assert fp_score < float(threshold) <= tp_score
    repeated_output = cli("eval", *paths, f"--score={threshold}").out
    expected = {"cat": ["1.0000", "1.0000"]}
    assert parse_class_rows(output) == parse_class_rows(repeated_output) == expected


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_rounded_threshold_selects_the_same_scores(values):
    scores = np.array(values)
    assert np.array_equal(scores >= round_threshold_down(values[0], scores), scores >= values[0])


def test_without_a_tp_every_detection_is_counted(tmp_path):
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, BOXES[0])], [(0, 0, BACKGROUND_BOX, 0.4)])
    table = report.tables(dtk.evaluate(*paths))[1]
    assert table.title.endswith("confidence >= 0.0")
    assert table.rows[0][-2:] == [0, 0]


def assert_equals_diagnosis(result):
    point, diagnosis = compute_operating_point(result), dtk.diagnose(result)
    assert point.threshold == round_threshold_down(diagnosis.score, diagnosis.detections.score)
    np.testing.assert_array_equal(point.precision, diagnosis.by_class.precision)
    np.testing.assert_array_equal(point.recall, diagnosis.by_class.recall)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("protocol", ["coco", "voc2007"])
def test_equals_diagnosis_with_ties_crowds_and_undefined_classes(tmp_path, protocol, seed):
    random = np.random.default_rng(seed)
    objects = [(0, index % 2, box, {"iscrowd": int(index == 0)}) for index, box in enumerate(BOXES)]
    detections = [
        (0, category, BOXES[box_index], tenths / 10)
        for category, box_index, tenths in random.integers([3, 9, 10], size=(30, 3)).tolist()
    ]
    paths = write_coco_files(tmp_path, ["cat", "dog"], objects, detections)
    assert_equals_diagnosis(dtk.evaluate(*paths, protocol=protocol, max_dets=8))


@pytest.mark.parametrize(
    ("archive", "truth", "detections"),
    [
        ("voc2007-test", "VOC2007", "results"),
        ("coco-samples", "instances_val2014_100.json", "results_segm.json"),
        ("openimages-reference", "truth", "predictions.csv"),
    ],
)
def test_equals_diagnosis_on_real_data(real_data, archive, truth, detections):
    directory = real_data(archive)
    assert_equals_diagnosis(dtk.evaluate(directory / truth, directory / detections))


def test_streamed_result_has_the_same_table():
    truth = dtk.load(EXAMPLE / "VOC2007", split="test")
    detections = dtk.load_detections(EXAMPLE / "results", truth)
    evaluator = dtk.Evaluator(truth, names=detections.categories.name.tolist())
    for index, name in enumerate(truth.images.names):
        batch = detections.take(detections.image == index)
        corners = np.hstack([batch.box[:, :2], batch.box[:, :2] + batch.box[:, 2:]])
        evaluator.update(
            [{"image_id": name, "boxes": corners, "labels": batch.category, "scores": batch.score}]
        )
    expected = report.tables(dtk.evaluate(truth, detections))[1]
    assert str(report.tables(evaluator.compute())[1]) == str(expected)
