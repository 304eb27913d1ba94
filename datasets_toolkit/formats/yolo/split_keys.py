"""Selects the images under the `train`, `val` and `test` keys of `data.yaml`."""

import shlex

import numpy as np

from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.schema import Dataset, Location, Problem
from datasets_toolkit.schema.splits import (
    SPLIT_ROLES,
    SplitRole,
    get_named_roles,
    get_path_role,
    get_split_role,
)
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue


def select_key_images(dataset: Dataset) -> tuple[dict[SplitRole, Bools], list[Problem]]:
    """Assign the images of each split to the key of its role.

    `train` never includes a test image. It includes a val image only if a train split of the
    source does, other than a combined split such as `trainval`.

    Args:
        dataset: The dataset to write.

    Returns:
        An (N,) image mask for each key, and problems for empty keys and omitted images.

    Raises:
        UsageError: `train` or `val` would be empty while a split has no role (`needs-split-role`).
    """
    masks = {role: np.zeros(len(dataset.images), bool) for role in SPLIT_ROLES}
    is_combined = np.zeros(len(dataset.images), bool)
    for name, rows in dataset.splits.items():
        role = get_split_role(name)
        if role == "train" and "val" in get_named_roles(name):
            is_combined[rows] = True
        elif role is not None:
            masks[role][rows] = True
    if not any(map(len, dataset.splits.values())):
        masks[get_path_role(dataset.source) or "train"][:] = True
    elif list(dataset.splits) == ["default"]:  # CVAT's name for the images of no subset.
        masks["train"][dataset.splits["default"]] = True
    masks["train"] |= is_combined & ~masks["val"]
    problems = catalogue.TRAIN_TEST_LEAK.report_rows(
        dataset.images, masks["train"] & masks["test"], dataset.locate_image
    )
    masks["train"] &= ~masks["test"]
    problems += catalogue.TRAIN_VAL_LEAK.report_rows(
        dataset.images, masks["train"] & masks["val"], dataset.locate_image
    )
    problems += _check_omitted_splits(dataset, masks)
    return masks, problems + _report_empty_keys(dataset, masks)


def _check_omitted_splits(dataset: Dataset, masks: dict[SplitRole, Bools]) -> list[Problem]:
    has_key = masks["train"] | masks["val"] | masks["test"]
    names = [name for name, rows in dataset.splits.items() if not has_key[rows].all()]
    if not names:
        return []
    location = Location(dataset.source, detail=", ".join(names))
    empty_keys = _get_empty_keys(masks)
    role = (empty_keys or ["train"])[0]
    example = shlex.quote(f"{names[0]}={role}")
    if empty_keys:
        raise catalogue.SPLIT_ROLE_REQUIRED.make_error(location, role=role, example=example)
    return [catalogue.SPLIT_WITHOUT_ROLE.report(location, role=role, example=example)]


def _report_empty_keys(dataset: Dataset, masks: dict[SplitRole, Bools]) -> list[Problem]:
    empty_keys = _get_empty_keys(masks)
    if not empty_keys:
        return []
    source_role = None if dataset.splits else get_path_role(dataset.source)
    if masks["train"].any() and masks["test"].any():
        template = catalogue.TEST_USED_AS_VAL
    else:
        template = catalogue.EMPTY_KEYS_FOR_SOURCE_ROLE if source_role else catalogue.EMPTY_KEYS
    problem = template.report(
        Location("data.yaml"),
        roles=" or ".join(empty_keys),
        keys=" and ".join(f"`{key}`" for key in empty_keys),
        source_role=source_role,
        source=shlex.quote(dataset.source or "DATA"),
    )
    return [problem]


def _get_empty_keys(masks: dict[SplitRole, Bools]) -> list[str]:
    return [role for role in SPLIT_ROLES if role != "test" and not masks[role].any()]
