"""Encodes a dataset as a COCO annotation file, and detections as a result list."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched, chain
from typing import Any

import msgspec
import numpy as np

from datasets_toolkit.formats.coco.categories import get_category_columns
from datasets_toolkit.formats.coco.json_text import (
    DistinctCells,
    Member,
    TextColumn,
    encode_column,
    encode_floats,
    encode_list,
    encode_records,
    group_into_arrays,
    make_members,
)
from datasets_toolkit.geometry.arrays import Floats, Values
from datasets_toolkit.geometry.boxes import clip_to_origin
from datasets_toolkit.parallel import get_worker_count, map_ordered, track_progress
from datasets_toolkit.schema import Dataset, Detections, Masks, Objects, Ragged, make_object_column
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.columns import Table
from datasets_toolkit.schema.masks import RUN_COUNTS, RUN_TEXT
from datasets_toolkit.schema.names import strip_image_extension
lazy from datasets_toolkit.formats.coco.truth import LVIS_KEYS
lazy from datasets_toolkit.geometry.masks import compress_runs

_BATCH_SIZE = 8192
_FLAG_KEYS = ("difficult", "truncated", "occluded", "group_of", "ignore")


def encode_dataset(dataset: Dataset, progress_label: str = "") -> Iterator[bytes]:
    """Yield the consecutive chunks of an annotation file.

    Args:
        dataset: A dataset whose images, categories, objects and captions all have ids.
        progress_label: The text beside the progress bar, or "" for no bar.
    """
    images, categories = dataset.images, dataset.categories
    assert images.id is not None
    header = {"info": {}, "licenses": [], **dataset.metadata}
    for key in ("categories", "images", "annotations"):
        header.pop(key, None)
    if dataset.splits:
        header["splits"] = {name: images.id[rows].tolist() for name, rows in dataset.splits.items()}
    category_members = make_members({"id": categories.id, **get_category_columns(categories)})
    yield msgspec.json.encode(header)[:-1] + b',"categories":'
    yield from _encode_array([encode_records(category_members, _encode_extra(categories.extra))])
    yield b',"images":'
    yield from _encode_array([_encode_images(dataset)])
    yield b',"annotations":'
    yield from _encode_array(
        chain(_encode_objects(dataset, progress_label), _encode_captions(dataset))
    )
    yield b"}\n"


def encode_results(
    detections: Detections, image_keys: dict[str, Any], category_keys: dict[str, Any]
) -> Iterator[bytes]:
    """Yield the consecutive chunks of a result list.

    Args:
        detections: The detections.
        image_keys: By key, a column with one value for each row of `detections.images`.
        category_keys: Likewise for `detections.categories`.
    """
    image_members, category_members = make_members(image_keys), make_members(category_keys)

    def encode_batch(batch: Detections) -> TextColumn:
        image_id, *image_names = ((key, text.take(batch.image)) for key, text in image_members)
        members = [image_id, *((key, text.take(batch.category)) for key, text in category_members)]
        if batch.mask is not None:
            members += _encode_masks(batch.mask, compresses_runs=True)
        elif batch.keypoints is not None:
            members.append(("keypoints", _encode_number_lists(batch.keypoints)))
        else:
            members.append(("bbox", _encode_boxes(batch.box, prefers_integers=False)))
        members.append(("score", encode_floats(batch.score, prefers_integers=False)))
        # `file_name` directly after `image_id` would mark the file as Ultralytics'.
        return encode_records([*members, *image_names])

    yield from _encode_array(_encode_batches(detections, encode_batch))
    yield b"\n"


def _encode_array(batches: Iterable[TextColumn]) -> Iterator[bytes]:
    yield b"["
    for index, batch in enumerate(batch for batch in batches if len(batch.data)):
        yield from (b"," * bool(index), batch.data[:-1].tobytes())
    yield b"]"


def _encode_batches[T: Table](
    table: T, encode_batch: Callable[[T], TextColumn], progress_label: str = ""
) -> Iterator[TextColumn]:
    """Encode consecutive rows on threads, with only a few batches in memory at a time."""

    def encode_rows(start: int) -> TextColumn:
        return encode_batch(table.take(np.arange(start, min(start + _BATCH_SIZE, len(table)))))

    starts = range(0, len(table), _BATCH_SIZE)
    with track_progress(progress_label, len(table)) as report_progress:
        for window in batched(starts, 2 * get_worker_count(), strict=False):
            report_progress(window[0])
            yield from map_ordered(encode_rows, window)


def _encode_extra(column: Values | None) -> DistinctCells | None:
    return None if column is None else DistinctCells.from_column(column)


def _encode_images(dataset: Dataset) -> TextColumn:
    images = dataset.images
    members = make_members(
        {key: getattr(images, key) for key in ("id", "file_name", "width", "height")}
    )
    if images.name is not None:
        stems = make_object_column(map(strip_image_extension, images.file_name.tolist()))
        members.append(
            ("annotation_name", encode_column(images.name).keep_rows(images.name != stems))
        )
    if images.attributes is not None:
        members.append(("attributes", encode_list(images.attributes.tolist())))
    members += [(key, encode_list(lists)) for key, lists in _list_image_labels(dataset).items()]
    return encode_records(members, _encode_extra(images.extra))


def _list_image_labels(dataset: Dataset) -> dict[str, list[list[Any]]]:
    """Return each image's labels, under LVIS's keys where those can express them."""
    labels, category_ids = dataset.labels, dataset.categories.id
    if labels is None or category_ids is None:
        return {}
    lvis_keys = {status: key for key, status in LVIS_KEYS.items() if dataset.protocol == "lvis"}
    image_rows = range(len(dataset.images))
    columns: dict[str, list[list[Any]]] = {
        key: [[] for _ in image_rows] for key in (*lvis_keys.values(), "verified_labels")
    }
    for image, category_id, status, extra in zip(
        labels.image.tolist(),
        category_ids[labels.category].tolist(),
        labels.status.tolist(),
        [None] * len(labels) if labels.extra is None else labels.extra.tolist(),
        strict=True,
    ):
        if status in lvis_keys and not extra:
            columns[lvis_keys[status]][image].append(category_id)
        else:
            columns["verified_labels"][image].append([category_id, status, extra])
    if not any(columns["verified_labels"]):
        del columns["verified_labels"]
    return columns


def _encode_captions(dataset: Dataset) -> Iterator[TextColumn]:
    if (captions := dataset.captions) is not None and dataset.images.id is not None:
        image_ids = dataset.images.id[captions.image]
        members = make_members({"id": captions.id, "image_id": image_ids, "caption": captions.text})
        yield encode_records(members, _encode_extra(captions.extra))


def _encode_objects(dataset: Dataset, progress_label: str) -> Iterator[TextColumn]:
    image_ids, category_ids = map(encode_column, (dataset.images.id, dataset.categories.id))
    objects = dataset.objects.with_columns(area=compute_object_areas(dataset), source_file=None)

    def encode_batch(batch: Objects) -> TextColumn:
        extra = _encode_extra(batch.extra)
        members = [
            ("id", encode_column(batch.id)),
            ("image_id", image_ids.take(batch.image)),
            ("category_id", category_ids.take(batch.category)),
            *_encode_box_members(batch),
            ("area", encode_floats(batch.area)),
            ("iscrowd", encode_column(batch.flag("crowd"))),
            *_encode_optional_members(batch, extra),
            *_encode_shape_members(batch),
        ]
        return encode_records(members, extra)

    return _encode_batches(objects, encode_batch, progress_label)


def _encode_box_members(objects: Objects) -> list[Member]:
    if objects.shifted is None or not objects.shifted.any():
        return [("bbox", _encode_boxes(objects.box))]
    clipped_boxes = np.where(objects.shifted[:, None], clip_to_origin(objects.box), objects.box)
    return [
        ("bbox", _encode_boxes(clipped_boxes)),
        ("bbox_unclipped", _encode_boxes(objects.box).keep_rows(objects.shifted)),
    ]


def _encode_optional_members(objects: Objects, extra: DistinctCells | None) -> list[Member]:
    members = make_members({key: getattr(objects, key) for key in ("pose", "parts", "actions")})
    attributes = None if objects.attributes is None else objects.attributes.tolist()
    flags = {key: column for key in _FLAG_KEYS if (column := getattr(objects, key)) is not None}
    if extra is not None and (cvat_rows := _find_cvat_rows(extra)):
        attributes = attributes or [None] * len(objects)
        is_occluded = objects.flag("occluded")
        for row in cvat_rows:
            values = {"occluded": bool(is_occluded[row]), "rotation": 0.0}
            placeholders = extra.values[extra.codes[row]]["attributes"]
            attributes[row] = (attributes[row] or {}) | {
                key: values.get(key) if value is None else value
                for key, value in placeholders.items()
            }
        if "occluded" in flags:
            flags["occluded"] = flags["occluded"].copy()
            flags["occluded"][cvat_rows] = -1
    if attributes is not None:
        members.append(("attributes", encode_list(attributes)))
    if objects.score is not None:
        scores = encode_floats(objects.score, prefers_integers=False)
        members.append(("score", scores.keep_rows(~np.isnan(objects.score))))
    return members + [
        (key, encode_column(flag).keep_rows(flag >= 0)) for key, flag in flags.items()
    ]


def _find_cvat_rows(extra: DistinctCells) -> list[int]:
    """Return the rows whose `occluded` flag was read from `attributes`, and belongs there again."""
    placeholders = ((fields or {}).get("attributes") for fields in extra.values)
    has_placeholder = [
        isinstance(value, dict) and value.get("occluded", False) is None for value in placeholders
    ]
    rows: list[int] = np.flatnonzero(np.array(has_placeholder)[extra.codes]).tolist()
    return rows


def _encode_shape_members(objects: Objects) -> list[Member]:
    if objects.mask is None:  # CVAT's importer and torchvision's reference loader require the key.
        members = [("segmentation", encode_list([[]]).take(np.zeros(len(objects), np.int32)))]
    else:
        members = _encode_masks(objects.mask)
    counts, keypoints = objects.num_keypoints, objects.keypoints
    if keypoints is not None:
        has_keypoints = keypoints.lengths > 0
        cumulative_counts = np.append(0, np.cumsum(keypoints.items[2::3] > 0))
        labelled_counts = np.diff(cumulative_counts[keypoints.offsets // 3])
        counts = np.full(len(objects), -1) if counts is None else counts
        counts = np.where((counts < 0) & has_keypoints, labelled_counts, counts)
        members.append(("keypoints", _encode_number_lists(keypoints).keep_rows(has_keypoints)))
    if counts is not None:
        members.append(("num_keypoints", encode_column(counts).keep_rows(counts >= 0)))
    return members


def _encode_masks(masks: Masks, compresses_runs: bool = False) -> list[Member]:
    """pycocotools reads only compressed RLE from results, which `compresses_runs` gives."""
    is_rle = masks.kind >= RUN_COUNTS
    rings = _encode_number_lists(masks.polygons.items, prefers_integers=False)
    members = [
        ("segmentation", group_into_arrays(rings, masks.polygons.offsets).keep_rows(~is_rle))
    ]
    if is_rle.any():
        rles: list[Any] = [None] * len(masks)
        for row in np.flatnonzero(is_rle).tolist():
            rles[row] = masks.get_segmentation(row)
            if compresses_runs and masks.kind[row] != RUN_TEXT:
                rles[row]["counts"] = compress_runs(masks.counts[row]).decode()
        members.append(("segmentation", encode_list(rles)))
    return members


def _encode_boxes(boxes: Floats, prefers_integers: bool = True) -> TextColumn:
    offsets = np.arange(0, boxes.size + 1, 4)
    return _encode_number_lists(Ragged(boxes.ravel(), offsets), prefers_integers)


def _encode_number_lists(lists: Ragged, prefers_integers: bool = True) -> TextColumn:
    return group_into_arrays(encode_floats(lists.items, prefers_integers), lists.offsets)
