import os
import re

import numpy as np
import pytest
from pycocotools import mask as reference

from datasets_toolkit.geometry import mask_codes as codes
from datasets_toolkit.geometry.masks import compress_runs
from datasets_toolkit.schema import Location, Masks, mask_geometry
from datasets_toolkit.schema.mask_geometry import (
    compute_polygon_boxes,
    compute_run_lengths,
    report_mask_errors,
)
from tests.geometry.mask_cases import convert_to_reference_rle, generate_segmentation

SQUARE = [2, 2, 6, 2, 6, 6, 2, 6]
FUZZ_ROUNDS = int(os.environ.get("DTK_FUZZ_ROUNDS", "3"))


def measure_segmentations(segmentations, height=10, width=10):
    dimensions = (np.broadcast_to(dimension, len(segmentations)) for dimension in (height, width))
    return mask_geometry.measure_masks(Masks.from_segmentations(segmentations), *dimensions)


def build_rle(counts, size=(10, 10)):
    return {"size": list(size), "counts": counts}


@pytest.mark.parametrize("max_dimension", [4, 40, 150])
def test_every_encoding_decodes_as_in_pycocotools(max_dimension, monkeypatch):
    monkeypatch.setattr(mask_geometry, "MASKS_PER_THREAD", 50)
    rng = np.random.default_rng(max_dimension)
    sizes = rng.integers(1, max_dimension, (400, 2))
    segmentations = [generate_segmentation(rng, *size) for size in sizes.tolist()]
    expected = [
        convert_to_reference_rle(segmentation, *size)
        for segmentation, size in zip(segmentations, sizes.tolist(), strict=True)
    ]
    masks = Masks.from_segmentations(segmentations)
    area, box, error_codes = mask_geometry.measure_masks(masks, *sizes.T)
    assert not error_codes.any()
    assert area.tolist() == [reference.area(expected_rle) for expected_rle in expected]
    assert box.tolist() == [reference.toBbox(expected_rle).tolist() for expected_rle in expected]
    for row, expected_rle in enumerate(expected):
        text = compress_runs(compute_run_lengths(masks, row, *sizes[row]))
        assert expected_rle["counts"] in (text, text.decode())
        assert masks.get_segmentation(row) == segmentations[row]


def test_outline_with_many_crossings_per_column_matches_pycocotools():
    ring = np.random.default_rng(0).uniform(0, 300, 4000).tolist()
    runs = compute_run_lengths(Masks.from_segmentations([[SQUARE, ring]]), 0, 300, 300)
    assert compress_runs(runs) == convert_to_reference_rle([SQUARE, ring], 300, 300)["counts"]


def test_row_without_mask_has_nan_area():
    area, box, error_codes = measure_segmentations([None, [], [SQUARE]])
    np.testing.assert_array_equal(area, [np.nan, np.nan, 16])
    assert box.tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [2, 2, 4, 4]]
    assert not error_codes.any()


def test_polygon_is_not_clipped_when_image_size_is_unknown():
    area, box, error_codes = measure_segmentations(
        [[[900 + coordinate for coordinate in SQUARE]], build_rle([3, 2, 1], (2, 3))], 0, 0
    )
    assert (area.tolist(), error_codes.tolist()) == ([16, 2], [0, 0])
    assert box.tolist() == [[902, 902, 4, 4], [1, 0, 2, 2]]


def test_zero_length_runs_cover_no_pixels():
    area, box, _ = measure_segmentations(
        [build_rle([5, 0, 18, 2, 0, 3, 60, 0, 12]), build_rle([50, 0, 50])]
    )
    assert (area.tolist(), box.tolist()) == ([5, 0], [[2, 3, 1, 5], [0, 0, 0, 0]])


def test_area_can_exceed_32_bits():
    dimension = 100_000
    text = compress_runs([dimension, dimension * (dimension - 1)])
    area, box, _ = measure_segmentations(
        [build_rle(text, (dimension, dimension))], dimension, dimension
    )
    assert (area[0], box[0].tolist()) == (
        dimension * (dimension - 1),
        [1, 0, dimension - 1, dimension],
    )


def test_polygon_boxes_span_vertices_of_all_rings():
    boxes = compute_polygon_boxes(
        Masks.from_segmentations([build_rle([100]), [SQUARE, [-1, 3, 0.5, 9, 1, 4]]])
    )
    np.testing.assert_array_equal(boxes, [[np.nan] * 4, [-1, 2, 7, 7]])


