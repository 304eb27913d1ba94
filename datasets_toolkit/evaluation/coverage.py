"""Reports the classes and images that have objects but no detection."""

import numpy as np

from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.geometry.arrays import Bools, Rows
from datasets_toolkit.schema import Dataset, Detections, Location, Problem
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

_SAMPLED_DETECTIONS_PER_IMAGE = 4
_MAX_LOCATIONS = 20


def report_classes_without_detections(result: Evaluation) -> list[Problem]:
    """Return a notice of the classes whose AP is 0 for lack of detections, unless all lack them."""
    object_counts, detection_counts = result.by_class["objects"], result.by_class["detections"]
    is_missing = (object_counts > 0) & (detection_counts == 0)
    if not is_missing.any() or not detection_counts.any():
        return []
    return catalogue.CLASS_WITHOUT_DETECTIONS.report_rows(
        result.classes, is_missing, lambda row: Location(detail=result.classes.name[row])
    )


def report_images_without_detections(truth: Dataset, detections: Detections) -> list[Problem]:
    """Return a warning if there are detections, but none in most of the images with objects."""
    if not len(detections):
        return []
    is_missing = _mark_images(truth.objects.image, len(truth.images))
    image_count = int(is_missing.sum())
    # A sample of the detections usually covers enough images, which avoids a pass over all.
    sample_stride = max(1, len(detections) // (_SAMPLED_DETECTIONS_PER_IMAGE * len(is_missing)))
    for stride in (sample_stride, 1):
        is_missing &= ~_mark_images(detections.image[::stride], len(is_missing))
        if 2 * is_missing.sum() <= image_count:
            return []
    locations = map(truth.locate_image, np.flatnonzero(is_missing)[:_MAX_LOCATIONS].tolist())
    return catalogue.MOST_IMAGES_WITHOUT_DETECTIONS.report_locations(
        list(locations), count=int(is_missing.sum()), image_count=image_count
    )


def _mark_images(image_indices: Rows, image_count: int) -> Bools:
    is_marked = np.zeros(image_count, bool)
    is_marked[image_indices] = True
    return is_marked
