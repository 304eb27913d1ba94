"""Open Images: CSV files of boxes, image-level labels and classes, and a JSON class hierarchy."""

from datasets_toolkit.formats.openimages import layout
from datasets_toolkit.io.interface import (
    DetectionReader,
    Format,
    Reader,
    ReadOptions,
    StoredFields,
    Writer,
)
lazy from datasets_toolkit.formats.openimages import classes, reading, writing
lazy from datasets_toolkit.io.file_index import LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch

_STORED_FIELDS = (
    *("images.name", "images.normalised", "categories.code", "categories.parents"),
    *("objects.score", "objects.occluded", "objects.truncated", "objects.group_of"),
    *("labels", "splits"),
)


def _parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return reading.parse_files(files, options)


# The lambdas defer the imports, so that detecting a format loads no reader or writer.
FORMAT = Format(
    reader=Reader(
        detect_format=layout.detect_truth,
        discover_files=layout.discover_files,
        parse_files=_parse_files,
        finalize_batch=lambda batch, index, options: reading.finalize_batch(batch, index, options),
        read_class_list=lambda source, options: classes.read_user_classes(
            layout.find_metadata_files(source), options
        ),
        files_per_shard=None,
        options=("names",),
    ),
    detection_reader=DetectionReader(
        detect_format=layout.detect_detections,
        read_detections=lambda source, options: reading.read_detections(source, options),
        options=("names",),
    ),
    writer=Writer(
        stored_fields=StoredFields(frozenset(_STORED_FIELDS), layout.EXTRA_KEY),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
        normalises_coordinates=True,
    ),
)
