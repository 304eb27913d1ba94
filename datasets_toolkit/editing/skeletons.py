"""Unifies the keypoint lists and skeletons of classes that are about to be merged."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.editing.changes import make_locations, with_problems
from datasets_toolkit.schema import (
    Categories,
    Dataset,
    Location,
    Objects,
    Ragged,
    make_optional_column,
)
from datasets_toolkit.schema.columns import compute_offsets
lazy from datasets_toolkit.schema.catalogue import editing as catalogue


class _KeypointMapping(NamedTuple):
    """Maps one class's keypoint list to that of its merged class.

    Attributes:
        new_indices: The 0-based index of each of the class's keypoints in the merged list.
        keypoint_count: The length of the merged list.
    """

    new_indices: list[int]
    keypoint_count: int


def unify_skeletons(dataset: Dataset, groups: list[list[int]]) -> Dataset:
    """Give each group's first class the union of the group's keypoints and skeleton edges.

    Keypoints are matched by name, and the objects' keypoints are reordered to the merged list.
    A keypoint that an object's original class did not define is unlabelled.

    Args:
        dataset: The dataset to edit.
        groups: The rows of `dataset.categories` that will form each merged class.

    Returns:
        The edited dataset, which still has all of its classes.

    Raises:
        DataError: With the code `skeleton-mismatch`, if a group's keypoints differ and some have
            no names or duplicate names.
    """
    categories, objects = dataset.categories, dataset.objects
    keypoint_names = _copy_column(categories, "keypoints")
    skeletons = _copy_column(categories, "skeleton")
    max_counts = np.zeros(len(categories), np.int64)
    if objects.keypoints is not None:
        np.maximum.at(max_counts, objects.category, objects.keypoints.lengths // 3)
    mappings: dict[int, _KeypointMapping] = {}
    changes = []
    for group in groups:
        if len(group) == 1:
            continue
        names_by_row = {
            row: keypoint_names[row] or ()
            for row in group
            if keypoint_names[row] or max_counts[row]
        }
        name_lists = list(dict.fromkeys(tuple(names) for names in names_by_row.values() if names))
        merged_names = [*name_lists[0]] if name_lists else []
        merged_names += dict.fromkeys(
            name for names in name_lists[1:] for name in names if name not in merged_names
        )
        counts = {len(names) or max_counts[row] for row, names in names_by_row.items()}
        has_unique_names = all(
            names and len(set(names)) == len(names) for names in names_by_row.values()
        )
        if not has_unique_names and (len(counts) > 1 or len(name_lists) > 1):
            location = Location(detail=", ".join(categories.name[list(names_by_row)]))
            raise catalogue.SKELETON_MISMATCH.make_error(location)
        if len(name_lists) > 1:
            changes.append(f"{categories.name[group[0]]}: now {', '.join(merged_names)}")
            mappings |= {
                row: _KeypointMapping(list(map(merged_names.index, names)), len(merged_names))
                for row, names in names_by_row.items()
            }
        edges = [
            tuple(_remap_endpoint(endpoint, mappings.get(row)) for endpoint in edge)
            for row in group
            for edge in skeletons[row] or ()
        ]
        keypoint_names[group[0]] = merged_names or None
        skeletons[group[0]] = [list(edge) for edge in dict.fromkeys(edges)] or None
    categories = categories.with_columns(
        keypoints=make_optional_column(keypoint_names), skeleton=make_optional_column(skeletons)
    )
    return with_problems(
        replace(dataset, categories=categories, objects=_remap_keypoints(objects, mappings)),
        catalogue.SKELETONS_MERGED.report_locations(make_locations(changes)),
    )


def _copy_column(categories: Categories, column_name: str) -> list[Any]:
    column = getattr(categories, column_name)
    return [None] * len(categories) if column is None else list(column)


def _remap_endpoint(endpoint: int, mapping: _KeypointMapping | None) -> int:
    """Map a skeleton edge's 1-based keypoint number. One that is out of range is unchanged."""
    if mapping is None or not 0 < endpoint <= len(mapping.new_indices):
        return endpoint
    return mapping.new_indices[endpoint - 1] + 1


def _remap_keypoints(objects: Objects, mappings: dict[int, _KeypointMapping]) -> Objects:
    """Apply the mapping of each object's class, if the object has that class's keypoint count."""
    if (keypoints := objects.keypoints) is None or not mappings:
        return objects
    new_lengths = keypoints.lengths
    # The destination of every x, y and visibility value, relative to the start of its object.
    destinations = np.arange(len(keypoints.items)) - np.repeat(keypoints.offsets[:-1], new_lengths)
    for class_index, (new_indices, keypoint_count) in mappings.items():
        has_class_count = keypoints.lengths == 3 * len(new_indices)
        rows = np.flatnonzero((objects.category == class_index) & has_class_count)
        value_indices = (3 * np.array(new_indices)[:, None] + np.arange(3)).ravel()
        destinations[keypoints.offsets[rows, None] + np.arange(len(value_indices))] = value_indices
        new_lengths[rows] = 3 * keypoint_count
    offsets = compute_offsets(new_lengths)
    values = np.zeros(offsets[-1])
    values[np.repeat(offsets[:-1], keypoints.lengths) + destinations] = keypoints.items
    return objects.with_columns(keypoints=Ragged(values, offsets))
