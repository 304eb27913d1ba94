"""Writes an Open Images dataset, in the layout that Datumaro and CVAT read."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from datasets_toolkit.formats.openimages.hierarchy import build_hierarchy
from datasets_toolkit.formats.openimages.layout import (
    CORNER_COLUMNS,
    DEFAULT_CELLS,
    EXTRA_KEY,
    FLAG_BY_COLUMN,
    FRACTION_DECIMALS,
)
from datasets_toolkit.geometry.arrays import Selection, Values
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.csv_cells import format_cells, write_table
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.schema import Dataset, Labels, Location, Objects, make_object_column
from datasets_toolkit.schema.names import strip_image_extension
from datasets_toolkit.schema.scaling import get_normalisation_divisors
from datasets_toolkit.schema.tables import ABSENT, NOT_EXHAUSTIVE
lazy from datasets_toolkit.schema.catalogue import openimages as catalogue

_LABEL_COLUMNS = ("ImageID", "Source", "LabelName", "Confidence")
_BOX_COLUMNS = (
    *(*_LABEL_COLUMNS, "XMin", "XMax", "YMin", "YMax"),
    *(*FLAG_BY_COLUMN, "IsDepiction", "IsInside"),
)
_FILE_NAME_PREFIX = re.compile(r"(?!oidv\d-|challenge-)[A-Za-z0-9][\w-]{0,99}", re.ASCII | re.I)
"""The split names that can be read back from a file name. `Subset` can store any."""

type Columns = Mapping[str, Any]
"""(N,) arrays by column name, as `write_table` takes them."""


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write the files of `annotations/`, and assign each image file a path in `images/`."""
    images, categories = dataset.images, dataset.categories
    tables: list[tuple[str, Objects | Labels, Columns]]
    tables = [("annotations-bbox", dataset.objects, _make_box_columns(dataset))]
    if dataset.labels is not None:
        label_columns = _make_label_columns(dataset.labels, plan)
        tables.append(("annotations-human-imagelabels", dataset.labels, label_columns))
    image_ids, splits = plan.assign_label_names(), plan.assign_single_splits()
    prefixes = {name.lower(): name for name in dataset.splits if _FILE_NAME_PREFIX.fullmatch(name)}
    file_splits = make_object_column(
        split if prefixes.get(split.lower()) == split else "" for split in splits.tolist()
    )
    file_names = images.file_name.tolist()
    if plan.with_images:
        file_names = plan.assign_image_file_names(file_splits.tolist())
    sink.image_paths = {
        row: "/".join(filter(None, ("images", split, file_name)))
        for row, (split, file_name) in enumerate(zip(file_splits, file_names, strict=True))
    }

    id_cells = format_cells(image_ids)
    image_columns = {"ImageID": id_cells, "Subset": format_cells(splits)}
    if not all(map(_is_default_file_name, file_names, image_ids, strict=True)):
        image_columns["FileName"] = format_cells(file_names)
    extra_columns = _make_extra_columns(images.extra, len(images), image_columns)
    _write_csv(sink, "images", extra_columns | image_columns)
    sizes = zip(image_ids, images.height.tolist(), images.width.tolist(), strict=True)
    if lines := [f"{name} {height} {width}" for name, height, width in sizes if height and width]:
        sink.write_lines("annotations/images.meta", lines)

    labels = [label or "_" for label in categories.labels]
    _write_classes(labels, plan, sink)
    label_cells = format_cells(labels)
    for name, table, columns in tables:
        key_columns = {"ImageID": id_cells[table.image], "LabelName": label_cells[table.category]}
        for split in dict.fromkeys(file_splits.tolist()):
            rows = np.flatnonzero((file_splits == split)[table.image])
            _write_csv(sink, f"{split}-{name}" if split else name, {**columns, **key_columns}, rows)


def _is_default_file_name(file_name: str, image_id: str) -> bool:
    has_extension = strip_image_extension(image_id) != image_id
    return file_name in ("", image_id if has_extension else f"{image_id}.jpg")


def _write_classes(labels: list[str], plan: WritePlan, sink: Sink) -> None:
    dataset, categories = plan.dataset, plan.dataset.categories
    names = {label: name or label for label, name in zip(labels, categories.name, strict=True)}
    columns = {"LabelName": format_cells(names), "DisplayName": format_cells(names.values())}
    _write_csv(sink, "class-descriptions", columns)
    tree, problems = build_hierarchy(dataset, labels)
    if tree is not None:
        sink.write_lines("annotations/bbox_labels_600_hierarchy.json", [json.dumps(tree, indent=2)])
    plan.report_merged_classes(labels)
    plan.problems += problems + catalogue.UNNAMED_CLASS.report_rows(
        categories,
        categories.name == "",
        lambda row: Location(dataset.source, detail=f"class {row + 1}"),
    )


def _make_box_columns(dataset: Dataset) -> Columns:
    objects = dataset.objects
    divisors = get_normalisation_divisors(dataset, "Open Images requires normalised coordinates")
    corners = np.hstack([objects.box[:, :2], objects.box[:, :2] + objects.box[:, 2:]])
    corners = (corners / np.tile(divisors[objects.image], 2)).round(FRACTION_DECIMALS) + 0.0
    columns: dict[str, Any] = _make_extra_columns(objects.extra, len(objects), _BOX_COLUMNS)
    columns |= zip(CORNER_COLUMNS, corners.T, strict=True)
    for name, field in FLAG_BY_COLUMN.items():
        flags = getattr(objects, field)
        columns[name] = np.full(len(objects), -1, np.int8) if flags is None else flags
    if objects.score is not None:
        # A Confidence of 1 marks ground truth, so that column cannot store every score.
        is_ambiguous = (objects.score == 1).any() or (columns["Confidence"] != "1").any()
        columns["Score" if is_ambiguous else "Confidence"] = objects.score
    return columns


def _make_label_columns(labels: Labels, plan: WritePlan) -> Columns:
    dataset = plan.dataset
    plan.problems += catalogue.LABEL_STATUS_CHANGED.report_rows(
        labels,
        labels.status == NOT_EXHAUSTIVE,
        lambda row: dataset.locate_image(
            labels.image[row], dataset.categories.name[labels.category[row]]
        ),
    )
    columns = _make_extra_columns(labels.extra, len(labels), _LABEL_COLUMNS)
    return {**columns, "Confidence": (labels.status != ABSENT).astype(np.int8)}


def _make_extra_columns(
    extra: Values | None, row_count: int, leading_names: Iterable[str]
) -> dict[str, Values]:
    """Return the cells that `extra` has for `leading_names`, and then for its other keys."""
    codes: Any = np.zeros(row_count, np.int32)
    distinct_fields: list[dict[str, Any]] = [{}]
    if extra is not None:
        # Readers share one dict among equal rows, so each dict is formatted once.
        codes = encode_values(np.fromiter(map(id, extra), np.int64, row_count))[0]
        first_rows = np.unique(codes, return_index=True)[1].tolist()
        distinct_fields = [get_format_extra(extra, row, EXTRA_KEY) for row in first_rows]
    names = dict.fromkeys([*leading_names, *(key for fields in distinct_fields for key in fields)])
    return {
        name: format_cells(
            str(fields.get(name, DEFAULT_CELLS.get(name, ""))) for fields in distinct_fields
        )[codes]
        for name in names
    }


def _write_csv(sink: Sink, stem: str, columns: Columns, rows: Selection | None = None) -> None:
    with sink.open_file(f"annotations/{stem}.csv") as file:
        write_table(file, columns, rows)
