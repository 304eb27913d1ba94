"""Compiled box IoU.

Boxes are C-contiguous float64 `x, y, w, h` rows. No kernel checks bounds: callers validate all
shapes and indices.
"""

import cython
import numpy as np

if not cython.compiled:
    from numpy.typing import NDArray

    Matrix = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    Doubles = NDArray[np.float64]
    OutDoubles = NDArray[np.float64]
    Rows = NDArray[np.int32]
    OutRows = NDArray[np.int32]
    Flags = NDArray[np.uint8]
    OutFlags = NDArray[np.uint8]
else:
    Matrix = cython.typedef(cython.const[cython.double][:, ::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    OutDoubles = cython.typedef(cython.double[::1])
    Rows = cython.typedef(cython.const[cython.int][::1])
    OutRows = cython.typedef(cython.int[::1])
    Flags = cython.typedef(cython.const[cython.uchar][::1])
    OutFlags = cython.typedef(cython.uchar[::1])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_overlap(
    detections: Matrix,
    row: cython.Py_ssize_t,
    truths: Matrix,
    column: cython.Py_ssize_t,
    is_region: cython.bint,
) -> cython.double:
    """Return the IoU of two boxes, or intersection / detection area if `is_region`.

    The operations and their order are those of pycocotools, so the results agree bit for bit.
    """
    width: cython.double = min(
        detections[row, 0] + detections[row, 2], truths[column, 0] + truths[column, 2]
    ) - max(detections[row, 0], truths[column, 0])
    height: cython.double = min(
        detections[row, 1] + detections[row, 3], truths[column, 1] + truths[column, 3]
    ) - max(detections[row, 1], truths[column, 1])
    if min(width, height) <= 0:
        return 0.0
    intersection: cython.double = width * height
    denominator: cython.double = detections[row, 2] * detections[row, 3]
    if not is_region:
        denominator = denominator + truths[column, 2] * truths[column, 3] - intersection
    return intersection / denominator


def count_degenerate_boxes(boxes: Matrix) -> int:
    """Return how many of the (N, 4) float64 `boxes` have a width or height that is not positive."""
    row: cython.Py_ssize_t
    count: cython.Py_ssize_t = 0
    with cython.nogil:
        for row in range(boxes.shape[0]):
            count += (boxes[row, 2] <= 0) | (boxes[row, 3] <= 0)
    return count


def fill_overlaps(detections: Matrix, truths: Matrix, is_region: Flags, out: OutMatrix) -> None:
    """Compute the dense IoU matrix of two sets of boxes.

    Args:
        detections: (D, 4) float64 boxes.
        truths: (G, 4) float64 ground-truth boxes in the same unit.
        is_region: (G,) uint8. Where non-zero, the overlap is intersection / detection area.
        out: (D, G) float64, which receives the overlaps.
    """
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    with cython.nogil:
        for row in range(detections.shape[0]):
            for column in range(truths.shape[0]):
                out[row, column] = _compute_overlap(
                    detections, row, truths, column, is_region[column]
                )


def fill_overlapping_pairs(
    detections: Matrix,
    detection_rows: Rows,
    truth_starts: Rows,
    truth_counts: Rows,
    truths: Matrix,
    is_region: Flags,
    min_iou: Doubles,
    out_query: OutRows,
    out_truth: OutRows,
    out_overlap: OutDoubles,
) -> tuple[int, int]:
    """Compare each query's detection with a range of ground-truth boxes; keep IoU >= `min_iou`.

    It stops before the first query whose candidates might not fit the outputs. The capacity P must
    be at least `max(truth_counts)` for each call to make progress.

    Args:
        detections: (D, 4) float64 boxes.
        detection_rows: (Q,) int32 index into `detections` of each query.
        truth_starts: (Q,) int32 index into `truths` of each query's first candidate.
        truth_counts: (Q,) int32 number of consecutive candidates of each query.
        truths: (G, 4) float64 ground-truth boxes in the same unit.
        is_region: (G,) uint8. Where non-zero, the overlap is intersection / detection area.
        min_iou: (G,) float64 minimum overlap for each ground-truth box.
        out_query: (P,) int32, which receives each pair's query index.
        out_truth: (P,) int32, which receives each pair's index into `truths`.
        out_overlap: (P,) float64, which receives each pair's overlap.

    Returns:
        The number of queries processed, and the number of pairs written.
    """
    query: cython.Py_ssize_t = 0
    pair_count: cython.Py_ssize_t = 0
    column: cython.Py_ssize_t
    overlap: cython.double
    block_row: cython.Py_ssize_t
    axis: cython.Py_ssize_t
    block_buffer: OutMatrix = np.empty((64, 4))
    block_boxes: Matrix = block_buffer
    with cython.nogil:
        while (
            query < detection_rows.shape[0]
            and pair_count + truth_counts[query] <= out_query.shape[0]
        ):
            # Gather 64 boxes in a separate loop, so that the CPU serves their cache misses in
            # parallel.
            if query & 63 == 0:
                for block_row in range(min(64, detection_rows.shape[0] - query)):
                    for axis in range(4):
                        block_buffer[block_row, axis] = detections[
                            detection_rows[query + block_row], axis
                        ]
            for column in range(truth_starts[query], truth_starts[query] + truth_counts[query]):
                overlap = _compute_overlap(
                    block_boxes, query & 63, truths, column, is_region[column]
                )
                if overlap >= min_iou[column]:
                    out_query[pair_count] = cython.cast(cython.int, query)
                    out_truth[pair_count] = cython.cast(cython.int, column)
                    out_overlap[pair_count] = overlap
                    pair_count += 1
            query += 1
    return query, pair_count


def count_greedy_matches(
    detections: Matrix,
    detection_image: Rows,
    detection_category: Rows,
    truths: Matrix,
    truth_offsets: Rows,
    truth_category: Rows,
    thresholds: Doubles,
) -> int:
    """Match each detection to the unmatched box of highest IoU in its image and class.

    At IoU >= 0.5 a detection contains the centre of the ground-truth box, so only the boxes whose
    centre is in its x range are compared.

    Args:
        detections: (D, 4) float64 boxes, sorted by descending confidence within each image.
        detection_image: (D,) int32 image indices.
        detection_category: (D,) int32 class indices.
        truths: (G, 4) float64 boxes in the same unit, sorted by image and then by centre x.
        truth_offsets: (images + 1,) int32. Delimits each image's boxes in `truths`.
        truth_category: (G,) int32 class indices.
        thresholds: (T,) float64 IoU thresholds, each >= 0.5.

    Returns:
        The number of matches, summed over `thresholds`.
    """
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    match_count: cython.Py_ssize_t = 0
    threshold_count: cython.Py_ssize_t = thresholds.shape[0]
    is_matched: OutFlags = np.zeros(truths.shape[0] * threshold_count, np.uint8)
    best_column: OutRows = np.full(threshold_count, -1, np.int32)
    best_overlap: OutDoubles = np.zeros(threshold_count)
    with cython.nogil:
        for row in range(detections.shape[0]):
            left: cython.double = detections[row, 0]
            right: cython.double = left + detections[row, 2]
            min_area: cython.double = detections[row, 2] * detections[row, 3] / 2
            start: cython.Py_ssize_t = truth_offsets[detection_image[row]]
            stop: cython.Py_ssize_t = truth_offsets[detection_image[row] + 1]
            upper_bound: cython.Py_ssize_t = stop
            while start < upper_bound:
                middle: cython.Py_ssize_t = (start + upper_bound) // 2
                if truths[middle, 0] + truths[middle, 2] / 2 < left:
                    start = middle + 1
                else:
                    upper_bound = middle
            column: cython.Py_ssize_t
            for column in range(start, stop):
                if truths[column, 0] + truths[column, 2] / 2 > right:
                    break
                if (
                    truths[column, 2] * truths[column, 3] < min_area
                    or truth_category[column] != detection_category[row]
                ):
                    continue
                overlap: cython.double = _compute_overlap(detections, row, truths, column, False)
                for index in range(threshold_count):
                    if (
                        overlap >= thresholds[index]
                        and overlap > best_overlap[index]
                        and not is_matched[column * threshold_count + index]
                    ):
                        best_overlap[index] = overlap
                        best_column[index] = cython.cast(cython.int, column)
            for index in range(threshold_count):
                if best_column[index] >= 0:
                    is_matched[best_column[index] * threshold_count + index] = 1
                    match_count += 1
                    best_column[index] = -1
                    best_overlap[index] = 0
    return match_count
