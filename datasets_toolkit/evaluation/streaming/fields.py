"""Reads one key of every image's dict as a column, and locates invalid values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import index
from typing import Any, Literal

import numpy as np

from datasets_toolkit.evaluation.streaming.model_labels import InvalidLabelError, LabelResolver
from datasets_toolkit.evaluation.streaming.tensors import (
    Array,
    to_array,
    to_finite_floats,
    to_labels,
    to_segmentation,
)
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows
from datasets_toolkit.schema import DataError, Location, Masks, Ragged
from datasets_toolkit.schema.attach import Key
from datasets_toolkit.schema.mask_geometry import measure_masks, report_mask_errors
lazy from datasets_toolkit.schema.catalogue import streaming as catalogue

type Record = Mapping[str, Any]
"""The prediction or target of one image."""
type Role = Literal["prediction", "target"]


class BatchFields:
    """The predictions or the targets of one batch.

    Call `read_categories` first: it sets `row_counts`, against which the other keys are checked.
    Every method raises `DataError` for a missing or invalid value, naming the image and the key.

    Attributes:
        records: One dict for each of the B images.
        role: What the records are, for messages.
        image_keys: Each image's id or name, or None, for messages.
        row_counts: The number of labels of each image. Their sum is N.
        image_sizes: (B, 2) int64 height and width in pixels, 0 if unknown. Only masks need it,
            and `read_masks` fills in unknown sizes.
    """

    def __init__(
        self,
        records: Sequence[Record],
        role: Role,
        image_keys: Sequence[Key | None],
        image_sizes: Ints | None = None,
    ) -> None:
        self.records, self.role, self.image_keys = records, role, image_keys
        self.image_sizes = image_sizes
        self.row_counts: list[int] = []

    def with_default(self, key: str, default: object = None) -> BatchFields:
        """Return fields that have only `key`, with `default` where a record lacks it."""
        records = [{key: record.get(key, default)} for record in self.records]
        return BatchFields(records, self.role, self.image_keys)

    def convert_values[Result](
        self, key: str, convert: Callable[[Any, int], Result]
    ) -> list[Result]:
        """Return `convert(record[key], image_index)` for every record."""
        results = []
        for image_index, record in enumerate(self.records):
            if key not in record:
                location = self._locate(image_index, key, f"the keys are {list(record)}")
                raise catalogue.MISSING_KEY.make_error(location, role=self.role)
            try:
                results.append(convert(record[key], image_index))
            except (TypeError, ValueError, OverflowError) as error:
                location = self._locate(image_index, key, str(error))
                raise catalogue.INVALID_VALUE.make_error(location, role=self.role) from error
        return results

    def read_categories(self, key: str, resolver: LabelResolver) -> Rows:
        """Return the (N,) int32 class indices of the labels under `key`."""
        labels, self.row_counts = self._try_concatenate(key, np.int64)
        if labels is None or labels.ndim != 1:
            arrays = self.convert_values(key, lambda value, _: to_labels(value))
            labels = np.concatenate([np.zeros(0, np.int64), *arrays])
            self.row_counts = list(map(len, arrays))
        try:
            return resolver.resolve_labels(labels)
        except InvalidLabelError as error:
            image_index = self._find_image_index(labels.tolist().index(error.label))
            location = self._locate(image_index, key, repr(error.label))
            raise error.template.make_error(location) from None

    def read_numbers(
        self, key: str, row_shape: tuple[int, ...] = (), default: float | None = None
    ) -> Floats:
        """Return a new (N, *row_shape) float64 array. `key` is required if `default` is None."""
        numbers, row_counts = self._try_concatenate(key, np.float64)
        if (
            numbers is not None
            and row_counts == self.row_counts
            and numbers.shape[1:] == row_shape
            and np.isfinite(numbers).all()
        ):
            return np.ascontiguousarray(numbers)

        def convert_numbers(value: Any, image_index: int) -> Floats:
            shape = (self.row_counts[image_index], *row_shape)
            if value is None and default is not None:
                return np.full(shape, default)
            return to_finite_floats(value, shape)

        fields = self if default is None else self.with_default(key)
        arrays = fields.convert_values(key, convert_numbers)
        return np.ascontiguousarray(np.concatenate([np.zeros((0, *row_shape)), *arrays]))

    def read_keypoints(self, point_count: int) -> Ragged:
        """Return N rows of `point_count` float64 `x, y, visibility` triples."""

        def convert_points(value: Any, image_index: int) -> Floats:
            points, row_count = to_array(value), self.row_counts[image_index]
            if points.ndim == 3 and points.shape[2] == 2:
                points = np.dstack([points, np.ones(points.shape[:2])])
            if points.ndim == 3 and len(points) and points.shape[1] != point_count:
                raise ValueError(f"{points.shape[1]} points, but {point_count} sigmas; pass sigmas")
            row_shape = (3 * point_count,) if points.ndim == 2 else (point_count, 3)
            return to_finite_floats(points, (row_count, *row_shape)).ravel()

        items = np.concatenate([np.zeros(0), *self.convert_values("keypoints", convert_points)])
        return Ragged(items, np.arange(sum(self.row_counts) + 1) * 3 * point_count)

    def read_masks(self) -> tuple[Masks, Floats, Floats]:
        """Return N RLE masks, their (N, 4) `x, y, w, h` boxes and their (N,) areas, in pixels."""
        image_sizes = self.image_sizes
        assert image_sizes is not None

        def convert_masks(value: Any, image_index: int) -> Masks:
            # One bitmap at a time is copied from its device, which bounds the host memory.
            masks = Masks.from_segmentations([to_segmentation(mask) for mask in value])
            if len(masks) != self.row_counts[image_index]:
                raise ValueError(f"{len(masks)} masks for {self.row_counts[image_index]} labels")
            if len(masks) and not image_sizes[image_index].all():
                image_sizes[image_index] = masks.size.max(axis=0)
            return masks

        def locate_mask(row: int, _: str = "") -> Location:
            image_index = self._find_image_index(row)
            sizes = f"{masks.size[row].tolist()} in {image_sizes[image_index].tolist()}"
            return self._locate(image_index, "masks", f"{self.role} of size {sizes}")

        tables = self.convert_values("masks", convert_masks)
        masks = Masks.concatenate([Masks.from_segmentations([]), *tables])
        area, box, error_code = measure_masks(masks, *image_sizes.repeat(self.row_counts, axis=0).T)
        if error_code.any():
            raise DataError(report_mask_errors(error_code, locate_mask))
        return masks, box, area

    def _try_concatenate(self, key: str, dtype: type) -> tuple[Array | None, list[int]]:
        """The fast path: return all values and their lengths, or None if any needs conversion."""
        try:
            arrays = [record[key] for record in self.records]
            if set(map(type, arrays)) != {np.ndarray}:
                arrays = list(map(to_array, arrays))
            lengths = list(map(len, arrays))
            if 0 in lengths:  # An empty array often has an arbitrary shape or dtype.
                arrays = [array for array in arrays if len(array)]
            return np.concatenate(arrays, dtype=dtype, casting="safe"), lengths
        except KeyError, TypeError, ValueError:
            return None, []

    def _find_image_index(self, row: int) -> int:
        return int(np.cumsum(self.row_counts).searchsorted(row, "right"))

    def _locate(self, image_index: int, key: str, detail: str) -> Location:
        image_key = self.image_keys[image_index]
        image = f"batch index {image_index}" if image_key is None else f"image {image_key!r}"
        return Location(detail=f"{image}, {key!r}: {detail}")


def validate_records(batch: Iterable[Record], role: Role) -> list[Record]:
    """Return `batch` as a list.

    Raises:
        DataError: If `batch` is not an iterable of mappings.
    """
    is_collection = isinstance(batch, Iterable) and not isinstance(batch, Mapping)
    records = list(batch) if is_collection else []
    invalid = [item for item in records if type(item) is not dict and not isinstance(item, Mapping)]
    if invalid or not is_collection:
        actual = f"a list with a {type(invalid[0]).__name__}" if invalid else type(batch).__name__
        raise catalogue.NOT_A_LIST_OF_DICTS.make_error(Location(detail=f"got {actual}"), role=role)
    return records


def read_image_ids(records: Sequence[Record], role: Role) -> list[Key | None]:
    """Return each record's `image_id` as an int or str, or None where it has none.

    Raises:
        DataError: If an `image_id` is not one integer or string.
    """
    image_ids = [record.get("image_id") for record in records]
    if set(map(type, image_ids)) <= {int, str, type(None)}:
        return image_ids
    with suppress(TypeError):  # NumPy integers, and integer tensors with one element.
        return list(map(index, image_ids))  # type: ignore[arg-type]

    def convert_image_id(value: Any, _: int) -> Key | None:
        elements = [None] if value is None else to_labels(to_array(value).ravel()).tolist()
        if len(elements) != 1:
            raise ValueError(f"expected one integer or name, got {len(elements)} values")
        return elements[0]

    fields = BatchFields(records, role, [None] * len(records)).with_default("image_id")
    return fields.convert_values("image_id", convert_image_id)
