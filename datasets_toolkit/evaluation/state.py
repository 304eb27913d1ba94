"""The state of a streaming evaluation, and its merge into the `Matches` of a single pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.evaluation.exclusions import report_classes_without_objects, report_exclusions
from datasets_toolkit.evaluation.inputs import EvalInputs, rank_ids
from datasets_toolkit.evaluation.matching import Bitmasks, Matches, match_detections
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.evaluation.ranking import group_rows_by_key, sort_by_score
from datasets_toolkit.geometry import duplicates
from datasets_toolkit.geometry.arrays import Bools, Bytes, Ints, Rows
from datasets_toolkit.schema import Categories, Location, Problem, group_problems, make_id_column
from datasets_toolkit.schema.attach import Key
from datasets_toolkit.schema.columns import compute_offsets
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

CompactArray = np.ndarray[Any, np.dtype[Any]]
"""Numbers in the smallest dtype that represents them exactly."""

_DATASET_LEVEL_CODES = ("no-objects", "no-detections", "no-verified-labels")
"""The problems that are true of the merged result only if every partial result has them."""

_MAX_DUPLICATE_LOCATIONS = 20


class ClassSortedRows(NamedTuple):
    """Objects or detections that are sorted by class, so that the class is run-length encoded.

    Attributes:
        class_sizes: (K,) numbers of rows.
        image: (rows,) indices into `PartialMatches.image_ids`.
    """

    class_sizes: CompactArray
    image: CompactArray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartialMatches:
    """The matches of some images, without their geometry.

    Every row keeps its image index, so that a merge can drop duplicate images.

    Attributes:
        image_ids: Each image's id, or None if it has none.
        objects: The G evaluated ground-truth objects.
        is_object_counted: (A, G) bool. True where an object is not ignored.
        excluded_detections: The detections that the protocol does not evaluate.
        detections: The N evaluated detections.
        score: (N,) float32 if that is exact, else float64.
        rank: (N,) as in `Matches`.
        size_bin: (N,) as in `Matches`.
        matched: (M,) as in `Matches`.
        true_positive: (words, M) as in `Matches`.
        ignored: (words, M) as in `Matches`.
        problems: The rules that ignored or excluded rows of these images.
    """

    image_ids: tuple[Key | None, ...]
    objects: ClassSortedRows
    is_object_counted: Bools
    excluded_detections: ClassSortedRows
    detections: ClassSortedRows
    score: CompactArray
    rank: CompactArray
    size_bin: Bytes
    matched: CompactArray
    true_positive: Bitmasks
    ignored: Bitmasks
    problems: tuple[Problem, ...]

    @classmethod
    def from_inputs(cls, inputs: EvalInputs, image_ids: Sequence[Key | None]) -> PartialMatches:
        """Match `inputs`, whose images have `image_ids`, and keep what a merge needs."""
        matches, detections = match_detections(inputs), inputs.detections
        is_excluded = inputs.detection_category < 0
        excluded = group_rows_by_key(
            np.where(is_excluded, detections.category, np.int32(-1)), len(detections.categories)
        )
        with np.errstate(over="ignore", under="ignore"):
            score_float32 = matches.score.astype(np.float32)
        return cls(
            image_ids=tuple(image_ids),
            objects=_pack_rows(inputs.truth_offsets, inputs.truth_image),
            is_object_counted=~inputs.truth_ignored,
            excluded_detections=_pack_rows(excluded.offsets, detections.image.take(excluded.rows)),
            detections=_pack_rows(matches.offsets, detections.image.take(matches.row)),
            score=score_float32 if (score_float32 == matches.score).all() else matches.score,
            rank=_cast_to_smallest_dtype(matches.rank),
            size_bin=matches.size_bin,
            matched=_cast_to_smallest_dtype(matches.matched),
            true_positive=matches.true_positive,
            ignored=matches.ignored,
            problems=tuple(
                replace(problem, table=None, rows=None)  # A table would keep the geometry alive.
                for problem in report_exclusions(inputs, matches)
                if problem.code != catalogue.CLASS_WITHOUT_OBJECTS.code  # The merge decides this.
            ),
        )


class MergedMatches(NamedTuple):
    """The result of `merge_partial_matches`.

    Attributes:
        matches: The matches of all distinct images.
        detection_counts: (K,) int64 numbers of detections, including the excluded ones.
        problems: The rules that ignored or excluded rows, and any duplicate images.
    """

    matches: Matches
    detection_counts: Ints
    problems: tuple[Problem, ...]


def merge_partial_matches(
    partials: Sequence[PartialMatches],
    class_mappings: Sequence[Rows],
    classes: Categories,
    protocol: Protocol,
) -> MergedMatches:
    """Merge partial results. Of several images with one id, only the first counts.

    Args:
        partials: One or more partial results, in insertion order.
        class_mappings: For each partial result, its classes' int32 indices in `classes`.
        classes: The K classes of the merged result.
        protocol: The rules with which all of `partials` were matched.

    Returns:
        The matches that a single pass over all images gives, with their counts and problems.
    """
    image_ids = [image_id for partial in partials for image_id in partial.image_ids]
    image_offsets = compute_offsets([len(partial.image_ids) for partial in partials])
    image_starts = image_offsets[:-1].astype(np.int32)
    first_occurrence = duplicates.find_first_occurrences(image_ids)
    is_duplicate = duplicates.is_duplicate(first_occurrence)

    def unpack_rows(row_sets: list[ClassSortedRows]) -> tuple[Rows, Rows]:
        """Return each row's merged class index, or -1 in a duplicate image, and image index."""
        categories = [
            class_mapping[: len(rows.class_sizes)].repeat(rows.class_sizes)
            for rows, class_mapping in zip(row_sets, class_mappings, strict=True)
        ]
        images = [rows.image + start for rows, start in zip(row_sets, image_starts, strict=True)]
        category, image = np.concatenate(categories), np.concatenate(images, dtype=np.int32)
        if is_duplicate.any():
            category[is_duplicate[image]] = -1
        return category, image

    def count_by_class(category: Rows) -> Ints:
        return np.bincount(category + 1, minlength=len(classes) + 1)[1:]

    object_category, object_image = unpack_rows([partial.objects for partial in partials])
    is_object_counted = np.hstack([partial.is_object_counted for partial in partials])
    category, image = unpack_rows([partial.detections for partial in partials])
    score = np.concatenate([partial.score for partial in partials], dtype=np.float64)
    image_rank = _rank_images_for_ties(image_ids)
    # If the images were added in rank order, concatenation already orders equal scores.
    is_in_rank_order = (np.diff(image_rank) > 0).all()
    ranking = group_rows_by_key(
        category, len(classes), then_by=None if is_in_rank_order else image_rank.take(image)
    )
    ranked_score = sort_by_score(ranking, score)
    matched, columns = _remap_matched(partials, ranking.rows)
    matches = Matches(
        protocol=protocol,
        object_counts=np.array(
            [count_by_class(object_category[is_counted]) for is_counted in is_object_counted]
        ),
        offsets=ranking.offsets,
        row=np.broadcast_to(np.int32(-1), len(ranking.rows)),  # There is no table to index.
        score=ranked_score,
        rank=np.concatenate([partial.rank for partial in partials])
        .take(ranking.rows)
        .astype(np.int32),
        size_bin=np.concatenate([partial.size_bin for partial in partials]).take(ranking.rows),
        matched=matched,
        true_positive=np.hstack([partial.true_positive for partial in partials]).take(columns, 1),
        ignored=np.hstack([partial.ignored for partial in partials]).take(columns, 1),
    )
    problems = _merge_problems(partials)
    problems += report_classes_without_objects(matches, classes, len(classes))
    if is_duplicate.any():
        # An image's number of objects and sum of scores serve as a checksum of its content.
        object_counts = np.bincount(object_image, minlength=len(image_ids))
        score_sums = np.bincount(image, score, len(image_ids))
        is_conflicting = object_counts != object_counts[first_occurrence]
        is_conflicting |= ~np.isclose(score_sums, score_sums[first_occurrence], rtol=1e-3)
        problems += _report_duplicate_images(image_ids, is_duplicate, is_conflicting)
    excluded_category, _ = unpack_rows([partial.excluded_detections for partial in partials])
    detection_counts = np.diff(ranking.offsets) + count_by_class(excluded_category)
    return MergedMatches(matches, detection_counts, tuple(problems))


