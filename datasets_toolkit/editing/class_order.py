"""Renumbers classes without changing the class of any object."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.editing.changes import make_locations
from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.geometry.duplicates import find_first_occurrences, is_duplicate
from datasets_toolkit.schema import Categories, Dataset, Problem, UsageError
from datasets_toolkit.schema.join import find_categories
lazy from datasets_toolkit.schema.catalogue import editing as catalogue


def reorder_classes(dataset: Dataset, order: Categories) -> tuple[Dataset, list[Problem]]:
    """Give each class the index that it has in `order`.

    Args:
        dataset: The dataset to edit.
        order: The classes in their new order, matched by code or else by name. One that `dataset`
            lacks is added without objects, and an unused class that `order` lacks is removed.

    Returns:
        The dataset, and the notices that list the changes. Class ids are those of `order` if it
        has any. Otherwise existing ids become consecutive from 1, or from 0 if one of them is 0.

    Raises:
        UsageError: If `order` has a class twice, or lacks one that has objects or labels.
    """
    old_categories = dataset.categories
    old_rows = find_categories(order.labels, old_categories)
    old_rows = np.where(
        old_rows >= 0, old_rows, find_categories(order.name.tolist(), old_categories)
    )
    is_known = old_rows >= 0
    keys = [row if row >= 0 else label for row, label in zip(old_rows, order.labels, strict=True)]
    if repeated := make_locations(order.name[is_duplicate(find_first_occurrences(keys))]):
        raise UsageError(catalogue.CLASS_REPEATED_IN_ORDER.report_locations(repeated))
    new_indices = np.full(len(old_categories), -1, np.int32)
    new_indices[old_rows[is_known]] = np.flatnonzero(is_known)
    _require_used_classes(dataset, new_indices)

    added_rows = len(old_categories) + np.arange(len(order))
    categories = Categories.concatenate([old_categories, order]).take(
        np.where(is_known, old_rows, added_rows)
    )
    ids = order.id
    if ids is None and old_categories.id is not None:
        ids = np.arange(len(order)) + (0 not in old_categories.id.tolist())
    categories = categories.with_columns(id=ids)

    old_numbers = range(len(old_categories)) if old_categories.id is None else old_categories.id
    new_numbers = range(len(order)) if ids is None else ids
    changes = [
        f"{name}: {old_number} is now {new_numbers[index]}"
        for name, old_number, index in zip(
            old_categories.name, old_numbers, new_indices.tolist(), strict=True
        )
        if index >= 0 and old_number != new_numbers[index]
    ]
    problems = [
        problem
        for template, details in (
            (catalogue.CLASS_INDEX_CHANGED, changes),
            (catalogue.CLASS_ADDED, order.name[~is_known]),
            (catalogue.CLASS_REMOVED, old_categories.name[new_indices < 0]),
        )
        for problem in template.report_locations(make_locations(details))
    ]
    dataset = dataset.with_categories(categories, new_indices)
    return replace(dataset, declares_classes=True), problems


def _require_used_classes(dataset: Dataset, new_indices: Rows) -> None:
    is_used = np.zeros(len(new_indices), bool)
    is_used[dataset.objects.category] = True
    if dataset.labels is not None:
        is_used[dataset.labels.category] = True
    if missing := make_locations(dataset.categories.name[is_used & (new_indices < 0)]):
        raise UsageError(catalogue.CLASS_MISSING_FROM_ORDER.report_locations(missing))
