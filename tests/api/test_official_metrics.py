"""Metrics on public data equal those of each benchmark's official evaluation code."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import run_pycocotools

THREADED_PROGRAM = """
import json, sys, threading
import datasets_toolkit as dtk

thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
result = dtk.evaluate(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))
assert thread.is_alive()
json.dump({"metrics": result.metrics, "categories": result.categories}, sys.stdout)
"""


@pytest.fixture(params=["as shipped", "through COCO"])
def prepare_truth(request, tmp_path):
    def convert_truth(path):
        if request.param == "as shipped":
            return path
        dtk.convert(path, tmp_path / "truth.json")
        return tmp_path / "truth.json"

    return convert_truth


def assert_ap_matches(result, expected, key):
    by_class = {category[key]: category["AP"] for category in result.categories}
    assert by_class == pytest.approx(expected["categories"], abs=1e-9)
    assert result.metrics["AP"] == pytest.approx(expected["AP"], abs=1e-9)


def test_voc2007_matches_devkit(real_data, prepare_truth):
    directory = real_data("voc2007-test")
    truth = dtk.load(prepare_truth(directory / "VOC2007"))
    detections = dtk.load_detections(directory / "results", truth)
    expected = json.loads((directory / "expected.json").read_text())
    for protocol in ("voc2007", "voc2012"):
        assert_ap_matches(
            dtk.evaluate(truth, detections, protocol=protocol), expected[protocol], "name"
        )


def test_imagenet_matches_devkit(real_data, prepare_truth):
    directory = real_data("ilsvrc-det-val2")
    paths = prepare_truth(directory / "ILSVRC"), directory / "demo.val.pred.det.txt"
    without_blacklist, with_blacklist = json.loads(
        (directory / "expected.json").read_text()
    ).values()
    for expected, blacklist in (
        (without_blacklist, None),
        (with_blacklist, directory / "made-up-blacklist.txt"),
    ):
        result = dtk.evaluate(*paths, protocol="imagenet", blacklist=blacklist)
        assert_ap_matches(result, expected, "code")
        assert result.metrics["AP_median"] == pytest.approx(expected["median"], abs=1e-9)


def test_coco_matches_published_metrics(real_data, cli):
    directory = real_data("coco-samples")
    paths = directory / "instances_val2014_100.json", directory / "results_bbox.json"
    document = cli("eval", *paths, "--cross-check", "--json").json
    published = (directory / "published.txt").read_text().partition("type=bbox")[2]
    actual = [f"{value:.3f}" for value in document["metrics"].values()]
    assert actual == re.findall(r"\] = (\S+)", published)[:12]
    assert document["metrics"]["AP"] == pytest.approx(0.5045806987249628, abs=1e-15)
    assert document["cross_check"]["largest_difference"] < 1e-14


def test_worked_example_matches_published_ap(real_data, cli):
    directory = real_data("ap-worked-example")
    document = cli(
        "eval", directory, directory / "results", "--iou", 0.3, "--ranks", "person", "--json"
    ).json
    assert document["metrics"]["AP_11point"] == pytest.approx(62 / 231)
    assert document["metrics"]["AP_allpoint"] == pytest.approx(356 / 1449)
    true_positive_ranks = [
        record["rank"] for record in document["ranks"] if record["outcome"] == "TP"
    ]
    assert true_positive_ranks == [1, 3, 10, 12, 13, 14, 23]


def test_coco_detections_with_different_ids_join_by_name(real_data):
    directory = real_data("one-set-many-formats")
    detections = directory / "dets/coco_format/coco_dets.json"
    result = dtk.evaluate(
        directory / "gts/coco_format_v1/instances_default.json", detections, cross_check=True
    )
    assert result.metrics["AP"] == pytest.approx(0.347, abs=5e-4)
    assert result.cross_check.largest_difference < 1e-12


def test_coco_output_has_ap_of_one_against_itself_in_pycocotools(real_data, tmp_path):
    dtk.convert(real_data("one-set-many-formats") / "gts/pascalvoc_format", tmp_path / "out.json")
    truth = json.loads((tmp_path / "out.json").read_text())
    results = [{**annotation, "score": 1} for annotation in truth["annotations"]]
    assert run_pycocotools(truth, results).stats[0] == pytest.approx(1)


@pytest.fixture(params=["installed-command", "threaded-program"])
def evaluate_in_subprocess(request, tmp_path):
    """Evaluates in a new process with no `DTK_*` variable, and checks that kernels are compiled."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DTK_")}
    environment["PYTHONVERBOSE"] = "1"  # Logs the loader of each imported module to stderr.

    def run_evaluation(truth_path, detections_path, **options):
        if request.param == "installed-command":
            executable = shutil.which("dtk", path=sysconfig.get_path("scripts"))
            command = [executable, "eval", truth_path, detections_path, "--json"]
            command += [f"--{name}={value}" for name, value in options.items()]
        else:
            command = [sys.executable, "-c", THREADED_PROGRAM, truth_path, detections_path]
            command.append(json.dumps(options, default=str))
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )
        log_lines = process.stderr.splitlines()
        error_lines = [line for line in log_lines if not line.startswith(("#", "import "))]
        assert process.returncode == 0, "\n".join(error_lines)
        kernel_pattern = r"import 'datasets_toolkit\.(\S+_kernels)' # <[\w.]*?(\w+) object"
        kernel_loaders = dict(re.findall(kernel_pattern, process.stderr))
        assert "evaluation.matching_kernels" in kernel_loaders
        assert set(kernel_loaders.values()) == {"ExtensionFileLoader"}, kernel_loaders
        return json.loads(process.stdout)

    return run_evaluation


