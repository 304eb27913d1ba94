"""Writes CVAT's XML."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any, BinaryIO

import numpy as np
from lxml import etree
from lxml.etree import _Element

from datasets_toolkit.formats.cvat.geometry import DIALECT, format_numbers
from datasets_toolkit.formats.cvat.labels import (
    IMAGE_TAG_LABEL,
    LABELS_PATH,
    PROJECT_META,
    TASK_META,
    append_tree,
    declare_attribute,
    format_attribute,
    parse_attribute,
    parse_input_types,
)
from datasets_toolkit.geometry.arrays import Ints, Values
from datasets_toolkit.io import xml_files
from datasets_toolkit.io.image_resolution import predict_file_names
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.output_names import make_safe_names, make_safe_path
from datasets_toolkit.io.shape_writing import ShapeEncoder
from datasets_toolkit.io.shapes import OTHER_SHAPES, Shape
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.parallel import track_progress
from datasets_toolkit.schema import DataError, Dataset, Location, make_object_column
from datasets_toolkit.schema.names import strip_image_extension
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue

_HEADER = b'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n'
_FOOTER = b"</annotations>\n"
_OCCLUDED_TEXTS = make_object_column([' occluded="0"', ' occluded="1"', ""])
"""Indexed by the flag, which is -1 if it is missing."""

type _InputTypes = dict[str, dict[str, str]]
"""By label and attribute name."""


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write one file if the output's name ends in .xml, and otherwise CVAT's export directory."""
    images, encoder = dataset.images, ShapeEncoder(dataset, DIALECT)
    subsets = _assign_subsets(plan)
    file_names = _assign_file_names(plan, subsets)
    if plan.with_images:
        sink.image_paths = {
            row: f"images/{path}" for row, path in enumerate(_join_paths(subsets, file_names))
        }
    _move_image_attributes_to_tags(dataset, encoder)
    is_single_file = sink.has_suffix(".xml") and not plan.with_images
    with (
        sink.open_file(None if is_single_file else "annotations.xml") as file,
        track_progress("Writing CVAT", len(images)) as report_progress,
    ):
        file.write(_HEADER)
        with _translate_xml_errors(lambda: Location(dataset.source, detail="the classes")):
            head, input_types = _build_head(plan, encoder, subsets)
            for element in head:
                if reason := _write_text(file, _serialize_element(element, level=1)):
                    location = Location(dataset.source, detail=f"{element.tag!s}: {reason}")
                    raise format_catalogue.OUTPUT_TOO_LARGE.make_error(location)
            box_prefixes = make_object_column(
                f"    {_format_open_tag('box', {'label': name})}"
                for name in dataset.categories.name
            )
        shape_lists = encoder.encode_images(
            partial(_encode_boxes, dataset, encoder, box_prefixes),
            partial(_encode_shape, encoder, input_types),
        )
        row = 0
        with _translate_xml_errors(lambda: dataset.locate_image(row)):
            for row, fields in enumerate(_list_image_fields(plan, file_names, subsets)):
                open_tag, content = _format_open_tag("image", fields), "".join(next(shape_lists))
                text = f"  {open_tag}>\n{content}  </image>\n" if content else f"  {open_tag}/>\n"
                if reason := _write_text(file, text):
                    location = dataset.locate_image(row, reason)
                    raise format_catalogue.OUTPUT_TOO_LARGE.make_error(location)
                report_progress(row + 1)
        file.write(_FOOTER)
    plan.report_merged_classes(dataset.categories.name.tolist())
    plan.problems += encoder.list_problems()


@contextmanager
def _translate_xml_errors(locate: Callable[[], Location]) -> Iterator[None]:
    """Report lxml's rejection of a name, a text or a stored tree at the location `locate()`."""
    try:
        yield
    except DataError, UnicodeEncodeError:  # Both are ValueErrors, and `save` reports them.
        raise
    except (ValueError, TypeError) as error:
        reason = str(error).rstrip(".")
        raise catalogue.INVALID_XML_CONTENT.make_error(locate(), reason=reason) from None


def _assign_subsets(plan: WritePlan) -> Values:
    """Return the (N,) subset of each image. It is a line of `<subsets>`, and may be a directory."""
    names = list(plan.dataset.splits)
    needs_safe_names = plan.with_images or "\n" in "".join(names)
    if needs_safe_names and make_safe_names(names) != names:
        plan = replace(plan, dataset=replace(plan.dataset, splits=plan.assign_split_file_names()))
    return plan.assign_single_splits()


