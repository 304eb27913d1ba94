import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import datasets_toolkit as dtk
from datasets_toolkit.inspection.box_warnings import find_box_warnings
from datasets_toolkit.schema import Masks, Ragged, make_object_column
from datasets_toolkit.schema.mask_geometry import measure_masks, report_mask_errors
from tests.support import (
    EXIF_ORIENTATION,
    assert_contains,
    build_from_tuples,
    count_codes,
    get_problem,
    replace_columns,
)


def count_check_codes(dataset, **options):
    """Return the count of each problem code that `check` reports, except `no-pictures`."""
    result = count_codes(dtk.check(dataset, **options).problems)
    result.pop("no-pictures", None)
    return result


def get_check_problem(dataset, code):
    return get_problem(dtk.check(dataset).problems, code)


def write_image_files(dataset, directory, size=(200, 100)):
    paths = [directory / f"{row}.jpg" for row in range(len(dataset.images))]
    for row, path in enumerate(paths):
        noise = np.random.default_rng(row).integers(0, 255, size[::-1], np.uint8)
        Image.fromarray(noise).save(path)
    return replace_columns(dataset, "images", picture=make_object_column(map(str, paths))), paths


def test_valid_labels_without_image_files_give_one_info_problem():
    result = dtk.check(build_from_tuples(500, [(0, "cat")]))
    assert result.ok
    assert [(problem.severity, problem.code, problem.count) for problem in result.problems] == [
        ("info", "no-pictures", 1)
    ]


def test_box_warnings_from_loading_are_not_counted_twice():
    boxes = [(5, 5, -1, 5), (5, 5, 0, 5), (5, 5, 1, 1), (199, 5, 9, 9)]
    dataset = build_from_tuples(1, [(0, "cat", box) for box in boxes])
    dataset = replace(dataset, problems=tuple(find_box_warnings(dataset)))
    assert count_check_codes(dataset) == {"inverted-box": 1, "degenerate-box": 2, "out-of-image": 1}
    assert not dtk.check(dataset).ok


def test_strict_turns_warnings_into_errors():
    dataset = build_from_tuples(1, [(0, "cat", (199, 5, 9, 9))])
    assert (dtk.check(dataset).ok, dtk.check(dataset, strict=True).ok) == (True, False)


BOX_VALUES = st.sampled_from([0.0, -0.0, 2.0, 3.5])


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from("ab"), st.tuples(*[BOX_VALUES] * 4))))
def test_duplicate_box_counts_match_set_arithmetic(objects):
    result = count_check_codes(build_from_tuples(2, objects))
    unique_boxes = {(image, box) for image, _, box in objects}
    assert result.get("duplicate-box", 0) == len(objects) - len(set(objects))
    assert result.get("box-in-two-classes", 0) == len(set(objects)) - len(unique_boxes)


def test_duplicate_box_location_names_both_records():
    dataset = build_from_tuples(1, [(0, "cat"), (0, "cat", (1, 1, 5, 5)), (0, "cat")])
    (location,) = get_check_problem(dataset, "duplicate-box").places
    assert location.record == 3
    assert re.search(r"\b1$", location.detail)


@pytest.mark.parametrize(
    "ids", [np.array([7, 8, 7, -1, -1]), make_object_column(["7", 7, "7", None, None])]
)
def test_duplicate_ids_are_detected_per_source_file(ids):
    dataset = replace_columns(
        build_from_tuples(5, [(row, "a") for row in range(5)], id=ids), "images", id=ids
    )
    assert count_check_codes(dataset) == {"duplicate-id": 2}
    assert (
        count_check_codes(
            replace_columns(dataset, "images", source_file=make_object_column("aabbb"))
        )
        == {}
    )


def test_duplicate_file_names_are_reported():
    assert count_check_codes(build_from_tuples(["a.jpg", "a.png", "a.jpg", "", ""], [])) == {
        "duplicate-file-name": 1
    }


