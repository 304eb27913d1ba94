"""Detects COCO sources, and finds their annotation files, splits and image directories."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple

from datasets_toolkit.io.inputs import record_input
from datasets_toolkit.io.interface import Confidence, ReadOptions
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Location, make_object_column
from datasets_toolkit.schema.splits import get_named_roles, is_split_directory, match_splits
lazy from datasets_toolkit.io.file_index import (
    FileGroup,
    FileIndex,
    LabelFiles,
    group_rows_by_split,
)
lazy from datasets_toolkit.schema.catalogue import coco as catalogue

NO_SPLIT = "default"
"""In a path, the split name of the images that are in no split."""
ROBOFLOW_FILE_NAME = "_annotations.coco.json"

_HEAD_BYTES = 1 << 16
_MAX_FILES_TO_SAMPLE = 200
_MAX_DIRECTORY_DEPTH = 2
_GENERIC_STEMS = ("annotations.coco", "annotations", "labels", "instances", "coco")

# `re` compiles each pattern on first use, so detecting another format costs nothing.
_STANDARD_STEM = r"(?i)(instances|person_keypoints|captions|stuff|panoptic|image_info)_(.+)"
_HEADER_KEY = rb'"(?:images|annotations|categories|licenses|info)"\s*:'
_RECORDS_KEY = rb'"(?:images|annotations)"\s*:\s*\['
_LABELME_KEY = rb'"(?:shapes|imagePath|imageData)"\s*:'
_DATUMARO_KEY = rb'"categories"\s*:\s*\{'


class FileContext(NamedTuple):
    """What `parse_files` needs to know about one annotation file.

    Attributes:
        name: The split name in the file's path.
        is_in_directory: Whether the source is a directory, as opposed to the file itself.
        has_siblings: Whether the source has other annotation files of this kind.
        fallback_split: The split of all its images if the file has no `splits` key, or None.
    """

    name: str
    is_in_directory: bool
    has_siblings: bool
    fallback_split: str | None


def detect_format(source: Source) -> Confidence:
    """Return how strongly `source` suggests COCO ground truth."""
    if paths := list_dataset_files(source):
        directories = {path.rpartition("/")[0].lower() for path in paths}
        is_standard = directories == {"annotations"} and not any(
            path.lower().startswith("annotations/")
            for path in source.list_suffixes_unsorted([".xml"])
        )
        is_marked = not source.is_file and (is_standard or _is_roboflow(paths))
        return Confidence.LAYOUT if is_marked else Confidence.CONTENT
    # Reading any other JSON file gives a message that says what is wrong with it.
    is_json_file = source.is_file and source.has_suffix((".json", ".jsonl"))
    is_candidate = is_json_file and not is_labelme(source.read_head())
    return Confidence.WEAK if is_candidate else Confidence.NONE


def detect_detection_format(source: Source) -> Confidence:
    """Return how strongly `source` suggests a result list, or a COCO file with scores."""
    if not source.is_file:
        if not list_dataset_files(source):
            return Confidence.NONE
        return Confidence.WEAK if source.has_suffix((".xml", ".yaml")) else Confidence.CONTENT
    head = source.read_head()
    has_records = head[:1] in (b"[", b"{") and b'"image_id"' in head and not is_labelme(head)
    is_result_list = has_records or re.match(rb"\[\s*\]", head)
    return Confidence.CONTENT if is_result_list else detect_format(source)


def is_labelme(head: bytes) -> bool:
    """Return whether a LabelMe key precedes all of COCO's, whose records can also contain one."""
    if not (b'"shapes"' in head or b'"imagePath"' in head or b'"imageData"' in head):
        return False
    labelme_key, coco_key = re.search(_LABELME_KEY, head), re.search(_HEADER_KEY, head)
    return labelme_key is not None and (coco_key is None or labelme_key.start() < coco_key.start())


def list_dataset_files(source: Source) -> list[str]:
    """Return the relative paths of the COCO files in `annotations/`, or else near the top level."""
    if source.is_file:
        return [source.path.name] if _is_dataset_file(source, source.path.name) else []
    paths = [path for path in source.list_files(".json") if path.count("/") <= _MAX_DIRECTORY_DEPTH]
    standard_paths = [path for path in paths if path.rpartition("/")[0].lower() == "annotations"]
    for candidates in (standard_paths, paths):
        if any(_is_dataset_file(source, path) for path in candidates[:_MAX_FILES_TO_SAMPLE]):
            return [
                path
                for path in candidates
                if _is_dataset_file(source, path) or _is_damaged_split_file(source, path)
            ]
    return []


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """Index the files of one kind, with a split for each. The index's `context` is the layout."""
    paths, other_paths = (
        ([source.path.name], []) if source.is_file else _select_kind(source, options.kind)
    )
    problems = []
    annotated_paths = [path for path in other_paths if _parse_path(path)[0] != "image_info"]
    if annotated_paths and options.kind is None:
        problems = catalogue.OTHER_KINDS_NOT_READ.report_locations(
            [Location(source.get_path(path)) for path in annotated_paths],
            kind=_parse_path(paths[0])[0],
            other_kinds=" or ".join(
                dict.fromkeys(_parse_path(path)[0] for path in annotated_paths)
            ),
        )
    _record_sibling_files(source.root / path for path in paths)
    names, groups, has_siblings = _assign_split_names(paths), [], len(paths) > 1
    for path, name in zip(paths, names, strict=True):
        is_requested = options.split is not None and match_splits(options.split, [name])
        # As a directory's only file, `val.json` and `instances_day.json` name a split, and
        # `result.json` does not.
        is_named = not source.is_file and (name != Path(path).stem or get_named_roles(name))
        is_split = name != NO_SPLIT and not has_siblings and (is_requested or is_named)
        context = FileContext(name, not source.is_file, has_siblings, name if is_split else None)
        directories = _list_image_directories(source.root / path, name)
        groups.append(FileGroup(directories, None if name == NO_SPLIT else name, context))
    return FileIndex(
        files=LabelFiles(
            path=make_object_column(map(source.get_path, paths)), group=make_object_column(groups)
        ),
        splits=group_rows_by_split(
            name if has_siblings and name != NO_SPLIT else None for name in names
        ),
        has_inner_splits=not has_siblings or NO_SPLIT in names,
        auxiliary_files=list(map(source.get_path, other_paths)),
        prefixes_duplicate_names=False,
        context="roboflow" if _is_roboflow(paths) else None,
        problems=problems,
    )


