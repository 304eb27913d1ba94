"""One text file for each image, with rows of `class [score]` and four numbers. Read only."""

import re
from dataclasses import replace

import numpy as np

from datasets_toolkit.geometry.arrays import Floats, Ints
from datasets_toolkit.geometry.boxes import (
    convert_from_box_format,
    convert_from_corners,
    convert_to_corners,
    is_before_origin,
    round_coordinates,
)
from datasets_toolkit.io.interface import Confidence, DetectionReader, Format, Reader, ReadOptions
from datasets_toolkit.io.row_files import (
    MAX_NORMALISED,
    compute_outside_fraction,
    find_better_box_format,
    is_number,
    list_row_files,
    sample_rows,
)
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Keys, Location, Ragged, RawDetections
from datasets_toolkit.schema.names import strip_image_extension
lazy from datasets_toolkit.io import number_rows
lazy from datasets_toolkit.io.file_index import (
    FileGroup,
    FileIndex,
    LabelFiles,
    group_files_by_directory_split,
)
lazy from datasets_toolkit.io.record_batch import RecordBatch
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import text as catalogue

_is_index = re.compile(r"-?\d{1,9}(?:\.0*)?").fullmatch
_has_extra_number = re.compile(r"(?:^|\s)[-.\d]++\s++[-.\d]++(?!\S)|\s-?\d*+\.\d++$").search
"""Tests what precedes a row's last five numbers. A class name may end in one integer."""
_is_image_name = re.compile(r"0\d{3,}|\d{4}_\d{6}|ILSVRC\d{4}_.*").fullmatch
_RESULT_FILE = re.compile(r"(?:^|/)comp\d[^/]*_det_[^/]*$", re.MULTILINE)


def detect_truth(source: Source) -> Confidence:
    """A row of six numbers whose second is an integer has a frame and a track, not a score."""
    rows = sample_rows(source)
    is_tracks = all(len(row) == 6 and _is_index(row[0]) and _is_index(row[1]) for row in rows)
    return Confidence.NONE if is_tracks else _compute_confidence(source, rows)


def detect_detections(source: Source) -> Confidence:
    return _compute_confidence(source, sample_rows(source))


def _compute_confidence(source: Source, rows: list[list[str]]) -> Confidence:
    """Other formats have such rows too, so the confidence is never more than weak."""
    if 2 * sum(map(_is_class_and_box, rows)) <= len(rows):
        return Confidence.NONE
    is_results = _RESULT_FILE.search("\n".join(source.list_suffixes_unsorted([".txt"])))
    return Confidence.NONE if is_results else Confidence.WEAK


def _is_class_and_box(tokens: list[str]) -> bool:
    """A row with more numbers, or one that starts with an image's name, is another format's."""
    if len(tokens) < 5 or not all(map(is_number, tokens[-4:])):
        return False
    names_image = _is_image_name(tokens[0]) or strip_image_extension(tokens[0]) != tokens[0]
    return not (names_image or _has_extra_number(" ".join(tokens[:-5])))


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    paths = list_row_files(source)
    return FileIndex(
        files=LabelFiles.from_paths(
            list(map(source.get_path, paths)),
            FileGroup((source.root,), name_prefix=""),
            [path[:-4] for path in paths],
        ),
        splits=group_files_by_directory_split(paths),
        needs_other_splits=True,
        context=str(source),
    )


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return number_rows.parse_row_files(files, options.encoding, _locate_names)


def _locate_names(tokens: Ragged) -> tuple[Ints, Ints]:
    """The class is all before the last five numbers, and includes the first token and any word."""
    word_indices = np.flatnonzero(np.isnan(tokens.items))
    last_words = np.append(-1, word_indices)[word_indices.searchsorted(tokens.offsets[1:])]
    stops = np.maximum(last_words - tokens.offsets[:-1] + 1, tokens.lengths - 5).clip(1)
    return np.zeros_like(stops), stops


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Convert the rows to boxes, and classes that are all integers to indices."""
    batch = _convert_rows(batch, index.context, options, is_detections=False)
    if (indices := _parse_class_indices(batch)) is None:
        return batch
    objects = batch.objects.with_columns(category=indices[batch.objects.category])
    return replace(batch, objects=objects, class_keys="indices")


def read_detections(source: Source, options: ReadOptions) -> RawDetections:
    files = discover_files(source, options).files
    batch = number_rows.parse_all_files(files, parse_files, options)
    batch = _convert_rows(batch, str(source), options, is_detections=True)
    objects, indices = batch.to_dataset().objects, _parse_class_indices(batch)
    return RawDetections(
        objects=objects.with_columns(source_file=files.path[objects.image]),
        images=Keys(names=batch.images.names.tolist()),
        categories=(
            Keys(names=batch.categories.name.tolist())
            if indices is None
            else Keys(indices=indices.tolist())
        ),
        normalised=bool(batch.images.is_normalised.any()),
        problems=batch.problems,
    )


def _parse_class_indices(batch: RecordBatch) -> Ints | None:
    """Return each category's (C,) int32 value if all objects have integer classes, or else None."""
    names = batch.categories.name
    used_rows = [part.objects.category for part in (batch, batch.unselected) if part is not None]
    used_names = names[np.unique(np.concatenate(used_rows))].tolist()
    if not (used_names and all(map(_is_index, used_names))):
        return None
    return np.array([float(name) if _is_index(name) else -1 for name in names], np.int32)


