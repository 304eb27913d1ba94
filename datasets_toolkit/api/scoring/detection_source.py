"""Reads and joins the detections of an evaluation, and applies `det_fix`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datasets_toolkit.api.loading import join_detections, read_detections
from datasets_toolkit.api.options import DetectionOptions
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset, Detections, Location, Objects, RawDetections
from datasets_toolkit.schema.geometries import GEOMETRIES, KEYPOINTS, MASKS, Task
from datasets_toolkit.schema.scaling import scale_objects
from datasets_toolkit.schema.validation import validate_detections
lazy from datasets_toolkit.diagnosis import fixes
lazy from datasets_toolkit.schema.catalogue import api as catalogue


class DetectionSource(NamedTuple):
    """Where detections come from, and how they are read and joined.

    Attributes:
        detections: Loaded detections, or their path.
        options: The `det_` options without their prefix, and the shared reading options.
        fix: The value of `det_fix`.
    """

    detections: Detections | PathLike
    options: DetectionOptions
    fix: str | None

    def validate_fix(self, task: Task | None) -> None:
        """Raise `UsageError` if `fix` is malformed, or changes boxes that `task` does not use."""
        if not self.fix:
            return
        for step in fixes.parse_fixes(self.fix):
            if step.name in fixes.BOX_FIX_DESCRIPTIONS and task and not GEOMETRIES[task].is_box:
                raise catalogue.FIX_REQUIRES_BOXES.make_error(fix=step, task=task)

    def read(
        self, task: Task | None, get_truth: Callable[[], Dataset]
    ) -> Detections | RawDetections:
        """Validate loaded detections, or read from the path the fields that `task` needs.

        If `task` is None, read enough to infer it: keypoints, and masks only if there are no boxes.
        `get_truth` is as for `read_detections`.
        """
        if isinstance(self.detections, Detections):
            return validate_detections(self.detections)
        geometry = KEYPOINTS if task is None else GEOMETRIES[task]
        raw = read_detections(self.detections, self.options, geometry.optional_fields, get_truth)
        has_shapes = raw.objects.mask is not None or raw.objects.keypoints is not None
        if task is None and not raw.has_explicit_boxes and not has_shapes:
            return read_detections(self.detections, self.options, MASKS.optional_fields, get_truth)
        return raw

    def join(self, raw: Detections | RawDetections, truth: Dataset) -> Detections:
        """Join the result of `read` to `truth`, and apply `fix`.

        Raises:
            DataError: As `join_detections`.
        """
        if isinstance(raw, Detections):
            if not self.fix and _is_joined(raw, truth):
                return raw
            raw = _convert_to_raw(raw)
        if not self.fix:
            return join_detections(raw, truth, self.options)
        steps = fixes.parse_fixes(self.fix)
        raw = replace(
            raw, categories=fixes.apply_class_fixes(raw.categories, truth.categories, steps)
        )
        detections = fixes.apply_box_fixes(join_detections(raw, truth, self.options), truth, steps)
        notice = catalogue.FIX_APPLIED.report(
            Location(detections.source), description=fixes.describe_fixes(steps)
        )
        return replace(detections, problems=(*detections.problems, notice))


def _is_joined(detections: Detections, truth: Dataset) -> bool:
    has_same_images = detections.images is truth.images or all(
        np.array_equal(getattr(detections.images, column), getattr(truth.images, column))
        for column in ("names", "id", "normalised")
    )
    class_names = truth.categories.name
    return has_same_images and np.array_equal(
        detections.categories.name[: len(class_names)], class_names
    )


def _convert_to_raw(detections: Detections) -> RawDetections:
    """Undo the join, so that the detections can be joined to another ground truth."""
    objects, images = Objects(**detections.get_columns()), detections.images
    if images.normalised is not None and 0 < images.normalised.sum() < len(images):
        # Raw detections have one unit. Normalised images may lack a size, so normalise the rest.
        size = np.column_stack([images.width, images.height]).clip(1)
        size[images.normalised] = 1
        objects = scale_objects(objects, 1 / size[objects.image])
    raw = RawDetections.from_dataset(
        Dataset(images=images, categories=detections.categories, objects=objects)
    )
    return replace(
        raw,
        has_explicit_boxes=detections.has_explicit_boxes,
        source=detections.source,
        problems=detections.problems,
    )
