"""Converts polygons, rotated boxes, ellipses and bitmaps to a bounding box and a mask.

Coordinates are continuous pixels with y pointing down. A point list is `x0, y0, x1, y1, ...`.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from datasets_toolkit.geometry.arrays import Bools, Floats
from datasets_toolkit.io.numbers import is_ambiguous_number, parse_number
from datasets_toolkit.schema.masks import Segmentation
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import shapes as shape_catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

MAX_BITMAP_PIXELS = 1 << 28
"""The largest pixel count of one mask's bitmap."""
MAX_IMAGE_DIMENSION = 1 << 24
"""The largest width or height, in pixels."""
MAX_COORDINATE = 1e150
"""The area of a box with a larger coordinate would overflow float64."""
_ELLIPSE_VERTEX_COUNT = 64


class ShapeError(ValueError):
    """A shape, or the file or image record that contains it, is invalid.

    Args:
        template: The problem to report.
        detail: The `Location.detail` of this occurrence.
        **parameters: The values of the template's placeholders.
    """

    def __init__(self, template: ProblemTemplate, detail: str = "", **parameters: object) -> None:
        super().__init__(template, detail)
        self.template, self.detail, self.parameters = template, detail, parameters


class Outline(NamedTuple):
    """The geometry of one object.

    Attributes:
        corners: `xmin, ymin, xmax, ymax` of the bounding box.
        mask: Polygons or run lengths, as in COCO.
        keypoints: `x, y, visibility` of each keypoint.
        approximated_type: The source shape's type, if the other fields cannot reproduce it.
    """

    corners: Sequence[float]
    mask: Segmentation = None
    keypoints: list[float] | None = None
    approximated_type: str = ""


def parse_finite_number(value: object) -> float:
    """Parse a coordinate or score with `parse_number`, or raise `ShapeError`."""
    try:
        number = parse_number(value)
    except ValueError:
        if is_ambiguous_number(value):
            raise ShapeError(format_catalogue.AMBIGUOUS_NUMBER, repr(value)) from None
        raise ShapeError(shape_catalogue.NOT_A_NUMBER, repr(value)[:60]) from None
    if not abs(number) < MAX_COORDINATE:
        raise ShapeError(format_catalogue.NON_FINITE_NUMBER, repr(value)[:60])
    return number


def parse_dimension(value: Any) -> int:
    """Parse a width or height in pixels. Return 0 for None or an empty string."""
    is_integer = type(value) is int or (type(value) is str and len(value) < 9 and value.isdecimal())
    if is_integer and 0 <= (dimension := int(value)) <= MAX_IMAGE_DIMENSION:
        return dimension
    length = 0.0 if value in (None, "") else parse_finite_number(value)
    if not (0 <= length <= MAX_IMAGE_DIMENSION and length.is_integer()):
        raise ShapeError(
            shape_catalogue.INVALID_DIMENSION, repr(value)[:60], max_dimension=MAX_IMAGE_DIMENSION
        )
    return int(length)


def parse_point_pairs(pairs: Any) -> list[float]:
    """Convert `[[x, y], ...]`, with numbers or text, to a point list."""
    are_lists = isinstance(pairs, list) and set(map(type, pairs)) <= {list}
    if not are_lists or not set(map(len, pairs)) <= {2}:
        raise ShapeError(shape_catalogue.INVALID_POINTS, repr(pairs)[:60])
    values = list(chain.from_iterable(pairs))
    value_types = set(map(type, values))
    # `float` accepts underscores between digits, which `parse_number` rejects.
    if value_types <= {int, float} or (value_types == {str} and "_" not in "".join(values)):
        with suppress(OverflowError, ValueError):
            points = list(map(float, values))
            if sum(map(abs, points)) < MAX_COORDINATE:
                return points
    return list(map(parse_finite_number, values))


