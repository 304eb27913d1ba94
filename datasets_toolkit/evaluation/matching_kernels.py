"""Compiled greedy matching. Nothing is bounds-checked: callers validate shapes and indices.

The matching is bit-parallel. A setting is one area range at one IoU threshold, a uint64 bitmask
has a bit for each of up to 64 settings, and a detection is matched in all of them at once.

A call covers m detections, which must be sorted by descending confidence within each class. Calls
on different classes may run concurrently. Both matching kernels take these arguments:

- `pair_offsets`: (m + 1,) Delimits each detection's pairs, which are sorted by truth index.
- `truth_index`, `overlap`: (P,) Each pair's object, and its IoU or OKS.
- `above_threshold`: (P,) The settings whose threshold the pair reaches.
- `truth_ignored`: (G,) The settings in which the object is ignored.
- `is_region`: (G,) 1 for an object that any number of detections may match, else 0.
- `truth_matched`: (G,) Initially 0. Receives the settings in which the object is matched.
- `true_positive`, `ignored`: (m,) Receive the settings in which the detection has that outcome.
- `out_pair`: (m, settings) Initially -1. Receives the index of the matched pair. Pass no columns
  to skip it.
"""

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    Rows = NDArray[np.int32]
    OutIntMatrix = NDArray[np.int32]
    Longs = NDArray[np.int64]
    Bitmasks = NDArray[np.uint64]
    OutBitmasks = NDArray[np.uint64]
    Doubles = NDArray[np.float64]
    Bools = NDArray[np.uint8]
else:
    Rows = cython.typedef(cython.const[cython.int][::1])
    OutIntMatrix = cython.typedef(cython.int[:, ::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    Bitmasks = cython.typedef(cython.const[cython.ulonglong][::1])
    OutBitmasks = cython.typedef(cython.ulonglong[::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    Bools = cython.typedef(cython.const[cython.uchar][::1])


def fill_threshold_masks(
    overlap: Doubles, thresholds: Doubles, cumulative_bits: Bitmasks, out: OutBitmasks
) -> None:
    """Compute the bitmask of the settings whose threshold each overlap reaches.

    Args:
        overlap: (P,) IoU or OKS.
        thresholds: (t,) Distinct and ascending.
        cumulative_bits: (t + 1,) Entry i has the settings of the lowest i thresholds.
        out: (P,) Receives the bitmasks.
    """
    pair: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for pair in range(overlap.shape[0]):
            reached_count: cython.Py_ssize_t = 0
            for index in range(thresholds.shape[0]):
                reached_count += overlap[pair] >= thresholds[index]
            out[pair] = cumulative_bits[reached_count]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _record_pair(
    out_pair: OutIntMatrix,
    detection: cython.Py_ssize_t,
    settings: cython.ulonglong,
    pair: cython.Py_ssize_t,
) -> cython.int:
    """Write `pair` to the columns of `out_pair[detection]` whose bits are set in `settings`."""
    setting_index: cython.Py_ssize_t
    for setting_index in range(out_pair.shape[1]):
        if (settings >> setting_index) & 1:
            out_pair[detection, setting_index] = cython.cast(cython.int, pair)
    return 0


def match_best_unmatched(
    pair_offsets: Longs,
    truth_index: Rows,
    overlap: Doubles,
    above_threshold: Bitmasks,
    truth_ignored: Bitmasks,
    is_region: Bools,
    last_wins_ties: cython.bint,
    truth_matched: OutBitmasks,
    true_positive: OutBitmasks,
    ignored: OutBitmasks,
    out_pair: OutIntMatrix,
) -> None:
    """Match as COCO does: each detection takes the unmatched object of highest overlap.

    Ignored objects are considered only in the settings in which no other object matches. Of equal
    overlaps the first wins, or the last if `last_wins_ties`.
    """
    detection: cython.Py_ssize_t
    pair: cython.Py_ssize_t
    is_ignored_pass: cython.int
    with cython.nogil:
        for detection in range(pair_offsets.shape[0] - 1):
            matched: cython.ulonglong = 0
            for is_ignored_pass in range(2):
                ignored_xor: cython.ulonglong = (
                    0 if is_ignored_pass else ~cython.cast(cython.ulonglong, 0)
                )
                # Each iteration assigns the best remaining pair wherever it is eligible.
                while True:
                    best_pair: cython.Py_ssize_t = -1
                    settings: cython.ulonglong = 0
                    eligible_count: cython.int = 0
                    for pair in range(pair_offsets[detection], pair_offsets[detection + 1]):
                        eligible: cython.ulonglong = above_threshold[pair] & ~(
                            matched | truth_matched[truth_index[pair]]
                        )
                        eligible &= truth_ignored[truth_index[pair]] ^ ignored_xor
                        if not eligible:
                            continue
                        eligible_count += 1
                        if (
                            best_pair < 0
                            or overlap[pair] > overlap[best_pair]
                            or (last_wins_ties and overlap[pair] == overlap[best_pair])
                        ):
                            best_pair = pair
                            settings = eligible
                    if best_pair >= 0:
                        matched |= settings
                        if not is_region[truth_index[best_pair]]:
                            truth_matched[truth_index[best_pair]] |= settings
                        _record_pair(out_pair, detection, settings, best_pair)
                    if eligible_count < 2:
                        break
                if not is_ignored_pass:
                    true_positive[detection] = matched
            ignored[detection] = matched & ~true_positive[detection]


def match_best_only(
    pair_offsets: Longs,
    truth_index: Rows,
    overlap: Doubles,
    above_threshold: Bitmasks,
    truth_ignored: Bitmasks,
    is_region: Bools,
    can_be_region_tp: Bools,
    truth_matched: OutBitmasks,
    true_positive: OutBitmasks,
    ignored: OutBitmasks,
    out_pair: OutIntMatrix,
) -> None:
    """Match as VOC does: each detection considers only the object of highest overlap.

    In the settings in which that fails, it considers the region of highest overlap. Any number of
    detections may match a region, and are ignored. If the region itself is not ignored, as an Open
    Images group-of box, its first detection with `can_be_region_tp` (m,) is a TP instead.
    """
    detection: cython.Py_ssize_t
    pair: cython.Py_ssize_t
    is_region_pass: cython.int
    with cython.nogil:
        for detection in range(pair_offsets.shape[0] - 1):
            true_positive[detection] = 0
            ignored[detection] = 0
            for is_region_pass in range(2):
                best_pair: cython.Py_ssize_t = -1
                for pair in range(pair_offsets[detection], pair_offsets[detection + 1]):
                    if is_region[truth_index[pair]] == is_region_pass and (
                        best_pair < 0 or overlap[pair] > overlap[best_pair]
                    ):
                        best_pair = pair
                if best_pair < 0:
                    continue
                row: cython.Py_ssize_t = truth_index[best_pair]
                settings: cython.ulonglong = above_threshold[best_pair] & ~(
                    true_positive[detection] | ignored[detection]
                )
                tp_settings: cython.ulonglong = settings & ~(
                    truth_ignored[row] | truth_matched[row]
                )
                if not is_region_pass:
                    settings &= tp_settings | truth_ignored[row]
                elif not can_be_region_tp[detection]:
                    tp_settings = 0
                truth_matched[row] |= tp_settings
                true_positive[detection] |= tp_settings
                ignored[detection] |= settings & ~tp_settings
                _record_pair(out_pair, detection, settings, best_pair)
