import numpy as np
import pytest
from pycocotools.cocoeval import Params

from datasets_toolkit.geometry.keypoints import COCO_SIGMAS, compute_extents


def test_sigmas_are_bit_identical_to_pycocotools():
    assert COCO_SIGMAS.tolist() == Params("keypoints").kpt_oks_sigmas.tolist()


def test_extents_cover_all_points_regardless_of_visibility():
    keypoint_values = np.array([4, 9, 2, 0, 0, 0, 7, 3, 1, 5, 6, 2, 1, np.nan, 2, 3, 4, 2], float)
    boxes = compute_extents(keypoint_values, np.array([0, 9, 9, 12, 18]))
    nan = np.nan
    np.testing.assert_array_equal(boxes, [[0, 0, 7, 9], [nan] * 4, [5, 6, 0, 0], [1, nan, 2, nan]])


def test_out_of_range_offsets_are_rejected():
    with pytest.raises(ValueError, match="offsets"):
        compute_extents(np.zeros(3), np.array([0, 6]))
