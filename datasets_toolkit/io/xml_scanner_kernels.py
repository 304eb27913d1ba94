"""Tests whether a document is plain XML, for `xml_kernels`. The `.pxd` file declares the exports.

pugixml accepts much that is not XML. Plain XML is a subset that is well-formed if its tags match,
and for which pugixml and lxml give the same values. It has UTF-8 text, ASCII names, predefined
entities and character references, and no comments, CDATA, processing instructions, DOCTYPE or
namespaces.
"""

from itertools import product
from typing import Any

import cython

if not cython.compiled:
    BytePointer = Any
    CharPointer = Any
    Long = int
    memchr: Any
    memcmp: Any
    strchr: Any
    strlen: Any
    strncmp: Any
    strstr: Any
else:
    from cython.cimports.libc.string import memchr, memcmp, strchr, strlen, strncmp, strstr

# Plain XML stays well below libxml2's limits, so that lxml decides every case near one.
_MAX_DEPTH = cython.declare(Long, 128)
_MAX_NAME_BYTES = cython.declare(Long, 1024)
_MAX_ATTRIBUTES = cython.declare(Long, 32)

_DECLARATION_BYTES = cython.declare(
    bytes,
    "".join(
        f'<?xml version="1.0"{encoding}{standalone}{space}?>'.replace('"', quote)
        for encoding, standalone, space, quote in product(
            ("", ' encoding="utf-8"', ' encoding="UTF-8"'),
            ("", ' standalone="yes"', ' standalone="no"'),
            ("", " "),
            "\"'",
        )
    ).encode(),
)
_DECLARATIONS = cython.declare(CharPointer, _DECLARATION_BYTES)

# Bits of a byte's class.
_SPACE = cython.declare(cython.int, 1)
_NAME_START = cython.declare(cython.int, 2)
_NAME = cython.declare(cython.int, 4)
_LITERAL = cython.declare(cython.int, 8)


def _classify_byte(value: int) -> int:
    character = bytes([value])
    is_space = character in b" \t\r\n"
    starts_name = character.isalpha() or character == b"_"
    is_name = starts_name or character in b"0123456789.-"
    is_literal = is_space or (0x20 < value < 0x7F and character not in b"<&]\"'")
    return is_space * _SPACE | starts_name * _NAME_START | is_name * _NAME | is_literal * _LITERAL


_CLASS_BYTES = cython.declare(bytes, bytes(map(_classify_byte, range(256))))
_CLASSES = cython.declare(BytePointer, _CLASS_BYTES)


# The scanner's functions require NUL-terminated text. A `_skip_*` function returns the offset
# after the construct at `offset`, or -1 if that is not plain XML.


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_class(text: BytePointer, offset: Long, byte_class: cython.int) -> Long:
    while _CLASSES[text[offset]] & byte_class:
        offset += 1
    return offset


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _has_prefix(text: BytePointer, prefix: CharPointer) -> cython.bint:
    return not strncmp(cython.cast(CharPointer, text), prefix, strlen(prefix))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_name(text: BytePointer, offset: Long) -> Long:
    end: Long = _skip_class(text, offset, _NAME)
    return end if _CLASSES[text[offset]] & _NAME_START and end - offset <= _MAX_NAME_BYTES else -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_visible(code_point: Long) -> cython.bint:
    """Return whether XML allows `code_point`, and it is not XML whitespace."""
    return (
        0x20 < code_point < 0xD800
        or 0xE000 <= code_point <= 0xFFFD
        or 0x10000 <= code_point <= 0x10FFFF
    )


def get_sequence_length(lead_byte: Long) -> Long:
    """Return the number of bytes in the UTF-8 sequence that starts with `lead_byte`."""
    return 1 if lead_byte < 0xC0 else 2 if lead_byte < 0xE0 else 3 if lead_byte < 0xF0 else 4


