"""Reads files with one line per image, which repeats `label xmin ymin xmax ymax`.

Kaggle's files are CSV, with the image's name before the groups. The devkit's have only the groups.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Rows
from datasets_toolkit.geometry.boxes import convert_from_corners
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.csv_files import (
    ColumnRequest,
    find_header,
    parse_token_groups,
    read_header_lines,
    read_table,
    split_line,
)
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import Location, Objects, Problem
from datasets_toolkit.schema.columns import compute_segment_indices
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

_COLUMNS = ("ImageId", "PredictionString")


class BoxGroups(NamedTuple):
    """The content of a file of N lines that are not blank.

    Attributes:
        image_names: The N image names, or None if the file has no CSV header.
        is_valid: (N,) bool. False for a line with an error, which has no objects.
        objects: The G boxes. `image` is an index of the N lines, and `category` one of `labels`.
        labels: The distinct labels of `objects`, in order of first occurrence.
        rank: (G,) int32 0-based index of each object within its line.
        problems: The errors.
    """

    image_names: list[str] | None
    is_valid: Bools
    objects: Objects
    labels: list[str]
    rank: Rows
    problems: list[Problem]


def tokenize_head(lines: Sequence[str]) -> tuple[bool, list[list[str]]]:
    """Tokenize the result of `Source.read_head_lines`, for format detection.

    Returns:
        Whether `lines` have Kaggle's header, and the tokens of each record that has any.
    """
    if (header := find_header(lines, _COLUMNS)) is not None:
        index = header.names.index(_COLUMNS[1])
        rows = (split_line(line, header.delimiter) for line in lines[header.line_count :])
        lines = [cells[index] for cells in rows if index < len(cells)]
    return header is not None, list(filter(None, map(str.split, lines)))


def read_groups(path: str, options: ReadOptions) -> BoxGroups:
    """Read a file of either form. Inverted and empty boxes are kept."""
    names, problems = None, []
    if (header := find_header(read_header_lines(path, options.encoding), _COLUMNS)) is None:
        lines = read_numbered_lines(path, options.encoding)
        line_numbers = np.array([number for number, _ in lines], np.int32)
        texts, has_valid_name = [text for _, text in lines], np.ones(len(lines), bool)
    else:
        table = read_table(path, header, ColumnRequest(texts=_COLUMNS), options)
        names, texts = (table.texts[column].decode().tolist() for column in _COLUMNS)
        line_numbers, problems = table.line_numbers, table.problems
        has_valid_name = np.zeros(len(names), bool)
        has_valid_name[np.unique(table.texts["ImageId"].codes, return_index=True)[1]] = True
        has_valid_name &= np.array(list(map(bool, names)), bool)
    group_counts, labels, corners = parse_token_groups(texts, 4)
    image, rank = compute_segment_indices(group_counts.clip(0))
    box = convert_from_corners(corners, options.pixels or "zero-based")
    is_malformed = group_counts < 0
    is_malformed[image[~np.isfinite(box).all(axis=1)]] = True

    def locate_line(row: int) -> Location:
        name = "" if names is None else f"{names[row]} "
        return Location(path, int(line_numbers[row]), None, f"{name:.60}{texts[row]!r:.60}")

    problems += catalogue.MALFORMED_BOX_GROUPS.report_rows(None, is_malformed, locate_line)
    problems += catalogue.INVALID_IMAGE_ID.report_rows(None, ~has_valid_name, locate_line)
    is_valid = has_valid_name & ~is_malformed
    kept_rows = np.flatnonzero(is_valid[image])
    category, used_codes = encode_values(labels.codes[kept_rows].astype(np.int64))
    objects = Objects(
        image=image[kept_rows].astype(np.int32),
        category=category,
        box=box[kept_rows],
        source_line=line_numbers[image[kept_rows]],
    )
    used_labels = [labels.values[code] for code in used_codes.tolist()]
    return BoxGroups(
        names, is_valid, objects, used_labels, rank[kept_rows].astype(np.int32), problems
    )
