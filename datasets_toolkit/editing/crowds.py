"""Adapts crowd and group-of regions, which cover several instances, to an output format."""

from dataclasses import replace
from typing import Literal

import numpy as np

from datasets_toolkit.editing.changes import MAX_EXAMPLES
from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.schema import Dataset, Objects, Problem
lazy from datasets_toolkit.schema.catalogue import losses as catalogue

CrowdPolicy = Literal["omit", "keep"]


def adapt_crowds(
    dataset: Dataset, stored_fields: frozenset[str], policy: CrowdPolicy | None
) -> tuple[Dataset, list[Problem]]:
    """Omit the regions that the output would present as single objects.

    Args:
        dataset: The dataset to write.
        stored_fields: The columns that the output format stores, as `objects.crowd`.
        policy: "omit" omits every region and "keep" none. None omits those that the format cannot
            mark. A format with only a group-of flag marks a crowd with that.

    Returns:
        The dataset to write, and the problems that list the omitted and the re-flagged objects.
    """
    objects = dataset.objects
    if not objects.is_region.any():
        return dataset, []
    is_crowd = objects.flag("crowd") & ~_is_cvat_mask(objects)
    is_omitted = (is_crowd | objects.flag("group_of")) & (policy != "keep")
    stores_crowd = "objects.crowd" in stored_fields
    stores_group_of = "objects.group_of" in stored_fields
    if policy is None and stores_group_of:
        is_omitted[:] = False
    elif policy is None and stores_crowd:
        is_omitted &= ~is_crowd
    template = catalogue.CROWD_OMITTED_ON_REQUEST if policy else catalogue.CROWD_OMITTED
    problems = template.report_rows(
        objects, is_omitted, dataset.locate_object, max_locations=MAX_EXAMPLES
    )
    if stores_group_of and not stores_crowd and (is_reflagged := is_crowd & ~is_omitted).any():
        problems += catalogue.CROWD_WRITTEN_AS_GROUP.report_rows(
            objects, is_reflagged, dataset.locate_object, max_locations=MAX_EXAMPLES
        )
        objects = objects.with_columns(
            crowd=(objects.flag("crowd") & ~is_reflagged).astype(np.int8),
            group_of=(objects.flag("group_of") | is_reflagged).astype(np.int8),
        )
    if is_omitted.any():
        objects = objects.with_record_numbers().take(~is_omitted)
    return replace(dataset, objects=objects), problems


def _is_cvat_mask(objects: Objects) -> Bools:
    """CVAT sets `iscrowd` on every bitmap mask, and declares `occluded` on every object."""
    declares_occluded = np.zeros(len(objects), bool)
    if objects.occluded is not None:
        declares_occluded |= objects.occluded >= 0
    if objects.attributes is not None and "occluded" in objects.attributes.names:
        declares_occluded |= ~np.ma.getmaskarray(objects.attributes["occluded"])
    return declares_occluded
