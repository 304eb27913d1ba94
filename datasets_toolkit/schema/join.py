"""Looks up the rows of images and categories by name or by id.

Each function returns a (Q,) int32 array for Q queries: a row index, `MISSING` if no row matches,
or `AMBIGUOUS` if several rows match equally well.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from datasets_toolkit.geometry.arrays import Ids, Rows
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.schema.columns import make_id_column
from datasets_toolkit.schema.names import get_base_name, strip_image_extension
from datasets_toolkit.schema.tables import Categories, Images

MISSING, AMBIGUOUS = -1, -2

# A function that returns the key of each table row, and one that converts a query to such a key.
_MatchRule = tuple[Callable[[], Iterable[Any]], Callable[[Any], Any]]


def find_images(names: Sequence[str | int], images: Images) -> Rows:
    """Find images by name.

    The strictest rule that matches decides: the exact name, then the name without its extension,
    with underscores for its slashes, without its directories, and in any letter case.

    Args:
        names: Q names or paths. An integer matches the image whose base name is that number.
        images: The table to search.

    Returns:
        (Q,) int32 row indices, `MISSING` or `AMBIGUOUS`.
    """

    def make_flattened_rule(depth: int) -> _MatchRule:
        """Ultralytics' validation saves the detections of `a/1.jpg` as `a_1.txt`."""
        paths = (_normalise_path(name).split("/")[depth:] for name in images.names)
        return (lambda: ("_".join(path) if path[1:] else "" for path in paths)), _normalise_path

    return _find_rows(
        names,
        [
            (lambda: images.names, _get_exact_key),
            (lambda: images.file_name, _get_exact_key),
            (lambda: map(_normalise_path, images.names), _normalise_path),
            make_flattened_rule(0),
            (lambda: map(get_base_name, images.names), _get_stem),
            (lambda: map(_get_stem, images.file_name), _get_stem),
            (
                lambda: map(_normalise_text, map(get_base_name, images.names)),
                lambda name: _normalise_text(_get_stem(name)),
            ),
            (lambda: map(_parse_numeric_name, images.names), _get_exact_key),
            *map(make_flattened_rule, (1, 2)),  # The names may start with `val/` or `images/val/`.
        ],
    )


def find_categories(names: Sequence[str | int], categories: Categories) -> Rows:
    """Find categories by exact name, then by code, then ignoring case and surrounding whitespace.

    Args:
        names: Q class names or codes.
        categories: The table to search.

    Returns:
        (Q,) int32 row indices, `MISSING` or `AMBIGUOUS`.
    """
    codes = [] if categories.code is None else categories.code.tolist()
    return _find_rows(
        names,
        [
            (lambda: categories.name, _get_exact_key),
            (lambda: codes, _get_exact_key),
            (lambda: map(_normalise_text, categories.name), _normalise_text),
        ],
    )


def find_ids(query_ids: Sequence[str | int], table_ids: Sequence[Any] | Ids) -> Rows:
    """Find rows by id. The integer 7 and the string "7" match if there is no exact match.

    Args:
        query_ids: Q ids.
        table_ids: The id of each row of the table to search.

    Returns:
        (Q,) int32 indices into `table_ids`, `MISSING` or `AMBIGUOUS`.

    Examples:
        >>> find_ids([20, "10", 30], [10, 20]).tolist() == [1, 0, MISSING]
        True
    """
    if isinstance(table_ids, np.ndarray) and table_ids.dtype == np.int64 and len(table_ids):
        query_column = make_id_column(query_ids)
        if query_column.dtype == np.int64:
            codes = encode_values(np.concatenate([table_ids, query_column]))[0]
            row_count = len(table_ids)
            # If `table_ids` has no duplicates, the code of each id is its row index.
            if codes[row_count - 1] == row_count - 1:
                query_codes = codes[row_count:]
                return np.where(query_codes < row_count, query_codes, np.int32(MISSING))
    id_list = table_ids.tolist() if isinstance(table_ids, np.ndarray) else table_ids
    return _find_rows(
        query_ids, [(lambda: id_list, _get_exact_key), (lambda: map(str, id_list), str)]
    )


def _find_rows(queries: Sequence[Any], rules: list[_MatchRule]) -> Rows:
    """Apply `rules` in order, each to the queries that no earlier rule matched."""
    rows = np.full(len(queries), MISSING, np.int32)
    for get_row_keys, make_key in rules:
        pending_indices = np.flatnonzero(rows == MISSING)
        if not len(pending_indices):
            break
        row_keys = list(get_row_keys())
        row_by_key = dict(zip(row_keys, range(len(row_keys)), strict=True))
        if len(row_by_key) < len(row_keys):
            row_by_key.update(
                {key: AMBIGUOUS for row, key in enumerate(row_keys) if row_by_key[key] != row}
            )
        row_by_key.pop("", None)
        query_keys: Iterable[Any] = queries
        if len(pending_indices) < len(rows):
            query_keys = map(queries.__getitem__, pending_indices.tolist())
        if make_key is not _get_exact_key:
            query_keys = map(make_key, query_keys)
        rows[pending_indices] = np.fromiter(
            map(row_by_key.get, query_keys, repeat(MISSING)), np.int32, len(pending_indices)
        )
    return rows


def _get_exact_key(query: Any) -> Any:
    return query


def _normalise_path(name: str | int) -> str:
    return strip_image_extension(str(name)).replace("\\", "/").removeprefix("./")


def _get_stem(name: str | int) -> str:
    return get_base_name(_normalise_path(name))


def _normalise_text(name: str | int) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def _parse_numeric_name(name: str) -> int | None:
    digits = get_base_name(name)
    return int(digits) if digits.isdecimal() and len(digits) < 100 else None
