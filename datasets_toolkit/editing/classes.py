"""Resolves, renames and merges classes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
lazy from difflib import get_close_matches

import numpy as np

from datasets_toolkit.editing.changes import make_locations, with_problems
from datasets_toolkit.editing.skeletons import unify_skeletons
from datasets_toolkit.editing.stored_shapes import rename_stored_shapes
from datasets_toolkit.geometry.arrays import Ints, Rows
from datasets_toolkit.schema import (
    Categories,
    Dataset,
    Labels,
    Location,
    UsageError,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.join import find_categories
from datasets_toolkit.schema.tables import ABSENT
lazy from datasets_toolkit.schema.catalogue import editing as catalogue

_DESCRIPTIVE_COLUMNS = ("supercategory", "code", "parents", "frequency", "extra")


def resolve_class_names(names_or_codes: Iterable[str], categories: Categories) -> dict[str, str]:
    """Look up classes by name or code.

    Args:
        names_or_codes: Class names, or codes such as WordNet ids.
        categories: The classes to search.

    Returns:
        The class name for each element of `names_or_codes`.

    Raises:
        UsageError: With the code `unknown-category`, listing every element that matches no class.
    """
    class_names, queries = categories.name.tolist(), list(names_or_codes)
    exact_names = set(class_names)
    rows = find_categories(queries, categories).tolist()
    names_by_query = {
        query: query if query in exact_names else class_names[row]
        for query, row in zip(queries, rows, strict=True)
        if row >= 0 or query in exact_names
    }
    if unknown_queries := [query for query in queries if query not in names_by_query]:
        locations = [_suggest_class_names(query, class_names) for query in unknown_queries]
        raise UsageError(catalogue.UNKNOWN_CLASS.report_locations(locations))
    return names_by_query


def resolve_renames(rename: Mapping[str, str], categories: Categories) -> dict[str, str]:
    """Validate the `rename` option, and resolve its keys to class names.

    Args:
        rename: New class names by old name or code.
        categories: The classes to search.

    Returns:
        New class names by old name.

    Raises:
        UsageError: A key matches no class, or a value is not a non-empty string.
    """
    for old_name, new_name in rename.items():
        if not (isinstance(new_name, str) and new_name.strip()):
            raise catalogue.INVALID_NEW_CLASS_NAME.make_error(old_name=old_name, new_name=new_name)
    return {name: rename[query] for query, name in resolve_class_names(rename, categories).items()}


def rename_classes(dataset: Dataset, renames: Mapping[str, str]) -> Dataset:
    """Rename classes simultaneously. Classes that end with the same name are merged.

    Args:
        dataset: The dataset to edit.
        renames: New class names by old name. Names that `dataset` does not have are ignored.

    Returns:
        The edited dataset, whose problems list the changes.

    Raises:
        DataError: As `merge_classes`.
    """
    dataset = rename_stored_shapes(dataset, renames)
    old_names = dataset.categories.name.tolist()
    new_names = [renames.get(name, name) for name in old_names]
    locations = make_locations(
        f"{old_name} is now {new_name}"
        for old_name, new_name in zip(old_names, new_names, strict=True)
        if old_name != new_name
    )
    if not locations:
        return dataset
    if (parents := dataset.categories.parents) is not None:
        parents = make_object_column(
            parent_names and sorted({renames.get(name, name) for name in parent_names} - {new_name})
            for parent_names, new_name in zip(parents, new_names, strict=True)
        )
        dataset = replace(dataset, categories=dataset.categories.with_columns(parents=parents))
    target_names = set(renames.values())
    keys = [name if name in target_names else row for row, name in enumerate(new_names)]
    dataset = merge_classes(dataset, new_names, keys)
    return with_problems(dataset, catalogue.CLASS_RENAMED.report_locations(locations))


def merge_classes(dataset: Dataset, new_names: Sequence[str], keys: Sequence[Hashable]) -> Dataset:
    """Set every class's name, and merge the classes that have equal keys.

    Args:
        dataset: The dataset to edit.
        new_names: The new name of each row of `dataset.categories`.
        keys: The merge key of each row. Rows with equal keys must have equal new names.

    Returns:
        The edited dataset, whose problems list the dropped field values and image-level labels.

    Raises:
        DataError: With the code `skeleton-mismatch`, if the keypoints cannot be matched.
    """
    old_categories = dataset.categories
    rows_by_key: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        rows_by_key.setdefault(key, []).append(row)
    # A class that already has the new name goes first, so the merged class has its id and order.
    groups = sorted(
        sorted(rows, key=lambda row: old_categories.name[row] != new_names[row])
        for rows in rows_by_key.values()
    )
    new_indices = np.zeros(len(old_categories), np.int32)
    for new_index, group in enumerate(groups):
        new_indices[group] = new_index
    dataset = unify_skeletons(dataset, groups)
    first_rows = np.array([group[0] for group in groups], np.int32)
    columns, dropped_values = _merge_descriptive_columns(old_categories, new_names, groups)
    categories = dataset.categories.take(first_rows).with_columns(
        name=make_object_column(new_names[row] for row in first_rows.tolist()), **columns
    )
    problems = catalogue.CLASS_FIELD_DROPPED.report_locations(make_locations(dropped_values))
    if (labels := dataset.labels) is not None:
        name_counts = np.array([len(set(old_categories.name[group])) for group in groups], np.int64)
        dataset = replace(dataset, labels=_deduplicate_labels(labels, new_indices, name_counts))
        if dropped_count := len(labels) - len(dataset.labels or ()):
            problems.append(catalogue.CONFLICTING_LABEL_DROPPED.report(count=dropped_count))
    return with_problems(dataset.with_categories(categories, new_indices), problems)


def _suggest_class_names(query: str, class_names: list[str]) -> Location:
    """Return a location that shows `query` and the most similar class names, ignoring case."""
    folded_names = {name: name.casefold() for name in class_names}
    matches = get_close_matches(str(query).casefold(), set(folded_names.values()), cutoff=0.3)
    suggestions = ", ".join(
        repr(name) for match in matches for name in folded_names if folded_names[name] == match
    )
    return Location(detail=f"{query!r}; most similar: {suggestions}" if matches else repr(query))


def _merge_descriptive_columns(
    categories: Categories, new_names: Sequence[str], groups: list[list[int]]
) -> tuple[dict[str, Any], list[str]]:
    """Return the columns with one value per group, and a description of each dropped value.

    A group takes the first non-empty value among the classes that already have the new name. If
    no class has that name, it takes a value only if all of its classes have the same one.
    """
    columns, dropped_values = {}, []
    for column_name in _DESCRIPTIVE_COLUMNS:
        if (column := getattr(categories, column_name)) is None:
            continue
        merged_values = []
        for group in groups:
            first_value = column[group[0]]
            target_values = [column[row] for row in group if categories.name[row] == new_names[row]]
            is_shared = not target_values and all(column[row] == first_value for row in group)
            value = first_value if is_shared else next(filter(None, target_values), None)
            merged_values.append(value)
            dropped_values += [
                f"{categories.name[row]}: {column_name} {column[row]!r}"
                for row in group
                if column[row] and column[row] != value
            ]
        columns[column_name] = make_optional_column(merged_values)
    return columns, dropped_values


def _deduplicate_labels(labels: Labels, new_indices: Rows, name_counts: Ints) -> Labels:
    """Keep the label with the highest status for each image and merged class.

    A merged class is verified absent from an image only if all of its original classes are.

    Args:
        labels: Image-level labels that refer to the original classes.
        new_indices: (original classes,) int32 index of each one's merged class.
        name_counts: (merged classes,) int64 number of distinct original names in each.
    """
    merged_class = new_indices[labels.category]
    pair_keys = labels.image.astype(np.int64) * len(name_counts) + merged_class
    order = np.lexsort((-labels.status, pair_keys))
    _, starts, label_counts = np.unique(pair_keys[order], return_index=True, return_counts=True)
    best_rows = order[starts]
    is_complete = label_counts >= name_counts[merged_class[best_rows]]
    return labels.take(np.sort(best_rows[(labels.status[best_rows] != ABSENT) | is_complete]))
