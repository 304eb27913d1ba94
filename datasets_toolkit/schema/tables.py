"""The tables of a dataset. Tables refer to each other by row index; source ids are only columns.

Every table has the column `extra`: per row, a dict of JSON values for the fields that the schema
does not define. COCO's unknown keys are at its top level, and another format's are nested under
that format's key.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Flags, Floats, Ids, Ints, Rows, Values
from datasets_toolkit.schema.attributes import Attributes
from datasets_toolkit.schema.columns import Ragged, Table, make_object_column, make_read_only
from datasets_toolkit.schema.masks import Masks
from datasets_toolkit.schema.names import strip_image_extension

Flag = Literal["crowd", "difficult", "truncated", "occluded", "group_of"]
FLAGS: tuple[Flag, ...] = ("crowd", "difficult", "truncated", "occluded", "group_of")

ABSENT, PRESENT, NOT_EXHAUSTIVE = range(3)
"""The values of `Labels.status`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Images(Table):
    """A table of N images. An optional column is None if the source has no such field.

    Attributes:
        file_name: (N,) object (str). The image file's relative path with forward slashes, or "" if
            the source has none.
        width: (N,) int64 width in pixels, or 0 if unknown.
        height: (N,) int64 height in pixels, or 0 if unknown.
        id: Optional (N,) int64 or object. The source's image ids.
        name: Optional (N,) object (str). The name in label files and image lists, where that is
            not `file_name` without its extension.
        normalised: Optional (N,) bool. True where the size is unknown, so that the coordinates of
            the image's objects are still normalised (fractions of its width and height).
        picture: Optional (N,) object (str). The image file's local path, where it was found.
        attributes: Optional `Attributes` of N rows: user-defined fields, as typed columns.
        extra: Optional (N,) object (dict). Source fields that the schema does not define.
        source_file: Optional (N,) object (str). The annotation file that declares the image.
        source_record: Optional (N,) int32. The 1-based record number in that file, or -1.

    Examples:
        >>> images = dtk.load("fixtures/example/instances.json").images
        >>> images.file_name[0], int(images.width[0]), int(images.height[0])
        ('000001.jpg', 256, 192)
    """

    file_name: Values
    width: Ints
    height: Ints
    id: Ids | None = None
    name: Values | None = None
    normalised: Bools | None = None
    picture: Values | None = None
    attributes: Attributes | None = None
    extra: Values | None = None
    source_file: Values | None = None
    source_record: Rows | None = None

    @staticmethod
    def from_file_names(file_name: Values, **columns: Any) -> Images:
        """Build a table of images of unknown size from `file_name` and any optional `columns`."""
        zeros = np.zeros(len(file_name), np.int64)
        return Images(file_name=file_name, width=zeros, height=zeros, **columns)

    @cached_property
    def names(self) -> Values:
        """(N,) object (str). Each image's `name`, or else its `file_name` without the extension.

        Examples:
            >>> dtk.load("fixtures/example/instances.json").images.names[:2].tolist()
            ['000001', '000002']
        """
        if self.name is not None and np.all(self.name):
            return self.name
        declared_names = [None] * len(self) if self.name is None else self.name.tolist()
        names = make_object_column(
            strip_image_extension(file_name) if name is None else name
            for name, file_name in zip(declared_names, self.file_name.tolist(), strict=True)
        )
        return make_read_only(names)

    @property
    def has_image_file(self) -> Bools:
        """(N,) bool. True where `picture` has a path."""
        return np.zeros(len(self), bool) if self.picture is None else self.picture.astype(bool)

    @property
    def is_normalised(self) -> Bools:
        """(N,) bool. The column `normalised`, or all False if it is None."""
        return np.zeros(len(self), bool) if self.normalised is None else self.normalised

    def get_display_name(self, row: int) -> str:
        """Return an image's name for messages: `name`, `file_name`, `id` or 1-based row number."""
        name = (None if self.name is None else self.name[row]) or self.file_name[row]
        return str(name or f"image {row + 1 if self.id is None else self.id[row]}")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Categories(Table):
    """A table of C classes. An optional column is None if the source has no such field.

    Attributes:
        name: (C,) object (str). The class names.
        id: Optional (C,) int64 or object. The source's category ids.
        supercategory: Optional (C,) object (str). COCO's `supercategory`.
        code: Optional (C,) object (str). The identifier that annotation files use: an ImageNet
            wnid, or an Open Images label such as /m/01.
        parents: Optional (C,) object (list of str). The names of the direct ancestors in a class
            hierarchy.
        frequency: Optional (C,) object (str). LVIS's "r" (rare), "c" (common) or "f" (frequent).
        keypoints: Optional (C,) object (list of str). The keypoint names.
        skeleton: Optional (C,) object (list of pairs). The limbs, as 1-based keypoint numbers.
        extra: Optional (C,) object (dict). Source fields that the schema does not define.

    Examples:
        >>> categories = dtk.load("fixtures/example/instances.json").categories
        >>> categories.name.tolist(), categories.id.tolist()
        (['circle', 'square', 'triangle'], [1, 2, 3])
    """

    name: Values
    id: Ids | None = None
    supercategory: Values | None = None
    code: Values | None = None
    parents: Values | None = None
    frequency: Values | None = None
    keypoints: Values | None = None
    skeleton: Values | None = None
    extra: Values | None = None

    @property
    def labels(self) -> list[str]:
        """Each class's identifier in annotation files: its `code`, or else its `name`."""
        codes = self.name if self.code is None else self.code
        return [code or name for code, name in zip(codes, self.name, strict=True)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Objects(Table):
    """A table of N annotated objects. An optional column is None if the source has no such field.

    Coordinates are continuous, 0-based pixels with the origin at the top left. They are normalised
    instead on an image whose `normalised` is set. A flag is 1 (true), 0 (false) or -1 (missing).

    Attributes:
        image: (N,) int32 row indices into the images table.
        category: (N,) int32 row indices into the categories table.
        box: (N, 4) float64 `x, y, w, h`.
        score: Optional (N,) float64 confidence scores, or NaN.
        id: Optional (N,) int64 or object. The source's annotation ids.
        area: Optional (N,) float64. The area that the source declares in square pixels, or NaN.
        crowd: Optional (N,) int8 flag. COCO's `iscrowd`.
        difficult: Optional (N,) int8 flag. VOC's `difficult`.
        truncated: Optional (N,) int8 flag. The object extends beyond its box or the image.
        occluded: Optional (N,) int8 flag. The object is partly hidden.
        group_of: Optional (N,) int8 flag. Open Images' `IsGroupOf`.
        ignore: Optional (N,) int8 flag. COCO's `ignore`, which only the LVIS protocol uses.
        mask: Optional `Masks` of N rows: polygons or RLE.
        keypoints: Optional `Ragged` of N rows, each (3K,) float64 `x, y, visibility, ...`.
        num_keypoints: Optional (N,) int32. The declared number of labelled keypoints, or -1.
        pose: Optional (N,) object (str). VOC's `pose`.
        parts: Optional (N,) object (list). VOC's parts, each `{"name": str, "bbox": [x, y, w, h]}`.
        actions: Optional (N,) object (dict). VOC's actions, from name to 0 or 1.
        attributes: Optional `Attributes` of N rows: user-defined fields, as typed columns.
        shifted: Optional (N,) bool. True where x or y is negative only because a file with
            one-based pixels had a coordinate below 1.
        extra: Optional (N,) object (dict). Source fields that the schema does not define.
        source_file: Optional (N,) object (str). The annotation file that declares the object.
        source_line: Optional (N,) int32. The 1-based line number in that file, or -1.
        source_record: Optional (N,) int32. The 1-based record number in that file, or -1.

    Examples:
        VOC's inclusive, one-based corners (39, 102) and (68, 131) become:

        >>> objects = dtk.load("fixtures/example/VOC2007").objects
        >>> objects.box[0].tolist()
        [38.0, 101.0, 30.0, 30.0]
    """

    image: Rows
    category: Rows
    box: Floats
    score: Floats | None = None
    id: Ids | None = None
    area: Floats | None = None
    crowd: Flags | None = None
    difficult: Flags | None = None
    truncated: Flags | None = None
    occluded: Flags | None = None
    group_of: Flags | None = None
    ignore: Flags | None = None
    mask: Masks | None = None
    keypoints: Ragged | None = None
    num_keypoints: Rows | None = None
    pose: Values | None = None
    parts: Values | None = None
    actions: Values | None = None
    attributes: Attributes | None = None
    shifted: Bools | None = None
    extra: Values | None = None
    source_file: Values | None = None
    source_line: Rows | None = None
    source_record: Rows | None = None

    def flag(self, name: Flag | Literal["ignore"]) -> Bools:
        """Return a flag column as a boolean mask.

        Args:
            name: "crowd", "difficult", "truncated", "occluded", "group_of" or "ignore".

        Returns:
            (N,) bool. True where the flag is 1; False where it is 0 or missing.

        Raises:
            AttributeError: If the table has no column called `name`.

        Examples:
            >>> objects = dtk.load("fixtures/example/instances.json").objects.take(np.arange(3))
            >>> objects.with_columns(crowd=np.array([1, 0, -1], np.int8)).flag("crowd").tolist()
            [True, False, False]
        """
        column: Flags | None = getattr(self, name)
        return np.zeros(len(self), bool) if column is None else column > 0

    @property
    def is_region(self) -> Bools:
        """(N,) bool. True for crowd and group-of annotations, which cover several instances."""
        return self.flag("crowd") | self.flag("group_of")

    def with_record_numbers(self) -> Self:
        """Return the table with `source_record` set, unless it has line or record numbers.

        Call this before removing rows, so that problems still report the original record numbers.
        """
        if self.source_line is not None or self.source_record is not None:
            return self
        return self.with_columns(source_record=np.arange(1, len(self) + 1, dtype=np.int32))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Captions(Table):
    """A table of N image captions.

    Attributes:
        image: (N,) int32 row indices into the images table.
        text: (N,) object (str). The captions.
        id: Optional (N,) int64 or object. The source's caption ids.
        extra: Optional (N,) object (dict). Source fields that the schema does not define.

    Examples:
        >>> captions = Captions(image=np.array([0], np.int32), text=np.array(["A cat."], object))
        >>> len(captions), captions.text[0]
        (1, 'A cat.')
    """

    image: Rows
    text: Values
    id: Ids | None = None
    extra: Values | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labels(Table):
    """A table of N verified image-level labels, as in Open Images and LVIS.

    Attributes:
        image: (N,) int32 row indices into the images table.
        category: (N,) int32 row indices into the categories table.
        status: (N,) int8. 0 if the class is absent from the image, 1 if it is present, and 2 if
            it is present but not every instance is annotated.
        extra: Optional (N,) object (dict). Source fields that the schema does not define.

    Examples:
        >>> image, category = np.array([[0, 0], [0, 1]], np.int32)
        >>> labels = Labels(image=image, category=category, status=np.array([0, 1], np.int8))
        >>> labels.category[labels.status == PRESENT].tolist()
        [1]
    """

    image: Rows
    category: Rows
    status: Flags
    extra: Values | None = None
