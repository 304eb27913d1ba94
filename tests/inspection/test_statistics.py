import math
import statistics
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets_toolkit as dtk
from datasets_toolkit.inspection.distribution import Distribution
from datasets_toolkit.schema import Captions, Masks, Ragged, make_object_column
from tests.support import build_from_tuples, replace_columns


@pytest.fixture
def pet_dataset():
    objects = [(0, "cat"), (0, "cat"), (0, "dog"), (1, "dog"), (3, "car")]
    dataset = build_from_tuples(
        4,
        objects,
        ["cat", "dog", "car", "unused"],
        splits={"train": [0, 2], "val": [1, 3], "trainval": [0, 1, 2, 3]},
        difficult=[1, 0, 0, 0, -1],
        crowd=[0, 0, 0, 1, 0],
    )
    return replace_columns(
        dataset, "categories", supercategory=make_object_column(["animal", "animal", "thing", None])
    )


def test_image_object_and_flag_counts(pet_dataset):
    result = dtk.stats(pet_dataset)
    assert (result.images, result.objects, result.empty_images) == (4, 5, 1)
    assert type(result.objects_per_image) is float
    assert (result.objects_per_image, result.ordinary_objects_per_image) == (5 / 4, 3 / 4)
    assert result.flags == {"crowd": 1, "difficult": 1}
    assert result.distributions["objects_per_image"].histogram.tolist() == [1, 2, 0, 1]
    assert result.distributions["categories_per_image"].mean == (2 + 1 + 0 + 1) / 4
    assert [(row.name, row.objects, row.images) for row in result.categories] == [
        ("cat", 2, 1), ("dog", 2, 2), ("car", 1, 1), ("unused", 0, 0),
    ]  # fmt: skip


def test_image_counts_once_per_supercategory(pet_dataset):
    rows = dtk.stats(pet_dataset).supercategories
    assert [(row.name, row.objects, row.images) for row in rows] == [
        ("animal", 4, 2), ("thing", 1, 1),
    ]  # fmt: skip


def test_per_split_statistics_equal_split_option(pet_dataset):
    for name, actual in dtk.stats(pet_dataset).splits.items():
        expected = dtk.stats(pet_dataset, split=name)
        assert (actual.images, actual.categories) == (
            len(pet_dataset.splits[name]),
            expected.categories,
        )
        for measurement_name, distribution in actual.distributions.items():
            assert (
                distribution.histogram.tolist()
                == expected.distributions[measurement_name].histogram.tolist()
            )
    assert list(dtk.stats(pet_dataset).splits) == ["train", "val", "trainval"]


def test_size_class_uses_declared_area_and_bins_are_disjoint():
    dimensions = [31.9, 32, 95.9, 96, 96]
    area = np.array([np.nan] * 4 + [500])
    result = dtk.stats(
        build_from_tuples(
            1, [(0, "a", (0, 0, dimension, dimension)) for dimension in dimensions], area=area
        )
    )
    assert result.sizes == {"small": 2, "medium": 2, "large": 1}
    assert (result.stated_areas, result.size_shares["large"]) == (1, 1 / 5)


def test_pixel_measurements_are_nan_without_image_sizes():
    result = dtk.stats(build_from_tuples(2, [(0, "a", (0, 0, 0.5, 0.25))], size=(0, 0)))
    assert (result.objects_per_image, result.distributions["box_share"].mean) == (0.5, 0.125)
    for measurement_name in ("box_width", "box_area", "box_aspect", "image_width"):
        assert math.isnan(result.distributions[measurement_name].mean)
    assert math.isnan(result.size_shares["small"])


def test_polygon_statistics():
    triangle, square = [0, 0, 10, 0, 0, 10], [20, 20, 30, 20, 30, 30, 20, 30]
    mask = Masks.from_segmentations([[triangle, square], [square], None])
    dataset = build_from_tuples(1, [(0, "a")] * 3, mask=mask, area=np.array([150.0, 100, 400]))
    distributions = dtk.stats(dataset).distributions
    assert (distributions["mask_area"].count, distributions["mask_area"].mean) == (2, 125)
    assert distributions["polygons_per_object"].mean == 3 / 2
    assert distributions["points_per_polygon"].mean == (3 + 4 + 4) / 3
    assert "mask_area" not in dtk.stats(dataset, boxes_only=True).distributions


def test_mask_without_declared_area_is_measured():
    square, runs = [[20, 20, 30, 20, 30, 30, 20, 30]], {"size": [100, 200], "counts": [5, 7, 19988]}
    mask = Masks.from_segmentations([square, runs, square, {"size": [100, 200], "counts": [3]}])
    dataset = build_from_tuples(
        1, [(0, "a")] * 4, mask=mask, area=np.array([np.nan, np.nan, 99, np.nan])
    )
    area = dtk.stats(dataset).distributions["mask_area"]
    assert (area.count, area.minimum, area.median, area.maximum) == (3, 7, 99, 10 * 10)


def test_keypoint_statistics():
    points = Ragged.from_lists([[1, 1, 2, 1, 1, 1], [], [0, 0, 0, 5, 5, 2], [3, 3, 2]])
    dataset = build_from_tuples(1, [(0, "a"), (0, "a"), (0, "a"), (0, "b")], keypoints=points)
    result = dtk.stats(
        replace_columns(
            dataset, "categories", keypoints=make_object_column([["head", "tail"], None])
        )
    )
    assert result.keypoints == [("a", "head", 1, 1), ("a", "tail", 2, 1), ("b", "point 1", 1, 1)]
    assert result.distributions["labelled_keypoints"].mean == (2 + 1 + 1) / 3
    assert result.distributions["visible_keypoints"].mean == 1


def test_caption_statistics_without_objects():
    captions = Captions(
        image=np.zeros(2, np.int32), text=make_object_column(["A cat.", " Two  big dogs"])
    )
    distributions = dtk.stats(replace(build_from_tuples(4, []), captions=captions)).distributions
    assert distributions["captions_per_image"].histogram.tolist() == [3, 0, 1]
    assert (distributions["caption_words"].mean, distributions["caption_characters"].maximum) == (
        2.5,
        14,
    )


@given(st.lists(st.integers(0, 30_000), min_size=1) | st.lists(st.floats(-1e9, 1e9), min_size=1))
def test_distribution_matches_reference_implementation(values):
    distribution = Distribution.from_values(np.array(values))
    assert (distribution.minimum, distribution.maximum) == (min(values), max(values))
    assert distribution.median == pytest.approx(statistics.median(values))
    assert distribution.mean == pytest.approx(statistics.fmean(values), abs=1e-5)
    bins = zip(distribution.edges, distribution.edges[1:], strict=False)
    assert distribution.histogram.tolist() == [
        sum(lower <= value < upper for value in values) for lower, upper in bins
    ]


def test_each_split_equals_the_statistics_of_its_images_alone(pet_dataset):
    for name, split_statistics in dtk.stats(pet_dataset).splits.items():
        expected = dtk.stats(pet_dataset.only_split(name)).to_dict() | {"name": name}
        np.testing.assert_equal(split_statistics.to_dict(), expected)
