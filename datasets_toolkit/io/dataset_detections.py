"""Reads a format that holds whole datasets as detections."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.schema import Dataset, Objects, RawDetections
from datasets_toolkit.schema.scaling import require_pixels
lazy from datasets_toolkit.schema.catalogue import formats as catalogue


def with_default_score(objects: Objects, default_score: float | None) -> Objects:
    """Replace each missing or NaN score by `default_score`, unless that is None."""
    if default_score is None:
        return objects
    scores = np.full(len(objects), np.nan) if objects.score is None else objects.score
    return objects.with_columns(score=np.where(np.isnan(scores), default_score, scores))


def convert_to_detections(dataset: Dataset, default_score: float | None = None) -> RawDetections:
    """Return the dataset's objects as detections.

    Without `default_score`, an object that has no score is an error if other objects have one.
    """
    if default_score is not None:
        dataset = replace(dataset, objects=with_default_score(dataset.objects, default_score))
    objects, normalised = dataset.objects, dataset.images.normalised
    if normalised is not None and not normalised[objects.image].all():
        require_pixels(dataset, "Evaluation")
        dataset = replace(dataset, images=dataset.images.with_columns(normalised=None))
    if objects.score is not None and (is_unscored := np.isnan(objects.score)).any():
        errors = catalogue.MISSING_SCORE.report_rows(
            dataset.objects, is_unscored, dataset.locate_object
        )
        problems = (*dataset.problems, *errors)
        dataset = replace(dataset, objects=objects.take(~is_unscored), problems=problems)
    return RawDetections.from_dataset(dataset)
