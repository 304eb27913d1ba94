"""Frameworks' usage of pycocotools, run against it and against `datasets_toolkit.compat`."""

import copy
import json
import os
import pickle
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from pycocotools.cocoeval import maskUtils

from tests.compat.comparison import (
    TASKS,
    Case,
    assert_matches_pycocotools,
    build_index,
    get_results,
    run_evaluator,
)


@pytest.fixture(params=TASKS)
def case(request, tmp_path):
    return Case(tmp_path, request.param, seed=5)


def run_batch_loop(api, truth, case, evaluate):
    """Evaluate overlapping two-image batches, the first without detections, and merge them."""
    evaluator = api.COCOeval(copy.deepcopy(truth), iouType=case.task)
    image_ids = np.array(sorted(truth.getImgIds()))[::-1]
    seen_ids, batch_results = [], []
    for start in range(len(image_ids)):
        batch = image_ids[start : start + 2]
        results = [
            detection
            for detection in case.copy_results()
            if detection["image_id"] in batch and start
        ]
        evaluator.cocoDt = api.COCO.loadRes(evaluator.cocoGt, results) if results else api.COCO()
        evaluator.params.imgIds = list(batch)
        dicts = np.asarray(evaluate(evaluator)).reshape(
            -1, len(evaluator.params.areaRng), len(batch)
        )
        batch_results.append(pickle.loads(pickle.dumps(dicts)))
        seen_ids += evaluator.params.imgIds
    image_ids, first_indices = np.unique(seen_ids, return_index=True)
    evaluator.evalImgs = list(np.concatenate(batch_results, 2)[..., first_indices].flatten())
    evaluator.params.imgIds = list(image_ids)
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


@pytest.mark.parametrize("from_file", [True, False])
def test_torchvision_batch_loop(case, from_file):
    def evaluate(evaluator):
        evaluator.evaluate()
        return evaluator.evalImgs

    def run_scenario(api):
        truth = api.COCO(case.truth_path) if from_file else build_index(api, case.copy_truth())
        evaluator = run_batch_loop(api, truth, case, evaluate)
        return get_results(evaluator), evaluator.evalImgs

    assert_matches_pycocotools(run_scenario)


def test_torchvision_deep_copy_is_independent(case):
    def run_scenario(api):
        truth = api.COCO(case.truth_path)
        truth_copy = copy.deepcopy(truth)
        for annotation in truth_copy.dataset["annotations"][::2]:
            annotation["iscrowd"] = 1
        return [
            run_evaluator(api.COCOeval(coco, coco.loadRes(case.copy_results()), case.task))
            for coco in (truth, truth_copy)
        ]

    assert_matches_pycocotools(run_scenario)


def test_detr_custom_loop_and_pickled_eval(case):
    def evaluate(evaluator):
        params = evaluator.params
        params.imgIds = list(np.unique(params.imgIds))
        params.catIds = list(np.unique(params.catIds))
        evaluator._prepare()
        compute_overlap = evaluator.computeOks if case.task == "keypoints" else evaluator.computeIoU
        evaluator.ious = {
            (image_id, category_id): compute_overlap(image_id, category_id)
            for image_id in params.imgIds
            for category_id in params.catIds
        }
        return [
            evaluator.evaluateImg(image, category, area, params.maxDets[-1])
            for category in params.catIds
            for area in params.areaRng
            for image in params.imgIds
        ]

    def run_scenario(api):
        evaluator = run_batch_loop(api, api.COCO(case.truth_path), case, evaluate)
        restored = pickle.loads(pickle.dumps(evaluator.eval))
        return (
            get_results(evaluator),
            sorted(restored),
            restored["precision"],
            vars(restored["params"]),
        )

    assert_matches_pycocotools(run_scenario)


def test_detectron2_subclass_with_custom_iou(box_case):
    def run_scenario(api):
        class CrowdIouEval(api.COCOeval):
            def computeIoU(self, image, category):
                truth, detections = self._gts[image, category], self._dts[image, category]
                detections = sorted(detections, key=lambda record: -record["score"])[
                    : self.params.maxDets[-1]
                ]
                detection_boxes, truth_boxes = (
                    [record["bbox"] for record in records] for records in (detections, truth)
                )
                return maskUtils.iou(detection_boxes, truth_boxes, [1] * len(truth))

        return run_evaluator(box_case.create_evaluator(api, CrowdIouEval))

    assert_matches_pycocotools(run_scenario, compiled=False)


def test_detectron2_subclass_with_custom_summary(case):
    def run_scenario(api):
        class PerClassEval(api.COCOeval):
            def summarize(self):
                per_class = self.eval["precision"][..., 0, -1].mean(axis=(0, 1)).round(12)
                counts = [sum(map(len, records.values())) for records in (self._gts, self._dts)]
                self.stats = [per_class, counts]

        return run_evaluator(case.create_evaluator(api, PerClassEval))

    assert_matches_pycocotools(run_scenario)


def test_yolox_subclass_that_assigns_eval(case):
    def run_scenario(api):
        class NativeEval(api.COCOeval):
            def evaluate(self):
                self._prepare()
                id_pairs = [
                    (image_id, category_id)
                    for image_id in self.params.imgIds
                    for category_id in self.params.catIds
                ]
                self.record_counts = [
                    (len(self._gts[id_pair]), len(self._dts[id_pair])) for id_pair in id_pairs
                ]
                self._paramsEval = copy.deepcopy(self.params)

            def accumulate(self):
                params = self.params
                shape = [10, 101, len(params.catIds), len(params.areaRng), len(params.maxDets)]
                precision = np.random.default_rng(np.ravel(self.record_counts)).random(shape)
                self.eval = {"counts": shape, "precision": precision, "recall": precision[:, 0]}
                self.eval["scores"] = precision

        return run_evaluator(case.create_evaluator(api, NativeEval))

    assert_matches_pycocotools(run_scenario)


