"""Runs pycocotools on the same data, whatever format it came in, and compares the metrics."""

import io
import math
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from datasets_toolkit.evaluation import pipeline, protocols
from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.inputs import (
    count_labelled_keypoints,
    rank_images,
)
from datasets_toolkit.evaluation.mask_overlap import infer_image_sizes
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.result import CrossCheck, Evaluation
from datasets_toolkit.evaluation.summary import list_metrics
from datasets_toolkit.schema import Dataset, Detections, Objects, Problem, group_problems
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.catalogue import cross_check as catalogue
from datasets_toolkit.schema.flatten import convert_columns_to_records
from datasets_toolkit.schema.geometries import GEOMETRIES, KEYPOINTS, MASKS, Geometry

TOLERANCE = 1e-9
_AREA_ABOVE_ALL_RANGES = 1e11


class _Case(NamedTuple):
    """What pycocotools evaluates. Every image has a size, and every object an area."""

    truth: Dataset
    detections: Detections
    protocol: Protocol
    geometry: Geometry


def run_cross_check(
    result: Evaluation,
    truth: Dataset,
    detections: Detections,
    blacklist: ImageCategoryPairs | None,
    rule_overrides: Mapping[str, Any],
) -> Evaluation:
    """Evaluate with pycocotools too, under the coco protocol.

    Args:
        result: The evaluation of `detections` against `truth`.
        truth: The ground truth.
        detections: The detections.
        blacklist: The pairs that `result` excluded. pycocotools cannot exclude any.
        rule_overrides: The user's `iou`, `max_dets` and `sigmas`.

    Returns:
        `result` with `cross_check` set. Its problems gain an error if a metric differs by more than
        `TOLERANCE`, and a notice for each quirk of pycocotools that the user's files would trigger.
    """
    problems = []
    coco_result = result
    protocol = protocols.resolve_protocol("coco", result.task, **rule_overrides)
    # The pipeline fills in default sigmas, which is no difference between the protocols.
    if replace(result.rules, sigmas=protocol.sigmas) != protocol or blacklist is not None:
        coco_result = pipeline.run_pipeline(truth, detections, protocol, result.task)
        problems.append(catalogue.OTHER_PROTOCOL.report())
    assert coco_result.inputs is not None
    truth = _with_sizes_and_areas(coco_result.inputs.truth, detections)
    case = _Case(truth, detections, coco_result.rules, GEOMETRIES[result.task])
    reference_metrics = _run_pycocotools(case, list(range(1, len(truth.objects) + 1)))
    max_difference = max(
        _compute_difference(value, reference_metrics[name])
        for name, value in coco_result.metrics.items()
    )
    if max_difference > TOLERANCE:
        problems.append(catalogue.METRICS_DIFFER.report(difference=max_difference))
    return replace(
        result,
        cross_check=CrossCheck(coco_result.metrics, reference_metrics, max_difference),
        problems=group_problems((*result.problems, *problems, *_report_quirks(case))),
    )


def _with_sizes_and_areas(truth: Dataset, detections: Detections) -> Dataset:
    """pycocotools needs a size to rasterise polygons. An unknown size is set to fit them all."""
    masks = [table.mask for table in (truth.objects, detections) if table.mask is not None]
    max_coordinate = max((mask.polygons.items.items.max(initial=0) for mask in masks), default=0)
    height, width = (
        np.where(dimension > 0, dimension, int(max_coordinate) + 2)
        for dimension in infer_image_sizes(truth, detections)
    )
    images = truth.images.with_columns(height=height, width=width)
    objects = truth.objects.with_columns(area=compute_object_areas(truth))
    return replace(truth, images=images, objects=objects)


def _compute_difference(first: float, second: float) -> float:
    """Two undefined metrics differ by 0, and an undefined and a defined one by 1."""
    if math.isnan(first) or math.isnan(second):
        return float(math.isnan(first) != math.isnan(second))
    return abs(first - second)


def _report_quirks(case: _Case) -> list[Problem]:
    """Report where pycocotools would give another result on the user's unmodified files."""
    problems = []
    ids = [] if case.truth.objects.id is None else case.truth.objects.id.tolist()
    if all(isinstance(value, int) for value in ids) and (0 in ids or len(set(ids)) < len(ids)):
        ap = _run_pycocotools(case, ids)["AP"]
        problems.append(catalogue.ANNOTATION_IDS_REPLACED.report(ap=ap))
    if case.geometry is not KEYPOINTS and case.protocol.caps != protocols.COCO.caps:
        max_detections = case.protocol.caps[-1]
        problems.append(catalogue.NON_DEFAULT_MAX_DETECTIONS.report(max_detections=max_detections))
    if not len(case.detections):
        problems.append(catalogue.EMPTY_RESULTS.report())
    return problems


