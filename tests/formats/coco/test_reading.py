"""Reading one COCO file: any JSON formatting, invalid records, and files that are not COCO."""

import json
import random

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.coco import blocks
from datasets_toolkit.formats.coco.record_boundaries import find_record_comma
from tests.conftest import ROOT
from tests.evaluation.box_cases import write_inputs
from tests.formats.coco.documents import BOX, make_document, make_result, read_json, write_json
from tests.support import capture_error, count_codes, expect_error

RECORD_COUNT = 200


@pytest.fixture(params=["one block", "small blocks"])
def block_size(request, monkeypatch):
    if request.param == "small blocks":
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 300)
        monkeypatch.setattr(blocks, "SHARD_BYTES", 2000)


def make_long_inputs():
    """Return a ground truth and results in which each box's x is its record's index."""
    records = [{"bbox": [index, 0, 5, 5]} for index in range(RECORD_COUNT)]
    truth = make_document(records)
    truth["images"][0]["width"] = RECORD_COUNT + 5
    return truth, [make_result(**record) for record in records]


def list_errors(function, *arguments):
    with pytest.raises(dtk.DataError) as raised:
        function(*arguments)
    return [
        (problem.code, location.record)
        for problem in raised.value.problems
        for location in problem.places
    ]


@pytest.mark.parametrize("seed", range(25))
def test_formatting_and_nested_records_do_not_change_the_values(seed, block_size, tmp_path):
    rng = random.Random(seed)
    truth, _ = make_long_inputs()
    nested = {"image_id": 1, "category_id": 1, "bbox": [9, 9, 9, 9], "id": 5, "width": 3}
    values = ["},{", json.dumps([nested] * 9), [nested] * 20, {"a": [nested, nested]}, None]
    for index, record in enumerate(truth["annotations"]):
        if rng.random() < 0.1 * (seed % 3):
            record[rng.choice(["note", 'quoted "key"', f"key{index}"])] = rng.choice(values)
        truth["annotations"][index] = dict(rng.sample(list(record.items()), len(record)))
    if seed % 4 == 0:
        truth["previous"] = [nested] * 50
    truth = dict(rng.sample(list(truth.items()), len(truth)))
    style = rng.choice([{}, {"indent": 2}, {"separators": (",", ":")}, {"indent": "\t"}])
    (tmp_path / "in.json").write_text(json.dumps(truth, **style))
    dtk.convert(tmp_path / "in.json", tmp_path / "out.json", strict=True)
    assert read_json(tmp_path / "out.json") == truth


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"bbox": [1, float("nan"), 3, 4]}, "not-finite"),
        ({"bbox": [1, "inf", 3, 4]}, "not-finite"),
        ({"score": float("inf")}, "not-finite"),
        ({"bbox": [1, 2, 3]}, "malformed"),
        ({"bbox": "wide"}, "malformed"),
        ({"image_id": None}, "malformed"),
        ({"keypoints": [1, 2]}, "malformed"),
        ({"bbox": None}, "missing-field"),
        ({"bbox": None, "segmentation": "text"}, "malformed"),
        ({"image_id": 404}, "unknown-image"),
    ],
)
def test_invalid_records_are_located_in_truth_and_results(change, code, block_size, tmp_path):
    truth, results = make_long_inputs()
    valid_truth = dtk.load(write_json(tmp_path / "valid.json", truth))
    for records in (truth["annotations"], results):
        records[77].update(change)
        records[150].update(change)
    truth_path, results_path = write_inputs(tmp_path, truth, results)
    assert list_errors(dtk.load, truth_path) == [(code, 78), (code, 151)]
    assert list_errors(dtk.load_detections, results_path, valid_truth) == [(code, 78), (code, 151)]
    expected = [index for index in range(RECORD_COUNT) if index not in (77, 150)]
    assert dtk.load(truth_path, skip_invalid=True).objects.box[:, 0].tolist() == expected
    detections = dtk.load_detections(results_path, valid_truth, skip_invalid=True)
    assert detections.box[:, 0].tolist() == expected


