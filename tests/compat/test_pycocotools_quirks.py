"""On inputs that trigger a pycocotools bug, results equal its results without the trigger."""

import pytest

from datasets_toolkit import compat
from tests.compat.comparison import (
    REFERENCE,
    TASKS,
    Case,
    assert_equal,
    build_index,
    get_results,
    run_evaluator,
)


class OverridingEval(compat.COCOeval):
    def computeIoU(self, image, category):
        return super().computeIoU(image, category)


def with_ids(case, directory, map_id):
    truth = case.copy_truth()
    for annotation in truth["annotations"]:
        annotation["id"] = map_id(annotation["id"])
    return Case(directory, case.task, documents=(truth, case.copy_results()))


@pytest.mark.parametrize("evaluator_type", [compat.COCOeval, OverridingEval])
def test_annotation_id_zero_can_match(tmp_path, evaluator_type):
    ids = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
    truth = {
        "images": [{"id": 1}],
        "categories": [{"id": 1}],
        "annotations": [ids | {"id": 0, "area": 100, "iscrowd": 0}],
    }
    case = Case(tmp_path, "bbox", documents=(truth, [ids | {"score": 1}]))
    assert run_evaluator(case.create_evaluator(REFERENCE))["stats"][0] == 0
    evaluator = case.create_evaluator(compat, evaluator_type)
    assert run_evaluator(evaluator)["stats"][0] == pytest.approx(1)
    assert evaluator.evalImgs[0]["gtIds"] == [0] == [int(evaluator.evalImgs[0]["dtMatches"][0, 0])]
    evaluator.accumulate()
    assert evaluator.eval["recall"][0, 0, 0, 0] == 1
    assert evaluator.cocoGt.dataset["annotations"][0]["id"] == 0


@pytest.mark.parametrize("map_id", [lambda old_id: old_id % 3, lambda old_id: f"object {old_id}"])
def test_duplicate_and_string_annotation_ids_are_accepted(box_case, tmp_path, map_id):
    expected = run_evaluator(box_case.create_evaluator(REFERENCE))
    evaluator = with_ids(box_case, tmp_path, map_id).create_evaluator(compat)
    assert_equal(run_evaluator(evaluator), expected)
    assert evaluator.cocoGt.anns and evaluator.evalImgs
    evaluator.accumulate()
    assert_equal(get_results(evaluator), expected)
    assert_equal(run_evaluator(evaluator), expected)


@pytest.mark.parametrize("task", TASKS)
def test_empty_results_give_zero_ap(tmp_path, task):
    case = Case(tmp_path, task, documents=(Case(tmp_path, task, seed=5).copy_truth(), []))
    with pytest.raises(IndexError):
        case.create_evaluator(REFERENCE)
    expected = run_evaluator(
        REFERENCE.COCOeval(REFERENCE.COCO(case.truth_path), REFERENCE.COCO(), task)
    )
    evaluator = case.create_evaluator(compat)
    assert_equal(run_evaluator(evaluator), expected)
    assert evaluator.stats[0] == 0
    assert evaluator.cocoDt.dataset["annotations"] == [] == evaluator.cocoGt.loadRes([]).getAnnIds()


@pytest.mark.parametrize(
    ("task", "max_dets"), [("bbox", [1, 10, 300]), ("bbox", [5]), ("keypoints", [30])]
)
def test_ap_uses_largest_max_dets_if_default_is_absent(tmp_path, capsys, task, max_dets):
    case = Case(tmp_path, task, seed=5)
    reference = case.create_evaluator(REFERENCE)
    reference.params.maxDets = max_dets
    reference.evaluate()
    reference.accumulate()
    precision = reference.eval["precision"][..., 0, -1]
    expected = precision[precision > -1].mean()
    assert run_evaluator(case.create_evaluator(compat), maxDets=max_dets)["stats"][
        0
    ] == pytest.approx(expected)
    assert f"all | maxDets={max_dets[-1]:>3} ] = {expected:.3f}" in capsys.readouterr().out


def test_missing_area_and_iscrowd_get_defaults(box_case, tmp_path):
    incomplete, complete = box_case.copy_truth(), box_case.copy_truth()
    for incomplete_record, complete_record in zip(
        incomplete["annotations"], complete["annotations"], strict=True
    ):
        del incomplete_record["area"], incomplete_record["iscrowd"]
        complete_record.update(
            area=complete_record["bbox"][2] * complete_record["bbox"][3], iscrowd=0
        )
    expected = run_evaluator(
        Case(tmp_path, "bbox", 0, (complete, box_case.copy_results())).create_evaluator(REFERENCE)
    )
    evaluator = Case(tmp_path, "bbox", 0, (incomplete, box_case.copy_results())).create_evaluator(
        compat
    )
    assert_equal(run_evaluator(evaluator), expected)
    evaluator.cocoGt = build_index(compat, incomplete)
    assert_equal(run_evaluator(evaluator), expected)
