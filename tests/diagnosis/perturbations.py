"""Convention mismatches and accuracy degradations, applied to `x y w h` boxes."""

import numpy as np


def convert_to_corners(box):
    return np.hstack([box[:, :2], box[:, :2] + box[:, 2:]])


def interpret_as_corners(box):
    return np.hstack([box[:, :2], box[:, 2:] - box[:, :2]])


def convert_to_centres(box):
    return np.hstack([box[:, :2] + box[:, 2:] / 2, box[:, 2:]])


def apply_letterbox(box, size, dimension):
    factor = dimension / size.max(axis=1, keepdims=True)
    return box * factor + np.hstack([(dimension - size * factor) / 2, 0 * size])


# By expected `det_fix` value: the mismatch, as a function of boxes and (width, height) sizes.
BOX_MISMATCHES = {
    "corners": lambda box, size: convert_to_corners(box),
    "sizes": lambda box, size: interpret_as_corners(box),
    "centres": lambda box, size: convert_to_centres(box),
    "top-left": lambda box, size: np.hstack([box[:, :2] - box[:, 2:] / 2, box[:, 2:]]),
    "sizes,centres": lambda box, size: interpret_as_corners(convert_to_centres(box)),
    "swapped": lambda box, size: box[:, [1, 0, 3, 2]],
    "normalised": lambda box, size: box / np.tile(size, 2),
    "normalised,centres": lambda box, size: convert_to_centres(box) / np.tile(size, 2),
    "swapped,normalised,corners": lambda box, size: convert_to_corners(box / np.tile(size, 2))[
        :, [1, 0, 3, 2]
    ],
    "pixels": lambda box, size: box * np.tile(size, 2),
    "scale=2": lambda box, size: box / 2,
    "scale=0.5": lambda box, size: box * 2,
    "resized=1000": lambda box, size: box * np.tile(1000 / size, 2),
    "resized=320x256": lambda box, size: box * np.tile([320, 256] / size, 2),
    "longest=1024": lambda box, size: box * 1024 / size.max(axis=1, keepdims=True),
    "shortest=800": lambda box, size: box * 800 / size.min(axis=1, keepdims=True),
    "letterbox=416": lambda box, size: apply_letterbox(box, size, 416),
    "corners,letterbox=640": lambda box, size: convert_to_corners(apply_letterbox(box, size, 640)),
}


def iter_degradations(detections, seed=0):
    """Yield `(label, replaced_columns)` for degradations that no `det_fix` value can undo."""
    rng, box, count = np.random.default_rng(seed), detections.box, len(detections)
    box_sizes = np.tile(box[:, 2:], 2)
    for noise_scale in (0.1, 0.2, 0.35, 1.0):
        yield (
            f"jitter {noise_scale}",
            {"box": box + rng.normal(0, noise_scale, box.shape) * box_sizes},
        )
    for factor in (0.5, 0.7, 1.5, 2.0):
        scaled_box = np.hstack([box[:, :2] - box[:, 2:] * (factor - 1) / 2, box[:, 2:] * factor])
        yield f"grown {factor}", {"box": scaled_box}
    yield "random scores", {"score": rng.random(count)}
    yield "reversed scores", {"score": -detections.score}
    yield "shuffled boxes", {"box": rng.permutation(box)}
    yield "shuffled images", {"image": rng.permutation(detections.image)}
    for fraction in (0.6, 1.0):
        shuffled_categories = np.where(
            rng.random(count) < fraction, rng.permutation(detections.category), detections.category
        )
        yield f"{fraction:.0%} of classes shuffled", {"category": shuffled_categories}
