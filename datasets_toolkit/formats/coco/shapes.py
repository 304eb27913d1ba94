"""Gives every COCO record a box, from its mask or keypoints if it declares none."""

import numpy as np

from datasets_toolkit.formats.coco.blocks import Document, RecordArray, read_file
from datasets_toolkit.formats.coco.coercion import merge_point_pairs
from datasets_toolkit.geometry.arrays import Bools, Floats, Ints
from datasets_toolkit.geometry.boxes import clip_to_origin
from datasets_toolkit.io.source import DEFAULT_ENCODING, Source
from datasets_toolkit.schema import Location, Objects, Problem, locate_row
lazy from datasets_toolkit.geometry.keypoints import compute_extents
lazy from datasets_toolkit.schema.catalogue import coco as catalogue
lazy from datasets_toolkit.schema.mask_geometry import measure_masks, report_mask_errors

_FIELD_BY_KEY = {"segmentation": "masks", "keypoints": "keypoints"}
_SHAPE_FIELDS = frozenset(_FIELD_BY_KEY.values())


def read_with_shapes(
    path: str,
    requested_fields: frozenset[str],
    encoding: str = DEFAULT_ENCODING,
    *,
    is_results: bool,
) -> Document:
    """Call `read_file`, with masks and keypoints too if a box or an area depends on them."""
    if "mask-sizes" in requested_fields:
        requested_fields -= {"masks"}
    head = Source(path).read_head()
    if b'"image_id"' in head and b'"bbox"' not in head:
        requested_fields |= _SHAPE_FIELDS
    document = read_file(path, requested_fields, encoding, is_results=is_results)
    if (array := document.arrays.get("annotations")) is None:
        return document
    _, columns, _, keys = array.columns
    has_unread_shapes = any(
        key in keys and field not in requested_fields for key, field in _FIELD_BY_KEY.items()
    )
    derived_keys = ["bbox"] if is_results or "segmentation" not in keys else ["bbox", "area"]
    if has_unread_shapes and any(
        key not in columns or np.isnan(columns[key].sum()) for key in derived_keys
    ):
        return read_file(path, requested_fields | _SHAPE_FIELDS, encoding, is_results=is_results)
    return document


def build_objects(array: RecordArray, file: str) -> tuple[Objects, list[Problem]]:
    """Build the columns that ground truth and results share.

    Returns:
        The objects, whose `image` and `category` are indices into the array's distinct ids and
        whose box is NaN if the record has none; and a warning if a polygon was reinterpreted.
    """
    row_count, columns, _, _ = array.columns
    boxes = columns["bbox"] if "bbox" in columns else np.broadcast_to(np.nan, (row_count, 4))
    is_shifted = None
    if (unclipped_boxes := columns.get("bbox_unclipped")) is not None:
        is_shifted = (clip_to_origin(unclipped_boxes) == boxes).all(axis=1)
        boxes = np.where(is_shifted[:, None], unclipped_boxes, boxes)
    zero_codes = np.zeros(row_count, np.int32)
    objects = Objects(
        image=columns.get("image_id", zero_codes),
        category=columns.get("category_id", zero_codes),
        box=boxes,
        score=columns.get("score"),
        mask=columns.get("segmentation"),
        keypoints=columns.get("keypoints"),
        shifted=is_shifted,
        source_record=array.record_numbers,
    )
    if objects.mask is None:
        return objects, []
    masks, is_merged = merge_point_pairs(objects.mask)
    if not is_merged.any():
        return objects, []
    return objects.with_columns(mask=masks), catalogue.POINT_PAIRS.report_rows(
        None, is_merged, lambda row: locate_row(objects, row, file)
    )


def derive_boxes(
    objects: Objects, height: Ints, width: Ints, file: str
) -> tuple[Floats, Floats, Bools, list[Problem]]:
    """Replace each NaN box by the extent of the object's mask, or else of its keypoints.

    Args:
        objects: N objects.
        height: (N,) int64 height of each object's image in pixels, or 0 if unknown.
        width: (N,) int64 width, likewise.
        file: The path, for the problems.

    Returns:
        The (N, 4) float64 boxes; the (N,) float64 areas of the derived ones in square pixels, and
        NaN elsewhere; the (N,) mask of the objects that still have no box; and their errors.
    """
    boxes, areas = objects.box, np.full(len(objects), np.nan)
    is_missing = np.isnan(boxes[:, 0])
    has_mask_error = np.zeros(len(objects), bool)
    problems = []

    def locate_object(row: int) -> Location:
        return locate_row(objects, row, file)

    if objects.mask is not None:
        measurements = measure_masks(objects.mask, height, width)
        has_mask_error = is_missing & (measurements.error_code != 0)
        error_codes = np.where(has_mask_error, measurements.error_code, 0)
        mask_problems = report_mask_errors(error_codes, locate_object, objects)
        problems += [problem.with_severity("error") for problem in mask_problems]
        is_derived = is_missing & ~has_mask_error & ~np.isnan(measurements.area)
        boxes = _select_boxes(is_derived, measurements.box, boxes)
        np.copyto(areas, measurements.area, where=is_derived)
        is_missing &= ~is_derived
    if objects.keypoints is not None and is_missing.any():
        is_derived = is_missing & ~has_mask_error & (objects.keypoints.lengths > 0)
        extents = compute_extents(objects.keypoints.items, objects.keypoints.offsets)
        boxes = _select_boxes(is_derived, extents, boxes)
        np.multiply(extents[:, 2], extents[:, 3], out=areas, where=is_derived)
        is_missing &= ~is_derived
    if is_missing.any():
        problems += catalogue.MISSING_GEOMETRY.report_rows(
            objects, is_missing & ~has_mask_error, locate_object
        )
    return np.ascontiguousarray(boxes), areas, is_missing, problems


def _select_boxes(is_derived: Bools, derived_boxes: Floats, boxes: Floats) -> Floats:
    """Avoids a copy in the usual case, where no record has a box."""
    return (
        derived_boxes if is_derived.all() else np.where(is_derived[:, None], derived_boxes, boxes)
    )
