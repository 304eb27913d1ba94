from dataclasses import replace
from xml.etree import ElementTree

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_object_column
from tests.formats.trials import build_small_dataset
from tests.formats.xml.files import (
    make_annotation,
    make_object,
    read_contents,
    run_round_trip,
    write_year,
)
from tests.support import count_codes, get_split_image_names, write_tree


def test_data_from_another_format_gets_what_the_devkit_and_its_ports_read(tmp_path):
    problems = dtk.save(build_small_dataset(), tmp_path / "out", "voc", strict=True)
    path = tmp_path / "out/Annotations/a.xml"
    assert path.read_text().startswith("<annotation>")
    root = ElementTree.parse(path).getroot()
    assert [item.text for item in root.find("object/bndbox")] == ["11", "21", "40", "60"]
    required_paths = (
        "folder filename size/depth segmented source/database object/pose object/difficult"
    )
    assert all(root.findtext(item) for item in required_paths.split())
    assert (tmp_path / "out/ImageSets/Main/trainval.txt").read_text() == "a\n"
    assert set(count_codes(problems)) == {"fields-added", "split-added"}


def test_a_zero_is_written_back_and_no_class_order_is_invented(tmp_path):
    write_tree(
        tmp_path, {"in/a.xml": make_annotation(make_object(corners=(0, 0, 5, 5)), filename="a.jpg")}
    )
    dtk.convert(tmp_path / "in", tmp_path / "out", "voc", strict=True)
    assert read_contents(tmp_path / "out/Annotations") == read_contents(tmp_path / "in")
    assert not dtk.load(tmp_path / "out").declares_classes


def test_a_labelmap_survives_coco(tmp_path):
    text = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndog:1,2,3:head:\ncat:::\n"
    write_tree(write_year(tmp_path / "in", ["a"]), {"labelmap.txt": text})
    reloaded = run_round_trip(tmp_path / "in", tmp_path, "voc")
    assert (reloaded / "labelmap.txt").read_text() == text


@pytest.mark.parametrize(("group", "lost"), [("animal", False), ("pet", True)])
def test_only_vocs_own_groups_survive(tmp_path, group, lost):
    dataset = build_small_dataset()
    categories = dataset.categories.with_columns(supercategory=make_object_column([group]))
    problems = dtk.save(replace(dataset, categories=categories), tmp_path / "out", "voc")
    assert ("field-dropped" in set(count_codes(problems))) == lost


def test_image_files_go_where_loaders_look(tmp_path):
    for name in ("a.JPEG", "b.png"):
        write_tree(tmp_path / "in", {name: (100, 80)})
        write_tree(
            tmp_path / "in", {f"{name[0]}.xml": make_annotation(make_object(), filename=name)}
        )
    result = dtk.convert(tmp_path / "in", tmp_path / "out", "voc", images="copy")
    assert sorted(path.name for path in (tmp_path / "out/JPEGImages").iterdir()) == [
        "a.jpg",
        "b.png",
    ]
    assert {"picture-renamed", "not-jpeg"} < set(count_codes(result.losses))


def test_classes_named_by_wnid_stay_voc(tmp_path):
    dtk.save(build_small_dataset(classes=("n02121808",)), tmp_path / "out", "voc")
    for path in ("out", "out/Annotations"):
        assert dtk.load(tmp_path / path).objects.box.tolist() == [[10, 20, 30, 40]]


@pytest.mark.parametrize(
    ("archive", "path"),
    [
        ("voc2007-test", "VOC2007"),
        ("tool-exports", "bccd-voc"),
        ("tool-exports", "voc-actions"),
        ("one-set-many-formats", "gts/imagenet_format"),
    ],
)
def test_real_sets_survive_coco(real_data, tmp_path, archive, path):
    source = real_data(archive) / path
    reloaded = run_round_trip(source, tmp_path, "voc")
    assert read_contents(reloaded) == read_contents(source)
    actual = get_split_image_names(dtk.load(reloaded))
    for path in source.glob("ImageSets/Main/*.txt"):
        assert sorted(actual[path.stem]) == sorted(path.read_text().split())
