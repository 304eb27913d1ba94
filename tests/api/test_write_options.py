"""The options that `save`, `convert` and the edit commands share."""

import json

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import Attributes
from tests.support import (
    EXAMPLE,
    build_dataset,
    build_from_tuples,
    count_codes,
    expect_error,
    get_problem,
    list_objects,
    replace_columns,
    write_tree,
)

BOXES = [[10, 20, 50, 60], [100, 0, 100, 100]]
SECOND_ONLY = np.array([0, 1], np.int8)


def count_written_objects(dataset, path, format_name, **options):
    losses = dtk.save(dataset, path, format_name, **options)
    return len(dtk.load(path).objects), count_codes(losses, "warning")


@pytest.mark.parametrize("flag", ["crowd", "group_of"])
@pytest.mark.parametrize("format_name", ["yolo", "voc", "cvat", "labelme"])
def test_region_is_omitted_by_a_format_that_cannot_mark_it(tmp_path, format_name, flag):
    dataset = build_dataset(BOXES, **{flag: SECOND_ONLY})
    actual = count_written_objects(dataset, tmp_path / "default", format_name)
    assert actual == (1, {"object-dropped": 1})
    actual = count_written_objects(dataset, tmp_path / "kept", format_name, crowds="keep")
    assert actual == (2, {"flag-dropped": 1})


def test_coco_omits_a_crowd_only_on_request(tmp_path):
    dataset = build_dataset(BOXES, crowd=SECOND_ONLY)
    assert count_written_objects(dataset, tmp_path / "a.json", "coco") == (2, {})
    result = dtk.convert(dataset, tmp_path / "b.json", crowds="omit")
    assert get_problem(result.losses, "object-dropped").rows.tolist() == [1]
    assert result.to_dict()["objects"] == len(dtk.load(result.path).objects) == 1


def test_open_images_marks_a_crowd_as_a_group(tmp_path):
    losses = dtk.save(build_dataset(BOXES, crowd=SECOND_ONLY), tmp_path / "out", "openimages")
    assert dtk.load(tmp_path / "out").objects.flag("group_of").tolist() == [False, True]
    assert count_codes(losses, "warning")["flag-changed"] == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"crowd": SECOND_ONLY, "occluded": np.zeros(2, np.int8)},
        {"crowd": SECOND_ONLY, "attributes": Attributes.from_dicts([{"occluded": False}] * 2)},
        {"difficult": SECOND_ONLY},
    ],
)
def test_cvat_mask_and_difficult_object_are_written(tmp_path, columns):
    assert count_written_objects(build_dataset(BOXES, **columns), tmp_path / "out", "yolo")[0] == 2


@pytest.fixture
def animals():
    dataset = build_from_tuples(
        1, [(0, "fox", BOXES[0]), (0, "owl", BOXES[1])], ["fox", "owl", "x"]
    )
    return replace_columns(dataset, "categories", id=np.array([3, 7, 9]))


@pytest.mark.parametrize("is_file", [False, True])
def test_class_order_sets_yolo_indices(tmp_path, animals, is_file):
    write_tree(tmp_path, {"order.txt": "owl\nbat\nfox\n"})
    order = str(tmp_path / "order.txt") if is_file else "owl, bat,fox"
    losses = dtk.save(animals, tmp_path / "out", "yolo", class_order=order)
    (label_path,) = (tmp_path / "out").rglob("0.txt")
    assert [line.split()[0] for line in label_path.read_text().splitlines()] == ["2", "0"]
    assert dtk.load(tmp_path / "out").categories.name.tolist() == ["owl", "bat", "fox"]
    assert count_codes(losses).items() >= {"class-added": 1, "class-removed": 1}.items()


def test_class_order_sets_coco_ids_without_relabelling(tmp_path, animals):
    dtk.save(animals, path := tmp_path / "out.json", class_order=["owl", "fox"], strict=True)
    categories = json.loads(path.read_text())["categories"]
    assert [(record["id"], record["name"]) for record in categories] == [(1, "owl"), (2, "fox")]
    assert list_objects(dtk.load(path)) == list_objects(animals)


@pytest.mark.parametrize("order", ["owl,fx", "owl,fox,owl"])
def test_class_order_must_have_each_used_class_once(tmp_path, animals, order):
    with expect_error(dtk.UsageError, "class-list", "class_order"):
        dtk.save(animals, tmp_path / "out.json", class_order=order)


def test_output_cannot_replace_the_class_order_file(tmp_path, animals):
    path = write_tree(tmp_path, {"order.json": '["owl", "fox"]'}) / "order.json"
    with expect_error(dtk.UsageError, "output-is-source"):
        dtk.save(animals, path, class_order=path, force=True)


def test_edits_keep_the_roboflow_layout_unless_another_is_requested(tmp_path, cli):
    source = tmp_path / "source"
    dtk.save(dtk.split(EXAMPLE / "instances.json", (1, 1)), source, "coco", layout="roboflow")
    for name, arguments, is_roboflow in [
        ("filtered", ("filter", source), True),
        ("merged", ("merge", source, source), True),
        ("standard", ("filter", "--layout", "standard", source), False),
        ("converted", ("convert", "--to", "coco", source), False),
    ]:
        cli(*arguments, tmp_path / name)
        assert (tmp_path / name / "train/_annotations.coco.json").exists() == is_roboflow
    cli("filter", source, tmp_path / "single.json")
    assert (tmp_path / "single.json").is_file()


def test_layout_is_rejected_for_a_single_file(tmp_path, animals):
    with expect_error(dtk.UsageError, "bad-option", "layout", "out.json"):
        dtk.save(animals, tmp_path / "out.json", layout="roboflow")
    assert not (tmp_path / "out.json").exists()


def test_layout_is_rejected_by_a_format_without_it(tmp_path, animals):
    with expect_error(dtk.UsageError, "bad-option", "layout", "voc"):
        dtk.save(animals, tmp_path / "out", "voc", layout="roboflow")
