"""ImageNet localisation (ILSVRC CLS-LOC), in the devkit's files and in Kaggle's."""

import re
from itertools import islice

from datasets_toolkit.formats.xml import FILES_PER_SHARD, read_annotation_heads
from datasets_toolkit.io.interface import Confidence, DetectionReader, Format, Reader, ReadOptions
lazy from datasets_toolkit.formats.imagenet_loc import reading, submission
lazy from datasets_toolkit.formats.imagenet_loc.blacklist import read_blacklist
lazy from datasets_toolkit.io.file_index import LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch
lazy from datasets_toolkit.io.source import Source

__all__ = ["FORMAT", "read_blacklist"]

_LOC_DIRECTORY = re.compile(
    r"/(?:annotations/cls-loc|ilsvrc\d{4}_clsloc_bbox_[^/]+)/", re.IGNORECASE
)
# DET has these images too, but its files say <folder>ILSVRC2013_val</folder>.
_VALIDATION_FILE = re.compile(r"<folder>val</folder>\s*<filename>ILSVRC2012_val_")


def _detect_format(source: Source) -> Confidence:
    if source.has_suffix([".csv"]) and reading.find_solutions(source):
        return Confidence.LAYOUT
    if not (files := source.list_files(".xml")):
        return Confidence.NONE
    # A tree that also has DET, which sorts last, is left to that format.
    if _LOC_DIRECTORY.search(source.absolute_root + files[-1]):
        return Confidence.LAYOUT
    is_validation_set = all("ILSVRC2012_val_" in file for file in files) and any(
        _VALIDATION_FILE.search(head) for _, head in islice(read_annotation_heads(source), 1)
    )
    return Confidence.CONTENT if is_validation_set else Confidence.NONE


def _detect_submission(source: Source) -> Confidence:
    return submission.detect_submission(source) if source.is_file else Confidence.NONE


def _parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return reading.parse_files(files, options)


FORMAT = Format(
    reader=Reader(
        detect_format=_detect_format,
        discover_files=lambda source, options: reading.discover_files(source, options),
        parse_files=_parse_files,
        finalize_batch=lambda batch, index, options: reading.finalize_batch(batch, index, options),
        read_class_list=lambda source, options: reading.read_names_option(source, options),
        files_per_shard=FILES_PER_SHARD,
        holds_gil=False,
        options=("pixels", "names"),
        refines=("imagenet", "voc"),
    ),
    detection_reader=DetectionReader(
        detect_format=_detect_submission,
        read_detections=lambda source, options: submission.read_submission(source, options),
        options=("pixels", "names"),
        refines=("imagenet", "text", "yolo"),
    ),
)
