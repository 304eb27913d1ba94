"""Resolves the paths in a configuration file or an image list, which may be another machine's."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from datasets_toolkit.formats.yolo.config import MAX_PATH_DEPTH, YoloConfig
from datasets_toolkit.schema.splits import is_split_directory

IMAGE_DIRECTORY_NAMES = ("images", "jpegimages")
LABEL_DIRECTORY_NAMES = ("labels", "labeltxt")
"""In order of precedence. Roboflow's YOLOv5 export of oriented boxes has `labelTxt`."""

type _Parts = tuple[str, ...]


class ResolvedPath(NamedTuple):
    """An existing file or directory.

    Attributes:
        path: Its local path.
        is_rebased: Whether a prefix other than `..` was replaced to find it.
    """

    path: Path
    is_rebased: bool = False


def find_dataset_root(config: YoloConfig) -> ResolvedPath:
    """Return the directory under which most of the splits' paths exist.

    `path` is relative to a directory of datasets that is not known, so its tails are tried too.
    """
    directory, parts = config.path.parent, _split_path(config.root)
    candidates = [
        directory.joinpath(*parts),
        *(directory.joinpath(*parts[start:]) for start in _get_tail_starts(parts)),
        directory,
    ]
    if parts:
        candidates.append(get_parent(directory).joinpath(*parts))
    entries = [_split_path(entry) for entries in config.splits.values() for entry in entries]
    root = max(
        [path for path in candidates if os.path.isdir(path)],
        key=lambda path: sum(_has_data(path.joinpath(*entry)) for entry in entries),
    )
    return ResolvedPath(root, root != candidates[0])


def resolve_paths(
    entries: Iterable[str], roots: Sequence[Path], outer_root: Path
) -> dict[str, ResolvedPath]:
    """Find the entries that exist, as written or with their dataset root replaced.

    A replacement never makes two entries the same directory, or one the parent of another.

    Args:
        entries: Paths as written.
        roots: The directories that they may be relative to, best first.
        outer_root: The last such directory. It has other datasets too, so it replaces only a
            prefix that all entries have, or one that the last root's name follows.
    """
    parts_by_entry = {entry: _split_path(entry) for entry in entries}
    shared_depth = count_common_parts(parts_by_entry.values())
    matches = {}
    for entry, parts in parts_by_entry.items():
        if path := next(filter(_has_data, (root.joinpath(*parts) for root in roots)), None):
            matches[entry] = ResolvedPath(path)
    # If a path below the root exists as written, the root is right and the others are missing.
    is_root_known = any(_is_below_root(parts_by_entry[entry]) for entry in matches)
    shortened_entries: dict[Path, list[str]] = {}
    for entry, parts in parts_by_entry.items():
        if entry not in matches and not (is_root_known and _is_below_root(parts)):
            candidates = _list_rebased_paths(parts, roots, outer_root, shared_depth)
            if match := next((match for match in candidates if _has_data(match.path)), None):
                matches[entry] = match
                shortened_entries.setdefault(Path(os.path.abspath(match.path)), []).append(entry)
    absolute_paths = {entry: Path(os.path.abspath(match.path)) for entry, match in matches.items()}
    named_parts = {
        entry: [part for part in parts_by_entry[entry] if part != ".."] for entry in matches
    }
    for other_entry, path in absolute_paths.items():
        for ancestor in (path, *path.parents) if shortened_entries else ():
            for entry in shortened_entries.get(ancestor, ()):
                if named_parts[other_entry][: len(named_parts[entry])] != named_parts[entry]:
                    matches.pop(entry, None)
    return matches


def get_parent(directory: Path) -> Path:
    """Return the parent of a directory, even of `.`."""
    return Path(os.path.normpath(directory / ".."))


def find_label_directory(image_directory: Path) -> Path:
    """Return the directory with the last `images` replaced by `labels`, or else the same one."""
    return _replace_component(image_directory, IMAGE_DIRECTORY_NAMES, LABEL_DIRECTORY_NAMES)


def find_image_directory(label_directory: Path) -> Path:
    """Return the directory with the last `labels` replaced by `images`, or else the same one."""
    return _replace_component(label_directory, LABEL_DIRECTORY_NAMES, IMAGE_DIRECTORY_NAMES)


def find_last_component(parts: Sequence[str], names: Sequence[str]) -> int:
    """Return the index of the last of `parts` that is one of the lower-case `names`, or -1."""
    return max((index for index, part in enumerate(parts) if part.lower() in names), default=-1)


def count_common_parts(paths: Iterable[Sequence[str]]) -> int:
    """Return the number of leading components that all `paths` have in common."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _list_rebased_paths(
    parts: _Parts, roots: Sequence[Path], outer_root: Path, shared_depth: int
) -> Iterator[ResolvedPath]:
    """The prefix must be a dataset root: `../test/images` may be `test/images`, not `images`."""
    root_name = Path(os.path.abspath(roots[-1])).name
    for root in (*roots, outer_root):
        for start in (0, *_get_tail_starts(parts)) if parts else ():
            prefix, tail, is_shared = parts[:start], parts[start:], 0 < start <= shared_depth
            is_parent_prefix = set(prefix) <= {".."}
            is_generic = tail[0].lower() in (*IMAGE_DIRECTORY_NAMES, *LABEL_DIRECTORY_NAMES)
            loses_split = is_generic and len(tail) == 1 and not is_parent_prefix
            if loses_split and (is_split_directory(prefix[-1]) or not is_shared):
                continue
            if root is not outer_root or is_shared or tail[0] == root_name:
                yield ResolvedPath(root.joinpath(*tail), not is_parent_prefix)


def _is_below_root(parts: _Parts) -> bool:
    return not parts or not (parts[0] in ("/", "//", "..") or parts[0].endswith(":"))


def _split_path(path: str) -> _Parts:
    return PurePosixPath(path.replace("\\", "/")).parts


def _get_tail_starts(parts: _Parts) -> range:
    return range(max(1, len(parts) - MAX_PATH_DEPTH), len(parts))


def _has_data(path: Path) -> bool:
    """An image directory may be absent, as long as its label directory exists."""
    try:
        return path.is_dir() or path.is_file() or find_label_directory(path) != path
    except OSError, ValueError:
        return False


def _replace_component(directory: Path, old_names: _Parts, new_names: _Parts) -> Path:
    for spelling in (os.path.normpath(directory), os.path.abspath(directory)):
        parts = Path(spelling).parts
        if (index := find_last_component(parts, old_names)) >= 0:
            parent = Path(*parts[:index])
            siblings = sorted(os.listdir(parent), reverse=True) if parent.is_dir() else []
            candidates = (
                parent.joinpath(sibling, *parts[index + 1 :])
                for name in new_names
                for sibling in siblings
                if sibling.lower() == name
            )
            return next(filter(os.path.isdir, candidates), directory)
    return directory
