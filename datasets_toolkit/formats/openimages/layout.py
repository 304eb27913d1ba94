"""Detects Open Images, and determines each file's content and split from its header and name."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from datasets_toolkit.io.csv_files import CsvHeader, find_header, read_header_lines
from datasets_toolkit.io.file_index import FileGroup, FileIndex, LabelFiles, group_rows_by_split
from datasets_toolkit.io.inputs import record_input
from datasets_toolkit.io.interface import Confidence, ReadOptions
from datasets_toolkit.io.source import Source, find_child_path
from datasets_toolkit.schema import DataError, Location, Problem, make_object_column
from datasets_toolkit.schema.names import get_base_name
from datasets_toolkit.schema.splits import find_split_words, get_split_role, match_splits
lazy from datasets_toolkit.schema.catalogue import openimages as catalogue
lazy from datasets_toolkit.schema.catalogue import reading as reading_catalogue

EXTRA_KEY = "openimages"
CORNER_COLUMNS = ("XMin", "YMin", "XMax", "YMax")
FLAG_BY_COLUMN = {"IsOccluded": "occluded", "IsTruncated": "truncated", "IsGroupOf": "group_of"}
DEFAULT_CELLS = {"Source": "", "Confidence": "1", "IsDepiction": "-1", "IsInside": "-1"}
"""The cells that carry no information, and are not kept in `extra`."""
FRACTION_DECIMALS = 15
"""Enough for any pixel, and few enough to remove the rounding error of a sum or a product."""

type FileType = Literal[
    "images", "boxes", "predictions", "labels", "masks", "other", "expanded", "headerless", "empty"
]
"""An "expanded" file is one from the official hierarchy expansion, beside its original."""

_KNOWN_COLUMNS = (
    *("LabelName", "ClassName", "Score", "Subset", "FileName", "PredictionString", "MaskPath"),
    *(*CORNER_COLUMNS, *FLAG_BY_COLUMN, *DEFAULT_CELLS),
)
_MAX_FILES_TO_DETECT = 100
_STANDARD_NAME = re.compile(r".*(?:bbox|imagelabels|images|segmentation).*\.csv", re.IGNORECASE)
_ANNOTATION_NAME = re.compile(
    r"(?:oidv\d-|challenge-\d+-)?(?:(.+)-)?annotations-(?:bbox|human-imagelabels)", re.IGNORECASE
)
_IMAGE_LIST_NAME = re.compile(r"(.+)-images\.csv")
_OFFICIAL_IMAGE_LIST_NAME = re.compile(r"(?:oidv\d-)?(?:train|validation|test)-images")
_EXPANDED_SUFFIX = re.compile(r"[_-]expanded.*(?=\.csv$)", re.IGNORECASE)
_DESCRIPTIONS_NAME = re.compile(r"(?:.*class.*description.*|classes)\.csv", re.IGNORECASE)
_HIERARCHY_NAME = re.compile(r".*hierarchy.*\.json", re.IGNORECASE)
_SIZES_NAME = re.compile(r"images\.meta", re.IGNORECASE)


class CsvFile(NamedTuple):
    """A file of boxes, labels or images.

    Attributes:
        path: From `Source.get_path`.
        header: Its header, which has no names for the types "headerless" and "empty".
        type: What it contains.
        split: The split of all its images, or "".
        split_aliases: The source's name for each value of `Subset` that is a synonym of it.
    """

    path: str
    header: CsvHeader
    type: FileType
    split: str
    split_aliases: Mapping[str, str] = {}


class MetadataFiles(NamedTuple):
    """The paths of the files that apply to all splits.

    Attributes:
        descriptions: The class descriptions. The first one declares the classes.
        hierarchies: The class hierarchies, of which only the first is read.
        sizes: The `images.meta` files.
    """

    descriptions: list[str]
    hierarchies: list[str]
    sizes: list[str]


def detect_truth(source: Source) -> Confidence:
    """Detect ground truth. Files of detections, and partial headers, are weak evidence."""
    confidence = Confidence.NONE
    for name, header in _find_headers(source):
        file_type, columns = _get_file_type(name, header), set(header.names)
        if _ANNOTATION_NAME.match(get_base_name(name)) and file_type in ("boxes", "labels"):
            is_top_level = name.lower().removeprefix("annotations/").count("/") == 0
            confidence = max(confidence, Confidence.LAYOUT if is_top_level else Confidence.CONTENT)
        elif file_type != "other":
            is_specific = not columns.isdisjoint(("LabelName", "Subset", "OriginalURL"))
            is_truth = is_specific and not _has_detections(name, header)
            confidence = max(confidence, Confidence.CONTENT if is_truth else Confidence.WEAK)
    return confidence


def detect_detections(source: Source) -> Confidence:
    """Detect detections. An ImageNet submission, which is one file, has `PredictionString` too."""
    confidence = Confidence.NONE
    for name, header in _find_headers(source):
        if _get_file_type(name, header) in ("boxes", "predictions"):
            is_specific = "LabelName" in header.names or not source.is_file
            confidence = max(confidence, Confidence.CONTENT if is_specific else Confidence.WEAK)
    return confidence


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the CSV files. A single file brings the image-level labels and images of its split."""
    files, metadata_files = list_csv_files(source, options), find_metadata_files(source)
    if source.is_file:
        files += _find_files_of_same_split(source, files[0], options)
    elif truth_files := [file for file in files if not _has_detections(file.path, file.header)]:
        files = truth_files if any(file.type == "boxes" for file in truth_files) else files
    files, redundant_paths = _resolve_expanded_files(files, source, metadata_files)
    aliases = _find_split_aliases(files)
    files = [
        file._replace(split=aliases.get(file.split, file.split), split_aliases=aliases)
        for file in sorted(files, key=lambda file: file.type != "images")
    ]
    groups = (FileGroup(_list_image_directories(file, source), context=file) for file in files)
    return FileIndex(
        files=LabelFiles(
            path=make_object_column(file.path for file in files), group=make_object_column(groups)
        ),
        splits=group_rows_by_split(file.split for file in files),
        has_inner_splits=any(_has_subsets(file.type, file.header) for file in files),
        needs_other_splits=any("ClassName" in file.header.names for file in files),
        auxiliary_files=[*redundant_paths, *(path for paths in metadata_files for path in paths)],
        prefixes_duplicate_names=False,
        context=metadata_files,
    )


