"""The staged output that a writer fills. No name leads outside it."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
lazy from PIL import Image

from datasets_toolkit.parallel import track_progress
from datasets_toolkit.schema import Dataset, Location, Problem
lazy from datasets_toolkit.io.file_kernels import create_files
lazy from datasets_toolkit.io.image_decoding import (
    DECODE_ERRORS,
    convert_to_rgb,
    ignore_pillow_warnings,
)
lazy from datasets_toolkit.schema.catalogue import writing as catalogue

CopyMode = Literal["copy", "link"]

_UNSAFE_FRAGMENTS = ("\\", ":", "\0", "/../")
_ORIENTATION_ENTRY = re.compile(
    rb"\x01\x12\0\x03\0\0\0\x01\0[\x05-\x08]|\x12\x01\x03\0\x01\0\0\0[\x05-\x08]"
)
"""A TIFF directory entry in either byte order, up to its value: tag 0x112, one SHORT, 5 to 8."""
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Sink:
    """A new file, or a new directory of files. Threads may write different files at once.

    Paths are relative, with forward slashes. Directories are created as needed, and no file is
    ever overwritten.

    Args:
        path: The staged path, which does not exist yet and has the output's name.

    Attributes:
        image_paths: For each image row, where its image file belongs. A writer sets it.
        png_rows: The image rows whose files are converted to PNG. A writer may set it.
        unrotated_rows: The image rows whose files are copied without their EXIF rotation.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.image_paths: Mapping[int, str] = {}
        self.png_rows: frozenset[int] = frozenset()
        self.unrotated_rows: Sequence[int] = ()
        self._directories: set[str] = set()

    def has_suffix(self, suffix: str) -> bool:
        """Return whether the output's name ends in the lower-case `suffix`, in any letter case."""
        return self.path.suffix.lower() == suffix

    def make_directory(self, relative_path: str = "") -> None:
        """Create a directory that must exist even if it stays empty."""
        if relative_path not in self._directories:
            os.makedirs(self._resolve(relative_path), exist_ok=True)
            self._directories.add(relative_path)

    def open_file(self, relative_path: str | None = None) -> BinaryIO:
        """Open a new file in the output or, for None, the output itself as a file."""
        return open(self.path if relative_path is None else self._prepare(relative_path), "xb")

    def write_bytes(self, relative_path: str, data: bytes | memoryview) -> None:
        """Write a new file with three system calls, which matters when there are many."""
        descriptor = os.open(self._prepare(relative_path), _CREATE_FLAGS, 0o666)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)

    def write_files(
        self, relative_paths: Sequence[str], data: memoryview, offsets: Sequence[int]
    ) -> None:
        """Write N files, of which file i is `data[offsets[i]:offsets[i + 1]]`."""
        if os.name == "nt" or not relative_paths:  # There, `fopen` takes no Unicode paths.
            for path, start, stop in zip(relative_paths, offsets, offsets[1:], strict=False):
                self.write_bytes(path, data[start:stop])
            return
        self._resolve("/".join(relative_paths))
        for directory in {path[: path.rfind("/") + 1] for path in relative_paths}:
            self.make_directory(directory[:-1])
        prefix = f"{self.path}/"
        paths = os.fsencode(prefix + f"\0{prefix}".join(relative_paths))
        bounds = np.array(offsets[: len(relative_paths) + 1], np.int64).clip(0, len(data))
        file_count, error_number = create_files(paths, bytes(data), bounds)
        if file_count < len(relative_paths):
            path = prefix + relative_paths[file_count]
            raise OSError(error_number, os.strerror(error_number), path)

    def write_lines(self, relative_path: str, lines: Iterable[str]) -> None:
        """Write a UTF-8 text file with a newline after each line."""
        self.write_bytes(relative_path, "".join(f"{line}\n" for line in lines).encode())

    def copy_images(self, dataset: Dataset, mode: CopyMode) -> None:
        """Copy or link each image file that was found to its entry of `image_paths`."""
        if not self.path.is_dir() or not self.image_paths:
            raise catalogue.OUTPUT_CANNOT_STORE_IMAGES.make_error()
        source_paths = dataset.images.picture
        assert source_paths is not None
        sources = {
            path: source_paths[row] for row, path in self.image_paths.items() if source_paths[row]
        }
        png_paths = {self.image_paths[row] for row in self.png_rows}
        unrotated_paths = {self.image_paths[row] for row in self.unrotated_rows}
        with track_progress("Copying or linking image files", len(sources)) as report_progress:
            for file_count, (relative_path, source_path) in enumerate(sources.items(), 1):
                if relative_path in png_paths:
                    _convert_to_png(source_path, self._prepare(relative_path))
                elif relative_path in unrotated_paths:
                    self.write_bytes(relative_path, _reset_orientation(source_path))
                # An image that was unpacked into the staging directory cannot be a link's target.
                elif mode == "copy" or source_path.startswith(f"{self.path.parent}{os.sep}"):
                    shutil.copyfile(source_path, self._prepare(relative_path))
                else:
                    target = os.path.realpath(source_path, strict=True)
                    os.symlink(target, self._prepare(relative_path))
                report_progress(file_count)

    def _prepare(self, relative_path: str) -> str:
        path = self._resolve(relative_path)
        self.make_directory(relative_path.rpartition("/")[0])
        return path

    def _resolve(self, relative_path: str) -> str:
        if any(map(f"/{relative_path}/".__contains__, _UNSAFE_FRAGMENTS)):
            raise catalogue.UNSAFE_OUTPUT_PATH.make_error(Location(detail=repr(relative_path)))
        return f"{self.path}/{relative_path}"


def _convert_to_png(source_path: str, output_path: str) -> None:
    """Convert the first frame. Only a mode that PNG lacks changes the pixel values."""
    try:
        with ignore_pillow_warnings(), Image.open(source_path) as image:
            has_png_mode = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
            pixels = image.copy() if has_png_mode else convert_to_rgb(image)
    except DECODE_ERRORS:
        raise catalogue.IMAGE_NOT_CONVERTIBLE.make_error(Location(source_path)) from None
    pixels.save(output_path, "PNG")


def _reset_orientation(path: str) -> bytes:
    """Return an image file with an EXIF orientation of 1, and with its pixels as they are."""
    data = Path(path).read_bytes()
    with ignore_pillow_warnings(), Image.open(path) as image:
        if image.format != "PNG":  # A PNG chunk has a checksum.
            data, count = _ORIENTATION_ENTRY.subn(_reset_orientation_entry, data, count=1)
            if count:
                return data
        buffer = BytesIO()
        image.save(buffer, image.format, exif=b"")
    return buffer.getvalue()


def _reset_orientation_entry(entry: re.Match[bytes]) -> bytes:
    return entry[0][:-1] + b"\1"


def report_missing_images(dataset: Dataset) -> list[Problem]:
    """Return a warning for the images without a file, or raise `UsageError` if none has one."""
    has_file = dataset.images.has_image_file
    if not has_file.any():
        raise catalogue.NO_IMAGE_FILES.make_error(Location(dataset.source))
    return catalogue.MISSING_IMAGE_FILE.report_rows(dataset.images, ~has_file, dataset.locate_image)
