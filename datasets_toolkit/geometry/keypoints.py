"""Keypoint constants and extents. An object's keypoints are `x, y, visibility` triples."""

import numpy as np

from datasets_toolkit.geometry import keypoint_kernels
from datasets_toolkit.geometry.arrays import Floats, Ints
from datasets_toolkit.parallel import map_ordered

_ROWS_PER_THREAD = 1 << 14

# The two divisions reproduce pycocotools' values bit for bit.
COCO_SIGMAS: Floats = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10
)
"""(17,) float64 OKS standard deviations of COCO's person keypoints, relative to object scale."""


def compute_extents(items: Floats, offsets: Ints, stride: int = 3) -> Floats:
    """Compute the bounding box of each row's points, whether visible or not.

    Args:
        items: (M,) float64 values of all points.
        offsets: (N + 1,) int64. Row i is `items[offsets[i]:offsets[i + 1]]`.
        stride: The number of values per point, of which the first two are x and y.

    Returns:
        (N, 4) float64 `x, y, w, h` in the unit of `items`. NaN for a row without points.

    Raises:
        ValueError: If an offset is outside `items`.

    Examples:
        >>> compute_extents(np.array([1.0, 2, 2, 4, 8, 0]), np.array([0, 6])).tolist()
        [[1.0, 2.0, 3.0, 6.0]]
    """
    if len(offsets) and (offsets.min() < 0 or offsets.max() > len(items)):
        raise ValueError(f"offsets are outside the range 0 to len(items), {len(items)}")
    boxes = np.full((len(offsets) - 1, 4), np.nan)
    items, offsets = np.ascontiguousarray(items, np.float64), np.ascontiguousarray(offsets)

    def fill_batch(start: int) -> None:
        stop = start + _ROWS_PER_THREAD
        keypoint_kernels.fill_extents(
            items, offsets[start : stop + 1], max(stride, 2), boxes[start:stop]
        )

    map_ordered(fill_batch, range(0, len(boxes), _ROWS_PER_THREAD))
    return boxes
