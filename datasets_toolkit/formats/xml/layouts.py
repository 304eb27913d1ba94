"""Rewrites the element structures of other labelling tools as one `<object>` for each box."""

from copy import deepcopy

lazy from lxml import etree
lazy from lxml.etree import _Element

from datasets_toolkit.schema.names import get_base_name


def normalise_layout(root: _Element) -> None:
    """Modify a document in place. One that is already standard, or is unknown, is unchanged."""
    if root.tag == "doc" and root.find("outputs") is not None:  # Colabeler.
        root.tag = "annotation"
        if root.find("filename") is None and (path := root.findtext("path")):
            etree.SubElement(root, "filename").text = get_base_name(path)
    if root.tag != "annotation":
        return
    for wrapper in list(root.iterchildren("outputs", "objects")):
        if all(child.tag == "object" for child in wrapper):
            _replace_element(root, wrapper, list(wrapper))
    for element in root.findall("object"):
        if len(element) and all(child.tag == "item" for child in element):
            for item in element:
                item.tag = "object"
            _replace_element(root, element, list(element))
    for element in root.findall("object"):
        if len(element.findall("bndbox")) > 1:
            _replace_element(root, element, _split_object(element))


def _split_object(element: _Element) -> list[_Element]:
    """Return an object for each box. A tag that occurs once for each box is distributed too."""
    box_count = len(element.findall("bndbox"))
    columns = [
        children
        for tag in ("name", "pose", "truncated", "occluded", "difficult", "confidence", "bndbox")
        if len(children := element.findall(tag)) == box_count
    ]
    for children in columns:
        for child in children:
            element.remove(child)
    objects = [deepcopy(element) for _ in range(box_count)]
    for new_object, *children in zip(objects, *columns, strict=True):
        new_object.extend(children)
    return objects


def _replace_element(parent: _Element, element: _Element, replacements: list[_Element]) -> None:
    for replacement in replacements:
        element.addprevious(replacement)
    parent.remove(element)
