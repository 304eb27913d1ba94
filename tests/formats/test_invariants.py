"""The invariants of docs/architecture.md, on seeded datasets in every format that is written."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

import datasets_toolkit as dtk
from datasets_toolkit.formats import registry
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.schema import make_object_column
from datasets_toolkit.schema.splits import get_split_role
from tests.support import (
    build_from_tuples,
    expect_error,
    get_split_image_names,
    list_objects,
    replace_columns,
    write_tree,
)

SEEDS = range(3)
CLASSES = ["ant", "bee", "cat", "dog"]
SPLITS = {"train": [0, 1, 2], "val": [3, 4], "test": [5]}
SIZE = (200, 100)
VOC_FILE = (
    "<annotation><size><width>9</width><height>9</height></size><object><name>owl</name><bndbox>"
    "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object></annotation>"
)
COCO_FILE = {
    "images": [{"id": 1, "file_name": "stray.jpg", "width": 9, "height": 9}],
    "categories": [{"id": 1, "name": "owl"}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5]}],
}
STRAY_FILES = {
    "stray.xml": VOC_FILE,
    "stray.json": json.dumps(COCO_FILE),
    "stray.txt": "0 0.5 0.5 0.25 0.25\n",
    "stray.csv": "filename,class,xmin,ymin,xmax,ymax\nstray.jpg,owl,1,1,5,5\n",
    "stray.names": "owl\n",
}
UNSAFE_NAMES = ["../up.jpg", "/root.jpg", "con.jpg", "A.jpg", "a.jpg", "x/images/a?.png"]

every_format = pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
every_seed = pytest.mark.parametrize("seed", SEEDS)


def generate_dataset(seed, directory):
    """Return six images in three splits. Only train has "ant", and only val has "bee"."""
    generator = random.Random(seed)
    file_names = [f"{index}{generator.choice('xyz')}.jpg" for index in range(6)]
    objects = [(0, "ant"), (3, "bee"), (1, "dog")] + [(index, "cat") for index in range(6)]
    objects += [(generator.randrange(6), generator.choice(["cat", "dog"])) for _ in range(9)]
    boxes = [[generator.randrange(5, 45) for _ in range(4)] for _ in objects]
    rows = sorted((*row, box) for row, box in zip(objects, boxes, strict=True))
    dataset = build_from_tuples(file_names, rows, CLASSES, splits=SPLITS, size=SIZE)
    write_tree(directory, dict.fromkeys(file_names, SIZE))
    paths = make_object_column(f"{directory}/{name}" for name in file_names)
    return replace_columns(dataset, "images", picture=paths)


def write_source(seed, format_name, tmp_path, images="copy"):
    dataset = generate_dataset(seed, tmp_path / "photos")
    dtk.save(dataset, tmp_path / "source", format_name, images=images)
    return dataset, tmp_path / "source"


def list_rounded_objects(dataset):
    """Return each object without its image's directory and extension, which formats choose."""
    return sorted(
        (name.rpartition("/")[2].rpartition(".")[0], label, np.round(box, 6).tolist())
        for name, label, box in list_objects(dataset)
    )


@every_format
@pytest.mark.parametrize("stray_name", STRAY_FILES)
def test_every_file_is_read_or_named(tmp_path, format_name, stray_name):
    _, source = write_source(0, format_name, tmp_path)
    expected = list_rounded_objects(dtk.load(source))
    write_tree(source, {f"more/{stray_name}": STRAY_FILES[stray_name]})
    dataset = dtk.load(source, format=format_name, skip_invalid=True)
    if list_rounded_objects(dataset) != expected:
        return  # It was read.
    warnings = [problem for problem in dataset.problems if problem.severity == "warning"]
    files = [location.file for problem in warnings for location in problem.places]
    assert f"{source}/more/{stray_name}" in files
    options = {"format": format_name, "skip_invalid": True}
    assert not dtk.convert(source, tmp_path / "out.parquet", **options).to_dict()["lossless"]


