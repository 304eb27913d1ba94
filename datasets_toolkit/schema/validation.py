"""Validates tables built or edited in Python, and casts their columns to the kernels' dtypes."""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, replace
from types import NoneType
from typing import Any, NoReturn, get_args
from weakref import WeakSet

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Bytes, Flags, Floats, Ids, Ints, Rows, Values
from datasets_toolkit.schema.attributes import Attributes
from datasets_toolkit.schema.columns import Ragged, Table, make_id_column, make_object_column
from datasets_toolkit.schema.dataset import Dataset
from datasets_toolkit.schema.detections import Detections
from datasets_toolkit.schema.masks import NO_MASK, RUN_TEXT, Masks
from datasets_toolkit.schema.problems import DataError, Location
from datasets_toolkit.schema.tables import (
    ABSENT,
    FLAGS,
    NOT_EXHAUSTIVE,
    Captions,
    Categories,
    Images,
    Labels,
    Objects,
)
lazy from datasets_toolkit.schema.catalogue import tables as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

TABLE_TYPES: dict[str, type[Table]] = {
    "images": Images,
    "categories": Categories,
    "objects": Objects,
    "captions": Captions,
    "labels": Labels,
}
"""The class of each table, by its attribute name in `Dataset`."""

_OPTIONAL_TABLES = ("captions", "labels")
_MAX_REPORTED_ROWS = 20
_DTYPES: dict[Any, type] = {
    Floats: np.float64,
    Ints: np.int64,
    Rows: np.int32,
    Flags: np.int8,
    Bytes: np.uint8,
    Bools: np.bool_,
}

# The keys of the following mappings are column names.
_ROW_SHAPES = {"box": (4,), "size": (2,)}
_RAGGED_LAYOUTS = {  # The item dtype, and the nesting depth.
    "keypoints": (np.float64, 1),
    "polygons": (np.float64, 2),
    "counts": (np.int64, 1),
    "text": (np.uint8, 1),
}
_VALUE_RANGES = {  # Inclusive.
    **dict.fromkeys((*FLAGS, "ignore"), (-1, 1)),
    **dict.fromkeys(("width", "height"), (0, np.inf)),
    "status": (ABSENT, NOT_EXHAUSTIVE),
    "kind": (NO_MASK, RUN_TEXT),
}
_CELL_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("file_name", "name", "text", "code", "pose"), (str,)),
    **dict.fromkeys(("extra", "attributes", "actions"), (dict,)),
    **dict.fromkeys(("parents", "keypoints", "skeleton", "parts"), (list, tuple)),
    "id": (int, float, str),
}

_reader_tables: WeakSet[Table] = WeakSet()


def mark_validated(dataset: Dataset) -> None:
    """Exempt the columns of a reader's tables from later validation.

    Args:
        dataset: A reader's result. No caller holds a writable reference to its arrays.
    """
    tables = (getattr(dataset, name) for name in TABLE_TYPES)
    _reader_tables.update(table for table in tables if table is not None)


def validate_dataset(dataset: Dataset) -> Dataset:
    """Validate every table, row index and split, in time linear in the row count.

    Args:
        dataset: A dataset that may have been built or edited in Python.

    Returns:
        `dataset` itself, or a copy whose columns are C-contiguous and have the schema's dtypes.

    Raises:
        DataError: For the first invalid column, naming its table and its rows.
    """
    tables = {
        name: _validate_table(getattr(dataset, name), table_type, name)
        for name, table_type in TABLE_TYPES.items()
        if name not in _OPTIONAL_TABLES or getattr(dataset, name) is not None
    }
    for name, table in tables.items():
        _validate_references(table, name, tables["images"], tables["categories"])
    _require_type(dataset.metadata, Mapping, "metadata")
    splits = _validate_splits(dataset.splits, tables["images"])
    return _replace_changed(dataset, {**tables, "splits": splits})


def validate_detections(detections: Detections) -> Detections:
    """Validate detections as `validate_dataset` does objects, and require every score.

    Args:
        detections: Detections that may have been built or edited in Python.

    Returns:
        `detections` itself, or a copy whose columns have the schema's dtypes.

    Raises:
        DataError: For the first invalid column, naming its rows.
    """
    images = _validate_table(detections.images, Images, "detections.images")
    categories = _validate_table(detections.categories, Categories, "detections.categories")
    detections = _validate_table(detections, Detections, "detections")
    _validate_references(detections, "detections", images, categories)
    return _replace_changed(detections, {"images": images, "categories": categories})


def _validate_table[T: Table](table: Any, table_type: type[T], label: str) -> T:
    """Return `table` with cast columns. `label` is the expression that names it in messages."""
    _require_type(table, table_type, label)
    typed_table: T = table
    if table in _reader_tables:
        return typed_table
    columns = {}
    for field in fields(table_type):
        column, is_required = getattr(table, field.name), field.default is MISSING
        if field.metadata or (column is None and not is_required):
            continue
        column_label = f"{label}.{field.name}"
        columns[field.name] = column = _validate_column(column, field, column_label)
        if isinstance(column, Ragged):
            _validate_ragged_values(table, column, field.name, column_label)
        elif isinstance(column, np.ndarray):
            # NaN marks a missing value in an optional column.
            _validate_numbers(table, column, field.name, column_label, allow_nan=not is_required)
    return _replace_changed(typed_table, columns)


