"""Ultralytics' NDJSON: a line for the dataset, then a line for each image with its rows."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from datasets_toolkit.formats.yolo.config import YoloConfig, parse_yaml_config
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.file_index import group_rows_by_split
from datasets_toolkit.io.number_rows import MAX_MAGNITUDE, make_number_rows
from datasets_toolkit.io.record_batch import ImageRecords, RecordBatch
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.io.yaml_files import YamlDocument
from datasets_toolkit.schema import (
    Categories,
    Location,
    Ragged,
    make_object_column,
    make_optional_column,
)
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue

_Number = Annotated[float, msgspec.Meta(gt=-MAX_MAGNITUDE, lt=MAX_MAGNITUDE)]
_Row = Annotated[list[_Number], msgspec.Meta(min_length=5)]
_Size = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]


class _ImageLine(msgspec.Struct):
    """`annotations` has one key, such as `boxes`, `segments`, `pose` or `obb`."""

    file: str
    type: Literal["image"] = "image"
    width: _Size = 0
    height: _Size = 0
    split: str | None = None
    annotations: Annotated[dict[str, list[_Row]], msgspec.Meta(max_length=1)] | None = None


def read_ndjson_config(path: Path, encoding: str) -> YoloConfig:
    """Read the first line, which has the keys of `data.yaml` with `class_names` for `names`."""
    line_number, line = read_numbered_lines(path, encoding)[0]
    try:
        values = msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        location = Location(str(path), line_number, None, str(error))
        raise catalogue.INVALID_NDJSON_LINE.make_error(location) from None
    values.pop("type", None)
    values["names"] = values.pop("class_names", None)
    config = parse_yaml_config(YamlDocument(path, values, values))
    if values.get("task") == "pose" and config.keypoint_shape is None:
        return replace(config, declares_task=False)
    return config


def parse_ndjson_file(path: str, encoding: str) -> RecordBatch:
    """Parse the image lines into images with their declared sizes, and `NumberRows`."""
    records, line_numbers, extras, problems = [], [], [], []
    for line_number, line in read_numbered_lines(path, encoding)[1:]:
        try:
            values = msgspec.json.decode(line)
            records.append(msgspec.convert(values, _ImageLine))
        except (msgspec.DecodeError, RecursionError) as error:
            location = Location(path, line_number, None, str(error))
            problems.append(catalogue.INVALID_NDJSON_LINE.report(location))
            continue
        line_numbers.append(line_number)
        extra = {key: values[key] for key in values if key not in _ImageLine.__struct_fields__}
        extras.append(extra or None)
    rows_by_image = [next(iter((record.annotations or {}).values()), []) for record in records]
    rows = [row for image_rows in rows_by_image for row in image_rows]
    image = np.repeat(np.arange(len(records)), list(map(len, rows_by_image)))
    category, names = encode_values(make_object_column(f"{row[0]:.15g}" for row in rows))
    return RecordBatch(
        images=ImageRecords(
            file_name=make_object_column(record.file.replace("\\", "/") for record in records),
            width=np.array([record.width for record in records], np.int64),
            height=np.array([record.height for record in records], np.int64),
            extra=make_optional_column(extras),
            source_file=np.full(len(records), path, object),
            source_record=np.array(line_numbers, np.int32),
        ),
        categories=Categories(name=names),
        objects=make_number_rows(
            image,
            np.array(line_numbers, np.int64)[image],
            category,
            Ragged.from_lists([row[1:] for row in rows]),
            np.zeros(len(rows), np.int64),
        ),
        splits=group_rows_by_split(record.split for record in records),
        problems=tuple(problems),
    )
