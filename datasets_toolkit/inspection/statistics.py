"""Computes the counts and distributions of a dataset and of each of its splits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import nan
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Ints, Rows
from datasets_toolkit.inspection.distribution import Distribution
from datasets_toolkit.inspection.measures import (
    SIZE_NAMES,
    ImageIndex,
    Measurement,
    classify_sizes,
    find_distinct_pairs,
    has_declared_area,
    list_keypoint_visibilities,
    measure_dataset,
)
from datasets_toolkit.parallel import MIN_ROWS_FOR_THREADS, map_ordered
from datasets_toolkit.schema import Dataset, Problem
from datasets_toolkit.schema.flatten import HtmlTablesMixin
from datasets_toolkit.schema.tables import FLAGS


class ClassCounts(NamedTuple):
    """The counts of one class or supercategory.

    An object's area is the declared one, or else its box's. An object in normalised coordinates
    is not counted in `small`, `medium` or `large`.

    Attributes:
        id: The class's id, or None for a supercategory or in a format without ids.
        name: The name of the class or supercategory.
        supercategory: The class's supercategory, if it has one.
        objects: The number of objects.
        images: The number of images that have at least one of them.
        difficult: The number of objects with the flag `difficult`.
        crowd: The number of objects with the flag `crowd`.
        small: The number of objects with an area below 32² pixels.
        medium: The number of objects with an area of at least 32² and below 96² pixels.
        large: The number of objects with an area of at least 96² pixels.

    Examples:
        >>> counts = dtk.stats("fixtures/example/VOC2007").categories[0]
        >>> counts.name, counts.small + counts.medium + counts.large == counts.objects
        ('circle', True)
    """

    id: int | str | None
    name: str
    supercategory: str | None
    objects: int
    images: int
    difficult: int
    crowd: int
    small: int
    medium: int
    large: int


class KeypointCounts(NamedTuple):
    """The counts of one keypoint of one class.

    Attributes:
        category: The class's name.
        name: The keypoint's name, or "point N", from 1, if the class does not name it.
        labelled: The number of objects in which its visibility is 1 or 2.
        visible: The number of objects in which its visibility is 2.

    Examples:
        >>> counts = KeypointCounts("person", "nose", labelled=10, visible=7)
        >>> counts.labelled - counts.visible  # Labelled but occluded
        3
    """

    category: str
    name: str
    labelled: int
    visible: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Statistics(HtmlTablesMixin):
    """The counts and distributions of a dataset or of one split, as `dtk.stats` returns them.

    Attributes:
        name: The dataset's path, or the split's name.
        images: The number of images.
        empty_images: The number of images without objects.
        objects: The number of objects.
        objects_per_image: The mean over all images, including empty ones.
        ordinary_objects_per_image: The same mean without difficult, crowd and group-of objects.
        flags: The number of objects with each flag that the source declares.
        sizes: The numbers of "small", "medium" and "large" objects, as in `ClassCounts`.
        stated_areas: The number of objects with a declared `area`, which determines their size
            in place of the box's area.
        image_labels: The number of image-level labels.
        categories: The counts of each class, in the dataset's order.
        supercategories: The counts of each supercategory.
        keypoints: The counts of each keypoint of each class.
        distributions: The distribution of each measured quantity by name, such as "box_width".
        splits: The statistics of each split. It is empty if every split has all the images.
        problems: The problems found when the dataset was loaded. It is empty for a split.

    Examples:
        >>> dataset = dtk.load("fixtures/example/VOC2007")
        >>> statistics = dtk.stats(dataset)
        >>> statistics.objects_per_image == len(dataset.objects) / len(dataset.images)
        True
        >>> [counts.name for counts in statistics.categories]
        ['circle', 'square', 'triangle']
    """

    name: str
    images: int
    empty_images: int
    objects: int
    objects_per_image: float
    ordinary_objects_per_image: float
    flags: Mapping[str, int]
    sizes: Mapping[str, int]
    stated_areas: int
    image_labels: int
    categories: Sequence[ClassCounts]
    supercategories: Sequence[ClassCounts]
    keypoints: Sequence[KeypointCounts]
    distributions: Mapping[str, Distribution]
    splits: Mapping[str, Statistics] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()

    @property
    def size_shares(self) -> dict[str, float]:
        """`sizes` as fractions of the objects that have a size in pixels, or NaN if none has.

        Examples:
            >>> shares = dtk.stats("fixtures/example/VOC2007").size_shares
            >>> list(shares), round(sum(shares.values()), 6)
            (['small', 'medium', 'large'], 1.0)
        """
        total = sum(self.sizes.values())
        return {size: count / total if total else nan for size, count in self.sizes.items()}

    def to_dict(self) -> dict[str, Any]:
        """Convert the statistics to the structure of `dtk stats --json`.

        Returns:
            `size_shares` and every attribute except `problems`, as dicts, lists and NumPy arrays.

        Examples:
            >>> statistics = dtk.stats("fixtures/example/VOC2007")
            >>> document = statistics.to_dict()
            >>> document["images"] == statistics.images, document["categories"][0]["name"]
            (True, 'circle')
        """
        document = {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}
        del document["problems"]
        for key in ("categories", "supercategories", "keypoints"):
            document[key] = [counts._asdict() for counts in document[key]]
        return document | {
            "size_shares": self.size_shares,
            "distributions": {
                name: dict(vars(distribution)) for name, distribution in self.distributions.items()
            },
            "splits": {name: statistics.to_dict() for name, statistics in self.splits.items()},
        }

    def __repr__(self) -> str:
        return (
            f"<Statistics: {self.images:,} images, {self.objects:,} objects, "
            f"{self.objects_per_image:.2f} per image, {len(self.categories):,} categories>"
        )


def compute_statistics(dataset: Dataset) -> Statistics:
    """Return the statistics of `dataset`, with those of its splits and with its problems."""
    measurements = measure_dataset(dataset)
    statistics = _summarise_dataset(dataset.source or "dataset", dataset, measurements)
    splits = {}
    if any(len(rows) != statistics.images for rows in dataset.splits.values()):
        splits = dict(_summarise_splits(dataset, measurements))
    return replace(statistics, splits=splits, problems=dataset.problems)


def combine_statistics(results: Sequence[Statistics]) -> dict[str, Any]:
    """Build the JSON document of several datasets.

    Args:
        results: The statistics of each dataset.

    Returns:
        Their totals, with classes merged by name, and each one's document under "datasets".
    """
    objects_by_class: Counter[str] = Counter()
    images_by_class: Counter[str] = Counter()
    for statistics in results:
        for counts in statistics.categories:
            objects_by_class[counts.name] += counts.objects
            images_by_class[counts.name] += counts.images
    image_count = sum(statistics.images for statistics in results)
    object_count = objects_by_class.total()
    return {
        "images": image_count,
        "objects": object_count,
        "objects_per_image": object_count / image_count if image_count else nan,
        "categories": [
            {"id": None, "name": name, "objects": count, "images": images_by_class[name]}
            for name, count in objects_by_class.items()
        ],
        "datasets": [statistics.to_dict() for statistics in results],
    }


def _summarise_splits(
    dataset: Dataset, measurements: Mapping[str, Measurement]
) -> Iterator[tuple[str, Statistics]]:
    """Yield each split's name and statistics, without a pass over the whole dataset for each."""
    # Masks are already measured, and would dominate the cost of copying a split.
    objects, labels = dataset.objects.with_columns(mask=None), dataset.labels
    # Many measurements share one column of image indices.
    columns = [objects.image, *(measurement.image_indices for measurement in measurements.values())]
    columns += [] if labels is None else [labels.image]
    indices = {
        key: ImageIndex(column, len(dataset.images))
        for key, column in {id(column): column for column in columns}.items()
    }
    for name, split_rows in dataset.splits.items():
        image_rows = np.unique(split_rows)
        rows = {key: index.find_rows(image_rows) for key, index in indices.items()}
        split_measurements = {
            quantity: Measurement(values[rows[id(column)]], column[rows[id(column)]])
            for quantity, (values, column) in measurements.items()
        }
        # The image indices still refer to the whole dataset, and are only compared to each other.
        split_dataset = Dataset(
            images=dataset.images.take(image_rows),
            categories=dataset.categories,
            objects=objects.take(rows[id(objects.image)]),
            labels=None if labels is None else labels.take(rows[id(labels.image)]),
        )
        yield name, _summarise_dataset(name, split_dataset, split_measurements)


