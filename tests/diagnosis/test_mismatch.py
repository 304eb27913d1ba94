"""Convention mismatches in real detections are detected; mere inaccuracy is not reported."""

import json
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.diagnosis import mismatch
from tests.diagnosis.perturbations import BOX_MISMATCHES, convert_to_corners, iter_degradations
from tests.evaluation.box_cases import (
    build_one_image_case,
    generate_box_case,
    run_pycocotools,
    write_inputs,
)
from tests.support import EXAMPLE, assert_contains, expect_error

DATASET_PATHS = {
    "voc2007-test": ("VOC2007", "results"),
    "coco-samples": ("instances_val2014_100.json", "results_bbox.json"),
    "ilsvrc-det-val2": ("ILSVRC", "demo.val.pred.det.txt"),
}
COCO_AP = 0.5045806987249628


@pytest.fixture(scope="module")
def load_inputs(real_data):
    @cache
    def load(name):
        truth_path, detections_path = (
            real_data(name) / file_name for file_name in DATASET_PATHS[name]
        )
        truth = dtk.load(truth_path)
        return truth, dtk.load_detections(detections_path, truth)

    return load


@pytest.fixture
def coco_inputs(real_data):
    truth, detections = (
        real_data("coco-samples") / file_name for file_name in DATASET_PATHS["coco-samples"]
    )
    ids = [category["id"] for category in json.loads(truth.read_text())["categories"]]
    return truth, json.loads(detections.read_text()), ids


def parse_suggestion(problems):
    """Return the suggested `det_fix` value and the AP that it would give, or None."""
    hints = [problem.command_text.hint for problem in problems if problem.code == "likely-mismatch"]
    assert len(hints) <= 1
    regex_match = hints and re.search(r"--det-fix (\S*\w).*?(\d\.\d{4})", hints[0])
    return (regex_match[1], float(regex_match[2])) if regex_match else None


def assert_fix_restores_ap(truth, detections, fix, ap, **options):
    result = dtk.evaluate(truth, detections, **options)
    assert result.metrics["AP"] < ap / 2
    assert parse_suggestion(result.problems) == (fix, pytest.approx(ap, abs=1e-4))
    fixed_result = dtk.evaluate(truth, detections, det_fix=fix, **options)
    assert fixed_result.metrics["AP"] == pytest.approx(ap, abs=1e-4)
    assert parse_suggestion(fixed_result.problems) is None
    assert "fix-applied" in [problem.code for problem in fixed_result.problems]


def write_results(directory, results):
    (directory / "detections.json").write_text(json.dumps(results))
    return directory / "detections.json"


@pytest.mark.parametrize("fix", BOX_MISMATCHES)
@pytest.mark.parametrize("name", DATASET_PATHS)
def test_box_mismatch_is_detected(load_inputs, name, fix):
    truth, detections = load_inputs(name)
    size = np.column_stack([truth.images.width, truth.images.height]).clip(1)[detections.image]
    box = np.ascontiguousarray(BOX_MISMATCHES[fix](detections.box, size))
    assert_fix_restores_ap(
        truth, detections.with_columns(box=box), fix, dtk.evaluate(truth, detections).metrics["AP"]
    )


@pytest.mark.parametrize("name", DATASET_PATHS)
def test_inaccurate_model_is_not_reported_as_mismatch(load_inputs, name):
    truth, detections = load_inputs(name)
    for label, columns in [("untouched", {}), *iter_degradations(detections)]:
        result = dtk.evaluate(truth, detections.with_columns(**columns))
        assert parse_suggestion(result.problems) is None, label


@pytest.fixture(scope="module")
def dense_inputs(tmp_path_factory):
    """Three images, each with 1,000 objects and 3,000 detections."""
    rng = np.random.default_rng(0)
    truth, _ = build_one_image_case([], [])
    truth["images"] = [
        {"id": image_id, "file_name": f"{image_id}.jpg", "width": 2000, "height": 1500}
        for image_id in range(3)
    ]
    results = []
    for image_id in range(3):
        ids = {"image_id": image_id, "category_id": 1}
        box = rng.uniform([0, 0, 20, 20], [1940, 1440, 60, 60], (1000, 4))
        for row in box.tolist():
            truth["annotations"].append({"id": len(truth["annotations"]) + 1, **ids, "bbox": row})
        for noise_scale, min_score in ((1.5, 0.5), (4, 0.1), (8, 0)):
            for row in (box + rng.normal(0, noise_scale, box.shape)).tolist():
                results.append({**ids, "bbox": row, "score": min_score + rng.random() / 2})
    truth_path, results_path = write_inputs(tmp_path_factory.mktemp("dense"), truth, results)
    dataset = dtk.load(truth_path)
    return dataset, dtk.load_detections(results_path, dataset)


