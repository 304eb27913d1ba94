"""Loads any supported format as the dictionary that its COCO file would parse to."""

from dataclasses import replace
from typing import Any

import numpy as np

from datasets_toolkit.api.loading import load
from datasets_toolkit.api.options import LoadOptions
from datasets_toolkit.api.problems import log_warnings
from datasets_toolkit.formats.coco import convert_to_document
from datasets_toolkit.schema import Location
from datasets_toolkit.schema.scaling import require_pixels
lazy from datasets_toolkit.schema.catalogue import compat as catalogue


def load_as_coco(path: str, options: LoadOptions) -> dict[str, Any]:
    """Load one split as a value for `COCO.dataset`. Group-of objects become crowds.

    Args:
        path: Any path that `load` reads.
        options: The keyword arguments for `load`.

    Returns:
        The COCO document. Ids that the source lacks are numbered from 1.

    Raises:
        UsageError: If the data has several splits (`needs-split`), or normalised coordinates
            without an image size (`unknown-size`).
        DataError: If the data is invalid.
    """
    dataset = load(path, **options)
    if len(dataset.splits) > 1:
        split_names = ", ".join(dataset.splits)
        raise catalogue.SPLIT_REQUIRED.make_error(Location(path), split_names=split_names)
    for split_name in dataset.splits:
        dataset = dataset.only_split(split_name)
    require_pixels(dataset, "COCO()")
    objects = dataset.objects
    crowd = objects.is_region.astype(np.int8)
    dataset = replace(dataset, objects=objects.with_columns(crowd=crowd), splits={})
    document, problems = convert_to_document(dataset)
    log_warnings(problems)
    return document
