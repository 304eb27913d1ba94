"""Parses a shard of annotation files into columns. Only an element's direct children count.

Texts and remainders arrive dictionary-encoded, so each distinct one is converted once. Boxes are
still corners, because the pixel convention depends on all files.
"""

import marshal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from datasets_toolkit.formats.xml import CORNER_TAGS, EXTRA_KEY, FLAG_TAGS, Dialect
from datasets_toolkit.formats.xml.pixels import (
    FORMULAS,
    NO_EVIDENCE,
    ZERO_CORNER,
    find_file_evidence,
)
from datasets_toolkit.formats.xml.records import (
    ElementTable,
    Level,
    Record,
    TextColumn,
    read_tables,
    restore_text,
)
from datasets_toolkit.geometry.arrays import Bools, Flags, Floats, Ints, Rows, Values
from datasets_toolkit.io.file_index import LabelFiles
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.numbers import is_ambiguous_number, parse_number, parse_numbers
from datasets_toolkit.io.record_batch import ImageRecords, RecordBatch
from datasets_toolkit.schema import (
    Categories,
    Location,
    Objects,
    Problem,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.attributes import make_optional_attributes
from datasets_toolkit.schema.dataset import PIXEL_CONVENTION_KEY
from datasets_toolkit.schema.masks import Masks
from datasets_toolkit.schema.names import get_base_name, strip_image_extension
lazy from datasets_toolkit.formats.xml import shapes
lazy from datasets_toolkit.io.outlines import ShapeError
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import voc as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

_SCORE_TAGS = ("confidence", "score")
_SHAPE_TAGS = ("polygon", "bndbox", "attributes")
"""Each is also the end of a tag: `bndbox` covers `robndbox`."""
_FLAG_VALUES = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0),
    "": -1,
}
_INVALID_FLAG = -2
_MAX_DIMENSION = 2**31

