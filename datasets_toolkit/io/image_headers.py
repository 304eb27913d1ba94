"""Reads the sizes of image files without decoding their pixels."""

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

import numpy as np
lazy from PIL import Image, TiffImagePlugin

from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.io.header_kernels import fill_headers
from datasets_toolkit.parallel import map_ordered
lazy from datasets_toolkit.io.image_decoding import DECODE_ERRORS, ignore_pillow_warnings

_EXIF_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT = 0x0112, 0x0100, 0x0101
_FILES_PER_SHARD = 256
_METADATA_ERRORS = (LookupError, TypeError, struct.error)
"""What Pillow also raises for malformed EXIF data or TIFF tags."""


class Headers(NamedTuple):
    """The headers of N image files. All values are 0 for a file that is absent or unreadable.

    Attributes:
        width: (N,) int64 width in pixels, as stored.
        height: (N,) int64 height in pixels, as stored.
        orientation: (N,) int64 EXIF orientation, 1 to 8.
    """

    width: Ints
    height: Ints
    orientation: Ints

    def get_oriented_size(self) -> tuple[Ints, Ints]:
        """Return the width and height after EXIF rotation."""
        is_transposed = (self.orientation >= 5) & (self.orientation <= 8)
        return (
            np.where(is_transposed, self.height, self.width),
            np.where(is_transposed, self.width, self.height),
        )


def read_headers(paths: Sequence[str | None]) -> Headers:
    """Read the header of each file of `paths` that is not None."""
    shards = list(batched(paths, _FILES_PER_SHARD, strict=False)) or [()]
    table = np.concatenate(map_ordered(_read_shard, shards, label="Reading image sizes"))
    return Headers(*table.T)


def _read_shard(paths: Sequence[str | None]) -> Ints:
    """Return the (N, 3) width, height and orientation."""
    table = np.zeros((len(paths), 3), np.int64)
    fill_headers([os.fsencode(path or "") for path in paths], table)
    for row in np.flatnonzero(table[:, 2] == 0).tolist():
        table[row] = _read_with_pillow(path) if (path := paths[row]) else 0
    return table


def _read_with_pillow(path: str) -> tuple[int, int, int]:
    with ignore_pillow_warnings(), suppress(*_METADATA_ERRORS, *DECODE_ERRORS):
        try:
            return _read_open_image(Image.open(path))
        except Image.DecompressionBombError:
            return _read_large_image(path)
    return 0, 0, 0


def _read_open_image(image: Image.Image) -> tuple[int, int, int]:
    with image:
        orientation = 1
        with suppress(*_METADATA_ERRORS, *DECODE_ERRORS):
            # PNG's own getexif decodes all pixels to look for a late EXIF chunk.
            orientation = Image.Image.getexif(image).get(_EXIF_ORIENTATION, 1)
        tags = getattr(image, "tag_v2", {})  # Pillow has already rotated a TIFF's size.
        size = tags.get(_TIFF_WIDTH, image.width), tags.get(_TIFF_HEIGHT, image.height)
        return *size, orientation if isinstance(orientation, int) else 1


def _read_large_image(path: str) -> tuple[int, int, int]:
    """Pillow's pixel limit protects decoding. It is global, so one thread cannot lift it."""
    with open(path, "rb") as file:
        signature = file.read(16)
        if signature.startswith((b"II", b"MM")):  # The TIFF plugin applies the limit itself.
            is_big_tiff = b"+" in signature[2:4]
            tags = TiffImagePlugin.ImageFileDirectory_v2(signature[: 16 if is_big_tiff else 8])
            file.seek(tags.next)
            tags.load(file)
            return tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT], int(tags.get(_EXIF_ORIENTATION, 1))
        file.seek(0)
        for open_image, accepts_signature in list(Image.OPEN.values()):
            if accepts_signature is not None and accepts_signature(signature) is True:
                return _read_open_image(open_image(file, path))
    return 0, 0, 0
