"""Reads many small XML files with pugixml, without the GIL, into dictionary-encoded columns.

pugixml accepts much that is not XML, so it gets only files that `xml_scanner_kernels` finds to be
plain XML. The caller validates any other file with lxml.

A leaf is an element with no attributes and no child elements. What no column takes from an
element is its remainder, which `decode_remainder` converts to a dict. There, a leaf is its text.
Any other element is a dict of its children, with `@name` for an attribute, `#text` for its
stripped text, and a list where a tag is repeated.
"""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from numpy.typing import NDArray

    Attribute = Any
    BytePointer = Any
    CharPointer = Any
    ColumnPointer = Any
    Document = Any
    FieldPointer = Any
    IntegersPointer = Any
    LevelPointer = Any
    Node = Any
    OutCharPointer = Any
    String = Any
    Strings = Any
    XmlLevels = Any
    decode_code_point: Any
    get_sequence_length: Any
    is_element: Any
    is_plain: Any
    is_unicode_space: Any
    parse_in_place: Any
    read_file_head: Any
    strcmp: Any
    strlen: Any

    OutBytes = NDArray[np.uint8]
    OutIntegers = NDArray[np.int32]
    Long = int
else:
    from cython.cimports.datasets_toolkit.io.file_access import read_file_head
    from cython.cimports.datasets_toolkit.io.pugixml import (
        Attribute,
        BytePointer,
        CharPointer,
        ColumnPointer,
        Document,
        FieldPointer,
        IntegersPointer,
        LevelPointer,
        Node,
        OutCharPointer,
        String,
        Strings,
        XmlLevels,
        is_element,
        is_unicode_space,
        parse_in_place,
    )
    from cython.cimports.datasets_toolkit.io.xml_scanner_kernels import (
        decode_code_point,
        get_sequence_length,
        is_plain,
    )
    from cython.cimports.libc.string import strcmp, strlen

    OutBytes = cython.typedef(cython.uchar[::1])
    OutIntegers = cython.typedef(cython.int[::1])
    Long = cython.typedef(cython.longlong)

ESCAPED_NAME_PREFIX = "\u01c2"
"""`decode_remainder` reads what follows this character in a name as hexadecimal UTF-8."""

# This is well below libxml2's limit on one text node, so that lxml decides every case near it.
_BUFFER_BYTES = cython.declare(Long, 1 << 21)