_BOX_FIELDS = {"name": (), "bndbox": CORNER_TAGS}
_LEVELS = (
    Level("annotation", {"filename": (), "size": ("width", "height"), PIXEL_CONVENTION_KEY: ()}),
    Level("object", _BOX_FIELDS | dict.fromkeys(("pose", *FLAG_TAGS, *_SCORE_TAGS), ())),
    Level("part", _BOX_FIELDS),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class XmlImages(ImageRecords):
    """The images of N files.

    Attributes:
        declared_name: (N,) object (str). The text of `<filename>`, or None.
        evidence: (N,) int8 index into `pixels.EVIDENCE`, from the file alone.
    """

    declared_name: Values
    evidence: Flags


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class XmlObjects(Objects):
    """N objects whose `box`, and each part's `bbox`, is still `xmin, ymin, xmax, ymax`.

    Attributes:
        is_continuous: Optional (N,) bool. True where the corners are the extent of a shape.
    """

    is_continuous: Bools | None = None


def parse_annotations(files: LabelFiles, options: ReadOptions, dialect: Dialect) -> RecordBatch:
    """Parse one shard. A file that cannot be read has an error, and no image."""
    paths, with_extra = files.path.tolist(), "extra" in options.requested_fields
    problems: list[Problem] = []
    tables, is_readable = read_tables(paths, _LEVELS, problems, options.encoding)
    if irregular_rows := _find_irregular_files(*tables[:2]):
        problems = []
        tables, is_readable = read_tables(
            paths, _LEVELS, problems, options.encoding, irregular_rows
        )
    image_table, object_table, part_table = tables
    parser = _ObjectParser(object_table, paths, problems)
    objects, categories = parser.parse_objects(part_table if with_extra else None)
    evidence = find_file_evidence(image_table, dialect.is_voc)
    if options.pixels is None:
        texts, codes = image_table.columns[PIXEL_CONVENTION_KEY].strip_texts()
        is_unknown = np.array([text is not None and text not in FORMULAS for text in texts])
        problems += catalogue.UNKNOWN_PIXEL_CONVENTION.report_rows(
            None, is_unknown[codes], lambda row: Location(paths[row], detail=str(texts[codes[row]]))
        )
    if dialect.is_voc:
        has_zero = (objects.box[:, :2] == 0).any(axis=1)
        if objects.is_continuous is not None:
            has_zero &= ~objects.is_continuous
        rows = objects.image[has_zero]
        evidence[rows[evidence[rows] == NO_EVIDENCE]] = ZERO_CORNER
    declared_names = image_table.columns["filename"].strip_texts().decode_values()
    width, height = _parse_sizes(image_table.columns["size"], paths, problems)
    assert files.name is not None
    images = XmlImages(
        file_name=join_declared_names(files.name, declared_names, dialect),
        width=width,
        height=height,
        name=files.name,
        extra=_build_extras(image_table.decode_remainders(), image_table.remainder_codes)
        if with_extra
        else None,
        source_file=files.path,
        file_row=np.arange(len(files), dtype=np.int32),
        declared_name=declared_names,
        evidence=evidence,
    )
    # Objects in an unknown wrapper, or spelt `<Object>`, must not pass for an image with none.
    problems += catalogue.BOX_OUTSIDE_OBJECT.report_rows(
        None, image_table.has_remainder_tag("xmin"), lambda row: Location(paths[row])
    )
    batch = RecordBatch(
        images=images, categories=categories, objects=objects, problems=tuple(problems)
    )
    return batch if is_readable.all() else batch.take_images(is_readable)


def join_declared_names(names: Values, declared_names: Values, dialect: Dialect) -> Values:
    """Return each image's `<filename>` in its XML file's directory, or else the default name.

    Args:
        names: (N,) object (str). The XML files' relative paths, without the extension.
        declared_names: (N,) object (str). The texts of `<filename>`, or None.
        dialect: Gives the default extension.
    """
    file_names: Values = names + dialect.image_suffix
    is_different = (declared_names != file_names) & declared_names.astype(bool)
    for row in np.flatnonzero(is_different).tolist():
        name = names[row]
        path = name[: name.rfind("/") + 1] + get_base_name(declared_names[row])
        if path != name or strip_image_extension(path) != path:
            file_names[row] = path
    return file_names


def _find_irregular_files(images: ElementTable, objects: ElementTable) -> set[int]:
    """Return the files that have corners which no column took."""
    lacks_box = objects.columns["bndbox"].codes[::4] < 0
    is_irregular = images.has_remainder_tag("xmin")
    if lacks_box.any():
        is_irregular[objects.parent_rows[lacks_box & objects.has_remainder_tag("xmin")]] = True
    return set(np.flatnonzero(is_irregular).tolist())


def _parse_sizes(column: TextColumn, paths: Sequence[str | None], problems: list[Problem]) -> Ints:
    """Return the (2, N) widths and heights, with 0 for an unknown size."""
    codes = column.codes.reshape(-1, 2)
    size = _parse_numbers([text or "0" for text in column.strip_texts().texts])[codes]
    is_invalid = ~((size >= 0) & (size < _MAX_DIMENSION) & (size == np.floor(size))).all(axis=1)
    if is_invalid.any():

        def locate_image(row: int) -> Location:
            detail = " x ".join(f"{column.texts[code]!r:.40}" for code in codes[row])
            return Location(paths[row], detail=detail)

        problems += catalogue.INVALID_IMAGE_SIZE.report_rows(None, is_invalid, locate_image)
        size[is_invalid] = 0
    return np.ascontiguousarray(size.T, np.int64)


class _ObjectParser:
    """Converts the `<object>` elements of one shard, and appends to `problems`."""

    def __init__(
        self, table: ElementTable, paths: Sequence[str | None], problems: list[Problem]
    ) -> None:
        self._table, self._paths, self._problems = table, paths, problems
        image = table.parent_rows
        self._numbers = (np.arange(len(image)) - np.searchsorted(image, image) + 1).astype(np.int32)
        # The row, tag and value of each field that must go into `extra`.
        self._restored_fields: list[tuple[int, str, Any]] = []
        self._shape_errors: dict[int, Problem] = {}

    def parse_objects(self, parts: ElementTable | None) -> tuple[XmlObjects, Categories]:
        """Return the valid objects and their classes. Without `parts`, only what scores use."""
        table, codes = self._table, self._table.remainder_codes
        columns: dict[str, Any] = {tag: self._parse_flags(tag) for tag in FLAG_TAGS}
        columns["score"] = self._parse_scores()
        corners = _parse_corners(table)
        records = table.decode_remainders(_SHAPE_TAGS if parts is None else None)
        if any(tag.endswith(_SHAPE_TAGS) for record in records for tag in record):
            columns |= self._parse_shapes(records, corners)
        names = table.columns["name"].strip_texts()
        is_valid = self._validate_boxes(table, "object", corners, np.arange(len(codes)))
        if parts is not None:
            poses = table.columns["pose"].strip_texts()
            columns["pose"] = poses.decode_values() if any(poses.texts) else None
            columns["parts"] = self._parse_parts(parts)
            actions = make_optional_column(list(map(_pop_actions, records)))
            columns["actions"] = None if actions is None else actions[codes]
            codes = codes.copy()
            for row, tag, value in self._restored_fields:
                records.append(restore_text(records[codes[row]], tag, value))
                codes[row] = len(records) - 1
            columns["extra"] = _build_extras(records, codes)
        row_by_name: dict[str | None, int] = {}
        index_map = np.zeros(len(names.texts), np.int32)
        for code in np.unique(names.codes[is_valid]).tolist():
            index_map[code] = row_by_name.setdefault(names.texts[code], len(row_by_name))
        objects = XmlObjects(
            image=table.parent_rows,
            category=index_map[names.codes],
            box=corners,
            source_record=self._numbers,
            **columns,
        )
        categories = Categories(name=make_object_column(row_by_name))
        return objects if is_valid.all() else objects.take(is_valid), categories

    def _locate_object(self, row: int, detail: str) -> Location:
        path = self._paths[self._table.parent_rows[row]]
        return Location(path, None, int(self._numbers[row]), detail)

    def _parse_flags(self, tag: str) -> Flags | None:
        texts, codes = self._table.columns[tag].strip_texts()
        if len(texts) == 1:
            return None
        values = [_FLAG_VALUES.get((text or "").lower(), _INVALID_FLAG) for text in texts]
        flags = np.array(values, np.int8)[codes]
        if _INVALID_FLAG in values:
            rows = np.flatnonzero(flags == _INVALID_FLAG)
            flags[rows] = -1
            self._restored_fields += [(row, tag, texts[codes[row]]) for row in rows.tolist()]
            self._problems += catalogue.INVALID_FLAG.report_rows(
                None,
                rows,
                lambda row: self._locate_object(row, f"{texts[codes[row]]!r:.40}"),
                tag=tag,
            )
        return flags

    def _parse_scores(self) -> Floats | None:
        """The first tag with a finite number gives the score. Any other text is restored."""
        scores = np.full(len(self._numbers), np.nan)
        for tag in _SCORE_TAGS:
            texts, codes = self._table.columns[tag]
            if len(texts) > 1:
                values = _parse_numbers(texts)[codes]
                is_score = np.isfinite(values) & np.isnan(scores)
                scores[is_score] = values[is_score]
                rows = np.flatnonzero(~is_score & (codes >= 0)).tolist()
                self._restored_fields += [(row, tag, texts[codes[row]]) for row in rows]
        return None if np.isnan(scores).all() else scores

    def _parse_shapes(self, records: list[Record], corners: Floats) -> dict[str, Any]:
        """Return the columns of shapes and attributes, and put each shape's extent in `corners`.

        An object that also has a `<bndbox>` keeps it, unless that is the box which is rotated.
        """
        attributes = list(map(shapes.pop_attributes, records))
        rotations = list(map(shapes.get_rotation, attributes))
        has_box = np.isfinite(corners).all(axis=1).tolist()
        is_continuous = np.zeros(len(corners), bool)
        masks: list[Any] = [None] * len(corners)
        row_attributes = []
        for row, code in enumerate(self._table.remainder_codes.tolist()):
            record, is_rotated = records[code], bool(rotations[code]) and has_box[row]
            row_attributes.append(dict(attributes[code] or {}))
            if is_rotated:
                del row_attributes[row][shapes.ROTATION_ATTRIBUTE]
                values = [*corners[row].tolist(), rotations[code]]
                self._restored_fields.append((row, shapes.ROTATED_BOX_KEY, values))
                record = {shapes.ROTATED_BOX_KEY: values}
            try:
                outline = shapes.parse_shape(record)
            except ShapeError as error:
                location = self._locate_object(row, error.detail)
                self._shape_errors[row] = error.template.report(
                    location, count=1, **error.parameters
                )
                continue
            if outline is not None:
                masks[row] = outline.mask
                if is_rotated or not has_box[row]:
                    corners[row], is_continuous[row] = outline.corners, True
        self._problems += catalogue.SHAPE_NOT_READ.report_locations(
            [error.places[0] for row, error in self._shape_errors.items() if has_box[row]]
        )
        return {
            "attributes": make_optional_attributes(row_attributes),
            "mask": Masks.from_segmentations(masks) if any(masks) else None,
            "is_continuous": is_continuous,
        }

    def _validate_boxes(
        self, table: ElementTable, tag: str, corners: Floats, object_rows: Ints | Rows
    ) -> Bools:
        """Return the mask of the objects or parts with a name and a box, and report the others."""
        names = table.columns["name"].strip_texts()
        corner_texts, corner_codes = table.columns["bndbox"]
        has_name = np.array([name is not None for name in names.texts])[names.codes]
        with np.errstate(over="ignore", invalid="ignore"):
            is_valid: Bools = has_name & np.isfinite(corners[:, 2:] - corners[:, :2]).all(axis=1)
        for row in np.flatnonzero(~is_valid).tolist():
            if tag == "object" and row in self._shape_errors:
                self._problems.append(self._shape_errors[row])
                continue
            texts = [corner_texts[code] for code in corner_codes[4 * row : 4 * row + 4]]
            template, detail = _find_box_error(names.texts[names.codes[row]], texts)
            location = self._locate_object(object_rows[row], detail)
            self._problems.append(template.report(location, tag=tag))
        return is_valid

    def _parse_parts(self, table: ElementTable) -> Values | None:
        object_rows = table.parent_rows.tolist()
        if not object_rows:
            return None
        corners = _parse_corners(table)
        is_valid = self._validate_boxes(table, "part", corners, table.parent_rows).tolist()
        names = table.columns["name"].strip_texts().decode_values().tolist()
        extras = [{EXTRA_KEY: record} if record else {} for record in table.decode_remainders()]
        column = np.full(len(self._numbers), None)
        for object_row in set(object_rows):
            column[object_row] = []
        codes = table.remainder_codes.tolist()
        for row, bbox in enumerate(corners.tolist()):
            if is_valid[row]:
                part = {"name": names[row], "bbox": bbox, **extras[codes[row]]}
                column[object_rows[row]].append(part)
        return column


def _parse_corners(table: ElementTable) -> Floats:
    texts, codes = table.columns["bndbox"]
    corners: Floats = np.append(_parse_numbers(texts[:-1]), np.nan)[codes]
    return corners.reshape(-1, 4)


def _parse_numbers(texts: Sequence[str | None]) -> Floats:
    """Return (N,) float64 numbers, which may be quoted, with NaN for any other text."""
    numbers = parse_numbers(texts)
    if np.isnan(numbers).any():
        return parse_numbers([text and text.strip().strip("\"'") for text in texts])
    return numbers


def _find_box_error(name: str | None, texts: list[str | None]) -> tuple[ProblemTemplate, str]:
    if name is None:
        return catalogue.MISSING_NAME, ""
    for tag, text in zip(CORNER_TAGS, texts, strict=True):
        if not text:
            return catalogue.MISSING_BOX, f"{name}: expected exactly one <{tag}>"
        detail = f"{name}: {tag} is {text!r:.40}"
        try:
            if not np.isfinite(parse_number(text.strip().strip("\"'"))):
                break
        except ValueError:
            if is_ambiguous_number(text):
                return format_catalogue.AMBIGUOUS_NUMBER, detail
            return catalogue.INVALID_COORDINATE, detail
    return catalogue.NON_FINITE_COORDINATE, detail


def _pop_actions(record: Record) -> dict[str, int] | None:
    actions = record.get("actions")
    if type(actions) is not dict or not all(text in ("0", "1") for text in actions.values()):
        return None
    return {action: int(text) for action, text in record.pop("actions").items()}


def _build_extras(records: list[Record], codes: Rows) -> Values | None:
    """Return the `extra` column for `records[codes]`. Equal records share one dict."""
    if not any(records):
        return None
    shared_extras: dict[bytes, Record] = {}
    extras = (
        shared_extras.setdefault(marshal.dumps(record, 2), {EXTRA_KEY: record}) if record else None
        for record in records
    )
    return make_object_column(extras)[codes]
