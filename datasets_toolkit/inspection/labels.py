"""Checks that need only the annotations: boxes, ids, names, classes, masks and keypoints."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Values
from datasets_toolkit.geometry.duplicates import (
    find_duplicate_candidates,
    find_first_occurrences,
    is_duplicate,
)
from datasets_toolkit.geometry.mask_codes import MAX_CROSSINGS, MAX_IMAGE_DIMENSION
from datasets_toolkit.inspection.box_warnings import (
    check_declared_areas,
    find_box_defects,
    get_image_extents,
    locate_box,
)
from datasets_toolkit.schema import Categories, Dataset, Images, Location, Masks, Objects, Problem
from datasets_toolkit.schema.catalogue.template import ProblemTemplate
from datasets_toolkit.schema.columns import gather_segments
from datasets_toolkit.schema.mask_geometry import SizedMasks, report_mask_errors
from datasets_toolkit.schema.masks import RUN_COUNTS
lazy from datasets_toolkit.schema.catalogue import inspection as catalogue


def check_boxes(dataset: Dataset) -> list[Problem]:
    """Report inverted, degenerate and out-of-image boxes, and implausible declared areas."""
    objects = dataset.objects
    defects = find_box_defects(dataset, include_thin=True)
    problems = [
        problem
        for template, mask in (
            (catalogue.INVERTED_BOX, defects.is_inverted),
            (catalogue.EMPTY_BOX, defects.is_empty),
            (catalogue.THIN_BOX, defects.is_thin),
            (catalogue.BOX_OUTSIDE_IMAGE, defects.is_outside),
        )
        for problem in template.report_rows(objects, mask, partial(locate_box, dataset))
    ]
    return problems + check_declared_areas(dataset)


def check_polygon_extents(dataset: Dataset) -> list[Problem]:
    """Report the objects whose polygons lie entirely outside their image, but not their box."""
    objects = dataset.objects
    if objects.mask is None:
        return []
    rings = objects.mask.polygons.items
    offsets = rings.offsets[objects.mask.polygons.offsets]
    lengths = np.diff(offsets)
    image_sizes = np.column_stack(get_image_extents(dataset.images))[objects.image]

    def is_outside(rows: Ints, top_left: Floats, bottom_right: Floats) -> Bools:
        return np.asarray(((bottom_right <= 0) | (top_left >= image_sizes[rows])).any(axis=1))

    # The first vertex clears nearly every object, without reading the others.
    rows = np.flatnonzero((lengths >= 6) & (lengths % 2 == 0))
    first_vertices = rings.items[offsets[rows, None] + (0, 1)]
    rows = rows[is_outside(rows, first_vertices, first_vertices)]
    with np.errstate(over="ignore", invalid="ignore"):
        top_left, size = np.hsplit(objects.box[rows], 2)
        rows = rows[~is_outside(rows, top_left, top_left + size)]  # `check_boxes` reports these.
    segments = gather_segments(rings.items, offsets[rows], lengths[rows])
    vertices, starts = segments.items.reshape(-1, 2), segments.offsets[:-1] // 2
    extents = np.minimum.reduceat(vertices, starts), np.maximum.reduceat(vertices, starts)
    is_valid = np.abs(np.hstack(extents)).max(axis=1) < MAX_IMAGE_DIMENSION  # See `check_masks`.
    return catalogue.POLYGON_OUTSIDE_IMAGE.report_rows(
        objects, rows[is_valid & is_outside(rows, *extents)], partial(locate_box, dataset)
    )


def check_duplicate_boxes(dataset: Dataset) -> list[Problem]:
    """Report each object that has exactly the same image and box as an earlier one."""
    objects = dataset.objects
    rows = find_duplicate_candidates(objects.image, *objects.box.T)
    keys = np.column_stack([objects.image[rows], objects.box[rows], objects.category[rows]])
    # Both arrays have an element for each of the ascending `rows`, and index `rows`.
    first_same_class = find_first_occurrences(list(map(tuple, keys.tolist())))
    first_any_class = find_first_occurrences(list(map(tuple, keys[:, :-1].tolist())))

    def locate_duplicate(first_indices: Ints, row: int) -> Location:
        first_row = rows[first_indices[rows.searchsorted(row)]]
        class_name = dataset.categories.name[objects.category[first_row]]
        first_location = dataset.locate_object(first_row)._replace(file=None, detail="")
        return dataset.locate_object(row, f"the same box as the {class_name} of {first_location}")

    is_same_class = is_duplicate(first_same_class)
    is_other_class = is_duplicate(first_any_class) & ~is_same_class
    return [
        *catalogue.DUPLICATE_BOX.report_rows(
            objects, rows[is_same_class], partial(locate_duplicate, first_same_class)
        ),
        *catalogue.BOX_IN_TWO_CLASSES.report_rows(
            objects, rows[is_other_class], partial(locate_duplicate, first_any_class)
        ),
    ]


def check_duplicate_ids(dataset: Dataset) -> list[Problem]:
    """Report object, image and class ids that occur more than once in one source file."""
    images, objects = dataset.images, dataset.objects
    object_files = objects.source_file
    if object_files is None and images.source_file is not None and objects.id is not None:
        object_files = images.source_file[objects.image]
    problems = _report_duplicate_ids(
        catalogue.DUPLICATE_OBJECT_ID, objects, object_files, dataset.locate_object
    )
    if any(problem.code == "duplicate-id" for problem in dataset.problems):
        return problems  # A reader that links rows by id has reported image and class ids.
    problems += _report_duplicate_ids(
        catalogue.DUPLICATE_IMAGE_ID, images, images.source_file, dataset.locate_image
    )
    return problems + _report_duplicate_ids(
        catalogue.DUPLICATE_CLASS_ID, dataset.categories, None, partial(_locate_class, dataset)
    )


def check_duplicate_file_names(dataset: Dataset) -> list[Problem]:
    """Report each image that has the same file name and image file as an earlier one."""
    images = dataset.images
    file_names = [name or None for name in images.file_name.tolist()]
    first_rows = find_first_occurrences(file_names)
    if images.picture is not None and is_duplicate(first_rows).any():
        # Equal file names in the directories of two splits are different image files.
        first_rows = find_first_occurrences(
            [key if key[0] else None for key in zip(file_names, images.picture, strict=True)]
        )

    def locate_duplicate(row: int) -> Location:
        first_location = dataset.locate_image(first_rows[row])._replace(detail="")
        return dataset.locate_image(row, f"{file_names[row]} is also named by {first_location}")

    template = catalogue.DUPLICATE_FILE_NAME
    return template.report_rows(images, is_duplicate(first_rows), locate_duplicate)


def check_similar_class_names(dataset: Dataset) -> list[Problem]:
    """Report class names that are equal, or equal apart from letter case and word separators."""
    categories = dataset.categories
    names = categories.name.tolist()
    is_equal = is_duplicate(find_first_occurrences(names))
    first_similar_rows = find_first_occurrences(
        [re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name).casefold()) for name in names]
    )
    locate_class = partial(_locate_class, dataset)
    return [
        *catalogue.DUPLICATE_CLASS_NAME.report_rows(categories, is_equal, locate_class),
        *catalogue.SIMILAR_CLASS_NAMES.report_rows(
            categories,
            is_duplicate(first_similar_rows) & ~is_equal,
            lambda row: locate_class(row, f"similar to {names[first_similar_rows[row]]!r}"),
        ),
    ]


def check_unused_categories(dataset: Dataset) -> list[Problem]:
    """Report the classes that have no objects."""
    object_counts = np.bincount(dataset.objects.category, minlength=len(dataset.categories))
    return catalogue.UNUSED_CLASS.report_rows(
        dataset.categories, object_counts == 0, partial(_locate_class, dataset)
    )


def check_masks(dataset: Dataset) -> list[Problem]:
    """Report masks that cannot be rasterised or have the wrong size, and short polygons."""
    objects, images = dataset.objects, dataset.images
    if objects.mask is None:
        return []
    masks = SizedMasks(objects.mask, images.height[objects.image], images.width[objects.image])
    error_codes = masks.measure(_find_suspect_masks(objects.mask)).error_code
    return report_mask_errors(error_codes, dataset.locate_object, objects)


def check_keypoints(dataset: Dataset) -> list[Problem]:
    """Report objects that do not have three values for each keypoint that their class names."""
    objects, keypoint_names = dataset.objects, dataset.categories.keypoints
    if objects.keypoints is None or keypoint_names is None:
        return []
    value_counts = objects.keypoints.lengths
    counts_by_class = np.array([len(names or ()) for names in keypoint_names], np.int64)
    expected_counts = counts_by_class[objects.category]
    return catalogue.KEYPOINT_COUNT_MISMATCH.report_rows(
        objects,
        (value_counts > 0) & (expected_counts > 0) & (value_counts != 3 * expected_counts),
        lambda row: dataset.locate_object(
            row, f"{value_counts[row]} values for {expected_counts[row]} keypoints"
        ),
    )


def _find_suspect_masks(masks: Masks) -> Bools:
    """Return the (masks,) bool array that is True where only decoding can rule out an error.

    Rasterising every polygon would take longer than all other checks, and the vertex counts and
    the coordinate range prove nearly all polygons valid. RLE masks are always decoded.
    """
    rings = masks.polygons.items
    coordinates, mask_offsets = rings.items, rings.offsets[masks.polygons.offsets]
    max_magnitude = np.maximum(coordinates.max(initial=0), -coordinates.min(initial=0))
    is_suspect: Bools = masks.kind >= RUN_COUNTS
    if not max_magnitude < MAX_IMAGE_DIMENSION:  # The negations also select NaN.
        out_of_range = np.flatnonzero(~(np.abs(coordinates) < MAX_IMAGE_DIMENSION))
        is_suspect[mask_offsets.searchsorted(out_of_range, "right") - 1] = True
    malformed_rings = np.flatnonzero((rings.lengths < 6) | (rings.lengths & 1 == 1))
    is_suspect[masks.polygons.find_rows(malformed_rings)] = True
    crossing_bounds = np.diff(mask_offsets) * (np.fmin(max_magnitude, MAX_IMAGE_DIMENSION) + 1)
    is_suspect |= crossing_bounds > MAX_CROSSINGS
    return is_suspect


def _locate_class(dataset: Dataset, row: int, detail: str = "") -> Location:
    name = repr(dataset.categories.name[row])
    return Location(dataset.source, detail=f"{name}: {detail}" if detail else name)


def _report_duplicate_ids(
    template: ProblemTemplate,
    table: Objects | Images | Categories,
    source_files: Values | None,
    locate: Callable[[int, str], Location],
) -> list[Problem]:
    """Report each row whose id and source file equal an earlier row's. None and -1 mean no id."""
    if (ids := table.id) is None:
        return []
    rows = np.arange(len(ids)) if ids.dtype == object else find_duplicate_candidates(ids)
    files = [None] * len(rows) if source_files is None else source_files[rows].tolist()
    keys = zip(ids[rows].tolist(), files, strict=True)
    first_indices = find_first_occurrences([None if key[0] in (None, -1) else key for key in keys])
    return template.report_rows(
        table, rows[is_duplicate(first_indices)], lambda row: locate(row, f"id {ids[row]}")
    )
