"""Text files with one detection a line, as the VOC and ImageNet devkits take them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_toolkit.geometry.arrays import Floats, Rows
from datasets_toolkit.geometry.boxes import PixelConvention, convert_from_corners
from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.schema import Location, Problem
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

_NUMBER_FIELDS = "score xmin ymin xmax ymax"
_LINES_PER_BLOCK = 4096
# A surplus number must not pass for the end of a name.
_NOT_A_NAME = re.compile(r'"|\s[-+]?\d{0,20}\.\d{1,30}\Z')


class ResultLines(NamedTuple):
    """The N valid lines of a file.

    Attributes:
        keys: (N, K) values of the columns before the score.
        score: (N,) float64 confidence scores.
        box: (N, 4) float64 `x, y, w, h` in pixels.
        line: (N,) int32 1-based line numbers.
        problems: An error for the other lines.
    """

    keys: NDArray[Any]
    score: Floats
    box: Floats
    line: Rows
    problems: list[Problem]


def read_result_lines(
    path: str, encoding: str, pixels: PixelConvention, key_names: Sequence[str], key_type: type
) -> ResultLines:
    """Read lines of keys, a score and four corners. Inverted and empty boxes are kept."""
    lines = read_text(path, encoding).split("\n")
    line_indices = np.flatnonzero(np.fromiter(map(bool, map(str.strip, lines)), bool, len(lines)))
    lines = list(filter(str.strip, lines))
    dtype = np.dtype([("keys", key_type, (len(key_names),)), ("numbers", np.float64, (5,))])
    table = np.zeros(len(lines), dtype)
    is_parsed = np.ones(len(lines), bool)
    for start in range(0, len(lines), _LINES_PER_BLOCK):
        span = slice(start, start + _LINES_PER_BLOCK)
        if (block := _parse_lines(lines[span], dtype)) is not None:
            table[span] = block
            continue
        for row, text in enumerate(lines[span], start):
            if (record := _parse_lines([text], dtype)) is None:
                is_parsed[row] = False
            else:
                table[row] = record[0]
    score, box = table["numbers"][:, 0], convert_from_corners(table["numbers"][:, 1:], pixels)
    is_finite = np.isfinite(score) & np.isfinite(box).all(axis=1)

    def locate_line(row: int) -> Location:
        return Location(path, int(line_indices[row]) + 1, None, f"{lines[row].strip()!r:.70}")

    problems = catalogue.MALFORMED_RESULT_LINE.report_rows(
        None, ~is_parsed, locate_line, fields=" ".join([*key_names, _NUMBER_FIELDS])
    ) + catalogue.NON_FINITE_RESULT.report_rows(None, ~is_finite, locate_line)
    is_valid = is_parsed & is_finite
    line = (line_indices[is_valid] + 1).astype(np.int32)
    return ResultLines(table["keys"][is_valid], score[is_valid], box[is_valid], line, problems)


def _parse_lines(lines: list[str], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """Return None if any line is invalid. The second attempt is for image names with spaces."""
    for attempt in (lines, map(_quote_name, lines)):
        with suppress(ValueError):
            table = np.loadtxt(attempt, dtype, comments=None, quotechar='"', ndmin=1)
            if len(table) == len(lines):  # An open quote joins lines.
                return table
    return None


def _quote_name(line: str) -> str:
    name, *numbers = line.strip().rsplit(None, 5)
    return line if _NOT_A_NAME.search(name) else " ".join([f'"{name}"', *numbers])
