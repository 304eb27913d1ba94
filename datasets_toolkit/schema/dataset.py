"""The `Dataset` class: tables, splits and provenance."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from datasets_toolkit.geometry.arrays import Rows, Selection
from datasets_toolkit.schema.problems import Location, Problem
from datasets_toolkit.schema.splits import get_path_role, resolve_split
from datasets_toolkit.schema.tables import Captions, Categories, Images, Labels, Objects

SPLIT_METADATA = "split_metadata"
"""The key in `metadata` of per-split metadata, if the splits' source files differ in theirs."""
PIXEL_CONVENTION_KEY = "pixel_convention"
"""The key, among a format's fields in `images.extra`, of the convention that was read. No loss."""


class SearchPath(NamedTuple):
    """An absolute directory in which a reader looked for files with these lower-case suffixes."""

    directory: str
    suffixes: frozenset[str]
    recursive: bool


type InputPath = str | SearchPath
"""The absolute path of a file or directory of a source, or a directory that was searched."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """An immutable object-detection dataset, as `load` returns it.

    Tables refer to each other by row index. To edit a dataset, use `dataclasses.replace` with a
    table's `take` or `with_columns`. Every function validates the dataset that it is passed.

    Attributes:
        images: One row per image.
        categories: One row per class.
        objects: One row per annotated object.
        captions: One row per image caption, or None.
        labels: One row per verified image-level label, or None.
        splits: For each split name, (K,) int32 row indices into `images`. Splits may overlap, and
            need not cover every image.
        metadata: JSON values about the whole dataset, structured like a row's `extra`.
        declares_classes: Whether the source declares an ordered class list, to which the class
            indices of detections may refer.
        protocol: The name of the default evaluation protocol.
        format: The name of the format that was read, if any.
        layout: The variant of that format's directory layout, such as "roboflow", or None for the
            standard one. An edit that is written in the same format keeps it.
        source: The path that was read, if any.
        input_paths: Every path that belongs to the source, read or not. No output may change them.
        problems: The warnings and notices from loading or editing.

    Examples:
        >>> dataset = dtk.load("fixtures/example/instances.json")
        >>> dataset
        <Dataset: 12 images, 36 objects, 3 categories>
        >>> objects = dataset.objects
        >>> dataset.images.file_name[objects.image[0]], dataset.categories.name[objects.category[0]]
        ('000001.jpg', 'triangle')
        >>> from dataclasses import replace
        >>> replace(dataset, objects=objects.take(np.arange(5)))
        <Dataset: 12 images, 5 objects, 3 categories>
    """

    images: Images
    categories: Categories
    objects: Objects
    captions: Captions | None = None
    labels: Labels | None = None
    splits: Mapping[str, Rows] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    declares_classes: bool = False
    protocol: str = "coco"
    format: str | None = None
    layout: str | None = None
    source: str | None = None
    input_paths: frozenset[InputPath] = frozenset()
    problems: tuple[Problem, ...] = ()

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self.images):,} images, {len(self.objects):,} objects, "
            f"{len(self.categories):,} categories>"
        )

    def take_images(self, rows: Selection) -> Self:
        """Select images with their objects, captions, labels and split memberships.

        Args:
            rows: (K,) distinct integer indices into `images`, or a boolean mask over `images`.

        Returns:
            A dataset with those images, in the order of `rows`. Empty splits are removed.

        Raises:
            IndexError: If an index is out of range, or a mask has another length than `images`.

        Examples:
            >>> dataset = dtk.load("fixtures/example/instances.json")
            >>> dataset.take_images(np.array([1, 0])).images.file_name.tolist()
            ['000002.jpg', '000001.jpg']
        """
        index_map = _build_index_map(len(self.images), rows)
        captions, labels = self.captions, self.labels
        remapped_splits = {name: index_map[indices] for name, indices in self.splits.items()}
        return replace(
            self,
            images=self.images.take(rows),
            objects=_remap_indices(self.objects, "image", index_map),
            captions=None if captions is None else _remap_indices(captions, "image", index_map),
            labels=None if labels is None else _remap_indices(labels, "image", index_map),
            splits={
                name: indices[indices >= 0]
                for name, indices in remapped_splits.items()
                if (indices >= 0).any()
            },
        )

    def with_categories(self, categories: Categories, index_map: Rows) -> Self:
        """Replace the category table, and update the objects and labels that refer to it.

        Args:
            categories: The new table.
            index_map: (C,) int32 row of `categories` for each of the C current categories. -1
                drops that category's objects and labels.

        Returns:
            The dataset with the new categories.

        Examples:
            >>> dataset = dtk.load("fixtures/example/instances.json")
            >>> circle = dataset.categories.take(np.array([0]))
            >>> dataset.with_categories(circle, np.zeros(3, np.int32))
            <Dataset: 12 images, 36 objects, 1 categories>
        """
        labels = self.labels
        return replace(
            self,
            categories=categories,
            objects=_remap_indices(self.objects, "category", index_map),
            labels=None if labels is None else _remap_indices(labels, "category", index_map),
        )

    def only_split(self, name: str) -> Dataset:
        """Select the images of one split.

        Args:
            name: The split's name, or a role: `val` also finds a split named `valid`.

        Returns:
            The dataset with only that split, under the name that it has in `splits`.

        Raises:
            UsageError: No split matches `name` (`unknown-split`), or several do
                (`ambiguous-split`).

        Examples:
            >>> from dataclasses import replace
            >>> dataset = dtk.load("fixtures/example/instances.json")
            >>> splits = {"train": np.arange(9), "valid": np.arange(9, 12)}
            >>> validation_set = replace(dataset, splits=splits).only_split("val")
            >>> list(validation_set.splits), len(validation_set.images)
            (['valid'], 3)
        """
        name = resolve_split(name, self.splits, self.source)
        rows = np.unique(self.splits[name])
        return replace(self, splits={name: self.splits[name]}).take_images(rows)

    def with_path_split(self) -> Dataset:
        """Return the dataset with all images in the split that its source's path names.

        A dataset that has splits, or whose path has no role, is returned unchanged.
        """
        role = None if self.splits else get_path_role(self.source)
        if role is None:
            return self
        return replace(self, splits={role: np.arange(len(self.images), dtype=np.int32)})

    def locate_image(self, row: int, detail: str = "") -> Location:
        """Return the location of row `row` of `images`, with `detail` after the image's name."""
        file = _get_optional_cell(self.images.source_file, row) or self.source
        record = _get_optional_cell(self.images.source_record, row)
        description = ": ".join(filter(None, (self.images.get_display_name(row), detail)))
        return Location(file, None, record, description)

    def locate_object(self, row: int, detail: str = "") -> Location:
        """Return the location of row `row` of `objects`, with `detail` after class and image."""
        image_index = self.objects.image[row]
        class_name = self.categories.name[self.objects.category[row]]
        description = f"{class_name} in {self.images.get_display_name(image_index)}"
        file = _get_optional_cell(self.images.source_file, image_index) or self.source
        return locate_row(
            self.objects, row, file, f"{description}: {detail}" if detail else description
        )


