import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

import datasets_toolkit as dtk
from datasets_toolkit.geometry.boxes import convert_from_corners, convert_to_corners


def test_iou_is_bit_identical_to_pycocotools():
    rng = np.random.default_rng(0)
    first, second = rng.uniform(-10, 100, (2, 60, 4))
    crowd = rng.integers(0, 2, 60, np.uint8)
    np.testing.assert_array_equal(
        dtk.iou(first, second, crowd=crowd), mask.iou(first, second, crowd)
    )


def test_iou_accepts_other_box_formats():
    assert dtk.iou([1, 1, 10, 10], [6, 1, 15, 10], boxes="xyxy", pixels="one-based") == 50 / 150
    assert dtk.iou([5, 5, 10, 10], [10, 5, 10, 10], boxes="cxcywh") == 50 / 150
    assert dtk.iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    with pytest.raises(ValueError, match="shape"):
        dtk.iou([1, 2, 3], [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("pixels", "expected_box"),
    [
        ("one-based", [9, 19, 21, 31]),
        ("zero-based", [10, 20, 21, 31]),
        ("continuous", [10, 20, 20, 30]),
    ],
)
def test_corners_convert_under_each_pixel_convention(pixels, expected_box):
    assert convert_from_corners(np.array([[10.0, 20, 30, 50]]), pixels).tolist() == [expected_box]


@given(
    st.lists(st.decimals(-5000, 20000, places=8), min_size=4, max_size=4),
    st.sampled_from(["one-based", "zero-based", "continuous"]),
)
def test_corners_with_eight_decimals_round_trip(coordinates, pixels):
    corners = np.array([coordinates], float)
    assert (
        convert_to_corners(convert_from_corners(corners, pixels), pixels).tolist()
        == corners.tolist()
    )
