"""The mask column, which stores each mask in the encoding of its source."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from datasets_toolkit.geometry import mask_packing_kernels
from datasets_toolkit.geometry.arrays import Bytes, Ints
from datasets_toolkit.geometry.mask_codes import NO_MASK, POLYGONS, RUN_COUNTS, RUN_TEXT
from datasets_toolkit.schema.columns import Ragged, Table

__all__ = ["NO_MASK", "POLYGONS", "RUN_COUNTS", "RUN_TEXT", "Masks", "Segmentation"]

Segmentation = list[list[float]] | dict[str, Any] | None
"""One mask in COCO JSON: polygons, or `{"size": [h, w], "counts": list or string}`."""


@dataclass(frozen=True, eq=False, repr=False)
class Masks(Table):
    """A column of N masks, each stored as polygons, uncompressed RLE or compressed RLE.

    Attributes:
        kind: (N,) uint8 encoding of each row: `NO_MASK`, `POLYGONS`, `RUN_COUNTS` or `RUN_TEXT`.
            It selects which of `polygons`, `counts` and `text` is not empty.
        polygons: Per row, a list of rings, each float64 `x, y, x, y, ...` in the unit of `box`.
        counts: Per row, int64 column-major run lengths in pixels, background first.
        text: Per row, the uint8 characters of COCO's compressed RLE string.
        size: (N, 2) int64 height and width of RLE masks in pixels; not used for other rows.

    Examples:
        >>> masks = Masks.from_segmentations([None, {"size": [2, 2], "counts": [1, 3]}])
        >>> masks.kind.tolist() == [NO_MASK, RUN_COUNTS]
        True
        >>> masks.get_segmentation(1)
        {'size': [2, 2], 'counts': [1, 3]}
    """

    kind: Bytes
    polygons: Ragged
    counts: Ragged
    text: Ragged
    size: Ints

    @staticmethod
    def from_segmentations(
        segmentations: Sequence[Segmentation],
    ) -> Masks:
        """Build the column from COCO `segmentation` values.

        Args:
            segmentations: One value per row. None or an empty list is a row without a mask.

        Returns:
            The masks. They are not validated; `measure_masks` reports their errors.
        """
        encodings = np.zeros(len(segmentations), np.uint8)
        sizes = np.zeros((len(segmentations), 2), np.int64)
        offsets = np.zeros((3, len(segmentations) + 1), np.int64)
        rings, counts, text = mask_packing_kernels.partition_by_encoding(
            segmentations, encodings, sizes, offsets
        )
        ring_column = Ragged(*mask_packing_kernels.flatten_rings(rings))
        return Masks(
            encodings,
            Ragged(ring_column, offsets[0]),
            Ragged(np.array(counts, np.int64), offsets[1]),
            Ragged(np.frombuffer(text, np.uint8), offsets[2]),
            sizes,
        )

    def to_segmentations(self) -> list[Segmentation]:
        """Return the COCO `segmentation` value of every row."""
        ring_offsets = self.polygons.items.offsets.tolist()
        coordinates = self.polygons.items.items.tolist()
        rings = [coordinates[start:stop] for start, stop in pairwise(ring_offsets)]
        return [
            rings[start:stop] or self.get_segmentation(row)
            for row, (start, stop) in enumerate(pairwise(self.polygons.offsets.tolist()))
        ]

    def get_segmentation(self, row: int) -> Segmentation:
        """Return the COCO `segmentation` value of one row, or None if it has no mask."""
        encoding = self.kind[row]
        if encoding == NO_MASK:
            return None
        if encoding == POLYGONS:
            return [ring.tolist() for ring in self.polygons[row]]
        is_compressed = encoding == RUN_TEXT
        counts = self.text[row].tobytes().decode() if is_compressed else self.counts[row].tolist()
        return {"size": self.size[row].tolist(), "counts": counts}
