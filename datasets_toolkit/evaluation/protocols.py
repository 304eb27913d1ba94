"""Each benchmark's evaluation rules, as an immutable value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from datasets_toolkit.schema.catalogue.choices import validate_choice
from datasets_toolkit.schema.geometries import BOXES, GEOMETRIES, Geometry, Task
lazy from datasets_toolkit.geometry.keypoints import COCO_SIGMAS
lazy from datasets_toolkit.schema.catalogue import evaluation as catalogue

UNLIMITED_DETECTIONS = 2**31 - 1
MAX_THRESHOLDS = 1000
MAX_AREA_RANGES = 63
"""The 126 bounds of this many ranges give 253 size bins, which fit in a uint8."""

_FIELD_CHOICES = {
    "interpolation": ("points", "all-point"),
    "matching": ("best-free", "best-only"),
    "score_ties": ("image", "file"),
    "federation": ("lvis", "openimages", None),
}


class AreaRange(NamedTuple):
    """A range of object areas that has its own metrics.

    Attributes:
        suffix: The end of its metrics' names, such as the "s" of `APs`.
        low: The inclusive minimum, in square pixels.
        high: The inclusive maximum, in square pixels.
    """

    suffix: str
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The rules by which detections are matched to the ground truth and AP is computed.

    The defaults are the rules of `voc2012`. A protocol is immutable: derive a variant with
    `dataclasses.replace`, for example from `Evaluation.rules`. Each argument is also an attribute.

    Args:
        name: The name in results. A name that starts with "voc" adds the metrics `AP_11point` and
            `AP_allpoint`, and "imagenet" adds `AP_median`. "imagenet-loc" computes top-k errors
            instead of AP.
        iou_thresholds: 1 to 1,000 thresholds in [0, 1], over which `AP` is averaged. For
            keypoints they apply to OKS.
        interpolation: "points" averages the interpolated precision at `recall_points`.
            "all-point" integrates it over recall.
        recall_points: Recall values in [0, 1]. The default is VOC's 11.
        precision_guard: The epsilon added to the denominator of precision. pycocotools uses
            2**-52, which changes the last bit.
        matching: "best-free" matches a detection to the unmatched object of highest IoU, as COCO
            does. "best-only" considers only the object of highest IoU, and the detection is an FP
            if that is already matched, as in VOC.
        last_wins_ties: Whether "best-free" matches the last of several objects of equal IoU,
            instead of the first.
        score_ties: The order of equal confidences: "image" is by image id and then file order,
            and "file" is by file order alone.
        area_ranges: 1 to 63 ranges of object area. The first applies to `AP`, and each other one
            adds metrics such as `APs`.
        caps: The maximum numbers of detections per image and class, ascending. AP uses the last.
            The default is no limit.
        image_cap: The maximum number of detections per image over all classes. The default is no
            limit.
        ignores_difficult: Whether objects flagged `difficult` are ignored: they are never FNs, and
            their detections are neither TPs nor FPs.
        ignores_crowds: Whether crowd and group-of objects are regions, inside which a detection is
            not an FP. If False, they are regular objects.
        eases_small_objects: Whether to lower an object's IoU threshold to
            w * h / ((w + 10) * (h + 10)) where that is smaller, as ImageNet does.
        federation: The benchmark whose rules restrict evaluation to the classes that are verified
            in each image, or None to evaluate every class in every image.
        sigmas: The OKS constant of each keypoint, or None for COCO's 17.

    Raises:
        UsageError: If a value is outside the range or the choices above.

    Examples:
        >>> from dataclasses import replace
        >>> protocol = dtk.Protocol(name="strict", iou_thresholds=(0.75,))
        >>> replace(protocol, ignores_difficult=False).iou_thresholds
        (0.75,)
        >>> truth, detections = "fixtures/example/VOC2007", "fixtures/example/results"
        >>> result = dtk.evaluate(truth, detections, protocol=protocol)
        >>> expected = dtk.evaluate(truth, detections, protocol="voc2012", iou=0.75)
        >>> result.protocol, result.metrics["AP"] == expected.metrics["AP"]
        ('strict', True)
    """

    name: str
    iou_thresholds: tuple[float, ...] = (0.5,)
    interpolation: Literal["points", "all-point"] = "all-point"
    recall_points: tuple[float, ...] = tuple((np.arange(11) * 0.1).tolist())
    precision_guard: float = 0.0
    matching: Literal["best-free", "best-only"] = "best-only"
    last_wins_ties: bool = False
    score_ties: Literal["image", "file"] = "file"
    area_ranges: tuple[AreaRange, ...] = (AreaRange("", -math.inf, math.inf),)
    caps: tuple[int, ...] = (UNLIMITED_DETECTIONS,)
    image_cap: int = UNLIMITED_DETECTIONS
    ignores_difficult: bool = True
    ignores_crowds: bool = True
    eases_small_objects: bool = False
    federation: Literal["lvis", "openimages"] | None = None
    sigmas: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        _validate_length("iou_thresholds", self.iou_thresholds, MAX_THRESHOLDS)
        _validate_unit_interval("iou_thresholds", self.iou_thresholds)
        for field, choices in _FIELD_CHOICES.items():
            if (value := getattr(self, field)) not in choices:
                raise catalogue.INVALID_FIELD_CHOICE.make_error(
                    field=field, choices=choices, value=value
                )
        _validate_length("area_ranges", self.area_ranges, MAX_AREA_RANGES)
        if not self.caps or (limits := [1, *self.caps, UNLIMITED_DETECTIONS]) != sorted(limits):
            raise catalogue.INVALID_CAPS.make_error(value=self.caps)
        _validate_unit_interval("recall_points", self.recall_points)

    @property
    def thresholds_text(self) -> str:
        """The IoU threshold, or the range of the thresholds, for display.

        Examples:
            >>> dtk.Protocol(name="custom", iou_thresholds=(0.5, 0.6, 0.7)).thresholds_text
            '0.5 to 0.7'
        """
        thresholds = self.iou_thresholds
        if len(thresholds) == 1:
            return f"{thresholds[0]:g}"
        return f"{min(thresholds):g} to {max(thresholds):g}"

    @property
    def interpolation_text(self) -> str:
        """The interpolation method, for display.

        Examples:
            >>> dtk.Protocol(name="custom", interpolation="points").interpolation_text
            '11-point'
        """
        return f"{len(self.recall_points) if self.interpolation == 'points' else 'all'}-point"

    def get_threshold_index(self, iou: float | None) -> int:
        """Return the index of a threshold in `iou_thresholds`.

        Args:
            iou: The threshold, to within 1e-9, or None for the first one.

        Returns:
            The index of the first threshold that equals `iou`.

        Raises:
            UsageError: If `iou` is not one of the thresholds.

        Examples:
            >>> dtk.Protocol(name="custom", iou_thresholds=(0.5, 0.75)).get_threshold_index(0.75)
            1
        """
        for index, threshold in enumerate(self.iou_thresholds):
            if iou is None or abs(threshold - iou) < 1e-9:
                return index
        thresholds = ", ".join(f"{threshold:g}" for threshold in self.iou_thresholds)
        raise catalogue.THRESHOLD_NOT_EVALUATED.make_error(iou=iou, thresholds=thresholds)


