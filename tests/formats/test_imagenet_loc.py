import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.imagenet_loc import read_blacklist
from datasets_toolkit.schema import DataError, UsageError
from tests.formats.imagenet_loc_files import (
    CRANE,
    DEVKIT_IDS,
    FOX,
    KAGGLE_IDS,
    TENCH,
    WNIDS,
    make_image_name,
    write_csv,
    write_devkit_map,
    write_devkit_submission,
    write_kaggle_list,
    write_lines,
    write_tree,
    write_xml,
)
from tests.formats.trials import expect_located_error
from tests.support import write_tree as write_files

IMAGES = [[(FOX, 0, 0, 9, 19), (FOX, 30, 40, 49, 49)], [(CRANE, 5, 5, 5, 5)], [(TENCH, 1, 2, 3, 4)]]
# Corners count from 0, and include the far pixel.
EXPECTED = [
    (make_image_name(1), FOX, [0, 0, 10, 20]),
    (make_image_name(1), FOX, [30, 40, 20, 10]),
    (make_image_name(2), CRANE, [5, 5, 1, 1]),
    (make_image_name(3), TENCH, [1, 2, 3, 3]),
]


def list_boxes(objects, owner):
    names, wnids = owner.images.names[objects.image], owner.categories.code[objects.category]
    return sorted(zip(names, wnids, objects.box.tolist(), strict=True))


@pytest.fixture
def solution(tmp_path):
    write_kaggle_list(tmp_path)
    write_devkit_map(tmp_path)
    return write_csv(tmp_path / "LOC_val_solution.csv", IMAGES)


@pytest.mark.parametrize("part", ["..", ".", "Annotations/CLS-LOC", "Annotations/CLS-LOC/val"])
def test_tree_loads_from_any_level(tmp_path, part):
    truth = dtk.load((write_tree(tmp_path, IMAGES) / part).resolve())
    assert (truth.format, truth.protocol, truth.problems) == ("imagenet-loc", "imagenet-loc", ())
    assert list_boxes(truth.objects, truth) == EXPECTED
    assert list(truth.splits) == ["val"]
    assert truth.images.width.tolist() == [500] * 3
    assert truth.categories.code.tolist() == WNIDS
    assert truth.categories.id.tolist() == [DEVKIT_IDS[wnid] for wnid in WNIDS]
    assert truth.categories.name[[0, 3]].tolist() == ["tench, Tinca tinca", f"crane ({CRANE})"]


def test_validation_directory_loads_without_class_list(tmp_path):
    for number, boxes in enumerate(IMAGES, 1):
        write_xml(tmp_path / "val" / f"{make_image_name(number)}.xml", boxes)
    truth = dtk.load(tmp_path / "val")
    assert (truth.format, truth.declares_classes) == ("imagenet-loc", False)
    assert list_boxes(truth.objects, truth) == EXPECTED


def test_class_directories_and_misnamed_training_class(tmp_path):
    directory = tmp_path / "Annotations/CLS-LOC"
    write_xml(directory / "train/n02092002/n02092002_7.xml", [("Scottish_deerhound", 0, 0, 4, 4)])
    write_xml(directory / f"val/{make_image_name(1)}.xml", IMAGES[0])
    truth = dtk.load(tmp_path, split="train")
    assert list_boxes(truth.objects, truth) == [
        ("n02092002/n02092002_7", "n02092002", [0, 0, 5, 5])
    ]
    assert [problem.code for problem in truth.problems] == ["class-respelt"]
    with expect_located_error(UsageError, "unknown-split", mentions="train, val"):
        dtk.load(tmp_path, split="test")


def test_kaggles_solutions_are_splits(solution):
    write_lines(
        solution.with_name("LOC_train_solution.csv"),
        ["ImageId,PredictionString", f"a,{FOX} 1 1 2 2"],
    )
    dataset = dtk.load(solution.parent)
    assert {name: len(rows) for name, rows in dataset.splits.items()} == {"train": 1, "val": 3}
    for truth in (
        dataset.only_split("val"),
        dtk.load(solution.parent, split="val"),
        dtk.load(solution),
    ):
        assert list_boxes(truth.objects, truth) == EXPECTED


def test_solution_in_spreadsheet_dialect(solution):
    rows = [line.split(",") for line in solution.read_text().splitlines()]
    lines = [f'{index};"{text}";{name}' for index, (name, text) in enumerate(rows)]
    solution.write_bytes("\r\n".join(["My export;;", "", *lines, ";;"]).encode("utf-8-sig"))
    truth = dtk.load(solution)
    assert list_boxes(truth.objects, truth) == EXPECTED


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"x,{FOX} 1 2 3", "malformed"),
        (f"x,{FOX} 1 2 3 4,5", "malformed"),
        (f"x,{FOX} 1 2 3 nan", "malformed"),
        (f"{make_image_name(1)},{FOX} 1 2 3 4", "duplicate-id"),
        ("x,n00000000 1 2 3 4", "unknown-category"),
    ],
)
def test_invalid_line_is_located_and_skippable(solution, line, code):
    solution.write_text(solution.read_text() + line)
    with pytest.raises(DataError) as raised:
        dtk.load(solution)
    (problem,) = raised.value.problems
    assert (problem.code, problem.places[0][:2]) == (code, (str(solution), 5))
    truth = dtk.load(solution, skip_invalid=True)
    assert list_boxes(truth.objects, truth) == EXPECTED