def _is_roboflow(paths: list[str]) -> bool:
    return all(path.rpartition("/")[2] == ROBOFLOW_FILE_NAME for path in paths)


def _is_dataset_file(source: Source, path: str) -> bool:
    """A file with only class names, such as Label Studio's `notes.json`, is not a dataset."""
    if not os.path.isfile(source.get_path(path)):
        return False
    head = source.read_head(path, _HEAD_BYTES)
    is_partial = os.path.getsize(source.get_path(path)) > _HEAD_BYTES
    return bool(
        head[:1] == b"{"
        and re.search(_HEADER_KEY if is_partial else _RECORDS_KEY, head)
        and not is_labelme(head)
        and (b'"images"' in head or not re.search(_DATUMARO_KEY, head))
    )


def _is_damaged_split_file(source: Source, path: str) -> bool:
    """An empty or truncated file of a split must be read, so that it gives an error."""
    if not get_named_roles(_parse_path(path)[1]) or not os.path.isfile(source.get_path(path)):
        return False
    if os.path.getsize(source.get_path(path)) > _HEAD_BYTES:
        return not source.read_head(path)
    try:
        json.loads(source.read_head_text(path, _HEAD_BYTES))
    except ValueError, RecursionError:
        return True
    return False


def _select_kind(source: Source, kind: str | None) -> tuple[list[str], list[str]]:
    """Return the paths of the files of `kind`, by default instances, and those of the others."""
    paths_by_kind: dict[str, list[str]] = {}
    for path in list_dataset_files(source):
        paths_by_kind.setdefault(_parse_path(path)[0], []).append(path)
    if not paths_by_kind:
        raise catalogue.NO_ANNOTATION_FILES.make_error(Location(str(source)))
    kind = kind or ("instances" if "instances" in paths_by_kind else next(iter(paths_by_kind)))
    if kind not in paths_by_kind:
        raise catalogue.UNKNOWN_KIND.make_error(
            Location(str(source)), kind=kind, choices=", ".join(paths_by_kind)
        )
    return paths_by_kind.pop(kind), [path for paths in paths_by_kind.values() for path in paths]


def _parse_path(path: str) -> tuple[str, str]:
    """Return the kind and the split name in a relative path."""
    stem = path.rpartition("/")[2].rpartition(".")[0]
    if regex_match := re.fullmatch(_STANDARD_STEM, stem):
        return regex_match[1].lower().removeprefix("person_"), regex_match[2]
    if stem.lower().strip("_") in _GENERIC_STEMS:
        return "instances", _get_split_directory(path).rpartition("/")[2] or NO_SPLIT
    return "instances", stem


def _get_split_directory(path: str) -> str:
    return "/".join(name for name in path.split("/")[:-1] if name.lower() != "annotations")


def _assign_split_names(paths: list[str]) -> list[str]:
    """Files with one name, such as `train/a.json` and `val/a.json`, are named by directory."""
    names = [_parse_path(path)[1] for path in paths]
    for get_longer_name in (_get_split_directory, str):
        name_counts = Counter(names)
        names = [
            name if name_counts[name] == 1 else get_longer_name(path) or name
            for path, name in zip(paths, names, strict=True)
        ]
    return names


def _list_image_directories(path: Path, split_name: str) -> tuple[Path, ...]:
    directory = Path(os.path.abspath(path)).parent
    is_standard = directory.name.lower() == "annotations"
    split_directories = (split_name, f"images/{split_name}") if split_name.strip(".") else ()
    return tuple(
        root / subdirectory
        for root in ((directory, directory.parent) if is_standard else (directory,))
        for subdirectory in (*split_directories, "images", "data", "")
    )


def _record_sibling_files(paths: Iterable[Path]) -> None:
    """Record the dataset's other annotation files as inputs, so that no output replaces one."""
    names_by_directory: dict[Path, list[str]] = {}
    for path in paths:
        names_by_directory.setdefault(Path(os.path.abspath(path)).parent, []).append(path.name)
    for directory, file_names in names_by_directory.items():
        for name in _list_directory(directory):
            regex_match = name[-5:].lower() == ".json" and re.fullmatch(_STANDARD_STEM, name[:-5])
            if regex_match and get_named_roles(regex_match[2]):
                record_input(directory / name)
        if is_split_directory(directory.name):  # Roboflow has one directory for each split.
            split_names = filter(is_split_directory, _list_directory(directory.parent))
            for split_name, file_name in product(split_names, file_names):
                if os.path.isfile(sibling_path := directory.parent / split_name / file_name):
                    record_input(sibling_path)


def _list_directory(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
