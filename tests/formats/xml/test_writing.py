from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_object_column
from tests.formats.trials import assert_mutations_load_or_raise, build_small_dataset
from tests.formats.xml.files import (
    make_annotation,
    make_box,
    make_object,
    read_content,
    run_round_trip,
    write_ilsvrc,
    write_year,
)
from tests.support import count_codes, get_split_image_names, replace_columns, write_tree

pytestmark = pytest.mark.parametrize("format", ["voc", "imagenet"])

RICH = f"""<annotation verified="yes" xmlns:t="urn:tool" t:by="A &amp; &quot;B&quot;&#10;">
<folder>100%s</folder><filename kind="old">stale.jpg</filename><path>C:\\a &lt;1&gt;.jpg</path>
<size unit="px"><width>100</width><height>80</height><depth/></size>
<t:note xml:lang="fr">été</t:note><tag>1</tag><tag>2</tag>
<object id="7"><name lang="en">R&amp;D</name><difficult>maybe</difficult><truncated/>
<pose>Left</pose>
<bndbox><xmin>0.1</xmin><ymin>30.5</ymin><xmax>0.3</xmax><ymax>2</ymax><angle>3</angle></bndbox>
<part><name>head</name>{make_box(0, 2.25, 3, 4)}<occluded>1</occluded></part>
<actions><jumping>1</jumping></actions><point><x>1</x><y>2</y></point></object>
{make_object(fields="<actions><jumping>maybe</jumping></actions>")}
</annotation>"""


def save_and_load(dataset, tmp_path, format, **options):
    problems = dtk.save(dataset, tmp_path / "out", format, **options)
    return dtk.load(tmp_path / "out"), set(count_codes(problems))


@pytest.mark.parametrize("name", ["intermediate.json", "intermediate.parquet"])
def test_every_element_and_attribute_survives_coco_and_parquet(tmp_path, format, name):
    directory = "Annotations" if format == "voc" else "Annotations/DET/val"
    source = write_tree(tmp_path / "in" / directory, {"a.xml": RICH}) / "a.xml"
    reloaded = run_round_trip(tmp_path / "in", tmp_path, format, name)
    assert read_content(reloaded / directory / "a.xml") == read_content(source)


def test_decimals_come_back_as_written(tmp_path, format):
    corners = np.random.default_rng(0).integers(0, 10**6, (300, 4)) / 100
    elements = [make_object(corners=[f"{number:.2f}" for number in row]) for row in corners]
    dataset = dtk.load(
        write_tree(tmp_path, {"a.xml": make_annotation(*elements)}) / "a.xml", format=format
    )
    dtk.save(dataset, tmp_path / "out", format)
    text = next((tmp_path / "out").rglob("a.xml")).read_text()
    assert all(f"<xmax>{number:g}</xmax>" in text for number in corners[:, 2])


def test_splits_class_order_and_empty_images_survive(tmp_path, format):
    names, classes = ("b.png", "x/a b.jpg", "c.jpg"), ("zebra", "un: used", "# ant", "50% <b>")
    splits = {"train": [0], "val": [1], "trainval": [0, 1]}
    dataset = build_small_dataset(
        [(0, 0, 5, 5)] * 3, names, classes, image=[1, 0, 1], category=[2, 0, 3]
    )
    dataset = replace(dataset, splits={name: np.array(rows) for name, rows in splits.items()})
    reloaded, _ = save_and_load(dataset, tmp_path, format, strict=True)
    assert (reloaded.format, reloaded.declares_classes) == (format, True)
    assert tuple(reloaded.categories.name) == classes
    assert sorted(reloaded.images.file_name) == sorted(names)
    assert get_split_image_names(reloaded) == get_split_image_names(dataset)
    actual = reloaded.images.file_name[reloaded.objects.image], reloaded.objects.category
    assert list(zip(*actual, strict=True)) == [("b.png", 0), ("x/a b.jpg", 2), ("x/a b.jpg", 3)]


def test_no_two_images_share_a_file_and_none_leaves_the_directory(tmp_path, format):
    names = ("a.jpg", "a.png", "A.jpg", "../../up.jpg")
    reloaded, actual = save_and_load(
        build_small_dataset([(1, 1, 2, 2)] * 4, names, image=range(4)), tmp_path, format
    )
    assert len(reloaded.images) == len(reloaded.objects) == 4
    assert "image-renamed" in actual
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_what_xml_cannot_hold_is_listed(tmp_path, format):
    dataset = build_small_dataset(classes=(" a\nb", "cat", "cat"))
    extra = make_object_column([{"voc": {"no name": "x", "bell": "\a", "count": 3}}])
    dataset = replace(
        replace_columns(dataset, "objects", extra=extra), splits={"../a/b": np.array([0])}
    )
    reloaded, actual = save_and_load(dataset, tmp_path, format)
    assert {"not-xml", "class-renamed", "classes-merged", "split-renamed"} <= actual
    assert reloaded.categories.name.tolist() == ["a_b", "cat"]
    assert reloaded.objects.extra[0] == {"voc": {"bell": "_", "count": "3"}}
    assert list(reloaded.splits) == ["_._a_b"]


def test_many_files_keep_their_own_objects(tmp_path, format):
    image = np.random.default_rng(1).integers(0, 1100, 2000)
    names = [f"{number:04}.jpg" for number in range(1100)]
    dataset = build_small_dataset(
        [(row, 0, 1, 1) for row in range(2000)], names, image=image.tolist()
    )
    reloaded, _ = save_and_load(dataset, tmp_path, format)
    assert reloaded.objects.box[:, 0].tolist() == np.argsort(image, kind="stable").tolist()
    assert reloaded.objects.image.tolist() == sorted(image)


def test_damaged_files_give_only_results_or_our_errors(tmp_path, format):
    if format == "voc":
        directory = write_year(tmp_path / "in", ["b"], val=["a", "b"])
        write_tree(directory, {"labelmap.txt": "background:0,0,0::\ncat:1,2,3::\nR&D:::\n"})
        write_tree(directory, {"Annotations/a.xml": RICH})
    else:
        directory = write_ilsvrc(tmp_path / "in")
    assert_mutations_load_or_raise(directory, format, tmp_path, mutation_count=150)
