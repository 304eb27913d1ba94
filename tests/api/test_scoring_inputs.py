"""What `evaluate` derives from its two inputs together, and what it reports about them."""

import json
import math

import numpy as np
import pytest
from PIL import Image

import datasets_toolkit as dtk
from tests.report.coco_files import write_coco_files
from tests.support import assert_contains, count_codes, expect_error, get_problem, write_tree

BOX = [10, 10, 40, 40]
SQUARE = [[10, 10, 50, 10, 50, 50, 10, 50]]
COCO_PARTS = ("Eye", "Ear", "Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")


def edit_json(path, edit_document):
    document = json.loads(path.read_text())
    edit_document(document)
    path.write_text(json.dumps(document))


def write_sized_set(root, declared_size, file_size, box, detection):
    """Write one COCO image and object, and one YOLO detection `cx cy w h`. Return both paths."""
    write_tree(root, {"truth/a.png": file_size, "pred/a.txt": f"0 {detection} 0.9\n"})
    truth, _ = write_coco_files(root / "truth", ["fox"], [(0, 0, box)], size=declared_size)
    (root / "truth" / "detections.json").unlink()
    return truth, root / "pred"


@pytest.mark.parametrize(
    ("declared_size", "file_size"),
    [
        pytest.param((360, 180), (400, 200), id="stale declared size"),
        pytest.param((400, 200), (200, 100), id="file resized after annotation"),
    ],
)
def test_normalised_detections_have_one_scale_by_every_route(tmp_path, declared_size, file_size):
    """The box 240, 100, 80, 40 is centred at 0.7, 0.6 of 400 x 200 pixels."""
    fractions = [0.7, 0.6, 0.2, 0.2]
    truth, predictions = write_sized_set(
        tmp_path, declared_size, file_size, [240, 100, 80, 40], " ".join(map(str, fractions))
    )
    options, loaded = {"images_dir": truth.parent}, dtk.load(truth, images_dir=truth.parent)
    prediction = {"image_id": 0, "boxes": [fractions], "labels": [0], "scores": [0.9]}
    evaluator = dtk.Evaluator(loaded, boxes="cxcywh", normalised=True)
    evaluator.update([prediction])
    results = [
        dtk.evaluate(truth, predictions, **options),
        dtk.evaluate(loaded, predictions),
        dtk.evaluate(dtk.load(truth), predictions, **options),
        dtk.evaluate(loaded, dtk.load_detections(predictions, loaded)),
        dtk.write_report(truth, predictions, out=tmp_path / "report.html", **options).evaluation,
        dtk.compare(truth, predictions, predictions, resamples=1, **options).b,
        dtk.run(loaded, lambda _: prediction, det_boxes="cxcywh", normalised=True).evaluation,
        evaluator.compute(),
    ]
    assert [result.metrics["AP"] for result in results] == pytest.approx([1] * len(results))
    assert all("size-mismatch" in count_codes(result.problems, "warning") for result in results)


@pytest.mark.parametrize("visibility", ["", " 2"])
@pytest.mark.parametrize("confidence", ["", " 0.8"])
def test_yolo_pose_takes_its_shape_and_sigmas_from_the_truth(tmp_path, visibility, confidence):
    """Both points are 5 pixels off, in a box of 40 x 40 pixels without an area."""
    config = f"val: images/val\nnames: [p]\nkpt_shape: [2, {2 + bool(visibility)}]\n"
    files = {
        "truth/data.yaml": config + "kpt_oks_sigmas: [0.1, 0.1]\n",
        "truth/images/val/a.png": (100, 100),
        "truth/labels/val/a.txt": f"0 .5 .5 .4 .4 .4 .4{visibility} .6 .6{visibility}\n",
        "pred/a.txt": f"0 .5 .5 .4 .4 .45 .4{confidence} .65 .6{confidence} .9\n",
    }
    truth, predictions = write_tree(tmp_path, files) / "truth", tmp_path / "pred"
    oks = math.exp(-(5**2) / (2 * 0.1) ** 2 / (0.53 * 40 * 40) / 2)
    loaded = dtk.load(truth)
    for inputs in ((truth, predictions), (loaded, dtk.load_detections(predictions, loaded))):
        result = dtk.evaluate(*inputs, iou=[oks - 1e-6, oks + 1e-6], cross_check=True)
        assert (result.task, result.metrics["AP"]) == ("keypoints", pytest.approx(0.5))
        assert result.cross_check.largest_difference < 1e-9
        assert {"area-estimated", "dataset-sigmas"} <= count_codes(result.problems).keys()
    assert dtk.evaluate(truth, predictions, task="bbox").metrics["AP"] == pytest.approx(1)


