"""Determines the groups of images that must stay in one split."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_toolkit.editing.changes import MAX_EXAMPLES, make_locations
from datasets_toolkit.editing.clips import find_clips
from datasets_toolkit.geometry.arrays import Ints, Values
from datasets_toolkit.geometry.duplicates import find_first_occurrences, is_duplicate
from datasets_toolkit.schema import Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.names import get_base_name
from datasets_toolkit.schema.splits import is_split_directory
lazy from datasets_toolkit.schema.catalogue import editing as catalogue

GroupBy = str | re.Pattern[str] | Callable[[str], Hashable] | Sequence[Hashable] | NDArray[Any]

# Roboflow names each augmented variant of `a.jpg` as `a_jpg.rf.<hash>`.
_ROBOFLOW_PREFIX = re.compile(r"[^/]*\.rf\.(?=[0-9a-f]{32})")


class ImageGroups(NamedTuple):
    """The groups of N images.

    Attributes:
        indices: (N,) int64 group of each image, consecutive from 0.
        keys: (N,) object (str). Identifies each image's group, whichever other images exist.
        has_clips: Whether video clips were recognised, and not requested by `group_by`.
    """

    indices: Ints
    keys: Values
    has_clips: bool


def compile_pattern(pattern: str | re.Pattern[str], option: str) -> re.Pattern[str]:
    """Compile the regular expression that is the value of an option.

    Args:
        pattern: The option's value.
        option: The keyword argument's name, for the error message.

    Returns:
        The compiled pattern.

    Raises:
        UsageError: `pattern` has a syntax error.
    """
    try:
        return re.compile(pattern)
    except re.error as error:
        template = catalogue.INVALID_PATTERN
        raise template.make_error(option=option, pattern=pattern, error=error) from error


def assign_groups(
    dataset: Dataset, group_by: GroupBy | None, first_identical_rows: Ints
) -> tuple[ImageGroups, list[Problem]]:
    """Assign each image to a group.

    Identical image files, images of the same name and Roboflow's augmented variants of one image
    are always in one group.

    Args:
        dataset: The dataset to split.
        group_by: "folder" for the image's directory; a regular expression whose captures, or else
            whose match, in the image's name are the key; a function of the name; or a key for
            each image. An image whose key is None is not grouped by it. None groups the frames of
            each video clip, and "none" does not.
        first_identical_rows: (images,) int64 first row whose image file has the same bytes.

    Returns:
        The groups, and the problems found.

    Raises:
        UsageError: `group_by` is invalid, or gives no image a key.
    """
    images = dataset.images
    names = images.names.tolist()
    original_names = [
        match[0]
        if ".rf." in name and (match := _ROBOFLOW_PREFIX.match(get_base_name(name)))
        else name
        for name in names
    ]
    roots = _find_connected_components(
        first_identical_rows, find_first_occurrences([name or None for name in original_names])
    )

    def locate_duplicate(row: int) -> Location:
        return dataset.locate_image(row, f"with {images.get_display_name(roots[row])}")

    problems = catalogue.DUPLICATES_GROUPED.report_rows(
        images, is_duplicate(roots), locate_duplicate, max_locations=MAX_EXAMPLES
    )
    keys: Sequence[Hashable] = [None] * len(names)
    clip_sizes: Counter[Hashable] = Counter()
    if group_by is None:
        clip_sizes.update(filter(None, keys := find_clips(dataset)))
        problems += catalogue.FRAMES_GROUPED.report_locations(
            make_locations(f"{clip}: {size:,} frames" for clip, size in clip_sizes.items())
        )
    elif not (isinstance(group_by, str) and group_by == "none"):
        keys = _compute_group_keys(names, group_by)
        is_ungrouped = np.array([key is None for key in keys], bool)
        if is_ungrouped.all():
            raise catalogue.NO_IMAGES_GROUPED.make_error(example_name=names[0])
        problems += catalogue.UNGROUPED_IMAGE.report_rows(
            images,
            is_ungrouped,
            dataset.locate_image,
            max_locations=MAX_EXAMPLES,
            example_name=names[0],
        )
    roots = _find_connected_components(roots, find_first_occurrences(keys))
    # Formats differ in whether an image's name starts with its split, so a key omits that.
    omit_splits = cache(_omit_split_directories)
    stable_keys = []
    for row, (key, name) in enumerate(zip(keys, original_names, strict=True)):
        text = (name or images.get_display_name(row)) if key is None else f"{key}/"
        directory, _, base_name = text.rpartition("/")
        stable_keys.append(f"{omit_splits(directory)}/{base_name}")
    indices = np.unique(roots, return_inverse=True)[1]
    return ImageGroups(indices, make_object_column(stable_keys), bool(clip_sizes)), problems


def _omit_split_directories(directory: str) -> str:
    return "/".join(name for name in directory.split("/") if not is_split_directory(name))


def _compute_group_keys(names: list[str], group_by: GroupBy) -> list[Hashable]:
    if isinstance(group_by, str) and group_by == "folder":
        return [name.replace("\\", "/").rpartition("/")[0] for name in names]
    if isinstance(group_by, str | re.Pattern):
        matches = map(compile_pattern(group_by, "group_by").search, names)
        return [match and (match.groups() or match.group()) for match in matches]
    if callable(group_by):
        return list(map(group_by, names))
    if len(group_by) != len(names):
        template = catalogue.GROUP_COUNT_MISMATCH
        raise template.make_error(image_count=len(names), value_count=len(group_by))
    return list(group_by)


def _find_connected_components(first_roots: Ints, second_roots: Ints) -> Ints:
    """Combine two partitions of N rows, by vectorised union-find with pointer jumping.

    Args:
        first_roots: (N,) int64 lowest row in each row's set, in the first partition.
        second_roots: (N,) int64, the same in the second partition.

    Returns:
        The (N,) int64 lowest row in each row's connected component.
    """
    roots = first_roots.copy()
    while (is_disconnected := roots != roots[second_roots]).any():
        endpoints = roots[is_disconnected], roots[second_roots[is_disconnected]]
        np.minimum.at(roots, np.maximum(*endpoints), np.minimum(*endpoints))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots
