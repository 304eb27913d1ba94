"""The public function `stats`."""

from dataclasses import replace
from typing import Unpack

from datasets_toolkit.api.loading import resolve_dataset
from datasets_toolkit.api.options import LoadOptions, accepts_options
from datasets_toolkit.inspection.statistics import Statistics, compute_statistics
from datasets_toolkit.io.interface import OptionalField
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset

_SHAPE_FIELDS: frozenset[OptionalField] = frozenset(("masks", "mask-sizes", "keypoints"))


@accepts_options
def stats(
    data: Dataset | PathLike, *, boxes_only: bool = False, **options: Unpack[LoadOptions]
) -> Statistics:
    """Count and measure the images, objects and classes of a dataset and of each split.

    Args:
        data: A dataset, or its path.
        boxes_only: Whether to skip masks and keypoints, which take most of the time to read in a
            COCO file.
        **options: The fields of `LoadOptions`.

    Returns:
        The counts and distributions, with those of each split in `splits`.

    Raises:
        DataError: If the path cannot be read, or a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        >>> statistics = dtk.stats("fixtures/example/VOC2007")
        >>> statistics.images, len(statistics.categories)
        (12, 3)
        >>> statistics.objects == sum(category.objects for category in statistics.categories)
        True
    """
    dataset = resolve_dataset(data, options, frozenset() if boxes_only else _SHAPE_FIELDS)
    if boxes_only:
        dataset = replace(dataset, objects=dataset.objects.with_columns(mask=None, keypoints=None))
    return compute_statistics(dataset)