def _assign_file_names(plan: WritePlan, subsets: Values) -> Values:
    """Return the (N,) `name` of each `<image>`, which is relative to its subset's directory."""
    dataset, images = plan.dataset, plan.dataset.images
    names = np.where(images.file_name != "", images.file_name, images.names)
    short_names = _remove_subsets(subsets, names)
    if (short_names != names).any() and (_predict_names(subsets, short_names) == names).all():
        names = short_names  # The reader restores the prefixes.
    if plan.with_images:
        safe_names = make_object_column(make_safe_path(name) or "image" for name in names)
        images = images.with_columns(file_name=_join_paths(subsets, safe_names))
        paths = WritePlan(replace(dataset, images=images)).assign_image_file_names()
        names = _remove_subsets(subsets, make_object_column(paths))
    plan.report_changed_file_names(_predict_names(subsets, names).tolist())
    return names


def _predict_names(subsets: Values, file_names: Values) -> Values:
    stems = make_object_column(map(strip_image_extension, file_names.tolist()))
    return predict_file_names(file_names, stems, subsets)


def _join_paths(subsets: Values, names: Values) -> Values:
    return np.where(subsets != "", subsets + "/" + names, names)


def _remove_subsets(subsets: Values, paths: Values) -> Values:
    return make_object_column(
        path.removeprefix(f"{subset}/") if subset else path
        for subset, path in zip(subsets.tolist(), paths.tolist(), strict=True)
    )


def _list_image_fields(plan: WritePlan, file_names: Values, subsets: Values) -> list[Any]:
    """Return the XML attributes of each `<image>`. CVAT merges the frames that have one id."""
    images = plan.dataset.images
    columns = file_names, subsets, images.width, images.height
    records = []
    for row, (name, subset, width, height) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        fields = {"id": row, "name": name, **get_format_extra(images.extra, row, DIALECT.extra_key)}
        fields.pop(OTHER_SHAPES, None)
        fields |= {"name": name, "width": width, "height": height}
        records.append(fields | {"subset": subset} if subset else fields)
    if len({(str(fields.get("subset")), str(fields["id"])) for fields in records}) < len(records):
        plan.problems.append(catalogue.FRAMES_RENUMBERED.report(Location(plan.dataset.source)))
        return [fields | {"id": row} for row, fields in enumerate(records)]
    return records


def _move_image_attributes_to_tags(dataset: Dataset, encoder: ShapeEncoder) -> None:
    """Return each image attribute to the tag that it was read from, or put it on a new one."""
    for row, attributes in enumerate(dataset.images.attributes or ()):
        if not attributes:
            continue
        for shape in encoder.other_shapes[row]:
            names = [name for name in shape.image_attribute_names if name in attributes]
            shape.attributes |= {name: attributes.pop(name) for name in names}
        if attributes:
            tag = Shape({"type": "tag"}, IMAGE_TAG_LABEL, {}, attributes, position=sys.maxsize)
            encoder.other_shapes[row].append(tag)


def _build_head(
    plan: WritePlan, encoder: ShapeEncoder, subsets: Values
) -> tuple[_Element, _InputTypes]:
    """Return a parent of the elements that precede the images, and the declared attribute types."""
    head, stored_fields = etree.Element("annotations"), plan.dataset.metadata.get(DIALECT.extra_key)
    append_tree(head, ["version", {}, "1.1"])
    for tree in stored_fields.get("meta", ()) if isinstance(stored_fields, dict) else ():
        append_tree(head, tree)
    if (meta := head.find("meta")) is None:
        meta = append_tree(head, PROJECT_META if subsets.any() else TASK_META)
    if (labels := meta.find(LABELS_PATH)) is None:
        labels = append_tree(meta, ["task", {}, [["labels", {}, ""]]])[0]
    # CVAT's project import reads only the subsets that are listed here.
    if (subset_list := meta.find("*/subsets")) is None and subsets.any():
        labels.addprevious(subset_list := etree.Element("subsets"))
    if subset_list is not None:
        subset_list.text = "\n".join(dict.fromkeys(name or "default" for name in subsets.tolist()))
    labels.clear()
    return head, _declare_labels(labels, plan, _collect_attribute_values(plan.dataset, encoder))


def _collect_attribute_values(dataset: Dataset, encoder: ShapeEncoder) -> dict[str, Any]:
    """Return the list of values by label and attribute name."""
    objects = dataset.objects
    records: list[tuple[str, dict[str, Any] | None]] = [
        (shape.label, shape.attributes)
        for shapes in encoder.other_shapes.values()
        for shape in shapes
    ]
    if objects.attributes is not None:
        records += zip(dataset.categories.name[objects.category], objects.attributes, strict=True)
    values: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for label, attributes in records:
        for name, value in (attributes or {}).items():
            values[label][name].append(value)
    return values


