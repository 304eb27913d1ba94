"""Seeded COCO documents of boxes, with many ties and boundary values."""

import contextlib
import copy
import io
import json
import random

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def generate_box_case(seed, *, difficult=False, crowds=True):
    """Return `(truth, results)`, with tied IoUs and areas on the 32² and 96² boundaries."""
    rng = random.Random(seed)
    image_ids = rng.sample(range(1, 1000), rng.randint(1, 6))
    category_ids = sorted(rng.sample(range(1, 50), rng.randint(1, 4)))
    step = rng.choice([8, 16, 0.37])
    scores = [rng.choice([0.5, 0.0, -0.0, -1.5, rng.random()]) for _ in range(rng.choice([3, 500]))]

    def generate_box():
        size = [rng.choice([4, 8, 16, 32, 32, 48, 64, 96, 96, 128]) for _ in "wh"]
        return [rng.randrange(5) * step, rng.randrange(5) * step, *size]

    annotations, results = [], []
    for image in image_ids:
        for category in category_ids:
            ids = {"image_id": image, "category_id": category}
            boxes = [generate_box() for _ in range(rng.choice([0, 0, 1, 2, 5, 12]))]
            for box in boxes:
                area = rng.choice([box[2] * box[3]] * 3 + [1024, 9216, 700.5])
                flags = {"iscrowd": int(crowds and rng.random() < 0.15)}
                flags |= {"difficult": int(rng.random() < 0.25)} if difficult else {}
                annotations.append({**ids, "bbox": box, "area": area, **flags})
            for _ in range(rng.choice([0, 1, 3, 15, 15, 130])):
                detection_box = (
                    list(rng.choice(boxes)) if boxes and rng.random() < 0.6 else generate_box()
                )
                detection_box[rng.randrange(4)] += rng.choice([0, 0, step, -step, 2, -200])
                results.append({**ids, "bbox": detection_box, "score": rng.choice(scores)})
    rng.shuffle(annotations)
    rng.shuffle(results)
    ids = {"image_id": image_ids[0], "category_id": category_ids[0]}
    truth = {
        "info": {},
        "images": [
            {"id": record_id, "file_name": f"{record_id}.jpg", "width": 400, "height": 400}
            for record_id in image_ids
        ],
        "categories": [
            {"id": record_id, "name": f"class {record_id}"} for record_id in category_ids
        ],
        "annotations": [
            {**record, "id": record_id} for record_id, record in enumerate(annotations, 1)
        ],
    }
    return truth, results or [{**ids, "bbox": generate_box(), "score": 0.5}]


def write_inputs(directory, truth, results):
    """Write both documents as JSON, and return their paths."""
    paths = directory / "truth.json", directory / "results.json"
    for path, document in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(document))
    return paths


def run_pycocotools(truth, results, **params):
    """Return a summarised `COCOeval` for boxes. `params` overrides its `Params` attributes."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(truth)
        coco.createIndex()
        evaluator = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), "bbox")
        vars(evaluator.params).update(params)
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator


def build_one_image_case(objects, detections, classes=("cat",)):
    """Return `(truth, results)` from `(box, extra_keys)` objects and `(box, score)` detections."""
    ids = {"image_id": 1, "category_id": 1}
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 500, "height": 500}],
        "categories": [
            {"id": record_id, "name": name} for record_id, name in enumerate(classes, 1)
        ],
        "annotations": [
            {"id": record_id, **ids, "bbox": box, "area": box[2] * box[3], "iscrowd": 0, **keys}
            for record_id, (box, keys) in enumerate(objects, 1)
        ],
    }
    return truth, [{**ids, "bbox": box, "score": score} for box, score in detections]
