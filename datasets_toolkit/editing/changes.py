"""Records what an edit changed, as problems of the edited dataset."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from datasets_toolkit.schema import Dataset, Location, Problem, group_problems

MAX_EXAMPLES = 20
"""The number of locations kept for a change that may affect most images or objects."""


def make_locations(details: Iterable[str]) -> list[Location]:
    """Return a location without a file for each string in `details`."""
    return [Location(detail=detail) for detail in details]


def with_problems(dataset: Dataset, problems: Iterable[Problem]) -> Dataset:
    """Return `dataset` with `problems` added to its own, and grouped."""
    return replace(dataset, problems=group_problems([*dataset.problems, *problems]))


def with_source_locations(dataset: Dataset) -> Dataset:
    """Return `dataset` with explicit source files and record numbers, which survive reindexing."""
    images, objects = dataset.images, dataset.objects
    if images.source_file is None and dataset.source is not None:
        images = images.with_columns(source_file=np.full(len(images), dataset.source, object))
    return replace(dataset, images=images, objects=objects.with_record_numbers())
