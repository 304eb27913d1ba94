"""Pairs the image files of a dataset with their label files, and assigns them to splits."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

import numpy as np

from datasets_toolkit.formats.yolo.config import YoloConfig
from datasets_toolkit.formats.yolo.paths import (
    IMAGE_DIRECTORY_NAMES,
    LABEL_DIRECTORY_NAMES,
    count_common_parts,
    find_dataset_root,
    find_image_directory,
    find_label_directory,
    find_last_component,
    get_parent,
    resolve_paths,
)
from datasets_toolkit.geometry.arrays import Rows, Values
from datasets_toolkit.io.file_index import FileGroup, LabelFiles, find_directory_split
from datasets_toolkit.io.image_lookup import ImageDirectory, ImageQuery, find_image_files
from datasets_toolkit.io.inputs import record_input
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.row_files import list_row_files
from datasets_toolkit.io.source import Source
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import DataError, Location, Problem, make_object_column
from datasets_toolkit.schema.names import IMAGE_SUFFIXES, strip_image_extension
from datasets_toolkit.schema.splits import is_split_directory, match_splits, resolve_split
lazy from datasets_toolkit.io.output_names import make_safe_names
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PairedFiles(LabelFiles):
    """A table of N images with their label files.

    Attributes:
        file_name: (N,) object (str). `name` with the image file's extension, or "" if unknown.
        image_path: (N,) object (str). The image file's path, or None.
    """

    file_name: Values
    image_path: Values


class _Pair(NamedTuple):
    """One image. `name` and `file_name` are relative to the absolute `base_directory`."""

    label_path: str | None
    name: str
    file_name: str
    image_path: str | None
    base_directory: str


class _Listing(NamedTuple):
    """The sorted relative paths below a directory, whose own path with a slash is `prefix`."""

    prefix: str
    image_files: list[str]
    label_files: list[str]


class YoloLayout:
    """Collects each image of a dataset once.

    Attributes:
        list_paths: The image lists that the configuration declares.
        problems: What was missing or re-based.
    """

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.list_paths: list[Path] = []
        self.problems: list[Problem] = []
        self._source, self._options = source, options
        self._pairs: list[_Pair] = []
        self._row_by_path: dict[str, int] = {}
        self._rows_by_split: dict[str, list[int]] = {}
        self._listings: dict[str, _Listing] = {}

    def __len__(self) -> int:
        return len(self._pairs)

    def add_declared_splits(self, config: YoloConfig) -> None:
        """Add the splits of a configuration. Only the requested one can have problems."""
        splits, requested_split = self._select_splits(config)
        directory = config.path.parent
        root, is_root_rebased = find_dataset_root(config)
        roots = list(dict.fromkeys([root, directory]))
        matches = resolve_paths(
            [entry for entries in splits.values() for entry in entries],
            roots,
            get_parent(directory),
        )
        self.list_paths += [root / entry for entry in config.derived_paths]
        # Other splits matter only if they can add classes, or have files below the source.
        skips_others = self._source.is_file and config.declares_task and config.names is not None
        for split, entries in splits.items():
            is_requested = requested_split is None or split == requested_split
            problem_count = len(self.problems)
            for entry in entries:
                location = Location(str(config.path), detail=f"{split}: {entry}")
                if entry not in matches:
                    record_input(root / entry.replace("\\", "/"))
                    self.problems.append(catalogue.MISSING_SPLIT.report(location))
                    if is_requested and requested_split is not None:
                        raise catalogue.MISSING_SPLIT.make_error(location)
                    continue
                path, is_rebased = matches[entry]
                try:
                    pairs = self._pair_entry(path, roots, splits, not is_requested and skips_others)
                except OSError, DataError:
                    if is_requested:
                        raise
                    continue
                self._add_pairs(split, pairs)
                location = location._replace(detail=f"{split}: {os.path.abspath(path)}")
                if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(directory)):
                    self.problems.append(catalogue.SPLIT_OUTSIDE_DIRECTORY.report(location))
                elif (is_rebased or is_root_rebased) and config.declares_task:
                    self.problems.append(catalogue.SPLIT_PATH_REBASED.report(location))
            if not is_requested:
                del self.problems[problem_count:]
        for path in self.list_paths:
            record_input(path)

    def add_label_directories(self, directory: Path) -> None:
        """Add the label files below a directory, whose subdirectories may be named as splits."""
        subdirectories = set(map(dirname, self._list_directory(directory).label_files))
        for base, split in sorted(_find_label_bases(subdirectories).items()):
            label_directory = directory / base
            pairs = self._pair_directories(find_image_directory(label_directory), label_directory)
            self._add_pairs(split, pairs)

    def add_label_file(self, path: Path) -> None:
        """Add the image of one label file."""
        pairs = self._pair_directories(find_image_directory(path.parent), path.parent)
        label_path = self._list_directory(path.parent).prefix + path.name
        self._add_pairs(None, [pair for pair in pairs if pair.label_path == label_path])

    def list_unlisted_labels(self) -> list[str]:
        """Return the source's other text files in `labels` directories or beside label files."""
        label_paths = {pair.label_path for pair in self._pairs if pair.label_path}
        listing = self._source_listing
        paths = [path for path in listing.label_files if listing.prefix + path not in label_paths]
        directories = set(map(dirname, label_paths)) if paths else set()
        list_paths = set(map(os.path.abspath, self.list_paths))
        return [
            listing.prefix + path
            for path in paths
            if os.path.abspath(listing.prefix + path) not in list_paths
            and (
                dirname(listing.prefix + path) in directories
                or find_last_component(path.split("/"), LABEL_DIRECTORY_NAMES) >= 0
            )
        ]

    def make_splits(self) -> dict[str, Rows]:
        """Return the (K,) int32 rows of `make_files` in each split."""
        return {
            name: np.unique(np.array(rows, np.int32)) for name, rows in self._rows_by_split.items()
        }

    def make_files(self) -> PairedFiles:
        """Return the images, with a group for each base directory."""
        columns = list(zip(*self._pairs, strict=True)) or [()] * len(_Pair._fields)
        label_paths, names, file_names, image_paths, bases = map(make_object_column, columns)
        base_paths = {base: Path(base) for base in dict.fromkeys(bases.tolist())}
        common_depth = count_common_parts(path.parts for path in base_paths.values())
        generic_names = (*IMAGE_DIRECTORY_NAMES, *LABEL_DIRECTORY_NAMES)
        prefixes = {
            base: "/".join(part for part in path.parts[common_depth:] if part not in generic_names)
            for base, path in base_paths.items()
        }
        is_distinct = len(set(prefixes.values())) == len(prefixes)
        groups = {
            base: FileGroup(
                name_prefix=(prefixes[base] if is_distinct else "/".join(path.parts[common_depth:]))
                or None,
                context=find_label_directory(path) != path,
            )
            for base, path in base_paths.items()
        }
        return PairedFiles(
            path=label_paths,
            group=make_object_column(map(groups.__getitem__, bases.tolist())),
            name=names,
            file_name=file_names,
            image_path=image_paths,
        )

    def _select_splits(self, config: YoloConfig) -> tuple[dict[str | None, list[str]], str | None]:
        """Return the splits, and the name of the requested one."""
        request, names = self._options.split, list(filter(None, config.splits))
        if request is None:
            return config.splits, None
        if not match_splits(request, names) and is_split_directory(request):
            # A split can also be requested by its directory, as in `val: images/val2017`.
            for entries in config.splits.values():
                if all(request in entry.split("/") for entry in entries):
                    return config.splits | {request: entries}, request
        return config.splits, resolve_split(request, names, str(config.path))

    def _add_pairs(self, split: str | None, pairs: Iterable[_Pair]) -> None:
        rows = []
        for pair in pairs:
            key = pair.image_path or pair.label_path or f"{pair.base_directory}/{pair.name}"
            rows.append(row := self._row_by_path.setdefault(key, len(self._pairs)))
            if row == len(self._pairs):
                self._pairs.append(pair)
        if split is not None:
            self._rows_by_split.setdefault(split, []).extend(rows)

    def _pair_entry(
        self, path: Path, roots: list[Path], splits: Iterable[str | None], records_only: bool
    ) -> list[_Pair]:
        """Return the images of a directory, list or image file, and record it as an input."""
        if not path.is_file():
            _record_image_directory(path)
            return [] if records_only else self._pair_directories(path, find_label_directory(path))
        self.list_paths.append(path)
        lines = [(1, path.name)]
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            lines = read_numbered_lines(path, self._options.encoding)
        entries = [(number, *line.replace("\\", "/").rpartition("/")) for number, line in lines]
        directories = _resolve_list_directories(path, {entry[1] for entry in entries}, roots)
        if records_only:
            return []
        split_names = list(map(str, splits))
        bases = _find_list_bases(
            directories.values(), [*split_names, *make_safe_names(split_names)]
        )
        pairs_by_directory = {
            directory: _index_pairs(self._pair_directories(local, find_label_directory(local)))
            for directory, local in directories.items()
        }
        pairs, missing_images = [], []
        for line_number, directory, _, file_name in entries:
            candidates, name = pairs_by_directory[directory], strip_image_extension(file_name)
            pair = candidates.get(file_name) or candidates.get(file_name.lower())
            pair = pair or candidates.get(f"{name}/")
            if pair is None:
                missing_images.append(Location(str(path), line_number, None, file_name))
            label_path, image_path = (pair.label_path, pair.image_path) if pair else (None, None)
            if pair is not None and image_path:
                name, file_name = pair.name, pair.file_name
            base, prefix = bases[directories[directory]]
            file_name = prefix + file_name if file_name != name else ""
            pairs.append(_Pair(label_path, prefix + name, file_name, image_path, base))
        self.problems += catalogue.MISSING_LISTED_IMAGE.report_locations(missing_images)
        return pairs

    def _pair_directories(self, image_directory: Path, label_directory: Path) -> list[_Pair]:
        """Image and label files are in one directory unless each has files of its kind."""
        if not self._list_directory(label_directory).label_files:
            label_directory = image_directory
        elif not self._list_directory(image_directory).image_files:
            image_directory = label_directory
        images, labels = (
            self._list_directory(image_directory),
            self._list_directory(label_directory),
        )
        base = os.path.abspath(image_directory)
        label_paths = {path[:-4]: labels.prefix + path for path in labels.label_files}
        names = [path[: path.rfind(".")] for path in images.image_files]
        orphan_names = label_paths.keys() - names
        if orphan_names and (unlabelled_names := set(names) - label_paths.keys()):
            queries = [ImageQuery("", name) for name in sorted(orphan_names)]
            directories = [ImageDirectory(image_directory, self._source)]
            matches = find_image_files(queries, directories, label_paths)
            matched_names = [match and strip_image_extension(match.file_name) for match in matches]
            claim_counts = Counter(matched_names)
            for query, name in zip(queries, matched_names, strict=True):
                if name and query.name and name in unlabelled_names and claim_counts[name] == 1:
                    label_paths[name] = label_paths.pop(query.name)
                    orphan_names.remove(query.name)
        pairs = [
            _Pair(label_paths.get(name), name, path, images.prefix + path, base)
            for name, path in zip(names, images.image_files, strict=True)
        ]
        pairs += [_Pair(label_paths[name], name, "", None, base) for name in orphan_names]
        return sorted(pairs, key=lambda pair: pair.name)

    @cached_property
    def _source_listing(self) -> _Listing:
        return _list_source(self._source)

    def _list_directory(self, directory: Path) -> _Listing:
        """A directory below the source is not listed again, and has the source's spelling."""
        key = Path(os.path.abspath(directory)).as_posix().rstrip("/") + "/"
        if key not in self._listings:
            listing, source_root = _Listing("", [], []), self._source.absolute_root
            if not self._source.is_file and key.startswith(source_root):
                prefix, source_listing = key.removeprefix(source_root), self._source_listing
                listing = _Listing(
                    source_listing.prefix + prefix,
                    _select_below(source_listing.image_files, prefix),
                    _select_below(source_listing.label_files, prefix),
                )
            if not (listing.image_files or listing.label_files) and os.path.isdir(directory):
                is_below = key.startswith(source_root)
                local_path = self._source.root / key[len(source_root) :] if is_below else directory
                listing = _list_source(Source(os.path.normpath(local_path)))
            self._listings[key] = listing
        return self._listings[key]


