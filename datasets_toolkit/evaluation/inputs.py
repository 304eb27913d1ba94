"""The align step: applies a protocol's inclusion rules, and returns arrays for the kernels."""

from dataclasses import dataclass, replace

import numpy as np

from datasets_toolkit.evaluation import ranking_kernels
from datasets_toolkit.evaluation.image_category_pairs import (
    ImageCategoryPairs,
    is_in_pairs,
)
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.ranking import group_rows_by_key, sort_by_score
from datasets_toolkit.geometry.arrays import Bools, Bytes, Floats, Ids, Ints, Rows
from datasets_toolkit.parallel import map_row_slices
from datasets_toolkit.schema import Dataset, Detections, Images, Location, Objects, locate_row
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.geometries import GEOMETRIES, Geometry, Task
lazy from datasets_toolkit.evaluation.federation import FEDERATIONS

IGNORED_SIZE_BIN = 255
"""The size bin of a detection that is ignored, instead of an FP, if it is unmatched."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EvalInputs:
    """Ground truth and detections after a protocol's inclusion rules.

    The G evaluated objects are sorted by class, then image, then file order. A `truth_index`
    anywhere in this package is an index into that order.

    Attributes:
        truth: The ground-truth dataset, including the estimated areas.
        detections: The detections, whose image and category indices are those of `truth`. Classes
            that only the detections have come last.
        protocol: The evaluation rules.
        task: The geometry to evaluate.
        truth_offsets: (K + 1,) int64. Class k has the objects `truth_offsets[k:k + 2]` delimits.
        truth_rows: (G,) int32 indices into `truth.objects`. A class hierarchy repeats an index
            once for each ancestor of the object's class.
        truth_image: (G,) int32 image indices.
        is_region: (G,) bool. True for crowd and group-of objects: overlap is intersection /
            detection area, and several detections may match one object.
        truth_ignored: (A, G) bool. True where an object does not count towards recall.
        iou_threshold_override: (G,) float64, or None. An IoU that matches this object at every
            threshold.
        detection_category: (D,) int32 category indices, with -1 for an excluded detection.
        size_bin: (D,) uint8. Each detection's area, binned by `ranking_kernels.fill_size_bins` at
            the bounds of the area ranges, or `IGNORED_SIZE_BIN`.
        estimated_area_count: The number of objects whose area is from `Geometry.box_area_factor`.
    """

    truth: Dataset
    detections: Detections
    protocol: Protocol
    task: Task
    truth_offsets: Ints
    truth_rows: Rows
    truth_image: Rows
    is_region: Bools
    truth_ignored: Bools
    iou_threshold_override: Floats | None
    detection_category: Rows
    size_bin: Bytes
    estimated_area_count: int = 0

    @property
    def min_iou(self) -> Floats:
        """(G,) float64. The lowest overlap at which each object matches at any threshold."""
        min_threshold = min(get_effective_thresholds(self.protocol))
        if self.iou_threshold_override is None:
            return np.full(len(self.truth_rows), min_threshold)
        return np.minimum(self.iou_threshold_override, min_threshold)

    def count_objects(self) -> Ints:
        """Return the (A, K) int64 numbers of objects that are not ignored."""
        cumulative_counts = np.zeros((len(self.truth_ignored), len(self.truth_rows) + 1), np.int32)
        np.cumsum(~self.truth_ignored, axis=1, out=cumulative_counts[:, 1:])
        return np.ascontiguousarray(np.diff(cumulative_counts[:, self.truth_offsets]), np.int64)

    def locate_detection(self, row: int, detail: str = "") -> Location:
        """Return the location of detection `row`, with its class, its image and `detail`."""
        detections = self.detections
        class_name = detections.categories.name[detections.category[row]]
        description = f"{class_name} in {detections.images.get_display_name(detections.image[row])}"
        detail = f"{description}: {detail}" if detail else description
        return locate_row(detections, row, detections.source, detail)


def align_inputs(
    truth: Dataset,
    detections: Detections,
    protocol: Protocol,
    task: Task = "bbox",
    blacklist: ImageCategoryPairs | None = None,
) -> EvalInputs:
    """Select the objects and detections that `protocol` evaluates, and sort the objects.

    Args:
        truth: The ground-truth dataset.
        detections: Detections whose image and category indices are those of `truth`.
        protocol: The evaluation rules.
        task: The geometry to evaluate.
        blacklist: The (image, category) pairs whose objects and detections are excluded.

    Returns:
        The input of `match_detections`.

    Raises:
        ValueError: If an index is out of range, or a column has the wrong dtype or shape.
    """
    objects, geometry = truth.objects, GEOMETRIES[task]
    image_count, class_count = len(truth.images), len(detections.categories)
    _validate_columns(objects, image_count, class_count)
    _validate_columns(detections, image_count, class_count)
    truth, estimated_area_count = _estimate_missing_areas(truth, geometry.box_area_factor)
    area_bounds = _list_area_bounds(protocol)
    has_area_limits = np.isfinite(area_bounds).any()
    object_area = compute_object_areas(truth) if has_area_limits else _compute_box_areas(objects)
    detection_area = _compute_detection_areas(truth, detections, geometry)
    size_bin = _compute_size_bins(detections.box, detection_area, area_bounds)

    rows, category = np.arange(len(objects), dtype=np.int32), objects.category
    detection_category = _limit_detections_per_image(detections, image_count, protocol.image_cap)
    if protocol.federation is not None:
        # With 0 as the only bound, bin 2 is area > 0.
        has_area = _compute_size_bins(detections.box, detection_area, np.zeros(1)) == 2
        selection = FEDERATIONS[protocol.federation](truth, detections, object_area, has_area)
        rows, category = selection.truth_rows, selection.truth_category
        detection_category = np.where(selection.is_evaluated, detection_category, np.int32(-1))
        size_bin[selection.is_ignored_if_unmatched] = IGNORED_SIZE_BIN
    image = objects.image.take(rows)
    if blacklist is not None:
        category = np.where(is_in_pairs(image, category, blacklist), np.int32(-1), category)
        is_blacklisted = is_in_pairs(detections.image, detections.category, blacklist)
        detection_category = np.where(is_blacklisted, np.int32(-1), detection_category)

    offsets, order = group_rows_by_key(category, class_count, then_by=image)
    rows = rows.take(order)
    is_region, is_ignored = (
        flag.take(rows) for flag in _classify_objects(objects, protocol, geometry)
    )
    object_area = object_area.take(rows)
    is_outside_range = [
        (object_area < low) | (object_area > high) for _, low, high in protocol.area_ranges
    ]
    threshold_override = None
    if protocol.eases_small_objects:
        threshold_override = _compute_imagenet_thresholds(objects.box[rows], is_region)
    return EvalInputs(
        truth=truth,
        detections=detections,
        protocol=protocol,
        task=task,
        truth_offsets=offsets,
        truth_rows=rows,
        truth_image=image.take(order),
        is_region=is_region,
        truth_ignored=np.array(is_outside_range) | is_ignored,
        iou_threshold_override=threshold_override,
        detection_category=detection_category,
        size_bin=size_bin,
        estimated_area_count=estimated_area_count,
    )


def get_effective_thresholds(protocol: Protocol) -> list[float]:
    """Return the IoU thresholds clamped to 1 - 1e-10: equal boxes' IoU can round to below 1."""
    return [min(threshold, 1 - 1e-10) for threshold in protocol.iou_thresholds]


