"""Decides whether an output would damage a source, or change how it reads."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import filterfalse
from operator import methodcaller
from pathlib import Path

from datasets_toolkit.io.source import PathLike, Source
from datasets_toolkit.schema import Dataset
from datasets_toolkit.schema.dataset import SearchPath

type Input = PathLike | SearchPath | Dataset | None
"""Something that an operation reads."""

_is_regular_file = methodcaller("is_file", follow_symlinks=False)


class ProtectedPaths:
    """All files and directories of some sources, whether or not they were read.

    Paths are compared by the file that they open, so symbolic links and letter case hide nothing.

    Args:
        inputs: What an operation reads.
        follows_links: Whether to search their directories for links, which lists every file.
    """

    def __init__(self, inputs: Iterable[Input], *, follows_links: bool = True) -> None:
        self._paths: set[str] = set()
        self._search_paths: set[SearchPath] = set()
        self._datasets: list[Dataset] = []
        for item in inputs:
            self._add(item)
        self._directories = set(filter(os.path.isdir, self._paths))
        self._links = set(_find_links(self._directories if follows_links else ()))

    def _add(self, item: Input) -> None:
        if isinstance(item, Dataset):
            self._datasets.append(item)
            for path in (item.source, *item.input_paths):
                self._add(path)
        elif isinstance(item, SearchPath):
            self._search_paths.add(item)
        elif item is not None:
            self._paths.add(os.path.abspath(item))

    def find_part_within(self, target: Path) -> str | None:
        """Return a path of a source that replacing the resolved path `target` would change."""
        if not target.exists():
            # A source may name a file or directory that is absent now, or link to one.
            dangling_paths = (
                path for path in self._paths | self._links if not os.path.exists(path)
            )
            return next((p for p in dangling_paths if os.path.realpath(p) == str(target)), None)
        target_status = target.stat()

        def is_target(path: PathLike) -> bool:
            return os.path.exists(path) and os.path.samestat(os.stat(path), target_status)

        @cache
        def passes_through_target(directory: str) -> bool:
            routes = Path(os.path.abspath(directory)), Path(os.path.realpath(directory))
            return any(is_target(path) for route in routes for path in (route, *route.parents))

        for path in self._iter_paths():
            routes = [path, os.path.realpath(path)] if os.path.islink(path) else [path]
            if is_target(path) or any(passes_through_target(os.path.dirname(r)) for r in routes):
                return path
        return None

    def find_enclosing_directory(self, target: Path) -> str | None:
        """Return the source directory that contains the resolved path `target`, if any."""
        linked_directories = filter(os.path.isdir, self._links)
        absent_paths = (path for path in self._paths if not os.path.exists(path))
        candidates = sorted({*self._directories, *linked_directories, *absent_paths})
        return next((path for path in candidates if _get_subpath(target, path) is not None), None)

    def find_searched_directory(self, target: Path, content: Path) -> str | None:
        """Return a directory in which a reader would find a file of `content`, once at `target`."""
        relative_paths: list[str] | None = None
        for directory, suffixes, recursive in sorted(self._search_paths, key=lambda path: path[0]):
            subpath = _get_subpath(target, directory)
            searched_subpath = _get_subpath(Path(os.path.realpath(directory)), target)
            if subpath is None and searched_subpath is None:
                continue
            if relative_paths is None:
                relative_paths = Source(content).list_all_files() if content.is_dir() else [""]
            for relative_path in relative_paths:
                if subpath is not None:
                    parts = (*subpath.parts, *filter(None, relative_path.split("/")))
                elif relative_path.startswith(f"{searched_subpath}/"):
                    parts = tuple(relative_path.removeprefix(f"{searched_subpath}/").split("/"))
                else:
                    continue
                is_in_scope = len(parts) == 1 or (recursive and len(parts) > 1)
                if is_in_scope and os.path.splitext(parts[-1])[1].lower() in suffixes:
                    return directory
        return None

    def _iter_paths(self) -> Iterator[str]:
        yield from sorted(self._paths)
        yield from self._links

        @cache
        def is_covered(directory: str) -> bool:
            """A file below a source's directory is protected with it, or as one of its links."""
            absolute_path = Path(os.path.abspath(directory))
            return any(map(absolute_path.is_relative_to, self._directories))

        for dataset in self._datasets:
            images, objects = dataset.images, dataset.objects
            for column in (images.source_file, images.picture, objects.source_file):
                paths = () if column is None else filter(None, set(column.tolist()))
                yield from (path for path in paths if not is_covered(path[: path.rfind("/") + 1]))


def _get_subpath(path: Path, directory: PathLike) -> Path | None:
    """Return the resolved `path` relative to `directory`, or None if it lies outside."""
    if not os.path.exists(directory):
        resolved_directory = os.path.realpath(directory)
        return (
            path.relative_to(resolved_directory)
            if path.is_relative_to(resolved_directory)
            else None
        )
    for ancestor in (path, *path.parents):
        if ancestor.exists() and os.path.samefile(ancestor, directory):
            return path.relative_to(ancestor)
    return None


def _find_links(directories: Iterable[str]) -> Iterator[str]:
    """Yield the symbolic links below `directories`, following those that lead to directories."""
    directory_stack, visited_directories = list(directories), set()
    while directory_stack:
        directory = directory_stack.pop()
        if (resolved_directory := os.path.realpath(directory)) in visited_directories:
            continue
        visited_directories.add(resolved_directory)
        if not os.access(directory, os.R_OK | os.X_OK):
            continue
        with os.scandir(directory) as entries:
            for entry in filterfalse(_is_regular_file, entries):
                if entry.name.startswith("."):
                    continue
                if entry.is_symlink():
                    yield entry.path
                if entry.is_dir():
                    directory_stack.append(entry.path)
