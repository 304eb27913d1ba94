"""The kinds of geometry, with everything that differs between their evaluation tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from datasets_toolkit.schema.tables import Objects

Task = Literal["bbox", "segm", "keypoints"]
"""COCO's name for evaluating one geometry."""


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """One kind of geometry. Code reads these fields instead of branching on a task's name.

    Attributes:
        task: The value of the `task` option.
        name: The plural noun in messages and tables.
        shapes_option: The value of the `shapes` option that writes it.
        overlap_name: The similarity measure by which detections are matched.
        columns: The columns of `Objects` that store it, besides `box`.
        optional_fields: What a reader must be asked for in order to fill `columns`.
        coco_key: The key that stores it in a COCO annotation.
        coco_kind: The `kind` of file that has it in a COCO root, or None for the default.
        default_protocol: The protocol to use in place of the dataset's own, if any.
        is_present: Returns whether any row of a table has this geometry.
        defines_area: Whether a detection without a box or an `area` takes its area from this
            geometry, instead of from the box that encloses it.
        box_area_factor: Estimates the area of a ground-truth object that has neither an `area` nor
            a mask, from that of its box.
        ignores_unlabelled: Whether evaluation ignores objects that have no labelled keypoint.
        coco_max_detections: The `coco` protocol's detection limits, or None for those of boxes.
        coco_omitted_sizes: The suffixes of the area ranges that the `coco` protocol omits.

    Examples:
        >>> GEOMETRIES["keypoints"].overlap_name
        'OKS'
    """

    task: Task
    name: str
    shapes_option: str
    overlap_name: str = "IoU"
    columns: tuple[str, ...] = ()
    optional_fields: frozenset[Literal["masks", "keypoints"]] = frozenset()
    coco_key: str
    coco_kind: str | None = None
    default_protocol: str | None = None
    is_present: Callable[[Objects], bool]
    defines_area: bool = False
    box_area_factor: float = 1.0
    ignores_unlabelled: bool = False
    coco_max_detections: tuple[int, ...] | None = None
    coco_omitted_sizes: tuple[str, ...] = ()

    @property
    def is_box(self) -> bool:
        """Whether the geometry is the `box` column itself, which every object has."""
        return not self.columns


BOXES = Geometry(
    task="bbox", name="boxes", shapes_option="boxes", coco_key="bbox", is_present=lambda _: True
)
MASKS = Geometry(
    task="segm",
    name="masks",
    shapes_option="polygons",
    columns=("mask",),
    optional_fields=frozenset(("masks",)),
    coco_key="segmentation",
    is_present=lambda objects: objects.mask is not None and bool(objects.mask.kind.any()),
    defines_area=True,
)
KEYPOINTS = Geometry(
    task="keypoints",
    name="keypoints",
    shapes_option="keypoints",
    overlap_name="OKS",
    columns=("keypoints", "num_keypoints"),
    optional_fields=frozenset(("keypoints",)),
    coco_key="keypoints",
    coco_kind="keypoints",
    default_protocol="coco",
    is_present=lambda objects: objects.keypoints is not None and len(objects.keypoints.items) > 0,
    box_area_factor=0.53,  # As in Ultralytics' and CrowdPose's scorers.
    ignores_unlabelled=True,
    coco_max_detections=(20,),
    coco_omitted_sizes=("s",),
)

GEOMETRIES: Mapping[Task, Geometry] = {
    geometry.task: geometry for geometry in (BOXES, MASKS, KEYPOINTS)
}
