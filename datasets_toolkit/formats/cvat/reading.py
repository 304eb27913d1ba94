"""Reads CVAT's XML."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from operator import attrgetter
from typing import Any

import numpy as np
from lxml.etree import _Element

from datasets_toolkit.formats.cvat.geometry import COORDINATE_KEYS, CORNER_KEYS, DIALECT
from datasets_toolkit.formats.cvat.labels import (
    IMAGE_TAG_LABEL,
    LABELS_PATH,
    PROJECT_META,
    TASK_META,
    Label,
    convert_to_tree,
    parse_attribute,
    parse_labels,
)
from datasets_toolkit.geometry.arrays import Bools, Ints, Rows
from datasets_toolkit.io.file_index import ClassList, LabelFiles
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.nesting import MAX_NESTING_DEPTH
from datasets_toolkit.io.numbers import parse_numbers
from datasets_toolkit.io.outlines import (
    MAX_COORDINATE,
    ShapeError,
    parse_dimension,
    parse_finite_number,
)
from datasets_toolkit.io.record_batch import RecordBatch, concatenate_batches, share_categories
from datasets_toolkit.io.shape_reading import ImageRecord, ShapeCollector
from datasets_toolkit.io.shapes import Shape
from datasets_toolkit.io.xml_files import parse_xml_file
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import (
    Categories,
    Dataset,
    Location,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.columns import compute_segment_indices
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

MAX_ELEMENT_DEPTH = MAX_NESTING_DEPTH // 4
"""An element takes two levels of JSON when it is stored in `extra`."""

_IMAGES_PER_BATCH = 4096
_FLAG_VALUES = {"0": 0, "1": 1, "false": 0, "true": 1, "": -1}
_DEFAULT_FIELDS = {"z_order": "0", "group_id": "0"}


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Parse all files of a source. Its metadata is the first file's."""
    batches = map_ordered(
        partial(_parse_file, replace(options, executor=None)),
        [(row, path, files.group[row].context) for row, path in enumerate(files.path)],
        holds_gil=True,
        label="Reading CVAT files",
        executor=options.executor,
    )
    locations = [
        Location(path)
        for path, batch in zip(files.path, batches, strict=True)
        if batch.metadata not in ({}, batches[0].metadata) and "extra" in options.requested_fields
    ]
    batch = concatenate_batches(share_categories(batches)[0])
    return batch.with_problems(catalogue.CVAT_META_NOT_READ.report_locations(locations))


def with_attribute_scores(dataset: Dataset) -> Dataset:
    """Take missing scores from attributes, since CVAT itself keeps only declared attributes."""
    objects = dataset.objects
    if objects.score is not None or objects.attributes is None:
        return dataset
    scores = np.array([_find_score(attributes or {}) for attributes in objects.attributes])
    if np.isnan(scores).all():
        return dataset
    return replace(dataset, objects=objects.with_columns(score=scores))


def _find_score(attributes: dict[str, Any]) -> float:
    for name, value in attributes.items():
        if name.lower() in ("score", "confidence"):
            with suppress(ShapeError):
                return parse_finite_number(value)
    return math.nan


def _parse_file(options: ReadOptions, file: tuple[int, str, str | None]) -> RecordBatch:
    """Parse the file with this row, path and default split."""
    file_row, path, default_split = file
    root = parse_xml_file(path)
    _validate_root(root, path)
    labels, metadata = _parse_meta(root)
    collector, image_elements = ShapeCollector(DIALECT, options), []
    for record_number, element in enumerate(root.iterchildren("image"), 1):
        location = Location(path, element.sourceline, record_number)
        try:
            collector.images.append(_parse_image(element, file_row, location, default_split))
            image_elements.append(element)
        except ShapeError as error:
            collector.add_error(error, location)
    for start in range(0, len(image_elements), _IMAGES_PER_BATCH):
        _add_shapes(collector, start, image_elements[start : start + _IMAGES_PER_BATCH], labels)
    batch = replace(collector.make_batch(), metadata=metadata)
    class_names = [name for name, label in labels.items() if not _is_image_tag(name, label)]
    if not class_names:
        return batch
    # The parsed classes have the details too, for when `names` replaces the declared list.
    return replace(
        batch,
        categories=_make_categories(batch.categories.name.tolist(), labels, collector),
        class_list=ClassList(_make_categories(class_names, labels, collector)),
    )


