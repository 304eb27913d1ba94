"""Copies a batch of per-image dicts, in torchvision's convention, into validated columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.streaming.fields import BatchFields
from datasets_toolkit.evaluation.streaming.model_labels import LabelResolver
from datasets_toolkit.evaluation.streaming.tensors import get_box_format
from datasets_toolkit.geometry.arrays import Floats, Ints
from datasets_toolkit.geometry.boxes import BoxFormat, convert_from_box_format
from datasets_toolkit.geometry.keypoints import COCO_SIGMAS, compute_extents
from datasets_toolkit.schema import Images
from datasets_toolkit.schema.columns import concatenate_columns
from datasets_toolkit.schema.geometries import GEOMETRIES, MASKS, Task
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE, PRESENT

type Columns = dict[str, Any]

_FLAG_COLUMNS = {
    "iscrowd": "crowd",
    "difficult": "difficult",
    "group_of": "group_of",
    "ignore": "ignore",
}
_LABEL_STATUSES = {
    "neg_category_ids": ABSENT,
    "pos_category_ids": PRESENT,
    "not_exhaustive_category_ids": NOT_EXHAUSTIVE,
}


class BatchColumns(NamedTuple):
    """The rows of one batch, sorted by image.

    Attributes:
        columns: Columns of `Objects` or `Labels` by name, without `image`.
        row_counts: The number of rows of each image.
    """

    columns: Columns
    row_counts: list[int]

    def take_first_images(self, image_count: int) -> BatchColumns:
        """Copy the rows of the first `image_count` images. Every column must be an array."""
        row_counts = self.row_counts[:image_count]
        row_count = sum(row_counts)
        columns = {name: column[:row_count].copy() for name, column in self.columns.items()}
        return BatchColumns(columns, row_counts)

    @staticmethod
    def concatenate(batches: Sequence[BatchColumns]) -> Columns:
        """Return the columns of all batches, with an `image` column that runs across them."""
        lengths = [sum(batch.row_counts) for batch in batches]
        columns = concatenate_columns([dict(batch.columns) for batch in batches], lengths)
        row_counts = [count for batch in batches for count in batch.row_counts]
        return columns | {"image": np.arange(len(row_counts), dtype=np.int32).repeat(row_counts)}


@dataclass(frozen=True)
class BatchReader:
    """Reads the keys that `task` needs, and no others."""

    task: Task
    protocol: Protocol
    box_format: BoxFormat
    label_resolver: LabelResolver

    def get_image_sizes(self, images: Images | None, rows: Sequence[object]) -> Ints | None:
        """Return `BatchFields.image_sizes` for these rows of `images`, or zeros without a table."""
        if GEOMETRIES[self.task] is not MASKS:
            return None
        if images is None:
            return np.zeros((len(rows), 2), np.int64)
        indices = np.array(rows, np.intp)
        return np.column_stack([images.height[indices], images.width[indices]])

    def read_predictions(self, fields: BatchFields) -> BatchColumns:
        """Return the detections' columns. For masks and keypoints, `area` sets the area range."""
        columns = self._read_objects(fields)
        return BatchColumns(columns | {"score": fields.read_numbers("scores")}, fields.row_counts)

    def read_targets(self, fields: BatchFields) -> BatchColumns:
        """Return the ground truth's columns, with the optional ones that any target has."""
        columns = self._read_objects(fields)
        columns.pop("area", None)
        keys = set().union(*fields.records)
        if "area" in keys:
            columns["area"] = fields.read_numbers("area", default=np.nan)
        if "num_keypoints" in keys:
            point_counts = fields.read_numbers("num_keypoints", default=-1)
            columns["num_keypoints"] = point_counts.astype(np.int32)
        for key in keys & _FLAG_COLUMNS.keys():
            columns[_FLAG_COLUMNS[key]] = (fields.read_numbers(key, default=0) > 0).view(np.int8)
        return BatchColumns(columns, fields.row_counts)

    def read_verified_labels(self, fields: BatchFields) -> list[Columns]:
        """Return the columns of one `Labels` table for each image-level key in the targets."""
        tables = []
        for key, status in _LABEL_STATUSES.items() if self.protocol.federation else ():
            if any(key in record for record in fields.records):
                label_fields = fields.with_default(key, ())
                category = label_fields.read_categories(key, self.label_resolver)
                columns = {"category": category, "status": np.full(len(category), status, np.int8)}
                batch = BatchColumns(columns, label_fields.row_counts)
                tables.append(BatchColumns.concatenate([batch]))
        return tables

    def _read_objects(self, fields: BatchFields) -> Columns:
        columns = {"category": fields.read_categories("labels", self.label_resolver)}
        if self.task not in _SHAPE_READERS:
            return columns | {"box": self._read_boxes(fields)}
        shape_columns, shape_box, shape_area = _SHAPE_READERS[self.task](fields, self.protocol)
        box = self._read_boxes(fields, default=np.nan)
        is_missing = np.isnan(box[:, 0])
        return {
            **columns,
            **shape_columns,
            "box": np.where(is_missing[:, None], shape_box, box),
            "area": np.where(is_missing, shape_area, box[:, 2] * box[:, 3]),
        }

    def _read_boxes(self, fields: BatchFields, default: float | None = None) -> Floats:
        """Return (N, 4) `x, y, w, h` boxes. A tensor's own format overrides `box_format`."""
        numbers = fields.read_numbers("boxes", (4,), default)
        values = [record.get("boxes") for record in fields.records]
        if not any(hasattr(value, "format") for value in values):
            return _convert_boxes(numbers, self.box_format)
        image_formats = [get_box_format(value) or self.box_format for value in values]
        row_formats = np.repeat(image_formats, fields.row_counts)
        for box_format in set(image_formats):
            has_format = row_formats == box_format
            numbers[has_format] = _convert_boxes(numbers[has_format], box_format)
        return numbers


def _convert_boxes(numbers: Floats, box_format: BoxFormat) -> Floats:
    """Return (N, 4) `x, y, w, h` boxes. `numbers` may be overwritten."""
    if box_format != "xyxy":
        return convert_from_box_format(numbers, box_format)
    # One complex subtraction gives both width and height. Unlike decimals from a file, these
    # coordinates are binary floats already, so they are not rounded.
    corners = numbers.view(np.complex128)
    corners[:, 1] -= corners[:, 0]
    return numbers


def _read_masks(fields: BatchFields, _: Protocol) -> tuple[Columns, Floats, Floats]:
    masks, box, area = fields.read_masks()
    return {"mask": masks}, box, area


def _read_keypoints(fields: BatchFields, protocol: Protocol) -> tuple[Columns, Floats, Floats]:
    keypoints = fields.read_keypoints(len(protocol.sigmas or COCO_SIGMAS))
    box = compute_extents(keypoints.items, keypoints.offsets)
    return {"keypoints": keypoints}, box, box[:, 2] * box[:, 3]


_SHAPE_READERS: dict[Task, Callable[[BatchFields, Protocol], tuple[Columns, Floats, Floats]]] = {
    "segm": _read_masks,
    "keypoints": _read_keypoints,
}
"""Each returns the geometry's columns, and the (N, 4) boxes and (N,) areas derived from them."""
