import csv
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.openimages import hierarchy
from datasets_toolkit.io import csv_files
from datasets_toolkit.schema import Labels, make_object_column
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE, PRESENT
from tests.formats.trials import (
    assert_mutations_load_or_raise,
    build_small_dataset,
    expect_located_error,
    round_trip_through_coco,
)
from tests.support import (
    capture_error,
    count_codes,
    get_problem,
    get_split_image_names,
    replace_columns,
    write_tree,
)

LABELS = "ImageID,Source,LabelName,Confidence"
HEADER = f"{LABELS},XMin,XMax,YMin,YMax,IsOccluded,IsTruncated,IsGroupOf,IsDepiction,IsInside"
BOXES = f"""{HEADER}
a,xclick,/m/c,1,0.1,0.4,0.25,0.75,1,-1,0,0,1
b,,/m/d,1,0.0,1.0,0.0,0.5,0,0,1,-1,-1
"""
CLASSES = 'LabelName,DisplayName\n/m/a,Animal\n/m/p,"Pet, tame"\n/m/c,Cat\n/m/d,Deer\n'
HIERARCHY = {
    "LabelName": "/m/0bl9f",
    "Subcategory": [
        {"LabelName": "/m/a", "Subcategory": [{"LabelName": "/m/c"}, {"LabelName": "/m/d"}]},
        {
            "LabelName": "/m/p",
            "Subcategory": [{"LabelName": "/m/c"}],
            "Part": [{"LabelName": "/m/d"}],
        },
    ],
}
FILES = {
    "class-descriptions.csv": CLASSES,
    "train-annotations-bbox.csv": BOXES,
    "test-annotations-bbox.csv": f"{HEADER}\n",
    "train-annotations-human-imagelabels.csv": f"{LABELS}\na,verification,/m/d,0\n",
    "test-annotations-human-imagelabels.csv": f"{LABELS}\nc,,/m/a,1\n",
    "images.csv": "ImageID,Subset,Title\na,train,Tom\nb,train,\nc,test,\n",
    "images.meta": "a 80 100\nb 10 20\nc 5 5\n",
    "bbox_labels_600_hierarchy.json": json.dumps(HIERARCHY, indent=2) + "\n",
}


@pytest.fixture
def directory(tmp_path):
    path = tmp_path / "in" / "annotations"
    path.mkdir(parents=True)
    for name, text in FILES.items():
        (path / name).write_text(text)
    return path


@pytest.fixture
def write_boxes(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "boxes.csv").write_bytes(text.encode(encoding))
        return tmp_path / "boxes.csv"

    return save


def test_reads_boxes_labels_classes_and_splits(directory):
    dataset = dtk.load(directory.parent)
    objects, categories = dataset.objects, dataset.categories
    assert objects.box.tolist() == [[10, 20, 30, 40], [0, 0, 20, 5]]
    assert (objects.truncated.tolist(), objects.group_of.tolist(), objects.score) == (
        [-1, 0],
        [0, 1],
        None,
    )
    assert objects.source_line.tolist() == [2, 3]
    assert categories.code.tolist() == ["/m/a", "/m/p", "/m/c", "/m/d"]
    assert categories.parents.tolist() == [None, None, ["Animal", "Pet, tame"], ["Animal"]]
    labels = dataset.labels
    assert set(zip(labels.image, labels.category, labels.status, strict=True)) == {
        (0, 3, ABSENT),
        (2, 0, PRESENT),
    }
    assert {name: rows.tolist() for name, rows in dataset.splits.items()} == {
        "train": [0, 1],
        "test": [2],
    }
    assert (dataset.protocol, dataset.declares_classes, dataset.problems) == (
        "openimages",
        True,
        (),
    )


def test_round_trip_through_coco_reproduces_every_file(directory, tmp_path):
    dtk.save(
        round_trip_through_coco(dtk.load(directory), tmp_path), tmp_path / "output", "openimages"
    )
    output = {
        path.name: path.read_text() for path in (tmp_path / "output" / "annotations").iterdir()
    }
    assert {name: sorted(text.splitlines()) for name, text in output.items()} == {
        name: sorted(text.splitlines()) for name, text in FILES.items()
    }


def test_errors_in_other_splits_are_not_reported(directory):
    (directory / "test-annotations-bbox.csv").write_text(f"{HEADER}\nbroken\n")
    assert dtk.load(directory, split="train").images.file_name.tolist() == ["a.jpg", "b.jpg"]
    assert "train, test" in capture_error(dtk.load, directory, split="nope").hint