@every_format
@every_seed
def test_own_output_has_no_unread_file(tmp_path, format_name, seed):
    _, source = write_source(seed, format_name, tmp_path)
    dataset = dtk.load(source)
    assert dataset.format == format_name
    assert [problem.code for problem in dataset.problems if problem.severity != "info"] == []


@every_format
def test_detection_ignores_registry_order(tmp_path, monkeypatch, format_name):
    _, source = write_source(0, format_name, tmp_path)
    monkeypatch.setattr(
        "datasets_toolkit.formats.detection.TRUTH_FORMATS", registry.TRUTH_FORMATS[::-1]
    )
    assert dtk.load(source).format == format_name


@every_format
@every_seed
def test_every_route_gives_the_same_classes_and_metrics(tmp_path, monkeypatch, format_name, seed):
    original, source = write_source(seed, format_name, tmp_path)
    for split in SPLITS:
        expected = original.only_split(split)
        for worker_count in ("1", "3"):
            monkeypatch.setenv("DTK_WORKERS", worker_count)
            for actual in (dtk.load(source, split=split), dtk.load(source).only_split(split)):
                assert actual.categories.name.tolist() == CLASSES
                assert list_rounded_objects(actual) == list_rounded_objects(expected)
    truth = original.only_split("val")
    records = [
        {"image_id": name, "file_name": name, "category_id": label, "score": 1 / (row + 1)}
        | {"bbox": [box[0] + row, *box[1:]]}
        for row, (name, label, box) in enumerate(list_objects(truth))
    ]
    results = write_tree(tmp_path, {"results.json": json.dumps(records)}) / "results.json"
    expected_metrics = dtk.evaluate(truth, results, protocol="coco").metrics
    for route in (source, dtk.load(source)):
        metrics = dtk.evaluate(route, results, protocol="coco", split="val").metrics
        assert metrics == pytest.approx(expected_metrics, abs=1e-9, nan_ok=True)


@every_format
def test_images_dir_and_split_roles_mean_the_same(tmp_path, format_name):
    original, source = write_source(0, format_name, tmp_path, images=None)
    dataset = dtk.load(source, split="validation", images_dir=tmp_path / "photos")
    assert dataset.images.picture.tolist() == original.images.picture[SPLITS["val"]].tolist()
    assert list_rounded_objects(dataset) == list_rounded_objects(original.only_split("val"))


@every_format
def test_missing_size_is_read_after_exif_rotation(tmp_path, format_name):
    rotated_90_degrees = 6
    write_tree(tmp_path, {"photos/a.jpg": (*SIZE, rotated_90_degrees)})
    dataset = build_from_tuples(["a.jpg"], [], ["cat"], splits={"train": [0]}, size=(0, 0))
    dtk.save(replace_columns(dataset, "images", normalised=None), tmp_path / "out", format_name)
    images = dtk.load(tmp_path / "out", images_dir=tmp_path / "photos").images
    assert (images.height[0], images.width[0]) == SIZE


@every_format
def test_class_outside_names_is_an_error(tmp_path, format_name):
    _, source = write_source(0, format_name, tmp_path)
    names = write_tree(tmp_path, {"names.txt": "ant\nbee\ncat\n"}) / "names.txt"
    if "names" not in registry.get_format(format_name, WRITTEN_FORMATS).reader.options:
        problems = dtk.load(source, names=names).problems
        assert [problem.code for problem in problems if problem.severity != "info"] == [
            "option-unused"
        ]
        return
    code = "class-index" if format_name == "yolo" else "unknown-category"
    with expect_error(dtk.DataError, code):
        dtk.load(source, names=names)
    dataset = dtk.load(source, names=names, skip_invalid=True)
    assert dataset.categories.name.tolist() == ["ant", "bee", "cat"]