def test_similar_duplicate_and_unused_classes_are_reported():
    classes = ["Cat", "cat ", "traffic light", "traffic_light", "crane", "crane", "dog"]
    dataset = build_from_tuples(6, [(row, name) for row, name in enumerate(classes[:6])], classes)
    assert count_check_codes(dataset) == {
        "similar-class-names": 2,
        "duplicate-class-name": 1,
        "unused-category": 2,
    }
    assert_contains(
        get_check_problem(dataset, "similar-class-names").places[0].detail, "'cat '", "'Cat'"
    )


def test_mask_errors_equal_those_from_rasterising():
    valid_ring = [0, 0, 9, 0, 9, 9]
    masks = Masks.from_segmentations(
        [
            None,
            [valid_ring],
            [valid_ring, [1, 1, 5, 5]],
            [[], valid_ring],
            [[*valid_ring, 4]],
            None,
            [[1e30, *valid_ring[1:]]],
            [[*valid_ring[:-1], -1e30]],
            {"size": [100, 200], "counts": [1, 2]},
            {"size": [2, 2], "counts": [4]},
            {"size": [100, 200], "counts": [20_000]},
        ]
    )
    dataset = build_from_tuples(11, [(row, "a") for row in range(11)], mask=masks)
    error_codes = measure_masks(masks, dataset.images.height, dataset.images.width).error_code
    expected = {"short-polygon": 2, "malformed-mask": 2, "absurd-coordinate": 2, "mask-size": 1}
    assert (
        count_check_codes(dataset)
        == count_codes(report_mask_errors(error_codes, dataset.locate_object))
        == expected
    )


def test_wrong_keypoint_count_and_zero_area_are_reported():
    points = Ragged.from_lists([[1, 1, 2] * 2, [1, 1, 2], []])
    dataset = build_from_tuples(
        3, [(row, "a") for row in range(3)], keypoints=points, area=np.arange(3.0)
    )
    dataset = replace_columns(
        dataset, "categories", keypoints=make_object_column([["head", "tail"]])
    )
    assert count_check_codes(dataset) == {"keypoint-count": 1, "bad-area": 1}


@pytest.mark.parametrize(
    ("splits", "expected_leak_count"),
    [
        ({"train": [0, 1], "val": [2], "trainval": [0, 1, 2], "test": [3]}, 0),
        ({"train": [0, 1], "val": [2], "trainval": [0, 1, 2], "test": [1, 3]}, 1),
        ({"trainval": [0, 1, 2], "test": [2]}, 1),
        ({"train": [0, 1], "valid": [0, 1]}, 2),
        ({"all": [0, 1, 2, 3], "day": [0, 1], "night": [2, 3]}, 0),
        ({"all": [0, 1, 2, 3], "day": [0, 1, 2], "night": [2, 3]}, 1),
        ({"train_1": [0, 1], "train_2": [1, 2], "val": [3], "minival": [3]}, 0),
    ],
)
def test_union_splits_are_not_leaks(splits, expected_leak_count):
    assert (
        count_check_codes(build_from_tuples(4, [], splits=splits)).get("split-leak", 0)
        == expected_leak_count
    )


def test_equal_file_names_leak_unless_image_files_differ(tmp_path):
    dataset = build_from_tuples(["a.jpg", "a.jpg"], [], splits={"train": [0], "val": [1]})
    assert count_check_codes(dataset) == {"split-leak": 1, "duplicate-file-name": 1}
    assert count_check_codes(write_image_files(dataset, tmp_path)[0]) == {}


def test_identical_image_files_with_different_names_leak(tmp_path):
    splits = {"train": [0, 1], "val": [2, 3], "trainval": [0, 1, 2, 3]}
    dataset, paths = write_image_files(build_from_tuples(4, [], splits=splits), tmp_path)
    shutil.copy(paths[0], paths[2])
    modified_bytes = bytearray(paths[0].read_bytes())
    modified_bytes[2000] ^= 1
    paths[3].write_bytes(modified_bytes)
    assert count_check_codes(dataset) == {"split-leak": 1, "duplicate-image": 1}
    detail = get_check_problem(dataset, "split-leak").places[0].detail
    assert re.findall(r"\d\.jpg|train\w*|val", detail) == ["0.jpg", "train", "val", "2.jpg"]