def _validate_root(root: _Element, path: str) -> None:
    if root.tag != "annotations":
        raise catalogue.INVALID_CVAT_ROOT.make_error(Location(path))
    if (track := root.find("track")) is not None:
        raise catalogue.CVAT_VIDEO_UNSUPPORTED.make_error(Location(path, track.sourceline))
    if root.xpath(f"boolean({'/'.join('*' * MAX_ELEMENT_DEPTH)})"):
        raise format_catalogue.NESTING_TOO_DEEP.make_error(
            Location(path), file_type="CVAT", max_depth=MAX_ELEMENT_DEPTH
        )


def _parse_meta(root: _Element) -> tuple[dict[str, Label], dict[str, Any]]:
    """Return the labels, and the metadata without the labels and subsets that a writer derives."""
    element = root.find(f"meta/{LABELS_PATH}")
    labels = {} if element is None else parse_labels(element)
    for derived_element in (element, root.find("meta/*/subsets")):
        if derived_element is not None:
            derived_element.clear()
    trees = [convert_to_tree(child) for child in root if child.tag not in ("image", "version")]
    is_default = trees in ([], [TASK_META], [PROJECT_META])
    return labels, {} if is_default else {DIALECT.extra_key: {"meta": trees}}


def _is_image_tag(name: str, label: Label | None) -> bool:
    return name == IMAGE_TAG_LABEL and label is not None and ["type", {}, "tag"] in label.details


def _make_categories(
    names: list[str], labels: dict[str, Label], collector: ShapeCollector
) -> Categories:
    class_labels = [labels.get(name) or Label([], [], [], {}) for name in names]
    return Categories(
        name=make_object_column(names),
        keypoints=make_optional_column([label.point_names or None for label in class_labels]),
        extra=collector.make_extra_column(
            {key: trees for key, trees in (("label", details), ("points", points)) if trees}
            for details, points, _, _ in class_labels
        ),
    )


def _parse_image(
    element: _Element, file_row: int, location: Location, default_split: str | None
) -> ImageRecord:
    fields = dict(element.items())
    if "name" not in fields:
        raise ShapeError(catalogue.MISSING_IMAGE_NAME)
    size = parse_dimension(fields.pop("width", None)), parse_dimension(fields.pop("height", None))
    file_name = fields.pop("name").replace("\\", "/")
    split_name = fields.pop("subset", None) or default_split
    # The id is only a frame number. CVAT's COCO export adds 1, so a join by it would be wrong.
    if fields.get("id") == str((location.record or 0) - 1):
        del fields["id"]
    return ImageRecord(file_row, location, file_name, size, fields, {}, None, split_name)


def _add_shapes(
    collector: ShapeCollector, start: int, images: list[_Element], labels: dict[str, Label]
) -> None:
    """Add the shapes of consecutive `<image>` elements, of which the first has index `start`."""
    elements = list(chain.from_iterable(images))
    segments, positions = compute_segment_indices(np.array(list(map(len, images))))
    image_indices = segments.astype(np.int32) + start
    indices_by_keys: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, element in enumerate(elements):
        if element.tag == "box" and not len(element):
            indices_by_keys[tuple(element.keys())].append(index)
    is_added = np.zeros(len(elements), bool)
    for keys, indices in indices_by_keys.items():
        # A table for each rare set of keys would cost more than it saves.
        is_common = 16 * len(indices) >= len(elements)
        if is_common and {"label", *CORNER_KEYS} <= set(keys):
            boxes = [elements[index] for index in indices]
            is_added[indices] = _add_plain_boxes(
                collector, boxes, keys, image_indices[indices], positions[indices]
            )
    items_by_image = defaultdict(list)
    for index in np.flatnonzero(~is_added).tolist():
        image_index, element = image_indices.item(index), elements[index]
        location = Location(collector.images[image_index].location.file, element.sourceline)
        items_by_image[image_index].append((positions.item(index), element, location))
    for image_index, items in items_by_image.items():
        parse_shape = partial(_parse_shape, labels, collector.images[image_index].attributes)
        collector.add_shapes(image_index, items, parse_shape)


