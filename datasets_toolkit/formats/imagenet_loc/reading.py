"""Reads the ground truth: CLS-LOC XML files, or Kaggle's `LOC_val_solution.csv`."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from datasets_toolkit.formats.imagenet.layout import add_directories
from datasets_toolkit.formats.imagenet.lists import add_directory_splits
from datasets_toolkit.formats.imagenet.reading import infer_class_list
from datasets_toolkit.formats.imagenet_loc.groups import read_groups, tokenize_head
from datasets_toolkit.formats.imagenet_loc.synsets import find_synset_files, read_synsets
from datasets_toolkit.formats.xml import IMAGENET
from datasets_toolkit.formats.xml.discovery import AnnotationIndex
from datasets_toolkit.formats.xml.parsing import parse_annotations
from datasets_toolkit.formats.xml.reading import finalize_annotations
from datasets_toolkit.io.class_lists import WNID
from datasets_toolkit.io.file_index import (
    ClassList,
    FileGroup,
    FileIndex,
    LabelFiles,
    group_rows_by_split,
)
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import (
    ImageRecords,
    RecordBatch,
    concatenate_batches,
    share_categories,
)
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Categories, Location, make_object_column
from datasets_toolkit.schema.names import strip_image_extension
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

_TASK = "CLS-LOC"
_SOLUTION_FILE = re.compile(r"LOC_(.+)_solution\.csv", re.IGNORECASE)
_SPLIT_LIST = re.compile(r"(?:.*/)?imagesets/cls-loc/[^/]+", re.IGNORECASE)
# Some of the official training files name this class in words.
_WNID_BY_NAME = {"Scottish_deerhound": "n02092002"}


def find_solutions(source: Source) -> list[str]:
    """Return the files with Kaggle's header and a wnid first. In a directory, the name counts."""
    files = []
    for file in source.list_files(".csv"):
        if source.is_file or _SOLUTION_FILE.fullmatch(file):
            has_header, rows = tokenize_head(source.read_head_lines(file))
            if has_header and rows and WNID.match(rows[0][0]):
                files.append(file)
    return files


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the XML files, since only they have the images' sizes, or else the solution files."""
    index, root = _discover_xml(source) if source.has_suffix([".xml"]) else _discover_csv(source)
    classes = read_synsets(root, options)
    # The solutions repeat the XML, and the split lists repeat the directories.
    redundant_files = find_solutions(source) + [
        file for file in source.list_files(".txt") if _SPLIT_LIST.fullmatch(file)
    ]
    return replace(
        index,
        class_list=None if classes is None else ClassList(classes, is_complete=True),
        auxiliary_files=[
            *index.auxiliary_files,
            *map(source.get_path, redundant_files),
            *find_synset_files(root),
        ],
    )


def read_names_option(source: Source, options: ReadOptions) -> Categories:
    """Read the list at `options.names`, with the ids of a devkit near the source."""
    root = _discover_xml(source)[1] if source.has_suffix([".xml"]) else source.root
    classes = read_synsets(root, options)
    assert classes is not None
    return classes


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Parse XML files or solution files. Only the former have names."""
    if files.name is not None:
        return parse_annotations(files, options, IMAGENET)
    batches = [_parse_solution(path, row, options) for row, path in enumerate(files.path)]
    return concatenate_batches(share_categories(batches)[0])


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Convert the corners of XML files, and identify every class by its wnid."""
    if index.files.name is not None and not options.is_unselected:
        batch = finalize_annotations(batch, index, options, IMAGENET)
    names = batch.categories.name
    wnids = make_object_column(_WNID_BY_NAME.get(name, name) for name in names)
    problems = catalogue.CLASS_NAME_READ_AS_WNID.report_rows(
        batch.objects, (names != wnids)[batch.objects.category], batch.locate_object
    )
    batch = replace(batch, categories=Categories(name=wnids), protocol="imagenet-loc")
    return replace(batch, class_list=infer_class_list(batch)).with_problems(problems)


def _discover_xml(source: Source) -> tuple[FileIndex, Path]:
    """Also return the root of the ILSVRC tree, near which the class lists are."""
    index = AnnotationIndex(source, None)
    layout = add_directories(index, _TASK)
    add_directory_splits(index, layout)
    return index.to_file_index(), layout.root


def _discover_csv(source: Source) -> tuple[FileIndex, Path]:
    names = [source.path.name] if source.is_file else find_solutions(source)
    if not names:
        raise catalogue.NO_LOCALISATION_FILES.make_error(Location(str(source)))
    split_names = [match and match[1] for match in map(_SOLUTION_FILE.fullmatch, names)]
    data_directories = [source.root / parent / "Data" / _TASK for parent in ("ILSVRC", "")]
    files = LabelFiles(
        path=make_object_column(map(source.get_path, names)),
        group=make_object_column(
            FileGroup(tuple(directory / (name or "") for directory in data_directories))
            for name in split_names
        ),
    )
    return FileIndex(files=files, splits=group_rows_by_split(split_names)), source.root


def _parse_solution(path: str, file_row: int, options: ReadOptions) -> RecordBatch:
    groups = read_groups(path, options)
    if groups.image_names is None:
        raise catalogue.MISSING_SOLUTION_HEADER.make_error(Location(path))
    file_names = make_object_column(
        name + IMAGENET.image_suffix * (strip_image_extension(name) == name)
        for name in make_object_column(groups.image_names)[groups.is_valid]
    )
    zeros = np.zeros(len(file_names), np.int64)
    images = ImageRecords(
        file_name=file_names,
        width=zeros,
        height=zeros,
        source_file=np.full(len(zeros), path, object),
        file_row=np.full(len(zeros), file_row, np.int32),
    )
    image_rows = np.cumsum(groups.is_valid, dtype=np.int32) - 1
    return RecordBatch(
        images=images,
        categories=Categories(name=make_object_column(groups.labels)),
        objects=groups.objects.with_columns(image=image_rows[groups.objects.image]),
        problems=tuple(groups.problems),
    )
