"""Parses XML with lxml: nothing is fetched, no entity is expanded, and errors name the line."""

import os
import re

lazy from lxml import etree
lazy from lxml.etree import XMLParser, _Element

from datasets_toolkit.io.source import DEFAULT_ENCODING
from datasets_toolkit.schema import DataError, Location
lazy from datasets_toolkit.io.text_files import read_text
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import reading as reading_catalogue
lazy from datasets_toolkit.schema.catalogue import voc as voc_catalogue

MAX_XML_BYTES = 1 << 30
"""The default limit on one file. libxml2 also limits depth to 256 and a text node to 10 MB."""

_MIN_BYTES_TO_VERIFY = 5_000_000
"""A smaller document cannot reach libxml2's limit on one text node or attribute."""

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_FIRST_READ_BYTES = 1 << 16
_DECLARATION = re.compile(r"<\?xml\s[^>\n]*>")
_LATE_DECLARATION = re.compile(rb"(?:\xef\xbb\xbf)?(\s+)(<\?xml\s[^>]*>)")


def parse_xml_file(
    path: str | os.PathLike[str], max_bytes: int = MAX_XML_BYTES, encoding: str = DEFAULT_ENCODING
) -> _Element:
    """Return the root element of an XML file, without comments or blank text nodes.

    Args:
        path: The file.
        max_bytes: The limit on its size.
        encoding: Its encoding if it is not valid in the declared one, or in UTF-8.
    """
    data = _read_bytes(path, max_bytes)
    try:
        return parse_xml_bytes(data, path, create_parser())
    except DataError as error:
        is_undecodable = error.problems[0].code == "encoding" or b"\0" in data
        if encoding == DEFAULT_ENCODING or not is_undecodable:
            raise
    text = _DECLARATION.sub("", read_text(os.fspath(path), encoding), count=1)
    return parse_xml_bytes(text.encode(), path, create_parser())


def find_exceeded_limit(data: bytes, file_size: int, max_bytes: int) -> str | None:
    """Check XML that is about to be written against the limits of `parse_xml_file`.

    Args:
        data: One well-formed element.
        file_size: The size in bytes of the file once `data` is written.
        max_bytes: The limit on the file size that the format's reader applies.

    Returns:
        A description of the limit that is exceeded, or None.
    """
    if file_size > max_bytes:
        return f"{file_size:,} bytes, and the limit is {max_bytes:,}"
    if len(data) >= _MIN_BYTES_TO_VERIFY:
        try:
            etree.fromstring(data, create_parser())
        except etree.XMLSyntaxError:
            return "one text node or attribute is over 10 MB"
    return None


def create_parser() -> XMLParser:
    # Leave collect_ids alone: with it off, libxml2 reads an external DTD despite load_dtd.
    return etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_blank_text=True,
        remove_comments=True,
        remove_pis=True,
    )


def _read_bytes(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    """Read a whole file of at most `max_bytes`. A small file takes three system calls."""
    descriptor = os.open(path, _READ_FLAGS)
    try:
        data = os.read(descriptor, _FIRST_READ_BYTES)
        if len(data) < _FIRST_READ_BYTES:
            return data
        if os.fstat(descriptor).st_size > max_bytes:
            raise format_catalogue.FILE_TOO_LARGE.make_error(
                Location(str(path)), file_type="XML file", max_megabytes=max_bytes >> 20
            )
        with open(descriptor, "rb", closefd=False) as file:
            return data + file.read(max_bytes)
    finally:
        os.close(descriptor)


def parse_xml_bytes(data: bytes, path: str | os.PathLike[str], parser: XMLParser) -> _Element:
    if not data or data.isspace():
        raise reading_catalogue.EMPTY_FILE.make_error(Location(str(path)))
    if not data.removeprefix(b"\xef\xbb\xbf").strip():
        raise voc_catalogue.EMPTY_XML.make_error(Location(str(path)))
    # A template often leaves a blank line first. Moving it keeps the numbers of the other lines.
    if declaration := _LATE_DECLARATION.match(data):
        data = declaration[2] + declaration[1] + data[declaration.end() :]
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise _make_syntax_error(error.msg, Location(str(path), error.lineno or None)) from None
    # An entity in an attribute would be expanded on access, so a declaration alone is rejected.
    if (doctype := root.getroottree().docinfo.internalDTD) is not None:
        if declared := doctype.entities():
            raise _make_syntax_error(
                f"entity {declared[0].name!r} is declared", Location(str(path))
            )
        for log_entry in parser.error_log:
            if "ENTITY" in log_entry.type_name:
                raise _make_syntax_error(log_entry.message, Location(str(path), log_entry.line))
    return root


def _make_syntax_error(reason: str, location: Location) -> Exception:
    reason = reason.partition(", line ")[0].partition("\n")[0]
    location, lowercase_reason = location._replace(detail=reason), reason.lower()
    if lowercase_reason.startswith(("entity '", "maximum entity", "detected an entity")):
        return voc_catalogue.XML_ENTITY.make_error(location)
    if "entityref" in lowercase_reason:
        return voc_catalogue.BARE_AMPERSAND.make_error(location._replace(detail=""))
    if "XML_PARSE_HUGE" in reason:
        return voc_catalogue.XML_LIMIT_EXCEEDED.make_error(location._replace(detail=""))
    if "encoding" in lowercase_reason or "utf-8" in lowercase_reason:
        return voc_catalogue.WRONG_XML_ENCODING.make_error(location)
    return voc_catalogue.INVALID_XML.make_error(location)