def list_csv_files(source: Source, options: ReadOptions) -> list[CsvFile]:
    """Return the source's files that have an `ImageID` column or the name of an annotation file.

    Raises:
        DataError: If the source is one file, and has no such column.
    """
    if source.is_file:
        file = _inspect_file(source, source.path.name, options)
        if file.type in ("headerless", "empty"):
            raise DataError(report_unread_file(file))
        return [file]
    names = [
        name
        for name in source.list_files(".csv")
        if not _DESCRIPTIONS_NAME.fullmatch(get_base_name(name))
        and os.path.isfile(source.get_path(name))
    ]
    files = (_inspect_file(source, name, options) for name in names)
    return [
        file
        for file in files
        if file.header.names or _ANNOTATION_NAME.match(get_base_name(file.path))
    ]


def find_metadata_files(source: Source) -> MetadataFiles:
    """Find the files below a directory, or beside a single file."""
    names = (
        _list_siblings(source) if source.is_file else source.list_files(".csv", ".json", ".meta")
    )
    files = MetadataFiles(
        *(
            [
                source.get_path(name)
                for name in names
                if pattern.fullmatch(get_base_name(name)) and os.path.isfile(source.get_path(name))
            ]
            for pattern in (_DESCRIPTIONS_NAME, _HIERARCHY_NAME, _SIZES_NAME)
        )
    )
    # The classes that have boxes are a small subset of the full list.
    files.descriptions.sort(key=lambda path: "boxable" not in get_base_name(path).lower())
    return files


def report_unread_file(file: CsvFile) -> list[Problem]:
    """Return the reason why a file is not parsed, or no problem if it is."""
    if file.type in ("images", "boxes", "predictions", "labels"):
        return []
    templates = {
        "masks": catalogue.MASKS_NOT_READ,
        "other": catalogue.FILE_NOT_READ,
        "expanded": catalogue.EXPANDED_FILE_NOT_READ,
        "headerless": catalogue.MISSING_HEADER,
        "empty": reading_catalogue.EMPTY_FILE,
    }
    return [templates[file.type].report(Location(file.path))]


def is_expanded_file(path: str) -> bool:
    """Return whether a file has the name that the official hierarchy expansion's output has."""
    return _EXPANDED_SUFFIX.search(get_base_name(path)) is not None


def _find_headers(source: Source) -> Iterator[tuple[str, CsvHeader]]:
    names = [source.path.name] if source.is_file else source.list_files(".csv")
    for name in names[:_MAX_FILES_TO_DETECT]:
        if os.path.isfile(source.get_path(name)) and (
            header := find_header(source.read_head_lines(name), ["ImageID"], _KNOWN_COLUMNS)
        ):
            yield name, header


def _inspect_file(source: Source, name: str, options: ReadOptions) -> CsvFile:
    path, split = source.get_path(name), _find_split(name)
    lines = read_header_lines(path, options.encoding)
    if (header := find_header(lines, ["ImageID"], _KNOWN_COLUMNS)) is None:
        is_empty = not "".join(lines).strip()
        return CsvFile(path, CsvHeader([], ",", 0), "empty" if is_empty else "headerless", split)
    file_type = _get_file_type(name, header)
    # Subset may contradict the name of any list but an official one, which is too large to read
    # for another split.
    if _has_subsets(file_type, header) and not _OFFICIAL_IMAGE_LIST_NAME.match(get_base_name(name)):
        split = ""
    return CsvFile(path, header, file_type, split)


