import numpy as np

from datasets_toolkit.inspection.box_warnings import find_box_warnings
from tests.support import assert_contains, build_from_tuples, count_codes, replace_columns


def build_box_dataset(*boxes, **options):
    return build_from_tuples(1, [(0, "cat", box) for box in boxes], **options)


def test_each_box_gets_at_most_one_warning():
    dataset = build_box_dataset(
        (0, 0, 200, 100), (300, 5, -2, 0), (300, 5, 0, 4), (190, 0, 11, 5), (0, -1, 5, 5)
    )
    assert count_codes(find_box_warnings(dataset)) == {
        "inverted-box": 1,
        "degenerate-box": 1,
        "out-of-image": 2,
    }


def test_rounding_error_at_image_border_is_tolerated():
    assert find_box_warnings(build_box_dataset((-0.01, 0, 200.02, 100.01))) == []


def test_zero_coordinate_in_one_based_file_is_inside_image():
    dataset = build_box_dataset((-1, -1, 5, 5), (-3, 0, 5, 5), shifted=np.ones(2, bool))
    (problem,) = find_box_warnings(dataset)
    assert [location.record for location in problem.places] == [2]


def test_normalised_boxes_are_compared_with_unit_square():
    dataset = build_box_dataset((0.5, 0.5, 0.5000001, 0.5), (0.5, 0.5, 0.6, 0.1), size=(0, 0))
    assert count_codes(find_box_warnings(dataset)) == {"out-of-image": 1}


def test_unknown_image_size_disables_right_and_bottom_limits():
    dataset = replace_columns(
        build_box_dataset((500, 500, 9, 9), (-9, 0, 20, 9), size=(0, 0)), "images", normalised=None
    )
    assert count_codes(find_box_warnings(dataset)) == {"out-of-image": 1}


def test_all_occurrences_are_counted_and_three_are_located():
    (problem,) = find_box_warnings(build_box_dataset(*[(1, 1, 0, 0)] * 7))
    assert (problem.severity, problem.count, len(problem.places)) == ("warning", 7, 3)
    assert_contains(problem.places[0].detail, "cat", "0.jpg")
    assert "dtk check" in (problem.command_text or problem).hint
