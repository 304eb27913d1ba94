"""Federated evaluation: LVIS and Open Images evaluate only the classes verified in each image."""

from typing import NamedTuple

import numpy as np

from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs, is_in_pairs
from datasets_toolkit.geometry.arrays import Bools, Floats, Rows
from datasets_toolkit.schema import Categories, Dataset, Detections, Ragged
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE, PRESENT


class FederatedSelection(NamedTuple):
    """The objects and detections that a federated protocol evaluates.

    Attributes:
        truth_rows: (G,) int32 indices into `truth.objects`. A class hierarchy repeats an index
            once for each ancestor of the object's class.
        truth_category: (G,) int32 category indices.
        is_evaluated: (D,) bool.
        is_ignored_if_unmatched: (D,) bool. True where an unmatched detection is not an FP.
    """

    truth_rows: Rows
    truth_category: Rows
    is_evaluated: Bools
    is_ignored_if_unmatched: Bools


def _select_lvis(
    truth: Dataset, detections: Detections, object_area: Floats, detection_has_area: Bools
) -> FederatedSelection:
    """Drop zero areas, and detections of a class that has neither objects nor a negative label."""
    rows = np.flatnonzero(object_area > 0).astype(np.int32)
    category = truth.objects.category[rows]
    verified_pairs = _concatenate_pairs(
        (truth.objects.image[rows], category), _select_labels(truth, ABSENT)
    )
    is_verified = is_in_pairs(detections.image, detections.category, verified_pairs)
    is_not_exhaustive = is_in_pairs(
        detections.image, detections.category, _select_labels(truth, NOT_EXHAUSTIVE)
    )
    return FederatedSelection(rows, category, detection_has_area & is_verified, is_not_exhaustive)


def _select_openimages(
    truth: Dataset, detections: Detections, object_area: Floats, detection_has_area: Bools
) -> FederatedSelection:
    """Expand the class hierarchy, and drop empty detections and those of unverified classes.

    Objects and positive labels propagate to ancestors, and negative labels to descendants.
    """
    objects = truth.objects
    ancestors, descendants = _find_ancestors_and_descendants(truth.categories)
    rows, category = np.arange(len(objects), dtype=np.int32), objects.category
    ancestor_copies = _expand_pairs((rows, category), ancestors)
    if not _is_hierarchy_expanded(truth, ancestor_copies):
        rows, category = _concatenate_pairs((rows, category), ancestor_copies)
        order = np.argsort(rows, kind="stable")
        rows, category = rows[order], category[order]
    positive_labels = _concatenate_pairs(
        _select_labels(truth, PRESENT), _select_labels(truth, NOT_EXHAUSTIVE)
    )
    negative_labels = _select_labels(truth, ABSENT)
    verified_pairs = _concatenate_pairs(
        (objects.image[rows], category),
        positive_labels,
        negative_labels,
        _expand_pairs(positive_labels, ancestors),
        _expand_pairs(negative_labels, descendants),
    )
    is_verified = is_in_pairs(detections.image, detections.category, verified_pairs)
    is_evaluated = is_verified & (detections.box[:, 2:] > 0).all(axis=1)
    return FederatedSelection(rows, category, is_evaluated, np.zeros(len(detections), bool))


FEDERATIONS = {"lvis": _select_lvis, "openimages": _select_openimages}
"""The selection function for each value of `Protocol.federation`."""


def _select_labels(truth: Dataset, status: int) -> ImageCategoryPairs:
    if truth.labels is None:
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    has_status = truth.labels.status == status
    return truth.labels.image[has_status], truth.labels.category[has_status]


def _concatenate_pairs(*pair_sets: ImageCategoryPairs) -> ImageCategoryPairs:
    images, categories = zip(*pair_sets, strict=True)
    return np.concatenate(images), np.concatenate(categories)


def _expand_pairs(pairs: tuple[Rows, Rows], related_classes: Ragged) -> tuple[Rows, Rows]:
    """Replace each (index, category) with one pair for each of `related_classes[category]`."""
    indices, category = pairs
    expanded_category = related_classes.take(category)
    return np.repeat(indices, expanded_category.lengths), expanded_category.items


def _find_ancestors_and_descendants(categories: Categories) -> tuple[Ragged, Ragged]:
    """Return the transitive closure of `categories.parents` and its inverse, as class indices."""
    key_columns = [categories.name, *([] if categories.code is None else [categories.code])]
    index_by_key = {key: index for column in key_columns for index, key in enumerate(column)}
    parent_keys = (
        [None] * len(categories) if categories.parents is None else categories.parents.tolist()
    )
    parents = [
        {index_by_key[key] for key in keys or () if key in index_by_key} for keys in parent_keys
    ]
    ancestors: list[list[int]] = []
    descendants: list[list[int]] = [[] for _ in parents]
    for class_index, direct_parents in enumerate(parents):
        visited, stack = {class_index}, list(direct_parents)
        while stack:
            if (parent := stack.pop()) not in visited:
                visited.add(parent)
                descendants[parent].append(class_index)
                stack += parents[parent]
        ancestors.append(sorted(visited - {class_index}))
    return Ragged.from_lists(ancestors, np.int32), Ragged.from_lists(descendants, np.int32)


def _is_hierarchy_expanded(truth: Dataset, ancestor_copies: tuple[Rows, Rows]) -> bool:
    """Return whether `truth` already has every (object index, ancestor class) as an object.

    The official expansion script writes such files, and a second expansion would duplicate boxes.
    """
    objects, (rows, category) = truth.objects, ancestor_copies
    if not len(rows):
        return True
    if not is_in_pairs(objects.image[rows], category, (objects.image, objects.category)).all():
        return False
    existing_boxes = np.column_stack([objects.image, objects.category, objects.box])
    added_boxes = np.column_stack([objects.image[rows], category, objects.box[rows]])
    all_boxes = np.vstack([existing_boxes, added_boxes])
    return len(np.unique(all_boxes, axis=0)) == len(np.unique(existing_boxes, axis=0))
