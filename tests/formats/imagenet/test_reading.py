import shutil

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE, PRESENT
from tests.formats.xml.files import (
    list_warning_codes,
    make_annotation,
    make_object,
    write_ilsvrc,
)
from tests.support import capture_error, get_split_image_names, write_tree


@pytest.fixture
def root(tmp_path):
    return write_ilsvrc(tmp_path / "ILSVRC")


def list_labels(dataset):
    labels = dataset.labels
    columns = dataset.images.names[labels.image], dataset.categories.name[labels.category]
    return list(zip(*columns, labels.status, strict=True))


def test_the_tree_as_shipped(root):
    write_tree(root, {"Data/DET/train/2013/extra/t2.JPEG": (30, 20)})
    write_tree(root, {"Data/DET/train/2013/n1/t1.JPEG": (500, 400)})
    dataset = dtk.load(root.parent)
    images, categories = dataset.images, dataset.categories
    assert (dataset.format, dataset.protocol, dataset.problems) == ("imagenet", "imagenet", ())
    assert {name: images.names[rows].tolist() for name, rows in dataset.splits.items()} == {
        "train": ["2013/n1/t1", "2013/extra/t2"],
        "val": ["v2", "v1", "v3"],
    }
    assert images.id.tolist() == [1, 2, 1, 2, 3]
    assert images.width.tolist() == [100, 30, 100, 100, 0]
    assert images.file_name[0] == "2013/n1/t1.JPEG"
    assert (categories.name.tolist(), categories.id.tolist()) == (["ant", "domestic cat"], [1, 2])
    assert categories.code.tolist() == ["n02219486", "n02121808"]
    assert dataset.objects.box[1].tolist() == [0, 0, 10, 20]
    assert dataset.objects.extra[0] == {"voc": {"subcategory": "n07"}}
    assert list_labels(dataset) == [
        ("2013/n1/t1", "ant", PRESENT),
        ("2013/extra/t2", "ant", ABSENT),
        ("2013/n1/t1", "domestic cat", NOT_EXHAUSTIVE),
    ]


@pytest.mark.parametrize(("path", "split"), [("", "val"), ("Annotations/DET/val", None)])
def test_one_split_by_name_or_by_directory(root, path, split):
    dataset = dtk.load(root / path, split=split)
    assert get_split_image_names(dataset) == {"val": ["v1", "v2", "v3"]}
    assert dataset.images.names.tolist() == ["v2", "v1", "v3"]
    assert (dataset.images.id.tolist(), dataset.labels) == ([1, 2, 3], None)
    assert len(dataset.categories) == 2


def test_halves_of_a_split_and_a_test_list_without_labels(root):
    write_tree(root, {"ImageSets/DET/val2.txt": "v1 2\n"})
    write_tree(root, {"ImageSets/DET/test.txt": "x 1\n"})
    dataset = dtk.load(root)
    assert (list(dataset.splits), len(dataset.images)) == (["train", "val", "val2"], 5)
    assert set(list_warning_codes(dataset)) == {"split-unlabelled"}
    assert dtk.load(root, split="val2").images.id.tolist() == [2]


def test_the_2014_archives(tmp_path):
    write_tree(
        tmp_path, {"ILSVRC2013_DET_bbox_val/v1.xml": make_annotation(make_object("n02219486"))}
    )
    write_tree(
        tmp_path, {"ILSVRC2014_DET_bbox_train/n1/t1.xml": make_annotation(make_object("n02219486"))}
    )
    data = tmp_path / "ILSVRC2014_devkit/data"
    write_tree(data, {"map_det.txt": "n02219486 1 ant\n"})
    for name, text in {"val": "v1 1", "train_pos_1": "t1", "train_neg_1": "t2"}.items():
        write_tree(data / "det_lists", {f"{name}.txt": text})
    dataset = dtk.load(tmp_path)
    assert get_split_image_names(dataset) == {"val": ["v1"], "train": ["n1/t1", "t2"]}
    assert sorted(list_labels(dataset)) == [("n1/t1", "ant", PRESENT), ("t2", "ant", ABSENT)]


def test_a_bare_directory_with_wnids_has_no_ids_until_it_is_given_a_map(root, tmp_path):
    bare = shutil.copytree(root / "Annotations/DET/val", tmp_path / "elsewhere/xml")
    dataset = dtk.load(bare)
    assert (dataset.format, dataset.declares_classes) == ("imagenet", False)
    assert dataset.categories.code.tolist() == ["n02121808"]
    assert dataset.images.id is dataset.categories.id is None
    assert dtk.load(bare, names=root / "devkit/data/map_det.txt").objects.category.tolist() == [1]
    synsets = write_tree(tmp_path, {"synsets.txt": "n02121808 cat, house cat\n"}) / "synsets.txt"
    categories = dtk.load(bare, names=synsets).categories
    assert (categories.name.tolist(), categories.id) == (["cat, house cat"], None)


@pytest.mark.parametrize(
    ("file", "text", "code", "line"),
    [
        ("ImageSets/DET/val.txt", "v1 1\n\nv2\n", "malformed", 3),
        ("ImageSets/DET/val.txt", "v1 1\nv2 1\n", "duplicate-id", 2),
        ("devkit/data/map_det.txt", "n02219486 1 ant\nn02121808 cat\n", "malformed", 2),
        ("devkit/data/map_det.txt", "n02219486 1 ant\nn02121808 1 cat\n", "class-list", 2),
    ],
)
def test_an_invalid_list_names_its_line(root, file, text, code, line):
    write_tree(root, {file: text})
    problem = capture_error(dtk.load, root)
    assert (problem.code, problem.places[0][:2]) == (code, (str(root / file), line))


def test_a_wnid_outside_the_map_is_an_error(root):
    write_tree(root, {"Annotations/DET/val/v2.xml": make_annotation(make_object("n00000001"))})
    assert capture_error(dtk.load, root).code == "unknown-category"


def test_real_set(real_data):
    dataset = dtk.load(real_data("ilsvrc-det-val2"))
    assert tuple(map(len, (dataset.images, dataset.objects, dataset.categories))) == (
        9917,
        26782,
        200,
    )
    assert len(set(dataset.objects.image)) == 9917 - 677
