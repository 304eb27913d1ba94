"""Compiled rasterisation of polygons into the edges that `mask_kernels.py` describes.

It equals pycocotools', on a subpixel grid with 5 cells per pixel. Only other kernels can call these
functions, through `polygon_kernels.pxd`.
"""

import cython

from datasets_toolkit.geometry import mask_codes

if not cython.compiled:
    import numpy as np
    from numpy.typing import NDArray

    OutInts = NDArray[np.int64]
    Doubles = NDArray[np.float64]
    Long = int
else:
    OutInts = cython.typedef(cython.longlong[::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    Long = cython.typedef(cython.longlong)

VERTEX_OUT_OF_RANGE = cython.declare(Long, mask_codes.VERTEX_OUT_OF_RANGE)
ODD_COORDINATE_COUNT = cython.declare(Long, mask_codes.ODD_COORDINATE_COUNT)
MAX_IMAGE_DIMENSION = cython.declare(Long, mask_codes.MAX_IMAGE_DIMENSION)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _convert_to_subpixel(coordinate: cython.double) -> Long:
    """Convert a pixel coordinate to the subpixel grid, with pycocotools' rounding."""
    return cython.cast(Long, 5.0 * coordinate + 0.5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _count_centres_before(subpixel: Long, dimension: Long) -> Long:
    """Count the pixel centres below a subpixel coordinate, up to `dimension`.

    The centre of pixel c is at the subpixel coordinate 5c + 2.5.
    """
    return min(max(subpixel + 2, 0) // 5, dimension)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _interpolate(start: Long, slope: cython.double, steps: Long) -> Long:
    """Return the minor-axis coordinate of a line after `steps` steps, rounded as in pycocotools."""
    return cython.cast(Long, start + slope * steps + 0.5)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_crossing(
    x: Long, y: Long, dx: Long, dy: Long, slope: cython.double, boundary: Long
) -> Long:
    """Return the subpixel y at which a segment passes between x = `boundary` and `boundary + 1`.

    The segment goes from (x, y) to (x + dx, y + dy), in the positive direction of its major axis,
    and must cross the boundary. `slope` is the minor-axis change per major-axis step. pycocotools
    walks the whole segment with a digital differential analyser (DDA); this computes only the step
    that crosses, with the same rounding.
    """
    if dx >= abs(dy):
        return _interpolate(y, slope, boundary - x + (dy < 0))
    steps: Long = cython.cast(Long, (boundary + 0.5 - x) / slope)
    while (_interpolate(x, slope, steps) > boundary) != (x > boundary):
        steps -= 1
    while (_interpolate(x, slope, steps + 1) > boundary) == (x > boundary):
        steps += 1
    return y + steps


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_crossings(coordinates: Doubles, start: Long, end: Long, width: Long) -> Long:
    """Count a ring's crossings of pixel columns' centre lines, or return a negated error code."""
    if (end - start) & 1:
        return -ODD_COORDINATE_COUNT
    index: Long
    for index in range(start, end):
        if not abs(coordinates[index]) <= MAX_IMAGE_DIMENSION:
            return -VERTEX_OUT_OF_RANGE
    crossing_count: Long = 0
    for index in range(start, end, 2):
        previous_column: Long = _count_centres_before(
            _convert_to_subpixel(coordinates[index - 2 if index > start else end - 2]), width
        )
        crossing_count += abs(
            _count_centres_before(_convert_to_subpixel(coordinates[index]), width) - previous_column
        )
    return crossing_count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rasterise_ring(
    coordinates: Doubles,
    start: Long,
    end: Long,
    height: Long,
    width: Long,
    edges: OutInts,
    front: Long,
) -> Long:
    """Scan-convert the ring `coordinates[start:end]` by columns, with the even-odd rule.

    The edges are written from index `front` on, as a few ascending ranges that the caller sorts.
    Return the index after the last edge. The ring must be valid by `count_crossings`, and `edges`
    must have capacity for that many more.
    """
    edge_end: Long = front + count_crossings(coordinates, start, end, width)
    back: Long = edge_end
    index: Long
    column: Long
    for index in range(start, end, 2):
        next_index: Long = index + 2 if index + 2 < end else start
        x: Long = _convert_to_subpixel(coordinates[index])
        y: Long = _convert_to_subpixel(coordinates[index + 1])
        dx: Long = _convert_to_subpixel(coordinates[next_index]) - x
        dy: Long = _convert_to_subpixel(coordinates[next_index + 1]) - y
        start_column: Long = _count_centres_before(min(x, x + dx), width)
        stop_column: Long = _count_centres_before(max(x, x + dx), width)
        # Leftward segments fill the range from its end, so that consecutive ones also ascend.
        if dx < 0:
            back -= stop_column - start_column
            out: Long = back
        else:
            out = front
            front += stop_column - start_column
        is_x_major: cython.bint = abs(dx) >= abs(dy)
        if (dx if is_x_major else dy) < 0:
            x, y, dx, dy = x + dx, y + dy, -dx, -dy
        if start_column < stop_column:
            slope: cython.double = 1.0 * dy / dx if is_x_major else 1.0 * dx / dy
            for column in range(start_column, stop_column):
                crossing_y: Long = _find_crossing(x, y, dx, dy, slope, 5 * column + 2)
                edges[out + column - start_column] = column * height + _count_centres_before(
                    crossing_y, height
                )
    return edge_end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def merge_sorted_ranges(
    edges: OutInts, start: Long, end: Long, scratch_buffer: OutInts
) -> cython.bint:
    """Run one pass of natural merge sort on `edges[start:end]`. Return whether it is now sorted.

    `scratch_buffer` must be as long as `edges`.
    """
    range_start: Long = start
    index: Long
    while True:
        middle: Long = range_start + 1
        while middle < end and edges[middle - 1] <= edges[middle]:
            middle += 1
        if middle >= end:
            return range_start == start
        stop: Long = middle + 1
        while stop < end and edges[stop - 1] <= edges[stop]:
            stop += 1
        for index in range(range_start, middle):
            scratch_buffer[index] = edges[index]
        left: Long = range_start
        right: Long = middle
        while left < middle:
            if right < stop and edges[right] < scratch_buffer[left]:
                edges[left + right - middle] = edges[right]
                right += 1
            else:
                edges[left + right - middle] = scratch_buffer[left]
                left += 1
        if range_start == start and stop == end:
            return True
        range_start = stop


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compute_union(edges: OutInts, event_count: Long) -> Long:
    """Replace sorted interval events by the edges of their union. Return the edge count.

    This is an in-place sweep line. An event is twice the pixel offset, plus 1 for a stop.
    """
    depth: Long = 0
    edge_count: Long = 0
    index: Long
    for index in range(event_count):
        event: Long = edges[index]
        if depth == (event & 1):
            if edge_count and edges[edge_count - 1] == event >> 1:
                edge_count -= 1
            else:
                edges[edge_count] = event >> 1
                edge_count += 1
        depth += 1 - 2 * (event & 1)
    return edge_count
