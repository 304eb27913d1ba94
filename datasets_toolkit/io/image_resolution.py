"""Gives images their files, sizes and final names, by the same rules in every format."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Ints, Values
from datasets_toolkit.io.file_index import FileIndex
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.names import IMAGE_SUFFIXES, strip_image_extension
from datasets_toolkit.schema.scaling import with_image_sizes
from datasets_toolkit.schema.splits import get_path_role, get_split_role
lazy from datasets_toolkit.io.image_headers import read_headers
lazy from datasets_toolkit.io.image_lookup import ImageDirectory, ImageQuery, find_image_files
lazy from datasets_toolkit.schema.catalogue import reading as catalogue


class SizeComparison(NamedTuple):
    """How the declared sizes of N images differ from their files'.

    Attributes:
        width: (N,) int64 width after EXIF rotation where the declared size matches the file in
            neither orientation, and 0 elsewhere.
        height: (N,) int64 height, likewise.
        problems: A warning for each kind of difference.
        is_unrotated: (N,) bool. True where the declared size is the one before EXIF rotation.
    """

    width: Ints
    height: Ints
    problems: list[Problem]
    is_unrotated: Bools


def attach_image_files(
    batch: RecordBatch, source: Source, index: FileIndex, options: ReadOptions
) -> RecordBatch:
    """Set `images.picture` where it is not set, if it is requested or a size is missing."""
    images = batch.images
    has_all_sizes = images.width.all() and images.height.all()
    if has_all_sizes and "image-files" not in options.requested_fields:
        return batch
    assert images.file_row is not None
    rows = np.flatnonzero(~images.has_image_file | (options.images_dir is not None))
    groups = index.files.group[images.file_row[rows]]
    run_starts = np.flatnonzero(groups[1:] != groups[:-1]) + 1
    rows_by_paths: dict[tuple[Path, ...], list[int]] = {}
    for run, start in zip(np.split(rows, run_starts), [0, *run_starts], strict=True):
        if len(run):
            paths = (options.images_dir,) if options.images_dir else groups[start].image_directories
            rows_by_paths.setdefault(paths, []).extend(run.tolist())
    directories = {path: ImageDirectory(path, source) for paths in rows_by_paths for path in paths}
    searches = [
        (search_rows, [directories[path] for path in paths])
        for paths, search_rows in rows_by_paths.items()
        if any(directories[path].has_entries for path in paths)
    ]
    if not searches:
        return batch
    label_names = () if index.files.name is None else index.files.name.tolist()
    return _attach_matches(batch, searches, _get_prefixes(batch, index), label_names)


def with_image_directory(dataset: Dataset, directory: Path) -> Dataset:
    """Return a loaded dataset with the image files in `directory`, and their missing sizes."""
    search = list(range(len(dataset.images))), [ImageDirectory(directory)]
    return fill_missing_sizes(_attach_matches(dataset, [search], get_split_names(dataset), ()))


def get_split_names(dataset: Dataset) -> Values:
    """Return the (N,) name of each image's smallest split, or "" if it is in none."""
    names = np.full(len(dataset.images), "", object)
    for name, rows in sorted(dataset.splits.items(), key=lambda item: -len(item[1])):
        names[rows] = name
    return names


def fill_missing_sizes[T: Dataset](dataset: T) -> T:
    """Read each missing size from the image file, and convert normalised coordinates to pixels.

    The size is the one after EXIF rotation, as annotation tools and trainers display the image,
    unless the image's boxes fit only the stored size. A declared size is never changed.
    """
    images = dataset.images
    is_missing = ((images.width <= 0) | (images.height <= 0)) & images.has_image_file
    if images.picture is None or not is_missing.any():
        return dataset
    headers = read_headers(np.where(is_missing, images.picture, np.array(None)).tolist())
    width, height = headers.get_oriented_size()
    if (width != headers.width).any():
        is_stored_size = has_box_outside(dataset, width, height)
        is_stored_size &= ~has_box_outside(dataset, headers.width, headers.height)
        width = np.where(is_stored_size, headers.width, width)
        height = np.where(is_stored_size, headers.height, height)
    has_label_file = True if images.source_file is None else images.source_file.astype(bool)
    problems = [
        *catalogue.SIZE_FROM_IMAGE_FILE.report_rows(
            images, (width > 0) & ~images.is_normalised & has_label_file, dataset.locate_image
        ),
        *catalogue.UNREADABLE_IMAGE_SIZE.report_rows(
            images, is_missing & (width <= 0), dataset.locate_image
        ),
    ]
    dataset = with_image_sizes(dataset, width, height)
    return replace(dataset, problems=(*dataset.problems, *problems))


def compare_image_sizes(dataset: Dataset, *, resets_orientation: bool = False) -> SizeComparison:
    """Compare the declared sizes with those of the image files.

    Args:
        dataset: A dataset of N images.
        resets_orientation: Whether the caller removes the EXIF rotation of `is_unrotated` images.
    """
    images = dataset.images
    if images.picture is None:
        zeros = np.zeros_like(images.width)
        return SizeComparison(zeros, zeros, [], zeros.astype(bool))
    headers = read_headers(np.where(images.width > 0, images.picture, np.array(None)).tolist())
    width, height = headers.get_oriented_size()
    differs = (width > 0) & ((width != images.width) | (height != images.height))
    is_unrotated = differs & (headers.width == images.width) & (headers.height == images.height)
    differs &= ~is_unrotated

    def locate_image(row: int) -> Location:
        declared_size = f"{images.width[row]} x {images.height[row]}"
        return dataset.locate_image(
            row, f"{declared_size} declared, {width[row]} x {height[row]} in the image file"
        )

    rotation_template = (
        catalogue.ORIENTATION_RESET if resets_orientation else catalogue.SIZE_BEFORE_ROTATION
    )
    problems = [
        *catalogue.SIZE_MISMATCH.report_rows(images, differs, locate_image),
        *rotation_template.report_rows(images, is_unrotated, locate_image),
    ]
    return SizeComparison(width * differs, height * differs, problems, is_unrotated)


