"""COCO records as columns, with conversions from and to dictionaries and arrays."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.compat import dict_kernels as kernels
from datasets_toolkit.formats.coco import Columns, make_records
from datasets_toolkit.geometry.arrays import Floats, Rows
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.schema import Masks, Objects, Ragged, make_id_column
from datasets_toolkit.schema.geometries import GEOMETRIES, KEYPOINTS, MASKS, Task


class Records(NamedTuple):
    """Annotations or results, with dictionary-encoded image and category ids.

    Attributes:
        objects: One row for each record.
        image_ids: The distinct image ids, which `objects.image` indexes.
        category_ids: The distinct category ids, which `objects.category` indexes.
    """

    objects: Objects
    image_ids: list[Any]
    category_ids: list[Any]


def get_optional_fields(tasks: Iterable[Task]) -> frozenset[str]:
    """Return the optional fields to request from the COCO reader in order to evaluate `tasks`."""
    return frozenset(field for task in tasks for field in GEOMETRIES[task].optional_fields)


def convert_parsed_columns(parsed_columns: Columns) -> Records:
    """Convert the COCO reader's columns, keeping only the keys that pycocotools uses."""
    row_count, columns, distinct_ids, _ = parsed_columns
    zero_codes = np.zeros(row_count, np.int32)
    objects = Objects(
        image=columns.get("image_id", zero_codes),
        category=columns.get("category_id", zero_codes),
        box=columns["bbox"] if "bbox" in columns else np.full((row_count, 4), np.nan),
        crowd=columns.get("iscrowd"),
        mask=columns.get("segmentation"),
        **{key: columns.get(key) for key in ("score", "id", "area", "keypoints", "num_keypoints")},
    )
    return Records(
        objects, distinct_ids.get("image_id", []), distinct_ids.get("category_id", [None])
    )


def convert_result_array(array: Any) -> Records:
    """Convert an (N, 7) array of image id, x, y, width, height, score and category id."""
    image, image_ids = _encode_id_column(array[:, 0])
    category, category_ids = _encode_id_column(array[:, 6])
    objects = Objects(
        image=image,
        category=category,
        box=np.array(array[:, 1:5], np.float64, order="C"),
        score=np.array(array[:, 5], np.float64),
        area=np.asarray(array[:, 3] * array[:, 4], np.float64),
    )
    return Records(objects, image_ids, category_ids)


def convert_result_dicts(dicts: list[Any], tasks: Collection[Task]) -> Records:
    """Convert the image ids, category ids, boxes and scores of result dictionaries.

    Args:
        dicts: The results.
        tasks: The tasks whose geometries to convert too.

    Returns:
        Records whose `area` is the box's. A missing box or score is NaN.

    Raises:
        KeyError: If a record lacks `image_id`, `category_id` or the requested `keypoints`.
        ValueError: If a geometry is malformed.
    """
    image_codes: dict[Any, int] = {}
    category_codes: dict[Any, int] = {}
    image, category = np.empty((2, len(dicts)), np.int32)
    box, (area, score) = np.empty((len(dicts), 4)), np.empty((2, len(dicts)))
    kernels.fill_columns(dicts, image_codes, category_codes, image, category, box, area, score)
    objects = Objects(image=image, category=category, box=box, area=area, score=score)
    if MASKS.task in tasks:
        segmentations = [record.get("segmentation") for record in dicts]
        objects = objects.with_columns(mask=Masks.from_segmentations(segmentations))
    if KEYPOINTS.task in tasks:
        keypoints = Ragged.from_lists([record["keypoints"] for record in dicts])
        if (keypoints.lengths % 3).any():
            raise ValueError("the length of a keypoints list is not a multiple of 3")
        objects = objects.with_columns(keypoints=keypoints)
    return Records(objects, list(image_codes), list(category_codes))


def convert_annotation_dicts(dicts: list[Any], task: Task, flag_keys: Mapping[str, str]) -> Records:
    """Convert indexed annotations or results, which declare their `id` and usually their `area`.

    Args:
        dicts: The annotations.
        task: The task whose geometry to convert. Masks are also converted if any `area` is
            missing, because the area then comes from the mask.
        flag_keys: For each flag column of `Objects` to fill, its key in an annotation.

    Returns:
        Records whose `area` is the declared one, or NaN.
    """
    area = read_optional_column(dicts, "area", np.nan)
    records = convert_result_dicts(dicts, {task, MASKS.task} if np.isnan(area).any() else {task})
    columns: dict[str, Any] = {
        name: (read_optional_column(dicts, key, 0) != 0).astype(np.int8)
        for name, key in flag_keys.items()
    }
    if "num_keypoints" in GEOMETRIES[task].columns:
        keypoint_counts = read_optional_column(dicts, "num_keypoints", -1)
        columns["num_keypoints"] = keypoint_counts.astype(np.int32)
    ids = make_id_column([record["id"] for record in dicts])
    return records._replace(objects=records.objects.with_columns(id=ids, area=area, **columns))


def convert_to_result_dicts(records: Records) -> list[dict[str, Any]]:
    """Rebuild the list of result dictionaries that `records` was read from."""
    objects = records.objects
    columns: dict[str, list[Any]] = {
        "image_id": make_id_column(records.image_ids)[objects.image].tolist(),
        "category_id": make_id_column(records.category_ids)[objects.category].tolist(),
        # A missing box is NaN, which is not equal to itself.
        "bbox": [None if box[0] != box[0] else box for box in objects.box.tolist()],
    }
    if objects.mask is not None:
        columns["segmentation"] = objects.mask.to_segmentations()
    if objects.keypoints is not None:
        columns["keypoints"] = [objects.keypoints[row].tolist() for row in range(len(objects))]
    if objects.score is not None:
        columns["score"] = objects.score.tolist()
    return make_records(columns)


def find_indices(query_ids: Sequence[Any], ids: Sequence[Any]) -> Rows:
    """Return the int32 index of each of `query_ids` in `ids`, or -1 if it is absent.

    Examples:
        >>> find_indices([30, 99, 10], [10, 20, 30]).tolist()
        [2, -1, 0]
    """
    index_by_id = dict(zip(ids, range(len(ids)), strict=True))
    return np.array([index_by_id.get(query_id, -1) for query_id in query_ids], np.int32)


def _encode_id_column(column: Any) -> tuple[Rows, list[int]]:
    codes, distinct_ids = encode_values(column.astype(np.int64))
    return codes, distinct_ids.tolist()


def read_optional_column(dicts: list[Any], key: str, default: float) -> Floats:
    """Return (N,) float64 values of `key`, with `default` where it is absent or None."""
    column = np.empty(len(dicts))
    kernels.fill_optional_column(dicts, key, default, column)
    return column
