import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.formats.imagenet_loc_files import (
    CRANE,
    FOX,
    KAGGLE_IDS,
    TENCH,
    WNIDS,
    write_csv,
    write_devkit_submission,
    write_lines,
    write_tree,
)
from tests.support import expect_error

BOX, DISJOINT_BOX = (0, 0, 9, 9), (50, 50, 59, 59)


def compute_inclusive_iou(first, second):
    width = min(first[2], second[2]) - max(first[0], second[0]) + 1
    height = min(first[3], second[3]) - max(first[1], second[1]) + 1
    if width <= 0 or height <= 0:
        return 0
    areas = [(box[2] - box[0] + 1) * (box[3] - box[1] + 1) for box in (first, second)]
    return width * height / (sum(areas) - width * height)


def compute_reference_errors(images, predictions, blacklist):
    errors = {}
    for top_k in (5, 1):
        classification_errors, localisation_errors = [], []
        for image_number, (boxes, image_predictions) in enumerate(
            zip(images, predictions, strict=True), 1
        ):
            correct_class_boxes = [
                corners for label, *corners in image_predictions[:top_k] if label == boxes[0][0]
            ]
            classification_errors.append(not correct_class_boxes)
            if image_number not in blacklist:
                ious = [
                    compute_inclusive_iou(prediction, box[1:])
                    for prediction in correct_class_boxes
                    for box in boxes
                ]
                localisation_errors.append(max(ious, default=0) < 0.5)
        errors[f"top{top_k}_cls_error"] = np.mean(classification_errors)
        errors[f"top{top_k}_loc_error"] = np.mean(localisation_errors)
    return errors


@pytest.mark.parametrize("seed", range(12))
def test_errors_match_reference_implementation(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def generate_box(min_extent):  # On this small grid, IoU is often exactly 0.5.
        top_left = rng.integers(0, 3, 2)
        return [*top_left, *(top_left + rng.integers(min_extent, 5, 2))]

    labels = rng.choice(WNIDS, 60)
    images = [[(label, *generate_box(0)) for _ in range(rng.integers(1, 4))] for label in labels]
    predictions = [
        [(rng.choice(WNIDS), *generate_box(-2 * (index > 0))) for index in range(rng.integers(8))]
        for _ in labels
    ]
    blacklist = (rng.permutation(60)[: seed % 3 * 5] + 1).tolist()
    truth = write_tree(tmp_path, images)
    if seed % 2:
        truth = write_csv(tmp_path / "LOC_val_solution.csv", images)
        (tmp_path / "ILSVRC/devkit").rename(tmp_path / "devkit")
    for submission in (
        write_devkit_submission(tmp_path / "devkit.txt", predictions),
        write_csv(tmp_path / "kaggle.csv", predictions, KAGGLE_IDS),
    ):
        evaluation = dtk.evaluate(
            truth, submission, blacklist=write_lines(tmp_path / "blacklist", blacklist)
        )
        assert evaluation.metrics == pytest.approx(
            compute_reference_errors(images, predictions, blacklist), abs=1e-15
        )


def test_errors_match_worked_example(tmp_path, cli):
    images = [[(FOX, *BOX)], [(FOX, *DISJOINT_BOX), (FOX, *BOX)], [(TENCH, *BOX)], [(CRANE, *BOX)]]
    predictions = [
        [(FOX, 0, 0, 9, 4)],  # IoU 50/100 meets the threshold.
        [(CRANE, *BOX), (FOX, *BOX)],  # The second prediction is correct.
        [(TENCH, 0, 0, 6, 6), (FOX, *BOX)],  # The correct class, with IoU 49/100.
        [(FOX, *BOX)] * 5 + [(CRANE, *BOX)],  # The sixth prediction is ignored.
    ]
    paths = write_tree(tmp_path, images), write_devkit_submission(tmp_path / "val.txt", predictions)
    document = cli("eval", *paths, "--json").json
    assert document["protocol"] == "imagenet-loc"
    assert document["metrics"] == {
        "top5_loc_error": 2 / 4,
        "top1_loc_error": 3 / 4,
        "top5_cls_error": 1 / 4,
        "top1_cls_error": 2 / 4,
    }
    by_class = [category["top1_loc_error"] for category in document["categories"]]
    assert by_class == [1, None, 0.5, 1]
    metrics = dtk.evaluate(*paths, blacklist=write_lines(tmp_path / "blacklist.txt", [4])).metrics
    assert (metrics["top5_loc_error"], metrics["top5_cls_error"]) == (1 / 3, 1 / 4)
    output = cli("eval", *paths).out
    assert "imagenet-loc" in output.splitlines()[0] and "kit fox" in output


def test_images_with_zero_or_several_classes_are_reported(tmp_path):
    truth = write_tree(tmp_path, [[(FOX, *BOX), (TENCH, *DISJOINT_BOX)], [], [(FOX, *BOX)]])
    predictions = write_devkit_submission(tmp_path / "val.txt", [[(FOX, *BOX)]] * 3)
    evaluation = dtk.evaluate(truth, predictions)
    assert evaluation.metrics["top5_loc_error"] == (1 / 2 + 0) / 2
    assert {problem.code for problem in evaluation.problems} == {"no-objects", "several-classes"}


def test_misnumbered_labels_are_reported(tmp_path):
    images = [[(FOX, *BOX)]] * 100
    truth = write_tree(tmp_path, images)
    predictions = write_lines(tmp_path / "val.txt", [f"{KAGGLE_IDS[FOX]} 0 0 9 9"] * 100)
    assert [problem.code for problem in dtk.evaluate(truth, predictions).problems] == [
        "labels-misnumbered"
    ]
    evaluation = dtk.evaluate(truth, predictions, det_names=tmp_path / "LOC_synset_mapping.txt")
    assert evaluation.metrics["top1_loc_error"] == 0


def test_iou_and_max_dets_options_apply(tmp_path):
    truth = write_tree(tmp_path, [[(FOX, *BOX)]])
    predictions = [[(FOX, 0, 0, 9, 5), (CRANE, *BOX), (FOX, *BOX)]]  # The first has IoU 60/100.
    path = write_devkit_submission(tmp_path / "val.txt", predictions)
    assert dtk.evaluate(truth, path).metrics["top1_loc_error"] == 0
    strict_metrics = dtk.evaluate(truth, path, iou=0.7).metrics
    assert (strict_metrics["top1_loc_error"], strict_metrics["top5_loc_error"]) == (1, 0)
    assert dtk.evaluate(truth, path, iou=0.7, max_dets=2).metrics["top2_loc_error"] == 1
    with expect_error(dtk.UsageError, "bad-option", "imagenet-loc", "segm"):
        dtk.evaluate(truth, path, task="segm")
