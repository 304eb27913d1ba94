"""Checks image files against the annotations, and finds duplicates among them."""

import os
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any
lazy import hashlib

import numpy as np
lazy from PIL import Image, UnidentifiedImageError

from datasets_toolkit.geometry.arrays import Bools, Ints
from datasets_toolkit.geometry.duplicates import find_first_occurrences, is_duplicate
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import Dataset, Images, Location, Problem
lazy from datasets_toolkit.io.image_decoding import ignore_pillow_warnings
lazy from datasets_toolkit.schema.catalogue import inspection as catalogue

_FILES_PER_BATCH = 256
_TAIL_BYTES = 1024
_JPEG_END_MARKER, _PNG_END_MARKER = b"\xff\xd9", b"IEND\xaeB`\x82"


def find_identical_images(images: Images) -> Ints:
    """Find the image files that have the same bytes.

    Only files whose size and last kilobyte match another's are read in full, for SHA-256.

    Args:
        images: A table of N images.

    Returns:
        (N,) int64 first row whose file is identical to each row's. An image whose file is missing,
        unreadable or empty has its own row.
    """
    if images.picture is None:
        return np.arange(len(images))
    progress_label = "Comparing image files"
    fingerprints = _map_files(_compute_fingerprint, images.picture.tolist(), progress_label)
    first_rows = find_first_occurrences(fingerprints)
    candidates = np.flatnonzero(np.bincount(first_rows, minlength=len(first_rows))[first_rows] > 1)
    digests = _map_files(_compute_digest, images.picture[candidates].tolist(), progress_label)
    first_rows[candidates] = candidates[find_first_occurrences(digests)]
    return first_rows


def check_duplicate_images(dataset: Dataset, first_identical_rows: Ints) -> list[Problem]:
    """Report each image whose file has the same bytes as an earlier image's.

    Args:
        dataset: The dataset to check.
        first_identical_rows: (images,) int64 result of `find_identical_images`.

    Returns:
        A `duplicate-image` problem, if there are any such images.
    """

    def locate_duplicate(row: int) -> Location:
        original_name = dataset.images.get_display_name(first_identical_rows[row])
        return dataset.locate_image(row, f"identical to {original_name}")

    return catalogue.DUPLICATE_IMAGE_FILE.report_rows(
        dataset.images, is_duplicate(first_identical_rows), locate_duplicate
    )


def check_missing_images(dataset: Dataset) -> list[Problem]:
    """Report the images that have no image file.

    Args:
        dataset: The dataset to check.

    Returns:
        A `no-pictures` notice if the dataset or a whole split has only annotations, and a
        `missing-image` warning for any other images without a file.
    """
    is_missing = ~dataset.images.has_image_file
    if is_missing.all():
        return [catalogue.NO_IMAGE_FILES.report(Location(dataset.source))]
    split_names = [
        name for name, rows in dataset.splits.items() if len(rows) and is_missing[rows].all()
    ]
    for name in split_names:
        is_missing[dataset.splits[name]] = False
    split_locations = [Location(dataset.source, detail=f"split {name}") for name in split_names]
    return [
        *catalogue.NO_IMAGE_FILES.report_locations(split_locations),
        *catalogue.MISSING_IMAGE_FILE.report_rows(dataset.images, is_missing, dataset.locate_image),
    ]


def check_corrupt_images(dataset: Dataset, has_header: Bools, decode: bool) -> list[Problem]:
    """Report the image files that cannot be decoded.

    Args:
        dataset: The dataset to check.
        has_header: (images,) bool. True where the file's header could be parsed.
        decode: Whether to decode every file. If not, a JPEG or PNG that has a header and its end
            marker is accepted without decoding.

    Returns:
        An `unreadable-image` error, if there are any such files.
    """
    if (image_paths := dataset.images.picture) is None:
        return []
    requests = [
        path and (path, decode or not is_parsed)
        for path, is_parsed in zip(image_paths.tolist(), has_header.tolist(), strict=True)
    ]
    errors = _map_files(_find_decoding_error, requests, "Checking image files")
    return catalogue.UNREADABLE_IMAGE_FILE.report_rows(
        dataset.images,
        np.array(list(map(bool, errors)), bool),
        lambda row: Location(image_paths[row], detail=errors[row] or ""),
    )