def locate_row(objects: Objects, row: int, file: str | None, detail: str = "") -> Location:
    """Return the location from which an object was read.

    Args:
        objects: The table.
        row: The object's row index.
        file: The path to report if the row has no `source_file`.
        detail: The location's `detail`.

    Returns:
        The location. Its record is `row + 1` if the table has no line or record numbers.
    """
    line = _get_optional_cell(objects.source_line, row)
    record = _get_optional_cell(objects.source_record, row)
    if objects.source_line is None and objects.source_record is None:
        record = int(row) + 1
    return Location(_get_optional_cell(objects.source_file, row) or file, line, record, detail)


def _get_optional_cell(column: Any, row: int) -> Any:
    """Return `column[row]` as a Python value, or None if the column or the value is missing."""
    value = None if column is None else column.item(row)
    return None if value == -1 else value


def _build_index_map(row_count: int, rows: Selection) -> Rows:
    """Return each row's index after `take(rows)`, or -1 if it is not selected."""
    selected_rows = np.arange(row_count)[rows]
    index_map = np.full(row_count, -1, np.int32)
    index_map[selected_rows] = np.arange(len(selected_rows))
    return index_map


def _remap_indices[T: (Objects, Captions, Labels)](
    table: T, column_name: str, index_map: Rows
) -> T:
    """Apply `index_map` to an index column, and drop the rows that it maps to -1."""
    indices = index_map[getattr(table, column_name)]
    table = table.with_columns(**{column_name: indices})
    return table if (indices >= 0).all() else table.take(indices >= 0)
