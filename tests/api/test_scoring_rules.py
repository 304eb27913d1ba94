"""One test for each evaluation rule, with metrics that can be calculated mentally."""

import json
import math
import re
import shutil

import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import build_one_image_case, write_inputs
from tests.support import EXAMPLE, assert_contains, capture_error, count_codes, get_problem

LEFT_BOX, RIGHT_BOX, BACKGROUND_BOX = [10, 10, 50, 50], [200, 10, 50, 50], [400, 400, 50, 50]
PROTOCOLS = ["coco", "voc2007", "voc2012", "imagenet"]


def test_images_and_classes_join_by_name_between_coco_files(tmp_path):
    truth, _ = build_one_image_case([(LEFT_BOX, {})], [], ["cat", "dog"])
    truth["images"].append({"id": 2, "file_name": "b.jpg", "width": 500, "height": 500})
    detections = {
        "images": [{"id": 2, "file_name": "images\\A.JPG"}, {"id": 1, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
        "annotations": [{"image_id": 2, "category_id": 2, "bbox": LEFT_BOX, "score": 0.9}],
    }
    assert dtk.evaluate(*write_inputs(tmp_path, truth, detections)).metrics["AP"] == pytest.approx(
        1
    )


def test_ambiguous_image_name_is_rejected(tmp_path):
    truth, detections = build_one_image_case([(LEFT_BOX, {})], [(LEFT_BOX, 1)])
    truth["images"] = [{"id": index, "file_name": f"{index}/a.jpg"} for index in (1, 2)]
    problem = capture_error(
        dtk.evaluate, *write_inputs(tmp_path, truth, [{**detections[0], "file_name": "a.jpg"}])
    )
    assert problem.code == "ambiguous-image" and problem.hint


def test_numeric_image_ids_are_rejected_for_truth_without_ids():
    assert (
        capture_error(dtk.evaluate, EXAMPLE / "VOC2007", EXAMPLE / "detections.json").code
        == "no-image-ids"
    )


def test_class_indices_require_det_names(tmp_path):
    truth = dtk.load(EXAMPLE / "VOC2007")
    class_names = truth.categories.name[::-1].tolist()
    objects = truth.objects
    detections = [
        {"image_id": name, "category_id": class_names.index(label), "bbox": box, "score": 1}
        for name, label, box in zip(
            truth.images.names[objects.image],
            truth.categories.name[objects.category],
            objects.box.tolist(),
            strict=True,
        )
    ]
    path = write_inputs(tmp_path, {}, detections)[1]
    assert capture_error(dtk.evaluate, truth, path).code == "needs-names"
    assert dtk.evaluate(truth, path, det_names=class_names).metrics["AP"] == pytest.approx(1)
    problem = capture_error(dtk.evaluate, truth, path, det_names=class_names[:-1])
    assert problem.code == "class-index" and problem.places[0].record


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("degenerate_box", [[60, 60, -50, -50], [10, 10, 0, 50]])
def test_degenerate_detection_is_false_positive_even_with_skip_invalid(
    protocol, degenerate_box, tmp_path
):
    paths = write_inputs(
        tmp_path, *build_one_image_case([(LEFT_BOX, {})], [(degenerate_box, 0.9), (LEFT_BOX, 0.5)])
    )
    result = dtk.evaluate(*paths, protocol=protocol, skip_invalid=True)
    assert result.metrics["AP"] == pytest.approx(1 / 2)
    assert count_codes(result.problems)["odd-detection"] == 1


def test_difficult_object_ignores_only_one_detection_under_coco(tmp_path):
    objects = [(LEFT_BOX, {}), (RIGHT_BOX, {"difficult": 1})]
    paths = write_inputs(
        tmp_path,
        *build_one_image_case(objects, [(RIGHT_BOX, 0.9), (RIGHT_BOX, 0.8), (LEFT_BOX, 0.7)]),
    )
    result = dtk.evaluate(*paths, cross_check=True)
    assert result.metrics["AP"] == pytest.approx(1 / 2)
    assert count_codes(result.problems)["difficult-ignored"] == 1
    assert result.cross_check.largest_difference < 1e-12


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_detections_in_crowd_region_are_ignored(protocol, tmp_path):
    objects = [(LEFT_BOX, {}), ([0, 0, 300, 300], {"iscrowd": 1})]
    detections = [(RIGHT_BOX, 0.9), (RIGHT_BOX, 0.8), (BACKGROUND_BOX, 0.7), (LEFT_BOX, 0.6)]
    result = dtk.evaluate(
        *write_inputs(tmp_path, *build_one_image_case(objects, detections)), protocol=protocol
    )
    assert result.ranks("cat").outcome.tolist() == [-1, -1, 0, 1]
    assert result.metrics["AP"] == pytest.approx(1 / 2)
    assert (result.categories[0]["objects"], count_codes(result.problems)["crowd-ignored"]) == (
        1,
        1,
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_class_without_objects_is_listed_and_excluded_from_map(protocol, tmp_path):
    truth, detections = build_one_image_case([(LEFT_BOX, {})], [(LEFT_BOX, 0.5)], ["cat", "dog"])
    detections += [{**detections[0], "category_id": 2}, {**detections[0], "category_id": 77}]
    result = dtk.evaluate(*write_inputs(tmp_path, truth, detections), protocol=protocol)
    assert result.metrics["AP"] == pytest.approx(1)
    actual = [
        (category["name"], category["detections"], math.isnan(category["AP"]))
        for category in result.categories
    ]
    assert actual == [("cat", 1, False), ("dog", 1, True), ("id 77", 1, True)]
    problem = get_problem(result.problems, "unknown-category")
    assert (problem.places[0].file, problem.places[0].record) == (
        str(tmp_path / "results.json"),
        3,
    )


@pytest.mark.parametrize(
    ("directory_name", "protocol"), [("VOC2007", "voc2007"), ("mine", "voc2012")]
)
def test_default_protocol_comes_from_truth_and_is_printed_first(
    directory_name, protocol, tmp_path, cli
):
    shutil.copytree(EXAMPLE / "VOC2007", tmp_path / directory_name)
    invocation = cli("eval", tmp_path / directory_name, EXAMPLE / "results")
    assert protocol in invocation.out.splitlines()[0]
    assert "11-point" in invocation.out and "all-point" in invocation.out
    assert max(map(len, invocation.out.splitlines())) <= 80


def test_split_is_required_unless_result_files_name_it(tmp_path, cli):
    root = shutil.copytree(EXAMPLE / "VOC2007", tmp_path / "VOC2007")
    (root / "ImageSets/Main/train.txt").write_text("000001\n")
    expected = dtk.evaluate(EXAMPLE / "VOC2007", EXAMPLE / "results").metrics
    assert dtk.evaluate(root, EXAMPLE / "results").metrics == expected
    truth = dtk.load(root)
    detections = dtk.load_detections(EXAMPLE / "results", truth)
    assert dtk.evaluate(truth, detections).metrics == expected
    invocation = cli("eval", root, write_inputs(tmp_path, {}, [])[1])
    assert invocation.status == 2
    assert_contains(invocation.err, "needs-split", "--split", "test, train")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_detections_give_zero_ap(protocol, tmp_path):
    paths = write_inputs(tmp_path, *build_one_image_case([(LEFT_BOX, {})], []))
    result = dtk.evaluate(*paths, protocol=protocol, cross_check=True)
    assert result.metrics["AP"] == 0 == result.cross_check.pycocotools["AP"]


def test_empty_area_range_is_undefined_in_every_output(tmp_path, cli):
    paths = write_inputs(tmp_path, *build_one_image_case([(LEFT_BOX, {})], [(LEFT_BOX, 1)]))
    assert math.isnan(dtk.evaluate(*paths).metrics["APs"])
    assert cli("eval", *paths, "--json").json["metrics"]["APs"] is None
    assert re.search(r"APs\b.* n/a", cli("eval", *paths).out)


def test_cross_check_reports_pycocotools_quirks(tmp_path):
    paths = write_inputs(tmp_path, *build_one_image_case([(LEFT_BOX, {"id": 0})], [(LEFT_BOX, 1)]))
    result = dtk.evaluate(*paths, max_dets=50, cross_check=True)
    assert result.metrics["AP"] == pytest.approx(1) == result.cross_check.pycocotools["AP"]
    id_note, max_dets_note = (
        problem.message for problem in result.problems if problem.code == "pycocotools-accident"
    )
    assert "0.0000" in id_note  # The AP that pycocotools gives with annotation id 0.
    assert "100" in max_dets_note


def test_recall_limited_by_max_dets_is_reported_with_option(tmp_path):
    boxes = [[3 * index, 0, 2, 2] for index in range(150)]
    paths = write_inputs(
        tmp_path, *build_one_image_case([(box, {}) for box in boxes], [(box, 1) for box in boxes])
    )
    limited_result = dtk.evaluate(*paths)
    assert limited_result.metrics["AR100"] == pytest.approx(100 / 150)
    problem = get_problem(limited_result.problems, "cap-limits-recall")
    assert "max_dets" in problem.hint and "--max-dets" in problem.command_text.hint
    assert dtk.evaluate(*paths, max_dets=300).metrics["AR300"] == 1


def test_detections_on_unknown_images_are_rejected_or_skipped(tmp_path, cli):
    truth, detections = build_one_image_case([(LEFT_BOX, {})], [(LEFT_BOX, 0.5)])
    paths = write_inputs(tmp_path, truth, detections + [{**detections[0], "image_id": 9}] * 2)
    invocation = cli("eval", *paths, "--json")
    (problem,) = invocation.json["problems"]
    assert (invocation.status, problem["code"], problem["count"], problem["record"]) == (
        1,
        "unknown-image",
        2,
        2,
    )
    assert "split" in problem["hint"]
    assert cli("eval", *paths, "--json", "--skip-invalid").json["metrics"]["AP"] == pytest.approx(1)


def test_ap_is_available_at_any_iou_threshold(tmp_path):
    paths = write_inputs(
        tmp_path, *build_one_image_case([([0, 0, 100, 100], {})], [([0, 0, 72, 100], 1)])
    )
    result = dtk.evaluate(*paths)
    assert (result.ap(0.7), result.ap(0.75, "cat")) == (pytest.approx(1), 0)
    assert result.metrics["AP"] == pytest.approx(5 / 10)
    assert dtk.evaluate(*paths, iou=0.7).metrics["AP70"] == pytest.approx(1)
    assert dtk.evaluate(*paths, iou="0.5:0.05:0.95").metrics.keys() == result.metrics.keys()


@pytest.mark.parametrize(
    "iou", ["50", "0", "nan", "x", "0.5:0.93", "0.9:0.1:0.5", "0.5:0.2:0.8", ""]
)
def test_invalid_iou_is_usage_error(iou, cli):
    assert cli("eval", EXAMPLE / "VOC2007", EXAMPLE / "results", "--iou", iou).status == 2


def test_swapped_truth_and_detections_are_rejected(cli):
    invocation = cli("eval", EXAMPLE / "detections.json", EXAMPLE / "instances.json", "--json")
    assert (invocation.status, invocation.json["problems"][0]["code"]) == (1, "not-truth")


def test_iou_range_has_default_step_of_0_05(tmp_path):
    paths = write_inputs(tmp_path, *build_one_image_case([(LEFT_BOX, {})], [(LEFT_BOX, 1)]))
    thresholds = dtk.evaluate(*paths, iou="0.5:0.75").rules.iou_thresholds
    assert thresholds == pytest.approx([0.5, 0.55, 0.6, 0.65, 0.7, 0.75])


@pytest.mark.parametrize("max_dets", [0, 10.5, [1, 10, 100]])
def test_max_dets_must_be_positive_integer(tmp_path, max_dets):
    paths = write_inputs(tmp_path, *build_one_image_case([(LEFT_BOX, {})], [(LEFT_BOX, 1)]))
    assert capture_error(dtk.evaluate, *paths, max_dets=max_dets).code == "bad-option"


TRIANGLE = [[10, 10, 60, 10, 10, 60]]


def test_masks_are_cross_checked_on_images_of_unknown_size(tmp_path):
    truth, detections = build_one_image_case(
        [(LEFT_BOX, {"segmentation": TRIANGLE})], [(LEFT_BOX, 1)]
    )
    truth["images"] = [{"id": 1, "file_name": "a.jpg"}]
    paths = write_inputs(tmp_path, truth, [detections[0] | {"segmentation": TRIANGLE}])
    cross_check = dtk.evaluate(*paths, task="segm", cross_check=True).cross_check
    assert (
        cross_check.pycocotools["AP"] == pytest.approx(1) and cross_check.largest_difference < 1e-9
    )


def test_compare_uses_bbox_task_if_either_input_has_only_boxes(tmp_path):
    document, detections = build_one_image_case(
        [(LEFT_BOX, {"segmentation": TRIANGLE})], [(LEFT_BOX, 1)]
    )
    truth_path, boxes_path = write_inputs(tmp_path, document, detections)
    masks_path, empty_path = tmp_path / "masks.json", tmp_path / "nothing.json"
    mask = {"image_id": 1, "category_id": 1, "segmentation": TRIANGLE, "score": 1}
    masks_path.write_text(json.dumps([mask]))
    empty_path.write_text("[]")
    pairs = (
        (boxes_path, masks_path),
        (masks_path, boxes_path),
        (masks_path, masks_path),
        (masks_path, empty_path),
    )
    tasks = [dtk.compare(truth_path, *pair, resamples=5).to_dict()["task"] for pair in pairs]
    assert tasks == ["bbox", "bbox", "segm", "segm"]


@pytest.mark.parametrize(
    "rule",
    [
        {"iou_thresholds": (50,)},
        {"interpolation": "11-point"},
        {"matching": "greedy"},
        {"caps": (0,)},
    ],
)
def test_protocol_rejects_invalid_rule(rule):
    with pytest.raises(dtk.UsageError):
        dtk.Protocol(name="mine", **rule)


def test_unknown_ranks_class_writes_no_plots(cli, tmp_path):
    paths = EXAMPLE / "VOC2007", EXAMPLE / "results"
    invocation = cli("eval", *paths, "--ranks", "dog", "--plots", tmp_path / "plots")
    assert invocation.status == 2 and not (tmp_path / "plots").exists()
