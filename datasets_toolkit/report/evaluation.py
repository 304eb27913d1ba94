"""Tables of an evaluation."""

from typing import Any

from datasets_toolkit.report.table import Cell, Table, format_cell
lazy from datasets_toolkit.evaluation.result import CrossCheck, Evaluation
lazy from datasets_toolkit.report.operating_point import compute_operating_point
lazy from datasets_toolkit.schema.geometries import GEOMETRIES

_OUTCOME_NAMES = {1: "TP", 0: "FP", -1: "ignored"}
_COLUMN_HEADERS = {"AP_11point": "11-point AP", "AP_allpoint": "all-point AP"}
_METRIC_DESCRIPTIONS = {
    "AP_11point": "mAP, 11-point interpolation (VOC2007)",
    "AP_allpoint": "mAP, all-point interpolation (VOC2010 and later)",
    "AP_median": "median AP over classes",
    "APr": "mAP of rare classes",
    "APc": "mAP of common classes",
    "APf": "mAP of frequent classes",
}
_METRIC_FAMILIES = {"AP": "mAP", "AR": "average recall"}
_SIZE_NAMES = {"s": "small", "m": "medium", "l": "large"}


def build_evaluation_blocks(
    result: Evaluation, ranked_class: str | None = None, threshold: float | None = None
) -> list[Table | str]:
    """Build what `dtk eval` prints.

    Args:
        result: The evaluation.
        ranked_class: A class whose ranked detections replace the class table.
        threshold: The confidence threshold of precision and recall; by default the best F1's.

    Returns:
        The headline, the class or ranks table, the metrics and any cross-check.
    """
    blocks: list[Table | str] = [f"{format_headline(result)}\n{format_primary_metric(result)}"]
    if ranked_class is None:
        blocks.append(build_class_table(result, threshold))
    else:
        blocks.append(build_ranks_table(result, ranked_class))
    blocks.append(build_metrics_table(result))
    if result.cross_check:
        blocks.append(build_cross_check_table(result.cross_check))
    return blocks


def format_headline(result: Evaluation) -> str:
    """Return a line that names the protocol and, if the inputs were kept, one with their sizes."""
    protocol_line = f"Protocol {result.protocol}: {format_task(result)}"
    if result.inputs is None:
        return protocol_line
    truth, detections = result.inputs.truth, result.inputs.detections
    split_text = f"Split {next(iter(truth.splits))}: " if truth.splits else ""
    counts = {"image": truth.images, "object": truth.objects, "detection": detections}
    count_texts = (f"{len(rows):,} {noun}{'s' * (len(rows) != 1)}" for noun, rows in counts.items())
    return f"{protocol_line}\n{split_text}{', '.join(count_texts)}"


def get_primary_metric(result: Evaluation) -> tuple[str, float]:
    """Return the display name and the value of the protocol's first metric: usually mAP."""
    name, value = next(iter(result.metrics.items()))
    return "mAP" if name == "AP" else name, value


def format_primary_metric(result: Evaluation) -> str:
    """Return the protocol's first metric as text, such as "mAP: 0.6775"."""
    name, value = get_primary_metric(result)
    return f"{name}: {format_cell(value, '.4f')}"


def format_first_threshold(result: Evaluation) -> str:
    """Return the IoU or OKS threshold of curves and counts as text, such as "IoU 0.5"."""
    return f"{result.overlap_name} {result.rules.iou_thresholds[0]:g}"


def format_task(result: Evaluation) -> str:
    """Return the geometry and the thresholds of mAP as text, such as "boxes, IoU 0.5 to 0.95"."""
    return f"{GEOMETRIES[result.task].name}, {_format_thresholds(result)}"


def format_class_ap_title(result: Evaluation) -> str:
    """Return "AP per class", with the interpolation if the class table also shows another."""
    if "AP_11point" in result.by_class:
        return f"AP per class ({result.rules.interpolation_text})"
    return "AP per class"


def build_metrics_table(result: Evaluation) -> Table:
    """Build a row for each overall metric, named by its JSON key."""
    rows: list[list[Cell]] = [
        [name, value, _describe_metric(name, result)] for name, value in result.metrics.items()
    ]
    return Table("", ["metric", "value", "description"], rows)


