"""An `Evaluator` follows a tensor's box format, and reports a likely mismatch."""

import io

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.support import build_dataset, count_codes, get_problem, replace_columns

IMAGE_COUNT, OBJECTS_PER_IMAGE = 40, 4
RANDOM = np.random.default_rng(0)
SIZES = RANDOM.integers(200, 1000, (IMAGE_COUNT, 1, 2))
TOP_LEFT = RANDOM.uniform(0.1, 0.7, (IMAGE_COUNT, OBJECTS_PER_IMAGE, 2)) * SIZES
EXTENT = RANDOM.uniform(0.1, 0.25, TOP_LEFT.shape) * SIZES
CORNERS = np.dstack([TOP_LEFT, TOP_LEFT + EXTENT])
MISMATCHED_BOXES = {
    "normalised": CORNERS / np.tile(SIZES, 2),
    "centres": np.dstack([TOP_LEFT + EXTENT / 2, EXTENT]),
    "width and height": np.dstack([TOP_LEFT, EXTENT]),
    "multiplied by 2": CORNERS / 2,
    "resized": CORNERS / np.tile(SIZES, 2) * 1280,
}


def stream_boxes(predicted_boxes, has_loaded_truth, batch_size=8):
    truth = None
    if has_loaded_truth:
        truth = build_dataset(
            np.dstack([TOP_LEFT, EXTENT]),
            [f"{image}.jpg" for image in range(IMAGE_COUNT)],
            image=np.arange(IMAGE_COUNT).repeat(OBJECTS_PER_IMAGE).tolist(),
            category=[0] * IMAGE_COUNT * OBJECTS_PER_IMAGE,
        )
        truth = replace_columns(truth, "images", width=SIZES[:, 0, 0], height=SIZES[:, 0, 1])
    evaluator = dtk.Evaluator(truth)
    targets = [
        {"image_id": f"{image}.jpg", "boxes": boxes, "labels": ["cat"] * OBJECTS_PER_IMAGE}
        for image, boxes in enumerate(CORNERS)
    ]
    predictions = [
        target | {"boxes": boxes, "scores": [0.9] * OBJECTS_PER_IMAGE}
        for target, boxes in zip(targets, predicted_boxes, strict=True)
    ]
    for start in range(0, IMAGE_COUNT, batch_size):
        batch = slice(start, start + batch_size)
        evaluator.update(predictions[batch], None if has_loaded_truth else targets[batch])
    return evaluator


@pytest.mark.parametrize("has_loaded_truth", [False, True])
@pytest.mark.parametrize("description", MISMATCHED_BOXES)
def test_mismatch_is_named_until_reset(description, has_loaded_truth):
    evaluator = stream_boxes(MISMATCHED_BOXES[description], has_loaded_truth)
    assert description in get_problem(evaluator.compute().problems, "likely-mismatch").message
    evaluator.reset()
    assert "likely-mismatch" not in count_codes(evaluator.compute().problems)


@pytest.mark.parametrize("has_loaded_truth", [False, True])
@pytest.mark.parametrize("shift", [0, 0.3, 0.6, 3])
def test_accurate_and_weak_models_have_no_mismatch(shift, has_loaded_truth):
    offsets = np.random.default_rng(1).normal(0, shift, EXTENT.shape) * EXTENT
    evaluator = stream_boxes(CORNERS + np.tile(offsets, 2), has_loaded_truth, IMAGE_COUNT)
    assert "likely-mismatch" not in count_codes(evaluator.compute().problems)


def test_each_tensor_is_read_in_its_own_format():
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    values_by_format = {
        "XYXY": [10, 20, 40, 60],
        "XYWH": [10, 20, 30, 40],
        "CXCYWH": [25, 40, 30, 40],
    }
    targets = [
        {"boxes": tv_tensors.BoundingBoxes([box], format=name, canvas_size=(99, 99)), "labels": [1]}
        for name, box in values_by_format.items()
    ]
    predictions = [{"boxes": [[10, 20, 40, 60]], "labels": [1], "scores": [0.9]}] * 2
    evaluator = dtk.Evaluator()
    evaluator.update([*predictions, targets[1] | {"scores": [0.9]}], targets)
    assert evaluator.compute().metrics["AP"] == pytest.approx(1)


def test_metrics_load_from_a_torch_checkpoint():
    torch = pytest.importorskip("torch")
    metrics = stream_boxes(CORNERS, has_loaded_truth=False).compute().metrics
    torch.save({"metrics": metrics}, buffer := io.BytesIO())
    assert torch.load(io.BytesIO(buffer.getvalue()))["metrics"]["AP"] == metrics["AP"]
