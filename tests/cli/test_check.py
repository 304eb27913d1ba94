import json

import datasets_toolkit as dtk
from tests.support import EXAMPLE


def test_example_has_no_problems(cli):
    result = cli("check", EXAMPLE / "VOC2007", "--json")
    codes = [problem["code"] for problem in result.json["problems"]]
    assert (result.status, result.json["ok"], codes) == (0, True, ["pixel-convention"])


def test_reader_errors_and_check_problems_are_listed_together(cli, tmp_path):
    valid_record = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}
    records = [
        valid_record | {"image_id": 9},
        valid_record,
        valid_record | {"id": 2, "bbox": [50, 1, 5, 5]},
        valid_record | {"segmentation": [[1, 1, 5, 5]]},
    ]
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 20, "height": 20}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": number} | record for number, record in enumerate(records, 1)],
    }
    (path := tmp_path / "bad.json").write_text(json.dumps(document))
    result = cli("check", path, "--json")
    assert result.status == 1
    assert [(problem["code"], problem["record"]) for problem in result.json["problems"]] == [
        ("unknown-image", 1),
        ("duplicate-box", 4),
        ("short-polygon", 4),
        ("out-of-image", 3),
        ("duplicate-id", 3),
        ("no-pictures", None),
    ]
    assert {problem["file"] for problem in result.json["problems"]} == {str(path)}
    assert "error [unknown-image]" in cli("check", path).out
    assert cli("check", path, "--skip-invalid").status == 0


def test_unparsable_file_returns_a_failed_check(cli, tmp_path):
    (path := tmp_path / "truncated.json").write_text('{"images": [{"id": 1}], "annotations": [{')
    assert not dtk.check(path).ok
    assert cli("check", path).status == 1


def test_bccd_has_two_degenerate_boxes_and_no_split_leak(cli, real_data):
    path = real_data("tool-exports") / "bccd-voc"
    for options in ([], ["--pixels", "continuous"]):
        result = cli("check", path, "--json", *options)
        counts = {problem["code"]: problem["count"] for problem in result.json["problems"]}
        assert (result.status, counts["degenerate-box"], "split-leak" in counts) == (0, 2, False)
    assert cli("check", path, "--strict").status == 1
    assert "BloodImage_00410" in cli("check", path, "--all").out
