"""Converts rows to boxes, polygons or poses, each perhaps with a confidence and a track id."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.formats.yolo.config import KeypointShape, YoloConfig
from datasets_toolkit.geometry.arrays import Bools, Floats, Ints, Rows
from datasets_toolkit.geometry.boxes import convert_from_box_format
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.number_rows import (
    NumberRows,
    get_number_rows,
    locate_number_row,
    reject_rows,
)
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.io.row_files import MAX_NORMALISED
from datasets_toolkit.schema import Masks, Problem, Ragged
from datasets_toolkit.schema.attributes import make_optional_attributes
from datasets_toolkit.schema.columns import compute_offsets, gather_segments
from datasets_toolkit.schema.masks import POLYGONS
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

CORNER_COUNT = 8
"""The number of coordinates that precede the class in a row of YOLOv5's oriented boxes."""

_COCO_KEYPOINT_SHAPE = (17, 3)
_MIN_ROWS_FOR_ERROR = 10
"""So many polygons are unlikely to have one vertex count by chance."""


def locate_names(tokens: Ragged) -> tuple[Ints, Ints]:
    """The class is the first run of words, if that starts the row or follows four corners.

    Otherwise it is the first token.
    """
    starts, stops = np.zeros(len(tokens), np.int64), np.ones(len(tokens), np.int64)
    word_indices = np.flatnonzero(np.isnan(tokens.items))
    rows, first_words, word_counts = np.unique(
        tokens.find_rows(word_indices), return_index=True, return_counts=True
    )
    first_indices = word_indices[first_words] - tokens.offsets[rows]
    last_indices = word_indices[first_words + word_counts - 1] - tokens.offsets[rows]
    is_oriented = (first_indices == CORNER_COUNT) & (tokens.lengths[rows] == last_indices + 2)
    is_name = (last_indices - first_indices < word_counts) & ((first_indices == 0) | is_oriented)
    starts[rows[is_name]], stops[rows[is_name]] = first_indices[is_name], last_indices[is_name] + 1
    return starts, stops


def convert_rows(
    batch: RecordBatch, config: YoloConfig | None, options: ReadOptions, *, is_detections: bool
) -> tuple[RecordBatch, KeypointShape | None]:
    """Give each valid row its box, polygon, keypoints and score, and reject the others.

    Returns:
        The batch, whose objects are still `NumberRows`, and the shape of their keypoints.
    """
    option_prefix = "det_" if is_detections else ""
    has_fifth_number = (get_number_rows(batch).numbers.lengths > 4).any()
    if options.boxes not in (None, "cxcywh") or (options.boxes and has_fifth_number):
        # The user may mean plain text, whose score comes first.
        raise catalogue.BOX_FORMAT_NOT_APPLICABLE.make_error(
            option_prefix=option_prefix, box_format=options.boxes
        )
    batch = _mark_normalised_images(batch, is_detections)
    shape = config.keypoint_shape if config else None
    if is_detections and (keypoint_count := shape[0] if shape else options.keypoint_count):
        shape = _match_keypoint_count(get_number_rows(batch), keypoint_count) or shape
    if shape is None and not (config and config.declares_task):
        shape, problems = _infer_keypoint_shape(batch, is_detections)
        batch = batch.with_problems(problems)
    batch = _split_off_scores(batch, shape, options, is_detections)
    is_in_pixels = _find_pixel_rows(batch, checks_vertices=not is_detections and shape is None)
    # A single outlier among detections is evaluated as it is.
    if not is_detections or 2 * is_in_pixels.sum() > len(is_in_pixels):
        template = catalogue.NOT_NORMALISED
        batch = reject_rows(batch, is_in_pixels, template, option_prefix=option_prefix)
    rows = get_number_rows(batch)
    rows = rows.with_columns(box=convert_from_box_format(rows.box, "cxcywh"))
    batch, has_points = replace(batch, objects=rows), rows.numbers.lengths > 4
    if not has_points.any():
        return batch, shape
    if not is_detections and not has_points.all():
        batch = batch.with_problems(_report_mixed_rows(batch, has_points, shape))
    if shape is None:
        return replace(batch, objects=_with_polygons(rows, has_points)), None
    return _with_keypoints(batch, shape, has_points, is_detections), shape


