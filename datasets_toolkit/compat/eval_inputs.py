"""Converts two `COCO` objects and `Params` to the inputs of the compiled pipeline."""

from dataclasses import replace
from operator import index as as_integer
from typing import Any

import numpy as np

from datasets_toolkit.compat.coco import get_deferred_source, get_file_columns
from datasets_toolkit.compat.overrides import has_override
from datasets_toolkit.compat.records import convert_annotation_dicts, find_indices
from datasets_toolkit.evaluation import protocols
from datasets_toolkit.evaluation.inputs import EvalInputs, align_inputs
from datasets_toolkit.evaluation.protocols import AreaRange, Protocol
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.schema import Categories, Dataset, Detections, Images, Objects
from datasets_toolkit.schema.geometries import GEOMETRIES, Task

FALLBACK_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
"""Raised for input on which the pipeline would differ from pycocotools, which then runs instead."""


def build_eval_inputs(coco_gt: Any, coco_dt: Any, params: Any) -> EvalInputs:
    """Select and align the annotations that `params` covers.

    Args:
        coco_gt: The ground truth, as this package's `COCO` or as pycocotools'.
        coco_dt: The detections, as either class.
        params: pycocotools' `Params`.

    Returns:
        Inputs whose image and class indices refer to `params.imgIds` and `params.catIds`.

    Raises:
        ValueError: Or another of `FALLBACK_ERRORS`, if the pipeline does not support the input.
    """
    task, protocol = params.iouType, _build_protocol(params)
    image_ids, category_ids = (np.asarray(ids).tolist() for ids in (params.imgIds, params.catIds))
    if not image_ids or not category_ids or len(set(category_ids)) < len(category_ids):
        raise ValueError("imgIds or catIds is empty, or catIds has a duplicate")
    if task == "keypoints" and not params.useCats:
        raise ValueError("iouType is 'keypoints' and useCats is 0")
    flag_keys = {"crowd": "iscrowd"}
    if getattr(coco_gt, "ignores_difficult", False):
        flag_keys["difficult"] = "difficult"
    objects = _select_objects(coco_gt, task, image_ids, category_ids, flag_keys)
    detections = _select_objects(coco_dt, task, image_ids, category_ids, {})
    if detections.score is None or not np.isfinite(detections.score.sum()):
        raise ValueError("a score is missing or not finite")
    # pycocotools' `computeIoU` reads both boxes, and its `computeOks` only the ground truth's.
    tables_with_boxes = {"bbox": (objects, detections), "keypoints": (objects,)}.get(task, ())
    if not all(np.isfinite(table.box.sum()) for table in tables_with_boxes):
        raise ValueError("a bbox is missing or not finite")
    if not params.useCats:
        objects, detections = _merge_classes(objects), _merge_classes(detections)

    sizes = np.zeros((len(image_ids), 2), np.int64)
    if objects.mask is not None or "mask" in GEOMETRIES[task].columns:
        sizes = _get_image_sizes(coco_gt, image_ids)
    images = Images(
        file_name=np.full(len(image_ids), "", object), height=sizes[:, 0], width=sizes[:, 1]
    )
    categories = Categories(name=np.full(len(category_ids) if params.useCats else 1, "", object))
    return align_inputs(
        Dataset(images=images, categories=categories, objects=objects),
        Detections(
            **detections.get_columns(),
            images=images,
            categories=categories,
            has_explicit_boxes=detections.area is None,
        ),
        protocol,
        task,
    )


def convert_max_detections(params: Any) -> tuple[int, ...]:
    """Convert the ascending `params.maxDets` to a value for `Protocol.caps`.

    Raises:
        ValueError: If the first value is less than 1.
    """
    max_detections = tuple(
        min(as_integer(value), protocols.UNLIMITED_DETECTIONS) for value in params.maxDets
    )
    if max_detections[0] < 1:
        raise ValueError(f"maxDets must have values >= 1, got {params.maxDets}")
    return max_detections


def _build_protocol(params: Any) -> Protocol:
    return replace(
        protocols.COCO,
        iou_thresholds=tuple(map(float, params.iouThrs)),
        area_ranges=tuple(AreaRange("", float(low), float(high)) for low, high in params.areaRng),
        caps=convert_max_detections(params),
        sigmas=tuple(params.kpt_oks_sigmas) if params.iouType == "keypoints" else None,
    )


def _select_objects(
    coco: Any, task: Task, image_ids: list[Any], category_ids: list[Any], flag_keys: dict[str, str]
) -> Objects:
    """Return the annotations in `image_ids` and `category_ids`, with indices into these lists."""
    if has_override(coco, "getAnnIds", "loadAnns", "annToRLE"):
        raise ValueError("getAnnIds, loadAnns or annToRLE of COCO is overridden")
    source = get_deferred_source(coco)
    records = None if source is None else source.load_records(task)
    if records is None:
        annotations = _select_annotation_dicts(coco, image_ids, category_ids)
        records = convert_annotation_dicts(annotations, task, flag_keys)
    image_indices = find_indices(records.image_ids, image_ids)
    category_indices = find_indices(records.category_ids, category_ids)
    objects = records.objects
    objects = objects.with_columns(
        image=image_indices.take(objects.image), category=category_indices.take(objects.category)
    )
    if (image_indices < 0).any() or (category_indices < 0).any():
        rows = np.flatnonzero((objects.image >= 0) & (objects.category >= 0))
        objects = _take_with_ids(objects, rows)
    return objects


def _select_annotation_dicts(coco: Any, image_ids: list[Any], category_ids: list[Any]) -> list[Any]:
    """Select as `loadAnns(getAnnIds(...))` does, but keep annotations that share an id distinct."""
    by_image, by_id, category_id_set = coco.imgToAnns, coco.anns, set(category_ids)
    annotations = [
        annotation
        for image_id in image_ids
        for annotation in by_image.get(image_id, ())
        if annotation["category_id"] in category_id_set
    ]
    if len(by_id) < len(coco.dataset.get("annotations", ())):
        return annotations
    return [by_id[annotation["id"]] for annotation in annotations]


def _take_with_ids(objects: Objects, rows: Ints) -> Objects:
    """Take `rows`. The implicit id of a detection, its 1-based row number, becomes a column."""
    selected_objects = objects.take(rows)
    return selected_objects.with_columns(id=rows + 1) if objects.id is None else selected_objects


def _merge_classes(objects: Objects) -> Objects:
    """Put all rows in one class, in pycocotools' order (by class), which breaks score ties."""
    sorted_objects = _take_with_ids(objects, np.argsort(objects.category, kind="stable"))
    return sorted_objects.with_columns(category=np.zeros(len(objects), np.int32))


def _get_image_sizes(coco: Any, image_ids: list[Any]) -> Ints:
    """Return (images, 2) int64: height and width in pixels, 0 where unknown."""
    if (file_columns := get_file_columns(coco)) is not None:
        sizes: Ints = np.vstack([file_columns.image_sizes, [0, 0]])
        return sizes[find_indices(image_ids, file_columns.image_ids)]
    images = (coco.imgs.get(image_id, {}) for image_id in image_ids)
    return np.array([(image.get("height", 0), image.get("width", 0)) for image in images], np.int64)