def _convert_rows(
    batch: RecordBatch, source_path: str, options: ReadOptions, *, is_detections: bool
) -> RecordBatch:
    option_prefix = "det_" if is_detections else ""
    if options.boxes is None and len(batch.objects):
        location = number_rows.locate_number_row(batch, 0)
        raise catalogue.BOX_FORMAT_REQUIRED.make_error(location, option_prefix=option_prefix)
    batch = _reject_irregular_rows(batch, options, is_detections)
    rows, box_format = number_rows.get_number_rows(batch), options.boxes or "xywh"
    coordinates, has_score = rows.get_last_numbers(4), rows.numbers.lengths == 5
    box, shifted = convert_from_box_format(coordinates, box_format), None
    if _are_normalised(batch):
        problems = [catalogue.NORMALISED_ASSUMED.report(Location(source_path))]
        outside_fraction = compute_outside_fraction(coordinates, box_format)
        if likely_format := find_better_box_format(coordinates, outside_fraction):
            problems += catalogue.UNLIKELY_BOX_FORMAT.report_locations(
                [Location(source_path)],
                box_format=box_format,
                likely_format=likely_format,
                option_prefix=option_prefix,
            )
        images = batch.images.with_columns(normalised=np.ones(len(batch.images), bool))
        batch = replace(batch, images=images).with_problems(problems)
    elif options.pixels is None or options.pixels == "continuous":
        box = round_coordinates(box)
    else:
        box = convert_from_corners(convert_to_corners(box), options.pixels)
        shifted = is_before_origin(box) if options.pixels == "one-based" else None
    score = np.where(has_score, rows.box[:, 0], np.nan) if has_score.any() else None
    return replace(batch, objects=rows.with_columns(box=box, score=score, shifted=shifted))


def _reject_irregular_rows(
    batch: RecordBatch, options: ReadOptions, is_detections: bool
) -> RecordBatch:
    """Rows must all have a score or all lack one, unless there is a default score."""
    rows = number_rows.get_number_rows(batch)
    has_score = rows.numbers.lengths == 5
    is_scored = 2 * has_score.sum() > len(rows)
    is_invalid = np.array([bool(_has_extra_number(name)) for name in batch.categories.name], bool)
    is_invalid = is_invalid[rows.category]
    if options.default_score is None:
        if is_detections and len(rows) and not is_scored:
            raise format_catalogue.NO_SCORES.make_error(number_rows.locate_number_row(batch, 0))
        is_invalid |= has_score != is_scored
    if is_scored and not is_detections:  # Otherwise `class 2` would be a class and a score.
        is_invalid |= (rows.box[:, 0] % 1 == 0).all()
    template = catalogue.MALFORMED_SCORED_ROW if is_scored else catalogue.MALFORMED_ROW
    return number_rows.reject_rows(batch, is_invalid, template)


def _are_normalised(batch: RecordBatch) -> bool:
    """Whether most boxes of all splits would otherwise be within two pixels of the origin."""
    parts = [part for part in (batch, batch.unselected) if part is not None]
    coordinates: Floats = np.concatenate(
        [number_rows.get_number_rows(part).get_last_numbers(4) for part in parts]
    )
    is_small = np.abs(coordinates).max(axis=1) <= MAX_NORMALISED
    return bool(2 * is_small.sum() > len(is_small) and (coordinates[is_small] % 1 != 0).any())


FORMAT = Format(
    reader=Reader(
        detect_format=detect_truth,
        discover_files=discover_files,
        parse_files=parse_files,
        finalize_batch=finalize_batch,
        holds_gil=False,
        options=("boxes", "pixels", "names"),
    ),
    detection_reader=DetectionReader(
        detect_format=detect_detections,
        read_detections=read_detections,
        options=("boxes", "pixels"),
    ),
)