def compute_extents(rings: Ragged) -> Floats:
    """Return the (N, 4) `x, y, w, h` around each of N non-empty rings of `x, y, ...`."""
    points, starts = rings.items.reshape(-1, 2), rings.offsets[:-1] // 2
    top_left = np.minimum.reduceat(points, starts)
    return np.hstack([top_left, np.maximum.reduceat(points, starts) - top_left])


def threshold_confidences(visibility: Floats) -> tuple[Floats, Bools]:
    """Replace confidences by 2 from 0.5 up, and otherwise by 0.

    Args:
        visibility: (N, K) third values of keypoints. A row with a fraction has confidences.

    Returns:
        The (N, K) visibilities, and the (N,) mask of the rows that changed.
    """
    is_confidence = np.asarray((visibility % 1 != 0).any(axis=1))
    return np.where(is_confidence[:, None], 2.0 * (visibility >= 0.5), visibility), is_confidence


def report_number_rows(batch: RecordBatch, rows: Bools, template: ProblemTemplate) -> list[Problem]:
    """Return one problem for the `NumberRows` of an (N,) mask, if there are any."""
    return template.report_rows(
        None, rows, lambda row: locate_number_row(batch, row), max_locations=100
    )


def _mark_normalised_images(batch: RecordBatch, is_detections: bool) -> RecordBatch:
    """A row of four corners, a class name and `difficult` is in pixels, as all of its file is."""
    rows = get_number_rows(batch)
    is_oriented = rows.class_index > 0
    is_normalised = np.ones(len(batch.images), bool)
    if not is_detections:
        is_normalised[rows.image[is_oriented]] = False
    batch = replace(batch, images=batch.images.with_columns(normalised=is_normalised))
    if is_oriented.any():
        difficult = np.where(is_oriented, rows.get_last_numbers(1)[:, 0] > 0, -1).astype(np.int8)
        numbers = _truncate_rows(rows.numbers, rows.numbers.lengths - is_oriented)
        batch = replace(batch, objects=rows.with_columns(difficult=difficult, numbers=numbers))
    return reject_rows(batch, is_oriented == is_normalised[rows.image], catalogue.MALFORMED_ROW)


def _match_keypoint_count(rows: NumberRows, keypoint_count: int) -> KeypointShape | None:
    """Return the shape for which most detections are poses, preferably with a score alone."""
    for trailing_count in (1, 2, 0):
        for value_count in (3, 2):
            length = 4 + keypoint_count * value_count + trailing_count
            if 2 * (rows.numbers.lengths == length).sum() > len(rows):
                return keypoint_count, value_count
    return None


