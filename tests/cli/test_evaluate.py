import csv
import json

import pytest

from tests.support import EXAMPLE

TRUTH, DETECTIONS = EXAMPLE / "instances.json", EXAMPLE / "detections.json"


def test_headline_names_the_map(cli):
    expected_map = cli("eval", TRUTH, DETECTIONS, "--json").json["metrics"]["AP"]
    assert f"mAP: {expected_map:.4f}" in cli("eval", TRUTH, DETECTIONS).out.splitlines()[:3]


def test_diagnose_and_explain(cli):
    document = cli("eval", TRUTH, DETECTIONS, "--score", 0.5, "--against", "voc2007", "--json").json
    overall = document["diagnosis"]["overall"]
    assert overall["TP"] + overall["FN"] == sum(
        record["objects"] for record in document["categories"]
    )
    voc = cli("eval", TRUTH, DETECTIONS, "--protocol", "voc2007", "--json").json
    assert document["explanation"]["AP"] == document["metrics"]["AP"]
    assert document["explanation"]["against_AP"] == voc["metrics"]["AP"]
    output = cli("eval", TRUTH, DETECTIONS, "--diagnose", "--explain").out
    assert "Error types" in output
    assert "From coco to voc2012" in output
    assert max(map(len, output.splitlines())) <= 80


def test_box_format_mismatch_is_reported_and_fixed_only_on_request(cli, tmp_path):
    records = json.loads(DETECTIONS.read_text())
    for record in records:
        x, y, w, h = record["bbox"]
        record["bbox"] = [x, y, x + w, y + h]
    (path := tmp_path / "corners.json").write_text(json.dumps(records))
    expected_map = cli("eval", TRUTH, DETECTIONS, "--json").json["metrics"]["AP"]
    result = cli("eval", TRUTH, path)
    assert result.status == 0
    assert "likely-mismatch" in result.err
    assert "--det-fix corners" in " ".join(result.err.split())
    assert f"{expected_map:.4f}" in result.err
    assert f"{expected_map:.4f}" not in result.out
    fixed_document = cli("eval", TRUTH, path, "--det-fix", "corners", "--json").json
    assert fixed_document["metrics"]["AP"] == pytest.approx(expected_map)


def test_diagnosis_of_no_detections_has_zero_recall(cli, tmp_path):
    (tmp_path / "none.json").write_text("[]")
    arguments = "eval", TRUTH, tmp_path / "none.json", "--diagnose", "--explain"
    assert cli(*arguments).status == 0
    assert cli(*arguments, "--json").json["diagnosis"]["overall"]["recall"] == 0


def test_a_score_must_be_finite(cli):
    assert cli("eval", TRUTH, DETECTIONS, "--score", "nan").status == 2


def test_csv_and_markdown_exports_match_the_json(cli, tmp_path):
    export_options = "--csv", tmp_path / "classes.csv", "--markdown", tmp_path / "score.md"
    document = cli("eval", TRUTH, DETECTIONS, "--diagnose", *export_options, "--json").json
    rows = csv.DictReader((tmp_path / "classes.csv").read_text().splitlines())
    assert [float(row["AP"]) for row in rows] == [record["AP"] for record in document["categories"]]
    assert "| localisation |" in (tmp_path / "score.md").read_text()
