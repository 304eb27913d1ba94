"""Each tool's fastest documented way to compute the metrics.

A job takes the tool's name and the workload's directory, does its imports and untimed set-up, and
returns the function to be timed. That function returns the metrics that all tools must agree on.
"""

from functools import partial
from importlib import import_module
from pathlib import Path

DENSE_MAX_DETS = [1, 100, 3000]


def import_coco_api(tool):
    """Return the tool's `COCO` and `COCOeval` classes."""
    if tool in ("pycocotools", "vernier"):  # vernier replaces only COCOeval.
        from pycocotools.coco import COCO

        evaluator_module = import_module("vernier" if tool == "vernier" else "pycocotools.cocoeval")
        return COCO, evaluator_module.COCOeval
    module = import_module("datasets_toolkit.compat" if tool == "dtk" else tool.replace("-", "_"))
    return module.COCO, module.COCOeval


def compute_stats(evaluator):
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return [float(value) for value in evaluator.stats]


def prepare_evaluation(tool, directory, task="bbox", is_preloaded=False, is_dense=False):
    """Return a job that computes COCO metrics. With `is_preloaded`, reading is not timed."""
    paths = str(directory / "truth.json"), str(directory / "results.json")
    steps_by_tool = {"dtk": _prepare_dtk, "vernier": _prepare_vernier}
    prepare_steps = steps_by_tool.get(tool, partial(_prepare_coco_api, tool))
    read_inputs, evaluate_inputs = prepare_steps(paths, task, is_preloaded, is_dense)

    def compute_metrics(inputs):
        metrics = evaluate_inputs(*inputs)
        # pycocotools' first metric is always for maxDets=100, so it is not comparable.
        return [*metrics[1:6], *metrics[-4:]] if is_dense else metrics

    if is_preloaded:
        return partial(compute_metrics, read_inputs())
    return lambda: compute_metrics(read_inputs())


def _prepare_dtk(paths, task, is_preloaded, is_dense):
    from datasets_toolkit import evaluate, load, load_detections

    def read_inputs():
        truth = load(paths[0])
        return truth, load_detections(paths[1], truth)

    def evaluate_inputs(truth, detections):
        result = evaluate(
            truth, detections, task=task, max_dets=DENSE_MAX_DETS[-1] if is_dense else None
        )
        return [-1 if value != value else value for value in result.metrics.values()]

    return read_inputs if is_preloaded else lambda: paths, evaluate_inputs


def _prepare_vernier(paths, task, is_preloaded, is_dense):
    from vernier import instance

    iou_type = {"bbox": instance.Bbox, "segm": instance.Segm, "keypoints": instance.Keypoints}[task]
    max_dets = tuple(DENSE_MAX_DETS) if is_dense else None
    evaluator = instance.Evaluator(iou=iou_type(), parity_mode="strict", max_dets=max_dets)

    def read_inputs():
        truth, detections = (Path(path).read_bytes() for path in paths)
        if not is_preloaded:
            return truth, detections
        import json

        import numpy as np

        rows = [
            [record["image_id"], *record["bbox"], record["score"], record["category_id"]]
            for record in json.loads(detections)
        ]
        return instance.CocoDataset.from_json(truth), np.array(rows)

    def evaluate_inputs(truth, detections):
        return list(evaluator.evaluate(truth, detections, num_threads=0).stats)

    return read_inputs, evaluate_inputs


def _prepare_coco_api(tool, paths, task, is_preloaded, is_dense):
    coco_type, evaluator_type = import_coco_api(tool)

    def read_inputs():
        truth = coco_type(paths[0])
        return truth, truth.loadRes(paths[1])

    def evaluate_inputs(truth, detections):
        evaluator = evaluator_type(truth, detections, task)
        if is_dense:
            evaluator.params.maxDets = DENSE_MAX_DETS
        return compute_stats(evaluator)

    return read_inputs, evaluate_inputs


def prepare_lvis_evaluation(tool, directory):
    """Return a job that computes LVIS' first nine metrics, which are the APs."""
    if tool == "dtk":
        run_job = prepare_evaluation(tool, directory)
        return lambda: run_job()[:9]
    paths = str(directory / "truth.json"), str(directory / "results.json")
    if tool == "vernier":
        return partial(_run_vernier_lvis, *paths)
    coco_type, evaluator_type = import_coco_api(tool)

    def run_job():
        truth = coco_type(paths[0])
        evaluator = evaluator_type(truth, truth.loadRes(paths[1]), "bbox", lvis_style=True)
        return compute_stats(evaluator)[:9]

    return run_job


def _run_vernier_lvis(truth_path, results_path):
    from vernier import instance

    truth = instance.CocoDataset.from_lvis_json(Path(truth_path).read_bytes())
    options = {"parity_mode": "strict", "max_dets_per_image": 300, "use_cats": True}
    grid = instance.evaluate_bbox_grid(
        truth, Path(results_path).read_bytes(), **options, num_threads=0
    )
    return list(grid.accumulate([300]).summarize_lvis(truth, [300]).stats)[:9]
