"""Figures of a dataset's statistics."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from datasets_toolkit.inspection.distribution import Distribution
from datasets_toolkit.inspection.statistics import Statistics
from datasets_toolkit.report.plots import canvas
from datasets_toolkit.report.plots.canvas import BLUE, MAX_BARS, ORANGE, FigureFactories
from datasets_toolkit.report.statistics import MEASUREMENT_LABELS

_PIXEL_QUANTITIES = ("width", "height", "area")
_COUNT_LABELS = {"image": "Images", "polygon": "Polygons", "caption": "Captions"}


def list_statistics_figures(result: Statistics) -> FigureFactories:
    """Return a factory for the class counts, and for each measurement that is not constant."""
    factories: FigureFactories = {}
    if result.objects:
        factories["objects-per-class"] = partial(_plot_class_counts, result)
    for measurement, distribution in result.distributions.items():
        is_variable = distribution.minimum < distribution.maximum
        if is_variable and measurement != "ordinary_objects_per_image":
            name = measurement.replace("_", "-")
            factories[name] = partial(_plot_histogram, measurement, distribution)
    return factories


def _plot_class_counts(result: Statistics) -> Figure:
    names, counts = zip(*((row.name, row.objects) for row in result.categories), strict=True)
    figure = canvas.plot_sorted_values("Objects per class", names, counts, "Objects", ",")
    if len(names) > MAX_BARS:
        axes = figure.axes[0]
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.set_ylim(0, 1.5 * max(counts))
        axes.yaxis.set_major_formatter("{x:,.0f}")
    return figure


def _plot_histogram(measurement: str, distribution: Distribution) -> Figure:
    tokens, scale = measurement.split("_"), 100 if measurement == "box_share" else 1
    x_label = "Pixels" if tokens[-1] in _PIXEL_QUANTITIES else ""
    count_label = _COUNT_LABELS.get(tokens[-1] if "per" in tokens else tokens[0], "Objects")
    figure, axes = canvas.create_chart(MEASUREMENT_LABELS[measurement], x_label, count_label)
    edges = distribution.edges * scale
    if isinstance(distribution.maximum, int):
        # Bins above 100 span several integers, so the height is the count per integer.
        heights = distribution.histogram / (edges[1:] - edges[:-1])
        axes.stairs(heights, edges - 0.5, fill=True, color=BLUE)
        axes.set_xlim(distribution.minimum - 0.5, distribution.maximum + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        axes.locator_params("y", integer=True)
    else:
        # The first bin includes zero and negative sizes, which a logarithmic axis cannot show.
        edges[0] = max(edges[0], edges[1] * 0.8)
        # Bin widths vary on this axis, so raw counts would show a spurious sawtooth.
        density = distribution.histogram / distribution.count / np.diff(np.log2(edges))
        axes.stairs(density, edges, fill=True, color=BLUE)
        axes.set_ylabel(f"Fraction of {count_label.lower()} per doubling")
        axes.set_xscale("log")
        axes.set_xlim(right=max(1.05 * scale * distribution.maximum, 1.05 * edges[-2]))
        is_narrow = edges[-1] < 300 * edges[0]
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=8))
        axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_major_formatter("{x:,.10g}")
    median = distribution.median * scale
    median_text = format(median, ",.0f" if median >= 100 else ".3g")
    axes.axvline(median, color=ORANGE, label=f"median {median_text}")
    figure.legend(loc="upper right", frameon=False, fontsize=9)
    return figure
