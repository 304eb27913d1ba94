"""Parses one CSV file of boxes, predictions, image-level labels or images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets_toolkit.formats.openimages.classes import encode_class_keys
from datasets_toolkit.formats.openimages.layout import (
    CORNER_COLUMNS,
    DEFAULT_CELLS,
    EXTRA_KEY,
    FLAG_BY_COLUMN,
    FRACTION_DECIMALS,
    CsvFile,
    report_unread_file,
)
from datasets_toolkit.geometry.arrays import Bools, Floats, Rows, Values
from datasets_toolkit.io.csv_files import (
    ColumnRequest,
    CsvTable,
    parse_token_groups,
    read_table,
    report_invalid_number,
)
from datasets_toolkit.io.file_index import group_rows_by_split
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.numbers import parse_numbers
from datasets_toolkit.io.record_batch import ImageRecords, RecordBatch
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Labels,
    Location,
    Objects,
    Problem,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.columns import compute_segment_indices
lazy from datasets_toolkit.schema.catalogue import openimages as catalogue

_NO_ROWS = np.zeros(0, np.int32)
_MAX_LOCATIONS = 20
_FLAG_BY_WORD = {"": -1, "true": 1, "false": 0}
_PREDICTION_FIELDS = ("confidence", "xmin", "ymin", "xmax", "ymax")


def parse_file(file: CsvFile, options: ReadOptions, *, is_detections: bool = False) -> RecordBatch:
    """Parse a file. For an unselected split, only the classes are read.

    Returns:
        The valid rows, with normalised coordinates and with class keys as category names.
        `images.id` is the `ImageID`, and `images.file_name` the `FileName` or "".
    """
    if problems := report_unread_file(file):
        return _make_empty_batch(problems)
    required_columns = ("LabelName", *CORNER_COLUMNS) if file.type == "boxes" else ()
    if missing_columns := [name for name in required_columns if name not in file.header.names]:
        location = Location(file.path, file.header.line_count, None, ", ".join(missing_columns))
        return _make_empty_batch([catalogue.MISSING_COLUMN.report(location)])
    if file.type == "predictions":
        return _parse_predictions(file, options)
    if file.type == "images":
        return _make_empty_batch([]) if options.is_unselected else _parse_images(file, options)
    if options.is_unselected:
        request = ColumnRequest(texts=_select_columns(file, "LabelName", "ClassName"))
        table = read_table(file.path, file.header, request, options)
        return _make_empty_batch([], encode_class_keys(table).values)
    if file.type == "labels":
        return _parse_labels(file, options)
    return _parse_boxes(file, options, is_detections)


def _parse_images(file: CsvFile, options: ReadOptions) -> RecordBatch:
    request = ColumnRequest(
        texts=_select_columns(file, "ImageID", "Subset", "FileName"), pads_short_rows=True
    )
    table, extra = _read_with_extra(file, request, options)
    rows = np.flatnonzero(_has_identifiers(table))
    cells = {name: column.decode()[rows] for name, column in table.texts.items()}
    images = _make_images(cells["ImageID"], file.path).with_columns(
        file_name=cells.get("FileName", np.full(len(rows), "", object)),
        extra=None if extra is None else extra[rows],
    )
    subsets = cells["Subset"].tolist() if "Subset" in cells else []
    splits = group_rows_by_split(file.split_aliases.get(name, name) for name in subsets)
    return _make_empty_batch(table.problems, images=images, splits=splits)


def _parse_labels(file: CsvFile, options: ReadOptions) -> RecordBatch:
    texts = _select_columns(file, "ImageID", "LabelName", "ClassName")
    table, extra = _read_with_extra(file, ColumnRequest(["Confidence"], texts), options)
    confidence = table.numbers[:, 0]
    is_valid = (confidence == 0) | (confidence == 1)
    table.problems.extend(
        catalogue.INVALID_LABEL_CONFIDENCE.report_rows(
            None, ~is_valid, lambda row: table.locate_row(row, f"Confidence is {confidence[row]}")
        )
    )
    return _make_batch(
        table, is_valid, Labels, status=(confidence == 1).astype(np.int8), extra=extra
    )


def _parse_boxes(file: CsvFile, options: ReadOptions, is_detections: bool) -> RecordBatch:
    score_columns = _select_columns(file, "Score", "Confidence")[:1]
    requires_scores = is_detections and options.default_score is None
    request = ColumnRequest(
        numbers=[*CORNER_COLUMNS, *score_columns],
        texts=_select_columns(file, "ImageID", "LabelName", "ClassName", *FLAG_BY_COLUMN),
        nullable=() if requires_scores else score_columns,
    )
    table, extra = _read_with_extra(file, request, options)
    columns: dict[str, Any] = {"extra": extra}
    if score_columns:
        score = table.numbers[:, 4]
        # The Confidence of a ground truth is 1 or empty.
        if is_detections or score_columns == ["Score"] or (np.abs(score - 1) > 0).any():
            columns["score"] = score.copy()
    is_valid = np.ones(len(table.numbers), bool)
    for name in _select_columns(file, *FLAG_BY_COLUMN):
        flags, is_valid_flag = _parse_flags(table, name)
        columns[FLAG_BY_COLUMN[name]] = flags if (flags >= 0).any() else None
        is_valid &= is_valid_flag
    return _make_object_batch(table, table.numbers[:, :4], is_valid, **columns)


def _parse_flags(table: CsvTable, name: str) -> tuple[Any, Bools]:
    """Return a column's (N,) int8 flags, and the (N,) mask of its valid cells."""
    codes, cells = table.texts[name]
    numbers = parse_numbers([str(_FLAG_BY_WORD.get(cell.lower(), cell)) for cell in cells])
    is_flag = np.isin(numbers, (-1, 0, 1))
    table.problems.extend(
        catalogue.INVALID_FLAG.report_rows(
            None,
            ~is_flag[codes],
            lambda row: table.locate_row(row, f"{name} is {cells[codes[row]]!r:.40}"),
        )
    )
    return np.where(is_flag, numbers, -1).astype(np.int8)[codes], is_flag[codes]


