"""Computes the areas, boxes, run lengths and error codes of a column of masks."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from datasets_toolkit.geometry import mask_codes
from datasets_toolkit.geometry.arrays import Bools, Bytes, Floats, Ints, Rows
from datasets_toolkit.geometry.keypoints import compute_extents
from datasets_toolkit.geometry.mask_kernels import MaskDecoder, fill_sizes
from datasets_toolkit.geometry.masks import convert_edges_to_runs
from datasets_toolkit.parallel import map_ordered, map_row_slices
from datasets_toolkit.schema.columns import Table
from datasets_toolkit.schema.masks import Masks
from datasets_toolkit.schema.problems import Location, Problem
lazy from datasets_toolkit.schema.catalogue import tables as catalogue

MASKS_PER_THREAD = 2048


class MaskMeasurements(NamedTuple):
    """The measurements of N masks. Arrays that come from the cache are read-only.

    Attributes:
        area: (N,) float64 foreground pixel counts. NaN without a mask; 0 if it cannot be decoded.
        box: (N, 4) float64 `x, y, w, h` of the foreground, in pixels. Zeros without foreground.
        error_code: (N,) uint8 constants of `mask_codes`. 0 is `VALID`.
    """

    area: Floats
    box: Floats
    error_code: Bytes


# The measurements of valid RLE masks do not depend on the image, so loading and evaluation share
# one decoding pass.
_measurement_cache: WeakKeyDictionary[Masks, MaskMeasurements] = WeakKeyDictionary()


class SizedMasks:
    """N masks with the size at which each is decoded, validated for the kernels.

    An RLE mask has its own size. A polygon has its image's size or, if that is unknown, the
    maximum size.

    Args:
        masks: The masks.
        height: (N,) int64 height of each mask's image in pixels, or 0 if unknown.
        width: (N,) int64 width, likewise.
        image: (N,) int32 image indices, if `height` and `width` have one entry per image instead.

    Attributes:
        masks: The masks.
        height: (N,) int64 height at which each mask is decoded, in pixels.
        width: (N,) int64 width, likewise.
        error_code: (N,) uint8 `VALID`, `SIZE_MISMATCH` or `INVALID_SIZE`.
    """

    def __init__(self, masks: Masks, height: Ints, width: Ints, image: Rows | None = None) -> None:
        self.masks = masks
        image = np.ascontiguousarray(np.arange(len(masks)) if image is None else image, np.int32)
        if (
            len(image) != len(masks)
            or (image.view(np.uint32) >= min(len(height), len(width))).any()
        ):
            raise ValueError(f"height and width must have an entry for each of {len(masks)} masks")
        rle_size, height, width = (
            np.ascontiguousarray(sizes, np.int64) for sizes in (masks.size, height, width)
        )
        self.height, self.width = np.empty(len(masks), np.int64), np.empty(len(masks), np.int64)
        self.error_code = np.empty(len(masks), np.uint8)

        def fill_slice(rows: slice) -> None:
            outputs = self.height[rows], self.width[rows], self.error_code[rows]
            fill_sizes(masks.kind[rows], rle_size[rows], height, width, image[rows], *outputs)

        map_row_slices(fill_slice, len(masks))

    def create_decoder(self) -> MaskDecoder:
        """Return a decoder for one thread. It accepts rows with a mask and `error_code` 0."""
        masks, rings = self.masks, self.masks.polygons.items
        return MaskDecoder(
            masks.kind,
            (self.height, self.width),
            (rings.items, rings.offsets, masks.polygons.offsets),
            (masks.counts.items, masks.counts.offsets),
            (masks.text.items, masks.text.offsets),
        )

    def measure(self, is_requested: Bools | bool = True) -> MaskMeasurements:
        """Decode and measure the masks, on several threads.

        Args:
            is_requested: (N,) bool selection of the rows to decode, or True for all rows.

        Returns:
            The measurements. A row that is not requested is reported as an empty mask, and only
            its size is validated.
        """
        if is_requested is True and self.masks in _measurement_cache and not self.error_code.any():
            return _measurement_cache[self.masks]
        has_mask = self.masks.kind != mask_codes.NO_MASK
        measurements = MaskMeasurements(
            np.where(has_mask, 0.0, np.nan), np.zeros((len(has_mask), 4)), self.error_code.copy()
        )
        map_ordered(
            lambda rows: self.create_decoder().measure(rows, *measurements),
            self._partition_valid_rows(has_mask & is_requested),
        )
        if (
            is_requested is True
            and not measurements.error_code.any()
            and mask_codes.POLYGONS not in self.masks.kind
        ):
            for column in measurements:
                column.flags.writeable = False
            _measurement_cache[self.masks] = measurements
        return measurements

    def measure_without_rasterising(self) -> MaskMeasurements:
        """Measure RLE masks as `measure` does, but only validate and bound polygons.

        Returns:
            The measurements. A polygon mask's area is NaN, and its box is the extent of its
            vertices plus a margin of 1 pixel.
        """
        is_polygon = self.masks.kind == mask_codes.POLYGONS
        if not is_polygon.any():
            return self.measure()
        measurements = self.measure(~is_polygon)
        map_ordered(
            lambda rows: self.create_decoder().check_polygons(rows, measurements.error_code),
            self._partition_valid_rows(is_polygon),
        )
        measurements.area[is_polygon] = np.nan
        vertex_boxes = compute_polygon_boxes(self.masks)[is_polygon]
        measurements.box[is_polygon] = np.nan_to_num(vertex_boxes + np.array([-1, -1, 2, 2]))
        return measurements

    def _partition_valid_rows(self, is_selected: Bools) -> list[Rows]:
        rows = np.flatnonzero(is_selected & (self.error_code == mask_codes.VALID)).astype(np.int32)
        return np.array_split(rows, len(rows) // MASKS_PER_THREAD + 1)


def measure_masks(masks: Masks, height: Ints, width: Ints) -> MaskMeasurements:
    """Compute each mask's area and box as pycocotools does.

    Args:
        masks: N masks.
        height: (N,) int64 height of each mask's image in pixels, or 0 if unknown.
        width: (N,) int64 width, likewise.

    Returns:
        The area, box and error code of each mask.
    """
    return SizedMasks(masks, height, width).measure()


def compute_run_lengths(masks: Masks, row: int, height: int, width: int) -> Ints:
    """Convert one mask in any encoding to uncompressed RLE.

    Args:
        masks: The masks.
        row: The index of the mask to convert.
        height: The height of its image in pixels, or 0 if unknown.
        width: The width, likewise.

    Returns:
        (R,) int64 column-major run lengths in pixels, background first.

    Raises:
        ValueError: If the mask cannot be decoded.
    """
    sized_mask = SizedMasks(masks.take(np.array([row])), np.array([height]), np.array([width]))
    edges, error_code = np.zeros(0, np.int64), int(sized_mask.error_code[0])
    if masks.kind[row] != mask_codes.NO_MASK and not error_code:
        edges, error_code = sized_mask.create_decoder().decode_edges(0)
    if error_code > mask_codes.TOO_FEW_VERTICES:
        raise ValueError(catalogue.MASK_PROBLEMS[error_code].message)
    return convert_edges_to_runs(edges, int(sized_mask.height[0] * sized_mask.width[0]))


def compute_polygon_boxes(masks: Masks) -> Floats:
    """Return (N, 4) float64 `x, y, w, h` of each row's polygon vertices; NaN without vertices."""
    rings = masks.polygons.items
    return compute_extents(rings.items, rings.offsets[masks.polygons.offsets], stride=2)


def report_mask_errors(
    error_codes: Bytes, locate: Callable[[int], Location], table: Table | None = None
) -> list[Problem]:
    """Convert mask error codes to problems.

    Args:
        error_codes: (N,) uint8 constants of `mask_codes`.
        locate: Returns the location of a row index.
        table: The table of N rows that the masks belong to, if any.

    Returns:
        One problem for each distinct non-zero code. Only `TOO_FEW_VERTICES` is a warning.
    """
    problems = []
    for error_code in np.unique(error_codes[error_codes > 0]).tolist():
        template = catalogue.MASK_PROBLEMS[error_code]
        problems += template.report_rows(table, error_codes == error_code, locate)
    return problems
