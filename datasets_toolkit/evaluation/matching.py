"""The match step, and the table of outcomes from which every metric is computed.

A setting is one area range at one IoU threshold. Its index is `area_index * T + threshold_index`.
"""

from dataclasses import dataclass
from itertools import batched, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_toolkit.evaluation import matching_kernels as kernels
from datasets_toolkit.evaluation import ranking_kernels
from datasets_toolkit.evaluation.inputs import (
    EvalInputs,
    compute_counted_bins,
    get_effective_thresholds,
    rank_images,
)
from datasets_toolkit.evaluation.overlap import iter_overlapping_pairs
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.ranking import (
    CandidatePairs,
    find_candidates,
    group_rows_by_key,
    partition_for_threads,
    sort_by_score,
)
from datasets_toolkit.geometry.arrays import Bools, Bytes, Flags, Floats, Ints, Rows
from datasets_toolkit.geometry.codes import look_up_codes
from datasets_toolkit.parallel import map_ordered, map_row_slices

Bitmasks = NDArray[np.uint64]
"""One bit for each setting: setting i is bit i % 64 of word i // 64."""

IGNORED, FALSE_POSITIVE, TRUE_POSITIVE = -1, 0, 1


class MatchedObjects(NamedTuple):
    """The object that each matched detection is assigned to, in each setting.

    Attributes:
        truth_index: (M, A * T) int32 indices into the ground truth of `EvalInputs`, or -1.
        overlap: (M, A * T) float64 IoU or OKS, or NaN.
    """

    truth_index: Rows
    overlap: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Matches:
    """The N evaluated detections, sorted by class and then descending score, with their outcomes.

    Most detections overlap no object, so the bitmasks are stored only for the M that do.

    Attributes:
        protocol: The evaluation rules.
        object_counts: (A, K) int64 numbers of objects that are not ignored.
        offsets: (K + 1,) int64. Class k has the positions that `offsets[k:k + 2]` delimits.
        row: (N,) int32 indices into the detections, or -1 if they were streamed.
        score: (N,) float64 confidences.
        rank: (N,) int32 0-based ranks within the detection's image and class.
        size_bin: (N,) uint8, as in `EvalInputs`.
        matched: (M,) int32 ascending positions of the detections that reach the minimum overlap
            with an object.
        true_positive: (words, M) uint64. The settings in which each of those is a TP.
        ignored: (words, M) uint64. The settings in which its match makes it neither TP nor FP.
        matched_objects: The assigned objects, if they were recorded.
    """

    protocol: Protocol
    object_counts: Ints
    offsets: Ints
    row: Rows
    score: Floats
    rank: Rows
    size_bin: Bytes
    matched: Rows
    true_positive: Bitmasks
    ignored: Bitmasks
    matched_objects: MatchedObjects | None = None

    def get_setting_index(self, threshold_index: int = 0, area_index: int = 0) -> int:
        """Return the bit index of an IoU threshold and an area range."""
        return area_index * len(self.protocol.iou_thresholds) + threshold_index

    def get_outcomes(self, threshold_index: int = 0, area_index: int = 0) -> Flags:
        """Return each detection's outcome in one setting, under the highest detection limit.

        Args:
            threshold_index: An index into `protocol.iou_thresholds`.
            area_index: An index into `protocol.area_ranges`.

        Returns:
            (N,) int8: `TRUE_POSITIVE`, `FALSE_POSITIVE` or `IGNORED`.
        """
        word, bit = divmod(self.get_setting_index(threshold_index, area_index), 64)
        is_in_range = compute_counted_bins(self.protocol)[area_index][self.size_bin]
        is_counted = is_in_range & (self.rank < self.protocol.caps[-1])
        outcome: Flags = is_counted.astype(np.int8) - np.int8(1)  # FALSE_POSITIVE or IGNORED.
        for bitmasks, value in ((self.true_positive, TRUE_POSITIVE), (self.ignored, IGNORED)):
            outcome[self.matched[bitmasks[word] & np.uint64(1 << bit) != 0]] = value
        return outcome


class _MatchingInputs(NamedTuple):
    """One batch of overlapping pairs, indexed for the matching kernels.

    Attributes:
        pairs: The P pairs, sorted by detection.
        pair_offsets: (M + 1,) int64. Delimits each matched detection's pairs.
        class_offsets: (K + 1,) int64. Delimits each class's matched detections.
        effective_overlap: (P,) float64. The value to compare with the thresholds: the overlap, or
            infinity where that reaches the object's `iou_threshold_override`.
        has_positive_score: (M,) bool.
    """

    pairs: CandidatePairs
    pair_offsets: Ints
    class_offsets: Ints
    effective_overlap: Floats
    has_positive_score: Bools


