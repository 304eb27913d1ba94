"""Writes a dataset in any format, and lists what that loses or changes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, Unpack, cast

import numpy as np

from datasets_toolkit.api.loading import resolve_dataset
from datasets_toolkit.api.options import accepts_options
from datasets_toolkit.api.problems import log_warnings, translate_file_errors
from datasets_toolkit.api.signatures import Option
from datasets_toolkit.editing.crowds import CrowdPolicy, adapt_crowds
from datasets_toolkit.formats import registry
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.geometry.boxes import PixelConvention, clip_to_origin
from datasets_toolkit.io.image_resolution import compare_image_sizes
from datasets_toolkit.io.interface import StoredFields, Writer
from datasets_toolkit.io.losses import list_losses
from datasets_toolkit.io.output import stage_output
from datasets_toolkit.io.private_data import remove_private_data
from datasets_toolkit.io.sink import CopyMode, Sink, report_missing_images
from datasets_toolkit.io.source import DEFAULT_ENCODING, PathLike
from datasets_toolkit.io.unencodable import report_surrogates
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.parallel import pause_garbage_collector
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Dataset,
    Location,
    Problem,
    group_problems,
    make_object_column,
)
from datasets_toolkit.schema.catalogue.losses import LAYOUT_UNSUPPORTED, MINOR_CODES
from datasets_toolkit.schema.geometries import GEOMETRIES
from datasets_toolkit.schema.scaling import require_pixels
from datasets_toolkit.schema.splits import get_path_role
lazy from datasets_toolkit.editing.class_order import reorder_classes
lazy from datasets_toolkit.io.class_lists import read_class_list
lazy from datasets_toolkit.io.embedded_images import extract_embedded_images
lazy from datasets_toolkit.schema.catalogue import api as catalogue

Shapes = Literal["boxes", "polygons", "keypoints"]
Layout = Literal["standard", "roboflow"]

_FORMAT_BY_SUFFIX = {
    entry.output_suffix: name for name, entry in registry.FORMATS.items() if entry.output_suffix
}
_UNREAD_INPUT_CODES = (
    "not-read",
    "other-formats",
    "file-ignored",
    "unlisted-labels",
    "visibility-changed",
    "split-unlabelled",
)
_UNREAD_KIND_CODE = "other-kinds"
"""A notice when a dataset is only read, and a loss when it is written."""


class WriteOptions(TypedDict, total=False):
    """How to write a dataset. `save`, `convert` and the edit commands have these options."""

    strict: Annotated[
        bool, Option(False, "Whether to raise `DataError` instead of losing or changing anything.")
    ]
    force: Annotated[bool, Option(False, "Whether to replace an earlier output.")]
    images: Annotated[
        CopyMode | None,
        Option(
            None,
            "Whether to copy or link the image files into the output. By default only the\n"
            "annotations are written.",
        ),
    ]
    shapes: Annotated[
        Shapes | None,
        Option(
            None,
            'Write only "boxes", or boxes with "polygons" or with "keypoints". By default every\n'
            "geometry that the format can store is written.",
        ),
    ]
    class_order: Annotated[
        PathLike | Sequence[str] | None,
        Option(
            None,
            "The class names in the order in which to number them, or the path of a class\n"
            "list. Every object keeps its class.",
        ),
    ]
    crowds: Annotated[
        CrowdPolicy | None,
        Option(
            None,
            'Whether to "omit" or "keep" crowd and group-of regions. By default they are\n'
            "omitted if the format cannot mark them.",
        ),
    ]
    keep_scores: Annotated[
        bool, Option(False, "Whether to write confidences in YOLO labels, which training rejects.")
    ]
    keep_private: Annotated[
        bool,
        Option(
            False,
            "Whether to carry account names, e-mail addresses, server URLs, local paths and\n"
            "embedded images into another format.",
        ),
    ]
    layout: Annotated[
        Layout | None,
        Option(
            None,
            'The directory layout, "standard" or "roboflow". `save` keeps that of a dataset\n'
            "that it writes in its own format; otherwise the default is the standard one.",
        ),
    ]


@accepts_options
def save(
    dataset: Dataset | PathLike,
    path: PathLike,
    format: str | None = None,
    *,
    pixels: PixelConvention | None = None,
    **options: Unpack[WriteOptions],
) -> tuple[Problem, ...]:
    """Write a dataset atomically: the output is either complete or absent.

    A dataset without splits whose source path marks it as test data, such as
    `instances_test.json`, is written as the split "test".

    Args:
        dataset: A dataset, or its path, which is read with the default options.
        path: The file or directory to write.
        format: "coco", "voc", "imagenet", "yolo", "cvat", "labelme", "openimages" or "parquet".
            It may be omitted if `path` ends in `.json` or `.parquet`.
        pixels: The pixel convention of VOC or ImageNet output; the format's by default.
        **options: The fields of `WriteOptions`.

    Returns:
        The problems that list what was lost or changed.

    Raises:
        DataError: If the dataset is invalid, if a file cannot be written, or if `strict` is True
            and anything would be lost.
        UsageError: If an option is invalid or missing, or if `path` must not be replaced.

    Examples:
        >>> dataset = dtk.load("fixtures/example/VOC2007")
        >>> losses = dtk.save(dataset, "out", "yolo")
        >>> "flag-dropped" in {loss.code for loss in losses}  # YOLO has no `difficult` flag.
        True
        >>> len(dtk.load("out").objects) == len(dataset.objects)
        True
    """
    format_name = resolve_output_format(path, format, parameter="format")
    validate_output_pixels(format_name, pixels, parameter="pixels")
    dataset = resolve_dataset(dataset, {})
    can_keep_layout = (
        format_name == dataset.format and dataset.layout in get_writer(format_name).layouts
    )
    if can_keep_layout and Path(path).suffix.lower() not in _FORMAT_BY_SUFFIX:
        options.setdefault("layout", cast(Layout, dataset.layout))
    return write_dataset(dataset, path, format_name, pixels, options)


@pause_garbage_collector()
def write_dataset(
    dataset: Dataset,
    path: PathLike,
    format_name: str,
    pixels: PixelConvention | None,
    options: WriteOptions,
) -> tuple[Problem, ...]:
    """Write a dataset as `save` does. The caller must have validated it and the options."""
    strict, force, images = options.get("strict"), bool(options.get("force")), options.get("images")
    if get_path_role(dataset.source) == "test":  # The output's path would not keep that role.
        dataset = dataset.with_path_split()
    writer = get_writer(format_name)
    stored_fields = writer.stored_fields
    if (layout := options.get("layout")) not in (None, "standard", *writer.layouts):
        raise LAYOUT_UNSUPPORTED.make_error(format=format_name, layout=layout)
    if "images.normalised" not in stored_fields.fields:
        require_pixels(dataset, f"Writing {format_name}")
    sources = [dataset, _get_class_order_path(options)]
    with translate_file_errors(), stage_output(path, force=force, sources=sources) as staged_path:
        image_problems = []
        if images is not None:
            dataset = extract_embedded_images(
                dataset,
                _find_embedded_image_fields(dataset),
                Path(f"{staged_path}-images"),
                stored_fields.extra_key,
            )
            image_problems += report_missing_images(dataset)
        omissions: list[Problem] = []
        if format_name != dataset.format and not options.get("keep_private"):
            dataset, omissions = remove_private_data(dataset)
        if writer.prepare_dataset is not None:
            dataset = writer.prepare_dataset(dataset)
        dataset, losses = _adapt_to_format(dataset, stored_fields, pixels, options)
        sink = Sink(staged_path)
        if images is not None or writer.normalises_coordinates or writer.requires_exact_sizes:
            # Normalised coordinates take their meaning from the image file alone.
            resets_orientation = images is not None and writer.normalises_coordinates
            sizes = compare_image_sizes(dataset, resets_orientation=resets_orientation)
            image_problems += sizes.problems
            sink.unrotated_rows = np.flatnonzero(sizes.is_unrotated & resets_orientation).tolist()
        elif format_name != dataset.format and _declares_sizes(dataset.format):
            sizes = compare_image_sizes(dataset)
            image_problems += sizes.problems if sizes.width.any() else []
        plan = WritePlan(
            dataset,
            pixels,
            with_images=images is not None,
            keeps_scores=bool(options.get("keep_scores")),
            layout=None if layout == "standard" else layout,
        )
        try:
            writer.write_dataset(dataset, plan, sink)
        except UnicodeEncodeError:
            raise DataError([report_surrogates(dataset, format_name)]) from None
        problems = group_problems(
            sorted([*image_problems, *losses, *plan.problems, *omissions], key=_is_minor_loss)
        )
        if any(problem.severity == "error" for problem in problems):
            raise DataError(problems)
        if strict and (warnings := list_loss_warnings(dataset, problems)):
            errors = [warning.with_severity("error") for warning in warnings]
            summary = catalogue.STRICT_CONVERSION_REJECTED.report(Location(str(path)))
            raise DataError([*errors, summary])
        if images is not None:
            sink.copy_images(dataset, images)
    log_warnings(problems)
    return problems


def split_write_options(options: Mapping[str, Any]) -> tuple[WriteOptions, Any]:
    """Return the fields of `WriteOptions` in `options`, and a dict of the other options."""
    other_options = dict(options)
    names = WriteOptions.__optional_keys__ & options.keys()
    return cast(WriteOptions, {name: other_options.pop(name) for name in names}), other_options


def get_writer(format_name: str, parameter: str = "format") -> Writer:
    """Return a format's writer, or raise `UsageError`, naming `parameter`, if it has none."""
    writer = registry.get_format(format_name, WRITTEN_FORMATS, parameter).writer
    assert writer is not None
    return writer


