"""Builds `COCOeval.ious` from the evaluated columns, which later edits to dicts cannot change."""

import copy
from collections import defaultdict
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.schema import Objects
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.geometries import KEYPOINTS, MASKS


def compute_ious(inputs: EvalInputs, params: Any) -> dict[tuple[Any, Any], Any]:
    """Compute the overlaps of each image and class with pycocotools' code.

    Args:
        inputs: The result of `build_eval_inputs` for `params`.
        params: pycocotools' `Params`.

    Returns:
        For each (image id, category id), a (detections, objects) float64 array, or an empty list.
    """
    evaluator: Any = COCOeval(iouType=params.iouType)
    evaluator.params = copy.copy(params)
    evaluator.params.useCats = 1  # Otherwise `inputs` has merged all classes into one.
    objects, detections = inputs.truth.objects, inputs.detections
    truth_columns = {"iscrowd": objects.flag("crowd"), "area": compute_object_areas(inputs.truth)}
    evaluator._gts = _group_annotations(inputs, objects, truth_columns)
    evaluator._dts = _group_annotations(inputs, detections, {"score": detections.score})
    shared_pairs = evaluator._gts.keys() & evaluator._dts.keys()
    compute_iou = evaluator.computeOks if inputs.task == KEYPOINTS.task else evaluator.computeIoU
    return {
        (image_id, category_id): (
            compute_iou(image, category) if (image, category) in shared_pairs else []
        )
        for image, image_id in enumerate(params.imgIds)
        for category, category_id in enumerate(params.catIds if params.useCats else [-1])
    }


def _group_annotations(
    inputs: EvalInputs, objects: Objects, columns: dict[str, np.ndarray]
) -> dict[tuple[int, int], list[dict[str, Any]]]:
    """Build a dict of `columns` and the geometry for each row, by image and class index."""
    columns = columns | {"image_id": objects.image, "category": objects.category}
    values = {key: column.tolist() for key, column in (columns | {"bbox": objects.box}).items()}
    if inputs.task == KEYPOINTS.task and objects.keypoints is not None:
        values["keypoints"] = [objects.keypoints[row] for row in range(len(objects))]
    if inputs.task == MASKS.task and objects.mask is not None:
        values["segmentation"] = objects.mask.to_segmentations()
    images = inputs.truth.images
    index: Any = COCO()
    sizes = zip(images.height.tolist(), images.width.tolist(), strict=True)
    index.imgs = [{"height": height, "width": width} for height, width in sizes]
    annotations_by_pair = defaultdict(list)
    for row_values in zip(*values.values(), strict=True):
        annotation = dict(zip(values, row_values, strict=True))
        if "segmentation" in annotation:
            annotation["segmentation"] = index.annToRLE(annotation)
        annotations_by_pair[annotation["image_id"], annotation["category"]].append(annotation)
    return annotations_by_pair
