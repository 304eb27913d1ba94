"""Holds the argument of `COCO.loadRes` until a caller reads the results as dictionaries."""

import io
import json
import os
from collections.abc import Collection
from contextlib import redirect_stdout
from typing import Any, Self

import numpy as np
from pycocotools.coco import COCO as ReferenceCOCO

from datasets_toolkit.compat import dict_kernels as kernels
from datasets_toolkit.compat.records import (
    Records,
    convert_parsed_columns,
    convert_result_array,
    convert_result_dicts,
    convert_to_result_dicts,
    get_optional_fields,
    read_optional_column,
)
from datasets_toolkit.formats.coco import read_file
from datasets_toolkit.geometry.keypoints import compute_extents
from datasets_toolkit.schema import DtkError, Objects
from datasets_toolkit.schema.geometries import BOXES, GEOMETRIES, KEYPOINTS, MASKS, Task
from datasets_toolkit.schema.mask_geometry import measure_masks

_COLUMN_KEYS = {"image_id", "category_id", "score"} | {
    geometry.coco_key for geometry in GEOMETRIES.values()
}
_AREA_PRECEDENCE = BOXES, MASKS, KEYPOINTS
"""pycocotools' `loadRes` takes every area from the first of these that the first record has."""


class Results:
    """Detections as columns, or as the caller's dictionaries, which each evaluation reads again.

    Args:
        truth: The ground truth, as this package's `COCO` or as pycocotools'.
        data: The columns or the dictionaries.
        keys: The keys of the first record.
        file_bytes: The JSON text, if it has keys that the columns do not store.

    Attributes:
        tasks: The tasks whose geometry is in `keys`, in `_AREA_PRECEDENCE` order.
        image_ids: The distinct image ids.
    """

    def __init__(
        self, truth: Any, data: Records | list[Any], keys: Collection[str], file_bytes: bytes = b""
    ) -> None:
        self._truth, self._data, self._file_bytes = truth, data, file_bytes
        self.tasks = [geometry.task for geometry in _AREA_PRECEDENCE if geometry.coco_key in keys]
        self.image_ids = (
            kernels.collect_image_ids(data) if isinstance(data, list) else set(data.image_ids)
        )

    @classmethod
    def from_list(cls, truth: Any, dicts: Any) -> Self:
        """Wrap a list of result dictionaries, and set the `area` of each, as `loadRes` does.

        Raises:
            AssertionError: If `dicts` is not a list.
        """
        assert isinstance(dicts, list), "results in not an array of objects"  # pycocotools' text.
        first_record = dicts[0] if dicts else {}
        keys = [key for key in first_record if key != "bbox" or len(first_record[key])]
        results = cls(truth, list(dicts), () if "caption" in keys else keys)
        try:
            if results.tasks:
                _assign_areas(dicts, results.tasks[0])
        except ValueError, TypeError, LookupError:
            results.tasks = []  # Evaluation then uses pycocotools' `loadRes`, in `build_dataset`.
        return results

    @classmethod
    def from_array(cls, truth: Any, array: Any) -> Self:
        """Convert an (N, 7) array of image id, x, y, width, height, score and category id."""
        assert array.shape[1] == 7
        return cls(truth, convert_result_array(array), [BOXES.coco_key])

    @classmethod
    def from_file(cls, truth: Any, path: str) -> Self:
        """Read a results file: as columns if its records are uniform, else as dictionaries."""
        with open(path, "rb") as file:
            is_regular_file = os.path.isfile(path)  # A pipe can be read only once.
            if not is_regular_file or (parsed_file := _read_uniform_records(path)) is None:
                return cls.from_list(truth, json.load(file))
            records, keys = parsed_file
            return cls(truth, records, keys, b"" if keys <= _COLUMN_KEYS else file.read())

    def load_records(self, task: Task) -> Records | None:
        """Return the records for `task`, with the areas and boxes that `loadRes` would derive.

        Returns:
            The records, or None if the caller must use the dictionaries.

        Raises:
            ValueError: If a geometry is malformed.
        """
        records = self._data
        if isinstance(records, list) and not records:
            return convert_result_dicts(records, {task})
        if not self.tasks or not (GEOMETRIES[task].is_box or task in self.tasks):
            return None
        area_task = self.tasks[0]
        if not isinstance(records, list):
            return records._replace(objects=_with_derived_columns(records.objects, area_task))
        # As in pycocotools, an edit of a geometry after `loadRes` does not change its `area`.
        area = read_optional_column(records, "area", np.nan)
        records = convert_result_dicts(records, {area_task, task})
        objects = records.objects
        if task != MASKS.task:
            objects = _with_derived_columns(objects, area_task)
        return records._replace(objects=objects.with_columns(area=area))

    def build_dataset(self) -> Any:
        """Return the value of `COCO.dataset`, completed by pycocotools' `loadRes`."""
        dicts = self._data
        if not isinstance(dicts, list):
            file_bytes = self._file_bytes
            dicts = json.loads(file_bytes) if file_bytes else convert_to_result_dicts(dicts)
        truth_stub: Any = ReferenceCOCO()
        truth_stub.dataset, truth_stub.imgs = self._truth.dataset, dict.fromkeys(self.image_ids)
        if dicts:
            has_areas = dicts is self._data and self.tasks
            areas = [(record, record.get("area")) for record in dicts] if has_areas else []
            with redirect_stdout(io.StringIO()):
                dataset = truth_stub.loadRes(dicts).dataset
            for record, area in areas:
                record["area"] = area
            return dataset
        # pycocotools raises `IndexError` for an empty list.
        return {
            "info": dict(truth_stub.dataset.get("info", {})),
            "images": list(truth_stub.dataset["images"]),
            "categories": list(map(dict, truth_stub.dataset.get("categories", []))),
            "annotations": [],
        }


