"""Derives the number of keypoints and their OKS sigmas from a ground truth."""

import re
from collections.abc import Sequence

import numpy as np

from datasets_toolkit.evaluation.protocols import Protocol, resolve_protocol
from datasets_toolkit.schema import Dataset, Location, Problem
from datasets_toolkit.schema.geometries import KEYPOINTS
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

_SIGMAS_KEY = "kpt_oks_sigmas"
_PAIRED_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_PARTS = ("nose", *(part for part in _PAIRED_PARTS for _ in ("left", "right")))
_PLACEHOLDER_NAME = re.compile(r"(new|key|point|kpt?|pt?|[\W_])*\d*", re.IGNORECASE)


def get_keypoint_count(truth: Dataset) -> int | None:
    """Return the most common number of keypoints of an object, or None if no object has any."""
    if truth.objects.keypoints is None:
        return None
    lengths = truth.objects.keypoints.lengths
    return int(np.bincount(lengths[lengths >= 3] // 3, minlength=1).argmax()) or None


def apply_dataset_sigmas(protocol: Protocol, truth: Dataset) -> tuple[Protocol, list[Problem]]:
    """Give a protocol that has no sigmas those that `truth.metadata` declares, if any.

    Returns:
        The protocol, and a notice if its sigmas are the dataset's.

    Raises:
        UsageError: If the declared sigmas are invalid, or if there are none and a class with
            objects names 17 keypoints that are not COCO's.
    """
    if protocol.sigmas is not None:
        return protocol, []
    location = Location(truth.source)
    for fields in truth.metadata.values():
        if isinstance(fields, dict) and (sigmas := fields.get(_SIGMAS_KEY)) is not None:
            protocol = resolve_protocol(protocol, KEYPOINTS.task, sigmas=sigmas)
            return protocol, [catalogue.SIGMAS_FROM_DATASET.report(location, key=_SIGMAS_KEY)]
    skeletons = () if truth.categories.keypoints is None else truth.categories.keypoints
    for category, names in enumerate(skeletons):
        if names and _is_other_skeleton(names) and (truth.objects.category == category).any():
            detail = f"{truth.categories.name[category]}: {', '.join(map(str, names[:3]))}, ..."
            raise catalogue.SKELETON_NOT_COCO.make_error(
                location._replace(detail=detail), keypoint_count=len(names)
            )
    return protocol, []


def _is_other_skeleton(names: Sequence[object]) -> bool:
    """Return whether there are 17 names that are neither COCO's body parts nor mere numbers.

    Left and right have equal sigmas, so any spelling of the side fits, such as `L_Eye`.
    """
    texts = [str(name).lower() for name in names]
    if len(texts) != len(_COCO_PARTS) or all(map(_PLACEHOLDER_NAME.fullmatch, texts)):
        return False
    return not all(part in text for part, text in zip(_COCO_PARTS, texts, strict=True))
