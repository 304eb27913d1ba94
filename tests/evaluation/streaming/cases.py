"""Converts COCO documents to a training loop's per-image dicts, and batches them."""

import pickle

import numpy as np

import datasets_toolkit as dtk
from tests.evaluation.shape_cases import decode_rle
from tests.geometry.mask_cases import convert_to_reference_rle

BOX = [0, 0, 10, 10]
_TARGET_KEYS = ("area", "iscrowd", "difficult", "ignore", "num_keypoints")


def split_by_image(truth, results, task="bbox"):
    """Return a (prediction, target) pair for each image, sorted by id. Boxes stay xywh."""

    def build_record(records, image):
        image_records = [record for record in records if record["image_id"] == image["id"]]
        columns = {"labels": "category_id", "scores": "score", "boxes": "bbox"}
        columns |= {key: key for key in ("keypoints", *_TARGET_KEYS)}
        arrays = {
            key: np.array([record[coco_key] for record in image_records])
            for key, coco_key in columns.items()
            if coco_key in (records[0] if records else ("category_id", "bbox"))
        }
        if task == "segm":
            size = image["height"], image["width"]
            arrays["masks"] = [
                decode_rle(convert_to_reference_rle(record["segmentation"], *size))
                for record in image_records
            ]
        return arrays | {"image_id": image["id"]}

    return [
        (
            build_record(results, image),
            build_record(truth["annotations"], image)
            | {key: value for key, value in image.items() if key.endswith("category_ids")},
        )
        for image in sorted(truth["images"], key=lambda image: image["id"])
    ]


def distribute_batches(pairs, create_evaluator, rng, *, with_targets=True):
    """Evaluate shuffled, partly repeated `pairs` on several workers, merged in random order."""
    pending_pairs = pairs + rng.choices(pairs, k=rng.choice([0, 0, 2]))
    rng.shuffle(pending_pairs)
    workers = [create_evaluator() for _ in range(rng.randint(1, 4))]
    while pending_pairs:
        size, worker = rng.choice([0, 1, 1, 2, 5]), rng.choice(workers)
        batch, pending_pairs = pending_pairs[:size], pending_pairs[size:]
        targets = [target for _, target in batch] if with_targets else None
        worker.update([prediction for prediction, _ in batch], targets)
        if rng.random() < 0.3:
            worker.compute()
    while len(workers) > 1:
        merged_worker = workers.pop(rng.randrange(len(workers)))
        rng.choice(workers).merge(
            pickle.loads(pickle.dumps(rng.choice([merged_worker, merged_worker.state])))
        )
    return workers[0].compute()


def assert_evaluations_equal(actual, expected):
    assert actual.rules == expected.rules
    np.testing.assert_equal(actual.metrics, expected.metrics)
    np.testing.assert_equal(actual.categories, expected.categories)
    np.testing.assert_equal(tuple(actual.curves), tuple(expected.curves))


def count_evaluation_codes(result):
    """Return the count of each problem code, except those that are found on reading a file."""
    return {
        problem.code: problem.count
        for problem in result.problems
        if problem.code not in ("degenerate-box", "bad-area", "masks-beside-boxes")
    }


def evaluate_batch(predictions, targets, **options):
    evaluator = dtk.Evaluator(**options)
    evaluator.update(predictions, targets)
    return evaluator.compute()
