"""LabelMe and X-AnyLabeling: one JSON file of shapes for each image."""

import re

from datasets_toolkit.io.interface import (
    Confidence,
    DetectionReader,
    Format,
    Reader,
    ReadOptions,
    StoredFields,
    Writer,
)
lazy from datasets_toolkit.formats.labelme import reading, writing
lazy from datasets_toolkit.io.file_index import LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch
lazy from datasets_toolkit.io.shape_reading import resolve_keypoints
lazy from datasets_toolkit.io.source import Source

# Another format's file may have LabelMe's keys among its extra fields, so the first key decides.
_IDENTIFYING_KEY = re.compile(
    r'"(?P<labelme>shapes|imagePath|imageData)"\s*:'
    r'|"(?:images|annotations|categories|licenses|info)"\s*:\s*[\[{]'
)
_STORED_FIELDS = (
    *("images.name", "images.attributes", "categories.keypoints", "splits"),
    *("objects.mask", "objects.keypoints", "objects.num_keypoints", "objects.score"),
    *("objects.difficult", "objects.attributes"),
)


def detect_format(source: Source) -> Confidence:
    """Look for LabelMe's keys in the first JSON files."""
    for path in source.list_files(".json")[:20]:
        head = source.read_head_text(path)
        if head.startswith("{") and (key := _IDENTIFYING_KEY.search(head)) and key["labelme"]:
            return Confidence.CONTENT
    return Confidence.NONE


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Call `reading.parse_files`. Unlike a lambda, this function can be pickled."""
    return reading.parse_files(files, options)


FORMAT = Format(
    reader=Reader(
        detect_format=detect_format,
        discover_files=lambda source, options: reading.discover_files(source, options),
        parse_files=parse_files,
        finalize_batch=lambda batch, index, options: resolve_keypoints(
            batch, index.context, options
        ),
        read_class_list=lambda _, options: reading.read_names_option(options),
        options=("pixels", "names"),
    ),
    detection_reader=DetectionReader(detect_format=detect_format, options=("pixels",)),
    writer=Writer(
        stored_fields=StoredFields(frozenset(_STORED_FIELDS), "labelme"),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
        requires_exact_sizes=True,
    ),
    embedded_image_field="imageData",
)
