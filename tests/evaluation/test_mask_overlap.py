import json
import re

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation import mask_overlap
from datasets_toolkit.schema import DataError
from tests.evaluation.box_cases import write_inputs
from tests.evaluation.shape_cases import (
    accumulate_with_pycocotools,
    assert_curves_equal,
    build_coco_truth,
    build_detection,
    evaluate_documents,
    generate_mask_case,
)
from tests.geometry.mask_cases import encode_compressed_rle, generate_polygons
from tests.support import expect_error, get_problem

SQUARE = [2, 2, 6, 2, 6, 6, 2, 6]


def build_square_rle(height=10, width=10, columns=4):
    bitmap = np.zeros((height, width), np.uint8)
    bitmap[2:6, 2 : 2 + columns] = 1
    return encode_compressed_rle(bitmap)


def test_metrics_match_published_values(real_data, cli):
    directory = real_data("coco-samples")
    invocation = cli(
        "eval",
        directory / "instances_val2014_100.json",
        directory / "results_segm.json",
        "--cross-check",
        "--json",
    )
    published = re.findall(r"\] = (\S+)", (directory / "published.txt").read_text())[:12]
    assert invocation.json["task"] == "segm"
    assert [f"{value:.3f}" for value in invocation.json["metrics"].values()] == published
    assert invocation.json["metrics"]["AP"] == pytest.approx(0.3195452758576433, abs=1e-12)
    assert invocation.json["cross_check"]["largest_difference"] < 1e-12


