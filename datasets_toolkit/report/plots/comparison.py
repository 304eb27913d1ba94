"""Figures of a comparison of two models."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from datasets_toolkit.diagnosis.comparison import Comparison
from datasets_toolkit.report.plots import canvas
from datasets_toolkit.report.plots.canvas import BLUE, GREY, MAX_BARS, ORANGE, FigureFactories


def list_comparison_figures(result: Comparison) -> FigureFactories:
    """Return a factory for each figure. There are none if the ground truth has no objects."""
    if np.isnan(result.interval[0]):
        return {}
    return {
        "difference-per-class": partial(_plot_class_differences, result),
        "difference-resampled": partial(_plot_bootstrap_distribution, result),
    }


def _plot_class_differences(result: Comparison) -> Figure:
    records = [record for record in result.categories if record["objects"]]
    records.sort(key=lambda record: -record["difference"])
    title = f"AP difference per class, with {result.bootstrap.confidence * 100:g}% intervals"
    if len(records) > MAX_BARS:
        title += f"\nTop and bottom {MAX_BARS // 2} of {len(records):,} classes"
        records = records[: MAX_BARS // 2] + records[-MAX_BARS // 2 :]
    names, differences, lower_bounds, upper_bounds = (
        [record[key] for record in records] for key in ("name", "difference", "low", "high")
    )
    figure, axes = canvas.create_row_chart(title, names, "AP of B - AP of A")
    axes.axvline(0, color=GREY, lw=1)
    axes.hlines(range(len(names)), lower_bounds, upper_bounds, color=BLUE, alpha=0.45, lw=3)
    axes.plot(differences, range(len(names)), "o", color=BLUE, ms=4)
    axes.locator_params("x", nbins=5)
    return figure


def _plot_bootstrap_distribution(result: Comparison) -> Figure:
    title = "Bootstrap distribution of the mAP difference"
    figure, axes = canvas.create_chart(title, "mAP of B - mAP of A", "Resamples")
    differences = result.resampled["AP"]
    interval_label = f"{result.bootstrap.confidence * 100:g}% confidence interval"
    axes.axvspan(*result.interval, color=BLUE, alpha=0.12, lw=0, label=interval_label)
    # Rounding merges values whose range is too narrow for NumPy to divide into 40 bins.
    axes.hist(differences[~np.isnan(differences)].round(9), 40, color=BLUE)
    axes.axvline(result.difference, color=ORANGE, label="on all images")
    axes.locator_params("x", nbins=5)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure
