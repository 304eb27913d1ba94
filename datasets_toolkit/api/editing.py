"""Filters, merges and splits datasets. Each result's `problems` list what was changed."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack, cast

from datasets_toolkit.api.converting import Conversion
from datasets_toolkit.api.loading import list_inputs, resolve_dataset
from datasets_toolkit.api.options import LoadOptions, accepts_options
from datasets_toolkit.api.problems import log_warnings, translate_file_errors
from datasets_toolkit.api.saving import (
    get_preserved_pixel_convention,
    resolve_output_format,
    save,
    split_write_options,
)
from datasets_toolkit.editing.changes import with_problems
from datasets_toolkit.editing.filtering import FilterCriteria, filter_dataset
from datasets_toolkit.editing.groups import GroupBy, assign_groups
from datasets_toolkit.editing.merging import merge_datasets
from datasets_toolkit.editing.splitting import Ratios, parse_ratios, split_dataset
from datasets_toolkit.geometry.boxes import PixelConvention
from datasets_toolkit.inspection.image_files import find_identical_images
from datasets_toolkit.inspection.labels import check_similar_class_names
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.output import check_output
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import DataError, Dataset, Location
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_EDIT_LOSS_CODES = ("class-field-dropped", "image-renamed", "label-dropped", "metadata-dropped")
"""What an edit can lose or change as a side effect, which `strict` rejects."""


class FilterOptions(FilterCriteria, LoadOptions, total=False):
    """The options of `filter`, whose docstring describes the fields of `FilterCriteria`."""


@accepts_options
def filter(
    data: Dataset | PathLike,
    *,
    image_list: PathLike | None = None,
    exclude_image_list: PathLike | None = None,
    **options: Unpack[FilterOptions],
) -> Dataset:
    """Keep a subset of the classes, objects or images, and rename or merge classes.

    A row is kept only if it meets every criterion. Limits are inclusive. Classes are given by
    their names in `data`, before any renaming. Flags are "crowd", "difficult", "truncated",
    "occluded" and "group_of".

    Args:
        data: A dataset, or its path.
        image_list: A file of `image_names`, one per line.
        exclude_image_list: A file of `exclude_image_names`, one per line.
        categories: The classes to keep.
        exclude_categories: The classes to remove.
        rename: New class names, as `{old: new}`. Classes that get the same name are merged.
        min_area: The minimum of an object's declared area, or else its box's, in square pixels.
        max_area: The maximum of that area.
        min_side: The minimum of a box's shorter dimension, in pixels.
        max_side: The maximum of a box's longer dimension, in pixels.
        min_score: The minimum confidence. Objects without one are kept.
        flags: Keep only the objects that have all of these flags.
        exclude_flags: Remove the objects that have any of these flags.
        image_names: The images to keep.
        exclude_image_names: The images to remove.
        match: Keep only the images whose name contains a match of this regular expression.
        drop_empty: Whether to remove the images that have no remaining objects.
        **options: The fields of `LoadOptions`.

    Returns:
        A new dataset, whose `problems` list what was removed or changed.

    Raises:
        DataError: If a path cannot be read, or if a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid or missing, or names an unknown class.

    Examples:
        >>> subset = dtk.filter(
        ...     "fixtures/example/VOC2007",
        ...     categories=["square", "triangle"],
        ...     rename={"square": "polygon", "triangle": "polygon"},
        ... )
        >>> subset.categories.name.tolist()
        ['polygon']
    """
    load_options: dict[str, Any] = dict(options)
    criteria = {
        name: load_options.pop(name) for name in FilterCriteria.__annotations__ if name in options
    }
    for names_option, list_option, path in (
        ("image_names", "image_list", image_list),
        ("exclude_image_names", "exclude_image_list", exclude_image_list),
    ):
        if path is None:
            continue
        if names_option in criteria:
            raise catalogue.CONFLICTING_IMAGE_OPTIONS.make_error(
                names_option=names_option, list_option=list_option
            )
        with translate_file_errors():
            lines = read_numbered_lines(Path(path), options.get("encoding") or ReadOptions.encoding)
        criteria[names_option] = [name for _, name in lines]
    dataset = resolve_dataset(data, cast(LoadOptions, load_options))
    result = filter_dataset(dataset, cast(FilterCriteria, criteria))
    _log_new_warnings(result, [dataset])
    return result


@accepts_options
def merge(
    *data: Dataset | PathLike | Sequence[Dataset | PathLike],
    rename: Mapping[str, str] | None = None,
    same_images: bool = False,
    **options: Unpack[LoadOptions],
) -> Dataset:
    """Merge datasets of any formats, matching their classes by name.

    Args:
        *data: Two or more datasets or paths, as separate arguments or in a sequence.
        rename: New class names, as `{old: new}`, applied to each dataset before merging.
        same_images: Whether images with equal names are one image. By default an image is renamed
            if an earlier dataset has its name.
        **options: The fields of `LoadOptions`, which apply to every dataset.

    Returns:
        A new dataset, whose `problems` list what was renamed or dropped.

    Raises:
        DataError: If a path cannot be read, or if a record is invalid and `skip_invalid` is False.
        UsageError: If there are fewer than two datasets, or an option is invalid or missing.

    Examples:
        >>> dataset = dtk.load("fixtures/example/VOC2007")
        >>> circles = dtk.filter(dataset, categories="circle")
        >>> polygons = dtk.filter(dataset, exclude_categories="circle")
        >>> merged = dtk.merge(circles, polygons, same_images=True)
        >>> len(merged.images), len(merged.objects) == len(dataset.objects)
        (12, True)
    """
    sources = [
        source
        for argument in data
        for source in (
            [argument] if isinstance(argument, Dataset | str | os.PathLike) else argument
        )
    ]
    if len(sources) < 2:
        raise catalogue.TOO_FEW_DATASETS.make_error(dataset_count=len(sources))
    datasets = [resolve_dataset(source, options) for source in sources]
    result = merge_datasets(datasets, rename or {}, same_images)
    result = with_problems(result, check_similar_class_names(result))
    _log_new_warnings(result, datasets)
    return result


@accepts_options
def split(
    data: Dataset | PathLike,
    ratios: Ratios = (0.8, 0.1, 0.1),
    *,
    seed: int = 0,
    group_by: GroupBy | None = None,
    reassign: bool = False,
    **options: Unpack[LoadOptions],
) -> Dataset:
    """Divide the images into new splits, stratified by class.

    Where only some images have a split, they keep it, and only the others are assigned.

    Args:
        data: A dataset, or its path.
        ratios: Each split's fraction of the images: a mapping such as
            `{"train": 0.9, "test": 0.1}`, or numbers for train, val and test.
        seed: The random seed, >= 0.
        group_by: Defines groups of images that stay in one split: "folder" for their directory, a
            regular expression whose match in the image name is the group, a function of the image
            name, or one value per image. By default the numbered frames in a clip's directory are
            a group, which "none" prevents.
        reassign: Whether to replace the existing splits even if only some images have one.
        **options: The fields of `LoadOptions`.

    Returns:
        The dataset with every image in a split. `only_split(name)` extracts one.

    Raises:
        DataError: If the path cannot be read, or a record is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        >>> dataset = dtk.split("fixtures/example/VOC2007", {"train": 0.75, "val": 0.25})
        >>> {name: len(rows) for name, rows in dataset.splits.items()}
        {'train': 9, 'val': 3}
    """
    fractions = parse_ratios(ratios)
    if seed < 0:
        raise catalogue.OPTION_BELOW_MINIMUM.make_error(option="seed", minimum=0, value=seed)
    dataset = resolve_dataset(data, options)
    groups, problems = assign_groups(dataset, group_by, find_identical_images(dataset.images))
    result = split_dataset(with_problems(dataset, problems), fractions, groups, seed, reassign)
    _log_new_warnings(result, [dataset])
    return result


def save_edit(
    edit: Callable[..., Dataset],
    sources: Sequence[PathLike],
    path: PathLike,
    *,
    to: str | None = None,
    to_pixels: PixelConvention | None = None,
    **options: Any,
) -> Conversion:
    """Write the result of `edit(*sources, **options)`, for the commands that edit a dataset.

    Args:
        edit: `filter`, `merge` or `split`.
        sources: The paths to read.
        path: The file or directory to write. It is checked before anything is read.
        to: The output format; by default that of the path's suffix, else that of the sources.
        to_pixels: As in `convert`.
        **options: The keyword arguments of `edit`, and the fields of `WriteOptions`. `strict` also
            rejects what the edit loses as a side effect.

    Returns:
        The edited dataset, and what the output omits or changes.
    """
    write_options, edit_options = split_write_options(options)
    with translate_file_errors():
        check_output(path, force=bool(options.get("force")), sources=list_inputs(options, *sources))
    dataset = edit(*sources, **edit_options)
    format_name = resolve_output_format(path, to, dataset.format, parameter="to")
    edit_losses = [problem for problem in dataset.problems if problem.code in _EDIT_LOSS_CODES]
    if options.get("strict") and edit_losses:
        errors = [problem.with_severity("error") for problem in edit_losses]
        raise DataError([*errors, catalogue.STRICT_EDIT_REJECTED.report(Location(str(path)))])
    pixels = to_pixels or get_preserved_pixel_convention(
        dataset, format_name, options.get("pixels")
    )
    losses = save(dataset, path, format_name, pixels=pixels, **write_options)
    return Conversion(dataset, str(path), format_name, losses)


def _log_new_warnings(result: Dataset, sources: Sequence[Dataset]) -> None:
    """Log the warnings that the edit added. Those of `sources` were logged when they were read."""
    source_problems = [problem for source in sources for problem in source.problems]
    # Equality is not enough, since merging sums the counts of the sources' problems.
    added_counts: Counter[str] = Counter()
    for problem in result.problems:
        added_counts[problem.code] += problem.count
    for problem in source_problems:
        added_counts[problem.code] -= problem.count
    log_warnings(
        problem
        for problem in result.problems
        if added_counts[problem.code] > 0 and problem not in source_problems
    )