def _get_file_type(name: str, header: CsvHeader) -> FileType:
    columns = set(header.names)
    if "MaskPath" in columns:
        return "masks"
    if "PredictionString" in columns:
        return "predictions"
    if not columns.isdisjoint(CORNER_COLUMNS):
        return "boxes"
    # Point labels have X, and nobody has verified the machine-generated labels.
    if {"LabelName", "Confidence"} <= columns and "X" not in columns:
        return "other" if "annotations-machine" in get_base_name(name).lower() else "labels"
    return "other" if columns.isdisjoint(("Subset", "OriginalURL", "FileName")) else "images"


def _has_subsets(file_type: FileType, header: CsvHeader) -> bool:
    return file_type == "images" and "Subset" in header.names


def _has_detections(path: str, header: CsvHeader) -> bool:
    has_scores = "Score" in header.names or "PredictionString" in header.names
    return has_scores and not _ANNOTATION_NAME.match(get_base_name(path))


def _find_split(relative_path: str) -> str:
    name = get_base_name(relative_path)
    regex_match = _ANNOTATION_NAME.match(name) or _IMAGE_LIST_NAME.fullmatch(name)
    if regex_match and regex_match[1]:
        return regex_match[1]
    words, role = find_split_words(relative_path), get_split_role(relative_path)
    words = [word for word in words if get_split_role(word) == role] or words
    return words[-1] if words else ""


def _find_synonyms(split: str, names: Collection[str]) -> list[str]:
    """Return `split` if it is in `names`, or else their other keywords for the same role."""
    return [name for name in match_splits(split, names) if match_splits(name, [split])]


def _find_split_aliases(files: list[CsvFile]) -> dict[str, str]:
    """V7 has `val` in the name of the image-level labels, and `validation` in that of the boxes."""
    box_splits = {file.split for file in files if file.type == "boxes" and file.split}
    return {
        split: synonyms[0]
        for split in {"validation", *(file.split for file in files if file.split)}
        if len(synonyms := _find_synonyms(split, box_splits)) == 1
    }


def _list_siblings(source: Source) -> list[str]:
    return sorted(name for name in os.listdir(source.root) if not name.startswith("."))


def _find_files_of_same_split(
    source: Source, box_file: CsvFile, options: ReadOptions
) -> Iterator[CsvFile]:
    box_name = source.path.name.lower()
    for name in _list_siblings(source):
        if not _STANDARD_NAME.fullmatch(name) or not os.path.isfile(source.get_path(name)):
            continue
        record_input(source.get_path(name))  # It belongs to the dataset even if it is not read.
        if box_name == "annotations-bbox.csv":
            is_same_split = name.lower() in ("annotations-human-imagelabels.csv", "images.csv")
        else:
            split = _find_split(name)
            is_same_split = bool(split and _find_synonyms(split, [box_file.split]))
        if is_same_split and "bbox" in box_name:
            file = _inspect_file(source, name, options)
            if file.type in ("labels", "images", "masks") and file.type != box_file.type:
                yield file


def _resolve_expanded_files(
    files: list[CsvFile], source: Source, metadata_files: MetadataFiles
) -> tuple[list[CsvFile], list[str]]:
    """Choose the original or the expanded version of each file that has both.

    Returns:
        The files to parse, and the paths of those whose content follows from them.
    """
    path_by_name = {get_base_name(file.path): file.path for file in files}
    original_paths = {
        file.path: original_path
        for file in files
        if is_expanded_file(file.path)
        and (original_path := path_by_name.get(_EXPANDED_SUFFIX.sub("", get_base_name(file.path))))
    }
    if not (source.is_file or metadata_files.hierarchies):
        return [
            file._replace(type="expanded") if file.path in original_paths else file
            for file in files
        ], []
    reads_expanded = source.is_file and is_expanded_file(source.path.name)
    redundant_paths = list(original_paths.values() if reads_expanded else original_paths)
    return [file for file in files if file.path not in redundant_paths], redundant_paths


def _list_image_directories(file: CsvFile, source: Source) -> tuple[Path, ...]:
    directory = Path(file.path).parent
    roots = [directory, source.root]
    if directory.absolute().name.lower() == "annotations":
        roots.insert(1, directory.parent if directory.name else Path(".."))
    image_directories = [find_child_path(root, "images") or root / "images" for root in roots]
    return tuple(dict.fromkeys([*image_directories, directory, source.root]))
