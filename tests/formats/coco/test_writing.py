"""Writing one COCO file or a result list."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO

import datasets_toolkit as dtk
from datasets_toolkit.formats.coco import encoding
from datasets_toolkit.formats.coco.json_text import encode_column, encode_floats, group_into_arrays
from tests.conftest import ROOT
from tests.formats.coco.documents import make_document, read_json, write_json
from tests.support import count_codes, expect_error

VOC_XML = (
    "<annotation><size><width>99</width><height>99</height></size><object><name>cat</name><bndbox>"
    "<xmin>0</xmin><ymin>5</ymin><xmax>20</xmax><ymax>30.1</ymax></bndbox></object></annotation>"
)


def convert_document(document, directory, **options):
    """Return the parsed output of a conversion from COCO to COCO, and its losses."""
    source = write_json(directory / "in.json", document)
    losses = dtk.convert(source, directory / "out.json", **options).losses
    return read_json(directory / "out.json"), losses


def parse_text_column(column):
    array = group_into_arrays(column, np.array([0, len(column.starts)]))
    return json.loads(array.data[:-1].tobytes())


@pytest.mark.parametrize(
    "name",
    [
        "instances_val2014_100.json",
        "keypoints_one_image.json",
        "lvis_val_100.json",
        "mini/annotations/captions_val2017.json",
        "mini/annotations/person_keypoints_val2017.json",
    ],
)
def test_real_file_survives_a_round_trip(name, real_data, tmp_path):
    expected = {"categories": [], **read_json(real_data("coco-samples") / name)}
    actual, losses = convert_document(expected, tmp_path, strict=True)
    for record in expected["annotations"]:
        if "caption" not in record:
            record.update({"iscrowd": 0, "segmentation": []} | record)
    assert (actual, losses) == (expected, ())


@pytest.mark.parametrize("decimal_count", [0, 1, 2, 5, 8, 12])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4, 1e9, 1e20])
def test_encoded_floats_parse_to_the_same_values(decimal_count, scale):
    numbers = np.random.default_rng(0).normal(0, scale, 1000).round(decimal_count)
    assert parse_text_column(encode_floats(numbers)) == numbers.tolist()


def test_encoded_integers_are_exact():
    integers = [0, 9, -10, 2**53 + 1, 2**63 - 1, -(2**63)]
    assert parse_text_column(encode_column(np.array(integers))) == integers


@pytest.mark.parametrize("batch_size", [1, 2, 100])
def test_optional_keys_survive_in_any_batch_size(batch_size, tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "_BATCH_SIZE", batch_size)
    document = make_document(
        [
            {"difficult": 1, "pose": "Left", "score": 0.25, "note": 'a\n"b"', "empty": None},
            {"segmentation": [[0, 0, 1.5, 0, 1, 1], [2, 2, 3, 2, 3, 3]], "attributes": {"age": 3}},
            {"segmentation": {"size": [100, 200], "counts": [1, 19_999]}, "iscrowd": 1},
            {"keypoints": [1.5, 2, 2, 0, 0, 0], "num_keypoints": 1},
            {},
        ]
    )
    document["images"][0]["attributes"] = {"weather": "rain"}
    assert convert_document(document, tmp_path, strict=True) == (document, ())
    assert dtk.load(tmp_path / "out.json").images.attributes["weather"].tolist() == ["rain"]


def test_known_keys_with_other_types_are_kept(tmp_path):
    keys = {"pose": [0.1, 0.2], "occluded": 0.4, "attributes": ["red"], "caption": "a cat"}
    document = make_document([keys], splits="none")
    assert convert_document(document, tmp_path, strict=True) == (document, ())


def test_extra_key_fills_only_rows_without_that_column(tmp_path):
    dataset = dtk.load(write_json(tmp_path / "in.json", make_document([{"difficult": 1}, {}])))
    extra = np.array([{"difficult": "very", "area": 0}] * 2)
    dataset = dtk.Dataset(**vars(dataset) | {"objects": dataset.objects.with_columns(extra=extra)})
    dtk.save(dataset, tmp_path / "out.json")
    assert read_json(tmp_path / "out.json") == make_document(
        [{"difficult": 1}, {"difficult": "very"}]
    )
    assert (tmp_path / "out.json").read_text().count('"area"') == 2


@pytest.mark.parametrize("section", ["info", "images", "categories", "annotations"])
def test_non_finite_value_in_an_unknown_key_is_a_loss(section, tmp_path):
    document = make_document()
    record = document[section] if section == "info" else document[section][0]
    record["depth"] = [float("inf")]
    with expect_error(dtk.DataError, "not-finite", "depth"):
        convert_document(document, tmp_path, strict=True)


def test_only_zero_and_duplicate_annotation_ids_are_replaced(tmp_path):
    document = make_document([{"id": annotation_id} for annotation_id in (0, 7, 7, 3)])
    actual, losses = convert_document(document, tmp_path)
    assert count_codes(losses) == {"id-renumbered": 2}
    assert [record["id"] for record in actual["annotations"]] == [8, 7, 9, 3]


def test_box_before_the_origin_is_clipped_and_restored_unless_edited(tmp_path):
    (tmp_path / "a.xml").write_text(VOC_XML)
    path = tmp_path / "out.json"
    losses = dtk.save(dtk.load(tmp_path / "a.xml", pixels="one-based"), path)
    assert "box-clipped" in count_codes(losses)
    document = read_json(path)
    assert document["annotations"][0]["bbox"] == [0, 4, 20, 26.1]
    assert dtk.load(path).objects.box.tolist() == [[-1, 4, 21, 26.1]]
    document["annotations"][0]["bbox"][2] = 15
    assert dtk.load(write_json(path, document)).objects.box.tolist() == [[0, 4, 15, 26.1]]


def test_run_output_fits_a_truth_without_ids_and_its_coco_form(tmp_path):
    truth = dtk.load(ROOT / "fixtures/example/VOC2007")
    objects, image_rows = truth.objects, iter(range(len(truth.images)))

    def detect_exactly(image):
        rows = objects.image == next(image_rows)
        labels = truth.categories.name[objects.category[rows]].tolist()
        return {"boxes": objects.box[rows], "labels": labels, "scores": np.ones(len(labels))}

    results_path, coco_path = tmp_path / "results.json", tmp_path / "truth.json"
    dtk.run(truth, detect_exactly, warmup=0, det_boxes="xywh", out=results_path)
    dtk.save(truth, coco_path)
    reference = COCO(coco_path)
    actual, expected = (
        sorted((record["image_id"], record["category_id"], record["bbox"]) for record in records)
        for records in (reference.loadRes(str(results_path)).anns.values(), reference.anns.values())
    )
    assert actual == expected
    for source in (truth, coco_path):
        assert dtk.evaluate(source, results_path).metrics["AP"] == pytest.approx(1)
