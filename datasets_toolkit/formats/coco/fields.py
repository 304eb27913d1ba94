"""The known keys of COCO records: the type of each, and how its values become a column."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
from msgspec import Meta

from datasets_toolkit.formats.coco import column_kernels as kernels
from datasets_toolkit.formats.coco.segmentation_kernels import scan_segmentations
from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.geometry.mask_packing_kernels import flatten_rings
from datasets_toolkit.io.json_kernels import RecordParser
from datasets_toolkit.schema import Masks, Ragged, make_object_column

Id = int | str
_MAX_SIZE = 2**31 - 1
_Size = Annotated[int, Meta(ge=0, le=_MAX_SIZE)]


class _Rle(TypedDict):
    size: tuple[_Size, _Size]
    counts: str | list[_Size]


class Field(NamedTuple):
    """One key of a record.

    Attributes:
        type: What msgspec validates and coerces each Python value to. An absent value is None.
        from_values: Returns the column of such values. It raises `ValueError` for an invalid one,
            and `ArithmeticError` for a number that is not finite.
        from_parser: Returns the same column without making Python values, or None if any value
            is unusual, which leaves it to `from_values`.
        optional_field: The key is read only if this is requested.
    """

    type: Any
    from_values: Callable[[list[Any]], Any] = make_object_column
    from_parser: Callable[[RecordParser, Rows], Any] = lambda parser, positions: None
    optional_field: str | None = None


class Section(NamedTuple):
    """One of a file's long arrays.

    Attributes:
        name: Its top-level key.
        required_key: The key that every record must have.
        fields: Its known keys.
        encoded_keys: The keys whose columns are dictionary-encoded.
    """

    name: str
    required_key: str
    fields: Mapping[str, Field]
    encoded_keys: tuple[str, ...] = ()


def _convert_ids(values: list[Any]) -> Any:
    """Return int64 ids if all fit, else the Python values."""
    if set(map(type, values)) <= {int}:
        with suppress(OverflowError):
            return np.array(values, np.int64)
    return make_object_column(values)


def _read_ids(parser: RecordParser, positions: Rows) -> Any:
    return parser.read_integers(positions, accepts_null=False)


def _convert_flags(values: list[Any]) -> Any:
    return np.sign(kernels.convert_integers(values)).astype(np.int8)


def _read_flags(parser: RecordParser, positions: Rows) -> Any:
    integers = parser.read_integers(positions, -1, 1, accepts_bool=True)
    return None if integers is None else integers.astype(np.int8)


def _require_finite(numbers: Any) -> None:
    if not np.isfinite(numbers).all():
        raise ArithmeticError("in a list of points")


def _convert_keypoints(values: list[Any]) -> Ragged:
    keypoints = Ragged(*flatten_rings([value or () for value in values]))
    _require_finite(keypoints.items)
    if (keypoints.lengths % 3).any():
        raise ValueError("expected x, y and visibility for each point")
    return keypoints


def _read_keypoints(parser: RecordParser, positions: Rows) -> Ragged | None:
    lists = parser.read_number_lists(positions)
    return None if lists is None or (lists[1] % 3).any() else Ragged(*lists)


def _convert_masks(values: list[Any], keeps_vertices: bool = True) -> Masks:
    masks = Masks.from_segmentations(values)
    _require_finite(masks.polygons.items.items)
    return masks if keeps_vertices else remove_vertices(masks)


def remove_vertices(masks: Masks) -> Masks:
    """Return masks whose polygons have their lengths, but no coordinates."""
    rings = masks.polygons.items
    empty_rings = Ragged(np.empty((len(rings.items), 0)), rings.offsets)
    return masks.with_columns(polygons=Ragged(empty_rings, masks.polygons.offsets))


def _read_masks(parser: RecordParser, positions: Rows, keeps_vertices: bool = True) -> Masks | None:
    if (scan := scan_segmentations(parser, positions)) is None:
        return None
    encodings, sizes, count_positions = scan
    ring_positions, ring_offsets = parser.list_items(positions)
    if (rings := parser.read_number_lists(ring_positions, keeps_vertices)) is None:
        return None
    run_positions, run_offsets = parser.list_items(count_positions)
    return Masks(
        encodings,
        Ragged(Ragged(*rings), ring_offsets),
        Ragged(parser.read_integers(run_positions), run_offsets),
        Ragged(*parser.join_strings(count_positions)),
        sizes,
    )


_ID = Field(Id | None, _convert_ids, _read_ids)
_REQUIRED_ID = _ID._replace(type=Id)
_FLOAT = Field(float | None, kernels.convert_floats, RecordParser.read_floats)
_FLAG = Field(int | bool | None, _convert_flags, _read_flags)
_TEXT = Field(str | None)
_BOX = Field(
    tuple[float, ...] | None,
    kernels.convert_boxes,
    lambda parser, positions: parser.read_vectors(positions, 4),
)
_SIZE = Field(
    _Size | None,
    kernels.convert_integers,
    lambda parser, positions: parser.read_integers(positions, 0, _MAX_SIZE),
)
_MASKS = Field(list[list[float]] | _Rle | None, _convert_masks, _read_masks, "masks")
MASK_SIZES = _MASKS._replace(
    from_values=lambda values: _convert_masks(values, keeps_vertices=False),
    from_parser=lambda parser, positions: _read_masks(parser, positions, keeps_vertices=False),
)
"""Masks whose polygons have their lengths, but no coordinates."""

_DETECTION_FIELDS = {
    "image_id": _REQUIRED_ID,
    "category_id": _ID,
    "bbox": _BOX,
    "bbox_unclipped": _BOX,
    "score": _FLOAT,
    "segmentation": _MASKS,
    "keypoints": Field(list[float] | None, _convert_keypoints, _read_keypoints, "keypoints"),
}

RESULTS = Section(
    "annotations",
    "image_id",
    {**_DETECTION_FIELDS, "file_name": _TEXT, "truth_category": _TEXT},
    ("image_id", "category_id", "file_name", "truth_category"),
)
ANNOTATIONS = Section(
    "annotations",
    "image_id",
    {
        **_DETECTION_FIELDS,
        "id": _ID,
        "area": _FLOAT,
        "iscrowd": _FLAG,
        "difficult": _FLAG,
        "group_of": _FLAG,
        "ignore": _FLAG,
        "num_keypoints": _SIZE._replace(optional_field="keypoints"),
        "caption": _TEXT,
        # Other tools store fractions and strings under these two.
        "truncated": Field(Any),
        "occluded": Field(Any),
        "attributes": Field(Any),  # CVAT's include the rotation of `bbox`.
    },
    ("image_id", "category_id"),
)
IMAGES = Section(
    "images",
    "id",
    {
        "id": _REQUIRED_ID,
        "file_name": _TEXT,
        "width": _SIZE,
        "height": _SIZE,
        "coco_url": Field(Any),
        "annotation_name": _TEXT,
        "neg_category_ids": Field(list[Id] | None),
        "not_exhaustive_category_ids": Field(list[Id] | None),
        "verified_labels": Field(list[tuple[Id, Annotated[int, Meta(ge=0, le=2)], Any]] | None),
    },
)
