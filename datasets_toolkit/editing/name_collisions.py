"""Resolves image names that occur in several sources of a merge, by renaming or merging."""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from datasets_toolkit.editing.changes import MAX_EXAMPLES, with_problems
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.geometry.duplicates import find_first_occurrences, is_duplicate
from datasets_toolkit.schema import DataError, Dataset
from datasets_toolkit.schema.names import strip_image_extension
from datasets_toolkit.schema.scaling import with_image_sizes
lazy from datasets_toolkit.schema.catalogue import editing as catalogue


def rename_colliding_images(dataset: Dataset, source_indices: Ints) -> Dataset:
    """Add a numeric suffix to each image whose name or file stem occurs in an earlier source.

    Args:
        dataset: The concatenated sources.
        source_indices: (images,) int64 index of each image's source, ascending.

    Returns:
        The dataset with `a.jpg` of the second source renamed to `a_2.jpg`, or to the next unused
        number, and a problem that lists the changes.
    """
    images = dataset.images
    names, file_names = images.names.copy(), images.file_name.copy()
    stems = list(map(strip_image_extension, file_names))
    key_pairs = list(zip(map(_normalise_name, names), map(_normalise_name, stems), strict=True))
    first_source_by_key: dict[str, int] = {}
    colliding_rows = []
    for row, (key_pair, source) in enumerate(zip(key_pairs, source_indices.tolist(), strict=True)):
        first_sources = (first_source_by_key.setdefault(key, source) for key in key_pair if key)
        if min(first_sources, default=source) < source:
            colliding_rows.append(row)
    for row in colliding_rows:
        suffix = int(source_indices[row]) + 1
        keys = set(key_pairs[row]) - {""}
        while any(f"{key}_{suffix}" in first_source_by_key for key in keys):
            suffix += 1
        first_source_by_key |= {f"{key}_{suffix}": -1 for key in keys}
        names[row] += f"_{suffix}"
        if stem := stems[row]:
            file_names[row] = f"{stem}_{suffix}{file_names[row][len(stem) :]}"
    images = images.with_columns(file_name=file_names, name=None if images.name is None else names)
    problems = catalogue.COLLIDING_IMAGE_RENAMED.report_rows(
        images,
        np.array(colliding_rows, np.int64),
        lambda row: dataset.locate_image(row, f"now {file_names[row] or names[row]}"),
    )
    return with_problems(replace(dataset, images=images), problems)


def merge_colliding_images(dataset: Dataset, source_indices: Ints) -> Dataset:
    """Merge the images of the same name into the first one.

    The first image receives the objects, captions, labels and splits of the others, and their
    size and image file if it has none.

    Args:
        dataset: The concatenated sources.
        source_indices: (images,) int64 index of each image's source, ascending.

    Returns:
        The dataset with one image for each name, and a problem that lists the merged images.

    Raises:
        DataError: Images of the same name differ in size, or are in the same source.
    """
    images = dataset.images
    first_rows = find_first_occurrences([_normalise_name(name) or None for name in images.names])
    sizes = np.column_stack([images.width, images.height])
    has_size = (sizes > 0).all(axis=1)
    merged_sizes = np.zeros_like(sizes)
    merged_sizes[first_rows[has_size]] = sizes[has_size]
    dataset = with_image_sizes(dataset, *merged_sizes[first_rows].T)
    has_size_mismatch = has_size & (sizes != merged_sizes[first_rows]).any(axis=1)
    if (normalised := dataset.images.normalised) is not None:
        has_size_mismatch |= normalised != normalised[first_rows]
    source_name_keys = (source_indices * len(first_rows) + first_rows).tolist()
    is_duplicate_in_source = is_duplicate(find_first_occurrences(source_name_keys))
    if errors := [
        problem
        for template, is_invalid in (
            (catalogue.SAME_NAME_SIZE_MISMATCH, has_size_mismatch),
            (catalogue.SAME_NAME_IN_ONE_SOURCE, is_duplicate_in_source),
        )
        for problem in template.report_rows(images, is_invalid, dataset.locate_image)
    ]:
        raise DataError(errors)
    is_merged = is_duplicate(first_rows)
    problems = catalogue.IMAGES_MERGED.report_rows(
        images, is_merged, dataset.locate_image, max_locations=MAX_EXAMPLES
    ) or [catalogue.NO_IMAGES_MERGED.report()]
    new_indices = first_rows.astype(np.int32)
    tables: dict[str, Any] = {
        table_name: table.with_columns(image=new_indices[table.image])
        for table_name in ("objects", "captions", "labels")
        if (table := getattr(dataset, table_name)) is not None
    }
    if images.picture is not None:
        image_paths = images.picture.copy()
        supplies_path = image_paths.astype(bool) & ~image_paths[first_rows].astype(bool)
        image_paths[first_rows[supplies_path]] = image_paths[supplies_path]
        tables["images"] = dataset.images.with_columns(picture=image_paths)
    splits = {name: np.unique(new_indices[rows]) for name, rows in dataset.splits.items()}
    merged = replace(dataset, **tables, splits=splits).take_images(~is_merged)
    return with_problems(merged, problems)


def _normalise_name(name: str) -> str:
    """Return a key that is equal for names that some file system treats as the same file."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