def test_box_file_is_read_with_its_labels_and_classes(directory):
    dataset = dtk.load(directory / "train-annotations-bbox.csv")
    assert (len(dataset.images), len(dataset.labels), dataset.categories.name[2]) == (2, 1, "Cat")


def test_boxes_stay_normalised_without_sizes(write_boxes, tmp_path):
    dataset = dtk.load(write_boxes(BOXES))
    assert dataset.images.normalised.all()
    assert dataset.objects.box.tolist() == [[0.1, 0.25, 0.3, 0.5], [0, 0, 1, 0.5]]
    assert not dtk.save(dataset, tmp_path / "out", "openimages")
    assert (tmp_path / "out" / "annotations" / "annotations-bbox.csv").read_text() == BOXES


def quote_cells(text):
    return "".join(
        ",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines()
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BOXES.replace("\n", "\r\n"),
        BOXES.replace("\n", "\r"),
        BOXES.replace(",", ";").replace(".", ","),
        BOXES.replace(",", "\t"),
        BOXES.replace(",", ", "),
        quote_cells(BOXES).replace(".", ","),
        "Boxes, exported today\n\n" + BOXES.replace("\n", "\n\n") + ",,,,,,,,,,,,\n",
        BOXES.replace(HEADER, HEADER.lower()).rstrip(),
        BOXES.replace("\n", ",,\n"),
    ],
)
def test_csv_dialects(text, write_boxes):
    dataset = dtk.load(write_boxes(text))
    assert dataset.objects.box.tolist() == [[0.1, 0.25, 0.3, 0.5], [0, 0, 1, 0.5]]
    assert (dataset.images.names.tolist(), dataset.categories.name.tolist()) == (
        ["a", "b"],
        ["/m/c", "/m/d"],
    )
    assert dataset.objects.group_of.tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "/m/c,Cat\n/m/d,Deer",
        "Our classes;\r\n\r\n/m/c;Cat\r\n/m/d;Deer\r\n;\r\n",
        "Classes, all\nnote,DisplayName,LabelName\n,Cat,/m/c\nwild,Deer,/m/d\n",
    ],
)
def test_class_description_dialects(text, write_boxes, tmp_path):
    (tmp_path / "classes.csv").write_text(text)
    assert dtk.load(write_boxes(BOXES)).categories.name.tolist() == ["Cat", "Deer"]


def test_utf16_requires_encoding_option(write_boxes):
    path = write_boxes(BOXES, "utf-16")
    assert "encoding=" in capture_error(dtk.load, path).hint
    assert len(dtk.load(path, encoding="utf-16").objects) == 2


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("0.5,", "0,5,", "malformed"),
        (",-1,-1", "", "malformed"),
        ("0.5", "", "not-finite"),
        ("1.0", "nan", "not-finite"),
        ("/m/d,1", "/m/d,high", "not-finite"),
        ("/m/d", "", "missing-field"),
        ("0,0,1,-1", "0,0,7,-1", "malformed"),
        ("/m/d", '"/m/d', "malformed"),
    ],
)
def test_invalid_row_is_located_and_skippable(old, new, code, write_boxes):
    path = write_boxes(BOXES.replace(old, new))
    problem = capture_error(dtk.load, path)
    assert (problem.code, problem.places[0].line) == (code, 3)
    assert len(dtk.load(path, skip_invalid=True).objects) == 1