def resolve_output_format(
    path: PathLike, format_name: str | None, fallback: str | None = None, *, parameter: str
) -> str:
    """Return `format_name`, else the format of the path's suffix, else `fallback`.

    Args:
        path: The output path.
        format_name: The format that the caller named, if any.
        fallback: The source's format. It is used only if it can be written.
        parameter: The name of the caller's parameter for `format_name`, for the error's hint.

    Raises:
        UsageError: If none of the three gives a format.
    """
    format_name = format_name or _FORMAT_BY_SUFFIX.get(Path(path).suffix.lower())
    if format_name is None and fallback not in WRITTEN_FORMATS:
        raise catalogue.OUTPUT_FORMAT_REQUIRED.make_error(
            Location(str(path)), parameter=parameter, formats=", ".join(WRITTEN_FORMATS)
        )
    return str(format_name or fallback)


def validate_output_pixels(
    format_name: str, pixels: PixelConvention | None, *, parameter: str
) -> None:
    """Raise `UsageError`, naming `parameter`, if the format cannot be written with `pixels`."""
    if pixels not in (None, "continuous") and not get_writer(format_name).has_pixel_conventions:
        raise catalogue.PIXEL_CONVENTION_UNSUPPORTED.make_error(
            format=format_name, parameter=parameter, pixels=pixels
        )


