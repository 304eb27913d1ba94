"""The one-pass scan of `segmentation` values accepts only what msgspec accepts."""

import json

import numpy as np
import pytest

from datasets_toolkit.formats.coco.fields import RESULTS
from datasets_toolkit.io.json_kernels import PADDING, RecordParser


def read_masks(*texts):
    data = f"[{','.join(f'{{"a": {text}}}' for text in texts)}]".encode()
    parser = RecordParser(["a"])
    parser.parse_records(np.frombuffer(data + bytes(PADDING), np.uint8), 0, len(data))
    return RESULTS.fields["segmentation"].from_parser(parser, parser.get_positions("a"))


def test_every_encoding_is_read():
    segmentations = [
        None,
        [[1, 2.5, 3, 4, 5, 6], [7, 8]],
        {"size": [2, 2**31 - 1], "counts": [1, 3.0]},
        {"counts": "13", "size": [2.0, 2]},
    ]
    masks = read_masks(*map(json.dumps, segmentations), "[]")
    assert masks.to_segmentations() == [*segmentations, None]


def test_last_duplicate_key_counts():
    masks = read_masks('{"size": [1, 1], "counts": [1], "size": [2, 2], "counts": "13"}')
    assert masks.to_segmentations() == [{"size": [2, 2], "counts": "13"}]


@pytest.mark.parametrize(
    "text",
    [
        *("1", '"a"', "true", "{}", "[1, 2]", "[[1], 2]", "[null]", '[["a", "b"]]', "[[[1]]]"),
        *(
            f'{{"size": {size}, "counts": "13"}}'
            for size in ("null", "[]", "[2]", "[2, 2, 2]", "[-1, 2]", "[2, 2.5]", "[[], [], 1]")
        ),
        *(
            f'{{"size": [2, 2], "counts": {counts}}}'
            for counts in ("null", "4", "{}", "[-1]", "[0.5]", f"[{2**31}]", '["a"]', "[1, [3]]")
        ),
    ],
)
def test_invalid_value_is_left_to_msgspec(text):
    assert read_masks("null", text, "null") is None