def _summarise_dataset(
    name: str, dataset: Dataset, measurements: Mapping[str, Measurement]
) -> Statistics:
    objects, categories = dataset.objects, dataset.categories
    samples = [measurement.values for measurement in measurements.values()]
    is_small = max(map(len, samples)) < MIN_ROWS_FOR_THREADS
    summaries = map_ordered(Distribution.from_values, samples, holds_gil=is_small)
    distributions = dict(zip(measurements, summaries, strict=True))
    size_indices = classify_sizes(dataset, measurements["box_area"].values)
    class_ids, supercategories = (
        [None] * len(categories) if column is None else column.tolist()
        for column in (categories.id, categories.supercategory)
    )
    class_headers = list(zip(class_ids, categories.name.tolist(), supercategories, strict=True))
    class_counts = _count_by_class(dataset, size_indices, objects.category, class_headers)
    return Statistics(
        name=name,
        images=len(dataset.images),
        empty_images=distributions["objects_per_image"].count_between(0, 1),
        objects=len(objects),
        objects_per_image=distributions["objects_per_image"].mean,
        ordinary_objects_per_image=distributions["ordinary_objects_per_image"].mean,
        flags={
            flag: int(np.count_nonzero(objects.flag(flag)))
            for flag in FLAGS
            if getattr(objects, flag) is not None
        },
        sizes={size: sum(getattr(counts, size) for counts in class_counts) for size in SIZE_NAMES},
        stated_areas=int(np.count_nonzero(has_declared_area(dataset))),
        image_labels=0 if dataset.labels is None else len(dataset.labels),
        categories=class_counts,
        supercategories=_count_by_supercategory(dataset, size_indices, supercategories),
        keypoints=_count_keypoints(dataset),
        distributions=distributions,
    )


