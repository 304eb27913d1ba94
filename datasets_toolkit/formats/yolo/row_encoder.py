"""Converts objects to the numbers of YOLO rows, and lists each change that this requires."""

import numpy as np

from datasets_toolkit.formats.yolo import polygons
from datasets_toolkit.formats.yolo.config import KeypointShape
from datasets_toolkit.formats.yolo.shapes import compute_extents, threshold_confidences
from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Rows, Selection
from datasets_toolkit.io.number_rows import MAX_MAGNITUDE
from datasets_toolkit.schema import Dataset, Problem, Ragged
from datasets_toolkit.schema.columns import compute_offsets
from datasets_toolkit.schema.masks import NO_MASK, POLYGONS
from datasets_toolkit.schema.scaling import get_normalisation_divisors
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

_EDGE_TOLERANCE = 1e-4
"""How far a box may extend beyond the image unclipped, as labels with four decimals do."""
_EPSILON = 1e-12


class YoloRowEncoder:
    """The rows of a dataset.

    Ultralytics discards an image for one invalid row, so training labels are clipped, and are all
    boxes, all polygons or all poses. Rows with scores are predictions, which are not changed.

    Args:
        dataset: The dataset to write.
        with_scores: Whether each row ends with its object's score.

    Attributes:
        object_rows: (K,) int64 rows of the objects that are written, in the order of their images.
        numbers: `Ragged` of float64: the K rows.
        keypoint_shape: The value of `kpt_shape`, if the rows are poses.
        problems: The changes.
    """

    def __init__(self, dataset: Dataset, with_scores: bool) -> None:
        self.problems: list[Problem] = []
        self.keypoint_shape: KeypointShape | None = None
        self._dataset, self._is_for_training = dataset, not with_scores
        objects = dataset.objects
        sizes = get_normalisation_divisors(dataset, "YOLO requires normalised coordinates")
        original_boxes = objects.box / np.tile(sizes[objects.image], 2)
        boxes, is_valid = original_boxes, np.ones(len(objects), bool)
        if self._is_for_training:
            boxes, is_valid = _clip_boxes(original_boxes)
        is_valid &= (np.abs(original_boxes) < MAX_MAGNITUDE / 2).all(axis=1)
        self._report_objects(~is_valid, catalogue.OBJECT_DROPPED)
        rows = np.flatnonzero(is_valid)
        self.object_rows = rows = rows[np.argsort(objects.image[rows], kind="stable")]
        boxes, original_boxes, sizes = boxes[rows], original_boxes[rows], sizes[objects.image[rows]]
        is_clipped = (boxes != original_boxes).any(axis=1)
        table = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]])
        table = table.clip(0, 1) if self._is_for_training else table
        has_mask = np.zeros(len(rows), bool)
        if objects.mask is not None:
            has_mask = objects.mask.kind[rows] != NO_MASK
        shapes = polygons.make_uniform_rows(table)
        if objects.keypoints is not None and len(objects.keypoints.items):
            self._report(has_mask, catalogue.POSE_MASK_DROPPED)
            shapes = polygons.make_uniform_rows(np.hstack([table, self._encode_keypoints(sizes)]))
        elif has_mask.any():
            rings, ring_rows = self._select_rings(sizes)
            if self._is_for_training:
                rings, ring_rows = self._clip_rings(rings, ring_rows, sizes, is_clipped)
            if len(rings):
                shapes = self._encode_polygons(rings, ring_rows, boxes, shapes)
                has_polygon = np.bincount(ring_rows, minlength=len(rows)) > 0
                shifts = np.abs(compute_extents(shapes) - original_boxes) * np.tile(sizes, 2)
                is_changed = (shifts > 1e-6).any(axis=1) & has_polygon & ~is_clipped
                self._report(is_changed, catalogue.BOX_CHANGED)
        self._report(is_clipped, catalogue.OBJECT_CLIPPED)
        scores = objects.score[rows] if with_scores and objects.score is not None else None
        self.numbers = _add_classes_and_scores(shapes, objects.category[rows], scores)

    def _report_objects(
        self, rows: Selection, template: ProblemTemplate, **parameters: object
    ) -> None:
        dataset = self._dataset
        self.problems += template.report_rows(
            dataset.objects, rows, dataset.locate_object, max_locations=100, **parameters
        )

    def _report(self, rows: Selection, template: ProblemTemplate, **parameters: object) -> None:
        """Report a selection of `object_rows`."""
        self._report_objects(self.object_rows[rows], template, **parameters)

    def _encode_keypoints(self, sizes: Floats) -> Floats:
        """Return the (K, keypoint count * 2 or 3) values, and set `keypoint_shape`."""
        all_keypoints = self._dataset.objects.keypoints
        assert all_keypoints is not None
        keypoints = all_keypoints.take(self.object_rows)
        keypoint_count = -(-int(all_keypoints.lengths.max()) // 3)
        table = np.zeros((len(keypoints), 3 * keypoint_count))
        table[np.arange(3 * keypoint_count) < keypoints.lengths[:, None]] = keypoints.items
        is_padded = keypoints.lengths < 3 * keypoint_count
        self._report(is_padded, catalogue.KEYPOINTS_PADDED, keypoint_count=keypoint_count)
        points = table.reshape(len(keypoints), keypoint_count, 3)
        points[:, :, :2] /= sizes[:, None, :]
        is_outside = ~(np.abs(points).max(axis=2) < MAX_MAGNITUDE)
        if self._is_for_training:
            is_outside |= (np.abs(points[:, :, :2] - 0.5) > 0.5 + _EPSILON).any(axis=2)
            is_outside |= points[:, :, 2] < 0
        self._report(is_outside.any(axis=1), catalogue.KEYPOINT_DROPPED)
        points[is_outside] = 0
        if self._is_for_training:
            points[:, :, 2], is_changed = threshold_confidences(points[:, :, 2])
            self._report(is_changed, catalogue.VISIBILITY_FROM_CONFIDENCE)
        metadata = self._dataset.metadata.get("yolo")
        had_two = isinstance(metadata, dict) and metadata.get("kpt_shape") == [keypoint_count, 2]
        is_implied = (points[:, :, 2] == 2 * points[:, :, :2].any(axis=2)).all()
        value_count = 2 if had_two and is_implied else 3
        self.keypoint_shape = keypoint_count, value_count
        return points[:, :, :value_count].reshape(len(keypoints), keypoint_count * value_count)

    def _select_rings(self, sizes: Floats) -> tuple[Ragged, Ints]:
        """Return the R valid rings, normalised, and the (R,) index into `object_rows` of each."""
        masks = self._dataset.objects.mask
        assert masks is not None
        self._report(masks.kind[self.object_rows] > POLYGONS, catalogue.RLE_MASK_DROPPED)
        ring_lists = masks.polygons.take(self.object_rows)
        rings, rows = ring_lists.items, np.repeat(np.arange(len(ring_lists)), ring_lists.lengths)
        is_valid = (rings.lengths >= 6) & (rings.lengths % 2 == 0)
        is_valid[rings.find_rows(np.flatnonzero(~(np.abs(rings.items) < MAX_MAGNITUDE)))] = False
        if not is_valid.all():
            self._report(np.unique(rows[~is_valid]), catalogue.INVALID_POLYGON_DROPPED)
            rings, rows = rings.take(is_valid), rows[is_valid]
        divisors = np.repeat(sizes[rows], rings.lengths // 2, axis=0).ravel()
        return Ragged(rings.items / divisors, rings.offsets), rows

    def _clip_rings(
        self, rings: Ragged, rows: Ints, sizes: Floats, is_clipped: Bools
    ) -> tuple[Ragged, Ints]:
        """Clip or drop the rings that leave the image, and update the (K,) `is_clipped`.

        Ultralytics validates only a polygon's bounding box, so the corners of a rotated rectangle
        may stay outside.
        """
        outside_items = np.flatnonzero(np.abs(rings.items - 0.5) > 0.5 + _EPSILON)
        indices = np.unique(rings.find_rows(outside_items))
        if not len(indices):
            return rings, rows
        outside_rings = rings.take(indices)
        visible_parts = polygons.clip_rings(outside_rings)
        is_visible = visible_parts.lengths > 0
        is_rotated = is_visible & polygons.find_rotated_rectangles(
            outside_rings, sizes[rows[indices]]
        )
        extents = compute_extents(outside_rings)
        is_unchanged = is_rotated & (extents[:, 2:] <= 1).all(axis=1)
        is_unchanged &= (np.abs(extents[:, :2] + extents[:, 2:] / 2 - 0.5) <= 0.5).all(axis=1)
        is_fitted, is_cut = is_rotated & ~is_unchanged, is_visible & ~is_rotated
        is_clipped[rows[indices[is_unchanged]]] = False
        is_clipped[rows[indices[is_fitted | is_cut]]] = True
        self._report(np.unique(rows[indices[~is_visible]]), catalogue.OUTSIDE_POLYGON_DROPPED)
        rectangles = polygons.fit_rectangles(
            outside_rings.take(is_fitted).items.reshape(-1, 4, 2), visible_parts.take(is_fitted)
        )
        choices = np.arange(len(rings))
        choices[indices[is_cut]] = len(rings) + np.flatnonzero(is_cut)
        choices[indices[is_fitted]] = len(rings) + len(indices) + np.arange(len(rectangles))
        keep_mask = np.ones(len(rings), bool)
        keep_mask[indices[~is_visible]] = False
        candidates = [rings, visible_parts, polygons.make_uniform_rows(rectangles.reshape(-1, 8))]
        return Ragged.concatenate(candidates).take(choices[keep_mask]), rows[keep_mask]

    def _encode_polygons(
        self, rings: Ragged, rows: Ints, boxes: Floats, box_shapes: Ragged
    ) -> Ragged:
        """Return one ring for each object. For predictions, one without rings keeps its box."""
        ring_counts = np.bincount(rows, minlength=len(boxes))
        self._report(ring_counts > 1, catalogue.POLYGON_PARTS_JOINED)
        if self._is_for_training:
            self._report(ring_counts == 0, catalogue.BOX_AS_POLYGON)
            rectangles = polygons.make_rectangles(boxes)
            box_shapes = Ragged(rectangles.items.clip(0, 1), rectangles.offsets)
        candidates, choices = [box_shapes, rings], np.arange(len(boxes))
        choices[rows] = len(boxes) + np.arange(len(rings))
        if (has_parts := ring_counts > 1).any():
            choices[has_parts] = len(boxes) + len(rings) + np.arange(has_parts.sum())
            parts = rings.take(has_parts[rows])
            candidates.append(polygons.join_rings(parts, ring_counts[has_parts]))
        return Ragged.concatenate(candidates).take(choices)


def _clip_boxes(boxes: Floats) -> tuple[Floats, Bools]:
    """Return (N, 4) normalised boxes inside the image, and the (N,) mask of the valid ones."""
    top_left, size = boxes[:, :2], boxes[:, 2:]
    bottom_right, centre = top_left + size, top_left + size / 2
    is_inside = (top_left >= -_EDGE_TOLERANCE) & (bottom_right <= 1 + _EDGE_TOLERANCE)
    is_inside &= (size <= 1 + _EPSILON) & (centre >= 0) & (centre <= 1)
    start, stop = top_left.clip(0, 1), bottom_right.clip(0, 1)
    clipped_boxes = np.where(np.tile(is_inside, 2), boxes, np.hstack([start, stop - start]))
    return clipped_boxes, np.asarray(((size >= 0) & (is_inside | (stop > start))).all(axis=1))


def _add_classes_and_scores(shapes: Ragged, classes: Rows, scores: Floats | None) -> Ragged:
    """Return each shape with its class before it, and its score after it."""
    offsets = compute_offsets(shapes.lengths + 1 + (scores is not None))
    items, is_shape = np.empty(offsets[-1]), np.ones(offsets[-1], bool)
    items[offsets[:-1]], is_shape[offsets[:-1]] = classes, False
    if scores is not None:
        items[offsets[1:] - 1], is_shape[offsets[1:] - 1] = scores, False
    items[is_shape] = shapes.items
    return Ragged(items, offsets)