def _rank_images_for_ties(image_ids: Sequence[Key | None]) -> Rows:
    """Return the key that orders equal scores: by id, then by insertion order for the rest."""
    has_id = np.array([image_id is not None for image_id in image_ids], bool)
    id_column = make_id_column([image_id for image_id in image_ids if image_id is not None])
    image_rank = np.arange(len(id_column), len(id_column) + len(has_id), dtype=np.int32)
    image_rank[has_id] = rank_ids(id_column)
    return image_rank


def _cast_to_smallest_dtype(values: CompactArray) -> CompactArray:
    """`values` must be integers >= 0."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def _pack_rows(class_offsets: Ints, image: Rows) -> ClassSortedRows:
    class_sizes = np.diff(class_offsets)
    return ClassSortedRows(_cast_to_smallest_dtype(class_sizes), _cast_to_smallest_dtype(image))


def _remap_matched(partials: Sequence[PartialMatches], ranked_rows: Rows) -> tuple[Rows, Ints]:
    """Return the merged `Matches.matched`, and each one's column in the concatenated bitmasks."""
    offsets = compute_offsets([len(partial.score) for partial in partials])
    matched_rows = np.concatenate(
        [partial.matched + offsets[index] for index, partial in enumerate(partials)]
    )
    is_matched = np.zeros(offsets[-1], bool)
    is_matched[matched_rows] = True
    matched = np.flatnonzero(is_matched.take(ranked_rows))
    column_by_row = np.empty(offsets[-1], np.int32)
    column_by_row[matched_rows] = np.arange(len(matched_rows))
    return matched.astype(np.int32), column_by_row.take(ranked_rows.take(matched))


def _merge_problems(partials: Sequence[PartialMatches]) -> list[Problem]:
    problems = group_problems(problem for partial in partials for problem in partial.problems)
    return [
        replace(problem, count=1) if problem.code in _DATASET_LEVEL_CODES else problem
        for problem in problems
        if problem.code not in _DATASET_LEVEL_CODES or problem.count == len(partials)
    ]


def _report_duplicate_images(
    image_ids: Sequence[Key | None], is_duplicate: Bools, is_conflicting: Bools
) -> list[Problem]:
    def locate_image(index: int) -> Location:
        return Location(detail=f"image {image_ids[index]!r}")

    return [
        *catalogue.DUPLICATE_IMAGE.report_rows(
            None,
            is_duplicate & ~is_conflicting,
            locate_image,
            max_locations=_MAX_DUPLICATE_LOCATIONS,
        ),
        *catalogue.CONFLICTING_DUPLICATE_IMAGE.report_rows(
            None, is_conflicting, locate_image, max_locations=_MAX_DUPLICATE_LOCATIONS
        ),
    ]
