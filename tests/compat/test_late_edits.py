"""Overrides, edits and pipes, on which deferred work could differ from pycocotools' eager work."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.compat.comparison import TASKS, Case, assert_matches_pycocotools, run_evaluator


def test_overridden_load_numpy_annotations_is_used(box_case):
    results = box_case.copy_results()
    array = np.array([[r["score"], r["category_id"], r["image_id"], *r["bbox"]] for r in results])

    def run_scenario(api):
        class ScoreFirstCOCO(api.COCO):
            def loadNumpyAnnotations(self, data):
                return super().loadNumpyAnnotations(data[:, [2, 3, 4, 5, 6, 0, 1]])

        truth = ScoreFirstCOCO(box_case.truth_path)
        return run_evaluator(api.COCOeval(truth, truth.loadRes(array), "bbox"))

    assert_matches_pycocotools(run_scenario)


def scale_geometry(record):
    for key in record.keys() & {"bbox", "keypoints"}:
        record[key] = [3 * value for value in record[key]]


def scale_area(record):
    record["area"] = 50.0 * record["area"]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("edit_record", [scale_geometry, scale_area])
@pytest.mark.parametrize("reads_index", [False, True])
def test_result_dicts_edited_after_load_res(tmp_path, task, seed, edit_record, reads_index):
    case = Case(tmp_path, task, seed)

    def run_scenario(api):
        truth, results = api.COCO(case.truth_path), case.copy_results()
        detections = truth.loadRes(results)
        for record in results[::2]:
            edit_record(record)
        areas = [record["area"] for record in detections.anns.values()] if reads_index else []
        return areas, run_evaluator(api.COCOeval(truth, detections, task))

    assert_matches_pycocotools(run_scenario)


@pytest.mark.parametrize("task", TASKS)
def test_ious_are_those_of_evaluate(tmp_path, task):
    case = Case(tmp_path, task)

    def run_scenario(api):
        evaluator = case.create_evaluator(api)
        evaluator.evaluate()
        for record in evaluator.cocoDt.anns.values():
            scale_geometry(record)
            record["score"] = -record["score"]
        for record in evaluator.cocoGt.anns.values():
            record["iscrowd"] = 1
        return evaluator.ious

    assert_matches_pycocotools(run_scenario)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="named pipes require POSIX")
def test_pipes_are_read_once(box_case, tmp_path):
    def create_pipe(source_path, api):
        pipe_path = tmp_path / f"{api.COCO.__module__}.{Path(source_path).stem}"
        os.mkfifo(pipe_path)
        content = Path(source_path).read_bytes()
        threading.Thread(target=pipe_path.write_bytes, args=[content], daemon=True).start()
        return str(pipe_path)

    def run_scenario(api):
        truth = api.COCO(create_pipe(box_case.truth_path, api))
        detections = truth.loadRes(create_pipe(box_case.results_path, api))
        return run_evaluator(api.COCOeval(truth, detections, "bbox"))

    assert_matches_pycocotools(run_scenario)