def test_missing_category_or_score_is_located(block_size, tmp_path):
    truth, results = make_long_inputs()
    valid_truth = dtk.load(write_json(tmp_path / "valid.json", truth))
    truth["annotations"][99]["category_id"] = 8
    del results[5]["score"], results[180]["category_id"]
    truth_path, results_path = write_inputs(tmp_path, truth, results)
    assert list_errors(dtk.load, truth_path) == [("unknown-category", 100)]
    assert list_errors(dtk.load_detections, results_path, valid_truth) == [
        ("missing-field", 6),
        ("missing-field", 181),
    ]


@pytest.mark.parametrize("scored_count", [0, 1])
def test_det_score_fills_missing_scores(scored_count, tmp_path):
    results = [{"image_id": 1, "category_id": 1, "bbox": BOX}]
    results += [make_result(bbox=[100, 0, 9, 9], score=0.5)] * scored_count
    paths = write_inputs(tmp_path, make_document(), results)
    assert "det_score" in capture_error(dtk.evaluate, *paths).hint
    assert dtk.evaluate(*paths, det_score=1).metrics["AP"] == pytest.approx(1)


def test_truncated_file_error_has_the_record_number(block_size, tmp_path):
    text = json.dumps(make_long_inputs()[0])
    (tmp_path / "truncated.json").write_text(text[: text.index('"id": 120')])
    assert list_errors(dtk.load, tmp_path / "truncated.json") == [("malformed", 120)]


@pytest.mark.parametrize("text", ["", " \r\n"])
def test_empty_file_is_reported_as_empty(text, tmp_path):
    (path := tmp_path / "a.json").write_text(text)
    truth_path = write_json(tmp_path / "truth.json", make_document())
    for arguments in ((path, truth_path), (truth_path, path)):
        with expect_error(dtk.DataError, "malformed", "empty"):
            dtk.evaluate(*arguments)


@pytest.mark.parametrize(
    ("value", "expected_text"),
    [
        ([{"annotations": [{"result": [{"original_width": 9}]}]}], "Label Studio"),
        ([{"image": "a.jpg", "annotations": [{"label": "a", "coordinates": {}}]}], "CreateML"),
        ([{"name": "a.jpg", "labels": [{"category": "car", "box2d": {}}]}], "BDD100K"),
        ({"a.jpg1": {"regions": [{"shape_attributes": {}}]}}, "VIA"),
        ({"info": {}, "categories": {"label": {}}, "items": [{"annotations": []}]}, "Datumaro"),
        ({"item": {}, "annotations": [{"bounding_box": {}}]}, "COCO"),
    ],
)
def test_other_json_format_is_reported_as_unsupported(value, expected_text, tmp_path):
    path = write_json(tmp_path / "a.json", value)
    truth_path = write_json(tmp_path / "truth.json", make_document())
    for arguments in ((path, truth_path), (truth_path, path)):
        with expect_error(dtk.DataError, "unsupported", expected_text):
            dtk.evaluate(*arguments)


@pytest.mark.parametrize("name", ["results.json", "results.jsonl"])
@pytest.mark.parametrize("record_count", [1, 3])
def test_results_may_be_json_lines(name, record_count, tmp_path):
    truth_path = write_json(tmp_path / "truth.json", make_document())
    scores = [0.9, 0.5, 0.1][:record_count]
    text = "".join(json.dumps(make_result(score=score)) + "\r\n\r\n" for score in scores)
    (tmp_path / name).write_text(text)
    assert dtk.load_detections(tmp_path / name, truth_path).score.tolist() == scores