def test_blocks_keep_order_and_quoted_line_breaks(write_boxes, monkeypatch):
    monkeypatch.setattr(csv_files, "_BLOCK_LENGTH", 50)
    sources = ['"two\nlines"' if number % 7 == 0 else "x" for number in range(200)]
    rows = "".join(
        f"i{n},{source},/m/{n % 3},1,0,1,0,{n / 200},0,0,0,0,0\n"
        for n, source in enumerate(sources)
    )
    with ThreadPoolExecutor(2) as executor:
        objects = dtk.load(write_boxes(f"{HEADER}\n{rows}"), executor=executor).objects
    assert objects.box[:, 3].tolist() == [number / 200 for number in range(200)]
    assert objects.category.tolist() == [number % 3 for number in range(200)]
    assert objects.source_line.tolist() == [2 + n + (n + 6) // 7 for n in range(200)]
    assert len(set(map(id, objects.extra))) == 2


@pytest.mark.parametrize(
    "text",
    [
        "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/c,0.5,0.1,0.4,0.25,0.75\na,Deer,1,0,1,0,1\n",
        "ImageID,LabelName,Confidence,XMin,YMin,XMax,YMax\na,/m/c,.5,.1,.25,.4,.75\na,/m/d,1,0,0,1,1\n",
        "ImageId,PredictionString\na,/m/c 0.5 0.1 0.25 0.4 0.75 /m/d 1 0 0 1 1 \nb,\n",
    ],
)
def test_detection_forms_give_same_boxes(text, write_boxes, directory):
    detections = dtk.load_detections(write_boxes(text), dtk.load(directory))
    assert detections.box.tolist() == [[10, 20, 30, 40], [0, 0, 100, 80]]
    assert (detections.score.tolist(), detections.category.tolist()) == ([0.5, 1], [2, 3])


def test_incomplete_prediction_group_is_located(write_boxes, directory):
    with expect_located_error(dtk.DataError, "malformed", line=3):
        dtk.load_detections(
            write_boxes("ImageId,PredictionString\nb,\na,/m/c 0.5 0 0 1\n"), dtk.load(directory)
        )


@pytest.mark.parametrize("scores", [[0.5, 0.25], [1.0, 1.0], [np.nan, 0.5]])
def test_round_trip_of_scores(scores, tmp_path):
    dtk.save(
        build_small_dataset([(1, 2, 3, 4)] * 2, score=np.array(scores)),
        tmp_path / "out",
        "openimages",
    )
    np.testing.assert_array_equal(dtk.load(tmp_path / "out").objects.score, scores)


def test_formula_cells_are_escaped_and_restored(tmp_path):
    names = [
        "=1+1",
        "@x",
        "-y",
        "+z",
        "'=q",
        "'plain",
        " a ",
        'say "b", c;\r\nd',
        "\t=2",
        "LabelName",
    ]
    dataset = build_small_dataset([(1, 2, 3, 4)] * 10, ["=a.png"], names, category=range(10))
    assert not dtk.save(dataset, tmp_path / "out", "openimages")
    for path in (tmp_path / "out").rglob("*.csv"):
        with open(path, newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row} - {"-1"}
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))]
    output = dtk.load(tmp_path / "out")
    assert output.categories.name[output.objects.category].tolist() == names
    assert output.images.file_name.tolist() == ["=a.png"]


def test_unsupported_values_are_reported(tmp_path):
    dataset = build_small_dataset(classes=["cat", "cat", "dog"])
    zero = np.zeros(1, np.int32)
    dataset = replace(
        dataset,
        categories=dataset.categories.with_columns(
            parents=make_object_column([None, None, ["gone"]])
        ),
        labels=Labels(image=zero, category=zero, status=np.array([NOT_EXHAUSTIVE], np.int8)),
    )
    assert set(count_codes(dtk.save(dataset, tmp_path / "out", "openimages"))) == {
        "classes-merged",
        "parent-dropped",
        "label-changed",
    }


def test_edited_parents_override_stored_hierarchy(directory, tmp_path):
    dataset = dtk.load(directory)
    parents = [None, ["Animal"], ["Pet, tame"], None]
    edited = replace(
        dataset, categories=dataset.categories.with_columns(parents=make_object_column(parents))
    )
    assert set(count_codes(dtk.save(edited, tmp_path / "out", "openimages"))) == {
        "hierarchy-rebuilt"
    }
    assert dtk.load(tmp_path / "out").categories.parents.tolist() == parents


def test_parent_cycle_is_rejected(tmp_path):
    dataset = build_small_dataset(classes=["a", "b"])
    cyclic = replace(
        dataset,
        categories=dataset.categories.with_columns(parents=make_object_column([["b"], ["a"]])),
    )
    with expect_located_error(dtk.DataError, "too-large", detail="a"):
        dtk.save(cyclic, tmp_path / "out", "openimages")


