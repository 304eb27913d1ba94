"""YOLO: a text file for each image, with coordinates normalised by the image size."""

import numpy as np

from datasets_toolkit.formats.yolo.config import (
    list_config_files,
    list_ndjson_files,
    list_nested_config_files,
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
from datasets_toolkit.io.row_files import (
    MAX_NORMALISED,
    compute_outside_fraction,
    find_better_box_format,
    is_number,
    list_row_files,
    sample_rows,
)
from datasets_toolkit.io.source import Source
lazy from datasets_toolkit.formats.yolo import reading, writing
lazy from datasets_toolkit.io.file_index import LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch

_STORED_FIELDS = (
    "splits", "images.name", "images.normalised", "categories.keypoints", "objects.score",
    "objects.mask", "objects.keypoints",
)  # fmt: skip


def detect_truth(source: Source) -> Confidence:
    """A configuration file without label files could belong to another format's dataset."""
    rows = sample_rows(source)
    has_labels = any(sum(map(bool, map(is_number, row))) >= 4 for row in rows)
    if list_config_files(source.path):
        return Confidence.LAYOUT if source.is_file or has_labels else Confidence.WEAK
    if _are_yolo_rows(rows) or list_ndjson_files(source):
        return Confidence.CONTENT
    # An archive often unpacks into a subdirectory, whose rows may have class names or pixels.
    return Confidence.WEAK if has_labels and list_nested_config_files(source) else Confidence.NONE


def detect_detections(source: Source) -> Confidence:
    """A model that detects nothing leaves an empty directory named `labels`, or empty files."""
    if list_config_files(source.path):
        return Confidence.CONTENT
    rows = sample_rows(source)
    if source.is_file:
        return Confidence.WEAK if _are_yolo_rows(rows) else Confidence.NONE
    if rows:
        return Confidence.CONTENT if _are_yolo_rows(rows) else Confidence.NONE
    directory = source.path if source.path.name == "labels" else source.path / "labels"
    is_empty = list_row_files(source) or (directory.is_dir() and not any(directory.iterdir()))
    return Confidence.WEAK if is_empty else Confidence.NONE


def _are_yolo_rows(token_rows: list[list[str]]) -> bool:
    prefixes = (tokens[:8] for tokens in token_rows if len(tokens) > 4)
    rows = [list(map(float, tokens)) for tokens in prefixes if all(map(is_number, tokens))]
    rows = [row for row in rows if max(map(abs, row[1:5])) <= MAX_NORMALISED]
    if not rows or 2 * len(rows) < len(token_rows):
        return False
    # Normalised plain text has such rows too, but with corners, or with the score first.
    boxes = [row for row in rows if len(row) < 7]
    yolo_coordinates = np.array([row[1:5] for row in boxes]).reshape(-1, 4)
    text_coordinates = np.array([row[-4:] for row in boxes]).reshape(-1, 4).clip(-1e9, 1e9)
    if 2 * (np.abs(text_coordinates[:, :3]) > MAX_NORMALISED).any(axis=1).sum() > len(boxes):
        return False
    if len(boxes) < 20 and not (boxes and len(boxes[0]) == 6):
        return True
    outside_fraction = compute_outside_fraction(yolo_coordinates, "cxcywh")
    return find_better_box_format(text_coordinates, outside_fraction) is None


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Call `reading.parse_files`. Unlike a lambda, this pickles."""
    return reading.parse_files(files, options)


FORMAT = Format(
    reader=Reader(
        detect_format=detect_truth,
        discover_files=lambda source, options: reading.discover_files(source, options),
        parse_files=parse_files,
        finalize_batch=lambda batch, index, options: reading.finalize_batch(batch, index, options),
        read_class_list=lambda source, options: reading.read_user_class_list(source, options),
        files_per_shard=512,
        holds_gil=False,
        options=("boxes", "names"),
        refines=("text",),
    ),
    detection_reader=DetectionReader(
        detect_format=detect_detections,
        read_detections=lambda source, options: reading.read_detections(source, options),
        needs_keypoint_count=True,
        options=("boxes", "names"),
        refines=("text",),
    ),
    writer=Writer(
        stored_fields=StoredFields(frozenset(_STORED_FIELDS), "yolo"),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
        normalises_coordinates=True,
    ),
)
