"""The pipeline against unvectorised reference implementations of the devkits."""

import math

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import generate_box_case, write_inputs


def compute_iou(first, second):
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return -math.inf
    return width * height / (first[2] * first[3] + second[2] * second[3] - width * height)


def match_voc(objects, detections, threshold):
    matched_ids, true_positives = set(), []
    for detection in sorted(detections, key=lambda record: -record["score"]):
        image_objects = [
            annotation for annotation in objects if annotation["image_id"] == detection["image_id"]
        ]
        best = max(
            image_objects,
            key=lambda annotation: compute_iou(detection["bbox"], annotation["bbox"]),
            default=None,
        )
        if best is None or compute_iou(detection["bbox"], best["bbox"]) < threshold:
            true_positives.append(False)
        elif not best["difficult"]:
            true_positives.append(best["id"] not in matched_ids)
            matched_ids.add(best["id"])
    return true_positives, sum(not annotation["difficult"] for annotation in objects)


def match_imagenet(objects, detections, threshold):
    def compute_threshold(box):
        return min(threshold, box[2] * box[3] / ((box[2] + 10) * (box[3] + 10)))

    matched_ids, true_positives = set(), []
    for detection in sorted(detections, key=lambda record: (-record["score"], record["image_id"])):
        candidates = [
            annotation
            for annotation in objects
            if annotation["image_id"] == detection["image_id"]
            and annotation["id"] not in matched_ids
            and compute_iou(detection["bbox"], annotation["bbox"])
            >= compute_threshold(annotation["bbox"])
        ]
        true_positives.append(bool(candidates))
        if candidates:
            ious = [compute_iou(detection["bbox"], annotation["bbox"]) for annotation in candidates]
            matched_ids.add(candidates[ious.index(max(ious))]["id"])
    return true_positives, len(objects)


def compute_average_precision(true_positives, object_count, eleven_points):
    if not object_count:
        return math.nan
    tp_counts = np.cumsum(true_positives)
    precision = tp_counts / np.arange(1, len(true_positives) + 1)
    recall = tp_counts / object_count
    if eleven_points:
        return sum(max(precision[recall >= k * 0.1], default=0) for k in range(11)) / 11
    return sum(max(precision[rank:]) for rank in np.flatnonzero(true_positives)) / object_count


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.parametrize(
    ("protocol", "match_detections"),
    [("voc2007", match_voc), ("voc2012", match_voc), ("imagenet", match_imagenet)],
)
def test_per_class_ap_matches_reference_implementation(protocol, match_detections, seed, tmp_path):
    truth, results = generate_box_case(seed, difficult=True, crowds=False)
    threshold = [0.5, 0.5, 0.25, 0.75][seed % 4]
    result = dtk.evaluate(*write_inputs(tmp_path, truth, results), protocol=protocol, iou=threshold)
    expected = []
    for category in truth["categories"]:
        objects, detections = (
            [record for record in records if record["category_id"] == category["id"]]
            for records in (truth["annotations"], results)
        )
        expected.append(
            compute_average_precision(
                *match_detections(objects, detections, threshold), protocol == "voc2007"
            )
        )
    np.testing.assert_allclose(
        [category["AP"] for category in result.categories], expected, atol=1e-12
    )
