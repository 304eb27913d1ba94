import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_object_column
from tests.support import build_from_tuples, count_codes, expect_error, replace_columns


def generate_long_tailed_dataset(image_count, class_count, seed=0):
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, class_count + 1) ** 1.5
    class_indices = rng.choice(class_count, 4 * image_count, p=weights / weights.sum()).tolist()
    return build_from_tuples(
        image_count,
        [(rng.integers(image_count), f"class {class_index}") for class_index in class_indices],
    )


def get_split_names(result):
    """Return each image's split name, and assert that it has exactly one split."""
    split_names = {row: name for name, rows in result.splits.items() for row in rows.tolist()}
    assert len(split_names) == sum(map(len, result.splits.values())) == len(result.images)
    return [split_names[row] for row in range(len(split_names))]


def count_objects_by_split(result):
    """Return object counts of shape (split_count, class_count)."""
    objects, class_count = result.objects, len(result.categories)
    split_masks = (np.isin(objects.image, rows) for rows in result.splits.values())
    return np.array(
        [
            np.bincount(objects.category[is_in_split], minlength=class_count)
            for is_in_split in split_masks
        ]
    )


def test_split_sizes_are_exact_and_assignment_depends_on_seed():
    dataset = generate_long_tailed_dataset(200, 5)
    result = dtk.split(dataset, seed=1)
    assert {name: len(rows) for name, rows in result.splits.items()} == {
        "train": 160,
        "val": 20,
        "test": 20,
    }
    assert (
        get_split_names(result)
        == get_split_names(dtk.split(dataset, seed=1))
        != get_split_names(dtk.split(dataset, seed=2))
    )


@pytest.mark.parametrize("seed", range(3))
def test_common_classes_follow_ratios_and_rare_classes_reach_every_split(seed):
    dataset = generate_long_tailed_dataset(3000, 300, seed)
    object_counts = count_objects_by_split(dtk.split(dataset, seed=seed))
    common_counts = object_counts[:, object_counts.sum(axis=0) >= 100]
    # Without stratification, the train fraction of 100 objects has a standard deviation of 0.04.
    assert np.abs(common_counts / common_counts.sum(axis=0) - [[0.8], [0.1], [0.1]]).max() < 0.03
    image_counts = np.array([row.images for row in dtk.stats(dataset).categories])
    assert object_counts[0].all()
    # The only image of a class is assigned to train, with the image's other objects.
    is_pinned = np.isin(
        dataset.objects.image, dataset.objects.image[image_counts[dataset.objects.category] == 1]
    )
    underrepresented_classes = np.flatnonzero(
        (object_counts > 0).sum(axis=0) < np.minimum(image_counts, 3)
    )
    assert len(underrepresented_classes) <= 1
    assert set(underrepresented_classes) <= set(dataset.objects.category[is_pinned])


@pytest.mark.parametrize("seed", range(3))
def test_removing_one_image_moves_under_three_percent(seed):
    dataset = generate_long_tailed_dataset(358, 5, seed)
    original_names = np.array(get_split_names(dtk.split(dataset, seed=seed)))
    for removed_row in range(0, 358, 17):
        keep_mask = np.arange(358) != removed_row
        split_names = get_split_names(dtk.split(dataset.take_images(keep_mask), seed=seed))
        assert (original_names[keep_mask] != split_names).mean() < 0.03


def test_assignment_does_not_depend_on_image_order():
    dataset, order = generate_long_tailed_dataset(200, 8), np.arange(200)[::-1]
    reversed_names = get_split_names(dtk.split(dataset.take_images(order)))
    assert reversed_names[::-1] == get_split_names(dtk.split(dataset))


def build_partly_split_dataset(image_count, **ranges):
    splits = {name: np.array(rows, np.int32) for name, rows in ranges.items()}
    return replace(generate_long_tailed_dataset(image_count, 3), splits=splits)


