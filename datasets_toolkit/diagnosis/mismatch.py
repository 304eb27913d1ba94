"""Searches a sample of the images for a convention mismatch that explains a low mAP."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, product

import numpy as np

from datasets_toolkit.diagnosis.fixes import Fix, Fixes, compute_fixed_boxes, parse_fixes
from datasets_toolkit.evaluation.ranking import group_rows_by_key, sort_by_score
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows
from datasets_toolkit.geometry.box_kernels import count_greedy_matches
from datasets_toolkit.schema import Dataset, Detections, Objects, UsageError
from datasets_toolkit.schema.columns import compute_offsets

CLASS_FIXES = tuple(
    map(
        parse_fixes,
        (
            *("classes+1", "classes-1", "coco80", "classes-1,coco80"),
            *("coco91", "coco91,classes+1", "indices", "classes-1,indices"),
            *("sorted-indices", "classes-1,sorted-indices"),
        ),
    )
)
"""The candidate corrections of class numbering. Of those that fit equally, the first is named."""
_BOX_FORMAT_FIXES = tuple(
    map(
        parse_fixes,
        ("", "corners", "sizes", "centres", "top-left", "sizes,centres", "top-left,corners"),
    )
)
_AXIS_FIXES = parse_fixes(""), parse_fixes("swapped")
_NORMALISATION_FIXES = parse_fixes("normalised,normalised-one-based,normalised-zero-based")

_IOU_THRESHOLDS = np.array([0.5, 0.65, 0.8])
_MAX_IMAGES = 300
_MAX_OBJECTS = 3000
_MAX_DETECTIONS_PER_IMAGE = 100
_MAX_PAIRS = 150_000
"""The number of (detection, object) pairs that one fit may compare."""
_MIN_FIT_DETECTIONS = 30
"""Takes precedence over `_MAX_PAIRS`, since a gain on fewer detections is rarely significant."""
_MIN_FIT_FRACTION = 0.25
"""The fraction of the maximum fit that even a mediocre model reaches without a mismatch."""
_MIN_GAIN_FACTOR = 1.3
_MAX_NORMALISED = 3
"""Coordinates below this may be fractions of the image size, with a reader's offset."""
_RELATIVE_TOLERANCE = 0.03
"""Fits, and estimated sizes, are treated as equal within this relative difference."""


