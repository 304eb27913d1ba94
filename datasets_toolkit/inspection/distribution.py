"""Summarises one measured quantity with its mean, median, extremes and a histogram."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets_toolkit.geometry.arrays import Floats, Ints

# Bins lie on fixed grids, so that the histograms of two datasets can be compared.
_COUNT_EDGES = np.array(
    [*range(102), *(step * 10**power + 1 for power in range(2, 12) for step in (2, 5, 10))], float
)
# A size's bin index is its float64 exponent and the 2 leading bits of its 52-bit mantissa, which
# gives the edges 8, 10, 12, 14, 16, 20, ...
_DISCARDED_MANTISSA_BITS = 50
_SIZE_RANGE = (2.0**-40, 2.0**40)


@dataclass(frozen=True, eq=False)
class Distribution:
    """The summary statistics and histogram of one quantity.

    Counts have a bin for each integer up to 100, and wider bins beyond. Sizes have four bins for
    each doubling, and their first bin also has any values <= 0.

    Attributes:
        count: The number of known values. If it is 0, the next four attributes are NaN.
        mean: The arithmetic mean.
        minimum: The smallest value.
        median: The exact median.
        maximum: The largest value.
        edges: (bins + 1,) float64 ascending bin edges, in the unit of the quantity.
        histogram: (bins,) int64 number of values with `edges[i] <= value < edges[i + 1]`.

    Examples:
        >>> widths = dtk.stats("fixtures/example/VOC2007").distributions["box_width"]
        >>> len(widths.edges) == len(widths.histogram) + 1
        True
        >>> int(widths.histogram.sum()) == widths.count
        True
    """

    count: int
    mean: float
    minimum: float
    median: float
    maximum: float
    edges: Floats
    histogram: Ints

    @staticmethod
    def from_values(values: NDArray[Any]) -> Distribution:
        """Summarise an array of values.

        Args:
            values: (N,) non-negative integer counts, or float64 sizes. A size that is not finite
                is unknown, and is ignored.

        Returns:
            The distribution, with the bins for counts or for sizes according to the dtype.

        Examples:
            >>> distribution = Distribution.from_values(np.array([0, 1, 1, 4]))
            >>> distribution.mean, distribution.median, distribution.histogram.tolist()
            (1.5, 1.0, [1, 2, 0, 0, 1])
        """
        is_integer = values.dtype.kind != "f"
        if not is_integer and not (is_finite := np.isfinite(values)).all():
            values = values[is_finite]
        if not (count := len(values)):
            return Distribution(0, nan, nan, nan, nan, np.zeros(1), np.zeros(0, np.int64))
        minimum, maximum = values.min().item(), values.max().item()
        bin_indices, edges = (
            _assign_count_bins(values, maximum)
            if is_integer
            else _assign_size_bins(values, minimum, maximum)
        )
        histogram = np.bincount(bin_indices)
        # Only the bins that contain the median are partitioned, which is much faster than a sort.
        cumulative_counts = np.cumsum(histogram)
        median_ranks = np.array([(count - 1) // 2, count // 2])
        first_bin, last_bin = cumulative_counts.searchsorted(median_ranks, "right")
        median_ranks -= cumulative_counts[first_bin] - histogram[first_bin]
        candidates = values[(bin_indices >= first_bin) & (bin_indices <= last_bin)]
        median_values = np.partition(candidates, median_ranks)[median_ranks]
        with np.errstate(over="ignore", invalid="ignore"):
            mean, median = float(values.mean()), float(median_values.mean())
        return Distribution(count, mean, minimum, median, maximum, edges, histogram)

    def count_between(self, low: float, high: float = np.inf) -> int:
        """Count the values between two bin edges.

        Args:
            low: The inclusive lower edge.
            high: The exclusive upper edge.

        Returns:
            The number of values in the bins whose lower edge is in `[low, high)`.

        Examples:
            >>> Distribution.from_values(np.array([0, 1, 1, 4])).count_between(1, 4)
            2
        """
        lower_edges = self.edges[:-1]
        return int(self.histogram[(lower_edges >= low) & (lower_edges < high)].sum())


def _assign_count_bins(counts: Ints, maximum: int) -> tuple[Ints, Floats]:
    """Return the bin index of each count, and the bin edges."""
    edges = _COUNT_EDGES[: _COUNT_EDGES.searchsorted(maximum, "right") + 1]
    if maximum < len(edges) - 1:
        return counts, edges
    return (edges.searchsorted(np.arange(maximum + 1), "right") - 1)[counts], edges


def _assign_size_bins(sizes: Floats, minimum: float, maximum: float) -> tuple[Ints, Floats]:
    """Return the bin index of each finite size, and the bin edges."""
    min_positive = minimum if minimum > 0 else sizes.min(where=sizes > 0, initial=max(maximum, 1))
    bounds = np.clip([min_positive, max(min_positive, maximum)], *_SIZE_RANGE)
    first_bin, last_bin = bounds.view(np.int64) >> _DISCARDED_MANTISSA_BITS
    bin_indices = sizes.clip(*bounds).view(np.int64)
    bin_indices >>= _DISCARDED_MANTISSA_BITS
    bin_indices -= first_bin
    edges = (np.arange(first_bin, last_bin + 2) << _DISCARDED_MANTISSA_BITS).view(np.float64)
    edges[0], edges[-1] = min(edges[0], minimum), max(edges[-1], maximum)
    return bin_indices, edges
