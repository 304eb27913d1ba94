"""Non-standard masks, CVAT's attributes, derived areas and normalised boxes."""

import pytest

import datasets_toolkit as dtk
from tests.formats.coco.documents import BOX, make_document, make_result, read_json, write_json
from tests.support import count_codes, expect_error

TRIANGLE = [10, 20, 60, 20, 40, 80]
PAIRS = [[10, 20], [60, 20], [40, 80]]
RLE = {"size": [100, 200], "counts": [10_000, 10_000]}


def write_annotations(directory, *annotations):
    return write_json(directory / "in.json", make_document(annotations))


@pytest.mark.parametrize(
    ("segmentation", "expected"),
    [
        (TRIANGLE, [TRIANGLE]),
        ([[TRIANGLE]], [TRIANGLE]),
        ([[TRIANGLE], [TRIANGLE]], [TRIANGLE, TRIANGLE]),
        (PAIRS, [TRIANGLE]),
        ([PAIRS, PAIRS], [TRIANGLE, TRIANGLE]),
        ([[PAIRS]], [TRIANGLE]),
        ([[[pair] for pair in PAIRS]], [TRIANGLE]),  # OpenCV's contours.
        ([RLE], RLE),
    ],
)
def test_non_standard_mask_is_coerced_with_a_warning(segmentation, expected, tmp_path):
    regular = {"segmentation": [TRIANGLE, TRIANGLE]}
    path = write_annotations(tmp_path, regular, {"segmentation": segmentation}, {}, regular)
    dataset = dtk.load(path)
    expected_masks = [regular["segmentation"], expected, None, regular["segmentation"]]
    assert dataset.objects.mask.to_segmentations() == expected_masks
    assert count_codes(dataset.problems) == {"odd-form": 1}
    assert dataset.problems[0].places[0].record == 2


@pytest.mark.parametrize(
    "segmentation",
    ["text", [1, 2, 3, 4], [["a"]], [[float("nan")] * 6], {"counts": 5}, [[[[[[]]]]]]],
)
def test_malformed_mask_keeps_the_box_and_is_a_loss(segmentation, tmp_path):
    path = write_annotations(tmp_path, {"segmentation": segmentation})
    dataset = dtk.load(path)
    assert (dataset.objects.box.tolist(), dataset.objects.mask) == ([BOX], None)
    with expect_error(dtk.DataError, "not-read", "segmentation"):
        dtk.convert(path, tmp_path / "out.json", strict=True)


def test_missing_area_is_the_masks_for_a_path_and_a_loaded_dataset(tmp_path):
    # The box has 1,600 pixels, which is medium. The triangle has half of them, which is small.
    box = [10, 10, 40, 40]
    record = {"bbox": box, "area": None, "segmentation": [[10, 10, 50, 10, 10, 50]]}
    path = write_annotations(tmp_path, record)
    results_path = write_json(tmp_path / "results.json", [make_result(bbox=box)])
    for truth in (path, dtk.load(path)):
        assert dtk.evaluate(truth, results_path).metrics["APs"] == pytest.approx(1)


def test_cvat_rotation_gives_the_extent_and_a_polygon(tmp_path):
    # A quarter turn about the centre (90, 50) exchanges the width and the height.
    attributes = {"occluded": True, "rotation": 90.0, "colour": "red"}
    path = write_annotations(tmp_path, {"bbox": [50, 40, 80, 20], "attributes": attributes}, {})
    extent = [80, 10, 20, 80]
    dtk.convert(path, tmp_path / "out.json", strict=True)
    for objects in (dtk.load(path).objects, dtk.load(tmp_path / "out.json").objects):
        assert objects.box.tolist() == [extent, BOX]
        assert objects.mask.to_segmentations() == [[[100, 10, 100, 90, 80, 90, 80, 10]], None]
        assert objects.occluded.tolist() == [1, -1]
        assert objects.attributes.tolist() == [{"colour": "red"}, None]
    results_path = write_json(tmp_path / "results.json", [make_result(bbox=extent), make_result()])
    assert dtk.evaluate(path, results_path).metrics["AP"] == pytest.approx(1)
    assert dtk.stats(path).distributions["points_per_polygon"].mean == 4


@pytest.mark.parametrize(
    "attributes", [{"occluded": False, "rotation": 0.0}, {"occluded": True}, {"rotation": 90}]
)
def test_attributes_that_rotate_nothing_are_written_back_unchanged(attributes, tmp_path):
    path = write_annotations(tmp_path, {"attributes": attributes})
    dtk.convert(path, tmp_path / "out.json", strict=True)
    assert read_json(tmp_path / "out.json") == read_json(path)


def test_cvat_mask_is_not_omitted_as_a_crowd(tmp_path):
    crowd = {"iscrowd": 1, "segmentation": RLE}
    path = write_annotations(tmp_path, crowd, crowd | {"attributes": {"occluded": False}})
    dtk.convert(path, tmp_path / "yolo", "yolo", shapes="boxes")
    assert len(dtk.load(tmp_path / "yolo").objects) == 1


@pytest.mark.parametrize("skip_invalid", [False, True])
def test_normalised_boxes_are_an_error(skip_invalid, tmp_path):
    normalised = {"bbox": [0.05, 0.2, 0.25, 0.6]}
    with expect_error(dtk.DataError, "normalised-boxes", "0.05"):
        dtk.load(write_annotations(tmp_path, normalised), skip_invalid=skip_invalid)
    assert len(dtk.load(write_annotations(tmp_path, normalised, {})).objects) == 2
