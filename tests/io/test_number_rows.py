"""Reading and writing rows of numbers, against Python's `float`."""

import os
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_toolkit.io import number_rows, row_kernels
from datasets_toolkit.io.file_index import FileGroup, LabelFiles
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.schema import Ragged
from tests.support import count_codes, write_tree

NUMBERS = st.floats(-9e14, 9e14) | st.floats(-2, 2)
TABLES = st.lists(st.lists(NUMBERS, min_size=4, max_size=6), max_size=5)


def parse_files(*paths):
    """Parse rows whose first token is the class."""

    def locate_names(tokens):
        return np.zeros(len(tokens), np.int64), np.ones(len(tokens), np.int64)

    files = LabelFiles.from_paths(list(map(str, paths)), FileGroup())
    return number_rows.parse_row_files(files, "utf-8-sig", locate_names)


def parse_tokens(tokens):
    text = f"{' '.join(tokens)}\n".encode()
    return row_kernels.tokenise_rows(text, np.array([0, len(text)]), np.inf)[0]


@given(TABLES, st.sampled_from(["", ".6f", ".15f", ".30f", "g", "+.18e"]))
def test_rows_are_read_as_float_reads_them(tmp_path_factory, table, specification):
    rows = [[format(number, specification) for number in row] for row in table]
    text = "\n".join(" ".join(["0", *row]) for row in rows)
    directory = write_tree(tmp_path_factory.getbasetemp(), {"read.txt": text})
    numbers = parse_files(directory / "read.txt").objects.numbers
    actual = [numbers[row].tolist() for row in range(len(numbers))]
    assert actual == [list(map(float, row)) for row in rows]


def test_decimals_of_any_length_are_rounded_correctly():
    generator = random.Random(0)
    tokens = [repr(generator.uniform(-1, 1) * 10 ** generator.randint(-3, 15)) for _ in range(9999)]
    tokens += [f"{generator.random():.{generator.randint(0, 25)}f}" for _ in range(5_000)]
    # These are halfway between two doubles, or nearly so.
    tokens += [str(2**53 + offset) for offset in range(8)]
    tokens += [f"{2**52 + offset}.{digits}" for offset in (0, 1) for digits in (49, 5, 51)]
    assert parse_tokens(tokens).tolist() == list(map(float, tokens))


def test_other_tokens_are_not_numbers():
    tokens = ["0x10", "1_0", "+-1", "++1", "+", "-", ".", "1e", "1.2.3", "inf", "nan", "1e999", "é"]
    assert np.isnan(parse_tokens(tokens)).all()


@given(TABLES)
def test_numbers_are_written_to_fifteen_decimals(tmp_path_factory, table):
    sink = Sink(tmp_path_factory.mktemp("rows"))
    row_counts = np.array([0, len(table)])
    number_rows.write_row_files(sink, ["a.txt", "b.txt"], row_counts, Ragged.from_lists(table))
    assert (sink.path / "a.txt").read_text() == ""
    for line, row in zip((sink.path / "b.txt").read_text().splitlines(), table, strict=True):
        assert np.allclose(list(map(float, line.split(" "))), row, rtol=2e-16, atol=6e-16)


def test_oversized_and_absent_files_are_errors(tmp_path):
    with open(tmp_path / "a.txt", "wb") as file:
        file.truncate(number_rows.MAX_FILE_BYTES + 1)
    problems = parse_files(file.name, tmp_path / "absent.txt").problems
    assert count_codes(problems, "error") == {"too-large": 1, "file-error": 1}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires named pipes")
def test_named_pipe_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "a.txt")
    assert len(parse_files(tmp_path / "a.txt").objects) == 0


def test_long_files_keep_their_line_numbers(tmp_path):
    write_tree(tmp_path, {"a": "0 1 2 3 4\n" * 30_000, "b": "\r\n\r\n7 1 2 3 4"})
    batch = parse_files(*(tmp_path / name for name in "aab"))
    rows = batch.objects
    assert (len(rows), rows.image[-2:].tolist()) == (60_001, [1, 2])
    assert rows.source_line[-2:].tolist() == [30_000, 3]
    assert batch.categories.name[rows.category[-2:]].tolist() == ["0", "7"]
