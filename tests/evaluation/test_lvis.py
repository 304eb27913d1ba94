import json

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import write_inputs
from tests.evaluation.shape_cases import (
    build_coco_truth,
    build_detection,
    evaluate_documents,
    generate_mask_case,
)

LVIS_METRIC_NAMES = {"AR300": "AR@300", "ARs": "ARs@300", "ARm": "ARm@300", "ARl": "ARl@300"}


@pytest.fixture
def check_against_lvis(monkeypatch, without_opencv):
    monkeypatch.setattr(np, "float", float, raising=False)  # The package predates NumPy 1.24.
    import lvis

    def compare_results(truth, results, task, max_detections=300):
        lvis_truth = lvis.LVIS(str(truth))
        expected = lvis.LVISEval(
            lvis_truth, lvis.LVISResults(lvis_truth, str(results), max_detections), task
        )
        expected.run()
        actual = dtk.evaluate(
            truth, results, task=task, max_dets=None if max_detections == 300 else max_detections
        )
        assert actual.protocol == "lvis"
        id_order = np.argsort(actual.classes.id)
        for name in ("precision", "recall"):
            array = np.nan_to_num(getattr(actual.curves, name), nan=-1)[..., 0].take(
                id_order, axis=-2
            )
            np.testing.assert_array_equal(array, expected.eval[name], err_msg=name)
        metrics = {
            LVIS_METRIC_NAMES.get(
                name.replace(f"AR{max_detections}", "AR300"), name
            ): np.nan_to_num(value, nan=-1)
            for name, value in actual.metrics.items()
        }
        assert metrics == pytest.approx(dict(expected.results), abs=1e-12)
        return actual

    return compare_results


def add_federated_fields(truth, negative=(), not_exhaustive=()):
    for image in truth["images"]:
        image |= {"neg_category_ids": [*negative], "not_exhaustive_category_ids": [*not_exhaustive]}
    for category in truth["categories"]:
        category["frequency"] = "rcf"[category["id"] % 3]
    return truth


@pytest.mark.parametrize("task", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(15))
def test_arrays_equal_lvis_package(seed, task, tmp_path, check_against_lvis):
    rng = np.random.default_rng(seed)
    truth, results = generate_mask_case(rng, with_boxes=task == "bbox" or seed % 2, classes=4)
    for image in add_federated_fields(truth)["images"]:
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = (np.flatnonzero(rng.random(4) < 0.3) + 1).tolist()
    for annotation in truth["annotations"]:
        annotation["ignore"] = int(rng.random() < 0.1)
        if task == "bbox":
            box = np.add(annotation["bbox"], rng.choice([0, 0, 1, 4], 4)).tolist()
            perturbed = annotation | {"bbox": box, "score": round(rng.random(), 1)}
            results.append({key: perturbed[key] for key in results[0]})
    for detection in results:
        if rng.random() < 0.2:
            detection["category_id"] = int(rng.integers(4)) + 1
    check_against_lvis(
        *write_inputs(tmp_path, truth, results), task, max_detections=(300, 6, 3)[seed % 3]
    )


@pytest.mark.parametrize("task", ["bbox", "segm"])
def test_real_annotations_match_lvis_package(task, real_data, tmp_path, check_against_lvis):
    truth = json.loads((real_data("coco-samples") / "lvis_val_100.json").read_text())
    images = {image["id"]: image for image in truth["images"][:25]}
    objects = [
        annotation for annotation in truth["annotations"] if annotation["image_id"] in images
    ]
    used_ids = {annotation["category_id"] for annotation in objects}
    used_ids.update(
        category_id for image in images.values() for category_id in image["neg_category_ids"]
    )
    classes = [category for category in truth["categories"] if category["id"] in used_ids]
    truth |= {"images": list(images.values()), "annotations": objects, "categories": classes}
    rng, results = np.random.default_rng(0), []
    for annotation in objects * 3:
        shift = rng.normal(0, annotation["area"] ** 0.5 / 12)
        wrong_ids = [*images[annotation["image_id"]]["neg_category_ids"], min(used_ids)]
        results.append(
            build_detection(
                image_id=annotation["image_id"],
                category_id=int(rng.choice([annotation["category_id"], rng.choice(wrong_ids)])),
                bbox=np.add(annotation["bbox"], (shift, shift, 0, 0)).tolist(),
                segmentation=[np.add(ring, shift).tolist() for ring in annotation["segmentation"]],
                score=round(rng.random(), 2),
            )
        )
    actual = check_against_lvis(*write_inputs(tmp_path, truth, results), task)
    assert 0.1 < actual.metrics["AP"] < 0.9


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({}, 1),  # The class is unverified in image 2.
        ({"neg_category_ids": [1]}, 1 / 2),
        ({"neg_category_ids": [1], "not_exhaustive_category_ids": [1]}, 1),
    ],
)
def test_unmatched_detection_is_false_positive_only_for_verified_class(labels, expected, tmp_path):
    truth = add_federated_fields(build_coco_truth([{}], [(10, 10)] * 2))
    truth["images"][1] |= labels
    results = [
        build_detection(bbox=[2, 2, 4, 4], image_id=2),
        build_detection(bbox=[2, 2, 4, 4], score=0.5),
    ]
    metrics = evaluate_documents(tmp_path, truth, results).metrics
    assert (metrics["AP"], metrics["APc"]) == pytest.approx((expected, expected))
    assert np.isnan(metrics["APr"])


def test_per_image_limit_of_300_includes_unverified_classes(tmp_path):
    truth = add_federated_fields(build_coco_truth([{}], classes=2))
    true_positive, unverified = (
        build_detection(bbox=[2, 2, 4, 4]),
        build_detection(bbox=[2, 2, 4, 4], category_id=2),
    )
    for preceding_count, expected in ((299, 1), (300, 0)):
        evaluation = evaluate_documents(
            tmp_path, truth, [unverified] * preceding_count + [true_positive]
        )
        assert evaluation.metrics["AP"] == pytest.approx(expected)
