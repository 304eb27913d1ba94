"""Converts between the JSON tree of the class hierarchy and each class's parents."""

import json
from contextlib import suppress
from typing import Any

from datasets_toolkit.formats.openimages.layout import EXTRA_KEY
from datasets_toolkit.io.nesting import MAX_NESTING_DEPTH, is_too_deep
from datasets_toolkit.io.source import DEFAULT_ENCODING
from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.schema import DataError, Dataset, Location, Problem
from datasets_toolkit.schema.join import find_categories
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import openimages as catalogue

MAX_HIERARCHY_BYTES = 64 << 20

_ROOT_LABEL = "/m/0bl9f"
"""Entity, the root of the official hierarchy."""
_MAX_DEPTH = MAX_NESTING_DEPTH // 2 - 1
_MAX_NODES = 1_000_000

type Parents = dict[str, list[str]]
"""The labels of each label's direct ancestors."""


def read_hierarchy(path: str) -> Any:
    """Return a file's tree, or raise `DataError` if `list_parents` cannot traverse it."""
    text = read_text(path, DEFAULT_ENCODING, MAX_HIERARCHY_BYTES, "class hierarchy")
    try:
        with suppress(RecursionError):
            tree = json.loads(text)
            if not is_too_deep(tree):
                list_parents(tree)
                return tree
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        location = Location(path, getattr(error, "lineno", None))
        raise catalogue.MALFORMED_HIERARCHY.make_error(location) from None
    raise format_catalogue.NESTING_TOO_DEEP.make_error(
        Location(path), file_type="JSON", max_depth=MAX_NESTING_DEPTH
    )


def list_parents(tree: Any) -> Parents:
    """Return the parents of each class of `tree`, without the root. A `Part` is not a subclass."""
    parents: Parents = {}
    queue: list[tuple[Any, str | None]] = [(node, None) for node in tree.get("Subcategory", ())]
    for node, parent in queue:
        if not isinstance(label := node["LabelName"], str):
            raise TypeError("LabelName must be a string")
        label_parents = parents.setdefault(label, [])
        if parent is not None and parent not in label_parents:
            label_parents.append(parent)
        queue += [(child, label) for child in node.get("Subcategory", ())]
    return parents


def make_hierarchy_metadata(tree: Any, labels: list[str]) -> dict[str, Any]:
    """Return the metadata that stores `tree`, or none if the parents of `labels` reproduce it."""
    with suppress(DataError):
        if tree == _build_tree(labels, list_parents(tree)):
            return {}
    return {EXTRA_KEY: {"hierarchy": tree}}


def build_hierarchy(dataset: Dataset, labels: list[str]) -> tuple[Any, list[Problem]]:
    """Return the tree to write or None, and the problems. A stored tree that still fits is kept.

    Args:
        dataset: The dataset.
        labels: The `LabelName` of each of its classes.
    """
    categories = dataset.categories
    name_lists = () if categories.parents is None else [names or () for names in categories.parents]
    parent_names = sorted({name for names in name_lists for name in names})
    rows = dict(zip(parent_names, find_categories(parent_names, categories).tolist(), strict=True))
    parents = {
        label: [labels[rows[name]] for name in names if rows[name] >= 0]
        for label, names in zip(labels, name_lists, strict=False)
    }
    problems = catalogue.PARENT_DROPPED.report_locations(
        [Location(dataset.source, detail=name) for name in parent_names if rows[name] < 0]
    )
    with suppress(KeyError, TypeError, AttributeError):
        tree = dataset.metadata[EXTRA_KEY]["hierarchy"]
        stored_parents = list_parents(tree)
        has_all_classes = set(labels).issuperset(stored_parents)
        if has_all_classes and _list_edges(stored_parents) == _list_edges(parents):
            return tree, problems
        problems.append(catalogue.HIERARCHY_REBUILT.report(Location(dataset.source)))
    return _build_tree(labels, parents) if _list_edges(parents) else None, problems


def _list_edges(parents: Parents) -> set[tuple[str, str]]:
    return {(label, parent) for label, label_parents in parents.items() for parent in label_parents}


def _build_tree(labels: list[str], parents: Parents) -> dict[str, Any]:
    """A class with several parents is repeated, with its subtree, under each of them."""
    children: dict[str | None, list[str]] = {}
    for label in dict.fromkeys(labels):
        for parent in parents.get(label) or (None,):
            children.setdefault(parent, []).append(label)
    visited_labels: list[str | None] = []

    def make_size_error(label: str | None) -> Exception:
        return catalogue.HIERARCHY_TOO_LARGE.make_error(
            Location(detail=label or ""), max_depth=_MAX_DEPTH, max_nodes=_MAX_NODES
        )

    def build_node(label: str | None, depth: int) -> dict[str, Any]:
        visited_labels.append(label)
        if depth > _MAX_DEPTH or len(visited_labels) > _MAX_NODES:
            raise make_size_error(label)
        nodes = [build_node(child, depth + 1) for child in children.get(label, ())]
        return {
            "LabelName": _ROOT_LABEL if label is None else label,
            **({"Subcategory": nodes} if nodes else {}),
        }

    tree = build_node(None, 0)
    if labels_in_cycles := set(labels).difference(visited_labels):
        raise make_size_error(min(labels_in_cycles))
    return tree
