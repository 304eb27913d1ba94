"""ImageNet detection (ILSVRC DET): XML as in VOC, numbered lists, wnids, and submissions."""

import re
from pathlib import Path

from datasets_toolkit.formats.xml import (
    EXTRA_KEY,
    FILES_PER_SHARD,
    IMAGENET,
    STORED_FIELDS,
    read_annotation_heads,
    sample_xml_files,
)
from datasets_toolkit.io.interface import (
    Confidence,
    DetectionReader,
    Format,
    Reader,
    ReadOptions,
    StoredFields,
    Writer,
)
from datasets_toolkit.io.source import Source, find_child_path
lazy from datasets_toolkit.formats.imagenet import classes, reading, submission, writing
lazy from datasets_toolkit.formats.xml import parsing, shapes
lazy from datasets_toolkit.io.file_index import LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch

_DET_DIRECTORY = re.compile(r"/(?:annotations/det|ilsvrc\d{4}_det_bbox_[^/]+)/", re.IGNORECASE)
_OBJECT_NAME = re.compile(r"<object\b[^<]*<name>\s*(n\d{8}\s*<)?")
_INTEGER = r'"?(?:\d+(?:\.0*)?|\d\.\d+e\+\d+)"?'
_SUBMISSION_LINE = re.compile(rf'\s*{_INTEGER}[ \t]+{_INTEGER}(?:[ \t]+[-+\w.,"]+){{5}}\s*')


def _detect_format(source: Source) -> Confidence:
    files = sample_xml_files(source)
    if not files or _has_voc_lists(source):
        return Confidence.NONE
    root = source.absolute_root
    if any(_DET_DIRECTORY.search(root + file) for file in files):
        return Confidence.LAYOUT
    names = [
        name for _, head in read_annotation_heads(source) for name in _OBJECT_NAME.findall(head)
    ]
    has_wnids = 2 * sum(map(bool, names)) > len(names)
    return Confidence.CONTENT if has_wnids else Confidence.NONE


def _has_voc_lists(source: Source) -> bool:
    """With VOC's lists, the files follow VOC's conventions whatever their classes are."""
    root = Path(source.absolute_root)
    paths = "\n".join(source.list_suffixes_unsorted([".txt"])).lower()
    has_main_lists = "imagesets/main/" in paths or (
        root.name.lower() == "annotations" and find_child_path(root.parent, "ImageSets", "Main")
    )
    return bool(has_main_lists) and "imagesets/det/" not in paths


def _detect_submission(source: Source) -> Confidence:
    """A submission is one file that is empty, or has a line of seven numbers among its first."""
    if not source.is_file or source.path.suffix.lower() in (".json", ".xml", ".csv", ".parquet"):
        return Confidence.NONE
    lines = source.read_head_text(size=4096).splitlines()
    is_submission = not lines or any(map(_SUBMISSION_LINE.fullmatch, lines[:5]))
    return Confidence.CONTENT if is_submission else Confidence.NONE


def _parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return parsing.parse_annotations(files, options, IMAGENET)


FORMAT = Format(
    reader=Reader(
        detect_format=_detect_format,
        discover_files=lambda source, options: reading.discover_files(source, options),
        parse_files=_parse_files,
        finalize_batch=lambda batch, index, options: reading.finalize_batch(batch, index, options),
        read_class_list=lambda source, options: classes.read_names_option(options),
        files_per_shard=FILES_PER_SHARD,
        holds_gil=False,
        options=("pixels", "names"),
        refines=("voc",),
    ),
    detection_reader=DetectionReader(
        detect_format=_detect_submission,
        read_detections=lambda source, options: submission.read_submission(source, options),
        options=("pixels",),
        refines=("text", "yolo"),
    ),
    writer=Writer(
        stored_fields=StoredFields(
            STORED_FIELDS | {"images.id", "categories.id", "categories.code", "labels"}, EXTRA_KEY
        ),
        prepare_dataset=lambda dataset: shapes.reconcile_shapes(dataset),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
        has_pixel_conventions=True,
    ),
)
