"""Compiled sorting and ranking. Nothing is bounds-checked: callers validate shapes and indices."""

import cython

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    Rows = NDArray[np.int32]
    OutRows = NDArray[np.int32]
    OutIntMatrix = NDArray[np.int32]
    Longs = NDArray[np.int64]
    OutLongs = NDArray[np.int64]
    Uint64s = NDArray[np.uint64]
    OutUint64s = NDArray[np.uint64]
    Doubles = NDArray[np.float64]
    Matrix = NDArray[np.float64]
    OutBytes = NDArray[np.uint8]
else:
    Rows = cython.typedef(cython.const[cython.int][::1])
    OutRows = cython.typedef(cython.int[::1])
    OutIntMatrix = cython.typedef(cython.int[:, ::1])
    Longs = cython.typedef(cython.const[cython.longlong][::1])
    OutLongs = cython.typedef(cython.longlong[::1])
    Uint64s = cython.typedef(cython.const[cython.ulonglong][::1])
    OutUint64s = cython.typedef(cython.ulonglong[::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    Matrix = cython.typedef(cython.const[cython.double][:, ::1])
    OutBytes = cython.typedef(cython.uchar[::1])


def group_rows(key: Rows, order: Rows, offsets: OutLongs, out: OutRows) -> None:
    """Group row indices by `key` with a stable counting sort.

    Args:
        key: (n,) Each row's group, below `len(offsets) - 2`. A negative key omits the row.
        order: (n,) A permutation in which to visit the rows, or empty for index order.
        offsets: (groups + 2,) Initially 0. `offsets[:-1]` receives the group boundaries.
        out: (n,) Receives the row indices.
    """
    index: cython.Py_ssize_t
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(key.shape[0]):
            if key[row] >= 0:
                offsets[key[row] + 2] += 1
        for index in range(2, offsets.shape[0]):
            offsets[index] += offsets[index - 1]
        for index in range(key.shape[0]):
            row = order[index] if order.shape[0] else index
            if key[row] >= 0:
                out[offsets[key[row] + 1]] = cython.cast(cython.int, row)
                offsets[key[row] + 1] += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _map_to_descending_key(bits: cython.ulonglong) -> cython.ulonglong:
    """Map a float64's bits to an integer that sorts in the opposite order.

    The map is its own inverse, except that -0.0 comes back as 0.0.
    """
    sign: cython.ulonglong = cython.cast(cython.ulonglong, 1) << 63
    if bits > sign:
        return bits
    return ~bits & (sign - 1)  # 0.0 and -0.0 get the same key.


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sort_by_radix(
    keys: OutUint64s,
    rows: OutRows,
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    scratch_keys: OutUint64s,
    scratch_rows: OutRows,
    counts: OutRows,
) -> cython.int:
    """Partially sort `keys[start:stop]` and `rows[start:stop]` with a stable MSD radix sort.

    The digit is the leading bits of `key - min_key`. Buckets of over 16 keys are sorted
    recursively; smaller ones are left for the caller's insertion sort. Requires `start < stop`.
    """
    index: cython.Py_ssize_t
    min_key: cython.ulonglong = keys[start]
    max_key: cython.ulonglong = min_key
    for index in range(start, stop):
        min_key = min(min_key, keys[index])
        max_key = max(max_key, keys[index])
    if min_key == max_key:
        return 0
    max_buckets: cython.ulonglong = min(4 * (stop - start), counts.shape[0] - 1)
    shift: cython.int = 0
    while (max_key - min_key) >> shift >= max_buckets:
        shift += 1
    bucket_count: cython.Py_ssize_t = ((max_key - min_key) >> shift) + 1
    for index in range(bucket_count + 1):
        counts[index] = 0
    for index in range(start, stop):
        counts[((keys[index] - min_key) >> shift) + 1] += 1
    for index in range(bucket_count):
        counts[index + 1] += counts[index]
    for index in range(start, stop):
        bucket: cython.ulonglong = (keys[index] - min_key) >> shift
        scratch_keys[counts[bucket]] = keys[index]
        scratch_rows[counts[bucket]] = rows[index]
        counts[bucket] += 1
    for index in range(start, stop):
        keys[index] = scratch_keys[index - start]
        rows[index] = scratch_rows[index - start]
    index = start
    while index + 16 < stop:
        bucket = (keys[index] - min_key) >> shift
        end: cython.Py_ssize_t = index + 16
        if (keys[end] - min_key) >> shift != bucket:
            index += 1
            continue
        while end < stop and (keys[end] - min_key) >> shift == bucket:
            end += 1
        _sort_by_radix(keys, rows, index, end, scratch_keys, scratch_rows, counts)
        index = end
    return 0


def sort_groups(
    score_bits: Uint64s,
    offsets: Longs,
    rows: OutRows,
    keys: OutUint64s,
    scratch_keys: OutUint64s,
    scratch_rows: OutRows,
    counts: OutRows,
) -> None:
    """Sort each group of `rows` by descending score: a stable radix sort, then an insertion sort.

    Args:
        score_bits: (n,) The bits of float64 scores, none of which is NaN.
        offsets: (groups + 1,) Delimits each group of `rows`.
        rows: Indices into `score_bits`, which are sorted in place.
        keys: As long as `rows`. Receives the bits of the sorted scores.
        scratch_keys: Scratch buffer, at least as long as the largest group.
        scratch_rows: Scratch buffer, at least as long as the largest group.
        counts: Scratch buffer for the histogram. Its length bounds the number of buckets.
    """
    group: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for group in range(offsets.shape[0] - 1):
            start: cython.Py_ssize_t = offsets[group]
            stop: cython.Py_ssize_t = offsets[group + 1]
            for index in range(start, stop):
                keys[index] = _map_to_descending_key(score_bits[rows[index]])
            if stop - start > 16:
                _sort_by_radix(keys, rows, start, stop, scratch_keys, scratch_rows, counts)
            for index in range(start + 1, stop):
                key: cython.ulonglong = keys[index]
                row: cython.int = rows[index]
                insert_index: cython.Py_ssize_t = index
                while insert_index > start and keys[insert_index - 1] > key:
                    keys[insert_index] = keys[insert_index - 1]
                    rows[insert_index] = rows[insert_index - 1]
                    insert_index -= 1
                keys[insert_index] = key
                rows[insert_index] = row
            for index in range(start, stop):
                keys[index] = _map_to_descending_key(keys[index])


def rank_in_images(
    offsets: Longs,
    rows: Rows,
    image: Rows,
    truth_offsets: Longs,
    truth_image: Rows,
    max_detections: cython.int,
    image_state: OutIntMatrix,
    rank: OutRows,
    out: OutIntMatrix,
) -> int:
    """Rank each detection within its image and class, and list the candidates for matching.

    A candidate has a rank below `max_detections`, and ground truth of its class in its image. The
    join is a direct-address table by image, whose entries are valid only for the class that last
    wrote them, so it is never cleared.

    Args:
        offsets: (k + 1,) Delimits each class's entries of `rows`.
        rows: (N,) Detection indices, in rank order within each class.
        image: (D,) The detections' image indices.
        truth_offsets: (k + 1,) Delimits each class's entries of `truth_image`.
        truth_image: (G,) The objects' image indices, sorted within each class.
        max_detections: The maximum number of candidates for one image and class.
        image_state: (images, 4) Initially -1. Scratch buffer for each image's last class, next
            rank, first truth index and number of objects.
        rank: (N,) Receives the 0-based ranks.
        out: (3, offsets[-1] - offsets[0] + 1) Receives a column for each candidate: its position
            in `rows`, its first truth index and its number of objects.

    Returns:
        The number of candidates.
    """
    class_index: cython.int
    index: cython.Py_ssize_t
    image_index: cython.Py_ssize_t
    candidate_count: cython.Py_ssize_t = 0
    with cython.nogil:
        for class_index in range(offsets.shape[0] - 1):
            for index in range(truth_offsets[class_index], truth_offsets[class_index + 1]):
                image_index = truth_image[index]
                if image_state[image_index, 0] != class_index:
                    image_state[image_index, 0] = class_index
                    image_state[image_index, 1] = 0
                    image_state[image_index, 2] = cython.cast(cython.int, index)
                    image_state[image_index, 3] = 0
                image_state[image_index, 3] += 1
            # Gather in a separate loop, so that the cache misses overlap.
            for index in range(offsets[class_index], offsets[class_index + 1]):
                rank[index] = image[rows[index]]
            for index in range(offsets[class_index], offsets[class_index + 1]):
                image_index = rank[index]
                is_current: cython.int = image_state[image_index, 0] == class_index
                image_rank: cython.int = image_state[image_index, 1] * is_current
                truth_count: cython.int = image_state[image_index, 3] * is_current
                image_state[image_index, 0] = class_index
                image_state[image_index, 1] = image_rank + 1
                image_state[image_index, 3] = truth_count
                rank[index] = image_rank
                out[0, candidate_count] = cython.cast(cython.int, index)
                out[1, candidate_count] = image_state[image_index, 2]
                out[2, candidate_count] = truth_count
                candidate_count += (truth_count > 0) & (image_rank < max_detections)
    return candidate_count


def gather_bytes(rows: Rows, column: OutBytes, out: OutBytes) -> None:
    """Write `column[rows]` to `out`, without the int64 copy of `rows` that NumPy would make."""
    index: cython.Py_ssize_t
    with cython.nogil:
        for index in range(rows.shape[0]):
            out[index] = column[rows[index]]


def fill_membership(group: Rows, value: Rows, offsets: Longs, members: Rows, out: OutBytes) -> None:
    """Test each row's value for membership in its group's list, by linear search.

    Args:
        group: (n,) Group indices. One that is out of range has no members.
        value: (n,) The values to find.
        offsets: (groups + 1,) Delimits each group's entries of `members`.
        members: The values of all groups.
        out: (n,) Receives 1 or 0.
    """
    row: cython.Py_ssize_t
    index: cython.Py_ssize_t
    with cython.nogil:
        for row in range(out.shape[0]):
            is_member: cython.int = 0
            if 0 <= group[row] < offsets.shape[0] - 1:
                for index in range(offsets[group[row]], offsets[group[row] + 1]):
                    is_member |= members[index] == value[row]
            out[row] = is_member


def fill_size_bins(box: Matrix, area: Doubles, bounds: Doubles, out: OutBytes) -> None:
    """Bin each area: bin 2i + 1 equals bound i, and bin 2i is strictly between bounds i - 1 and i.

    A bound has its own bin because area ranges include both ends.

    Args:
        box: (n, 4) x, y, width, height.
        area: (n,) Areas, or empty for width * height.
        bounds: At most 127 distinct, ascending areas.
        out: (n,) Receives the bins.
    """
    row: cython.Py_ssize_t
    bound_index: cython.Py_ssize_t
    with cython.nogil:
        for row in range(out.shape[0]):
            row_area: cython.double = area[row] if area.shape[0] else box[row, 2] * box[row, 3]
            size_bin: cython.int = 0
            for bound_index in range(bounds.shape[0]):
                size_bin += (row_area > bounds[bound_index]) + (row_area >= bounds[bound_index])
            out[row] = size_bin