def test_input_over_limits_is_rejected(write_boxes, directory):
    assert (
        capture_error(dtk.load, write_boxes(BOXES + "x" * (2 * csv_files.MAX_LINE_LENGTH))).code
        == "too-large"
    )
    assert (
        capture_error(dtk.load, write_boxes(HEADER + "," * csv_files.MAX_COLUMNS)).code
        == "too-large"
    )
    path = directory / "bbox_labels_600_hierarchy.json"
    for levels in (60, 100_000):
        path.write_text('{"LabelName": "a", "Subcategory": [' * levels + "]}" * levels)
        assert capture_error(dtk.load, directory).code == "too-large"
    with open(path, "wb") as file:
        file.truncate(hierarchy.MAX_HIERARCHY_BYTES + 1)
    assert capture_error(dtk.load, directory).code == "too-large"


def test_real_layouts(real_data):
    exports = real_data("tool-exports") / "datumaro-open_images"
    assert list(dtk.load(exports / "v5").splits) == ["test", "train"]
    dataset = dtk.load(exports / "v6")
    assert dataset.images.file_name.tolist() == ["a.jpg", "b.jpg", "c.jpg", "d.png"]
    # images.meta makes b 2 high and 8 wide; the header of c.jpg makes it 10 high and 5 wide.
    assert sorted(dataset.objects.box.tolist()) == [[1.6, 0.6, 6.4, 0.4], [3.5, 0, 0.5, 5]]
    unread_files = [
        location.file
        for problem in dataset.problems
        if problem.code == "not-read"
        for location in problem.places
    ]
    assert any("segmentation" in path for path in unread_files)


def test_mutated_files_load_or_raise_dtk_error(directory, tmp_path):
    assert_mutations_load_or_raise(directory, "openimages", tmp_path)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_extra_columns_are_written_in_order_of_first_row(tmp_path, is_reversed):
    # One of the two row orders is the opposite of the dicts' order in memory.
    extras = sorted(({}, {}), key=id, reverse=is_reversed)
    extras[0]["openimages"], extras[1]["openimages"] = {"Title": "x"}, {"Author": "y"}
    dataset = build_small_dataset(names=("a.jpg", "b.jpg"))
    dataset = replace_columns(dataset, "images", extra=make_object_column(extras))
    dtk.save(dataset, tmp_path / "out", "openimages")
    lines = (tmp_path / "out/annotations/images.csv").read_text().splitlines()
    assert lines == ["ImageID,Subset,Title,Author", "a,,x,", "b,,,y"]


CORNERS = "XMin,XMax,YMin,YMax"
# Class /m/c has one object and is verified absent from image b, so the detection there is an FP
# that outranks the TP: AP 0.5. Its ancestors /m/a and /m/p have one object each, and only /m/a has
# a detection: AP 1 and 0. The mean is 0.5.
TRUTH_FILES = {
    "bbox_labels_600_hierarchy.json": json.dumps(HIERARCHY),
    "validation-annotations-bbox.csv": f"ImageID,LabelName,{CORNERS}\na,/m/c,0,0.5,0,0.5\n",
    "validation-annotations-human-imagelabels.csv": f"{LABELS}\na,,/m/c,1\nb,,/m/c,0\n",
}
EXPANDED_FILES = {
    "validation-annotations-bbox_expanded.csv": f"ImageID,LabelName,{CORNERS}\n"
    + "".join(f"a,/m/{letter},0,0.5,0,0.5\n" for letter in "cap"),
    "validation-annotations-human-imagelabels_expanded.csv": f"{LABELS}\nb,,/m/c,0\n"
    + "".join(f"a,,/m/{letter},1\n" for letter in "cap"),
}
PREDICTIONS = f"""ImageID,LabelName,Score,{CORNERS}
b,/m/c,0.9,0,0.5,0,0.5
a,/m/c,0.8,0,0.5,0,0.5
a,/m/a,0.7,0,0.5,0,0.5
"""


def evaluate_files(root, files, path="", **options):
    write_tree(root / "truth", files)
    write_tree(root, {"predictions.csv": PREDICTIONS})
    return dtk.evaluate(root / "truth" / path, root / "predictions.csv", **options)


@pytest.mark.parametrize("path", ["", "validation-annotations-bbox.csv"])
@pytest.mark.parametrize("split", [None, "validation", "val"])
def test_v7_val_labels_pair_with_validation_boxes(tmp_path, path, split):
    files = {
        name.replace("validation-annotations-human", "oidv7-val-annotations-human"): text
        for name, text in TRUTH_FILES.items()
    }
    assert evaluate_files(tmp_path, files, path, split=split).metrics["AP"] == pytest.approx(0.5)
    assert get_split_image_names(dtk.load(tmp_path / "truth")) == {"validation": ["a", "b"]}


