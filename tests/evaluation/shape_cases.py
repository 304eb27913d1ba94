"""Seeded COCO documents of masks and keypoints, and pycocotools' arrays for them."""

import contextlib
import copy
import io
import warnings

import numpy as np
from pycocotools import mask as reference
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import datasets_toolkit as dtk
from tests.evaluation.box_cases import write_inputs
from tests.geometry.mask_cases import (
    convert_to_reference_rle,
    encode_compressed_rle,
    generate_segmentation,
)


def build_coco_truth(annotations, sizes=((10, 10),), classes=1):
    """Return a COCO document with 1-based ids. Keys in `annotations` override the defaults."""
    defaults = {"image_id": 1, "category_id": 1, "iscrowd": 0, "bbox": [2, 2, 4, 4], "area": 16}
    return {
        "info": {},
        "images": [
            {"id": record_id, "file_name": f"{record_id}.jpg", "height": height, "width": width}
            for record_id, (height, width) in enumerate(sizes, 1)
        ],
        "categories": [
            {"id": record_id, "name": f"class {record_id}"} for record_id in range(1, classes + 1)
        ],
        "annotations": [
            defaults | {"id": record_id} | annotation
            for record_id, annotation in enumerate(annotations, 1)
        ],
    }


def build_detection(**fields):
    return {"image_id": 1, "category_id": 1, "score": 0.9} | fields


def evaluate_documents(directory, truth, results, **options):
    return dtk.evaluate(*write_inputs(directory, truth, results), **options)


def decode_rle(rle):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return reference.decode(rle)


def generate_mask_case(rng, *, with_boxes, classes=2):
    """Return ground truth in all three encodings, with perturbed and spurious detections."""
    sizes = rng.choice([1, 7, 30, 60, 130], (4, 2), p=[0.04, 0.06, 0.2, 0.3, 0.4]).tolist()
    objects, results = [], []
    for image, size in enumerate(sizes, 1):
        for _ in range(rng.integers(1, 7)):
            segmentation = generate_segmentation(rng, *size)
            rle = convert_to_reference_rle(segmentation, *size)
            ids = {"image_id": image, "category_id": int(rng.integers(classes)) + 1}
            if not objects or rng.random() < 0.85:
                geometry_fields = {
                    "bbox": reference.toBbox(rle).tolist(),
                    "area": int(reference.area(rle)),
                }
                crowd = int(rng.random() < 0.15)
                objects.append(
                    ids | geometry_fields | {"segmentation": segmentation, "iscrowd": crowd}
                )
            for _ in range(rng.integers(not results, 4)):
                bitmap = np.roll(decode_rle(rle), rng.choice([0, 0, 1, -3], 2), (0, 1))
                bitmap[rng.random(size) < rng.choice([0, 0, 0.1, 0.4])] = 0
                detection_fields = {
                    "segmentation": encode_compressed_rle(bitmap),
                    "score": round(rng.random(), 1),
                }
                if with_boxes:  # The box is independent of the mask, and sets the area range.
                    detection_fields["bbox"] = rng.integers(0, 120, 4).tolist()
                results.append(ids | detection_fields)
    return build_coco_truth(objects, sizes, classes), results


def generate_keypoint_case(rng, keypoint_count, *, with_boxes):
    """Return a case with crowds, unlabelled objects, and over 20 detections per image."""
    objects, results = [], []
    for image in (1, 2, 3):
        for _ in range(rng.integers(1, 6)):
            box = np.append(rng.uniform(0, 60, 2), rng.uniform(20, 160, 2)).round(1)
            xy = (box[:2] + rng.random((keypoint_count, 2)) * box[2:]).round()
            visibility = rng.integers(0, 3, keypoint_count) * (rng.random() < 0.8)
            ids = {"image_id": image, "category_id": int(rng.integers(2)) + 1}
            objects.append(
                ids
                | {
                    "keypoints": (np.column_stack([xy * (visibility > 0)[:, None], visibility]))
                    .ravel()
                    .tolist(),
                    "num_keypoints": int(np.count_nonzero(visibility)),
                    "bbox": box.tolist(),
                    "area": float(rng.choice([0, 32**2, 96**2, *[box[2] * box[3] / 2] * 7])),
                    "iscrowd": int(rng.random() < 0.15),
                }
            )
            for _ in range(rng.choice([1, 1, 2, 3, 22])):
                predicted_xy = xy + rng.normal(0, rng.choice([0, 2, 6, 90]), xy.shape)
                keypoint_values = (
                    np.column_stack([predicted_xy, rng.random(keypoint_count)])
                    .round(2)
                    .ravel()
                    .tolist()
                )
                detection_fields = {"keypoints": keypoint_values, "score": round(rng.random(), 1)}
                results.append(
                    ids | detection_fields | ({"bbox": box.tolist()} if with_boxes else {})
                )
    return build_coco_truth(objects, [(240, 240)] * 3, 2), results


def accumulate_with_pycocotools(truth, results, task, **params):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(truth)
        coco.createIndex()
        evaluator = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), task)
        vars(evaluator.params).update(params)
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator


def assert_curves_equal(actual, expected):
    for name in ("precision", "recall", "scores"):
        array = np.nan_to_num(getattr(actual.curves, name), nan=-1)
        np.testing.assert_array_equal(array, expected.eval[name], err_msg=name)
