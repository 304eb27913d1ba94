"""The devkit's blacklist: pairs of `image_index wnid` that the evaluation excludes."""

from pathlib import Path

import numpy as np

from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import Dataset, Location, Problem
from datasets_toolkit.schema.join import AMBIGUOUS, MISSING, find_categories, find_ids
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue


def read_blacklist(path: Path, truth: Dataset, encoding: str) -> tuple[Rows, Rows, list[Problem]]:
    """Return the (K,) image and category rows of the pairs that `truth` has, and problems."""
    lines = read_numbered_lines(path, encoding)
    if lines and truth.images.id is None:
        raise catalogue.BLACKLIST_REQUIRES_IMAGE_IDS.make_error(Location(str(path)))
    rows = [line.split(None, 1) for _, line in lines]
    is_valid = np.array(
        [len(tokens) == 2 and tokens[0].isdecimal() and len(tokens[0]) < 19 for tokens in rows],
        bool,
    )
    indices = [
        int(tokens[0]) if is_pair else -1 for tokens, is_pair in zip(rows, is_valid, strict=True)
    ]
    images = find_ids(indices, [] if truth.images.id is None else truth.images.id.tolist())
    categories = find_categories([tokens[-1] for tokens in rows], truth.categories)

    def locate_line(row: int) -> Location:
        return Location(str(path), lines[row][0], None, f"{lines[row][1]!r:.60}")

    is_ambiguous = is_valid & ((images == AMBIGUOUS) | (categories == AMBIGUOUS))
    is_used = is_valid & (images >= 0) & (categories >= 0)
    problems = [
        *catalogue.MALFORMED_BLACKLIST_LINE.report_rows(None, ~is_valid, locate_line),
        *catalogue.AMBIGUOUS_BLACKLIST_PAIR.report_rows(None, is_ambiguous, locate_line),
        *catalogue.UNUSED_BLACKLIST_PAIR.report_rows(
            None, is_valid & ((images == MISSING) | (categories == MISSING)), locate_line
        ),
    ]
    return images[is_used], categories[is_used], problems
