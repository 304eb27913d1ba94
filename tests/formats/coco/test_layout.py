"""Directories of COCO files: splits, kinds, classes and image files."""

import json
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

import datasets_toolkit as dtk
from datasets_toolkit.formats.coco import reading
from datasets_toolkit.formats.coco.categories import scan_categories
from tests.formats.coco.documents import make_document, read_json, write_json
from tests.support import (
    build_dataset,
    count_codes,
    expect_error,
    get_split_image_names,
    list_objects,
    write_tree,
)

IMAGE_SIZE = (200, 100)
CATEGORIES = [{"id": 1, "name": "猫"}]


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name[0] != ".")
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def list_image_paths(dataset, root):
    return [Path(path).relative_to(root).as_posix() for path in dataset.images.picture]


def write_roboflow_tree(root):
    """Both splits have an image with the id 1 and the name a.jpg."""
    for index, split in enumerate(("train", "valid")):
        document = make_document([{"bbox": [index, 0, 5, 5]}], info={"split": split})
        write_tree(
            root / split, {"a.jpg": IMAGE_SIZE, "_annotations.coco.json": json.dumps(document)}
        )
    return root


def test_one_kind_is_read_and_the_others_are_a_loss(tmp_path):
    root = tmp_path / "coco"
    write_json(root / "annotations/instances_val2017.json", make_document([{}, {}]))
    keypoints = make_document([{"keypoints": [1, 2, 2]}])
    write_json(root / "annotations/person_keypoints_val2017.json", keypoints)
    dataset = dtk.load(root, split="val")
    assert (len(dataset.objects), list(dataset.splits)) == (2, ["val2017"])
    assert [(problem.code, problem.severity) for problem in dataset.problems] == [
        ("other-kinds", "info")
    ]
    with expect_error(dtk.DataError, "other-kinds", "person_keypoints_val2017.json"):
        dtk.convert(root, tmp_path / "out.parquet", strict=True)
    dtk.convert(root, tmp_path / "out.parquet", kind="keypoints", strict=True)
    assert len(dtk.load(tmp_path / "out.parquet").objects) == 1
    with expect_error(dtk.UsageError, "unknown-split", "val2017"):
        dtk.load(root, split="train")


def test_classes_come_from_all_splits_without_parsing_the_others(tmp_path, monkeypatch):
    train = make_document(categories={1: "cat", 2: "dog"})
    write_json(tmp_path / "annotations/instances_train.json", train)
    val = make_document([{"category_id": 2}], ["b.jpg"], {2: "dog"})
    write_json(tmp_path / "annotations/instances_val.json", val)
    read_with_shapes, parsed_names = reading.read_with_shapes, []

    def record_path(path, *arguments, **options):
        parsed_names.append(Path(path).name)
        return read_with_shapes(path, *arguments, **options)

    monkeypatch.setattr(reading, "read_with_shapes", record_path)
    dataset = dtk.load(tmp_path, split="val")
    assert dataset.categories.name.tolist() == ["cat", "dog"]
    assert (dataset.objects.category.tolist(), parsed_names) == ([1], ["instances_val.json"])


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"images": [], "categories": CATEGORIES}, CATEGORIES),
        ({"info": {"categories": [1]}, "categories": CATEGORIES, "type": "a"}, CATEGORIES),
        ({"categories": CATEGORIES, "images": [{"categories": [1]}]}, CATEGORIES),
        ({"images": [], "categories": CATEGORIES, 'a"categories': [1]}, CATEGORIES),
        ({"images": [], "categories": CATEGORIES, "annotations": ["é" * 3_000_000]}, CATEGORIES),
        ({"info": {"categories": [1]}}, None),
        ({"type": "categories"}, None),
    ],
)
def test_scan_finds_only_the_top_level_categories(document, expected, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(document, ensure_ascii=False), "utf-8-sig")
    assert scan_categories(str(path)) == expected


def test_classes_of_an_unselected_utf_16_file_are_read(tmp_path):
    train = make_document(categories={1: "cat", 2: "dog"})
    (tmp_path / "train.json").write_text(json.dumps(train), "utf-16")
    write_json(tmp_path / "val.json", make_document())
    assert dtk.load(tmp_path, split="val").categories.name.tolist() == ["cat", "dog"]


def test_empty_file_of_a_split_is_an_error(tmp_path):
    write_json(tmp_path / "annotations/instances_train.json", make_document())
    (tmp_path / "annotations/instances_val.json").touch()
    with expect_error(dtk.DataError, "malformed", "instances_val.json"):
        dtk.load(tmp_path)


