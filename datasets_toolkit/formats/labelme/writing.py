"""Writes LabelMe files."""

import base64
import io
import math
from contextlib import suppress
from functools import partial
from os.path import splitext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
lazy from PIL import Image, ImageOps

from datasets_toolkit.formats.labelme import layout
from datasets_toolkit.formats.labelme.layout import DIALECT
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.io import outlines
from datasets_toolkit.io.image_resolution import predict_file_names
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.output_names import make_safe_path
from datasets_toolkit.io.shape_writing import ShapeEncoder, are_distinct_labels
from datasets_toolkit.io.shapes import OTHER_SHAPES, Geometry, Shape
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.unencodable import has_non_finite
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.parallel import track_progress
from datasets_toolkit.schema import Dataset, Location, make_object_column
from datasets_toolkit.schema.names import strip_image_extension
from datasets_toolkit.schema.splits import is_split_directory
lazy from datasets_toolkit.io.image_decoding import (
    DECODE_ERRORS,
    convert_to_rgb,
    ignore_pillow_warnings,
)
lazy from datasets_toolkit.io.image_headers import read_headers
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

_NATIVE_TYPES = frozenset((
    "polygon", "rectangle", "oriented_rectangle", "circle", "mask",
    "point", "points", "line", "linestrip",
))  # fmt: skip
_EQUIVALENT_TYPES = {"quadrilateral": "polygon", "rotation": "oriented_rectangle"}
"""For X-AnyLabeling's types, which LabelMe rejects."""
_MAX_RESIZED_PIXELS = 1 << 26


class _BoxRecord(msgspec.Struct, gc=False):
    label: str
    points: list[list[float]]
    group_id: None
    description: str
    shape_type: str
    flags: dict[str, bool]
    score: float | msgspec.UnsetType
    difficult: bool | msgspec.UnsetType


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write one JSON file for each image, in its split's directory, and the class list."""
    images, encoder = dataset.images, ShapeEncoder(dataset, DIALECT)
    split_names = plan.assign_single_splits(is_split_directory).tolist()
    stems = plan.assign_label_names(split_names)
    file_paths = _assign_file_paths(plan, split_names, stems)
    sink.image_paths = dict(enumerate(file_paths))
    sink.make_directory()
    _write_class_list(plan, sink)
    _write_keypoint_list(plan, sink)
    resized_rows = _find_size_mismatches(plan)
    attributes = [None] * len(images) if images.attributes is None else images.attributes.tolist()
    parts = list(map(layout.partition_split_directory, stems))
    directories, names = ([part[index] for part in parts] for index in (0, 1))
    file_names = []
    shape_lists = encoder.encode_images(
        partial(_encode_boxes, dataset, encoder), partial(_encode_shape, encoder)
    )
    with track_progress("Writing LabelMe files", len(images)) as report_progress:
        for row, shapes in enumerate(shape_lists):
            extra = get_format_extra(images.extra, row, DIALECT.extra_key)
            extra.pop(OTHER_SHAPES, None)
            image_path = layout.make_image_path(file_paths[row], stems[row])
            file_names.append(layout.resolve_image_path(image_path, names[row]))
            stored_path = str(extra.pop("imagePath", ""))
            if stored_path and not plan.with_images:
                is_valid = layout.resolve_image_path(stored_path, names[row]) == file_names[row]
                image_path = stored_path if is_valid else image_path
            if row in resized_rows and not extra.get("imageData"):
                extra["imageData"] = _embed_image(dataset, row, encoder)
            document = {
                "version": layout.VERSION,
                "flags": {},
                "shapes": None,
                "imagePath": image_path,
                "imageData": None,
                **extra,
                "imageHeight": images.height.item(row) or None,
                "imageWidth": images.width.item(row) or None,
            }
            if extra or attributes[row]:
                _add_attributes(document, attributes[row] or {})
                _report_non_finite(encoder, document, row, None)
            document["shapes"] = shapes
            sink.write_bytes(f"{stems[row]}.json", _serialize_document(document, dataset, row))
            report_progress(row + 1)
    columns = map(make_object_column, (file_names, names, directories))
    plan.report_changed_file_names(predict_file_names(*columns).tolist())
    plan.problems += encoder.list_problems()


