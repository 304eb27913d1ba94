import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.streaming.cases import BOX, count_evaluation_codes, evaluate_batch
from tests.support import EXAMPLE, expect_error

TARGET = {"boxes": [BOX], "labels": [1]}
TRUE_POSITIVE = TARGET | {"scores": [0.9]}
FALSE_POSITIVE = TRUE_POSITIVE | {"boxes": [[50, 50, 60, 60]]}
EMPTY_PREDICTION = {"boxes": [], "labels": [], "scores": []}


def compute_ap(predictions, targets, **options):
    return evaluate_batch(predictions, targets, **{"protocol": "voc2012"} | options).metrics["AP"]


@pytest.mark.parametrize(
    ("box_format", "full_box", "half_box"),
    [
        ("xyxy", [10, 10, 30, 30], [10, 10, 20, 30]),
        ("xywh", [10, 10, 20, 20], [10, 10, 10, 20]),
        ("cxcywh", [20, 20, 20, 20], [15, 20, 10, 20]),
    ],
)
def test_half_box_has_iou_of_one_half_in_every_box_format(box_format, full_box, half_box):
    pair = [TRUE_POSITIVE | {"boxes": [half_box]}], [TARGET | {"boxes": [full_box]}]
    assert compute_ap(*pair, boxes=box_format, iou=0.5) == 1
    assert compute_ap(*pair, boxes=box_format, iou=0.501) == 0


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.int32])
def test_any_numeric_dtype_is_accepted_with_empty_images(dtype):
    true_positive = {
        "boxes": np.array([BOX], dtype),
        "labels": np.ones(1, dtype),
        "scores": np.ones(1),
    }
    empty_record = {key: np.zeros(0) for key in true_positive}
    assert (
        compute_ap(
            [empty_record, true_positive, EMPTY_PREDICTION], [empty_record, true_positive, TARGET]
        )
        == 0.5
    )


def test_inputs_are_neither_modified_nor_retained():
    box = np.array([[5.0, 5, 15, 15]])
    evaluator = dtk.Evaluator(protocol="voc2012")
    evaluator.update([TRUE_POSITIVE | {"boxes": box}], [TARGET | {"boxes": box.copy()}])
    assert box.tolist() == [[5, 5, 15, 15]]
    box[:] = 99
    assert evaluator.compute().metrics["AP"] == 1


def test_score_ties_use_image_id_or_insertion_order():
    # With two objects, an FP before the only TP gives 1/2 * 1/2, and after it 1/2 * 1.
    assert compute_ap([FALSE_POSITIVE, TRUE_POSITIVE], [TARGET] * 2) == 0.25
    assert compute_ap([TRUE_POSITIVE, FALSE_POSITIVE], [TARGET] * 2) == 0.5
    for lower_id, higher_id in ((9, 10), ("a", "b"), (np.int64(9), np.array([10]))):
        assert (
            compute_ap(
                [FALSE_POSITIVE | {"image_id": higher_id}, TRUE_POSITIVE | {"image_id": lower_id}],
                [TARGET] * 2,
            )
            == 0.5
        )


def test_repeated_image_counts_once_and_warns_if_different():
    targets = [TARGET | {"image_id": image_id} for image_id in (1, 2, 1)]
    result = evaluate_batch(
        [TRUE_POSITIVE, EMPTY_PREDICTION, TRUE_POSITIVE], targets, protocol="voc2012"
    )
    assert result.metrics["AP"] == 0.5
    assert [(problem.severity, problem.code) for problem in result.problems] == [
        ("info", "repeated-image")
    ]
    [warning] = evaluate_batch(
        [TRUE_POSITIVE, EMPTY_PREDICTION, EMPTY_PREDICTION], targets
    ).problems
    assert (warning.severity, warning.code) == ("warning", "repeated-image")
    assert re.findall(r"\d+", str(warning.places[0])) == ["1"]


def test_workers_agree_after_merging_all_states_without_image_ids():
    workers = [dtk.Evaluator(protocol="voc2012") for _ in range(3)]
    workers[0].update([FALSE_POSITIVE], [TARGET])
    workers[2].update([TRUE_POSITIVE], [TARGET])
    states = pickle.loads(pickle.dumps([worker.state for worker in workers]))
    assert [worker.merge(states).merge(states).compute().metrics["AP"] for worker in workers] == [
        0.25
    ] * 3


