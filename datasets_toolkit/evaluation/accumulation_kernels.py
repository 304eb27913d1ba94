"""Compiled precision and recall. Nothing is bounds-checked: callers validate shapes and indices.

Arguments that are named after a field of `matching.Matches` are that field. A call covers a slice
of k consecutive classes, and the offsets of that slice index the complete arrays.
"""

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    Rows = NDArray[np.int32]
    OutIntMatrix = NDArray[np.int32]
    Longs = NDArray[np.int64]
    BitmaskMatrix = NDArray[np.uint64]
    Doubles = NDArray[np.float64]
    OutDoubles = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
    OutCube = NDArray[np.float64]
    Bytes = NDArray[np.uint8]
else:
    Rows = cython.typedef(cython.const[cython.int][::1])
    OutIntMatrix = cython.typedef(cython.int[:, ::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    BitmaskMatrix = cython.typedef(cython.const[cython.ulonglong][:, ::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    OutDoubles = cython.typedef(cython.double[::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])
    OutCube = cython.typedef(cython.double[:, :, ::1])
    Bytes = cython.typedef(cython.const[cython.uchar][::1])


def count_true_positives(
    matched_offsets: Longs,
    matched: Rows,
    rank: Rows,
    max_detections: cython.int,
    true_positive: BitmaskMatrix,
    out: OutMatrix,
) -> None:
    """Count each class's TPs in every setting.

    Args:
        matched_offsets: (k + 1,) Delimits each class's entries of `matched`.
        matched: (M,) Ascending positions in the ranking.
        rank: (N,) Ranks within the image and class.
        max_detections: Only ranks below this count.
        true_positive: (words, M) Bitmasks of settings.
        out: (k, settings) The counts are added to it.
    """
    class_index: cython.Py_ssize_t
    index: cython.Py_ssize_t
    word: cython.Py_ssize_t
    setting_index: cython.Py_ssize_t
    with cython.nogil:
        for class_index in range(out.shape[0]):
            for index in range(matched_offsets[class_index], matched_offsets[class_index + 1]):
                if rank[matched[index]] < max_detections:
                    for word in range(true_positive.shape[0]):
                        bits: cython.ulonglong = true_positive[word, index]
                        setting_index = 64 * word
                        while bits:
                            out[class_index, setting_index] += cython.cast(cython.int, bits & 1)
                            bits >>= 1
                            setting_index += 1


def fill_curves(
    offsets: Longs,
    score: Doubles,
    rank: Rows,
    size_bin: Bytes,
    matched_offsets: Longs,
    matched: Rows,
    true_positive: BitmaskMatrix,
    ignored: BitmaskMatrix,
    object_counts: Longs,
    is_bin_counted: Bytes,
    first_setting: cython.Py_ssize_t,
    max_detections: cython.int,
    recall_points: Doubles,
    precision_guard: cython.double,
    scratch: OutIntMatrix,
    envelope: OutDoubles,
    required_tp: OutIntMatrix,
    out_recall: OutMatrix,
    out_ap: OutMatrix,
    out_precision: OutCube,
    out_score: OutCube,
) -> None:
    """Compute the interpolated precision-recall curves of one area range and detection limit.

    Precision has its local maxima at TPs, so it is computed only there. One pass over a class's
    detections gives the cumulative FP count as if none were matched. Each threshold then visits
    only the matched detections to correct that count, and a reverse running maximum interpolates
    the precision. The outputs of a class without objects are not written.

    Args:
        offsets: (k + 1,) Delimits each class's positions in the ranking.
        score: (N,) Confidences, descending within each class.
        rank: (N,) Ranks within the image and class.
        size_bin: (N,) Indices into `is_bin_counted`.
        matched_offsets: (k + 1,) Delimits each class's entries of `matched`.
        matched: (M,) Ascending positions in the ranking.
        true_positive: (words, M) Bitmasks of settings.
        ignored: (words, M) Bitmasks of settings.
        object_counts: (k,) The numbers of objects in the area range.
        is_bin_counted: (256,) 1 where an unmatched detection is an FP, else 0.
        first_setting: The setting index of the area range's first threshold.
        max_detections: Only ranks below this count.
        recall_points: (R,) Values in [0, 1].
        precision_guard: The epsilon added to the denominator of precision.
        scratch: (5, capacity) Scratch buffer. The capacity must exceed every class's number of
            matched detections.
        envelope: (capacity,) Scratch buffer for the interpolated precision at each TP.
        required_tp: (1, R) Scratch buffer for the number of TPs that reaches each recall point.
        out_recall: (k, T) Receives the maximum recall.
        out_ap: (k, T) Receives the all-point AP.
        out_precision: (k, T, R) Receives the interpolated precision.
        out_score: (k, T, R) Receives the confidence at each recall point. Pass shape (0, 0, 0) to
            skip it.
    """
    class_index: cython.Py_ssize_t
    index: cython.Py_ssize_t
    threshold: cython.Py_ssize_t
    point: cython.Py_ssize_t
    with cython.nogil:
        for class_index in range(offsets.shape[0] - 1):
            object_count: cython.double = object_counts[class_index]
            if object_count == 0:
                continue
            for point in range(recall_points.shape[0]):
                tp_count: cython.int = max(
                    0, cython.cast(cython.int, recall_points[point] * object_count) - 1
                )
                while tp_count / object_count < recall_points[point]:
                    tp_count += 1
                required_tp[0, point] = tp_count

            # For each matched detection within the limit, scratch[0] is its index in `matched`,
            # scratch[1] is `baseline_fp` before it, and scratch[2] is 1 if it adds to that count.
            match_count: cython.Py_ssize_t = 0
            baseline_fp: cython.int = 0
            position: cython.Py_ssize_t = offsets[class_index]
            for index in range(matched_offsets[class_index], matched_offsets[class_index + 1]):
                if rank[matched[index]] >= max_detections:
                    continue
                while position < matched[index]:
                    baseline_fp += is_bin_counted[size_bin[position]] & (
                        rank[position] < max_detections
                    )
                    position += 1
                scratch[0, match_count] = cython.cast(cython.int, index)
                scratch[1, match_count] = baseline_fp
                scratch[2, match_count] = is_bin_counted[size_bin[position]]
                match_count += 1

            for threshold in range(out_recall.shape[1]):
                word: cython.Py_ssize_t = (first_setting + threshold) >> 6
                bit: cython.int = (first_setting + threshold) & 63
                # For each TP, scratch[3] is the FP count before it, and scratch[4] is its index in
                # `matched`. `matched_count` is the part of `baseline_fp` that is TP or ignored.
                tp_count = 0
                matched_count: cython.int = 0
                for index in range(match_count):
                    is_tp: cython.int = (true_positive[word, scratch[0, index]] >> bit) & 1
                    is_ignored: cython.int = (ignored[word, scratch[0, index]] >> bit) & 1
                    scratch[3, tp_count] = scratch[1, index] - matched_count
                    scratch[4, tp_count] = scratch[0, index]
                    tp_count += is_tp
                    matched_count += (is_tp | is_ignored) & scratch[2, index]
                max_precision: cython.double = 0
                precision_sum: cython.double = 0
                for index in range(tp_count - 1, -1, -1):
                    max_precision = max(
                        max_precision,
                        (index + 1.0) / (scratch[3, index] + index + 1.0 + precision_guard),
                    )
                    envelope[index] = max_precision
                    precision_sum += max_precision
                out_recall[class_index, threshold] = tp_count / object_count
                out_ap[class_index, threshold] = precision_sum / object_count
                for point in range(recall_points.shape[0]):
                    index = required_tp[0, point] - 1
                    out_precision[class_index, threshold, point] = (
                        max_precision if index < 0 else envelope[index] if index < tp_count else 0
                    )
                for point in range(out_score.shape[2]):
                    index = required_tp[0, point] - 1
                    out_score[class_index, threshold, point] = 0
                    if 0 <= index < tp_count:
                        out_score[class_index, threshold, point] = score[matched[scratch[4, index]]]
                    elif (
                        index < 0
                        and max_detections > 0
                        and offsets[class_index] < offsets[class_index + 1]
                    ):
                        out_score[class_index, threshold, point] = score[offsets[class_index]]
