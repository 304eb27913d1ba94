"""Reads and writes many text files that have a row of numbers for each object."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Rows
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io import row_kernels
from datasets_toolkit.io.file_index import LabelFiles
from datasets_toolkit.io.interface import ParseFiles, ReadOptions
from datasets_toolkit.io.record_batch import (
    ImageRecords,
    RecordBatch,
    concatenate_batches,
    share_categories,
)
from datasets_toolkit.io.row_files import THOUSANDS, normalise_separators
from datasets_toolkit.io.source import DEFAULT_ENCODING
from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.parallel import map_ordered, track_progress
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Location,
    Objects,
    Problem,
    Ragged,
    make_object_column,
)
from datasets_toolkit.schema.columns import compute_offsets, gather_segments
lazy from datasets_toolkit.io.sink import Sink
lazy from datasets_toolkit.schema.catalogue import formats as file_catalogue
lazy from datasets_toolkit.schema.catalogue import text as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

MAX_FILE_BYTES = 32 << 20
MAX_MAGNITUDE = 1e15
"""The exclusive limit on the absolute value of a number that is read or written."""
FILES_PER_SHARD = 512

_MAX_KERNEL_BYTES = 1 << 16
_IRREGULAR_BYTES = (b",", b";", b'"', b"'", b"\0")
_PUNCTUATION = re.compile(r"""[,;"'\ufeff]""")
_TOKEN = re.compile(rb"[^\0- ]+")
_MAX_DETAIL_LENGTH = 60

