"""Renders annotation files. Elements that differ only in their numbers share one template."""

import marshal
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from datasets_toolkit.formats.xml import CORNER_TAGS, EXTRA_KEY, FLAG_TAGS, records
from datasets_toolkit.formats.xml.markup import (
    PLACEHOLDER,
    Serialiser,
    needs_escaping,
    overlay_records,
)
from datasets_toolkit.formats.xml.pixels import convert_to_file_corners
from datasets_toolkit.formats.xml.records import Record
from datasets_toolkit.formats.xml.shapes import (
    ROTATED_BOX_KEY,
    ROTATION_ATTRIBUTE,
    get_rotation,
    parse_attribute_value,
)
from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Values
from datasets_toolkit.io.xml_files import find_exceeded_limit
from datasets_toolkit.schema import Dataset, Location
from datasets_toolkit.schema.columns import compute_offsets
from datasets_toolkit.schema.dataset import PIXEL_CONVENTION_KEY
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue

# The VOC devkit fails without the first, and its Python ports without the second.
_DEFAULT_IMAGE_FIELDS = {
    "folder": "JPEGImages",
    "source": {"database": "Unknown"},
    "size": {"depth": "3"},
    "segmented": "0",
}
_DEFAULT_OBJECT_FIELDS = {"pose": "Unspecified", "truncated": "0", "difficult": "0"}
_BOX_TEMPLATE = dict.fromkeys(CORNER_TAGS, PLACEHOLDER)
_END_TAG = "</annotation>\n"
_MAX_TEMPLATES = 16384
_MARSHAL_VERSION = 2
"""The last one in which equal values have equal bytes."""


