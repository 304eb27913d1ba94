"""Overlapping pairs are processed in batches, which bounds memory and changes no result."""

import tracemalloc

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation import box_overlap, ranking
from tests.evaluation.box_cases import (
    build_one_image_case,
    generate_box_case,
    run_pycocotools,
    write_inputs,
)
from tests.evaluation.shape_cases import (
    accumulate_with_pycocotools,
    assert_curves_equal,
    evaluate_documents,
    generate_keypoint_case,
    generate_mask_case,
)
from tests.evaluation.test_coco_boxes import assert_identical

PROTOCOLS = ("coco", "lvis", "voc2007", "voc2012", "imagenet", "openimages", "imagenet-loc")


def limit_batch_size(monkeypatch, pair_count):
    monkeypatch.setattr(ranking, "_MIN_BATCH_PAIRS", pair_count)
    monkeypatch.setattr(ranking, "_BATCH_PAIRS_PER_CANDIDATE", 0)
    monkeypatch.setattr(ranking, "_MIN_ROWS_PER_THREAD", 50)
    monkeypatch.setattr(box_overlap, "_PAIRS_PER_CHUNK", pair_count)


@pytest.mark.parametrize("seed", range(10))
def test_box_batches_match_pycocotools_with_over_64_settings(seed, tmp_path, monkeypatch):
    limit_batch_size(monkeypatch, 5)
    truth, results = generate_box_case(seed)
    result = dtk.evaluate(*write_inputs(tmp_path, truth, results), iou="0.05:0.05:1")
    assert_identical(result, run_pycocotools(truth, results, iouThrs=np.linspace(0.05, 1, 20)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("task", ["segm", "keypoints"])
def test_mask_and_keypoint_batches_match_pycocotools(task, seed, tmp_path, monkeypatch):
    limit_batch_size(monkeypatch, 3)
    rng = np.random.default_rng(seed)
    truth, results = (
        generate_mask_case(rng, with_boxes=True)
        if task == "segm"
        else generate_keypoint_case(rng, 17, with_boxes=True)
    )
    assert_curves_equal(
        evaluate_documents(tmp_path, truth, results, task=task),
        accumulate_with_pycocotools(truth, results, task),
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_batch_size_does_not_change_metrics(protocol, seed, tmp_path, monkeypatch):
    paths = write_inputs(tmp_path, *generate_box_case(seed, difficult=True))
    expected = dtk.evaluate(*paths, protocol=protocol)
    limit_batch_size(monkeypatch, 5)
    actual = dtk.evaluate(*paths, protocol=protocol)
    np.testing.assert_equal(dict(actual.metrics), dict(expected.metrics))


@pytest.mark.parametrize("seed", range(12))
def test_diagnosis_of_best_pairs_equals_diagnosis_of_all_pairs(seed, tmp_path, monkeypatch):
    paths = write_inputs(tmp_path, *generate_box_case(seed, difficult=True))
    options = {"protocol": ("coco", "voc2012", "imagenet")[seed % 3], "score": 0.4}
    with monkeypatch.context() as patch:
        patch.setattr(
            "datasets_toolkit.diagnosis.outcomes._keep_best_of_each_kind", lambda pairs, _: pairs
        )
        expected = dtk.diagnose(*paths, **options)
    limit_batch_size(monkeypatch, 20)
    actual = dtk.diagnose(*paths, **options)
    for name in ("confusion", "errors", "label_errors", "detection_error"):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name), name)


@pytest.mark.parametrize(
    ("function_name", "protocol"),
    [*(("evaluate", protocol) for protocol in PROTOCOLS), ("diagnose", "voc2012")],
)
def test_peak_memory_is_below_the_size_of_all_pairs(function_name, protocol, tmp_path, monkeypatch):
    box_count = 1000
    rng = np.random.default_rng(0)
    truth_box, detection_box = rng.uniform([0, 0, 200, 200], [9, 9, 209, 209], (2, box_count, 4))
    documents = build_one_image_case(
        [(box, {}) for box in truth_box.tolist()],
        [(box, rng.random()) for box in detection_box.tolist()],
    )
    paths = write_inputs(tmp_path, *documents)
    truth = dtk.load(paths[0])
    detections = dtk.load_detections(paths[1], truth)
    options = {"protocol": protocol}
    if protocol in ("coco", "lvis"):
        options["max_dets"] = box_count
    monkeypatch.setenv("DTK_WORKERS", "1")
    monkeypatch.setattr(ranking, "_MIN_BATCH_PAIRS", 1)
    monkeypatch.setattr(box_overlap, "_PAIRS_PER_CHUNK", 1)
    function = getattr(dtk, function_name)
    function(truth, detections, **options)  # Loads the lazy imports.
    tracemalloc.start()
    try:
        function(truth, detections, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    all_pairs_bytes = box_count**2 * (4 + 4 + 8)  # Two int32 indices and a float64 IoU.
    assert peak_bytes < all_pairs_bytes / 8