def test_streamed_keypoints_without_area_use_the_same_estimate():
    target = {"boxes": [[0, 0, 40, 40]], "labels": [1], "keypoints": [[[10, 10, 2]]]}
    oks = math.exp(-(5**2) / (2 * 0.1) ** 2 / (0.53 * 40 * 40) / 2)
    evaluator = dtk.Evaluator(task="keypoints", sigmas=[0.1], iou=[oks - 1e-6, oks + 1e-6])
    evaluator.update([target | {"keypoints": [[[15, 10, 1]]], "scores": [0.9]}], [target])
    assert evaluator.compute().metrics["AP"] == pytest.approx(0.5)


def write_skeleton(directory, keypoint_names):
    keypoints = [value for index in range(17) for value in (20 + index, 20 + index, 2)]
    objects = [(0, 0, BOX, {"keypoints": keypoints, "area": 1600})]
    truth, detections = write_coco_files(directory, ["thing"], objects, [(0, 0, BOX, 0.9)])
    edit_json(truth, lambda document: document["categories"][0].update(keypoints=keypoint_names))
    edit_json(detections, lambda document: document[0].update(keypoints=keypoints))
    return truth, detections


def test_seventeen_other_keypoints_require_sigmas(cli, tmp_path):
    paths = write_skeleton(tmp_path, [f"wheel{index}" for index in range(17)])
    with expect_error(dtk.UsageError, "needs-sigmas", "wheel0", "sigmas='coco'"):
        dtk.evaluate(*paths)
    with expect_error(dtk.UsageError, "needs-sigmas"):
        dtk.Evaluator(paths[0], task="keypoints")
    document = cli("eval", *paths, "--sigmas", "coco", "--json").json
    assert document["metrics"]["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    "keypoint_names",
    [
        ["Nose", *(f"{side}_{part}" for part in COCO_PARTS for side in "LR")],
        [f"new-point-{index}" for index in range(17)],
        list(map(str, range(17))),
        [],
    ],
)
def test_coco_and_unnamed_keypoints_take_cocos_sigmas(tmp_path, keypoint_names):
    assert dtk.evaluate(*write_skeleton(tmp_path, keypoint_names)).metrics["AP"] == pytest.approx(1)


def test_boxes_derived_from_polygons_are_reported(tmp_path):
    truth, _ = write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)], size=(100, 100))
    write_tree(tmp_path, {"pred/a.txt": "0 .1 .1 .5 .1 .5 .5 .1 .5 .3 .3 .9\n"})
    result = dtk.evaluate(truth, tmp_path / "pred")
    assert (result.task, count_codes(result.problems)["boxes-derived"]) == ("bbox", 1)


def test_masks_beside_boxes_are_reported_unless_boxes_are_requested(tmp_path):
    objects = [(0, 0, BOX, {"segmentation": SQUARE})]
    truth, detections = write_coco_files(tmp_path, ["cat"], objects, [(0, 0, BOX, 0.9)])
    edit_json(detections, lambda document: document[0].update(segmentation=[]))
    assert "masks-beside-boxes" not in count_codes(dtk.evaluate(truth, detections).problems)
    edit_json(detections, lambda document: document[0].update(segmentation=SQUARE))
    for source in (detections, dtk.load_detections(detections, truth)):
        problem = get_problem(dtk.evaluate(truth, source).problems, "masks-beside-boxes")
        assert "task='segm'" in problem.hint
    assert "masks-beside-boxes" in count_codes(
        dtk.evaluate(truth, detections, task="segm").problems
    )
    assert dtk.evaluate(truth, detections, task="bbox").problems == ()


