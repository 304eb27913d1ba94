"""ImageNet localisation: the top-1 and top-5 classification and localisation errors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from datasets_toolkit.evaluation.exclusions import report_count
from datasets_toolkit.evaluation.inputs import align_inputs
from datasets_toolkit.evaluation.overlap import iter_overlapping_pairs
from datasets_toolkit.evaluation.protocols import PROTOCOLS, Protocol
from datasets_toolkit.evaluation.ranking import find_candidates, group_rows_by_key, sort_by_score
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.evaluation.summary import compute_ratio
from datasets_toolkit.geometry.arrays import Bools, Ints, Rows
from datasets_toolkit.schema import Dataset, Detections, Problem
from datasets_toolkit.schema.scaling import require_pixels
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

_NO_RANK = np.iinfo(np.int64).max
"""The rank of a target that has no correct prediction."""

# Labels are reported as misnumbered if under 5% of at least 100 targets have their class predicted.
_MIN_TARGETS_FOR_NUMBERING_CHECK = 100
_MIN_CLASS_RECALL = 0.05


def evaluate_localisation(
    truth: Dataset,
    detections: Detections,
    blacklisted_images: Rows | None = None,
    protocol: Protocol = PROTOCOLS["imagenet-loc"],
) -> Evaluation:
    """Compute the top-k classification and localisation errors, for each k in `protocol.caps`.

    An image with objects of several classes has the mean of their errors. An image without objects
    is excluded.

    Args:
        truth: The ground-truth dataset.
        detections: Predictions whose image and category indices are those of `truth`.
        blacklisted_images: int32 indices of images to exclude from the localisation error. As in
            the devkit, they still count for the classification error.
        protocol: The evaluation rules.

    Returns:
        An evaluation with the metrics `top{k}_loc_error` and `top{k}_cls_error`, and no curves.

    Raises:
        UsageError: If `protocol` has several IoU thresholds, or if coordinates are normalised and
            an image's size is unknown.
    """
    if (threshold_count := len(protocol.iou_thresholds)) > 1:
        raise catalogue.MULTIPLE_LOCALISATION_THRESHOLDS.make_error(threshold_count=threshold_count)
    require_pixels(truth, "Evaluating localisation")
    image_count, class_count = len(truth.images), len(detections.categories)
    inputs = align_inputs(truth, detections, protocol)
    _, candidates = find_candidates(
        group_rows_by_key(detections.category, class_count),
        detections.image,
        inputs.truth_offsets,
        inputs.truth_image,
        image_count,
        len(detections),
    )

    # A target is one ground-truth class of one image. Find the rank of its first prediction with
    # the correct class, and of its first with both the correct class and a sufficient IoU.
    is_counted = ~inputs.truth_ignored[0]
    truth_category = truth.objects.category[inputs.truth_rows].astype(np.int64)
    target_keys, target_index = np.unique(
        truth_category * image_count + inputs.truth_image, return_inverse=True
    )
    rank = _rank_within_images(detections, image_count)
    class_rank, box_rank = np.full((2, len(target_keys)), _NO_RANK)
    np.minimum.at(class_rank, target_index[candidates.truth_start], rank[candidates.row])
    for pairs in iter_overlapping_pairs(inputs, candidates):
        is_correct = is_counted[pairs.truth_index]
        correct_rows = candidates.row[pairs.candidate_index[is_correct]]
        np.minimum.at(box_rank, target_index[pairs.truth_index[is_correct]], rank[correct_rows])
    counted_targets = np.unique(target_index[is_counted])
    class_rank, box_rank = class_rank[counted_targets], box_rank[counted_targets]
    category, image = np.divmod(target_keys[counted_targets], image_count)

    targets_per_image = np.bincount(image, minlength=image_count)
    is_blacklisted = np.isin(
        np.arange(image_count), [] if blacklisted_images is None else blacklisted_images
    )
    target_weights = 1 / targets_per_image[image]
    metrics = {}
    by_class: dict[str, Any] = {"objects": inputs.count_objects()[0]}
    for error_name, first_correct_rank, weights in (
        ("loc", box_rank, target_weights * ~is_blacklisted[image]),
        ("cls", class_rank, target_weights),
    ):
        for top_k in reversed(protocol.caps):
            name, errors = f"top{top_k}_{error_name}_error", weights * (first_correct_rank >= top_k)
            metrics[name] = float(compute_ratio(errors.sum(), weights.sum()))
            by_class[name] = compute_ratio(
                np.bincount(category, errors, class_count),
                np.bincount(category, weights, class_count),
            )
    max_detections = protocol.caps[-1]
    problems = [
        *_report_images(truth, detections, targets_per_image, is_blacklisted),
        *report_count(
            catalogue.PREDICTION_OVER_LIMIT,
            np.count_nonzero(rank >= max_detections),
            max_detections=max_detections,
        ),
        *report_count(catalogue.CROWD_EXCLUDED, truth.objects.is_region.sum()),
    ]
    if len(detections) and _is_likely_misnumbered(class_rank):
        problems.append(catalogue.LABELS_MISNUMBERED.report())
    return Evaluation(
        rules=protocol,
        task=inputs.task,
        metrics=metrics,
        classes=detections.categories,
        by_class=by_class,
        problems=tuple(problems),
        inputs=inputs,
    )


def _rank_within_images(detections: Detections, image_count: int) -> Ints:
    """Return (D,) 0-based ranks over all classes, by descending score and then file order."""
    groups = group_rows_by_key(detections.image, image_count)
    sort_by_score(groups, detections.score)
    rank = np.empty(len(detections), np.int64)
    rank[groups.rows] = np.arange(len(detections)) - groups.offsets[detections.image[groups.rows]]
    return rank


def _report_images(
    truth: Dataset, detections: Detections, targets_per_image: Ints, is_blacklisted: Bools
) -> Iterator[Problem]:
    has_predictions = np.bincount(detections.image, minlength=len(truth.images)) > 0
    for template, rows in (
        (catalogue.IMAGE_WITHOUT_OBJECTS, targets_per_image == 0),
        (catalogue.IMAGE_WITH_SEVERAL_CLASSES, targets_per_image > 1),
        (catalogue.IMAGE_WITHOUT_PREDICTIONS, ~has_predictions & (targets_per_image > 0)),
    ):
        yield from template.report_rows(truth.images, rows, truth.locate_image)
    yield from report_count(catalogue.IMAGE_BLACKLISTED, is_blacklisted.sum())


def _is_likely_misnumbered(class_rank: Ints) -> bool:
    if len(class_rank) < _MIN_TARGETS_FOR_NUMBERING_CHECK:
        return False
    return bool((class_rank < _NO_RANK).mean() < _MIN_CLASS_RECALL)