@pytest.mark.parametrize("fix", [fix for fix in BOX_MISMATCHES if "=" not in fix])
def test_box_mismatch_is_detected_in_dense_scenes(dense_inputs, fix):
    truth, detections = dense_inputs
    size = np.tile([2000, 1500], (len(detections), 1))
    box = np.ascontiguousarray(BOX_MISMATCHES[fix](detections.box, size))
    ap = dtk.evaluate(truth, detections).metrics["AP"]
    assert_fix_restores_ap(truth, detections.with_columns(box=box), fix, ap)


def test_inaccurate_model_is_not_reported_as_mismatch_in_dense_scenes(dense_inputs):
    truth, detections = dense_inputs
    for label, columns in iter_degradations(detections):
        result = dtk.evaluate(truth, detections.with_columns(**columns))
        assert parse_suggestion(result.problems) is None, label


@pytest.mark.parametrize(
    ("max_pairs", "expected_count"), [(150_000, 150), (59_999, 57), (1, 30), (10**9, 300)]
)
def test_fit_is_bounded_by_pair_count(dense_inputs, monkeypatch, max_pairs, expected_count):
    # Each rank adds 3 detections and 3,000 pairs, from 30 detections up to 100 per image.
    monkeypatch.setattr(mismatch, "_MAX_PAIRS", max_pairs)
    assert len(mismatch.MismatchSample(*dense_inputs).fit_detections) == expected_count


@pytest.mark.parametrize("seed", range(20))
def test_fit_equals_pycocotools_true_positive_count(seed, tmp_path):
    truth, results = generate_box_case(seed, crowds=False)
    rng = np.random.default_rng(seed)
    for record in (*truth["annotations"], *results):  # The fit defines no order for ties.
        record["bbox"] = (record["bbox"] + rng.random(4)).tolist()
    for record in results:
        record["score"] = rng.random()
    truth_path, results_path = write_inputs(tmp_path, truth, results)
    dataset = dtk.load(truth_path)
    detections = dtk.load_detections(results_path, dataset)
    sample = mismatch.MismatchSample(dataset, detections)
    sampled_results = [
        record for record in results if record["score"] in sample.fit_detections.score
    ]
    expected = 0
    if sampled_results:
        reference = run_pycocotools(
            truth,
            sampled_results,
            iouThrs=np.array([0.5, 0.65, 0.8]),
            areaRng=[[0, 1e10]],
            areaRngLbl=["all"],
        )
        expected = sum(
            np.count_nonzero(record["dtMatches"]) for record in reference.evalImgs if record
        )
    assert sample.compute_fit((), detections) == expected


def test_small_sample_is_not_reported_as_mismatch(load_inputs):
    truth, detections = load_inputs("coco-samples")
    for image in range(0, 100, 20):
        rows = np.arange(image, image + 2)
        subset_truth = truth.take_images(rows)
        subset_detections = detections.take(np.isin(detections.image, rows))
        subset_detections = subset_detections.with_columns(
            image=subset_detections.image - np.int32(image), images=subset_truth.images
        )
        for label, columns in iter_degradations(subset_detections, image):
            result = dtk.evaluate(subset_truth, subset_detections.with_columns(**columns))
            assert parse_suggestion(result.problems) is None, label


@pytest.mark.parametrize(
    ("fix", "map_id"),
    [
        ("classes-1", lambda category_id, ids: category_id + 1),
        ("classes+1", lambda category_id, ids: category_id - 1),
        ("coco80", lambda category_id, ids: ids.index(category_id)),
        ("classes-1,coco80", lambda category_id, ids: ids.index(category_id) + 1),
    ],
)
def test_class_id_mismatch_is_detected(coco_inputs, tmp_path, fix, map_id):
    truth, results, ids = coco_inputs
    for detection in results:
        detection["category_id"] = map_id(detection["category_id"], ids)
    path = write_results(tmp_path, results)
    assert_fix_restores_ap(truth, path, fix, COCO_AP)
    assert_fix_restores_ap(truth, dtk.load_detections(path, truth), fix, COCO_AP)


@pytest.mark.parametrize(("fix", "first_id"), [("coco91", 0), ("coco91,classes+1", 1)])
def test_coco91_ids_against_contiguous_truth_ids_are_detected(coco_inputs, tmp_path, fix, first_id):
    path, results, ids = coco_inputs
    truth = json.loads(path.read_text())
    for key, records in (("id", truth["categories"]), ("category_id", truth["annotations"])):
        for record in records:
            record[key] = ids.index(record[key]) + first_id
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    assert_fix_restores_ap(tmp_path / "truth.json", write_results(tmp_path, results), fix, COCO_AP)


