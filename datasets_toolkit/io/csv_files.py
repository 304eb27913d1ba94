"""Reads CSV files as typed columns, in any dialect that spreadsheets produce.

A file is parsed in blocks: by NumPy if the block has no quotes and no invalid row, and otherwise
by the `csv` module, which locates each error.
"""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched, count, islice
from typing import NamedTuple, TextIO

import numpy as np

from datasets_toolkit.geometry.arrays import Floats, Ints, Rows, Selection, Values
from datasets_toolkit.io.csv_cells import unescape_cell
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.numbers import is_ambiguous_number, parse_numbers
from datasets_toolkit.io.text_files import make_encoding_error, open_text
from datasets_toolkit.parallel import map_ordered, track_progress
from datasets_toolkit.schema import Location, Problem, group_problems, make_object_column
lazy from datasets_toolkit.schema.catalogue import csv_files as catalogue
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue

MAX_LINE_LENGTH = 1 << 24
MAX_COLUMNS = 1000
MAX_HEADER_LINE = 20

_DELIMITERS = ",;\t|"
_BLOCK_LENGTH = 1 << 20
_BLOCKS_PER_BATCH = 64
_NAME_SEPARATORS = re.compile(r"[\s_-]")


class CsvHeader(NamedTuple):
    """The columns and the dialect of a file.

    Attributes:
        names: The column names. An unnamed column has "".
        delimiter: The character between cells.
        line_count: The number of lines before the first record, including any title.
    """

    names: list[str]
    delimiter: str
    line_count: int


class TextColumn(NamedTuple):
    """A dictionary-encoded column of N rows.

    Attributes:
        codes: (N,) int32 indices into `values`.
        values: The distinct cells in order of first occurrence, including those of omitted rows.
    """

    codes: Rows
    values: list[str]

    @staticmethod
    def concatenate(columns: Sequence[TextColumn]) -> TextColumn:
        """Return the rows of `columns` in order, with equal values merged."""
        code_by_value: dict[str, int] = defaultdict(count().__next__)
        chunks = [
            np.array([code_by_value[value] for value in values], np.int32)[codes]
            for codes, values in columns
        ]
        return TextColumn(np.concatenate([np.zeros(0, np.int32), *chunks]), list(code_by_value))

    def decode(self) -> Values:
        """Return the cells as an (N,) object array."""
        return make_object_column(self.values)[self.codes]

    def take(self, rows: Selection) -> TextColumn:
        """Return the rows selected by (K,) integer indices or an (N,) boolean mask."""
        return TextColumn(self.codes[rows], self.values)


class CsvTable(NamedTuple):
    """The N valid rows of a file.

    Attributes:
        path: The file's path.
        line_numbers: (N,) int32 1-based line on which each row starts.
        numbers: (N, K) float64 values of the K requested number columns, in that order.
        texts: The requested text columns, by name.
        problems: An error for each omitted row, and any warnings.
    """

    path: str
    line_numbers: Rows
    numbers: Floats
    texts: dict[str, TextColumn]
    problems: list[Problem]

    def locate_row(self, row: int, detail: str = "") -> Location:
        """Return the location of a row."""
        return Location(self.path, int(self.line_numbers[row]), None, detail)

    def take(self, rows: Selection) -> CsvTable:
        """Return the rows selected by (K,) integer indices or an (N,) boolean mask."""
        texts = {name: column.take(rows) for name, column in self.texts.items()}
        return CsvTable(
            self.path, self.line_numbers[rows], self.numbers[rows], texts, self.problems
        )


class ColumnRequest(NamedTuple):
    """The columns to read, by their names in the header.

    Attributes:
        numbers: The float64 columns. A row with another value than a finite number is an error.
        texts: The dictionary-encoded columns.
        nullable: Those of `numbers` in which an empty cell is valid, and is NaN.
        pads_short_rows: Whether the missing cells of a short row are empty, with a warning.
    """

    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()
    nullable: Collection[str] = ()
    pads_short_rows: bool = False


