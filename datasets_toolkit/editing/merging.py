"""Concatenates datasets, and merges their classes by name."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from datasets_toolkit.editing.changes import (
    MAX_EXAMPLES,
    make_locations,
    with_problems,
    with_source_locations,
)
from datasets_toolkit.editing.classes import merge_classes, rename_classes, resolve_renames
from datasets_toolkit.editing.metadata import merge_metadata
from datasets_toolkit.editing.name_collisions import merge_colliding_images, rename_colliding_images
from datasets_toolkit.editing.split_names import assign_path_splits, unify_split_names
from datasets_toolkit.editing.stored_shapes import list_editable_classes
from datasets_toolkit.geometry.arrays import Ids
from datasets_toolkit.schema import Categories, Dataset, Location, Problem, make_id_column
from datasets_toolkit.schema.columns import compute_offsets
lazy from datasets_toolkit.schema.catalogue import editing as catalogue

_MAX_CLASS_NAMES_SHOWN = 5


def merge_datasets(
    datasets: Sequence[Dataset], rename: Mapping[str, str], same_images: bool
) -> Dataset:
    """Merge datasets into one, with new image, object and caption ids.

    Args:
        datasets: The sources, in order. In a conflict, the earlier source's value is kept.
        rename: New class names by old name or code, applied to each source first.
        same_images: Whether images of the same name are one image. If not, later ones are renamed.

    Returns:
        The merged dataset, whose problems list the changes after those of the sources.

    Raises:
        UsageError: `rename` is invalid, or names a class that no source has.
        DataError: The keypoints of merged classes cannot be matched; or, with `same_images`,
            images of the same name differ in size or are in one source.
    """
    all_categories = Categories.concatenate(list(map(list_editable_classes, datasets)))
    renames = resolve_renames(rename, all_categories)
    datasets = [
        rename_classes(
            with_source_locations(replace(dataset, source=dataset.source or f"dataset {number}")),
            renames,
        )
        for number, dataset in enumerate(assign_path_splits(datasets), 1)
    ]
    datasets, metadata, problems = merge_metadata(unify_split_names(datasets))
    merged = replace(_concatenate_datasets(datasets), metadata=metadata)
    merged = with_problems(merged, problems + _report_source_differences(datasets))
    image_counts = [len(dataset.images) for dataset in datasets]
    source_indices = np.repeat(np.arange(len(datasets)), image_counts)
    resolve_collisions = merge_colliding_images if same_images else rename_colliding_images
    merged = resolve_collisions(merged, source_indices)
    merged = merge_classes(merged, merged.categories.name.tolist(), _compute_class_keys(datasets))
    return _renumber_ids(merged, datasets)


def _concatenate_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate every table and split, and offset the columns that index another table."""
    offsets_by_column = {
        "image": compute_offsets([len(dataset.images) for dataset in datasets]).tolist(),
        "category": compute_offsets([len(dataset.categories) for dataset in datasets]).tolist(),
    }
    tables: dict[str, Any] = {}
    for table_name in ("images", "categories", "objects", "captions", "labels"):
        source_tables = [
            table.with_columns(
                **{
                    column_name: getattr(table, column_name) + offsets[source_index]
                    for column_name, offsets in offsets_by_column.items()
                    if hasattr(table, column_name)
                }
            )
            for source_index, dataset in enumerate(datasets)
            if (table := getattr(dataset, table_name)) is not None
        ]
        tables[table_name] = (
            type(source_tables[0]).concatenate(source_tables) if source_tables else None
        )
    rows_by_split: dict[str, list[Any]] = {}
    for dataset, image_offset in zip(datasets, offsets_by_column["image"], strict=False):
        for split_name, rows in dataset.splits.items():
            rows_by_split.setdefault(split_name, []).append(rows + image_offset)
    protocols = {dataset.protocol for dataset in datasets}
    formats = {dataset.format for dataset in datasets}
    layouts = {dataset.layout for dataset in datasets}
    return Dataset(
        **tables,
        splits={name: np.concatenate(rows) for name, rows in rows_by_split.items()},
        declares_classes=all(dataset.declares_classes for dataset in datasets),
        protocol=protocols.pop() if len(protocols) == 1 else "coco",
        format=formats.pop() if len(formats) == 1 else None,
        layout=layouts.pop() if len(layouts) == 1 else None,
        input_paths=frozenset().union(*(dataset.input_paths for dataset in datasets)),
        problems=tuple(problem for dataset in datasets for problem in dataset.problems),
    )