def _infer_keypoint_shape(
    batch: RecordBatch, is_detections: bool
) -> tuple[KeypointShape | None, list[Problem]]:
    """Tell poses from polygons by the rows of all splits."""
    parts = [get_number_rows(part) for part in (batch, batch.unselected) if part is not None]
    lengths = np.unique(np.concatenate([rows.numbers.lengths for rows in parts]))
    if len(lengths) != 1 or lengths[0] < 6 or not len(batch.objects):
        return None, []
    table = np.concatenate([rows.numbers.items for rows in parts]).reshape(-1, lengths[0])[:, 4:]
    row_count, width = table.shape
    location = locate_number_row(batch, 0)._replace(line=None, detail="")
    shape: KeypointShape | None = None
    if (width == 52 and row_count > 1) or (is_detections and width in (52, 53)):
        shape = _COCO_KEYPOINT_SHAPE
    elif width % 3 == 0 and not is_detections:
        has_visibilities = np.isin(table[:, 2::3], (0, 1, 2)).all()
        shape = (width // 3, 3) if has_visibilities else None
    if shape is not None:
        return shape, [catalogue.POSE_ASSUMED.report(location, keypoint_count=shape[0])]
    oriented_box_width = 5 + (is_detections and bool((table[:, -1] % 1 == 0).all()))
    if width <= oriented_box_width or row_count == 1:
        return None, []
    option_prefix = "det_" if is_detections else ""
    if row_count >= _MIN_ROWS_FOR_ERROR:
        raise catalogue.POSE_OR_POLYGON.make_error(location, option_prefix=option_prefix)
    problem = catalogue.POSE_OR_POLYGON.report(location, option_prefix=option_prefix)
    return None, [problem.with_severity("warning")]


def _split_off_scores(
    batch: RecordBatch, shape: KeypointShape | None, options: ReadOptions, is_detections: bool
) -> RecordBatch:
    """Move the number after each shape to `score`, and reject the rows of an invalid length."""
    rows = get_number_rows(batch)
    lengths = rows.numbers.lengths
    shape_lengths = _compute_shape_lengths(rows, shape, options, is_detections)
    trailing_counts = lengths - shape_lengths
    if not trailing_counts.any() and not is_detections:
        return batch
    scores = np.full(len(rows), np.nan)
    has_score = trailing_counts > 0
    scores[has_score] = rows.numbers.items[(rows.numbers.offsets[:-1] + shape_lengths)[has_score]]
    is_scored = bool(2 * has_score.sum() > len(rows))
    is_valid = (trailing_counts == is_scored) | (is_detections & (trailing_counts == 2))
    if options.default_score is not None:
        is_valid |= trailing_counts <= 1
    if is_scored and (trailing_counts <= 1).all() and _are_track_ids(scores, rows.image):
        if is_detections and options.default_score is None:
            row = int(np.nanargmax(scores))
            raise catalogue.TRACK_IDS_AS_SCORES.make_error(locate_number_row(batch, row))
        if not is_detections:
            attributes = [{"track_id": int(value)} if value >= 0 else None for value in scores]
            rows = rows.with_columns(attributes=make_optional_attributes(attributes))
        is_scored, is_valid = False, np.ones(len(rows), bool)
    elif is_detections and len(rows) and not is_scored and options.default_score is None:
        raise catalogue.NO_SCORES.make_error(locate_number_row(batch, int(has_score.argmin())))
    elif (has_score & is_valid).any():
        rows = rows.with_columns(score=scores)
    if shape is None:
        template = catalogue.MALFORMED_SCORED_ROW if is_scored else catalogue.MALFORMED_ROW
    else:
        template = (
            catalogue.MALFORMED_SCORED_POSE_ROW if is_scored else catalogue.MALFORMED_POSE_ROW
        )
    batch = replace(batch, objects=rows)
    batch = reject_rows(batch, ~is_valid, template, keypoint_count=shape and shape[0])
    rows = get_number_rows(batch)
    numbers = _truncate_rows(rows.numbers, shape_lengths[is_valid])
    return replace(batch, objects=rows.with_columns(numbers=numbers))


def _compute_shape_lengths(
    rows: NumberRows, shape: KeypointShape | None, options: ReadOptions, is_detections: bool
) -> Ints:
    """Return how many of each row's numbers are its box, polygon or pose."""
    lengths = rows.numbers.lengths
    if shape is not None:
        pose_length = 4 + shape[0] * shape[1]
        return np.where(lengths >= pose_length, pose_length, 4)
    shape_lengths = lengths - lengths % 2
    if is_detections:
        # A confidence and a track id look like a vertex. The id 1 may also be the image's edge.
        last_numbers, can_be_tracked = rows.get_last_numbers(1)[:, 0], shape_lengths == lengths
        is_tracked = can_be_tracked & (lengths >= 6) & (last_numbers >= 1) & (last_numbers % 1 == 0)
        expects_scores = options.default_score is None or (last_numbers[is_tracked] > 1).any()
        if expects_scores and 2 * is_tracked.sum() > can_be_tracked.sum():
            shape_lengths = shape_lengths - 2 * is_tracked
    return shape_lengths


def _are_track_ids(values: Floats, image: Rows) -> bool:
    """Whether (N,) values, or NaN, are integers, not only 0 and 1, and distinct in each image."""
    has_value = ~np.isnan(values)
    values = values[has_value]
    if not ((values % 1 == 0).all() and values.min() >= 0 and values.max() > 1):
        return False
    return len(np.unique(np.column_stack([image[has_value], values]), axis=0)) == len(values)


def _truncate_rows(numbers: Ragged, lengths: Ints) -> Ragged:
    return gather_segments(numbers.items, numbers.offsets[:-1], lengths)


def _find_pixel_rows(batch: RecordBatch, checks_vertices: bool) -> Bools:
    """Mark the rows that should be normalised and are not."""
    rows = get_number_rows(batch)
    numbers = rows.numbers
    indices = np.flatnonzero(np.abs(numbers.items) > MAX_NORMALISED)
    row_indices = numbers.find_rows(indices)
    is_in_pixels = np.zeros(len(rows), bool)
    is_in_pixels[row_indices[checks_vertices | (indices - numbers.offsets[row_indices] < 4)]] = True
    return is_in_pixels & (rows.class_index == 0)


def _report_mixed_rows(
    batch: RecordBatch, has_points: Bools, shape: KeypointShape | None
) -> list[Problem]:
    if shape is not None:
        return report_number_rows(batch, ~has_points, catalogue.BOX_AMONG_POSES)
    image = batch.objects.image
    is_in_mixed_file = np.isin(image, image[has_points])
    return [
        *report_number_rows(batch, ~has_points & is_in_mixed_file, catalogue.BOX_IN_POLYGON_FILE),
        *report_number_rows(batch, ~is_in_mixed_file, catalogue.BOX_IN_POLYGON_DATASET),
    ]


def _with_polygons(rows: NumberRows, is_polygon: Bools) -> NumberRows:
    rings, box = rows.numbers.take(is_polygon), rows.box.copy()
    box[is_polygon] = compute_extents(rings)
    masks = Masks.from_segmentations([]).make_empty_rows(len(rows))
    masks = masks.with_columns(
        kind=np.where(is_polygon, POLYGONS, 0).astype(np.uint8),
        polygons=Ragged(rings, compute_offsets(is_polygon.astype(np.int64))),
        size=np.zeros((len(rows), 2), np.int64),
    )
    return rows.with_columns(box=box, mask=masks)


def _with_keypoints(
    batch: RecordBatch, shape: KeypointShape, is_pose: Bools, is_detections: bool
) -> RecordBatch:
    rows = get_number_rows(batch)
    numbers = rows.numbers
    points = gather_segments(numbers.items, numbers.offsets[:-1] + 4, numbers.lengths - 4).items
    points = points.reshape(-1, *shape)
    if shape[1] == 2:  # For Ultralytics, a point at the origin or below 0 is missing.
        points = np.dstack([points, 2.0 * ((points >= 0).all(axis=2) & points.any(axis=2))])
    elif rows.score is None and not is_detections:
        is_changed = np.zeros(len(rows), bool)
        points[:, :, 2], is_changed[is_pose] = threshold_confidences(points[:, :, 2])
        problems = report_number_rows(batch, is_changed, catalogue.VISIBILITY_FROM_CONFIDENCE)
        batch = batch.with_problems(problems)
    labelled_counts = np.zeros(len(rows), np.int32)
    labelled_counts[is_pose] = (points[:, :, 2] > 0).sum(axis=1)
    keypoints = Ragged(points.ravel(), compute_offsets(is_pose * 3 * shape[0]))
    objects = rows.with_columns(keypoints=keypoints, num_keypoints=labelled_counts)
    return replace(batch, objects=objects)