@pytest.mark.parametrize(("covered_count", "expected_count"), [(4, 6), (5, None), (0, None)])
def test_most_images_without_detections_is_a_warning(tmp_path, covered_count, expected_count):
    """Images 10 to 29 have no objects, so they need no detections."""
    objects = [(image, 0, BOX) for image in range(10)]
    detections = [(image, 0, BOX, 0.9) for image in range(covered_count) for _ in range(90)]
    file_names = [f"{image}.png" for image in range(30)]
    result = dtk.evaluate(*write_coco_files(tmp_path, ["cat"], objects, detections, file_names))
    assert count_codes(result.problems, "warning").get("partial-detections") == expected_count


def test_class_without_detections_and_empty_box_are_located(tmp_path):
    detections = [(0, 0, BOX, 0.9), (0, 0, [5, 5, 0, 5], 0.1)]
    paths = write_coco_files(
        tmp_path, ["cat", "dog", "owl"], [(0, 0, BOX), (0, 1, BOX)], detections
    )
    problems = dtk.evaluate(*paths).problems
    assert list(map(str, get_problem(problems, "class-without-detections").places)) == ["dog"]
    (location,) = get_problem(problems, "odd-detection").places
    assert (location.file, location.record) == (str(paths[1]), 2)


def test_area_of_the_whole_image_is_a_warning_that_changes_no_metric(tmp_path):
    objects = [(0, 0, box, {"area": 200 * 100}) for box in (BOX, [100, 10, 20, 20])]
    paths = write_coco_files(tmp_path, ["cat"], objects, [(0, 0, BOX, 0.9)])
    for truth in (paths[0], dtk.load(paths[0])):
        result = dtk.evaluate(truth, paths[1], cross_check=True)
        assert count_codes(result.problems, "warning") == {"bad-area": 2}
        assert result.cross_check.largest_difference < 1e-9
        assert math.isnan(result.metrics["APs"])
    report = dtk.write_report(*paths, out=tmp_path / "report.html")
    assert count_codes(report.problems)["bad-area"] == 2


@pytest.mark.parametrize(
    ("class_ids", "numbers", "expected_fix"),
    [
        ([3, 10, 40], [0, 1, 2], "indices"),
        ([3, 10, 40], [1, 2, 3], "classes-1,indices"),
        ([40, 3, 10], [2, 0, 1], "sorted-indices"),
        ([0, 1, 7], [0, 1, 2], "indices"),
    ],
)
def test_class_indices_are_named_for_any_ids(tmp_path, class_ids, numbers, expected_fix):
    cells = [(image, index) for image in range(30) for index in range(3)]
    objects = [(image, class_ids[index], [60 * index, 0, 50, 50]) for image, index in cells]
    detections = [(image, numbers[index], [60 * index, 0, 50, 50], 0.9) for image, index in cells]
    file_names = [f"{image}.png" for image in range(30)]
    paths = write_coco_files(tmp_path, ["cat", "dog", "owl"], objects, detections, file_names)

    def assign_class_ids(document):
        for category, class_id in zip(document["categories"], class_ids, strict=True):
            category["id"] = class_id

    edit_json(paths[0], assign_class_ids)
    problem = get_problem(dtk.evaluate(*paths).problems, "likely-mismatch")
    assert f"det_fix='{expected_fix}'" in problem.hint
    assert dtk.evaluate(*paths, det_fix=expected_fix).metrics["AP"] == pytest.approx(1)


def test_boxes_option_applies_to_the_only_plain_text_input(tmp_path):
    truth, _ = write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)])
    write_tree(tmp_path, {"pred/a.txt": "cat 0.9 10 10 50 50\n", "text/a.txt": "cat 10 10 50 50\n"})
    for source in (truth, dtk.load(truth)):
        result = dtk.evaluate(source, tmp_path / "pred", boxes="xyxy")
        assert result.metrics["AP50"] == pytest.approx(1)
        assert "option-unused" not in count_codes(result.problems)
    with expect_error(dtk.UsageError, "needs-boxes", "det_boxes"):
        dtk.evaluate(tmp_path / "text", tmp_path / "pred", boxes="xyxy")


