"""The devkit's `map_det.txt`, whose lines are `wnid id name`. Its ids are not in wnid order."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from datasets_toolkit.io.class_lists import make_coded_categories, parse_class_map, read_class_list
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.source import find_child_path
from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.schema import Categories, DataError
lazy from datasets_toolkit.schema.known_classes import ILSVRC_DET_CLASSES

MAP_NAME = "map_det.txt"


def find_in_devkit(directories: Sequence[Path], name: str) -> Path | None:
    """Return the path of `name` in one of `directories`, or in the `data` of a devkit there."""
    for directory in directories:
        with suppress(PermissionError):
            devkits = sorted(entry for entry in os.listdir(directory) if "devkit" in entry.lower())
            for components in ((name,), *((devkit, "data", name) for devkit in reversed(devkits))):
                if path := find_child_path(directory, *components):
                    return path
    return None


def read_classes(path: Path, encoding: str) -> Categories:
    """Read a map, whose codes need not be wnids, or any other class list. Only a map has ids."""
    try:
        if len(categories := parse_class_map(read_text(path, encoding), path)):
            return categories
    except DataError:
        if path.name.lower() == MAP_NAME:
            raise
    return read_class_list(path, encoding)


def read_names_option(options: ReadOptions) -> Categories:
    """Read the class list at `options.names`."""
    assert options.names is not None
    return read_classes(options.names, options.encoding)


def make_benchmark_classes() -> Categories:
    """Return the 200 classes of ILSVRC DET, with the devkit's ids."""
    categories = make_coded_categories(list(ILSVRC_DET_CLASSES.values()), list(ILSVRC_DET_CLASSES))
    return categories.with_columns(id=np.arange(1, len(categories) + 1))
