"""Selects what is evaluated: the task, the ground truth's split, and the blacklist."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from datasets_toolkit.api.loading import resolve_dataset
from datasets_toolkit.api.options import LoadOptions
from datasets_toolkit.api.problems import raise_or_skip_errors, translate_file_errors
from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.protocols import Protocol
from datasets_toolkit.io.interface import OptionalField, ReadOptions
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset, Location, Objects, Problem, UsageError
from datasets_toolkit.schema.geometries import BOXES, GEOMETRIES, KEYPOINTS, MASKS, Task
lazy from datasets_toolkit.formats import imagenet_loc
lazy from datasets_toolkit.formats.imagenet.blacklist import read_blacklist
lazy from datasets_toolkit.schema.catalogue import api as catalogue


def infer_task(objects: Objects, has_explicit_boxes: bool) -> Task:
    """Return the task that detections imply.

    Args:
        objects: The detections. Keypoints select their task even together with boxes.
        has_explicit_boxes: Whether the source has boxes. Masks imply segm only without boxes,
            since a model that predicts both may be evaluated on either.
    """
    if KEYPOINTS.is_present(objects):
        return KEYPOINTS.task
    return MASKS.task if not has_explicit_boxes and MASKS.is_present(objects) else BOXES.task


def read_truth(
    truth: Dataset | PathLike,
    options: LoadOptions,
    detection_split: str | None,
    task: Task,
    requested_fields: frozenset[OptionalField],
) -> Dataset:
    """Read the one split of the ground truth that is evaluated.

    Args:
        truth: The ground truth, or its path.
        options: Validated options, with the keys `split` and `kind` present.
        detection_split: The split that the detections' file names imply. It is the default for
            `split` if the ground truth has it.
        task: Its geometry is read, and gives the default for `kind` if such files exist.
        requested_fields: The optional fields to read besides that geometry.

    Raises:
        UsageError: If several splits remain.
    """
    geometry = GEOMETRIES[task]
    requested_fields |= geometry.optional_fields
    inferred_options = LoadOptions(**options)
    inferred_options["split"] = options.get("split") or detection_split
    inferred_options["kind"] = options.get("kind") or geometry.coco_kind
    try:
        dataset = resolve_dataset(truth, inferred_options, requested_fields)
    except UsageError as error:
        is_absent = error.problems[0].code in ("unknown-split", "unknown-kind")
        if inferred_options == options or not is_absent:
            raise
        dataset = resolve_dataset(truth, options, requested_fields)
    if len(dataset.splits) > 1:
        raise catalogue.SPLIT_REQUIRED.make_error(
            Location(dataset.source), splits=", ".join(dataset.splits)
        )
    for name, rows in dataset.splits.items():
        if (excluded_count := len(dataset.images) - len(rows)) > 0:
            notice = catalogue.IMAGE_OUTSIDE_SPLIT.report(count=excluded_count, split=name)
            return replace(dataset.only_split(name), problems=(*dataset.problems, notice))
    return dataset


def load_blacklist(
    path: PathLike | None, options: LoadOptions, truth: Dataset, protocol: Protocol
) -> tuple[ImageCategoryPairs | None, tuple[Problem, ...]]:
    """Read one of ImageNet's blacklists.

    Args:
        path: The value of `blacklist`.
        options: Validated options, of which `encoding` and `skip_invalid` apply.
        truth: The ground truth that the blacklist refers to.
        protocol: For "imagenet-loc", the file lists only images, and every category index is 0.

    Returns:
        The excluded image and category indices, or None without a path; and any warnings.
    """
    if path is None:
        return None, ()
    arguments = Path(path), truth, options.get("encoding") or ReadOptions.encoding
    with translate_file_errors():
        if protocol.name == "imagenet-loc":
            images = imagenet_loc.read_blacklist(*arguments)
            return (images, np.zeros_like(images)), ()
        images, categories, problems = read_blacklist(*arguments)
    return (images, categories), raise_or_skip_errors(problems, options.get("skip_invalid", False))
