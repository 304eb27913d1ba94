"""Recognises directories that hold the numbered frames of one video clip."""

import re
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from datasets_toolkit.schema import Dataset
from datasets_toolkit.schema.splits import is_split_directory

_NUMBERED_NAME = re.compile(r"(?<![0-9])[0-9]{1,15}(?=[^0-9]*\Z)")
_VIDEO_WORD = re.compile(r"(?<![a-z])(frame|clip|vid(eo)?|seq(uence)?)(?![a-z])|\.(mp4|avi|mov)")
_GENERIC_DIRECTORY = re.compile(r"(jpeg)?(images?|imgs?|frames|data|rgb)_?\d?", re.IGNORECASE)
_MIN_FRAME_COUNT = 3
_MIN_NUMBERED_FRACTION = 0.9


def find_clips(dataset: Dataset) -> list[str | None]:
    """Return the directory of each image that is a frame of a clip, and None for any other.

    A clip's image names differ only by a number. In addition, either the path has a word such as
    `frame` or `clip`, or the numbers are evenly spaced and also occur in another such directory.
    The directory of a split, of a class or of the whole dataset is never a clip.
    """
    rows_by_directory: defaultdict[str, list[int]] = defaultdict(list)
    base_names = []
    for row, name in enumerate(dataset.images.names.tolist()):
        directory, _, base_name = name.replace("\\", "/").rpartition("/")
        rows_by_directory[directory].append(row)
        base_names.append(base_name)
    clips: list[str | None] = [None] * len(base_names)
    if len(rows_by_directory) < 2:
        return clips
    class_names = set(map(_normalise_name, (*dataset.categories.name, *dataset.categories.labels)))
    named_clips, numbers_by_directory = [], {}
    for directory, rows in rows_by_directory.items():
        directory_name = _get_specific_name(directory)
        if (
            not directory_name
            or is_split_directory(directory_name)
            or _normalise_name(directory_name) in class_names
        ):
            continue
        pattern, numbers = _parse_frame_numbers([base_names[row] for row in rows])
        if numbers and _VIDEO_WORD.search(f"{directory_name}/{pattern}".lower()):
            named_clips.append(directory)
        elif len(numbers) >= _MIN_FRAME_COUNT and _is_evenly_spaced(numbers):
            numbers_by_directory[directory] = numbers
    # The shards of one collection continue their numbering, whereas each clip restarts it.
    number_counts = Counter(
        number for numbers in numbers_by_directory.values() for number in numbers
    )
    class_directories = _find_class_directories(dataset, rows_by_directory)
    for directory in named_clips + [
        directory
        for directory, numbers in numbers_by_directory.items()
        if directory not in class_directories and max(map(number_counts.__getitem__, numbers)) > 1
    ]:
        for row in rows_by_directory[directory]:
            clips[row] = directory
    return clips


def _get_specific_name(directory: str) -> str:
    """Return the last component that is not generic: `MOT17-02` for `MOT17-02/img1`."""
    names = reversed(directory.split("/"))
    return next((name for name in names if not _GENERIC_DIRECTORY.fullmatch(name)), "")


def _normalise_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold().removesuffix("s")


def _parse_frame_numbers(base_names: list[str]) -> tuple[str, list[int]]:
    """Return the text that nearly all names have around their last number, and those numbers."""
    numbers_by_pattern: defaultdict[str, set[int]] = defaultdict(set)
    for name in base_names:
        if number := _NUMBERED_NAME.search(name):
            numbers_by_pattern[f"{name[: number.start()]}/{name[number.end() :]}"].add(
                int(number[0])
            )
    for pattern, numbers in numbers_by_pattern.items():
        if len(numbers) >= _MIN_NUMBERED_FRACTION * len(base_names):
            return pattern, sorted(numbers)
    return "", []


def _is_evenly_spaced(numbers: list[int]) -> bool:
    """At least half of the steps must be equal, since frames without objects are often omitted."""
    step_counts = Counter(second - first for first, second in pairwise(numbers))
    return 2 * max(step_counts.values()) >= step_counts.total()


def _find_class_directories(dataset: Dataset, rows_by_directory: dict[str, list[int]]) -> set[str]:
    """Return the directories that have all the objects of one class, and no other objects."""
    directory_indices = np.empty(len(dataset.images), np.int64)
    for index, rows in enumerate(rows_by_directory.values()):
        directory_indices[rows] = index
    objects, class_count = dataset.objects, max(len(dataset.categories), 1)
    keys = np.unique(directory_indices[objects.image] * class_count + objects.category)
    directories, classes = np.divmod(keys, class_count)
    is_exclusive = (np.bincount(directories)[directories] == 1) & (
        np.bincount(classes)[classes] == 1
    )
    names = list(rows_by_directory)
    return {names[index] for index in directories[is_exclusive].tolist()}
