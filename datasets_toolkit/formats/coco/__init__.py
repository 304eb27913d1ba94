"""COCO JSON: instances, keypoints, captions, LVIS and result lists.

Other packages use only the names in `__all__`. Each loads its module on first use.
"""

from datasets_toolkit.formats.coco import layout
from datasets_toolkit.formats.coco.layout import is_labelme
from datasets_toolkit.io.interface import (
    DetectionReader,
    Format,
    Reader,
    ReadOptions,
    StoredFields,
    Writer,
)
lazy from datasets_toolkit.formats.coco import reading, writing
lazy from datasets_toolkit.formats.coco.blocks import read_file
lazy from datasets_toolkit.formats.coco.column_kernels import make_records
lazy from datasets_toolkit.formats.coco.reading import read_detections
lazy from datasets_toolkit.formats.coco.records import Columns
lazy from datasets_toolkit.formats.coco.shapes import read_with_shapes
lazy from datasets_toolkit.formats.coco.writing import convert_to_document, write_results
lazy from datasets_toolkit.io.file_index import LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch

__all__ = [
    "FORMAT",
    "Columns",
    "convert_to_document",
    "is_labelme",
    "make_records",
    "read_detections",
    "read_file",
    "read_with_shapes",
    "write_results",
]

_STORED_COLUMNS = {
    "images": ("id", "name", "attributes"),
    "categories": ("id", "supercategory", "code", "parents", "frequency", "keypoints", "skeleton"),
    "objects": (
        *("id", "score", "area", "mask", "keypoints", "num_keypoints", "shifted"),
        *("crowd", "difficult", "truncated", "occluded", "group_of", "ignore"),
        *("pose", "parts", "actions", "attributes"),
    ),
}
_STORED_FIELDS = frozenset(
    f"{table}.{column}" for table, columns in _STORED_COLUMNS.items() for column in columns
) | {"captions", "labels", "splits"}


def _parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return reading.parse_files(files, options)


FORMAT = Format(
    reader=Reader(
        detect_format=layout.detect_format,
        discover_files=layout.discover_files,
        parse_files=_parse_files,
        finalize_batch=lambda batch, index, options: reading.finalize_batch(batch, index, options),
        files_per_shard=1,  # Each file is divided among the threads by its own parser.
    ),
    detection_reader=DetectionReader(
        detect_format=layout.detect_detection_format,
        read_detections=lambda source, options: reading.read_detections(source, options),
        options=("boxes",),
    ),
    writer=Writer(
        stored_fields=StoredFields(_STORED_FIELDS, "*"),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
        layouts=("roboflow",),
    ),
)