@pytest.mark.parametrize(
    "path", ["", "validation-annotations-bbox.csv", "validation-annotations-bbox_expanded.csv"]
)
def test_expanded_files_beside_originals_are_counted_once(tmp_path, path):
    result = evaluate_files(tmp_path, TRUTH_FILES | EXPANDED_FILES, path)
    assert result.metrics["AP"] == pytest.approx(0.5)
    assert not count_codes(result.problems, "warning")


def test_expanded_file_is_reported_as_unread_without_hierarchy(tmp_path):
    write_tree(tmp_path, TRUTH_FILES | EXPANDED_FILES)
    (tmp_path / "bbox_labels_600_hierarchy.json").unlink()
    dataset = dtk.load(tmp_path)
    problem = get_problem(dataset.problems, "not-read")
    assert (len(dataset.objects), problem.count) == (1, 2)
    assert "hierarchy" in problem.hint


@pytest.mark.parametrize(("files", "is_expanded"), [(TRUTH_FILES, False), (EXPANDED_FILES, True)])
def test_missing_hierarchy_is_reported_unless_files_are_expanded(tmp_path, files, is_expanded):
    csv_files = {name: text for name, text in files.items() if name.endswith(".csv")}
    result = evaluate_files(tmp_path, csv_files)
    assert ("no-hierarchy" in count_codes(result.problems, "warning")) != is_expanded


def test_predictions_in_truth_directory_are_not_ground_truth(tmp_path):
    dataset = dtk.load(write_tree(tmp_path, TRUTH_FILES | {"predictions.csv": PREDICTIONS}))
    assert (len(dataset.objects), dataset.problems) == (1, ())


def write_subset(root, **rows_by_split):
    """Write rows of `(ImageID, LabelName, XMax, ClassName)` as pandas does, after an index."""
    files = {
        f"sub-{split}-annotations-bbox.csv": f",ImageID,LabelName,{CORNERS},ClassName\n"
        + "".join(
            f"{index},{image_id},{label},0,{x_max},0,1,{name}\n"
            for index, (image_id, label, x_max, name) in enumerate(rows)
        )
        for split, rows in rows_by_split.items()
    }
    return write_tree(root, files)


def test_class_name_subdivides_a_shared_label_in_every_split(tmp_path):
    write_subset(tmp_path, train=[("a", "thing", 0.5, "can")], test=[("b", "thing", 0.5, "cone")])
    for split, expected in [(None, ["cone", "can"]), ("train", ["can"]), ("test", ["cone"])]:
        dataset = dtk.load(tmp_path, split=split)
        categories = dataset.categories
        assert categories.name.tolist() == ["can", "cone"]
        assert categories.supercategory.tolist() == ["thing", "thing"]
        assert categories.name[dataset.objects.category].tolist() == expected


def test_class_name_describes_a_distinct_label(tmp_path):
    write_subset(tmp_path, train=[("a", "/m/d", 0.5, "Deer"), ("a", "/m/c", 0.5, "Cat")])
    categories = dtk.load(tmp_path).categories
    assert categories.name.tolist() == ["Cat", "Deer"]
    assert categories.code.tolist() == ["/m/c", "/m/d"]


def test_image_in_two_files_has_its_boxes_once_and_leaks(tmp_path):
    rows = [("a", "cat", 0.5, ""), ("a", "cat", 0.25, "")]
    write_subset(tmp_path, train=[*rows, *[("b", "cat", 1, "")] * 2], test=rows[::-1])
    dataset = dtk.load(tmp_path)
    # A duplicate within one file is data, which `check` reports.
    assert dataset.images.names[dataset.objects.image].tolist() == ["a", "a", "b", "b"]
    assert get_split_image_names(dataset) == {"sub-test": ["a"], "sub-train": ["a", "b"]}
    assert not count_codes(dataset.problems, "warning")
    assert "split-leak" in count_codes(dtk.check(tmp_path).problems)


def test_splits_with_different_boxes_for_one_image_are_reported(tmp_path):
    write_subset(tmp_path, train=[("a", "cat", 0.5, "")], test=[("a", "cat", 0.25, "")])
    dataset = dtk.load(tmp_path)
    assert (len(dataset.objects), get_problem(dataset.problems, "duplicate-id").count) == (2, 2)


