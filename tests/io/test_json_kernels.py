"""The simdjson kernel against the standard library's parser."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_toolkit.io.json_kernels import PADDING, RecordParser

KEYS = ["a", "bb", "é"]
NUMBERS = st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False, allow_infinity=False)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(max_size=5),
    lambda values: (
        st.lists(values, max_size=4) | st.dictionaries(st.text(max_size=2), values, max_size=3)
    ),
    max_leaves=8,
)
RECORDS = st.lists(
    st.dictionaries(st.sampled_from([*KEYS, "", "b", "other"]), JSON_VALUES), min_size=1, max_size=5
)


def parse_text(text):
    parser, data = RecordParser(KEYS), text.encode(errors="surrogatepass")
    buffer = np.frombuffer(data + bytes(PADDING), np.uint8)
    return parser, parser.parse_records(buffer, 0, len(data))


def parse_values(values):
    parser, _ = parse_text(json.dumps([{"a": value} for value in values]))
    return parser, parser.get_positions("a")


@given(RECORDS, st.booleans())
def test_values_and_keys_equal_those_of_json(records, ensure_ascii):
    parser, record_count = parse_text(json.dumps(records, ensure_ascii=ensure_ascii, indent=1))
    assert record_count == len(records)
    assert set(parser.list_keys()) == set().union(*records)
    for key in KEYS:  # `repr` tells 1 from 1.0 and True, and 0.0 from -0.0.
        expected = [record.get(key) for record in records]
        assert repr(parser.build_values(parser.get_positions(key))) == repr(expected)
    expected = [
        {key: value for key, value in record.items() if key not in KEYS} or None
        for record in records
    ]
    assert repr(parser.build_undeclared()) == repr(expected)


@given(st.lists(st.lists(NUMBERS, max_size=5), min_size=1, max_size=5))
def test_numbers_equal_those_of_float(lists):
    parser, positions = parse_values(lists)
    numbers, offsets = parser.read_number_lists(positions)
    assert numbers.tolist() == [float(number) for numbers in lists for number in numbers]
    assert np.diff(offsets).tolist() == list(map(len, lists))
    assert parser.read_number_lists(positions, False)[0].shape == (len(numbers), 0)
    assert parser.read_floats(parser.list_items(positions)[0]).tolist() == numbers.tolist()


@pytest.mark.parametrize(
    "value", ["1", True, {}, [[1], 2], ["a", "b"], [None, None], [1, "a", "b"]]
)
def test_another_type_is_never_read_as_a_number(value):
    parser, positions = parse_values([value])
    assert parser.read_floats(positions) is None
    assert parser.read_integers(positions) is None
    assert parser.read_number_lists(positions) is None
    assert [parser.read_vectors(positions, length) for length in (1, 2)] == [None, None]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(2**63 - 1, [2**63 - 1]), (2.0, [2]), (None, [-1]), (2**63, None), (2.5, None), (1e18, None)],
)
def test_integers_are_exact_or_not_read(value, expected):
    parser, positions = parse_values([value])
    integers = parser.read_integers(positions)
    assert (None if integers is None else integers.tolist()) == expected


def test_last_duplicate_key_counts():
    parser, _ = parse_text('[{"a": {"k": 1, "k": 2}, "a": {"k": 3, "k": 4}}]')
    assert parser.build_values(parser.get_positions("a")) == [{"k": 4}]


@pytest.mark.parametrize(
    "text",
    [
        *("", "[]", "{}", "[1]", "[{}, []]", '[{"a": 1}', '[{"a": 1}] 2', '[{"a": 01}]'),
        *('[{"a": NaN}]', '[{"a": 1e999}]', f'[{{"a": {2**64}}}]', '[{"a": "\\ud800"}]'),
        json.dumps([{str(index): 0 for index in range(300)}]),
        json.dumps([{"k" * 40_000: 0}]),
        '[{"a": ' + "[" * 2000 + "]" * 2000 + "}]",
    ],
    ids=lambda text: text[:20],
)
def test_unsupported_text_gives_no_records(text):
    assert parse_text(text)[1] == 0


def test_missing_padding_is_rejected():
    with pytest.raises(ValueError, match=str(PADDING)):
        RecordParser(KEYS).parse_records(np.frombuffer(b"[{}]", np.uint8), 0, 4)
