"""The overlap step for masks: only pairs whose boxes and areas allow a match are intersected."""

from collections.abc import Callable, Iterator

import numpy as np

from datasets_toolkit.evaluation.box_overlap import compare_boxes
from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.ranking import CandidatePairs, Candidates, group_rows_by_key
from datasets_toolkit.geometry import mask_codes as codes
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows
from datasets_toolkit.geometry.mask_kernels import fill_overlaps
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import DataError, Dataset, Location, Masks, Objects, Problem
from datasets_toolkit.schema.mask_geometry import MaskMeasurements, SizedMasks, report_mask_errors
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

_PAIRS_PER_THREAD = 1024
_SIZE_ERROR_CODES = codes.SIZE_MISMATCH, codes.INVALID_SIZE, codes.INVALID_RLE_TOTAL


def iter_mask_pairs(inputs: EvalInputs, candidates: Candidates) -> Iterator[CandidatePairs]:
    """Yield batches of the pairs whose mask IoU is at least `inputs.min_iou`.

    Raises:
        DataError: If any mask is missing or invalid, even one that is in no pair.
    """
    height, width = infer_image_sizes(inputs.truth, inputs.detections)
    truth_masks, truth_measurements, truth_errors = _measure_and_validate(
        inputs.truth.objects,
        height,
        width,
        inputs.truth.locate_object,
        catalogue.OBJECT_WITHOUT_MASK,
    )
    detection_masks, detection_measurements, detection_errors = _measure_and_validate(
        inputs.detections, height, width, inputs.locate_detection, catalogue.DETECTION_WITHOUT_MASK
    )
    if truth_errors or detection_errors:
        raise DataError([*truth_errors, *detection_errors])

    min_iou, detection_box = inputs.min_iou, detection_measurements.box
    # With every object as a region, the overlap is box intersection / detection box area.
    box_batches = compare_boxes(
        detection_box,
        candidates,
        truth_measurements.box.take(inputs.truth_rows, axis=0),
        np.ones(len(min_iou), bool),
        np.where(min_iou > 0, np.finfo(np.float64).tiny, 0.0),
    )

    def compare_masks(box_pairs: CandidatePairs) -> CandidatePairs:
        candidate_index, truth_index, box_coverage = box_pairs
        rows = candidates.row.take(candidate_index)
        area = _compute_mask_areas(detection_masks, detection_measurements, rows)
        # Mask IoU <= box intersection / detection mask area. The half pixel absorbs rounding.
        box, pair_min_iou = detection_box.take(rows, axis=0), min_iou.take(truth_index)
        is_feasible = box_coverage * box[:, 2] * box[:, 3] + 0.5 >= pair_min_iou * area
        # Sort by object, so that each ground-truth mask is rasterised once.
        sort_key = np.where(is_feasible, truth_index, np.int32(-1))
        feasible_pairs = group_rows_by_key(sort_key, len(min_iou)).rows
        overlap = np.zeros(len(candidate_index))

        def intersect_masks(pair_indices: Rows) -> None:
            chunk_truth, out = truth_index[pair_indices], np.empty(len(pair_indices))
            fill_overlaps(
                detection_masks.create_decoder(),
                rows[pair_indices],
                area[pair_indices],
                truth_masks.create_decoder(),
                inputs.truth_rows[chunk_truth],
                inputs.is_region[chunk_truth].view(np.uint8),
                min_iou[chunk_truth],
                out,
            )
            overlap[pair_indices] = out

        chunk_count = len(feasible_pairs) // _PAIRS_PER_THREAD + 1
        map_ordered(intersect_masks, np.array_split(feasible_pairs, chunk_count))
        keep_mask = overlap >= pair_min_iou
        return CandidatePairs(
            candidate_index[keep_mask], truth_index[keep_mask], overlap[keep_mask]
        )

    return map(compare_masks, box_batches)


def report_degenerate_polygons(inputs: EvalInputs) -> list[Problem]:
    """Report the polygons with fewer than three vertices, which are evaluated as empty."""
    problems = []
    for objects, locate in (
        (inputs.truth.objects, inputs.truth.locate_object),
        (inputs.detections, inputs.locate_detection),
    ):
        if objects.mask is not None:
            polygons = objects.mask.polygons
            degenerate_polygons = np.flatnonzero(polygons.items.lengths < 6)
            if len(degenerate_polygons):
                error_code = np.zeros(len(objects), np.uint8)
                error_code[polygons.find_rows(degenerate_polygons)] = codes.TOO_FEW_VERTICES
                problems += report_mask_errors(error_code, locate, objects)
    return problems


def infer_image_sizes(truth: Dataset, detections: Objects) -> tuple[Ints, Ints]:
    """Return the images' sizes, taking an unknown one from the image's first run-length mask.

    Args:
        truth: The ground truth, whose masks take precedence.
        detections: Detections whose image indices are those of `truth`.

    Returns:
        The (images,) heights and widths in pixels, with 0 where they remain unknown.
    """
    size = np.column_stack([truth.images.height, truth.images.width])
    for objects in (truth.objects, detections):
        is_unknown = size.min(axis=1) <= 0
        if is_unknown.any() and objects.mask is not None:
            has_size = objects.mask.kind >= codes.RUN_COUNTS
            rows = np.flatnonzero(has_size & is_unknown[objects.image])
            image, first_occurrence = np.unique(objects.image[rows], return_index=True)
            size[image] = objects.mask.size[rows[first_occurrence]]
    return size[:, 0], size[:, 1]


def _measure_and_validate(
    objects: Objects,
    height: Ints,
    width: Ints,
    locate: Callable[[int, str], Location],
    missing_mask_template: ProblemTemplate,
) -> tuple[SizedMasks, MaskMeasurements, list[Problem]]:
    """Return the masks of `objects`, their measurements without rasterising, and their errors."""
    masks = objects.mask or Masks.from_segmentations([]).make_empty_rows(len(objects))
    sized_masks = SizedMasks(masks, height, width, objects.image)
    measurements = sized_masks.measure_without_rasterising()
    error_code = measurements.error_code

    def locate_mask(row: int) -> Location:
        size_text = f"size [{sized_masks.height[row]}, {sized_masks.width[row]}]"
        return locate(row, size_text if error_code[row] in _SIZE_ERROR_CODES else "")

    problems = [
        *missing_mask_template.report_rows(objects, masks.kind == codes.NO_MASK, locate_mask),
        *report_mask_errors(error_code, locate_mask, objects),
    ]
    errors = [problem for problem in problems if problem.severity == "error"]
    return sized_masks, measurements, errors


def _compute_mask_areas(masks: SizedMasks, measurements: MaskMeasurements, rows: Rows) -> Floats:
    """Return the pixel counts of `rows`, rasterising the polygons whose area is still NaN."""
    area = measurements.area.take(rows)
    if (is_unmeasured := np.isnan(area)).any():
        is_requested = np.zeros(len(measurements.area), bool)
        is_requested[rows[is_unmeasured]] = True
        area[is_unmeasured] = masks.measure(is_requested).area[rows[is_unmeasured]]
    return area
