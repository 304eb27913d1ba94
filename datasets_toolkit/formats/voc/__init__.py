"""PASCAL VOC: one XML file for each image, split lists, and the devkit's result files."""

import re
from dataclasses import replace

from datasets_toolkit.formats.xml import (
    EXTRA_KEY,
    FILES_PER_SHARD,
    STORED_FIELDS,
    VOC,
    read_annotation_heads,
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
lazy from datasets_toolkit.formats.voc import classes, discovery, reading, results, writing
lazy from datasets_toolkit.formats.xml import parsing, shapes
lazy from datasets_toolkit.io.assembly import assemble_dataset
lazy from datasets_toolkit.io.dataset_detections import convert_to_detections
lazy from datasets_toolkit.io.file_index import FileIndex, LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch
lazy from datasets_toolkit.io.source import Source
lazy from datasets_toolkit.schema import Location, RawDetections
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

_STANDARD_DIRECTORY = re.compile(r"(?:voc[^/]*/){0,2}annotations/", re.IGNORECASE)
_RESULT_FILE = re.compile(r"(?:.*/)?comp[^/]*?_det_[^/_]+_[^/]+\.txt", re.IGNORECASE)
_SCORE_TAG = re.compile(r"<(?:confidence|score)>")


def _detect_format(source: Source) -> Confidence:
    for file, _ in read_annotation_heads(source):
        return Confidence.LAYOUT if _STANDARD_DIRECTORY.match(file) else Confidence.CONTENT
    # Result files are claimed, so that `_discover_files` can say what they are.
    return Confidence.LAYOUT if _has_only_results(source) else Confidence.NONE


def _detect_detection_format(source: Source) -> Confidence:
    if _has_results(source):
        return Confidence.LAYOUT
    heads = [head for _, head in read_annotation_heads(source)]
    if any(map(_SCORE_TAG.search, heads)):
        return Confidence.CONTENT
    return Confidence.WEAK if heads else Confidence.NONE


def _has_results(source: Source) -> bool:
    files = source.list_suffixes_unsorted([".txt"])
    return any(_RESULT_FILE.fullmatch(file) for file in files if "_det_" in file.lower())


def _has_only_results(source: Source) -> bool:
    files = source.list_suffixes_unsorted([".txt"])
    names = (file.rpartition("/")[2].lower() for file in files)
    has_other_labels = source.has_suffix([".xml", ".json", ".csv", ".parquet"])
    is_all_results = all(name.startswith("comp") for name in names)
    return is_all_results and not has_other_labels and _has_results(source)


def _discover_files(source: Source, options: ReadOptions) -> FileIndex:
    if _has_only_results(source):
        raise catalogue.RESULTS_AS_TRUTH.make_error(Location(str(source)))
    return discovery.discover_files(source, options)


def _parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return parsing.parse_annotations(files, options, VOC)


def _read_detections(source: Source, options: ReadOptions) -> RawDetections:
    if _has_results(source) or not source.has_suffix([".xml"]):
        return results.read_results(source, options)
    dataset = assemble_dataset(_READER, source, replace(options, names=None))
    # The notice's hint names the option of the ground truth.
    problems = tuple(
        replace(problem, hint="", command_text=None)
        if problem.code == catalogue.PIXELS_DETECTED.code
        else problem
        for problem in dataset.problems
    )
    return convert_to_detections(replace(dataset, problems=problems), options.default_score)


_READER = Reader(
    detect_format=_detect_format,
    discover_files=_discover_files,
    parse_files=_parse_files,
    finalize_batch=lambda batch, index, options: reading.finalize_batch(batch, index, options),
    read_class_list=lambda source, options: classes.read_names_option(options),
    files_per_shard=FILES_PER_SHARD,
    holds_gil=False,
    options=("pixels", "names"),
)
FORMAT = Format(
    reader=_READER,
    detection_reader=DetectionReader(
        detect_format=_detect_detection_format,
        read_detections=_read_detections,
        options=("pixels",),
    ),
    writer=Writer(
        stored_fields=StoredFields(
            STORED_FIELDS | {"objects.shifted", "categories.supercategory"}, EXTRA_KEY
        ),
        prepare_dataset=lambda dataset: shapes.reconcile_shapes(dataset),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
        has_pixel_conventions=True,
    ),
)
