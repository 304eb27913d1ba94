"""The compiled loop that assigns groups of images to splits. Callers validate the indices."""

import cython

if not cython.compiled:
    from math import exp, log

    import numpy as np
    from numpy.typing import NDArray

    Longs = NDArray[np.int64]
    Doubles = NDArray[np.float64]
    Matrix = NDArray[np.float64]
    OutMatrix = NDArray[np.float64]
else:
    from cython.cimports.libc.math import exp, log  # type: ignore[no-redef]

    Longs = cython.typedef(cython.const[cython.longlong][::1])
    Doubles = cython.typedef(cython.const[cython.double][::1])
    Matrix = cython.typedef(cython.const[cython.double][:, ::1])
    OutMatrix = cython.typedef(cython.double[:, ::1])


def update_probabilities(
    order: Longs,
    offsets: Longs,
    strata: Longs,
    amounts: Doubles,
    preferences: Matrix,
    coverage_weights: Matrix,
    balance_weight: cython.double,
    temperature: cython.double,
    probabilities: OutMatrix,
    deviations: OutMatrix,
    log_absences: OutMatrix,
    out_costs: OutMatrix,
) -> None:
    """Run one sweep of mean-field annealing over G groups, S strata and K splits.

    Each group in turn gets the softmax of its negated costs, given the probabilities of the other
    groups. The groups' contents are a sparse (G, S) matrix in CSR form. The arrays must be
    C-contiguous with the shapes below, which is not checked.

    Args:
        order: (G,) int64 permutation of the groups, in the order of updating.
        offsets: (G + 1,) int64. Group g has the entries `offsets[g]:offsets[g + 1]`.
        strata: (entries,) int64 stratum of each entry, in [0, S).
        amounts: (entries,) float64 amount of that stratum in the group.
        preferences: (G, K) float64, subtracted from the cost of a group in a split.
        coverage_weights: (S, K) float64 cost of a split that lacks a stratum. A row is all
            positive, or all zero to leave that stratum's `log_absences` unused.
        balance_weight: The cost of half a squared deviation.
        temperature: The positive divisor of the costs in the softmax.
        probabilities: (G, K) float64 probability of each group in each split, below 1. Updated.
        deviations: (S, K) float64 expected amount minus the target. Updated.
        log_absences: (S, K) float64 log-probability that a split lacks a stratum. Updated.
        out_costs: (G, K) float64. Receives each group's costs.
    """
    split_count: cython.Py_ssize_t = probabilities.shape[1]
    step: cython.Py_ssize_t
    group: cython.Py_ssize_t
    split: cython.Py_ssize_t
    entry: cython.Py_ssize_t
    stratum: cython.Py_ssize_t
    probability: cython.double
    log_absence: cython.double
    cost: cython.double
    min_cost: cython.double = 0
    total: cython.double
    with cython.nogil:
        for step in range(order.shape[0]):
            group = order[step]
            for split in range(split_count):
                probability = probabilities[group, split]
                log_absence = log(1 - probability)
                cost = -preferences[group, split]
                for entry in range(offsets[group], offsets[group + 1]):
                    stratum = strata[entry]
                    deviations[stratum, split] -= amounts[entry] * probability
                    cost += balance_weight * amounts[entry] * deviations[stratum, split]
                    if coverage_weights[stratum, split] > 0:
                        log_absences[stratum, split] -= log_absence
                        cost -= coverage_weights[stratum, split] * exp(log_absences[stratum, split])
                out_costs[group, split] = cost
                if split == 0 or cost < min_cost:
                    min_cost = cost
            total = 1e-9  # Keeps every probability below 1.
            for split in range(split_count):
                probabilities[group, split] = exp(
                    (min_cost - out_costs[group, split]) / temperature
                )
                total += probabilities[group, split]
            for split in range(split_count):
                probability = probabilities[group, split] / total
                probabilities[group, split] = probability
                log_absence = log(1 - probability)
                for entry in range(offsets[group], offsets[group + 1]):
                    stratum = strata[entry]
                    deviations[stratum, split] += amounts[entry] * probability
                    log_absences[stratum, split] += log_absence
