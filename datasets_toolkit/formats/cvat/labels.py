"""CVAT's `<meta>`: the declared labels and their attribute types, with XML stored as JSON."""

import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

from lxml import etree
from lxml.etree import _Element

Tree = list[Any]
"""An element as `[tag, attributes, text or list of trees]`."""

LABELS_PATH = "*/labels"
"""From `<meta>`, through `<task>`, `<job>` or `<project>`."""
TASK_META = ["meta", {}, [["task", {}, [["mode", {}, "annotation"], ["labels", {}, ""]]]]]
PROJECT_META = ["meta", {}, [["project", {}, [["subsets", {}, ""], ["labels", {}, ""]]]]]
"""What is written for a dataset without a stored `<meta>`, before labels and subsets are added."""
IMAGE_TAG_LABEL = "image_attributes"
"""The label of the `<tag>` for the image attributes that belong to no other. It is not a class."""


class Label(NamedTuple):
    """One declared label.

    Attributes:
        details: Its children other than `<name>`: colour, type and attributes.
        points: A skeleton's points, which are labels with this one as their `<parent>`.
        point_names: The names of those.
        input_types: The `<input_type>` of each attribute by name.
    """

    details: list[Tree]
    points: list[Tree]
    point_names: list[str]
    input_types: dict[str, str]


def convert_to_tree(element: _Element) -> Tree:
    """Return an element as JSON values."""
    content = list(map(convert_to_tree, element)) or element.text or ""
    return [element.tag, dict(element.items()), content]


def append_tree(parent: _Element, tree: Tree) -> _Element:
    """Append the element for `tree` to `parent`, and return it."""
    tag, attributes, content = tree
    element = etree.SubElement(parent, tag, attributes)
    if isinstance(content, str):
        element.text = content or None
    else:
        for child in content:
            append_tree(element, child)
    return element


def parse_labels(element: _Element) -> dict[str, Label]:
    """Return the labels in `<labels>` by name, in order."""
    labels: dict[str, Label] = {}
    for label in sorted(element.iterfind("label"), key=lambda item: bool(item.findtext("parent"))):
        name = label.findtext("name") or ""
        if parent := labels.get(label.findtext("parent") or ""):
            parent.points.append(convert_to_tree(label))
            parent.point_names.append(name)
        elif name:
            details = [
                convert_to_tree(child)
                for child in label
                if child.tag != "name" and (child.tag != "attributes" or len(child))
            ]
            labels.setdefault(name, Label(details, [], [], parse_input_types(label)))
    return labels


def parse_input_types(label: _Element) -> dict[str, str]:
    """Return the `<input_type>` of each attribute that a `<label>` declares."""
    return {
        attribute.findtext("name") or "": attribute.findtext("input_type") or "text"
        for attribute in label.iterfind("attributes/attribute")
    }


def declare_attribute(name: str, values: list[Any]) -> Tree:
    """Return the declaration under which all `values` are read back with their type."""
    value_types = set(map(type, values))
    input_type, choices = "text", [""]
    if value_types == {bool}:
        input_type, choices = "checkbox", ["false"]
    elif value_types <= {int, float}:
        step = "1" if value_types == {int} else "0.01"
        input_type, choices = "number", [repr(min(values)), repr(max(values)), step]
    fields = {
        "name": name,
        "mutable": "False",
        "input_type": input_type,
        "default_value": choices[0],
        "values": "\n".join(choices),
    }
    return ["attribute", {}, [[tag, {}, text] for tag, text in fields.items()]]


def format_attribute(value: object) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_attribute(text: str, input_type: str | None) -> Any:
    """Return a checkbox as a boolean and a number as a number, if that reproduces `text`."""
    if input_type == "checkbox" and text in ("true", "false"):
        return text == "true"
    if input_type == "number":
        for number_type in (int, float):
            with suppress(ValueError, OverflowError):
                if math.isfinite(value := number_type(text)) and repr(value) == text:
                    return value
    return text