def _assign_file_paths(plan: WritePlan, split_names: list[str], stems: list[str]) -> list[str]:
    """Return each image file's path in the output. One that would collide is named as its label."""
    images = plan.dataset.images
    source_paths = [None] * len(images) if images.picture is None else images.picture.tolist()
    used_stems = {stem.casefold() for stem in stems}
    paths = []
    for file_name, source_path, split_name, label_stem in zip(
        images.file_name.tolist(), source_paths, split_names, stems, strict=True
    ):
        stem = strip_image_extension(file_name)
        extension = file_name[len(stem) :] or splitext(source_path or "")[1]
        if stem != label_stem and (stem := make_safe_path(stem)) and split_name:
            stem = f"{split_name}/{stem.removeprefix(f'{split_name}/')}"
        if not stem or (plan.with_images and stem.casefold() in used_stems):
            stem = label_stem
        used_stems.add(stem.casefold())
        paths.append(stem + extension)
    return paths


def _write_class_list(plan: WritePlan, sink: Sink) -> None:
    """The list preserves the order of the classes, and those that have no object."""
    dataset = plan.dataset
    names = dataset.categories.name.tolist()
    is_valid = np.array([are_distinct_labels([name]) for name in names], bool)
    if is_valid.any():
        sink.write_lines(layout.CLASS_LIST_NAME, dict.fromkeys(dataset.categories.name[is_valid]))
    plan.report_merged_classes(names)
    plan.problems += catalogue.CLASS_NOT_LISTED.report_rows(
        dataset.categories,
        ~is_valid,
        lambda row: Location(dataset.source, detail=repr(names[row])),
        file_name=layout.CLASS_LIST_NAME,
    )


def _write_keypoint_list(plan: WritePlan, sink: Sink) -> None:
    """The list preserves the order of each class's keypoints, and those that are never labelled."""
    categories = plan.dataset.categories
    lines, invalid_rows = [], []
    for row, names in enumerate(() if categories.keypoints is None else categories.keypoints):
        if names and are_distinct_labels(names) and are_distinct_labels([categories.name[row]]):
            lines.append("\t".join((categories.name[row], *names)))
        elif names:
            invalid_rows.append(row)
    if lines:
        sink.write_lines(layout.KEYPOINT_LIST_NAME, lines)
    plan.problems += catalogue.INVALID_KEYPOINT_NAMES.report_rows(
        categories,
        np.array(invalid_rows, np.int64),
        lambda row: Location(plan.dataset.source, detail=repr(categories.name[row])),
    )


def _find_size_mismatches(plan: WritePlan) -> set[int]:
    """Return the rows of the copied images that LabelMe would reject for their declared size."""
    images = plan.dataset.images
    if not plan.with_images or images.picture is None:
        return set()
    width, height = read_headers(images.picture.tolist()).get_oriented_size()
    has_sizes = (width > 0) & (images.width > 0) & (images.height > 0)
    differs = (width != images.width) | (height != images.height)
    return set(np.flatnonzero(has_sizes & differs).tolist())


def _embed_image(dataset: Dataset, row: int, encoder: ShapeEncoder) -> str | None:
    """Return an image at its declared size in base64. LabelMe does not rotate an embedded one."""
    images = dataset.images
    assert images.picture is not None
    size, data = (images.width.item(row), images.height.item(row)), io.BytesIO()
    if math.prod(size) > _MAX_RESIZED_PIXELS:
        return None
    with (
        suppress(*DECODE_ERRORS),
        ignore_pillow_warnings(),
        Image.open(images.picture[row]) as image,
    ):
        if image.size == size:
            data.write(Path(images.picture[row]).read_bytes())
        else:
            resized_image = convert_to_rgb(ImageOps.exif_transpose(image)).resize(size)
            resized_image.save(data, "JPEG", quality=95)
        encoder.report_change(catalogue.IMAGE_EMBEDDED, row, None)
        return base64.b64encode(data.getvalue()).decode()
    return None


