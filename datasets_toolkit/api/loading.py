"""Reads annotations and detections of any format."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from datasets_toolkit.api.options import DaskClient, DetectionOptions, LoadOptions, accepts_options
from datasets_toolkit.api.problems import raise_or_skip_errors, translate_file_errors
from datasets_toolkit.formats import registry
from datasets_toolkit.formats.detection import detect_formats
from datasets_toolkit.formats.loading import read_detection_source, read_truth_source
from datasets_toolkit.formats.registry import DETECTION_FORMATS, TRUTH_FORMATS
from datasets_toolkit.inspection.box_warnings import find_box_warnings
from datasets_toolkit.io.inputs import collect_inputs, record_input
from datasets_toolkit.io.interface import (
    ALL_OPTIONAL_FIELDS,
    FORMAT_OPTIONS,
    FormatOption,
    OptionalField,
    ReadOptions,
)
from datasets_toolkit.io.source import PathLike, Source
from datasets_toolkit.parallel import pause_garbage_collector
from datasets_toolkit.schema import (
    DataError,
    Dataset,
    Detections,
    Location,
    RawDetections,
)
from datasets_toolkit.schema.attach import attach_detections
from datasets_toolkit.schema.catalogue.template import omitted_keyword_prefix
from datasets_toolkit.schema.dataset import SearchPath
from datasets_toolkit.schema.names import IMAGE_SUFFIXES
from datasets_toolkit.schema.validation import mark_validated, validate_dataset
lazy from datasets_toolkit.api.image_sizes import with_detector_sizes
lazy from datasets_toolkit.evaluation.skeletons import get_keypoint_count
lazy from datasets_toolkit.io.class_lists import read_class_names
lazy from datasets_toolkit.io.image_resolution import with_image_directory
lazy from datasets_toolkit.io.size_references import copy_image_sizes, read_image_directory
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_PATH_OPTIONS = (
    *("names", "det_names", "a_det_names", "b_det_names", "sizes_from"),
    *("blacklist", "image_list", "exclude_image_list"),
)


@accepts_options
def load(path: PathLike, **options: Unpack[LoadOptions]) -> Dataset:
    """Read a dataset in any supported format.

    Args:
        path: An annotation file, or a dataset's directory.
        **options: The fields of `LoadOptions`.

    Returns:
        The dataset, with any warnings and notices in `problems`.

    Raises:
        DataError: With every problem found, if the path cannot be read, or if a record is invalid
            and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        >>> dataset = dtk.load("fixtures/example/VOC2007", split="test")
        >>> dataset.format, len(dataset.images), sorted(dataset.categories.name)
        ('voc', 12, ['circle', 'square', 'triangle'])
    """
    return resolve_dataset(path, options)


@accepts_options
def load_detections(
    path: PathLike, truth: Dataset | PathLike, **options: Unpack[DetectionOptions]
) -> Detections:
    """Read detections in any supported format, and join them to the ground truth.

    Args:
        path: A file or a directory of detections.
        truth: The ground truth, or its path, which is read with the default options.
        **options: The fields of `DetectionOptions`.

    Returns:
        The detections, whose `image` and `category` columns index the tables of `truth`.

    Raises:
        DataError: If a path cannot be read, or if a detection is invalid or refers to an unknown
            image and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        >>> import json, pathlib
        >>> record = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 60], "score": 0.9}
        >>> _ = pathlib.Path("results.json").write_text(json.dumps([record]))
        >>> truth = dtk.load("fixtures/example/instances.json")
        >>> dtk.load_detections("results.json", truth, boxes="xyxy").box.tolist()
        [[10.0, 20.0, 30.0, 40.0]]
    """
    with omitted_keyword_prefix.set("det_"):
        dataset = resolve_dataset(truth, {})
        raw = read_detections(path, options, get_truth=lambda: dataset)
        return join_detections(raw, dataset, options)


def resolve_dataset(
    data: Dataset | PathLike,
    options: LoadOptions,
    requested_fields: frozenset[OptionalField] = ALL_OPTIONAL_FIELDS,
) -> Dataset:
    """Read a path or validate a loaded dataset, and return a dataset that has no errors.

    Args:
        data: A dataset, or its path.
        options: Validated options. Only `split`, `images_dir` and `sizes_from` apply to a
            loaded dataset.
        requested_fields: The optional fields to read. A reader may skip the others.

    Raises:
        DataError: If the data has errors, unless it is a path and `skip_invalid` is set.
        TypeError: If `data` is neither a dataset nor a path.
    """
    if isinstance(data, Dataset):
        data, split = validate_dataset(data), options.get("split")
        data = data if split is None else data.only_split(split)
        if image_directory := _make_read_options(options, requested_fields).images_dir:
            with translate_file_errors():
                data = with_image_directory(data, image_directory)
        return _apply_sizes_from(data, options)
    if not isinstance(data, str | os.PathLike):
        raise TypeError(f"expected a Dataset or a path, not {type(data).__name__}")
    dataset = read_dataset(data, options, requested_fields)
    mark_validated(dataset)
    problems = (*dataset.problems, *find_box_warnings(dataset))
    return replace(
        dataset, problems=raise_or_skip_errors(problems, options.get("skip_invalid", False))
    )


def read_dataset(
    path: PathLike,
    options: LoadOptions,
    requested_fields: frozenset[OptionalField] = ALL_OPTIONAL_FIELDS,
) -> Dataset:
    """Read the valid records of a dataset, without raising for the invalid ones.

    Args:
        path: An annotation file, or a dataset's directory.
        options: Validated options. `skip_invalid` is ignored.
        requested_fields: The optional fields to read. A reader may skip the others.

    Returns:
        The dataset. Its `problems` have an error for each record that was omitted.

    Raises:
        DataError: If no image can be read.
    """
    with translate_file_errors(), pause_garbage_collector(), collect_inputs() as input_paths:
        source = _make_source(path, options)
        record_input(source.path)
        read_options = _make_read_options(options, requested_fields)
        dataset = read_truth_source(source, options.get("format") or None, read_options)
    format_name = str(dataset.format)
    reader = registry.get_format(format_name, TRUTH_FORMATS).reader
    assert reader is not None
    location = Location(str(source))
    if not len(dataset.images):
        errors = [problem for problem in dataset.problems if problem.severity == "error"]
        raise DataError(errors or [catalogue.NO_IMAGES.report(location, format=format_name)])
    option_warnings = [
        catalogue.ANNOTATION_OPTION_UNUSED.report(location, option=option, format=format_name)
        for option in list_unused_options(options, reader.options)
    ]
    dataset = replace(
        dataset,
        source=dataset.source or str(source),
        input_paths=frozenset(input_paths),
        problems=(*dataset.problems, *option_warnings),
    )
    return _apply_sizes_from(dataset, options)


def read_detections(
    path: PathLike,
    options: DetectionOptions,
    requested_fields: frozenset[OptionalField] = ALL_OPTIONAL_FIELDS,
    get_truth: Callable[[], Dataset] | None = None,
) -> RawDetections:
    """Read detections without joining them to a ground truth.

    Args:
        path: A file or a directory of detections.
        options: Validated options. `skip_invalid` is ignored.
        requested_fields: The optional fields to read. A reader may skip the others.
        get_truth: Returns the ground truth with its keypoints. It is called only for a format
            whose rows are ambiguous without their number.

    Returns:
        The valid detections. Their `problems` have an error for each record that was omitted.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"expected Detections or a path, not {type(path).__name__}; "
            "for per-image dicts of arrays, use Evaluator"
        )
    default_score = options.get("score")
    if default_score is not None and not math.isfinite(default_score):
        raise catalogue.NON_FINITE_DEFAULT_SCORE.make_error(value=default_score)
    with translate_file_errors():
        source = _make_source(path, options)
        read_options = replace(
            _make_read_options(options, requested_fields),
            default_score=None if default_score is None else float(default_score),
        )
        raw, format_name = read_detection_source(
            source,
            options.get("format") or None,
            read_options,
            lambda: None if get_truth is None else get_keypoint_count(get_truth()),
        )
    reader = registry.get_format(format_name, DETECTION_FORMATS).detection_reader
    assert reader is not None
    used_options = {
        option for option in reader.options if getattr(read_options, option) is not None
    }
    if not raw.categories.names:  # In every format, the join looks up numeric classes in `names`.
        used_options.add("names")
    location = Location(str(source))
    option_warnings = [
        catalogue.DETECTION_OPTION_UNUSED.report(location, option=option, format=format_name)
        for option in list_unused_options(options, used_options)
    ]
    return replace(
        raw, source=raw.source or str(source), problems=(*raw.problems, *option_warnings)
    )


