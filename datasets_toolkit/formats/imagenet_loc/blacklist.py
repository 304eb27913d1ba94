"""Reads the devkit's blacklist: the numbers of the images that the localisation error excludes."""

import re
from pathlib import Path

import numpy as np

from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import DataError, Dataset, Location
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

_VALIDATION_IMAGE = re.compile(r"(?:.*/)?ILSVRC\d{4}_val_(\d{8})")


def read_blacklist(path: Path, truth: Dataset, encoding: str) -> Rows:
    """Return the (K,) int32 rows of `truth.images` that a blacklist names.

    Images are numbered from 1 in file name order. The official validation images have that number
    in their names, so `truth` may be a subset of them.

    Raises:
        DataError: If a line is not the number of an image.
    """
    names = truth.images.names
    lines = read_numbered_lines(path, encoding)
    blacklist = np.array(
        [int(line) if line.isdecimal() and len(line) < 10 else 0 for _, line in lines]
    )
    name_numbers = [int(match[1]) for match in map(_VALIDATION_IMAGE.fullmatch, names) if match]
    is_official = len(name_numbers) == len(names)
    if problems := catalogue.INVALID_BLACKLIST_INDEX.report_rows(
        None,
        (blacklist < 1) | (blacklist > len(names)) & (not is_official),
        lambda row: Location(str(path), lines[row][0], None, f"{lines[row][1]!r:.60}"),
    ):
        raise DataError(problems)
    numbers = name_numbers if is_official else np.argsort(np.argsort(names, stable=True)) + 1
    return np.flatnonzero(np.isin(numbers, blacklist)).astype(np.int32)
