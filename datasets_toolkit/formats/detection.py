"""Detects the format of a source by its content, whatever the order of the registry."""

import os

from datasets_toolkit.formats.registry import (
    DETECTION_FORMATS,
    FORMATS,
    TRUTH_FORMATS,
    get_format,
)
from datasets_toolkit.io.interface import Confidence, DetectionReader, Reader
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import DataError, Location
lazy from datasets_toolkit.io.unread_files import find_label_files
lazy from datasets_toolkit.schema.catalogue import reading as catalogue


def detect_formats(source: Source, *, is_detections: bool = False) -> list[str]:
    """Return the names of the formats that a source suggests most strongly, sorted.

    Args:
        source: The file or directory.
        is_detections: Whether it should hold detections instead of ground truth.

    Raises:
        DataError: If no format is detected.
    """
    names = DETECTION_FORMATS if is_detections else TRUTH_FORMATS
    # Trying only the formats whose suffixes occur avoids importing the others.
    likely_names = [name for name in names if source.has_suffix(_get_suffixes(name, is_detections))]
    for candidate_names in (likely_names, [name for name in names if name not in likely_names]):
        readers = {name: _get_reader(name, is_detections) for name in candidate_names}
        confidences = {name: reader.detect_format(source) for name, reader in readers.items()}
        if best_names := _select_best_formats(readers, confidences):
            return best_names
    if empty_paths := _list_empty_files(source, likely_names, is_detections):
        raise DataError(catalogue.EMPTY_FILE.report_locations(list(map(Location, empty_paths))))
    if not is_detections and (label_paths := find_label_files(source)):
        locations = list(map(Location, label_paths))
        raise DataError(
            catalogue.UNSUPPORTED_LABELS.report_locations(locations, choices=", ".join(names))
        )
    template = (
        catalogue.DETECTIONS_NOT_RECOGNISED
        if is_detections
        else catalogue.ANNOTATIONS_NOT_RECOGNISED
    )
    raise template.make_error(Location(str(source)), choices=", ".join(names))


def _get_suffixes(name: str, is_detections: bool) -> list[str]:
    entry = FORMATS[name]
    return (entry.detection_suffixes if is_detections else entry.truth_suffixes).split()


def _list_empty_files(source: Source, format_names: list[str], is_detections: bool) -> list[str]:
    """Return the files that have a suffix of these formats, if they are all blank."""
    suffixes = {suffix for name in format_names for suffix in _get_suffixes(name, is_detections)}
    names = source.list_files(*suffixes)
    paths = list(map(source.get_path, names))
    is_blank = all(map(os.path.isfile, paths)) and not any(map(source.read_head_text, names))
    return paths if is_blank else []


def _get_reader(name: str, is_detections: bool) -> Reader | DetectionReader:
    file_format = get_format(name, tuple(FORMATS))
    reader = file_format.detection_reader if is_detections else file_format.reader
    assert reader is not None
    return reader


def _select_best_formats(
    readers: dict[str, Reader | DetectionReader], confidences: dict[str, Confidence]
) -> list[str]:
    """A detected format replaces those that it refines, and takes their confidence if higher."""
    detected_names = [name for name, confidence in confidences.items() if confidence]
    refined_names = {other for name in detected_names for other in readers[name].refines}
    scores = {
        name: max(
            confidences.get(other, Confidence.NONE) for other in (name, *readers[name].refines)
        )
        for name in detected_names
        if name not in refined_names
    }
    return sorted(name for name, score in scores.items() if score == max(scores.values()))
