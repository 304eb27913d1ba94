"""Finds the files of a VOCdevkit, of a year's directory, or of any other directory of VOC XML."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets_toolkit.formats.voc.classes import LABELMAP_NAME, read_voc_classes
from datasets_toolkit.formats.xml.discovery import (
    AnnotationDirectory,
    AnnotationIndex,
    ImageList,
    list_text_files,
)
from datasets_toolkit.io.file_index import FileGroup, FileIndex, group_files_by_directory_split
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.source import Source, find_child_path
from datasets_toolkit.schema import Categories, Location
from datasets_toolkit.schema.names import IMAGE_SUFFIXES, get_base_name, strip_image_extension
from datasets_toolkit.schema.splits import get_split_role, is_split_directory, match_splits
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

_ANNOTATIONS = re.compile(r"(?:.*?/)??annotations/", re.IGNORECASE)
_OTHER_XML_DIRECTORY = re.compile(
    r"(?:.*?/)??(?:\w*[_-])?(?:ann(?:os?|ots?|otations?)?|xmls?|labels?|outputs)(?:[_-]\w*)?/",
    re.IGNORECASE,
)
_MASK_DIRECTORY = re.compile(r"(?:^|/)(?:segmentation[^/]*|masks?)/", re.IGNORECASE)
_MARKED_LINE = re.compile(r"(.*?)[ \t]+(?:-1|0|1)")
_CLASS_LIST_NAMES = (LABELMAP_NAME, "label_list.txt", "classes.txt")


class Discovery(NamedTuple):
    """The `context` of the file index. That of a file group is its year's directory.

    Attributes:
        classes: The source's own class list, if it has one.
        list_locations: For the row of each image without an XML file, where a list names it.
        unlabelled_images: The paths of the image files that no XML file or list is named after.
    """

    classes: Categories | None
    list_locations: dict[int, Location]
    unlabelled_images: list[str]


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the XML files and splits of all years."""
    index = AnnotationIndex(source, options.split)
    image_files, mask_files = _list_image_files(source)
    directories = _add_directories(index, image_files)
    class_list_names: Sequence[str] = _CLASS_LIST_NAMES
    if not source.is_file:
        _add_image_sets(index, directories, options.encoding)
        if not index.splits and _add_root_lists(index, directories, options.encoding):
            class_list_names = (*class_list_names, "labels.txt")  # PaddleX.
        elif len(directories) > 1 or not index.splits:
            _add_directory_splits(index, directories)
    _add_year_alias(index, directories)
    unlabelled_images = _find_unlabelled_images(index, directories, image_files)
    if index.list_locations:
        keys = [
            (item.label, name) for item, name in zip(index.directories, index.names, strict=True)
        ]
        index.reorder_images(np.array(sorted(range(len(keys)), key=keys.__getitem__)))
    if mask_files:
        index.problems += catalogue.MASK_FILE_NOT_READ.report_rows(
            None, np.arange(len(mask_files)), lambda row: Location(source.get_path(mask_files[row]))
        )
    roots = dict.fromkeys([*(directory.group.context for directory in directories), source.root])
    paths = (find_child_path(root, name) for name in class_list_names for root in roots)
    classes = None
    if path := next(filter(None, paths), None):
        index.auxiliary_files.append(path)
        classes = None if options.names else read_voc_classes(path, options.encoding)
    # The classes and the pixel convention depend on the files of all splits.
    return index.to_file_index(
        needs_other_splits=True, context=Discovery(classes, index.list_locations, unlabelled_images)
    )


def _list_image_files(source: Source) -> tuple[list[str], list[str]]:
    """Return the relative paths of the source's images, and those of its segmentation masks."""
    image_files: list[str] = []
    mask_files: list[str] = []
    for directory, files in groupby(source.list_files(*IMAGE_SUFFIXES), _get_directory):
        is_mask_directory = _MASK_DIRECTORY.search(directory)
        for file in files:
            is_mask = is_mask_directory and file[-4:].lower() == ".png"
            (mask_files if is_mask else image_files).append(file)
    return image_files, mask_files


def _add_directories(index: AnnotationIndex, image_files: list[str]) -> list[AnnotationDirectory]:
    """Add the XML files. Each `Annotations` directory is a year, with lists and images beside."""
    source = index.source
    files_by_directory: dict[str, list[str]] = {}
    for name, run in groupby(source.list_files(".xml"), _get_directory):
        files_by_directory.setdefault(name, []).extend(run)
    image_directories = set(map(_get_directory, image_files))
    files_by_prefix: dict[str, list[str]] = {}
    for name, prefix in _find_prefixes(list(files_by_directory), image_directories).items():
        files_by_prefix.setdefault(prefix, []).extend(files_by_directory[name])
    if not any(files_by_prefix):
        directory = _make_plain_directory(source, has_images=bool(image_files))
        index.add_files(directory, sorted(files_by_prefix.get("", [])))
        return [directory]
    index.skip_files(files_by_prefix.pop("", []), "Annotations")
    directories = []
    for prefix, files in files_by_prefix.items():
        parent = _get_directory(prefix[:-1])
        root, label = source.root / parent, parent.rstrip("/")
        paths = _find_standard_directories(root)
        if prefix in image_directories or not paths:
            paths += _list_subdirectories(source, parent, image_directories)
        group = FileGroup(tuple(dict.fromkeys(paths)), label or None, context=root)
        directories.append(AnnotationDirectory(label, prefix, group))
        index.add_files(directories[-1], sorted(files))
    return directories


