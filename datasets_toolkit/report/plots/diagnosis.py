"""Figures of a diagnosis."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from datasets_toolkit.diagnosis.calibration import Calibration
from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.report.diagnosis import BACKGROUND, format_confidence_threshold
from datasets_toolkit.report.evaluation import format_first_threshold
from datasets_toolkit.report.plots import canvas
from datasets_toolkit.report.plots.canvas import BLUE, GREY, FigureFactories

_MAX_CONFUSION_CLASSES = 20


def list_diagnosis_figures(result: Diagnosis) -> FigureFactories:
    """Return a factory for each figure that `result` has data for."""
    factories: FigureFactories = {}
    if not np.isnan(result.errors.cost).any():
        factories["error-types"] = partial(_plot_error_types, result)
    if result.calibration is not None:
        factories["calibration"] = partial(_plot_calibration, result, result.calibration)
    if len(result.confusion.counts):
        factories["confusion"] = partial(_plot_confusion_matrix, result)
    return factories


def _plot_error_types(result: Diagnosis) -> Figure:
    title = f"mAP cost of each error type at {format_first_threshold(result.evaluation)}"
    label = "mAP gained by fixing only this type"
    return canvas.plot_sorted_values(title, result.errors.names, result.errors.cost, label, ".3f")


def _plot_calibration(result: Diagnosis, bins: Calibration) -> Figure:
    title = f"Calibration at {format_confidence_threshold(result)} (ECE {bins.ece:.3f})"
    figure, axes = canvas.create_chart(title, "Confidence", "Precision")
    has_detections = bins.detections > 0
    confidence, precision = bins.mean_score[has_detections], bins.precision[has_detections]
    axes.plot(confidence, precision, "o-", color=BLUE, label="measured")
    axes.plot([0, 1], [0, 1], "--", color=GREY, lw=1, label="perfectly calibrated")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.03, 1.03))
    axes.legend(frameon=False, fontsize=9)
    return figure


def _plot_confusion_matrix(result: Diagnosis) -> Figure:
    ranked_classes = _rank_classes_by_confusion(result)
    class_indices = sorted(ranked_classes[:_MAX_CONFUSION_CLASSES])
    matrix = result.confusion.dense(class_indices)
    class_names = result.detections.categories.name[class_indices]
    labels = [*map(canvas.truncate_name, class_names), BACKGROUND]
    title = f"Confusion matrix at {format_confidence_threshold(result)}"
    if len(class_indices) < len(ranked_classes):
        title += f"\nThe {len(class_indices)} most confused of {len(ranked_classes):,} classes"
    inches = max(canvas.WIDTH_INCHES, 1.2 + 0.06 * max(map(len, labels)) + 0.33 * len(labels))
    figure, axes = canvas.create_chart(title, "Predicted", "Ground truth", (inches, inches))
    # A logarithmic scale keeps small off-diagonal counts visible beside the diagonal's.
    intensity = np.log1p(matrix) / np.log1p(matrix.max(initial=1))
    axes.pcolormesh(intensity, cmap="Blues", vmin=0, vmax=1, ec="white")
    for (row, column), count in np.ndenumerate(matrix):
        if count:
            colour = "white" if intensity[row, column] > 0.6 else "black"
            text = str(count) if count < 10_000 else f"{count / 1000:.0f}k"
            size = 7.5 if len(labels) > 8 else 10
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=colour, size=size)
    centres, properties = np.arange(len(labels)) + 0.5, canvas.build_text_properties(labels)
    axes.set_xticks(centres, labels, rotation=45, ha="right", rotation_mode="anchor", **properties)
    axes.set_yticks(centres, labels, **properties)
    axes.invert_yaxis()
    axes.grid(False)
    return figure


def _rank_classes_by_confusion(result: Diagnosis) -> list[int]:
    """Return the classes that have a non-zero cell, those of the largest confusions first."""
    cells = result.confusion
    pairs = np.column_stack([cells.truth, cells.predicted])
    is_between_classes = (cells.truth != cells.predicted) & (pairs != cells.background).all(axis=1)
    sorted_pairs = pairs[np.argsort(~is_between_classes, kind="stable")]
    class_indices = dict.fromkeys(sorted_pairs.ravel().tolist())
    return [index for index in class_indices if index != cells.background]
