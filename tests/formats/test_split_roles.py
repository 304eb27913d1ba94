"""Split roles: in names, in `split=`, in each writer, and in the inputs that readers record."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import datasets_toolkit as dtk
from datasets_toolkit.editing.split_names import rename_splits
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.schema.dataset import SPLIT_METADATA, SearchPath
from datasets_toolkit.schema.splits import get_split_role, is_split_directory, resolve_split
from tests.formats.trials import expect_located_error
from tests.support import (
    build_dataset,
    count_codes,
    expect_error,
    get_split_image_names,
    write_tree,
)

LABEL_ROW = "0 0.5 0.5 0.2 0.2\n"
IMAGE_SIZE = (8, 8)
COMBINED_NAMES = ["trainval", "VOC2007/trainval", "train_val", "trainval35k"]
NAMES_BY_ROLE = {
    "train": ["train", "Training", "train2017", "myTrain", "VOC2012/train", *COMBINED_NAMES],
    "val": ["val", "valid", "VALIDATION", "val2017", "minival", "dev", "VOCtrainval/VOC2007/val"],
    "test": ["test", "test-dev2017", "VOC2007/test", "train_test", "val.test", "testA", "testset"],
    None: ["contest", "valley", "latest", "trainer", "day", "VOCdevkit", "test_run/VOC2007/train"],
}


def make_dataset(splits, image_count=None):
    """Image `i` is named `i.jpg` and has one box."""
    image_count = image_count or 1 + max(row for rows in splits.values() for row in rows)
    file_names = [f"{row}.jpg" for row in range(image_count)]
    boxes = [[10, 10, 20, 20]] * image_count
    return build_dataset(boxes, file_names, image=list(range(image_count)), splits=splits)


def read_yolo_keys(output_directory):
    """Return the image stems under each key, found from the files and not by our reader."""
    config = yaml.safe_load((output_directory / "data.yaml").read_text())
    stems_by_key = {}
    for key in ("train", "val", "test"):
        entries = config.get(key) or []
        paths = []
        for entry in [entries] if isinstance(entries, str) else entries:
            if entry.endswith(".txt"):
                paths += (output_directory / entry).read_text().splitlines()
            else:
                paths += (output_directory / entry.replace("images", "labels", 1)).rglob("*.txt")
        stems_by_key[key] = sorted(Path(path).stem for path in paths)
    return stems_by_key


def write_yolo_tree(root, config, split_directories=("train", "val")):
    files = {"data.yaml": f"{config}names: [fox]\n"}
    for name in split_directories:
        files |= {f"images/{name}/{name}.jpg": IMAGE_SIZE, f"labels/{name}/{name}.txt": LABEL_ROW}
    return write_tree(root, files)


def write_coco_files(root, *paths):
    for path in paths:
        document = {
            "images": [{"id": 1, "file_name": f"{Path(path).parent.name}_{Path(path).stem}.jpg"}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}],
            "categories": [{"id": 1, "name": "fox"}],
        }
        document["images"][0] |= {"width": 8, "height": 8}
        write_tree(root, {path: json.dumps(document)})
    return root


@pytest.mark.parametrize(
    ("name", "role"), [(name, role) for role, names in NAMES_BY_ROLE.items() for name in names]
)
def test_role_of_name(name, role):
    assert get_split_role(name) == role


def test_class_directories_are_not_splits():
    split_directories = ["train", "Valid", "test-dev2017", "training_set", "test_a", "val1"]
    other_directories = ["train_station", "test_tube", "valley", "VOC2007/test", "devkit", "test."]
    assert list(filter(is_split_directory, split_directories + other_directories)) == (
        split_directories
    )


@pytest.mark.parametrize(
    ("requested_split", "names", "expected"),
    [
        ("val", ["train", "valid"], "valid"),
        ("validation", ["train2017", "val2017"], "val2017"),
        ("train", ["train", "trainval", "train2017"], "train"),
        ("train", ["trainval", "test"], "trainval"),
        ("trainval", ["VOC2007/trainval", "VOC2012/train"], "VOC2007/trainval"),
        ("minival", ["val2014", "minival2014"], "minival2014"),
        ("VOC2012/val", ["VOC2007/val", "VOC2012/valid"], "VOC2012/valid"),
    ],
)
def test_request_resolves(requested_split, names, expected):
    assert resolve_split(requested_split, names, None) == expected


@pytest.mark.parametrize(
    ("requested_split", "names", "code"),
    [
        ("train", ["train2014", "train2017"], "ambiguous-split"),
        ("train", ["VOC2007/trainval", "VOC2012/train"], "ambiguous-split"),
        ("train", ["trainval", "val"], "unknown-split"),
        ("val", ["trainval", "test"], "unknown-split"),
        ("val2017", ["val2014"], "unknown-split"),
    ],
)
def test_unresolved_request_lists_candidates(requested_split, names, code):
    with pytest.raises(dtk.UsageError) as error:
        resolve_split(requested_split, names, None)
    assert error.value.problems[0].code == code
    assert all(name in error.value.problems[0].hint for name in names)


@pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
def test_val_finds_valid_by_every_route(format_name, tmp_path):
    path = tmp_path / "source"
    dtk.save(make_dataset({"train": [0, 1], "valid": [2]}), path, format_name)
    loaded = dtk.load(path)
    assert get_split_image_names(dtk.load(path, split="val")) == {"valid": ["2"]}
    assert get_split_image_names(loaded.only_split("val")) == {"valid": ["2"]}


def test_evaluation_finds_valid(tmp_path, cli):
    truth_path, results_path = tmp_path / "source", tmp_path / "results"
    dtk.save(make_dataset({"train": [0, 1], "valid": [2]}), truth_path, "voc")
    write_tree(results_path, {"comp4_det_val_cat.txt": "2 0.9 11 11 30 30\n"})
    # The only val object is detected exactly. With the train images, recall would be 1/3.
    for truth in (truth_path, dtk.load(truth_path)):
        assert dtk.evaluate(truth, results_path, split="val").metrics["AP"] == 1
        assert dtk.evaluate(truth, results_path).metrics["AP"] == 1
        with expect_located_error(dtk.UsageError, "unknown-split", mentions="valid"):
            dtk.Evaluator(truth, split="test")
        dtk.Evaluator(truth, split="val")
    assert (
        cli("eval", truth_path, results_path, "--split", "val", "--json").json["metrics"]["AP"] == 1
    )


def test_val_finds_valid_in_imagenet_loc(tmp_path):
    header = "ImageId,PredictionString\n"
    names = ("train", "valid")
    write_tree(
        tmp_path,
        {f"LOC_{name}_solution.csv": f"{header}{name},n01440764 1 1 5 5\n" for name in names},
    )
    assert get_split_image_names(dtk.load(tmp_path, split="val")) == {"valid": ["valid"]}


def test_two_voc_years_to_yolo(tmp_path):
    devkit = tmp_path / "VOCdevkit"
    dtk.save(make_dataset({"trainval": [0], "test": [1]}), devkit / "VOC2007", "voc")
    later_year = make_dataset({"train": [2], "val": [3]}).take_images(np.array([2, 3]))
    dtk.save(later_year, devkit / "VOC2012", "voc")
    dtk.convert(devkit, tmp_path / "out", "yolo")
    assert read_yolo_keys(tmp_path / "out") == {"train": ["0", "2"], "val": ["3"], "test": ["1"]}
    assert set(dtk.load(tmp_path / "out").splits) == set(dtk.load(devkit).splits)


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({}, {"train": ["0", "1"], "val": [], "test": []}),
        ({"test": [0, 1]}, {"train": [], "val": [], "test": ["0", "1"]}),
        ({"test": [0]}, {"train": [], "val": [], "test": ["0"]}),
        ({"val2017": [0, 1]}, {"train": [], "val": ["0", "1"], "test": []}),
        ({"trainval": [0], "test": [1]}, {"train": ["0"], "val": [], "test": ["1"]}),
    ],
)
def test_key_without_images_is_null(splits, expected, tmp_path):
    source = make_dataset(splits, 2)
    problems = dtk.save(source, tmp_path / "out", "yolo")
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert read_yolo_keys(tmp_path / "out") == expected
    assert all(config[key] is None for key in ("train", "val") if not expected[key])
    assert count_codes(problems, "info")["split-stands-in"] == 1
    assert get_split_image_names(dtk.load(tmp_path / "out")) == get_split_image_names(source)


@pytest.mark.parametrize("path", ["instances_test2017.json", "test/_annotations.coco.json"])
def test_single_test_file_is_not_written_as_training_data(path, tmp_path):
    source = write_coco_files(tmp_path / "source", path) / path
    dtk.convert(source, tmp_path / "yolo", "yolo")
    dtk.convert(source, tmp_path / "voc", "voc")
    image_counts = {key: len(stems) for key, stems in read_yolo_keys(tmp_path / "yolo").items()}
    assert image_counts == {"train": 0, "val": 0, "test": 1}
    assert list(dtk.load(tmp_path / "voc").splits) == ["test"]


def test_unclear_role_is_an_error_that_renaming_resolves(tmp_path):
    source = make_dataset({"day": [0], "dusk": [1], "night": [2]})
    with expect_located_error(
        dtk.UsageError, "needs-split-role", detail="day, dusk, night", mentions="rename_split"
    ):
        dtk.save(source, tmp_path / "out", "yolo")
    assert not (tmp_path / "out").exists()
    renamed = rename_splits(source, {"day": "train", "dusk": "train", "night": "val"})
    dtk.save(renamed, tmp_path / "out", "yolo")
    assert read_yolo_keys(tmp_path / "out") == {"train": ["0", "1"], "val": ["2"], "test": []}


def test_renames_apply_simultaneously_and_move_metadata():
    source = make_dataset({"train": [0], "test": [1]})
    source = replace(source, metadata={SPLIT_METADATA: {"test": {"year": 2007}}})
    renamed = rename_splits(source, {"train": "test", "test": "train"})
    assert get_split_image_names(renamed) == {"test": ["0"], "train": ["1"]}
    assert renamed.metadata == {SPLIT_METADATA: {"train": {"year": 2007}}}
    assert count_codes(renamed.problems, "warning") == {"split-leak": 1}


@pytest.mark.parametrize(
    "renames", [{"day": "val"}, {"valid": ""}, {"val": "a", "valid": "b"}, "a"]
)
def test_invalid_rename_is_rejected(renames):
    with pytest.raises(dtk.UsageError):
        rename_splits(make_dataset({"valid": [0]}), renames)


def test_merge_joins_splits_of_one_role(tmp_path):
    names = ("train2017", "val2017")
    first = write_coco_files(
        tmp_path / "a", *(f"annotations/instances_{name}.json" for name in names)
    )
    second = write_coco_files(
        tmp_path / "b", "train/_annotations.coco.json", "valid/_annotations.coco.json"
    )
    merged = dtk.merge([first, second])
    assert {name: len(rows) for name, rows in merged.splits.items()} == {"train": 2, "val": 2}
    dtk.save(merged, tmp_path / "out", "yolo")
    assert read_yolo_keys(tmp_path / "out") == get_split_image_names(merged) | {"test": []}


def test_merge_keeps_names_if_a_source_has_several_splits_of_a_role():
    merged = dtk.merge([make_dataset({"val1": [0], "val2": [1]}), make_dataset({"valid": [0]})])
    assert list(merged.splits) == ["val1", "val2", "valid"]


@pytest.mark.parametrize(
    "entry",
    ["../test/images", "../test/images/", "holdout/images", "/other/images/train", "images/test"],
)
def test_absent_split_is_not_resolved_to_other_images(entry, tmp_path):
    config = f"train: images/train\nval: images/val\ntest: {entry}\n"
    root = tmp_path / ("set" if entry.startswith("..") else "test")
    loaded = dtk.load(write_yolo_tree(root, config))
    assert get_split_image_names(loaded) == {"train": ["train"], "val": ["val"]}
    assert count_codes(loaded.problems, "warning") == {"missing-split": 1}


@pytest.mark.parametrize("format_name", ["cvat", "labelme", "openimages"])
def test_single_split_formats_keep_test_and_val_images_out_of_train(format_name, tmp_path):
    source = make_dataset({"train": [0, 1, 2], "val": [1, 3, 4, 5], "test": [2, 6, 7, 8]})
    dtk.save(source, tmp_path / "out", format_name)
    assert get_split_image_names(dtk.load(tmp_path / "out"))["train"] == ["0"]


@pytest.mark.parametrize("format_name", ["voc", "imagenet"])
def test_list_file_names_keep_their_roles(format_name, tmp_path):
    source = make_dataset({"train_" + "x" * 60 + "_test": [0], "VOCtrainval/VOC2007/val": [1]})
    dtk.save(source, tmp_path / "out", format_name)
    assert get_split_image_names(dtk.load(tmp_path / "out")) == {"test": ["0"], "val": ["1"]}


@pytest.mark.parametrize("seed", range(100))
def test_yolo_keys_separate_roles_for_random_splits(seed, tmp_path):
    generator = random.Random(seed)
    roles = {name: role for role, names in NAMES_BY_ROLE.items() for name in names}
    image_count = 10
    splits = {
        name: sorted(generator.sample(range(image_count), generator.randint(1, 4)))
        for name in generator.sample(list(roles), generator.randint(1, 6))
    }

    def get_stems(names):
        return {str(row) for name in names for row in splits.get(name, [])}

    train, val, test, no_role = map(get_stems, NAMES_BY_ROLE.values())
    only_train = get_stems(set(NAMES_BY_ROLE["train"]) - set(COMBINED_NAMES))
    expected_train = (only_train | (train - val)) - test
    source = make_dataset(splits, image_count)
    if no_role - train - val - test and not (expected_train and val):
        with expect_error(dtk.UsageError, "needs-split-role"):
            dtk.save(source, tmp_path / "out", "yolo")
        return
    dtk.save(source, tmp_path / "out", "yolo")
    keys = read_yolo_keys(tmp_path / "out")
    assert test.isdisjoint(keys["train"])
    assert set(keys["train"]) & set(keys["val"]) <= only_train & val
    assert keys == {"train": sorted(expected_train), "val": sorted(val), "test": sorted(test)}
    assert get_split_image_names(dtk.load(tmp_path / "out")) == get_split_image_names(source)


def test_yolo_records_the_paths_of_unread_splits(tmp_path):
    config = "train: train.txt\nval: images/val\ntest: ../outside/images\n"
    root = write_yolo_tree(tmp_path / "source", config)
    write_tree(root, {"train.txt": "./images/train/train.jpg\n"})
    write_tree(tmp_path, {"outside/images/a.jpg": IMAGE_SIZE, "outside/labels/a.txt": LABEL_ROW})
    expected = {root / "train.txt", root / "images/train", root / "labels/train"}
    expected |= {tmp_path / "outside/images", tmp_path / "outside/labels"}
    assert set(map(str, expected)) <= dtk.load(root / "data.yaml", split="val").input_paths


@pytest.mark.parametrize(
    ("path", "sibling", "unrelated"),
    [
        ("instances_val2017.json", "captions_train2017.json", "instances_fixed.json"),
        (
            "train/_annotations.coco.json",
            "valid/_annotations.coco.json",
            "old/_annotations.coco.json",
        ),
    ],
)
def test_coco_file_records_its_siblings(path, sibling, unrelated, tmp_path):
    write_coco_files(tmp_path, path, sibling, unrelated)
    input_paths = dtk.load(tmp_path / path).input_paths
    assert str(tmp_path / sibling) in input_paths
    assert str(tmp_path / unrelated) not in input_paths
    searched = {entry.directory for entry in input_paths if isinstance(entry, SearchPath)}
    assert str((tmp_path / path).parent / "images") in searched
