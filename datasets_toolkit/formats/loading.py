"""Reads a source in the format that the user names, or that is detected."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from datasets_toolkit.formats.detection import detect_formats
from datasets_toolkit.formats.registry import DETECTION_FORMATS, TRUTH_FORMATS, get_format
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Dataset, DtkError, Location, RawDetections
lazy from datasets_toolkit.io.assembly import assemble_dataset
lazy from datasets_toolkit.io.dataset_detections import convert_to_detections, with_default_score
lazy from datasets_toolkit.io.unread_files import has_unread_labels
lazy from datasets_toolkit.schema.catalogue import reading as catalogue

_MAX_CONVENTION_DIFFERENCE = 2
"""In pixels. Copies in two formats can differ by a pixel convention and by rounding."""


def read_truth_source(source: Source, format_name: str | None, options: ReadOptions) -> Dataset:
    """Read ground truth, and set the dataset's `format`.

    Raises:
        UsageError: Without `format_name`, if equally likely formats have different objects, or if
            the detected one has no objects while label files remain unread.
    """
    if format_name is not None:
        return _read_dataset(source, format_name, options)
    format_names = detect_formats(source)
    if len(format_names) > 1:
        return _read_agreeing_formats(source, format_names, options)
    dataset = _read_dataset(source, format_names[0], options)
    has_errors = any(problem.severity == "error" for problem in dataset.problems)
    has_annotations = len(dataset.objects) or dataset.captions or dataset.labels or has_errors
    if not has_annotations and has_unread_labels(dataset.problems):
        unread_files = (problem for problem in dataset.problems if has_unread_labels((problem,)))
        raise catalogue.ONLY_UNREAD_LABELS.make_error(
            next(unread_files).places[0], format=dataset.format
        )
    return dataset


def read_detection_source(
    source: Source,
    format_name: str | None,
    options: ReadOptions,
    get_keypoint_count: Callable[[], int | None] = lambda: None,
) -> tuple[RawDetections, str]:
    """Read detections, and return them with the name of their format.

    `get_keypoint_count` may read the ground truth, so it is called only if the format needs it.

    Raises:
        UsageError: Without `format_name`, if several formats are equally likely.
    """
    if format_name is None:
        format_name, *other_names = detect_formats(source, is_detections=True)
        if other_names:
            raise catalogue.AMBIGUOUS_DETECTION_FORMAT.make_error(
                Location(str(source)), formats=" and ".join([format_name, *other_names])
            )
    reader = get_format(format_name, DETECTION_FORMATS, "det_format").detection_reader
    assert reader is not None
    if reader.needs_keypoint_count:
        options = replace(options, keypoint_count=get_keypoint_count())
    if reader.read_detections is not None:
        raw = reader.read_detections(source, options)
        if options.default_score is not None:
            raw = replace(raw, objects=with_default_score(raw.objects, options.default_score))
        return raw, format_name
    dataset = _read_dataset(source, format_name, replace(options, names=None))
    return convert_to_detections(dataset, options.default_score), format_name


def _read_dataset(source: Source, format_name: str, options: ReadOptions) -> Dataset:
    reader = get_format(format_name, TRUTH_FORMATS).reader
    assert reader is not None
    return replace(assemble_dataset(reader, source, options), format=format_name)


def _read_agreeing_formats(source: Source, names: list[str], options: ReadOptions) -> Dataset:
    """Return the first format's dataset if all agree. One with only scored objects yields."""
    datasets, has_failed = [], False
    for name in names:
        try:
            datasets.append(_read_dataset(source, name, options))
        except DtkError as error:
            # A format that lacks the requested split is not the one that the user means.
            has_failed |= error.problems[0].code != "unknown-split"
    datasets = [dataset for dataset in datasets if not _is_predictions(dataset)] or datasets
    if has_failed or not datasets or not all(_agree(datasets[0], other) for other in datasets[1:]):
        raise catalogue.AMBIGUOUS_FORMAT.make_error(
            Location(str(source)), formats=" and ".join(names)
        )
    return datasets[0]


def _is_predictions(dataset: Dataset) -> bool:
    scores = dataset.objects.score
    return scores is not None and not np.isnan(scores).any()


def _agree(first: Dataset, second: Dataset) -> bool:
    """Compare the sizes of the classes and, unless they are normalised, the sorted coordinates."""
    class_sizes = [
        sorted(np.unique_counts(item.objects.category).counts) for item in (first, second)
    ]
    if class_sizes[0] != class_sizes[1]:
        return False
    if first.images.normalised is not None or second.images.normalised is not None:
        return True
    first_boxes, second_boxes = (np.sort(item.objects.box, axis=0) for item in (first, second))
    return np.allclose(first_boxes, second_boxes, rtol=0, atol=_MAX_CONVENTION_DIFFERENCE)
