"""Builds an `EvaluationRequest` from paths or loaded data, and options."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from datasets_toolkit.api.loading import is_option_used, list_unused_options
from datasets_toolkit.api.options import DetectionOptions, LoadOptions, ScoreOptions
from datasets_toolkit.api.problems import log_warnings, raise_or_skip_errors, suppress_warning_logs
from datasets_toolkit.api.scoring.detection_source import DetectionSource
from datasets_toolkit.api.scoring.request import EvaluationRequest
from datasets_toolkit.api.scoring.selection import infer_task, load_blacklist, read_truth
from datasets_toolkit.evaluation import protocols
from datasets_toolkit.inspection.box_warnings import check_declared_areas
from datasets_toolkit.io.inputs import collect_inputs
from datasets_toolkit.io.interface import OptionalField
from datasets_toolkit.io.source import PathLike, exclude_paths
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Dataset,
    Detections,
    Images,
    Location,
    Problem,
    RawDetections,
    UsageError,
    make_object_column,
)
from datasets_toolkit.schema.geometries import BOXES, GEOMETRIES, KEYPOINTS, MASKS, Task
lazy from datasets_toolkit.api.scoring.mismatches import with_unmatched_classes
lazy from datasets_toolkit.evaluation.skeletons import apply_dataset_sigmas
lazy from datasets_toolkit.formats.xml.pixels import with_devkit_boxes
lazy from datasets_toolkit.schema.catalogue import api as catalogue
lazy from datasets_toolkit.schema.catalogue import evaluation as evaluation_catalogue

_IMAGE_FILES: frozenset[OptionalField] = frozenset(("image-files",))


def prepare_request(
    truth: Dataset | PathLike,
    detections: Detections | PathLike,
    options: ScoreOptions,
    requested_fields: frozenset[OptionalField] = frozenset(),
) -> EvaluationRequest:
    """Read and join the inputs of an evaluation, and resolve its task and protocol.

    Args:
        truth: The ground truth, or its path.
        detections: The detections, or their path.
        options: Validated options.
        requested_fields: The ground truth's optional fields to read, besides the task's.

    Raises:
        DataError: If an input has errors.
        UsageError: If the options conflict with each other or with the data.
    """
    task = options.get("task")
    rule_overrides = get_rule_overrides(options)
    # The result is discarded: this rejects invalid rules before any file is read.
    protocols.resolve_protocol(
        options.get("protocol") or "coco", task or BOXES.task, **rule_overrides
    )
    load_options, detection_options = _partition_options(options)
    source = DetectionSource(detections, detection_options, options.get("det_fix"))
    source.validate_fix(task)
    try:
        with exclude_paths(detections):
            raw, dataset = _read_inputs(truth, source, load_options, task, requested_fields)
    except UsageError as error:
        is_misdirected = (
            error.problems[0].code == "needs-boxes"
            and options.get("boxes")
            and not options.get("det_boxes")
            and not is_option_used(truth, load_options, "boxes")
        )
        if not is_misdirected:
            raise
        options = options | {"boxes": None, "det_boxes": options["boxes"]}
        return prepare_request(truth, detections, options, requested_fields)
    inferred_task = task or _infer_task(raw)
    if task is None:
        has_geometry = GEOMETRIES[inferred_task].is_present(dataset.objects)
        task = inferred_task if has_geometry else BOXES.task
    source.validate_fix(task)
    geometry = GEOMETRIES[task]
    protocol = protocols.resolve_protocol(
        options.get("protocol") or geometry.default_protocol or dataset.protocol,
        task,
        **rule_overrides,
    )
    if protocol.name == "imagenet-loc" and options.get("task") and not geometry.is_box:
        raise catalogue.LOCALISATION_REQUIRES_BOXES.make_error(task=task)
    blacklist, problems = load_blacklist(options.get("blacklist"), load_options, dataset, protocol)
    if len(protocol.area_ranges) > 1 or geometry is KEYPOINTS:
        problems += raise_or_skip_errors(check_declared_areas(dataset), skip_invalid=False)
    if geometry is KEYPOINTS:
        protocol, sigma_notices = apply_dataset_sigmas(protocol, dataset)
        problems += tuple(sigma_notices)
    problems += _report_geometry_choice(raw, protocol, task, options.get("task") is None)
    try:
        joined = source.join(raw, dataset)
    except DataError as error:
        if isinstance(raw, Detections) or error.problems[0].code != "class-index":
            raise
        # A class index beyond the class list suggests another numbering, so search for that fix.
        with suppress_warning_logs():
            joined = source.join(with_unmatched_classes(raw), dataset)
        request = EvaluationRequest(dataset, joined, protocol, task, blacklist, (), source)
        raise DataError((*error.problems, *request.report_mismatch(baseline_ap=0))) from None
    if isinstance(detections, Detections):
        location = Location(detections.source)
        option_warnings = [
            catalogue.LOADED_DETECTION_OPTION_UNUSED.report(location, option=option)
            for option in list_unused_options(detection_options, ())
        ]
        problems += raise_or_skip_errors(option_warnings, skip_invalid=False)
    problems = (*dataset.problems, *joined.problems, *problems)
    return EvaluationRequest(dataset, joined, protocol, task, blacklist, problems, source)


def prepare_request_without_detections(
    truth: Dataset | PathLike,
    options: ScoreOptions,
    requested_fields: frozenset[OptionalField] = frozenset(),
) -> EvaluationRequest:
    """Prepare a request with zero detections, for a caller that supplies predictions later.

    Args:
        truth: The ground truth, or its path.
        options: Validated options. `task` defaults to "bbox". The caller applies `det_names` and
            `det_boxes` to its predictions.
        requested_fields: The ground truth's optional fields to read, besides the task's.
    """
    empty_indices = np.zeros(0, np.int32)
    empty_detections = Detections(
        image=empty_indices,
        category=empty_indices,
        box=np.zeros((0, 4)),
        score=np.zeros(0),
        images=Images.from_file_names(make_object_column([])),
        categories=Categories(name=make_object_column([])),
    )
    task = options.get("task") or BOXES.task
    options = options | {"det_names": None, "det_boxes": None, "task": task}
    return prepare_request(truth, empty_detections, options, requested_fields)


def extract_load_options(options: ScoreOptions, score: float | None) -> LoadOptions:
    """Return the options of a call that has no detections.

    Args:
        options: Validated options.
        score: The call's confidence threshold.

    Raises:
        UsageError: If `score`, or any option that is not in `LoadOptions`, is set.
    """
    arguments = {**options, "score": score}
    values = {name: value for name, value in arguments.items() if value is not None}
    if unusable_options := values.keys() - LoadOptions.__annotations__.keys():
        raise catalogue.OPTION_REQUIRES_DETECTIONS.make_error(option=min(unusable_options))
    return cast(LoadOptions, values)


def get_rule_overrides(options: ScoreOptions) -> dict[str, Any]:
    """Return the keyword arguments of `resolve_protocol`: `iou`, `max_dets` and `sigmas`."""
    return {name: options.get(name) for name in ("iou", "max_dets", "sigmas")}


def _read_inputs(
    truth: Dataset | PathLike,
    source: DetectionSource,
    options: LoadOptions,
    task: Task | None,
    requested_fields: frozenset[OptionalField],
) -> tuple[Detections | RawDetections, Dataset]:
    """Read the detections, and the split and the fields of the ground truth that they require.

    A format that needs the number of keypoints causes the ground truth to be read first. It is
    then read again only if it lacks the detections' split or geometry.
    """
    early_task, early_truth = task or BOXES.task, None

    def read_truth_early() -> Dataset:
        nonlocal early_truth, requested_fields
        if early_truth is None:
            requested_fields |= KEYPOINTS.optional_fields | _IMAGE_FILES
            with suppress_warning_logs():
                early_truth = read_truth(truth, options, None, early_task, requested_fields)
        return early_truth

    with collect_inputs() as input_paths:
        raw = source.read(task, read_truth_early)
    task = task or _infer_task(raw)
    if (
        early_truth is not None
        and raw.split is None
        and (task == early_task or GEOMETRIES[task].is_present(early_truth.objects))
    ):
        dataset = early_truth
        if not isinstance(truth, Dataset):
            log_warnings(dataset.problems)
    else:
        if isinstance(raw, RawDetections) and raw.normalised:
            requested_fields |= _IMAGE_FILES  # For `with_detector_sizes`.
        if raw.follows_voc_devkit:
            requested_fields |= {"extra"}  # A copy of VOC XML records its pixel convention there.
        dataset = read_truth(truth, options, raw.split, task, requested_fields)
    if raw.follows_voc_devkit:
        dataset = with_devkit_boxes(dataset)
    if input_paths:
        dataset = replace(dataset, input_paths=dataset.input_paths | input_paths)
    return raw, dataset


def _infer_task(raw: Detections | RawDetections) -> Task:
    return infer_task(raw if isinstance(raw, Detections) else raw.objects, raw.has_explicit_boxes)


def _report_geometry_choice(
    raw: Detections | RawDetections, protocol: protocols.Protocol, task: Task, is_inferred: bool
) -> tuple[Problem, ...]:
    """Report boxes that are derived, and what follows from masks beside boxes."""
    objects = raw if isinstance(raw, Detections) else raw.objects
    has_masks = MASKS.is_present(objects) or (
        isinstance(raw, RawDetections) and raw.has_unread_masks
    )
    geometry, location = GEOMETRIES[task], Location(raw.source)
    if not raw.has_explicit_boxes:
        if geometry.is_box and len(objects):
            return (evaluation_catalogue.BOXES_DERIVED.report(location),)
    elif has_masks and geometry.is_box and is_inferred:
        return (evaluation_catalogue.MASKS_NOT_EVALUATED.report(location),)
    elif has_masks and geometry is MASKS and len(protocol.area_ranges) > 1:
        return (evaluation_catalogue.MASK_SIZE_FROM_BOX.report(location),)
    return ()


def _partition_options(options: ScoreOptions) -> tuple[LoadOptions, DetectionOptions]:
    """Return the options that read the ground truth and the detections, with every key present."""
    load_options = {name: options.get(name) for name in LoadOptions.__annotations__}
    detection_options = {
        name: options.get(f"det_{name}" if f"det_{name}" in ScoreOptions.__annotations__ else name)
        for name in DetectionOptions.__annotations__
    }
    return cast(LoadOptions, load_options), cast(DetectionOptions, detection_options)
