"""Writes CSV files whose text no spreadsheet evaluates as a formula, and undoes that escaping."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from datasets_toolkit.geometry.arrays import Selection, Values
from datasets_toolkit.parallel import track_progress
from datasets_toolkit.schema import make_object_column

_ROWS_PER_BATCH = 10_000
# A spreadsheet evaluates text with these first characters, and reading strips outer whitespace.
_NEEDS_ESCAPE = re.compile(r"'*(?:[=+\-@\s]|.*\s\Z)", re.DOTALL)
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile('[,;"\t\r\n]')


def unescape_cell(cell: str) -> str:
    """Return an unquoted cell without its escaping apostrophe or its outer whitespace."""
    return cell[1:] if cell[:1] == "'" and _NEEDS_ESCAPE.match(cell) else cell.strip()


def format_cells(texts: Iterable[str]) -> Values:
    """Return (N,) cells that are quoted as needed, and that no spreadsheet evaluates as formulas.

    Examples:
        >>> format_cells(["=1+1", "a,b", "-1"]).tolist()
        ["'=1+1", '"a,b"', '-1']
    """
    return make_object_column(map(_format_cell, texts))


def write_table(file: BinaryIO, columns: Mapping[str, Any], rows: Selection | None = None) -> None:
    """Write a header and rows as comma-separated UTF-8.

    Args:
        file: The open file.
        columns: (N,) arrays by name: numbers, with NaN for an empty cell, or from `format_cells`.
        rows: The (K,) indices of the rows to write. The default is all.
    """
    rows = np.arange(len(next(iter(columns.values())))) if rows is None else rows
    file.write(f"{','.join(format_cells(columns))}\n".encode())
    with track_progress(f"Writing {os.path.basename(file.name)}", len(rows)) as report_progress:
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            batch = rows[start : start + _ROWS_PER_BATCH]
            cells = [_format_column(column[batch]) for column in columns.values()]
            file.write(("\n".join(map(",".join, zip(*cells, strict=True))) + "\n").encode())
            report_progress(start + len(batch))


def _format_cell(text: str) -> str:
    if _NEEDS_ESCAPE.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _format_column(column: Any) -> Any:
    if column.dtype == object:
        return column.tolist()
    cells = make_object_column(map(repr, column.tolist()))
    cells[np.isnan(column)] = ""
    return cells.tolist()
