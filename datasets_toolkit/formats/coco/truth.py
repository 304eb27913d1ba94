"""Converts one annotation file to a dataset."""

from itertools import chain
from typing import Any

import msgspec
import numpy as np

from datasets_toolkit.formats.coco.blocks import Document, RecordArray
from datasets_toolkit.formats.coco.categories import read_categories
from datasets_toolkit.formats.coco.records import Columns
from datasets_toolkit.formats.coco.shapes import build_objects, derive_boxes
from datasets_toolkit.geometry.arrays import Bools, Rows
from datasets_toolkit.geometry.codes import encode_values, look_up_codes
from datasets_toolkit.schema import (
    Captions,
    Categories,
    Dataset,
    Images,
    Labels,
    Location,
    Objects,
    Problem,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.join import AMBIGUOUS, MISSING, find_ids
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE
lazy from datasets_toolkit.formats.coco.json_document import make_unsupported_format_error
lazy from datasets_toolkit.formats.coco.optional_columns import (
    build_image_columns,
    with_optional_columns,
)
lazy from datasets_toolkit.schema.catalogue import coco as catalogue

LVIS_KEYS = {"neg_category_ids": ABSENT, "not_exhaustive_category_ids": NOT_EXHAUSTIVE}
"""The label status of each of LVIS's lists of category ids."""

_NO_RECORDS = RecordArray(Columns(0, {}, {}, frozenset()), None)


def build_dataset(
    document: Document, requested_fields: frozenset[str], reads_splits: bool = True
) -> Dataset:
    """Return the valid records of a document, with an error for each other one.

    Args:
        document: The parsed file.
        requested_fields: The optional fields to read.
        reads_splits: Whether the top-level `splits` key defines splits, or is only metadata.

    Raises:
        DataError: If the document is not an annotation file with coordinates in pixels.
    """
    file, problems, metadata = document.file, list(document.problems), dict(document.other_keys)
    image_array = document.arrays.get("images", _NO_RECORDS)
    annotation_array = document.arrays.get("annotations", _NO_RECORDS)
    annotation_keys = annotation_array.columns.keys
    if document.is_list:
        if annotation_keys and "category_id" not in annotation_keys:
            raise make_unsupported_format_error(file)
        raise catalogue.RESULTS_AS_GROUND_TRUTH.make_error(Location(file))
    if "segments_info" in annotation_keys:
        raise catalogue.PANOPTIC_UNSUPPORTED.make_error(Location(file))
    categories, errors = read_categories(metadata.pop("categories", None) or [], file)
    problems += errors
    images = _build_images(image_array, requested_fields)
    is_kept = _find_distinct_images(images, file, problems)
    images = images if is_kept.all() else images.take(is_kept)
    if annotation_array is _NO_RECORDS and len(images):
        detail = f"it has {', '.join(['images', *document.other_keys][:10])}"
        problems.append(catalogue.NO_ANNOTATIONS.report(Location(file, detail=detail)))
    objects, captions = _build_annotations(
        annotation_array, images, categories, requested_fields, file, problems
    )
    return Dataset(
        images=images,
        categories=categories,
        objects=objects,
        captions=captions,
        labels=_build_labels(image_array, is_kept, images, categories, file, problems),
        splits=_pop_splits(metadata, images) if reads_splits else {},
        metadata=metadata,
        declares_classes=True,
        protocol="lvis" if "neg_category_ids" in image_array.columns.keys else "coco",
        source=file,
        problems=tuple(problems),
    )


def has_only_urls(document: Document) -> bool:
    """Return whether images have a `coco_url` and no `file_name`, as in LVIS v1."""
    return _has_only_urls(document.arrays.get("images", _NO_RECORDS).columns.columns)


def _has_only_urls(columns: dict[str, Any]) -> bool:
    return "coco_url" in columns and not any(columns.get("file_name", ()))


def _get_record_numbers(array: RecordArray) -> Rows:
    if array.record_numbers is not None:
        return array.record_numbers
    return np.arange(1, array.columns.row_count + 1, dtype=np.int32)


def _build_images(array: RecordArray, requested_fields: frozenset[str]) -> Images:
    """An image that has only a URL is named by that URL's last directory and base name."""
    row_count, columns, _, _ = array.columns
    file_names = columns["file_name"].tolist() if "file_name" in columns else [""] * row_count
    if _has_only_urls(columns):
        file_names = ["/".join(str(url or "").split("/")[-2:]) for url in columns["coco_url"]]
    if None in file_names or "\\" in "".join(file_names):
        file_names = [(name or "").replace("\\", "/") for name in file_names]
    width, height = (
        columns.get(key, np.zeros(row_count, np.int64)).clip(0) for key in ("width", "height")
    )
    return Images(
        file_name=make_object_column(file_names),
        width=width,
        height=height,
        id=columns.get("id", np.zeros(0, np.int64)),
        name=columns.get("annotation_name"),
        source_record=_get_record_numbers(array),
        **(build_image_columns(columns) if "extra" in requested_fields else {}),
    )


def _find_distinct_images(images: Images, file: str, problems: list[Problem]) -> Bools:
    """Return the (N,) mask of the images that repeat no earlier one, and report repeated ids."""
    assert images.id is not None and images.source_record is not None
    codes, distinct_ids = encode_values(images.id)
    is_kept = np.ones(len(images), bool)
    if len(distinct_ids) == len(images):
        return is_kept
    first_rows = np.unique(codes, return_index=True)[1][codes]
    is_repeat = first_rows != np.arange(len(images))
    is_equal = np.logical_and.reduce(
        [column == column[first_rows] for column in (images.file_name, images.width, images.height)]
    )

    def locate_image(row: int) -> Location:
        assert images.id is not None and images.source_record is not None
        detail = f"id {images.id[row]}: {images.get_display_name(row)}"
        return Location(file, None, int(images.source_record[row]), detail)

    problems += catalogue.DUPLICATE_IMAGE.report_rows(None, is_repeat & is_equal, locate_image)
    problems += catalogue.CONFLICTING_IMAGE_ID.report_rows(
        None, is_repeat & ~is_equal, locate_image
    )
    return is_kept & ~(is_repeat & is_equal)


def _build_annotations(
    array: RecordArray,
    images: Images,
    categories: Categories,
    requested_fields: frozenset[str],
    file: str,
    problems: list[Problem],
) -> tuple[Objects, Captions | None]:
    row_count, columns, distinct_values, _ = array.columns
    record_numbers = _get_record_numbers(array)
    is_caption = np.zeros(row_count, bool)
    if "caption" in columns:
        is_caption = np.not_equal(columns["caption"], np.array(None))
        if "bbox" in columns:
            is_caption &= np.isnan(columns["bbox"][:, 0])

    def resolve_ids(key: str, table_ids: Any, is_required: Any) -> Rows:
        query_ids = distinct_values.get(key, [None])
        codes = columns[key] if key in columns else np.zeros(row_count, np.int32)
        table_rows = find_ids(query_ids, table_ids)
        rows = look_up_codes(table_rows, codes)

        def locate_record(row: int) -> Location:
            return Location(
                file, None, int(record_numbers[row]), f"{key} {query_ids[codes[row]]!r}"
            )

        if (table_rows < 0).any():
            templates = {
                "image_id": (catalogue.UNKNOWN_IMAGE_ID, catalogue.AMBIGUOUS_IMAGE_ID),
                "category_id": (catalogue.UNKNOWN_CATEGORY_ID, catalogue.AMBIGUOUS_CATEGORY_ID),
            }[key]
            for outcome, template in zip((MISSING, AMBIGUOUS), templates, strict=True):
                is_invalid = is_required & (rows == outcome)
                problems.extend(template.report_rows(None, is_invalid, locate_record))
        return rows

    image_rows = resolve_ids("image_id", images.id, True)
    category_rows = resolve_ids("category_id", categories.id, ~is_caption)
    captions = None
    if is_caption.any():
        captions = Captions(
            image=image_rows,
            text=columns["caption"],
            id=columns.get("id"),
            extra=columns.get("extra"),
        ).take(is_caption & (image_rows >= 0))
    objects, mask_problems = build_objects(array, file)
    problems += mask_problems
    keypoint_counts = columns.get("num_keypoints")
    objects = objects.with_columns(
        image=image_rows,
        category=category_rows,
        crowd=columns.get("iscrowd"),
        num_keypoints=None if keypoint_counts is None else keypoint_counts.astype(np.int32),
        source_record=record_numbers,
        **{key: columns.get(key) for key in ("id", "area", "difficult", "group_of", "ignore")},
    )
    if columns.keys() & {"extra", "caption", "truncated", "occluded", "attributes"}:
        objects, rows = with_optional_columns(objects, columns, is_caption, requested_fields)
        problems += catalogue.BOX_ROTATED.report_locations(
            [Location(file, None, record_number) for record_number in record_numbers[rows].tolist()]
        )
    if objects.mask is not None and not objects.mask.kind.any():
        objects = objects.with_columns(mask=None)
    is_valid = ~is_caption & (image_rows >= 0) & (category_rows >= 0)
    objects = objects if is_valid.all() else objects.take(is_valid)
    if np.isnan(objects.box[:, 0]).any():
        sizes = images.height[objects.image], images.width[objects.image]
        boxes, _, is_missing, errors = derive_boxes(objects, *sizes, file)
        objects = objects.with_columns(box=boxes).take(~is_missing)
        problems += errors
    return objects, captions


def _build_labels(
    array: RecordArray,
    is_kept: Bools,
    images: Images,
    categories: Categories,
    file: str,
    problems: list[Problem],
) -> Labels | None:
    columns = array.columns.columns
    keys = [key for key in (*LVIS_KEYS, "verified_labels") if key in columns]
    if not keys:
        return None
    image_chunks, status_chunks, extra = [], [], None
    category_ids: list[Any] = []
    for key in keys:
        lists = [items or () for items in columns[key][is_kept].tolist()]
        image_chunks.append(np.arange(len(lists), dtype=np.int32).repeat(list(map(len, lists))))
        items = list(chain.from_iterable(lists))
        if key in LVIS_KEYS:
            status_chunks.append(np.full(len(items), LVIS_KEYS[key], np.int8))
            category_ids += items
        else:
            status_chunks.append(np.array([status for _, status, _ in items], np.int8))
            cells = (fields if isinstance(fields, dict) else None for _, _, fields in items)
            extra = make_optional_column([*[None] * len(category_ids), *cells])
            category_ids += [category_id for category_id, _, _ in items]
    assert categories.id is not None
    image_rows, category_rows = np.concatenate(image_chunks), find_ids(category_ids, categories.id)

    def locate_label(row: int) -> Location:
        image_name = images.get_display_name(int(image_rows[row]))
        return Location(file, detail=f"{image_name}: category {category_ids[row]!r}")

    # A subset of LVIS's classes is often made without editing these lists.
    problems += catalogue.UNKNOWN_LABEL_CATEGORY.report_rows(None, category_rows < 0, locate_label)
    return Labels(
        image=image_rows, category=category_rows, status=np.concatenate(status_chunks), extra=extra
    ).take(category_rows >= 0)


def _pop_splits(metadata: dict[str, Any], images: Images) -> dict[str, Rows]:
    """Remove and resolve the `splits` key, if it lists image ids as our writer does."""
    if "splits" not in metadata or images.id is None:
        return {}
    try:
        ids_by_split = msgspec.convert(metadata["splits"], dict[str, list[int | str]])
    except msgspec.ValidationError:
        return {}
    splits = {name: find_ids(image_ids, images.id) for name, image_ids in ids_by_split.items()}
    splits = {name: rows[rows >= 0] for name, rows in splits.items() if (rows >= 0).any()}
    if splits:
        del metadata["splits"]
    return splits
