"""Gives a batch its final classes, by the same rules in every format."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Rows
from datasets_toolkit.io.file_index import ClassList, FileIndex
from datasets_toolkit.io.interface import Reader, ReadOptions
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Categories, Location, locate_row, make_object_column
from datasets_toolkit.schema.join import find_categories
lazy from datasets_toolkit.io.class_lists import read_class_list
lazy from datasets_toolkit.schema.catalogue import reading as catalogue

MAX_CLASSES = 100_000
"""The limit on class indices if there is no class list."""


def select_class_list(
    reader: Reader, source: Source, index: FileIndex, options: ReadOptions
) -> ClassList | None:
    """Return the list that `options.names` gives, which is complete, or else the source's own."""
    if options.names is None or "names" not in reader.options:
        return index.class_list
    if reader.read_class_list is None:
        categories = read_class_list(options.names, options.encoding)
    else:
        categories = reader.read_class_list(source, options)
    replaced_list = index.class_list
    return ClassList(
        categories, is_complete=True, replaces=replaced_list and replaced_list.categories
    )


def resolve_classes(
    batch: RecordBatch,
    unselected: RecordBatch | None,
    class_list: ClassList | None,
    source: Source,
) -> RecordBatch:
    """Convert the class keys of a batch to rows of its final categories.

    Args:
        batch: The records to return.
        unselected: The records of other splits, whose classes count too.
        class_list: The result of `select_class_list`. The batch's own list is the default.
        source: The source, for problems.

    Returns:
        The batch without the objects whose class is invalid, for which it has errors.

    Raises:
        UsageError: If the user's list only reorders the list that class indices refer to.
    """
    if batch.class_keys == "rows":
        return batch
    class_list = class_list or batch.class_list
    if batch.class_keys == "indices":
        return _resolve_indices(batch, unselected, class_list, source)
    used_names = {
        name
        for records in (batch, unselected)
        if records is not None
        for name in records.categories.name[_find_used_categories(records)].tolist()
    }
    return _resolve_names(batch, sorted(used_names), class_list)


def _find_used_categories(batch: RecordBatch) -> Bools:
    is_used = np.bincount(batch.objects.category, minlength=len(batch.categories)) > 0
    if batch.labels is not None:
        is_used[batch.labels.category] = True
    return is_used


def _resolve_names(
    batch: RecordBatch, used_names: list[str], class_list: ClassList | None
) -> RecordBatch:
    """Without a list, the classes are the sorted `used_names`."""
    categories = Categories(name=make_object_column([]))
    row_by_name: dict[str, int] = {}
    if class_list is not None:
        categories = class_list.categories
        # Files use a class's code if it has one, so that takes precedence over another's name.
        codes_first = Categories(name=make_object_column(categories.labels), code=categories.name)
        rows = find_categories(used_names, codes_first).tolist()
        row_by_name = {name: row for name, row in zip(used_names, rows, strict=True) if row >= 0}
        batch = _report_unlisted_names(batch, class_list, row_by_name)
    new_names = [name for name in used_names if name not in row_by_name]
    if new_names and not (class_list and class_list.is_complete):
        row_by_name |= {name: row for row, name in enumerate(new_names, len(categories))}
        new_categories = Categories(name=make_object_column(new_names))
        categories = Categories.concatenate([categories, new_categories])
    index_map = np.array([row_by_name.get(name, -1) for name in batch.categories.name], np.int32)
    return replace(
        batch.with_categories(_copy_details(batch.categories, categories, index_map), index_map),
        declares_classes=class_list is not None and class_list.declares_order,
    )


def _copy_details(parsed: Categories, categories: Categories, index_map: Rows) -> Categories:
    """Copy the keypoint names and extra fields that label files give each class."""
    for name in ("keypoints", "extra"):
        if (column := getattr(parsed, name)) is not None:
            values = getattr(categories, name)
            values = np.full(len(categories), None) if values is None else values.copy()
            has_value = (index_map >= 0) & column.astype(bool)
            values[index_map[has_value]] = column[has_value]
            categories = categories.with_columns(**{name: values if values.any() else None})
    return categories


def _report_unlisted_names(
    batch: RecordBatch, class_list: ClassList, row_by_name: dict[str, int]
) -> RecordBatch:
    names = batch.categories.name.tolist()
    spellings = {*class_list.categories.name.tolist(), *class_list.categories.labels}
    is_listed = np.array([name in row_by_name for name in names], bool)
    is_respelt = is_listed & np.array([name not in spellings for name in names], bool)
    unlisted_template = (
        catalogue.CLASS_NOT_IN_LIST if class_list.is_complete else catalogue.CLASS_APPENDED
    )
    for template, is_affected in (
        (unlisted_template, ~is_listed),
        (catalogue.CLASS_CASE_DIFFERS, is_respelt),
    ):
        rows = is_affected[batch.objects.category]
        batch = batch.with_problems(template.report_rows(batch.objects, rows, batch.locate_object))
    if (labels := batch.labels) is not None and class_list.is_complete:
        problems = catalogue.LABEL_CLASS_NOT_IN_LIST.report_rows(
            labels,
            ~is_listed[labels.category],
            lambda row: batch.locate_image(labels.image[row], names[labels.category[row]]),
        )
        return batch.with_problems(problems)
    return batch


def _resolve_indices(
    batch: RecordBatch, unselected: RecordBatch | None, class_list: ClassList | None, source: Source
) -> RecordBatch:
    """Without a list, each class is named by its index."""
    objects = batch.objects
    class_count = MAX_CLASSES if class_list is None else len(class_list.categories)
    is_invalid = (objects.category < 0) | (objects.category >= class_count)

    def locate_object(row: int) -> Location:
        file = batch.locate_image(objects.image[row]).file
        return locate_row(objects, row, file, f"class {objects.category[row]}")

    template = catalogue.CLASS_INDEX_NOT_IN_LIST if class_list else catalogue.INVALID_CLASS_INDEX
    problems = template.report_rows(objects, is_invalid, locate_object, max_index=class_count - 1)
    if class_list is None:
        indices = objects.category
        if unselected is not None:
            indices = np.concatenate([indices, unselected.objects.category])
        names = map(str, range(indices[indices < MAX_CLASSES].max(initial=-1) + 1))
        categories = Categories(name=make_object_column(names))
        problems.append(catalogue.NO_CLASS_LIST.report(Location(str(source))))
    else:
        categories = class_list.categories
        _reject_reordered_list(class_list, source)
    return replace(
        batch,
        categories=categories,
        objects=objects.take(~is_invalid) if is_invalid.any() else objects,
        declares_classes=True,
    ).with_problems(problems)


def _reject_reordered_list(class_list: ClassList, source: Source) -> None:
    """The same names in another order would give every object another class's name."""
    if class_list.replaces is None:
        return
    names, declared_names = class_list.categories.name.tolist(), class_list.replaces.name.tolist()
    if names != declared_names and sorted(names) == sorted(declared_names):
        raise catalogue.CLASS_LIST_REORDERED.make_error(Location(str(source)))
