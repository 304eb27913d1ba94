"""Counting a polygon's vertices without reading them gives the same results."""

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.coco import blocks
from tests.conftest import ROOT
from tests.formats.coco.documents import make_document, read_json, write_json


@pytest.mark.parametrize("index_without_area", [None, 50])
def test_statistics_of_a_path_equal_those_of_the_loaded_dataset(
    index_without_area, tmp_path, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 600)
    records = [
        {"segmentation": [[0, 0, 9.5, 0, 9, 9, *[1, 5] * (index % 4)]] * (index % 3)}
        for index in range(99)
    ]
    val = make_document(records[1:2], ["b.jpg"])
    records[7]["image_id"] = -1
    if index_without_area is not None:
        records[index_without_area]["area"] = None
    write_json(tmp_path / "annotations/instances_train.json", make_document(records))
    write_json(tmp_path / "annotations/instances_val.json", val)
    actual = dtk.stats(tmp_path, skip_invalid=True).to_dict()
    expected = dtk.stats(dtk.load(tmp_path, skip_invalid=True)).to_dict()
    assert actual["distributions"]["points_per_polygon"]["count"] == 99
    assert repr(actual) == repr(expected)


@pytest.mark.parametrize("format_name", ["coco", "cvat", "labelme", "parquet", "yolo"])
def test_every_format_counts_its_polygons_and_lists_their_loss(format_name, tmp_path):
    truth = read_json(ROOT / "fixtures/example/instances.json")
    for record in truth["annotations"]:
        x, y, width, height = record["bbox"]
        record["segmentation"] = [[x, y, x + width, y, x, y + height]]
    path = write_json(tmp_path / "truth.json", truth)
    dtk.convert(path, tmp_path / format_name, format_name)
    points = dtk.stats(tmp_path / format_name).distributions["points_per_polygon"]
    assert (points.count, points.mean) == (len(truth["annotations"]), 3)
    losses = dtk.convert(tmp_path / format_name, tmp_path / "voc", "voc", sizes_from=path).losses
    assert [loss.count for loss in losses if loss.code == "mask-dropped"] == [points.count]