@pytest.mark.parametrize("seed", range(40))
def test_arrays_equal_pycocotools(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(mask_overlap, "_PAIRS_PER_THREAD", 7)
    truth, results = generate_mask_case(np.random.default_rng(seed), with_boxes=seed % 2)
    thresholds = [0.01, 0.25, 0.5, 1.0] if seed % 3 == 0 else np.linspace(0.5, 0.95, 10).tolist()
    actual = evaluate_documents(tmp_path, truth, results, task="segm", iou=thresholds)
    assert_curves_equal(
        actual, accumulate_with_pycocotools(truth, results, "segm", iouThrs=np.array(thresholds))
    )


@pytest.mark.parametrize("seed", range(10))
def test_polygon_detections_match_pycocotools(seed, tmp_path):
    rng = np.random.default_rng(seed)
    segmentations = [generate_polygons(rng, 40, 50) for _ in range(12)]
    truth = build_coco_truth([{"segmentation": rings} for rings in segmentations], [(40, 50)])
    results = [
        build_detection(
            segmentation=[(ring + rng.normal(0, 1, len(ring))).tolist() for ring in rings],
            bbox=[0, 0, 5, 5],
            score=rng.random(),
        )
        for rings in segmentations
    ]
    actual = evaluate_documents(tmp_path, truth, results, task="segm")
    assert actual.metrics["AP"] > 0
    assert_curves_equal(actual, accumulate_with_pycocotools(truth, results, "segm"))


def test_crowd_overlap_is_intersection_over_detection_area(tmp_path):
    full_mask = {"size": [10, 10], "counts": [0, 100]}
    truth = build_coco_truth(
        [{"segmentation": [SQUARE]}, {"segmentation": full_mask, "iscrowd": 1}]
    )
    # One column of the square has IoU 1/4 with it, and lies entirely in the crowd.
    results = [
        build_detection(segmentation=build_square_rle(columns=1)),
        build_detection(segmentation=build_square_rle(), score=0.1),
    ]
    assert evaluate_documents(tmp_path, truth, results).ranks("class 1").outcome.tolist() == [-1, 1]


def test_unknown_image_size_is_inferred_from_masks(tmp_path):
    truth = build_coco_truth([{"segmentation": [SQUARE]}], [(0, 0)])
    evaluation = evaluate_documents(
        tmp_path, truth, [build_detection(segmentation=build_square_rle(8, 12, columns=3))]
    )
    assert evaluation.metrics["AP"] == pytest.approx(0.6)  # IoU 3/4 meets six thresholds of ten.


def test_no_detections_give_zero_ap(tmp_path):
    truth = build_coco_truth([{"segmentation": [SQUARE]}])
    assert evaluate_documents(tmp_path, truth, [], task="segm").metrics["AP"] == 0


@pytest.mark.parametrize("file_name", ["truth.json", "results.json"])
@pytest.mark.parametrize(
    ("segmentation", "code"),
    [
        ({"size": [10, 10], "counts": "b'T3'"}, "malformed-mask"),
        ({"size": [10, 10], "counts": [5, 90]}, "malformed-mask"),
        (build_square_rle(10, 11), "mask-size"),
        ({"size": [10**7, 1], "counts": [10**7]}, "mask-size"),
        ([[*SQUARE, 1e12, 3]], "absurd-coordinate"),
        ([], "missing-mask"),
    ],
)
def test_invalid_mask_is_reported_without_overlap(file_name, segmentation, code, tmp_path, cli):
    records = {
        name: [{"segmentation": build_square_rle()}] for name in ("truth.json", "results.json")
    }
    records[file_name].append({"segmentation": segmentation, "category_id": 2})
    results = [build_detection(bbox=[2, 2, 4, 4], **fields) for fields in records["results.json"]]
    paths = write_inputs(tmp_path, build_coco_truth(records["truth.json"], classes=2), results)
    invocation = cli("eval", *paths, "--task", "segm", "--json")
    (problem,) = invocation.json["problems"]
    assert (invocation.status, problem["code"], problem["record"]) == (1, code, 2)
    assert problem["file"] == str(tmp_path / file_name)


def test_segm_task_rejects_detections_without_masks(tmp_path):
    truth = build_coco_truth([{"segmentation": [SQUARE]}])
    with expect_error(DataError, "missing-mask", "results.json", "task='bbox'"):
        evaluate_documents(tmp_path, truth, [build_detection(bbox=[2, 2, 4, 4])], task="segm")


def test_two_vertex_polygon_is_reported_and_never_matches(tmp_path):
    truth = build_coco_truth(
        [{"segmentation": [SQUARE], "category_id": 2}, {"segmentation": [[2, 2, 4, 4]]}], classes=2
    )
    evaluation = evaluate_documents(
        tmp_path, truth, [build_detection(segmentation=build_square_rle())]
    )
    assert evaluation.ap(0.5, "class 1") == 0
    assert get_problem(evaluation.problems, "short-polygon").places[0].record == 2


@pytest.mark.parametrize("format_name", ["yolo", "cvat", "labelme"])
def test_masks_from_other_formats_are_evaluated(format_name, tmp_path):
    """A triangle covers half of its box, so box IoU would give other outcomes."""
    triangle, other_half = [8, 8, 40, 8, 8, 40], [40, 40, 40, 8, 8, 40]
    geometry_fields = {"bbox": [8, 8, 32, 32], "area": 512}
    objects = [
        geometry_fields | {"segmentation": [triangle], "image_id": image} for image in (1, 2)
    ]
    results = [
        build_detection(segmentation=[other_half], bbox=[8, 8, 32, 32], file_name="1.jpg"),
        build_detection(
            segmentation=[triangle], bbox=[8, 8, 32, 32], file_name="2.jpg", image_id=2, score=0.5
        ),
    ]
    truth, detections_path = write_inputs(
        tmp_path, build_coco_truth(objects, [(64, 64)] * 2), results
    )
    dtk.save(dtk.load(truth), tmp_path / format_name, format=format_name)
    options = {"task": "segm", "sizes_from": truth, "det_names": ["", "class 1"]}
    evaluation = dtk.evaluate(tmp_path / format_name, detections_path, **options)
    assert evaluation.ranks("class 1").outcome.tolist() == [0, 1]


def test_yolo_polygon_predictions_are_evaluated(tmp_path):
    truth = tmp_path / "truth.json"
    truth.write_text(json.dumps(build_coco_truth([{"segmentation": [SQUARE]}])))
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "1.txt").write_text("0 0.2 0.2 0.5 0.2 0.5 0.6 0.2 0.6 0.8\n")
    evaluation = dtk.evaluate(truth, tmp_path / "labels", task="segm")
    assert evaluation.metrics["AP"] == pytest.approx(0.6)  # IoU 3/4 meets six thresholds of ten.