def _parse_predictions(file: CsvFile, options: ReadOptions) -> RecordBatch:
    request = ColumnRequest(texts=["ImageID", "PredictionString"])
    table = read_table(file.path, file.header, request, options)
    texts = table.texts.pop("PredictionString").decode().tolist()
    group_counts, labels, numbers = parse_token_groups(texts, len(_PREDICTION_FIELDS))
    table.problems.extend(
        catalogue.MALFORMED_PREDICTION_STRING.report_rows(None, group_counts < 0, table.locate_row)
    )
    rows, group_indices = compute_segment_indices(group_counts.clip(0))
    table = table.take(rows)
    table.texts["LabelName"] = labels
    is_finite = np.isfinite(numbers)
    is_valid = np.all(is_finite, axis=1)
    invalid_rows = np.flatnonzero(~is_valid).tolist()
    for position, row in enumerate(invalid_rows[:_MAX_LOCATIONS], 1):
        field = int(is_finite[row].argmin())
        token = texts[rows[row]].split()[6 * group_indices[row] + 1 + field]
        column = f"{_PREDICTION_FIELDS[field]} in PredictionString"
        # The last problem counts the rows that are not located too.
        count = 1 if position < _MAX_LOCATIONS else len(invalid_rows) - _MAX_LOCATIONS + 1
        table.problems.append(report_invalid_number(table.locate_row(row), column, token, count))
    return _make_object_batch(table, numbers[:, 1:], is_valid, score=numbers[:, 0].copy())


def _select_columns(file: CsvFile, *names: str) -> list[str]:
    return [name for name in names if name in file.header.names]


