"""Compares the pugixml reader with lxml. `DTK_XML_SEEDS` sets the number of mutation seeds."""

import os
from itertools import batched

import pytest

from datasets_toolkit.formats.xml import records
from datasets_toolkit.formats.xml.records import Level, read_tables
from datasets_toolkit.io.xml_files import parse_xml_file
from datasets_toolkit.schema import DataError
from tests.formats.xml.mutation import DOCUMENT, mutate_document

ROOT_LEVEL = [Level("annotation", {}, keeps_remainder=True)]


def convert_element(element):
    values_by_name = {}
    for child in element:
        value = convert_element(child) if len(child) or child.keys() else child.text or ""
        values_by_name.setdefault(child.tag, []).append(value)
    record = {name: values if values[1:] else values[0] for name, values in values_by_name.items()}
    record |= {f"@{name}": value for name, value in element.items()}
    return record | ({"#text": text} if (text := (element.text or "").strip()) else {})


def read_with_lxml(path):
    try:
        root = parse_xml_file(path, records.MAX_FILE_BYTES)
    except DataError:
        return None
    return convert_element(root) if root.tag == "annotation" else None


def write_documents(directory, documents):
    paths = [directory / f"{index}.xml" for index in range(len(documents))]
    for path, document in zip(paths, documents, strict=True):
        path.unlink(missing_ok=True)  # Overwriting a file makes ext4 flush it, which is slow.
        path.write_bytes(document)
    return list(map(str, paths))


def assert_equals_lxml(directory, documents):
    """Return the number of documents that both readers accept."""
    paths = write_documents(directory, documents)
    problems = []
    (table,), is_readable = read_tables(paths, ROOT_LEVEL, problems)
    remainders = table.decode_remainders()
    for row, path in enumerate(paths):
        actual = remainders[table.remainder_codes[row]] if is_readable[row] else None
        assert repr(actual) == repr(read_with_lxml(path)), documents[row][:2000]
    assert len(problems) == (~is_readable).sum()
    return is_readable.sum()


def test_mutated_files_are_read_or_rejected_as_by_lxml(tmp_path):
    seeds = range(int(os.environ.get("DTK_XML_SEEDS", "2000")))
    accepted_count = sum(
        assert_equals_lxml(tmp_path, list(map(mutate_document, shard)))
        for shard in batched(seeds, 100, strict=False)
    )
    assert 0.2 < accepted_count / len(seeds) < 0.8


@pytest.mark.parametrize(
    "make_content",
    [
        lambda: "<a>" * 255 + "</a>" * 255,
        lambda: "<a>" * 257 + "</a>" * 257,
        lambda: "<a>" * 100_000 + "</a>" * 100_000,
        lambda: f"<{'a' * 60_000}/>",
        lambda: "<a" + "".join(f' b{index % 40}="1"' for index in range(40)) + "/>",
        lambda: "<a" + "".join(f' b{index % 40}="1"' for index in range(41)) + "/>",
        lambda: f"<a>{'x' * 5_000_000}</a>",
        lambda: f"<a>{'x' * 11_000_000}</a>",
    ],
)
def test_limits_equal_those_of_lxml(tmp_path, make_content):
    assert_equals_lxml(tmp_path, [f"<annotation>{make_content()}</annotation>".encode(), DOCUMENT])


def test_text_after_the_kernel_buffer_is_not_ignored(tmp_path):
    assert assert_equals_lxml(tmp_path, [DOCUMENT.ljust(1 << 21) + b"x"]) == 0


def test_plain_files_do_not_use_lxml(tmp_path, monkeypatch):
    monkeypatch.delattr(records, "parse_xml_file")
    documents = [
        DOCUMENT,
        DOCUMENT.replace(b"\n", b"\r\n"),
        DOCUMENT.replace(b"<annotation>", b'<annotation verified="yes">'),
        DOCUMENT.replace(b"dog", b"caf&#233;"),
        b"\xef\xbb\xbf<?xml version='1.0' encoding='utf-8'?>\n" + DOCUMENT,
    ]
    assert assert_equals_lxml(tmp_path, documents) == len(documents)


def test_unreadable_paths_have_empty_rows_in_order(tmp_path):
    (path,) = write_documents(tmp_path, [DOCUMENT])
    paths = [str(tmp_path / "missing.xml"), path, None, str(tmp_path), path]
    levels = [*ROOT_LEVEL, Level("object", {"name": ()}, keeps_remainder=False)]
    problems = []
    (_, objects), is_readable = read_tables(paths, levels, problems)
    assert is_readable.tolist() == [False, True, True, False, True]
    assert [problem.places[0].file for problem in problems] == [paths[0], paths[3]]
    assert objects.parent_rows.tolist() == [1, 1, 4, 4]
    assert objects.columns["name"].decode_values().tolist() == ["猫", "dog"] * 2


def test_many_distinct_texts_keep_their_rows(tmp_path):
    names = [f"class{index % 5000}" for index in range(10_000)]
    objects = "".join(f"<object><name>{name}</name></object>" for name in names)
    paths = write_documents(tmp_path, [f"<annotation>{objects}</annotation>".encode()])
    levels = [*ROOT_LEVEL, Level("object", {"name": ()}, keeps_remainder=False)]
    column = read_tables(paths, levels, [])[0][1].columns["name"]
    assert column.texts == [*names[:5000], None]
    assert column.decode_values().tolist() == names
