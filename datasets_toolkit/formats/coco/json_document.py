"""Parses a whole JSON file with the standard library, and rejects one that is not COCO."""

import json
import re
from typing import Any

from datasets_toolkit.io.source import Source
from datasets_toolkit.io.text_files import read_json_text
from datasets_toolkit.schema import DtkError, Location
lazy from datasets_toolkit.schema.catalogue import coco as catalogue

_KEYS_BY_UNSUPPORTED_FORMAT = {
    "BDD100K or Scalabel": ("labels", "box2d"),
    "CreateML": ("annotations", "label", "coordinates"),
    "Datumaro": ("categories", "items"),
    "Label Studio": ("original_width",),
    "VIA": ("regions", "shape_attributes"),
}
"""The keys that all occur near the start of such a file. They only improve the error message."""


def parse_json_file(path: str, encoding: str) -> Any:
    """Return a file's JSON value or, for one record on each line, the list of those records.

    Raises:
        DataError: If the file is empty or invalid, with the line and the record number.
    """
    text = read_json_text(path, encoding)
    if not text.strip("\0 \t\r\n"):
        raise catalogue.EMPTY_JSON.make_error(Location(path))
    return _parse_text(text, path, accepts_lines=text.lstrip().startswith("{"))


def has_coco_structure(value: dict[str, Any] | list[Any]) -> bool:
    """Return whether a top-level value has `images`, or else records with an `image_id`."""
    if isinstance(value, dict) and "images" in value:
        return True
    records = value if isinstance(value, list) else value.get("annotations")
    return isinstance(records, list) and (
        not records or any(isinstance(record, dict) and "image_id" in record for record in records)
    )


def make_unsupported_format_error(path: str) -> DtkError:
    """Return the exception for a JSON file in another format, which names it if it is known."""
    head = Source(path).read_head_text()
    for format_name, keys in _KEYS_BY_UNSUPPORTED_FORMAT.items():
        if all(f'"{key}"' in head for key in keys):
            return catalogue.UNSUPPORTED_FORMAT.make_error(Location(path), format=format_name)
    return catalogue.UNKNOWN_JSON_FORMAT.make_error(Location(path))


def _parse_text(text: str, path: str, accepts_lines: bool) -> Any:
    record_count = 0

    def count_record(record: dict[str, Any]) -> None:
        nonlocal record_count
        record_count += "image_id" in record

    try:
        # This pass keeps no object, so an invalid file takes no memory.
        json.loads(text, object_hook=count_record)
        return json.loads(text)
    except json.JSONDecodeError as error:
        if accepts_lines and error.msg == "Extra data" and '"images"' not in text[: error.pos]:
            # A string cannot contain a newline, so only the gaps between objects match.
            records_text = re.sub(r"\}(?=[ \t\r]*\n\s*\{)", "},", text.rstrip())
            return _parse_text(f"[{records_text}]", path, accepts_lines=False)
        is_truncated = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        template = catalogue.TRUNCATED_JSON if is_truncated else catalogue.INVALID_JSON
        detail = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        record_number = record_count + 1 if record_count else None
        raise template.make_error(Location(path, error.lineno, record_number, detail)) from None
    except RecursionError, ValueError:
        raise catalogue.PARSER_LIMIT_EXCEEDED.make_error(Location(path)) from None
