from dataclasses import replace

import numpy as np

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_id_column
from tests.formats.trials import build_small_dataset
from tests.formats.xml.files import (
    make_annotation,
    make_object,
    read_contents,
    run_round_trip,
    write_ilsvrc,
)
from tests.support import count_codes, write_tree


def read_lists(directory):
    return {path.relative_to(directory): path.read_text() for path in directory.rglob("*.txt")}


def test_lists_labels_and_map_are_written_back(tmp_path):
    source = write_ilsvrc(tmp_path / "in")
    dtk.convert(source, tmp_path / "out", "imagenet", strict=True)
    assert read_lists(tmp_path / "out") == read_lists(source)
    assert read_contents(source).items() <= read_contents(tmp_path / "out").items()


def test_a_tree_whose_splits_repeat_indices_survives_coco(tmp_path):
    source = write_ilsvrc(tmp_path / "in")
    dtk.convert(source, tmp_path / "hub", "coco", strict=True)
    dtk.convert(tmp_path / "hub", tmp_path / "back", "imagenet")
    assert read_lists(tmp_path / "back") == read_lists(source)


def test_corners_count_from_zero_and_ids_are_kept(tmp_path):
    dataset = build_small_dataset(names=("a.jpg", "b.jpg"), classes=("stop sign",))
    dataset = replace(dataset, images=dataset.images.with_columns(id=make_id_column([139, 7])))
    dtk.save(dataset, tmp_path / "out", "imagenet", strict=True)
    assert (tmp_path / "out/ImageSets/DET/val.txt").read_text() == "b 7\na 139\n"
    text = (tmp_path / "out/Annotations/DET/val/a.xml").read_text()
    assert "<xmin>10</xmin>" in text and "<xmax>39</xmax>" in text
    categories = dtk.load(tmp_path / "out").categories
    assert (categories.name.tolist(), categories.code) == (["stop sign"], None)


def test_ids_that_a_list_cannot_hold_are_listed(tmp_path):
    dataset = build_small_dataset(names=("a.jpg", "b.jpg"))
    dataset = replace(dataset, images=dataset.images.with_columns(id=make_id_column(["x", "y"])))
    problems = dtk.save(replace(dataset, splits={"val": np.arange(2)}), tmp_path / "o", "imagenet")
    assert [(item.code, item.count) for item in problems] == [("id-renumbered", 2)]


def test_no_ids_are_invented_for_wnids(tmp_path):
    write_tree(tmp_path, {"in/a.xml": make_annotation(make_object("n00000001"))})
    result = dtk.convert(tmp_path / "in", tmp_path / "out", "imagenet")
    assert set(count_codes(result.losses)) == {"split-added"}
    assert dtk.load(tmp_path / "out").categories.id is None


def test_real_set_survives_coco(real_data, tmp_path):
    source = real_data("ilsvrc-det-val2") / "ILSVRC"
    reloaded = run_round_trip(source, tmp_path, "imagenet")
    assert read_contents(reloaded) == read_contents(source)
    assert read_lists(reloaded) == read_lists(source)
