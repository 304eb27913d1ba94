"""Reads COCO's `categories` list, and lists the keys to write in it."""

import codecs
import json
import mmap
import re
from contextlib import suppress
from typing import Any

import msgspec

from datasets_toolkit.formats.coco.coercion import extract_columns
from datasets_toolkit.schema import (
    Categories,
    Location,
    Problem,
    make_id_column,
    make_object_column,
    make_optional_column,
)
lazy from datasets_toolkit.io.class_lists import WNID
lazy from datasets_toolkit.schema.catalogue import coco as catalogue

_OPTIONAL_KEY_TYPES = {
    "supercategory": str,
    "wnid": str,
    "code": str,
    "parents": list[str],
    "frequency": str,
    "keypoints": list[str],
    "skeleton": list[list[int]],
}
_CATEGORIES_KEY = b'"categories"'
_MAX_LIST_BYTES = 1 << 22
"""How far `scan_categories` reads. LVIS's 1,203 categories take a tenth of this."""


class _Category(msgspec.Struct):
    id: int | str
    name: str | int | None = None


def read_categories(records: Any, file: str | None) -> tuple[Categories, list[Problem]]:
    """Convert the value of `categories` to a table, without the records that have an error."""
    if not isinstance(records, list):
        raise catalogue.VALUE_NOT_A_LIST.make_error(Location(file), key="categories")
    problems = []
    name_by_id: dict[int | str, str] = {}
    extra: list[Any] = []
    for record_number, record in enumerate(records, 1):
        try:
            category = msgspec.convert(record, _Category, strict=False)
        except msgspec.ValidationError as error:
            location = Location(file, None, record_number, str(error).replace("`", ""))
            problems.append(catalogue.MALFORMED_RECORD.report(location, section="categories"))
            continue
        name = str(category.id if category.name is None else category.name)
        if category.name is None:
            location = Location(file, None, record_number, f"id {category.id}")
            problems.append(catalogue.UNNAMED_CATEGORY.report(location))
        if (first_name := name_by_id.get(category.id)) is not None:
            template = (
                catalogue.DUPLICATE_CATEGORY
                if first_name == name
                else catalogue.CONFLICTING_CATEGORY_ID
            )
            detail = f"id {category.id}: {first_name}, {name}"
            problems.append(template.report(Location(file, None, record_number, detail)))
            continue
        name_by_id[category.id] = name
        extra.append({key: value for key, value in record.items() if key not in ("id", "name")})
    columns = extract_columns(extra, _OPTIONAL_KEY_TYPES)
    if "wnid" in columns:
        for fields, code in zip(extra, columns.get("code", ()), strict=False):
            fields.update({} if code is None else {"code": code})  # `wnid` takes the column.
        columns["code"] = columns.pop("wnid")
    categories = Categories(
        name=make_object_column(name_by_id.values()),
        id=make_id_column(list(name_by_id)),
        extra=make_optional_column([fields or None for fields in extra]),
        **columns,
    )
    return categories, problems


def scan_categories(path: str) -> Any:
    """Return the value of a file's top-level `categories` key, without converting its records.

    An occurrence of the key is at the top level exactly if the text after it, or the text before
    it, is the remainder of one JSON object. The list usually is at one end, so that text is short.

    Returns:
        The value, or None if neither the last nor the first occurrence can be confirmed.
    """
    with (
        suppress(ValueError, RecursionError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        offset = data.rfind(_CATEGORIES_KEY, max(len(data) - _MAX_LIST_BYTES, 0))
        if offset > 0 and data[offset - 1] != ord("\\"):
            with suppress(ValueError):
                members = msgspec.json.decode(b"{" + data[offset:], type=dict[str, msgspec.Raw])
                return json.loads(bytes(members["categories"]))
        if (offset := data.find(_CATEGORIES_KEY)) > 0:
            prefix = data[:offset].removeprefix(codecs.BOM_UTF8)
            msgspec.json.decode(prefix + b'"key":0}', type=dict[str, msgspec.Raw])
            text = codecs.utf_8_decode(data[offset : offset + _MAX_LIST_BYTES])[0]
            if key := re.match(r'"categories"\s*:\s*', text):
                return json.JSONDecoder().raw_decode(text, key.end())[0]
    return None


def get_category_columns(categories: Categories) -> dict[str, Any]:
    """Return the columns of the category records by key, except `id` and `extra`."""
    columns = categories.get_columns()
    columns = {key: columns[key] for key in ("name", *_OPTIONAL_KEY_TYPES) if key in columns}
    if "code" in columns and all(map(WNID.fullmatch, filter(None, columns["code"]))):
        columns["wnid"] = columns.pop("code")
    return columns
