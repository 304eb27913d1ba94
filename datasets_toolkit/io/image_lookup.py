"""Finds the image file of each image, by the same rules in every format.

Only listed files are candidates, so a name inside a label file cannot lead outside a directory.
"""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from datasets_toolkit.io.inputs import record_search
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema.names import IMAGE_SUFFIXES, get_base_name, strip_image_extension
from datasets_toolkit.schema.splits import get_split_role, is_split_directory

_MAX_DIRECTORY_DEPTH = 32
_MAX_CANDIDATES = 100
"""A base name that more files have identifies none, and comparing them all would be quadratic."""


class ImageQuery(NamedTuple):
    """What is known about one image's file.

    Attributes:
        file_name: The declared path, or "".
        name: The name of the image's own label file without its suffix, or None.
        subdirectory: The image's split or group, whose directory is searched first, or "".
    """

    file_name: str
    name: str | None = None
    subdirectory: str = ""


class ImageMatch(NamedTuple):
    """An image file.

    Attributes:
        path: Its local path.
        file_name: Its path below the searched directory and the query's `subdirectory`.
    """

    path: str
    file_name: str


class ImageDirectory:
    """The files at and below a directory, listed on first use.

    Args:
        path: The directory. It need not exist.
        source: The source, whose listing is reused. A directory above the source could hold
            anything, so only its subdirectories that queries name are listed.
    """

    def __init__(self, path: Path, source: Source | None = None) -> None:
        self.path, self._source = path, source
        self.named_subdirectories = {""}

    @cached_property
    def has_entries(self) -> bool:
        """Whether the directory exists and is not empty."""
        record_search(self.path, IMAGE_SUFFIXES, recursive=False)
        try:
            with os.scandir(self.path) as entries:
                return next(entries, None) is not None
        except OSError, ValueError:
            return False

    @cached_property
    def files(self) -> Collection[str]:
        """The relative paths."""
        if not self.has_entries:
            return ()
        source, absolute_path = self._source, Path(os.path.abspath(self.path))
        source_path = None if source is None else Path(os.path.abspath(source.path))
        if source_path is not None and absolute_path in source_path.parents:
            return set(self._list_named_subdirectories())
        record_search(self.path, IMAGE_SUFFIXES, recursive=True)
        if source is None or source_path is None or not absolute_path.is_relative_to(source_path):
            return set(Source(self.path).list_all_files())
        prefix = f"{absolute_path.relative_to(source_path).as_posix()}/".removeprefix("./")
        return {
            path[len(prefix) :]
            for path in source.list_suffixes_unsorted(IMAGE_SUFFIXES)
            if path.startswith(prefix)
        }

    @cached_property
    def files_by_stem(self) -> dict[str, list[str]]:
        """The image files by their folded base name, without the extension."""
        files_by_stem: dict[str, list[str]] = {}
        for path in sorted(self.files):
            if (stem := strip_image_extension(path)) != path:
                files_by_stem.setdefault(_fold(get_base_name(stem)), []).append(path)
        return files_by_stem

    @cached_property
    def files_by_path(self) -> dict[str, list[str]]:
        """The image files by their folded path, without the extension."""
        files_by_path: dict[str, list[str]] = {}
        for paths in self.files_by_stem.values():
            for path in paths:
                files_by_path.setdefault(_fold(strip_image_extension(path)), []).append(path)
        return files_by_path

    def _list_named_subdirectories(self) -> Iterator[str]:
        for subdirectory in self.named_subdirectories:
            with suppress(OSError, ValueError), os.scandir(self.path / subdirectory) as entries:
                record_search(self.path / subdirectory, IMAGE_SUFFIXES, recursive=False)
                prefix = subdirectory and f"{subdirectory}/"
                yield from (prefix + entry.name for entry in entries if not entry.is_dir())


def find_image_files(
    queries: Sequence[ImageQuery],
    directories: Sequence[ImageDirectory],
    label_names: Collection[str] = (),
) -> list[ImageMatch | None]:
    """Find each image's file. The first of these rules that matches in any directory decides.

    1. The declared path, unless the label file has another name.
    2. The label file's name, or else the declared path, in any extension, letter case or Unicode
       normalisation form.
    3. A declared path that differs from the label file's name, likewise.
    4. The only file with that base name whose path is a tail of the declared one, or the reverse.
       For a label file's name, it may also be in any directory without label files.

    Rules 2 to 4 never take a file that another image has or claims, nor one in another split's
    directory.

    Args:
        queries: N images.
        directories: Where to search, best first.
        label_names: The names of the label files of all splits.

    Returns:
        Each image's match, or None.
    """
    subdirectories = set(_list_subdirectories(queries))
    for directory in directories:
        directory.named_subdirectories |= subdirectories
    matches: list[ImageMatch | None] = [None] * len(queries)
    pending_rows: Sequence[int] = range(len(queries))
    for directory in directories:
        if pending_rows and directory.files:
            pending_rows = _match_exact_paths(queries, pending_rows, directory, matches)
    if not pending_rows or not any(directory.files for directory in directories):
        return matches
    matcher = _InexactMatcher(queries, matches, label_names)
    for rule in (matcher.match_own_name, matcher.match_declared_path, matcher.match_base_name):
        for directory in directories:
            if pending_rows and directory.files_by_stem:
                pending_rows = matcher.apply_rule(rule, pending_rows, directory)
    return matches