@pytest.mark.parametrize(
    ("image_count", "ranges", "expected_sizes"),
    [
        (
            150,
            {"train": range(80), "valid": range(80, 90), "test": range(90, 100)},
            {"train": 120, "valid": 15, "test": 15},
        ),
        (
            101,
            {"train": range(80), "val": range(80, 90), "test": range(90, 100)},
            {"train": 81, "val": 10, "test": 10},
        ),
        (100, {"test": range(10)}, {"test": 10, "train": 80, "val": 10}),
        (
            20,
            {"train": range(8), "val": [8], "trainval": range(9), "test": [9]},
            {"train": 16, "val": 2, "trainval": 18, "test": 2},
        ),
    ],
)
def test_images_keep_their_split_if_only_some_have_one(image_count, ranges, expected_sizes):
    result = dtk.split(build_partly_split_dataset(image_count, **ranges))
    assert {name: len(rows) for name, rows in result.splits.items()} == expected_sizes
    assert all(set(rows) <= set(result.splits[name]) for name, rows in ranges.items())
    assert "splits-kept" in count_codes(result.problems, "info")


def test_reassign_replaces_partial_splits():
    dataset = build_partly_split_dataset(100, test=range(50))
    expected = get_split_names(dtk.split(replace(dataset, splits={})))
    assert get_split_names(dtk.split(dataset, reassign=True)) == expected


def test_new_frames_follow_their_clip():
    file_names = [f"clip{row // 10}/{row % 10}.jpg" for row in range(100)]
    result = dtk.split(build_from_tuples(file_names, [], splits={"test": [0, 1], "val": [10]}))
    assert get_split_names(result) == ["test"] * 10 + ["val"] * 10 + ["train"] * 80