def _list_source(source: Source) -> _Listing:
    return _Listing(source.get_path(""), source.list_files(*IMAGE_SUFFIXES), list_row_files(source))


def _select_below(sorted_paths: list[str], prefix: str) -> list[str]:
    start, stop = (bisect_left(sorted_paths, prefix + end) for end in ("", "\U0010ffff"))
    return [path[len(prefix) :] for path in sorted_paths[start:stop]]


def _index_pairs(pairs: Sequence[_Pair]) -> dict[str, _Pair]:
    """Index by file name, also in lower case, and by the name and a slash in any extension."""
    index = {f"{pair.name}/": pair for pair in pairs}
    index |= {pair.file_name.lower(): pair for pair in pairs if pair.file_name}
    return index | {pair.file_name: pair for pair in pairs if pair.file_name}


def _record_image_directory(image_directory: Path) -> None:
    record_input(image_directory)
    record_input(find_label_directory(image_directory))


def _resolve_list_directories(
    list_path: Path, directories: set[str], roots: list[Path]
) -> dict[str, Path]:
    """Return the path of each directory that a list names, and record it as an input."""
    matches = resolve_paths(directories, [list_path.parent, *roots], get_parent(roots[-1]))
    paths = {name: list_path.parent / name for name in sorted(directories)}
    paths |= {name: match.path for name, match in matches.items()}
    if len(paths) == 1 and not matches and not find_directory_split(min(paths)):
        paths[min(paths)] = list_path.parent  # The list was moved into the image directory.
    for path in paths.values():
        _record_image_directory(path)
    return paths


