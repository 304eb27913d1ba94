"""Creates seeded splits that are stratified by class and keep groups of images together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import shake_128
from itertools import compress

import numpy as np

from datasets_toolkit.editing.changes import make_locations, with_problems
from datasets_toolkit.editing.groups import ImageGroups
from datasets_toolkit.editing.stratification import assign_splits
from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Rows
from datasets_toolkit.io.write_plan import sort_splits_by_precedence
from datasets_toolkit.schema import Dataset, Location, Problem
from datasets_toolkit.schema.dataset import SPLIT_METADATA
from datasets_toolkit.schema.splits import SPLIT_ROLES, get_named_roles, match_splits
lazy from datasets_toolkit.schema.catalogue import editing as catalogue

Ratios = Mapping[str, float] | Sequence[float] | str

# A split whose fraction of the images differs from its ratio by more than this gets a warning.
_RATIO_TOLERANCE = 0.05


def parse_ratios(ratios: Ratios) -> dict[str, float]:
    """Parse and validate the `ratios` option.

    Args:
        ratios: Numbers by split name; up to three numbers, for train, val and test; or either as
            text, separated by commas, colons or slashes. Fractions must sum to about 1.

    Returns:
        The fraction of the images for each split, summing to 1. A ratio of 0 is omitted.

    Raises:
        UsageError: A name is invalid or repeated, or the numbers are not valid ratios.

    Examples:
        >>> parse_ratios("75,25")
        {'train': 0.75, 'val': 0.25}
        >>> parse_ratios({"train": 1, "test": 1})
        {'train': 0.5, 'test': 0.5}
    """
    if isinstance(ratios, Mapping):
        pairs = [(name, str(value)) for name, value in ratios.items()]
    else:
        tokens = re.split("[,:/]", ratios) if isinstance(ratios, str) else map(str, ratios)
        partitions = (token.rpartition("=") for token in tokens)
        pairs = [(name.strip(), value) for name, _, value in partitions]
    names = [name for name, _ in pairs]
    if not any(names) and len(names) <= len(SPLIT_ROLES):
        names = list(SPLIT_ROLES[: len(names)])
    try:
        weights = np.array([value.strip().removesuffix("%") for _, value in pairs], float)
    except ValueError:
        weights = np.array([np.nan])
    if not all(re.fullmatch(r"\w[\w.-]*", name) for name in names):
        raise catalogue.INVALID_SPLIT_NAME.make_error(ratios=ratios)
    if len({name.casefold() for name in names}) < len(names):
        raise catalogue.DUPLICATE_SPLIT_NAME.make_error(ratios=ratios)
    if not np.isfinite(weights).all() or (weights < 0).any() or np.count_nonzero(weights) < 2:
        raise catalogue.INVALID_RATIOS.make_error(ratios=ratios)
    total = weights.sum()
    if weights.max() < 1 and abs(total - 1) > 0.011:  # The tolerance accepts 0.33 three times.
        raise catalogue.INVALID_RATIO_SUM.make_error(ratios=ratios, total=total)
    return {
        name: float(weight / total) for name, weight in zip(names, weights, strict=True) if weight
    }


def split_dataset(
    dataset: Dataset,
    ratios_by_name: Mapping[str, float],
    groups: ImageGroups,
    seed: int,
    reassign: bool,
) -> Dataset:
    """Divide the images into stratified splits.

    Args:
        dataset: The dataset to split.
        ratios_by_name: The result of `parse_ratios`.
        groups: The images that stay together.
        seed: A non-negative seed. The same arguments give the same splits.
        reassign: Whether to replace the existing splits even if only some images have one.

    Returns:
        The dataset with every image in a split.

    Raises:
        UsageError: With the code `too-few-groups`, if there are more new splits than groups.
    """
    has_split = _mark_rows(dataset, list(dataset.splits.values()))
    metadata = dict(dataset.metadata)
    if has_split.any() and not has_split.all() and not reassign:
        ratios_by_name = _use_existing_names(ratios_by_name, dataset)
        splits = _extend_splits(dataset, has_split, ratios_by_name, groups, seed)
        problems = [catalogue.SPLITS_KEPT.report(new_count=int((~has_split).sum()))]
    else:
        splits = _create_splits(dataset, ratios_by_name, groups, seed)
        is_single = len(dataset.splits) == 1
        template = catalogue.ONLY_SPLIT_REPLACED if is_single else catalogue.SEVERAL_SPLITS_REPLACED
        problems = template.report_locations(make_locations(dataset.splits))
        if metadata.pop(SPLIT_METADATA, None):
            problems.append(catalogue.SPLIT_METADATA_DROPPED.report())
    dataset = replace(dataset, splits=splits, metadata=metadata)
    return with_problems(dataset, problems + _report_imbalance(dataset, ratios_by_name, groups))


def _create_splits(
    dataset: Dataset, ratios_by_name: Mapping[str, float], groups: ImageGroups, seed: int
) -> dict[str, Rows]:
    split_count, group_count = len(ratios_by_name), len(np.bincount(groups.indices))
    if group_count < split_count:
        template = catalogue.TOO_FEW_CLIPS if groups.has_clips else catalogue.TOO_FEW_GROUPS
        raise template.make_error(split_count=split_count, group_count=group_count)
    ratios = np.array(list(ratios_by_name.values()))
    quotas = _compute_quotas(len(dataset.images), ratios, minimums=np.ones(split_count, np.int64))
    split_indices = _assign_images(
        dataset, groups, np.ones(len(dataset.images), bool), quotas, seed
    )
    return {
        name: np.flatnonzero(split_indices == index).astype(np.int32)
        for index, name in enumerate(ratios_by_name)
    }


def _use_existing_names(ratios_by_name: Mapping[str, float], dataset: Dataset) -> dict[str, float]:
    """Key each ratio by the one existing split that its name refers to, as `val` to `valid`."""
    ratios: dict[str, float] = {}
    for name, ratio in ratios_by_name.items():
        matches = match_splits(name, dataset.splits)
        is_unique = len(matches) == 1 and matches[0] not in {*ratios, *ratios_by_name}
        ratios[matches[0] if is_unique else name] = ratio
    return ratios


def _extend_splits(
    dataset: Dataset,
    has_split: Bools,
    ratios_by_name: Mapping[str, float],
    groups: ImageGroups,
    seed: int,
) -> dict[str, Rows]:
    """Add the images without a split to the splits that are below their ratios."""
    names = sort_splits_by_precedence(dataset)
    names += [name for name in ratios_by_name if name not in dataset.splits]
    # A new image follows its group's existing images.
    split_by_group = np.full(len(dataset.images), -1)
    for index in reversed(range(len(dataset.splits))):
        split_by_group[groups.indices[dataset.splits[names[index]]]] = index
    split_indices = np.where(has_split, -1, split_by_group[groups.indices])

    def get_rows(name: str) -> Rows:
        roles = get_named_roles(name)
        # `trainval` gains the new images of train and of val.
        subsets = [
            other
            for other in (ratios_by_name if len(roles) > 1 else ())
            if frozenset() < get_named_roles(other) < roles
            and np.isin(dataset.splits.get(other, [-1]), dataset.splits.get(name, [])).all()
        ]
        is_added = np.isin(split_indices, list(map(names.index, [name, *subsets])))
        return np.append(dataset.splits.get(name, []), np.flatnonzero(is_added)).astype(np.int32)

    if free_count := int((is_free := ~has_split & (split_indices < 0)).sum()):
        sizes = np.array([len(get_rows(name)) for name in ratios_by_name])
        targets = np.array(list(ratios_by_name.values())) * (sizes.sum() + free_count)
        deficits = (targets - sizes).clip(0)
        minimums = (sizes == 0) * int(free_count >= (sizes == 0).sum())
        quotas = _compute_quotas(free_count, deficits / deficits.sum(), minimums)
        name_indices = np.array(list(map(names.index, ratios_by_name)))
        split_indices[is_free] = name_indices[
            _assign_images(dataset, groups, is_free, quotas, seed)
        ]
    splits = {name: get_rows(name) for name in dict.fromkeys([*dataset.splits, *ratios_by_name])}
    return {name: rows for name, rows in splits.items() if len(rows)}


def _assign_images(
    dataset: Dataset, groups: ImageGroups, is_selected: Bools, quotas: Ints, seed: int
) -> Ints:
    """Return the index into the (K,) `quotas` of each image that the (N,) mask selects."""
    open_splits = np.flatnonzero(quotas)
    if len(open_splits) == 1:
        return np.repeat(open_splits, quotas.sum())
    # A group's random numbers depend only on its key, and not on the other images or their order.
    digests = b"".join(
        shake_128(f"{seed}/{key}".encode(errors="surrogatepass")).digest(4 * (1 + len(quotas)))
        for key in groups.keys[is_selected].tolist()
    )
    uniforms = (np.frombuffer(digests, "<u4").reshape(-1, 1 + len(quotas)) + 0.5) / 2**32
    order = np.argsort(uniforms[:, 0], stable=True)
    image_groups = groups.indices[is_selected]
    group_ids, first_indices = np.unique(image_groups[order], return_index=True)
    group_indices = group_ids.searchsorted(image_groups)
    uniforms = uniforms[order[first_indices]].take([0, *(1 + open_splits)], axis=1)
    if not is_selected.all():
        dataset = dataset.take_images(is_selected)
    split_indices = assign_splits(dataset, group_indices, uniforms, quotas[open_splits])
    return open_splits[split_indices[group_indices]]


def _compute_quotas(image_count: int, ratios: Floats, minimums: Ints) -> Ints:
    """Return each split's number of images, by the largest remainder method."""
    quotas = np.maximum(np.floor(image_count * ratios).astype(np.int64), minimums)
    while excess := quotas.sum() - image_count:
        remainders = image_count * ratios - quotas
        if excess < 0:
            quotas[remainders.argmax()] += 1
        else:
            quotas[np.where(quotas > minimums, remainders, np.inf).argmin()] -= 1
    return quotas


