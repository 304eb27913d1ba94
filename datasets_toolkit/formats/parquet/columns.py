"""Converts the schema's columns to Arrow arrays and back. A missing value is Arrow's null."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from datasets_toolkit.formats.parquet.layout import (
    COMPONENT_COLUMNS,
    ColumnSpec,
    get_stored_columns,
)
from datasets_toolkit.geometry.arrays import Values
from datasets_toolkit.io.nesting import MAX_NESTING_DEPTH, is_too_deep
from datasets_toolkit.schema import Attributes, Masks, Ragged, make_object_column
from datasets_toolkit.schema.columns import compute_offsets
lazy from datasets_toolkit.schema.catalogue import parquet as catalogue

_DTYPE_AND_MISSING_VALUE: dict[str, tuple[Any, Any]] = {
    "Floats": (np.float64, np.nan),
    "Flags": (np.int8, -1),
    "Rows": (np.int32, -1),
    "Ints": (np.int64, 0),
    "Bytes": (np.uint8, 0),
    "Bools": (np.bool_, False),
}
_RAGGED_TYPES = {
    "mask_polygons": pa.large_list(pa.large_list(pa.float64())),
    "mask_counts": pa.large_list(pa.int64()),
    "mask_text": pa.large_binary(),
}
# The types that other modules require in these columns. Any other column may hold any JSON value.
_VALUE_TYPES: dict[str, Any] = {
    **dict.fromkeys(("file_name", "name", "text", "code", "pose"), str),
    **dict.fromkeys(("extra", "attributes", "actions"), dict),
    "id": int | float | str,
    "parents": list[str],
    "keypoints": list,
    "skeleton": list[list[int]],
    "parts": list[dict[str, Any]],
}


def encode_table(table: Any, table_type: Any, prefix: str = "") -> tuple[dict[str, Any], list[str]]:
    """Return a table's Arrow arrays by name, and the names of those that are JSON text."""
    arrays: dict[str, Any] = {}
    json_names = []
    for field_name, spec in get_stored_columns(table_type).items():
        name, column = prefix + field_name, getattr(table, field_name)
        if column is None:
            continue
        if isinstance(column, Attributes):
            column = make_object_column(column)
        if isinstance(column, Masks):
            arrays |= encode_table(column, Masks, f"{name}_")[0]
        elif isinstance(column, Ragged):
            arrays[name] = _encode_ragged(column)
        elif column.ndim == 2:
            arrays |= zip(COMPONENT_COLUMNS[name], map(pa.array, column.T), strict=True)
        elif column.dtype != object:
            is_missing = column == -1 if spec.type_name in ("Flags", "Rows") else None
            arrays[name] = pa.array(column, mask=is_missing, from_pandas=is_missing is None)
        elif (strings := _encode_strings(column)) is not None:
            arrays[name] = strings
        else:
            arrays[name] = _encode_json_column(column)
            json_names.append(name)
    return arrays, json_names


def list_array_names(name: str, spec: ColumnSpec) -> list[str]:
    """Return the names of the Arrow arrays that store one column of the schema."""
    if spec.type_name != "Masks":
        return list(COMPONENT_COLUMNS.get(name, [name]))
    return [
        array_name
        for field_name, field_spec in get_stored_columns(Masks).items()
        for array_name in list_array_names(f"{name}_{field_name}", field_spec)
    ]


def decode_column(table: Any, name: str, spec: ColumnSpec, json_names: Collection[str]) -> Any:
    """Return one column of an Arrow table, or raise `ValueError` or Arrow's error if invalid."""
    if spec.type_name == "Masks":
        columns = {
            field_name: decode_column(table, f"{name}_{field_name}", field_spec, ())
            for field_name, field_spec in get_stored_columns(Masks).items()
        }
        return Masks(**columns)
    if name in COMPONENT_COLUMNS:
        arrays = (table[component] for component in COMPONENT_COLUMNS[name])
        return np.column_stack([_decode_numbers(array, spec.type_name) for array in arrays])
    array = table[name]
    if spec.type_name == "Ragged":
        arrow_type = _RAGGED_TYPES.get(name, pa.large_list(pa.float64()))
        return _decode_ragged(array.cast(arrow_type).combine_chunks())
    if spec.type_name in _DTYPE_AND_MISSING_VALUE:
        return _decode_numbers(array, spec.type_name)
    if spec.type_name == "Ids" and pa.types.is_integer(array.type) and not array.null_count:
        return _decode_numbers(array, "Ints")
    if spec.is_required and array.null_count:
        raise ValueError("a value is null")
    values = _decode_values(array, name in json_names, _VALUE_TYPES.get(name, Any))
    return Attributes.from_dicts(values) if spec.type_name == "Attributes" else values