def _validate_length(field: str, values: Sequence[object], max_length: int) -> None:
    if not 0 < len(values) <= max_length:
        raise catalogue.INVALID_FIELD_LENGTH.make_error(
            field=field, max_length=max_length, length=len(values)
        )


def _validate_unit_interval(field: str, values: Sequence[float]) -> None:
    for value in values:
        if not 0 <= value <= 1:
            raise catalogue.FIELD_OUTSIDE_UNIT_INTERVAL.make_error(field=field, value=value)


COCO = Protocol(
    name="coco",
    iou_thresholds=tuple(np.linspace(0.5, 0.95, 10).tolist()),
    interpolation="points",
    recall_points=tuple(np.linspace(0, 1, 101).tolist()),
    precision_guard=2.0**-52,
    matching="best-free",
    last_wins_ties=True,
    score_ties="image",
    area_ranges=(
        AreaRange("", 0, 1e10),
        AreaRange("s", 0, 32**2),
        AreaRange("m", 32**2, 96**2),
        AreaRange("l", 96**2, 1e10),
    ),
    caps=(1, 10, 100),
)
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        COCO,
        Protocol(name="voc2007", interpolation="points"),
        Protocol(name="voc2012"),
        Protocol(
            name="imagenet",
            matching="best-free",
            score_ties="image",
            ignores_difficult=False,
            eases_small_objects=True,
        ),
        Protocol(name="imagenet-loc", caps=(1, 5), ignores_difficult=False),
        replace(
            COCO, name="lvis", caps=(300,), image_cap=300, ignores_crowds=False, federation="lvis"
        ),
        Protocol(name="openimages", federation="openimages"),
    )
}


