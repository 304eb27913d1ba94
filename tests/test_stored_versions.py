"""Datasets written by an earlier release load completely."""

import json
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

import datasets_toolkit as dtk

TABLE_NAMES = ("images", "categories", "objects", "captions", "labels")
# COCO requires these, so its writer generates them where the dataset has none.
COCO_REQUIRED_COLUMNS = {"images.id", "categories.id", "objects.id", "objects.area"}


@pytest.fixture(scope="module")
def stored_directory(real_data):
    return real_data("stored-v1")


@pytest.fixture(scope="module")
def datasets(stored_directory):
    """Every entry of the archive, loaded, by file or directory name."""
    paths = sorted(stored_directory.iterdir())
    return {path.name: dtk.load(path) for path in paths if path.name != "expected.json"}


def convert_to_builtins(value):
    """Return a column as values that are equal only if the dtypes and elements are."""
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, json.dumps(value.tolist(), sort_keys=True)
    assert is_dataclass(value), f"cannot compare a column of type {type(value).__name__}"
    return {field.name: convert_to_builtins(getattr(value, field.name)) for field in fields(value)}


def collect_columns(dataset):
    """Return every column by `table.column`, except the path of the file that was read."""
    return {
        f"{table_name}.{field.name}": convert_to_builtins(column)
        for table_name in TABLE_NAMES
        if (table := getattr(dataset, table_name)) is not None
        for field in fields(table)
        if field.name != "source_file" and (column := getattr(table, field.name)) is not None
    }


def collect_splits(dataset):
    return [(name, image_indices.tolist()) for name, image_indices in dataset.splits.items()]


def collect_boxes_by_image(dataset):
    """Return each image's size and sorted `(category, x, y, w, h)` tuples, by file name."""
    images, objects = dataset.images, dataset.objects
    boxes_by_image = {}
    for index, file_name in enumerate(images.file_name):
        image_objects = objects.take(objects.image == index)
        class_names = dataset.categories.name[image_objects.category]
        boxes = sorted(zip(class_names, *image_objects.box.round(9).T.tolist(), strict=True))
        boxes_by_image[file_name] = images.width[index], images.height[index], boxes
    return boxes_by_image


def test_every_entry_has_expected_counts_and_no_problems(stored_directory, datasets):
    expected_counts = json.loads((stored_directory / "expected.json").read_text())
    assert datasets.keys() == expected_counts.keys()
    for name, dataset in datasets.items():
        actual = {table_name: len(getattr(dataset, table_name) or ()) for table_name in TABLE_NAMES}
        actual["box_sum"] = dataset.objects.box.sum()
        # expected.json rounds box_sum to four decimals.
        assert actual == pytest.approx(expected_counts[name], rel=0, abs=5e-5), name
        assert {problem.code for problem in dataset.problems} <= {"pixel-convention"}, name


def test_every_coco_file_equals_its_parquet_directory(datasets):
    json_names = [name for name in datasets if name.endswith(".json")]
    assert json_names
    for name in json_names:
        coco, parquet = datasets[name], datasets[name.removesuffix(".json")]
        coco_columns, parquet_columns = collect_columns(coco), collect_columns(parquet)
        for column_name in COCO_REQUIRED_COLUMNS - parquet_columns.keys():
            coco_columns.pop(column_name, None)
        if parquet.objects.crowd is None and coco_columns.pop("objects.crowd", None):
            assert not coco.objects.crowd.any(), name
        assert coco_columns == parquet_columns, name
        assert collect_splits(coco) == collect_splits(parquet), name
        if "info" in parquet.metadata:
            assert coco.metadata == parquet.metadata, name
        else:
            assert coco.metadata == {"info": {}, "licenses": [], **parquet.metadata}, name


def test_every_parquet_column_is_loaded(stored_directory, datasets):
    """Compares with pyarrow's view of the files, since not every entry has a COCO copy."""
    parquet = pytest.importorskip("pyarrow.parquet")
    header_paths = sorted(stored_directory.glob("*/dataset.parquet"))
    assert header_paths
    for header_path in header_paths:
        directory = header_path.parent
        dataset = datasets[directory.name]
        (header,) = parquet.read_table(header_path).to_pylist()
        assert dataset.protocol == header["protocol"]
        assert dataset.declares_classes == header["declares_classes"]
        assert dataset.metadata == json.loads(header["metadata"])
        split_rows = parquet.read_table(directory / "splits.parquet").to_pylist()
        assert collect_splits(dataset) == [
            (name, [row["image"] for row in split_rows if row["split"] == name])
            for name in header["splits"]
        ]
        for table_name in header["tables"]:
            stored_columns = parquet.read_table(directory / f"{table_name}.parquet").to_pydict()
            for column_name, expected in stored_columns.items():
                if f"{table_name}.{column_name}" in header["json_columns"]:
                    expected = [None if text is None else json.loads(text) for text in expected]
                actual = read_column(dataset, table_name, column_name)
                assert actual == expected, f"{directory.name}: {table_name}.{column_name}"


def read_column(dataset, table_name, column_name):
    """Return the loaded values that correspond to a column of a version 1 Parquet file."""
    table = getattr(dataset, table_name)
    row_indices = range(len(table))
    match table_name, column_name:
        case ("images", "image") | ("categories", "category"):
            return list(row_indices)
        case "objects", "x" | "y" | "w" | "h":
            return table.box[:, "xywh".index(column_name)].tolist()
        case "objects" | "captions" | "labels", "file_name":
            return dataset.images.file_name[table.image].tolist()
        case _, "category_name":
            return dataset.categories.name[table.category].tolist()
        case "objects", "mask_kind":
            return table.mask.kind.tolist()
        case "objects", "mask_height" | "mask_width":
            return table.mask.size[:, int(column_name == "mask_width")].tolist()
        case "objects", "mask_polygons":
            return [[ring.tolist() for ring in table.mask.polygons[index]] for index in row_indices]
        case "objects", "mask_counts":
            return [table.mask.counts[index].tolist() for index in row_indices]
        case "objects", "mask_text":
            return [table.mask.text[index].tobytes() for index in row_indices]
        case "objects", "keypoints":
            return [table.keypoints[index].tolist() for index in row_indices]
    column = getattr(table, column_name)
    # Integer columns hold -1 where Parquet holds null.
    return [
        None if column.dtype.kind == "i" and value == -1 else value for value in column.tolist()
    ]


def test_every_voc_directory_has_boxes_of_its_parquet_directory(datasets):
    voc_names = [name for name in datasets if name.endswith("-as-voc")]
    assert voc_names
    for name in voc_names:
        voc, parquet = datasets[name], datasets[name.removesuffix("-as-voc")]
        assert voc.categories.name.tolist() == parquet.categories.name.tolist(), name
        assert collect_boxes_by_image(voc) == collect_boxes_by_image(parquet), name
