"""The files and columns of a Parquet dataset, which follow from the schema's fields."""

from dataclasses import MISSING, fields
from typing import Any, NamedTuple, get_args

import msgspec

from datasets_toolkit.schema import Captions, Categories, Images, Labels, Objects
from datasets_toolkit.schema.columns import Table

FORMAT_VERSION = 1
"""Increment it for any change that an earlier release would misread."""

MANIFEST = "dataset"
TABLES: dict[str, type[Table]] = {
    "images": Images,
    "categories": Categories,
    "objects": Objects,
    "captions": Captions,
    "labels": Labels,
}
PRIMARY_KEYS = {"images": "image", "categories": "category"}
"""The column that identifies a table's rows. A foreign key in another table has the same name."""
DENORMALISED_COLUMNS = {"image": ("file_name", "file_name"), "category": ("name", "category_name")}
"""For each foreign key, a column of its table and the name of its copy, which saves a join."""
COMPONENT_COLUMNS = {"box": ("x", "y", "w", "h"), "mask_size": ("mask_height", "mask_width")}
"""The columns that store each two-dimensional array."""


class Manifest(msgspec.Struct):
    """The only row of `dataset.parquet`.

    Attributes:
        format_version: `FORMAT_VERSION` of the release that wrote it.
        protocol: As in `Dataset`.
        declares_classes: As in `Dataset`.
        splits: The split names in order, including those of empty splits.
        metadata: `Dataset.metadata` as JSON text.
        tables: The keys of `TABLES` that have a file.
        json_columns: The columns whose values are JSON text, named like `objects.extra`.
    """

    format_version: int
    protocol: str
    declares_classes: bool
    splits: list[str]
    metadata: str
    tables: list[str]
    json_columns: list[str]


class ColumnSpec(NamedTuple):
    """A column's type alias in the schema, such as "Floats", and whether every table has it."""

    type_name: str
    is_required: bool


def get_stored_columns(table_type: Any) -> dict[str, ColumnSpec]:
    """Return a table's columns, except the local paths and positions that it was read from."""
    return {
        field.name: ColumnSpec(_get_type_name(field.type), field.default is MISSING)
        for field in fields(table_type)
        if field.name != "picture" and not field.name.startswith("source_")
    }


def _get_type_name(annotation: Any) -> str:
    """Return `"Floats"` for both `Floats` and `Floats | None`."""
    return str((get_args(annotation) or [annotation])[0].__name__)
