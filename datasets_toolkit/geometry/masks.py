"""Converts one mask between a bitmap, run-length encoding (RLE) and COCO's compressed RLE."""

import numpy as np
lazy from numpy.typing import ArrayLike

from datasets_toolkit.geometry import mask_packing_kernels
from datasets_toolkit.geometry.arrays import Ints

_MAX_CHARACTERS_PER_RUN = 13  # 64 bits at 5 bits per character.


def encode_bitmap(bitmap: ArrayLike) -> Ints:
    """Run-length encode a bitmap.

    Args:
        bitmap: An (H, W) array in which every non-zero value is foreground.

    Returns:
        (R,) int64 column-major run lengths in pixels, background first.

    Raises:
        ValueError: If `bitmap` is not two-dimensional.

    Examples:
        >>> encode_bitmap([[0, 1], [1, 1]]).tolist()
        [1, 3]
    """
    pixels = np.asarray(bitmap, dtype=bool)
    if pixels.ndim != 2:
        raise ValueError(f"a mask must have shape (H, W), got {pixels.shape}")
    # Transposing dominates the time, so only the range of columns with foreground is transposed.
    columns = np.flatnonzero(pixels.any(axis=0))
    start, stop = (columns[0], columns[-1] + 1) if len(columns) else (0, 0)
    is_edge = np.diff(pixels[:, start:stop].ravel("F"), prepend=False, append=False)
    return convert_edges_to_runs(np.flatnonzero(is_edge) + start * len(pixels), pixels.size)


def convert_edges_to_runs(edges: Ints, pixel_count: int) -> Ints:
    """Convert a mask's edges to run lengths.

    Args:
        edges: (E,) int64 ascending column-major pixel offsets at which the foreground alternately
            starts and stops.
        pixel_count: The mask's height * width.

    Returns:
        (R,) int64 run lengths in pixels, background first, without a trailing empty run.
    """
    runs = np.diff(edges, prepend=0, append=pixel_count)
    return runs[:-1] if len(edges) and runs[-1] == 0 else runs


def compress_runs(runs: ArrayLike) -> bytes:
    """Encode (R,) integer run lengths as COCO's compressed RLE string.

    Examples:
        >>> compress_runs([5, 40, 3, 2, 1, 49])
        b'5X13jNN_1'
    """
    counts = np.ascontiguousarray(runs, dtype=np.int64)
    buffer = np.empty(_MAX_CHARACTERS_PER_RUN * len(counts), np.uint8)
    return buffer[: mask_packing_kernels.fill_text(counts, buffer)].tobytes()
