"""Reports each rule that ignored or excluded objects or detections, with their number."""

from collections.abc import Iterator
from typing import SupportsInt

import numpy as np

from datasets_toolkit.evaluation.inputs import EvalInputs
from datasets_toolkit.evaluation.matching import Matches
from datasets_toolkit.evaluation.overlap import report_geometry_warnings
from datasets_toolkit.evaluation.protocols import UNLIMITED_DETECTIONS
from datasets_toolkit.geometry.box_kernels import count_degenerate_boxes
from datasets_toolkit.parallel import map_row_slices
from datasets_toolkit.schema import Categories, Location, Problem
from datasets_toolkit.schema.geometries import GEOMETRIES
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

_MAX_DEGENERATE_LOCATIONS = 10


def report_exclusions(inputs: EvalInputs, matches: Matches) -> list[Problem]:
    """Return a warning or a notice for each rule that applied to at least one row."""
    return [
        *_report_truth_rules(inputs),
        *_report_detection_rules(inputs, matches),
        *_report_detection_limit(inputs, matches),
        *report_geometry_warnings(inputs),
    ]


def report_count(
    template: ProblemTemplate, count: SupportsInt, **parameters: object
) -> list[Problem]:
    """Return one problem with `count` occurrences and no locations, or none if `count` is 0."""
    return [template.report(count=int(count), **parameters)] if count else []


def report_classes_without_objects(
    matches: Matches, categories: Categories, class_count: int
) -> list[Problem]:
    """Report the classes that have detections but no objects, so that their AP is undefined.

    Args:
        matches: The result of matching.
        categories: The classes of `matches`.
        class_count: How many of the first classes to consider.

    Returns:
        One problem, with each such class's name and number of detections, or none.
    """
    detection_counts = np.diff(matches.offsets)[:class_count]
    return catalogue.CLASS_WITHOUT_OBJECTS.report_rows(
        categories,
        (matches.object_counts[0, :class_count] == 0) & (detection_counts > 0),
        lambda row: Location(detail=f"{categories.name[row]}: {detection_counts[row]:,}"),
    )


def _report_truth_rules(inputs: EvalInputs) -> Iterator[Problem]:
    objects, protocol = inputs.truth.objects, inputs.protocol
    yield from report_count(
        catalogue.DIFFICULT_IGNORED if protocol.ignores_difficult else catalogue.DIFFICULT_COUNTED,
        objects.flag("difficult").sum(),
        protocol=protocol.name,
    )
    is_crowd, is_group = objects.flag("crowd"), objects.flag("group_of")
    if protocol.federation == "openimages":
        yield from report_count(catalogue.GROUP_COUNTED, (is_group & ~is_crowd).sum())
    else:
        is_crowd = is_crowd | is_group
    yield from report_count(
        catalogue.CROWD_IGNORED if protocol.ignores_crowds else catalogue.CROWD_COUNTED,
        is_crowd.sum(),
        protocol=protocol.name,
    )
    if protocol.federation and inputs.truth.labels is None:
        yield catalogue.NO_VERIFIED_LABELS.report()
    excluded_count = max(0, len(objects) - len(inputs.truth_rows))
    yield from report_count(catalogue.OBJECT_EXCLUDED, excluded_count)
    yield from report_count(
        catalogue.AREA_ESTIMATED,
        inputs.estimated_area_count,
        factor=GEOMETRIES[inputs.task].box_area_factor,
    )
    if not len(objects):
        yield catalogue.NO_OBJECTS.report()


def _report_detection_rules(inputs: EvalInputs, matches: Matches) -> Iterator[Problem]:
    detections, protocol = inputs.detections, inputs.protocol
    if not len(detections):
        yield catalogue.NO_DETECTIONS.report()
    if GEOMETRIES[inputs.task].is_box and protocol.federation is None:
        degenerate_counts = map_row_slices(
            lambda rows: count_degenerate_boxes(detections.box[rows]), len(detections)
        )
        if any(degenerate_counts):
            yield from catalogue.DEGENERATE_DETECTION.report_rows(
                detections,
                (detections.box[:, 2] <= 0) | (detections.box[:, 3] <= 0),
                inputs.locate_detection,
                max_locations=_MAX_DEGENERATE_LOCATIONS,
            )
    excluded_count = len(detections) - len(matches.row)
    if protocol.federation is None:
        if excluded_count and protocol.image_cap != UNLIMITED_DETECTIONS:
            over_limit_count = (np.bincount(detections.image) - protocol.image_cap).clip(0).sum()
            yield from report_count(
                catalogue.DETECTION_OVER_IMAGE_LIMIT,
                over_limit_count,
                max_detections=protocol.image_cap,
            )
            excluded_count -= int(over_limit_count)
        template = catalogue.DETECTION_BLACKLISTED
    elif protocol.image_cap == UNLIMITED_DETECTIONS:
        template = catalogue.DETECTION_UNVERIFIED
    else:
        template = catalogue.DETECTION_UNVERIFIED_OR_OVER_LIMIT
    yield from report_count(template, excluded_count, max_detections=protocol.image_cap)
    yield from report_classes_without_objects(
        matches, detections.categories, len(inputs.truth.categories)
    )


def _report_detection_limit(inputs: EvalInputs, matches: Matches) -> Iterator[Problem]:
    max_detections = inputs.protocol.caps[-1]
    if max_detections == UNLIMITED_DETECTIONS:
        return
    yield from report_count(
        catalogue.DETECTION_OVER_LIMIT,
        np.count_nonzero(matches.rank >= max_detections),
        max_detections=max_detections,
    )
    is_counted = ~inputs.truth_ignored[0]
    image = inputs.truth_image[is_counted]
    if len(image) <= max_detections or np.bincount(image).max() <= max_detections:
        return
    group_key = image
    if inputs.protocol.image_cap == UNLIMITED_DETECTIONS:  # The limit is per image and class.
        class_sizes = np.diff(inputs.truth_offsets)
        category = np.repeat(np.arange(len(class_sizes)), class_sizes)
        group_key = category[is_counted] << 32 | image
    group_sizes = np.unique(group_key, return_counts=True)[1]
    yield from report_count(
        catalogue.MAX_DETECTIONS_LIMITS_RECALL,
        np.count_nonzero(group_sizes > max_detections),
        max_detections=max_detections,
    )