@pytest.mark.parametrize("options", [{"iou": 0.6}, {"task": "segm"}, {"names": ["cat"]}])
def test_evaluators_with_different_settings_do_not_merge(options):
    with expect_error(dtk.UsageError, "bad-merge"):
        dtk.Evaluator().merge(dtk.Evaluator(**options))


def test_reset_evaluator_has_no_metrics():
    evaluator = dtk.Evaluator()
    evaluator.update([TRUE_POSITIVE], [TARGET])
    assert evaluator.compute().flat("val/", per_class=True)["val/AP/1"] == pytest.approx(1)
    evaluator.reset()
    result = evaluator.compute()
    assert result.flat() == {}
    assert count_evaluation_codes(result) == {"no-objects": 1, "no-detections": 1}


def test_state_size_is_small_and_independent_of_mask_size():
    rng = np.random.default_rng(0)
    sizes = []
    for dimension in (8, 64):
        evaluator = dtk.Evaluator(task="segm")
        masks = np.ones((100, dimension, dimension), bool)
        masks[:, ::2] = False
        prediction = {"masks": masks, "labels": [1] * 100, "scores": [0.5] * 100}
        evaluator.update([prediction], [{"masks": masks[:1], "labels": [1]}])
        sizes.append(len(pickle.dumps(evaluator)))
    assert sizes[0] == sizes[1]
    evaluator = dtk.Evaluator()
    for _ in range(200):
        corner = rng.uniform(0, 500, (100, 2))
        prediction = {
            "boxes": np.hstack([corner, corner + 30]),
            "labels": rng.integers(80, size=100),
        }
        target = {key: value[:7] for key, value in prediction.items()}
        evaluator.update([prediction | {"scores": rng.random(100, np.float32)}], [target])
    assert len(pickle.dumps(evaluator)) < 10 * 200 * 100


@pytest.mark.parametrize(
    ("overrides", "code", "values"),
    [
        ({"scores": [0.9, 0.8]}, "malformed", ["scores", "(1,)", "(2,)"]),
        ({"scores": [float("nan")]}, "malformed", ["scores", "row 0"]),
        ({"scores": ["high"]}, "malformed", ["scores", "'high'"]),
        ({"scores": None}, "malformed", ["scores", "None"]),
        ({"boxes": [[0, 0, 10]]}, "malformed", ["boxes", "(1, 4)", "(1, 3)"]),
        ({"boxes": [[0, 0, 10, float("inf")]]}, "malformed", ["boxes", "row 0"]),
        ({"labels": [1.5]}, "malformed", ["labels", "1.5"]),
        ({"labels": 1}, "malformed", ["labels", "(N,)"]),
        ({"image_id": 8}, "malformed", ["image_id", 8]),
    ],
)
def test_invalid_batch_is_located_and_leaves_state_unchanged(overrides, code, values):
    evaluator = dtk.Evaluator(protocol="voc2012")
    evaluator.update([TRUE_POSITIVE], [TARGET])
    targets = [TARGET | {"labels": [5]}, TARGET | {"image_id": 7}]
    with expect_error(dtk.DataError, code, 7, *values):
        evaluator.update([FALSE_POSITIVE, TRUE_POSITIVE | overrides], targets)
    result = evaluator.compute()
    assert (result.metrics["AP"], result.classes.name.tolist()) == (1, ["1"])


@pytest.mark.parametrize(
    ("predictions", "code", "values"),
    [
        (TRUE_POSITIVE, "malformed", ["prediction", "dict"]),
        ([[BOX]], "malformed", ["prediction", "list"]),
        ([TRUE_POSITIVE, TRUE_POSITIVE], "malformed", [2, 1]),
        ([TARGET], "missing-field", ["scores"]),
    ],
)
def test_malformed_batch_is_rejected(predictions, code, values):
    with expect_error(dtk.DataError, code, *values):
        evaluate_batch(predictions, [TARGET])


@pytest.mark.parametrize(
    "options",
    [{"protocol": "imagenet-loc"}, {"boxes": "yxyx"}, {"normalised": True}, {"labels": "names"}],
)
def test_invalid_options_raise_usage_error(options):
    with pytest.raises(dtk.UsageError):
        dtk.Evaluator(**options)


