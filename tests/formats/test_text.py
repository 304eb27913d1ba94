import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats import text, yolo
from datasets_toolkit.io.source import Source
from tests.formats.trials import expect_located_error
from tests.support import build_dataset, count_codes, write_tree

BOX = [80, 30, 40, 40]


@pytest.mark.parametrize(
    ("row", "boxes"),
    [
        ("traffic light 80 30 120 70", "xyxy"),
        ("traffic light 80 30 40 40", "xywh"),
        ("traffic light 100 50 40 40", "cxcywh"),
        ("traffic light .4 .3 .6 .7", "xyxy"),
        ("traffic light,80,30,40,40", "xywh"),
        ('\ufeff\r\n"traffic light"; 80,0; 30,0; 40; 40\r\n', "xywh"),
    ],
)
def test_box_formats_and_separators(tmp_path, row, boxes):
    data = dtk.load(write_tree(tmp_path, {"a.txt": row, "a.jpg": (200, 100)}), boxes=boxes)
    assert (data.format, data.images.file_name[0]) == ("text", "a.jpg")
    assert (data.objects.box.tolist(), data.categories.name.tolist()) == ([BOX], ["traffic light"])
    assert ("fractions" in count_codes(data.problems, "info")) == (".4" in row)


def test_box_format_is_required(tmp_path, cli):
    invocation = cli("stats", write_tree(tmp_path, {"a.txt": "cat 80 30 40 40"}))
    assert invocation.status == 2 and "--boxes xyxy" in invocation.err


def test_numbered_classes_follow_the_list(tmp_path):
    write_tree(tmp_path, {"labels/a.txt": "1 80 30 40 40", "list": "cat\ndog"})
    data = dtk.load(tmp_path / "labels", boxes="xywh", names=tmp_path / "list")
    assert data.categories.name[data.objects.category].tolist() == ["dog"]


@pytest.mark.parametrize(
    "row",
    ["cat 80 30 40 40", "cat .9 .9 80 30 40 40", "cat .9 1,080 30 40 40", "cat .9 80 nan 40 40"],
)
def test_irregular_row_has_location(tmp_path, row):
    write_tree(tmp_path, {"a.txt": f"cat .9 80 30 40 40\ncat .8 80 30 40 40\n{row}"})
    with expect_located_error(dtk.DataError, "malformed", file="a.txt", line=3):
        dtk.load_detections(tmp_path, build_dataset([BOX]), boxes="xywh")


def test_a_number_in_a_class_name_is_not_taken_for_a_score(tmp_path):
    with expect_located_error(dtk.DataError, "malformed", file="a.txt", line=1):
        dtk.load(
            write_tree(tmp_path, {"a.txt": "type 1 80 30 40 40\ntype 2 8 3 4 4"}), boxes="xywh"
        )


def test_the_four_forms_of_one_set_of_detections_agree(real_data):
    root = real_data("one-set-many-formats")
    truth = dtk.load(root / "gts/pascalvoc_format", pixels="continuous")

    def load_table(directory, **options):
        detections = dtk.load_detections(
            root / "dets" / directory, truth, names=root / "voc.names", **options
        )
        rows = np.column_stack(
            [detections.image, detections.category, detections.score, detections.box]
        )
        return rows[np.lexsort(rows.T[2::-1])], count_codes(detections.problems, "warning")

    expected = load_table("coco_format/coco_dets.json")[0]
    assert len(expected) == 452
    for directory, boxes in [("abs_xywh", "xywh"), ("abs_xyx2y2", "xyxy"), ("rel_xywh", "cxcywh")]:
        assert load_table(directory, boxes=boxes) == (pytest.approx(expected, abs=0.001), {})
        with expect_located_error(dtk.UsageError, "needs-boxes", mentions="boxes"):
            load_table(directory)
    assert load_table("rel_xywh", boxes="xywh")[1] == {"box-layout": 1}  # Its name misleads.


@pytest.mark.parametrize(
    ("pixels", "expected"), [("continuous", 71 / 315), ("zero-based", 356 / 1449)]
)
def test_worked_example_gives_published_ap(real_data, cli, pixels, expected):
    root = real_data("ap-worked-example") / "text"
    read_options = [
        "--boxes",
        "xywh",
        "--det-boxes",
        "xywh",
        "--pixels",
        pixels,
        "--det-pixels",
        pixels,
    ]
    rules = ["--protocol", "voc2012", "--iou", "0.3", "--json"]
    invocation = cli("eval", root / "groundtruths", root / "detections", *read_options, *rules)
    assert invocation.json["metrics"]["AP"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "row",
    [
        "cat 1,234 30 40 40",
        "cat 1,000 80 30 40 40",
        'cat,"1,234",30,40,40',
        "cat; 1,234; 30; 40; 40",
    ],
)
def test_thousands_separator_is_ambiguous(tmp_path, row):
    write_tree(tmp_path, {"a.txt": f"cat 12,5 30 40 40\n{row}\ncat 80 30 40 40"})
    with expect_located_error(dtk.DataError, "malformed", line=2, mentions="thousands"):
        dtk.load(tmp_path, boxes="xywh")
    objects = dtk.load(tmp_path, boxes="xywh", skip_invalid=True).objects
    assert objects.box.tolist() == [[12.5, 30, 40, 40], BOX]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("000001.txt", "Car 0.00 0 1.85 387.6 181.5 423.8 203.1 1.6 1.8 3.6 -16.5 2.3 58.4 1.5"),
        ("P0001.txt", "gsd:0.14\n1 2 30 2 30 40 1 40 ship 0\n5 5 9 5 9 9 5 9 ship 1"),
        ("wider.txt", "a/b.jpg\n3\n" + "449 330 122 149 0 0 0 0 0 0\n" * 3),
        ("visdrone.txt", "684,8,273,116,1,4,0,0"),
        ("gt/gt.txt", "1,1,912,484,97,109,0,7,1"),
        ("tracks.txt", "1,1,912,484,97,109\n2,1,913,484,97,109"),
        ("boxes.txt", "000001.jpg 95 71 226 313"),
        ("comp4_det_test_cat.txt", "first 0.9 10 20 30 40"),
        ("cat.txt", "000001 0.9 10 20 30 40"),
    ],
)
def test_rows_of_other_formats_are_not_detected(tmp_path, name, content):
    source = Source(write_tree(tmp_path, {name: content}))
    assert [module.FORMAT.reader.detect_format(source) for module in (text, yolo)] == [0, 0]


def test_directories_name_splits_that_share_class_numbers(tmp_path):
    write_tree(tmp_path, {"train/a.txt": "cat 80 30 40 40", "val/b.txt": "dog 80 30 40 40"})
    dataset = dtk.load(tmp_path, boxes="xywh", split="val")
    assert dataset.categories.name.tolist() == ["cat", "dog"]
    assert dataset.objects.category.tolist() == [1]


def test_default_score_applies_to_rows_without_one(tmp_path):
    write_tree(tmp_path, {"a.txt": "cat 80 30 40 40\ncat .5 80 30 40 40\ncat 80 30 40 40"})
    detections = dtk.load_detections(tmp_path, build_dataset([BOX]), boxes="xywh", score=0.25)
    assert detections.score.tolist() == [0.25, 0.5, 0.25]
