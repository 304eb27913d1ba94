"""Reads a shard of annotation files with `xml_kernels`, and passes unusual ones through lxml."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from lxml import etree

from datasets_toolkit.geometry.arrays import Bools, Rows, Values
from datasets_toolkit.io.source import DEFAULT_ENCODING
from datasets_toolkit.io.xml_files import parse_xml_file
from datasets_toolkit.io.xml_kernels import ESCAPED_NAME_PREFIX, ShardParser, decode_remainder
from datasets_toolkit.schema import DataError, Location, Problem, make_object_column
lazy from datasets_toolkit.formats.xml.layouts import normalise_layout
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import voc as voc_catalogue

MAX_FILE_BYTES = 32 << 20
"""The limit on one image's file: about 120,000 objects."""

Record = dict[str, Any]
"""An element as nested dicts, in the form that `xml_kernels` describes."""


class Level(NamedTuple):
    """What to read from the elements at one depth. `ShardParser` gives the rules.

    Attributes:
        tag: The tag of the elements.
        fields: The inner tags of each child to read, or () to read the child's own text.
        keeps_remainder: Whether to keep what no field or deeper level reads.
    """

    tag: str
    fields: Mapping[str, tuple[str, ...]]
    keeps_remainder: bool = True


class TextColumn(NamedTuple):
    """A dictionary-encoded column.

    Attributes:
        texts: The distinct texts, then None, so that code -1 selects None.
        codes: (N,) int32 indices into `texts`. A field with K inner tags has K for each row.
    """

    texts: list[str | None]
    codes: Rows

    def strip_texts(self) -> TextColumn:
        """Return the column without outer whitespace, and with None for a blank text."""
        return TextColumn([(text and text.strip()) or None for text in self.texts], self.codes)

    def decode_values(self) -> Values:
        """Return the (N,) object array of texts."""
        return make_object_column(self.texts)[self.codes]


class ElementTable(NamedTuple):
    """The elements of one level.

    Attributes:
        parent_rows: (N,) int32 ascending rows of the level before.
        columns: The values of each field, by tag.
        remainders: The distinct encoded remainders, if the level keeps them.
        remainder_codes: (N,) int32 indices into `remainders`, if the level keeps them.
    """

    parent_rows: Rows
    columns: dict[str, TextColumn]
    remainders: list[bytes]
    remainder_codes: Rows

    def decode_remainders(self, required_texts: Collection[str] | None = None) -> list[Record]:
        """Return a new record for each of `remainders`; an empty one if it has no required text."""
        names: dict[str, str] = {}
        patterns = [text.encode() for text in required_texts or ()]
        return [
            decode_remainder(data, names)
            if required_texts is None or any(map(data.__contains__, patterns))
            else {}
            for data in self.remainders
        ]

    def has_remainder_tag(self, tag: str) -> Bools:
        """Return the (N,) mask of the remainders with a leaf of this tag, in any case."""
        pattern = _encode_leaf_name(tag)
        has_tag = np.array([pattern in data.lower() for data in self.remainders], bool)
        return np.asarray(has_tag[self.remainder_codes], bool)


def find_leaf_text(remainder: bytes, tag: str) -> bytes:
    """Return the stripped UTF-8 text of the first leaf with `tag` at any depth, or b"" if none."""
    return remainder.partition(_encode_leaf_name(tag))[2].partition(b"\0")[0].strip()


def read_tables(
    paths: Sequence[str | None],
    levels: Sequence[Level],
    problems: list[Problem],
    encoding: str = DEFAULT_ENCODING,
    irregular_rows: Collection[int] = (),
) -> tuple[list[ElementTable], Bools]:
    """Read files into one table for each of `levels`.

    Args:
        paths: One file for each row of the first table. None gives an empty row.
        levels: The root element, then each nested level.
        problems: Receives the reason why a file is rejected. Its row is empty.
        encoding: The encoding of a file that is not valid in its declared one, or in UTF-8.
        irregular_rows: The files that need `normalise_layout` even if they are plain XML.

    Returns:
        The tables, and (N,) bool, which is False for a rejected file.
    """
    encoded_paths = os.fsencode("".join([f"{path or ''}\0" for path in paths])).split(b"\0")[:-1]
    for row in irregular_rows:
        encoded_paths[row] = b""
    parser = ShardParser(encoded_paths, list(levels))
    is_readable = np.ones(len(paths), bool)
    while (row := parser.parse_plain_files()) < len(paths):
        if (path := paths[row]) is not None:
            try:
                parser.append_document(_normalise_file(path, levels[0].tag, encoding))
                continue
            except DataError as error:
                problems += error.problems
            except OSError as error:
                problems.append(
                    format_catalogue.FILE_READ_ERROR.report(Location(path), reason=error.strerror)
                )
            is_readable[row] = False
        parser.append_empty_row()
    tables = []
    for level_index, level in enumerate(levels):
        columns = {}
        for field_index, tag in enumerate(level.fields):
            texts, codes = parser.get_field(level_index, field_index)
            columns[tag] = TextColumn([*texts, None], codes)
        parent_rows = parser.get_parent_rows(level_index)
        tables.append(ElementTable(parent_rows, columns, *parser.get_remainders(level_index)))
    return tables, is_readable


def restore_text(record: Record, tag: str, text: object) -> Record:
    """Return a copy of a remainder, with a `text` that the column of `tag` cannot hold."""
    element = record.get(tag)
    return {**record, tag: {**element, "#text": text} if isinstance(element, dict) else text}


def _encode_leaf_name(tag: str) -> bytes:
    """Return the bytes that precede a leaf's text in an encoded remainder."""
    return b"\x01%b\0" % tag.encode()


def _normalise_file(path: str, root_tag: str, encoding: str) -> bytes:
    """Validate a file with lxml, and return it as `ShardParser.append_document` requires."""
    root = parse_xml_file(path, MAX_FILE_BYTES, encoding)
    normalise_layout(root)
    if root.tag != root_tag:
        problem = voc_catalogue.NOT_ANNOTATION.report(
            Location(path, detail=f"it is <{root.tag!s}>")
        )
        # A file with boxes in it was meant to be read.
        has_boxes = root.find(".//{*}bndbox") is not None
        raise DataError([problem.with_severity("error" if has_boxes else "warning")])
    data = etree.tostring(root, encoding="utf-8")
    if not any(text.encode() in data for text in ("xmlns", "xml:", ESCAPED_NAME_PREFIX)):
        return data
    # pugixml has no namespaces, so each `{uri}name` is replaced by a name that encodes it.
    for element in root.iter():
        attributes = {_escape_name(name): value for name, value in element.items()}
        element.tag = _escape_name(str(element.tag))
        element.attrib.clear()
        element.attrib.update(attributes)
    etree.cleanup_namespaces(root)
    return etree.tostring(root, encoding="utf-8")


def _escape_name(name: str) -> str:
    is_simple = name.isascii() and "{" not in name and ":" not in name
    return name if is_simple else ESCAPED_NAME_PREFIX + name.encode().hex()
