import re
from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import Labels, make_object_column
from datasets_toolkit.schema.tables import ABSENT, PRESENT
from tests.support import (
    build_from_tuples,
    count_codes,
    expect_error,
    get_problem,
    list_objects,
    replace_columns,
)


@pytest.fixture
def animal_dataset():
    objects = [
        (0, "cat", (0, 0, 10, 10)),
        (0, "dog", (0, 0, 4, 50)),
        (1, "dog", (0, 0, 40, 40)),
        (2, "tench, fish", (0, 0, 20, 20)),
    ]
    dataset = build_from_tuples(
        ["day/a.jpg", "day/b.jpg", "night/c.jpg"],
        objects,
        splits={"train": [0, 1], "val": [2]},
        difficult=[0, 1, -1, 1],
        score=np.array([0.1, 0.5, 0.9, 0.4]),
        id=np.arange(4),
    )
    supercategories = make_object_column(["pet", "pet", "wild"])
    return replace_columns(
        dataset, "categories", id=np.array([3, 5, 9]), supercategory=supercategories
    )


@pytest.mark.parametrize(
    ("criteria", "expected_ids"),
    [
        ({"categories": "cat,DOG"}, [0, 1, 2]),
        ({"categories": ["tench, fish"]}, [3]),
        ({"exclude_categories": ["dog"]}, [0, 3]),
        ({"min_area": 200, "max_area": 400}, [1, 3]),
        ({"min_side": 10}, [0, 2, 3]),
        ({"max_side": 40}, [0, 2, 3]),
        ({"min_score": 0.5}, [1, 2]),
        ({"flags": "difficult"}, [1, 3]),
        ({"exclude_flags": ["difficult", "group-of"]}, [0, 2]),
        ({"image_names": ["b.jpg", "night/c"]}, [2, 3]),
        ({"exclude_image_names": "a"}, [2, 3]),
        ({"match": "^day/", "categories": "dog", "min_side": 5}, [2]),
    ],
)
def test_kept_objects_are_unchanged_and_removed_objects_are_counted(
    animal_dataset, criteria, expected_ids
):
    result = dtk.filter(animal_dataset, **criteria)
    assert result.objects.id.tolist() == expected_ids
    assert list_objects(result) == [list_objects(animal_dataset)[row] for row in expected_ids]
    assert count_codes(result.problems)["object-removed"] == 4 - len(expected_ids)


def test_empty_images_are_kept_without_drop_empty(animal_dataset):
    assert len(dtk.filter(animal_dataset, categories="cat").images) == 3
    result = dtk.filter(animal_dataset, categories="cat", drop_empty=True)
    assert result.images.file_name.tolist() == ["day/a.jpg"]
    assert count_codes(result.problems) == {
        "class-removed": 2, "object-removed": 3, "image-removed": 2, "split-removed": 1,
    }  # fmt: skip


def test_removed_object_location_is_its_source_record(animal_dataset):
    result = dtk.filter(animal_dataset, exclude_categories="cat", min_side=5)
    locations = [location for problem in result.problems for location in problem.places]
    assert [location.record for location in locations if location.record] == [2]


def test_area_filter_uses_declared_area(animal_dataset):
    dataset = replace_columns(animal_dataset, "objects", area=np.array([5000, np.nan, 5, np.nan]))
    assert dtk.filter(dataset, min_area=300).objects.id.tolist() == [0, 3]


def test_unknown_class_error_suggests_similar_names(animal_dataset):
    for criteria in ({"categories": ["dgo"]}, {"rename": {"dogs": "x"}}):
        with expect_error(dtk.UsageError, "unknown-category", "'dog'"):
            dtk.filter(animal_dataset, **criteria)


@pytest.mark.parametrize(
    "criteria",
    [
        {"match": "("},
        {"match": "zebra"},
        {"flags": "hard"},
        {"image_names": ["z"]},
        {"rename": {"cat": ""}},
    ],
)
def test_invalid_criteria_raise_usage_error(animal_dataset, criteria):
    with pytest.raises(dtk.UsageError):
        dtk.filter(animal_dataset, **criteria)


def test_only_size_criteria_require_image_sizes():
    dataset = build_from_tuples(
        1, [(0, "a", (0, 0, 0.5, 0.5)), (0, "b", (0, 0, 0.5, 0.5))], size=(0, 0)
    )
    assert len(dtk.filter(dataset, categories="a").objects) == 1
    with expect_error(dtk.UsageError, "unknown-size"):
        dtk.filter(dataset, min_side=2)


def test_rename_can_swap_class_names(animal_dataset):
    result = dtk.filter(animal_dataset, rename={"cat": "dog", "dog": "cat"})
    assert [record[1] for record in list_objects(result)] == ["dog", "cat", "cat", "tench, fish"]
    assert result.categories.id.tolist() == [3, 5, 9]


def test_merge_into_existing_class_keeps_its_id_and_fields(animal_dataset):
    result = dtk.filter(animal_dataset, rename={"cat": "tench, fish"})
    assert result.categories.id.tolist() == [5, 9]
    assert result.categories.supercategory.tolist() == ["pet", "wild"]
    assert count_codes(result.problems) == {"class-renamed": 1, "class-field-dropped": 1}


def test_merge_into_new_class_keeps_common_fields(animal_dataset):
    result = dtk.filter(animal_dataset, rename={"cat": "furry", "dog": "furry"})
    assert result.categories.name.tolist() == ["furry", "tench, fish"]
    assert result.categories.supercategory.tolist() == ["pet", "wild"]
    assert result.objects.category.tolist() == [0, 0, 0, 1]


def test_merged_class_is_absent_only_if_all_members_are_absent(animal_dataset):
    rows = [(0, 0, ABSENT), (0, 1, PRESENT), (1, 0, ABSENT), (2, 0, ABSENT), (2, 1, ABSENT)]
    image, category, status = np.array(rows, np.int32).T
    dataset = replace(animal_dataset, labels=Labels(image=image, category=category, status=status))
    result = dtk.filter(dataset, rename={"cat": "furry", "dog": "furry"})
    assert (result.labels.image.tolist(), result.labels.status.tolist()) == (
        [0, 2],
        [PRESENT, ABSENT],
    )
    assert count_codes(result.problems)["label-dropped"] == 3


def test_changed_class_indices_are_reported():
    dataset = replace(build_from_tuples(1, [(0, "a"), (0, "b")]), declares_classes=True)
    problems = dtk.filter(dataset, categories="b").problems
    (location,) = get_problem(problems, "class-renumbered").places
    assert re.findall(r"\bb\b|\d+", location.detail) == ["b", "1", "0"]


def test_image_list_accepts_bom_crlf_and_backslashes(animal_dataset, tmp_path):
    (tmp_path / "keep.txt").write_bytes(b"\xef\xbb\xbfday\\a.JPG \r\n\r\nc\r\n")
    result = dtk.filter(animal_dataset, image_list=tmp_path / "keep.txt")
    assert result.images.names.tolist() == ["day/a", "night/c"]


@pytest.mark.parametrize(
    ("function", "guess", "expected"),
    [
        (dtk.filter, "classes", "categories"),
        (dtk.filter, "exclude_classes", "exclude_categories"),
        (dtk.filter, "min_confidence", "min_score"),
        (dtk.filter, "min_size", "min_side"),
        (dtk.split, "random_state", "seed"),
        (dtk.convert, "overwrite", "force"),
    ],
)
def test_guessed_keyword_names_the_right_one(function, guess, expected):
    with pytest.raises(TypeError, match=f"Did you mean '{expected}'"):
        function("data", **{guess: 1})