def _add_plain_boxes(
    collector: ShapeCollector,
    elements: list[_Element],
    keys: Sequence[str],
    image_indices: Rows,
    positions: Ints,
) -> Bools:
    """Add the valid, unrotated ones of N childless boxes with these `keys`; return their mask."""
    values, count = list(chain.from_iterable(map(_Element.values, elements))), len(elements)
    texts = {key: values[index :: len(keys)] for index, key in enumerate(keys)}
    labels = texts.pop("label")
    corners = np.column_stack([parse_numbers(texts.pop(key)) for key in CORNER_KEYS])
    is_valid: Bools = (np.abs(corners) < MAX_COORDINATE).all(axis=1)
    is_valid &= np.fromiter(map(bool, labels), bool, count)
    columns: dict[str, Any] = {}
    if "rotation" in texts:
        is_valid &= parse_numbers(texts.pop("rotation")) == 0
    if "score" in texts:
        columns["score"] = parse_numbers(texts.pop("score"))
        is_valid &= np.abs(columns["score"]) < MAX_COORDINATE
    if "occluded" in texts:
        flags = [_FLAG_VALUES.get(text, -1) for text in texts.pop("occluded")]
        columns["occluded"] = np.array(flags, np.int8)
        is_valid &= columns["occluded"] >= 0
    if not COORDINATE_KEYS.isdisjoint(texts) or not is_valid.any():
        return np.zeros(count, bool)
    # Boxes with equal remaining fields share one `extra`.
    rows = list(zip(*texts.values(), strict=True)) or [()] * count
    code_by_row = {row: code for code, row in enumerate(dict.fromkeys(rows))}
    extra = collector.make_extra_column(
        _remove_defaults(dict(zip(texts, row, strict=True))) for row in code_by_row
    )
    if extra is not None:
        columns["extra"] = extra[np.fromiter(map(code_by_row.__getitem__, rows), np.intp, count)]
    columns["source_line"] = np.fromiter(map(attrgetter("sourceline"), elements), np.int32, count)
    collector.add_boxes(
        image_indices[is_valid],
        positions[is_valid],
        list(compress(labels, is_valid.tolist())),
        corners[is_valid],
        **{name: column[is_valid] for name, column in columns.items()},
    )
    return is_valid


def _parse_shape(
    labels: dict[str, Label], image_attributes: dict[str, Any], element: _Element
) -> Shape | None:
    """A tag's attributes move to `image_attributes`, unless one of their names is in use."""
    fields = _remove_defaults(dict(element.items()))
    geometry: dict[str, Any] = {"type": element.tag}
    geometry |= {key: fields.pop(key) for key in list(fields) if key in COORDINATE_KEYS}
    name, score_text = fields.pop("label", ""), fields.pop("score", "")
    if (occluded := _FLAG_VALUES.get(fields.pop("occluded", "").strip().lower())) is None:
        raise ShapeError(catalogue.INVALID_OCCLUDED, repr(element.get("occluded")))
    label, attributes = labels.get(name), {}
    for child in element:
        if child.tag == "attribute" and (key := child.get("name")) is not None:
            input_type = label.input_types.get(key) if label else None
            attributes[key] = parse_attribute(child.text or "", input_type)
        else:
            geometry.setdefault("children", []).append(convert_to_tree(child))
    if element.tag == "skeleton" and label and label.point_names:
        geometry["point_names"] = label.point_names
    score = parse_finite_number(score_text) if score_text else None
    if element.tag != "tag" or not image_attributes.keys().isdisjoint(attributes):
        return Shape(geometry, name, fields, attributes, score, occluded)
    image_attributes |= attributes
    if _is_image_tag(name, label):
        return None
    return Shape(geometry, name, fields, {}, score, occluded, image_attribute_names=[*attributes])


def _remove_defaults(fields: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in fields.items() if _DEFAULT_FIELDS.get(key) != text}