def _find_prefixes(xml_directories: list[str], image_directories: set[str]) -> dict[str, str]:
    """Return the part of each directory that is not part of its images' names, or ""."""
    for pattern, combine in ((_ANNOTATIONS, any), (_OTHER_XML_DIRECTORY, all)):
        matches = {directory: pattern.match(directory) for directory in xml_directories}
        if combine(matches.values()):
            prefixes = {name: match[0] if match else "" for name, match in matches.items()}
            # Two such directories with one parent, as `xml_train` and `xml_val`, are no years.
            parents = {_get_directory(prefix[:-1]) for prefix in prefixes.values()}
            if pattern is _ANNOTATIONS or len(parents) == len(set(prefixes.values())):
                return prefixes
    match xml_directories:
        case [only] if only not in image_directories and not group_files_by_directory_split([only]):
            return {only: only}
    return dict.fromkeys(xml_directories, "")


def _make_plain_directory(source: Source, has_images: bool) -> AnnotationDirectory:
    """The source is one file, is an `Annotations` directory, or has none."""
    is_annotations = Path(os.path.abspath(source.root)).name.lower() == "annotations"
    parent = Path(os.path.normpath(source.root / ".."))
    paths = [source.root] if source.is_file or has_images else []
    if is_annotations or not paths:
        paths = _find_standard_directories(parent) + paths
    elif not source.is_file:
        paths = _find_standard_directories(source.root) + paths
    group = FileGroup(tuple(paths), context=parent if is_annotations else source.root)
    return AnnotationDirectory("", "", group)


def _find_standard_directories(root: Path) -> list[Path]:
    paths = (find_child_path(root, name) for name in ("JPEGImages", "images"))
    return [path for path in paths if path and path.is_dir()]


def _list_subdirectories(source: Source, parent: str, image_directories: set[str]) -> list[Path]:
    """Return the children of `parent` that have images, and then `parent` if it has any itself."""
    tails = (name[len(parent) :] for name in image_directories if name.startswith(parent))
    children = {tail.partition("/")[0] for tail in tails}
    return [source.root / parent / name for name in sorted(children, reverse=True)]


def _add_image_sets(
    index: AnnotationIndex, directories: list[AnnotationDirectory], encoding: str
) -> None:
    unlabelled_lists = []
    for directory in directories:
        prefix = f"{directory.label}/" if len(directories) > 1 and directory.label else ""
        for name, image_list in _read_image_sets(index, directory, encoding):
            if index.has_labels(image_list, [directory]):
                index.add_split(prefix + name, index.find_rows(image_list, [directory]), image_list)
            else:
                unlabelled_lists.append((prefix + name, image_list, directory))
    for name, image_list, directory in unlabelled_lists:
        if index.is_unlabelled_split_requested(name, image_list):
            index.add_split(name, index.find_rows(image_list, [directory]), image_list)


def _read_image_sets(
    index: AnnotationIndex, directory: AnnotationDirectory, encoding: str
) -> Iterator[tuple[str, ImageList]]:
    """Yield the lists of one year, by split name.

    A per-class list such as `cat_train.txt` marks each image with 1, 0 or -1, which follows from
    the XML. It gives a split only if there are no other lists, as in VoTT's export.
    """
    image_sets = find_child_path(directory.group.context, "ImageSets")
    if image_sets is None:
        return
    paths = list_text_files(find_child_path(image_sets, "Main")) or list_text_files(image_sets)
    index.auxiliary_files += paths
    marked_paths = [path for path in paths if _has_marks(path, directory)]
    if split_paths := [path for path in paths if path not in marked_paths]:
        index.auxiliary_files += _find_copies(split_paths, image_sets)
        yield from ((path.stem, ImageList(path, encoding)) for path in split_paths)
        return
    list_by_split: dict[str, ImageList] = {}
    for path in marked_paths:
        name = path.stem.rpartition("_")[2]
        # VoTT names a list for its class alone if there are no splits, and `train` may be a class.
        is_split = "_" in path.stem or all(is_split_directory(item.stem) for item in marked_paths)
        if is_split and get_split_role(name):
            image_list = ImageList(path, encoding, is_numbered=True)
            list_by_split.setdefault(name, image_list).add_missing_names(image_list)
    yield from list_by_split.items()


