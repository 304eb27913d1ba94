"""Lists the images of a tree of XML files, and the splits that name them. No XML is read."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Ints, Rows
from datasets_toolkit.io.file_index import FileGroup, FileIndex, LabelFiles
from datasets_toolkit.io.source import PathLike, Source
from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.schema import Location, Problem, make_object_column
from datasets_toolkit.schema.names import get_base_name, strip_image_extension
from datasets_toolkit.schema.splits import match_splits
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

_KNOWN_DIRECTORY = re.compile(r"(?:^|/)(?:jpegimages|images|annotations)/", re.IGNORECASE)
_IMAGE_AND_XML = re.compile(r".+?\.[a-z]{3,4}\s+(\S.*\.xml)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class AnnotationDirectory:
    """A directory of XML files with its own image files: a VOC year, or an ImageNet split.

    Attributes:
        label: The year's or the split's name, or "".
        prefix: The directory's path below the source, with a trailing slash, or "".
        group: Where its image files are.
        rows: The index row of each image name.
    """

    label: str
    prefix: str
    group: FileGroup
    rows: dict[str, int] = field(default_factory=dict)

    @cached_property
    def nested_rows(self) -> dict[str, int]:
        """The rows of the files in subdirectories, by their base names where those are distinct."""
        names = [(get_base_name(name), row) for name, row in self.rows.items() if "/" in name]
        name_counts = Counter(name for name, _ in names)
        return {name: row for name, row in names if name_counts[name] == 1}

    def list_rows(self) -> Rows:
        """Return the (K,) int32 rows of the directory's images."""
        return np.fromiter(self.rows.values(), np.int32, len(self.rows))


class ImageList:
    """A text file with one image on each line.

    Args:
        path: The file.
        encoding: Its encoding.
        is_numbered: Whether a line may end in an integer.

    Attributes:
        names: The images.
        numbers: The integers, if `is_numbered` and every line has one.
    """

    def __init__(self, path: Path, encoding: str, *, is_numbered: bool = False) -> None:
        self.path = path
        lines = list(map(str.strip, read_text(path, encoding).split("\n")))
        self._line_numbers = np.flatnonzero(np.fromiter(map(bool, lines), bool, len(lines))) + 1
        self.names = list(filter(None, lines))
        self.numbers: list[int] | None = None
        if is_numbered:
            pairs = [line.rsplit(None, 1) for line in self.names]
            try:
                self.numbers = [int(number) for _, number in pairs]
            except ValueError:
                return
            self.names = [pair[0] for pair in pairs]

    def add_missing_names(self, other: ImageList) -> None:
        """Append the names that only `other` has. Their locations have no line number."""
        names = set(self.names)
        self.names = self.names + [name for name in other.names if name not in names]

    def locate_line(self, index: int) -> Location:
        """Return the location of `names[index]`."""
        line_number = int(self._line_numbers[index]) if index < len(self._line_numbers) else None
        return Location(str(self.path), line_number, None, self.names[index])


