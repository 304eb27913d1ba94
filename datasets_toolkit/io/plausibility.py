"""Refuses a source that parses, but whose records cannot mean what its format says."""

import numpy as np

from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.schema import make_object_column
from datasets_toolkit.schema.names import get_base_name
from datasets_toolkit.schema.splits import get_split_role
lazy from datasets_toolkit.schema.catalogue import reading as catalogue

_MAX_NORMALISED_BOX = np.array([1.05, 1.05, 2.05, 2.05])
"""Normalised boxes often exceed the image slightly, and an inclusive corner adds 1 to a size."""
_MAX_TINY_IMAGE_SIZE = 2


def reject_normalised_boxes(batch: RecordBatch) -> None:
    """Raise `DataError` if every box in pixels lies within the first pixels of a larger image."""
    images, objects = batch.images, batch.objects
    boxes = objects.box
    if images.normalised is not None or not len(boxes):
        return
    # Testing the first box avoids a pass over those of an ordinary source.
    if any((np.abs(rows) > _MAX_NORMALISED_BOX).any() for rows in (boxes[:1], boxes)):
        return
    sizes = np.maximum(images.width, images.height)[objects.image]
    if (boxes % 1).any() and not ((sizes > 0) & (sizes <= _MAX_TINY_IMAGE_SIZE)).any():
        raise catalogue.NORMALISED_BOXES.make_error(batch.locate_object(0, str(boxes[0].tolist())))


def reject_predictions_among_labels(batch: RecordBatch) -> None:
    """Raise `UsageError` if most images with scored objects also have unscored ones elsewhere."""
    images, objects = batch.images, batch.objects
    if objects.score is None or not (is_unscored := np.isnan(objects.score)).any():
        return
    labelled_rows = np.unique(objects.image[is_unscored])
    scored_rows = np.setdiff1d(objects.image, labelled_rows).tolist()
    # Splits may have image names in common, so only a split's absence suggests a copy.
    is_in_split = np.zeros(len(images), bool)
    for name, rows in batch.splits.items():
        is_in_split[rows] |= get_split_role(name) is not None
    names = make_object_column(map(get_base_name, images.names))
    labelled_names = set(names[labelled_rows])
    copies = [row for row in scored_rows if names[row] in labelled_names and not is_in_split[row]]
    if 2 * len(copies) > len(scored_rows):
        raise catalogue.PREDICTIONS_AMONG_LABELS.make_error(batch.locate_image(copies[0]))