def encode_json(value: Any) -> str:
    """Return `value` as JSON text, or raise `DataError` if `decode_json` would reject it."""
    text = json.dumps(value)
    if text.count("[") + text.count("{") > MAX_NESTING_DEPTH and is_too_deep(value):
        raise catalogue.VALUE_TOO_DEEP.make_error(max_depth=MAX_NESTING_DEPTH)
    return text


def decode_json(text: str) -> Any:
    """Parse JSON text with the standard decoder, which preserves NaN and lone surrogates."""
    with suppress(RecursionError):
        value = json.loads(text)
        if len(text) < 2 * MAX_NESTING_DEPTH or not is_too_deep(value):
            return value
    raise ValueError(f"JSON is nested more than {MAX_NESTING_DEPTH} levels deep")


def _encode_ragged(column: Ragged) -> Any:
    items = column.items
    if isinstance(items, Ragged):
        return pa.LargeListArray.from_arrays(column.offsets, _encode_ragged(items))
    if items.dtype == np.uint8:
        buffers = [pa.py_buffer(np.ascontiguousarray(array)) for array in (column.offsets, items)]
        return pa.Array.from_buffers(pa.large_binary(), len(column), [None, *buffers])
    return pa.LargeListArray.from_arrays(column.offsets, pa.array(items))


def _decode_ragged(array: Any) -> Ragged:
    if array.type == pa.large_binary():
        rows = array.fill_null(b"")
        lengths = pc.binary_length(rows).to_numpy()
        return Ragged(np.frombuffer(b"".join(rows.to_pylist()), np.uint8), compute_offsets(lengths))
    offsets, items = compute_offsets(array.value_lengths().fill_null(0).to_numpy()), array.flatten()
    if items.null_count:
        raise ValueError("a list has a null item")
    is_nested = pa.types.is_large_list(items.type)
    return Ragged(_decode_ragged(items) if is_nested else items.to_numpy().copy(), offsets)


def _encode_strings(column: Values) -> Any:
    """Return None unless every value is None or a string that UTF-8 can encode."""
    items = column.tolist()
    if set(map(type, items)) <= {str, type(None)}:
        with suppress(UnicodeError):
            return pa.array(items, pa.large_string())
    return None


def _encode_json_column(column: Values) -> Any:
    """A value that several rows share is encoded once."""
    items = column.tolist()
    item_by_id = dict(zip(map(id, items), items, strict=True))
    texts = {key: None if item is None else encode_json(item) for key, item in item_by_id.items()}
    return pa.array(list(map(texts.__getitem__, map(id, items))), pa.large_string())


def _decode_numbers(array: Any, type_name: str) -> Any:
    dtype, missing_value = _DTYPE_AND_MISSING_VALUE[type_name]
    array = array.cast(pa.from_numpy_dtype(dtype)).fill_null(missing_value)
    return np.array(array.to_numpy(), dtype)


def _decode_values(array: Any, is_json: bool, value_type: Any) -> Values:
    """Rows with equal text share one value."""
    encoded = array.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = encoded.dictionary.to_pylist()
    if is_json:
        values = list(map(decode_json, values))
    # Only the type is validated, and msgspec cannot convert a string with a lone surrogate.
    msgspec.convert(["" if isinstance(value, str) else value for value in values], list[value_type])
    column: Values = make_object_column([*values, None])[encoded.indices.fill_null(-1).to_numpy()]
    return column