def test_subset_column_overrides_name_of_unofficial_image_list(tmp_path):
    files = {"all-images.csv": "ImageID,Subset\na,train\nb,test\n", "boxes.csv": BOXES}
    dataset = dtk.load(write_tree(tmp_path, files))
    assert get_split_image_names(dataset) == {"train": ["a"], "test": ["b"]}


@pytest.mark.parametrize(
    ("cell", "code"),
    [("inf", "not-finite"), ("", "not-finite"), ("1_0", "not-finite"), ("1,234", "malformed")],
)
def test_invalid_number_error_names_column_and_value(write_boxes, cell, code):
    path = write_boxes(BOXES.replace(",", ";").replace("0.75", cell))
    with expect_located_error(dtk.DataError, code, line=2, detail=f"YMax is {cell!r}"):
        dtk.load(path)


def test_invalid_prediction_error_names_field_and_value(write_boxes, directory):
    path = write_boxes("ImageId,PredictionString\na,/m/c 1 0 0 1 1 /m/d 0.5 0 NaN 1 1\n")
    with expect_located_error(
        dtk.DataError, "not-finite", detail="ymin in PredictionString is 'NaN'"
    ):
        dtk.load_detections(path, dtk.load(directory))


@pytest.mark.parametrize("options", [{}, {"format": "openimages"}])
def test_empty_file_error_says_so(write_boxes, options):
    with expect_located_error(
        dtk.DataError, "nothing-readable", file="boxes.csv", mentions="empty"
    ):
        dtk.load(write_boxes("\n"), **options)


@pytest.mark.parametrize("name", ["bbox", "human-imagelabels"])
def test_empty_annotation_file_in_directory_is_an_error(directory, name):
    (directory / f"train-annotations-{name}.csv").write_text("")
    with expect_located_error(
        dtk.DataError, "nothing-readable", file=f"{name}.csv", mentions="empty"
    ):
        dtk.load(directory)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("names.txt", "Cat\nAnimal\n"),
        ("names.txt", "/m/c\n/m/a\n"),
        ("names.csv", "/m/c,Cat\n/m/a,Animal\n"),
    ],
)
def test_class_outside_names_is_an_error(directory, tmp_path, name, text):
    names = write_tree(tmp_path, {name: text}) / name
    with pytest.raises(dtk.DataError) as raised:
        dtk.load(directory, names=names)
    # /m/d has one box and one image-level label.
    assert [problem.code for problem in raised.value.problems] == ["unknown-category"] * 2
    dataset = dtk.load(directory, names=names, skip_invalid=True)
    assert dataset.categories.name.tolist() == ["Cat", "Animal"]
    assert dataset.categories.parents.tolist() == [["Animal"], None]
    assert (dataset.objects.category.tolist(), dataset.labels.category.tolist()) == ([0], [1])


def test_missing_size_is_read_after_exif_rotation(tmp_path):
    files = {"boxes.csv": BOXES, "images/a.jpg": (80, 100, 6), "images/b.png": (20, 10)}
    dataset = dtk.load(write_tree(tmp_path, files))
    assert dataset.images.file_name.tolist() == ["a.jpg", "b.png"]
    assert dataset.objects.box.tolist() == [[10, 20, 30, 40], [0, 0, 20, 5]]


def test_declared_size_is_kept_and_mismatch_is_reported_on_writing(directory, tmp_path):
    write_tree(directory.parent, {"images/train/a.jpg": (50, 40)})
    dataset = dtk.load(directory)
    assert (dataset.images.width[0], dataset.images.height[0]) == (100, 80)
    assert "size-mismatch" in count_codes(dtk.save(dataset, tmp_path / "out", "openimages"))


def test_image_files_with_one_output_path_stay_distinct(tmp_path):
    write_tree(tmp_path, {"first.png": b"first", "second.png": b"second"})
    paths = make_object_column([str(tmp_path / "first.png"), str(tmp_path / "second.png")])
    dataset = replace_columns(
        build_small_dataset(names=["a.png", "train/a.png"]), "images", picture=paths
    )
    dataset = replace(dataset, splits={"train": np.zeros(1, np.int32)})
    dtk.save(dataset, tmp_path / "out", "openimages", images="copy")
    output_paths = dtk.load(tmp_path / "out").images.picture
    assert [Path(path).read_bytes() for path in output_paths] == [b"first", b"second"]