def get_preserved_pixel_convention(
    dataset: Dataset, format_name: str, input_pixels: PixelConvention | None
) -> PixelConvention | None:
    """Return `input_pixels` if VOC or ImageNet is written back, so that no coordinate changes."""
    is_same_format = format_name == dataset.format
    has_convention = get_writer(format_name).has_pixel_conventions
    return input_pixels if is_same_format and has_convention else None


def list_loss_warnings(dataset: Dataset, losses: tuple[Problem, ...]) -> list[Problem]:
    """Return the warnings that make a conversion lossy.

    Args:
        dataset: What was written. Input that its reader skipped is missing from the output too.
        losses: The problems of writing it.
    """
    unread_inputs = [
        problem.with_severity("warning") if problem.code == _UNREAD_KIND_CODE else problem
        for problem in dataset.problems
        if problem.code in (*_UNREAD_INPUT_CODES, _UNREAD_KIND_CODE) or problem.is_skipped
    ]
    return [problem for problem in (*unread_inputs, *losses) if problem.severity == "warning"]


def _adapt_to_format(
    dataset: Dataset,
    stored_fields: StoredFields,
    pixels: PixelConvention | None,
    options: WriteOptions,
) -> tuple[Dataset, list[Problem]]:
    """Return the dataset to pass to the writer, and the losses that are known before it runs."""
    problems: list[Problem] = []
    if (class_order := _read_class_order(options)) is not None:
        dataset, problems = reorder_classes(dataset, class_order)
    dataset, changes = adapt_crowds(dataset, stored_fields.fields, options.get("crowds"))
    problems += changes
    if "objects.shifted" not in stored_fields.fields or pixels not in (None, "one-based"):
        dataset, changes = _clip_shifted_boxes(dataset)
        problems += changes
    excluded_columns = [
        column
        for geometry in GEOMETRIES.values()
        if options.get("shapes") not in (None, geometry.shapes_option)
        for column in geometry.columns
    ]
    written_fields = stored_fields.fields - {f"objects.{column}" for column in excluded_columns}
    problems += list_losses(
        dataset, stored_fields._replace(fields=written_fields), registry.TRUTH_FORMATS
    )
    objects = dataset.objects.with_columns(**dict.fromkeys(excluded_columns))
    return replace(dataset, objects=objects), problems