def _declare_labels(labels: _Element, plan: WritePlan, values: dict[str, Any]) -> _InputTypes:
    """Fill `<labels>` from the categories, which may have been edited since they were read."""
    dataset, categories = plan.dataset, plan.dataset.categories
    declarations = [
        (name, get_format_extra(categories.extra, row, DIALECT.extra_key))
        for row, name in enumerate(categories.name.tolist())
    ]
    if IMAGE_TAG_LABEL in values:
        declarations.append((IMAGE_TAG_LABEL, {"label": [["type", {}, "tag"]]}))
    input_types: _InputTypes = {}
    point_names: dict[str, list[str | None]] = {}
    for name, extra in declarations:
        if name in input_types:
            continue
        label = append_tree(labels, ["label", {}, [["name", {}, name], *extra.get("label", ())]])
        if (attributes := label.find("attributes")) is None:
            attributes = etree.SubElement(label, "attributes")
        declared_types = parse_input_types(label)
        for attribute_name, attribute_values in values[name].items():
            if attribute_name not in declared_types:
                append_tree(attributes, declare_attribute(attribute_name, attribute_values))
        input_types[name] = parse_input_types(label)
        points = [append_tree(labels, tree) for tree in extra.get("points", ())]
        for parent in (element for point in points for element in point.iterfind("parent")):
            parent.text = name
        point_names[name] = [point.findtext("name") for point in points]
    if categories.keypoints is not None:
        is_dropped = [
            bool(names) and list(names) != point_names[name]
            for name, names in zip(categories.name, categories.keypoints, strict=True)
        ]
        plan.problems += catalogue.KEYPOINT_NAMES_DROPPED.report_rows(
            categories,
            np.array(is_dropped, bool),
            lambda row: Location(dataset.source, detail=categories.name[row]),
        )
    return input_types


def _encode_boxes(
    dataset: Dataset, encoder: ShapeEncoder, prefixes: Values, rows: Ints
) -> list[str]:
    """Return the lines of plain boxes, given the (C,) start of each class's line."""
    objects = dataset.objects
    starts, score_texts = prefixes[objects.category[rows]], [""] * len(rows)
    if objects.occluded is not None:
        starts = starts + _OCCLUDED_TEXTS[objects.occluded[rows]]
    if objects.score is not None:
        scores = format_numbers(objects.score[rows].tolist())
        score_texts = ["" if text == "null" else f' score="{text}"' for text in scores]
    corners = batched(format_numbers(encoder.corners[rows].ravel().tolist()), 4, strict=True)
    return [
        f'{start} xtl="{xtl}" ytl="{ytl}" xbr="{xbr}" ybr="{ybr}"{score} z_order="0"/>\n'
        for start, (xtl, ytl, xbr, ybr), score in zip(
            starts.tolist(), corners, score_texts, strict=True
        )
    ]


def _encode_shape(
    encoder: ShapeEncoder, input_types: _InputTypes, shape: Shape, image_row: int, row: int | None
) -> str:
    geometry = dict(shape.geometry)
    tag, children = geometry.pop("type", ""), geometry.pop("children", [])
    geometry.pop("point_names", None)
    fields = {"label": shape.label, **shape.fields}
    fields |= {"occluded": shape.occluded} if shape.occluded >= 0 else {}
    fields |= {**geometry, "label": shape.label}
    fields |= {} if shape.score is None else {"score": format_numbers([shape.score])[0]}
    if tag != "tag":
        fields.setdefault("z_order", 0)
    element = etree.Element(tag, {key: str(value) for key, value in fields.items()})
    for child in children:
        append_tree(element, child)
    for name, value in shape.attributes.items():
        text = format_attribute(value)
        append_tree(element, ["attribute", {"name": name}, text])
        if parse_attribute(text, input_types.get(shape.label, {}).get(name)) != value:
            encoder.report_change(catalogue.ATTRIBUTE_CHANGED, image_row, row)
    return _serialize_element(element, level=2)


def _format_open_tag(tag: str, fields: dict[str, Any]) -> str:
    """Return a start tag with escaped values, without its closing `>`."""
    element = etree.Element(tag, {key: str(value) for key, value in fields.items()})
    return etree.tostring(element, encoding="unicode").removesuffix("/>")


def _serialize_element(element: _Element, level: int) -> str:
    etree.indent(element, level=level)
    return f"{'  ' * level}{etree.tostring(element, encoding='unicode')}\n"


def _write_text(file: BinaryIO, text: str) -> str | None:
    """Append a child of the root element, and return the reader's limit that it exceeds, if any."""
    data = text.encode()
    file.write(data)
    return xml_files.find_exceeded_limit(data, file.tell() + len(_FOOTER), xml_files.MAX_XML_BYTES)
