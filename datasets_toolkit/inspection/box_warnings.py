"""Finds boxes that can be read but are probably mistakes. It is fast enough for every load."""

from functools import partial
from typing import NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Floats
from datasets_toolkit.schema import Dataset, Images, Location, Problem
lazy from datasets_toolkit.schema.catalogue import inspection as catalogue

BOX_WARNING_CODES = frozenset(("inverted-box", "degenerate-box", "out-of-image"))
"""The codes that loading abbreviates and `check` recomputes in full. No reader reports them."""

_MAX_LOCATIONS_ON_LOAD = 3
# Exporters round coordinates, so a box on the image's border often exceeds it slightly.
_PIXEL_TOLERANCE = 0.5
_NORMALISED_TOLERANCE = 1e-3
_MAX_AREA_RATIO = 1.25
_MIN_SIDE_FOR_UNIT_AREA = 16
# These formats count both end pixels, so a box whose corners are equal is read as 1 pixel wide.
_INCLUSIVE_FORMATS = ("voc", "imagenet")


class BoxDefects(NamedTuple):
    """Mutually exclusive (objects,) bool masks of suspicious boxes.

    Attributes:
        is_inverted: The width or height is negative.
        is_empty: The width or height is zero.
        is_thin: The width or height is at most 1 pixel.
        is_outside: The box extends outside its image by more than the rounding tolerance.
    """

    is_inverted: Bools
    is_empty: Bools
    is_thin: Bools
    is_outside: Bools


def find_box_warnings(dataset: Dataset) -> list[Problem]:
    """Return the abbreviated box warnings that loading reports.

    Args:
        dataset: The dataset as it was read.

    Returns:
        A warning with up to three locations for each defect that occurs. Thin boxes count only in
        the formats in which they may be boxes of zero size.
    """
    defects = find_box_defects(dataset, include_thin=dataset.format in _INCLUSIVE_FORMATS)
    if not any(mask.any() for mask in defects):
        return []
    locate = partial(locate_box, dataset)
    return [
        problem
        for template, mask in (
            (catalogue.INVERTED_BOX_ON_LOAD, defects.is_inverted),
            (catalogue.EMPTY_BOX_ON_LOAD, defects.is_empty),
            (catalogue.THIN_BOX_ON_LOAD, defects.is_thin),
            (catalogue.BOX_OUTSIDE_IMAGE_ON_LOAD, defects.is_outside),
        )
        for problem in template.report_rows(
            dataset.objects, mask, locate, max_locations=_MAX_LOCATIONS_ON_LOAD
        )
    ]


def find_box_defects(dataset: Dataset, *, include_thin: bool) -> BoxDefects:
    """Classify each box by its first defect, in the order of the fields of `BoxDefects`.

    Args:
        dataset: The dataset to inspect.
        include_thin: Whether a side of at most 1 pixel is a defect. It never is in an image with
            normalised coordinates.

    Returns:
        A mask for each defect.
    """
    objects, images = dataset.objects, dataset.images
    min_dimension = np.minimum(objects.box[:, 2], objects.box[:, 3])
    is_thin = (min_dimension > 0) & (min_dimension <= 1) & include_thin
    if images.normalised is not None:
        is_thin &= ~images.normalised[objects.image]
    is_outside = (min_dimension > 0) & ~is_thin & _is_outside_image(dataset)
    return BoxDefects(min_dimension < 0, min_dimension == 0, is_thin, is_outside)


def check_declared_areas(dataset: Dataset) -> list[Problem]:
    """Report declared areas that are <= 0, exceed their box's, or are a fraction of the image."""
    objects = dataset.objects
    if (area := objects.area) is None:
        return []
    width, height = objects.box[:, 2], objects.box[:, 3]
    min_dimension = np.minimum(width, height)
    with np.errstate(over="ignore", invalid="ignore"):
        # A rasterised mask may cover one more pixel on each side.
        is_too_large = area > _MAX_AREA_RATIO * (width + 2) * (height + 2)
    is_too_small = (area > 0) & (area < 1) & (min_dimension > _MIN_SIDE_FOR_UNIT_AREA)
    is_implausible = (is_too_large | is_too_small) & (min_dimension > 0)
    is_implausible &= ~dataset.images.is_normalised[objects.image]
    return [
        *catalogue.NON_POSITIVE_AREA.report_rows(
            objects, (area <= 0) & (min_dimension > 0), dataset.locate_object
        ),
        *catalogue.IMPLAUSIBLE_AREA.report_rows(
            objects,
            is_implausible,
            lambda row: dataset.locate_object(
                row, f"area {area[row]:g} for a box of {width[row]:g} x {height[row]:g}"
            ),
        ),
    ]


def locate_box(dataset: Dataset, row: int) -> Location:
    """Return the location of the object in `row`, with its box and its image's size."""
    image_index = dataset.objects.image[row]
    width, height = dataset.images.width[image_index], dataset.images.height[image_index]
    box_text = ", ".join(format(value, "g") for value in dataset.objects.box[row])
    size_text = f" in {width} x {height}" if width > 0 and height > 0 else ""
    return dataset.locate_object(row, f"x, y, w, h = {box_text}{size_text}")


def get_image_extents(images: Images) -> tuple[Floats, Floats]:
    """Return each image's width and height in the units of its boxes.

    Args:
        images: A table of N images.

    Returns:
        Two (N,) float64 arrays: pixels, 1 for normalised coordinates, or NaN if unknown.
    """
    fallback = np.where(images.is_normalised, 1.0, np.nan)
    has_size = (images.width > 0) & (images.height > 0)
    return np.where(has_size, images.width, fallback), np.where(has_size, images.height, fallback)


def _is_outside_image(dataset: Dataset) -> Bools:
    objects = dataset.objects
    tolerances = np.where(dataset.images.is_normalised, _NORMALISED_TOLERANCE, _PIXEL_TOLERANCE)
    is_outside = np.zeros(len(objects), bool)
    for axis, extents in enumerate(get_image_extents(dataset.images)):
        starts, lengths = objects.box[:, axis], objects.box[:, axis + 2]
        with np.errstate(over="ignore", invalid="ignore"):
            is_outside |= starts + lengths > (extents + tolerances).take(objects.image)
        negative_rows = np.flatnonzero(starts < 0)
        min_starts = -tolerances[objects.image[negative_rows]]
        if objects.shifted is not None:  # A 0 in a one-based file means the image's edge.
            min_starts -= objects.shifted[negative_rows]
        is_outside[negative_rows[starts[negative_rows] < min_starts]] = True
    return is_outside
