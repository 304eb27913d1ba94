import json
import subprocess
import sys
from pathlib import Path

import pytest

import datasets_toolkit as dtk
from datasets_toolkit import compat
from tests.compat.comparison import (
    REFERENCE,
    TASKS,
    Case,
    assert_matches_pycocotools,
    run_evaluator,
)
from tests.compat.test_pycocotools_quirks import OverridingEval
from tests.evaluation import box_cases
from tests.support import EXAMPLE, expect_error


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("input_form", ["list", "file", "file with other keys"])
def test_index_dictionaries_match_pycocotools(tmp_path, task, input_form):
    case = Case(tmp_path, task, seed=2)
    if input_form == "file with other keys":
        results = [
            detection | {"track": index} for index, detection in enumerate(case.copy_results())
        ]
        case = Case(tmp_path, task, documents=(case.copy_truth(), results))

    def run_scenario(api):
        truth = api.COCO(case.truth_path)
        all_ids = truth.getImgIds(), truth.getCatIds()
        detections = truth.loadRes(
            case.copy_results() if input_form == "list" else case.results_path
        )
        names = "dataset", "anns", "cats", "imgs", "imgToAnns", "catToImgs"
        filtered_ids = truth.getImgIds(catIds=all_ids[1][0]), truth.getCatIds(catNms="class 1")
        return (
            all_ids,
            filtered_ids,
            [getattr(coco, name) for coco in (detections, truth) for name in names],
        )

    assert_matches_pycocotools(run_scenario)


def test_caption_results_match_pycocotools(tmp_path):
    captions = [{"id": index, "image_id": index, "caption": f"image {index}"} for index in (1, 2)]
    truth = {"info": {}, "images": [{"id": 1}, {"id": 2}], "annotations": captions}
    case = Case(tmp_path, None, documents=(truth, [{"image_id": 2, "caption": "a prediction"}]))
    assert_matches_pycocotools(
        lambda api: api.COCO(case.truth_path).loadRes(case.results_path).dataset
    )


def test_truth_file_change_after_opening_has_no_effect(box_case):
    text = Path(box_case.truth_path).read_text()

    def run_scenario(api):
        Path(box_case.truth_path).write_text(text)
        truth = api.COCO(box_case.truth_path)
        Path(box_case.truth_path).write_text(
            json.dumps(box_case.copy_truth() | {"annotations": []})
        )
        return run_evaluator(api.COCOeval(truth, truth.loadRes(box_case.results_path), "bbox"))

    assert_matches_pycocotools(run_scenario)


@pytest.mark.parametrize("api", [REFERENCE, compat])
def test_errors_match_pycocotools(box_case, tmp_path, api):
    truth = api.COCO(box_case.truth_path)
    with pytest.raises(AssertionError, match="Results do not correspond to current coco set"):
        truth.loadRes([box_case.copy_results()[0] | {"image_id": -5}])
    with pytest.raises(AssertionError, match="results in not an array of objects"):
        truth.loadRes(box_case.truth_path)
    with pytest.raises(AssertionError, match="annotation file format <class 'list'> not supp"):
        api.COCO(box_case.results_path)
    (tmp_path / "cut.json").write_text('{"images": [{"id": 1}, {"i')
    for load in (api.COCO, truth.loadRes):
        with pytest.raises(FileNotFoundError):
            load(str(tmp_path / "absent.json"))
        with pytest.raises(json.JSONDecodeError):
            load(str(tmp_path / "cut.json"))


def test_difficult_flag_in_coco_file_is_not_ignored(tmp_path):
    case = Case(tmp_path, "bbox", documents=box_cases.generate_box_case(5, difficult=True))
    assert_matches_pycocotools(lambda api: run_evaluator(case.create_evaluator(api)))


@pytest.mark.parametrize("evaluator_type", [compat.COCOeval, OverridingEval])
def test_voc_dataset_opens_with_difficult_objects_ignored(tmp_path, evaluator_type):
    truth = compat.COCO(EXAMPLE / "VOC2007", split="test")
    annotations = truth.dataset["annotations"]
    assert len(truth.imgs) == len(list((EXAMPLE / "VOC2007" / "Annotations").iterdir()))
    non_difficult = [
        annotation | {"score": 1} for annotation in annotations if not annotation["difficult"]
    ]
    assert 0 < len(non_difficult) < len(annotations)
    assert (
        run_evaluator(evaluator_type(truth, truth.loadRes(non_difficult), "bbox"))["stats"][8] == 1
    )


def test_yolo_dataset_opens(tmp_path):
    dtk.convert(EXAMPLE / "VOC2007", tmp_path / "yolo", to="yolo", images="copy")
    yolo, voc = (compat.COCO(path) for path in (tmp_path / "yolo", EXAMPLE / "VOC2007"))
    assert [category["name"] for category in yolo.cats.values()] == [
        category["name"] for category in voc.cats.values()
    ]
    assert yolo.anns
    for annotation in yolo.anns.values():
        assert pytest.approx(annotation["bbox"], abs=0.01) in [
            voc_annotation["bbox"] for voc_annotation in voc.anns.values()
        ]


def test_several_splits_require_split_argument(tmp_path):
    (tmp_path / "annotations").mkdir()
    for split in ("train", "val"):
        text = (EXAMPLE / "instances.json").read_text()
        (tmp_path / "annotations" / f"instances_{split}.json").write_text(text)
    with expect_error(dtk.UsageError, "needs-split", "split=", "train, val"):
        compat.COCO(tmp_path)
    assert len(compat.COCO(tmp_path, split="val").imgs) == len(json.loads(text)["images"])


def test_init_as_pycocotools_is_idempotent():
    script = """
from datasets_toolkit import compat
compat.init_as_pycocotools()
compat.init_as_pycocotools()
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params, maskUtils
assert (COCO, COCOeval, Params) == (compat.COCO, compat.COCOeval, compat.Params)
truth = COCO("instances.json")
detections = truth.loadRes("detections.json")
print(len(detections.anns))
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=EXAMPLE, check=True, capture_output=True
    )
    count = len(json.loads((EXAMPLE / "detections.json").read_text()))
    assert process.stdout.split()[-1] == str(count).encode()


def test_cross_check_uses_original_pycocotools_after_patch(monkeypatch):
    monkeypatch.setattr("pycocotools.coco.COCO", compat.COCO)
    monkeypatch.setattr("pycocotools.cocoeval.COCOeval", compat.COCOeval)
    monkeypatch.setattr(compat.COCOeval, "evaluate", None)
    result = dtk.evaluate(EXAMPLE / "instances.json", EXAMPLE / "detections.json", cross_check=True)
    assert result.cross_check.largest_difference < 1e-12
