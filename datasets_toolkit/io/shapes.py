"""The shapes that annotation tools store, and what differs between the tools."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.io.outlines import Outline

Geometry = dict[str, Any]
"""A shape's type and coordinates, under its format's own keys."""

ORIGINAL_SHAPES = "original_shape"
"""The key, in an object's format `extra`, of the shapes that its box and mask approximate."""
KEYPOINT_SHAPES = "keypoint_shapes"
"""The key, in an object's format `extra`, of each point shape's details by keypoint name."""
OTHER_SHAPES = "other_shapes"
"""The key, in an image's format `extra`, of non-objects such as lines, points and tags."""


class Shape(msgspec.Struct, omit_defaults=True):
    """One shape. Its field names are JSON keys in `extra`.

    Attributes:
        geometry: The type and coordinates.
        label: The class name, or "".
        fields: The fields that the schema does not define, such as `group_id`.
        attributes: The user-defined attributes.
        score: The confidence, or None.
        occluded: 1, 0, or -1 if it is missing.
        difficult: Likewise.
        position: For one of `OTHER_SHAPES`, its 0-based index among the image's shapes.
        is_ignored: Whether `label` marks a region to ignore, and so is not a class.
        image_attribute_names: For a tag, its attributes whose values are in `images.attributes`.
    """

    geometry: Geometry
    label: str = ""
    fields: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    score: float | None = None
    occluded: int = -1
    difficult: int = -1
    position: int | None = None
    is_ignored: bool = False
    image_attribute_names: list[str] = []

    def get_details(self) -> tuple[object, ...]:
        """Return the values that an object has only once, however many shapes it consists of."""
        return self.fields, self.attributes, self.score, self.occluded, self.difficult

    def get_group_id(self) -> str | None:
        """Return the field `group_id` as text, or None."""
        group_id = self.fields.get("group_id")
        return None if group_id is None else str(group_id)


class PointCodec(NamedTuple):
    """For a format whose keypoints are labelled point shapes with their object's `group_id`.

    Attributes:
        parse_point: Returns `x, y` of a single point, and None for any other geometry.
        make_point: Its inverse.
    """

    parse_point: Callable[[Geometry], list[float] | None]
    make_point: Callable[[Sequence[float]], Geometry]


class ShapeDialect(NamedTuple):
    """How one format stores geometry.

    Attributes:
        extra_key: The key of the format's fields in `extra`.
        parse_outline: Takes a geometry and the image's width and height. Returns None for a shape
            that encloses no area, and raises `ShapeError` for an invalid one.
        get_type: Returns a geometry's type name.
        multipart_types: The types that form one object if they share a label and a `group_id`.
        make_box: Takes `xmin, ymin, xmax, ymax`.
        make_polygon: Takes a point list.
        make_bitmap: Takes the result of `crop_bitmap`.
        points: How keypoints are stored, if they are point shapes.
        ignored_labels: The labels that mark regions to ignore.
    """

    extra_key: str
    parse_outline: Callable[[Geometry, tuple[int, int]], Outline | None]
    get_type: Callable[[Geometry], str]
    multipart_types: frozenset[str]
    make_box: Callable[[Sequence[float]], Geometry]
    make_polygon: Callable[[Sequence[float]], Geometry]
    make_bitmap: Callable[[Bools, int, int], Geometry]
    points: PointCodec | None = None
    ignored_labels: frozenset[str] = frozenset()

    def get_object_key(self, shape: Shape) -> tuple[str, str] | None:
        """Return what the parts of one object have in common, or None for an ungrouped shape."""
        group_id = shape.get_group_id()
        if group_id is None or self.get_type(shape.geometry) not in self.multipart_types:
            return None
        return shape.label, group_id
