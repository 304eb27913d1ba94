"""Assigns groups of images to splits, so that classes follow the ratios and few groups ever move.

Each group has fixed pseudo-random preferences for the splits. The assignment minimises the squared
deviation of each class from the ratios, plus a cost for each class that a split lacks, minus those
preferences. Deterministic annealing follows that minimum smoothly, so a small change of the data
moves only groups that were nearly indifferent. A greedy pass would reorder all later decisions.
"""

from typing import NamedTuple

import numpy as np

from datasets_toolkit.editing import split_kernels
from datasets_toolkit.geometry.arrays import Floats, Ints
from datasets_toolkit.schema import Dataset
from datasets_toolkit.schema.columns import compute_offsets

# Stratum 0 counts all images, stratum 1 the images without objects, and each other one a class.
_EMPTY_IMAGE_STRATUM = 1
_FIRST_CLASS_STRATUM = 2

# The constants below trade balance against stability, and were chosen on public datasets.
# Balance weighs more in a large dataset, where moving a group changes a smaller fraction of it.
_GROUPS_PER_UNIT_WEIGHT = 300
_BALANCE_WEIGHT_RANGE = (1, 40)
_INITIAL_BALANCE_WEIGHT, _INITIAL_TEMPERATURE = 0.2, 0.5
_FINAL_TEMPERATURE_PER_WEIGHT = 0.03
# Balance weighs most for a stratum in this many groups. A rarer one cannot be balanced, and a more
# frequent one deviates little by chance.
_PEAK_GROUP_COUNT, _PEAK_SCALE = 30, 1.3
_MAX_SIZE_SCALE = 4
_COVERAGE_WEIGHT = 20
# A split is unlikely to lack a stratum of which it expects this many groups.
_MIN_EXPECTED_GROUPS = 10
_MAX_CELLS_FOR_SLOW_ANNEALING = 300_000
_SLOW_SWEEP_COUNT, _FAST_SWEEP_COUNT = 100, 30


class _GroupMatrix(NamedTuple):
    """The contents of G groups in S strata, as a sparse matrix in CSR form.

    Attributes:
        offsets: (G + 1,) int64. Group g has the entries `offsets[g]:offsets[g + 1]`.
        strata: (entries,) int64 stratum of each entry.
        counts: (entries,) int64 number of that stratum's images or objects in the group.
        group_sizes: (G,) int64 number of images in each group.
        group_counts: (S,) int64 number of groups that have an entry in each stratum.
    """

    offsets: Ints
    strata: Ints
    counts: Ints
    group_sizes: Ints
    group_counts: Ints


def assign_splits(dataset: Dataset, group_indices: Ints, uniforms: Floats, quotas: Ints) -> Ints:
    """Assign G groups to K splits.

    Args:
        dataset: A dataset of N images.
        group_indices: (N,) int64 group of each image, consecutive from 0.
        uniforms: (G, 1 + K) float64 pseudo-random numbers in (0, 1) that identify each group.
        quotas: (K,) int64 positive number of images that each split should have, summing to N.

    Returns:
        The (G,) int64 split of each group. No split is empty if G >= K.
    """
    matrix = _build_group_matrix(dataset, group_indices)
    costs = _anneal_costs(matrix, uniforms, quotas / quotas.sum())
    return _round_to_quotas(costs, matrix.group_sizes, quotas)


def _build_group_matrix(dataset: Dataset, group_indices: Ints) -> _GroupMatrix:
    objects, stratum_count = dataset.objects, len(dataset.categories) + _FIRST_CLASS_STRATUM
    is_empty = np.bincount(objects.image, minlength=len(group_indices)) == 0
    # Each image, empty image and object contributes one key: group * stratum_count + stratum.
    image_keys = group_indices * stratum_count
    empty_image_keys = image_keys[is_empty] + _EMPTY_IMAGE_STRATUM
    object_keys = image_keys[objects.image] + _FIRST_CLASS_STRATUM + objects.category
    entry_keys, counts = np.unique(
        np.concatenate([image_keys, empty_image_keys, object_keys]), return_counts=True
    )
    entry_groups, strata = np.divmod(entry_keys, stratum_count)
    return _GroupMatrix(
        offsets=compute_offsets(np.bincount(entry_groups)),
        strata=strata,
        counts=counts,
        group_sizes=np.bincount(group_indices),
        group_counts=np.bincount(strata, minlength=stratum_count),
    )


