"""Measures each image, object, polygon and caption, once for all splits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Rows
from datasets_toolkit.geometry.mask_codes import TOO_FEW_VERTICES
from datasets_toolkit.inspection.box_warnings import get_image_extents
from datasets_toolkit.schema import Dataset, Objects, Ragged
from datasets_toolkit.schema.columns import compute_offsets, compute_segment_indices
from datasets_toolkit.schema.mask_geometry import SizedMasks
from datasets_toolkit.schema.masks import NO_MASK, POLYGONS

SIZE_NAMES = ("small", "medium", "large")
_MIN_MEDIUM_AREA, _MIN_LARGE_AREA = 32**2, 96**2


class Measurement(NamedTuple):
    """The N values of one quantity.

    Attributes:
        values: (N,) integer counts, or float64 sizes with NaN where unknown.
        image_indices: (N,) int32 row of the image that each value belongs to.
    """

    values: NDArray[Any]
    image_indices: Rows


class ImageIndex:
    """Finds the rows of some images in a table, in time proportional to the result.

    Args:
        image_indices: (N,) int32 image of each row of the table.
        image_count: The number of images.
    """

    def __init__(self, image_indices: Rows, image_count: int) -> None:
        offsets = compute_offsets(np.bincount(image_indices, minlength=image_count))
        self._rows_by_image = Ragged(np.argsort(image_indices, stable=True), offsets)

    def find_rows(self, image_rows: Rows) -> Ints:
        """Return the ascending (K,) int64 rows that belong to the distinct `image_rows`."""
        rows: Ints = self._rows_by_image.take(image_rows).items
        return np.sort(rows, stable=True)


def measure_dataset(dataset: Dataset) -> dict[str, Measurement]:
    """Return every quantity that `dataset` has, by its key in `Statistics.distributions`."""
    images, objects = dataset.images, dataset.objects
    image_rows = np.arange(len(images), dtype=np.int32)

    def count_per_image(image_indices: NDArray[Any]) -> Measurement:
        return Measurement(np.bincount(image_indices, minlength=len(images)), image_rows)

    is_ordinary = ~(objects.flag("difficult") | objects.is_region)
    pair_images, _ = find_distinct_pairs(objects.image, objects.category)
    measurements = {
        "objects_per_image": count_per_image(objects.image),
        "ordinary_objects_per_image": count_per_image(objects.image[is_ordinary]),
        "categories_per_image": count_per_image(pair_images),
        "image_width": Measurement(np.where(images.width > 0, images.width, np.nan), image_rows),
        "image_height": Measurement(np.where(images.height > 0, images.height, np.nan), image_rows),
        **_measure_boxes(dataset),
        **_measure_masks(dataset),
        **_measure_keypoints(objects),
    }
    if (captions := dataset.captions) is not None and len(captions):
        texts = captions.text.tolist()
        word_counts = np.fromiter(map(len, map(str.split, texts)), np.int64, len(texts))
        measurements |= {
            "captions_per_image": count_per_image(captions.image),
            "caption_words": Measurement(word_counts, captions.image),
            "caption_characters": Measurement(np.array(list(map(len, texts))), captions.image),
        }
    return measurements


def find_distinct_pairs(
    image_indices: Rows, class_indices: Rows
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Find the distinct (image, class) pairs of N objects.

    Args:
        image_indices: (N,) int32 non-negative image of each object.
        class_indices: (N,) int32 non-negative class or supercategory of each object.

    Returns:
        The (pairs,) integer image indices and class indices, sorted by image and then by class.
    """
    class_bits = int(class_indices.max(initial=0)).bit_length()
    # int32 keys sort twice as fast as int64 keys.
    fits_int32 = int(image_indices.max(initial=0)) << class_bits < 2**31
    image_keys: NDArray[Any] = image_indices if fits_int32 else image_indices.astype(np.int64)
    keys = np.sort(image_keys << class_bits | class_indices)
    keys = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
    return keys >> class_bits, keys & (1 << class_bits) - 1


def has_declared_area(dataset: Dataset) -> Bools:
    """Return the (objects,) mask of the objects whose source declares an `area`."""
    objects = dataset.objects
    return np.zeros(len(objects), bool) if objects.area is None else ~np.isnan(objects.area)


