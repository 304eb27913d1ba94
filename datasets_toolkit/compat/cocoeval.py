"""`COCOeval`: a subclass of pycocotools' class that runs the compiled pipeline where it can."""

import copy
import logging
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pycocotools.cocoeval import COCOeval as ReferenceCOCOeval

from datasets_toolkit.compat.eval_inputs import (
    FALLBACK_ERRORS,
    build_eval_inputs,
    convert_max_detections,
)
from datasets_toolkit.compat.image_results import (
    ZERO_ID_SENTINEL,
    build_image_results,
    convert_to_matches,
)
from datasets_toolkit.compat.ious import compute_ious
from datasets_toolkit.compat.overrides import has_override
from datasets_toolkit.compat.summary import list_summary_metrics
from datasets_toolkit.evaluation import protocols
from datasets_toolkit.evaluation.accumulation import Curves, compute_curves
from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.matching import Matches, match_detections

_BYPASSED_METHODS = "_prepare", "computeIoU", "computeOks", "evaluateImg"
_DEFERRED_ATTRIBUTES = "evalImgs", "ious", "_gts", "_dts"
_logger = logging.getLogger("datasets_toolkit")


class _CompiledResult(NamedTuple):
    """The match table of a compiled `evaluate`, with the arguments that produced it."""

    coco_gt: Any
    coco_dt: Any
    params: Any
    inputs: EvalInputs
    matches: Matches


