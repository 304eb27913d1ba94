"""Seeded masks in every encoding, and their conversion by pycocotools."""

import numpy as np
from pycocotools import mask as reference


def generate_polygons(rng, height, width):
    """Return 1 to 3 rings, which may self-intersect, repeat vertices or exceed the image."""
    rings = []
    for _ in range(rng.choice([1, 1, 2, 3])):
        radius = rng.choice([0.05, 0.3, 0.3, 0.7, 20]) * max(height, width)
        centre = rng.uniform(-0.2, 1.2, 2) * (width, height)
        points = centre + rng.uniform(-radius, radius, (rng.integers(3, 9), 2))
        if rng.random() < 0.2:
            points[1] = points[0]
        # Integers and tenths fall on rounding ties of pycocotools' 5x upsampled grid.
        rings.append(points.round(rng.choice([0, 1, 2, 9])).ravel().tolist())
    return rings


def generate_bitmap(rng, height, width):
    """Return a bitmap that is empty, full, one pixel, noise, or a rectangle with holes."""
    bitmap = np.zeros((height, width), np.uint8, order="F")
    top, left, style = rng.integers(height), rng.integers(width), rng.integers(8)
    if style == 1:
        bitmap[:] = 1
    elif style == 2:
        bitmap[top, left] = 1
    elif style == 3:
        bitmap[:] = rng.random((height, width)) < 0.5
    elif style > 3:
        bitmap[top : top + rng.integers(1, height + 1), left : left + width // 2 + 1] = 1
        bitmap[rng.random((height, width)) < 0.02] = 0
    return bitmap


def encode_compressed_rle(bitmap):
    encoded = reference.encode(np.asfortranarray(bitmap, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def encode_uncompressed_rle(bitmap):
    counts, current_value = [0], 0
    for pixel in bitmap.ravel("F").tolist():
        if pixel != current_value:
            counts.append(0)
            current_value = pixel
        counts[-1] += 1
    return {"size": list(bitmap.shape), "counts": counts}


def generate_segmentation(rng, height, width):
    encoding = rng.integers(3)
    if encoding == 0:
        return generate_polygons(rng, height, width)
    return (encode_compressed_rle if encoding == 1 else encode_uncompressed_rle)(
        generate_bitmap(rng, height, width)
    )


def convert_to_reference_rle(segmentation, height, width):
    if isinstance(segmentation, list):
        return reference.merge(reference.frPyObjects(segmentation, height, width))
    if isinstance(segmentation["counts"], list):
        return reference.frPyObjects(segmentation, height, width)
    return segmentation
