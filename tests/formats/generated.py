"""Seeded datasets that use every field, and the values by which two datasets are compared."""

import random
from collections import Counter
from itertools import product

import numpy as np
from PIL import Image

from datasets_toolkit.schema import (
    Attributes,
    Captions,
    Categories,
    Dataset,
    Images,
    Labels,
    Masks,
    Objects,
    Ragged,
    make_id_column,
    make_object_column,
)
from datasets_toolkit.schema.areas import compute_object_areas

SAFE_NAMES = ["a.jpg", "b.jpg", "sub/c.png", "00012.jpg", "d e.jpg", "猫.jpg"]
COLLIDING_NAMES = ["a.jpg", "a.png", "A.jpg", "x/images/a.jpg", "../up.jpg", "classes.jpg"]
CLASSES = ["zebra", "traffic light", "no", 'a & <b>, "c"', "never used"]
SPLITS = [
    {},
    {"train": [0, 1, 2], "val": [3, 4], "test": [5]},
    {"train": [0, 1], "val": [2], "trainval": [0, 1, 2], "night": [1, 3]},
]
OBJECT_COUNT = 18
FLAGS = ("difficult", "truncated", "ignore")
_UNCOMPARED_COLUMNS = (
    *("image", "category", "picture", "shifted", "num_keypoints"),
    *("source_file", "source_line", "source_record"),
)


def generate_dataset(seed, image_directory):
    """Write the image files, and return a dataset in which `get_row_keys` identifies every row."""
    generator = random.Random(seed)
    file_names = COLLIDING_NAMES if seed % 2 else SAFE_NAMES
    widths = [60 + row for row in range(len(file_names))]
    image_paths = [f"{image_directory}/{row}{name[-4:]}" for row, name in enumerate(file_names)]
    for image_path, width in zip(image_paths, widths, strict=True):
        Image.new("RGB", (width, 50)).save(image_path)
    # The last image and the last class have no objects.
    pairs = sorted(generator.sample(list(product(range(5), range(4))), OBJECT_COUNT))
    image_indices, class_indices = np.array(pairs, np.int32).T
    boxes = [
        [round(generator.uniform(*limits), 2) for limits in [(0, 20), (0, 20), (5, 25), (5, 25)]]
        for _ in pairs
    ]
    boxes[0][2] += 60 * (seed % 2)  # It extends outside the image.

    def choose_values(*choices):
        return [generator.choice(choices) for _ in pairs]

    columns = {name: np.array(choose_values(0, 0, 1), np.int8) for name in FLAGS}
    # Object 3 is a crowd. Object 5 declares `occluded`, which makes it a single mask from CVAT.
    rows = np.arange(OBJECT_COUNT)
    columns["crowd"] = np.isin(rows, (3, 5)).astype(np.int8)
    columns["group_of"] = (rows == 7).astype(np.int8)
    columns["occluded"] = np.where(rows == 3, -1, choose_values(0, 0, 1)).astype(np.int8)
    if seed % 4 < 2:
        columns["mask"] = Masks.from_segmentations(
            [
                _generate_mask(generator, box, widths[image_index])
                for box, image_index in zip(boxes, image_indices, strict=True)
            ]
        )
    if seed % 4 in (1, 2):
        columns["keypoints"] = Ragged.from_lists([[x + 1, y + 1, 2, 0, 0, 0] for x, y, *_ in boxes])
    if seed % 4 == 3:
        columns["score"] = np.array(choose_values(0.25, 0.5, 0.875))
    keypoint_names = make_object_column([["head", "tail"]] * len(CLASSES))
    return Dataset(
        images=Images(
            file_name=make_object_column(file_names),
            width=np.array(widths),
            height=np.full(len(widths), 50),
            id=make_id_column([90 - 7 * row for row in range(len(widths))]),
            picture=make_object_column(image_paths),
            attributes=Attributes.from_dicts([{"weather": "fog"}, None, {"indoor": True}] * 2),
            extra=make_object_column({"camera": f"c{row}"} for row in range(len(widths))),
        ),
        categories=Categories(
            name=make_object_column(CLASSES),
            id=make_id_column([0, 3, 4, 9, 20]),
            supercategory=make_object_column(["animal", "street", None, None, None]),
            code=make_object_column(["n02391049", "n06874185", None, None, None]),
            keypoints=keypoint_names if "keypoints" in columns else None,
        ),
        objects=Objects(
            image=image_indices.copy(),
            category=class_indices.copy(),
            box=np.array(boxes),
            id=make_id_column([100 + 3 * row for row in range(OBJECT_COUNT)]),
            area=np.array(choose_values(np.nan, 17.5)),
            pose=make_object_column(choose_values(None, "Left")),
            parts=make_object_column(
                choose_values(None, [{"name": "head", "bbox": [1.0, 2.0, 3.0, 4.0]}])
            ),
            actions=make_object_column(choose_values(None, {"jumping": 1})),
            attributes=Attributes.from_dicts(
                choose_values(None, {"wet": True}, {"colour": "red", "age": 3})
            ),
            extra=make_object_column(choose_values(None, {"track": 7})),
            **columns,
        ),
        captions=Captions(image=np.array([1], np.int32), text=make_object_column(["A zebra."])),
        labels=Labels(
            image=np.array([0, 1, 5], np.int32),
            category=np.array([4, 0, 1], np.int32),
            status=np.array([0, 1, 2], np.int8),
        ),
        splits={name: np.array(rows, np.int32) for name, rows in SPLITS[seed % 3].items()},
        metadata={"info": {"year": 2020}},
        declares_classes=True,
    )