def _has_marks(path: Path, directory: AnnotationDirectory) -> bool:
    line = Source(path).read_head_text(size=4096).partition("\n")[0].strip()
    return bool(_MARKED_LINE.fullmatch(line)) and line not in directory.rows


def _find_copies(paths: list[Path], image_sets: Path) -> Iterator[Path]:
    """Yield the lists of other tasks that name the images of a list in `paths`, as CVAT's do."""
    for task in ("Action", "Layout", "Segmentation"):
        for path in paths:
            copy = find_child_path(image_sets, task, path.name)
            if copy and copy.is_file() and _read_first_tokens(copy) == _read_first_tokens(path):
                yield copy


def _read_first_tokens(path: Path) -> set[bytes]:
    return {tokens[0] for tokens in map(bytes.split, path.read_bytes().splitlines()) if tokens}


def _add_root_lists(
    index: AnnotationIndex, directories: list[AnnotationDirectory], encoding: str
) -> bool:
    """Add lists such as `train.txt` beside the directories, and return whether there are any."""
    source = index.source
    image_lists = [
        ImageList(source.root / file, encoding)
        for file in source.list_files(".txt")
        if "/" not in file and get_split_role(file[:-4])
    ]
    labelled_lists = [item for item in image_lists if index.has_labels(item, directories)]
    if not labelled_lists:
        return False
    for image_list in sorted(image_lists, key=lambda item: item not in labelled_lists):
        name = image_list.path.stem
        index.auxiliary_files.append(image_list.path)
        if image_list in labelled_lists or index.is_unlabelled_split_requested(name, image_list):
            index.add_split(name, index.find_rows(image_list, directories), image_list)
    return True


def _add_directory_splits(index: AnnotationIndex, directories: list[AnnotationDirectory]) -> None:
    """One of several years is a split if no list names its images. So is a directory `train`."""
    is_listed = np.zeros(len(index.names), bool)
    for rows in index.splits.values():
        is_listed[rows] = True
    for directory in directories:
        rows = directory.list_rows()
        if len(directories) > 1 and not is_listed[rows].any():
            index.splits[directory.label or "."] = rows
        elif len(directories) == 1 and "/" in directory.label + "".join(directory.rows):
            paths = [directory.prefix + name for name in directory.rows]
            index.splits |= group_files_by_directory_split(paths)
        elif len(directories) == 1 and is_split_directory(directory.label):
            index.splits[directory.label] = rows


def _add_year_alias(index: AnnotationIndex, directories: list[AnnotationDirectory]) -> None:
    """Let a requested `VOC2007` select that whole year, and `VOC2007/test` an only year's list."""
    request = index.requested_split
    if request is None or match_splits(request, index.splits):
        return
    year, _, split_name = request.partition("/")
    for directory in directories:
        if year != Path(os.path.abspath(directory.group.context)).name:
            continue
        if not split_name:
            index.splits[year] = directory.list_rows()
        elif len(directories) == 1 and len(names := match_splits(split_name, index.splits)) == 1:
            index.splits[request] = index.splits.pop(names[0])


def _find_unlabelled_images(
    index: AnnotationIndex, directories: list[AnnotationDirectory], image_files: list[str]
) -> list[str]:
    """Return the paths of the source's image files whose name no image of the index has."""
    source = index.source
    if index.requested_split is not None:  # A list has no such image, but a directory may.
        splits = group_files_by_directory_split(image_files)
        rows = [row for name in match_splits(index.requested_split, splits) for row in splits[name]]
        image_files = [image_files[row] for row in rows]
    if not image_files:
        return []
    stems = {file[: file.rfind(".")] for file in image_files}
    labelled_stems, unmatched_names, all_prefixes = set[str](), set[str](), set[str]()
    for directory in directories:
        paths = (os.path.relpath(path, source.root) for path in directory.group.image_directories)
        prefixes = [f"{Path(path).as_posix()}/".removeprefix("./") for path in paths]
        names = set(directory.rows)
        for prefix in prefixes:
            matched_names = [name for name in directory.rows if prefix + name in stems]
            labelled_stems.update([prefix + name for name in matched_names])
            names.difference_update(matched_names)
        unmatched_names.update(fold_stem(name) for name in names)
        all_prefixes.update(prefixes)
    image_prefixes = tuple(all_prefixes)
    return [
        source.get_path(file)
        for file in image_files
        if file[: file.rfind(".")] not in labelled_stems
        and file.startswith(image_prefixes)
        and fold_stem(file) not in unmatched_names
    ]


def fold_stem(path: str) -> str:
    """Return a base name without its image extension, folded as the image lookup does."""
    return unicodedata.normalize("NFC", strip_image_extension(get_base_name(path))).casefold()


def _get_directory(path: str) -> str:
    return path[: path.rfind("/") + 1]