class _WordState(NamedTuple):
    """The up to 64 settings of one bitmask word, and the state that batches share.

    Attributes:
        setting_count: The number of settings.
        thresholds: (t,) float64 distinct IoU thresholds, ascending.
        cumulative_bits: (t + 1,) uint64. Entry i has the settings of the lowest i thresholds.
        truth_ignored: (G,) uint64. The settings in which each object is ignored.
        truth_matched: (G,) uint64. The settings in which each object is matched so far.
    """

    setting_count: int
    thresholds: Floats
    cumulative_bits: Bitmasks
    truth_ignored: Bitmasks
    truth_matched: Bitmasks


def match_detections(inputs: EvalInputs, *, record_matched_objects: bool = False) -> Matches:
    """Rank the detections, compute their overlaps, and match them greedily in every setting.

    Args:
        inputs: The aligned ground truth and detections.
        record_matched_objects: Whether to fill `Matches.matched_objects`.

    Returns:
        The outcome of every evaluated detection.

    Raises:
        DtkError: As `iter_overlapping_pairs`.
    """
    detections, protocol, images = inputs.detections, inputs.protocol, inputs.truth.images
    tie_break_key = None
    if protocol.score_ties == "image":
        tie_break_key = look_up_codes(rank_images(images), detections.image)
    ranking = group_rows_by_key(
        inputs.detection_category, len(detections.categories), then_by=tie_break_key
    )
    del tie_break_key
    score = sort_by_score(ranking, detections.score)
    rank, candidates = find_candidates(
        ranking,
        detections.image,
        inputs.truth_offsets,
        inputs.truth_image,
        len(images),
        protocol.caps[-1],
    )
    size_bin = np.empty(len(rank), np.uint8)
    map_row_slices(
        lambda rows: ranking_kernels.gather_bytes(
            ranking.rows[rows], inputs.size_bin, size_bin[rows]
        ),
        len(rank),
    )
    word_states = _create_word_states(inputs)
    class_boundaries = ranking.offsets.astype(np.int32)
    matched_batches, outcome_batches, object_batches = [], [], []
    # Batches are in rank order, so carrying `truth_matched` equals matching all pairs at once.
    for pairs in iter_overlapping_pairs(inputs, candidates):
        pair_offsets = np.flatnonzero(
            np.diff(pairs.candidate_index, prepend=np.int32(-1), append=np.int32(-1))
        )
        pair_offsets = pair_offsets if len(pair_offsets) else np.zeros(1, np.int64)
        matched = look_up_codes(candidates.position, pairs.candidate_index.take(pair_offsets[:-1]))
        matching_inputs = _MatchingInputs(
            pairs,
            pair_offsets,
            matched.searchsorted(class_boundaries),
            _apply_threshold_overrides(inputs, pairs),
            score.take(matched) > 0,
        )
        outcomes, pair_index = _match_all_settings(
            inputs, matching_inputs, word_states, record_matched_objects
        )
        matched_batches.append(matched)
        outcome_batches.append(outcomes)
        if record_matched_objects:
            # A `pair_index` of -1 selects the appended value.
            object_batches.append(
                MatchedObjects(
                    np.append(pairs.truth_index, np.int32(-1))[pair_index],
                    np.append(pairs.overlap, np.nan)[pair_index],
                )
            )
    true_positive, ignored = _concatenate_batches(outcome_batches, axis=2)
    matched_objects = None
    if record_matched_objects:
        matched_objects = MatchedObjects(
            _concatenate_batches([batch.truth_index for batch in object_batches]),
            _concatenate_batches([batch.overlap for batch in object_batches]),
        )
    return Matches(
        protocol=protocol,
        object_counts=inputs.count_objects(),
        offsets=ranking.offsets,
        row=ranking.rows,
        score=score,
        rank=rank,
        size_bin=size_bin,
        matched=_concatenate_batches(matched_batches),
        true_positive=true_positive,
        ignored=ignored,
        matched_objects=matched_objects,
    )