def test_hugging_face_config_names_the_classes_by_every_route(cli, tmp_path):
    truth, detections = write_coco_files(
        tmp_path, ["cat", "dog"], [(0, 1, BOX)], [(0, 0, BOX, 0.9)]
    )
    config = json.dumps({"model_type": "detr", "id2label": {"1": "cat", "0": "dog"}})
    files = {"config.json": config, "yolo/a.txt": "0 .15 .3 .2 .4 .9\n", "a.png": (200, 100)}
    names = write_tree(tmp_path, files | {"text/a.txt": "0 .9 10 10 40 40\n"}) / "config.json"
    prediction = {"image_id": 0, "boxes": [[10, 10, 50, 50]], "labels": [0], "scores": [0.9]}
    evaluator = dtk.Evaluator(truth, names=names)
    evaluator.update([prediction])
    results = [
        dtk.evaluate(truth, tmp_path / "yolo", det_names=names),
        dtk.evaluate(truth, tmp_path / "text", det_names=names, det_boxes="xywh"),
        dtk.evaluate(truth, dtk.load_detections(detections, truth, names=names)),
        dtk.run(truth, lambda _: prediction, det_names=names, images_dir=tmp_path).evaluation,
        evaluator.compute(),
    ]
    document = cli("eval", truth, detections, "--det-names", names, "--json").json
    values = [document["metrics"]["AP50"], *(result.metrics["AP50"] for result in results)]
    assert values == pytest.approx([1] * 6)


def test_det_score_fills_each_missing_score(tmp_path):
    detections = [(0, 0, [100, 10, 40, 40], 0.6), (0, 0, BOX, 0)]
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)], detections)
    edit_json(paths[1], lambda document: document[1].pop("score"))
    with expect_error(dtk.DataError, "missing-field", "det_score"):
        dtk.evaluate(*paths)
    assert dtk.load_detections(paths[1], paths[0], score=0.5).score.tolist() == [0.6, 0.5]
    edit_json(paths[1], lambda document: document.pop(0))
    with expect_error(dtk.DataError, "no-scores", "det_score"):
        dtk.evaluate(*paths)
    assert dtk.evaluate(*paths, det_score=1).metrics["AP"] == pytest.approx(1)
    with expect_error(dtk.UsageError, "bad-option", "det_score"):
        dtk.evaluate(*paths, det_score=math.nan)


def test_images_dir_applies_to_a_loaded_dataset(tmp_path):
    truth, detections = write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)], [(0, 0, BOX[::-1], 0.9)])
    (images_dir := tmp_path / "elsewhere" / "files").mkdir(parents=True)
    Image.new("RGB", (200, 100), "white").save(images_dir / "a.png")
    loaded, options = dtk.load(truth), {"images_dir": images_dir}
    assert not loaded.images.has_image_file.any()
    empty_prediction = {"boxes": [], "labels": [], "scores": []}
    datasets = [
        dtk.filter(loaded, **options),
        dtk.merge([loaded, loaded], **options),
        dtk.evaluate(loaded, detections, **options).inputs.truth,
        dtk.diagnose(loaded, detections, **options).truth,
        dtk.compare(loaded, detections, detections, resamples=1, **options).b.inputs.truth,
        dtk.write_report(loaded, detections, out=tmp_path / "a.html", **options).diagnosis.truth,
        dtk.run(loaded, lambda _: empty_prediction, **options).evaluation.inputs.truth,
    ]
    assert all(dataset.images.has_image_file.all() for dataset in datasets)
    assert np.asarray(dtk.draw(loaded, **options)[0])[-1, -1].tolist() == [255, 255, 255]


def test_unknown_metric_error_names_the_key_of_map(tmp_path):
    metrics = dtk.evaluate(*write_coco_files(tmp_path, ["cat"], [(0, 0, BOX)])).metrics
    with pytest.raises(KeyError) as raised:
        metrics["mAP"]
    assert_contains(str(raised.value), "'AP'", "AP50")
