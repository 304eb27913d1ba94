"""Compiled mask decoding, measurement and IoU, without bitmaps.

A mask is decoded into its edges: the ascending column-major pixel offsets at which the foreground
alternately starts and stops. Only one mask of a column is decoded at a time.

Callers validate offsets, row indices and mask sizes. The masks' content may be malformed: that
gives an error code of `mask_codes`. `polygon_kernels.py` rasterises polygons.
"""

from typing import Any

import cython
import numpy as np

from datasets_toolkit.geometry import mask_codes

if not cython.compiled:
    from numpy.typing import NDArray

    from datasets_toolkit.geometry.polygon_kernels import (
        compute_union,
        count_crossings,
        merge_sorted_ranges,
        rasterise_ring,
    )

    memcpy: Any

    Bytes = NDArray[np.uint8]
    OutBytes = NDArray[np.uint8]
    Rows = NDArray[np.int32]
    Ints = NDArray[np.int64]
    OutInts = NDArray[np.int64]
    IntMatrix = NDArray[np.int64]
    Doubles = NDArray[np.float64]
    OutDoubles = NDArray[np.float64]
    Matrix = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    Long = int
else:
    from cython.cimports.datasets_toolkit.geometry.polygon_kernels import (
        compute_union,
        count_crossings,
        merge_sorted_ranges,
        rasterise_ring,
    )
    from cython.cimports.libc.string import memcpy

    Bytes = cython.typedef(cython.const[cython.uchar][::1])
    OutBytes = cython.typedef(cython.uchar[::1])
    Rows = cython.typedef(cython.const[cython.int][::1])
    Ints = cython.typedef(cython.const[cython.longlong][::1])
    OutInts = cython.typedef(cython.longlong[::1])
    IntMatrix = cython.typedef(cython.const[cython.longlong][:, ::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    OutDoubles = cython.typedef(cython.double[::1])
    Matrix = cython.typedef(cython.const[cython.double][:, ::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    Long = cython.typedef(cython.longlong)

NO_MASK = cython.declare(Long, mask_codes.NO_MASK)
POLYGONS = cython.declare(Long, mask_codes.POLYGONS)
RUN_COUNTS = cython.declare(Long, mask_codes.RUN_COUNTS)
TOO_FEW_VERTICES = cython.declare(Long, mask_codes.TOO_FEW_VERTICES)
INVALID_RLE_TEXT = cython.declare(Long, mask_codes.INVALID_RLE_TEXT)
INVALID_RLE_TOTAL = cython.declare(Long, mask_codes.INVALID_RLE_TOTAL)
SIZE_MISMATCH = cython.declare(Long, mask_codes.SIZE_MISMATCH)
INVALID_SIZE = cython.declare(Long, mask_codes.INVALID_SIZE)
OUTLINE_TOO_LONG = cython.declare(Long, mask_codes.OUTLINE_TOO_LONG)
MAX_IMAGE_DIMENSION = cython.declare(Long, mask_codes.MAX_IMAGE_DIMENSION)
MAX_CROSSINGS = cython.declare(Long, mask_codes.MAX_CROSSINGS)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _decode_last_group(group: Long) -> Long:
    """Sign-extend the five bits that end a varint."""
    return (group ^ 16) - 16


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _are_eight_varints(text: Bytes, offset: Long) -> cython.bint:
    """Return whether each of the 8 characters from `offset` on is a whole varint: 48 to 79."""
    characters: cython.ulonglong = 0
    memcpy(cython.address(characters), cython.address(text[offset]), 8)
    ones: cython.ulonglong = cython.cast(cython.ulonglong, -1) // 255  # 1 in each byte.
    return (characters - 48 * ones) & (0xE0 * ones) == 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _decode_varint(text: Bytes, offset: Long, end: Long) -> tuple[Long, Long]:
    """Return the signed varint at `offset`, and the offset after it. Requires `offset < end`.

    Each character minus 48 holds five bits, least significant first, plus 32 if another follows.
    A malformed varint returns -2**60, which makes the run length negative.
    """
    group: cython.ulonglong = cython.cast(Long, text[offset]) - 48
    if group < 32:
        return _decode_last_group(group), offset + 1
    value: Long = 0
    weight: Long = 1
    while group >= 32:
        offset += 1
        if group >= 64 or offset == end or weight >> 40:
            return -(1 << 60), end
        value += cython.cast(Long, group - 32) * weight
        weight *= 32
        group = cython.cast(Long, text[offset]) - 48
    return value + _decode_last_group(group) * weight, offset + 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _decode_rle_text(
    text: Bytes, offset: Long, end: Long, pixel_count: Long, edges: OutInts
) -> Long:
    """Decode the compressed RLE `text[offset:end]`. Return the edge count, or a negated error code.

    From the fourth run on, a value is the difference from the run two before. `edges` must have
    a capacity of `end - offset`.
    """
    edge_count: Long = 0
    position: Long = 0
    foreground_run: Long = 0
    background_run: Long = 0
    delta: Long
    index: Long
    next_position: Long
    next_foreground: Long
    next_background: Long
    if offset < end:
        position, offset = _decode_varint(text, offset, end)
    if position < 0:
        return -INVALID_RLE_TEXT
    while offset < end and position <= pixel_count:
        if offset + 8 <= end and _are_eight_varints(text, offset):
            # The common case of a smooth outline needs no branch for each character.
            signs: Long = 0
            next_position, next_foreground, next_background = (
                position,
                foreground_run,
                background_run,
            )
            for index in range(4):
                next_foreground += _decode_last_group(
                    cython.cast(Long, text[offset + 2 * index]) - 48
                )
                next_background += _decode_last_group(
                    cython.cast(Long, text[offset + 2 * index + 1]) - 48
                )
                signs |= next_foreground | next_background
                edges[edge_count + 2 * index] = next_position
                edges[edge_count + 2 * index + 1] = next_position + next_foreground
                next_position += next_foreground + next_background
            if signs >= 0:
                position, foreground_run, background_run = (
                    next_position,
                    next_foreground,
                    next_background,
                )
                offset, edge_count = offset + 8, edge_count + 8
                continue
        delta, offset = _decode_varint(text, offset, end)
        foreground_run += delta
        if offset < end:
            delta, offset = _decode_varint(text, offset, end)
            background_run += delta
        else:
            background_run = 0
        if (foreground_run | background_run) < 0:
            return -INVALID_RLE_TEXT
        edges[edge_count], edges[edge_count + 1] = position, position + foreground_run
        position += foreground_run + background_run
        edge_count += 2
    return edge_count if position == pixel_count else -INVALID_RLE_TOTAL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _decode_rle_counts(
    counts: Ints, start: Long, end: Long, pixel_count: Long, edges: OutInts
) -> Long:
    """Decode the run lengths `counts[start:end]`. Return the edge count, or a negated error code.

    `edges` must have a capacity of `end - start`.
    """
    position: Long = 0
    index: Long
    for index in range(start, end):
        if not 0 <= counts[index] <= pixel_count - position:
            return -INVALID_RLE_TOTAL
        position += counts[index]
        edges[index - start] = position
    return (end - start) & ~1 if position == pixel_count else -INVALID_RLE_TOTAL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compute_area(edges: OutInts, edge_count: Long) -> Long:
    area: Long = 0
    index: Long
    for index in range(0, edge_count, 2):
        area += edges[index + 1] - edges[index]
    return area


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compute_intersection(
    first_edges: OutInts, first_count: Long, second_edges: OutInts, second_count: Long
) -> Long:
    """Return the intersection area of two decoded masks in pixels, by a two-pointer merge."""
    area: Long = 0
    first_index: Long = 0
    second_index: Long = 0
    while first_index < first_count and second_index < second_count:
        stop: Long = min(first_edges[first_index + 1], second_edges[second_index + 1])
        area += max(stop - max(first_edges[first_index], second_edges[second_index]), 0)
        first_index += 2 * (first_edges[first_index + 1] == stop)
        second_index += 2 * (second_edges[second_index + 1] == stop)
    return area


@cython.final
@cython.cclass
class MaskDecoder:
    """Decodes the N masks of a column one at a time, into a reused buffer. It is not thread-safe.

    Every row that is decoded must have a mask, and a height and width from 1 to
    `MAX_IMAGE_DIMENSION`. All offsets are int64.

    Args:
        encodings: (N,) uint8 encodings of `mask_codes`.
        size: The (N,) int64 heights and the (N,) int64 widths, in pixels.
        polygons: The float64 `x, y, ...` pixel coordinates, the (R + 1,) offsets of the rings in
            them, and the (N + 1,) offsets of the rows among the rings.
        counts: The int64 run lengths, and the (N + 1,) offsets of the rows in them.
        text: The uint8 compressed RLE characters, and the (N + 1,) offsets of the rows in them.
    """

    encodings: Bytes
    height: Ints
    width: Ints
    coordinates: Doubles
    ring_offsets: Ints
    polygon_offsets: Ints
    counts: Ints
    count_offsets: Ints
    text: Bytes
    text_offsets: Ints
    edges: OutInts
    scratch_buffer: OutInts
    edge_count: Long

    def __init__(
        self,
        encodings: Bytes,
        size: tuple[Any, Any],
        polygons: tuple[Any, Any, Any],
        counts: tuple[Any, Any],
        text: tuple[Any, Any],
    ) -> None:
        self.encodings = encodings
        self.height, self.width = size
        self.coordinates, self.ring_offsets, self.polygon_offsets = polygons
        self.counts, self.count_offsets = counts
        self.text, self.text_offsets = text
        self.edges = self.scratch_buffer = np.empty(0, np.int64)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _ensure_capacity(self, capacity: Long) -> Long:
        """Grow `edges` and `scratch_buffer` to at least `capacity`, discarding their contents."""
        return self._allocate_buffers(2 * capacity) if capacity > self.edges.shape[0] else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _allocate_buffers(self, capacity: Long) -> Long:
        with cython.gil:
            self.edges, self.scratch_buffer = np.empty((2, max(capacity, 4096)), np.int64)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _decode(self, row: Long) -> Long:
        """Set `edges` and `edge_count`, which is 0 on a decoding error. Return the error code."""
        self.edge_count = 0
        if self.encodings[row] == POLYGONS:
            return self._rasterise(row)
        pixel_count: Long = self.height[row] * self.width[row]
        start: Long
        end: Long
        result: Long
        if self.encodings[row] == RUN_COUNTS:
            start, end = self.count_offsets[row], self.count_offsets[row + 1]
            self._ensure_capacity(end - start)
            result = _decode_rle_counts(self.counts, start, end, pixel_count, self.edges)
        else:
            start, end = self.text_offsets[row], self.text_offsets[row + 1]
            self._ensure_capacity(end - start)
            result = _decode_rle_text(self.text, start, end, pixel_count, self.edges)
        self.edge_count = max(result, 0)
        return max(-result, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _check_rings(self, row: Long) -> Long:
        """Validate a row's polygons and reserve capacity for their edges. Return the error code."""
        error_code: Long = 0
        total_crossing_count: Long = 0
        ring: Long
        for ring in range(self.polygon_offsets[row], self.polygon_offsets[row + 1]):
            crossing_count: Long = count_crossings(
                self.coordinates,
                self.ring_offsets[ring],
                self.ring_offsets[ring + 1],
                self.width[row],
            )
            total_crossing_count += crossing_count
            if crossing_count < 0 or total_crossing_count > MAX_CROSSINGS:
                return -crossing_count if crossing_count < 0 else OUTLINE_TOO_LONG
            if self.ring_offsets[ring + 1] - self.ring_offsets[ring] < 6:
                error_code = TOO_FEW_VERTICES
        self._ensure_capacity(total_crossing_count)
        return error_code

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _rasterise(self, row: Long) -> Long:
        """Decode a row's polygons into the edges of their union. Return the error code."""
        error_code: Long = self._check_rings(row)
        if error_code > TOO_FEW_VERTICES:
            return error_code
        event_count: Long = 0
        ring: Long
        index: Long
        for ring in range(self.polygon_offsets[row], self.polygon_offsets[row + 1]):
            ring_start: Long = event_count
            start, end = self.ring_offsets[ring], self.ring_offsets[ring + 1]
            event_count = rasterise_ring(
                self.coordinates,
                start,
                end,
                self.height[row],
                self.width[row],
                self.edges,
                ring_start,
            )
            while not merge_sorted_ranges(self.edges, ring_start, event_count, self.scratch_buffer):
                pass
            for index in range(ring_start, event_count):
                self.edges[index] = 2 * self.edges[index] + (index & 1)
        while not merge_sorted_ranges(self.edges, 0, event_count, self.scratch_buffer):
            pass
        self.edge_count = compute_union(self.edges, event_count)
        return error_code

    def decode_edges(self, row: Long) -> tuple[Any, int]:
        """Return a copy of one mask's (E,) int64 edges, and its error code."""
        error_code = self._decode(row)
        return np.array(self.edges[: self.edge_count]), error_code

    def check_polygons(self, rows: Rows, error_codes: OutBytes) -> None:
        """Validate polygon masks without rasterising them.

        Args:
            rows: (K,) int32 indices of rows whose encoding is `POLYGONS`.
            error_codes: (N,) uint8, which receives the error code at each of `rows`.
        """
        index: Long
        with cython.nogil:
            for index in range(rows.shape[0]):
                error_codes[rows[index]] = cython.cast(cython.uchar, self._check_rings(rows[index]))

    def measure(
        self, rows: Rows, areas: OutDoubles, boxes: OutMatrix, error_codes: OutBytes
    ) -> None:
        """Compute areas and bounding boxes. Each output is written only at `rows`.

        Args:
            rows: (K,) int32 row indices.
            areas: (N,) float64, which receives the foreground pixel counts.
            boxes: (N, 4) float64, which receives `x, y, w, h` in pixels; unchanged if empty.
            error_codes: (N,) uint8, which receives the error codes.
        """
        index: Long
        edge_index: Long
        with cython.nogil:
            for index in range(rows.shape[0]):
                row: Long = rows[index]
                error_codes[row] = cython.cast(cython.uchar, self._decode(row))
                height: Long = self.height[row]
                area: Long = 0
                first_start: Long = 0
                last_stop: Long = 0
                top: Long = height
                bottom: Long = 0
                column_start: Long = height * self.width[row]
                for edge_index in range(0, self.edge_count, 2):
                    start: Long = self.edges[edge_index]
                    if self.edges[edge_index + 1] == start:
                        continue
                    last_stop = self.edges[edge_index + 1]
                    # Most runs start in the next column; testing for that avoids a division.
                    column_start += height
                    if not 0 <= start - column_start < height:
                        column_start = start - start % height
                        first_start = first_start if area else start
                    area += last_stop - start
                    top = min(top, start - column_start)
                    bottom = max(bottom, last_stop - column_start)
                if bottom > height:  # A run continues into the next column.
                    top, bottom = 0, height
                areas[row] = area
                if area:
                    boxes[row, 0] = first_start // height
                    boxes[row, 1] = top
                    boxes[row, 2] = (last_stop - 1) // height - first_start // height + 1
                    boxes[row, 3] = bottom - top


def fill_sizes(
    encodings: Bytes,
    rle_sizes: IntMatrix,
    image_heights: Ints,
    image_widths: Ints,
    image_rows: Rows,
    heights: OutInts,
    widths: OutInts,
    error_codes: OutBytes,
) -> None:
    """Choose and validate the size at which each of N masks is decoded.

    Args:
        encodings: (N,) uint8 encodings of `mask_codes`.
        rle_sizes: (N, 2) int64 height and width of RLE masks, in pixels.
        image_heights: (I,) int64 heights in pixels, or 0 if unknown.
        image_widths: (I,) int64 widths, likewise.
        image_rows: (N,) int32 index of each mask's image.
        heights: (N,) int64, which receives the heights.
        widths: (N,) int64, which receives the widths.
        error_codes: (N,) uint8, which receives 0, `SIZE_MISMATCH` or `INVALID_SIZE`.
    """
    row: Long
    with cython.nogil:
        for row in range(encodings.shape[0]):
            height: Long = image_heights[image_rows[row]]
            width: Long = image_widths[image_rows[row]]
            has_image_size: cython.bint = height > 0 and width > 0
            error_code: Long = 0
            if encodings[row] >= RUN_COUNTS:
                if has_image_size and (rle_sizes[row, 0] != height or rle_sizes[row, 1] != width):
                    error_code = SIZE_MISMATCH
                height, width = rle_sizes[row, 0], rle_sizes[row, 1]
            elif not has_image_size:
                height = width = MAX_IMAGE_DIMENSION
            if encodings[row] != NO_MASK and (
                min(height, width) < 1 or max(height, width) > MAX_IMAGE_DIMENSION
            ):
                error_code = INVALID_SIZE
            heights[row], widths[row] = height, width
            error_codes[row] = cython.cast(cython.uchar, error_code)


def fill_overlaps(
    detections: MaskDecoder,
    detection_rows: Rows,
    detection_areas: Doubles,
    truths: MaskDecoder,
    truth_rows: Rows,
    is_region: Bytes,
    min_iou: Doubles,
    out: OutDoubles,
) -> None:
    """Compute the mask IoU of P pairs, skipping those whose areas bound it below `min_iou`.

    Both masks of a pair must have the same size. Consecutive pairs with the same ground-truth row
    share one decoding of it.

    Args:
        detections: The decoder of the detections' masks.
        detection_rows: (P,) int32 row of `detections` in each pair.
        detection_areas: (P,) float64 pixel count of each pair's detection.
        truths: The decoder of the ground-truth masks. It must not be the same object.
        truth_rows: (P,) int32 row of `truths` in each pair.
        is_region: (P,) uint8. Where non-zero, the overlap is intersection / detection area.
        min_iou: (P,) float64 minimum overlap of each pair.
        out: (P,) float64, which receives the overlaps, or 0 for a skipped pair.
    """
    pair: Long
    truth_area: cython.double = 0
    with cython.nogil:
        for pair in range(out.shape[0]):
            if pair == 0 or truth_rows[pair] != truth_rows[pair - 1]:
                truths._decode(truth_rows[pair])
                truth_area = _compute_area(truths.edges, truths.edge_count)
            out[pair] = 0
            max_intersection: cython.double = min(truth_area, detection_areas[pair])
            min_union: cython.double = detection_areas[pair] + (
                0 if is_region[pair] else truth_area - max_intersection
            )
            if max_intersection > 0 and max_intersection / min_union >= min_iou[pair]:
                detections._decode(detection_rows[pair])
                intersection: Long = _compute_intersection(
                    detections.edges, detections.edge_count, truths.edges, truths.edge_count
                )
                out[pair] = intersection / (
                    min_union + (0 if is_region[pair] else max_intersection - intersection)
                )