def _mark_rows(dataset: Dataset, row_arrays: Sequence[Rows]) -> Bools:
    """Return the (images,) mask of the images that are in any of `row_arrays`."""
    is_marked = np.zeros(len(dataset.images), bool)
    for rows in row_arrays:
        is_marked[rows] = True
    return is_marked


def _report_imbalance(
    dataset: Dataset, ratios_by_name: Mapping[str, float], groups: ImageGroups
) -> list[Problem]:
    """Report the ratios that were not met, and the classes that a split lacks."""
    objects, class_count = dataset.objects, len(dataset.categories)
    split_rows = [dataset.splits.get(name, np.zeros(0, np.int32)) for name in ratios_by_name]
    sizes = np.array(list(map(len, split_rows)))
    ratio_locations = make_locations(
        f"{name}: {share:.1%} of the images, not {ratio:.1%}"
        for (name, ratio), share in zip(
            ratios_by_name.items(), sizes / max(int(sizes.sum()), 1), strict=True
        )
        if abs(share - ratio) > _RATIO_TOLERANCE
    )
    is_absent = np.ones((len(split_rows), class_count), bool)
    for index, rows in enumerate(split_rows):
        is_absent[index, objects.category[_mark_rows(dataset, [rows])[objects.image]]] = False
    is_missing = is_absent.any(axis=0) & ~is_absent.all(axis=0)
    missing_objects = np.flatnonzero(is_missing[objects.category])
    pairs = np.column_stack([objects.category, groups.indices[objects.image]])[missing_objects]
    group_counts = np.bincount(np.unique(pairs, axis=0)[:, 0], minlength=class_count)

    def locate_class(row: int) -> Location:
        missing_splits = ", ".join(compress(ratios_by_name, is_absent[:, row]))
        return Location(
            detail=f"{dataset.categories.name[row]}: not in {missing_splits}; "
            f"images or groups that have it: {group_counts[row]}"
        )

    return [
        *catalogue.RATIO_NOT_MET.report_locations(ratio_locations),
        *catalogue.CLASS_NOT_IN_SPLIT.report_rows(dataset.categories, is_missing, locate_class),
    ]
