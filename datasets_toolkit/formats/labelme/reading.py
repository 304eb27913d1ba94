"""Reads LabelMe files."""

import os
import stat
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from datasets_toolkit.formats.labelme import layout
from datasets_toolkit.formats.labelme.layout import DIALECT
from datasets_toolkit.io.class_lists import read_class_list
from datasets_toolkit.io.embedded_images import open_embedded_image
from datasets_toolkit.io.file_index import (
    ClassList,
    FileGroup,
    FileIndex,
    LabelFiles,
    group_files_by_directory_split,
)
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.nesting import MAX_NESTING_DEPTH, is_too_deep
from datasets_toolkit.io.outlines import (
    MAX_COORDINATE,
    ShapeError,
    parse_dimension,
    parse_finite_number,
)
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.io.shape_reading import (
    ImageRecord,
    ShapeCollector,
    make_integer_column,
    make_score_column,
)
from datasets_toolkit.io.shapes import Shape
from datasets_toolkit.io.source import Source, find_child_path
from datasets_toolkit.io.text_files import read_json_text, read_numbered_lines
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Location,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.columns import compute_segment_indices
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import reading as reading_catalogue
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

_DEFAULT_FIELDS: dict[str, Any] = {
    "version": layout.VERSION,
    "flags": {},
    "description": "",
    "group_id": None,
    "imageData": None,
    "difficult": None,
}
_Number = Annotated[float, msgspec.Meta(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]


class _EmptyObject(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class _PlainBox(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A valid rectangle with no field that needs `_parse_shape`."""

    label: Annotated[str, msgspec.Meta(min_length=1)]
    points: tuple[tuple[_Number, _Number], tuple[_Number, _Number]]
    shape_type: Literal["rectangle"]
    score: _Number | None = None
    difficult: bool | None = None
    description: Literal[""] | None = None
    flags: _EmptyObject | None = None
    group_id: None = None
    mask: None = None


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the JSON files at any depth. Names omit a top directory that names a split."""
    paths = [source.path.name] if source.is_file else source.list_files(".json")
    parts = [layout.partition_split_directory(path.rpartition(".")[0] or path) for path in paths]
    groups = {
        directory: FileGroup(tuple(dict.fromkeys((source.root / directory, source.root))))
        for directory in {directory for directory, _ in parts}
    }
    list_path, keypoint_path = (
        None if source.is_file else find_child_path(source.root, name)
        for name in (layout.CLASS_LIST_NAME, layout.KEYPOINT_LIST_NAME)
    )
    lines = read_numbered_lines(keypoint_path, options.encoding) if keypoint_path else []
    keypoint_names = {cells[0]: cells[1:] for cells in (line.split("\t") for _, line in lines)}
    class_list = None
    if list_path is not None and options.names is None:
        class_list = _read_classes(list_path, options.encoding, keypoint_names)
    return FileIndex(
        files=LabelFiles(
            path=make_object_column(map(source.get_path, paths)),
            group=make_object_column(groups[directory] for directory, _ in parts),
            name=make_object_column(name for _, name in parts),
        ),
        splits=group_files_by_directory_split(paths),
        needs_other_splits=True,  # For the keypoint names.
        class_list=class_list,
        auxiliary_files=list(filter(None, (list_path, keypoint_path))),
        context=keypoint_names,
    )


def read_names_option(options: ReadOptions) -> Categories:
    """Read the class list `options.names`."""
    assert options.names is not None
    return _read_classes(options.names, options.encoding, {}).categories


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Parse one image from each file."""
    assert files.name is not None
    collector = ShapeCollector(DIALECT, options)
    boxes_by_image: dict[int, list[_PlainBox]] = {}
    for row, (path, name) in enumerate(zip(files.path.tolist(), files.name.tolist(), strict=True)):
        location = Location(path)
        try:
            document, shapes, boxes = _read_document(path, options.encoding)
            image = _parse_image(document, row, name, location)
        except ShapeError as error:
            collector.add_error(error, location)
            continue
        if "extra" not in options.requested_fields:
            image.extra.clear()  # Releases the embedded image.
        image_index = len(collector.images)
        collector.images.append(image)
        if boxes is not None:
            boxes_by_image[image_index] = boxes
        else:
            items = ((i, shape, Location(path, None, i + 1)) for i, shape in enumerate(shapes))
            collector.add_shapes(image_index, items, _parse_shape)
    if boxes_by_image:
        _add_plain_boxes(collector, boxes_by_image)
    return collector.make_batch()


def _read_classes(path: Path, encoding: str, keypoint_names: dict[str, list[str]]) -> ClassList:
    """LabelMe's converters number its ignored labels -1 and 0, so they leave indices ambiguous."""
    categories = read_class_list(path, encoding)
    keypoints = make_optional_column([keypoint_names.get(name) for name in categories.name])
    categories = categories.with_columns(keypoints=keypoints)
    first_rows = np.sort(np.unique(categories.name, return_index=True)[1])
    is_ignored = np.isin(categories.name[first_rows], list(DIALECT.ignored_labels))
    return ClassList(categories.take(first_rows[~is_ignored]), declares_order=not is_ignored.any())


def _read_document(path: str, encoding: str) -> tuple[Any, list[Any], list[_PlainBox] | None]:
    """Return a file's other fields, its shapes and, if they are all plain boxes, those."""
    status = os.stat(path)
    if status.st_size > layout.MAX_FILE_BYTES:
        raise ShapeError(
            format_catalogue.FILE_TOO_LARGE,
            file_type="LabelMe file",
            max_megabytes=layout.MAX_FILE_BYTES >> 20,
        )
    try:
        text = read_json_text(path, encoding) if stat.S_ISREG(status.st_mode) else ""
        if not text or text.isspace():
            raise ShapeError(reading_catalogue.EMPTY_FILE)
        document = msgspec.json.decode(text)
    except DataError, UnicodeError:
        raise ShapeError(catalogue.UNDECODABLE_JSON) from None
    except msgspec.DecodeError as error:
        raise ShapeError(catalogue.INVALID_JSON, str(error)) from None
    except RecursionError:
        raise _make_nesting_error() from None
    if not isinstance(document, dict) or not ("shapes" in document or "imagePath" in document):
        raise ShapeError(catalogue.NOT_LABELME_FILE)
    if not isinstance(shapes := document.get("shapes"), list):
        raise ShapeError(catalogue.MISSING_SHAPES)
    if (boxes := _convert_plain_boxes(shapes)) is not None:
        del document["shapes"]
    if text.count("[") + text.count("{") > MAX_NESTING_DEPTH and is_too_deep(document):
        raise _make_nesting_error()
    document.pop("shapes", None)
    return document, shapes, boxes


def _make_nesting_error() -> ShapeError:
    template = format_catalogue.NESTING_TOO_DEEP
    return ShapeError(template, file_type="JSON", max_depth=MAX_NESTING_DEPTH)


def _convert_plain_boxes(shapes: list[Any]) -> list[_PlainBox] | None:
    with suppress(msgspec.ValidationError):
        boxes = msgspec.convert(shapes, list[_PlainBox])
        if DIALECT.ignored_labels.isdisjoint([box.label for box in boxes]):
            return boxes
    return None


def _add_plain_boxes(collector: ShapeCollector, boxes_by_image: dict[int, list[_PlainBox]]) -> None:
    boxes = list(chain.from_iterable(boxes_by_image.values()))
    segments, positions = compute_segment_indices(np.array(list(map(len, boxes_by_image.values()))))
    values = chain.from_iterable(chain.from_iterable([box.points for box in boxes]))
    points = np.fromiter(values, np.float64, 4 * len(boxes)).reshape(-1, 2, 2)
    flags = [-1 if box.difficult is None else box.difficult for box in boxes]
    collector.add_boxes(
        np.array(list(boxes_by_image), np.int32)[segments],
        positions,
        [box.label for box in boxes],
        np.hstack([np.minimum(points[:, 0], points[:, 1]), np.maximum(points[:, 0], points[:, 1])]),
        score=make_score_column([box.score for box in boxes]),
        difficult=make_integer_column(flags, np.int8),
        source_record=positions.astype(np.int32) + 1,
    )


def _parse_image(document: dict[str, Any], row: int, name: str, location: Location) -> ImageRecord:
    image_path = document.pop("imagePath", None) or ""
    if not isinstance(image_path, str):
        raise ShapeError(catalogue.INVALID_IMAGE_PATH)
    width = parse_dimension(document.pop("imageWidth", None))
    height = parse_dimension(document.pop("imageHeight", None))
    if not (width and height) and document.get("imageData"):
        with open_embedded_image(document["imageData"]) as image:
            width, height = image.size
    file_name, attributes = layout.resolve_image_path(image_path, name), _pop_attributes(document)
    extra = _remove_defaults(document)
    if image_path != layout.make_image_path(file_name, name):
        extra["imagePath"] = image_path
    # The label file's name identifies the image, since renaming files leaves `imagePath` stale.
    return ImageRecord(row, location, file_name, (width, height), extra, attributes, name)


def _parse_shape(record: Any) -> Shape:
    if not isinstance(record, dict) or not isinstance(record.get("label"), str | int):
        raise ShapeError(catalogue.MISSING_LABEL)
    label, score = str(record.pop("label")), record.pop("score", None)
    geometry = {key: record.pop(key) for key in ("points", "shape_type", "mask") if key in record}
    difficult = int(record.pop("difficult")) if record.get("difficult") in (0, 1) else -1
    attributes = _pop_attributes(record)
    score = None if score is None else parse_finite_number(score)
    return Shape(geometry, label, _remove_defaults(record), attributes, score, difficult=difficult)


def _pop_attributes(record: dict[str, Any]) -> dict[str, Any]:
    """Remove `flags`, and X-AnyLabeling's `attributes` if the writer would restore those there."""
    flags: dict[str, Any] = record.pop("flags") if isinstance(record.get("flags"), dict) else {}
    attributes = record.get("attributes")
    if not isinstance(attributes, dict) or bool in map(type, attributes.values()):
        return flags
    return flags | record.pop("attributes") if flags.keys().isdisjoint(attributes) else flags


def _remove_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in fields.items()
        if key not in _DEFAULT_FIELDS or value not in (None, _DEFAULT_FIELDS[key])
    }