def decode_code_point(text: BytePointer) -> Long:
    """Return the first code point, or -1 for a truncated or overlong UTF-8 sequence."""
    length: Long = get_sequence_length(text[0])
    if length == 1 or text[0] >= 0xF8:
        return text[0] if text[0] < 0x80 else -1
    code_point: Long = text[0] & (0x7F >> length)
    index: Long
    for index in range(1, length):
        if text[index] & 0xC0 != 0x80:
            return -1
        code_point = code_point << 6 | text[index] & 0x3F
    minimum: Long = 0x80 if length == 2 else 0x800 if length == 3 else 0x10000
    return code_point if code_point >= minimum else -1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _skip_reference(text: BytePointer, offset: Long) -> Long:
    if _has_prefix(text + offset, b"&lt;") or _has_prefix(text + offset, b"&gt;"):
        return offset + 4
    if _has_prefix(text + offset, b"&amp;"):
        return offset + 5
    if _has_prefix(text + offset, b"&quot;") or _has_prefix(text + offset, b"&apos;"):
        return offset + 6
    if text[offset + 1] != ord("#"):
        return -1
    base: Long = 16 if text[offset + 2] == ord("x") else 10
    start: Long = offset + (3 if base == 16 else 2)
    code_point: Long = 0
    for offset in range(start, start + 8):
        letter: Long = text[offset] | 0x20
        if ord("0") <= text[offset] <= ord("9"):
            code_point = code_point * base + text[offset] - ord("0")
        elif base == 16 and ord("a") <= letter <= ord("f"):
            code_point = code_point * base + letter - ord("a") + 10
        else:
            return offset + 1 if text[offset] == ord(";") and _is_visible(code_point) else -1
    return -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_characters(text: BytePointer, offset: Long, terminator: cython.uchar) -> Long:
    """Return the offset of `terminator`, which is `<` or a quote, or -1."""
    while offset >= 0:
        offset = _skip_class(text, offset, _LITERAL)
        if text[offset] == terminator:
            return offset
        if text[offset] == ord("&"):
            offset = _skip_reference(text, offset)
        elif text[offset] == ord("<") or _has_prefix(text + offset, b"]]>"):
            return -1
        elif _is_visible(decode_code_point(text + offset)):
            offset += get_sequence_length(text[offset])
        else:
            return -1
    return -1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _skip_attributes(text: BytePointer, offset: Long) -> Long:
    first_offset: Long = offset
    _index: Long
    for _index in range(_MAX_ATTRIBUTES):
        start: Long = _skip_class(text, offset, _SPACE)
        if start == offset or not _CLASSES[text[start]] & _NAME_START:
            return start
        end: Long = _skip_name(text, start)
        if end < 0 or text[end] != ord("=") or _has_prefix(text + start, b"xml"):
            return -1
        # A duplicate name. A match inside an earlier value only sends the file to lxml.
        for offset in range(first_offset, start):
            if _CLASSES[text[offset - 1]] & _SPACE and not memcmp(
                text + offset, text + start, end + 1 - start
            ):
                return -1
        if text[end + 1] != ord('"') and text[end + 1] != ord("'"):
            return -1
        offset = _skip_characters(text, end + 2, text[end + 1]) + 1
        if offset == 0:
            return -1
    return -1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _skip_prolog(text: BytePointer) -> Long:
    offset: Long = 3 if _has_prefix(text, b"\xef\xbb\xbf") else 0
    if _has_prefix(text + offset, b"<?"):
        declaration: CharPointer = _DECLARATIONS
        while declaration != cython.NULL:
            length: Long = strchr(declaration, ord(">")) + 1 - declaration
            if not strncmp(cython.cast(CharPointer, text + offset), declaration, length):
                return _skip_class(text, offset + length, _SPACE)
            declaration = strstr(declaration + length, b"<?")
        return -1
    return _skip_class(text, offset, _SPACE)


def is_plain(text: BytePointer, size: Long) -> cython.bint:
    """Return whether `text` is plain XML. It is left to pugixml to check that end tags match."""
    offset: Long = _skip_prolog(text)
    if offset < 0 or text[offset] != ord("<"):
        return False
    depth: Long = 0
    while True:
        is_end_tag: cython.bint = text[offset + 1] == ord("/")
        is_start_tag: cython.bint = not is_end_tag
        offset = _skip_name(text, offset + 1 + is_end_tag)
        if offset >= 0 and is_start_tag and text[offset] != ord(">"):
            offset = _skip_attributes(text, offset)
            if offset >= 0 and text[offset] == ord("/"):
                is_start_tag = False
                offset += 1
        depth += is_start_tag - is_end_tag
        if offset < 0 or text[offset] != ord(">") or not 0 <= depth <= _MAX_DEPTH:
            return False
        start: Long = offset + 1
        if depth == 0:
            return _skip_class(text, start, _SPACE) == size
        offset = _skip_characters(text, start, ord("<"))
        if offset < 0:
            return False
        # libxml2 drops a leaf's leading whitespace if a carriage return follows it.
        if (
            is_start_tag
            and text[offset + 1] == ord("/")
            and _CLASSES[text[start]] & _SPACE
            and memchr(text + start, ord("\r"), offset - start) != cython.NULL
        ):
            return False
