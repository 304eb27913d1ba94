"""Encodes figures, curves and thumbnails for inline use in HTML."""

import base64
import io
from typing import NamedTuple

import numpy as np

from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.io.image_decoding import DECODE_ERRORS
from datasets_toolkit.report.painting import Painter
from datasets_toolkit.report.plots.canvas import FigureFactories

_MAX_THUMBNAILS = 12
_MAX_THUMBNAIL_LABELS = 25
"""With more boxes, labels would hide the thumbnail, so only the enlargement has them."""
_THUMBNAIL_SIZE_PIXELS, _ENLARGED_SIZE_PIXELS = 420, 1000


class EmbeddedImage(NamedTuple):
    """The attributes of an `<img>` element. `width` and `height` are in CSS pixels."""

    data_url: str
    alt_text: str
    width: int
    height: int


def embed_figures(factories: FigureFactories, *names: str) -> list[EmbeddedImage]:
    """Plot the figures `names` as SVG, skipping those that `factories` does not have."""
    images = []
    for figure in (factories[name]() for name in names if name in factories):
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
        width, height = (round(100 * inches) for inches in figure.get_size_inches())
        data_url = _encode_data_url("svg+xml", buffer)
        images.append(EmbeddedImage(data_url, figure.get_suptitle(), width, height))
    return images


def format_svg_path(points: Ints) -> str:
    """Format (N, 2) `points` as SVG path data. Relative coordinates halve its length."""
    if not len(points):
        return ""
    deltas = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())).replace(" -", "-")
    return f"m{points[0, 0]} {points[0, 1]} {deltas or '0 0'}"


def embed_thumbnails(result: Diagnosis) -> list[tuple[EmbeddedImage, EmbeddedImage, list[int]]]:
    """Render the 12 worst images that have an image file.

    Returns:
        For each image, its thumbnail, its enlargement, and its TP, FP and FN counts. Both sizes
        are rendered, since a downscaled enlargement would have illegible labels.
    """
    images, image_indices = result.truth.images, result.worst_images
    thumbnails = []
    for index in image_indices[images.has_image_file[image_indices]][:_MAX_THUMBNAILS].tolist():
        counts = [int(column[index]) for column in result.by_image]
        has_labels = sum(counts) <= _MAX_THUMBNAIL_LABELS
        thumbnail_painter = Painter(result.truth, result, has_labels, _THUMBNAIL_SIZE_PIXELS)
        enlargement_painter = Painter(result.truth, result, size=_ENLARGED_SIZE_PIXELS)
        try:
            thumbnail = _embed_painting(thumbnail_painter, index, quality=85, subsampling=0)
            enlargement = _embed_painting(enlargement_painter, index, quality=70)
        except DECODE_ERRORS:  # The Problems section reports the file.
            continue
        thumbnails.append((thumbnail, enlargement, counts))
    return thumbnails


def _embed_painting(painter: Painter, image_index: int, **jpeg_options: int) -> EmbeddedImage:
    image = painter.paint(image_index)
    image.save(buffer := io.BytesIO(), "JPEG", **jpeg_options)
    image_name = painter.truth.images.get_display_name(image_index)
    return EmbeddedImage(_encode_data_url("jpeg", buffer), image_name, *image.size)


def _encode_data_url(media_subtype: str, buffer: io.BytesIO) -> str:
    return f"data:image/{media_subtype};base64,{base64.b64encode(buffer.getvalue()).decode()}"
