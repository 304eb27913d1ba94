"""The result of discovering a source's files, before any label file is parsed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.geometry.arrays import Rows, Values
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Categories, Problem, make_object_column
from datasets_toolkit.schema.columns import Table
from datasets_toolkit.schema.splits import is_split_directory


@dataclass(frozen=True, eq=False)
class FileGroup:
    """What several label files have in common.

    Attributes:
        image_directories: Where their image files may be, best first. They need not exist.
        name_prefix: What to put before their image names if groups have names in common. None
            uses the image's split.
        context: Anything picklable that the format's `parse_files` needs.
    """

    image_directories: tuple[Path, ...] = ()
    name_prefix: str | None = None
    context: Any = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelFiles(Table):
    """A table of N label files. A format may subclass it to add columns.

    Attributes:
        path: (N,) object (str). From `Source.get_path`, or None for an image without a label file.
        group: (N,) object (`FileGroup`).
        name: Optional (N,) object (str). The image's name, if each file describes one image.
    """

    path: Values
    group: Values
    name: Values | None = None

    @staticmethod
    def from_paths(
        paths: Sequence[str | None], group: FileGroup, names: Sequence[str] | None = None
    ) -> LabelFiles:
        """Build a table of the files of one group."""
        return LabelFiles(
            path=make_object_column(paths),
            group=make_object_column([group]).repeat(len(paths)),
            name=None if names is None else make_object_column(names),
        )


class ClassList(NamedTuple):
    """The classes that a source declares, in index order.

    Attributes:
        categories: The classes.
        is_complete: Whether another class name is an error. Otherwise it is appended, with a
            warning.
        declares_order: Whether the class indices of detections may refer to this order.
        replaces: For a list that the user gave, the classes that the source declares.
    """

    categories: Categories
    is_complete: bool = False
    declares_order: bool = True
    replaces: Categories | None = None


@dataclass(frozen=True, kw_only=True)
class FileIndex:
    """The files of all splits of a source, whichever split is requested.

    Attributes:
        files: The label files, in the order of their images in the result.
        splits: For each split, (K,) int32 rows of `files`.
        has_inner_splits: Whether files can also name splits, in `RecordBatch.splits`.
        needs_other_splits: Whether `finalize_batch` needs `RecordBatch.unselected`. Otherwise
            other splits are parsed only if they can add classes.
        class_list: The classes that are declared outside the label files.
        auxiliary_files: The other files that were read, or that follow from those that are. Any
            further file that could hold labels, splits or classes is reported as unread.
        joins_images_by_name: Whether records with one image name are one image.
        prefixes_duplicate_names: Whether to apply `FileGroup.name_prefix`. A format that
            identifies its images by id does not.
        context: Anything that the format's `finalize_batch` needs.
        problems: What discovery found.
    """

    files: LabelFiles
    splits: Mapping[str, Rows] = field(default_factory=dict)
    has_inner_splits: bool = False
    needs_other_splits: bool = False
    class_list: ClassList | None = None
    auxiliary_files: Sequence[PathLike] = ()
    joins_images_by_name: bool = False
    prefixes_duplicate_names: bool = True
    context: Any = None
    problems: Sequence[Problem] = ()


def find_directory_split(directory: str) -> str | None:
    """Return the split that a relative directory names: its first component that marks one.

    Examples:
        >>> [find_directory_split(path) for path in ("labels/val", "data/train/cat", "day")]
        ['val', 'train', None]
    """
    return next(filter(is_split_directory, directory.split("/")), None)


def group_rows_by_split(split_names: Iterable[str | None]) -> dict[str, Rows]:
    """Return the (K,) int32 rows of each split, from each row's split name or None."""
    rows_by_split: dict[str | None, list[int]] = {}
    for row, name in enumerate(split_names):
        rows_by_split.setdefault(name, []).append(row)
    return {name: np.array(rows, np.int32) for name, rows in rows_by_split.items() if name}


def group_files_by_directory_split(relative_paths: Sequence[str]) -> dict[str, Rows]:
    """Return the rows of `relative_paths` in each split that `find_directory_split` finds."""
    directories = [path[: path.rfind("/") + 1] for path in relative_paths]
    split_by_directory = {name: find_directory_split(name) for name in set(directories)}
    return group_rows_by_split(map(split_by_directory.__getitem__, directories))