type LocateNames = Callable[[Ragged], tuple[Ints, Ints]]
"""Receives the values of R rows, with NaN for a word. Returns the (R,) start and stop, within each
row, of the one or more tokens that are its class."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumberRows(Objects):
    """N rows as they are written. `category` indexes the class tokens, even if they are numbers.

    `box` is the first four of `numbers`, whatever they mean.

    Attributes:
        numbers: `Ragged` of float64: the four or more tokens of each row besides its class.
        class_index: (N,) int64 index of the class among the row's tokens.
    """

    numbers: Ragged
    class_index: Ints

    def get_last_numbers(self, count: int) -> Floats:
        """Return the (N, count) numbers at the end of each row."""
        return np.asarray(self.numbers.items[self.numbers.offsets[1:, None] + np.arange(-count, 0)])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowFileImages(ImageRecords):
    """One image for each label file.

    Attributes:
        has_punctuation: Optional (N,) bool. True if the file has commas, semicolons, quotes or a
            byte order mark, which a parser that only splits at whitespace rejects.
    """

    has_punctuation: Bools | None = None


def parse_row_files(files: LabelFiles, encoding: str, locate_names: LocateNames) -> RecordBatch:
    """Read and tokenise a shard of files, mostly without the GIL.

    Returns:
        A batch of `RowFileImages` without file names or sizes, and of `NumberRows`. It has an
        error for each unreadable file, and for each row without a class and four finite numbers.
    """
    paths = files.path.tolist()
    texts, has_punctuation, problems = _read_texts(paths, encoding)
    text = b"\n".join([*texts, b""])
    file_offsets = compute_offsets(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    values, token_offsets, rows = row_kernels.tokenise_rows(text, file_offsets, MAX_MAGNITUDE)
    file_rows, line_numbers, first_tokens = rows.T
    tokens = Ragged(values, np.append(first_tokens, len(values)))
    name_starts, name_stops = locate_names(tokens)
    name_tokens = gather_segments(
        np.arange(len(values)), first_tokens + name_starts, name_stops - name_starts
    )
    is_number = np.ones(len(values), bool)
    is_number[name_tokens.items] = False
    numbers = Ragged(values[is_number], tokens.offsets - name_tokens.offsets)

    def locate_row(row: int) -> Location:
        start = token_offsets[first_tokens[row]]
        line = text[start : start + 200].partition(b"\n")[0].decode(errors="ignore").rstrip()
        return Location(paths[file_rows[row]], int(line_numbers[row]), None, _truncate_detail(line))

    is_invalid, is_ambiguous = numbers.lengths < 4, np.zeros(len(rows), bool)
    is_invalid[numbers.find_rows(np.flatnonzero(np.isnan(numbers.items)))] = True
    if has_punctuation.any():
        offsets = [regex_match.start() for regex_match in THOUSANDS.finditer(text)]
        is_ambiguous[token_offsets[first_tokens].searchsorted(offsets, "right") - 1] = True
    if (is_rejected := is_invalid | is_ambiguous).any():
        problems += file_catalogue.AMBIGUOUS_NUMBER.report_rows(None, is_ambiguous, locate_row)
        problems += catalogue.INVALID_NUMBER.report_rows(
            None, is_invalid & ~is_ambiguous, locate_row, max_locations=100
        )
        numbers, name_tokens = numbers.take(~is_rejected), name_tokens.take(~is_rejected)
    category, names = _encode_names(text, name_tokens, values, token_offsets)
    zeros = np.zeros(len(paths), np.int64)
    return RecordBatch(
        images=RowFileImages(
            file_name=np.full(len(paths), "", object),
            width=zeros,
            height=zeros,
            name=files.name,
            source_file=files.path,
            has_punctuation=has_punctuation,
        ),
        categories=Categories(name=make_object_column(names)),
        objects=make_number_rows(
            file_rows[~is_rejected],
            line_numbers[~is_rejected],
            category,
            numbers,
            name_starts[~is_rejected],
        ),
        problems=tuple(problems),
    )


def make_number_rows(
    image: Ints, line: Ints, category: Rows, numbers: Ragged, class_index: Ints
) -> NumberRows:
    """Build the table from its (N,) columns. Each row of `numbers` has at least four."""
    return NumberRows(
        image=image.astype(np.int32),
        category=category,
        box=numbers.items[numbers.offsets[:-1, None] + np.arange(4)],
        source_line=line.astype(np.int32),
        numbers=numbers,
        class_index=class_index,
    )


def parse_all_files(
    files: LabelFiles, parse_files: ParseFiles, options: ReadOptions
) -> RecordBatch:
    """Parse files of detections in shards, on threads or on `options.executor`."""
    shards = [
        files.take(np.array(rows, np.int64))
        for rows in list(batched(range(len(files)), FILES_PER_SHARD, strict=False)) or [()]
    ]
    batches = map_ordered(
        partial(parse_files, options=replace(options, executor=None)),  # type: ignore[call-arg]
        shards,
        label="Reading detections",
        executor=options.executor,
    )
    return concatenate_batches(share_categories(batches)[0])


def get_number_rows(batch: RecordBatch) -> NumberRows:
    """Return the objects of a batch from `parse_row_files`."""
    assert isinstance(batch.objects, NumberRows)
    return batch.objects


def locate_number_row(batch: RecordBatch, row: int) -> Location:
    """Return the file and line of one row of a batch's `NumberRows`, with its tokens."""
    rows = get_number_rows(batch)
    assert rows.source_line is not None
    tokens = [f"{number:g}" for number in rows.numbers[row][:30]]
    tokens.insert(rows.class_index[row], batch.categories.name[rows.category[row]])
    file = batch.locate_image(rows.image[row]).file
    return Location(file, int(rows.source_line[row]), None, _truncate_detail(" ".join(tokens)))


def reject_rows(
    batch: RecordBatch, is_invalid: Bools, template: ProblemTemplate, **parameters: Any
) -> RecordBatch:
    """Return the batch without the `NumberRows` of an (N,) mask, and with a problem for them."""
    if not is_invalid.any():
        return batch
    locate = partial(locate_number_row, batch)
    problems = template.report_rows(None, is_invalid, locate, **parameters)
    return replace(batch, objects=batch.objects.take(~is_invalid)).with_problems(problems)