def find_header(
    lines: Iterable[str], required_names: Collection[str], known_names: Collection[str] = ()
) -> CsvHeader | None:
    """Return the first line that has all `required_names` among two or more columns, if any.

    Args:
        lines: The lines of a file, of which at most `MAX_HEADER_LINE` are consumed.
        required_names: Column names. They match in any letter case, and with or without spaces,
            underscores and hyphens. The result has the caller's spelling.
        known_names: Optional column names that are matched likewise.

    Examples:
        >>> find_header(["My boxes", "image id;x_min;Note"], ["ImageID"], ["XMin"])
        CsvHeader(names=['ImageID', 'XMin', 'Note'], delimiter=';', line_count=2)
    """
    spellings = {_fold_name(name): name for name in (*known_names, *required_names)}
    for line_number, line in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            cells = split_line(line, delimiter)
            names = [spellings.get(_fold_name(cell), cell) for cell in cells]
            if len(names) > 1 and set(names).issuperset(required_names):
                return CsvHeader(names, delimiter, line_number)
    return None


def infer_header(lines: Sequence[str], names: Sequence[str]) -> CsvHeader:
    """Describe a file that has the columns `names` and no header, given its first lines.

    The delimiter is the one in the most lines. Leading lines with one cell are a title.
    """
    delimiter = max(_DELIMITERS, key=lambda candidate: sum(candidate in line for line in lines))
    is_record = [any(split_line(line, delimiter)[1:]) for line in lines]
    return CsvHeader(list(names), delimiter, is_record.index(True) if any(is_record) else 0)


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, or none if it cannot be parsed."""
    with suppress(csv.Error):
        [cells] = csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True)
        return list(map(unescape_cell, cells))
    return []


def read_header_lines(path: str, encoding: str) -> list[str]:
    """Return the lines of a file that may be its header, or raise `DataError` if it is not text."""
    with open_text(path, encoding, newline="") as file:
        lines = list(islice(iter(partial(_read_line, file, path), ""), MAX_HEADER_LINE))
    if lines and "\0" in lines[0]:
        raise make_encoding_error(path, encoding)
    return lines


def read_table(
    path: str, header: CsvHeader, request: ColumnRequest, options: ReadOptions
) -> CsvTable:
    """Read some columns of a file. Blank rows and repetitions of the header are skipped.

    Args:
        path: The file's path.
        header: The result of `find_header` or `infer_header`.
        request: The columns, all of which must be in `header`.
        options: Supplies `encoding`, and the `executor` that parses the blocks.

    Raises:
        DataError: If the file cannot be decoded, exceeds a limit or has a duplicate column.
    """
    location, names = Location(path, header.line_count), list(filter(None, header.names))
    if len(header.names) > MAX_COLUMNS:
        raise catalogue.TOO_MANY_COLUMNS.make_error(location, max_columns=MAX_COLUMNS)
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise catalogue.DUPLICATE_COLUMN.make_error(location._replace(detail=duplicates[0]))
    parse_block = partial(_parse_block, path, header, request)
    tables = [parse_block((0, ""))]
    with (
        open_text(path, options.encoding, newline="") as file,
        track_progress(f"Reading {os.path.basename(path)}", os.path.getsize(path)) as report,
    ):
        blocks = _read_blocks(file, path, header.line_count)
        for batch in batched(blocks, _BLOCKS_PER_BATCH, strict=False):
            tables += map_ordered(parse_block, batch, holds_gil=True, executor=options.executor)
            report(file.buffer.tell())
    return CsvTable(
        path,
        np.concatenate([table.line_numbers for table in tables]),
        np.concatenate([table.numbers for table in tables]),
        {
            name: TextColumn.concatenate([table.texts[name] for table in tables])
            for name in request.texts
        },
        list(group_problems(problem for table in tables for problem in table.problems)),
    )


def parse_token_groups(texts: Sequence[str], number_count: int) -> tuple[Ints, TextColumn, Floats]:
    """Parse N texts that each repeat a label and numbers, as Kaggle's `PredictionString` does.

    Returns:
        The (N,) int64 group count of each text, or -1 if it has an incomplete group; the labels
        of all G groups of the other texts; and their (G, `number_count`) float64 numbers, with NaN
        for a token that is not a number.
    """
    size, group_counts, labels, numbers = number_count + 1, [], [], [np.zeros(0)]
    for batch in batched(texts, 1000, strict=False):
        tokens: list[str] = []
        for row_tokens in map(str.split, batch):
            is_complete = len(row_tokens) % size == 0
            group_counts.append(len(row_tokens) // size if is_complete else -1)
            tokens += row_tokens if is_complete else ()
        column = TextColumn(np.arange(len(tokens) // size, dtype=np.int32), tokens[::size])
        labels.append(TextColumn.concatenate([column]))
        del tokens[::size]
        numbers.append(parse_numbers(tokens))
    values = np.concatenate(numbers).reshape(-1, number_count)
    return np.array(group_counts, np.int64), TextColumn.concatenate(labels), values


def report_invalid_number(location: Location, column: str, cell: str, count: int = 1) -> Problem:
    """Return the error for a `cell` that is not a finite number, with its `column` and value."""
    is_ambiguous = is_ambiguous_number(cell)
    template = format_catalogue.AMBIGUOUS_NUMBER if is_ambiguous else catalogue.NON_FINITE_CELL
    detail = f"{column} is {cell.strip()!r:.40}"
    return template.report(location._replace(detail=detail), count=count)


def _fold_name(name: str) -> str:
    return _NAME_SEPARATORS.sub("", name).lower()


def _read_line(file: TextIO, path: str) -> str:
    line = file.readline(MAX_LINE_LENGTH)
    if len(line) == MAX_LINE_LENGTH:
        raise catalogue.LINE_TOO_LONG.make_error(Location(path), max_length=MAX_LINE_LENGTH)
    return line


def _read_blocks(file: TextIO, path: str, line_count: int) -> Iterator[tuple[int, str]]:
    """Skip `line_count` lines, then yield whole records after the number of lines before them."""
    for _ in range(line_count):
        _read_line(file, path)
    while text := file.read(_BLOCK_LENGTH):
        chunks, quote_count, capacity = [text], text.count('"'), MAX_LINE_LENGTH
        # A quoted cell may contain line breaks. An unbalanced quote only makes the block longer.
        while (len(chunks) == 1 or (quote_count % 2 and capacity > 0)) and (
            line := _read_line(file, path)
        ):
            chunks.append(line)
            quote_count, capacity = quote_count + line.count('"'), capacity - len(line)
        text = "".join(chunks)
        yield line_count, text
        line_count += _count_line_breaks(text)


def _count_line_breaks(text: str) -> int:
    return text.count("\n") + ("\r" in text and text.count("\r") - text.count("\r\n"))


def _parse_block(
    path: str, header: CsvHeader, request: ColumnRequest, block: tuple[int, str]
) -> CsvTable:
    line_offset, text = block
    return _parse_unquoted_block(path, header, request, line_offset, text) or _parse_any_block(
        path, header, request, line_offset, text
    )


def _parse_unquoted_block(
    path: str, header: CsvHeader, request: ColumnRequest, line_offset: int, text: str
) -> CsvTable | None:
    """Return None unless every line is a valid record without quotes or decimal commas."""
    row_count = _count_line_breaks(text) + (not text.endswith(("\n", "\r")))
    if '"' in text or text.count(header.delimiter) != row_count * (len(header.names) - 1):
        return None
    indices = list(map(header.names.index, (*request.numbers, *request.texts)))
    number_count = len(request.numbers)
    dictionaries: list[dict[str, int]] = [defaultdict(count().__next__) for _ in request.texts]
    # Reading the last column makes a short row fail, and then the delimiter count rules out a
    # long one.
    converters: dict[int | str, Callable[[str], int]] = {
        index: dictionary.__getitem__
        for index, dictionary in zip(indices[number_count:], dictionaries, strict=True)
    }
    if (last_index := len(header.names) - 1) not in indices:
        indices, converters[last_index] = [*indices, last_index], len
    try:
        values = np.loadtxt(
            io.StringIO(text, newline=None),
            delimiter=header.delimiter,
            comments=None,
            usecols=indices,
            converters=converters,
            ndmin=2,
        )
    except ValueError:
        return None
    texts = {
        name: TextColumn(values[:, index].astype(np.int32), list(map(unescape_cell, dictionary)))
        for index, name, dictionary in zip(count(number_count), request.texts, dictionaries)
    }
    numbers = values[:, :number_count].copy()
    # Without a number column, a blank row or a repeated header parses like a record.
    may_have_skipped_row = not number_count and (
        all("" in column.values for column in texts.values())
        or all(_fold_name(name) in map(_fold_name, texts[name].values) for name in texts)
    )
    if len(values) != row_count or may_have_skipped_row or not np.isfinite(numbers).all():
        return None
    line_numbers = np.arange(line_offset + 1, line_offset + 1 + row_count, dtype=np.int32)
    return CsvTable(path, line_numbers, numbers, texts, [])


def _parse_any_block(
    path: str, header: CsvHeader, request: ColumnRequest, line_offset: int, text: str
) -> CsvTable:
    rows, line_numbers, problems = [], [], []
    for line_number, cells, error in _split_records(text, header):
        if error:
            location = Location(path, line_offset + line_number, None, error)
            if not (request.pads_short_rows and 0 < len(cells) < len(header.names)):
                problems.append(catalogue.MALFORMED_ROW.report(location))
                continue
            problems.append(catalogue.SHORT_ROW.report(location))
            cells += [""] * (len(header.names) - len(cells))
        rows.append(cells)
        line_numbers.append(line_offset + line_number)

    def get_cells(name: str) -> list[str]:
        index = header.names.index(name)
        return [cells[index] for cells in rows]

    row_indices = np.arange(len(rows), dtype=np.int32)
    texts = {
        name: TextColumn(row_indices, list(map(unescape_cell, get_cells(name))))
        for name in request.texts
    }
    numbers, is_valid = np.empty((len(rows), len(request.numbers))), np.ones(len(rows), bool)
    for index, name in enumerate(request.numbers):
        cells = get_cells(name)
        numbers[:, index] = parse_numbers(cells)
        for row in np.flatnonzero(is_valid & ~np.isfinite(numbers[:, index])).tolist():
            if cells[row].strip() or name not in request.nullable:
                is_valid[row] = False
                location = Location(path, line_numbers[row])
                problems.append(report_invalid_number(location, name, cells[row]))
    texts = {name: TextColumn.concatenate([column]) for name, column in texts.items()}
    problems = list(group_problems(problems))
    return CsvTable(path, np.array(line_numbers, np.int32), numbers, texts, problems).take(is_valid)


def _split_records(text: str, header: CsvHeader) -> Iterator[tuple[int, list[str], str]]:
    """Yield each record's 1-based line in `text`, its cells, and its error or ""."""
    lines, width = io.StringIO(text, newline=""), len(header.names)
    folded_names = list(map(_fold_name, header.names))
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=True)
    # The csv module limits a cell's length, which thousands of predictions in one cell exceed.
    rows = (
        reader if '"' in text else (line.rstrip("\r\n").split(header.delimiter) for line in lines)
    )
    for row_number in count(1):
        line_number = reader.line_num + 1 if rows is reader else row_number
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            yield line_number, [], str(error)
            continue
        is_header = len(cells) == width and all(
            _fold_name(cell) == name for cell, name in zip(cells, folded_names, strict=True)
        )
        if "".join(cells).strip() and not is_header:
            is_valid = len(cells) >= width and not "".join(cells[width:]).strip()
            yield line_number, cells, "" if is_valid else f"{len(cells)} cells for {width} columns"