@dataclass(eq=False)
class AnnotationIndex:
    """Collects the images of a source, and builds its `FileIndex`.

    Attributes:
        source: The source.
        requested_split: The split that will be read. Problems in other lists are not reported.
        names: Each image's name.
        paths: Each image's XML file, or None if only a list names it.
        directories: Each image's directory.
        splits: For each split, (K,) int32 image rows.
        list_locations: For the row of each image without an XML file, where a list names it.
        auxiliary_files: The other files that were read, or that a problem names.
        problems: What was found.
    """

    source: Source
    requested_split: str | None
    names: list[str] = field(default_factory=list)
    paths: list[str | None] = field(default_factory=list)
    directories: list[AnnotationDirectory] = field(default_factory=list)
    splits: dict[str, Rows] = field(default_factory=dict)
    list_locations: dict[int, Location] = field(default_factory=dict)
    auxiliary_files: list[PathLike] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def add_files(self, directory: AnnotationDirectory, files: Sequence[str]) -> None:
        """Add XML files, given as paths below the source that start with the directory's prefix."""
        start, root = len(directory.prefix), self.source.get_path("")
        file_by_name = {file[start:-4]: file for file in files}
        if len(file_by_name) < len(files):
            duplicates = [root + file for file in files if file_by_name[file[start:-4]] != file]
            self.auxiliary_files += duplicates
            self.problems += catalogue.DUPLICATE_XML_FILE.report_locations(
                list(map(Location, duplicates))
            )
        rows = range(len(self.names), len(self.names) + len(file_by_name))
        directory.rows.update(zip(file_by_name, rows, strict=True))
        self.names += file_by_name
        self.paths += [root + file for file in file_by_name.values()]
        self.directories += [directory] * len(rows)

    def skip_files(self, files: Sequence[str], directory_name: str) -> None:
        """Report XML files that are not read, because they are outside `directory_name`."""
        paths = list(map(self.source.get_path, files))
        self.auxiliary_files += paths
        if paths:
            self.problems += catalogue.FILE_OUTSIDE_ANNOTATIONS.report_locations(
                list(map(Location, paths)), directory=directory_name
            )

    def has_labels(self, image_list: ImageList, directories: Sequence[AnnotationDirectory]) -> bool:
        """Return whether any listed image has an XML file. Those of a test set may be withheld."""
        rows = (_find_row(name, directories) for name in image_list.names)
        return any(row is not None and self.paths[row] for row in rows)

    def is_unlabelled_split_requested(self, name: str, image_list: ImageList) -> bool:
        """Return whether only this split matches the request. Call it after adding the others.

        If no split is requested, this one is reported as skipped.
        """
        if self.requested_split is None:
            self.problems.append(catalogue.UNLABELLED_SPLIT.report(Location(str(image_list.path))))
            return False
        return match_splits(self.requested_split, [*self.splits, name]) == [name]

    def find_rows(self, image_list: ImageList, directories: Sequence[AnnotationDirectory]) -> Rows:
        """Return the row of each listed image. One that no directory has is added to the first."""
        rows = [directories[0].rows.get(name, -1) for name in image_list.names]
        for index in [index for index, row in enumerate(rows) if row < 0]:
            name = image_list.names[index]
            if (row := _find_row(name, directories)) is None:
                row = directories[0].rows[_get_stem(name)] = len(self.names)
                self.names.append(_get_stem(name))
                self.paths.append(None)
                self.directories.append(directories[0])
                self.list_locations[row] = image_list.locate_line(index)
            rows[index] = row
        return np.array(rows, np.int32)

    def add_split(self, name: str, rows: Rows, image_list: ImageList) -> Bools:
        """Add the split of a list's `rows`, and return the mask of the lines that are no repeat."""
        is_first = np.zeros(len(rows), bool)
        is_first[np.unique(rows, return_index=True)[1]] = True
        if self.requested_split is None or match_splits(self.requested_split, [name]):
            self.problems += catalogue.IMAGE_LISTED_TWICE.report_rows(
                None, ~is_first, image_list.locate_line
            )
        self.splits[name] = rows[is_first]
        return is_first

    def reorder_images(self, order: Ints) -> Rows:
        """Put the images in this order of rows, and return each old row's new one."""
        index_map = np.argsort(order).astype(np.int32)
        self.names, self.paths, self.directories = (
            make_object_column(column)[order].tolist()
            for column in (self.names, self.paths, self.directories)
        )
        self.splits = {name: index_map[rows] for name, rows in self.splits.items()}
        self.list_locations = {
            int(index_map[row]): location for row, location in self.list_locations.items()
        }
        return index_map

    def to_file_index(self, **fields: Any) -> FileIndex:
        """Return the index, with any further `fields` of `FileIndex`."""
        files = LabelFiles(
            path=make_object_column(self.paths),
            group=make_object_column([directory.group for directory in self.directories]),
            name=make_object_column(self.names),
        )
        return FileIndex(
            files=files,
            splits=self.splits,
            auxiliary_files=self.auxiliary_files,
            problems=self.problems,
            **fields,
        )


def list_text_files(directory: Path | None) -> list[Path]:
    """Return the sorted `.txt` files directly in `directory`, which may be None or absent."""
    if directory is None or not directory.is_dir():
        return []
    return [directory / name for name in Source(directory).list_files(".txt") if "/" not in name]


def _find_row(name: str, directories: Sequence[AnnotationDirectory]) -> int | None:
    """Some lists give file names or paths, as in `/data/VOC2007/JPEGImages/000001.jpg`."""
    stem = _get_stem(name)
    for directory in directories:
        _, prefix, tail = f"/{stem}".rpartition(f"/{directory.prefix}")
        if directory.prefix and prefix and tail in directory.rows:
            return directory.rows[tail]
    for spelling in (name, stem, _KNOWN_DIRECTORY.split(stem)[-1]):
        for directory in directories:
            if spelling in directory.rows:
                return directory.rows[spelling]
    return directories[0].nested_rows.get(stem)


def _get_stem(line: str) -> str:
    """A line of PaddleDetection's lists has the image file, and then the XML file."""
    has_xml = line[-4:].lower() == ".xml"
    if has_xml and (pair := _IMAGE_AND_XML.fullmatch(line)):
        line = pair[1]
    path = line.replace("\\", "/").removeprefix("./")
    return path[:-4] if has_xml else strip_image_extension(path)
