"""LabelMe's shape types, and the paths in a directory of its files."""

import base64
import io
import math
import posixpath
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
lazy from PIL import Image

from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.io import outlines
from datasets_toolkit.io.embedded_images import open_embedded_image
from datasets_toolkit.io.outlines import Outline, ShapeError
from datasets_toolkit.io.shapes import Geometry, PointCodec, ShapeDialect
from datasets_toolkit.schema.names import get_base_name
from datasets_toolkit.schema.splits import is_split_directory
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

CLASS_LIST_NAME = "labels.txt"
KEYPOINT_LIST_NAME = "keypoint_names.txt"
"""Each line has a class and its keypoint names, separated by tabs."""
VERSION = "5.7.0"
"""Written if the source has no version."""
MAX_FILE_BYTES = 256 << 20

_ROTATED_BOX_TYPES = ("oriented_rectangle", "rotation")  # The second is X-AnyLabeling's.
_POINT_COUNTS = {
    "rectangle": (2, 4),
    "circle": (2,),
    "mask": (2,),
    **dict.fromkeys((*_ROTATED_BOX_TYPES, "quadrilateral"), (4,)),
}

_is_split_directory = lru_cache(maxsize=1024)(is_split_directory)


def partition_split_directory(path: str) -> tuple[str, str]:
    """Return the top directory of `path` if it names a split, or else "", and the remainder."""
    directory, _, remainder = path.partition("/")
    return (directory, remainder) if remainder and _is_split_directory(directory) else ("", path)


def resolve_image_path(image_path: str, label_name: str) -> str:
    """Return the file name for an `imagePath`, which is relative to the label file `label_name`.

    A path that is absolute or leads outside the dataset is reduced to its base name.
    """
    if not image_path:
        return ""
    directory, path = label_name[: label_name.rfind("/") + 1], image_path.replace("\\", "/")
    file_name = posixpath.normpath(directory + path)
    if ":" in path or path.startswith("/") or file_name.startswith("../"):
        return directory + get_base_name(path)
    return file_name


def make_image_path(file_name: str, label_name: str) -> str:
    """Return the `imagePath` that leads from the label file `label_name` to `file_name`."""
    directory = label_name[: label_name.rfind("/") + 1]
    if not file_name or file_name.startswith(directory):
        return file_name[len(directory) :]
    return posixpath.relpath(f"/{file_name}", f"/{directory}")


def make_geometry(shape_type: str, points: Sequence[float]) -> Geometry:
    """Return a geometry from a flat point list."""
    pairs = [[x, y] for x, y in zip(points[0::2], points[1::2], strict=True)]
    return {"points": pairs, "shape_type": shape_type}


def _get_type(geometry: Geometry) -> str:
    return str(geometry.get("shape_type") or "polygon").strip().lower()


def _parse_outline(geometry: Geometry, image_size: tuple[int, int]) -> Outline | None:
    shape_type, points = _get_type(geometry), outlines.parse_point_pairs(geometry.get("points"))
    if shape_type == "polygon":
        return outlines.make_polygon_outline(points)
    if shape_type not in _POINT_COUNTS:
        return None
    if len(points) // 2 not in _POINT_COUNTS[shape_type]:
        raise ShapeError(catalogue.WRONG_POINT_COUNT, f"{shape_type} with {len(points) // 2}")
    if shape_type == "circle":
        radius = math.dist(points[:2], points[2:])
        return outlines.make_ellipse_outline(points[:2], (radius, radius), 0, "circle")
    corners = outlines.compute_bounds(points)
    if shape_type == "mask":
        with open_embedded_image(geometry.get("mask"), ["PNG"]) as image:
            outlines.require_bitmap_size(*image.size)
            bitmap = np.asarray(image.convert("L")) > 0
        return outlines.make_bitmap_outline(bitmap, int(corners[0]), int(corners[1]), image_size)
    if shape_type == "quadrilateral":
        return outlines.make_polygon_outline(points, "quadrilateral")
    if shape_type in _ROTATED_BOX_TYPES or not set(points) <= set(corners):
        return outlines.make_polygon_outline(points, "rotated box")
    return Outline(corners)


def _parse_point(geometry: Geometry) -> list[float] | None:
    if _get_type(geometry) != "point" or len(geometry["points"]) != 1:
        return None
    return outlines.parse_point_pairs(geometry["points"])


def _make_bitmap(bitmap: Bools, left: int, top: int) -> Geometry:
    height, width = bitmap.shape
    # The reader decodes a mask with Pillow, which rejects over twice `MAX_IMAGE_PIXELS`.
    if Image.MAX_IMAGE_PIXELS is not None and bitmap.size > 2 * Image.MAX_IMAGE_PIXELS:
        raise ShapeError(
            catalogue.MASK_TOO_LARGE, f"{width} x {height}", max_pixels=2 * Image.MAX_IMAGE_PIXELS
        )
    png = io.BytesIO()
    Image.fromarray(bitmap.astype(np.uint8)).save(png, "PNG")
    geometry = make_geometry("mask", (left, top, left + width - 1, top + height - 1))
    return {**geometry, "mask": base64.b64encode(png.getvalue()).decode()}


DIALECT = ShapeDialect(
    extra_key="labelme",
    parse_outline=_parse_outline,
    get_type=_get_type,
    multipart_types=frozenset(("polygon", *_POINT_COUNTS)) - {"mask"},
    make_box=partial(make_geometry, "rectangle"),
    make_polygon=partial(make_geometry, "polygon"),
    make_bitmap=_make_bitmap,
    points=PointCodec(_parse_point, partial(make_geometry, "point")),
    ignored_labels=frozenset(("__ignore__", "_background_")),
)
