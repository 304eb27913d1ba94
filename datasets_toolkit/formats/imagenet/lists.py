"""ImageNet's lists: `val.txt` has `name index`, and `train_7.txt` has `name mark` for class 7."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets_toolkit.formats.imagenet.classes import find_in_devkit
from datasets_toolkit.formats.imagenet.layout import ImageNetLayout
from datasets_toolkit.formats.xml.discovery import AnnotationIndex, ImageList, list_text_files
from datasets_toolkit.geometry.arrays import Flags, Ints, Rows
from datasets_toolkit.io.source import find_child_path
from datasets_toolkit.schema.splits import match_splits
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE, PRESENT
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

UNLISTED_DIRECTORY = "unlisted"
"""The directory of the images that are in no split."""
STATUS_BY_MARK = {1: PRESENT, 0: NOT_EXHAUSTIVE, -1: ABSENT}
LABEL_LIST_STEM = re.compile(r"(?P<split>.+?)_(?:(?P<kind>pos|part|neg)_)?(?P<id>\d{1,18})")

# The 2014 devkit has a list for each mark.
_MARK_BY_KIND = {"pos": 1, "part": 0, "neg": -1}
_MAX_IMAGE_INDEX = 2**62


class LabelList(NamedTuple):
    """The K image-level labels of one class in one file.

    Attributes:
        class_id: The devkit's class id.
        path: The file.
        rows: (K,) int32 image rows of the index.
        status: (K,) int8 values of `Labels.status`.
    """

    class_id: int
    path: Path
    rows: Rows
    status: Flags


def read_lists(
    index: AnnotationIndex, layout: ImageNetLayout, encoding: str
) -> tuple[Ints | None, list[LabelList]]:
    """Add the layout's splits to `index`.

    Returns:
        The (N,) id of each image, or None without lists; and the labels, sorted by class id.
    """
    directory = find_child_path(layout.root, "ImageSets", "DET")
    directory = directory or find_in_devkit([layout.root], "det_lists")
    paths = list_text_files(directory) if layout.has_complete_splits else []
    index.auxiliary_files += paths
    labels = [item.label for item in layout.directories if item.label]
    ids_by_split: dict[str, Ints] = {}
    label_lists, unlabelled_lists = [], []

    def find_rows(image_list: ImageList, label: str | None) -> Rows:
        directories = sorted(layout.directories, key=lambda item: item.label != label)
        return index.find_rows(image_list, directories)

    def add_split(image_list: ImageList, label: str | None) -> None:
        name, ids = image_list.path.stem, _parse_ids(image_list)
        ids_by_split[name] = ids[index.add_split(name, find_rows(image_list, label), image_list)]

    for path in paths:
        stem = LABEL_LIST_STEM.fullmatch(path.stem)
        # R-CNN's val1 and val2 are halves of val.
        candidates = (stem and stem["split"], path.stem, path.stem.rstrip("0123456789"))
        label = next((candidate for candidate in candidates if candidate in labels), None)
        if label is None and not layout.has_all_splits:
            continue
        image_list = ImageList(path, encoding, is_numbered=True)
        status = _parse_marks(image_list, stem["kind"]) if stem and stem["split"] == label else None
        if stem and status is not None:
            rows = find_rows(image_list, label)
            label_lists.append(LabelList(int(stem["id"]), path, rows, status))
        elif (label and image_list.names) or index.has_labels(image_list, layout.directories):
            add_split(image_list, label)
        else:
            unlabelled_lists.append((image_list, label))
    for image_list, label in unlabelled_lists:
        if index.is_unlabelled_split_requested(image_list.path.stem, image_list):
            add_split(image_list, label)
    add_directory_splits(index, layout)
    return _assign_ids(index, ids_by_split), sorted(label_lists, key=lambda item: item[:2])


def add_directory_splits(index: AnnotationIndex, layout: ImageNetLayout) -> None:
    """Make a split of each directory none of whose images a list has."""
    is_listed = np.zeros(len(index.names), bool)
    for rows in index.splits.values():
        is_listed[rows] = True
    for directory in layout.directories:
        rows = directory.list_rows()
        if directory.label not in ("", UNLISTED_DIRECTORY) and not is_listed[rows].any():
            index.splits.setdefault(directory.label, rows)


def _parse_marks(image_list: ImageList, kind: str | None) -> Flags | None:
    """Return each line's status, or None for a split that only has the name of a label list."""
    marks = [_MARK_BY_KIND[kind]] * len(image_list.names) if kind else image_list.numbers
    if marks is None or not set(marks) <= STATUS_BY_MARK.keys():
        return None
    return np.fromiter(map(STATUS_BY_MARK.__getitem__, marks), np.int8, len(marks))


def _parse_ids(image_list: ImageList) -> Ints:
    """Return the indices by which submissions identify images: as listed, or else line numbers."""
    if image_list.numbers is None:
        has_number = [bool(re.search(r"\s[0-9]{1,18}\Z", name)) for name in image_list.names]
        if any(has_number):
            location = image_list.locate_line(has_number.index(False))
            raise catalogue.MALFORMED_IMAGE_LIST_LINE.make_error(location)
        return np.arange(1, len(image_list.names) + 1)
    seen_numbers: set[int] = set()
    for line_index, number in enumerate(image_list.numbers):
        if number in seen_numbers or not 0 <= number < _MAX_IMAGE_INDEX:
            raise catalogue.INVALID_IMAGE_INDEX.make_error(image_list.locate_line(line_index))
        seen_numbers.add(number)
    return np.array(image_list.numbers, np.int64)


def _assign_ids(index: AnnotationIndex, ids_by_split: dict[str, Ints]) -> Ints | None:
    """An image has its id in the requested or else the longest list. Others get the next ones."""
    names = sorted(ids_by_split, key=lambda name: (len(ids_by_split[name]), name))
    if index.requested_split is not None:
        requested_names = match_splits(index.requested_split, index.splits)
        names = [name for name in names if name in requested_names]
    if not names:
        return None
    ids = np.full(len(index.names), -1, np.int64)
    for name in names:
        ids[index.splits[name]] = ids_by_split[name]
    ids[ids < 0] = ids.max(initial=0) + 1 + np.arange((ids < 0).sum())
    return ids