class MismatchSample:
    """Evenly spaced images, each with its top detections: as many as it has objects.

    The fit of a candidate fix is its TP count, summed over three IoU thresholds. The
    class-agnostic fit reveals a box mismatch even if the classes are mismatched too. A fit
    uses only as many of each image's top detections as `_MAX_PAIRS` allows.

    Args:
        truth: The ground truth.
        detections: The detections, joined to `truth`.

    Attributes:
        truth: The sampled images and their boxes.
        detections: The sampled detections, from which scale factors are estimated.
        fit_detections: The subset of `detections` on which fits are computed.
    """

    def __init__(self, truth: Dataset, detections: Detections) -> None:
        objects, image_count = truth.objects, len(truth.images)
        object_counts = np.bincount(objects.image, minlength=image_count)
        object_counts[np.bincount(detections.image, minlength=image_count) == 0] = 0
        eligible_images = np.flatnonzero(object_counts)
        stride = max(
            1,
            math.ceil(len(eligible_images) / _MAX_IMAGES),
            math.ceil(object_counts.sum() / _MAX_OBJECTS),
        )
        sampled_images = eligible_images[::stride]
        object_counts = object_counts[sampled_images]
        index_in_sample = np.full(image_count, -1, np.int32)
        index_in_sample[sampled_images] = np.arange(len(sampled_images))
        is_sampled = index_in_sample >= 0

        # The order of the objects is the one that `count_greedy_matches` requires.
        rows = np.flatnonzero(is_sampled.take(objects.image)).astype(np.int32)
        image, box = index_in_sample[objects.image[rows]], objects.box[rows]
        with np.errstate(all="ignore"):
            order = np.lexsort((box[:, 0] + box[:, 2] / 2, image))
        self.truth = Dataset(
            images=truth.images.take(sampled_images),
            categories=truth.categories,
            objects=Objects(
                image=image[order], category=objects.category[rows[order]], box=box[order]
            ),
        )
        self._truth_offsets = compute_offsets(object_counts).astype(np.int32)

        groups = group_rows_by_key(index_in_sample.take(detections.image), len(sampled_images))
        sort_by_score(groups, detections.score)
        image = index_in_sample[detections.image[groups.rows]]
        rank = np.arange(len(image)) - groups.offsets[image]
        keep_mask = rank < object_counts.clip(0, _MAX_DETECTIONS_PER_IMAGE)[image]
        rows, image, rank = groups.rows[keep_mask], image[keep_mask], rank[keep_mask]
        self.detections = Detections(
            image=image,
            category=detections.category[rows],
            box=detections.box[rows],
            score=detections.score[rows],
            images=self.truth.images,
            categories=detections.categories,
        )
        is_fitted = rank < _compute_rank_limit(rank, object_counts[image])
        self.fit_detections, self._fit_rows = self.detections.take(is_fitted), rows[is_fitted]

    def find_box_fixes(self) -> Fixes:
        """Return the simplest box fixes that significantly improve the fit, or () if none do."""
        baseline_fit = self.compute_class_agnostic_fit(())
        if baseline_fit * _MIN_GAIN_FACTOR > self._max_fit:
            return ()
        fits = {fixes: self.compute_class_agnostic_fit(fixes) for fixes in self._iter_candidates()}
        min_fit = max(fits.values()) * (1 - _RELATIVE_TOLERANCE)
        top_candidates = [fixes for fixes in fits if fits[fixes] >= min_fit]
        best_fixes = min(top_candidates, key=_compute_complexity)
        if not self.is_significant_gain(baseline_fit, fits[best_fixes]):
            return ()
        if best_fixes[-1].arguments:
            # Prefer a round value that fits equally well: report an estimate of 637 as 640.
            min_complexity = _compute_complexity(best_fixes)
            tied_candidates = [
                fixes for fixes in top_candidates if _compute_complexity(fixes) == min_complexity
            ]
            for digit_count in (1, 2):
                rounded_candidates = [
                    (*fixes[:-1], rounded_fix)
                    for fixes in tied_candidates
                    for rounded_fix in _iter_rounded_fixes(fixes[-1], digit_count)
                ]
                fits = {
                    fixes: self.compute_class_agnostic_fit(fixes) for fixes in rounded_candidates
                }
                if max(fits.values(), default=0) >= min_fit:
                    return max(fits, key=fits.__getitem__)
        return best_fixes

    def describe_mismatch_without_sizes(self) -> str | None:
        """Describe a mismatch whose fix would need the image sizes, or return None."""
        if not len(self.detections):
            return None
        truth_box, detections = self.truth.objects.box, self.fit_detections
        if np.abs(detections.box).max() < _MAX_NORMALISED < np.median(truth_box[:, 2:]):
            return Fix("normalised").description
        with np.errstate(all="ignore"):
            factors = self._truth_corners / _compute_mean_corners(
                self.detections.box, self.detections
            )
            box = detections.box * np.tile(factors, 2)[detections.image]
        # The factors of an image with one object would align any detection with it.
        is_tested = np.diff(self._truth_offsets)[detections.image] > 1
        baseline_fit, scaled_fit = (
            self._count_matches(
                np.where(is_tested[:, None], boxes, 0),
                detections.category,
                self.truth.objects.category,
            )
            for boxes in (detections.box, box)
        )
        is_accurate = 2 * scaled_fit >= is_tested.sum() * len(_IOU_THRESHOLDS)
        if is_accurate and self.is_significant_gain(baseline_fit, scaled_fit):
            return "the boxes refer to resized images"
        return None

    def compute_class_agnostic_fit(self, fixes: Fixes) -> int:
        """Return the fit under box `fixes`, ignoring classes, or 0 if they need unknown sizes."""
        with suppress(UsageError):
            return self._count_true_positives(
                fixes,
                np.zeros(len(self.fit_detections), np.int32),
                np.zeros(len(self.truth.objects), np.int32),
            )
        return 0

    def compute_fit(self, fixes: Fixes, relabelled_detections: Detections) -> int:
        """Compute the class-aware fit.

        Args:
            fixes: The box fixes to apply.
            relabelled_detections: The original detections, row for row, with the classes to use.

        Returns:
            The TP count, summed over the three IoU thresholds.
        """
        category = relabelled_detections.category[self._fit_rows]
        return self._count_true_positives(fixes, category, self.truth.objects.category)

    def is_significant_gain(self, baseline_fit: int, new_fit: int) -> bool:
        """Return whether `new_fit` is significantly better than `baseline_fit`.

        It must reach `_MIN_FIT_FRACTION` of the maximum fit, and exceed `baseline_fit` both by
        `_MIN_GAIN_FACTOR` and by three standard errors of a difference of Poisson counts.
        """
        min_fit = max(_MIN_GAIN_FACTOR * baseline_fit, _MIN_FIT_FRACTION * self._max_fit, 1)
        standard_error = math.sqrt(new_fit + baseline_fit)
        return new_fit >= min_fit and new_fit - baseline_fit >= 3 * standard_error

    @property
    def _max_fit(self) -> int:
        return len(self.fit_detections) * len(_IOU_THRESHOLDS)

    def _count_true_positives(
        self, fixes: Fixes, detection_category: Rows, truth_category: Rows
    ) -> int:
        """Return the fit under `fixes`, given the classes of `fit_detections` and the objects."""
        box = compute_fixed_boxes(self.fit_detections, self.truth, fixes)
        return self._count_matches(box, detection_category, truth_category)

    def _count_matches(self, box: Floats, detection_category: Rows, truth_category: Rows) -> int:
        """Return the fit of `fit_detections` with (detections, 4) `box` as their boxes."""
        return count_greedy_matches(
            np.ascontiguousarray(box),
            self.fit_detections.image,
            detection_category,
            self.truth.objects.box,
            self._truth_offsets,
            truth_category,
            _IOU_THRESHOLDS,
        )

    @cached_property
    def _truth_corners(self) -> Floats:
        return _compute_mean_corners(self.truth.objects.box, self.truth.objects)

    def _iter_candidates(self) -> Iterator[Fixes]:
        """Yield the plausible combinations of axis order, box format and coordinate scale."""
        yield ()
        if not len(self.detections):
            return
        magnitudes = np.abs(self.detections.box).max(axis=1)
        median_magnitude = np.sort(magnitudes)[len(magnitudes) // 2]
        for axis_fixes, box_format_fixes in product(_AXIS_FIXES, _BOX_FORMAT_FIXES):
            if median_magnitude < _MAX_NORMALISED and self.truth.images.normalised is None:
                yield from ((*axis_fixes, fix, *box_format_fixes) for fix in _NORMALISATION_FIXES)
                continue
            unscaled_fixes = (*axis_fixes, *box_format_fixes)
            yield unscaled_fixes
            if median_magnitude > 10 * self.truth.images.width.max():
                yield (Fix("pixels"), *unscaled_fixes)
            box = compute_fixed_boxes(self.detections, self.truth, unscaled_fixes)
            yield from ((*unscaled_fixes, fix) for fix in self._estimate_scaling_fixes(box))

    def _estimate_scaling_fixes(self, box: Floats) -> Iterator[Fix]:
        """Yield each scaling fix, with its arguments estimated from (detections, 4) `box`.

        An image's scale is the ratio of the mean bottom-right corner of its detections to that of
        its objects. The estimate is the median over the images.
        """
        images = self.truth.images
        size = np.column_stack([images.width, images.height])
        with np.errstate(all="ignore"):
            ratio = _compute_mean_corners(box, self.detections) / self._truth_corners
            # A letterbox has no padding along the longer axis.
            long_axis_ratio = np.where(size[:, 0] >= size[:, 1], ratio[:, 0], ratio[:, 1])[:, None]
            estimates_by_name = {
                "scale": 1 / ratio,
                "longest": long_axis_ratio * size.max(axis=1, keepdims=True),
                "letterbox": long_axis_ratio * size.max(axis=1, keepdims=True),
                "shortest": long_axis_ratio * size.min(axis=1, keepdims=True),
                "resized": ratio * size,
            }
            # One call for all columns, because its fixed cost dominates.
            medians = iter(np.median(np.hstack([*estimates_by_name.values()]), axis=0).tolist())
        for name, estimates in estimates_by_name.items():
            arguments = list(islice(medians, estimates.shape[1]))
            if all(1e-8 < value < 1e8 for value in arguments):
                yield Fix(name, tuple(_round_significant(value, 3) for value in arguments))


def _compute_rank_limit(rank: Ints, pair_counts: Ints) -> int:
    """Return how many of each image's top detections a fit uses.

    Args:
        rank: (D,) int64 0-based rank of each detection within its image.
        pair_counts: (D,) int64 number of objects in each detection's image.
    """
    max_limit = np.bincount(rank, pair_counts).cumsum().searchsorted(_MAX_PAIRS, "right")
    min_limit = np.bincount(rank).cumsum().searchsorted(_MIN_FIT_DETECTIONS) + 1
    return int(max(max_limit, min_limit))


def _compute_mean_corners(box: Floats, table: Objects) -> Floats:
    """Return (images, 2) float64: the mean bottom-right corner of `box`, by `table.image`."""
    box_counts: Ints = np.bincount(table.image)
    bottom_right = box[:, :2] + box[:, 2:]
    return np.column_stack(
        [np.bincount(table.image, coordinate) / box_counts for coordinate in bottom_right.T]
    )


def _compute_complexity(fixes: Fixes) -> tuple[int, int]:
    """Return a sort key: the number of fixes with estimated arguments, then of all fixes."""
    return sum(bool(fix.arguments) for fix in fixes), len(fixes)


def _iter_rounded_fixes(fix: Fix, digit_count: int) -> Iterator[Fix]:
    """Yield `fix` with round arguments within tolerance, first with one value for both axes.

    A round value has `digit_count` significant digits, or is the reciprocal of such a value (for
    a scale factor), or is a multiple of 32 (for a size).
    """
    for values in ((sum(fix.arguments) / len(fix.arguments),), fix.arguments):
        candidates = [[_round_significant(value, digit_count) for value in values]]
        if fix.name == "scale":
            reciprocals = [_round_significant(1 / value, digit_count) for value in values]
            candidates.append([_round_significant(1 / value, 5) for value in reciprocals])
        else:
            candidates.append([32.0 * round(value / 32) for value in values])
        for arguments in candidates:
            if np.allclose(arguments, fix.arguments, rtol=_RELATIVE_TOLERANCE, atol=0):
                yield Fix(fix.name, tuple(arguments))


def _round_significant(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")
