"""Searches for a box-format or class-numbering mismatch that would explain a low AP."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from datasets_toolkit.api.problems import suppress_warning_logs
from datasets_toolkit.api.scoring.detection_source import DetectionSource
from datasets_toolkit.diagnosis.fixes import (
    Fixes,
    apply_box_fixes,
    describe_fixes,
    format_fixes,
    parse_fixes,
)
from datasets_toolkit.diagnosis.mismatch import CLASS_FIXES, MismatchSample
from datasets_toolkit.evaluation.pipeline import run_pipeline
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.schema import (
    Dataset,
    Detections,
    DtkError,
    Keys,
    Location,
    Problem,
    RawDetections,
)
from datasets_toolkit.schema.geometries import GEOMETRIES, Task
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_MIN_AP_GAIN = 0.02
"""A fix that is found on the sample is reported only if AP on all images rises by this much."""


def detect_mismatch(
    truth: Dataset,
    detections: Detections,
    task: Task,
    source: DetectionSource | None,
    baseline_ap: float,
    compute_ap: Callable[[Detections], float],
) -> tuple[Problem, ...]:
    """Search a sample of the images for the `det_fix` that best aligns the detections.

    Args:
        truth: The ground truth.
        detections: The detections, joined to `truth`.
        task: Box fixes are tried only for "bbox".
        source: How to read the detections again. Without it, no class fix is tried.
        baseline_ap: The AP of `detections`.
        compute_ap: Returns the AP of corrected detections on all images.

    Returns:
        One `likely-mismatch` warning that names the fix, or no problem.
    """
    sample = MismatchSample(truth, detections)
    box_fixes = sample.find_box_fixes() if GEOMETRIES[task].is_box else ()
    class_fixes: Fixes = ()
    corrected = detections
    if source is not None:
        class_fixes, corrected = _find_class_fixes(
            truth, detections, task, source, sample, box_fixes
        )
    if not (fixes := (*box_fixes, *class_fixes)):
        return ()
    try:
        corrected = apply_box_fixes(corrected, truth, box_fixes)
    except DtkError:  # An image outside the sample has no size.
        return ()
    corrected_ap = compute_ap(corrected)
    if not corrected_ap >= baseline_ap + _MIN_AP_GAIN:
        return ()
    applied_fixes = parse_fixes(source and source.fix)
    template = catalogue.LIKELY_MISMATCH_IN_MEMORY if source is None else catalogue.LIKELY_MISMATCH
    warning = template.report(
        Location(detections.source),
        description=describe_fixes(fixes),
        fixes=format_fixes((*applied_fixes, *fixes)),
        ap=corrected_ap,
    )
    return (warning,)


def detect_streamed_mismatch(
    truth: Dataset, detections: Detections, protocol: Protocol
) -> tuple[Problem, ...]:
    """Search the first images of an `Evaluator` for a mismatch of the boxes.

    Args:
        truth: Those images and their objects. Targets have no image sizes.
        detections: Their detections.
        protocol: The rules under which a fix must raise AP.

    Returns:
        One `likely-mismatch` warning, or no problem.
    """
    sample, description = MismatchSample(truth, detections), None
    if fixes := sample.find_box_fixes():
        protocol = replace(protocol, federation=None)  # The sample has no verified labels.
        with suppress(DtkError):  # An image without a detection has no size.
            baseline_ap, corrected_ap = (
                run_pipeline(truth, candidate, protocol).metrics["AP"]
                for candidate in (detections, apply_box_fixes(detections, truth, fixes))
            )
            if corrected_ap >= baseline_ap + _MIN_AP_GAIN:
                description = describe_fixes(fixes)
    elif not truth.images.width.any():
        description = sample.describe_mismatch_without_sizes()
    if description is None:
        return ()
    return (catalogue.LIKELY_MISMATCH_STREAMED.report(description=description),)


def with_unmatched_classes(raw: RawDetections) -> RawDetections:
    """Replace numeric classes by placeholder names, so that the join accepts any class index."""
    indices = raw.categories.indices or raw.categories.ids or ()
    return replace(raw, categories=Keys([f"class index {index}" for index in indices]))


def _find_class_fixes(
    truth: Dataset,
    detections: Detections,
    task: Task,
    source: DetectionSource,
    sample: MismatchSample,
    box_fixes: Fixes,
) -> tuple[Fixes, Detections]:
    """Return the best class fixes, if any, and the detections with them applied.

    The file is read again only if ignoring the classes clearly improves the fit on the sample.
    """
    best_candidate: tuple[Fixes, Detections] = (), detections
    baseline_fit = best_fit = sample.compute_fit(box_fixes, detections)
    if not sample.is_significant_gain(baseline_fit, sample.compute_class_agnostic_fit(box_fixes)):
        return best_candidate
    with suppress_warning_logs():
        raw = source.read(task, lambda: truth)
        for fixes in CLASS_FIXES:
            with suppress(DtkError):  # The fix has moved a class index out of range.
                fix_text = format_fixes((*parse_fixes(source.fix), *fixes))
                corrected = source._replace(fix=fix_text).join(raw, truth)
                if len(corrected) == len(detections):
                    fit = sample.compute_fit(box_fixes, corrected)
                    if fit > best_fit and sample.is_significant_gain(baseline_fit, fit):
                        best_candidate, best_fit = (fixes, corrected), fit
    return best_candidate