def test_yolox_results_file_is_reused_and_removed(case):
    def run_scenario(api):
        truth, loaded_results, path = api.COCO(case.truth_path), [], case.results_path + ".tmp"
        for results in (
            case.copy_results(),
            [detection | {"note": 1} for detection in case.copy_results()[::2]],
        ):
            with open(path, "w") as file:
                json.dump(results, file)
            loaded_results.append(truth.loadRes(path))
        os.remove(path)
        return [
            (run_evaluator(api.COCOeval(truth, coco, case.task)), len(coco.anns))
            for coco in loaded_results
        ]

    assert_matches_pycocotools(run_scenario)


def test_detectron2_edits_to_dataset_and_returned_annotations(case):
    def run_scenario(api):
        evaluator = case.create_evaluator(api)
        truth, detections = evaluator.cocoGt, evaluator.cocoDt
        results_before_edit = run_evaluator(evaluator)
        truth.dataset.pop("info")
        truth.dataset["annotations"] = truth.dataset["annotations"][2:]
        truth.createIndex()
        for annotation in truth.loadAnns(truth.getAnnIds())[::3]:
            annotation["area"] = 2000
        for annotation in detections.loadAnns(detections.getAnnIds())[::2]:
            annotation["score"] = -annotation["score"]
        return results_before_edit, run_evaluator(evaluator)

    assert_matches_pycocotools(run_scenario)


def test_mmdetection_index_subclass(case):
    def run_scenario(api):
        class CustomIndex(api.COCO):
            def __init__(self, annotation_file=None):
                super().__init__(annotation_file=annotation_file)
                self.img_ann_map = self.imgToAnns

            def createIndex(self):
                kept_annotations = self.dataset["annotations"][::2]
                self.anns = {record["id"]: record for record in kept_annotations}
                self.imgs = {record["id"]: record for record in self.dataset["images"]}
                self.imgToAnns = defaultdict(list)
                for record in kept_annotations:
                    self.imgToAnns[record["image_id"]].append(record)

        truth = CustomIndex(case.truth_path)
        result = run_evaluator(api.COCOeval(truth, truth.loadRes(case.results_path), case.task))
        return result, sorted(truth.img_ann_map), truth.cats

    assert_matches_pycocotools(run_scenario)


def test_mmdetection_assigns_cats(case):
    def run_scenario(api):
        truth = api.COCO(case.truth_path)
        truth.cats = {1: {"id": 1, "name": "renamed"}}
        result = run_evaluator(api.COCOeval(truth, truth.loadRes(case.results_path), case.task))
        return result, truth.loadCats(1), truth.getCatIds(), len(truth.anns)

    assert_matches_pycocotools(run_scenario)


@pytest.mark.parametrize("use_categories", [1, 0])
def test_mmdetection_params(box_case, use_categories):
    def run_scenario(api):
        evaluator = box_case.create_evaluator(api)
        return run_evaluator(
            evaluator,
            catIds=evaluator.params.catIds[::-1][:2],
            maxDets=[100, 300, 1000],
            iouThrs=np.array([0.3, 0.5]),
            useCats=use_categories,
        )

    assert_matches_pycocotools(run_scenario)


def evaluate_in_worker(evaluator):
    evaluator.evaluate()
    return evaluator


def test_mmdetection_sends_evaluator_to_process_pool(case):
    def run_scenario(api):
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            evaluator = pool.submit(evaluate_in_worker, case.create_evaluator(api)).result()
        evaluator.accumulate()
        evaluator.summarize()
        return get_results(evaluator), evaluator.evalImgs

    assert_matches_pycocotools(run_scenario)


def test_torchmetrics_edits_in_place_and_reruns_per_class(case):
    def run_scenario(api):
        truth = build_index(api, case.copy_truth())
        results = [
            detection | {"id": index, "area": 1}
            for index, detection in enumerate(case.copy_results(), 1)
        ]
        detections = build_index(api, case.copy_truth() | {"annotations": results})
        for annotation in detections.dataset["annotations"]:
            annotation["area"] = annotation["id"] * 97 % 12000
        evaluator = api.COCOeval(truth, detections, iouType=case.task)
        outputs = [run_evaluator(evaluator), evaluator.ious]
        for category in truth.getCatIds():
            outputs += [run_evaluator(evaluator, catIds=[category]), evaluator.ious]
        return outputs

    assert_matches_pycocotools(run_scenario)


def test_string_image_ids(case, tmp_path):
    truth, results = case.copy_truth(), case.copy_results()
    for records, key in (
        (truth["images"], "id"),
        (truth["annotations"], "image_id"),
        (results, "image_id"),
    ):
        for record in records:
            record[key] = f"frame {record[key] * 7}"
    string_id_case = Case(tmp_path, case.task, documents=(truth, results))

    def run_scenario(api):
        evaluator = string_id_case.create_evaluator(api)
        return run_evaluator(evaluator), evaluator.evalImgs

    assert_matches_pycocotools(run_scenario)
