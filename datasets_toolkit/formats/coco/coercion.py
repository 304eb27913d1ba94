"""Interprets non-standard values that have one meaning, and keys that have several."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Values
from datasets_toolkit.schema import Location, Masks, Problem, Ragged, make_object_column
from datasets_toolkit.schema.columns import compute_offsets
lazy from datasets_toolkit.schema.catalogue import coco as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate


def coerce_records(
    records: Sequence[Any],
    keys: Container[str],
    describe_mask_error: Callable[[Any], str],
    first_location: Location,
) -> tuple[list[Any], list[Problem]]:
    """Coerce malformed `segmentation` and `area` values.

    A `segmentation` that stays invalid is removed if the record has a `bbox`.

    Args:
        records: Consecutive records, as `json.loads` returns them.
        keys: The keys that are read. No other is coerced.
        describe_mask_error: Returns why a `segmentation` is invalid, or "".
        first_location: The file and the 1-based number of `records[0]`.

    Returns:
        The records, and a warning for each change.
    """
    coerced_records, problems = [], []
    for record_number, record in enumerate(records, first_location.record or 1):
        location = first_location._replace(record=record_number)
        for key in ("segmentation", "area") if isinstance(record, dict) else ():
            if key not in keys or record.get(key) is None:
                continue
            value, template = _coerce_value(key, record[key])
            detail = describe_mask_error(value) if key == "segmentation" else ""
            if detail:
                value, template = None, catalogue.MASK_NOT_READ if record.get("bbox") else None
            if template is not None:
                record = {**record, key: value}
                problems.append(template.report(location._replace(detail=detail)))
        coerced_records.append(record)
    return coerced_records, problems


def merge_point_pairs(masks: Masks) -> tuple[Masks, Bools]:
    """Read each `[[x, y], [x, y], [x, y], ...]` as one polygon, not as rings of one vertex.

    Returns:
        The masks, and the (N,) mask of the rows that changed.
    """
    rings, row_offsets = masks.polygons.items, masks.polygons.offsets
    if not (is_pair := rings.lengths == 2).any():
        return masks, np.zeros(len(masks), bool)
    ring_counts = masks.polygons.lengths
    pair_counts = np.diff(compute_offsets(is_pair)[row_offsets])
    is_merged = (pair_counts == ring_counts) & (ring_counts >= 3)
    is_boundary = np.append(~is_merged.repeat(ring_counts), True)
    is_boundary[row_offsets] = True
    polygons = Ragged(
        Ragged(rings.items, rings.offsets[is_boundary]),
        compute_offsets(np.where(is_merged, 1, ring_counts)),
    )
    return masks.with_columns(polygons=polygons), is_merged


def extract_columns(
    extra: Iterable[dict[str, Any] | None], key_types: Mapping[str, Any]
) -> dict[str, Values]:
    """Move keys out of each row's dict into (N,) object columns.

    Another tool may use a key for something else, so it stays if any value has another type.
    """
    rows = [fields or {} for fields in extra]
    used_keys = set().union(*rows)
    columns = {}
    for key in filter(used_keys.__contains__, key_types):
        values = [fields.get(key) for fields in rows]
        value_type: Any = key_types[key] | None
        try:
            msgspec.convert(values, list[value_type])
        except msgspec.ValidationError:
            continue
        if any(value is not None for value in values):
            columns[key] = make_object_column(values)
            for fields, value in zip(rows, values, strict=True):
                if value is not None:
                    del fields[key]
    return columns


def _coerce_value(key: str, value: Any) -> tuple[Any, ProblemTemplate | None]:
    """Return the standard form of a value with its warning, or else the value and None."""
    match key, value:
        case "area", [int() | float() as area]:
            return area, catalogue.AREA_IN_LIST
        case "segmentation", str() | dict() if not value:
            return None, catalogue.EMPTY_SEGMENTATION
        case "segmentation", [int() | float(), _, _, _, _, _, *_]:  # Four numbers could be a box.
            return [value], catalogue.FLAT_POLYGON
        case "segmentation", [{"counts": _} as rle]:
            return rle, catalogue.EXTRA_BRACKETS
        case "segmentation", [[list(), *_], *_] if (rings := _list_rings(value)) is not None:
            has_pairs = len(value[0][0]) == 2
            return rings, catalogue.POINT_PAIRS if has_pairs else catalogue.EXTRA_BRACKETS
    return value, None


def _list_rings(value: Any, max_depth: int = 4) -> list[Any] | None:
    """Return the flat rings in nested lists, where a list of three or more points is one ring."""
    if not isinstance(value, list) or not max_depth:
        return None
    if not any(isinstance(item, list) for item in value):
        return [value]
    children = [_list_rings(item, max_depth - 1) for item in value]
    if None in children:
        return None
    rings = list(chain.from_iterable(filter(None, children)))
    is_point_list = len(rings) >= 3 and all(len(ring) == 2 for ring in rings)
    return [list(chain.from_iterable(rings))] if is_point_list else rings
