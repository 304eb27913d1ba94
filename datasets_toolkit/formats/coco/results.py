"""Converts a result list, or an annotation file with scores, to detections."""

from typing import Any

import numpy as np

from datasets_toolkit.formats.coco.blocks import Document
from datasets_toolkit.formats.coco.categories import read_categories
from datasets_toolkit.formats.coco.shapes import build_objects, derive_boxes
from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.geometry.boxes import convert_from_box_format
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.schema import Keys, Location, RawDetections, locate_row
from datasets_toolkit.schema.join import find_ids
lazy from datasets_toolkit.schema.catalogue import coco as catalogue
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate


def build_detections(document: Document, options: ReadOptions) -> RawDetections:
    """Return the valid detections of a document, with an error for each other record."""
    file = document.file
    if (array := document.arrays.get("annotations")) is None:
        raise catalogue.NOT_RESULTS.make_error(Location(file))
    objects, mask_problems = build_objects(array, file)
    objects = objects.with_columns(
        box=convert_from_box_format(objects.box, options.boxes or "xywh")
    )
    problems = [*document.problems, *mask_problems]
    _, columns, distinct_values, _ = array.columns
    image_ids = distinct_values.get("image_id", [])
    category_ids = distinct_values.get("category_id", [None])
    is_invalid = np.zeros(len(objects), bool)

    def reject_rows(rows: Bools, template: ProblemTemplate) -> None:
        problems.extend(
            template.report_rows(objects, rows, lambda row: locate_row(objects, row, file))
        )
        is_invalid[rows] = True

    if (
        options.default_score is None
        and objects.score is not None
        and np.isnan(objects.score.min())
    ):
        reject_rows(np.isnan(objects.score), format_catalogue.MISSING_SCORE)
    if None in category_ids:
        reject_rows(objects.category == category_ids.index(None), catalogue.MISSING_CATEGORY_ID)
        category_ids = [0 if category_id is None else category_id for category_id in category_ids]

    has_explicit_boxes = not len(objects) or not np.isnan(objects.box[0, 0])
    if len(objects) and np.isnan(objects.box[:, 0].min()):
        unknown_sizes = np.zeros(len(objects), np.int64)
        boxes, areas, is_missing, errors = derive_boxes(objects, unknown_sizes, unknown_sizes, file)
        objects = objects.with_columns(box=boxes, area=areas)
        problems += errors
        is_invalid |= is_missing

    images, categories = Keys(ids=image_ids), Keys(ids=category_ids)
    if (image_array := document.arrays.get("images")) and image_array.columns.row_count:
        image_count, image_columns, _, _ = image_array.columns
        label_names = image_columns.get("annotation_name", [None] * image_count)
        name_pairs = zip(label_names, image_columns.get("file_name", label_names), strict=True)
        names, is_listed = _look_up_names(
            image_ids, image_columns["id"], [name or file_name for name, file_name in name_pairs]
        )
        reject_rows(~is_listed[objects.image], catalogue.UNKNOWN_DETECTION_IMAGE)
        images = Keys(names, image_ids)
    elif all(distinct_values.get("file_name", [None])):
        objects = objects.with_columns(image=columns["file_name"])
        images = Keys(distinct_values["file_name"])
    if category_records := document.other_keys.get("categories"):
        table, errors = read_categories(category_records, file)
        problems += errors
        names, is_listed = _look_up_names(category_ids, table.id, table.name.tolist())
        reject_rows(
            ~is_listed[objects.category] & ~is_invalid, catalogue.UNKNOWN_DETECTION_CATEGORY
        )
        categories = Keys(names, category_ids)
    elif all(distinct_values.get("truth_category", [None])):
        objects = objects.with_columns(category=columns["truth_category"])
        categories = Keys(distinct_values["truth_category"])

    if is_invalid.any():
        objects = objects.with_record_numbers().take(~is_invalid)
    return RawDetections(
        objects=objects,
        images=images,
        categories=categories if len(objects) else Keys(names=[]),
        has_explicit_boxes=has_explicit_boxes,
        source=file,
        problems=tuple(problems),
    )


def _look_up_names(
    query_ids: list[Any], table_ids: Any, table_names: list[Any]
) -> tuple[list[str] | None, Bools]:
    """Return each id's name, or None if any is unnamed, and whether it is in the table once."""
    rows = find_ids(query_ids, table_ids)
    names = [
        table_names[row] if row >= 0 else f"id {query_id}"
        for query_id, row in zip(query_ids, rows.tolist(), strict=True)
    ]
    return names if all(names) else None, rows >= 0
