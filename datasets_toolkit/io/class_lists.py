"""Reads a class list in any syntax that `names` accepts, whatever the dataset's format."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.schema import (
    Categories,
    Location,
    make_id_column,
    make_object_column,
    make_optional_column,
)
lazy from datasets_toolkit.io.yaml_files import parse_class_names, read_yaml
lazy from datasets_toolkit.schema.catalogue import reading as catalogue

WNID = re.compile(r"n\d{8}")
"""A WordNet id, by which ImageNet identifies a class."""

# Tabs are tried first, so that a class without a wnid can have spaces in its code.
_MAP_LINE = re.compile(r"([^\t]+)\t *(\d{1,18}) *\t(.+)|(\S+)\s+(\d{1,18})\s+(.+)")
_SYNSET_LINE = re.compile(rf"({WNID.pattern})(?:\s+(.+))?")
_NUMBERED_LINE = re.compile(r"(\d{1,6})[\s:,]+(.+)")
_LABELMAP_HEADER = re.compile(r"#\s*label:")


def read_class_list(path: Path, encoding: str) -> Categories:
    """Read classes in index order.

    Args:
        path: A YAML file with `names`; a JSON list, or an object with `id2label`; or a text file
            whose lines are all `name`, `index name` from 0, `wnid name`, `wnid id name` or
            `name:colour:parts:actions`.
        encoding: The file's encoding.

    Raises:
        DataError: If the list is empty or malformed, or has a blank line or a duplicate code or id.
    """
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        names = parse_class_names(read_yaml(path, encoding))
    elif suffix == ".json":
        names = _parse_json_names(read_text(path, encoding), path)
    else:
        return _parse_lines(read_text(path, encoding), path)
    if not names:
        raise catalogue.EMPTY_CLASS_LIST.make_error(Location(str(path)))
    return Categories(name=make_object_column(names))


def read_class_names(path: Path, encoding: str) -> list[str]:
    """Return the names of `read_class_list`."""
    names: list[str] = read_class_list(path, encoding).name.tolist()
    return names


def parse_class_map(text: str, path: Path) -> Categories:
    """Parse lines of `code id name`, and raise `DataError` for any other line but a blank one."""
    rows = {}
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if regex_match := _MAP_LINE.fullmatch(line):
            rows[line_number] = [cell.strip() for cell in regex_match.groups() if cell]
        elif line:
            raise catalogue.MALFORMED_CLASS_MAP_LINE.make_error(Location(str(path), line_number))
    codes, id_texts, names = ([row[column] for row in rows.values()] for column in range(3))
    ids = list(map(int, id_texts))
    for keys in (codes, ids):
        require_distinct_classes(keys, list(rows), path)
    return make_coded_categories(names, codes).with_columns(id=make_id_column(ids))


def make_coded_categories(names: Sequence[str], codes: Sequence[str]) -> Categories:
    """Build categories with each code that is a wnid or differs from its class's name."""
    optional_codes = [
        code if code != name or WNID.fullmatch(code) else None
        for name, code in zip(names, codes, strict=True)
    ]
    return Categories(name=make_object_column(names), code=make_optional_column(optional_codes))


def require_distinct_classes(
    keys: Sequence[object], line_numbers: Sequence[int], path: Path
) -> None:
    """Raise `DataError`, with its line, for the first key that repeats an earlier one."""
    seen_keys = set()
    for key, line_number in zip(keys, line_numbers, strict=True):
        if key in seen_keys:
            location = Location(str(path), line_number, None, str(key))
            raise catalogue.DUPLICATE_IN_CLASS_LIST.make_error(location)
        seen_keys.add(key)


def _parse_lines(text: str, path: Path) -> Categories:
    lines = [line.strip() for line in text.rstrip().split("\n")]
    rows = list(filter(None, lines))
    if not rows:
        raise catalogue.EMPTY_CLASS_LIST.make_error(Location(str(path)))
    if any(WNID.match(row) and _MAP_LINE.fullmatch(row) for row in rows):
        return parse_class_map(text, path)
    if all(row.count(":") >= 3 for row in rows):
        names = (row.rsplit(":", 3)[0].strip() for row in rows if not _LABELMAP_HEADER.match(row))
        return Categories(name=make_object_column(names))
    if "" in lines:
        raise catalogue.BLANK_LINE_IN_CLASS_LIST.make_error(
            Location(str(path), lines.index("") + 1)
        )
    if rows[0].replace(" ", "").startswith("item{"):
        raise catalogue.LABEL_MAP_UNSUPPORTED.make_error(Location(str(path)))
    numbered_rows = list(filter(None, map(_NUMBERED_LINE.fullmatch, rows)))
    if len(rows) > 1 and [row[1] for row in numbered_rows] == list(map(str, range(len(rows)))):
        return Categories(name=make_object_column(row[2] for row in numbered_rows))
    synsets = list(filter(None, map(_SYNSET_LINE.fullmatch, rows)))
    if len(synsets) < len(rows):
        return Categories(name=make_object_column(rows))
    wnids = [synset[1] for synset in synsets]
    require_distinct_classes(wnids, range(1, len(wnids) + 1), path)
    return make_coded_categories([synset[2] or synset[1] for synset in synsets], wnids)


def _parse_json_names(text: str, path: Path) -> list[str]:
    try:
        document = json.loads(text)
        if isinstance(document, dict):
            name_by_index = document.get("id2label", document)
            document = [name_by_index[str(index)] for index in range(len(name_by_index))]
        if isinstance(document, list) and all(isinstance(name, str) for name in document):
            return document
    except ValueError, KeyError, TypeError:
        pass
    raise catalogue.MALFORMED_JSON_CLASS_LIST.make_error(Location(str(path)))
