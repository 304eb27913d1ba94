"""Needs torch, and skips without it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.box_cases import generate_box_case, run_pycocotools
from tests.evaluation.streaming.cases import evaluate_batch, split_by_image

torch = pytest.importorskip("torch")

SEED_WITH_FIVE_IMAGES = next(
    seed for seed in range(99) if len(generate_box_case(seed)[0]["images"]) == 5
)


def convert_to_tensors(record):
    return {key: torch.as_tensor(value) for key, value in record.items()}


def get_metric_values(result):
    return np.nan_to_num(list(result.metrics.values()), nan=-1).tolist()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_float_tensors_with_requires_grad_are_accepted(dtype):
    boxes = torch.tensor([[0, 0, 16, 16], [32, 32, 64, 64]], dtype=dtype, requires_grad=True)
    target = {"boxes": boxes, "labels": torch.tensor([1, 1]), "image_id": torch.tensor([3])}
    prediction = {"boxes": boxes[:1], "labels": torch.tensor([1]), "scores": boxes[1, :1] / 64}
    assert evaluate_batch([prediction], [target], protocol="voc2012").metrics["AP"] == 0.5


def test_untrained_mask_rcnn_matches_torchmetrics():
    detection = pytest.importorskip("torchvision.models.detection")
    reference_type = pytest.importorskip("torchmetrics.detection").MeanAveragePrecision
    torch.manual_seed(0)
    model = detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=3, min_size=64, box_detections_per_img=8
    ).eval()
    with torch.no_grad():
        predictions = model(list(torch.rand(2, 3, 64, 64)))
    binarised_predictions = [
        prediction | {"masks": prediction["masks"][:, 0] > 0.5} for prediction in predictions
    ]
    targets = [
        {key: value[1::2] for key, value in prediction.items()}
        for prediction in binarised_predictions
    ]
    for task in ("bbox", "segm"):
        expected = reference_type(iou_type=task)(binarised_predictions, targets)["map"].item()
        assert 0 < expected < 1
        assert evaluate_batch(predictions, targets, task=task).metrics["AP"] == pytest.approx(
            expected
        )


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_gloo_ranks_match_pycocotools(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "tests.evaluation.streaming.test_torch",
                str(rank),
                tmp_path / "store",
            ],
            cwd=Path(__file__).parents[3],
            env=environment,
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=120)[0].splitlines()[-1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    expected = run_pycocotools(*generate_box_case(SEED_WITH_FIVE_IMAGES)).stats
    for actual, codes in map(json.loads, outputs):
        assert actual == pytest.approx(expected, abs=1e-12)
        assert "repeated-image" in codes  # The sampler pads five images to six.


def run_rank(rank, store_path):
    import torch.distributed as dist

    dist.init_process_group("gloo", init_method=f"file://{store_path}", rank=rank, world_size=2)
    pairs = split_by_image(*generate_box_case(SEED_WITH_FIVE_IMAGES))
    evaluator = dtk.Evaluator(boxes="xywh")
    for index in torch.utils.data.DistributedSampler(pairs):
        evaluator.update(*([convert_to_tensors(record)] for record in pairs[index]))
    states = [None] * dist.get_world_size()
    dist.all_gather_object(states, evaluator.state)
    result = evaluator.merge(states).compute()
    dist.destroy_process_group()
    json.dump(
        [get_metric_values(result), [problem.code for problem in result.problems]], sys.stdout
    )


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