def _run_pycocotools(case: _Case, annotation_ids: list[int]) -> dict[str, float]:
    coco_class, evaluator_class = map(_get_unpatched_class, (COCO, COCOeval))
    protocol, task = case.protocol, case.geometry.task
    with redirect_stdout(io.StringIO()):
        truth = coco_class()
        truth.dataset = _build_truth_document(case, annotation_ids)
        truth.createIndex()
        results = truth.loadRes(_build_results(case)) if len(case.detections) else coco_class()
        evaluator = evaluator_class(truth, results, task)
        evaluator.params.iouThrs = np.array(protocol.iou_thresholds)
        evaluator.params.maxDets = list(protocol.caps)
        evaluator.params.areaRng = [[bounds.low, bounds.high] for bounds in protocol.area_ranges]
        if protocol.sigmas is not None:
            evaluator.params.kpt_oks_sigmas = np.array(protocol.sigmas)
        evaluator.evaluate()
        evaluator.accumulate()
        metrics = list_metrics(protocol)
        if protocol == protocols.resolve_protocol("coco", task):
            evaluator.summarize()
            values = evaluator.stats.tolist()
        else:
            values = []
            for _, is_recall, threshold_index, area_index, max_detections_index in metrics:
                array = evaluator.eval["recall" if is_recall else "precision"]
                array = array[..., area_index, max_detections_index]
                array = array if threshold_index is None else array[threshold_index]
                values.append(float(array[array > -1].mean()) if (array > -1).any() else -1)
    return {
        metric.name: math.nan if value == -1 else value
        for metric, value in zip(metrics, values, strict=True)
    }


def _get_unpatched_class(cls: type) -> Any:
    """After `init_as_pycocotools`, pycocotools' names refer to the subclasses in `compat`."""
    return next(base for base in cls.__mro__ if base.__module__.startswith("pycocotools"))


def _build_truth_document(case: _Case, annotation_ids: list[int]) -> dict[str, Any]:
    images, objects = case.truth.images, case.truth.objects
    image_columns: dict[str, Any] = {
        "id": rank_images(images),
        "width": images.width,
        "height": images.height,
    }
    # pycocotools has no difficult flag, but it ignores an object outside the area range likewise.
    area = compute_object_areas(case.truth)
    columns = {
        "id": annotation_ids,
        "area": np.where(objects.flag("difficult"), _AREA_ABOVE_ALL_RANGES, area).tolist(),
        "iscrowd": objects.is_region.astype(int).tolist(),
        "num_keypoints": count_labelled_keypoints(objects).tolist(),
        "bbox": objects.box.tolist(),
    }
    return {
        "info": {},
        "images": convert_columns_to_records(
            {key: column.tolist() for key, column in image_columns.items()}
        ),
        "categories": [{"id": index} for index in range(len(case.truth.categories))],
        "annotations": _build_annotations(case, objects, columns),
    }


def _build_results(case: _Case) -> list[dict[str, Any]]:
    detections = case.detections
    columns = {"score": detections.score.tolist()}
    if detections.has_explicit_boxes or (case.geometry.is_box and detections.area is None):
        columns["bbox"] = detections.box.tolist()
    return _build_annotations(case, detections, columns)


def _build_annotations(
    case: _Case, objects: Objects, columns: dict[str, list[Any]]
) -> list[dict[str, Any]]:
    """Add the ids to `columns`, and the geometry that is evaluated or that gives the boxes."""
    columns["image_id"] = rank_images(case.truth.images)[objects.image].tolist()
    columns["category_id"] = objects.category.tolist()
    lacks_boxes, rows = "bbox" not in columns, range(len(objects))
    if objects.keypoints is not None and (case.geometry is KEYPOINTS or lacks_boxes):
        unlabelled = [0.0] * int(objects.keypoints.lengths.max(initial=0))
        columns["keypoints"] = [objects.keypoints[row].tolist() or [*unlabelled] for row in rows]
    if MASKS.is_present(objects) and (case.geometry is MASKS or lacks_boxes):
        columns["segmentation"] = [_encode_mask(case.truth, objects, row) for row in rows]
    return convert_columns_to_records(columns)


def _encode_mask(truth: Dataset, objects: Objects, row: int) -> Any:
    """Return compressed RLE, rasterised by pycocotools: the only form that its results accept."""
    assert objects.mask is not None
    segmentation: Any = objects.mask.get_segmentation(row)
    image_row = objects.image[row]
    height, width = int(truth.images.height[image_row]), int(truth.images.width[image_row])
    if isinstance(segmentation, dict):
        if isinstance(segmentation["counts"], str):
            return segmentation
        return coco_mask.frPyObjects(cast(Any, segmentation), height, width)
    rings = [ring for ring in segmentation or () if len(ring) >= 6] or [[0.0] * 6]
    return coco_mask.merge(coco_mask.frPyObjects(rings, height, width))