def test_masks_accept_bitmaps_probabilities_and_rle():
    bitmap = np.array([[0, 1], [1, 1]])
    target = {"masks": [bitmap], "labels": [1]}
    encodings = bitmap * 255, (bitmap * 0.2 + 0.4)[None], {"size": [2, 2], "counts": [1, 3]}
    for mask in (*encodings, {"size": [2, 2], "counts": b"13"}):
        prediction = {"masks": [mask], "labels": [1], "scores": [1]}
        assert compute_ap([prediction], [target], task="segm", iou=1) == 1
    for mask, code, values in (
        (np.ones((3, 2), bool), "mask-size", ["[3, 2]", "[2, 2]"]),
        (bitmap * 7.0, "malformed", ["float"]),
        ([[0, 0, 5, 0, 5, 5]], "malformed", ["polygon"]),
    ):
        with expect_error(dtk.DataError, code, "masks", *values):
            compute_ap([prediction | {"masks": [mask]}], [target], task="segm")


def test_keypoint_count_must_match_sigmas():
    points = [[[1, 1, 2], [9, 9, 2]]]
    pair = (
        [TRUE_POSITIVE | {"keypoints": np.array(points)[..., :2]}],
        [TARGET | {"keypoints": points}],
    )
    assert compute_ap(*pair, task="keypoints", sigmas=[0.1, 0.1]) == 1
    with expect_error(dtk.DataError, "malformed", "sigmas", 2, 17):
        compute_ap(*pair, task="keypoints")


class TestWithLoadedTruth:
    @staticmethod
    def build_perfect_predictions(truth, get_label):
        objects = truth.objects
        return [
            {
                "image_id": name,
                "boxes": objects.box[objects.image == row],
                "labels": [
                    get_label(class_index) for class_index in objects.category[objects.image == row]
                ],
                "scores": np.ones(np.count_nonzero(objects.image == row)),
            }
            for row, name in enumerate(truth.images.names)
        ]

    def test_labels_can_be_ids_indices_names_or_model_class_list(self):
        truth = dtk.load(EXAMPLE / "instances.json")
        names = truth.categories.name.tolist()
        for get_label, options in (
            (truth.categories.id.item, {}),
            (int, {"labels": "indices"}),
            (names.__getitem__, {}),
            (lambda row: len(names) - row, {"names": ["background", *names[::-1]]}),
        ):
            assert (
                compute_ap(
                    self.build_perfect_predictions(truth, get_label),
                    None,
                    truth=truth,
                    boxes="xywh",
                    **options,
                )
                == 1
            )

    def test_unknown_numeric_label_and_image_id_are_rejected(self):
        truth = dtk.load(EXAMPLE / "VOC2007", split="test")
        with expect_error(dtk.DataError, "unknown-category", "names"):
            compute_ap(self.build_perfect_predictions(truth, lambda row: 99), None, truth=truth)
        with expect_error(dtk.DataError, "unknown-image", "image_id"):
            compute_ap([EMPTY_PREDICTION | {"image_id": 0}], None, truth=truth)

    def test_normalised_boxes_are_scaled_to_image_size(self):
        truth = dtk.load(EXAMPLE / "instances.json")
        predictions = self.build_perfect_predictions(truth, truth.categories.id.item)
        sizes = np.column_stack([truth.images.width, truth.images.height] * 2)
        for prediction, size in zip(predictions, sizes, strict=True):
            prediction["boxes"] = prediction["boxes"] / size
        assert compute_ap(predictions, None, truth=truth, boxes="xywh", normalised=True, iou=1) == 1

    def test_objects_of_unseen_images_are_false_negatives(self):
        result = dtk.Evaluator(EXAMPLE / "instances.json").compute()
        assert result.metrics["AP"] == 0
        assert count_evaluation_codes(result)["image-not-seen"] == len(
            dtk.load(EXAMPLE / "instances.json").images
        )

    def test_exactly_one_of_truth_and_targets_is_required(self):
        for truth, targets in ((None, None), (EXAMPLE / "instances.json", [TARGET])):
            with expect_error(dtk.UsageError, "bad-option", "truth", "targets"):
                evaluate_batch([TRUE_POSITIVE], targets, truth=truth)


def test_no_framework_is_imported():
    script = (
        "import sys, datasets_toolkit as dtk; dtk.Evaluator().compute();"
        "sys.exit(bool({'torch', 'PIL', 'pycocotools'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_split_option_selects_images_of_truth_path(tmp_path):
    truth = shutil.copytree(EXAMPLE / "VOC2007", tmp_path / "VOC2007")
    first, second, *_ = (truth / "ImageSets/Main/test.txt").read_text().split()
    (truth / "ImageSets/Main/val.txt").write_text(f"{first}\n{second}\n")
    problems = dtk.Evaluator(truth, split="val").compute().problems
    assert [problem.count for problem in problems if problem.code == "image-not-seen"] == [2]
