"""Computes AP on bootstrap resamples of the images, without matching again.

A resample is a weight for each image: an image that is sampled twice has weight 2.
"""

from collections.abc import Iterable

import numpy as np

from datasets_toolkit.diagnosis import bootstrap_kernels as kernels
from datasets_toolkit.diagnosis.outcomes import compute_group_indices
from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, IGNORED, Matches
from datasets_toolkit.geometry.arrays import Floats, Ints, Rows


def sample_images(image_count: int, seed: int, resample_index: int) -> Ints:
    """Sample `image_count` images with replacement.

    Args:
        image_count: The number of images in the ground truth.
        seed: The seed of the whole bootstrap.
        resample_index: Also seeds the generator, so that the result does not depend on how the
            resamples are divided among threads.

    Returns:
        (image_count,) int64 image indices.
    """
    return np.random.default_rng([seed, resample_index]).integers(image_count, size=image_count)


def compute_image_weights(image_count: int, seed: int, resample_indices: Iterable[int]) -> Rows:
    """Return (images, resamples) int32: how often `sample_images` samples each image."""
    sample_counts = [
        np.bincount(sample_images(image_count, seed, resample_index), minlength=image_count)
        for resample_index in resample_indices
    ]
    return np.ascontiguousarray(np.transpose(sample_counts), np.int32)


class Resampler:
    """One model's match table, arranged for computing AP under image weights.

    A candidate is a detection whose outcome is neither FP at every IoU threshold nor ignored at
    every one. The constant FPs between two consecutive candidates form a segment, of which only
    the total weight matters.

    Args:
        inputs: The aligned ground truth and detections.
        matches: The match table of `inputs`.

    Attributes:
        image_count: The number of images in the ground truth.
    """

    def __init__(self, inputs: EvalInputs, matches: Matches) -> None:
        protocol, is_counted = matches.protocol, ~inputs.truth_ignored[0]
        self.image_count = len(inputs.truth.images)
        self._truth_image = inputs.truth_image[is_counted]
        self._truth_offsets = np.flatnonzero(is_counted).searchsorted(inputs.truth_offsets)
        recall_points = protocol.recall_points if protocol.interpolation == "points" else ()
        self._recall_points = np.sort(np.array(recall_points, np.float64))

        threshold_indices = range(len(protocol.iou_thresholds))
        outcome = np.array(
            [matches.get_outcomes(index)[matches.matched] for index in threshold_indices], np.int8
        )
        is_candidate = (outcome != FALSE_POSITIVE).any(axis=0) & (outcome != IGNORED).any(axis=0)
        candidates, image = matches.matched[is_candidate], inputs.detections.image[matches.row]
        self._candidate_outcome = np.ascontiguousarray(outcome[:, is_candidate])
        self._candidate_offsets = candidates.searchsorted(matches.offsets)
        self._candidate_image = image[candidates]

        # FPs ranked after a class's last candidate do not affect interpolated precision.
        last_candidate = np.append(np.int32(-1), candidates)[self._candidate_offsets[1:]]
        is_constant_fp = matches.get_outcomes() == FALSE_POSITIVE
        is_constant_fp[candidates] = False
        fp_indices = np.flatnonzero(is_constant_fp)
        fp_category = compute_group_indices(matches.offsets)[fp_indices]
        fp_indices = fp_indices[fp_indices < last_candidate[fp_category]]
        self._fp_image = image[fp_indices]
        self._fp_offsets = np.append(0, fp_indices.searchsorted(candidates))

    def compute_ap(self, image_weights: Rows) -> Floats:
        """Compute AP for a block of resamples.

        Args:
            image_weights: (images, resamples) int32, C-contiguous.

        Returns:
            (IoU thresholds, classes, resamples) float64. NaN where a resample has no object of
            the class.

        Raises:
            ValueError: If `image_weights` has the wrong number of rows or a negative value.
        """
        if len(image_weights) != self.image_count or image_weights.min(initial=0) < 0:
            raise ValueError(f"image_weights must have {self.image_count} rows of values >= 0")
        resample_count = image_weights.shape[1]
        object_counts = _sum_weights(self._truth_offsets, self._truth_image, image_weights)
        capacity = int(np.diff(self._candidate_offsets).max(initial=0)) + 1
        ap = np.zeros((len(self._candidate_outcome), len(object_counts), resample_count))
        kernels.fill_ap(
            self._candidate_offsets,
            self._candidate_image,
            self._candidate_outcome,
            _sum_weights(self._fp_offsets, self._fp_image, image_weights),
            object_counts,
            image_weights,
            self._recall_points,
            np.empty((1, resample_count), np.int32),
            np.empty((capacity, resample_count), np.int32),
            np.empty((capacity, resample_count)),
            np.empty((resample_count, int(object_counts.max(initial=0)) + 1)),
            ap,
        )
        ap[:, object_counts == 0] = np.nan
        return ap


def _sum_weights(offsets: Ints, image: Rows, image_weights: Rows) -> Rows:
    """Return (segments, resamples) int32: the total weight of each segment of `image`."""
    sums = np.empty((len(offsets) - 1, image_weights.shape[1]), np.int32)
    kernels.fill_sums(offsets, image, image_weights, sums)
    return sums
