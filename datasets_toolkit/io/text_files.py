"""Decodes text files, and translates the errors of doing so."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from datasets_toolkit.io.inputs import record_input
from datasets_toolkit.io.source import decode_text
from datasets_toolkit.schema import Location
lazy from datasets_toolkit.schema.catalogue import formats as catalogue

MAX_TEXT_BYTES = 1 << 30
"""Of a file that is read whole, such as a list of images or a submission."""


def read_text(
    path: str | Path, encoding: str, max_bytes: int = MAX_TEXT_BYTES, file_type: str = "text file"
) -> str:
    """Return a file's text with every line ending as a newline, unless it exceeds `max_bytes`."""
    if os.path.getsize(path) > max_bytes:
        raise catalogue.FILE_TOO_LARGE.make_error(
            Location(str(path)), file_type=file_type, max_megabytes=max_bytes >> 20
        )
    with open_text(path, encoding) as file:
        text = file.read()
    if "\0" in text:
        raise make_encoding_error(path, encoding)
    return text


def read_numbered_lines(path: str | Path, encoding: str) -> list[tuple[int, str]]:
    """Return each stripped line that is not blank, after its 1-based number."""
    lines = map(str.strip, read_text(path, encoding).split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_json_text(path: str | Path, encoding: str) -> str:
    """Return the text of a JSON file, which by default may be UTF-8, UTF-16 or UTF-32."""
    with open(path, "rb", buffering=0) as file, _translate_decoding_errors(path, encoding):
        return decode_text(file.readall(), encoding)


@contextmanager
def open_text(path: str | Path, encoding: str, newline: str | None = None) -> Iterator[TextIO]:
    """Open a text file, and raise `DataError` if it cannot be decoded inside the block."""
    record_input(path)
    with _translate_decoding_errors(path, encoding):
        file = open(path, encoding=encoding, newline=newline)  # noqa: SIM115
    try:
        with file:
            yield file
    except UnicodeError:
        raise make_encoding_error(path, encoding) from None


@contextmanager
def _translate_decoding_errors(path: str | Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise catalogue.UNKNOWN_ENCODING.make_error(encoding=encoding) from None
    except UnicodeError:
        raise make_encoding_error(path, encoding) from None


def make_encoding_error(path: str | Path, encoding: str) -> Exception:
    """Return the exception for a file that is not text in `encoding`."""
    return catalogue.WRONG_ENCODING.make_error(
        Location(str(path)), encoding=encoding.removesuffix("-sig")
    )