def _read_uniform_records(path: str) -> tuple[Records, frozenset[str]] | None:
    """Return a results file's columns and keys, or None unless every record has every column."""
    try:
        document = read_file(path, get_optional_fields(GEOMETRIES), is_results=True)
    except DtkError:
        return None
    if document.problems or not document.is_list:
        return None
    parsed_columns = document.arrays["annotations"].columns
    records, keys = convert_parsed_columns(parsed_columns), parsed_columns.keys
    objects = records.objects
    is_uniform = (
        objects.score is not None
        and "caption" not in keys
        and None not in records.category_ids
        and not np.isnan(objects.score.min())
        and not ("bbox" in keys and np.isnan(objects.box.min()))
        and (objects.mask is None or objects.mask.kind.all())
        and (objects.keypoints is None or objects.keypoints.lengths.all())
    )
    return (records, keys) if is_uniform else None


def _assign_areas(dicts: list[Any], area_task: Task) -> None:
    """Set each record's `area` from its geometry of `area_task`."""
    if area_task == BOXES.task:
        kernels.assign_box_areas(dicts)
        return
    objects = _with_derived_columns(convert_result_dicts(dicts, {area_task}).objects, area_task)
    assert objects.area is not None
    areas = objects.area.astype(np.int64) if area_task == MASKS.task else objects.area
    for record, area in zip(dicts, areas.tolist(), strict=True):
        record["area"] = area


def _with_derived_columns(objects: Objects, area_task: Task) -> Objects:
    """Derive `area` and `box` from the geometry of `area_task`, as pycocotools' `loadRes` does."""
    if area_task == MASKS.task and objects.mask is not None:
        unknown_sizes = np.zeros(len(objects), np.int64)
        area, box, error_codes = measure_masks(objects.mask, unknown_sizes, unknown_sizes)
        if error_codes.any():
            raise ValueError("a segmentation is malformed")
        return objects.with_columns(
            area=area, box=np.where(np.isnan(objects.box), box, objects.box)
        )
    if area_task == KEYPOINTS.task and objects.keypoints is not None:
        box = compute_extents(objects.keypoints.items, objects.keypoints.offsets)
        return objects.with_columns(area=box[:, 2] * box[:, 3], box=box)
    return objects
