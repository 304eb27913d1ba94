"""Compiled AP under image weights. Callers validate shapes and indices.

Arrays are C-contiguous. Their last axis is a block of B resamples (except in `recall_coverage`),
so that the inner loops use SIMD.
"""

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    Rows = NDArray[np.int32]
    IntMatrix = NDArray[np.int32]
    OutIntMatrix = NDArray[np.int32]
    Longs = NDArray[np.int64]
    Outcomes = NDArray[np.int8]
    Doubles = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    OutArray3D = NDArray[np.float64]
else:
    Rows = cython.typedef(cython.const[cython.int][::1])
    IntMatrix = cython.typedef(cython.const[cython.int][:, ::1])
    OutIntMatrix = cython.typedef(cython.int[:, ::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    Outcomes = cython.typedef(cython.const[cython.schar][:, ::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    OutArray3D = cython.typedef(cython.double[:, :, ::1])


def fill_sums(offsets: Longs, image: Rows, image_weights: IntMatrix, out: OutIntMatrix) -> None:
    """Compute a segmented sum of image weights.

    Args:
        offsets: (S + 1,) int64, ascending. Segment i is `image[offsets[i]:offsets[i + 1]]`.
        image: (N,) int32 row indices into `image_weights`.
        image_weights: (images, B) int32.
        out: (S, B) int32. Receives the total weight of each segment.
    """
    segment: cython.Py_ssize_t
    index: cython.Py_ssize_t
    sample: cython.Py_ssize_t
    with cython.nogil:
        for segment in range(offsets.shape[0] - 1):
            for sample in range(image_weights.shape[1]):
                out[segment, sample] = 0
            for index in range(offsets[segment], offsets[segment + 1]):
                image_index: cython.Py_ssize_t = image[index]
                for sample in range(image_weights.shape[1]):
                    out[segment, sample] += image_weights[image_index, sample]


def fill_ap(
    offsets: Longs,
    image: Rows,
    outcome: Outcomes,
    preceding_fp: IntMatrix,
    object_counts: IntMatrix,
    image_weights: IntMatrix,
    recall_points: Doubles,
    cumulative_detections: OutIntMatrix,
    cumulative_tp: OutIntMatrix,
    precision: OutMatrix,
    recall_coverage: OutMatrix,
    out: OutArray3D,
) -> None:
    """Compute interpolated AP: the area under the precision envelope of a weighted PR curve.

    A forward pass accumulates precision at each TP, and a backward pass integrates its running
    maximum. The N candidates (see `Resampler`) are sorted by class, then by descending confidence.
    The weighted TP count of a class must not exceed its `object_counts`.

    Args:
        offsets: (classes + 1,) int64. The first candidate of each class.
        image: (N,) int32 row indices into `image_weights`.
        outcome: (IoU thresholds, N) int8: 1 for TP, 0 for FP and -1 for ignored.
        preceding_fp: (N, B) int32. The weight of the constant FPs between each candidate and the
            previous one.
        object_counts: (classes, B) int32. The weighted number of ground-truth objects.
        image_weights: (images, B) int32, >= 0.
        recall_points: (R,) float64, ascending. Empty for all-point interpolation.
        cumulative_detections: (1, B) int32 scratch buffer.
        cumulative_tp: (K + 1, B) int32 scratch buffer; K is the maximum candidate count of a class.
        precision: (K + 1, B) float64 scratch buffer.
        recall_coverage: (B, max(object_counts) + 1) float64 scratch buffer.
        out: (IoU thresholds, classes, B) float64, zero on entry. Receives AP.
    """
    category: cython.Py_ssize_t
    threshold: cython.Py_ssize_t
    index: cython.Py_ssize_t
    sample: cython.Py_ssize_t
    tp_count: cython.Py_ssize_t
    sample_count: cython.Py_ssize_t = image_weights.shape[1]
    point_count: cython.Py_ssize_t = recall_points.shape[0]
    with cython.nogil:
        for category in range(offsets.shape[0] - 1):
            # recall_coverage[sample, n] is the fraction of the recall axis that n TPs cover.
            for sample in range(sample_count):
                object_count: cython.double = max(object_counts[category, sample], 1)
                index = 0
                for tp_count in range(object_counts[category, sample] + 1):
                    while index < point_count and recall_points[index] <= tp_count / object_count:
                        index += 1
                    recall_coverage[sample, tp_count] = (
                        cython.cast(cython.double, index) / point_count
                        if point_count
                        else tp_count / object_count
                    )

            for threshold in range(outcome.shape[0]):
                for sample in range(sample_count):
                    cumulative_detections[0, sample] = 0
                    cumulative_tp[0, sample] = 0
                tp_count = 0
                for index in range(offsets[category], offsets[category + 1]):
                    image_index: cython.Py_ssize_t = image[index]
                    is_counted: cython.int = outcome[threshold, index] >= 0
                    for sample in range(sample_count):
                        cumulative_detections[0, sample] += (
                            preceding_fp[index, sample]
                            + is_counted * image_weights[image_index, sample]
                        )
                    if outcome[threshold, index] > 0:
                        tp_count += 1
                        for sample in range(sample_count):
                            cumulative_tp[tp_count, sample] = (
                                cumulative_tp[tp_count - 1, sample]
                                + image_weights[image_index, sample]
                            )
                        for sample in range(sample_count):
                            divisor: cython.double = max(cumulative_detections[0, sample], 1)
                            precision[tp_count, sample] = cumulative_tp[tp_count, sample] / divisor

                # Row 0 of `precision` is the envelope: the running maximum from the last TP.
                for sample in range(sample_count):
                    precision[0, sample] = 0
                for index in range(tp_count, 0, -1):
                    for sample in range(sample_count):
                        precision[0, sample] = max(precision[0, sample], precision[index, sample])
                    for sample in range(sample_count):
                        out[threshold, category, sample] += precision[0, sample] * (
                            recall_coverage[sample, cumulative_tp[index, sample]]
                            - recall_coverage[sample, cumulative_tp[index - 1, sample]]
                        )
                for sample in range(sample_count):
                    out[threshold, category, sample] += (
                        precision[0, sample] * recall_coverage[sample, 0]
                    )
