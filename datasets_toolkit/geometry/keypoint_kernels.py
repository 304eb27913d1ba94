"""Compiled kernels for points: bounding boxes, and the terms of object keypoint similarity (OKS).

No kernel checks bounds: callers validate all shapes, offsets and indices.
"""

import cython
import numpy as np

if not cython.compiled:
    from numpy.typing import NDArray

    Ints = NDArray[np.int64]
    OutInts = NDArray[np.int64]
    Rows = NDArray[np.int32]
    OutDoubles = NDArray[np.float64]
    Matrix = NDArray[np.float64]
    Doubles = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    Long = int
else:
    Ints = cython.typedef(cython.const[cython.longlong][::1])
    OutInts = cython.typedef(cython.longlong[::1])
    Rows = cython.typedef(cython.const[cython.int][::1])
    OutDoubles = cython.typedef(cython.double[::1])
    Matrix = cython.typedef(cython.const[cython.double][:, ::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    Long = cython.typedef(cython.longlong)


def fill_extents(values: Doubles, offsets: Ints, stride: Long, out: OutMatrix) -> None:
    """Compute the bounding box of each row's points. A NaN coordinate makes its axis NaN.

    Args:
        values: (M,) float64 values of all points.
        offsets: (N + 1,) int64 offsets of the rows in `values`, from 0 to M.
        stride: The number of values per point, at least 2. The first two are x and y.
        out: (N, 4) float64, which receives `x, y, w, h`. It is unchanged for a row without points.
    """
    row: Long
    axis: Long
    with cython.nogil:
        for row in range(out.shape[0]):
            if offsets[row + 1] - offsets[row] < 2:
                continue
            for axis in range(2):
                index: Long = offsets[row] + axis
                minimum: cython.double = values[index]
                maximum: cython.double = minimum
                nan_accumulator: cython.double = 0
                while index < offsets[row + 1]:
                    minimum = min(minimum, values[index])
                    maximum = max(maximum, values[index])
                    nan_accumulator += 0 * values[index]
                    index += stride
                out[row, axis] = minimum + nan_accumulator
                out[row, axis + 2] = maximum - minimum + nan_accumulator


def fill_exponents(
    detections: Doubles,
    detection_starts: Ints,
    truths: Doubles,
    truth_starts: Ints,
    truth_boxes: Matrix,
    truth_areas: Doubles,
    truth_indices: Rows,
    variances: Doubles,
    min_oks: Doubles,
    out: OutDoubles,
    out_offsets: OutInts,
) -> None:
    """Compute the OKS exponents of P pairs of a detection and a ground-truth object.

    Each pair gets a leading minus infinity, then one exponent per labelled keypoint. If none is
    labelled, every keypoint counts, by its distance from the enlarged ground-truth box. A pair with
    too few inliers to reach `min_oks`, as most pairs have, gets the single exponent minus infinity.
    The operations and their order are those of pycocotools, so the results agree bit for bit.

    Args:
        detections: float64 `x, y, visibility` triples in pixels, K per detection.
        detection_starts: (P,) int64 offset into `detections` of each pair's detection.
        truths: float64 `x, y, visibility` triples in pixels, K per ground-truth object.
        truth_starts: (G,) int64 offset into `truths` of each object.
        truth_boxes: (G, 4) float64 `x, y, w, h` in pixels.
        truth_areas: (G,) float64 areas in square pixels.
        truth_indices: (P,) int32 index of each pair's ground-truth object.
        variances: (K,) float64 `(2 * sigma) ** 2` of each keypoint.
        min_oks: (G,) float64 minimum OKS for each ground-truth object.
        out: (P * (K + 1),) float64, which receives the terms.
        out_offsets: (P + 1,) int64 that starts with 0, and receives each pair's end in `out`.
    """
    pair: Long
    point: Long
    index: Long
    term_count: Long = 0
    minus_infinity: cython.double = float("-inf")
    point_count: Long = variances.shape[0]
    # The scored points of one pair are packed, so that the loops over them have no branch.
    labelled_points: OutInts = np.empty(point_count, np.int64)
    squared_distances: OutDoubles = np.empty(point_count)
    point_variances: OutDoubles = np.empty(point_count)
    with cython.nogil:
        for pair in range(truth_indices.shape[0]):
            truth_index: Long = truth_indices[pair]
            detection_start: Long = detection_starts[pair]
            truth_start: Long = truth_starts[truth_index]
            # An inlier has a squared distance <= radius_factor * variance. Any other point has an
            # exponent below -3, so it contributes less than 0.05.
            radius_factor: cython.double = 6 * truth_areas[truth_index]
            labelled_count: Long = 0
            inlier_count: Long = 0
            for point in range(point_count):
                labelled_points[labelled_count] = point
                labelled_count += truths[truth_start + 3 * point + 2] > 0
            for index in range(labelled_count):
                point = labelled_points[index]
                dx = detections[detection_start + 3 * point] - truths[truth_start + 3 * point]
                dy = (
                    detections[detection_start + 3 * point + 1]
                    - truths[truth_start + 3 * point + 1]
                )
                squared_distances[index], point_variances[index] = (
                    dx * dx + dy * dy,
                    variances[point],
                )
                inlier_count += squared_distances[index] <= radius_factor * variances[point]
            for point in range(0 if labelled_count else point_count):
                dx = _compute_distance_outside(
                    detections[detection_start + 3 * point],
                    truth_boxes[truth_index, 0],
                    truth_boxes[truth_index, 2],
                )
                dy = _compute_distance_outside(
                    detections[detection_start + 3 * point + 1],
                    truth_boxes[truth_index, 1],
                    truth_boxes[truth_index, 3],
                )
                squared_distances[point], point_variances[point] = (
                    dx * dx + dy * dy,
                    variances[point],
                )
                inlier_count += squared_distances[point] <= radius_factor * variances[point]
            scored_count: Long = labelled_count or point_count
            out[term_count] = minus_infinity
            term_count += 1
            if radius_factor > 0 and inlier_count < (min_oks[truth_index] - 0.05) * scored_count:
                out[term_count] = minus_infinity
                term_count += 1
            else:
                area: cython.double = truth_areas[truth_index]
                for index in range(scored_count):
                    out[term_count + index] = (
                        -squared_distances[index] / point_variances[index] / area / 2
                    )
                term_count += scored_count
            out_offsets[pair + 1] = term_count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_distance_outside(
    coordinate: cython.double, start: cython.double, length: cython.double
) -> cython.double:
    """Return the distance from `coordinate` to the range [start - length, start + 2 * length]."""
    distance_before: cython.double = start - length - coordinate
    distance_after: cython.double = coordinate - (start + length * 2)
    # (d + |d|) / 2 equals max(d, 0) exactly, without a branch.
    return (distance_before + abs(distance_before)) / 2 + (distance_after + abs(distance_after)) / 2
