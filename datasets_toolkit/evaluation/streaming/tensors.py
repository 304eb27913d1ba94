"""Converts any framework's arrays to NumPy, without importing the framework.

An invalid value raises `ValueError` or `TypeError`, to which the caller adds the image and key.
"""

from collections.abc import Mapping
from typing import Any, cast, get_args

import numpy as np

from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.geometry.boxes import BoxFormat
from datasets_toolkit.geometry.masks import encode_bitmap
from datasets_toolkit.schema import make_object_column
from datasets_toolkit.schema.masks import Segmentation

type Array = np.ndarray[Any, np.dtype[Any]]


def to_array(value: Any) -> Array:
    """Return a tensor, array or nested list as a host array, which may share its memory."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        try:
            value = value.numpy()
        except TypeError:  # NumPy has no bfloat16 or float8, and float32 represents them exactly.
            value = value.float().numpy()
    elif hasattr(value, "get") and hasattr(value, "__cuda_array_interface__"):
        value = value.get()
    elif isinstance(value, list | tuple) and value and hasattr(value[0], "shape"):
        value = [to_array(item) for item in value]
    array = np.asarray(value)
    # JAX and TensorFlow register their low-precision floats with NumPy as opaque dtypes.
    return array.astype(np.float32) if array.dtype.kind == "V" and not array.dtype.names else array


def get_box_format(boxes: Any) -> BoxFormat | None:
    """Return the format that torchvision's `BoundingBoxes` declare, or None for another value."""
    format_name = str(getattr(getattr(boxes, "format", None), "name", "")).lower()
    return cast(BoxFormat, format_name) if format_name in get_args(BoxFormat) else None


def to_labels(value: Any) -> Array:
    """Return (N,) labels: int64, or objects if any label is a string.

    Raises:
        ValueError: If the shape is not (N,) or (N, 1), or a number is not an integer.
    """
    has_name = isinstance(value, list | tuple) and any(isinstance(item, str) for item in value)
    labels = make_object_column(value) if has_name else to_array(value)
    if labels.ndim != 1 and labels.shape[1:] != (1,) and labels.size:
        raise ValueError(f"expected shape (N,), got {labels.shape}")
    labels = labels.ravel()
    if labels.dtype.kind in "OU":
        return make_object_column(
            str(label) if isinstance(label, str) else _cast_to_integers(to_array(label)).item()
            for label in labels.tolist()
        )
    return _cast_to_integers(labels)


def to_finite_floats(value: Any, shape: tuple[int, ...]) -> Floats:
    """Return a new float64 array of `shape`. The input may have a trailing axis of length 1.

    Raises:
        ValueError: If the value is not numeric, has another shape, or is not finite.
    """
    array = to_array(value)
    if array.size and array.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers, got {array.ravel()[:1].tolist()[0]!r}")
    if array.shape not in (shape, (*shape, 1)) and (array.size or shape[0]):
        raise ValueError(f"expected shape {shape}, a row for each label, got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"row {np.argwhere(~np.isfinite(array))[0, 0]} is not finite")
    return array.reshape(shape).astype(np.float64)


def to_segmentation(mask: Any) -> Segmentation:
    """Return a COCO RLE dict for an RLE dict, or for an (H, W) or (1, H, W) bitmap.

    A float bitmap contains probabilities, and is thresholded at 0.5.

    Raises:
        ValueError: If `mask` is a polygon, or has any other form.
    """
    if isinstance(mask, Mapping):
        if not {"size", "counts"} <= mask.keys():
            raise ValueError(f"an RLE mask needs the keys size and counts, got {list(mask)}")
        counts = mask["counts"].decode() if isinstance(mask["counts"], bytes) else mask["counts"]
        counts = counts if isinstance(counts, str) else to_labels(counts).tolist()
        height, width = to_labels(mask["size"]).tolist()
        return {"size": [height, width], "counts": counts}
    if isinstance(mask, list) and mask and isinstance(mask[0], list) and _is_polygon(mask):
        raise ValueError("polygons are not supported; rasterise them, or load them as a Dataset")
    pixels = to_array(mask)
    pixels = pixels[0] if pixels.ndim == 3 and len(pixels) == 1 else pixels
    if pixels.dtype.kind not in "biuf":
        raise ValueError("expected a bitmap, or a dict with size and counts")
    if pixels.dtype.kind == "f":
        if not 0 <= pixels.min(initial=0) <= pixels.max(initial=0) <= 1:
            raise ValueError("a float mask must contain probabilities, from 0 to 1")
        pixels = pixels > 0.5
    return {"size": list(pixels.shape), "counts": encode_bitmap(pixels).tolist()}


def _cast_to_integers(numbers: Array) -> Array:
    with np.errstate(invalid="ignore"):
        integers = numbers.astype(np.int64) if numbers.dtype.kind in "biuf" else None
    if integers is None or (integers != numbers).any():
        invalid_values = numbers if integers is None else numbers[integers != numbers]
        example = invalid_values.ravel()[:1].tolist()[0]
        raise ValueError(f"expected integers or class names, got {example!r}")
    return integers


def _is_polygon(rows: list[list[Any]]) -> bool:
    """A bitmap in nested lists has only the values 0, 1 and 255."""
    return any(1 < number != 255 for number in rows[0])
