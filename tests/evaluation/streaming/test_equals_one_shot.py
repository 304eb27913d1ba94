"""Any batching, order and split across workers gives what `evaluate` gives."""

import json
import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation.streaming import accumulator
from datasets_toolkit.schema import make_object_column
from tests.evaluation.box_cases import generate_box_case, run_pycocotools, write_inputs
from tests.evaluation.shape_cases import generate_keypoint_case, generate_mask_case
from tests.evaluation.streaming.cases import (
    assert_evaluations_equal,
    count_evaluation_codes,
    distribute_batches,
    evaluate_batch,
    split_by_image,
)

PROTOCOLS = ["coco", "voc2007", "voc2012", "imagenet", "lvis", "openimages"]


def generate_case(task, protocol, seed):
    rng = np.random.default_rng(seed)
    if task == "bbox":
        truth, results = generate_box_case(seed, difficult=True)
    elif task == "segm":
        truth, results = generate_mask_case(rng, with_boxes=seed % 2, classes=3)
    else:
        truth, results = generate_keypoint_case(rng, 17, with_boxes=seed % 2)
    if protocol in ("lvis", "openimages"):
        classes = [category["id"] for category in truth["categories"]]
        for image in truth["images"]:
            for key in ("neg_category_ids", "not_exhaustive_category_ids"):
                image[key] = [category_id for category_id in classes if rng.random() < 0.3]
        for category in truth["categories"]:
            category["frequency"] = "rcf"[category["id"] % 3]
    # VOC breaks ties by file order, which is a stream's order once the file is sorted by image.
    return truth, sorted(results, key=lambda detection: detection["image_id"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("task", "seed_count"), [("bbox", 12), ("segm", 4), ("keypoints", 4)])
def test_streaming_equals_evaluate_for_every_protocol_and_task(
    protocol, task, seed_count, tmp_path, monkeypatch
):
    for seed in range(seed_count):
        rng = random.Random(seed)
        monkeypatch.setitem(accumulator.MAX_PENDING_ROWS, task, rng.choice([0, 100, 10**6]))
        truth, results = generate_case(task, protocol, seed)
        paths = write_inputs(tmp_path, truth, results)
        options = {"protocol": protocol, "task": task, "max_dets": rng.choice([None, None, 3])}
        options["iou"] = rng.choice([None, None, "0.05:0.05:0.95"])
        expected, dataset = dtk.evaluate(*paths, **options), dtk.load(paths[0])
        pairs = split_by_image(truth, results, task)
        create_evaluator = partial(dtk.Evaluator, boxes="xywh")
        for streamed in (
            distribute_batches(
                pairs, partial(create_evaluator, names=dataset.categories, **options), rng
            ),
            distribute_batches(
                pairs, partial(create_evaluator, dataset, **options), rng, with_targets=False
            ),
        ):
            assert_evaluations_equal(streamed, expected)
            if "repeated-image" not in count_evaluation_codes(streamed):
                assert count_evaluation_codes(streamed) == count_evaluation_codes(expected)


@pytest.mark.parametrize("seed", range(10))
def test_incrementally_discovered_classes_match_pycocotools(seed):
    truth, results = generate_box_case(seed)
    create_evaluator = partial(dtk.Evaluator, boxes="xywh")
    streamed = distribute_batches(
        split_by_image(truth, results), create_evaluator, random.Random(seed)
    )
    actual = np.nan_to_num(list(streamed.metrics.values()), nan=-1)
    assert actual == pytest.approx(run_pycocotools(truth, results).stats, abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_score_ties_use_insertion_order_without_image_id(seed, tmp_path):
    truth, results = generate_box_case(seed)
    evaluator = dtk.Evaluator(boxes="xywh")
    for prediction, target in split_by_image(truth, results):
        del prediction["image_id"], target["image_id"]
        evaluator.update([prediction], [target])
        evaluator.compute()
    expected = dtk.evaluate(*write_inputs(tmp_path, truth, results)).metrics
    assert evaluator.compute().metrics == pytest.approx(expected, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("seed", range(6))
def test_class_hierarchy_is_expanded_once(seed, tmp_path):
    truth, results = generate_case("bbox", "openimages", seed)
    paths = write_inputs(tmp_path, truth, results)
    dataset = dtk.load(paths[0])
    parents = make_object_column([[], *([name] for name in dataset.categories.name[:-1])])
    dataset = replace(dataset, categories=dataset.categories.with_columns(parents=parents))
    create_evaluator = partial(dtk.Evaluator, dataset, protocol="openimages", boxes="xywh")
    streamed = distribute_batches(
        split_by_image(truth, results), create_evaluator, random.Random(seed), with_targets=False
    )
    assert_evaluations_equal(streamed, dtk.evaluate(dataset, paths[1], protocol="openimages"))


def convert_to_predictions(detections):
    rows = np.argsort(detections.image, kind="stable")
    boundaries = detections.image[rows].searchsorted(np.arange(1, len(detections.images)))
    return [
        {
            "image_id": name,
            "boxes": detections.box[image_rows],
            "scores": detections.score[image_rows],
            "labels": detections.categories.name[detections.category[image_rows]],
        }
        for name, image_rows in zip(
            detections.images.names, np.split(rows, boundaries), strict=True
        )
    ]


def test_imagenet_with_blacklist_matches_devkit(real_data):
    directory = real_data("ilsvrc-det-val2")
    truth, blacklist = dtk.load(directory / "ILSVRC"), directory / "made-up-blacklist.txt"
    predictions = convert_to_predictions(
        dtk.load_detections(directory / "demo.val.pred.det.txt", truth)
    )
    random.Random(0).shuffle(predictions)
    result = evaluate_batch(predictions, None, truth=truth, boxes="xywh", blacklist=blacklist)
    assert result.metrics["AP"] == pytest.approx(0.6007537696376626, abs=1e-12)


def test_real_coco_boxes_match_published_ap(real_data):
    directory = real_data("coco-samples")
    truth, results = (
        json.loads((directory / name).read_text())
        for name in ("instances_val2014_100.json", "results_bbox.json")
    )
    create_evaluator = partial(dtk.Evaluator, boxes="xywh")
    streamed = distribute_batches(
        split_by_image(truth, results), create_evaluator, random.Random(1)
    )
    assert streamed.metrics["AP"] == pytest.approx(0.5045806987249628, abs=1e-12)