def build_directories(pattern, get_class_name=lambda directory: "car"):
    """Build 10 directories of 10 images. `pattern` formats `directory`, `frame` and `row`."""
    file_names = [
        pattern.format(directory=row // 10, frame=row % 10, row=row) + ".jpg" for row in range(100)
    ]
    return build_from_tuples(file_names, [(row, get_class_name(row // 10)) for row in range(100)])


@pytest.mark.parametrize(
    "pattern",
    [
        "clip{directory}/frame_{frame:04}",
        "street{directory}/{frame:06}",
        "train/MOT17-0{directory}/img1/{frame:06}",
        "day{directory}/frame{row}",
    ],
)
def test_frames_of_a_clip_stay_together_by_default(pattern):
    result = dtk.split(dataset := build_directories(pattern))
    assert len(set(zip(np.arange(100) // 10, get_split_names(result), strict=True))) == 10
    assert count_codes(result.problems) == {"frames-kept-together": 10}
    ungrouped_names = get_split_names(dtk.split(dataset, group_by="none"))
    assert len(set(zip(np.arange(100) // 10, ungrouped_names, strict=True))) > 10


@pytest.mark.parametrize(
    "dataset",
    [
        build_directories("kind_{directory}/frame_{frame}", "Kind {}".format),
        build_directories("photos_of_{directory}/{frame:03}", "class {}".format),
        build_directories("shard{directory}/{row:06}"),
        build_directories("train{directory}/images/{frame:06}"),
        build_directories("frames/frame_{row}"),
    ],
)
def test_class_split_and_shard_directories_are_not_clips(dataset):
    assert not dtk.split(dataset).problems


def test_too_few_clips_names_the_option():
    dataset = build_directories("clip{directory}/{frame}").take_images(np.arange(20))
    with expect_error(dtk.UsageError, "too-few-groups", "group_by='none'"):
        dtk.split(dataset)


def test_class_missing_from_split_is_reported():
    result = dtk.split(
        build_from_tuples(20, [(0, "rare"), *[(row, "common") for row in range(20)]])
    )
    (problem,) = result.problems
    assert problem.code == "class-not-in-split"
    assert re.findall("rare|train|val|test", problem.places[0].detail)[:3] == [
        "rare",
        "val",
        "test",
    ]


@pytest.mark.parametrize(
    "group_by",
    ["folder", r"^clip(\d+)", r"clip\d+", lambda name: name.split("/")[0], np.arange(300) // 10],
)
def test_groups_are_not_divided_and_are_stratified(group_by):
    file_names = [f"clip{row // 10}/frame{row % 10}.jpg" for row in range(300)]
    objects = [(row, "car") for row in range(300)] + [(row, "tram") for row in (5, 105, 205)]
    result = dtk.split(build_from_tuples(file_names, objects), group_by=group_by)
    split_names = get_split_names(result)
    assert all(len(set(split_names[start : start + 10])) == 1 for start in range(0, 300, 10))
    assert count_objects_by_split(result).tolist() == [[240, 1], [30, 1], [30, 1]]


def test_oversized_group_is_assigned_to_largest_split():
    groups = [0] * 600 + list(range(1, 401))
    dataset = build_from_tuples(1000, [(row, "a" if row < 600 else "b") for row in range(1000)])
    assert list(map(len, dtk.split(dataset, group_by=groups).splits.values())) == [800, 100, 100]


@given(st.lists(st.integers(1, 30), min_size=3, max_size=12), st.integers(0, 99))
def test_groups_are_not_divided_and_no_split_is_empty(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    dataset = generate_long_tailed_dataset(len(groups), 4, seed)
    split_names = get_split_names(dtk.split(dataset, (90, 9, 1), seed=seed, group_by=groups))
    assert set(split_names) == {"train", "val", "test"}
    assert len(set(zip(groups, split_names, strict=True))) == len(sizes)


def test_augmented_variants_and_duplicates_share_split(tmp_path):
    file_names = [f"p{row // 2}_jpg.rf.{row:032x}.jpg" for row in range(40)]
    for row, name in enumerate(file_names):  # Rows 1 and 2 are copies, as are 5 and 6, and so on.
        (tmp_path / name).write_text(str(row - (row % 4 == 2)))
    dataset = replace_columns(
        build_from_tuples(file_names, []),
        "images",
        picture=make_object_column(str(tmp_path / name) for name in file_names),
    )
    result = dtk.split(dataset, (0.5, 0.5))
    split_names = get_split_names(result)
    assert all(len(set(split_names[start : start + 4])) == 1 for start in range(0, 40, 4))
    assert count_codes(result.problems) == {"copies-kept-together": 30}


def test_ungrouped_images_replaced_splits_and_missed_ratios_are_reported():
    dataset = build_from_tuples(
        ["v1_a.jpg", "v1_b.jpg", "v1_c.jpg", "x.jpg"], [], splits={"a": [0], "b": [1]}
    )
    problems = dtk.split(dataset, (1, 1), group_by=r"v\d", reassign=True).problems
    assert count_codes(problems) == {"ungrouped-image": 1, "split-replaced": 2, "ratio-missed": 2}


@pytest.mark.parametrize(
    "ratios",
    ["0.75,0.25", "75%, 25%", "3:1", "train=3,val=1", [0.75, 0.25, 0], {"train": 3, "val": 1}],
)
def test_ratio_notations_are_equivalent(ratios):
    splits = dtk.split(build_from_tuples(8, []), ratios).splits
    assert {name: len(rows) for name, rows in splits.items()} == {"train": 6, "val": 2}


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"ratios": value}
            for value in ("0.8,0.1", "1", "a,b", "1,-1,1", "1,1,1,1", "../a=1,b=1", "a=1,A=1")
        ),
        *({"group_by": value} for value in ("folder", "zebra", "(", [1, 2])),
        {"seed": -1},
    ],
)
def test_invalid_options_raise_usage_error(options):
    with pytest.raises(dtk.UsageError):
        dtk.split(build_from_tuples(10, []), **options)
