"""Geometry for YOLO's polygons, each of which is one ring inside the unit square.

A ring is a row of a `Ragged` column: `x, y, ...` of three or more vertices.
"""

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Floats, Ints
from datasets_toolkit.schema import Ragged
from datasets_toolkit.schema.columns import compute_offsets, compute_segment_indices

_RECTANGLE_TOLERANCE = 0.02
"""Relative to the diagonal. Corners may also be rounded to integer pixels."""


def make_rectangles(boxes: Floats) -> Ragged:
    """Return each of (N, 4) `x, y, w, h` boxes as a ring of four corners."""
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return make_uniform_rows(corners[:, [0, 1, 2, 1, 2, 3, 0, 3]])


def make_uniform_rows(table: Floats) -> Ragged:
    """Return the rows of an (N, K) array."""
    return Ragged(table.ravel(), table.shape[1] * np.arange(len(table) + 1))


def join_rings(rings: Ragged, ring_counts: Ints) -> Ragged:
    """Join each run of `ring_counts` rings (two or more) by edges that enclose no area.

    Each ring is entered and left at its vertex nearest to the centroid of a neighbouring ring.
    """
    points, starts = rings.items.reshape(-1, 2), rings.offsets[:-1] // 2
    vertex_counts = rings.lengths // 2
    group, rank = compute_segment_indices(ring_counts)
    ring, _ = compute_segment_indices(vertex_counts)
    centroids = np.add.reduceat(points, starts) / vertex_counts[:, None]
    neighbour = np.arange(len(rings)) + np.where(rank == 0, 1, -1)
    distance = ((points - centroids[neighbour][ring]) ** 2).sum(axis=1)
    nearest_vertices = np.flatnonzero(distance == np.minimum.reduceat(distance, starts)[ring])
    entry_vertices = nearest_vertices[np.searchsorted(nearest_vertices, starts)]

    ring, step = compute_segment_indices(vertex_counts + 1)
    loops = starts[ring] + ((entry_vertices - starts)[ring] + step) % vertex_counts[ring]
    # The return path visits the entry vertices of the inner rings. Closing it reaches the first.
    inner_rings = np.flatnonzero((rank > 0) & (rank < ring_counts[group] - 1))[::-1]
    groups = np.concatenate([group[ring], group[inner_rings]])
    path = np.concatenate([loops, entry_vertices[inner_rings]])[np.argsort(groups, kind="stable")]
    return Ragged(points[path].ravel(), 2 * compute_offsets(np.bincount(groups)))


def clip_rings(rings: Ragged) -> Ragged:
    """Intersect rings with the unit square, by the Sutherland-Hodgman algorithm.

    A ring that leaves no area becomes empty.
    """
    points, vertex_counts = rings.items.reshape(-1, 2), rings.lengths // 2
    for axis, limit, sign in ((0, 0, 1), (0, 1, -1), (1, 0, 1), (1, 1, -1)):
        ring, successors = _index_successors(vertex_counts)
        depth = sign * (points[:, axis] - limit)
        is_crossing = np.sign(depth) * np.sign(depth[successors]) < 0
        ratio = depth / np.where(is_crossing, depth - depth[successors], 1)
        crossings = points + (points[successors] - points) * (ratio * is_crossing)[:, None]
        crossings[:, axis] = limit
        keep_mask = np.column_stack([depth >= 0, is_crossing])
        points = np.stack([points, crossings], axis=1)[keep_mask]
        vertex_counts = np.bincount(ring.repeat(keep_mask.sum(axis=1)), minlength=len(rings))
    points = points.clip(0, 1)
    ring, successors = _index_successors(vertex_counts)
    cross_products = points[:, 0] * points[successors, 1] - points[:, 1] * points[successors, 0]
    has_area = np.abs(np.bincount(ring, cross_products, len(rings))) > 1e-14
    return Ragged(points[has_area[ring]].ravel(), 2 * compute_offsets(vertex_counts * has_area))


def find_rotated_rectangles(rings: Ragged, sizes: Floats) -> Bools:
    """Mark the normalised rings that are rotated rectangles in images of (N, 2) `sizes` pixels."""
    is_rectangle = rings.lengths == 8
    corners = rings.take(is_rectangle).items.reshape(-1, 4, 2) * sizes[is_rectangle, None]
    diagonals = np.linalg.norm(corners[:, :2] - corners[:, 2:], axis=2)
    centre_offsets = (corners[:, ::2].sum(axis=1) - corners[:, 1::2].sum(axis=1)) / 2
    errors = np.maximum(np.ptp(diagonals, axis=1), np.linalg.norm(centre_offsets, axis=1))
    is_unknown_size = sizes[is_rectangle].max(axis=1, initial=0) <= 1
    # Normalising turns a rectangle into a parallelogram, which is all that remains to test.
    errors[is_unknown_size] = np.linalg.norm(centre_offsets[is_unknown_size], axis=1)
    tolerances = np.maximum(_RECTANGLE_TOLERANCE * diagonals[:, 0], 1.5 * ~is_unknown_size)
    is_rotated = (np.abs(corners[:, 1] - corners[:, 0]) > 1e-9).all(axis=1)
    is_rectangle[is_rectangle] = is_rotated & (errors <= tolerances)
    return is_rectangle


def fit_rectangles(corners: Floats, visible_parts: Ragged) -> Floats:
    """Shrink rotated rectangles until their bounding boxes are valid YOLO boxes.

    Args:
        corners: (N, 4, 2) normalised corners.
        visible_parts: The N non-empty results of `clip_rings`.

    Returns:
        (N, 4, 2) corners with the same edge directions. A rectangle is cut to its visible part
        along its own axes, and then moved and scaled if its centre or size is still invalid.
    """
    origins = corners[:, :1]
    axes = corners[:, [1, 3]] - origins
    ring = compute_segment_indices(visible_parts.lengths // 2)[0]
    offsets = visible_parts.items.reshape(-1, 1, 2) - origins[ring]
    local_points = (offsets @ np.linalg.pinv(axes)[ring])[:, 0]
    starts = visible_parts.offsets[:-1] // 2
    bounds = np.hstack(
        [np.minimum.reduceat(local_points, starts), np.maximum.reduceat(local_points, starts)]
    )
    corners = origins + bounds[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ axes
    centres = corners.mean(axis=1, keepdims=True)
    scales = np.ptp(corners, axis=1).max(axis=1).clip(1)[:, None, None]
    return np.asarray(centres.clip(0, 1) + (corners - centres) / scales)


def _index_successors(vertex_counts: Ints) -> tuple[Ints, Ints]:
    """Return each vertex's ring, and the index of the next vertex in that ring."""
    ring, rank = compute_segment_indices(vertex_counts)
    return ring, np.arange(len(ring)) - rank + (rank + 1) % vertex_counts[ring]
