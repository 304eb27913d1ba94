"""Tables of a diagnosis, and of the rule-by-rule difference between two protocols."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

from datasets_toolkit.report.evaluation import format_first_threshold
from datasets_toolkit.report.table import Cell, Table
lazy from datasets_toolkit.diagnosis.protocol_diff import Explanation
lazy from datasets_toolkit.diagnosis.result import Diagnosis
lazy from datasets_toolkit.report.operating_point import round_threshold_down

_STEP_LABELS = {"caps": "max detections", "best free object": "best unmatched object"}
"""The printed forms of the values in `Step` that JSON keeps in other words."""

MAX_ROWS = 10
BACKGROUND = "(background)"

_ERROR_DESCRIPTIONS = {
    "classification": "FP on an object of another class",
    "localisation": "FP of the correct class, {overlap_name} too low",
    "both": "FP of the wrong class, {overlap_name} too low",
    "duplicate": "FP on an already matched object",
    "background": "FP on no object",
    "missed": "FN that no FP above accounts for",
}
_ERROR_COST_NOTE = (
    "A cost is the mAP gained by fixing only that row, so costs do not add up. Fixing a "
    "classification or localisation error can turn an FP and an FN into a TP. A total only "
    "removes its FPs or FNs, so it can cost less than one type."
)


def build_diagnosis_blocks(result: Diagnosis) -> list[Table | str]:
    """Build what `dtk eval --diagnose` adds: a headline and every non-empty table."""
    tables = (
        build_counts_table(result),
        build_image_level_table(result),
        build_errors_table(result),
        build_confusion_table(result),
        build_calibration_table(result),
        build_worst_images_table(result),
        build_label_errors_table(result),
    )
    return [format_diagnosis_headline(result), *(table for table in tables if table.rows)]


def format_confidence_threshold(result: Diagnosis) -> str:
    """Return "confidence >= T", where passing T as `score` reproduces `result`'s counts."""
    return f"confidence >= {round_threshold_down(result.score, result.detections.score)}"


def format_diagnosis_headline(result: Diagnosis) -> str:
    """Return the IoU and confidence thresholds of the counts, and the best-F1 threshold."""
    iou_text = format_first_threshold(result.evaluation)
    headline = f"Diagnosis at {iou_text}, {format_confidence_threshold(result)}"
    best_threshold = round_threshold_down(result.best_score, result.detections.score)
    if result.score in (result.best_score, best_threshold):
        headline += " (best F1)"
    elif not isnan(best_threshold):
        headline += f" (best F1 at {best_threshold})"
    if result.calibration is None and len(result.detections):
        headline += (
            "\nCalibration is omitted: it requires confidences between 0 and 1, and a TP or FP "
            "at the threshold"
        )
    return headline


def build_class_records(result: Diagnosis) -> list[dict[str, Any]]:
    """Return `result`'s class records, with each `best_score` rounded down for printing."""
    matches, records = result.evaluation.matches, result.get_class_records()
    assert matches is not None
    for class_index, record in enumerate(records):
        class_scores = matches.score[slice(*matches.offsets[class_index : class_index + 2])]
        record["best_score"] = round_threshold_down(record["best_score"], class_scores)
    return records


def build_counts_table(result: Diagnosis) -> Table:
    """Build TP, FP, FN, precision, recall and F1 per class, and for all classes together."""
    total = {"name": "(all)", **result.by_class.compute_total().to_metrics()}
    total["best_F1"] = result.best_f1
    total["best_score"] = round_threshold_down(result.best_score, result.detections.score)
    keys = ["name", "TP", "FP", "FN", "precision", "recall", "F1", "best_F1", "best_score"]
    headers = ["class", *keys[1:-2], "best F1", "at conf."]
    rows = _build_rows([*_filter_active_classes(build_class_records(result)), total], keys)
    title = f"Counts at {format_confidence_threshold(result)}"
    return Table(title, headers, rows, [".3f"] * (len(keys) - 1) + [""], total_count=1)


def build_image_level_table(result: Diagnosis) -> Table:
    """Build the counts of images, treating the detector as a classifier for each class."""
    metrics = result.any_class.to_metrics()
    records = _filter_active_classes(result.get_class_records())
    rows = _build_rows(records, ["name", *(f"image_{name}" for name in metrics)])
    title = "Image-level counts: a class is predicted if it is detected anywhere in the image"
    rows.append(["(any)", *metrics.values()])
    return Table(title, ["class", *metrics], rows, ".3f", total_count=1)