def build_class_table(result: Evaluation, threshold: float | None = None) -> Table:
    """Build a row for each class that has an object or a detection.

    Args:
        result: The evaluation.
        threshold: The confidence threshold of precision and recall; by default the best F1's.

    Returns:
        Counts, AP, precision and recall; or `by_class` if the protocol ranks no detections.
    """
    title, columns = "", result.by_class
    if result.matches is not None:
        ap_keys = ["AP", "AP50", "AP75"]
        if "AP_11point" in columns:
            is_all_point = result.rules.interpolation != "points"
            ap_keys = ["AP", "AP_11point" if is_all_point else "AP_allpoint"]
        point = compute_operating_point(result, threshold)
        keys = ("objects", "detections", *ap_keys)
        columns = {key: columns[key] for key in keys if key in columns}
        columns |= {"precision": point.precision, "recall": point.recall}
        title = (
            f"{format_class_ap_title(result)}; precision and recall at "
            f"{format_first_threshold(result)}, "
            f"confidence >= {point.threshold}{' (best F1)' * point.is_best_f1}"
        )
    class_indices = find_active_classes(result)
    cells = (column[class_indices].tolist() for column in (result.classes.name, *columns.values()))
    headers = ["class", *(_COLUMN_HEADERS.get(key, key) for key in columns)]
    return Table(title, headers, list(map(list, zip(*cells, strict=True))))


def find_active_classes(result: Evaluation) -> list[int]:
    """Return the indices of the classes that have an object or a detection."""
    counts = result.by_class["objects"] + result.by_class.get("detections", 0)
    class_indices: list[int] = counts.nonzero()[0].tolist()
    return class_indices


def build_rank_records(result: Evaluation, category: str) -> list[dict[str, Any]]:
    """Build the `ranks` key of the JSON document: a record for each detection of `category`."""
    ranks = result.ranks(category)
    image_names = [""] * len(ranks.row)
    if result.inputs is not None:
        image_indices = result.inputs.detections.image[ranks.row].tolist()
        image_names = list(map(result.inputs.truth.images.get_display_name, image_indices))
    columns = {
        "rank": range(1, len(image_names) + 1),
        "image": image_names,
        "score": ranks.score.tolist(),
        "outcome": [_OUTCOME_NAMES[outcome] for outcome in ranks.outcome.tolist()],
        "TP": ranks.true_positives.tolist(),
        "FP": ranks.false_positives.tolist(),
        "precision": ranks.precision.tolist(),
        "recall": ranks.recall.tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def build_ranks_table(result: Evaluation, category: str) -> Table:
    """Build a row for each detection of `category`, with cumulative counts."""
    headers = ["rank", "image", "confidence", "outcome", "TP", "FP", "precision", "recall"]
    rows = [list(record.values()) for record in build_rank_records(result, category)]
    class_name = result.classes.name[result.get_class_index(category)]
    return Table(f"Detections of {class_name}, at {format_first_threshold(result)}", headers, rows)


def build_cross_check_table(check: CrossCheck) -> Table:
    """Build a row for each metric, with the values of dtk and of pycocotools."""
    rows: list[list[Cell]] = [
        [name, value, check.pycocotools[name], abs(value - check.pycocotools[name])]
        for name, value in check.ours.items()
    ]
    title = f"Cross-check under coco: the largest difference is {check.largest_difference:.2g}"
    headers = ["metric", "dtk", "pycocotools", "difference"]
    return Table(title, headers, rows, ["", ".12f", ".12f", ".1e"])


def _format_thresholds(result: Evaluation) -> str:
    return f"{result.overlap_name} {result.rules.thresholds_text}"


def _describe_metric(name: str, result: Evaluation) -> str:
    protocol, family, suffix = result.rules, _METRIC_FAMILIES.get(name[:2]), name[2:]
    if name == "AP":
        return f"mAP at {_format_thresholds(result)}, {protocol.interpolation_text} interpolation"
    if name in _METRIC_DESCRIPTIONS or family is None:
        return _METRIC_DESCRIPTIONS.get(name, "")
    if suffix in _SIZE_NAMES:
        return f"{family} of {_SIZE_NAMES[suffix]} objects"
    # The number after AR is a detection limit under COCO and LVIS, and otherwise a threshold.
    if name[:2] == "AR" and (not suffix or len(protocol.caps) > 1 or protocol.federation):
        scope = "image" if protocol.federation else "image and class"
        return f"{family} with the top {suffix or protocol.caps[-1]} per {scope}"
    if suffix[:1].isdigit():
        return f"{family} at {result.overlap_name} {float(suffix) / 100:g}"
    return ""
