"""CVAT's shape types. A geometry has an element's tag as `type`, and its coordinates as text."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.io import outlines
from datasets_toolkit.io.outlines import Outline, ShapeError, parse_dimension, parse_finite_number
from datasets_toolkit.io.shapes import Geometry, ShapeDialect
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

CORNER_KEYS = ("xtl", "ytl", "xbr", "ybr")
_ELLIPSE_KEYS = ("cx", "cy", "rx", "ry")
COORDINATE_KEYS = frozenset(
    (*CORNER_KEYS, *_ELLIPSE_KEYS, "rotation", "points", "rle", "left", "top", "width", "height")
)


def format_numbers(values: Sequence[float]) -> list[str]:
    """Return the shortest text that reproduces each value, or "null" for NaN."""
    text = msgspec.json.encode(values)[1:-1].decode()
    return f"{text},".replace(".0,", ",").split(",")[: len(values)]


def _parse_outline(geometry: Geometry, image_size: tuple[int, int]) -> Outline | None:
    shape_type = geometry.get("type")
    try:
        if shape_type == "box":
            corners = [parse_finite_number(geometry[key]) for key in CORNER_KEYS]
            if degrees := parse_finite_number(geometry.get("rotation") or 0):
                return outlines.make_rotated_box_outline(corners, degrees)
            return Outline(corners)
        if shape_type == "polygon":
            return outlines.make_polygon_outline(_parse_points(geometry["points"]))
        if shape_type == "ellipse":
            values = [parse_finite_number(geometry[key]) for key in _ELLIPSE_KEYS]
            degrees = parse_finite_number(geometry.get("rotation") or 0)
            return outlines.make_ellipse_outline(values[:2], values[2:], degrees, "ellipse")
        if shape_type == "mask":
            return _parse_mask(geometry, image_size)
        return _parse_skeleton(geometry) if shape_type == "skeleton" else None
    except KeyError as error:
        raise ShapeError(catalogue.MISSING_COORDINATE, f"{shape_type} without {error}") from None


def _parse_points(text: Any) -> list[float]:
    pairs = [pair.split(",") for pair in str(text).split(";") if pair.strip()]
    return outlines.parse_point_pairs(pairs)


def _parse_mask(geometry: Geometry, image_size: tuple[int, int]) -> Outline:
    width, height = parse_dimension(geometry["width"]), parse_dimension(geometry["height"])
    outlines.require_bitmap_size(width, height)
    try:
        run_lengths = list(map(int, str(geometry["rle"]).split(",")))
    except ValueError:
        raise ShapeError(catalogue.INVALID_RLE_TOTAL) from None
    if min(run_lengths) < 0 or sum(run_lengths) != width * height:
        raise ShapeError(catalogue.INVALID_RLE_TOTAL)
    left, top = (int(parse_finite_number(geometry[key])) for key in ("left", "top"))
    bitmap = outlines.decode_run_lengths(run_lengths).reshape(height, width)
    return outlines.make_bitmap_outline(bitmap, left, top, image_size)


def _parse_skeleton(geometry: Geometry) -> Outline | None:
    """The keypoints are in the order of `point_names`, which the skeleton's label declares."""
    points: dict[str, list[float]] = {}
    for _, fields, _ in filter(lambda tree: tree[0] == "points", geometry.get("children", ())):
        if fields.get("outside") != "1" and len(point := _parse_points(fields["points"])) == 2:
            points[fields["label"]] = [*point, 1.0 if fields.get("occluded") == "1" else 2.0]
    if not points:
        return None
    names = geometry.get("point_names", points)
    keypoints = [value for name in names for value in points.get(name, (0.0, 0.0, 0.0))]
    corners = outlines.compute_bounds([value for point in points.values() for value in point[:2]])
    return Outline(corners, keypoints=keypoints, approximated_type="skeleton")


def _make_box(corners: Sequence[float]) -> Geometry:
    return {"type": "box", **dict(zip(CORNER_KEYS, format_numbers(corners), strict=True))}


def _make_polygon(points: Sequence[float]) -> Geometry:
    texts = format_numbers(points)
    pairs = map(",".join, zip(texts[0::2], texts[1::2], strict=True))
    return {"type": "polygon", "points": ";".join(pairs)}


def _make_bitmap(bitmap: Bools, left: int, top: int) -> Geometry:
    edges = np.flatnonzero(np.diff(bitmap.ravel(), prepend=False))
    rle = ", ".join(map(str, np.diff(edges, prepend=0, append=bitmap.size).tolist()))
    height, width = bitmap.shape
    return {"type": "mask", "rle": rle, "left": left, "top": top, "width": width, "height": height}


DIALECT = ShapeDialect(
    extra_key="cvat",
    parse_outline=_parse_outline,
    get_type=lambda geometry: str(geometry.get("type")),
    multipart_types=frozenset(("polygon",)),
    make_box=_make_box,
    make_polygon=_make_polygon,
    make_bitmap=_make_bitmap,
)
