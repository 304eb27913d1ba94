"""Decides the pixel convention of each XML file, and converts its corners.

A convention other than the format's default is recorded in the image's `extra`, so that the file
is written back with the same coordinates, also after a conversion to COCO or Parquet.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.formats.xml import EXTRA_KEY, VOC
from datasets_toolkit.formats.xml.records import ElementTable, find_leaf_text
from datasets_toolkit.geometry.arrays import Flags, Floats, Values
from datasets_toolkit.geometry.boxes import convert_from_corners, convert_to_corners
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.schema import Dataset, Images, make_object_column
from datasets_toolkit.schema.dataset import PIXEL_CONVENTION_KEY
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

ROBOFLOW = "roboflow"
"""Continuous coordinates with 1 added to all four numbers."""
FORMULAS = {
    "one-based": "x = xmin - 1, w = xmax - xmin + 1",
    "zero-based": "x = xmin, w = xmax - xmin + 1",
    "continuous": "x = xmin, w = xmax - xmin",
    ROBOFLOW: "x = xmin - 1, w = xmax - xmin",
}

_VOC_YEAR = re.compile(rb"voc[\s_-]*20\d\d", re.IGNORECASE)


class Evidence(NamedTuple):
    """A pixel convention, and the reason to read a file in it."""

    convention: str
    reason: str


EVIDENCE = (
    Evidence("one-based", "that is VOC's convention and no xmin or ymin is 0"),
    Evidence("continuous", "an xmin or ymin in the dataset is 0"),
    Evidence("continuous", "CVAT or Datumaro exported the files"),
    Evidence(ROBOFLOW, "<database> names Roboflow"),
    Evidence("one-based", "<database> names a VOC year"),
    *(Evidence(name, f"<{PIXEL_CONVENTION_KEY}> says so") for name in FORMULAS),
)
NO_EVIDENCE, ZERO_CORNER, _CVAT, _ROBOFLOW, _VOC_DATABASE, _FIRST_DECLARED = range(6)
_DECLARED = {name: index for index, name in enumerate(FORMULAS, _FIRST_DECLARED)}


def find_file_evidence(images: ElementTable, is_voc: bool) -> Flags:
    """Return the (N,) int8 index into `EVIDENCE` that each file's root element gives."""
    texts, codes = images.columns[PIXEL_CONVENTION_KEY].strip_texts()
    declared = np.array([_DECLARED.get(text or "", NO_EVIDENCE) for text in texts], np.int8)[codes]
    if not is_voc:
        return declared
    tools = np.array(list(map(_identify_tool, images.remainders)), np.int8)
    return np.maximum(declared, tools[images.remainder_codes])


def convert_to_boxes(corners: Floats, conventions: Values) -> Floats:
    """Convert (N, 4) corners to (N, 4) `x, y, w, h`, given each row's convention."""
    return _convert_rows(
        corners,
        conventions,
        lambda values, name: (
            convert_from_corners(values - 1)
            if name == ROBOFLOW
            else convert_from_corners(values, name)
        ),
    )


def convert_to_file_corners(boxes: Floats, conventions: Values) -> Floats:
    """Convert (N, 4) `x, y, w, h` to (N, 4) corners, given each row's convention."""
    return _convert_rows(
        boxes,
        conventions,
        lambda values, name: (
            convert_to_corners(values + np.array([1, 1, 0, 0]))
            if name == ROBOFLOW
            else convert_to_corners(values, name)
        ),
    )


def get_recorded_conventions(images: Images, default: str) -> Values:
    """Return the (N,) convention in which each image's file was read, or else `default`."""
    if images.extra is None:
        return np.full(len(images), default, object)
    fields = (extra and extra.get(EXTRA_KEY) for extra in images.extra.tolist())
    names = (isinstance(item, dict) and item.get(PIXEL_CONVENTION_KEY) for item in fields)
    return make_object_column(name if name and str(name) in FORMULAS else default for name in names)


def with_devkit_boxes(truth: Dataset) -> Dataset:
    """Return VOC ground truth with every detected convention replaced by the devkit's.

    The devkit reads the numbers of XML files and result files alike, whichever tool wrote them.
    """
    objects = truth.objects
    conventions = get_recorded_conventions(truth.images, VOC.pixels)[objects.image]
    if (conventions == VOC.pixels).all():
        return truth
    box = convert_from_corners(convert_to_file_corners(objects.box, conventions), VOC.pixels)
    images = truth.images
    fields = [get_format_extra(images.extra, row, EXTRA_KEY) for row in range(len(images))]
    for record in fields:
        record.pop(PIXEL_CONVENTION_KEY, None)
    assert images.extra is not None
    extras = make_object_column(
        (extra or {}) | {EXTRA_KEY: record}
        for extra, record in zip(images.extra.tolist(), fields, strict=True)
    )
    notice = catalogue.PIXELS_DETECTED.report(
        convention=VOC.pixels,
        formula=FORMULAS[VOC.pixels],
        reason="VOC result files are evaluated as by the devkit",
    )
    problems = [problem for problem in truth.problems if problem.code != notice.code]
    return replace(
        truth,
        images=images.with_columns(extra=extras),
        objects=objects.with_columns(box=box),
        problems=(*problems, notice),
    )


def _identify_tool(remainder: bytes) -> int:
    database = find_leaf_text(remainder, "database")
    if _VOC_YEAR.search(database):
        return _VOC_DATABASE
    if b"roboflow" in database.lower():
        return _ROBOFLOW
    # labelImg also has an unknown database, but no other field in <source>.
    texts = {database, find_leaf_text(remainder, "annotation"), find_leaf_text(remainder, "image")}
    return _CVAT if texts == {b"Unknown"} else NO_EVIDENCE


def _convert_rows(
    values: Floats, conventions: Values, convert: Callable[[Floats, Any], Floats]
) -> Floats:
    names = set(conventions.tolist())
    if len(names) == 1:
        return convert(values, names.pop())
    result = np.empty_like(values)
    for name in names:
        result[conventions == name] = convert(values[conventions == name], name)
    return result
