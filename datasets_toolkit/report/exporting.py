"""Exports tables as CSV and Markdown, and figures as image files."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from datasets_toolkit.parallel import track_progress
from datasets_toolkit.report.table import Table, escape_control_characters, split_code_spans
from datasets_toolkit.schema import Problem
from datasets_toolkit.schema.flatten import Records, flatten_document, get_column_names

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")


def format_csv(records: Records) -> str:
    """Format `records` as CSV. Numbers keep full precision; None and NaN are empty cells."""
    buffer, column_names = io.StringIO(), get_column_names(records)
    rows = [column_names, *(map(record.get, column_names) for record in records)]
    csv.writer(buffer).writerows(map(_escape_csv_cell, row) for row in rows)
    return buffer.getvalue()


def format_class_csv(document: Mapping[str, Any]) -> str:
    """Format the class table of a result's JSON document as CSV."""
    return format_csv(flatten_document(document).get("categories", []))


def save_csv(document: Mapping[str, Any], path: Path) -> None:
    """Write the tables of a JSON document as CSV.

    Args:
        document: A result's JSON document.
        path: A .csv file for the class table, or else a new directory for all tables.
    """
    if path.suffix.lower() == ".csv":
        text_by_path = {path: format_class_csv(document)}
    else:
        path.mkdir()
        tables = flatten_document(document)
        text_by_path = {path / f"{name}.csv": format_csv(rows) for name, rows in tables.items()}
    for file_path, text in text_by_path.items():
        # Excel decodes a file as UTF-8 only if it has a byte-order mark.
        encoding = "utf-8" if text.isascii() else "utf-8-sig"
        file_path.write_bytes(text.encode(encoding, "backslashreplace"))


def format_markdown(blocks: Iterable[Table | str], problems: Iterable[Problem] = ()) -> str:
    """Format tables and paragraphs, followed by `problems`, as GitHub Flavored Markdown."""
    sections = [
        "  \n".join(map(_format_markdown_prose, block.split("\n")))
        if isinstance(block, str)
        else _format_markdown_table(block)
        for block in blocks
    ]
    for problem in problems:
        message, *detail_lines = map(_format_markdown_prose, problem.format_lines())
        lines = [f"- **{problem.severity}** `{problem.code}`: {message}", *detail_lines]
        sections.append("  \n  ".join(lines))
    return "\n\n".join(sections) + "\n"


def save_figures(figures: Mapping[str, Figure], output_directory: Path, file_format: str) -> None:
    """Create `output_directory`, and write each figure into it as NAME.`file_format`."""
    output_directory.mkdir()
    with track_progress("Saving figures", len(figures)) as update_progress:
        for saved_count, (name, figure) in enumerate(figures.items(), 1):
            path = output_directory / f"{name}.{file_format}"
            path.write_bytes(encode_figure(figure, file_format))
            update_progress(saved_count)


def encode_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` as a PNG or SVG file's content."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=150)
    return buffer.getvalue()


def _escape_csv_cell(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula. Map NaN to None."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value if value == value else None


def _format_markdown_table(table: Table) -> str:
    alignments = [":--" if table.is_text(index) else "--:" for index in range(len(table.headers))]
    headers, *rows = (map(_escape_markdown, row) for row in (table.headers, *table.format_cells()))
    lines = [f"| {' | '.join(row)} |" for row in (headers, alignments, *rows)]
    title_lines = [f"### {_escape_markdown(table.title)}", ""] if table.title else []
    note_lines = ["", _format_markdown_prose(table.note)] if table.note else []
    return "\n".join([*title_lines, *lines, *note_lines])


def _format_markdown_prose(text: str) -> str:
    """Escape `text` except for its code spans, in which Markdown interprets no markup."""
    return "".join(
        f"`{escape_control_characters(part)}`" if index % 2 else _escape_markdown(part)
        for index, part in enumerate(split_code_spans(text))
    )


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text))