def _compute_amounts(matrix: _GroupMatrix) -> Floats:
    """Return the (entries,) counts in units of their stratum's root mean square, weighted."""
    group_counts = matrix.group_counts.clip(1)
    squares = np.bincount(matrix.strata, matrix.counts.astype(float) ** 2, len(group_counts))
    frequencies = group_counts / _PEAK_GROUP_COUNT
    scales = _PEAK_SCALE * np.minimum(frequencies, frequencies**-0.5)
    scales[0] = min(np.sqrt(matrix.group_sizes.mean()), _MAX_SIZE_SCALE)
    units = np.sqrt(squares / group_counts)[matrix.strata]
    amounts: Floats = matrix.counts * scales[matrix.strata] / units
    return amounts


def _anneal_costs(matrix: _GroupMatrix, uniforms: Floats, ratios: Floats) -> Floats:
    """Return the (G, K) cost of each group in each split, given the other groups' assignment."""
    group_count, group_counts = len(uniforms), matrix.group_counts[:, None]
    # With Gumbel noise, each group prefers a split with the probability that is its ratio.
    preferences = np.log(ratios) - np.log(-np.log(uniforms[:, 1:]))
    final_weight = float(np.clip(group_count / _GROUPS_PER_UNIT_WEIGHT, *_BALANCE_WEIGHT_RANGE))
    final_temperature = final_weight * _FINAL_TEMPERATURE_PER_WEIGHT
    # A class must be in the largest split before testing it is useful.
    coverage_weights = (
        final_weight * _COVERAGE_WEIGHT * (0.25 + ratios) / np.sqrt(group_counts.clip(1))
    ) * (group_counts * ratios.min() < _MIN_EXPECTED_GROUPS)
    coverage_weights[_EMPTY_IMAGE_STRATUM] = 0
    is_small = len(matrix.strata) * len(ratios) <= _MAX_CELLS_FOR_SLOW_ANNEALING
    schedule = np.geomspace(
        (_INITIAL_BALANCE_WEIGHT, max(_INITIAL_TEMPERATURE, final_temperature)),
        (final_weight, final_temperature),
        _SLOW_SWEEP_COUNT if is_small else _FAST_SWEEP_COUNT,
    )
    order, amounts = np.argsort(uniforms[:, 0], stable=True), _compute_amounts(matrix)
    probabilities, costs = np.tile(ratios, (group_count, 1)), np.empty_like(preferences)
    deviations, log_absences = np.zeros_like(coverage_weights), group_counts * np.log1p(-ratios)
    for balance_weight, temperature in schedule.tolist():
        split_kernels.update_probabilities(
            order,
            matrix.offsets,
            matrix.strata,
            amounts,
            preferences,
            coverage_weights,
            balance_weight,
            temperature,
            probabilities,
            deviations,
            log_absences,
            costs,
        )
    return costs


def _round_to_quotas(costs: Floats, group_sizes: Ints, quotas: Ints) -> Ints:
    """Give each group its cheapest split that has capacity for at least half of it.

    Oversized groups are assigned first, and those that are nearly indifferent last.
    """
    margins = np.diff(np.sort(costs, axis=1)[:, :2])[:, 0]
    order = np.lexsort((-margins, -np.where(group_sizes > quotas.min(), group_sizes, 0)))
    remaining_quotas, empty_splits = quotas.tolist(), set(range(len(quotas)))
    split_indices = np.empty(len(costs), np.int64)
    rankings, sizes = np.argsort(costs, axis=1).tolist(), group_sizes.tolist()
    for step, group in enumerate(order.tolist()):
        candidates, size = rankings[group], sizes[group]
        if len(order) - step <= len(empty_splits):
            candidates = [split for split in candidates if split in empty_splits]
        if 2 * remaining_quotas[split := candidates[0]] < size:
            overflows = [max(0, size - 2 * remaining_quotas[split]) for split in candidates]
            split = candidates[overflows.index(min(overflows))]
        split_indices[group] = split
        remaining_quotas[split] -= size
        empty_splits.discard(split)
    return split_indices