@pytest.mark.parametrize(
    ("segmentation", "error_code"),
    [
        (build_rle("b'T3'"), codes.INVALID_RLE_TEXT),
        (build_rle("T3 "), codes.INVALID_RLE_TEXT),
        (build_rle("T"), codes.INVALID_RLE_TEXT),
        (build_rle("Té"), codes.INVALID_RLE_TEXT),
        (build_rle("o" * 50 + "0"), codes.INVALID_RLE_TEXT),
        (build_rle("5O"), codes.INVALID_RLE_TEXT),
        (build_rle(""), codes.INVALID_RLE_TOTAL),
        (build_rle("S3"), codes.INVALID_RLE_TOTAL),
        (build_rle("T31"), codes.INVALID_RLE_TOTAL),
        (build_rle([50, 49]), codes.INVALID_RLE_TOTAL),
        (build_rle([101, -1]), codes.INVALID_RLE_TOTAL),
        (build_rle([2**63 - 1, 2**63 - 1, 102]), codes.INVALID_RLE_TOTAL),
        (build_rle([100], (20, 5)), codes.SIZE_MISMATCH),
        (build_rle([100], (-10, -10)), codes.INVALID_SIZE),
        (build_rle([0], (2**32, 2**32)), codes.INVALID_SIZE),
        ([SQUARE[:7]], codes.ODD_COORDINATE_COUNT),
        ([[*SQUARE, 1e30, 5]], codes.VERTEX_OUT_OF_RANGE),
        ([[*SQUARE, 5, float("nan")]], codes.VERTEX_OUT_OF_RANGE),
    ],
)
def test_invalid_mask_has_error_code_and_location(segmentation, error_code):
    measurements = measure_segmentations([build_rle("T3"), segmentation, [SQUARE]])
    assert measurements.error_code.tolist() == [0, error_code, 0]
    assert measurements.area.tolist() == [0, 0, 16]
    (problem,) = report_mask_errors(measurements.error_code, lambda row: Location(record=row + 1))
    assert (problem.severity, problem.places) == ("error", (Location(record=2),))
    with pytest.raises(ValueError, match=re.escape(problem.message)):
        compute_run_lengths(Masks.from_segmentations([segmentation]), 0, 10, 10)


def test_two_vertex_polygon_is_reported_and_has_zero_area():
    area, _, error_codes = measure_segmentations([[[1, 1, 8, 8]], [[1, 1, 8, 8], SQUARE]])
    assert area.tolist() == [0, 16]
    (problem,) = report_mask_errors(error_codes, lambda row: Location(record=row + 1))
    assert (problem.severity, problem.code, problem.count) == ("warning", "short-polygon", 2)


def test_excessive_outline_length_is_rejected():
    zigzag = [coordinate for step in range(50_000) for coordinate in (step % 2 * 999_999, step)]
    assert measure_segmentations([[zigzag]], 0, 0).error_code.tolist() == [codes.OUTLINE_TOO_LONG]


def corrupt_segmentation(rng, segmentation):
    extremes = [0, -1, 1, 999_999, -1_000_000, 2**31, 2**32 + 100, 2**62, -(2**63)]
    if isinstance(segmentation, list):
        ring = segmentation[0]
        ring[rng.integers(len(ring))] = rng.choice([*extremes, np.nan, np.inf, 1e-300])
        return [ring[: rng.choice([len(ring)] * 9 + [0, 1, 2, 4, 5])], *segmentation[1:]]
    counts = segmentation["counts"]
    if rng.random() < 0.15:
        return build_rle(counts, rng.choice(extremes, 2).tolist())
    offset, deleted_count = rng.integers(len(counts)), rng.integers(3)
    if isinstance(counts, list):
        noise = rng.choice(extremes, rng.integers(3)).tolist()
    else:
        min_code_point, max_code_point = [(0, 256), (48, 112), (80, 112)][rng.integers(3)]
        noise = "".join(
            map(chr, rng.integers(min_code_point, max_code_point, rng.choice([0, 1, 2, 15])))
        )
    return build_rle(
        counts[:offset] + noise + counts[offset + deleted_count :], segmentation["size"]
    )


@pytest.mark.parametrize("seed", range(FUZZ_ROUNDS))
def test_corrupted_masks_are_rejected_or_decoded_consistently(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 30, (500, 2))
    masks = Masks.from_segmentations(
        [corrupt_segmentation(rng, generate_segmentation(rng, *size)) for size in sizes.tolist()]
    )
    sizes[::100] = rng.choice([0, 1, -5, 1_000_000, 2**40], (5, 2))
    area, box, error_codes = mask_geometry.measure_masks(masks, *sizes.T)
    is_valid = error_codes <= codes.TOO_FEW_VERTICES
    assert 50 < is_valid.sum() < 450
    assert not area[~is_valid].any()
    assert (area <= box[:, 2] * box[:, 3]).all()
    for row in np.flatnonzero(is_valid & (sizes > 0).all(axis=1)):
        runs = compute_run_lengths(masks, row, *sizes[row])
        assert runs.min() >= 0
        assert (runs.sum(), runs[1::2].sum()) == (sizes[row].prod(), area[row])


@pytest.mark.parametrize("index", range(3, 20))
def test_negative_run_among_one_character_deltas_is_rejected(index):
    runs = [5] * 24
    runs[index], runs[index + 2] = -1, 11
    masks = Masks.from_segmentations([{"size": [10, 12], "counts": compress_runs(runs).decode()}])
    measurements = mask_geometry.measure_masks(masks, np.array([10]), np.array([12]))
    assert measurements.error_code.tolist() == [codes.INVALID_RLE_TEXT]
