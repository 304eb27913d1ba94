"""The fixes of the `det_fix` option. Each corrects one common convention mismatch in detections."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.geometry.boxes import (
    convert_from_box_format,
    convert_to_corners,
    round_coordinates,
)
from datasets_toolkit.schema import Categories, Dataset, Detections, Keys, UsageError
from datasets_toolkit.schema.join import find_categories
lazy from datasets_toolkit.schema.catalogue import diagnosis as catalogue

# The name of each fix, and the mismatch that it corrects. "{}" stands for the fix's arguments.
BOX_FIX_DESCRIPTIONS = {
    "corners": "corners were read as width and height",
    "sizes": "width and height were read as corners",
    "centres": "centres were read as top left corners",
    "top-left": "top left corners were read as centres",
    "swapped": "x and y are swapped",
    "normalised": "normalised coordinates were read as pixels",
    "normalised-one-based": "normalised coordinates were read as one-based pixels",
    "normalised-zero-based": "normalised coordinates were read as zero-based pixels",
    "pixels": "pixels were read as normalised coordinates",
    "scale": "the coordinates must be multiplied by {}",
    "resized": "the boxes refer to images resized to {} pixels",
    "longest": "the boxes refer to images scaled to a longest side of {} pixels",
    "shortest": "the boxes refer to images scaled to a shortest side of {} pixels",
    "letterbox": "the boxes refer to images letterboxed to a square of {} pixels",
}
CLASS_FIX_DESCRIPTIONS = {
    "classes+1": "the class numbers are one too low",
    "classes-1": "the class numbers are one too high",
    "coco80": "the classes have indices 0 to 79, not COCO's ids 1 to 90",
    "coco91": "the classes have COCO's ids 1 to 90, not indices 0 to 79",
    "indices": "the classes are indices into the ground truth's class list, not its ids",
    "sorted-indices": "the classes are indices into the ground truth's sorted ids, not the ids",
}
_FIX_DESCRIPTIONS = BOX_FIX_DESCRIPTIONS | CLASS_FIX_DESCRIPTIONS
_MAX_ARGUMENT_COUNTS = {"scale": 2, "resized": 2, "longest": 1, "shortest": 1, "letterbox": 1}
_ARGUMENT_PATTERN = re.compile(r"\d{1,9}(\.\d{1,17})?")
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


class Fix(NamedTuple):
    """One fix. `str` formats it in the syntax of `det_fix`.

    Attributes:
        name: The fix's name, such as "resized".
        arguments: A size in pixels or a scale factor: one for both axes, or one each for x and y.
    """

    name: str
    arguments: tuple[float, ...] = ()

    @property
    def description(self) -> str:
        """The mismatch that the fix corrects, as a clause."""
        return _FIX_DESCRIPTIONS[self.name].format(self._format_arguments())

    def __str__(self) -> str:
        return f"{self.name}={self._format_arguments()}" if self.arguments else self.name

    def _format_arguments(self) -> str:
        return "x".join(np.format_float_positional(value, trim="-") for value in self.arguments)


Fixes = tuple[Fix, ...]


def parse_fixes(text: str | None) -> Fixes:
    """Parse the value of `det_fix`.

    Args:
        text: Comma-separated fixes. None or "" means no fix.

    Returns:
        The fixes, in the order of application.

    Raises:
        UsageError: If a name is unknown or its arguments are invalid (`bad-option`).

    Examples:
        >>> parse_fixes("corners,resized=640x480")
        (Fix(name='corners', arguments=()), Fix(name='resized', arguments=(640.0, 480.0)))
    """
    fixes = []
    for token in text.split(",") if text else ():
        name, separator, argument_text = token.strip().partition("=")
        arguments = argument_text.split("x") if separator else []
        max_count = _MAX_ARGUMENT_COUNTS.get(name, 0)
        if not (
            name in _FIX_DESCRIPTIONS
            and min(max_count, 1) <= len(arguments) <= max_count
            and all(_ARGUMENT_PATTERN.fullmatch(value) and float(value) > 0 for value in arguments)
        ):
            choices = ", ".join(
                f"{choice}=N" if choice in _MAX_ARGUMENT_COUNTS else choice
                for choice in _FIX_DESCRIPTIONS
            )
            raise catalogue.INVALID_FIX.make_error(value=token, choices=choices)
        fixes.append(Fix(name, tuple(map(float, arguments))))
    return tuple(fixes)


def format_fixes(fixes: Fixes) -> str:
    """Format `fixes` as a value of `det_fix`. This is the inverse of `parse_fixes`."""
    return ",".join(map(str, fixes))


def describe_fixes(fixes: Fixes) -> str:
    """Describe the mismatches that `fixes` correct, as one clause."""
    return ", and ".join(fix.description for fix in fixes)


def apply_box_fixes(detections: Detections, truth: Dataset, fixes: Fixes) -> Detections:
    """Apply the box fixes among `fixes`, in order.

    Args:
        detections: The detections, joined to `truth`.
        truth: The ground truth, which provides the image sizes.
        fixes: Any fixes. Class fixes are skipped.

    Returns:
        The detections with corrected boxes.

    Raises:
        UsageError: If a fix requires an image size that is unknown (`unknown-size`).
    """
    if not any(fix.name in BOX_FIX_DESCRIPTIONS for fix in fixes):
        return detections
    box = round_coordinates(compute_fixed_boxes(detections, truth, fixes))
    return detections.with_columns(box=np.ascontiguousarray(box))


def compute_fixed_boxes(detections: Detections, truth: Dataset, fixes: Fixes) -> Floats:
    """Return the (detections, 4) float64 boxes of `apply_box_fixes`, before rounding."""
    box = detections.box
    with np.errstate(over="ignore", invalid="ignore"):
        for fix in fixes:
            if fix.name in BOX_FIX_DESCRIPTIONS:
                box = _transform_boxes(box, fix, detections, truth)
    return box


def apply_class_fixes(keys: Keys, classes: Categories, fixes: Fixes) -> Keys:
    """Apply the class fixes among `fixes`, in order.

    The number of a named class is its ground-truth id if both `keys` and `classes` have ids, and
    otherwise its index in `classes`.

    Args:
        keys: The class names, ids or indices that a detections file uses.
        classes: The ground truth's classes.
        fixes: Any fixes. Box fixes are skipped.

    Returns:
        The corrected keys.
    """
    if not (class_fixes := [fix for fix in fixes if fix.name in CLASS_FIX_DESCRIPTIONS]):
        return keys
    truth_ids = [] if classes.id is None else classes.id.tolist()
    has_ids = keys.ids is not None and set(map(type, truth_ids)) == {int}
    class_numbers = truth_ids if has_ids else list(range(len(classes)))
    numbers_by_fix = {
        "coco80": _COCO_IDS,
        "indices": class_numbers,
        "sorted-indices": sorted(class_numbers),
    }
    remap_number = partial(_remap_class_number, class_fixes, numbers_by_fix)
    if keys.names is None:
        if keys.indices is not None:
            return Keys(indices=list(map(remap_number, keys.indices)))
        return Keys(
            ids=[remap_number(key) if isinstance(key, int) else key for key in keys.ids or ()]
        )
    name_by_number = dict(zip(class_numbers, classes.name.tolist(), strict=True))
    if len(classes) and not has_ids:
        # An exporter that looks up `names[number - 1]` wraps around.
        name_by_number |= {len(classes): name_by_number[0], -1: name_by_number[len(classes) - 1]}

    def remap_name(name: str | int, class_index: int, key_id: str | int | None) -> str | int:
        number = class_numbers[class_index] if class_index >= 0 else key_id if has_ids else None
        if not isinstance(number, int):
            return name
        return str(name_by_number.get(remap_number(number), f"renumbered {name}"))

    class_indices = find_categories(keys.names, classes).tolist()
    key_ids: Sequence[str | int | None] = [None] * len(keys.names) if keys.ids is None else keys.ids
    return Keys(list(map(remap_name, keys.names, class_indices, key_ids, strict=True)))


def _remap_class_number(
    fixes: Sequence[Fix], numbers_by_fix: Mapping[str, Sequence[int]], number: int
) -> int:
    """Apply class fixes. A number without a counterpart becomes negative: an unknown class.

    Args:
        fixes: The class fixes.
        numbers_by_fix: For each fix that takes `number` for an index, the numbers that it indexes.
        number: A class id or index.
    """
    for name, _ in fixes:
        if (numbers := numbers_by_fix.get(name)) is not None:
            number = numbers[number] if 0 <= number < len(numbers) else -2 - abs(number)
        elif name == "coco91":
            number = _COCO_IDS.index(number) if number in _COCO_IDS else -2 - abs(number)
        else:
            number += 1 if name == "classes+1" else -1
    return number


def _transform_boxes(box: Floats, fix: Fix, detections: Detections, truth: Dataset) -> Floats:
    """Apply one box fix to (detections, 4) float64 boxes, which are read as x, y, width, height."""
    match fix.name:
        case "corners":
            return convert_from_box_format(box, "xyxy")
        case "sizes":
            return convert_to_corners(box)
        case "centres":
            return convert_from_box_format(box, "cxcywh")
        case "top-left":
            return np.hstack([box[:, :2] + box[:, 2:] / 2, box[:, 2:]])
        case "swapped":
            return box[:, [1, 0, 3, 2]]
        case "scale":
            return box * np.resize(np.array(fix.arguments, np.float64), 4)
        case "normalised-one-based":
            box = convert_from_box_format(convert_to_corners(box, "one-based"), "xyxy")
        case "normalised-zero-based":
            box = convert_from_box_format(convert_to_corners(box, "zero-based"), "xyxy")
    size = _get_image_sizes(detections, truth, fix)
    match fix.name:
        case "pixels":
            factor = 1 / size
        case "resized":
            factor = size / np.array(fix.arguments)
        case "shortest":
            factor = size.min(axis=1, keepdims=True) / fix.arguments[0]
        case "longest" | "letterbox":
            factor = size.max(axis=1, keepdims=True) / fix.arguments[0]
        case _:
            factor = size
    scaled_box: Floats = box * np.tile(factor, 4 // factor.shape[1])
    if fix.name == "letterbox":
        scaled_box[:, :2] -= (size.max(axis=1, keepdims=True) - size) / 2
    return scaled_box


def _get_image_sizes(detections: Detections, truth: Dataset, fix: Fix) -> Floats:
    """Return (detections, 2) float64: the width and height of each detection's image, in pixels.

    An image without objects cannot have a TP, so its size may be unknown, and is then 1 x 1.
    """
    images = truth.images
    size = np.column_stack([images.width, images.height]).astype(np.float64)
    is_missing = (images.width <= 0) | (images.height <= 0)
    if is_missing.any():
        for table in (truth.objects, detections):
            is_missing &= np.bincount(table.image, minlength=len(images)) > 0
    if is_missing.any():
        raise UsageError(
            catalogue.FIX_REQUIRES_IMAGE_SIZE.report_rows(
                images, is_missing, truth.locate_image, max_locations=3, fix=fix
            )
        )
    return size.clip(1)[detections.image]
