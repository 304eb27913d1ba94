"""Takes missing image sizes from another dataset, or from a directory of image files."""

from dataclasses import replace

import numpy as np

from datasets_toolkit.geometry.arrays import Values
from datasets_toolkit.io.file_index import group_files_by_directory_split
from datasets_toolkit.io.image_headers import read_headers
from datasets_toolkit.io.image_resolution import get_split_names
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Categories, Dataset, Images, Objects, make_object_column
from datasets_toolkit.schema.join import find_images
from datasets_toolkit.schema.names import IMAGE_SUFFIXES, strip_image_extension
from datasets_toolkit.schema.scaling import with_image_sizes
from datasets_toolkit.schema.splits import get_split_role


def read_image_directory(source: Source) -> Dataset:
    """Return a dataset of the image files below a directory, without objects."""
    file_names = source.list_files(*IMAGE_SUFFIXES)
    width, height = read_headers(list(map(source.get_path, file_names))).get_oriented_size()
    no_rows = np.zeros(0, np.int32)
    return Dataset(
        images=Images(file_name=make_object_column(file_names), width=width, height=height),
        categories=Categories(name=make_object_column([])),
        objects=Objects(image=no_rows, category=no_rows, box=np.zeros((0, 4))),
        splits=group_files_by_directory_split(file_names),
    )


def copy_image_sizes(dataset: Dataset, reference: Dataset) -> Dataset:
    """Take each missing size and extension from the image of `reference` with the same name."""
    images, reference_images = dataset.images, reference.images
    reference_rows = find_images(images.names.tolist(), reference_images)
    if (reference_rows < 0).any():  # Splits may have image names in common.
        qualified_images = Images.from_file_names(_qualify_names(reference))
        rows = find_images(_qualify_names(dataset).tolist(), qualified_images)
        reference_rows = np.where(reference_rows < 0, rows, reference_rows)
    is_found = reference_rows >= 0
    width, height = (
        np.where(is_found, dimension[reference_rows.clip(0)], 0)
        for dimension in (reference_images.width, reference_images.height)
    )
    # A label file does not give its image's extension, so that is taken from the reference too.
    file_names = images.file_name.copy()
    for row in np.flatnonzero(is_found & (file_names == "")).tolist():
        reference_name = reference_images.file_name[reference_rows[row]]
        if extension := reference_name[len(strip_image_extension(reference_name)) :]:
            file_names[row] = images.names[row] + extension
    return with_image_sizes(
        replace(dataset, images=images.with_columns(file_name=file_names)), width, height
    )


def _qualify_names(dataset: Dataset) -> Values:
    """Return each image's name, with its split's role or name as its first directory."""
    return make_object_column(
        f"{get_split_role(split) or split}/{name.removeprefix(f'{split}/')}"
        for split, name in zip(get_split_names(dataset), dataset.images.names, strict=True)
    )
