"""Reads the polygons, rotated boxes and attributes that labelling tools add to an `<object>`.

A shape becomes the object's mask. Its elements also stay in `extra`, and are written back for as
long as they describe that mask. Its coordinates are continuous in every pixel convention.
"""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from datasets_toolkit.formats.xml import EXTRA_KEY
from datasets_toolkit.formats.xml.records import Record
from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.geometry.boxes import convert_to_corners
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.outlines import (
    Outline,
    ShapeError,
    make_polygon_outline,
    make_rotated_box_outline,
    parse_finite_number,
)
from datasets_toolkit.schema import Dataset
from datasets_toolkit.schema.masks import NO_MASK, Masks
lazy from datasets_toolkit.schema.areas import compute_object_areas
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

ROTATED_BOX_KEY = "#rotated"
"""In `extra`: the unrotated `xmin, ymin, xmax, ymax` and the degrees of a box that CVAT rotated."""
ROTATION_ATTRIBUTE = "rotation"
SHAPE_KEYS = frozenset((ROTATED_BOX_KEY, "robndbox", "polygon", "bndbox"))

_VERTEX_TAG = re.compile(r"x(\d{1,6})")
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,20})?")


def parse_shape(record: Record) -> Outline | None:
    """Return the outline of the shape in an object's remainder, or None if it has none.

    Raises:
        ShapeError: If the shape is incomplete, or has an invalid number.
    """
    match record:
        case {"#rotated": [_, _, _, _, _] as values}:
            *corners, degrees = map(parse_finite_number, values)
            return make_rotated_box_outline(corners, degrees)
        case {"robndbox": dict() as fields}:  # roLabelImg, whose angle is clockwise.
            x, y, w, h, radians = _parse_numbers(fields, ["cx", "cy", "w", "h", "angle"])
            corners = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
            return make_rotated_box_outline(corners, math.degrees(radians))
        case {"polygon": dict() as fields} | {"bndbox": {"x3": _} as fields}:
            return make_polygon_outline(_parse_vertices(fields))
    return None


def pop_attributes(record: Record) -> dict[str, Any] | None:
    """Remove and return CVAT's `<attributes>`, if it has only distinct names with a value each."""
    container = record.get("attributes")
    if not isinstance(container, dict) or container.keys() != {"attribute"}:
        return None
    items = container["attribute"]
    attributes = {}
    for item in items if isinstance(items, list) else [items]:
        match item:
            case {"name": str(name), "value": str(text)} if len(item) == 2:
                if name in attributes:
                    return None
                attributes[name] = parse_attribute_value(text)
            case _:
                return None
    del record["attributes"]
    return attributes


def parse_attribute_value(text: str) -> bool | int | float | str:
    """Return the boolean or number whose `str` is `text`, or else `text`.

    Examples:
        >>> [parse_attribute_value(text) for text in ("True", "7", "0.5", "007")]
        [True, 7, 0.5, '007']
    """
    if regex_match := _NUMBER.fullmatch(text):
        number = float(text) if regex_match[1] else int(text)
        return number if str(number) == text else text
    return {"True": True, "False": False}.get(text, text)


def get_rotation(attributes: dict[str, Any] | None) -> float:
    """Return the clockwise degrees in CVAT's attribute, or 0 if there is no such number."""
    with suppress(ShapeError):
        return parse_finite_number((attributes or {}).get(ROTATION_ATTRIBUTE, 0))
    return 0


def reconcile_shapes(dataset: Dataset) -> Dataset:
    """Remove each mask that a shape in `extra` stores, and each shape whose mask was edited."""
    objects = dataset.objects
    if objects.extra is None:
        return dataset
    shape_rows = [
        row
        for row, extra in enumerate(objects.extra.tolist())
        if extra and isinstance(fields := extra.get(EXTRA_KEY), dict) and SHAPE_KEYS & fields.keys()
    ]
    if not shape_rows:
        return dataset
    extras = objects.extra.copy()
    masks: list[Any] = [None] * len(objects)
    if objects.mask is not None:
        masks = objects.mask.to_segmentations()
    stored_masks: list[Any] = [None] * len(objects)
    for row in shape_rows:
        record = get_format_extra(extras, row, EXTRA_KEY)
        try:
            outline = parse_shape(record)
        except ShapeError:
            continue
        if outline is not None and _describes_object(outline, masks[row], objects.box[row]):
            stored_masks[row] = outline.mask
        elif outline is not None:
            fields = {tag: value for tag, value in record.items() if tag not in SHAPE_KEYS}
            extras[row] = extras[row] | {EXTRA_KEY: fields}
    is_stored, area = np.array(list(map(bool, stored_masks))), objects.area
    if area is not None and is_stored.any():  # An area that follows from the shape is stored too.
        reloaded = objects.with_columns(mask=Masks.from_segmentations(stored_masks), area=None)
        is_derivable = np.isclose(area, compute_object_areas(replace(dataset, objects=reloaded)))
        area = np.where(is_stored & is_derivable, np.nan, area)
    mask = objects.mask
    if mask is not None:
        mask = replace(mask, kind=np.where(is_stored, NO_MASK, mask.kind).astype(np.uint8))
    return replace(dataset, objects=objects.with_columns(extra=extras, mask=mask, area=area))


def _describes_object(outline: Outline, mask: Any, box: Floats) -> bool:
    polygons: Any = outline.mask
    if not isinstance(mask, list) or list(map(len, mask)) != list(map(len, polygons)):
        return False
    if np.size(mask):
        return np.allclose(mask, polygons, rtol=0, atol=1e-6)
    # With "mask-sizes" only the vertex counts were read. A `<bndbox>` may be rounded, or one-based.
    return np.allclose(convert_to_corners(box[None]), [outline.corners], rtol=0, atol=2)


def _parse_vertices(fields: Record) -> list[float]:
    """Parse `<x1> <y1> <x2> ...`, or repeated `<pt>` or `<point>` with `<x>` and `<y>`."""
    if isinstance(points := fields.get("pt") or fields.get("point"), list):
        return [value for point in points for value in _parse_numbers(point, ["x", "y"])]
    numbers = sorted((tag[1] for tag in map(_VERTEX_TAG.fullmatch, fields) if tag), key=int)
    return _parse_numbers(fields, [axis + number for number in numbers for axis in "xy"])


def _parse_numbers(fields: object, tags: list[str]) -> list[float]:
    texts = fields if isinstance(fields, dict) else {}
    for tag in tags:
        if not isinstance(texts.get(tag), str):
            raise ShapeError(catalogue.INCOMPLETE_SHAPE, f"expected exactly one <{tag}>")
    return [parse_finite_number(texts[tag]) for tag in tags]
