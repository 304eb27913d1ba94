"""A table of results, and its plain-text layout for a terminal."""

import re
from collections.abc import Sequence
from typing import NamedTuple
lazy import textwrap

lazy from wcwidth import wcswidth

TERMINAL_WIDTH = 80
_COLUMN_SEPARATOR = "  "
_MIN_TRUNCATED_WIDTH = 20
_TEXT_CHARACTER = re.compile("[\u00a0\u200c\u200d\u202f\u3000]")
"""Joiners and spaces that ordinary words contain, but that `str.isprintable` rejects."""

Cell = str | int | float | None


class Table(NamedTuple):
    """A table whose text columns are left-aligned, and whose numeric columns are right-aligned.

    Attributes:
        title: The caption, or "".
        headers: The column names.
        rows: The values. None and NaN are formatted as "n/a".
        formats: The format specification of floats: one for the table, or one per column.
        total_count: The number of final rows that are totals, and are shown apart from the others.
        note: An explanation to show below the table, or "".

    Examples:
        >>> print(Table("", ["class", "AP"], [["cat", 0.5], ["dog", None]], ".2f"))
        class    AP
        -----  ----
        cat    0.50
        dog     n/a
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    formats: str | Sequence[str] = ".4f"
    total_count: int = 0
    note: str = ""

    def format_cells(self) -> list[list[str]]:
        """Return `rows` with every value formatted as text."""
        formats = self.formats
        if isinstance(formats, str):
            formats = [formats] * len(self.headers)
        return [list(map(format_cell, row, formats, strict=True)) for row in self.rows]

    def is_text(self, column_index: int) -> bool:
        """Return whether every value in the column is a string."""
        return all(isinstance(row[column_index], str) for row in self.rows)

    def __str__(self) -> str:
        """Fit 80 columns by truncating long text, then by moving columns to a block below."""
        grid = [
            [escape_control_characters(cell) for cell in row]
            for row in (self.headers, *self.format_cells())
        ]
        widths = [max(map(_measure_width, column)) for column in zip(*grid, strict=True)]
        is_text = [self.is_text(index) for index in range(len(widths))]
        for index in sorted(range(len(widths)), key=lambda index: -widths[index]):
            overflow = sum(widths) + len(_COLUMN_SEPARATOR) * (len(widths) - 1) - TERMINAL_WIDTH
            if overflow > 0 and is_text[index] and widths[index] > _MIN_TRUNCATED_WIDTH:
                widths[index] = max(_MIN_TRUNCATED_WIDTH, widths[index] - overflow)
        separator_row = ["-" * width for width in widths]
        if 0 < self.total_count < len(self.rows):
            grid.insert(-self.total_count, separator_row)
        grid.insert(1, separator_row)
        blocks = [
            "\n".join(
                _COLUMN_SEPARATOR.join(
                    _fit_cell(row[index], widths[index], is_text[index]) for index in column_indices
                ).rstrip()
                for row in grid
            )
            for column_indices in _partition_columns(widths)
        ]
        title_text = f"{wrap_line(self.title)}\n" if self.title else ""
        note_text = f"\n{wrap_line(self.note)}" if self.note else ""
        return title_text + "\n\n".join(blocks) + note_text


def escape_control_characters(text: str) -> str:
    """Replace non-printable characters with escape sequences, so that none reaches a terminal."""
    if text.isprintable():
        return text
    return "".join(
        character
        if character.isprintable() or _TEXT_CHARACTER.match(character)
        else ascii(character)[1:-1]
        for character in text
    )


def split_code_spans(text: str) -> list[str]:
    """Split `text` at pairs of backticks. The parts at odd indices were between them.

    Examples:
        >>> split_code_spans("An `area` is negative")
        ['An ', 'area', ' is negative']
    """
    return re.split(r"`([^`]+)`", text)


def wrap_line(line: str, indent: str = "", hanging_indent: str = "") -> str:
    """Escape `line` and wrap it at spaces to the terminal width.

    Args:
        line: The text. A line break in it is escaped.
        indent: The prefix of every output line.
        hanging_indent: An additional prefix of every line after the first.
    """
    return textwrap.fill(
        escape_control_characters(line),
        TERMINAL_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hanging_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_cell(value: Cell, float_format: str) -> str:
    """Format a float with `float_format`, an integer with separators, and None or NaN as "n/a"."""
    if value is None or value != value:
        return "n/a"
    if isinstance(value, str):
        return value
    return format(value, float_format if isinstance(value, float) else ",")


def _measure_width(text: str) -> int:
    return len(text) if text.isascii() else wcswidth(text)


def _fit_cell(text: str, width: int, is_left_aligned: bool) -> str:
    """Truncate or pad `text` to exactly `width` terminal columns."""
    if _measure_width(text) > width:
        text = text[:width]
        while _measure_width(text) > width - 3:
            text = text[:-1]
        text += "..."
    padding = " " * (width - _measure_width(text))
    return text + padding if is_left_aligned else padding + text


def _partition_columns(widths: list[int]) -> list[list[int]]:
    """Group column indices into blocks that fit the terminal. Every block repeats column 0."""
    blocks = [[0]]
    for column_index in range(1, len(widths)):
        used_width = sum(widths[index] + len(_COLUMN_SEPARATOR) for index in blocks[-1])
        if used_width + widths[column_index] > TERMINAL_WIDTH and len(blocks[-1]) > 1:
            blocks.append([0])
        blocks[-1].append(column_index)
    return blocks