def _validate_column(column: Any, field: Field[Any], label: str) -> Any:
    """Validate the type and shape of a column, and return it with the dtype of `field`."""
    column_type = (get_args(field.type) or (field.type,))[0]
    if column is None:
        raise catalogue.MISSING_COLUMN.make_error(label=label)
    if column_type is Masks:
        return _validate_table(column, Masks, label)
    if column_type is Attributes:
        if isinstance(column, Attributes):
            return column
        return Attributes.from_dicts(_cast_object_column(column, field.name, label, False))
    if column_type is Ragged:
        return _cast_ragged(column, *_RAGGED_LAYOUTS[field.name], label)
    if column_type in (Values, Ids):
        return _cast_object_column(column, field.name, label, field.default is MISSING)
    return _cast_array(column, _DTYPES[column_type], _ROW_SHAPES.get(field.name, ()), label)


def _cast_object_column(column: Any, name: str, label: str, is_required: bool) -> Any:
    """Return `column` as an array of built-in Python values, or of int64 ids."""
    _require_type(column, (np.ndarray, list, tuple), label)
    if not isinstance(column, np.ndarray):
        column = make_object_column(column)
    _require_shape(column, (), label)
    if name == "id" and column.dtype == np.int64:
        return np.ascontiguousarray(column)
    cells = column.tolist()
    cell_types = set(map(type, cells))
    if column.dtype != object or any(issubclass(cell_type, np.generic) for cell_type in cell_types):
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        cell_types = set(map(type, cells))
        column = make_id_column(cells) if name == "id" else make_object_column(cells)
    if expected_types := _CELL_TYPES.get(name):
        allowed_types = expected_types if is_required else (*expected_types, NoneType)
        if not all(issubclass(cell_type, allowed_types) for cell_type in cell_types):
            is_invalid = np.array([not isinstance(cell, allowed_types) for cell in cells])
            template, expected = catalogue.WRONG_CELL_TYPE, _format_types(expected_types)
            _reject_values(template, None, column, is_invalid, label=label, expected=expected)
    return column


def _cast_ragged(column: Any, dtype: type, depth: int, label: str) -> Ragged:
    """Return `column` as a `Ragged` nested `depth` deep, with valid offsets and `dtype` items."""
    _require_type(column, Ragged, label)
    ragged: Ragged = column
    if depth > 1:
        items: Any = _cast_ragged(ragged.items, dtype, depth - 1, f"{label}.items")
    else:
        items = _cast_array(ragged.items, dtype, (), f"{label}.items")
    offsets = _cast_array(ragged.offsets, np.int64, (), f"{label}.offsets")
    is_ascending = len(offsets) and (offsets[1:] >= offsets[:-1]).all()
    if not (is_ascending and offsets[0] == 0 and offsets[-1] == len(items)):
        raise catalogue.INVALID_OFFSETS.make_error(label=label, item_count=len(items))
    return _replace_changed(ragged, {"items": items, "offsets": offsets})