def _report_source_differences(datasets: Sequence[Dataset]) -> list[Problem]:
    """Report the sources that differ from the others in classes, splits or protocol."""
    all_names = dict.fromkeys(name for dataset in datasets for name in dataset.categories.name)
    details = []
    for dataset in datasets:
        class_names = set(dataset.categories.name)
        if missing_names := [name for name in all_names if name not in class_names]:
            shown_names = ", ".join(missing_names[:_MAX_CLASS_NAMES_SHOWN])
            omitted_count = len(missing_names) - _MAX_CLASS_NAMES_SHOWN
            suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
            details.append(f"{dataset.source} lacks {shown_names}{suffix}")
    problems = catalogue.CLASSES_DIFFER.report_locations(make_locations(details))
    if any(dataset.splits for dataset in datasets):
        problems += catalogue.SOURCE_WITHOUT_SPLITS.report_locations(
            make_locations(str(dataset.source) for dataset in datasets if not dataset.splits)
        )
    if len({dataset.protocol for dataset in datasets}) > 1:
        problems.append(catalogue.PROTOCOLS_DIFFER.report())
    return problems


def _compute_class_keys(datasets: Sequence[Dataset]) -> list[Hashable]:
    """Return the merge key of every class of every source, which is normally its name.

    If any source has several classes of one name, the key also has the class's code, or else the
    number of its occurrence in its source.
    """
    ambiguous_names = {
        name
        for dataset in datasets
        for name, count in Counter(dataset.categories.name.tolist()).items()
        if count > 1
    }
    keys: list[Hashable] = []
    for dataset in datasets:
        occurrences: Counter[str] = Counter()
        for row, name in enumerate(dataset.categories.name):
            occurrences[name] += 1
            code = None if dataset.categories.code is None else dataset.categories.code[row]
            keys.append((name, code or occurrences[name]) if name in ambiguous_names else name)
    return keys


def _renumber_ids(merged: Dataset, datasets: Sequence[Dataset]) -> Dataset:
    """Assign new ids. A table without ids gets none, which a writer would report as dropped."""
    tables: dict[str, Any] = {}
    problems = []
    for table_name, template, locate in (
        ("images", catalogue.IMAGE_ID_CHANGED, merged.locate_image),
        ("objects", catalogue.OBJECT_ID_CHANGED, merged.locate_object),
        ("captions", catalogue.CAPTION_ID_CHANGED, lambda _, detail: Location(detail=detail)),
    ):
        table = getattr(merged, table_name)
        if table is None or (old_ids := table.id) is None:
            continue
        new_ids = np.arange(1, len(table) + 1)
        tables[table_name] = table.with_columns(id=new_ids)
        problems += template.report_rows(
            tables[table_name],
            (old_ids != new_ids) & (old_ids != -1) & np.not_equal(old_ids, np.array(None)),
            partial(_locate_id_change, locate, old_ids),
            max_locations=MAX_EXAMPLES,
        )
    if merged.categories.id is not None:
        class_ids, changes = _assign_class_ids(merged.categories, datasets)
        tables["categories"] = merged.categories.with_columns(id=class_ids)
        problems += catalogue.CLASS_ID_CHANGED.report_locations(make_locations(changes))
    return with_problems(replace(merged, **tables), problems)


def _locate_id_change(locate: Callable[[int, str], Location], old_ids: Ids, row: int) -> Location:
    return locate(row, f"{old_ids[row]} is now {row + 1}")


def _assign_class_ids(categories: Categories, datasets: Sequence[Dataset]) -> tuple[Ids, list[str]]:
    """Return the merged classes' ids, and a description of each change.

    Trained models depend on class ids, so the ids are kept if all the sources agree on them.
    Otherwise they are consecutive from 1, or from 0 if a source has the id 0.
    """
    name_id_pairs = dict.fromkeys(
        pair
        for dataset in datasets
        if dataset.categories.id is not None
        for pair in zip(dataset.categories.name, dataset.categories.id.tolist(), strict=True)
    )
    old_ids, names = dict(list(name_id_pairs)), categories.name.tolist()
    if len(name_id_pairs) == len(old_ids) == len(set(old_ids.values())) == len(names):
        return make_id_column([old_ids[name] for name in names]), []
    first_id = 0 if any(old_id == 0 for _, old_id in name_id_pairs) else 1
    new_ids = {name: new_id for new_id, name in enumerate(names, first_id)}
    changes = [
        f"{name}: {old_id} is now {new_ids[name]}"
        for name, old_id in name_id_pairs
        if old_id != new_ids[name]
    ]
    return np.arange(first_id, first_id + len(names)), changes