def _match_exact_paths(
    queries: Sequence[ImageQuery],
    rows: Sequence[int],
    directory: ImageDirectory,
    matches: list[ImageMatch | None],
) -> list[int]:
    """Fill `matches` at `rows` by rule 1, and return the rows that have no match."""
    files, root, unmatched_rows = directory.files, directory.path.as_posix(), []
    # The file `train/x.jpg` belongs to an image of that name, before `x.jpg` in the split train.
    root_names = {
        file_name
        for file_name, _, subdirectory in queries
        if "/" in file_name and f"{subdirectory}/{file_name}" not in files
    }
    for row in rows:
        file_name, name, subdirectory = queries[row]
        if name is not None and file_name.rpartition(".")[0] != name:
            file_name = name  # A label file may be named like `a.jpg.txt`.
            if strip_image_extension(name) == name:
                unmatched_rows.append(row)
                continue
        path = f"{subdirectory}/{file_name}"
        if subdirectory and path in files and not (path in root_names and file_name in files):
            matches[row] = ImageMatch(f"{root}/{path}", file_name)
        elif file_name in files:
            matches[row] = ImageMatch(f"{root}/{file_name}", file_name)
        else:
            unmatched_rows.append(row)
    return unmatched_rows


class _InexactMatcher:
    """Applies rules 2 to 4. Each rule returns the candidate paths of one query in a directory."""

    def __init__(
        self,
        queries: Sequence[ImageQuery],
        matches: list[ImageMatch | None],
        label_names: Collection[str],
    ) -> None:
        self._queries, self._matches, self._label_names = queries, matches, set(label_names)
        self._label_directories = set(map(dirname, label_names))
        self._taken_paths = {os.path.normpath(match.path) for match in matches if match}

    def apply_rule(
        self,
        rule: Callable[[ImageQuery, ImageDirectory], list[str]],
        rows: Sequence[int],
        directory: ImageDirectory,
    ) -> list[int]:
        """Fill the matches that are unique in both directions, and return the other rows."""
        root, path_by_row = directory.path.as_posix(), {}
        for row in rows:
            query = self._queries[row]
            paths = [
                path
                for path in rule(query, directory)
                if os.path.normpath(f"{root}/{path}") not in self._taken_paths
            ]
            if len(paths) > 1:
                extension = _fold(os.path.splitext(query.file_name)[1])
                paths = [path for path in paths if _fold(os.path.splitext(path)[1]) == extension]
            if len(paths) == 1:
                path_by_row[row] = paths[0]
        claim_counts = Counter(path_by_row.values())
        for row, path in path_by_row.items():
            if claim_counts[path] == 1:
                file_name = _remove_subdirectory(path, self._queries[row])
                self._matches[row] = ImageMatch(f"{root}/{path}", file_name)
                self._taken_paths.add(os.path.normpath(f"{root}/{path}"))
        return [row for row in rows if self._matches[row] is None]

    def match_own_name(self, query: ImageQuery, directory: ImageDirectory) -> list[str]:
        return _find_same_path(query.name or query.file_name, query.subdirectory, directory)

    def match_declared_path(self, query: ImageQuery, directory: ImageDirectory) -> list[str]:
        if query.name is None or strip_image_extension(query.file_name) in self._label_names:
            return []
        return _find_same_path(query.file_name, query.subdirectory, directory)

    def match_base_name(self, query: ImageQuery, directory: ImageDirectory) -> list[str]:
        for name in filter(None, (query.name, query.file_name)):
            stem = _fold(strip_image_extension(name))
            candidates = directory.files_by_stem.get(get_base_name(stem), ())
            paths = [
                path
                for path in (candidates if len(candidates) <= _MAX_CANDIDATES else ())
                if self._is_compatible(path, stem, query)
            ]
            if paths:
                return paths
        return []

    def _is_compatible(self, path: str, query_stem: str, query: ImageQuery) -> bool:
        stem = strip_image_extension(path)
        if stem in self._label_names:
            return False
        query_roles = _find_directory_roles(f"{query.subdirectory}/{query_stem}")
        if query_roles and not _find_directory_roles(path) <= query_roles:
            return False
        shorter, longer = sorted((f"/{_fold(stem)}", f"/{query_stem}"), key=len)
        has_labels = dirname(path) in self._label_directories
        return longer.endswith(shorter) or (query.name is not None and not has_labels)


def _find_same_path(name: str, subdirectory: str, directory: ImageDirectory) -> list[str]:
    stem, files_by_path = _fold(strip_image_extension(name)), directory.files_by_path
    return files_by_path.get(f"{_fold(subdirectory)}/{stem}") or files_by_path.get(stem, [])


def _remove_subdirectory(path: str, query: ImageQuery) -> str:
    """Remove the query's `subdirectory` from a path, unless its name includes that already."""
    prefix = f"{query.subdirectory}/"
    is_deeper = path.count("/") > (query.name or query.file_name).count("/")
    has_prefix = _fold(path[: len(prefix)]) == _fold(prefix)
    return path[len(prefix) :] if is_deeper and has_prefix else path


def _find_directory_roles(path: str) -> set[str | None]:
    return {get_split_role(name) for name in path.split("/")[:-1] if is_split_directory(name)}


def _list_subdirectories(queries: Iterable[ImageQuery]) -> Iterator[str]:
    """Yield each tail of each declared directory that leads only downwards."""
    for subdirectory, directory in {
        (query.subdirectory, query.file_name[: query.file_name.rfind("/") + 1]) for query in queries
    }:
        components = directory.replace("\\", "/").split("/")[-_MAX_DIRECTORY_DEPTH:-1]
        for tail in (
            [subdirectory, *components],
            *(components[i:] for i in range(len(components))),
        ):
            path = "/".join(filter(None, tail))
            if ":" not in path and "\\" not in path and ".." not in path.split("/"):
                yield path.lstrip("/")


def _fold(name: str) -> str:
    path = name.replace("\\", "/").removeprefix("./")
    return path.lower() if path.isascii() else unicodedata.normalize("NFC", path).casefold()