def assert_document_matches(document, expected, category_key):
    ap_by_class = {category[category_key]: category["AP"] for category in document["categories"]}
    assert ap_by_class == pytest.approx(expected["categories"], abs=1e-9)
    assert document["metrics"]["AP"] == pytest.approx(expected["AP"], abs=1e-9)


@pytest.mark.parametrize("protocol", ["voc2007", "voc2012"])
def test_voc2007_matches_devkit_in_subprocess(protocol, real_data, evaluate_in_subprocess):
    directory = real_data("voc2007-test")
    expected = json.loads((directory / "expected.json").read_text())[protocol]
    paths = directory / "VOC2007", directory / "results"
    assert_document_matches(evaluate_in_subprocess(*paths, protocol=protocol), expected, "name")


@pytest.mark.parametrize("case", ["no_blacklist", "made_up_blacklist"])
def test_imagenet_matches_devkit_in_subprocess(case, real_data, evaluate_in_subprocess):
    directory = real_data("ilsvrc-det-val2")
    expected = json.loads((directory / "expected.json").read_text())[case]
    options = {} if case == "no_blacklist" else {"blacklist": directory / "made-up-blacklist.txt"}
    paths = directory / "ILSVRC", directory / "demo.val.pred.det.txt"
    document = evaluate_in_subprocess(*paths, **options)
    assert_document_matches(document, expected, "code")
    assert document["metrics"]["AP_median"] == pytest.approx(expected["median"], abs=1e-9)


@pytest.mark.parametrize(
    ("task", "truth_name", "expected_ap"),
    [
        ("bbox", "instances_val2014_100.json", 0.5045806987249628),
        ("segm", "instances_val2014_100.json", 0.3195452758576433),
        ("keypoints", "keypoints_one_image.json", 0.5048844884488449),
    ],
)
def test_coco_matches_pycocotools_in_subprocess(
    task, truth_name, expected_ap, real_data, evaluate_in_subprocess
):
    directory = real_data("coco-samples")
    paths = directory / truth_name, directory / f"results_{task}.json"
    document = evaluate_in_subprocess(*paths, task=task)
    assert document["metrics"]["AP"] == pytest.approx(expected_ap, abs=1e-9)