def _count_by_supercategory(
    dataset: Dataset, size_indices: Ints, supercategories: Sequence[Any]
) -> list[ClassCounts]:
    """Count as `_count_by_class` does, given each class's supercategory name or None."""
    distinct_names = dict.fromkeys(filter(None, supercategories))
    index_by_name = {name: index for index, name in enumerate(distinct_names)}
    indices_by_class = np.array(
        [index_by_name.get(name, len(index_by_name)) for name in supercategories], np.int32
    )
    headers = [(None, name, None) for name in distinct_names]
    supercategory_indices = indices_by_class[dataset.objects.category]
    return _count_by_class(dataset, size_indices, supercategory_indices, headers)


def _count_by_class(
    dataset: Dataset,
    size_indices: Ints,
    class_indices: Rows,
    headers: Sequence[tuple[Any, str, str | None]],
) -> list[ClassCounts]:
    """Return a `ClassCounts` for each header.

    Args:
        dataset: A dataset of N objects.
        size_indices: (N,) int64 result of `classify_sizes`.
        class_indices: (N,) int32 indices into `headers`, or `len(headers)` for no class.
        headers: The id, name and supercategory of each class.
    """
    if not headers:
        return []
    objects = dataset.objects
    # The extra row counts the objects without a class, and the extra column those without a size.
    row_count, column_count = len(headers) + 1, len(SIZE_NAMES) + 1
    size_counts = np.bincount(
        class_indices * column_count + size_indices, minlength=row_count * column_count
    ).reshape(row_count, column_count)
    image_counts, difficult_counts, crowd_counts = (
        np.bincount(indices, minlength=row_count)
        for indices in (
            find_distinct_pairs(objects.image, class_indices)[1],
            class_indices[objects.flag("difficult")],
            class_indices[objects.flag("crowd")],
        )
    )
    table = np.column_stack(
        [size_counts.sum(1), image_counts, difficult_counts, crowd_counts, size_counts[:, :-1]]
    )
    rows = table[:-1].tolist()
    return [ClassCounts(*header, *row) for header, row in zip(headers, rows, strict=True)]


def _count_keypoints(dataset: Dataset) -> list[KeypointCounts]:
    objects, categories = dataset.objects, dataset.categories
    if objects.keypoints is None:
        return []
    object_rows, keypoint_indices, visibilities = list_keypoint_visibilities(objects.keypoints)
    counts_by_class = np.zeros(len(categories), np.int64)
    np.maximum.at(counts_by_class, objects.category, objects.keypoints.lengths // 3)
    class_offsets = np.cumsum(counts_by_class) - counts_by_class
    result_indices = class_offsets[objects.category[object_rows]] + keypoint_indices
    labelled_counts, visible_counts = (
        np.bincount(result_indices[visibilities > level], minlength=counts_by_class.sum()).tolist()
        for level in (0, 1)
    )
    headers = []
    for class_index, count in enumerate(counts_by_class.tolist()):
        names = (None if categories.keypoints is None else categories.keypoints[class_index]) or []
        names = [*names, *(f"point {index + 1}" for index in range(len(names), count))]
        headers += [(categories.name[class_index], name) for name in names[:count]]
    return [
        KeypointCounts(*header, *counts)
        for header, *counts in zip(headers, labelled_counts, visible_counts, strict=True)
    ]
