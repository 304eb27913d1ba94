"""Ultralytics' `predictions.json`: a COCO result list whose ids have other meanings.

`image_id` is the image file's stem, as a number if it is all digits. `category_id` is the class
index plus 1. Before December 2024 it was the index, and for COCO's own splits it is COCO's id.
"""

import json
import re
from dataclasses import replace
from os.path import splitext
from typing import Any

from datasets_toolkit.io.interface import Confidence, DetectionReader, Format, ReadOptions
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Keys, Location, Problem, RawDetections
lazy from datasets_toolkit.formats import coco
lazy from datasets_toolkit.schema.catalogue import coco as catalogue

_HEAD_BYTES = 4096
_STRING = r'"(?:[^"\\]|\\.)*"'
_FIRST_RECORD = (
    rf'\[?\s*\{{\s*"image_id"\s*:\s*(\d+|{_STRING})\s*,\s*"file_name"\s*:\s*({_STRING})\s*,'
    r'\s*"category_id"'
)
_COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,-,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,-,"
    "backpack,umbrella,-,-,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,-,wine glass,cup,"
    "fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,"
    "cake,chair,couch,potted plant,bed,-,dining table,-,-,toilet,-,tv,laptop,mouse,remote,"
    "keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,-,book,clock,vase,scissors,"
    "teddy bear,hair drier,toothbrush"
)
_COCO_NAME_BY_ID = {
    category_id: name for category_id, name in enumerate(_COCO_NAMES.split(","), 1) if name != "-"
}
_FIRST_UNUSED_COCO_ID = 12
"""Below this, COCO's id equals the class index plus 1."""


def detect_format(source: Source) -> Confidence:
    """Detect a newer release's file by its order of keys, and by `image_id` being the stem."""
    head = source.read_head_text(size=_HEAD_BYTES) if source.is_file else ""
    if '"file_name"' not in head or not (first_record := re.match(_FIRST_RECORD, head)):
        return Confidence.NONE
    try:
        image_id, file_name = map(json.loads, first_record.groups())
    except ValueError:
        return Confidence.NONE
    stem, extension = splitext(file_name)
    is_stem = str(image_id).lstrip("0") == stem.lstrip("0")
    return Confidence.CONTENT if extension and is_stem else Confidence.NONE


def read_detections(source: Source, options: ReadOptions) -> RawDetections:
    """Read a result list, with its ids converted to image names and class indices or names."""
    location = Location(str(source))
    if source.is_file and b'"rbox"' in source.read_head(size=_HEAD_BYTES):
        raise catalogue.ULTRALYTICS_ORIENTED_BOXES.make_error(location)
    raw = coco.read_detections(source, options)
    if not len(raw.objects):
        return raw
    category_ids: list[Any] = list(raw.categories.ids or ())
    if not all(isinstance(category_id, int) for category_id in category_ids):
        raise catalogue.ULTRALYTICS_NON_INTEGER_CATEGORY.make_error(location)
    categories, notice = _convert_category_ids(category_ids, raw.images, options, location)
    return replace(
        raw,
        images=Keys(names=raw.images.names or raw.images.ids),
        categories=categories,
        problems=(*raw.problems, notice),
    )


def _convert_category_ids(
    category_ids: list[int], images: Keys, options: ReadOptions, location: Location
) -> tuple[Keys, Problem]:
    """Return the class keys, and a problem that says which numbering was assumed."""
    if min(category_ids) == 0:
        return Keys(indices=category_ids), catalogue.ULTRALYTICS_ZERO_BASED_CLASSES.report(location)
    is_coco_image = images.names is not None and re.fullmatch(r"\d{12}\.jpg", str(images.names[0]))
    if is_coco_image and _COCO_NAME_BY_ID.keys() >= set(category_ids):
        if max(category_ids) > len(_COCO_NAME_BY_ID):
            names = list(map(_COCO_NAME_BY_ID.__getitem__, category_ids))
            return Keys(names=names), catalogue.ULTRALYTICS_COCO_IDS.report(location)
        if max(category_ids) >= _FIRST_UNUSED_COCO_ID and options.names is None:
            raise catalogue.ULTRALYTICS_AMBIGUOUS_CLASSES.make_error(location)
    template = (
        catalogue.ULTRALYTICS_ONE_BASED_CLASSES
        if images.names
        else catalogue.ULTRALYTICS_ONE_BASED_CLASSES_ASSUMED
    )
    indices = [category_id - 1 for category_id in category_ids]
    return Keys(indices=indices), template.report(location)


FORMAT = Format(
    detection_reader=DetectionReader(
        detect_format=detect_format,
        read_detections=read_detections,
        options=("boxes",),
        refines=("coco",),
    )
)