def write_row_files(sink: Sink, paths: Sequence[str], row_counts: Ints, numbers: Ragged) -> None:
    """Write N files, each with the next `row_counts[i]` rows of `numbers` as its lines."""
    if not (np.abs(numbers.items) < MAX_MAGNITUDE).all():
        raise ValueError(f"numbers must be finite and below {MAX_MAGNITUDE:g}")
    first_rows = compute_offsets(row_counts)
    with track_progress("Writing label files", len(paths)) as report_progress:
        for start in range(0, len(paths), FILES_PER_SHARD):
            shard_rows = first_rows[start : start + FILES_PER_SHARD + 1]
            offsets = numbers.offsets[shard_rows[0] : shard_rows[-1] + 1]
            text = np.empty(33 * (offsets[-1] - offsets[0]), np.uint8)
            row_offsets = np.zeros(len(offsets), np.int64)
            row_kernels.format_rows(numbers.items, offsets, text, row_offsets[1:])
            file_offsets = row_offsets[shard_rows - shard_rows[0]].tolist()
            sink.write_files(paths[start : start + FILES_PER_SHARD], text.data, file_offsets)
            report_progress(start + len(shard_rows) - 1)


def _read_texts(paths: list[str | None], encoding: str) -> tuple[list[bytes], Bools, list[Problem]]:
    """Return each file as UTF-8 with regular separators, its `has_punctuation`, and the errors."""
    heads = row_kernels.read_file_heads(
        [os.fsencode(path or "") for path in paths], _MAX_KERNEL_BYTES
    )
    texts = [head or b"" for head in heads]
    has_punctuation, problems = np.zeros(len(paths), bool), list[Problem]()
    is_default_encoding = encoding == DEFAULT_ENCODING
    are_all_regular = is_default_encoding and _is_regular(b" ".join(texts))
    for index, (path, head) in enumerate(zip(paths, heads, strict=True)):
        is_complete = head is not None and len(head) < _MAX_KERNEL_BYTES
        if path is None or (
            is_complete and (are_all_regular or (is_default_encoding and _is_regular(texts[index])))
        ):
            continue
        try:
            text = read_text(path, encoding, MAX_FILE_BYTES, "label file")
        except DataError as error:
            problems += error.problems
            text = ""
        except OSError as error:
            problems.append(
                file_catalogue.FILE_READ_ERROR.report(Location(path), reason=error.strerror)
            )
            text = ""
        has_mark = texts[index].startswith(b"\xef\xbb\xbf")
        has_punctuation[index] = has_mark or _PUNCTUATION.search(text) is not None
        texts[index] = text.replace("\ufeff", "").encode(errors="replace")
        if not _is_regular(texts[index]):
            texts[index] = normalise_separators(texts[index])
    return texts, has_punctuation, problems


def _is_regular(text: bytes) -> bool:
    """Whether the text is ASCII, with only whitespace separators and LF or CRLF line endings."""
    has_lone_cr = b"\r" in text and text.count(b"\r") > text.count(b"\r\n")
    return text.isascii() and not has_lone_cr and not any(map(text.__contains__, _IRREGULAR_BYTES))


def _encode_names(
    text: bytes, name_tokens: Ragged, values: Floats, token_offsets: Ints
) -> tuple[Rows, list[str]]:
    """Return the (N,) code of each row's class, and the distinct texts."""
    first_tokens = name_tokens.items[name_tokens.offsets[:-1]]
    last_tokens = name_tokens.items[name_tokens.offsets[1:] - 1]
    number_codes = np.arange(len(name_tokens))
    if len(name_tokens.items) == len(name_tokens) and not np.isnan(values[first_tokens]).any():
        # All classes are numbers, so only the first token with each value is decoded.
        _, rows, number_codes = np.unique(
            values[first_tokens], return_index=True, return_inverse=True
        )
        first_tokens = last_tokens = first_tokens[rows]
    spans = zip(
        token_offsets[first_tokens].tolist(), token_offsets[last_tokens].tolist(), strict=True
    )
    codes, names = encode_values(
        make_object_column(
            text[start : _TOKEN.match(text, last_start).end()]  # type: ignore[union-attr]
            for start, last_start in spans
        )
    )
    return codes[number_codes], [name.decode() for name in names.tolist()]


def _truncate_detail(text: str) -> str:
    return text if len(text) <= _MAX_DETAIL_LENGTH else f"{text[: _MAX_DETAIL_LENGTH - 3]}..."