class DocumentRenderer:
    """Renders the files of a dataset's N images. Threads may render different shards at once.

    Args:
        dataset: The result of `shapes.reconcile_shapes`.
        class_names: The `<name>` of each class.
        filename_texts: The `<filename>` of each image.
        conventions: (N,) object (str). Each image's pixel convention.
        needs_defaults: (N,) bool. True where missing fields get their default values.

    Attributes:
        has_invalid_content: (N,) bool. True where a rendered file has a replaced character or an
            omitted field.
        has_changed_attribute: (N,) bool. True where an attribute will not read back the same.
    """

    def __init__(
        self,
        dataset: Dataset,
        class_names: Sequence[str],
        filename_texts: Sequence[str],
        conventions: Values,
        needs_defaults: Bools,
    ) -> None:
        self._images, self._objects = dataset.images, dataset.objects
        self._class_names, self._filename_texts = class_names, filename_texts
        self._conventions, self._needs_defaults = conventions, needs_defaults
        self._object_order = np.argsort(dataset.objects.image, stable=True)
        image_count = len(dataset.images)
        self._offsets = compute_offsets(np.bincount(dataset.objects.image, minlength=image_count))
        self._get_image_template = lru_cache(_MAX_TEMPLATES)(self._build_image_template)
        self._get_object_template = lru_cache(_MAX_TEMPLATES)(self._build_object_template)
        self._invalid_templates: set[str] = set()
        self.has_invalid_content = np.zeros(image_count, bool)
        self.has_changed_attribute = np.zeros(image_count, bool)

    def render_files(self, rows: range) -> tuple[bytes, Ints]:
        """Return the concatenated files of K consecutive images, and their (K + 1,) offsets.

        Raises:
            DataError: If a file would exceed a limit of the reader.
        """
        offsets = self._offsets[rows.start : rows.stop + 1]
        objects = self._render_objects(self._object_order[offsets[0] : offsets[-1]])
        spans = pairwise((offsets - offsets[0]).tolist())
        files = [
            f"{head}{''.join(objects[start:stop])}{_END_TAG}".encode()
            for head, (start, stop) in zip(self._render_heads(rows), spans, strict=True)
        ]
        for row, data in zip(rows, files, strict=True):
            if reason := find_exceeded_limit(data, len(data), records.MAX_FILE_BYTES):
                location = Location(detail=f"{self._images.get_display_name(row)}: {reason}")
                raise format_catalogue.OUTPUT_TOO_LARGE.make_error(location)
        return b"".join(files), compute_offsets(list(map(len, files)))

    def _render_heads(self, rows: range) -> list[str]:
        images, span = self._images, slice(rows.start, rows.stop)
        filenames = list(self._filename_texts[span])
        if needs_escaping("".join(filenames)):
            for index, row in enumerate(rows):
                serialiser = Serialiser()
                filenames[index] = serialiser.escape_text(filenames[index])
                self.has_invalid_content[row] |= serialiser.has_changed
        extras: Any = repeat(None)
        if images.extra is not None:
            extras = map(_encode_value, map(_get_fields, images.extra[span].tolist()))
        keys = self._conventions[span].tolist(), self._needs_defaults[span].tolist(), extras
        templates = list(map(self._get_image_template, *keys, strict=False))
        values = zip(
            filenames, images.width[span].tolist(), images.height[span].tolist(), strict=True
        )
        return self._fill_templates(templates, list(values), np.array(rows))

    def _render_objects(self, rows: Ints) -> list[str]:
        objects = self._objects
        image = objects.image[rows]
        values = _list_corners(convert_to_file_corners(objects.box[rows], self._conventions[image]))
        has_score = np.zeros(len(rows), bool)
        if objects.score is not None:
            has_score = np.isfinite(objects.score[rows])
        details = self._encode_details(rows, values)
        for index in np.flatnonzero(has_score).tolist():
            values[index] = (objects.score.item(rows[index]), *values[index])  # type: ignore[union-attr]
        optional_columns = (getattr(objects, name) for name in ("pose", *FLAG_TAGS))
        keys = [
            objects.category[rows].tolist(),
            self._needs_defaults[image].tolist(),
            has_score.tolist(),
            details,
            *(repeat(None) if item is None else item[rows].tolist() for item in optional_columns),
        ]
        templates = list(map(self._get_object_template, *keys, strict=False))
        return self._fill_templates(templates, values, image)

    def _encode_details(self, rows: Ints, values: list[tuple[Any, ...]]) -> Any:
        """Encode each object's parts, actions, attributes and extra, and add to its `values`."""
        objects = self._objects
        columns = objects.parts, objects.actions, objects.attributes, objects.extra
        if all(column is None for column in columns):
            return repeat(None)
        lists: list[Any] = [
            [None] * len(rows) if item is None else item[rows].tolist() for item in columns
        ]
        part_boxes = [part["bbox"] for parts in lists[0] if parts for part in parts]
        part_images = objects.image[rows].repeat([len(parts or ()) for parts in lists[0]])
        corners = convert_to_file_corners(
            np.array(part_boxes, np.float64).reshape(-1, 4), self._conventions[part_images]
        )
        part_corners = iter(_list_corners(corners))
        details: list[bytes | None] = [None] * len(rows)
        for index, (parts, actions, attributes, extra) in enumerate(zip(*lists, strict=True)):
            if not (parts or actions or attributes or extra):
                continue
            fields, texts = _get_fields(extra), {}
            if attributes:
                texts = self._convert_attributes(attributes, objects.image[rows[index]])
            if isinstance(numbers := fields.get(ROTATED_BOX_KEY), list) and len(numbers) == 5:
                fields = {tag: value for tag, value in fields.items() if tag != ROTATED_BOX_KEY}
                values[index] = tuple(Serialiser().escape_text(number) for number in numbers[:4])
                texts[ROTATION_ATTRIBUTE] = str(numbers[4])
            part_fields = [(part["name"], _get_fields(part)) for part in parts or ()]
            values[index] += tuple(chain.from_iterable(next(part_corners) for _ in part_fields))
            details[index] = _encode_value((part_fields, actions, texts, fields))
        return details

    def _convert_attributes(self, attributes: dict[str, Any], image_row: int) -> dict[str, str]:
        texts = {name: str(value) for name, value in attributes.items()}
        if get_rotation(attributes):  # The reader would rotate the box.
            del texts[ROTATION_ATTRIBUTE]
        if {name: parse_attribute_value(text) for name, text in texts.items()} != attributes:
            self.has_changed_attribute[image_row] = True
        return texts

    def _build_image_template(
        self, convention: str, needs_defaults: bool, extra: bytes | None
    ) -> str:
        fields: Record = {"folder": None, "filename": PLACEHOLDER}
        fields |= dict.fromkeys(("path", "source", "owner"))
        fields["size"] = {"width": PLACEHOLDER, "height": PLACEHOLDER}
        fields[PIXEL_CONVENTION_KEY] = convention
        record = overlay_records(marshal.loads(extra) if extra else {}, fields)
        if needs_defaults:
            record = overlay_records(_DEFAULT_IMAGE_FIELDS, fields | record)
        return self._build_template("annotation", record, 0)

    def _build_object_template(
        self,
        category: int,
        needs_defaults: bool,
        has_score: bool,
        details: bytes | None,
        pose: str | None,
        *flags: int | None,
    ) -> str:
        parts, actions, attributes, extra = marshal.loads(details) if details else ([], {}, {}, {})
        fields: Record = {"name": self._class_names[category], "pose": pose}
        fields |= {tag: flag for tag, flag in zip(FLAG_TAGS, flags, strict=True) if flag != -1}
        fields["confidence"] = PLACEHOLDER if has_score else None
        fields |= {"bndbox": _BOX_TEMPLATE, "actions": actions or None}
        if parts:
            fields["part"] = [
                overlay_records(part_extra, {"name": name, "bndbox": _BOX_TEMPLATE})
                for name, part_extra in parts
            ]
        if attributes:
            items = [{"name": name, "value": text} for name, text in attributes.items()]
            fields["attributes"] = {"attribute": items}
        defaults = _DEFAULT_OBJECT_FIELDS if needs_defaults else {}
        ordered_fields = dict.fromkeys(("name", "pose", *FLAG_TAGS)) | fields
        return self._build_template("object", overlay_records(defaults | extra, ordered_fields), 1)

    def _build_template(self, tag: str, record: Record, depth: int) -> str:
        serialiser = Serialiser()
        template = serialiser.build_template(tag, record, depth).removesuffix(_END_TAG)
        if serialiser.has_changed:
            self._invalid_templates.add(template)
        return template

    def _fill_templates(
        self, templates: list[str], values: list[tuple[Any, ...]], image_rows: Any
    ) -> list[str]:
        if self._invalid_templates:
            is_invalid = np.array([item in self._invalid_templates for item in templates], bool)
            self.has_invalid_content[image_rows[is_invalid]] = True
        return list(map(str.__mod__, templates, values, strict=True))


def _get_fields(extra: Any) -> Record:
    fields = extra.get(EXTRA_KEY) if extra else None
    return fields if isinstance(fields, dict) else {}


def _encode_value(value: Any) -> bytes:
    return marshal.dumps(value, _MARSHAL_VERSION)


def _list_corners(corners: Floats) -> list[tuple[Any, ...]]:
    """Integers are written without a decimal point, since many readers accept only those."""
    is_integer = (corners == np.floor(corners)) & (np.abs(corners) < 2**53)
    numbers: Any = np.where(is_integer, corners, 0).astype(np.int64)
    if not is_integer.all():
        numbers = np.where(is_integer, numbers.astype(object), corners.astype(object))
    return list(zip(*numbers.T.tolist(), strict=True))
