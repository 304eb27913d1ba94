"""Runs the steps of an evaluation in order."""

import math
from dataclasses import replace

import numpy as np

from datasets_toolkit.evaluation.exclusions import report_exclusions
from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.inputs import align_inputs
from datasets_toolkit.evaluation.matching import Matches, match_detections
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.schema import Dataset, Detections
from datasets_toolkit.schema.geometries import GEOMETRIES, Task
from datasets_toolkit.schema.scaling import require_pixels
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

_ROWS_PER_CHUNK = 100_000


def run_pipeline(
    truth: Dataset,
    detections: Detections,
    protocol: Protocol,
    task: Task = "bbox",
    blacklist: ImageCategoryPairs | None = None,
) -> Evaluation:
    """Compute a protocol's AP and AR metrics.

    Args:
        truth: The ground-truth dataset.
        detections: Detections whose image and category indices are those of `truth`.
        protocol: The evaluation rules.
        task: The geometry to evaluate.
        blacklist: The (image, category) pairs whose objects and detections are excluded.

    Returns:
        The evaluation, with its inputs and a problem for each rule that excluded something.

    Raises:
        DataError: If a mask or a set of keypoints is missing or invalid.
        UsageError: If the task or protocol requires pixel coordinates and an image's size is
            unknown, or if the number of sigmas is not the number of keypoints.
    """
    problems, geometry = [], GEOMETRIES[task]
    if not geometry.is_box:
        require_pixels(truth, f"Evaluating {geometry.name}")
    elif protocol.eases_small_objects:
        require_pixels(truth, "ImageNet's IoU threshold for small objects")
    elif len(protocol.area_ranges) > 1 and _has_normalised_objects(truth):
        # IoU does not depend on the image's size, but an object's area range does.
        all_sizes, *size_ranges = protocol.area_ranges
        empty_ranges = (size._replace(low=math.inf, high=math.inf) for size in size_ranges)
        protocol = replace(protocol, area_ranges=(all_sizes, *empty_ranges))
        problems.append(catalogue.NO_METRICS_BY_SIZE.report())
    inputs = align_inputs(truth, detections, protocol, task, blacklist)
    matches = match_detections(inputs)
    detection_counts = _count_detections_by_class(detections, matches)
    result = Evaluation.from_matches(matches, task, detections.categories, detection_counts)
    return replace(result, inputs=inputs, problems=(*problems, *report_exclusions(inputs, matches)))


def _has_normalised_objects(truth: Dataset) -> bool:
    normalised = truth.images.normalised
    return normalised is not None and bool(normalised[truth.objects.image].any())


def _count_detections_by_class(detections: Detections, matches: Matches) -> Ints:
    """Return (K,) counts that include the excluded detections."""
    counts = np.diff(matches.offsets)
    if len(matches.row) < len(detections):
        # Chunks bound the memory of the int64 copy that `bincount` makes.
        chunks = np.array_split(detections.category, len(detections) // _ROWS_PER_CHUNK + 1)
        counts = np.sum([np.bincount(chunk, minlength=len(counts)) for chunk in chunks], axis=0)
    return counts
