"""Helpers that tests of every package share."""

import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from datasets_toolkit.schema import (
    Categories,
    Dataset,
    DtkError,
    Images,
    Objects,
    make_object_column,
)
from tests.conftest import ROOT

EXAMPLE = ROOT / "fixtures" / "example"
EXIF_ORIENTATION = 0x0112
DEFAULT_BOX = (10, 10, 20, 20)


def write_tree(root, files):
    """Write each str, bytes, or image given as `(width, height[, orientation])`. Return `root`."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            exif = Image.Exif()
            exif[EXIF_ORIENTATION] = content[2] if len(content) > 2 else 1
            Image.new("RGB", content[:2]).save(path, exif=exif)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def build_dataset(
    boxes,
    file_names=("a.jpg",),
    image=None,
    classes=("cat",),
    splits=None,
    size=(200, 100),
    **columns,
):
    """Build a dataset from lists. By default, every box is in image 0 and has class 0."""
    return Dataset(
        images=Images(
            file_name=make_object_column(file_names),
            width=np.full(len(file_names), size[0]),
            height=np.full(len(file_names), size[1]),
        ),
        categories=Categories(name=make_object_column(classes)),
        objects=Objects(
            image=np.array(image or [0] * len(boxes), np.int32),
            category=np.array(columns.pop("category", [0] * len(boxes)), np.int32),
            box=np.array(boxes, np.float64).reshape(-1, 4),
            **columns,
        ),
        splits={name: np.array(rows, np.int32) for name, rows in (splits or {}).items()},
    )


def build_from_tuples(images, objects, classes=None, *, splits=None, size=(200, 100), **columns):
    """Build a dataset whose objects name their classes.

    Args:
        images: An image count, or file names.
        objects: One `(image_index, class_name[, box])` tuple for each object.
        classes: The class names. The default is the order of first appearance in `objects`.
        splits: The image indices of each split.
        size: `(width, height)` of every image. With `(0, 0)`, boxes are normalised coordinates.
        **columns: Further object columns. A list becomes an int8 flag column.
    """
    file_names = [f"{index}.jpg" for index in range(images)] if isinstance(images, int) else images
    class_names = [name for _, name, *_ in objects]
    classes = list(dict.fromkeys(class_names)) if classes is None else classes
    index_by_name = {name: index for index, name in enumerate(classes)}
    dataset = build_dataset(
        [box[0] if box else DEFAULT_BOX for _, _, *box in objects],
        file_names,
        image=[image_index for image_index, *_ in objects],
        category=[index_by_name[name] for name in class_names],
        classes=classes,
        splits=splits,
        size=size,
        **{
            name: np.array(column, np.int8) if isinstance(column, list) else column
            for name, column in columns.items()
        },
    )
    if size[0]:
        return dataset
    return replace_columns(dataset, "images", normalised=np.ones(len(file_names), bool))


def build_two_image_dataset(file_name="a.jpg", class_name="cat", split_name="train"):
    """Build a dataset of two images, each with its own split, declared class and box."""
    dataset = build_dataset(
        [[1, 2, 10, 20], [3, 4, 30, 40]],
        [file_name, "b.jpg"],
        image=[0, 1],
        category=[0, 1],
        classes=[class_name, "dog"],
        splits={split_name: [0], "val": [1]},
        size=(64, 48),
    )
    return replace(dataset, declares_classes=True)


def replace_columns(dataset, table_name, **columns):
    """Return `dataset` with other columns in one table."""
    return replace(dataset, **{table_name: getattr(dataset, table_name).with_columns(**columns)})


def count_codes(problems, severity=None):
    """Return the number of occurrences of each problem code, optionally of one severity."""
    counts = Counter()
    for problem in problems:
        if severity in (None, problem.severity):
            counts[problem.code] += problem.count
    return dict(counts)


def capture_error(function, *arguments, **options):
    """Return the first problem of the `DtkError` that the call must raise."""
    with pytest.raises(DtkError) as raised:
        function(*arguments, **options)
    return raised.value.problems[0]


@contextmanager
def expect_error(error_type, code, *values):
    """Require an `error_type` whose first problem has `code`, and whose text has all `values`.

    `values` are parameter names and offending values, never phrases of a message.
    """
    with pytest.raises(error_type) as raised:
        yield raised
    assert raised.value.problems[0].code == code, raised.value
    assert_contains(str(raised.value), *values)


def assert_contains(text, *values):
    """Assert that `text` contains every value: a str as a substring, an int as a whole number."""
    patterns = (rf"\b{value}\b" if isinstance(value, int) else re.escape(value) for value in values)
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == [], text


def get_problem(problems, code):
    """Return the only problem that has `code`."""
    (problem,) = (problem for problem in problems if problem.code == code)
    return problem


def list_objects(dataset):
    """Return each object as `(file_name, class_name, box)`."""
    objects = dataset.objects
    columns = dataset.images.file_name[objects.image], dataset.categories.name[objects.category]
    return list(zip(*columns, map(tuple, objects.box.tolist()), strict=True))


def get_split_image_names(dataset):
    """Return the sorted image names of each split."""
    return {name: sorted(dataset.images.names[rows]) for name, rows in dataset.splits.items()}
