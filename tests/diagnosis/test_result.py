"""A case small enough to diagnose manually, and invariants on generated cases."""

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import generate_box_case, write_inputs

CAT, DOG = 1, 2
OBJECTS = [(1, CAT, 0), (1, DOG, 100), (2, CAT, 0), (2, CAT, 100), (3, DOG, 0)]
# Image, class, x and score; every box is 20 by 20. Image 4 is empty, and so is 5.
DETECTIONS = [
    (1, CAT, 0, 0.95),  # TP
    (4, DOG, 0, 0.92),  # background
    (1, CAT, 100, 0.85),  # classification: it overlaps the dog
    (2, CAT, 0, 0.75),  # TP
    (2, CAT, 110, 0.45),  # localisation: IoU 1/3
    (1, CAT, 1, 0.35),  # duplicate
    (2, DOG, 10, 0.15),  # both
]


@pytest.fixture
def paths(tmp_path):
    def build_record(image, category, x):
        return {"image_id": image, "category_id": category, "bbox": [x, 0, 20, 20]}

    truth = {
        "images": [
            {"id": record_id, "file_name": f"{record_id}.jpg", "width": 200, "height": 50}
            for record_id in range(1, 6)
        ],
        "categories": [{"id": CAT, "name": "cat"}, {"id": DOG, "name": "dog"}],
        "annotations": [
            build_record(*row) | {"id": record_id} for record_id, row in enumerate(OBJECTS, 1)
        ],
    }
    return write_inputs(
        tmp_path, truth, [build_record(*row[:3]) | {"score": row[3]} for row in DETECTIONS]
    )


def test_counts_at_confidence_threshold(paths):
    result = dtk.diagnose(*paths, score=0.45)
    assert np.array(result.by_class).T.tolist() == [[2, 2, 1], [0, 1, 2]]
    cat = result.get_class_records()[0]
    assert [cat[key] for key in ("precision", "recall", "F1")] == [2 / 4, 2 / 3, 4 / 7]
    assert (cat["best_score"], cat["best_F1"]) == (0.75, 4 / 6)
    assert (result.best_score, result.best_f1) == (0.75, 4 / 9)
    assert np.array(result.image_level).T.tolist() == [[2, 0, 0, 3], [0, 1, 2, 2]]
    assert (result.any_class.sensitivity, result.any_class.specificity) == (2 / 3, 1 / 2)
    assert result.confusion.dense().tolist() == [[2, 0, 1], [1, 0, 1], [1, 1, 0]]
    assert [record["image"] for record in result.get_worst_image_records()] == [
        f"{index}.jpg" for index in (1, 2, 3, 4)
    ]


def test_error_type_counts_and_costs(paths):
    errors = dtk.diagnose(*paths, protocol="voc2012").errors
    assert errors.counts.tolist() == [1, 1, 1, 1, 1, 1]
    cat_ap = (1 + 2 / 3) / 3
    assert errors.ap == pytest.approx(cat_ap / 2)
    # Classification fixed: cats rank TP, TP and dogs FP, TP. Localisation: cats TP, FP, TP, TP.
    fixed_ap = [(2 / 3 + 1 / 4) / 2, (1 + 3 / 4 + 3 / 4) / 3 / 2]
    assert errors.cost[:2] + errors.ap == pytest.approx(fixed_ap)


def test_calibration_and_label_errors(paths):
    result = dtk.diagnose(*paths)
    gaps = [abs(0.95 + 0.92 - 1), 0.85, 1 - 0.75, 0.45, 0.35, 0.15]
    assert dtk.diagnose(*paths, score=0).calibration.ece == pytest.approx(sum(gaps) / 7)
    assert result.score == 0.75
    assert result.calibration.ece == pytest.approx(sum(gaps[:3]) / 4)
    actual = [
        (record["image"], record["found"], record["labelled"])
        for record in result.get_label_error_records()
    ]
    assert actual == [("4.jpg", "dog", None), ("1.jpg", "cat", "dog")]


@pytest.mark.parametrize("protocol", ["coco", "voc2007", "imagenet", "lvis", "openimages"])
@pytest.mark.parametrize("seed", range(8))
def test_diagnosis_counts_agree_with_evaluation(tmp_path, protocol, seed):
    evaluation = dtk.evaluate(
        *write_inputs(tmp_path, *generate_box_case(seed, difficult=True)), protocol=protocol
    )
    result = dtk.diagnose(evaluation, score=-2)
    tp, fp, fn = result.by_class
    assert tp.tolist() == [category["TP"] for category in evaluation.categories]
    assert fp.tolist() == [category["FP"] for category in evaluation.categories]
    assert (tp + fn).tolist() == evaluation.by_class["objects"].tolist()
    assert result.by_image.compute_total() == result.by_class.compute_total()
    matrix = result.confusion.dense()
    assert matrix.sum(axis=1)[:-1].tolist() == (tp + fn).tolist()
    assert matrix.sum(axis=0)[:-1].tolist() == (tp + fp).tolist()
    assert result.errors.counts[:-1].sum() == fp.sum()
    assert result.errors.ap == pytest.approx(evaluation.ap(0.5), nan_ok=True)
    if tp.any():
        unique_scores = {*result.detections.score.tolist()}
        sampled_scores = [result.best_score, *sorted(unique_scores)[:: len(unique_scores) // 5 + 1]]
        f1 = [
            dtk.diagnose(evaluation, score=score).by_class.compute_total().f1
            for score in sampled_scores
        ]
        assert f1[0] == max(f1) == pytest.approx(result.best_f1)
