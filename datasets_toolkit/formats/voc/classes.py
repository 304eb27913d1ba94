"""Reads and writes VOC class lists, such as the `labelmap.txt` of CVAT and Datumaro."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets_toolkit.formats.xml import EXTRA_KEY
from datasets_toolkit.io.class_lists import read_class_list, require_distinct_classes
from datasets_toolkit.io.interface import ReadOptions, get_format_extra
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import Categories, Dataset, make_object_column, make_optional_column
from datasets_toolkit.schema.known_classes import get_voc_supercategories

LABELMAP_NAME = "labelmap.txt"

_FIELDS = ("color_rgb", "parts", "actions")
_EMPTY_FIELDS = ":::"
_BACKGROUND = "background"


def read_voc_classes(path: Path, encoding: str) -> Categories | None:
    """Read lines of `name:colour:parts:actions`, or another class list. None if it is empty."""
    lines = {
        number: line
        for number, line in read_numbered_lines(path, encoding)
        if line[0] != "#" or line.endswith(_EMPTY_FIELDS)
    }
    if not lines:
        return None
    is_structured = path.suffix.lower() in (".json", ".yaml", ".yml")
    if is_structured or any(line.count(":") < len(_FIELDS) for line in lines.values()):
        categories = read_class_list(path, encoding)
    else:
        rows = [line.rsplit(":", len(_FIELDS)) for line in lines.values()]
        extras = [
            {EXTRA_KEY: dict(zip(_FIELDS, row[1:], strict=True))} if any(row[1:]) else None
            for row in rows
        ]
        names = make_object_column(row[0].strip() for row in rows)
        categories = Categories(name=names, extra=make_optional_column(extras))
    is_line_list = len(lines) == len(categories)
    line_numbers: list[Any] = list(lines) if is_line_list else [None] * len(categories)
    require_distinct_classes(categories.labels, line_numbers, path)
    return categories


def read_names_option(options: ReadOptions) -> Categories:
    """Read the class list at `options.names`."""
    assert options.names is not None
    categories = read_voc_classes(options.names, options.encoding)
    if categories is None:
        return read_class_list(options.names, options.encoding)  # It reports an empty list.
    return with_supercategories(remove_background(categories, ())[0])


def remove_background(
    categories: Categories, used_names: Collection[str]
) -> tuple[Categories, dict[str, Any]]:
    """Remove the black background that CVAT lists first, for masks, unless an object has it.

    Returns:
        The classes, and the dataset's `metadata`, which preserves that line.
    """
    fields = get_format_extra(categories.extra, 0, EXTRA_KEY)
    is_background = categories.name[0] == _BACKGROUND and fields.get(_FIELDS[0]) == "0,0,0"
    if not is_background or _BACKGROUND in used_names:
        return categories, {}
    return categories.take(np.arange(1, len(categories))), {EXTRA_KEY: {_BACKGROUND: fields}}


def with_supercategories(categories: Categories) -> Categories:
    """Add VOC's class groups, if all classes are among its twenty."""
    groups = get_voc_supercategories(categories.name.tolist())
    return categories.with_columns(supercategory=groups and make_object_column(groups))


def format_labelmap(dataset: Dataset, names: Sequence[str]) -> list[str]:
    """Return the lines of `labelmap.txt`, given the name that is written for each class."""
    metadata = get_format_extra(make_object_column([dataset.metadata]), 0, EXTRA_KEY)
    fields_by_name = {}
    if metadata.get(_BACKGROUND) and _BACKGROUND not in names:
        fields_by_name[_BACKGROUND] = metadata[_BACKGROUND]
    for row, name in enumerate(names):
        fields_by_name.setdefault(name, get_format_extra(dataset.categories.extra, row, EXTRA_KEY))
    return [
        f"# label:{':'.join(_FIELDS)}",
        *(_format_line(*item) for item in fields_by_name.items()),
    ]


def _format_line(name: str, fields: Any) -> str:
    if name.startswith("#") or not isinstance(fields, dict):
        return name + _EMPTY_FIELDS
    return ":".join([name, *(re.sub(r"[:\r\n]", "_", str(fields.get(key, ""))) for key in _FIELDS)])
