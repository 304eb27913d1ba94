"""Merges the metadata of several datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from datasets_toolkit.editing.changes import make_locations
from datasets_toolkit.schema import Dataset, Problem, make_object_column
from datasets_toolkit.schema.dataset import SPLIT_METADATA
lazy from datasets_toolkit.schema.catalogue import editing as catalogue


def merge_metadata(
    datasets: Sequence[Dataset],
) -> tuple[list[Dataset], dict[str, Any], list[Problem]]:
    """Merge metadata recursively, and pool the COCO licences.

    Args:
        datasets: The sources of a merge. In a conflict, the earlier source's value is kept.

    Returns:
        The datasets with their images' licence ids updated to the pooled list, the merged
        metadata, and the problems that list the dropped values and the new licence ids.
    """
    licences_by_id: dict[Any, dict[str, Any]] = {}
    id_changes: list[str] = []
    dropped_keys: list[str] = []
    merged_metadata: dict[str, Any] = {}
    updated_datasets = []
    for dataset in datasets:
        metadata, new_ids = dict(dataset.metadata), {}
        if metadata.pop(SPLIT_METADATA, None):
            dropped_keys.append(f"{dataset.source}: the metadata of each split except the first")
        if _is_licence_list(metadata.get("licenses")):
            new_ids = _add_licences(licences_by_id, metadata["licenses"])
            metadata["licenses"] = merged_metadata["licenses"] = list(licences_by_id.values())
        id_changes += [
            f"{dataset.source}: {old_id} is now {new_id}" for old_id, new_id in new_ids.items()
        ]
        key_prefix = f"{dataset.source}: "
        merged_metadata = _merge_mappings(merged_metadata, metadata, key_prefix, dropped_keys)
        updated_datasets.append(_replace_licence_ids(dataset, new_ids))
    problems = catalogue.METADATA_CONFLICT.report_locations(make_locations(dropped_keys))
    problems += catalogue.LICENCE_ID_CHANGED.report_locations(make_locations(id_changes))
    return updated_datasets, merged_metadata, problems


def _merge_mappings(
    earlier: Mapping[str, Any], later: Mapping[str, Any], key_prefix: str, dropped_keys: list[str]
) -> dict[str, Any]:
    """Add `later`'s keys to a copy of `earlier`, and append each conflict to `dropped_keys`."""
    merged = dict(earlier)
    for key, value in later.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merge_mappings(merged[key], value, f"{key_prefix}{key}.", dropped_keys)
        elif merged.setdefault(key, value) != value:
            dropped_keys.append(f"{key_prefix}{key}")
    return merged


def _is_licence_list(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(licence, dict) and isinstance(licence.get("id"), int | str) for licence in value
    )


def _add_licences(
    licences_by_id: dict[Any, dict[str, Any]], source_licences: list[dict[str, Any]]
) -> dict[Any, Any]:
    """Add `source_licences` to `licences_by_id`, and return the new id for each id that collides.

    A licence whose id belongs to a different licence takes the id of an equal one if there is
    any, and otherwise the next unused integer.
    """
    new_ids = {}
    used_ids = {*licences_by_id, *(licence["id"] for licence in source_licences)}
    for licence in source_licences:
        if licences_by_id.setdefault(licence["id"], licence) != licence:
            equal_licence_ids = (
                licence_id
                for licence_id, pooled_licence in licences_by_id.items()
                if pooled_licence == licence | {"id": licence_id}
            )
            max_id = max((used_id for used_id in used_ids if isinstance(used_id, int)), default=0)
            new_id = new_ids[licence["id"]] = next(equal_licence_ids, max_id + 1)
            licences_by_id[new_id] = licence | {"id": new_id}
            used_ids.add(new_id)
    return new_ids


def _replace_licence_ids(dataset: Dataset, new_ids: dict[Any, Any]) -> Dataset:
    if not new_ids or dataset.images.extra is None:
        return dataset
    old_ids = list(new_ids)  # A list, because an image's `license` value may be unhashable.
    extra_column = make_object_column(
        extra | {"license": new_ids[extra["license"]]}
        if extra and extra.get("license") in old_ids
        else extra
        for extra in dataset.images.extra
    )
    return replace(dataset, images=dataset.images.with_columns(extra=extra_column))
