"""Converts the objects of a dataset to shapes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, count
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from datasets_toolkit.geometry.arrays import Bools, Ints
from datasets_toolkit.geometry.boxes import convert_to_corners
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.outlines import (
    MAX_IMAGE_DIMENSION,
    Outline,
    ShapeError,
    compute_bounds,
    crop_bitmap,
    merge_outlines,
)
from datasets_toolkit.io.shapes import (
    KEYPOINT_SHAPES,
    ORIGINAL_SHAPES,
    OTHER_SHAPES,
    Geometry,
    Shape,
    ShapeDialect,
)
from datasets_toolkit.schema import DataError, Dataset, Location, Masks, Problem
from datasets_toolkit.schema.columns import compute_offsets
from datasets_toolkit.schema.masks import NO_MASK, Segmentation
lazy from datasets_toolkit.schema.catalogue import shapes as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate
lazy from datasets_toolkit.schema.mask_geometry import compute_run_lengths

_IMAGES_PER_BATCH = 1024


class ShapeEncoder:
    """Converts a dataset of N objects to one format's shapes, and lists what that changes.

    Attributes:
        corners: (N, 4) float64 `xmin, ymin, xmax, ymax`.
        other_shapes: By image row, the stored shapes that are not objects. A writer may edit them
            before it calls `encode_images`.

    Raises:
        DataError: If an image is larger than a reader of shapes accepts.
    """

    def __init__(self, dataset: Dataset, dialect: ShapeDialect) -> None:
        images = dataset.images
        is_too_large = np.maximum(images.width, images.height) > MAX_IMAGE_DIMENSION
        if errors := catalogue.IMAGE_TOO_LARGE.report_rows(
            images, is_too_large, dataset.locate_image, max_dimension=MAX_IMAGE_DIMENSION
        ):
            raise DataError(errors)
        self._dataset, self._dialect = dataset, dialect
        self._object_rows: dict[ProblemTemplate, set[int]] = defaultdict(set)
        self._image_rows: dict[ProblemTemplate, set[int]] = defaultdict(set)
        self.corners = convert_to_corners(dataset.objects.box)
        self.other_shapes: dict[int, list[Shape]] = defaultdict(list)
        for row in np.flatnonzero(self._has_format_extra(images)).tolist():
            if value := get_format_extra(images.extra, row, dialect.extra_key).get(OTHER_SHAPES):
                self.other_shapes[row] = self._load_stored(value, list[Shape], row) or []

    def report_change(self, template: ProblemTemplate, image_row: int, row: int | None) -> None:
        """List a change to the object at `row` or, for None, to the image."""
        if row is None:
            self._image_rows[template].add(image_row)
        else:
            self._object_rows[template].add(row)

    def encode_images[Record](
        self,
        encode_boxes: Callable[[Ints], list[Record]],
        encode_shape: Callable[[Shape, int, int | None], Record],
    ) -> Iterator[list[Record]]:
        """Yield the records of each image's shapes.

        Args:
            encode_boxes: Encodes the objects at (K,) rows, for images that have only plain boxes:
                nothing but a class, corners, a score and flags.
            encode_shape: Encodes a shape of any other image, given the image's row and the
                object's row or None.
        """
        objects, image_count = self._dataset.objects, len(self._dataset.images)
        order = np.argsort(objects.image, stable=True)
        offsets = compute_offsets(np.bincount(objects.image, minlength=image_count)).tolist()
        is_plain = np.bincount(objects.image[~self._find_plain_boxes()], minlength=image_count) == 0
        is_plain[list(self.other_shapes)] = False
        for image_rows in batched(range(image_count), _IMAGES_PER_BATCH, strict=False):
            rows = order[offsets[image_rows[0]] : offsets[image_rows[-1] + 1]]
            records, stop = encode_boxes(rows[is_plain[objects.image[rows]]]), 0
            for image_row in image_rows:
                if is_plain[image_row]:
                    start, stop = stop, stop + offsets[image_row + 1] - offsets[image_row]
                    yield records[start:stop]
                else:
                    object_rows = order[offsets[image_row] : offsets[image_row + 1]].tolist()
                    shapes = self._iterate_shapes(image_row, object_rows)
                    yield [encode_shape(shape, image_row, row) for row, shape in shapes]

    def list_problems(self) -> list[Problem]:
        """Return the changes, once `encode_images` is exhausted."""
        dataset, categories = self._dataset, self._dataset.categories
        problems = [
            problem
            for table, rows_by_template, locate in (
                (dataset.objects, self._object_rows, dataset.locate_object),
                (dataset.images, self._image_rows, dataset.locate_image),
            )
            for template, rows in rows_by_template.items()
            for problem in template.report_rows(table, np.array(sorted(rows)), locate)
        ]
        return problems + catalogue.CLASS_IS_IGNORED_LABEL.report_rows(
            categories,
            np.isin(categories.name, list(self._dialect.ignored_labels)),
            lambda row: Location(dataset.source, detail=categories.name[row]),
        )

    def _has_format_extra(self, table: Any) -> Bools:
        if table.extra is None:
            return np.zeros(len(table), bool)
        key = self._dialect.extra_key
        return np.array([bool(extra) and key in extra for extra in table.extra.tolist()], bool)

    def _find_plain_boxes(self) -> Bools:
        objects = self._dataset.objects
        is_plain: Bools = (objects.box[:, 2:] >= 0).all(axis=1) & ~self._has_format_extra(objects)
        is_plain &= (self._dataset.categories.name != "")[objects.category]
        if objects.mask is not None:
            is_plain &= objects.mask.kind == NO_MASK
        if objects.keypoints is not None:
            is_plain &= objects.keypoints.lengths == 0
        if objects.attributes is not None:
            is_plain &= objects.attributes.entries.lengths == 0
        return is_plain

    def _load_stored[T](self, value: object, value_type: type[T], image_row: int) -> T | None:
        try:
            return msgspec.convert(value, value_type) if value else None
        except msgspec.ValidationError:
            self._image_rows[catalogue.INVALID_STORED_SHAPES].add(image_row)
            return None

    def _iterate_shapes(
        self, image_row: int, rows: list[int]
    ) -> Iterator[tuple[int | None, Shape]]:
        """Yield an image's shapes with their object rows, and each other shape at its position."""
        images = self._dataset.images
        size = images.width.item(image_row), images.height.item(image_row)
        other_shapes = sorted(self.other_shapes[image_row], key=lambda shape: shape.position or 0)
        objects = {row: self._convert_object(row, image_row, size) for row in rows}
        self._assign_groups(objects, other_shapes)
        other_shapes.reverse()
        shape_count = 0
        for row, (parts, points) in objects.items():
            for shape in (*parts, *points):
                while other_shapes and (other_shapes[-1].position or 0) <= shape_count:
                    shape_count += 1
                    yield None, other_shapes.pop()
                shape_count += 1
                yield row, shape
        yield from ((None, shape) for shape in reversed(other_shapes))

    def _assign_groups(
        self, objects: dict[int, tuple[list[Shape], list[Shape]]], other_shapes: list[Shape]
    ) -> None:
        """Set `group_id` so that each object's shapes are read back as that object alone."""
        group_sizes = Counter(parts[0].get_group_id() for parts, _ in objects.values())
        used_ids = {*group_sizes, *(shape.get_group_id() for shape in other_shapes)}
        new_ids = (number for number in count(1) if str(number) not in used_ids)
        object_keys = set()
        for row, (parts, points) in objects.items():
            group_id, key = parts[0].get_group_id(), self._dialect.get_object_key(parts[0])
            if group_id is None:
                needs_new_id = len(parts) > 1 or bool(points)
            else:
                needs_new_id = key in object_keys or (bool(points) and group_sizes[group_id] > 1)
            if needs_new_id and group_id is not None:
                self._object_rows[catalogue.GROUP_RENUMBERED].add(row)
            elif key is not None:
                object_keys.add(key)
            if needs_new_id or points:
                new_id = next(new_ids) if needs_new_id else parts[0].fields["group_id"]
                for shape in (*parts, *points):
                    shape.fields = {**shape.fields, "group_id": new_id}

    def _convert_object(
        self, row: int, image_row: int, size: tuple[int, int]
    ) -> tuple[list[Shape], list[Shape]]:
        """Return the shapes of an object's box or mask, and those of its keypoints."""
        objects, dialect = self._dataset.objects, self._dialect
        fields = get_format_extra(objects.extra, row, dialect.extra_key)
        originals = self._load_stored(fields.pop(ORIGINAL_SHAPES, None), list[Shape], image_row)
        details = self._load_stored(fields.pop(KEYPOINT_SHAPES, None), dict[str, Shape], image_row)
        score = math.nan if objects.score is None else objects.score.item(row)
        base_shape = Shape(
            {},
            self._dataset.categories.name[objects.category[row]],
            fields,
            (None if objects.attributes is None else objects.attributes[row]) or {},
            None if math.isnan(score) else score,
            -1 if objects.occluded is None else objects.occluded.item(row),
            -1 if objects.difficult is None else objects.difficult.item(row),
        )
        if not base_shape.label:
            self._object_rows[catalogue.UNNAMED_CLASS].add(row)
        keypoints = [] if objects.keypoints is None else objects.keypoints[row].tolist()
        points = []
        if dialect.points is not None and any(keypoints):
            points, keypoints = self._convert_keypoints(row, keypoints, details or {}), []
        outline = Outline(
            self.corners[row].tolist(),
            None if objects.mask is None else objects.mask.get_segmentation(row),
            keypoints if any(keypoints) else None,
        )
        if originals:
            original = self._parse_originals(originals, size)
            has_same_mask = original is not None and _is_same_mask(original.mask, outline.mask)
            has_same_box = original is not None and _is_close(original.corners, outline.corners)
            if original and has_same_box and has_same_mask:
                if _is_close(original.keypoints, outline.keypoints):
                    # An original has a label only if its details differ from the object's.
                    return [
                        replace(shape, label=base_shape.label)
                        if shape.label
                        else replace(base_shape, geometry=shape.geometry)
                        for shape in originals
                    ], points
            elif has_same_mask and outline.mask:  # Only the box was edited, so the box is written.
                self._object_rows[catalogue.MASK_DROPPED].add(row)
                outline = outline._replace(mask=None)
            self._object_rows[catalogue.ORIGINAL_SHAPE_DROPPED].add(row)
        if outline.keypoints:
            self._object_rows[catalogue.KEYPOINTS_DROPPED].add(row)
        geometries = self._make_geometries(row, outline, size)
        return [replace(base_shape, geometry=geometry) for geometry in geometries], points

    def _convert_keypoints(
        self, row: int, keypoints: list[float], details: dict[str, Shape]
    ) -> list[Shape]:
        codec, categories = self._dialect.points, self._dataset.categories
        assert codec is not None
        class_index = self._dataset.objects.category.item(row)
        names = (None if categories.keypoints is None else categories.keypoints[class_index]) or ()
        if len(keypoints) != 3 * len(names) or not are_distinct_labels(names):
            self._object_rows[catalogue.UNNAMED_KEYPOINTS_DROPPED].add(row)
            return []
        shapes = []
        for name, (x, y, visibility) in zip(names, batched(keypoints, 3, strict=True), strict=True):
            is_labelled = visibility > 0 and math.isfinite(x + y)
            if visibility not in (1, 2) if is_labelled else x or y or visibility:
                self._object_rows[catalogue.KEYPOINT_CHANGED].add(row)
            if is_labelled:
                geometry, difficult = codec.make_point((x, y)), 1 if visibility == 1 else -1
                shape = details.get(name) or Shape({})
                shapes.append(replace(shape, geometry=geometry, label=name, difficult=difficult))
        return shapes

    def _parse_originals(self, shapes: list[Shape], size: tuple[int, int]) -> Outline | None:
        with suppress(ShapeError):
            outlines = [self._dialect.parse_outline(shape.geometry, size) for shape in shapes]
            if None not in outlines:
                return merge_outlines(list(filter(None, outlines)))
        return None

    def _make_geometries(self, row: int, outline: Outline, size: tuple[int, int]) -> list[Geometry]:
        """Return the geometries of the mask if it is valid, or else that of the box."""
        dialect, mask, corners = self._dialect, outline.mask, outline.corners
        geometries: list[Geometry] = []
        if isinstance(mask, list):
            if polygons := [points for points in mask if len(points) >= 6 and len(points) % 2 == 0]:
                geometries = list(map(dialect.make_polygon, polygons))
                corners = compute_bounds([value for points in polygons for value in points])
        elif mask is not None and mask["size"] == [size[1], size[0]]:
            try:
                counts = compute_run_lengths(Masks.from_segmentations([mask]), 0, size[1], size[0])
                if cropped := crop_bitmap(counts, size[1]):
                    bitmap, left, top = cropped
                    geometries = [dialect.make_bitmap(bitmap, left, top)]
                    corners = [left, top, left + bitmap.shape[1], top + bitmap.shape[0]]
            except ShapeError as error:  # Raised only for an oversized mask.
                raise catalogue.MASK_TOO_LARGE_TO_WRITE.make_error(
                    self._dataset.locate_object(row, error.detail), **error.parameters
                ) from None
            except ValueError:
                pass  # The run lengths are invalid, which is listed as mask-dropped.
        if mask and len(geometries) < (len(mask) if isinstance(mask, list) else 1):
            self._object_rows[catalogue.MASK_DROPPED].add(row)
        if not geometries:
            geometries = [dialect.make_box(corners)]
            if corners[2] < corners[0] or corners[3] < corners[1]:
                corners = (dialect.parse_outline(geometries[0], size) or outline).corners
        if corners is not outline.corners and not _is_close(corners, outline.corners):
            self._object_rows[catalogue.BOX_CHANGED].add(row)
        return geometries


def are_distinct_labels(names: Sequence[object]) -> bool:
    """Return whether `names` are distinct, printable, non-empty and without outer whitespace."""
    labels = {name for name in names if isinstance(name, str) and name.isprintable()}
    return len(labels) == len(names) and all(name == name.strip() != "" for name in labels)


def _is_close(first: Sequence[float] | None, second: Sequence[float] | None) -> bool:
    first, second = first or (), second or ()
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(abs(a - b) < 1e-7 for a, b in pairs)


def _is_same_mask(first: Segmentation, second: Segmentation) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_is_close, first, second, strict=True))
    return first == second
