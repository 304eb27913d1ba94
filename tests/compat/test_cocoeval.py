import copy
import pickle

import numpy as np
import pytest

from datasets_toolkit import compat
from datasets_toolkit.compat.coco import get_deferred_source
from tests.compat.comparison import (
    REFERENCE,
    TASKS,
    Case,
    assert_equal,
    assert_matches_pycocotools,
    build_index,
    capture_output,
    get_results,
    run_evaluator,
)

PARAMS = [
    {},
    {"iouThrs": np.array([0.0, 1.0, 0.5])},
    {"iouThrs": np.linspace(0.01, 0.99, 70), "recThrs": np.linspace(0, 1, 11)},
    {"areaRng": [[700.5, 9216]], "areaRngLbl": ["all"]},
    {"maxDets": [100, 2, 20, 2]},
    {"imgIds": [3, 1, 1, 12345], "catIds": [2, 77]},
]


def collect_outputs(evaluator, **params):
    vars(evaluator.params).update(copy.deepcopy(params))
    evaluator.evaluate()
    evaluator.accumulate()
    first_results = get_results(evaluator)
    dicts = evaluator.evalImgs
    evaluator.accumulate()  # Now from the dicts.
    return first_results, dicts, get_results(evaluator), evaluator.ious, vars(evaluator.params)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(12))