@pytest.mark.parametrize("output", ["directory", "one.json"])
@pytest.mark.parametrize(
    "splits",
    [
        {"default": [0, 1, 2]},
        {"default": [0], "val": [1]},
        {"val": [1]},
        {"train": [0], "trainval": [0, 1], "val": [1]},
    ],
)
def test_splits_survive_a_round_trip(splits, output, tmp_path):
    boxes = [[index, 0, 5, 5] for index in range(3)]
    dataset = build_dataset(boxes, ["a.jpg", "b.jpg", "c.jpg"], [0, 1, 2], splits=splits)
    dtk.save(dataset, tmp_path / output, "coco", strict=True)
    actual = dtk.load(tmp_path / output)
    assert sorted(list_objects(actual)) == list_objects(dataset)
    assert get_split_image_names(actual) == get_split_image_names(dataset)
    for name, image_names in get_split_image_names(dataset).items():
        assert dtk.load(tmp_path / output, split=name).images.names.tolist() == image_names


def test_splits_with_equal_ids_and_names_keep_their_own_image_files(tmp_path):
    dataset = dtk.load(write_roboflow_tree(tmp_path / "in"))
    dtk.save(dataset, tmp_path / "out", "coco", images="copy", layout="standard", strict=True)
    actual = dtk.load(tmp_path / "out")
    assert list_image_paths(actual, tmp_path / "out") == ["train/a.jpg", "valid/a.jpg"]
    assert actual.objects.box[:, 0].tolist() == [0, 1]


def test_edit_keeps_the_roboflow_layout_and_each_files_metadata(tmp_path):
    source = write_roboflow_tree(tmp_path / "in")
    dtk.save(dtk.filter(source, categories=["cat"]), tmp_path / "out", "coco", images="copy")
    assert list_files(tmp_path / "out") == list_files(source)
    for split in ("train", "valid"):
        document = read_json(tmp_path / "out" / split / "_annotations.coco.json")
        assert document["info"] == {"split": split}


def test_roboflow_layout_names_splits_by_role(tmp_path):
    splits = {"train2017": [0], "val": [1]}
    dataset = build_dataset([[0, 0, 5, 5]], ["a.jpg", "b.jpg"], splits=splits)
    dtk.save(dataset, tmp_path / "out", "coco", layout="roboflow", strict=True)
    paths = list_files(tmp_path / "out")
    assert paths == ["train/_annotations.coco.json", "valid/_annotations.coco.json"]
    categories = read_json(tmp_path / "out" / paths[0])["categories"]
    assert categories == [{"id": 1, "name": "cat", "supercategory": "cat"}]


@pytest.mark.parametrize("source", ["", "result.json"])
def test_image_files_are_found_by_any_spelling(source, tmp_path):
    paths = ["images/a.png", "images/b.png", unicodedata.normalize("NFD", "images/café.png")]
    write_tree(tmp_path, dict.fromkeys(paths, IMAGE_SIZE))
    document = make_document(file_names=["a.png", "images\\b.png", "café.png"])
    write_json(tmp_path / "result.json", document)
    assert list_image_paths(dtk.load(tmp_path / source), tmp_path) == paths


@pytest.mark.parametrize("path", ["lvis_v1_val.json", "annotations/lvis_v1_val.json"])
def test_lvis_image_files_are_found_in_the_directory_of_their_url(path, tmp_path):
    paths = ["val2017/1.jpg", "train2017/2.jpg"]
    write_tree(tmp_path, dict.fromkeys(paths, IMAGE_SIZE))
    document = make_document(file_names=paths)
    for image in document["images"]:
        image["coco_url"] = f"http://images.example/{image.pop('file_name')}"
    for source in (write_json(tmp_path / path, document), tmp_path):
        dataset = dtk.load(source)
        assert list_image_paths(dataset, tmp_path) == paths
        assert (dataset.images.file_name.tolist(), count_codes(dataset.problems)) == (
            ["1.jpg", "2.jpg"],
            {},
        )


def test_file_name_cannot_lead_outside_the_source_or_the_output(tmp_path):
    write_tree(tmp_path, {"private.jpg": (5, 5)})
    source = write_json(tmp_path / "in/a.json", make_document(file_names=["../private.jpg"]))
    assert dtk.load(source).images.picture is None
    write_tree(tmp_path, {"in/private.jpg": IMAGE_SIZE})
    dtk.convert(source, tmp_path / "out", "coco", images="copy")
    assert Image.open(dtk.load(tmp_path / "out").images.picture[0]).size == IMAGE_SIZE
    assert Image.open(tmp_path / "private.jpg").size == (5, 5)