def _cast_array(column: Any, dtype: type, row_shape: tuple[int, ...], label: str) -> Any:
    """Return `column` as a C-contiguous array. A cast to an integer dtype must be exact."""
    try:
        array = np.asarray(column)
    except ValueError:
        raise catalogue.UNEQUAL_ROW_LENGTHS.make_error(label=label) from None
    if array.shape == (0,) and row_shape:
        array = array.reshape(0, *row_shape)
    _require_shape(array, row_shape, label)
    if array.size and array.dtype.kind not in "biuf":
        raise catalogue.NON_NUMERIC_COLUMN.make_error(label=label, dtype=array.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        result: Any = np.ascontiguousarray(array, dtype)
    needs_exact_cast = result.dtype != array.dtype and result.dtype.kind != "f"
    if needs_exact_cast and (is_inexact := result != array).any():
        template = catalogue.INEXACT_CAST
        _reject_values(template, None, array, is_inexact, label=label, dtype=result.dtype)
    return result


def _validate_ragged_values(table: Table, column: Ragged, name: str, label: str) -> None:
    items, row_offsets = column.items, column.offsets
    while isinstance(items, Ragged):
        items, row_offsets = items.items, items.offsets[row_offsets]
    _validate_numbers(table, items, name, label, allow_nan=False, row_offsets=row_offsets)
    if name == "keypoints" and (is_invalid := column.lengths % 3 != 0).any():
        template = catalogue.INVALID_KEYPOINT_LENGTH
        _reject_values(template, table, column.lengths, is_invalid, label=label)


def _validate_numbers(
    table: Table,
    array: Any,
    name: str,
    label: str,
    *,
    allow_nan: bool,
    row_offsets: Ints | None = None,
) -> None:
    """Require finite floats, and integers within `_VALUE_RANGES[name]` if that is defined."""
    if array.dtype.kind == "f":
        is_invalid = np.isinf(array) if allow_nan else ~np.isfinite(array)
        if is_invalid.any():
            template = catalogue.NON_FINITE_VALUE
            _reject_values(template, table, array, is_invalid, row_offsets, label=label)
    elif name in _VALUE_RANGES:
        minimum, maximum = _VALUE_RANGES[name]
        if (is_invalid := (array < minimum) | (array > maximum)).any():
            is_bounded = maximum != np.inf
            template = catalogue.VALUE_OUT_OF_RANGE if is_bounded else catalogue.VALUE_BELOW_MINIMUM
            bounds = {"minimum": minimum, "maximum": maximum}
            _reject_values(template, table, array, is_invalid, row_offsets, label=label, **bounds)


def _validate_references(table: Table, label: str, images: Table, categories: Table) -> None:
    """Require that the columns `image` and `category`, where present, are valid row indices."""
    if (indices := getattr(table, "image", None)) is not None:
        _validate_indices(table, indices, f"{label}.image", images)
    if (indices := getattr(table, "category", None)) is not None:
        _validate_indices(table, indices, f"{label}.category", categories)


def _validate_splits(splits: Any, images: Table) -> Any:
    """Return `splits` itself, or a dict whose values are cast to int32 row indices."""
    _require_type(splits, Mapping, "splits")
    cast_splits = {}
    for name, rows in splits.items():
        label = f"splits[{name!r}]"
        if not isinstance(name, str):
            template = catalogue.NON_STRING_SPLIT_NAME
            raise template.make_error(label=label, actual=type(name).__name__)
        cast_splits[name] = _cast_array(rows, np.int32, (), label)
        if len(rows) and np.asarray(rows).dtype == bool:
            raise catalogue.BOOLEAN_SPLIT_ROWS.make_error(label=label)
        _validate_indices(None, cast_splits[name], label, images)
    return splits if all(cast_splits[name] is splits[name] for name in splits) else cast_splits


def _validate_indices(table: Table | None, indices: Rows, label: str, target: Table) -> None:
    """Require that `indices`, a column of `table` if that is not None, are rows of `target`."""
    row_count = len(target)
    if len(indices) and (indices.min() < 0 or indices.max() >= row_count):
        if isinstance(target, Images):
            template = catalogue.IMAGE_INDEX_OUT_OF_RANGE
        else:
            template = catalogue.CATEGORY_INDEX_OUT_OF_RANGE
        is_invalid = (indices < 0) | (indices >= row_count)
        _reject_values(template, table, indices, is_invalid, label=label, row_count=row_count)


def _require_type(value: object, expected: type | tuple[type, ...], label: str) -> None:
    if not isinstance(value, expected):
        type_names = _format_types(expected if isinstance(expected, tuple) else (expected,))
        actual = type(value).__name__
        raise catalogue.WRONG_TYPE.make_error(label=label, expected=type_names, actual=actual)


def _format_types(types: tuple[type, ...]) -> str:
    return " or ".join(value_type.__name__ for value_type in types)


def _require_shape(array: Any, row_shape: tuple[int, ...], label: str) -> None:
    if array.ndim == 0 or array.shape[1:] != row_shape:
        expected = f"(N, {row_shape[0]})" if row_shape else "(N,)"
        raise catalogue.WRONG_SHAPE.make_error(label=label, expected=expected, actual=array.shape)


def _reject_values(
    template: ProblemTemplate,
    table: Table | None,
    array: Any,
    is_invalid: Bools,
    row_offsets: Ints | None = None,
    /,
    **parameters: object,
) -> NoReturn:
    """Raise `DataError` for the rows that have an invalid value, showing the first of each row.

    Args:
        template: The problem to report.
        table: The table that the rows index, or None if `array` is not yet a column of one.
        array: The values.
        is_invalid: A boolean mask with the shape of `array`, of which at least one element is set.
        row_offsets: (N + 1,) int64 offsets that group `array` into rows, if it is ragged.
        **parameters: The values of the template's placeholders.
    """
    indices = np.nonzero(is_invalid)[0]
    rows = indices if row_offsets is None else row_offsets.searchsorted(indices, "right") - 1

    def locate_value(row: int) -> Location:
        index = indices[rows.searchsorted(row)]
        return Location(detail=f"row {row}: {array[index : index + 1].tolist()[0]!r:.80}")

    raise DataError(
        template.report_rows(
            table, np.unique(rows), locate_value, max_locations=_MAX_REPORTED_ROWS, **parameters
        )
    )


def _replace_changed[T: Dataset | Table | Ragged](instance: T, attributes: Mapping[str, Any]) -> T:
    """Return `instance` itself if it already has these attribute objects, otherwise a copy."""
    if all(value is getattr(instance, name) for name, value in attributes.items()):
        return instance
    return replace(instance, **attributes)