def compute_bounds(points: Sequence[float]) -> list[float]:
    """Return `xmin, ymin, xmax, ymax` of a non-empty point list."""
    xs, ys = points[0::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def list_box_vertices(corners: Sequence[float]) -> list[float]:
    """Return the point list of the box `xmin, ymin, xmax, ymax`, clockwise from the top left."""
    left, top, right, bottom = corners
    return [left, top, right, top, right, bottom, left, bottom]


def make_polygon_outline(points: list[float], approximated_type: str = "") -> Outline:
    """Return the outline of a polygon. Raise `ShapeError` if it has fewer than 3 vertices."""
    if len(points) < 6:
        raise ShapeError(shape_catalogue.TOO_FEW_VERTICES, f"{len(points) // 2} given")
    return Outline(compute_bounds(points), [points], approximated_type=approximated_type)


def make_rotated_box_outline(corners: Sequence[float], degrees: float) -> Outline:
    """Rotate the box `xmin, ymin, xmax, ymax` clockwise by `degrees` about its centre."""
    centre = (corners[0] + corners[2]) / 2, (corners[1] + corners[3]) / 2
    offsets = np.reshape(list_box_vertices(corners), (4, 2)) - centre
    return make_polygon_outline(_transform_offsets(offsets, centre, degrees), "rotated box")


def make_ellipse_outline(
    centre: Sequence[float], radii: Sequence[float], degrees: float, shape_type: str
) -> Outline:
    """Return an ellipse's exact bounding box, and a polygon whose vertices lie on the ellipse."""
    angles = np.linspace(0, 2 * math.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    half_size = np.hypot(*(_make_rotation_matrix(degrees) * np.reshape(radii, (2, 1))))
    return Outline(
        _transform_offsets(np.array([-half_size, half_size]), centre, 0),
        [_transform_offsets(offsets, centre, degrees)],
        approximated_type=shape_type,
    )


def require_bitmap_size(width: int, height: int) -> None:
    """Raise `ShapeError` if `width * height` exceeds `MAX_BITMAP_PIXELS`."""
    if width * height > MAX_BITMAP_PIXELS:
        raise ShapeError(
            shape_catalogue.MASK_TOO_LARGE, f"{width} x {height}", max_pixels=MAX_BITMAP_PIXELS
        )


def make_bitmap_outline(bitmap: Bools, left: int, top: int, image_size: tuple[int, int]) -> Outline:
    """Encode a bitmap as run lengths over its image, without allocating the image.

    Args:
        bitmap: (H, W) bool. Pixels outside the image are discarded.
        left: The image column of `bitmap[:, 0]`.
        top: The image row of `bitmap[0]`.
        image_size: Width and height in pixels.
    """
    width, height = image_size
    if not width or not height:
        raise ShapeError(shape_catalogue.MASK_WITHOUT_IMAGE_SIZE)
    clipped = bitmap[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    rows, columns = np.flatnonzero(clipped.any(axis=1)), np.flatnonzero(clipped.any(axis=0))
    if not len(rows):
        raise ShapeError(shape_catalogue.EMPTY_MASK)
    x, y = max(left, 0), max(top, 0)
    column, row = np.nonzero(np.diff(clipped.T, axis=1, prepend=False, append=False))
    edges, edge_counts = np.unique((x + column) * height + y + row, return_counts=True)
    # A run that continues in the next column has an end and a start at the same offset.
    counts = np.diff(edges[edge_counts == 1], prepend=0, append=width * height)
    corners = [
        x + int(columns[0]),
        y + int(rows[0]),
        x + int(columns[-1]) + 1,
        y + int(rows[-1]) + 1,
    ]
    is_tight = corners == [left, top, left + bitmap.shape[1], top + bitmap.shape[0]]
    mask = {"size": [height, width], "counts": np.trim_zeros(counts, "b").tolist()}
    return Outline(corners, mask, approximated_type="" if is_tight else "mask with a margin")


def crop_bitmap(counts: ArrayLike, image_height: int) -> tuple[Bools, int, int] | None:
    """Decode column-major run lengths within their bounding box only.

    Returns:
        `bitmap`, `left` and `top` as `make_bitmap_outline` takes them, or None for an empty mask.
    """
    edges = np.cumsum(counts)
    ends = edges[1::2]
    starts = edges[0::2][: len(ends)]
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(ends):
        return None
    start_columns, start_rows = np.divmod(starts, image_height)
    end_columns, end_rows = np.divmod(ends - 1, image_height)
    left, width = int(start_columns[0]), int(end_columns[-1] + 1 - start_columns[0])
    spans_columns = (start_columns != end_columns).any()
    top = 0 if spans_columns else int(start_rows.min())
    height = image_height if spans_columns else int(end_rows.max()) + 1 - top
    require_bitmap_size(width, height)
    cropped_starts = (start_columns - left) * height + start_rows - top
    cropped_edges = np.column_stack([cropped_starts, cropped_starts + ends - starts]).ravel()
    run_lengths = np.diff(cropped_edges, prepend=0, append=width * height)
    return decode_run_lengths(run_lengths).reshape(-1, height).T, left, top


def decode_run_lengths(run_lengths: Any) -> Bools:
    """Expand run lengths that start with a background run to a flat bool array."""
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)


def merge_outlines(outlines: Sequence[Outline]) -> Outline:
    """Combine boxes and polygons into one object with one polygon for each."""
    if len(outlines) == 1:
        return outlines[0]
    corners = compute_bounds([value for outline in outlines for value in outline.corners])
    polygons = [
        outline.mask[0] if isinstance(outline.mask, list) else list_box_vertices(outline.corners)
        for outline in outlines
    ]
    is_exact = all(outline.mask and not outline.approximated_type for outline in outlines)
    return Outline(corners, polygons, approximated_type="" if is_exact else "group of shapes")


def _make_rotation_matrix(degrees: float) -> Floats:
    """Return the (2, 2) matrix that rotates row vectors clockwise, with y pointing down."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def _transform_offsets(offsets: Floats, centre: Sequence[float], degrees: float) -> list[float]:
    """Rotate (N, 2) `offsets`, add `centre`, and return a point list rounded to 6 decimals."""
    points = offsets @ _make_rotation_matrix(degrees) + centre
    point_list: list[float] = (points.round(6) + 0.0).ravel().tolist()
    return point_list
