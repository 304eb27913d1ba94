"""Renames splits on request, and aligns the splits of the sources of a merge by role."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from datasets_toolkit.editing.changes import make_locations, with_problems
from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.schema import Dataset
from datasets_toolkit.schema.catalogue.template import ProblemTemplate
from datasets_toolkit.schema.dataset import SPLIT_METADATA
from datasets_toolkit.schema.splits import (
    SPLIT_ROLES,
    get_named_roles,
    get_path_role,
    get_split_role,
    resolve_split,
)
lazy from datasets_toolkit.schema.catalogue import editing as catalogue


def rename_splits(dataset: Dataset, rename_split: Mapping[str, str]) -> Dataset:
    """Rename splits simultaneously. Splits that end with the same name are merged.

    Args:
        dataset: The dataset to edit.
        rename_split: New names by old name. An old name is resolved like `split`.

    Returns:
        The dataset with the new names, and a problem that lists the changes.

    Raises:
        UsageError: An old name matches no split or several, a split has two new names, or
            `rename_split` is not a mapping of non-empty strings.
    """
    if not isinstance(rename_split, Mapping) or not all(
        isinstance(name, str) and name.strip() for pair in rename_split.items() for name in pair
    ):
        raise catalogue.INVALID_SPLIT_RENAMES.make_error(value=rename_split)
    new_names: dict[str, str] = {}
    for requested_split, new_name in rename_split.items():
        old_name = resolve_split(requested_split, dataset.splits, dataset.source)
        if new_names.setdefault(old_name, new_name) != new_name:
            raise catalogue.CONFLICTING_SPLIT_RENAMES.make_error(
                old_name=old_name, first_name=new_names[old_name], second_name=new_name
            )
    leak_locations = make_locations(
        f"{old_name} is now {new_name}"
        for old_name, new_name in new_names.items()
        if (get_split_role(old_name), get_split_role(new_name)) == ("test", "train")
    )
    return with_problems(
        _apply_names(dataset, new_names, catalogue.SPLIT_RENAMED),
        catalogue.TEST_RENAMED_TO_TRAIN.report_locations(leak_locations),
    )


def assign_path_splits(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Put each source without splits into the split that its path names, where the role matters.

    A merged dataset has no path from which a writer could take a role. The roles are kept if one
    is test, if they differ, if a val source is merged with one without a role, or if another source
    has splits.

    Args:
        datasets: The sources of a merge.

    Returns:
        The datasets, in order. Each one that gained a split has a problem that says so.
    """
    path_roles = [None if dataset.splits else get_path_role(dataset.source) for dataset in datasets]
    distinct_roles = set(path_roles) - {None}
    has_splits = any(dataset.splits for dataset in datasets)
    is_val_mixed = "val" in path_roles and None in path_roles
    if not ("test" in distinct_roles or len(distinct_roles) > 1 or is_val_mixed or has_splits):
        return list(datasets)
    updated_datasets = []
    for dataset, role in zip(datasets, path_roles, strict=True):
        locations = make_locations([f"{dataset.source} is now {role}"] if role else [])
        problems = catalogue.PATH_SPLIT_ASSIGNED.report_locations(locations)
        updated_datasets.append(with_problems(dataset.with_path_split(), problems))
    return updated_datasets


def unify_split_names(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Name splits after their role where the datasets have different names for that role.

    A role is left unchanged if any dataset has several splits with it, such as `val1` and `val2`.
    Combined splits such as `trainval` keep their names.

    Args:
        datasets: The sources of a merge.

    Returns:
        The datasets, in order, with `train2017` renamed to `train` if another one has `train`.
    """
    new_names: dict[str, str] = {}
    for role in SPLIT_ROLES:
        names_by_dataset = [
            [
                name
                for name in dataset.splits
                if get_split_role(name) == role and len(get_named_roles(name)) == 1
            ]
            for dataset in datasets
        ]
        distinct_names = {name for names in names_by_dataset for name in names}
        if len(distinct_names) > 1 and max(map(len, names_by_dataset)) == 1:
            new_names |= dict.fromkeys(distinct_names, role)
    template = catalogue.SPLIT_RENAMED_TO_ROLE
    return [_apply_names(dataset, new_names, template) for dataset in datasets]


def _apply_names(
    dataset: Dataset, new_names: Mapping[str, str], template: ProblemTemplate
) -> Dataset:
    """Rename the splits and their metadata, and report each new name with `template`."""
    changes = [
        f"{name} is now {new_names[name]}"
        for name in dataset.splits
        if new_names.get(name, name) != name
    ]
    if not changes:
        return dataset
    splits: dict[str, Rows] = {}
    for old_name, rows in dataset.splits.items():
        name = new_names.get(old_name, old_name)
        splits[name] = np.union1d(splits[name], rows) if name in splits else rows
    metadata = dict(dataset.metadata)
    problems = template.report_locations(make_locations(changes))
    if isinstance(old_metadata := metadata.get(SPLIT_METADATA), dict):
        new_metadata = metadata[SPLIT_METADATA] = {}
        dropped_names = [
            name
            for name, value in old_metadata.items()
            if new_metadata.setdefault(new_names.get(name, name), value) != value
        ]
        locations = make_locations(dropped_names)
        problems += catalogue.SPLIT_METADATA_CONFLICT.report_locations(locations)
    return with_problems(replace(dataset, splits=splits, metadata=metadata), problems)