def test_combined_box_and_class_mismatch_is_detected(coco_inputs, tmp_path):
    truth, results, ids = coco_inputs
    for detection in results:
        detection["bbox"] = convert_to_corners(np.array([detection["bbox"]]))[0].tolist()
        detection["category_id"] = ids.index(detection["category_id"])
    path = write_results(tmp_path, results)
    assert_fix_restores_ap(truth, path, "corners,coco80", COCO_AP)
    partly_fixed = dtk.evaluate(truth, path, det_fix="corners")
    assert parse_suggestion(partly_fixed.problems)[0] == "corners,coco80"


def test_class_id_offset_is_detected_for_masks(coco_inputs, tmp_path):
    results = json.loads(coco_inputs[0].with_name("results_segm.json").read_text())
    path = write_results(
        tmp_path,
        [detection | {"category_id": detection["category_id"] + 1} for detection in results],
    )
    assert_fix_restores_ap(coco_inputs[0], path, "classes-1", 0.3195452758576433)


def test_out_of_range_class_index_error_includes_suggested_fix(coco_inputs, tmp_path):
    truth, results, _ = coco_inputs
    names = dtk.load(truth).categories.name.tolist()
    path = write_results(tmp_path, results)
    with pytest.raises(dtk.DataError) as raised:
        dtk.evaluate(truth, path, det_names=names)
    assert raised.value.problems[0].code == "class-index"
    assert parse_suggestion(raised.value.problems) == ("coco91", round(COCO_AP, 4))
    fixed_result = dtk.evaluate(truth, path, det_names=names, det_fix="coco91")
    assert fixed_result.metrics["AP"] == pytest.approx(COCO_AP)


def test_shifted_classes_and_normalised_boxes_are_detected_in_voc_results(
    load_inputs, real_data, tmp_path
):
    truth, _ = load_inputs("voc2007-test")
    names, images = truth.categories.name.tolist(), truth.images
    size = dict(zip(images.names, zip(images.width, images.height, strict=True), strict=True))
    for directory_name in ("shifted", "normalised"):
        (tmp_path / directory_name).mkdir()
    for index, name in enumerate(names):
        text = (real_data("voc2007-test") / f"results/comp4_det_test_{name}.txt").read_text()
        (tmp_path / f"shifted/comp4_det_test_{names[index - 1]}.txt").write_text(text)
        lines = []
        for image, score, x1, y1, x2, y2 in map(str.split, text.splitlines()):
            width, height = map(int, size[image])
            top_left = f"{(float(x1) - 1) / width} {(float(y1) - 1) / height}"
            lines.append(f"{image} {score} {top_left} {float(x2) / width} {float(y2) / height}\n")
        (tmp_path / f"normalised/comp4_det_test_{name}.txt").write_text("".join(lines))
    assert_fix_restores_ap(truth, tmp_path / "shifted", "classes+1", 0.6774832454120603)
    assert_fix_restores_ap(
        truth, tmp_path / "normalised", "normalised-one-based", 0.6774832454120603
    )


@pytest.mark.parametrize(
    "fix", ["corner", "scale", "scale=0", "scale=nan", "corners=2", "letterbox=1x2", "corners,"]
)
def test_unknown_fix_is_rejected_before_reading(cli, fix):
    invocation = cli("eval", "no truth", "no detections", "--det-fix", fix)
    assert invocation.status == 2
    assert_contains(invocation.err, "bad-option", repr(fix.rpartition(",")[2]))


def test_box_fix_is_rejected_for_segm_task():
    paths = EXAMPLE / "instances.json", EXAMPLE / "detections.json"
    with expect_error(dtk.UsageError, "bad-option", "corners", "segm"):
        dtk.evaluate(*paths, task="segm", det_fix="corners")


def test_accurate_model_does_not_import_diagnosis():
    paths = str(EXAMPLE / "instances.json"), str(EXAMPLE / "detections.json")
    script = (
        "import atexit, sys; from datasets_toolkit.cli.main import dtk;"
        f"atexit.register(lambda: print(*sys.modules)); dtk(['eval', *{paths}])"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    modules = output.splitlines()[-1]
    assert "evaluation.pipeline" in modules
    assert not re.findall(r"diagnos|mismatch|matplotlib", modules)


def test_high_precision_low_recall_skips_mismatch_search(monkeypatch):
    truth = dtk.load(EXAMPLE / "instances.json")
    detections = dtk.load_detections(EXAMPLE / "detections.json", truth)
    monkeypatch.setitem(sys.modules, "datasets_toolkit.api.scoring.mismatches", None)
    top_detections = detections.take(np.argsort(-detections.score)[:5])
    assert dtk.evaluate(truth, top_detections).metrics["AP50"] < 0.4