@every_format
@every_seed
def test_output_reads_back_whole_and_keeps_test_images_out_of_training(tmp_path, format_name, seed):
    dataset = generate_dataset(seed, tmp_path / "photos")
    file_names = random.Random(seed).sample(UNSAFE_NAMES, len(UNSAFE_NAMES))
    dataset = replace_columns(dataset, "images", file_name=make_object_column(file_names))
    split_names = ["../train", "valid?", "2007/test"]
    dataset = replace(dataset, splits=dict(zip(split_names, dataset.splits.values(), strict=True)))
    dtk.save(dataset, tmp_path / "deep" / "out", format_name, images="copy")
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["out"]
    actual = dtk.load(tmp_path / "deep" / "out")
    assert (len(actual.images), len(actual.objects)) == (6, len(dataset.objects))
    assert len(set(actual.images.picture.tolist()) - {None}) == 6
    test_boxes = dataset.only_split("2007/test").objects.box.tolist()
    for name in get_split_image_names(actual):
        if get_split_role(name) == "train":
            boxes = actual.only_split(name).objects.box.round(6).tolist()
            assert [box for box in boxes if box in test_boxes] == []


@pytest.mark.parametrize("format_name", ["yolo", "openimages"])
@pytest.mark.parametrize("file_name", ["a.jpg", "a.png", "a.webp"])
def test_boxes_drawn_before_exif_rotation_stay_in_place(tmp_path, format_name, file_name):
    rotated_90_degrees = 6
    write_tree(tmp_path, {f"photos/{file_name}": (*SIZE, rotated_90_degrees)})
    dataset = build_from_tuples([file_name], [(0, "cat", [150, 10, 40, 20])], size=SIZE)
    dtk.convert(
        dataset, tmp_path / "out", format_name, images="link", images_dir=tmp_path / "photos"
    )
    actual = dtk.load(tmp_path / "out")
    with Image.open(actual.images.picture[0]) as image:
        assert ImageOps.exif_transpose(image).size == SIZE
    assert actual.objects.box.round(6).tolist() == [[150, 10, 40, 20]]


@pytest.mark.parametrize("format_name", ["voc", "yolo", "labelme"])
@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("names.txt", "0 ant\n1 bee\n2 cat\n3 dog\n"),
        ("names.yaml", "names: {0: ant, 1: bee, 2: cat, 3: dog}"),
        ("names.json", '{"id2label": {"0": "ant", "1": "bee", "2": "cat", "3": "dog"}}'),
    ],
)
def test_class_list_syntaxes_mean_the_same(tmp_path, format_name, file_name, text):
    _, source = write_source(0, format_name, tmp_path)
    names = write_tree(tmp_path, {file_name: text}) / file_name
    assert dtk.load(source, names=names).categories.name.tolist() == CLASSES


@pytest.mark.parametrize("format_name", ["coco", "voc", "imagenet", "cvat", "labelme", "parquet"])
def test_normalised_boxes_in_a_pixel_format_are_refused(tmp_path, format_name):
    dataset = build_from_tuples(1, [(0, "cat", [0.25, 0.125, 0.5, 0.75])], size=SIZE)
    dtk.save(dataset, tmp_path / "out", format_name)
    if format_name == "parquet":  # What was stored always opens.
        assert list_objects(dtk.load(tmp_path / "out")) == list_objects(dataset)
    else:
        with expect_error(dtk.DataError, "normalised-boxes"):
            dtk.load(tmp_path / "out")


@pytest.mark.parametrize("format_name", ["coco", "voc", "cvat", "labelme"])
def test_resized_image_file_fails_a_strict_conversion(tmp_path, format_name):
    _, source = write_source(0, format_name, tmp_path)
    Image.new("RGB", (100, 50)).save(dtk.load(source).images.picture[0])
    with expect_error(dtk.DataError, "size-mismatch", "200 x 100", "100 x 50"):
        dtk.convert(source, tmp_path / "out.parquet", strict=True)
