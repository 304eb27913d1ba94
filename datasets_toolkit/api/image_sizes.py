"""Decides by which image size normalised detections are scaled to the ground truth's pixels."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.formats.registry import WRITTEN_FORMATS, get_format
from datasets_toolkit.io.image_resolution import compare_image_sizes, has_box_outside
from datasets_toolkit.schema import Dataset, Problem
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_MIN_OUTSIDE_FRACTION = 0.25
"""If this fraction of the mismatched images has a box outside its file, the files were resized."""


def with_detector_sizes(truth: Dataset) -> tuple[Dataset, list[Problem]]:
    """Replace each declared size that differs from its image file's, which the detector saw.

    The declared sizes stay if the ground truth's coordinates refer to them: if its format is
    normalised too, or if its boxes do not fit the image files.

    Returns:
        The ground truth to scale normalised detections by, and a warning for the differences.
    """
    if truth.images.picture is None or _has_normalised_format(truth):
        return truth, []
    file_width, file_height, problems, _ = compare_image_sizes(truth)
    if not (differs := file_width > 0).any():
        return truth, problems
    images = truth.images
    width = np.where(differs, file_width, images.width)
    height = np.where(differs, file_height, images.height)
    is_outside = has_box_outside(truth, width, height)
    is_outside &= ~has_box_outside(truth, images.width, images.height)
    template = catalogue.DETECTIONS_SCALED_BY_DECLARED_SIZE
    if is_outside.sum() < _MIN_OUTSIDE_FRACTION * differs.sum():
        template = catalogue.DETECTIONS_SCALED_BY_FILE_SIZE
        truth = replace(truth, images=images.with_columns(width=width, height=height))
    mismatch, *other_problems = problems
    return truth, [
        *template.report_locations(mismatch.places, count=mismatch.count),
        *other_problems,
    ]


def _has_normalised_format(truth: Dataset) -> bool:
    if truth.format is None or truth.format not in WRITTEN_FORMATS:
        return False
    writer = get_format(truth.format, WRITTEN_FORMATS).writer
    return writer is not None and writer.normalises_coordinates