class COCOeval(ReferenceCOCOeval):
    """A drop-in replacement for `pycocotools.cocoeval.COCOeval`, with the same arrays and text.

    Input that the compiled pipeline does not support falls back to pycocotools' code, and the
    `datasets_toolkit` logger gives the reason at level INFO. `evalImgs`, `ious`, `_gts` and `_dts`
    are built when first read. From then on, `accumulate` uses `evalImgs`, including any edits.

    Args:
        cocoGt: The ground truth, as this package's `COCO` or as pycocotools'.
        cocoDt: The detections, usually from `cocoGt.loadRes`.
        iouType: "segm" (the default), "bbox" or "keypoints".

    Attributes:
        params: pycocotools' `Params`. Edit it before calling `evaluate`.
        eval: The arrays that `accumulate` computes.
        stats: The metrics that `summarize` computes.

    Examples:
        The ground truth's boxes, as detections, have an mAP of 1:

        >>> import contextlib, io
        >>> from datasets_toolkit.compat import COCO, COCOeval
        >>> with contextlib.redirect_stdout(io.StringIO()):
        ...     truth = COCO("fixtures/example/instances.json")
        ...     results = [annotation | {"score": 1.0} for annotation in truth.anns.values()]
        ...     evaluator = COCOeval(truth, truth.loadRes(results), "bbox")
        ...     evaluator.evaluate()
        ...     evaluator.accumulate()
        ...     evaluator.summarize()
        >>> round(float(evaluator.stats[0]), 9)
        1.0
        >>> evaluator.eval["precision"].shape
        (10, 101, 3, 4, 3)
    """

    params: Any
    eval: Any
    _compiled_result: _CompiledResult | None = None

    def evaluate(self) -> None:
        """Match the detections to the ground truth, for each image, class and area range.

        As in pycocotools, this sorts `params.maxDets`, and sorts and deduplicates `params.imgIds`
        and, if `params.useCats` is set, `params.catIds`.
        """
        start_time, params = time.time(), self.params
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
        params.imgIds = list(np.unique(params.imgIds))
        if params.useCats:
            params.catIds = list(np.unique(params.catIds))
        params.maxDets = sorted(params.maxDets)
        self._compiled_result = self._try_compiled_matching()
        if self._compiled_result is None:
            super().evaluate()
            return
        for name in _DEFERRED_ATTRIBUTES:
            vars(self).pop(name, None)
        self.eval, self._paramsEval = {}, _copy_params(params)
        print("Running per image evaluation...")
        if params.useSegm is not None:
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        print(f"DONE (t={time.time() - start_time:0.2f}s).")

    def accumulate(self, p: Any = None) -> None:
        """Compute the precision-recall curves from the result of `evaluate`, and set `eval`.

        `eval["precision"]` and `eval["scores"]` are (T, R, K, A, M) float64, and `eval["recall"]`
        is (T, K, A, M) float64, over IoU thresholds, recall thresholds, classes, area ranges and
        `maxDets`. They are -1 where a class has no object.

        Args:
            p: The `Params` to use. None means `params`.
        """
        start_time, params = time.time(), self.params if p is None else p
        try:
            curves = self._compute_curves(params)
        except FALLBACK_ERRORS as error:
            _logger.info("accumulate() falls back to pycocotools: %s", error)
            super().accumulate(p)
            return
        if not params.useCats:
            params.catIds = [-1]
        self.eval = {
            "params": params,
            "counts": list(curves.precision.shape),
            "date": time.strftime("%Y-%m-%d %H:%M:%S"),
            **curves._asdict(),
        }
        print("Accumulating evaluation results...")
        print(f"DONE (t={time.time() - start_time:0.2f}s).")

    def summarize(self) -> None:
        """Print COCO's AP and AR metrics, and store them in `stats`.

        `stats` is (12,) float64, or (10,) for keypoints. An undefined metric is -1.

        Raises:
            Exception: If `accumulate` has not run, as in pycocotools.
        """
        if not self.eval:
            raise Exception("Please run accumulate() first")
        metrics = list_summary_metrics(self.params)
        values = [metric.compute_mean(self.eval, self.params) for metric in metrics]
        for metric, value in zip(metrics, values, strict=True):
            print(metric.format_line(self.params, value))
        self.stats = np.array(values)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Any:
        """Match one image and class with pycocotools' code, but count a match with id 0.

        Args:
            imgId: The image id.
            catId: The category id. Not used for selection if `params.useCats` is 0.
            aRng: The minimum and maximum area, in square pixels.
            maxDet: The maximum number of detections.

        Returns:
            An entry of `evalImgs`, or None if there is neither an object nor a detection.
            `dtMatches` and `gtMatches` hold 0.5 for id 0, because 0 means no match.
        """
        result: Any = super().evaluateImg(imgId, catId, aRng, maxDet)
        if result is None or (0 not in result["gtIds"] and 0 not in result["dtIds"]):
            return result
        zero_id_annotations = [
            annotation
            for annotations_by_pair in (self._gts, self._dts)
            for category_id in ([catId] if self.params.useCats else self.params.catIds)
            for annotation in annotations_by_pair[imgId, category_id]
            if annotation["id"] == 0
        ]
        try:
            for annotation in zero_id_annotations:
                annotation["id"] = ZERO_ID_SENTINEL
            result = super().evaluateImg(imgId, catId, aRng, maxDet)
        finally:
            for annotation in zero_id_annotations:
                annotation["id"] = 0
        for key in ("gtIds", "dtIds"):
            result[key] = [0 if value == ZERO_ID_SENTINEL else value for value in result[key]]
        return result

    def _prepare(self) -> None:
        """Fill `_gts` and `_dts`, and apply `COCO.ignores_difficult`."""
        super()._prepare()  # type: ignore[misc]
        if getattr(self.cocoGt, "ignores_difficult", False):
            for annotations in self._gts.values():
                for annotation in annotations:
                    annotation["ignore"] = annotation["ignore"] or annotation.get("difficult", 0)

    def _try_compiled_matching(self) -> _CompiledResult | None:
        """Match on the compiled pipeline, or log why that is not possible and return None."""
        try:
            if has_override(self, *_BYPASSED_METHODS):
                raise ValueError(f"one of {', '.join(_BYPASSED_METHODS)} is overridden")
            inputs = build_eval_inputs(self.cocoGt, self.cocoDt, self.params)
            params = _copy_params(self.params)
            return _CompiledResult(
                self.cocoGt, self.cocoDt, params, inputs, match_detections(inputs)
            )
        except FALLBACK_ERRORS as error:
            _logger.info("evaluate() falls back to pycocotools: %s", error)
            return None

    def _compute_curves(self, params: Any) -> Curves:
        """Accumulate the stored match table, or `evalImgs` once it has been read or assigned."""
        recall_points = tuple(map(float, params.recThrs))
        axes = _get_result_axes(params)
        if axes != _get_result_axes(self._paramsEval):
            raise ValueError("params has changed since evaluate()")
        if list(recall_points) != sorted(recall_points):
            raise ValueError("recThrs is not ascending")
        result = self._compiled_result
        if (
            result is not None
            and "evalImgs" not in vars(self)
            and axes == _get_result_axes(result.params)
        ):
            protocol = replace(result.matches.protocol, recall_points=recall_points)
            return compute_curves(replace(result.matches, protocol=protocol), undefined=-1)

        image_count, area_count = len(params.imgIds), len(params.areaRng)
        class_count = len(params.catIds) if params.useCats else 1
        image_results = self.evalImgs
        if not 0 < len(image_results) == class_count * area_count * image_count:
            raise ValueError("evalImgs is empty, or its length does not match params")
        protocol = replace(
            protocols.COCO,
            iou_thresholds=tuple(params.iouThrs),
            recall_points=recall_points,
            caps=convert_max_detections(params),
        )
        area_curves = []
        for area_index in range(area_count):
            starts = range(area_index * image_count, len(image_results), area_count * image_count)
            results_by_class = [
                list(filter(None, image_results[start : start + image_count])) for start in starts
            ]
            matches = convert_to_matches(results_by_class, protocol)
            area_curves.append(compute_curves(matches, undefined=-1))
            del matches  # Free it before the next one is built.
        return Curves(
            *(np.concatenate(arrays, axis=-2) for arrays in zip(*area_curves, strict=True))
        )

    def __getattr__(self, name: str) -> Any:
        attributes, result = vars(self), self._compiled_result
        if name not in _DEFERRED_ATTRIBUTES or result is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name == "evalImgs":
            return attributes.setdefault(name, build_image_results(result.inputs, result.params))
        if name == "ious":
            return attributes.setdefault(name, compute_ious(result.inputs, result.params))
        # Use the arguments that `evaluate` had, since the caller may have replaced them.
        evaluator = COCOeval()
        evaluator.cocoGt, evaluator.cocoDt = result.coco_gt, result.coco_dt
        evaluator.params = result.params
        evaluator._prepare()
        attributes.setdefault("_gts", evaluator._gts)
        attributes.setdefault("_dts", evaluator._dts)
        return attributes[name]


def _copy_params(params: Any) -> Any:
    """Deep-copy `params`. The id lists, thousands of NumPy integers, are copied shallowly."""
    id_lists = params.imgIds, params.catIds
    return copy.deepcopy(params, {id(id_list): copy.copy(id_list) for id_list in id_lists})


def _get_result_axes(params: Any) -> tuple[Any, ...]:
    """Return the values of `params` that determine the layout of `evalImgs`."""
    if params.useCats not in (0, 1):
        raise ValueError(f"useCats must be 0 or 1, got {params.useCats!r}")
    return (
        list(params.imgIds),
        list(params.catIds) if params.useCats else None,
        [tuple(area_range) for area_range in params.areaRng],
        list(params.maxDets),
        len(params.iouThrs),
    )
