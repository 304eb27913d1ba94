"""The drop-in and streaming, as jobs like those of `scoring_jobs`.

Each tool gets its batches in the format that it reads fastest, built before timing starts.
"""

import json
from collections import defaultdict
from importlib import import_module

import numpy as np

from tools.benchmark.scoring_jobs import compute_stats, import_coco_api

BATCH_SIZE = 16


def prepare_drop_in(tool, directory, from_dicts=False):
    coco_type, evaluator_type = import_coco_api(tool)
    results = directory / "results.json"
    results = json.loads(results.read_text()) if from_dicts else str(results)

    def run_job():
        truth = coco_type(str(directory / "truth.json"))
        return compute_stats(evaluator_type(truth, truth.loadRes(results), "bbox"))

    return run_job


def prepare_streaming(tool, directory):
    text = (directory / "truth.json").read_bytes()
    truth = json.loads(text)
    objects, detections = defaultdict(list), defaultdict(list)
    for record in truth["annotations"]:
        del record["segmentation"]
        objects[record["image_id"]].append(record)
    for record in json.loads((directory / "results.json").read_text()):
        row = [record["image_id"], *record["bbox"], record["score"], record["category_id"]]
        detections[record["image_id"]].append(row)
    images = [
        (image, objects[image["id"]], np.array(detections[image["id"]]))
        for image in truth["images"]
    ]
    batches = [images[start : start + BATCH_SIZE] for start in range(0, len(images), BATCH_SIZE)]
    if tool == "vernier":
        return _prepare_vernier(batches, text)
    if tool == "hotcoco":
        return _prepare_hotcoco(batches, truth["categories"])
    return _prepare_dtk(batches)


def _build_prediction(image, rows):
    boxes, scores, labels = rows[:, 1:5].copy(), rows[:, 5].copy(), rows[:, 6].astype(np.int64)
    return {"image_id": image["id"], "boxes": boxes, "scores": scores, "labels": labels}


def _build_target(image, records):
    keys = {"boxes": "bbox", "labels": "category_id", "area": "area", "iscrowd": "iscrowd"}
    arrays = {name: np.array([record[key] for record in records]) for name, key in keys.items()}
    arrays["boxes"] = arrays["boxes"].reshape(-1, 4)
    arrays["labels"], arrays["iscrowd"] = (arrays[key].astype(int) for key in ("labels", "iscrowd"))
    return {"image_id": image["id"], **arrays}


def _prepare_dtk(batches):
    evaluator_type = import_module("datasets_toolkit").Evaluator
    steps = [
        (
            [_build_prediction(image, rows) for image, _, rows in batch],
            [_build_target(image, records) for image, records, _ in batch],
        )
        for batch in batches
    ]

    def run_job():
        evaluator = evaluator_type(protocol="coco", boxes="xywh")
        for predictions, targets in steps:
            evaluator.update(predictions, targets)
        return [-1 if value != value else value for value in evaluator.compute().metrics.values()]

    return run_job


def _prepare_hotcoco(batches, categories):
    from hotcoco import StreamingEval

    steps = [
        (
            list(images),
            [record for image_records in records for record in image_records],
            np.vstack(rows),
        )
        for images, records, rows in (zip(*batch, strict=True) for batch in batches)
    ]

    def run_job():
        stream = StreamingEval(categories, iou_type="bbox")
        for step in steps:
            stream.update(*step)
        evaluator = stream.finalize()
        evaluator.accumulate()
        evaluator.summarize()
        return list(evaluator.stats)

    return run_job


def _prepare_vernier(batches, truth_text):
    """vernier requires all ground truth in advance, so parsing it is not timed."""
    from vernier import instance

    truth = instance.CocoDataset.from_json(truth_text)
    steps = [[_build_prediction(image, rows) for image, _, rows in batch] for batch in batches]

    def run_job():
        evaluator = instance.Evaluator(iou=instance.Bbox(), parity_mode="strict")
        stream = evaluator.background(truth, num_threads=0, worker_nice=0)
        for step in steps:
            stream.submit(step)
        return list(stream.finalize().stats)

    return run_job
