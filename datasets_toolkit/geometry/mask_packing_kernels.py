"""Compiled packing of COCO segmentations into columns, and compression of run lengths."""

from typing import Any

import cython
import numpy as np

from datasets_toolkit.geometry import mask_codes

if not cython.compiled:
    from numpy.typing import NDArray

    Bytes = NDArray[np.uint8]
    OutBytes = NDArray[np.uint8]
    Ints = NDArray[np.int64]
    OutInts = NDArray[np.int64]
    OutIntMatrix = NDArray[np.int64]
    OutDoubles = NDArray[np.float64]
    Long = int
else:
    Bytes = cython.typedef(cython.const[cython.uchar][::1])
    OutBytes = cython.typedef(cython.uchar[::1])
    Ints = cython.typedef(cython.const[cython.longlong][::1])
    OutInts = cython.typedef(cython.longlong[::1])
    OutIntMatrix = cython.typedef(cython.longlong[:, ::1])
    OutDoubles = cython.typedef(cython.double[::1])
    Long = cython.typedef(cython.longlong)

POLYGONS = cython.declare(cython.uchar, mask_codes.POLYGONS)
RUN_COUNTS = cython.declare(cython.uchar, mask_codes.RUN_COUNTS)
RUN_TEXT = cython.declare(cython.uchar, mask_codes.RUN_TEXT)


def partition_by_encoding(
    segmentations: Any, encodings: OutBytes, sizes: OutIntMatrix, offsets: OutIntMatrix
) -> tuple[list[Any], list[int], bytes]:
    """Partition COCO segmentations into polygon rings, run lengths and compressed RLE text.

    Args:
        segmentations: A sequence of N COCO `segmentation` values or None.
        encodings: (N,) uint8 zeros, which receive each row's encoding from `mask_codes`.
        sizes: (N, 2) int64 zeros, which receive the height and width of RLE masks, in pixels.
        offsets: (3, N + 1) int64 zeros, which receive the row offsets into each of the results.

    Returns:
        All rings, all uncompressed run lengths, and all compressed RLE strings, concatenated.
    """
    rings: list[Any] = []
    counts: list[int] = []
    texts: list[bytes] = []
    character_count: Long = 0
    row: Long
    for row in range(encodings.shape[0]):
        segmentation = segmentations[row]
        if isinstance(segmentation, dict):
            sizes[row, 0], sizes[row, 1] = segmentation["size"]
            runs = segmentation["counts"]
            if isinstance(runs, str):
                runs = cython.cast(str, runs).encode()
            if isinstance(runs, bytes):
                encodings[row] = RUN_TEXT
                texts.append(runs)
                character_count += len(runs)
            else:
                encodings[row] = RUN_COUNTS
                counts.extend(runs)
        elif segmentation is not None and len(segmentation):
            encodings[row] = POLYGONS
            rings.extend(segmentation)
        offsets[0, row + 1] = len(rings)
        offsets[1, row + 1] = len(counts)
        offsets[2, row + 1] = character_count
    return rings, counts, b"".join(texts)


def flatten_rings(rings: list[Any]) -> tuple[Any, Any]:
    """Concatenate polygon rings.

    Args:
        rings: R sequences of numbers.

    Returns:
        The float64 array of all coordinates, and the (R + 1,) int64 offsets of the rings in it.
    """
    offsets = np.zeros(len(rings) + 1, np.int64)
    starts: OutInts = offsets
    ring_index: Long
    coordinate_index: Long
    for ring_index in range(len(rings)):
        starts[ring_index + 1] = starts[ring_index] + len(rings[ring_index])
    coordinates = np.empty(starts[len(rings)])
    out: OutDoubles = coordinates
    for ring_index in range(len(rings)):
        ring = rings[ring_index]
        for coordinate_index in range(starts[ring_index + 1] - starts[ring_index]):
            out[starts[ring_index] + coordinate_index] = ring[coordinate_index]
    return coordinates, offsets


def fill_text(counts: Ints, out: OutBytes) -> int:
    """Encode run lengths as COCO's compressed RLE string: delta coding, then a signed varint.

    From the fourth run on, the value is the difference from the run two before. Each character is
    48 plus five bits of the value, least significant first, plus 32 if another character follows.

    Args:
        counts: (R,) int64 run lengths.
        out: (13 * R,) uint8, which receives the characters.

    Returns:
        The number of characters written.
    """
    length: Long = 0
    index: Long
    with cython.nogil:
        for index in range(counts.shape[0]):
            remainder: Long = counts[index] - (counts[index - 2] if index > 2 else 0)
            while not -16 <= remainder < 16:
                out[length] = cython.cast(cython.uchar, 48 + 32 + (remainder & 31))
                length += 1
                remainder >>= 5
            out[length] = cython.cast(cython.uchar, 48 + (remainder & 31))
            length += 1
    return length