def _serialize_document(document: dict[str, Any], dataset: Dataset, row: int) -> bytes:
    data = msgspec.json.format(msgspec.json.encode(document), indent=2)
    if len(data) > layout.MAX_FILE_BYTES:
        detail = f"{len(data):,} bytes, and the limit is {layout.MAX_FILE_BYTES:,}"
        raise format_catalogue.OUTPUT_TOO_LARGE.make_error(dataset.locate_image(row, detail))
    return data


def _encode_boxes(dataset: Dataset, encoder: ShapeEncoder, rows: Ints) -> list[Any]:
    objects, no_flags = dataset.objects, dict[str, bool]()
    scores, flags = np.full((2, len(rows)), msgspec.UNSET, object)
    if objects.score is not None:
        np.copyto(scores, objects.score[rows], where=~np.isnan(objects.score[rows]))
    if objects.difficult is not None:
        np.copyto(flags, objects.difficult[rows] > 0, where=objects.difficult[rows] >= 0)
    return [
        _BoxRecord(label, points, None, "", "rectangle", no_flags, score, difficult)
        for label, points, score, difficult in zip(
            dataset.categories.name[objects.category[rows]].tolist(),
            encoder.corners[rows].reshape(-1, 2, 2).tolist(),
            scores.tolist(),
            flags.tolist(),
            strict=True,
        )
    ]


def _encode_shape(encoder: ShapeEncoder, shape: Shape, image_row: int, row: int | None) -> Any:
    geometry = _convert_to_native(shape.geometry)
    if (old_type := DIALECT.get_type(shape.geometry)) != geometry["shape_type"]:
        is_equivalent = old_type in (*_EQUIVALENT_TYPES, "rectangle")
        template = catalogue.SHAPE_TYPE_RENAMED if is_equivalent else catalogue.SHAPE_TYPE_CHANGED
        encoder.report_change(template, image_row, row)
    record: dict[str, Any] = {"label": None, "points": None, "group_id": None, "description": ""}
    record |= {**shape.fields, **geometry, "label": shape.label}
    _add_attributes(record, shape.attributes)
    if shape.score is not None:
        record["score"] = shape.score
    if shape.difficult >= 0:
        record["difficult"] = shape.difficult > 0
    if shape.fields or shape.attributes:
        _report_non_finite(encoder, [shape.fields, shape.attributes], image_row, row)
    return record


def _convert_to_native(geometry: Geometry) -> Geometry:
    """Return a geometry that LabelMe opens, for one that a related tool may have written."""
    shape_type = DIALECT.get_type(geometry)
    try:
        points = outlines.parse_point_pairs(geometry.get("points"))
    except outlines.ShapeError:
        return {**geometry, "shape_type": shape_type}
    if shape_type == "rectangle" and len(points) != 4:
        shape_type = "polygon"
    elif shape_type not in _NATIVE_TYPES:
        shape_type = _EQUIVALENT_TYPES.get(shape_type, "points")
    return geometry | layout.make_geometry(shape_type, points)


def _add_attributes(record: dict[str, Any], attributes: dict[str, Any]) -> None:
    """LabelMe requires boolean `flags`, and preserves other values under `attributes`."""
    flags = {name: value for name, value in attributes.items() if isinstance(value, bool)}
    others = {name: value for name, value in attributes.items() if name not in flags}
    for key, values in (("flags", flags), ("attributes", others)):
        if values or key == "flags":
            record[key] = (record[key] if isinstance(record.get(key), dict) else {}) | values


def _report_non_finite(encoder: ShapeEncoder, value: Any, image_row: int, row: int | None) -> None:
    if has_non_finite(value):
        encoder.report_change(format_catalogue.NON_FINITE_WRITTEN_AS_NULL, image_row, row)
