"""Generates damaged and unusual variants of a VOC annotation file."""

import random
import re

from tests.formats.xml.files import (
    make_annotation,
    make_box,
    make_object,
)

_OBJECT_FIELDS = (
    "<pose>Left</pose>\n\t<difficult>0</difficult><truncated>1</truncated><occluded/>"
    "<actions><jumping>1</jumping></actions><tag id=\"4\" by='é'>x</tag><tag>y &amp; z</tag>"
    f"<part>\n<name>head</name>{make_box(12, 22, 14.5, 24)}</part>"
)
DOCUMENT = make_annotation(
    make_object("猫", fields=_OBJECT_FIELDS),
    make_object("dog", fields="<difficult>1</difficult>"),
    filename="a.jpg",
    fields="<source>\n<database> VOC </database></source>",
).encode()

_TEXT_FRAGMENTS = [
    *" \t\r\n<>/&;=\"']:#-.0x\0\x01\x0b\x7f\x85\xa0\u01c2\u2028\u3000\ufeff\ufffe\U0001f600",
    *["\r\n", " \r\n ", "  ", "]]>", "]]", "&amp;", "&lt;", "&quot;", "&apos;", "&x;", "&amp"],
    *["&#65;", "&#x41;", "&#X41;", "&#xe9;", "&#0;", "&#1;", "&#13;", "&#32;", "&#160;", "&#;"],
    *["&#xD800;", "&#xFFFF;", "&#x110000;", "&#4294967361;", "&#0000000065;", "&#6a;"],
    *["<!-- c -->", "<!-- -- -->", "<![CDATA[ <c> ]]>", "<?p q?>", "<a/>", "<a></a>", "<a> </a>"],
    *["<a>", "</a>", "<1/>", "<é/>", "<p:a/>", '<p:a xmlns:p="u" p:b="1"/>', "<\u01c241/>"],
    *["<object/>", "<object> </object>", "<object>x</object>", "<object>\xa0</object>"],
    *["<part/>", "<name>n</name>", "<xmin>1</xmin>", "<size/>", "<occluded>no</occluded>"],
    *[' a="1"', " a='1' a='2'", ' a="1"b="2"', " a", " a=1", ' a = "1"', ' a="<"', ' a=">&lt;"'],
    *[' a=" \t\r\n&#10;"', ' xmlns="u"', ' xmlns=""', ' xml:space="preserve"', ' xml:id="1"'],
]
_FRAGMENTS = [
    *map(str.encode, _TEXT_FRAGMENTS),
    *[b"\x80", b"\xe9", b"\xc0\x80", b"\xe0\x80\xbc", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"],
    *[b"\xf8\x90\x80\x80", b"\xe7\x8c"],
]
_PROLOGS = [
    b"\xef\xbb\xbf",
    b'<?xml version="1.0" encoding="UTF-8"?>\n',
    b"<?xml version='1.0' standalone='yes' ?>",
    b'\n<?xml version="1.0"?>',
    b'<?xml version="1.0" encoding="ISO-8859-1"?>',
    b"<!DOCTYPE annotation>",
    b'<!DOCTYPE annotation [<!ENTITY x "y">]>',
    b'<!DOCTYPE annotation [<!ATTLIST name a CDATA "1">]>',
]


def mutate_document(seed):
    """Return `DOCUMENT` with up to three random edits, most of them at the edge of a tag."""
    generator = random.Random(seed)
    data = (generator.choice(_PROLOGS) if generator.random() < 0.2 else b"") + DOCUMENT
    if generator.random() < 0.2:
        data = data.replace(b"\n", b"\r\n")
    for _ in range(generator.choice([1, 1, 1, 2, 2, 3])):
        tag_ends = [match.end() for match in re.finditer(b">", data)] or [0]
        start = generator.choice(tag_ends) - generator.choice([0, 0, 0, 1])
        if generator.random() < 0.25:
            start = generator.randrange(len(data) + 1)
        end, fragment = start, generator.choice(_FRAGMENTS)
        edit = generator.random()
        if edit < 0.02:
            end, fragment = len(data), b""
        elif edit < 0.1:
            end, fragment = start + generator.choice([1, 2, 9]), b""
        elif edit < 0.3:
            end = max(start, data.find(b"<", start))
        elif edit < 0.4 and (leaves := list(re.finditer(rb"<(\w+)>[^<]*</\1>", data))):
            leaf = generator.choice(leaves)
            (start, end), fragment = leaf.span(), leaf[0] * generator.choice([0, 2])
        data = data[:start] + fragment + data[end:]
    return data