def resolve_protocol(
    protocol: str | Protocol,
    task: Task = "bbox",
    *,
    iou: str | float | Sequence[float] | None = None,
    max_dets: int | None = None,
    sigmas: str | Sequence[float] | None = None,
) -> Protocol:
    """Return a benchmark's rules for `task`, with the user's overrides.

    Args:
        protocol: A key of `PROTOCOLS`, or a protocol, which is then not adapted to `task`.
        task: The geometry to evaluate.
        iou: IoU thresholds: numbers, a comma-separated string, "first:step:last", or "first:last"
            for a step of 0.05.
        max_dets: The highest detection limit. It is per image if the protocol has an `image_cap`,
            and otherwise per image and class.
        sigmas: The OKS constant of each keypoint, as numbers or a comma-separated string, or
            "coco" for those of COCO's 17.

    Returns:
        The protocol. An override of None leaves its rule unchanged.

    Raises:
        UsageError: If any argument is invalid.

    Examples:
        >>> protocol = resolve_protocol("coco", iou="0.25:0.25:0.75", max_dets=50)
        >>> protocol.iou_thresholds, protocol.caps
        ((0.25, 0.5, 0.75), (1, 10, 50))
    """
    validate_choice("task", task, Task)
    if isinstance(protocol, str):
        if protocol not in PROTOCOLS:
            choices = ", ".join(PROTOCOLS)
            raise catalogue.UNKNOWN_PROTOCOL.make_error(value=protocol, choices=choices)
        protocol = PROTOCOLS[protocol]
        if protocol is COCO:
            protocol = _get_coco_protocol(GEOMETRIES.get(task, BOXES))
    if iou is not None:
        protocol = replace(protocol, iou_thresholds=_parse_thresholds(iou))
    if max_dets is not None:
        protocol = _with_max_detections(protocol, max_dets)
    if sigmas is not None:
        is_coco = isinstance(sigmas, str) and sigmas.lower() == "coco"
        sigma_values = _parse_numbers("sigmas", COCO_SIGMAS.tolist() if is_coco else sigmas, ",")
        if not all(0 < sigma < math.inf for sigma in sigma_values):
            raise catalogue.INVALID_SIGMAS.make_error(value=sigmas)
        protocol = replace(protocol, sigmas=sigma_values)
    return protocol


def _get_coco_protocol(geometry: Geometry) -> Protocol:
    if geometry.coco_max_detections is None and not geometry.coco_omitted_sizes:
        return COCO
    area_ranges = tuple(
        area_range
        for area_range in COCO.area_ranges
        if area_range.suffix not in geometry.coco_omitted_sizes
    )
    return replace(COCO, caps=geometry.coco_max_detections or COCO.caps, area_ranges=area_ranges)


def _with_max_detections(protocol: Protocol, max_dets: int) -> Protocol:
    """Replace the highest limit. A protocol with several limits keeps those below `max_dets`."""
    if not isinstance(max_dets, int | np.integer) or not 0 < max_dets <= UNLIMITED_DETECTIONS:
        raise catalogue.INVALID_MAX_DETECTIONS.make_error(
            value=max_dets, limit=UNLIMITED_DETECTIONS
        )
    if protocol.image_cap != UNLIMITED_DETECTIONS:
        return replace(protocol, caps=(max_dets,), image_cap=max_dets)
    lower_limits = (limit for limit in protocol.caps if limit < max_dets and len(protocol.caps) > 1)
    return replace(protocol, caps=(*lower_limits, max_dets))


def _parse_thresholds(iou: str | float | Sequence[float]) -> tuple[float, ...]:
    is_range = isinstance(iou, str) and ":" in iou
    values = _parse_numbers("iou", iou, ":" if is_range else ",")
    if is_range and len(values) == 2:  # 0.5:0.95, as pycocotools prints it.
        values = values[0], 0.05, values[1]
    if not all(0 < value <= 1 for value in values) or (is_range and len(values) != 3):
        raise catalogue.INVALID_IOU.make_error(value=iou)
    if not is_range:
        return values
    first, step, last = values
    step_count = (last - first) / step
    if not 0 <= step_count < MAX_THRESHOLDS or abs(step_count - round(step_count)) > 1e-6:
        raise catalogue.INVALID_IOU_STEP.make_error(value=iou, max_steps=MAX_THRESHOLDS - 1)
    return tuple(np.linspace(first, last, round(step_count) + 1).tolist())


def _parse_numbers(
    option: str, value: str | float | Sequence[float], separator: str
) -> tuple[float, ...]:
    try:
        items = value.split(separator) if isinstance(value, str) else np.atleast_1d(value)
        return tuple(float(item) for item in items)
    except ValueError, TypeError:
        raise catalogue.NON_NUMERIC_OPTION.make_error(option=option, value=value) from None