def test_missing_image_files_are_reported_per_image_or_per_split(tmp_path):
    dataset, paths = write_image_files(
        build_from_tuples(4, [], splits={"train": [0, 1], "val": [2, 3]}), tmp_path
    )
    dataset = replace_columns(
        dataset, "images", picture=make_object_column([str(paths[0]), None, None, None])
    )
    assert count_codes(dtk.check(dataset).problems) == {"missing-image": 1, "no-pictures": 1}
    (location,) = get_check_problem(dataset, "no-pictures").places
    assert re.findall("train|val", location.detail) == ["val"]


def test_unreadable_image_files_are_errors(tmp_path):
    dataset, paths = write_image_files(build_from_tuples(6, []), tmp_path)
    paths[0].write_bytes(b"<html>404</html>")
    paths[1].write_bytes(paths[1].read_bytes()[:3000])
    paths[2].write_bytes(b"")
    paths[3].unlink()
    paths[4].write_bytes(paths[4].read_bytes() + b"trailing bytes are harmless")
    problem = get_check_problem(dataset, "unreadable-image")
    assert problem.severity == "error"
    assert [location.file for location in problem.places] == list(map(str, paths[:4]))


def test_decode_detects_corruption_inside_file(tmp_path):
    dataset, (path,) = write_image_files(build_from_tuples(1, []), tmp_path)
    Image.open(path).save(path, "PNG")
    content = path.read_bytes()
    path.write_bytes(content[:500] + content[900:])
    assert (count_check_codes(dataset), count_check_codes(dataset, decode=True)) == (
        {},
        {"unreadable-image": 1},
    )


def test_size_mismatch_and_exif_rotation_are_reported(tmp_path):
    dataset, paths = write_image_files(build_from_tuples(4, []), tmp_path)
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    Image.new("RGB", (100, 200)).save(paths[0], exif=exif)
    Image.new("RGB", (200, 100)).save(paths[1], exif=exif)
    Image.new("RGB", (100, 200)).save(paths[2])
    assert count_check_codes(dataset) == {"exif-rotation": 2, "size-mismatch": 1}
    oriented_location, stored_location = get_check_problem(dataset, "exif-rotation").places
    assert "0.jpg" in oriented_location.detail
    assert "1.jpg" in stored_location.detail
    # The first annotation fits the oriented image, and the second the stored one.
    assert "stored" not in oriented_location.detail
    assert "stored" in stored_location.detail
    detail = get_check_problem(dataset, "size-mismatch").places[0].detail
    assert re.findall(r"\d+ x \d+", detail) == ["200 x 100", "100 x 200"]


@pytest.mark.parametrize(
    ("area", "is_reported"), [(200 * 100, True), (0.02, True), (22 * 22, False), (30, False)]
)
def test_area_that_a_box_of_20_by_20_cannot_have_is_reported(area, is_reported):
    dataset = build_from_tuples(1, [(0, "cat")], area=np.array([area], float))
    assert count_check_codes(dataset) == ({"bad-area": 1} if is_reported else {})


def test_polygon_outside_its_image_is_reported_although_the_box_is_inside():
    polygons = [[[-5, -5, 30, 10, 10, 30]], [[-10, -20, -60, -20, -60, -80]], None]
    objects = [(0, "cat", (row, 0, 30, 30)) for row in range(3)]
    dataset = build_from_tuples(1, objects, mask=Masks.from_segmentations(polygons))
    assert get_check_problem(dataset, "out-of-image").rows.tolist() == [1]


def test_val_that_is_train_is_a_leak():
    dataset = build_from_tuples(2, [(0, "cat")], splits={"train": [0, 1], "val": [0, 1]})
    assert get_check_problem(dataset, "split-leak").count == 2
