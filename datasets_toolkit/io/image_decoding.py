"""Decodes image files to the RGB pixels that are drawn on or passed to a detector."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

import numpy as np
from PIL import Image

DECODE_ERRORS = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
"""What Pillow raises for a file that it cannot decode."""

_PILLOW_FILTER = ("ignore", None, Warning, re.compile(r"PIL\."), 0)


@contextmanager
def ignore_pillow_warnings() -> Iterator[None]:
    """Suppress Pillow's warnings about large images and malformed EXIF data.

    `warnings.catch_warnings` is not thread-safe, because it restores the whole filter list.
    Adding and removing one entry is.
    """
    filters = cast(list[object], warnings.filters)
    filters.insert(0, _PILLOW_FILTER)
    try:
        yield
    finally:
        with suppress(ValueError):  # The host program reset its filters meanwhile.
            filters.remove(_PILLOW_FILTER)


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Return 8-bit RGB. A 16-bit or float image is min-max scaled, and loses its EXIF data."""
    if image.mode.startswith(("I", "F")):  # Converting would clip at 255.
        levels = np.nan_to_num(np.asarray(image, np.float32))
        levels = (levels - levels.min()) * (255 / (np.ptp(levels) or 1))
        image = Image.fromarray(levels.astype(np.uint8))
    return image.convert("RGB")
