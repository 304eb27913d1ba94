"""Locates the values that an output cannot encode: lone surrogates, and NaN or infinity in JSON."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from datasets_toolkit.io.nesting import iterate_levels
from datasets_toolkit.schema import Attributes, Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.validation import TABLE_TYPES
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue

_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_LOCATIONS = 20
_PROVENANCE_COLUMNS = ("picture", "source_file")

type _LevelPredicate = Callable[[list[Any]], bool]
"""Tests all the values at one nesting depth."""


def has_non_finite(value: object) -> bool:
    """Return whether a JSON value contains NaN or an infinity, at any depth."""
    return any(map(_has_non_finite_item, iterate_levels(value)))


def report_non_finite(locations: list[Location]) -> list[Problem]:
    """Return the warning for numbers that were written as `null` at `locations`, if any."""
    examples = tuple(locations[:_MAX_LOCATIONS])
    return format_catalogue.NON_FINITE_WRITTEN_AS_NULL.report_locations(
        examples, count=len(locations)
    )


def locate_non_finite(dataset: Dataset) -> list[Location]:
    """Return the location of each cell or metadata entry that contains NaN or an infinity."""
    return list(_locate_values(dataset, _has_non_finite_item))


def report_surrogates(dataset: Dataset, format_name: str) -> Problem:
    """Describe why a writer raised `UnicodeEncodeError`.

    Args:
        dataset: The dataset that was being written.
        format_name: The name of the output format.

    Returns:
        An error that locates each string with a lone surrogate, which is how Python decodes
        the bytes of a file name that is not UTF-8.
    """
    locations = list(_locate_values(dataset, _has_surrogate_item))
    examples = tuple(locations[:_MAX_LOCATIONS])
    return replace(
        format_catalogue.UNENCODABLE_TEXT.report(
            count=max(len(locations), 1), format_name=format_name
        ),
        places=examples,
    )


def _has_non_finite_item(level: list[Any]) -> bool:
    return not all(map(math.isfinite, filter(float.__instancecheck__, level)))


def _has_surrogate_item(level: list[Any]) -> bool:
    keys = chain.from_iterable(item for item in level if isinstance(item, dict))
    return any(isinstance(item, str) and _SURROGATE.search(item) for item in chain(level, keys))


def _locate_values(dataset: Dataset, predicate: _LevelPredicate) -> Iterator[Location]:
    def is_match(value: object) -> bool:
        return any(map(predicate, iterate_levels(value)))

    def describe_value(label: str, value: object) -> str:
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if is_match({key: item})}
        return f"{label} = {value!r:.200}"

    for table_name in TABLE_TYPES:
        table = getattr(dataset, table_name)
        for name, column in ({} if table is None else table.get_columns()).items():
            if isinstance(column, Attributes):
                column = make_object_column(column)
            is_object_array = isinstance(column, np.ndarray) and column.dtype == object
            if not is_object_array or name in _PROVENANCE_COLUMNS:
                continue
            cells = column.tolist()
            # Rows often share one object, which is then traversed once.
            if is_match(list(dict(zip(map(id, cells), cells, strict=True)).values())):
                for row in (row for row, cell in enumerate(cells) if is_match(cell)):
                    detail = describe_value(f"{table_name}.{name}[{row}]", cells[row])
                    yield _locate_row(dataset, table_name, row, detail)
    for label, value in (("metadata", dict(dataset.metadata)), ("splits", list(dataset.splits))):
        if is_match(value):
            yield Location(dataset.source, detail=describe_value(label, value))


def _locate_row(dataset: Dataset, table_name: str, row: int, detail: str) -> Location:
    if table_name == "images":
        location = dataset.locate_image(row)
    elif table_name == "objects":
        location = dataset.locate_object(row)
    else:
        location = Location(dataset.source)
    # `detail` shows the value by `repr`, so the message itself has no surrogate to print.
    file = location.file and location.file.encode(errors="backslashreplace").decode()
    return location._replace(file=file, detail=detail)
