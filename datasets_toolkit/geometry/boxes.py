"""Box conversions and IoU.

Inside the package, boxes are (N, 4) float64 `x, y, w, h` in continuous, 0-based coordinates.
Every other box format and pixel convention is converted here.
"""

from typing import Literal, get_args

import numpy as np
lazy from numpy.typing import ArrayLike

from datasets_toolkit.geometry import box_kernels
from datasets_toolkit.geometry.arrays import Bools, Floats

PixelConvention = Literal["one-based", "zero-based", "continuous"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]

# The index of the first pixel, and 1 if `xmax, ymax` is the last pixel inside the box.
_PIXEL_OFFSETS = {"one-based": (1, 1), "zero-based": (0, 1), "continuous": (0, 0)}


def round_coordinates(values: Floats) -> Floats:
    """Remove floating-point error from sums of decimal coordinates.

    Args:
        values: A float64 array of any shape.

    Returns:
        A new array, rounded to 8 decimals where that changes a value by less than 1e-10.
        -0.0 becomes 0.0.

    Examples:
        >>> round_coordinates(np.array([0.1 + 0.2])).tolist()
        [0.3]
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(values, 8)
        return np.where(np.abs(rounded - values) < 1e-10, rounded, values) + 0.0


def convert_from_corners(corners: Floats, pixels: PixelConvention = "continuous") -> Floats:
    """Convert corner coordinates to boxes.

    Args:
        corners: (N, 4) float64 `xmin, ymin, xmax, ymax`.
        pixels: The pixel convention of `corners`.

    Returns:
        (N, 4) float64 `x, y, w, h`, continuous and 0-based.

    Examples:
        >>> convert_from_corners(np.array([[1.0, 1, 10, 10]]), "one-based").tolist()
        [[0.0, 0.0, 10.0, 10.0]]
    """
    origin, inclusive_offset = _PIXEL_OFFSETS[pixels]
    top_left, bottom_right = corners[:, :2], corners[:, 2:]
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = bottom_right - top_left + inclusive_offset
        return round_coordinates(np.hstack([top_left - origin, sizes]))


def convert_to_corners(boxes: Floats, pixels: PixelConvention = "continuous") -> Floats:
    """Convert boxes to corner coordinates; the inverse of `convert_from_corners`.

    Args:
        boxes: (N, 4) float64 `x, y, w, h`, continuous and 0-based.
        pixels: The pixel convention of the result.

    Returns:
        (N, 4) float64 `xmin, ymin, xmax, ymax`.
    """
    origin, inclusive_offset = _PIXEL_OFFSETS[pixels]
    top_left = boxes[:, :2] + origin
    return round_coordinates(np.hstack([top_left, top_left + boxes[:, 2:] - inclusive_offset]))


def convert_from_box_format(
    coordinates: Floats, box_format: BoxFormat, pixels: PixelConvention = "continuous"
) -> Floats:
    """Convert coordinates in any box format to boxes.

    Args:
        coordinates: (N, 4) float64 values in `box_format`.
        box_format: "xyxy" (corners), "xywh" (top left and size) or "cxcywh" (centre and size).
        pixels: The pixel convention of `coordinates`. It applies only to "xyxy".

    Returns:
        (N, 4) float64 `x, y, w, h`. For "xywh", this is `coordinates` itself.
    """
    if box_format == "xyxy":
        return convert_from_corners(coordinates, pixels)
    if box_format == "cxcywh":
        return np.hstack([coordinates[:, :2] - coordinates[:, 2:] / 2, coordinates[:, 2:]])
    return coordinates


def is_before_origin(boxes: Floats) -> Bools:
    """Return the (N,) mask of the (N, 4) boxes that `clip_to_origin` changes."""
    top_left = boxes[:, :2]
    return np.asarray(((top_left >= -1) & (top_left < 0)).any(axis=1))


def clip_to_origin(boxes: Floats) -> Floats:
    """Clip an x or y in [-1, 0) to 0. It results from a coordinate below 1 in a one-based file.

    Args:
        boxes: (N, 4) float64 `x, y, w, h` in pixels.

    Returns:
        (N, 4) float64 boxes with the same bottom-right corners.
    """
    top_left = boxes[:, :2]
    overhang = np.where((top_left >= -1) & (top_left < 0), top_left, 0.0)
    return np.hstack([top_left - overhang, round_coordinates(boxes[:, 2:] + overhang)])


def iou(
    first: ArrayLike,
    second: ArrayLike,
    *,
    boxes: BoxFormat = "xywh",
    pixels: PixelConvention = "continuous",
    crowd: ArrayLike | None = None,
) -> Floats:
    """Compute the intersection over union (IoU) of every pair of boxes from two sets.

    Args:
        first: (N, 4) boxes, such as detections, or one box of shape (4,).
        second: (M, 4) boxes in the same unit, such as the ground truth, or one box.
        boxes: The box format of both sets: "xywh" (top left and size), "xyxy" (corners) or
            "cxcywh" (centre and size).
        pixels: The pixel convention of "xyxy" corners. With "continuous", the width is
            `xmax - xmin`; with "one-based" and "zero-based", it is `xmax - xmin + 1`, as in VOC.
        crowd: (M,) bool. Where it is True, the intersection is divided by the area of the box of
            `first` instead of by the union, as for COCO's crowd annotations.

    Returns:
        (N, M) float64 values from 0 to 1. A box with a width or height <= 0 has an IoU of 0.

    Raises:
        ValueError: If `boxes` is another value, or if an array has the wrong shape.

    Examples:
        The intersection has an area of 50, and the union of 200:

        >>> dtk.iou([0, 0, 10, 10], [5, 0, 20, 10], boxes="xyxy")
        array([[0.25]])
        >>> dtk.iou([[0, 0, 10, 10]], [[0, 0, 20, 10], [0, 0, 20, 10]], crowd=[False, True])
        array([[0.5, 1. ]])
    """
    if boxes not in ("xyxy", "xywh", "cxcywh"):
        raise ValueError(f"boxes must be one of xyxy, xywh, cxcywh, got {boxes!r}")
    if pixels not in get_args(PixelConvention):
        choices = ", ".join(get_args(PixelConvention))
        raise ValueError(f"pixels must be one of {choices}, got {pixels!r}")
    first_boxes = convert_from_box_format(_cast_boxes(first, "first"), boxes, pixels)
    second_boxes = convert_from_box_format(_cast_boxes(second, "second"), boxes, pixels)
    column_count = len(second_boxes)
    is_crowd = np.zeros(column_count, bool) if crowd is None else np.array(crowd, bool, ndmin=1)
    if is_crowd.shape != (column_count,):
        raise ValueError(f"crowd must have shape ({column_count},), got {is_crowd.shape}")
    ious = np.empty((len(first_boxes), column_count))
    box_kernels.fill_overlaps(first_boxes, second_boxes, is_crowd.view(np.uint8), ious)
    return ious


def _cast_boxes(boxes: ArrayLike, parameter_name: str) -> Floats:
    array = np.ascontiguousarray(boxes, dtype=np.float64)
    if array.size and (array.ndim > 2 or array.shape[-1] != 4):
        raise ValueError(f"{parameter_name} must have shape (N, 4) or (4,), got {array.shape}")
    return array.reshape(-1, 4)
