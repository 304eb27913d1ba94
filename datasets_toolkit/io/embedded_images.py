"""Decodes the base64 images that label files embed, and extracts them to files."""

import base64
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from os.path import splitext
from pathlib import Path
from typing import Any

import numpy as np
lazy from PIL import Image

from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.outlines import ShapeError
from datasets_toolkit.schema import Dataset
lazy from datasets_toolkit.io.image_decoding import ignore_pillow_warnings
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue


@contextmanager
def open_embedded_image(text: Any, formats: list[str] | None = None) -> Iterator[Image.Image]:
    """Open base64 `text` in one of Pillow's `formats`; raise `ShapeError` if decoding fails."""
    try:
        data = io.BytesIO(base64.b64decode(text))
        with ignore_pillow_warnings(), Image.open(data, formats=formats) as image:
            yield image
    except ShapeError:
        raise
    except Image.DecompressionBombError:
        raise ShapeError(catalogue.EMBEDDED_IMAGE_TOO_LARGE) from None
    except OSError, ValueError, TypeError, SyntaxError:
        raise ShapeError(catalogue.INVALID_EMBEDDED_IMAGE) from None


def extract_embedded_images(
    dataset: Dataset, field_by_format: Mapping[str, str], directory: Path, kept_key: str | None
) -> Dataset:
    """Write each embedded image to a file, for the images that have no image file.

    Args:
        dataset: The dataset to write.
        field_by_format: For each format's key in `images.extra`, the field with the base64 image.
        directory: Where to write the files. It is created if any is written.
        kept_key: The output's `StoredFields.extra_key`. An extracted image is removed from `extra`
            unless the output stores it.

    Returns:
        The dataset with those files in `images.picture`. An undecodable image gets none.
    """
    images = dataset.images
    if images.extra is None or not field_by_format:
        return dataset
    paths = np.full(len(images), None) if images.picture is None else images.picture.copy()
    extra = images.extra.copy()
    for row in np.flatnonzero(~images.has_image_file).tolist():
        for key, field in field_by_format.items():
            fields = get_format_extra(extra, row, key)
            if text := fields.pop(field, None):
                with suppress(ShapeError):
                    path = directory / f"{row}{_choose_extension(text, images.file_name[row])}"
                    directory.mkdir(exist_ok=True)
                    path.write_bytes(base64.b64decode(text))
                    paths[row] = str(path)
                    if kept_key not in ("*", key):
                        extra[row] = {**extra[row], key: fields}
    return replace(dataset, images=images.with_columns(picture=paths, extra=extra))


def _choose_extension(text: Any, file_name: str) -> str:
    """Return the extension of `file_name` if it fits the data, which a tool may have re-encoded."""
    with open_embedded_image(text, ["JPEG", "PNG"]) as image:
        image_format = "PNG" if image.format == "PNG" else "JPEG"
    extension = splitext(file_name)[1]
    if Image.registered_extensions().get(extension.lower()) == image_format:
        return extension
    return ".png" if image_format == "PNG" else ".jpg"
