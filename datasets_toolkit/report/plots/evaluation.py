"""Figures of an evaluation."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.report.curves import build_class_curve, get_scored_classes
from datasets_toolkit.report.evaluation import format_first_threshold
from datasets_toolkit.report.plots import canvas
from datasets_toolkit.report.plots.canvas import BLUE, HEIGHT_INCHES, WIDTH_INCHES, FigureFactories

_LIGHT_BLUE = "#a9c1dc"
_GRID_STEPS = 1000
_MAX_COLUMNS, _CURVES_PER_PAGE = 5, 20


def list_evaluation_figures(result: Evaluation) -> FigureFactories:
    """Return a factory for each figure that `result` has data for."""
    factories: FigureFactories = {}
    if "AP" in result.by_class and not np.isnan(result.by_class["AP"]).all():
        factories["ap-per-class"] = partial(_plot_class_ap, result)
    if class_indices := get_scored_classes(result):
        factories["precision-recall"] = partial(_plot_mean_curve, result, class_indices)
    pages = batched(class_indices, _CURVES_PER_PAGE, strict=False)
    for number, page in enumerate(pages, 1):
        factories[f"precision-recall-classes-{number:02}"] = partial(
            plot_class_curves, result, page
        )
    return factories


def plot_class_curves(result: Evaluation, class_indices: Sequence[int]) -> Figure:
    """Plot a grid with the precision-recall curve and envelope of each of `class_indices`."""
    column_count = min(len(class_indices), _MAX_COLUMNS)
    row_count = -(-len(class_indices) // column_count)
    width = max(2.6 * column_count, WIDTH_INCHES)
    height = max(2.3 * row_count + 1.2, WIDTH_INCHES * 0.8)
    figure = canvas.NotebookFigure((width, height))
    # Fixed margins in inches: constrained layout of 20 subplots is slower than drawing them.
    margins = {"left": 0.75 / width, "right": 1 - 0.25 / width}
    margins |= {"bottom": 0.9 / height, "top": 1 - 0.9 / height}
    grid = figure.add_gridspec(row_count, column_count, hspace=0.5, wspace=0.22, **margins)
    for subplot_index, class_index in enumerate(class_indices):
        axes = figure.add_subplot(grid[subplot_index])
        curve = build_class_curve(result, class_index, _GRID_STEPS)
        envelope = curve.envelope.T / _GRID_STEPS
        axes.fill_between(*envelope, color=BLUE, alpha=0.15, lw=0)
        axes.plot(*envelope, color=_LIGHT_BLUE, lw=2, label="interpolated envelope")
        axes.plot(*curve.measured.T / _GRID_STEPS, color=BLUE, lw=1, label="measured")
        name = canvas.truncate_name(curve.name)
        properties = canvas.build_text_properties([name])
        axes.set_title(f"{name}\n{curve.caption}", y=1, size=9, **properties)
        axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set_xlabel("Recall" if subplot_index + column_count >= len(class_indices) else "")
        axes.set_ylabel("" if subplot_index % column_count else "Precision")
        canvas.apply_style(axes)
        _set_unit_limits(axes)
    title = f"Precision and recall at {format_first_threshold(result)}"
    figure.suptitle(title, x=0.1 / width, y=1 - 0.1 / height, ha="left", size=11)
    figure.legend(handles=figure.axes[0].lines, loc="lower center", ncols=2, frameon=False)
    return figure


def _plot_class_ap(result: Evaluation) -> Figure:
    ap = result.by_class["AP"]
    is_defined = ~np.isnan(ap)
    title = f"AP per class ({result.protocol}, mAP {result.metrics['AP']:.3f})"
    names = result.classes.name[is_defined].tolist()
    return canvas.plot_sorted_values(title, names, ap[is_defined], "AP", ".3f")


def _plot_mean_curve(result: Evaluation, class_indices: Sequence[int]) -> Figure:
    title = f"Interpolated precision at {format_first_threshold(result)}"
    # In the report it is beside the AP bars, which are taller for this number of classes.
    height = WIDTH_INCHES if 12 < len(class_indices) <= canvas.MAX_BARS else HEIGHT_INCHES
    figure, axes = canvas.create_chart(title, "Recall", "Precision", (WIDTH_INCHES, height))
    recall_steps = np.arange(0, _GRID_STEPS + 1, 5)
    envelopes = []
    for class_index in class_indices:
        recall, precision = build_class_curve(result, class_index, _GRID_STEPS).envelope.T
        envelopes.append(np.append(precision, 0)[recall.searchsorted(recall_steps)] / _GRID_STEPS)
    recall_values, quartiles = recall_steps / _GRID_STEPS, np.percentile(envelopes, [25, 75], 0)
    axes.plot(recall_values, np.mean(envelopes, axis=0), color=BLUE, label="mean over classes")
    axes.fill_between(
        recall_values, *quartiles, color=BLUE, alpha=0.15, lw=0, label="interquartile range"
    )
    _set_unit_limits(axes)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def _set_unit_limits(axes: Axes) -> None:
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
