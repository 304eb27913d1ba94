"""Converts the keys that COCO does not define to columns, and keeps the others as `extra`."""

from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np

from datasets_toolkit.formats.coco.coercion import extract_columns
from datasets_toolkit.formats.coco.fields import remove_vertices
from datasets_toolkit.geometry.arrays import Bools, Values
from datasets_toolkit.geometry.boxes import convert_from_corners, convert_to_corners
from datasets_toolkit.schema import (
    Masks,
    Objects,
    make_object_column,
    make_optional_attributes,
    make_optional_column,
)
lazy from datasets_toolkit.io.outlines import make_rotated_box_outline

_Finite = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class _Part(TypedDict):
    name: str
    bbox: tuple[_Finite, _Finite, _Finite, _Finite]


_IMAGE_KEY_TYPES = {"attributes": dict[str, Any]}
_OBJECT_KEY_TYPES = {
    "pose": str,
    "parts": list[_Part],
    "actions": dict[str, int],
    "attributes": dict[str, Any],
}


def build_image_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """Return the `attributes` and `extra` columns of images, from their parsed columns."""
    return _extract_from_extra(columns, ["coco_url"], _IMAGE_KEY_TYPES)


def with_optional_columns(
    objects: Objects, columns: dict[str, Any], is_caption: Bools, requested_fields: frozenset[str]
) -> tuple[Objects, list[int]]:
    """Set the flags and CVAT's rotation, and if `extra` is requested, all other optional columns.

    Args:
        objects: N objects, one for each annotation record.
        columns: The parsed (N,) columns of those records, by key.
        is_caption: (N,) bool. True for the records that are captions.
        requested_fields: The optional fields to read.

    Returns:
        The objects, and the rows whose box was rotated.
    """
    flags = {
        key: np.array([-1 if value is None else value for value in columns[key]], np.int8)
        for key in ("truncated", "occluded")
        if key in columns and all(value in (None, 0, 1) for value in columns[key])
    }
    objects, columns = objects.with_columns(**flags), dict(columns)
    cvat_keys: dict[int, dict[str, None]] = {}
    angles: dict[int, float] = {}
    if "attributes" in columns:
        columns["attributes"], cvat_keys, angles, objects = _extract_cvat_attributes(
            columns["attributes"].tolist(), objects
        )
    if angles:
        objects = _rotate_boxes(objects, angles, "masks" in requested_fields)
    if "extra" not in requested_fields or is_caption.all():
        return objects, list(angles)
    if "extra" in columns and is_caption.any():
        columns["extra"] = np.where(is_caption, np.array(None), columns["extra"])
    keys = [key for key in ("caption", "truncated", "occluded", "attributes") if key not in flags]
    optional_columns = _extract_from_extra(columns, keys, _OBJECT_KEY_TYPES)
    if cvat_keys:
        extra = optional_columns.get("extra")
        extra = optional_columns["extra"] = np.full(len(objects), None) if extra is None else extra
        for row, placeholders in cvat_keys.items():
            fields = extra[row] or {}
            extra[row] = fields | {"attributes": fields.get("attributes", {}) | placeholders}
    return objects.with_columns(**optional_columns), list(angles)


def _extract_from_extra(
    columns: dict[str, Any], keys: list[str], key_types: dict[str, Any]
) -> dict[str, Any]:
    """Add the columns of `keys` to `extra`, and then extract the columns of `key_types` from it."""
    keys = [key for key in keys if key in columns]
    if "extra" not in columns and not keys:
        return {}
    rows = columns["extra"].tolist() if "extra" in columns else [None] * len(columns[keys[0]])
    for key in keys:
        rows = [
            fields if value is None else {**(fields or {}), key: value}
            for fields, value in zip(rows, columns[key].tolist(), strict=True)
        ]
    result: dict[str, Any] = extract_columns(rows, key_types)
    if "attributes" in result:
        result["attributes"] = make_optional_attributes(result["attributes"].tolist())
    return result | {"extra": make_optional_column([fields or None for fields in rows])}


def _extract_cvat_attributes(
    attributes: list[Any], objects: Objects
) -> tuple[Values, dict[int, dict[str, None]], dict[int, float], Objects]:
    """Take `occluded` and `rotation` from each of N `attributes` that has a boolean `occluded`.

    Returns:
        The (N,) attributes without those keys; for each such row, the removed keys with None
        values, which in `extra` make the writer restore them; each rotated row's angle in degrees;
        and the objects with their `occluded` flag.
    """
    removed_keys, angles = {}, {}
    occluded = np.full(len(objects), -1, np.int8)
    for row, fields in enumerate(attributes):
        if isinstance(fields, dict) and isinstance(fields.get("occluded"), bool):
            occluded[row] = fields["occluded"]
            removed_keys[row] = dict.fromkeys(["occluded"])
            if _is_angle(fields.get("rotation")):
                removed_keys[row]["rotation"] = None
                if fields["rotation"] % 360 and not np.isnan(objects.box[row, 0]):
                    angles[row] = fields["rotation"]
            attributes[row] = {
                key: value for key, value in fields.items() if key not in removed_keys[row]
            }
    if removed_keys:
        if objects.occluded is not None:
            occluded = np.where(occluded < 0, objects.occluded, occluded)
        objects = objects.with_columns(occluded=occluded)
    return make_object_column(attributes), removed_keys, angles, objects


def _is_angle(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e9


def _rotate_boxes(objects: Objects, angles: dict[int, float], builds_masks: bool) -> Objects:
    """Rotate boxes clockwise by `angles` in degrees. Each becomes its extent and a polygon."""
    rows = np.array(list(angles))
    corners = convert_to_corners(objects.box[rows]).tolist()
    outlines = list(map(make_rotated_box_outline, corners, angles.values(), strict=True))
    boxes, masks = objects.box.copy(), objects.mask
    areas = np.full(len(objects), np.nan) if objects.area is None else objects.area.copy()
    areas[rows] = np.where(np.isnan(areas[rows]), boxes[rows, 2] * boxes[rows, 3], areas[rows])
    boxes[rows] = convert_from_corners(np.array([outline.corners for outline in outlines]))
    if masks is not None or builds_masks:
        polygons = Masks.from_segmentations([outline.mask for outline in outlines])
        masks = polygons.make_empty_rows(len(objects)) if masks is None else masks
        if masks.polygons.items.items.ndim > 1:
            polygons = remove_vertices(polygons)
        indices = np.arange(len(objects))
        indices[rows] = np.where(masks.kind[rows] > 0, rows, len(objects) + np.arange(len(rows)))
        masks = Masks.concatenate([masks, polygons]).take(indices)
    return objects.with_columns(box=boxes, area=areas, mask=masks)
