"""Converts the shapes of images to a `RecordBatch`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from datasets_toolkit.geometry.arrays import Floats, Ints, Rows, Values
from datasets_toolkit.geometry.boxes import convert_from_corners
from datasets_toolkit.io.file_index import group_rows_by_split
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.outlines import Outline, ShapeError, merge_outlines
from datasets_toolkit.io.record_batch import ImageRecords, RecordBatch
from datasets_toolkit.io.shapes import (
    KEYPOINT_SHAPES,
    ORIGINAL_SHAPES,
    OTHER_SHAPES,
    Shape,
    ShapeDialect,
)
from datasets_toolkit.schema import (
    Categories,
    Location,
    Masks,
    Objects,
    Ragged,
    make_object_column,
    make_optional_attributes,
    make_optional_column,
)
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

type _ProblemKey = tuple[ProblemTemplate, tuple[tuple[str, object], ...]]
"""A template and the (name, value) pairs of its placeholders."""

_BODY_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_KEYPOINT_NAMES = (
    "nose",
    *(f"{side}_{part}" for part in _BODY_PARTS for side in ("left", "right")),
)


class ImageRecord(NamedTuple):
    """One image, as its label file declares it.

    Attributes:
        file_row: The label file's row in the shard.
        location: The label file, and the image's record number if the file has several.
        file_name: The declared path, or "".
        size: Width and height in pixels, or 0 where unknown.
        extra: The format's own fields.
        attributes: The user-defined attributes.
        name: The label file's name, if that identifies the image.
        split: The split that the file assigns, or None.
    """

    file_row: int
    location: Location
    file_name: str
    size: tuple[int, int]
    extra: dict[str, Any]
    attributes: dict[str, Any]
    name: str | None = None
    split: str | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapeObjects(Objects):
    """N objects that were read from shapes.

    Attributes:
        named_points: Optional (N,) object (dict). `x, y, visibility` by keypoint name, until
            `resolve_keypoints` has chosen the order of the names.
    """

    named_points: Values | None = None


class _ParsedShape(NamedTuple):
    position: int
    shape: Shape
    outline: Outline | None
    location: Location


class _ParsedObject(NamedTuple):
    image_index: int
    first_part: _ParsedShape
    outline: Outline
    extra: dict[str, Any]
    named_points: dict[str, list[float]]


class ShapeCollector:
    """Accumulates images, and their shapes either singly or as columns of plain boxes.

    Attributes:
        images: The format appends to this list. Other methods take indices into it.
    """

    def __init__(self, dialect: ShapeDialect, options: ReadOptions) -> None:
        self.images: list[ImageRecord] = []
        self._dialect, self._options = dialect, options
        self._problem_locations: dict[_ProblemKey, list[Location]] = defaultdict(list)
        self._objects: list[_ParsedObject] = []
        self._class_indices: dict[str, int] = {}
        self._tables: list[tuple[ShapeObjects, Ints]] = []

    def add_problem(
        self, template: ProblemTemplate, location: Location, **parameters: object
    ) -> None:
        """Record one occurrence. `make_batch` formats each distinct message once."""
        self._problem_locations[template, tuple(parameters.items())].append(location)

    def add_error(self, error: ShapeError, location: Location) -> None:
        """Record that the file, image or shape at `location` is omitted."""
        self.add_problem(error.template, location._replace(detail=error.detail), **error.parameters)

    def add_boxes(
        self, image: Rows, position: Ints, labels: Sequence[str], corners: Floats, **columns: Any
    ) -> None:
        """Add N valid, ungrouped boxes.

        Args:
            image: (N,) int32 index into `images`.
            position: (N,) int64 index among the image's shapes, ascending within an image.
            labels: The N class names.
            corners: (N, 4) float64 `xmin, ymin, xmax, ymax`, in the options' pixel convention.
            **columns: Further columns of `Objects`.
        """
        box = convert_from_corners(corners, self._options.pixels or "continuous")
        self._add_table(position, labels, image=image, box=box, **columns)

    def add_shapes[Item](
        self,
        image_index: int,
        items: Iterable[tuple[int, Item, Location]],
        parse_shape: Callable[[Item], Shape | None],
    ) -> None:
        """Add all of an image's shapes that are not passed to `add_boxes`.

        Args:
            image_index: The index into `images`.
            items: For each shape, its index among the image's shapes, its record and its location.
            parse_shape: Converts a record. It returns None for one that it consumed itself, and
                raises `ShapeError` for an invalid one.
        """
        dialect, image = self._dialect, self.images[image_index]
        parts_by_object: dict[object, list[_ParsedShape]] = defaultdict(list)
        other_shapes = []
        for position, item, location in items:
            try:
                if (shape := parse_shape(item)) is None:
                    continue
                outline = dialect.parse_outline(shape.geometry, image.size)
            except ShapeError as error:
                self.add_error(error, location)
                continue
            part = _ParsedShape(position, shape, outline, location)
            shape.is_ignored = shape.label in dialect.ignored_labels
            if outline is not None and shape.label and not shape.is_ignored:
                parts_by_object[dialect.get_object_key(shape) or position].append(part)
            else:
                other_shapes.append(part)
        objects = [self._merge_parts(image_index, parts) for parts in parts_by_object.values()]
        self._objects += objects
        if other_shapes:
            for part in self._attach_points(objects, other_shapes):
                self._store_other_shape(image, part)

    def make_extra_column(self, rows: Iterable[dict[str, Any]]) -> Values | None:
        """Return an `extra` column from each row's format fields, if that is requested."""
        if "extra" not in self._options.requested_fields:
            return None
        key = self._dialect.extra_key
        return make_optional_column([{key: fields} if fields else None for fields in rows])

    def make_batch(self) -> RecordBatch:
        """Return everything that was added, with the objects in file order."""
        if self._objects or not self._tables:
            self._add_parsed_objects()
        file_rows, locations, file_names, sizes, extras, attributes, names, split_names = (
            list(zip(*self.images, strict=True)) or [()] * 8
        )
        width, height = np.array(sizes, np.int64).reshape(-1, 2).T.copy()
        source_files = make_object_column(location.file for location in locations)
        images = ImageRecords(
            file_name=make_object_column(file_names),
            width=width,
            height=height,
            name=make_optional_column(names),
            attributes=make_optional_attributes(attributes),
            extra=self.make_extra_column(extras),
            source_file=source_files,
            source_record=make_integer_column([item.record or -1 for item in locations], np.int32),
            file_row=np.array(file_rows, np.int32),
        )
        objects = ShapeObjects.concatenate([table for table, _ in self._tables])
        if len(self._tables) > 1:
            positions = np.concatenate([position for _, position in self._tables])
            objects = objects.take(np.lexsort((positions, objects.image)))
        return RecordBatch(
            images=images,
            categories=Categories(name=make_object_column(self._class_indices)),
            objects=objects.with_columns(source_file=source_files[objects.image]),
            splits=group_rows_by_split(split_names),
            problems=tuple(
                problem
                for (template, parameters), locations in self._problem_locations.items()
                for problem in template.report_locations(locations, count=None, **dict(parameters))
            ),
        )

    def _merge_parts(self, image_index: int, parts: list[_ParsedShape]) -> _ParsedObject:
        first_shape = parts[0].shape
        outline = merge_outlines([part.outline for part in parts if part.outline])
        extra, details = first_shape.fields, first_shape.get_details()
        if outline.approximated_type:
            detail = f"{outline.approximated_type} {first_shape.label!r}"
            self.add_problem(catalogue.SHAPE_ENCLOSED, parts[0].location._replace(detail=detail))
        if outline.approximated_type or any(
            part.shape.get_details() != details for part in parts[1:]
        ):
            originals = [
                Shape(part.shape.geometry) if part.shape.get_details() == details else part.shape
                for part in parts
            ]
            extra = {**extra, ORIGINAL_SHAPES: msgspec.to_builtins(originals)}
        return _ParsedObject(image_index, parts[0], outline, extra, {})

    def _attach_points(
        self, objects: list[_ParsedObject], shapes: list[_ParsedShape]
    ) -> list[_ParsedShape]:
        """Make each point a keypoint of the only object in its group. Return the other shapes."""
        if (codec := self._dialect.points) is None:
            return shapes
        objects_by_group = defaultdict(list)
        for parsed_object in objects:
            objects_by_group[parsed_object.first_part.shape.get_group_id()].append(parsed_object)
        objects_by_group.pop(None, None)
        name_counts = Counter((part.shape.get_group_id(), part.shape.label) for part in shapes)
        remaining_shapes = []
        for part in shapes:
            shape, group_id = part.shape, part.shape.get_group_id()
            owners, point = objects_by_group[group_id], codec.parse_point(shape.geometry)
            is_named = shape.label and name_counts[group_id, shape.label] == 1
            if not (point and is_named and len(owners) == 1):
                remaining_shapes.append(part)
                continue
            owners[0].named_points[shape.label] = [*point, 1.0 if shape.difficult > 0 else 2.0]
            fields = {key: value for key, value in shape.fields.items() if key != "group_id"}
            if fields or shape.attributes or shape.score is not None:
                details = msgspec.to_builtins(Shape({}, "", fields, shape.attributes, shape.score))
                owners[0].extra.setdefault(KEYPOINT_SHAPES, {})[shape.label] = details
        return remaining_shapes

    def _store_other_shape(self, image: ImageRecord, part: _ParsedShape) -> None:
        shape = part.shape
        shape.position = part.position
        image.extra.setdefault(OTHER_SHAPES, []).append(msgspec.to_builtins(shape))
        if shape.is_ignored:
            template = catalogue.IGNORED_SHAPE
        else:
            template = catalogue.UNLABELLED_SHAPE if part.outline else catalogue.SHAPE_WITHOUT_AREA
        detail = f"{self._dialect.get_type(shape.geometry)} {shape.label!r}"
        self.add_problem(template, part.location._replace(detail=detail))

    def _add_parsed_objects(self) -> None:
        image_indices, parts, outlines, extras, named_points = (
            list(zip(*self._objects, strict=True)) or [()] * 5
        )
        positions, shapes, _, locations = list(zip(*parts, strict=True)) or [()] * 4
        corners = np.array([outline.corners for outline in outlines], np.float64).reshape(-1, 4)
        box = convert_from_corners(corners)
        if self._options.pixels:
            is_box = np.array([not (item.mask or item.keypoints) for item in outlines], bool)
            box[is_box] = convert_from_corners(corners[is_box], self._options.pixels)
        requested_fields = self._options.requested_fields
        masks = [outline.mask for outline in outlines]  # Even unrequested, they define the area.
        keypoints = [item.keypoints or () for item in outlines if "keypoints" in requested_fields]
        self._add_table(
            np.array(positions, np.int64),
            [shape.label for shape in shapes],
            image=np.array(image_indices, np.int32),
            box=box,
            score=make_score_column([shape.score for shape in shapes]),
            occluded=make_integer_column([shape.occluded for shape in shapes], np.int8),
            difficult=make_integer_column([shape.difficult for shape in shapes], np.int8),
            mask=Masks.from_segmentations(masks) if any(masks) else None,
            keypoints=Ragged.from_lists(keypoints) if any(keypoints) else None,
            named_points=make_optional_column([points or None for points in named_points]),
            attributes=make_optional_attributes([shape.attributes for shape in shapes]),
            extra=self.make_extra_column(extras),
            source_line=make_integer_column([item.line or -1 for item in locations], np.int32),
            source_record=make_integer_column([item.record or -1 for item in locations], np.int32),
        )

    def _add_table(self, position: Ints, labels: Sequence[str], **columns: Any) -> None:
        for label in dict.fromkeys(labels):
            self._class_indices.setdefault(label, len(self._class_indices))
        category = np.fromiter(map(self._class_indices.__getitem__, labels), np.int32, len(labels))
        self._tables.append((ShapeObjects(category=category, **columns), position))


