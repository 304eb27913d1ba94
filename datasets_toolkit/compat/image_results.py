"""Converts between a match table and `evalImgs`: a dict for each class, area range and image."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from datasets_toolkit.compat import dict_kernels as kernels
from datasets_toolkit.evaluation.inputs import EvalInputs, compute_counted_bins
from datasets_toolkit.evaluation.matching import Bitmasks, Matches, match_detections
from datasets_toolkit.evaluation.protocols import AreaRange, Protocol
from datasets_toolkit.evaluation.ranking import Groups, sort_by_score
from datasets_toolkit.geometry.arrays import Bools, Floats, Ids
from datasets_toolkit.schema import Objects, make_object_column
from datasets_toolkit.schema.columns import compute_offsets

ZERO_ID_SENTINEL = 0.5
"""Represents id 0 in `dtMatches` and `gtMatches`, where 0 means no match. `int` restores it."""


def build_image_results(inputs: EvalInputs, params: Any) -> list[Any]:
    """Match the detections, and build `evalImgs`.

    Args:
        inputs: The result of `build_eval_inputs` for `params`.
        params: pycocotools' `Params`.

    Returns:
        A flat list over (classes, area ranges, images). An entry is None where the image has
        neither an object nor a detection of the class.
    """
    matches = match_detections(inputs, record_matched_objects=True)
    assert matches.matched_objects is not None
    image_count, threshold_count = len(params.imgIds), len(params.iouThrs)
    class_count, area_count = len(matches.offsets) - 1, len(params.areaRng)
    # A key encodes a (class, image) pair as `class_index * image_count + image_index`.
    class_keys = np.arange(class_count) * image_count
    truth_keys = class_keys.repeat(np.diff(inputs.truth_offsets)) + inputs.truth_image
    detection_keys = (
        class_keys.repeat(np.diff(matches.offsets)) + inputs.detections.image[matches.row]
    )
    kept_rows = np.flatnonzero(matches.rank < inputs.protocol.caps[-1])
    kept_rows = kept_rows[np.argsort(detection_keys[kept_rows], kind="stable")]
    column_of_row = np.empty(len(detection_keys), np.int64)
    column_of_row[kept_rows] = np.arange(len(kept_rows))
    pair_keys = np.union1d(truth_keys, detection_keys)
    boundary_keys = np.append(pair_keys, class_count * image_count)
    truth_offsets = truth_keys.searchsorted(boundary_keys)
    detection_offsets = detection_keys[kept_rows].searchsorted(boundary_keys)
    category, image = np.divmod(pair_keys, image_count)
    image_ids = make_object_column(params.imgIds)[image].tolist()
    category_ids = make_object_column(params.catIds if params.useCats else [-1])[category].tolist()
    truth_ids = _get_ids(inputs.truth.objects)[inputs.truth_rows]
    detection_ids = _get_ids(inputs.detections)[matches.row[kept_rows]]
    encoded_truth_ids, encoded_detection_ids = _encode_ids(truth_ids), _encode_ids(detection_ids)
    detection_id_list, score_list = detection_ids.tolist(), matches.score[kept_rows].tolist()
    is_outside_range = compute_counted_bins(inputs.protocol)[:, matches.size_bin[kept_rows]] == 0

    image_results: list[Any] = [None] * (class_count * area_count * image_count)
    for area_index, area_range in enumerate(params.areaRng):
        settings = slice(area_index * threshold_count, (area_index + 1) * threshold_count)
        matched_truth = matches.matched_objects.truth_index[:, settings]
        # Matches are in descending confidence and the last assignment wins, so `gtMatches` of a
        # crowd has its lowest-confidence detection, as in pycocotools.
        match_index, threshold_index = np.nonzero(matched_truth >= 0)
        detection_index = column_of_row[matches.matched[match_index]]
        truth_index = matched_truth[match_index, threshold_index]
        truth_ignored = inputs.truth_ignored[area_index]
        detection_matches = np.zeros((threshold_count, len(kept_rows)))
        detection_matches[threshold_index, detection_index] = encoded_truth_ids[truth_index]
        detection_ignored = np.tile(is_outside_range[area_index], (threshold_count, 1))
        detection_ignored[threshold_index, detection_index] = truth_ignored[truth_index]
        truth_matches = np.zeros((threshold_count, len(truth_ids)))
        truth_matches[threshold_index, truth_index] = encoded_detection_ids[detection_index]
        truth_order = np.lexsort((truth_ignored, truth_keys))
        kernels.fill_image_results(
            image_results,
            (category * area_count + area_index) * image_count + image,
            image_ids,
            category_ids,
            area_range,
            params.maxDets[-1],
            detection_offsets,
            (detection_id_list, score_list, detection_matches, detection_ignored),
            truth_offsets,
            (
                truth_ids[truth_order].tolist(),
                truth_matches[:, truth_order],
                truth_ignored[truth_order].astype(np.int64),
            ),
        )
    return image_results


def convert_to_matches(results_by_class: list[list[Any]], protocol: Protocol) -> Matches:
    """Convert one area range of `evalImgs` to a match table.

    Args:
        results_by_class: For each class, its dicts in image order, without the None entries.
        protocol: The IoU thresholds, recall points and maximum detection counts.

    Returns:
        A match table with a single area range.

    Raises:
        ValueError: If a score is NaN, or the arrays' shapes are inconsistent.
    """
    image_results = list(chain.from_iterable(results_by_class))
    class_offsets = compute_offsets(list(map(len, results_by_class)))
    score_lists = [result["dtScores"] for result in image_results]
    detection_offsets = compute_offsets(list(map(len, score_lists)))
    score = np.fromiter(chain.from_iterable(score_lists), np.float64, detection_offsets[-1])
    shape = len(protocol.iou_thresholds), len(score)
    is_match, is_ignored = (
        np.concatenate(
            [np.zeros((shape[0], 0), bool), *[result[key] for result in image_results]],
            axis=1,
            dtype=bool,
            casting="unsafe",
        )
        for key in ("dtMatches", "dtIgnore")
    )
    if np.isnan(score).any() or not is_match.shape == is_ignored.shape == shape:
        raise ValueError("evalImgs has a NaN score, or arrays of unequal length")
    # The leading 1 is not counted, and lets a class have no dicts.
    object_counts = [
        np.count_nonzero(np.concatenate([[1], *[result["gtIgnore"] for result in results]]) == 0)
        for results in results_by_class
    ]
    ranked = Groups(detection_offsets[class_offsets], np.arange(len(score), dtype=np.int32))
    ranked_score = sort_by_score(ranked, score)
    rank = np.arange(len(score)) - detection_offsets[:-1].repeat(np.diff(detection_offsets))
    matched = np.flatnonzero(np.take((is_match | is_ignored).any(axis=0), ranked.rows))
    matched_columns = ranked.rows[matched]
    return Matches(
        # `dtIgnore` already reflects the area range. Size bin 1 is the lower edge of this
        # placeholder range, so every detection is inside it.
        protocol=replace(protocol, area_ranges=(AreaRange("", 0, 1),)),
        object_counts=np.array([object_counts], np.int64),
        offsets=ranked.offsets,
        row=ranked.rows,
        score=ranked_score,
        rank=rank[ranked.rows].astype(np.int32),
        size_bin=np.ones(len(score), np.uint8),
        matched=matched.astype(np.int32),
        true_positive=_pack_bitmasks((is_match & ~is_ignored).take(matched_columns, axis=1)),
        ignored=_pack_bitmasks(is_ignored.take(matched_columns, axis=1)),
    )


def _get_ids(objects: Objects) -> Ids:
    return np.arange(1, len(objects) + 1) if objects.id is None else objects.id


def _encode_ids(ids: Ids) -> Floats:
    """Return `ids` as non-zero float64 values. All are -1 if any id is not numeric."""
    try:
        encoded_ids = ids.astype(np.float64)
    except ValueError:
        return np.full(len(ids), -1.0)
    return np.where(encoded_ids == 0, ZERO_ID_SENTINEL, encoded_ids)


def _pack_bitmasks(flags: Bools) -> Bitmasks:
    """Pack (T, N) bool into (ceil(T / 64), N) uint64: row i becomes bit i % 64 of row i // 64."""
    bitmasks = np.zeros((-(-len(flags) // 64), flags.shape[1]), np.uint64)
    for setting_index, is_set in enumerate(flags):
        bitmasks[setting_index // 64] |= is_set * np.uint64(1 << setting_index % 64)
    return bitmasks