def classify_sizes(dataset: Dataset, box_area: Floats) -> Ints:
    """Classify each object as small, medium or large, by its declared area or else its box's.

    Args:
        dataset: A dataset of N objects.
        box_area: (N,) float64 box areas in square pixels, with NaN for normalised boxes.

    Returns:
        (N,) int64 indices into `SIZE_NAMES`, or `len(SIZE_NAMES)` where `box_area` is NaN.
    """
    area = dataset.objects.area
    area = box_area if area is None else np.where(np.isnan(area), box_area, area)
    size_indices: Ints = (area >= _MIN_MEDIUM_AREA).astype(np.int64) + (area >= _MIN_LARGE_AREA)
    size_indices[np.isnan(box_area)] = len(SIZE_NAMES)
    return size_indices


def list_keypoint_visibilities(keypoints: Ragged) -> tuple[Ints, Ints, Floats]:
    """List all K keypoints of all objects.

    Args:
        keypoints: Each object's flat (x, y, visibility) triples.

    Returns:
        Three (K,) arrays: the int64 object row, the int64 index of the keypoint within its
        object, and the float64 visibility.
    """
    object_rows, keypoint_indices = compute_segment_indices(keypoints.lengths // 3)
    visibilities = keypoints.items[keypoints.offsets[object_rows] + 3 * keypoint_indices + 2]
    return object_rows, keypoint_indices, visibilities


def _measure_boxes(dataset: Dataset) -> dict[str, Measurement]:
    image_indices = dataset.objects.image
    width, height = dataset.objects.box[:, 2:].T.copy()
    with np.errstate(all="ignore"):
        area = width.clip(0) * height.clip(0)
        area_fraction = area / np.multiply(*get_image_extents(dataset.images)).take(image_indices)
        aspect_ratio = np.where(area > 0, width / height, np.nan)
    if dataset.images.normalised is not None:
        for column in (width, height, area, aspect_ratio):
            column[dataset.images.normalised[image_indices]] = np.nan
    return {
        "box_width": Measurement(width, image_indices),
        "box_height": Measurement(height, image_indices),
        "box_area": Measurement(area, image_indices),
        "box_aspect": Measurement(aspect_ratio, image_indices),
        "box_share": Measurement(area_fraction, image_indices),
    }


def _measure_masks(dataset: Dataset) -> dict[str, Measurement]:
    images, objects, masks = dataset.images, dataset.objects, dataset.objects.mask
    if masks is None or not (has_mask := masks.kind != NO_MASK).any():
        return {}
    area = np.full(len(objects), np.nan) if objects.area is None else objects.area.copy()
    is_in_pixels = ~images.is_normalised[objects.image]
    # Only masks without a declared area are rasterised. A COCO file usually has none.
    if (needs_area := has_mask & is_in_pixels & np.isnan(area)).any():
        sized_masks = SizedMasks(masks, images.height[objects.image], images.width[objects.image])
        pixel_counts, _, error_codes = sized_masks.measure(needs_area)
        is_invalid = error_codes > TOO_FEW_VERTICES
        area[needs_area] = np.where(is_invalid, np.nan, pixel_counts)[needs_area]
    area[~is_in_pixels] = np.nan
    measurements = {"mask_area": Measurement(area[has_mask], objects.image[has_mask])}
    if (is_polygon := masks.kind == POLYGONS).any():
        ring_counts = masks.polygons.lengths
        vertex_counts = masks.polygons.items.lengths // 2
        measurements |= {
            "polygons_per_object": Measurement(ring_counts[is_polygon], objects.image[is_polygon]),
            "points_per_polygon": Measurement(vertex_counts, np.repeat(objects.image, ring_counts)),
        }
    return measurements


def _measure_keypoints(objects: Objects) -> dict[str, Measurement]:
    if objects.keypoints is None or not (has_keypoints := objects.keypoints.lengths > 0).any():
        return {}
    object_rows, _, visibilities = list_keypoint_visibilities(objects.keypoints)
    return {
        name: Measurement(
            np.bincount(object_rows[is_counted], minlength=len(objects))[has_keypoints],
            objects.image[has_keypoints],
        )
        for name, is_counted in (
            ("labelled_keypoints", visibilities > 0),
            ("visible_keypoints", visibilities > 1),
        )
    }