def _generate_mask(generator, box, image_width):
    x, y, w, h = box
    triangle = [x, y, x + w, y, x, y + h]
    corner = [x + w, y + h, x + w - 1, y + h, x + w, y + h - 1]
    rle = {"size": [50, image_width], "counts": [505, 9, 41, 3, 3, 3, 50 * image_width - 564]}
    return generator.choice([None, [triangle], [triangle], [triangle, corner], rle])


def get_row_keys(dataset, table):
    """Identify the rows of a table by their image's width and their class's name."""
    if isinstance(table, Images):
        return table.width.tolist()
    if isinstance(table, Categories):
        return table.name.tolist()
    widths = dataset.images.width[table.image].tolist()
    if isinstance(table, Captions):
        return widths
    return list(zip(widths, dataset.categories.name[table.category], strict=True))


def count_values(dataset):
    """Return the multiset of `iterate_values`, for a dataset whose row keys are not unique."""
    return Counter((item, repr(value)) for item, value in iterate_values(dataset))


def iterate_values(dataset):
    """Yield every informative value of a dataset, as `((field, row key), value)`.

    A field is `objects.box`, `objects.attributes.wet`, `images.voc.folder` (from `extra`),
    `metadata` or `splits`. The field that is a table's name records that the row exists.
    """
    tables = {
        "images": dataset.images.with_columns(name=dataset.images.names),
        "categories": dataset.categories,
        "objects": dataset.objects.with_columns(area=compute_object_areas(dataset)),
        "captions": dataset.captions,
        "labels": dataset.labels,
    }
    for table_name, table in tables.items():
        columns = {} if table is None else table.get_columns()
        for row, key in enumerate(get_row_keys(dataset, table) if columns else ()):
            yield (table_name, key), True
            for name, column in columns.items():
                for field, value in _list_cell_values(name, column, row):
                    yield (f"{table_name}.{field}", key), _normalise_value(value)
    for name, rows in dataset.splits.items():
        yield ("splits", name), sorted(dataset.images.width[rows].tolist())
    for field, value in _flatten_fields(dataset.metadata):
        yield ("metadata", field), _normalise_value(value)
    if dataset.declares_classes:
        yield ("class order", None), dataset.categories.name.tolist()


def find_differences(before, after):
    """Return the `(field, row key)` of each value that is lost or changed, and each new polygon.

    A missing row is one difference, whatever its values.
    """
    expected, actual = dict(iterate_values(before)), dict(iterate_values(after))
    differences = {item for item, value in expected.items() if actual.get(item) != value}
    differences |= {
        ("objects.polygon", key)
        for (field, key), value in actual.items()
        if field == "objects.mask"
        and isinstance(value, list)
        and not isinstance(expected.get((field, key)), list)
    }
    return {
        (field, key)
        for field, key in differences
        if "." not in field or (field.partition(".")[0], key) not in differences
    }


def _list_cell_values(name, column, row):
    if name in _UNCOMPARED_COLUMNS:
        return []
    value = column.get_segmentation(row) if name == "mask" else column[row]
    if name in ("extra", "attributes"):
        return list(_flatten_fields(value or {}, "attributes." if name == "attributes" else ""))
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    while name == "keypoints" and value and value[-3:] == [0, 0, 0]:
        value = value[:-3]  # Trailing unlabelled points carry no information.
    is_unset = isinstance(value, int | float) and not (
        value > 0 or (value == 0 and name in ("id", "status"))
    )
    return [] if is_unset or value in (None, "", "Unspecified", [], {}) else [(name, value)]


def _flatten_fields(fields, prefix=""):
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten_fields(value, f"{prefix}{key}.")
        elif value not in (None, "", []):
            yield prefix + key, value


def _normalise_value(value):
    """Round numbers to the precision that every format keeps, and make tuples lists."""
    if isinstance(value, dict):
        return {key: _normalise_value(item) for key, item in sorted(value.items())}
    if isinstance(value, list | tuple):
        return list(map(_normalise_value, value))
    return round(float(value), 6) + 0.0 if type(value) in (int, float) else value