def _find_list_bases(
    directories: Iterable[Path], split_names: Iterable[str]
) -> dict[Path, tuple[str, str]]:
    """Return each directory's base, which is `images/SPLIT` or common to all, and the rest."""
    folded_names = set(map(str.lower, split_names))
    parts_by_directory = {path: Path(os.path.abspath(path)).parts for path in directories}
    common_depth = count_common_parts(parts_by_directory.values())
    bases = {}
    for directory, parts in parts_by_directory.items():
        depth = find_last_component(parts, IMAGE_DIRECTORY_NAMES) + 1
        if 0 < depth < len(parts):
            depth += parts[depth].lower() in folded_names or is_split_directory(parts[depth])
        depth = depth or common_depth
        bases[directory] = str(Path(*parts[:depth])), "".join(f"{part}/" for part in parts[depth:])
    return bases


def _find_label_bases(directories: set[str]) -> dict[str, str | None]:
    """Return the directories that image names start from, each with the split that it names."""
    parts_list = [directory.split("/") for directory in directories]
    label_indices = [find_last_component(parts, LABEL_DIRECTORY_NAMES) for parts in parts_list]
    has_label_directories = max(label_indices, default=-1) >= 0
    bases = {}
    for parts, label_index in zip(parts_list, label_indices, strict=True):
        if label_index >= 0 or not has_label_directories:
            split = find_directory_split("/".join(parts[max(label_index - 1, 0) :]))
            split_index = parts.index(split, max(label_index - 1, 0)) if split else -1
            bases["/".join(parts[: max(label_index, split_index) + 1])] = split
    return bases