def _concatenate_batches[Scalar: np.generic](
    batches: list[NDArray[Scalar]], axis: int = 0
) -> NDArray[Scalar]:
    """Concatenate `batches`, without a copy if there is only one."""
    return batches[0] if len(batches) == 1 else np.concatenate(batches, axis=axis)


def _apply_threshold_overrides(inputs: EvalInputs, pairs: CandidatePairs) -> Floats:
    if inputs.iou_threshold_override is None:
        return pairs.overlap
    reaches_override = pairs.overlap >= inputs.iou_threshold_override[pairs.truth_index]
    return np.where(reaches_override, np.inf, pairs.overlap)


def _create_word_states(inputs: EvalInputs) -> list[_WordState]:
    """Return the state of each word of settings, with no object matched."""
    settings = product(
        range(len(inputs.protocol.area_ranges)), get_effective_thresholds(inputs.protocol)
    )
    word_states = []
    for word_settings in batched(settings, 64, strict=False):
        bits_by_threshold: dict[float, int] = {}
        bits_by_area: dict[int, int] = {}
        for bit, (area_index, threshold) in enumerate(word_settings):
            bits_by_threshold[threshold] = bits_by_threshold.get(threshold, 0) | 1 << bit
            bits_by_area[area_index] = bits_by_area.get(area_index, 0) | 1 << bit
        thresholds = np.array(sorted(bits_by_threshold))
        threshold_bits = [bits_by_threshold[threshold] for threshold in thresholds.tolist()]
        cumulative_bits = np.array([0, *threshold_bits], np.uint64).cumsum(dtype=np.uint64)
        truth_ignored = np.zeros(len(inputs.truth_rows), np.uint64)
        for area_index, bits in bits_by_area.items():
            truth_ignored |= inputs.truth_ignored[area_index] * np.uint64(bits)
        truth_matched = np.zeros_like(truth_ignored)
        word_states.append(
            _WordState(
                len(word_settings), thresholds, cumulative_bits, truth_ignored, truth_matched
            )
        )
    return word_states


def _match_all_settings(
    inputs: EvalInputs,
    matching_inputs: _MatchingInputs,
    word_states: list[_WordState],
    should_record_pairs: bool,
) -> tuple[Bitmasks, Rows]:
    """Return the (2, words, M) TP and ignored bitmasks, and (M, settings or 0) pair indices."""
    matched_count = len(matching_inputs.pair_offsets) - 1
    outcomes = np.empty((2, len(word_states), matched_count), np.uint64)
    pair_indices = []
    for word, word_state in enumerate(word_states):
        column_count = word_state.setting_count if should_record_pairs else 0
        pair_indices.append(np.full((matched_count, column_count), -1, np.int32))
        outputs = outcomes[0, word], outcomes[1, word], pair_indices[-1]
        _match_word(inputs, matching_inputs, word_state, outputs)
    return outcomes, np.hstack(pair_indices)


def _match_word(
    inputs: EvalInputs,
    matching_inputs: _MatchingInputs,
    word_state: _WordState,
    outputs: tuple[Bitmasks, Bitmasks, Rows],
) -> None:
    """Fill `outputs` for the settings of `word_state`, and update its `truth_matched`."""
    pairs, pair_offsets, class_offsets, effective_overlap, has_positive_score = matching_inputs
    _, thresholds, cumulative_bits, truth_ignored, truth_matched = word_state
    above_threshold = np.empty(len(effective_overlap), np.uint64)
    is_region = inputs.is_region.view(np.uint8)
    arrays = pairs.truth_index, pairs.overlap, above_threshold, truth_ignored, is_region

    def match_classes(partition: slice) -> None:
        detection_range = slice(class_offsets[partition.start], class_offsets[partition.stop])
        offsets = pair_offsets[detection_range.start : detection_range.stop + 1]
        pair_range = slice(offsets[0], offsets[-1])
        kernels.fill_threshold_masks(
            effective_overlap[pair_range], thresholds, cumulative_bits, above_threshold[pair_range]
        )
        out = outputs[0][detection_range], outputs[1][detection_range], outputs[2][detection_range]
        if inputs.protocol.matching == "best-free":
            last_wins_ties = inputs.protocol.last_wins_ties
            kernels.match_best_unmatched(offsets, *arrays, last_wins_ties, truth_matched, *out)
        else:
            is_positive = has_positive_score[detection_range].view(np.uint8)
            kernels.match_best_only(offsets, *arrays, is_positive, truth_matched, *out)

    map_ordered(match_classes, partition_for_threads(class_offsets))