# In a remainder, a kind byte precedes each NUL-terminated name, and a text follows a leaf's name.
_LEAF = cython.declare(cython.char, 1)
_OPEN = cython.declare(cython.char, 2)
_CLOSE = cython.declare(cython.char, 3)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_leaf(element: Node) -> cython.bint:
    # Two text nodes are never adjacent, so one of any two children is an element.
    child: Node = element.first_child()
    return (
        element.first_attribute().empty() and not is_element(child) and child.next_sibling().empty()
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_only_child(element: Node, tag: CharPointer) -> Node:
    """Return the child with `tag`, or an empty node if there is none or more than one."""
    child: Node = element.child(tag)
    return child if child.next_sibling(tag).empty() else Node()


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _has_remainder(element: Node) -> cython.bint:
    """Return whether `element` has an attribute, or a child element that is not consumed."""
    child: Node = element.first_child()
    while not child.empty() and not child.name()[0]:
        child = child.next_sibling()
    return not (child.empty() and element.first_attribute().empty())


@cython.final
@cython.cclass
class ShardParser:
    """Appends one row to the first level for each document. It is not thread-safe.

    Each later level has a row for each direct child, with its tag, of an element of the level
    before it. A blank leaf has no row.

    A field is a tag, and the inner tags of that element. It has one value in a row for each inner
    tag, or the element's own text if there are no inner tags. The value is missing where a tag is
    absent or repeated, and for an empty leaf that is not an inner one.

    Args:
        paths: One path from `os.fsencode` for each document. An empty one cannot be read.
        levels: The tag, the fields and whether to keep remainders, for the root element and each
            nested level. It must not be empty, and no tag may be empty.
    """

    paths: Strings
    levels: XmlLevels
    document: Document
    buffer: OutBytes
    text: String
    remainder: String

    def __init__(self, paths: list[bytes], levels: list[Any]) -> None:
        self.paths = paths
        self.buffer = np.empty(_BUFFER_BYTES + 1, np.uint8)
        self.levels.resize(len(levels))
        for level_index, (tag, fields, keeps_remainder) in enumerate(levels):
            level: LevelPointer = cython.address(self.levels[level_index])
            level.tag = tag.encode()
            level.keeps_remainder = keeps_remainder
            level.fields.resize(len(fields))
            for field_index, (field_tag, inner_tags) in enumerate(fields.items()):
                field: FieldPointer = cython.address(level.fields[field_index])
                field.tag = field_tag.encode()
                field.inner_tags = [inner_tag.encode() for inner_tag in inner_tags]

    def parse_plain_files(self) -> int:
        """Read and append files without the GIL, from the first path that has no row.

        Returns:
            The number of paths if all have a row. Otherwise, the index of a file that cannot be
            read, is 2 MiB or larger, is not plain XML or has another root tag. Append its row
            with `append_document` or `append_empty_row`, and call this method again.
        """
        row: cython.size_t = self.levels[0].parent_rows.size()
        text: OutCharPointer = cython.cast(OutCharPointer, cython.address(self.buffer[0]))
        with cython.nogil:
            while row < self.paths.size():
                size: Long = read_file_head(self.paths[row].c_str(), text, _BUFFER_BYTES)
                if not 0 < size < _BUFFER_BYTES:
                    break
                text[size] = 0
                if not (
                    is_plain(cython.cast(BytePointer, text), size)
                    and parse_in_place(self.document, text, size)
                    and not strcmp(
                        self.document.document_element().name(), self.levels[0].tag.c_str()
                    )
                ):
                    break
                self._append_row(self.document.document_element(), 0, 0)
                row += 1
        return row

    def append_document(self, data: bytes) -> None:
        """Append a document as lxml serialises it, without the scanner.

        Args:
            data: Well-formed UTF-8 XML of a depth that lxml accepts, with no comments, CDATA,
                processing instructions or namespaces.
        """
        buffer = bytearray(data)
        text: OutCharPointer = buffer
        size: Long = len(buffer)
        if not parse_in_place(self.document, text, size):
            raise MemoryError(f"pugixml cannot parse a well-formed document of {size} bytes")
        self._append_row(self.document.document_element(), 0, 0)
        self.document.reset()

    def append_empty_row(self) -> None:
        """Append a row with no values and no children."""
        self._append_row(Node(), 0, 0)

    def get_parent_rows(self, level_index: Long) -> Any:
        """Return the (N,) int32 row, in the level before, of each row's parent element."""
        return _copy_integers(cython.address(self.levels.at(level_index).parent_rows))

    def get_field(self, level_index: Long, field_index: Long) -> tuple[list[Any], Any]:
        """Return a field's distinct texts, and each value's int32 index into them or -1."""
        level: LevelPointer = cython.address(self.levels.at(level_index))
        column: ColumnPointer = cython.address(level.fields.at(field_index).column)
        texts = [column.texts[index].decode("utf-8") for index in range(column.texts.size())]
        return texts, _copy_integers(cython.address(column.codes))

    def get_remainders(self, level_index: Long) -> tuple[list[bytes], Any]:
        """Return a level's distinct encoded remainders, and each row's int32 index into them."""
        column: ColumnPointer = cython.address(self.levels.at(level_index).remainders)
        return column.texts, _copy_integers(cython.address(column.codes))

    # An element that a column has consumed loses its name. Removing it would turn its parent into
    # a leaf, or the text that follows it into its parent's text.

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _append_row(
        self, element: Node, level_index: cython.size_t, parent_row: cython.int
    ) -> cython.int:
        level: LevelPointer = cython.address(self.levels[level_index])
        row: cython.int = level.parent_rows.size()
        level.parent_rows.push_back(parent_row)
        index: cython.size_t
        for index in range(level.fields.size()):
            self._consume_field(element, cython.address(level.fields[index]))
        if level_index + 1 < self.levels.size():
            tag: CharPointer = self.levels[level_index + 1].tag.c_str()
            child: Node = element.child(tag)
            while not child.empty():
                if not _is_leaf(child) or self._strip_text(child):
                    self._append_row(child, level_index + 1, row)
                child.set_name(b"")
                child = child.next_sibling(tag)
        if level.keeps_remainder:
            self.remainder.clear()
            self._encode_remainder(element)
            level.remainders.append(self.remainder)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _consume_field(self, parent: Node, field: FieldPointer) -> cython.int:
        column: ColumnPointer = cython.address(field.column)
        element: Node = _find_only_child(parent, field.tag.c_str())
        if field.inner_tags.empty():
            is_empty_leaf: cython.bint = _is_leaf(element) and element.first_child().empty()
            return self._consume_text(Node() if is_empty_leaf else element, column)
        index: cython.size_t
        for index in range(field.inner_tags.size()):
            self._consume_text(_find_only_child(element, field.inner_tags[index].c_str()), column)
        if not (_is_leaf(element) or _has_remainder(element) or self._strip_text(element)):
            element.set_name(b"")
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _consume_text(self, element: Node, column: ColumnPointer) -> cython.int:
        """Append the text of `element` to `column`. Attributes and children stay behind."""
        if not element.empty() and _is_leaf(element):
            self.text.assign(element.first_child().value())
            column.append(self.text)
            element.set_name(b"")
        elif self._strip_text(element):
            column.append(self.text)
            element.first_child().set_value(b"")
        else:
            column.codes.push_back(-1)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _strip_text(self, element: Node) -> Long:
        """Set `text` to the text before the first child, as `str.strip` would. Return its size."""
        text: BytePointer = cython.cast(BytePointer, element.first_child().value())
        start: Long = 0
        end: Long = 0
        offset: Long = 0
        while text[offset]:
            next_offset: Long = offset + get_sequence_length(text[offset])
            if not is_unicode_space(decode_code_point(text + offset)):
                start = start if end else offset
                end = next_offset
            offset = next_offset
        self.text.assign(cython.cast(CharPointer, text + start), end - start)
        return end - start

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _encode_remainder(self, element: Node) -> cython.int:
        child: Node = element.first_child()
        while not child.empty():
            if child.name()[0] and _is_leaf(child):
                self._encode_leaf(b"", child.name(), child.first_child().value())
            elif child.name()[0]:
                self.remainder.push_back(_OPEN)
                self.remainder.append(child.name(), strlen(child.name()) + 1)
                self._encode_remainder(child)
                self.remainder.push_back(_CLOSE)
            child = child.next_sibling()
        attribute: Attribute = element.first_attribute()
        while not attribute.empty():
            self._encode_leaf(b"@", attribute.name(), attribute.value())
            attribute = attribute.next_attribute()
        if self._strip_text(element):
            self._encode_leaf(b"#", b"text", self.text.c_str())
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def _encode_leaf(self, prefix: CharPointer, name: CharPointer, text: CharPointer) -> cython.int:
        self.remainder.push_back(_LEAF)
        self.remainder.append(prefix)
        self.remainder.append(name, strlen(name) + 1)
        self.remainder.append(text, strlen(text) + 1)
        return 0


@cython.cfunc
def _copy_integers(integers: IntegersPointer) -> Any:
    array = np.empty(integers.size(), np.int32)
    out: OutIntegers = array
    index: cython.size_t
    for index in range(integers.size()):
        out[index] = integers[0][index]
    return array


def decode_remainder(data: bytes, names: dict[str, str]) -> dict[str, Any]:
    """Convert an encoded remainder to a dict.

    Args:
        data: An unmodified item from `ShardParser.get_remainders`.
        names: A cache of decoded names, through which equal keys share one string.
    """
    text: CharPointer = data
    record: dict[str, Any] = {}
    ancestors: list[dict[str, Any]] = []
    while text[0]:
        kind: cython.char = text[0]
        text += 1
        if kind == _CLOSE:
            record = ancestors.pop()
            continue
        escaped_name: str = text.decode("utf-8")
        text += strlen(text) + 1
        name = names.get(escaped_name)
        if name is None:
            name = names[escaped_name] = _unescape_name(escaped_name)
        value: Any
        if kind == _LEAF:
            value = text.decode("utf-8")
            text += strlen(text) + 1
        else:
            value = {}
        if name not in record:
            record[name] = value
        elif type(record[name]) is list:
            record[name].append(value)
        else:
            record[name] = [record[name], value]
        if kind == _OPEN:
            ancestors.append(record)
            record = value
    return record


@cython.cfunc
def _unescape_name(name: str) -> str:
    head, _, digits = name.partition(ESCAPED_NAME_PREFIX)
    return head + bytes.fromhex(digits).decode() if digits else name