def join_detections(raw: RawDetections, truth: Dataset, options: DetectionOptions) -> Detections:
    """Resolve the image and class keys of detections to rows of the ground truth.

    Args:
        raw: The result of `read_detections`.
        truth: A validated ground truth.
        options: Validated options. `names` applies only if the classes are numeric.

    Raises:
        DataError: If reading or joining found an error, and `skip_invalid` is not set.
    """
    names = options.get("names")
    if raw.categories.names is not None:
        names = None
    elif isinstance(names, str | os.PathLike):
        with translate_file_errors():
            names = read_class_names(Path(names), options.get("encoding") or ReadOptions.encoding)
    sized_truth, size_warnings = with_detector_sizes(truth) if raw.normalised else (truth, [])
    detections = attach_detections(raw, sized_truth, names)
    problems = raise_or_skip_errors(
        (*detections.problems, *size_warnings), options.get("skip_invalid", False)
    )
    return replace(detections, images=truth.images, problems=problems)


def list_inputs(options: Mapping[str, Any], *data: object) -> list[PathLike | Dataset | SearchPath]:
    """Return everything that a call reads, which its output must not replace.

    Args:
        options: The call's options, some of which are paths.
        *data: The call's paths, datasets and detections. Other values are ignored.
    """
    inputs = [value.source if isinstance(value, Detections) else value for value in data]
    inputs += map(options.get, _PATH_OPTIONS)  # `det_names` may be a list, which is dropped below.
    if image_directory := options.get("images_dir"):
        inputs.append(SearchPath(os.path.abspath(image_directory), IMAGE_SUFFIXES, recursive=True))
    return [
        value for value in inputs if isinstance(value, str | os.PathLike | Dataset | SearchPath)
    ]


