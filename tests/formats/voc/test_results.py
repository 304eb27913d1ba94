import pytest

import datasets_toolkit as dtk
from datasets_toolkit.api.loading import read_detections
from datasets_toolkit.schema import DtkError
from tests.formats.xml.files import (
    make_annotation,
    make_object,
    write_year,
)
from tests.support import expect_error, write_tree

LINE = "000001 0.5 11 21 40 60\n"


@pytest.fixture
def truth(tmp_path):
    return dtk.load(write_year(tmp_path / "truth", ["000001", "b #2"]))


def test_lines_keep_their_order_and_inverted_boxes(tmp_path, truth):
    text = "\ufeffb #2 0.25 9 9 3 8\r\n\r\n  000001\t0.5  11 21 40.5 60 \r\n"
    write_tree(tmp_path, {"results/VOC2007/Main/comp4_det_test_cat.TXT": text})
    write_tree(tmp_path, {"results/VOC2007/Main/comp1_cls_test_cat.txt": "000001 0.5\n"})
    actual = dtk.load_detections(tmp_path / "results", truth)
    assert (actual.image.tolist(), actual.score.tolist()) == ([1, 0], [0.25, 0.5])
    assert actual.box.tolist() == [[8, 8, -5, 0], [10, 20, 30.5, 40]]
    assert actual.source_line.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("names", "split", "classes"),
    [
        (["comp4_det_val_stop_sign"], "val", ["stop_sign"]),
        (["comp3_det_test_a_b", "comp3_det_test_a_c"], "test", ["a_b", "a_c"]),
        (["comp4_0af-3e_det_my_set_cat", "comp4_0af-3e_det_my_set_cow"], "my_set", ["cat", "cow"]),
        (["comp4_det_test_det_a_b"], "test", ["det_a_b"]),
    ],
)
def test_names_give_split_and_class(tmp_path, names, split, classes):
    for name in names:
        write_tree(tmp_path, {f"{name}.txt": LINE})
    raw = read_detections(tmp_path, {})
    assert (raw.split, raw.categories.names) == (split, classes)


def test_files_named_for_their_class_need_the_format(tmp_path, truth):
    write_tree(tmp_path, {"results/cat.txt": LINE})
    assert len(dtk.load_detections(tmp_path / "results", truth, format="voc")) == 1


def test_an_empty_file_is_no_detections(tmp_path, truth):
    assert (
        len(
            dtk.load_detections(
                write_tree(tmp_path, {"comp4_det_test_cat.txt": ""}) / "comp4_det_test_cat.txt",
                truth,
            )
        )
        == 0
    )


@pytest.mark.parametrize("other", ["comp3_det_test_cat", "comp4_det_val_cat", "x/comp4_det_test_a"])
def test_several_runs_are_rejected(tmp_path, other):
    for name in ("comp4_det_test_cat", other):
        write_tree(tmp_path, {f"{name}.txt": LINE})
    with expect_error(DtkError, "mixed-results"):
        read_detections(tmp_path, {})


@pytest.mark.parametrize(
    ("invalid", "code"),
    [
        ("000001 0.5 11 21 40", "malformed"),
        ("000001 0.5 11 21 40 60 7", "malformed"),
        ("000001 0,5 11 21 40 60", "malformed"),
        ('"000001 0.5 11 21 40 60', "malformed"),
        ("000001 nan 11 21 40 60", "not-finite"),
        ("000001 0.5 11 21 inf 60", "not-finite"),
        ("000009 0.5 11 21 40 60", "unknown-image"),
    ],
)
def test_an_invalid_line_is_named_and_can_be_skipped(tmp_path, truth, invalid, code):
    path = (
        write_tree(tmp_path, {"comp4_det_test_cat.txt": f"{LINE * 4100}\n{invalid}\n{LINE}"})
        / "comp4_det_test_cat.txt"
    )
    with pytest.raises(DtkError) as raised:
        dtk.load_detections(path, truth)
    (problem,) = raised.value.problems
    assert (problem.code, problem.count, problem.places[0][:2]) == (code, 1, (str(path), 4102))
    assert len(dtk.load_detections(path, truth, skip_invalid=True)) == 4101


def test_real_results(real_data):
    raw = read_detections(real_data("voc2007-test") / "results", {})
    assert (len(raw.objects), len(raw.categories.names), raw.split) == (87765, 20, "test")


def test_result_files_as_ground_truth_are_named(tmp_path):
    write_tree(tmp_path, {"comp4_det_test_cat.txt": LINE})
    with pytest.raises(dtk.UsageError, match="VOC result files"):
        dtk.stats(tmp_path)


@pytest.mark.parametrize("tag", ["confidence", "score"])
def test_xml_with_confidences_is_detections(tmp_path, truth, tag):
    miss = make_object(corners=(61, 21, 90, 60), fields=f"<{tag}>0.2</{tag}>")
    document = make_annotation(miss, make_object(fields=f"<{tag}>0.9</{tag}>"))
    path = write_tree(tmp_path / "detections", {"000001.xml": document})
    detections = dtk.load_detections(path, truth)
    assert detections.score.tolist() == [0.2, 0.9]
    # The first of two objects is found at precision 1.
    assert dtk.evaluate(truth, detections).metrics["AP"] == 0.5
    dtk.convert(path, tmp_path / "out", "voc", strict=True)
    assert dtk.load(tmp_path / "out").objects.score.tolist() == [0.2, 0.9]
