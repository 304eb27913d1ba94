"""Writes records, as `xml_kernels` decodes them, back as XML text.

The devkits' parser knows neither `<?xml ...?>` nor `<empty/>`, so neither is written.
"""

import re
from functools import lru_cache
from typing import Any

lazy from lxml import etree

PLACEHOLDER = object()
"""Stands for a text that the `%` operator fills in later."""

_INVALID_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPECIAL_CHARACTER = re.compile(f'[&<>"\t\n\r]|{_INVALID_CHARACTER.pattern}')
_TEXT_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ATTRIBUTE_ESCAPES = {**_TEXT_ESCAPES, '"': "&quot;", "\t": "&#9;", "\n": "&#10;"}
_XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"
_MAX_DEPTH = 250


class Serialiser:
    """Converts records to XML.

    Attributes:
        has_changed: Whether anything that XML cannot represent was replaced or omitted.
    """

    has_changed = False

    def build_template(self, tag: str, record: dict[str, Any], depth: int) -> str:
        """Return an indented element, with `%s` for each `PLACEHOLDER` in document order."""
        return self._write_element(tag, record, depth).replace("%", "%%").replace("\0", "%s")

    def escape_text(self, value: Any, escapes: dict[str, str] = _TEXT_ESCAPES) -> str:
        """Return `value` as character data."""
        if value is PLACEHOLDER:
            return "\0"
        text = "" if value is None else str(value)
        if not needs_escaping(text):
            return text
        text, replacement_count = _INVALID_CHARACTER.subn("_", text)
        self.has_changed |= bool(replacement_count)
        return _SPECIAL_CHARACTER.sub(lambda match: escapes.get(match[0], match[0]), text)

    def _write_element(self, key: str, value: Any, depth: int) -> str:
        name = _qualify_name(key, "n")
        if name is None or depth > _MAX_DEPTH:
            self.has_changed = True
            return ""
        (tag, attributes), indent = name, "\t" * depth
        if not isinstance(value, dict):
            return f"{indent}<{tag}{attributes}>{self.escape_text(value)}</{tag}>\n"
        children = []
        for index, (child_key, content) in enumerate(value.items()):
            if child_key.startswith("@"):
                attributes += self._write_attribute(child_key[1:], content, f"n{index}")
            elif child_key != "#text":
                for child in content if isinstance(content, list) else [content]:
                    children.append(self._write_element(child_key, child, depth + 1))
        body = self.escape_text(value.get("#text"))
        if children:
            body += f"\n{''.join(children)}{indent}"
        return f"{indent}<{tag}{attributes}>{body}</{tag}>\n"

    def _write_attribute(self, key: str, value: Any, prefix: str) -> str:
        if (name := _qualify_name(key, prefix)) is None or key == "xmlns":
            self.has_changed = True
            return ""
        return f'{name[1]} {name[0]}="{self.escape_text(value, _ATTRIBUTE_ESCAPES)}"'


def needs_escaping(text: str) -> bool:
    """Return whether `text` has a character that may not be written as it is."""
    return _SPECIAL_CHARACTER.search(text) is not None


def overlay_records(base: dict[str, Any], overlay: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `overlay` in its order, with the attributes and children of `base`."""
    record = dict(overlay)
    for tag, base_value in base.items():
        if (value := record.get(tag)) is None:
            record[tag] = base_value
        elif isinstance(base_value, dict) and not isinstance(value, list):
            fields = value if isinstance(value, dict) else {"#text": value}
            record[tag] = overlay_records(base_value, fields)
    return {tag: value for tag, value in record.items() if value is not None}


@lru_cache(maxsize=4096)
def _qualify_name(key: str, prefix: str) -> tuple[str, str] | None:
    """Return the written form of lxml's `{uri}name` and its declaration, or None if invalid."""
    try:
        name = etree.QName(key)
    except ValueError:
        return None
    if name.namespace == _XML_NAMESPACE:
        return f"xml:{name.localname}", ""
    if not name.namespace:
        return name.localname, ""
    uri = Serialiser().escape_text(name.namespace, _ATTRIBUTE_ESCAPES)
    return f"{prefix}:{name.localname}", f' xmlns:{prefix}="{uri}"'
