"""Flattens a result's JSON document into named tables, for notebook display and CSV export."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
lazy from html import escape

Records = list[dict[str, Any]]
"""A table as one dict of scalar values per row."""

_MAX_HTML_ROWS = 100
_EXPANDED_TABLE_COUNT = 3


def convert_columns_to_records(columns: Mapping[str, Sequence[Any]]) -> Records:
    """Transpose equal-length columns into one dict per row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class HtmlTablesMixin:
    """Makes a notebook display the result of `to_dict` as HTML tables."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the result as a JSON document. Subclasses implement this."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return "".join(
            _render_table(name, records, is_expanded=index < _EXPANDED_TABLE_COUNT)
            for index, (name, records) in enumerate(flatten_document(self.to_dict()).items())
        )


def flatten_document(document: Mapping[str, Any]) -> dict[str, Records]:
    """Convert a nested JSON document to flat tables.

    Args:
        document: A result's `to_dict()`.

    Returns:
        The non-empty tables, named by their key paths joined with `_`. Each list or mapping of
        records is one table. The scalars of each nesting level are a table of one row, which is
        named "summary" at the top level.

    Examples:
        >>> flatten_document({"AP": 0.5, "classes": [{"name": "cat"}]})
        {'summary': [{'AP': 0.5}], 'classes': [{'name': 'cat'}]}
    """
    return {name: records for name, records in _iter_tables(document, "") if records and records[0]}


def get_column_names(records: Records) -> list[str]:
    """Return the keys of all `records`, in order of first occurrence."""
    return list(dict.fromkeys(key for record in records for key in record))


def _iter_tables(document: Mapping[str, Any], name: str) -> Iterator[tuple[str, Records]]:
    yield name or "summary", [_extract_cells(document)]
    for key, value in document.items():
        nested_name = f"{name}_{key}" if name else key
        if isinstance(value, list) and _has_only_records(value):
            yield nested_name, list(map(_extract_cells, value))
        elif isinstance(value, Mapping) and _has_only_records(value.values()):
            # The first operand makes "name" the first column; the last overrides a record's value.
            records = [
                {"name": record_name} | _extract_cells(record) | {"name": record_name}
                for record_name, record in value.items()
            ]
            yield nested_name, records
        elif isinstance(value, Mapping):
            yield from _iter_tables(value, nested_name)


def _has_only_records(items: Any) -> bool:
    return all(isinstance(item, Mapping) for item in items)


def _extract_cells(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the scalars, and lists of numbers as text. Arrays and nested records are omitted."""
    cells = {}
    for key, value in record.items():
        if value is None or isinstance(value, str | int | float):
            cells[key] = value
        elif isinstance(value, list | tuple) and value and isinstance(value[0], int | float):
            cells[key] = " ".join(format(number, ".12g") for number in value)
    return cells


def _render_table(name: str, records: Records, is_expanded: bool) -> str:
    column_names = get_column_names(records)
    header = _render_row("th", column_names)
    body = "".join(
        _render_row("td", map(record.get, column_names)) for record in records[:_MAX_HTML_ROWS]
    )
    if len(records) > _MAX_HTML_ROWS:
        name += f": the first {_MAX_HTML_ROWS} of {len(records):,}"
    # The CSS classes stop MathJax from typesetting a name such as $x$ as a formula.
    return (
        f'<details class="tex2jax_ignore mathjax_ignore"{" open" * is_expanded}>'
        f"<summary>{_render_value(name)}</summary>"
        f"<table><thead>{header}</thead><tbody>{body}</tbody></table></details>"
    )


def _render_row(cell_tag: str, values: Any) -> str:
    cells = "".join(f"<{cell_tag}>{_render_value(value)}</{cell_tag}>" for value in values)
    return f"<tr>{cells}</tr>"


def _render_value(value: Any) -> str:
    if value is None or value != value:  # Only NaN differs from itself.
        return "n/a"
    text = format(value, ".4f") if isinstance(value, float) else escape(str(value))
    return text.replace("$", "<span>$</span>")