def finalize_image_names(batch: RecordBatch, index: FileIndex) -> RecordBatch:
    """Prefix all names if groups or splits have one in common, and drop each derivable `name`."""
    images = batch.images
    file_names, names = images.file_name, images.name
    if index.prefixes_duplicate_names and len(set(images.names.tolist())) < len(images):
        prefixes = _get_prefixes(batch, index)
        if _has_common_name(prefixes, images.names):
            file_names = _add_prefixes(prefixes, file_names)
            names = None if names is None else _add_prefixes(prefixes, names)
    if names is not None and _are_stems(names, file_names):
        names = None
    if names is not None:
        is_derivable = names == make_object_column(map(strip_image_extension, file_names.tolist()))
        names = None if is_derivable.all() else np.where(is_derivable, np.array(None), names)
    return replace(batch, images=images.with_columns(file_name=file_names, name=names))


def predict_file_names(file_names: Values, names: Values, split_names: Values) -> Values:
    """Return the (N,) `file_names` after `finalize_image_names`, given each name and split."""
    has_common_name = _has_common_name(split_names, names)
    return _add_prefixes(split_names, file_names) if has_common_name else file_names


def _are_stems(names: Values, file_names: Values) -> bool:
    """Whether every file name is its name and an image extension, without a call per row."""
    if not names.all():
        return False
    extensions = set(map(str.removeprefix, file_names.tolist(), names.tolist(), strict=True))
    return IMAGE_SUFFIXES.issuperset(map(str.lower, extensions))


def _has_common_name(prefixes: Values, names: Values) -> bool:
    return len(set(zip(prefixes.tolist(), names.tolist(), strict=True))) > len(set(names.tolist()))


def _attach_matches[T: Dataset](
    dataset: T,
    searches: Sequence[tuple[list[int], list[ImageDirectory]]],
    subdirectories: Values,
    label_names: Collection[str],
) -> T:
    """Search for the image rows of each entry of `searches` in its directories."""
    images = dataset.images
    file_names = images.file_name.copy()
    paths = np.full(len(images), None) if images.picture is None else images.picture.copy()
    rebased_rows = []
    for rows, directories in searches:
        names = [None] * len(rows) if images.name is None else images.name[rows].tolist()
        queries = list(
            map(ImageQuery, file_names[rows].tolist(), names, subdirectories[rows], strict=True)
        )
        matches = find_image_files(queries, directories, label_names)
        for row, query, match in zip(rows, queries, matches, strict=True):
            if match is None:
                continue
            paths[row] = match.path
            if query.name is not None:
                file_names[row] = match.file_name
            elif query.file_name.count("/") > match.file_name.count("/"):
                rebased_rows.append(row)
    if len(dataset.splits) > 1:
        _release_files_of_other_splits(paths, get_split_names(dataset))
    problems = catalogue.IMAGE_PATH_REBASED.report_rows(
        images, np.array(rebased_rows), lambda row: dataset.locate_image(row, paths[row])
    )
    images = images.with_columns(file_name=file_names, picture=paths if paths.any() else None)
    return replace(dataset, images=images, problems=(*dataset.problems, *problems))


def _release_files_of_other_splits(paths: Values, split_names: Values) -> None:
    """Of several images with one file in a split's directory, only that split's keep it."""
    rows_by_path: dict[str | None, list[int]] = {}
    for row, path in enumerate(paths.tolist()):
        rows_by_path.setdefault(path, []).append(row)
    for path, rows in rows_by_path.items():
        if path is not None and len(rows) > 1:
            directory_role = get_path_role(os.path.dirname(path))
            other_rows = [row for row in rows if get_split_role(split_names[row]) != directory_role]
            if directory_role and len(other_rows) < len(rows):
                paths[other_rows] = None


def _get_prefixes(batch: RecordBatch, index: FileIndex) -> Values:
    """Return the (N,) `name_prefix` of each image's group, which defaults to its split."""
    groups = index.files.group[batch.images.file_row].tolist()
    return make_object_column(
        split if group.name_prefix is None else group.name_prefix
        for group, split in zip(groups, get_split_names(batch).tolist(), strict=True)
    )


def _add_prefixes(prefixes: Values, names: Values) -> Values:
    return make_object_column(
        f"{prefix}/{name}" if prefix and name else name
        for prefix, name in zip(prefixes.tolist(), names.tolist(), strict=True)
    )


def has_box_outside(dataset: Dataset, width: Ints, height: Ints) -> Bools:
    """Return the (N,) mask of the images with a box over a pixel beyond the given (N,) size."""
    image, box = dataset.objects.image, dataset.objects.box
    is_outside = box[:, 0] + box[:, 2] > width[image] + 1
    is_outside |= box[:, 1] + box[:, 3] > height[image] + 1
    return np.bincount(image[is_outside], minlength=len(width)) > 0