def make_integer_column(values: Sequence[int], dtype: type) -> Any:
    """Return `values` as an array, or None if they are all -1 (missing)."""
    return np.array(values, dtype) if max(values, default=-1) >= 0 else None


def make_score_column(scores: Sequence[float | None]) -> Floats | None:
    """Return `scores` as an array with NaN for None, or None if they are all None."""
    return None if scores.count(None) == len(scores) else np.array(scores, np.float64)


def resolve_keypoints(
    batch: RecordBatch, declared_names: Mapping[str, list[str]], options: ReadOptions
) -> RecordBatch:
    """Convert `named_points` to keypoints.

    A class's keypoints are its `declared_names`, followed by the other point labels of its objects
    in any split: in COCO's order if they are all COCO's, and otherwise in that of the object with
    the most points.
    """
    labelled_objects = [
        (records.images.file_row[image_index], class_index, list(points))
        for records in (batch, batch.unselected)
        if records is not None and records.images.file_row is not None
        if (column := getattr(records.objects, "named_points", None)) is not None
        for image_index, class_index, points in zip(
            records.objects.image, records.objects.category.tolist(), column, strict=True
        )
        if points
    ]
    if not labelled_objects and not declared_names:
        return batch
    used_names: list[dict[str, None]] = [{} for _ in range(len(batch.categories))]
    for _, class_index, labels in sorted(labelled_objects, key=lambda x: (-len(x[2]), x[0])):
        used_names[class_index] |= dict.fromkeys(labels)
    class_keypoints = make_object_column(
        list(dict.fromkeys([*declared_names.get(name, ()), *_sort_as_coco(list(names))])) or None
        for name, names in zip(batch.categories.name, used_names, strict=True)
    )
    batch = replace(batch, categories=batch.categories.with_columns(keypoints=class_keypoints))
    if not labelled_objects or "keypoints" not in options.requested_fields:
        return batch
    objects = batch.objects
    column = getattr(objects, "named_points", None)
    rows = [
        _flatten_points(names or (), points or {})
        for names, points in zip(
            class_keypoints[objects.category],
            [None] * len(objects) if column is None else column,
            strict=True,
        )
    ]
    return replace(batch, objects=objects.with_columns(keypoints=Ragged.from_lists(rows)))


def _sort_as_coco(names: list[str]) -> list[str]:
    is_coco = set(names) <= set(_COCO_KEYPOINT_NAMES)
    return sorted(names, key=_COCO_KEYPOINT_NAMES.index) if is_coco else names


def _flatten_points(names: Iterable[str], points: Mapping[str, list[float]]) -> list[float]:
    return [value for name in names for value in points.get(name, (0.0, 0.0, 0.0))]
