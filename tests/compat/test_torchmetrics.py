"""torchmetrics' real `MeanAveragePrecision`, with and without the patch."""

import pycocotools.coco
import pycocotools.cocoeval
import pytest

from datasets_toolkit import compat
from tests.compat.comparison import capture_fallbacks

torch = pytest.importorskip("torch")
detection = pytest.importorskip("torchmetrics.detection")


def build_record(corners, labels):
    masks = torch.zeros(len(corners), 150, 150, dtype=torch.bool)
    for mask, (left, top, right, bottom) in zip(masks, corners.long(), strict=True):
        mask[top:bottom, left + 2 : right] = True
    return {"boxes": corners, "labels": labels, "masks": masks}


def generate_batch():
    torch.manual_seed(0)
    predictions, targets = [], []
    for count in (3, 0, 7, 1, 12, 5):
        top_left = torch.rand(count, 2) * 30
        corners = torch.hstack([top_left, top_left + 8 + torch.rand(count, 1) * 110])
        labels = torch.randint(4, (count,))
        targets.append(
            build_record(corners, labels) | {"iscrowd": (torch.rand(count) < 0.1).long()}
        )
        predicted_corners = corners.repeat(2, 1) + torch.rand(2 * count, 4) * 6
        scores = torch.rand(2 * count).round(decimals=1)
        predictions.append(build_record(predicted_corners, labels.repeat(2)) | {"scores": scores})
    return predictions, targets


@pytest.mark.parametrize(
    "options",
    [
        {"iou_type": "bbox"},
        {"iou_type": "segm"},
        {"iou_type": ("bbox", "segm"), "class_metrics": False},
        {"average": "micro", "iou_thresholds": [0.3, 0.5], "max_detection_thresholds": [2, 5, 100]},
    ],
)
def test_patched_results_equal_unpatched_results(monkeypatch, options):
    def compute():
        metric = detection.MeanAveragePrecision(
            **{"class_metrics": True, "extended_summary": True} | options
        )
        metric.update(*generate_batch())
        return metric.compute(), metric._coco_backend.cocoeval

    expected, evaluator_type = compute()
    assert evaluator_type is not compat.COCOeval
    for module, name in ((pycocotools.coco, "COCO"), (pycocotools.cocoeval, "COCOeval")):
        monkeypatch.setattr(module, name, getattr(module, name))  # Undoes the patch afterwards.
    compat.init_as_pycocotools()
    with capture_fallbacks() as fallback_messages:
        actual, evaluator_type = compute()
    assert evaluator_type is compat.COCOeval and not fallback_messages
    assert max(value for key, value in expected.items() if key.endswith("map")) > 0.1
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
