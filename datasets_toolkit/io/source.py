"""Lists and decodes the files of a source."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from datasets_toolkit.io.inputs import record_input, record_search
from datasets_toolkit.schema import Location
lazy from datasets_toolkit.schema.catalogue import files as catalogue

PathLike = str | os.PathLike[str]

SYSTEM_NAMES = frozenset(("__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir"))

DEFAULT_ENCODING = "utf-8-sig"

_excluded_paths: ContextVar[frozenset[str]] = ContextVar("excluded_paths", default=frozenset())


@contextmanager
def exclude_paths(*paths: object) -> Iterator[None]:
    """Omit these files and directories from the listings of the directories above them.

    This keeps detections that are stored inside the ground truth from being read as a part of it.
    Values that are not paths are ignored.
    """
    resolved_paths = (
        os.path.realpath(path) for path in paths if isinstance(path, str | os.PathLike)
    )
    with _excluded_paths.set(_excluded_paths.get().union(resolved_paths)):
        yield


def decode_text(data: bytes, encoding: str = DEFAULT_ENCODING, errors: str = "strict") -> str:
    """Decode `data` as `encoding`, or by default as the Unicode form that `json.loads` would."""
    codec = json.detect_encoding(data) if encoding == DEFAULT_ENCODING else encoding
    return data.decode(codec, errors).removeprefix("\ufeff")


class Source:
    """A file or directory to read, whose files are listed at most once.

    Args:
        path: The path that the user gave.

    Attributes:
        root: The directory that relative paths start from: `path`, or its parent for a file.

    Raises:
        DataError: If `path` is neither a regular file nor a directory.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise catalogue.SOURCE_NOT_FOUND.make_error(Location(str(self.path)))
        self.is_file = not self.path.is_dir()
        if self.is_file and not self.path.is_file():
            raise catalogue.SOURCE_IS_SPECIAL_FILE.make_error(Location(str(self.path)))
        self.root = self.path.parent if self.is_file else self.path
        self._prefix = f"{self.root.as_posix().rstrip('/')}/".removeprefix("./")

    def __str__(self) -> str:
        return str(self.path)

    @property
    def absolute_root(self) -> str:
        """The absolute `root`, with forward slashes and a trailing one."""
        return Path(os.path.abspath(self.root)).as_posix().rstrip("/") + "/"

    def list_files(self, *suffixes: str) -> list[str]:
        """Return sorted relative paths with these lower-case suffixes, skipping hidden files."""
        if not self.is_file:
            record_search(self.path, suffixes, recursive=True)
        for suffix in suffixes:  # Sorting in place makes each later call linear.
            self._by_suffix.get(suffix, []).sort()
        return sorted(self.list_suffixes_unsorted(suffixes))

    def list_suffixes_unsorted(self, suffixes: Iterable[str]) -> list[str]:
        """Return the paths that `list_files` would, in any order and without recording a search."""
        return [name for suffix in suffixes for name in self._by_suffix.get(suffix, ())]

    def has_suffix(self, suffixes: Iterable[str]) -> bool:
        """Return whether any file has one of these lower-case suffixes."""
        return not self._by_suffix.keys().isdisjoint(suffixes)

    def get_path(self, relative_path: str) -> str:
        """Return the one spelling of a listed file's path: as `path` was given, with slashes."""
        return self._prefix + relative_path

    def list_all_files(self) -> list[str]:
        """Return the relative paths of all files, without hidden or system files."""
        return [name for names in self._by_suffix.values() for name in names]

    def read_head_text(self, relative: str | None = None, size: int = 65536) -> str:
        """Return the first `size` bytes of a file as text, for format detection."""
        with open(self.path if relative is None else self.root / relative, "rb") as file:
            return decode_text(file.read(size), errors="replace").lstrip("\0 \t\r\n")

    def read_head_lines(self, relative: str | None = None, size: int = 65536) -> list[str]:
        """Return the lines of `read_head_text`, without a last one that `size` may truncate."""
        lines = self.read_head_text(relative, size).replace("\r\n", "\n").replace("\r", "\n")
        is_truncated = os.path.getsize(self.root / (relative or self.path.name)) > size
        return lines.split("\n")[: -1 if is_truncated else None]

    def read_head(self, relative: str | None = None, size: int = 65536) -> bytes:
        """Return `read_head_text` as UTF-8."""
        return self.read_head_text(relative, size).encode()

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        if self.is_file:
            return {self.path.suffix.lower(): [self.path.name]}
        paths_by_suffix: dict[str, list[str]] = {}
        # Each entry is a relative prefix, and the resolved paths of the directories above it.
        directory_stack: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(self.path),))]
        suffix, paths = "/", list[str]()
        while directory_stack:
            prefix, ancestors = directory_stack.pop()
            with os.scandir(self.path / prefix) as entries:
                for entry in entries:
                    name = entry.name
                    if name[0] == "." or (lower_name := name.lower()) in SYSTEM_NAMES:
                        continue
                    if not entry.is_dir():
                        if not lower_name.endswith(suffix):  # Most files have the previous suffix.
                            suffix = "." + lower_name.rpartition(".")[2] * ("." in name)
                            paths = paths_by_suffix.setdefault(suffix, [])
                        paths.append(prefix + name)
                    # A link to an ancestor would never end.
                    elif (resolved_path := os.path.realpath(entry.path)) not in ancestors:
                        directory_stack.append((f"{prefix}{name}/", (*ancestors, resolved_path)))
        root = Path(os.path.realpath(self.path))
        for path in map(Path, _excluded_paths.get()):
            if root in path.parents:
                _remove_subtree(paths_by_suffix, path.relative_to(root).as_posix())
        return paths_by_suffix


def _remove_subtree(paths_by_suffix: dict[str, list[str]], subtree: str) -> None:
    for suffix, paths in list(paths_by_suffix.items()):
        paths[:] = [path for path in paths if not f"{path}/".startswith(f"{subtree}/")]
        if not paths:
            del paths_by_suffix[suffix]


def find_child_path(directory: Path, *components: str) -> Path | None:
    """Return `directory` joined with `components` in whatever letter case exists, or None.

    An absent path is recorded as an input, since creating it would change the read.
    """
    for component in components:
        if not (directory / component).exists():
            names = sorted(os.listdir(directory)) if directory.is_dir() else []
            match = next((name for name in names if name.lower() == component.lower()), None)
            if match is None:
                record_input(directory / component)
                return None
            component = match
        directory /= component
    return directory
