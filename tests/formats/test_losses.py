from dataclasses import replace

import numpy as np
import pytest

from datasets_toolkit.io.interface import StoredFields
from datasets_toolkit.io.losses import list_losses
from datasets_toolkit.schema import (
    Attributes,
    Captions,
    Labels,
    Masks,
    Ragged,
    make_id_column,
    make_object_column,
)
from tests.support import build_dataset, count_codes, replace_columns

BOXES = [[0, 0, 10, 10], [0, 0, 5, 4]]
NO_FIELDS = StoredFields(frozenset())


def make_flags(*states):
    return np.array(states, np.int8)


@pytest.mark.parametrize(
    ("name", "column", "code"),
    [
        ("crowd", make_flags(0, 1), "flag-dropped"),
        ("difficult", make_flags(-1, 1), "flag-dropped"),
        ("group_of", make_flags(0, 1), "flag-dropped"),
        ("truncated", make_flags(0, 1), "field-dropped"),
        ("area", np.array([100.0, 19.0]), "field-dropped"),
        ("score", np.array([np.nan, 0.0]), "field-dropped"),
        ("pose", make_object_column(["Unspecified", "Left"]), "field-dropped"),
        ("id", make_id_column([None, "x"]), "id-renumbered"),
        ("mask", Masks.from_segmentations([[], [[0, 0, 5, 0, 5, 4]]]), "mask-dropped"),
        ("keypoints", Ragged.from_lists([[0, 0, 0], [1, 1, 2]]), "keypoints-dropped"),
    ],
)
def test_only_rows_with_informative_values_are_listed(name, column, code):
    dataset = build_dataset(BOXES, **{name: column})
    (problem,) = list_losses(dataset, NO_FIELDS)
    assert (problem.code, problem.count, problem.places[0].record) == (code, 1, 2)
    assert problem.table is dataset.objects and problem.rows.tolist() == [1]
    assert f"`{name}`" in problem.message
    assert not list_losses(dataset, StoredFields(frozenset([f"objects.{name}"])))


def test_sequential_ids_are_a_notice():
    problems = list_losses(build_dataset(BOXES, id=make_id_column([1, 2])), NO_FIELDS)
    assert (count_codes(problems, "warning"), count_codes(problems, "info")) == (
        {},
        {"id-renumbered": 2},
    )


def test_mask_area_is_derivable_only_if_masks_are_stored():
    square = Masks.from_segmentations([[[0, 0, 4, 0, 4, 4, 0, 4]]])
    dataset = build_dataset(BOXES[:1], mask=square, area=np.array([16.0]))
    assert not list_losses(dataset, StoredFields(frozenset(["objects.mask"])))
    assert count_codes(list_losses(dataset, NO_FIELDS), "warning") == {
        "field-dropped": 1,
        "mask-dropped": 1,
    }


def test_extra_keys_are_listed_one_by_one():
    extra = make_object_column(
        [{"track": 0, "voc": {"by": "x"}, "cvat": {"z": 1}}, {"track": 3, "note": ""}]
    )
    dataset = replace(
        build_dataset(BOXES, extra=extra), metadata={"info": {"year": 2020}, "licenses": []}
    )
    problems = list_losses(dataset, StoredFields(frozenset(), "cvat"), ("voc", "cvat"))
    assert [(problem.code, problem.count) for problem in problems] == [
        ("field-dropped", 2),
        ("field-dropped", 1),
        ("metadata-dropped", 1),
    ]
    assert "`track`" in problems[0].message and "`voc.by`" in problems[1].message
    assert [location.detail for location in problems[2].places] == ["info"]
    assert not list_losses(dataset, StoredFields(frozenset(), "*"))


def test_number_of_named_extra_keys_is_bounded():
    extra = make_object_column([{f"key {number}": 1 for number in range(500)}, None])
    problems = list_losses(build_dataset(BOXES, extra=extra), NO_FIELDS)
    assert (len(problems), count_codes(problems, "warning")) == (31, {"field-dropped": 500})


def test_dropped_tables_and_splits_are_listed():
    first = np.zeros(1, np.int32)
    dataset = replace(
        build_dataset(BOXES, splits={"train": [0]}),
        captions=Captions(image=first, text=make_object_column(["A cat."])),
        labels=Labels(image=first, category=first, status=make_flags(0)),
    )
    assert count_codes(list_losses(dataset, NO_FIELDS), "warning") == {
        "captions-dropped": 1,
        "labels-dropped": 1,
        "split-dropped": 1,
    }


@pytest.mark.parametrize("table_name", ["images", "objects"])
def test_each_lost_attribute_is_named(table_name):
    attributes = Attributes.from_dicts([{"note": "", "age": 3}, {"age": 0, "wet": False}])
    dataset = build_dataset(BOXES, ["a.jpg", "b.jpg"])
    dataset = replace_columns(dataset, table_name, attributes=attributes)
    problems = list_losses(dataset, NO_FIELDS)
    assert {problem.message.split("`")[1]: problem.rows.tolist() for problem in problems} == {
        "attributes.age": [0, 1],
        "attributes.wet": [1],
    }
    assert all(problem.table is getattr(dataset, table_name) for problem in problems)
    assert not list_losses(dataset, StoredFields(frozenset([f"{table_name}.attributes"])))


def test_rows_that_share_an_extra_dict_are_all_listed():
    shared = {"track": 1}
    dataset = build_dataset(
        BOXES * 2, extra=make_object_column([shared, None, {"track": 2}, shared])
    )
    (problem,) = list_losses(dataset, NO_FIELDS)
    assert problem.rows.tolist() == [0, 2, 3]