def is_option_used(truth: Dataset | PathLike, options: LoadOptions, name: FormatOption) -> bool:
    """Return whether the format of a ground truth follows an option, without reading it."""
    if isinstance(truth, Dataset):
        format_names = [truth.format] if truth.format in TRUTH_FORMATS else []
    elif format_name := options.get("format"):
        format_names = [format_name]
    else:
        with translate_file_errors():
            format_names = detect_formats(Source(truth))
    readers = (registry.get_format(str(entry), TRUTH_FORMATS).reader for entry in format_names)
    return any(reader is not None and name in reader.options for reader in readers)


def list_unused_options(options: Mapping[str, Any], used_options: Collection[str]) -> list[str]:
    """Return those of `boxes`, `pixels` and `names` that are set but not in `used_options`.

    They cause warnings and not errors, since one call may read sources of several formats.
    """
    return [
        name
        for name in FORMAT_OPTIONS
        if options.get(name) is not None and name not in used_options
    ]


def _make_source(path: PathLike, options: LoadOptions | DetectionOptions) -> Source:
    """An executor needs an absolute path, as its workers may have another working directory."""
    return Source(path if options.get("executor") is None else os.path.abspath(path))


def _make_read_options(
    options: LoadOptions | DetectionOptions, requested_fields: frozenset[OptionalField]
) -> ReadOptions:
    fields: dict[str, Any] = {
        name: value
        for name, value in options.items()
        if value is not None and name in ReadOptions.__dataclass_fields__
    }
    for name in ("names", "images_dir"):
        if isinstance(value := fields.pop(name, None), str | os.PathLike):
            fields[name] = Path(value)
    if isinstance(client := fields.get("executor"), DaskClient):
        # With pure=True, Dask would return a cached result for a file that has since changed.
        fields["executor"] = client.get_executor(pure=False)
    if "images_dir" in fields and not fields["images_dir"].is_dir():
        raise catalogue.IMAGE_DIRECTORY_NOT_FOUND.make_error(Location(str(fields["images_dir"])))
    return ReadOptions(**fields, requested_fields=requested_fields)


def _apply_sizes_from(dataset: Dataset, options: LoadOptions) -> Dataset:
    size_source = options.get("sizes_from")
    if size_source is None:
        return dataset
    if isinstance(size_source, Dataset):
        return copy_image_sizes(dataset, validate_dataset(size_source))
    try:
        reference = read_dataset(size_source, {}, frozenset())
    except DataError:
        source = Source(size_source)
        if not source.has_suffix(IMAGE_SUFFIXES):
            raise
        reference = read_image_directory(source)
    return copy_image_sizes(dataset, reference)
