"""Identifies the text files that have a row of numbers for each object, and samples their rows."""

import os
import re
from collections.abc import Sequence
from typing import get_args

from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.geometry.boxes import BoxFormat, convert_from_box_format
from datasets_toolkit.io.row_kernels import read_file_heads
from datasets_toolkit.io.source import Source, decode_text
from datasets_toolkit.schema.splits import has_split_prefix

MAX_NORMALISED = 2.0
"""A larger coordinate is in pixels, since no box extends that far outside its image."""

is_number = re.compile(r"[-+]?(?:\d{1,40}(?:\.\d{0,80})?|\.\d{1,80})(?:[eE][-+]?\d+)?").fullmatch

_SAMPLED_FILES, _SAMPLED_ROWS_PER_FILE, _SAMPLED_BYTES = 40, 10, 16384
_AUXILIARY_NAME = re.compile(
    r"(?:(?:predefined_)?classes|labels?|labelmap|names|notes?|readme[^/]*|licen[cs]e"
    r"|requirements)\.txt$",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(rb"""(?:[ \t\xc2\xa0,;"']++[-+.\d][-+.\deE]*+){4}""")

_QUOTED = re.compile(rb"""(?<![^\s,;])["']([^"'\n]{1,200})["'](?![^\s,;])""")
_QUOTED_COMMA = b"\xff"
"""Replaces a comma between quotes while separators are replaced. UTF-8 never has this byte."""
_SEPARATOR = re.compile(rb"\xc2\xa0|;|,(?=[ \t]+[-.\d]|[ \t]*$)", re.MULTILINE)
_COMMA_SEPARATED = re.compile(rb"(?<!\S)[^\s,]*+(?:,[^\s,]++){4,}(?!\S)")
THOUSANDS = re.compile(rb"(?<!\S)[-+]?[1-9]\d{0,2},\d{3}(?!\S)")
"""A token such as 1,234, which is not converted since it has two meanings."""
_DECIMAL_COMMA = re.compile(rb"(?!%s)(?<!\S)([-+]?\d++),(?=[-+\deE]++(?!\S))" % THOUSANDS.pattern)


def normalise_separators(text: bytes) -> bytes:
    """Return UTF-8 rows with only spaces between tokens, no quotes, and decimal points.

    Examples:
        >>> normalise_separators(b'cat,"12,5","1,234",30,40')
        b'cat 12.5 1,234 30 40'
    """
    text = _QUOTED.sub(lambda quoted: quoted[1].replace(b",", _QUOTED_COMMA), text)
    text = _COMMA_SEPARATED.sub(lambda row: row[0].replace(b",", b" "), _SEPARATOR.sub(b" ", text))
    return _DECIMAL_COMMA.sub(rb"\1.", text.replace(_QUOTED_COMMA, b","))


def list_row_files(source: Source) -> list[str]:
    """Return the sorted relative paths of the `.txt` files, except lists and notes."""
    return remove_auxiliary_files(source, source.list_files(".txt"))


def remove_auxiliary_files(source: Source, paths: Sequence[str]) -> list[str]:
    """Remove each file that is named like a class list, a split or a note, and has other text."""
    candidates = [
        path
        for path in paths
        if _AUXILIARY_NAME.match(path, start := path.rfind("/") + 1)
        or has_split_prefix(path, start)
    ]
    auxiliary_paths = {
        path
        for path, head in zip(candidates, _read_heads(source, candidates, 1024), strict=True)
        if head.strip() and not _FOUR_NUMBERS.search(head.replace(b"\0", b""))
    }
    return [path for path in paths if path not in auxiliary_paths]


def sample_rows(source: Source) -> list[list[str]]:
    """Return the tokens of the first rows of some files, which are spread over the source."""
    paths = source.list_files(".txt")
    step = len(paths) // _SAMPLED_FILES + 1
    rows: list[list[str]] = []
    for start in range(step):  # A further pass is needed only if all sampled files are empty.
        sampled_paths = remove_auxiliary_files(source, paths[start::step])
        for head in _read_heads(source, sampled_paths, _SAMPLED_BYTES):
            lines = decode_text(head, errors="replace").strip().splitlines()
            if len(lines) > 1 and len(head) == _SAMPLED_BYTES:
                lines.pop()  # It may be truncated.
            text = "\n".join(lines[:_SAMPLED_ROWS_PER_FILE])
            if not {*",;\"'"}.isdisjoint(text):
                text = normalise_separators(text.encode()).decode()
            rows += filter(None, map(str.split, text.split("\n")))
        if rows:
            break
    return rows


def compute_outside_fraction(coordinates: Floats, box_format: BoxFormat) -> float:
    """Return the fraction of (N, 4) normalised coordinates that are no box inside the image."""
    box = convert_from_box_format(coordinates, box_format)
    is_outside = (box[:, :2] < -0.02) | (box[:, :2] + box[:, 2:] > 1.02) | (box[:, 2:] < 0)
    return float(is_outside.any(axis=1).mean()) if len(box) else 0.0


def find_better_box_format(coordinates: Floats, outside_fraction: float) -> BoxFormat | None:
    """Return the box format whose `compute_outside_fraction` is far below `outside_fraction`."""
    fractions = {name: compute_outside_fraction(coordinates, name) for name in get_args(BoxFormat)}
    best_format: BoxFormat = min(fractions, key=fractions.__getitem__)
    is_better = outside_fraction > 0.1 and fractions[best_format] < outside_fraction / 2
    return best_format if is_better else None


def _read_heads(source: Source, paths: Sequence[str], max_bytes: int) -> list[bytes]:
    encoded_paths = [os.fsencode(source.get_path(path)) for path in paths]
    return [head or b"" for head in read_file_heads(encoded_paths, max_bytes)]
