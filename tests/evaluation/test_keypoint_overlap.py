import numpy as np
import pytest

from datasets_toolkit.evaluation import keypoint_overlap
from datasets_toolkit.evaluation.matching import match_detections
from datasets_toolkit.schema import DataError, UsageError
from tests.evaluation.shape_cases import (
    accumulate_with_pycocotools,
    assert_curves_equal,
    build_coco_truth,
    build_detection,
    evaluate_documents,
    generate_keypoint_case,
)
from tests.support import expect_error

PERSON = [3, 4, 2] * 17


def test_ap_matches_reference_value(real_data, cli):
    directory = real_data("coco-samples")
    paths = directory / "keypoints_one_image.json", directory / "results_keypoints.json"
    document = cli("eval", *paths, "--cross-check", "--json").json
    assert document["task"] == "keypoints"
    assert document["metrics"]["AP"] == pytest.approx(0.5048844884488449, abs=1e-12)
    assert document["cross_check"]["largest_difference"] < 1e-12


@pytest.mark.parametrize("seed", range(40))
def test_arrays_and_similarities_equal_pycocotools(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(keypoint_overlap, "_KEYPOINTS_PER_CHUNK", 300)
    rng, keypoint_count = np.random.default_rng(seed), (17, 17, 1, 5, 133)[seed % 5]
    truth, results = generate_keypoint_case(rng, keypoint_count, with_boxes=seed % 2)
    sigmas = None if keypoint_count == 17 else rng.uniform(0.02, 0.11, keypoint_count)
    actual = evaluate_documents(tmp_path, truth, results, sigmas=sigmas)
    params = {} if sigmas is None else {"kpt_oks_sigmas": sigmas}
    reference = accumulate_with_pycocotools(truth, results, "keypoints", **params)
    assert_curves_equal(actual, reference)
    similarities = match_detections(
        actual.inputs, record_matched_objects=True
    ).matched_objects.overlap
    expected = np.concatenate([np.ravel(matrix) for matrix in reference.ious.values()])
    assert np.isin(similarities[~np.isnan(similarities)], expected).all()


def test_oks_matches_worked_example(tmp_path):
    """OKS is (1 + exp(-25 / (2 * 50 * 0.5**2))) / 2 = 0.684; the third point is unlabelled."""
    truth = build_coco_truth([{"keypoints": [0, 0, 2, 5, 5, 1, 0, 0, 0], "area": 50}])
    detections = [build_detection(keypoints=[0, 0, 0, 8, 9, 0, 99, 99, 1])]
    evaluation = evaluate_documents(
        tmp_path, truth, detections, sigmas=[0.25] * 3, iou=[0.683, 0.685]
    )
    assert [evaluation.ap(0.683), evaluation.ap(0.685)] == pytest.approx([1, 0])


def test_empty_keypoint_list_means_no_labelled_keypoints(tmp_path):
    unlabelled_object = {"keypoints": [], "num_keypoints": 0, "bbox": [50, 50, 10, 10]}
    truth = build_coco_truth([unlabelled_object, {"keypoints": PERSON, "num_keypoints": 17}])
    results = [
        build_detection(keypoints=[55, 55, 1] * 17),
        build_detection(keypoints=PERSON, score=0.5),
    ]
    actual = evaluate_documents(tmp_path, truth, results)
    assert actual.ranks("class 1").outcome.tolist() == [-1, 1]
    assert_curves_equal(actual, accumulate_with_pycocotools(truth, results, "keypoints"))


@pytest.mark.parametrize(("sigmas", "sigma_count"), [(None, 17), ([0.1], 1)])
def test_non_coco_skeleton_requires_matching_sigmas(sigmas, sigma_count, tmp_path):
    truth, detections = (
        build_coco_truth([{"keypoints": PERSON[:12]}]),
        [build_detection(keypoints=PERSON[:12])],
    )
    with expect_error(UsageError, "needs-sigmas", "sigmas", 4, sigma_count):
        evaluate_documents(tmp_path, truth, detections, sigmas=sigmas)


@pytest.mark.parametrize(
    ("fields", "code"),
    [({"keypoints": PERSON[:48]}, "keypoint-count"), ({"bbox": [0, 0, 5, 5]}, "missing-keypoints")],
)
def test_detection_with_invalid_keypoints_is_located(fields, code, tmp_path):
    truth = build_coco_truth([{"keypoints": PERSON}])
    with pytest.raises(DataError) as raised:
        evaluate_documents(
            tmp_path, truth, [build_detection(keypoints=PERSON), build_detection(**fields)]
        )
    (problem,) = raised.value.problems
    assert (problem.code, problem.places[0].record) == (code, 2)


def test_truth_without_keypoints_is_rejected(tmp_path):
    with expect_error(DataError, "missing-keypoints", "truth.json"):
        evaluate_documents(
            tmp_path, build_coco_truth([{}]), [build_detection(keypoints=PERSON)], task="keypoints"
        )


def test_no_detections_give_zero_ap(tmp_path):
    truth = build_coco_truth([{"keypoints": PERSON}])
    assert evaluate_documents(tmp_path, truth, [], task="keypoints").metrics["AP"] == 0
