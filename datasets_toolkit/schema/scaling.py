"""Converts between normalised coordinates (fractions of the image size) and pixels."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Floats, Ints
from datasets_toolkit.geometry.boxes import round_coordinates
from datasets_toolkit.schema.columns import Ragged, compute_segment_indices
from datasets_toolkit.schema.dataset import Dataset
from datasets_toolkit.schema.problems import UsageError
from datasets_toolkit.schema.tables import Objects
lazy from datasets_toolkit.schema.catalogue import tables as catalogue


def scale_objects[T: Objects](objects: T, factors: Floats) -> T:
    """Scale boxes, polygons and keypoints.

    Args:
        objects: A table of N objects.
        factors: (N, 2) float64 multipliers for x and y.

    Returns:
        The scaled table. RLE masks, `area` and keypoint visibilities are unchanged.
    """
    columns: dict[str, object] = {"box": round_coordinates(objects.box * np.tile(factors, 2))}
    if objects.mask is not None:
        polygons = objects.mask.polygons
        ring_factors = np.repeat(factors, polygons.lengths, axis=0)
        rings = _scale_points(polygons.items, ring_factors)
        columns["mask"] = objects.mask.with_columns(polygons=Ragged(rings, polygons.offsets))
    if objects.keypoints is not None:
        keypoint_factors = np.column_stack([factors, np.ones(len(factors))])
        columns["keypoints"] = _scale_points(objects.keypoints, keypoint_factors)
    return objects.with_columns(**columns)


def with_image_sizes[T: Dataset](dataset: T, width: Ints, height: Ints) -> T:
    """Set the sizes of images of unknown size, and convert their coordinates to pixels.

    Args:
        dataset: A dataset of N images.
        width: (N,) int64 widths in pixels, or 0 where still unknown.
        height: (N,) int64 heights, likewise.

    Returns:
        The updated dataset. An image that already has a size is unchanged.
    """
    images = dataset.images
    has_new_size = ((images.width <= 0) | (images.height <= 0)) & (width > 0) & (height > 0)
    objects, normalised = dataset.objects, images.normalised
    if normalised is not None:
        is_scaled = has_new_size & normalised
        factors = np.where(is_scaled[:, None], np.column_stack([width, height]), 1.0)
        objects = scale_objects(objects, factors[objects.image])
        normalised = normalised & ~has_new_size
    images = images.with_columns(
        width=np.where(has_new_size, width, images.width),
        height=np.where(has_new_size, height, images.height),
        normalised=normalised if normalised is not None and normalised.any() else None,
    )
    return replace(dataset, images=images, objects=objects)


def require_pixels(dataset: Dataset, operation: str) -> None:
    """Require that every object has pixel coordinates.

    Args:
        dataset: The dataset to validate.
        operation: The name of the operation, which starts the message: "Filtering by size".

    Raises:
        UsageError: With the code `unknown-size`, if an object has normalised coordinates.
    """
    images = dataset.images
    if images.normalised is None:
        return
    if (needs_size := images.normalised & _has_objects(dataset)).any():
        template = catalogue.PIXEL_COORDINATES_REQUIRED
        raise UsageError(
            template.report_rows(images, needs_size, dataset.locate_image, operation=operation)
        )


def get_normalisation_divisors(dataset: Dataset, operation: str) -> Floats:
    """Return the divisors that normalise the coordinates of each image.

    Args:
        dataset: A dataset of N images.
        operation: What requires the sizes, which starts the message.

    Returns:
        (N, 2) float64 width and height in pixels, or 1 where the coordinates are already
        normalised. An image without objects may have 0.

    Raises:
        UsageError: With the code `unknown-size`, if an image of unknown size has an object in
            pixel coordinates.
    """
    images = dataset.images
    divisors = np.column_stack([images.width, images.height]).astype(np.float64)
    divisors[images.is_normalised] = 1.0
    if (needs_size := (divisors.min(axis=1) <= 0) & _has_objects(dataset)).any():
        template = catalogue.IMAGE_SIZE_REQUIRED
        raise UsageError(
            template.report_rows(images, needs_size, dataset.locate_image, operation=operation)
        )
    return divisors


def _has_objects(dataset: Dataset) -> Bools:
    return np.bincount(dataset.objects.image, minlength=len(dataset.images)) > 0


def _scale_points(points: Ragged, factors: Floats) -> Ragged:
    """Multiply each D-value point in row i of `points` by row i of the (N, D) `factors`."""
    rows, indices_in_row = compute_segment_indices(points.lengths)
    axes = indices_in_row % factors.shape[1]
    return Ragged(round_coordinates(points.items * factors[rows, axes]), points.offsets)
