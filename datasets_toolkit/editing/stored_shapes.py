"""Applies class edits to the shapes that are not objects: lines, points and tags.

A reader stores them in `images.extra`, as a list under its format's key and `OTHER_SHAPES`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from datasets_toolkit.editing.changes import with_problems
from datasets_toolkit.io.shapes import OTHER_SHAPES
from datasets_toolkit.schema import (
    Categories,
    Dataset,
    make_object_column,
    make_optional_attributes,
)
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

type _Shape = dict[str, Any]


def list_editable_classes(dataset: Dataset) -> Categories:
    """Return the categories, followed by the labels that only stored shapes have."""
    labels = {_get_label(shape) for _, _, shapes in _iterate_lists(dataset) for shape in shapes}
    names = sorted(labels.difference(dataset.categories.name, [""]))
    if not names:
        return dataset.categories
    return Categories.concatenate([dataset.categories, Categories(name=make_object_column(names))])


def filter_stored_shapes(dataset: Dataset, labels: set[str], is_included: bool) -> Dataset:
    """Keep only the stored shapes with one of `labels` or, unless `is_included`, remove those.

    A region to ignore applies to every class, so only excluding its label removes it.
    """

    def filter_shape(shape: _Shape) -> _Shape | None:
        if is_included and shape.get("is_ignored"):
            return shape
        return shape if (_get_label(shape) in labels) == is_included else None

    edited, rows = _edit_shapes(dataset, filter_shape)
    locations = list(map(dataset.locate_image, rows))
    return with_problems(edited, catalogue.STORED_SHAPE_REMOVED.report_locations(locations))


def rename_stored_shapes(dataset: Dataset, renames: Mapping[str, str]) -> Dataset:
    """Replace the label of each stored shape that is a key of `renames`."""

    def rename_shape(shape: _Shape) -> _Shape:
        label = _get_label(shape)
        return shape if renames.get(label, label) == label else shape | {"label": renames[label]}

    edited, rows = _edit_shapes(dataset, rename_shape) if renames else (dataset, [])
    locations = list(map(dataset.locate_image, rows))
    return with_problems(edited, catalogue.STORED_SHAPE_RENAMED.report_locations(locations))


def _get_label(shape: _Shape) -> str:
    return str(shape.get("label", ""))


def _iterate_lists(dataset: Dataset) -> Iterator[tuple[int, str, list[_Shape]]]:
    """Yield the image row, the format's key and the shapes of each well-formed list."""
    column = dataset.images.extra
    for row, extra in enumerate(() if column is None else column.tolist()):
        for key, fields in extra.items() if extra else ():
            shapes = fields.get(OTHER_SHAPES) if isinstance(fields, dict) else None
            if isinstance(shapes, list) and all(isinstance(shape, dict) for shape in shapes):
                yield row, key, shapes


def _edit_shapes(
    dataset: Dataset, edit_shape: Callable[[_Shape], _Shape | None]
) -> tuple[Dataset, list[int]]:
    """Return the edited dataset, and the image row of each changed or removed (None) shape."""
    images, changed_rows = dataset.images, []
    if images.extra is None:
        return dataset, []
    extra = images.extra.copy()
    attributes: list[Any] = list(images.attributes or [None] * len(images))
    for row, key, shapes in _iterate_lists(dataset):
        new_shapes = list(map(edit_shape, shapes))
        for shape, new_shape in zip(shapes, new_shapes, strict=True):
            if new_shape is not shape:
                changed_rows.append(row)
            if new_shape is None and isinstance(names := shape.get("image_attribute_names"), list):
                items = (attributes[row] or {}).items()
                attributes[row] = {name: value for name, value in items if name not in names}
        fields = extra[row][key] | {OTHER_SHAPES: list(filter(None, new_shapes))}
        extra[row] = extra[row] | {key: fields}
    if not changed_rows:
        return dataset, []
    images = images.with_columns(extra=extra, attributes=make_optional_attributes(attributes))
    return replace(dataset, images=images), changed_rows