def test_submission_forms_use_their_class_numbering(solution, tmp_path):
    for path in (
        write_devkit_submission(tmp_path / "devkit.txt", IMAGES),
        write_csv(tmp_path / "kaggle.csv", IMAGES, KAGGLE_IDS),
        write_csv(tmp_path / "wnids.csv", IMAGES),
    ):
        detections = dtk.load_detections(path, solution)
        assert list_boxes(detections, detections) == EXPECTED
        assert sorted(detections.score.tolist()) == [0.5, 1, 1, 1]


def test_devkit_ids_require_devkit_map(solution, tmp_path):
    submission = write_devkit_submission(tmp_path / "devkit.txt", IMAGES)
    moved = (tmp_path / "map_clsloc.txt").rename(tmp_path / "elsewhere.txt")
    with expect_located_error(UsageError, "needs-names", mentions="names"):
        dtk.load_detections(submission, solution)
    detections = dtk.load_detections(submission, solution, names=moved)
    assert list_boxes(detections, detections) == EXPECTED


@pytest.mark.parametrize(
    ("lines", "code", "line"),
    [
        (["1 0 0 9 9"] * 2, "image-count", None),
        (["1 0 0 9 9", "", "0 0 0 9 9", "1 0 0 9 9"], "class-index", 3),
        (["1 0 0 9 9", "1 0.9 0 0 9 9", "1 0 0 9 9"], "malformed", 2),
    ],
)
def test_devkit_submission_errors(solution, tmp_path, lines, code, line):
    with expect_located_error(DataError, code, line=line):
        dtk.load_detections(write_lines(tmp_path / "submission.txt", lines), solution)


def test_five_labels_without_boxes_are_reported(solution, tmp_path):
    detections = dtk.load_detections(
        write_lines(tmp_path / "top5.txt", ["1 9 4 3 2"] * 3), solution
    )
    assert [problem.code for problem in detections.problems] == ["labels-only"]


def test_blacklist_indices_follow_file_name_order(solution, tmp_path):
    blacklist = write_lines(tmp_path / "blacklist.txt", [3, "", 49_000])
    truth = dtk.load(solution)
    assert truth.images.names[read_blacklist(blacklist, truth, "utf-8")].tolist() == [
        make_image_name(3)
    ]
    solution.write_text(solution.read_text().replace("ILSVRC2012_val_", "custom"))
    truth = dtk.load(solution)
    with expect_located_error(DataError, "malformed", line=3):
        read_blacklist(blacklist, truth, "utf-8")
    rows = read_blacklist(write_lines(blacklist, [1]), truth, "utf-8")
    assert truth.images.names[rows].tolist() == ["custom00000001"]


def test_real_synset_list(real_data, tmp_path):
    names = real_data("tool-exports") / "imagenet-loc" / "LOC_synset_mapping.txt"
    truth = dtk.load(write_csv(tmp_path / "solution.csv", IMAGES), names=names)
    assert len(set(truth.categories.name)) == len(set(truth.categories.code)) == 1000
    assert list_boxes(truth.objects, truth) == EXPECTED


@pytest.mark.parametrize("padding", range(0, 48, 6))
def test_detection_ignores_line_truncated_at_64_kilobytes(tmp_path, padding):
    """Each line has 44 bytes, so `padding` moves the truncation through both of its cells."""
    rows = [f"{make_image_name(number)},{FOX} 1 1 15 50" for number in range(1, 1601)]
    path = write_lines(
        tmp_path / "LOC_val_solution.csv", ["ImageId,PredictionString" + " " * padding, *rows]
    )
    truth = dtk.load(tmp_path)
    assert (truth.format, len(truth.images)) == ("imagenet-loc", 1600)
    assert len(dtk.load_detections(path, truth)) == 1600


def test_solution_takes_image_files_and_sizes_from_images_dir(tmp_path):
    path = write_csv(tmp_path / "truth" / "LOC_val_solution.csv", IMAGES[:1])
    write_files(tmp_path, {f"elsewhere/{make_image_name(1)}.JPEG": (200, 100)})
    images = dtk.load(path, images_dir=tmp_path / "elsewhere").images
    assert (images.width.tolist(), images.height.tolist()) == ([200], [100])