def test_invalid_json_line_is_located(tmp_path):
    truth_path = write_json(tmp_path / "truth.json", make_document())
    line = json.dumps(make_result())
    (path := tmp_path / "a.jsonl").write_text(f"{line}\n{line}\n{line.replace(':', '', 1)}\n{line}")
    location = capture_error(dtk.load_detections, path, truth_path).places[0]
    assert (location.line, location.record) == (3, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_unicode_encodings_are_detected(encoding, block_size, tmp_path):
    truth, _ = make_long_inputs()
    truth["categories"][0]["name"] = "猫"
    (tmp_path / "A.JSON").write_text(json.dumps(truth, ensure_ascii=False), encoding)
    dataset = dtk.load(tmp_path / "A.JSON")
    assert (len(dataset.objects), dataset.categories.name[0]) == (RECORD_COUNT, "猫")


def test_minimal_file_with_string_values_is_written_complete(tmp_path):
    truth = {
        "images": [{"id": "first", "file_name": "a.jpg", "width": "200", "height": 100.0}],
        "categories": [{"id": 0, "name": "cat"}],
        "annotations": [{"image_id": "first", "category_id": "0", "bbox": list(map(str, BOX))}],
    }
    dtk.convert(write_json(tmp_path / "in.json", truth), tmp_path / "out.json")
    expected = make_document([{"image_id": "first", "category_id": 0}], categories={0: "cat"})
    expected["images"][0]["id"] = "first"
    assert read_json(tmp_path / "out.json") == expected


def test_repeated_image_id_is_an_error_unless_the_records_are_equal(tmp_path):
    truth = make_document()
    truth["images"] *= 2
    dataset = dtk.load(write_json(tmp_path / "a.json", truth))
    assert (len(dataset.images), count_codes(dataset.problems)) == (1, {"duplicate-id": 1})
    truth["images"][1] = {"id": 1, "file_name": "b.jpg"}
    assert list_errors(dtk.load, write_json(tmp_path / "a.json", truth)) == [
        ("duplicate-id", 2),
        ("unknown-image", 1),
    ]


def test_depth_and_size_limits_are_errors(tmp_path, monkeypatch):
    (tmp_path / "deep.json").write_text('{"images": ' + "[" * 100_000)
    assert list_errors(dtk.load, tmp_path / "deep.json") == [("too-large", None)]
    monkeypatch.setattr(blocks, "MAX_UNDIVIDED_BYTES", 1000)
    path = write_json(tmp_path / "long.json", {"images": [], "info": "x" * 2000})
    assert list_errors(dtk.load, path) == [("too-large", None)]


@pytest.mark.parametrize("name", ["instances.json", "detections.json"])
def test_mutated_file_gives_a_result_or_a_dtk_error(name, tmp_path):
    example = ROOT / "fixtures" / "example"
    rng = random.Random(0)
    values = [None, -1, 1e308, 10**30, "", "x", [], {}, [[]], [[[]]], [None] * 4, True]
    values += [{"counts": "?", "size": [1, 1]}, {"occluded": True, "rotation": 30}]
    keys = ["segmentation", "keypoints", "caption", "neg_category_ids", "bbox_unclipped"]
    keys += ["splits", "parts", "attributes", "coco_url"]
    paths = [
        (tmp_path if file_name == name else example) / file_name
        for file_name in ("instances.json", "detections.json")
    ]
    error_count = 0
    for _ in range(300):
        document = read_json(example / name)
        for _ in range(rng.randint(1, 3)):
            node = document
            while True:
                is_dict = isinstance(node, dict)
                key = rng.choice([*node, rng.choice(keys)] if is_dict else range(len(node)))
                child = node.get(key) if is_dict else node[key]
                if not child or not isinstance(child, dict | list) or rng.random() < 0.1:
                    break
                node = child
            node[key] = json.loads(json.dumps(rng.choice(values)))
        write_json(tmp_path / name, document)
        try:
            ap = dtk.evaluate(*paths, skip_invalid=rng.random() < 0.5).metrics["AP"]
            assert np.isnan(ap) or 0 <= ap <= 1
            dtk.convert(paths[0], tmp_path / "out.json", force=True, skip_invalid=True)
        except dtk.DtkError:
            error_count += 1
    assert 0 < error_count < 300


def test_category_without_name_has_a_warning(tmp_path):
    truth = make_document()
    del truth["categories"][0]["name"]
    problems = dtk.load(write_json(tmp_path / "a.json", truth)).problems
    assert count_codes(problems) == {"unnamed-category": 1}


def test_comma_of_a_nested_list_is_not_a_record_boundary():
    record = json.dumps({"image_id": 1, "parts": [{"id": 1, "in": [{}, {}]}, {"id": 2}]})
    data = ", ".join([record] * 4).encode()
    expected = {len(record) + index * (len(record) + 2) for index in range(3)}
    actual = {find_record_comma(data, start, len(data)) for start in range(2 * len(record))}
    assert actual <= expected