def build_errors_table(result: Diagnosis) -> Table:
    """Build a row for each TIDE error type, with the mAP that fixing only that type gains."""
    errors, overlap_name = result.errors, result.evaluation.overlap_name
    counts = errors.counts.tolist()
    rows: list[list[Cell]] = [
        [name, count, cost, _ERROR_DESCRIPTIONS[name].format(overlap_name=overlap_name)]
        for name, count, cost in zip(errors.names, counts, errors.cost.tolist(), strict=True)
    ]
    rows += [
        ["(all FP)", sum(counts[:-1]), errors.false_positive_cost, "every FP, of any type"],
        [
            "(all FN)",
            errors.false_negative_count,
            errors.false_negative_cost,
            "every unmatched object",
        ],
    ]
    iou_text = format_first_threshold(result.evaluation)
    title = f"Error types over all confidences, at {iou_text} (mAP {errors.ap:.4f})"
    headers = ["error", "count", "mAP cost", "description"]
    return Table(title, headers, rows, total_count=2, note=_ERROR_COST_NOTE)


def build_confusion_table(result: Diagnosis, max_rows: int = MAX_ROWS) -> Table:
    """Build the largest off-diagonal cells of the confusion matrix.

    Up to `max_rows` cells between two classes precede half as many that involve the background.
    """
    cells = [cell for cell in result.get_confusion_records() if cell["truth"] != cell["found"]]
    class_cells = [cell for cell in cells if None not in (cell["truth"], cell["found"])]
    background_cells = [cell for cell in cells if None in (cell["truth"], cell["found"])]
    records = [*class_cells[:max_rows], *background_cells[: max_rows // 2]]
    rows = _build_rows(records, ["truth", "found", "count"], BACKGROUND)
    return Table("Most frequent confusions", ["ground truth", "predicted", "count"], rows)


def build_calibration_table(result: Diagnosis) -> Table:
    """Build a row for each non-empty confidence bin."""
    rows: list[list[Cell]] = [
        [f"{record['from']:.1f} to {record['to']:.1f}", *list(record.values())[2:]]
        for record in result.get_calibration_records()
        if record["detections"]
    ]
    title = f"Calibration at {format_confidence_threshold(result)}"
    if result.calibration:
        title += f" (expected calibration error {result.calibration.ece:.4f})"
    return Table(title, ["confidence", "detections", "mean confidence", "precision"], rows, ".3f")


def build_worst_images_table(result: Diagnosis, max_rows: int = MAX_ROWS) -> Table:
    """Build a row for each of the `max_rows` images with the highest FP + FN."""
    keys = ["image", "TP", "FP", "FN"]
    title = f"Worst images, of {len(result.worst_images):,} with an FP or FN"
    return Table(title, keys, _build_rows(result.get_worst_image_records(max_rows), keys))


def build_label_errors_table(result: Diagnosis, max_rows: int = MAX_ROWS) -> Table:
    """Build a row for each of the `max_rows` FPs most likely to be ground-truth errors."""
    records = result.get_label_error_records(max_rows)
    for record in records:
        record["bbox"] = " ".join(
            format(coordinate, ".0f" if abs(coordinate) > 1 else ".2g")
            for coordinate in record["bbox"]
        )
    rows = _build_rows(records, ["image", "found", "score", "labelled", "bbox"], BACKGROUND)
    title = f"Likely label errors, of {len(result.label_errors.score):,} high-confidence FPs"
    headers = ["image", "predicted", "confidence", "ground truth", "x y w h"]
    return Table(title, headers, rows, ".3f")


def build_explanation_table(result: Explanation) -> Table:
    """Build a row for each rule that differs between two protocols, with its effect on mAP."""
    rows: list[list[Cell]] = [[f"({result.protocol})", "", "", result.ap, ""]]
    rows += [
        [*(_STEP_LABELS.get(text, text) for text in step[:3]), step.ap, f"{step.change:+z.4f}"]
        for step in result.steps
    ]
    total_change = f"{result.against_ap - result.ap:+z.4f}"
    rows += [[f"({result.against})", "", "", result.against_ap, total_change]]
    title = f"From {result.protocol} to {result.against}, one rule at a time"
    return Table(title, ["rule", "from", "to", "mAP", "change"], rows)


def _filter_active_classes(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [record for record in records if record["TP"] or record["FP"] or record["FN"]]


def _build_rows(
    records: Iterable[dict[str, Any]], keys: Sequence[str], none_text: str | None = None
) -> list[list[Cell]]:
    return [
        [none_text if record[key] is None else record[key] for key in keys] for record in records
    ]