def compute_counted_bins(protocol: Protocol) -> Bytes:
    """Return (A, 256) uint8, with 1 where an unmatched detection in a size bin is an FP."""
    area_bounds = _list_area_bounds(protocol)
    is_counted = np.zeros((len(protocol.area_ranges), 256), np.uint8)
    for area_index, (_, low, high) in enumerate(protocol.area_ranges):
        first_bin, last_bin = 2 * area_bounds.searchsorted([low, high]) + 1
        is_counted[area_index, first_bin : last_bin + 1] = 1
    return is_counted


def rank_images(images: Images) -> Rows:
    """Return each image's int32 rank by id, or its index if the images have no ids."""
    return np.arange(len(images), dtype=np.int32) if images.id is None else rank_ids(images.id)


def rank_ids(ids: Ids) -> Rows:
    """Return each id's int32 rank: in numeric order if all are integers, else in string order."""
    if ids.dtype == object and set(map(type, ids)) != {int}:
        ids = ids.astype(str)
    ranks = np.empty(len(ids), np.int32)
    ranks[np.argsort(ids, kind="stable")] = np.arange(len(ids), dtype=np.int32)
    return ranks


def count_labelled_keypoints(objects: Objects) -> Ints:
    """Return each object's `num_keypoints`, or else its number of keypoints with visibility > 0."""
    declared_counts = objects.num_keypoints
    if declared_counts is not None and (declared_counts >= 0).all():
        return declared_counts.astype(np.int64)
    counts = np.zeros(len(objects), np.int64)
    if objects.keypoints is not None:
        cumulative_counts = np.concatenate([[0], np.cumsum(objects.keypoints.items[2::3] > 0)])
        counts = np.diff(cumulative_counts[objects.keypoints.offsets // 3])
    if declared_counts is None:
        return counts
    return np.where(declared_counts >= 0, declared_counts, counts)


def _validate_columns(objects: Objects, image_count: int, class_count: int) -> None:
    """Check the kernels' preconditions, which a table that the user constructed may violate."""
    for name, column, limit in (
        ("image", objects.image, image_count),
        ("class", objects.category, class_count),
    ):
        if column.dtype != np.int32 or (len(column) and column.view(np.uint32).max() >= limit):
            raise ValueError(f"{name} rows must be int32 and below {limit}")
    if objects.box.shape[1:] != (4,) or objects.box.dtype != np.float64:
        raise ValueError(
            f"boxes must be float64 of shape (N, 4), got {objects.box.dtype} {objects.box.shape}"
        )
    if objects.score is not None and objects.score.dtype != np.float64:
        raise ValueError(f"scores must be float64, got {objects.score.dtype}")


def _estimate_missing_areas(truth: Dataset, box_area_factor: float) -> tuple[Dataset, int]:
    """Set the `area` of each object that has neither one nor a mask, and count those objects."""
    objects = truth.objects
    if box_area_factor == 1:  # `compute_object_areas` falls back to that.
        return truth, 0
    area = np.full(len(objects), np.nan) if objects.area is None else objects.area
    is_missing = np.isnan(area)
    if objects.mask is not None:
        is_missing &= objects.mask.kind == 0
    if not is_missing.any():
        return truth, 0
    area = np.where(is_missing, box_area_factor * _compute_box_areas(objects), area)
    return replace(truth, objects=objects.with_columns(area=area)), int(is_missing.sum())


def _list_area_bounds(protocol: Protocol) -> Floats:
    """Return the distinct bounds of the area ranges, ascending."""
    bounds = {bound for _, low, high in protocol.area_ranges for bound in (low, high)}
    return np.array(sorted(bounds), np.float64)


def _compute_box_areas(objects: Objects) -> Floats:
    with np.errstate(over="ignore"):
        return objects.box[:, 2] * objects.box[:, 3]


def _compute_detection_areas(truth: Dataset, detections: Detections, geometry: Geometry) -> Floats:
    """Return (D,) areas, or an empty array to use the box areas, as COCO does if it has boxes."""
    if detections.has_explicit_boxes or (detections.area is None and not geometry.defines_area):
        return np.zeros(0)
    return compute_object_areas(
        Dataset(images=truth.images, categories=detections.categories, objects=detections)
    )


def _compute_size_bins(box: Floats, area: Floats, area_bounds: Floats) -> Bytes:
    size_bin = np.empty(len(box), np.uint8)
    map_row_slices(
        lambda rows: ranking_kernels.fill_size_bins(
            box[rows], area[rows], area_bounds, size_bin[rows]
        ),
        len(box),
    )
    return size_bin


def _limit_detections_per_image(
    detections: Detections, image_count: int, max_detections: int
) -> Rows:
    """Return the category column, with -1 outside each image's top `max_detections` by score."""
    if len(detections) <= max_detections:
        return detections.category
    groups = group_rows_by_key(detections.image, image_count)
    group_sizes = np.diff(groups.offsets)
    if group_sizes.max() <= max_detections:
        return detections.category
    sort_by_score(groups, detections.score)
    rank = np.arange(len(detections)) - np.repeat(groups.offsets[:-1], group_sizes)
    category = detections.category.copy()
    category[groups.rows[rank >= max_detections]] = -1
    return category


def _classify_objects(
    objects: Objects, protocol: Protocol, geometry: Geometry
) -> tuple[Bools, Bools]:
    """Return which objects are regions, and which are ignored in every area range."""
    is_crowd, is_group = objects.flag("crowd"), objects.flag("group_of")
    is_region = (is_crowd | is_group) & protocol.ignores_crowds
    is_ignored = is_region & (is_crowd if protocol.federation == "openimages" else True)
    if protocol.ignores_difficult:
        is_ignored |= objects.flag("difficult")
    if protocol.federation == "lvis":
        is_ignored |= objects.flag("ignore")
    if geometry.ignores_unlabelled:
        is_ignored |= count_labelled_keypoints(objects) == 0
    return is_region, is_ignored


def _compute_imagenet_thresholds(box: Floats, is_region: Bools) -> Floats:
    """Return each box's IoU with itself padded by 5 pixels on every side, as ImageNet does.

    A threshold is never 0, so disjoint boxes never match. Regions get infinity: no override.
    """
    width, height = box[:, 2].clip(0), box[:, 3].clip(0)
    padded_iou = width * height / ((width + 10) * (height + 10))
    return np.where(is_region, np.inf, np.maximum(padded_iou, np.finfo(np.float64).tiny))
