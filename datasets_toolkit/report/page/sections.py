"""Builds the variables of the template `page.html`."""

import math
from typing import Any

from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.inspection.statistics import Statistics
from datasets_toolkit.report import diagnosis as diagnosis_tables
from datasets_toolkit.report import evaluation as evaluation_tables
from datasets_toolkit.report.curves import build_class_curve, get_scored_classes
from datasets_toolkit.report.page.embedding import embed_figures, embed_thumbnails, format_svg_path
from datasets_toolkit.report.plots.diagnosis import list_diagnosis_figures
from datasets_toolkit.report.plots.evaluation import list_evaluation_figures
from datasets_toolkit.report.plots.statistics import list_statistics_figures
from datasets_toolkit.report.statistics import build_statistics_blocks
from datasets_toolkit.report.table import Table, format_cell

_CURVE_GRID_STEPS = 150
_MAX_CURVES = 2000
_MAX_LIST_ROWS = 50
_MAX_CONFUSION_ROWS = 14
_MAX_UNWRAPPED_LENGTH = 24
_CHARACTER_EMS, _CELL_PADDING_EMS = 0.66, 0.8
_STATISTICS_FIGURES = (
    *("objects-per-class", "objects-per-image", "box-area", "box-aspect"),
    *("mask-area", "labelled-keypoints", "caption-words"),
)
_DIAGNOSIS_HEADERS = {key: key for key in ("TP", "FP", "FN", "precision", "recall", "F1")}
_DIAGNOSIS_HEADERS |= {"best_F1": "best F1", "best_score": "at confidence"}


def build_summary_tiles(
    statistics: Statistics, evaluation: Evaluation | None, diagnosis: Diagnosis | None
) -> list[tuple[str, str]]:
    """Return the label and formatted value of each headline number, mAP first."""
    values: dict[str, float] = {}
    if evaluation is not None:
        name, value = evaluation_tables.get_primary_metric(evaluation)
        values[f"{name} ({evaluation.protocol}): {evaluation_tables.format_task(evaluation)}"] = (
            value
        )
    if diagnosis is not None:
        values[f"best F1 at {evaluation_tables.format_first_threshold(diagnosis.evaluation)}"] = (
            diagnosis.best_f1
        )
    values |= {"images": statistics.images, "objects": statistics.objects}
    values["classes"] = len(statistics.categories)
    if diagnosis is None:
        values["objects per image"] = statistics.objects_per_image
    else:
        values["detections"] = len(diagnosis.detections)
    return [
        (label, format_cell(value, ".2f" if label == "objects per image" else ".4f"))
        for label, value in values.items()
    ]


def build_evaluation_context(result: Evaluation, diagnosis: Diagnosis | None) -> dict[str, Any]:
    """Build the content of the Metrics and Classes sections."""
    class_indices = get_scored_classes(result)
    curves = [
        build_class_curve(result, index, _CURVE_GRID_STEPS) for index in class_indices[:_MAX_CURVES]
    ]
    factories = list_evaluation_figures(result)
    return {
        "headline": evaluation_tables.format_headline(result),
        "metrics": evaluation_tables.build_metrics_table(result),
        "figures": embed_figures(factories, "ap-per-class", "precision-recall"),
        "classes": _build_class_table(result, diagnosis),
        "iou_text": evaluation_tables.format_first_threshold(result),
        "grid_steps": _CURVE_GRID_STEPS,
        "curves": [
            (name, caption, format_svg_path(measured), format_svg_path(envelope))
            for name, caption, measured, envelope in curves
        ],
        "omitted_curve_count": len(class_indices) - len(curves),
    }


def build_diagnosis_context(result: Diagnosis) -> dict[str, Any]:
    """Build the content of the Errors and Images sections."""
    factories = list_diagnosis_figures(result)
    tables_by_figure = {
        "error-types": diagnosis_tables.build_errors_table(result),
        "confusion": diagnosis_tables.build_confusion_table(result, _MAX_CONFUSION_ROWS),
        "calibration": diagnosis_tables.build_calibration_table(result),
    }
    return {
        "headline": diagnosis_tables.format_diagnosis_headline(result),
        "figures_and_tables": [
            (embed_figures(factories, name), table) for name, table in tables_by_figure.items()
        ],
        "image_level": diagnosis_tables.build_image_level_table(result),
        "thumbnails": embed_thumbnails(result),
        "worst_images": diagnosis_tables.build_worst_images_table(result, _MAX_LIST_ROWS),
        "label_errors": diagnosis_tables.build_label_errors_table(result, _MAX_LIST_ROWS),
    }


def build_statistics_context(result: Statistics) -> dict[str, Any]:
    """Build the content of the Data section."""
    return {
        "figures": embed_figures(list_statistics_figures(result), *_STATISTICS_FIGURES),
        "blocks": build_statistics_blocks([result], all_classes=True, with_histogram=False),
    }


def estimate_table_width(table: Table) -> int:
    """Return an upper estimate of the width in ems, by which print scales the font to fit."""
    columns = zip(table.headers, *table.format_cells(), strict=True)
    character_counts = (min(max(map(len, column)), _MAX_UNWRAPPED_LENGTH) for column in columns)
    return math.ceil(sum(_CHARACTER_EMS * count + _CELL_PADDING_EMS for count in character_counts))


def _build_class_table(result: Evaluation, diagnosis: Diagnosis | None) -> Table:
    """Build the class table of `dtk eval`, with its last two columns widened to a diagnosis's."""
    if diagnosis is None:
        return evaluation_tables.build_class_table(result)
    table = evaluation_tables.build_class_table(result, diagnosis.score)
    records = diagnosis_tables.build_class_records(diagnosis)
    class_indices = evaluation_tables.find_active_classes(result)
    rows = [
        [*row[:-2], *(records[index][key] for key in _DIAGNOSIS_HEADERS)]
        for row, index in zip(table.rows, class_indices, strict=True)
    ]
    title = (
        f"{evaluation_tables.format_class_ap_title(result)}. "
        f"TP to F1 are at {evaluation_tables.format_first_threshold(result)}, "
        f"{diagnosis_tables.format_confidence_threshold(diagnosis)}. "
        "Ignored objects are not counted."
    )
    headers = [*table.headers[:-2], *_DIAGNOSIS_HEADERS.values()]
    return Table(title, headers, rows, [".3f"] * (len(headers) - 1) + [""])
