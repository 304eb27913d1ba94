"""Reads a dataset and writes it in another format."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from datasets_toolkit.api.loading import list_inputs, resolve_dataset
from datasets_toolkit.api.options import LoadOptions, accepts_options
from datasets_toolkit.api.problems import translate_file_errors
from datasets_toolkit.api.saving import (
    WriteOptions,
    get_preserved_pixel_convention,
    get_writer,
    list_loss_warnings,
    resolve_output_format,
    split_write_options,
    validate_output_pixels,
    write_dataset,
)
from datasets_toolkit.geometry.boxes import PixelConvention
from datasets_toolkit.io.interface import ALL_OPTIONAL_FIELDS, OptionalField
from datasets_toolkit.io.output import check_output
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset, Problem
from datasets_toolkit.schema.geometries import MASKS
lazy from datasets_toolkit.editing.split_names import rename_splits

_FIELDS_WITHOUT_MASK_DATA: frozenset[OptionalField] = ALL_OPTIONAL_FIELDS | {"mask-sizes"}
"""With "mask-sizes", a reader may count the masks and skip their vertices and run lengths."""


class ConvertOptions(WriteOptions, LoadOptions, total=False):
    """The options of `convert`."""


class Conversion(NamedTuple):
    """The result of `convert`.

    Attributes:
        dataset: What was read. It has no masks if the output has none, as they are only counted.
        path: The output file or directory.
        format: The output's format.
        losses: What the output omits or changes.

    Examples:
        >>> summary = dtk.convert("fixtures/example/VOC2007", "out.json").to_dict()
        >>> summary["from"], summary["format"], summary["images"]
        ('voc', 'coco', 12)
    """

    dataset: Dataset
    path: str
    format: str
    losses: tuple[Problem, ...]

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The problems of reading the source, followed by the losses."""
        return (*self.dataset.problems, *self.losses)

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `dtk convert --json`, without `problems`. It counts the output."""
        loss_counts: Counter[str] = Counter()
        for loss in self.losses:
            loss_counts[loss.code] += loss.count
        class_count_change = loss_counts["class-added"] - loss_counts["class-removed"]
        return {
            "source": self.dataset.source,
            "from": self.dataset.format,
            "path": self.path,
            "format": self.format,
            "images": len(self.dataset.images),
            "objects": len(self.dataset.objects) - loss_counts["object-dropped"],
            "categories": len(self.dataset.categories) + class_count_change,
            "splits": {name: len(rows) for name, rows in self.dataset.splits.items()},
            "lossless": not list_loss_warnings(self.dataset, self.losses),
        }


@accepts_options
def convert(
    data: Dataset | PathLike,
    out: PathLike,
    to: str | None = None,
    *,
    to_pixels: PixelConvention | None = None,
    rename_split: Mapping[str, str] | None = None,
    **options: Unpack[ConvertOptions],
) -> Conversion:
    """Read a dataset as `load` does, and write it as `save` does.

    `format` and `pixels` describe the source; `to` and `to_pixels` describe the output.

    Args:
        data: A dataset, or its path.
        out: The file or directory to write.
        to: "coco", "voc", "imagenet", "yolo", "cvat", "labelme", "openimages" or "parquet".
            It may be omitted if `out` ends in `.json` or `.parquet`.
        to_pixels: The pixel convention of VOC or ImageNet output. The default is `pixels` if the
            source has the same format, else the format's.
        rename_split: New split names, as `{old: new}`. A split's name determines its role.
        **options: The fields of `WriteOptions` and `LoadOptions`.

    Returns:
        The dataset that was read, and what the output omits or changes.

    Raises:
        DataError: If a file cannot be read or written, if a record is invalid and `skip_invalid`
            is False, or if `strict` is True and anything would be lost.
        UsageError: If an option is invalid or missing, or if `out` must not be replaced.

    Examples:
        >>> _ = dtk.convert("fixtures/example/VOC2007", "out", "yolo", rename_split={"test": "val"})
        >>> dataset = dtk.load("out")
        >>> dataset.format, list(dataset.splits)
        ('yolo', ['val'])
    """
    format_name = resolve_output_format(out, to, parameter="to")
    write_options, load_options = split_write_options(options)
    with translate_file_errors():
        check_output(out, force=bool(options.get("force")), sources=list_inputs(options, data))
    stored_fields = get_writer(format_name, "to").stored_fields
    validate_output_pixels(format_name, to_pixels, parameter="to_pixels")
    shapes = options.get("shapes")
    writes_masks = "objects.mask" in stored_fields.fields and shapes in (None, MASKS.shapes_option)
    dataset = resolve_dataset(
        data, load_options, ALL_OPTIONAL_FIELDS if writes_masks else _FIELDS_WITHOUT_MASK_DATA
    )
    if rename_split:
        dataset = rename_splits(dataset, rename_split)
    pixels = to_pixels or get_preserved_pixel_convention(
        dataset, format_name, options.get("pixels")
    )
    losses = write_dataset(dataset, out, format_name, pixels, write_options)
    if not writes_masks:
        dataset = replace(dataset, objects=dataset.objects.with_columns(mask=None))
    return Conversion(dataset, str(out), format_name, losses)
