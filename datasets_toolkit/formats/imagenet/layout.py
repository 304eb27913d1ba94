"""Finds the split directories of an ILSVRC tree, from any path inside or just above it."""

import os
import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from datasets_toolkit.formats.xml.discovery import AnnotationDirectory, AnnotationIndex
from datasets_toolkit.io.file_index import FileGroup
from datasets_toolkit.io.source import find_child_path


class ImageNetLayout(NamedTuple):
    """Where a source is in an ILSVRC tree.

    Attributes:
        directories: The directories of XML files.
        root: The tree's top directory, or the source's if there is no tree.
        is_ilsvrc: Whether the directories have the standard names.
        has_complete_splits: Whether the source has all of each directory, so that lists apply.
        has_all_splits: Whether the source is above the directories, so that every list applies.
    """

    directories: list[AnnotationDirectory]
    root: Path
    is_ilsvrc: bool
    has_complete_splits: bool
    has_all_splits: bool


def _compile_directory_pattern(task: str) -> re.Pattern[str]:
    """Return the pattern of a split directory's absolute path, for "DET" or "CLS-LOC".

    It matches the layout since 2015, and the archives of 2013 and 2014.
    """
    return re.compile(
        rf"(?P<root>(?:.*/)?)(?:annotations/{task}/(?:(?P<split>[^/]+)/)?"
        rf"|(?P<archive>ilsvrc\d{{4}}_{task.replace('-', '')})_bbox_(?P<archive_split>[^/]+)/)",
        re.IGNORECASE,
    )


def add_directories(index: AnnotationIndex, task: str) -> ImageNetLayout:
    """Add the XML files of "DET" or "CLS-LOC" to `index`."""
    source, pattern = index.source, _compile_directory_pattern(task)
    base = source.absolute_root
    matches: dict[str, re.Match[str]] = {}
    files_by_path: dict[str, list[str]] = {}
    for parent, files in groupby(source.list_files(".xml"), lambda file: file.rpartition("/")[0]):
        if regex_match := pattern.match(f"{base}{parent}/" if parent else base):
            matches[regex_match[0]] = regex_match
        files_by_path.setdefault(regex_match[0] if regex_match else "", []).extend(files)
    if not matches:
        directory = AnnotationDirectory("", "", FileGroup((source.root,)))
        index.add_files(directory, files_by_path.get("", []))
        is_directory = not source.is_file
        return ImageNetLayout([directory], source.root, False, is_directory, is_directory)
    index.skip_files(files_by_path.get("", []), f"Annotations/{task}")
    directories = []
    for path, regex_match in matches.items():
        # Messages spell the root as the source's path was given.
        root = Path(os.path.normpath(source.root / os.path.relpath(regex_match["root"], base)))
        label = regex_match["split"] or regex_match["archive_split"] or ""
        archive = regex_match["archive"]
        components = [f"{archive}_{label}"] if archive else ["Data", task, label]
        group = FileGroup(tuple(filter(None, [find_child_path(root, *components)])), label)
        directories.append(AnnotationDirectory(label, path[len(base) :], group))
        index.add_files(directories[-1], files_by_path[path])
    length = max(map(len, matches))
    has_complete_splits = length >= len(base) and not source.is_file
    return ImageNetLayout(directories, root, True, has_complete_splits, length > len(base))