def test_params_match_pycocotools_from_files_and_dicts(tmp_path, task, seed):
    case, params = Case(tmp_path, task, seed), PARAMS[seed // 2]

    def run_scenario(api):
        if seed % 4 in (0, 3):
            return collect_outputs(case.create_evaluator(api), **params)
        truth = build_index(api, case.copy_truth())
        return collect_outputs(
            api.COCOeval(truth, truth.loadRes(case.copy_results()), task), **params
        )

    assert_matches_pycocotools(run_scenario)


@pytest.mark.parametrize("task", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(3))
def test_class_agnostic_evaluation_matches_pycocotools(tmp_path, task, seed):
    case = Case(tmp_path, task, seed)

    def run_scenario(api):
        evaluator = case.create_evaluator(api)
        return collect_outputs(evaluator, useCats=0, catIds=evaluator.params.catIds[::-1])

    assert_matches_pycocotools(run_scenario)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("as_list", [False, True])
def test_standard_usage_builds_no_dictionaries(tmp_path, task, as_list):
    case = Case(tmp_path, task)
    truth = compat.COCO(case.truth_path)
    detections = truth.loadRes(case.copy_results() if as_list else case.results_path)
    evaluator = compat.COCOeval(truth, detections, task)
    run_evaluator(evaluator, imgIds=truth.getImgIds(), catIds=truth.getCatIds())
    assert get_deferred_source(truth) and get_deferred_source(detections)
    assert not vars(evaluator).keys() & {"evalImgs", "ious", "_gts", "_dts"}


@pytest.mark.parametrize("task", ["segm", "keypoints"])
def test_boxes_are_derived_from_masks_and_keypoints(tmp_path, task):
    case = Case(tmp_path, task)

    def run_scenario(api):
        truth = api.COCO(case.truth_path)
        sources = case.results_path, case.copy_results()
        return [
            run_evaluator(api.COCOeval(truth, truth.loadRes(source), "bbox")) for source in sources
        ]

    assert_matches_pycocotools(run_scenario)


def test_masks_are_derived_from_boxes(tmp_path):
    masks = Case(tmp_path, "segm")
    truth = masks.copy_truth()
    keys = "image_id", "category_id", "bbox"
    results = [
        {key: annotation[key] for key in keys} | {"score": 1} for annotation in truth["annotations"]
    ]
    case = Case(tmp_path, "segm", documents=(truth, results))
    assert_matches_pycocotools(lambda api: run_evaluator(case.create_evaluator(api)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_results_accept_arrays_and_numpy_scalars(box_case, dtype):
    rows = np.array(
        [
            [row["image_id"], *row["bbox"], row["score"], row["category_id"]]
            for row in box_case.copy_results()
        ],
        dtype,
    )

    def run_scenario(api):
        truth = api.COCO(box_case.truth_path)
        dicts = [
            {"image_id": np.int64(row[0]), "score": row[5], "category_id": int(row[6])}
            | {"bbox": list(row[1:5])}
            for row in rows
        ]
        return [
            collect_outputs(api.COCOeval(truth, truth.loadRes(source), "bbox"))
            for source in (rows, dicts)
        ]

    assert_matches_pycocotools(run_scenario)


def test_edits_to_results_after_loading_match_pycocotools(box_case):
    def run_scenario(api):
        truth, results = api.COCO(box_case.truth_path), box_case.copy_results()
        detections = truth.loadRes(results)
        for index, detection in enumerate(results):
            detection["score"] = index % 7
        results.clear()
        return run_evaluator(api.COCOeval(truth, detections, "bbox"))

    assert_matches_pycocotools(run_scenario)


def test_edits_to_evalimgs_affect_accumulate(box_case):
    def run_scenario(api):
        evaluator = box_case.create_evaluator(api)
        evaluator.evaluate()
        for image_result in list(filter(None, evaluator.evalImgs))[::2]:
            image_result["dtIgnore"][:, ::2] = True
            image_result["gtIgnore"][:] = 0
        evaluator.accumulate()
        return get_results(evaluator)

    assert_matches_pycocotools(run_scenario)


def test_classes_interoperate_with_pycocotools_classes(box_case):
    expected, _ = capture_output(
        lambda api: run_evaluator(box_case.create_evaluator(api)), REFERENCE
    )
    assert_equal(run_evaluator(box_case.create_evaluator(REFERENCE, compat.COCOeval)), expected)
    assert_equal(run_evaluator(box_case.create_evaluator(compat, REFERENCE.COCOeval)), expected)
    truth = REFERENCE.COCO(box_case.truth_path)
    detections = compat.COCO.loadRes(truth, box_case.copy_results())
    assert_equal(run_evaluator(compat.COCOeval(truth, detections, "bbox")), expected)


def test_pickled_evaluator_keeps_lazy_attributes(box_case):
    def run_scenario(api):
        evaluator = box_case.create_evaluator(api)
        run_evaluator(evaluator, useSegm=0)
        restored = pickle.loads(pickle.dumps(evaluator))
        return (
            restored.evalImgs,
            restored.ious,
            restored.cocoDt.anns.keys() == evaluator.cocoDt.anns.keys(),
        )

    assert_matches_pycocotools(run_scenario)


def narrow_images_after_evaluate(evaluator):
    evaluator.evaluate()
    evaluator.params.imgIds = evaluator.params.imgIds[:1]
    evaluator.accumulate()
    return get_results(evaluator)


def run_with_nan_score(evaluator):
    evaluator.cocoDt.anns[1]["score"] = float("nan")
    return run_evaluator(evaluator)["precision"]


def run_with_patched_evaluator(evaluator):
    original = evaluator.computeIoU
    evaluator.computeIoU = lambda *ids: np.sqrt(original(*ids))
    return run_evaluator(evaluator)


def run_with_patched_index(evaluator):
    original = evaluator.cocoDt.getAnnIds
    evaluator.cocoDt.getAnnIds = lambda **filters: original(**filters)[::2]
    return run_evaluator(evaluator)


@pytest.mark.parametrize(
    "run_usage",
    [
        narrow_images_after_evaluate,
        run_with_nan_score,
        run_with_patched_evaluator,
        run_with_patched_index,
    ],
)
def test_unsupported_usage_falls_back_to_pycocotools(box_case, run_usage):
    assert_matches_pycocotools(
        lambda api: run_usage(box_case.create_evaluator(api)), compiled=False
    )


def test_summarize_before_accumulate_raises(box_case):
    with pytest.raises(Exception, match=r"Please run accumulate\(\) first"):
        box_case.create_evaluator(compat).summarize()


@pytest.mark.parametrize(
    ("truth_name", "task"),
    [
        ("instances_val2014_100", "bbox"),
        ("instances_val2014_100", "segm"),
        ("keypoints_one_image", "keypoints"),
    ],
)
def test_real_coco_data_matches_pycocotools(real_data, truth_name, task):
    directory = real_data("coco-samples")

    def run_scenario(api):
        coco = api.COCO(str(directory / f"{truth_name}.json"))
        detections = coco.loadRes(str(directory / f"results_{task}.json"))
        return run_evaluator(api.COCOeval(coco, detections, task))

    assert_matches_pycocotools(run_scenario)