def check_image_sizes(
    dataset: Dataset,
    stored_size: tuple[Ints, Ints],
    oriented_size: tuple[Ints, Ints],
    orientation: Ints,
) -> list[Problem]:
    """Report declared sizes that match no orientation of the image file, and EXIF orientations.

    Args:
        dataset: The dataset to check.
        stored_size: The (images,) int64 widths and heights in the files, in pixels; 0 if unknown.
        oriented_size: The same after the EXIF orientation is applied.
        orientation: (images,) int64 EXIF orientation tag. Values 2 to 8 rotate or mirror.

    Returns:
        The `size-mismatch` and `exif-rotation` warnings that occur.
    """
    images = dataset.images
    width, height = images.width, images.height
    matches_stored = (width == stored_size[0]) & (height == stored_size[1])
    matches_oriented = (width == oriented_size[0]) & (height == oriented_size[1])
    is_comparable = (width > 0) & (height > 0) & (stored_size[0] > 0)

    def locate_mismatch(row: int) -> Location:
        file_width, file_height = oriented_size[0][row], oriented_size[1][row]
        detail = f"{width[row]} x {height[row]}, but the image file is {file_width} x {file_height}"
        if (file_width, file_height) == (height[row], width[row]):
            detail += " (width and height swapped)"
        return dataset.locate_image(row, detail)

    def locate_rotation(row: int) -> Location:
        detail = f"orientation {orientation[row]}"
        if matches_stored[row] and not matches_oriented[row]:
            detail += "; the size in use is as stored, with width and height swapped"
        elif matches_oriented[row] and not matches_stored[row]:
            detail += "; the size in use has the EXIF orientation applied"
        return dataset.locate_image(row, detail)

    is_mismatch = is_comparable & ~matches_stored & ~matches_oriented
    is_rotated = (orientation >= 2) & (orientation <= 8)
    return [
        *catalogue.IMAGE_SIZE_MISMATCH.report_rows(images, is_mismatch, locate_mismatch),
        *catalogue.EXIF_ORIENTATION.report_rows(images, is_rotated, locate_rotation),
    ]


def _map_files[Result](
    function: Callable[[Any], Result], arguments: Sequence[Any], progress_label: str
) -> list[Result | None]:
    """Call `function` on each argument in parallel. An empty argument or an OSError gives None."""
    batches = list(batched(arguments, _FILES_PER_BATCH, strict=False))
    batch_results = map_ordered(partial(_map_batch, function), batches, label=progress_label)
    return [result for results in batch_results for result in results]


def _map_batch[Result](
    function: Callable[[Any], Result], arguments: Sequence[Any]
) -> list[Result | None]:
    def call_function(argument: Any) -> Result | None:
        try:
            return function(argument) if argument else None
        except OSError:
            return None

    return list(map(call_function, arguments))


def _read_tail(path: str) -> tuple[int, bytes]:
    """Return the file's size in bytes and its last `_TAIL_BYTES` bytes."""
    with open(path, "rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _TAIL_BYTES))
        return size, file.read(_TAIL_BYTES)


def _compute_fingerprint(path: str) -> tuple[int, int] | None:
    size, tail = _read_tail(path)
    return (size, zlib.crc32(tail)) if size else None


def _compute_digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _find_decoding_error(request: tuple[str, bool]) -> str | None:
    """Return why the file of `(path, must_decode)` cannot be decoded, or None."""
    path, must_decode = request
    try:
        if must_decode or not _read_tail(path)[1].endswith((_JPEG_END_MARKER, _PNG_END_MARKER)):
            with ignore_pillow_warnings(), Image.open(path) as image:
                image.load()
    except Image.DecompressionBombError:  # A valid aerial image may exceed Pillow's pixel limit.
        return None
    except UnidentifiedImageError:
        is_supported = os.path.splitext(path)[1].lower() in Image.registered_extensions()
        return "not an image in a known format" if is_supported else None
    except (OSError, ValueError, SyntaxError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None
