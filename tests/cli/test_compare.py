import json

import pytest

import datasets_toolkit as dtk
from tests.support import EXAMPLE, assert_contains, get_problem

TRUTH, DETECTIONS = EXAMPLE / "instances.json", EXAMPLE / "detections.json"


@pytest.fixture
def subset_path(tmp_path):
    (tmp_path / "every_second.json").write_text(json.dumps(json.loads(DETECTIONS.read_text())[::2]))
    return tmp_path / "every_second.json"


def test_metrics_equal_those_of_eval(cli, subset_path):
    a, b = (cli("eval", TRUTH, path, "--json").json for path in (subset_path, DETECTIONS))
    document = cli("compare", TRUTH, subset_path, DETECTIONS, "--json").json
    assert document["difference"] == b["metrics"]["AP"] - a["metrics"]["AP"]
    assert [record["difference"] for record in document["categories"]] == [
        second["AP"] - first["AP"]
        for first, second in zip(a["categories"], b["categories"], strict=True)
    ]
    assert document == cli("compare", TRUTH, subset_path, DETECTIONS, "--json").json
    reseeded_document = cli("compare", TRUTH, subset_path, DETECTIONS, "--seed", 1, "--json").json
    assert reseeded_document["interval"] != document["interval"]


def test_conclusion_names_the_better_model(cli, subset_path):
    for models, conclusion in (
        ((subset_path, DETECTIONS), "B is better"),
        ((DETECTIONS, subset_path), "A is better"),
        ((DETECTIONS, DETECTIONS), "No significant difference"),
    ):
        output = cli("compare", TRUTH, *models, "--resamples", 100).out
        assert conclusion in output
    assert max(len(line) for line in output.splitlines() if str(EXAMPLE) not in line) <= 80


def test_problem_names_its_model_and_ground_truth_problems_appear_once(cli, tmp_path):
    (tmp_path / "none.json").write_text("[]")
    truth = EXAMPLE / "VOC2007"
    eval_problems = cli("eval", truth, EXAMPLE / "results", "--json").json["problems"]
    result = cli("compare", truth, EXAMPLE / "results", tmp_path / "none.json", "--json")
    (problem,) = (problem for problem in result.json["problems"] if problem not in eval_problems)
    assert (problem["code"], problem["message"][:3]) == ("no-detections", "B: ")
    assert len(result.json["problems"]) == len(eval_problems) + 1


@pytest.mark.parametrize(
    "option", [("--resamples", 0), ("--resamples", 10**9), ("--seed", -1), ("--confidence", 95)]
)
def test_out_of_range_option_is_a_usage_error(cli, option):
    assert cli("compare", TRUTH, DETECTIONS, DETECTIONS, *option).status == 2


@pytest.fixture
def corners_path(tmp_path):
    """The example's detections with `x1 y1 x2 y2` boxes."""
    records = json.loads(DETECTIONS.read_text())
    for record in records:
        x, y, width, height = record["bbox"]
        record["bbox"] = [x, y, x + width, y + height]
    (tmp_path / "corners.json").write_text(json.dumps(records))
    return tmp_path / "corners.json"


def test_likely_mismatch_gives_no_verdict(cli, corners_path):
    result = cli("compare", TRUTH, DETECTIONS, corners_path, "--resamples", 50)
    assert result.status == 1
    assert "is better" not in result.out
    assert_contains(" ".join(result.err.split()), "[no-verdict]", "--b-det-fix corners")
    comparison = dtk.compare(TRUTH, corners_path, DETECTIONS, resamples=50)
    assert comparison.verdict is None
    assert "a_det_fix='corners'" in get_problem(comparison.problems, "likely-mismatch").hint


@pytest.mark.parametrize(
    "options",
    [
        ("--b-det-fix", "corners"),
        ("--b-det-boxes", "xyxy"),
        ("--det-boxes", "xyxy", "--a-det-boxes", "xywh"),
    ],
)
def test_detection_options_apply_to_one_model(cli, corners_path, options):
    result = cli("compare", TRUTH, DETECTIONS, corners_path, "--resamples", 50, "--json", *options)
    assert (result.status, result.json["difference"], result.json["verdict"]) == (0, 0, "tie")
