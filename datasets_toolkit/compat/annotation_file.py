"""A COCO annotation file that is parsed on demand, as columns or as dictionaries."""

import json
import os
import stat
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.compat.records import Records, convert_parsed_columns, get_optional_fields
from datasets_toolkit.formats.coco import read_with_shapes
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.schema import DtkError
from datasets_toolkit.schema.geometries import Task


class FileColumns(NamedTuple):
    """The parts of an annotation file that evaluation needs.

    Attributes:
        image_ids: The image ids, in file order.
        image_sizes: (images, 2) int64 height and width in pixels, 0 where unknown.
        category_ids: The category ids, in file order.
        annotations: The annotations.
    """

    image_ids: list[Any]
    image_sizes: Ints
    category_ids: list[Any]
    annotations: Records


class AnnotationFile:
    """Holds a file's bytes, because it may be deleted or rewritten before it is parsed.

    Args:
        path: The path of a COCO annotation file.

    Raises:
        OSError: If the file cannot be read.
        json.JSONDecodeError: If the file is truncated.
    """

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        with open(path, "rb") as file:
            self._signature = _get_file_signature(os.fstat(file.fileno()))
            self._file_bytes = file.read()
        self._loaded_fields: frozenset[str] | None = None
        self._columns: FileColumns | None = None
        if not self._file_bytes[-4096:].rstrip().endswith(b"}"):
            self.build_dataset()  # Raise the syntax error now, not on first use.

    def build_dataset(self) -> Any:
        """Parse the stored bytes into the value of `COCO.dataset`."""
        return json.loads(self._file_bytes)

    def load_records(self, task: Task) -> Records | None:
        """Return the annotations for `task`, or None if the caller must use the dictionaries."""
        columns = self.load_columns([task])
        return None if columns is None else columns.annotations

    def load_columns(self, tasks: Collection[Task]) -> FileColumns | None:
        """Return the cached columns, parsing the file again if they lack a geometry.

        Args:
            tasks: The tasks whose geometries the columns must include.

        Returns:
            The columns, or None if the caller must use the dictionaries: the file is a pipe or
            has changed on disk, or the COCO reader reports a problem in it.
        """
        requested_fields = get_optional_fields(tasks)
        if self._loaded_fields is None or not requested_fields <= self._loaded_fields:
            self._loaded_fields = requested_fields | (self._loaded_fields or frozenset())
            try:
                self._columns = self._read_columns(self._loaded_fields)
            except DtkError, OSError, KeyError, TypeError:
                self._columns = None
        return self._columns

    def _read_columns(self, requested_fields: frozenset[str]) -> FileColumns | None:
        status = os.stat(self._path)
        if not stat.S_ISREG(status.st_mode) or _get_file_signature(status) != self._signature:
            return None
        document = read_with_shapes(self._path, requested_fields, is_results=False)
        if document.problems:
            return None
        image_count, image_columns, _, _ = document.arrays["images"].columns
        dimensions = [
            image_columns.get(key, np.zeros(image_count, np.int64)) for key in ("height", "width")
        ]
        return FileColumns(
            image_columns["id"].tolist(),
            np.column_stack(dimensions).clip(0),
            [category["id"] for category in document.other_keys["categories"]],
            convert_parsed_columns(document.arrays["annotations"].columns),
        )


def _get_file_signature(status: os.stat_result) -> tuple[int, ...]:
    """Return the fields of `status` that change when the file is replaced or modified."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
