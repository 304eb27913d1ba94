import math
from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema.attributes import Attributes
from tests.formats.trials import build_small_dataset
from tests.formats.xml.files import (
    list_warning_codes,
    load_document,
    make_annotation,
    make_box,
    make_object,
    read_contents,
    run_round_trip,
)
from tests.support import count_codes, replace_columns, write_tree

TRIANGLE = [10, 20, 60, 20, 40, 80]
NUMBERED_VERTICES = "<x1>10</x1><y1>20</y1><x2>60</x2><y2>20</y2><x3>40</x3><y3>80</y3>"
POINTS = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in [(10, 20), (60, 20), (40, 80)])
# An 80 x 20 box about (90, 50), rotated clockwise by 90 degrees: its top left goes to (100, 10).
ROTATED_VERTICES = [100, 10, 100, 90, 80, 90, 80, 10]
ROLABELIMG_BOX = (
    f"<robndbox><cx>90</cx><cy>50</cy><w>80</w><h>20</h><angle>{math.pi / 2}</angle></robndbox>"
)


def make_attributes(**values):
    items = (
        f"<attribute><name>{name}</name><value>{value}</value></attribute>"
        for name, value in values.items()
    )
    return f"<attributes>{''.join(items)}</attributes>"


CVAT_OBJECT = make_object("cat", (50, 40, 130, 60), make_attributes(age=3, rotation=90.0))
SHAPES = [
    (
        make_object("cat", None, f"<polygon>{NUMBERED_VERTICES}</polygon>"),
        [10, 20, 50, 60],
        TRIANGLE,
    ),
    (make_object("cat", None, f"<polygon>{POINTS}</polygon>"), [10, 20, 50, 60], TRIANGLE),
    (make_object("cat", None, f"<bndbox>{NUMBERED_VERTICES}</bndbox>"), [10, 20, 50, 60], TRIANGLE),
    (
        make_object("cat", (10, 20, 60, 80), f"<polygon>{POINTS}</polygon>"),
        [9, 19, 51, 61],
        TRIANGLE,
    ),
    (make_object("cat", None, ROLABELIMG_BOX), [80, 10, 20, 80], ROTATED_VERTICES),
    (CVAT_OBJECT, [80, 10, 20, 80], ROTATED_VERTICES),
]


@pytest.mark.parametrize(("element", "box", "polygon"), SHAPES)
def test_a_shape_is_a_polygon_with_its_extent_and_is_written_back(tmp_path, element, box, polygon):
    dataset = load_document(
        tmp_path / "in", make_annotation(make_object(), element, size=(200, 100))
    )
    output = run_round_trip(tmp_path / "in", tmp_path, "voc")
    for objects in (dataset.objects, dtk.load(output).objects):
        assert objects.box.tolist() == [[10, 20, 30, 40], box]
        assert objects.mask.to_segmentations() == [None, [polygon]]


def test_cvat_attributes_are_typed_and_lose_the_rotation(tmp_path):
    other = make_object(fields=make_attributes(keyframe=True, code="007", rotation=0.0))
    document = make_annotation(CVAT_OBJECT, other, filename="a.jpg")
    source = write_tree(tmp_path / "in", {"Annotations/a.xml": document})
    expected = [{"age": 3}, {"keyframe": True, "code": "007", "rotation": 0.0}]
    assert dtk.load(source).objects.attributes.tolist() == expected
    assert read_contents(run_round_trip(source, tmp_path, "voc")) == read_contents(source)


@pytest.mark.parametrize("attributes", [{"code": "7"}, {"tags": ["a"]}, {"rotation": 45}])
def test_an_attribute_that_reads_back_differently_is_listed(tmp_path, attributes):
    column = Attributes.from_dicts([attributes])
    dataset = replace_columns(build_small_dataset(), "objects", attributes=column)
    assert "attribute-changed" in count_codes(dtk.save(dataset, tmp_path / "out", "voc"))
    assert dtk.load(tmp_path / "out").objects.box.tolist() == [[10, 20, 30, 40]]


def test_a_shape_is_not_written_back_after_an_edit(tmp_path):
    dataset = load_document(tmp_path / "in", make_annotation(CVAT_OBJECT))
    objects = dataset.objects.with_columns(box=np.array([[1.0, 2, 3, 4]]), mask=None)
    dtk.save(replace(dataset, objects=objects), tmp_path / "out", "voc")
    reloaded = dtk.load(tmp_path / "out").objects
    assert (reloaded.box.tolist(), reloaded.mask) == ([[1, 2, 3, 4]], None)


def test_an_invalid_polygon_does_not_cost_the_box(tmp_path):
    element = make_object(fields="<polygon><x1>1</x1><y1>2</y1></polygon>")
    dataset = load_document(tmp_path, make_annotation(element))
    assert (len(dataset.objects), list_warning_codes(dataset)) == (1, ["not-read"])


FIRST_BOX, SECOND_BOX = make_box(), make_box(51, 21, 80, 60)
ITEMS = f"<item><name>cat</name>{FIRST_BOX}</item><item><name>dog</name>{SECOND_BOX}</item>"


@pytest.mark.parametrize(
    ("document", "names"),
    [
        (make_annotation(make_object("cat", None, FIRST_BOX + SECOND_BOX)), ["cat", "cat"]),
        (
            make_annotation(make_object("cat", None, f"{FIRST_BOX}<name>dog</name>{SECOND_BOX}")),
            ["cat", "dog"],
        ),
        (
            make_annotation(f"<objects>{ITEMS.replace('item', 'object')}</objects>"),
            ["cat", "dog"],
        ),
        (
            f"<doc><path>D:\\pics\\a.png</path><outputs><object>{ITEMS}</object></outputs></doc>",
            ["cat", "dog"],
        ),
    ],
)
def test_other_layouts_give_an_object_for_each_box(tmp_path, document, names):
    dataset = dtk.load(write_tree(tmp_path, {"a.xml": document}))
    assert dataset.categories.name[dataset.objects.category].tolist() == names
    assert dataset.objects.box.tolist() == [[10, 20, 30, 40], [50, 20, 30, 40]]
