"""The error types against the package of TIDE's authors."""

import json
from dataclasses import replace

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation.protocols import COCO

pytestmark = pytest.mark.usefixtures("without_opencv")

# tidecv's recall points are k / 100; pycocotools' differ from them in the last bit.
TIDECV_PROTOCOL = replace(COCO, recall_points=tuple(index / 100 for index in range(101)))


def run_tidecv(truth, results, task):
    """Return tidecv's AP, error counts and costs, averaged over classes that have objects."""
    tidecv = pytest.importorskip("tidecv")
    sizes = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
    objects, detections = tidecv.Data("truth"), tidecv.Data("detections")
    for image in sorted(sizes):
        objects.add_image(image, str(image))
    for category in truth["categories"]:
        objects.add_class(category["id"], category["name"])
    for record in truth["annotations"]:
        height, width = sizes[record["image_id"]]
        mask = tidecv.functions.toRLE(record["segmentation"], width, height)
        add_object = objects.add_ignore_region if record["iscrowd"] else objects.add_ground_truth
        add_object(record["image_id"], record["category_id"], record["bbox"], mask)
    for record in results:
        geometries = record.get("bbox"), record.get("segmentation")
        detections.add_detection(
            record["image_id"], record["category_id"], record["score"], *geometries
        )
    tide_run = tidecv.TIDE().evaluate(
        objects, detections, mode="mask" if task == "segm" else "bbox"
    )

    def compute_map(ap_data):
        return np.mean(
            [item.get_ap() / 100 for item in ap_data.objs.values() if item.num_gt_positives]
        )

    error_types, ap = tidecv.TIDE._error_types, compute_map(tide_run.ap_data)
    counts = [
        sum(item.original[1] is not None for item in tide_run.error_dict[error_type])
        for error_type in error_types[:-1]
    ]
    fixed_ap_data = [
        tide_run.fix_errors(lambda error, error_type=error_type: isinstance(error, error_type))
        for error_type in error_types
    ]
    fixed_ap_data.append(tide_run.fix_errors(transform=tidecv.FalsePositiveError.fix))
    fixed_ap_data.append(tide_run.fix_errors(false_neg_dict=tide_run.false_negatives))
    return (
        ap,
        [*counts, len(tide_run.error_dict[error_types[-1]])],
        [compute_map(fixed) - ap for fixed in fixed_ap_data],
    )


@pytest.mark.parametrize("noise_scale", [0, 0.15], ids=["as published", "jittered and doubled"])
@pytest.mark.parametrize("task", ["bbox", "segm"])
def test_counts_and_costs_match_tidecv(real_data, tmp_path, task, noise_scale):
    directory, rng = real_data("coco-samples"), np.random.default_rng(0)
    truth_path = directory / "instances_val2014_100.json"
    results = json.loads((directory / f"results_{task}.json").read_text())
    results += [
        detection | {"score": rng.random()}
        for detection in results
        if noise_scale and rng.random() < 0.4
    ]
    for index, detection in enumerate(results):
        detection["score"] -= index * 1e-9  # tidecv reorders tied scores after fixing an error.
        if task == "bbox":
            box = np.array(detection["bbox"])
            detection["bbox"] = (box + rng.normal(0, noise_scale, 4) * np.tile(box[2:], 2)).tolist()
    (tmp_path / "detections.json").write_text(json.dumps(results))
    ap, counts, costs = run_tidecv(json.loads(truth_path.read_text()), results, task)
    actual = dtk.diagnose(
        truth_path, tmp_path / "detections.json", protocol=TIDECV_PROTOCOL, task=task
    ).errors
    assert actual.counts.tolist() == counts
    assert actual.ap == pytest.approx(ap, abs=1e-12)
    actual_costs = [*actual.cost, actual.false_positive_cost, actual.false_negative_cost]
    assert actual_costs == pytest.approx(np.clip(costs, 0, 1), abs=1e-12)