def _read_with_extra(
    file: CsvFile, request: ColumnRequest, options: ReadOptions
) -> tuple[CsvTable, Values | None]:
    """Read the requested columns and, if "extra" is requested, the others as that (N,) column."""
    read_names = ("", *request.numbers, *request.texts)
    names = [name for name in file.header.names if name not in read_names]
    names = names if "extra" in options.requested_fields else []
    request = request._replace(texts=[*request.texts, *names])
    table = read_table(file.path, file.header, request, options)
    columns = [table.texts.pop(name) for name in names]
    # Rows that are equal in all these columns share one dict.
    codes, first_rows = np.zeros(len(table.numbers), np.int64), np.zeros(0, np.int64)
    for column in columns:
        _, first_rows, codes = np.unique(
            codes * len(column.values) + column.codes, return_index=True, return_inverse=True
        )
    distinct_fields = (
        {
            name: cell
            for name, cell in zip(names, cells, strict=True)
            if cell not in ("", DEFAULT_CELLS.get(name))
        }
        for cells in zip(*(column.take(first_rows).decode() for column in columns), strict=True)
    )
    extra = make_optional_column(
        [{EXTRA_KEY: fields} if fields else None for fields in distinct_fields]
    )
    return table, None if extra is None else extra[codes]


def _has_identifiers(table: CsvTable) -> Bools:
    """Return the (N,) mask of the rows with an `ImageID` and a `LabelName`, and report the rest."""
    is_valid = np.ones(len(table.numbers), bool)
    for name in ("ImageID", "LabelName"):
        if name in table.texts and "" in (column := table.texts[name]).values:
            is_empty = column.codes == column.values.index("")
            table.problems.extend(
                catalogue.MISSING_IDENTIFIER.report_rows(
                    None, is_empty, table.locate_row, column=name
                )
            )
            is_valid &= ~is_empty
    return is_valid


def _make_object_batch(
    table: CsvTable, corners: Floats, is_valid: Bools, **columns: Any
) -> RecordBatch:
    is_large = (corners > 2).any(axis=1)
    problems = catalogue.NOT_NORMALISED.report_rows(None, is_large, table.locate_row)
    if 2 * is_large.sum() > len(is_large):  # The file is in pixels, and not just one box odd.
        raise DataError([problem.with_severity("error") for problem in problems])
    table.problems.extend(problems)
    with np.errstate(over="ignore", invalid="ignore"):
        size = corners[:, 2:] - corners[:, :2]
        size = np.where(np.abs(size) <= 2, size.round(FRACTION_DECIMALS), size)
    return _make_batch(
        table,
        is_valid,
        Objects,
        box=np.hstack([corners[:, :2], size]),
        source_file=np.broadcast_to(np.array(table.path, object), len(corners)),
        source_line=table.line_numbers,
        **columns,
    )


def _make_batch(
    table: CsvTable, is_valid: Bools, table_type: type[Objects | Labels], **columns: Any
) -> RecordBatch:
    """Build a batch whose objects or labels are the valid rows. Every named image is kept."""
    is_valid = is_valid & _has_identifiers(table)
    image_ids, class_keys = table.texts["ImageID"], encode_class_keys(table)
    has_id = np.array(list(map(bool, image_ids.values)), bool)
    image: Rows = (np.cumsum(has_id, dtype=np.int32) - 1)[image_ids.codes]
    records = table_type(image=image, category=class_keys.codes, **columns)
    field = "labels" if table_type is Labels else "objects"
    return _make_empty_batch(
        table.problems,
        class_keys.values,
        images=_make_images(make_object_column(image_ids.values)[has_id], table.path),
        **{field: records if is_valid.all() else records.take(is_valid)},
    )


def _make_images(image_ids: Values, path: str) -> ImageRecords:
    count = len(image_ids)
    return ImageRecords(
        file_name=np.full(count, "", object),
        width=np.zeros(count, np.int64),
        height=np.zeros(count, np.int64),
        id=image_ids,
        normalised=np.ones(count, bool),
        source_file=np.full(count, path, object),
    )


def _make_empty_batch(
    problems: Sequence[Problem], class_keys: Sequence[str] = (), **fields: Any
) -> RecordBatch:
    """Build a batch that has no images or objects, unless they are among `fields`."""
    defaults: dict[str, Any] = {
        "images": _make_images(make_object_column([]), ""),
        "objects": Objects(image=_NO_ROWS, category=_NO_ROWS, box=np.zeros((0, 4))),
    }
    return RecordBatch(
        categories=Categories(name=make_object_column(class_keys)),
        protocol="openimages",
        problems=tuple(problems),
        **(defaults | fields),
    )
