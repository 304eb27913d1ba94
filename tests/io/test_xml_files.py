import pytest

from datasets_toolkit.io.xml_files import parse_xml_file
from datasets_toolkit.schema import DataError
from tests.support import write_tree


def capture_error(tmp_path, text, **options):
    with pytest.raises(DataError) as raised:
        parse_xml_file(write_tree(tmp_path, {"a.xml": text}) / "a.xml", **options)
    (problem,) = raised.value.problems
    assert problem.places[0].file == str(tmp_path / "a.xml")
    return problem


@pytest.mark.parametrize("encoding", ["GBK", "UTF-16", "Shift_JIS", "utf-8"])
def test_a_declared_encoding_is_used(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><a>猫</a>'
    assert (
        parse_xml_file(write_tree(tmp_path, {"a.xml": text.encode(encoding)}) / "a.xml").text
        == "猫"
    )


def test_an_undeclared_encoding_is_named_as_the_cause(tmp_path):
    assert capture_error(tmp_path, "<a>café</a>".encode("cp1252")).code == "encoding"


def test_a_syntax_error_has_its_line(tmp_path):
    problem = capture_error(tmp_path, "<a>\n<b>\n</a>")
    assert (problem.code, problem.places[0].line) == ("malformed", 3)


@pytest.mark.parametrize(
    "text",
    [
        "<a>&x;</a>",
        '<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>',
        '<!DOCTYPE a [<!ENTITY x "y">]><a b="&x;"/>',
        '<!DOCTYPE a [<!ENTITY x SYSTEM "{other}">]><a>&x;</a>',
        '<!DOCTYPE a SYSTEM "{other}"><a b="&x;"/>',
    ],
)
def test_entities_are_neither_expanded_nor_fetched(tmp_path, text):
    other = write_tree(tmp_path, {"other.dtd": '<!ENTITY x "fetched">'}) / "other.dtd"
    problem = capture_error(tmp_path, text.format(other=other))
    assert problem.code == "xml-entity"
    assert "fetched" not in problem.places[0].detail


def test_an_external_dtd_is_not_read(tmp_path):
    broken = write_tree(tmp_path, {"other.dtd": "<!reading this would fail"}) / "other.dtd"
    assert (
        parse_xml_file(
            write_tree(tmp_path, {"a.xml": f'<!DOCTYPE a SYSTEM "{broken}"><a/>'}) / "a.xml"
        ).tag
        == "a"
    )


def test_predefined_entities_and_a_plain_doctype_are_accepted(tmp_path):
    assert (
        parse_xml_file(
            write_tree(tmp_path, {"a.xml": "<!DOCTYPE a><a>&amp;&#65;</a>"}) / "a.xml"
        ).text
        == "&A"
    )


def test_limits(tmp_path):
    assert capture_error(tmp_path, "<a>" * 300 + "</a>" * 300).code == "too-large"
    large = f"<a>{'x' * (1 << 20)}</a>"
    assert capture_error(tmp_path, large, max_bytes=1 << 20).code == "too-large"
    assert len(parse_xml_file(tmp_path / "a.xml").text) == 1 << 20
