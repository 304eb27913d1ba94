"""Computes the area that assigns an object to an area range (small, medium or large)."""

import numpy as np

from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.geometry.boxes import round_coordinates
from datasets_toolkit.schema.dataset import Dataset
lazy from datasets_toolkit.schema.mask_geometry import measure_masks


def compute_object_areas(dataset: Dataset) -> Floats:
    """Return each object's declared area, else its mask's pixel count, else its box's area.

    Args:
        dataset: A dataset of N objects. Masks are not used if `images.normalised` is present.

    Returns:
        (N,) float64 areas in square pixels. A normalised box gives a fraction of the image area.
    """
    objects, images = dataset.objects, dataset.images
    area = np.full(len(objects), np.nan) if objects.area is None else objects.area.copy()
    if objects.mask is not None and images.normalised is None:
        rows = np.flatnonzero(np.isnan(area) & (objects.mask.kind != 0))
        if len(rows):
            image_indices = objects.image[rows]
            measurements = measure_masks(
                objects.mask.take(rows), images.height[image_indices], images.width[image_indices]
            )
            area[rows] = np.where(measurements.error_code == 0, measurements.area, np.nan)
    is_missing = np.isnan(area)
    area[is_missing] = round_coordinates(objects.box[is_missing, 2] * objects.box[is_missing, 3])
    return area