def _declares_sizes(format_name: str | None) -> bool:
    """The sizes of a format with normalised coordinates were just read from the image files."""
    return format_name not in WRITTEN_FORMATS or not get_writer(format_name).normalises_coordinates


def _find_embedded_image_fields(dataset: Dataset) -> dict[str, str]:
    """Return the `embedded_image_field` of each format that has fields in `images.extra`."""
    column = dataset.images.extra
    keys = {key for extra in (() if column is None else column) for key in extra or ()}
    return {
        name: field
        for name in sorted(keys.intersection(registry.TRUTH_FORMATS))
        if (field := registry.get_format(name, registry.TRUTH_FORMATS).embedded_image_field)
    }


def _get_class_order_path(options: WriteOptions) -> Path | None:
    """Return `class_order` as a path, unless it is a sequence or a comma-separated string."""
    value = options.get("class_order")
    if isinstance(value, str):
        return Path(value) if "," not in value or os.path.exists(value) else None
    return Path(value) if isinstance(value, os.PathLike) else None


def _read_class_order(options: WriteOptions) -> Categories | None:
    if (path := _get_class_order_path(options)) is not None:
        return read_class_list(path, DEFAULT_ENCODING)
    names = options.get("class_order")
    if isinstance(names, str):
        names = list(filter(None, map(str.strip, names.split(","))))
    if names is None or isinstance(names, os.PathLike):
        return None
    return Categories(name=make_object_column(map(str, names)))


def _clip_shifted_boxes(dataset: Dataset) -> tuple[Dataset, list[Problem]]:
    """Clip the boxes that start at -1 because a one-based file has a coordinate of 0."""
    objects = dataset.objects
    if objects.shifted is None:
        return dataset, []
    box = np.where(objects.shifted[:, None], clip_to_origin(objects.box), objects.box)
    is_clipped = (box != objects.box).any(axis=1)
    problems = catalogue.BOX_CLIPPED_TO_ORIGIN.report_rows(
        objects, is_clipped, dataset.locate_object
    )
    return replace(dataset, objects=objects.with_columns(box=box, shifted=None)), problems


def _is_minor_loss(problem: Problem) -> bool:
    return problem.code in MINOR_CODES
