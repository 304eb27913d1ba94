"""Reads ImageNet DET: the ILSVRC tree or a part of it, or any directory of XML with wnids."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets_toolkit.formats.imagenet.classes import (
    MAP_NAME,
    find_in_devkit,
    make_benchmark_classes,
    read_classes,
)
from datasets_toolkit.formats.imagenet.layout import add_directories
from datasets_toolkit.formats.imagenet.lists import LabelList, read_lists
from datasets_toolkit.formats.xml import IMAGENET
from datasets_toolkit.formats.xml.discovery import AnnotationIndex
from datasets_toolkit.formats.xml.reading import finalize_annotations
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.io.class_lists import make_coded_categories
from datasets_toolkit.io.file_index import ClassList, FileIndex
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Categories, Labels, Location, make_object_column
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue


class _Discovery(NamedTuple):
    """The `context` of an index of N files: the (N,) image ids, and what else the lists give."""

    image_ids: Ints | None
    label_lists: list[LabelList]
    is_ilsvrc: bool


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the XML files, splits and classes. Images are ordered by directory, and then by id."""
    index = AnnotationIndex(source, options.split)
    layout = add_directories(index, "DET")
    map_path = find_in_devkit([layout.root, Path(os.path.normpath(layout.root / ".."))], MAP_NAME)
    index.auxiliary_files += filter(None, [map_path])
    class_list = None
    if path := options.names or map_path:
        class_list = ClassList(read_classes(path, options.encoding), is_complete=True)
    ids, label_lists = read_lists(index, layout, options.encoding)
    # The devkit breaks ties between scores by the images' ids.
    rank_by_directory = {directory: rank for rank, directory in enumerate(layout.directories)}
    ranks = np.array([rank_by_directory[directory] for directory in index.directories], np.int32)
    order = np.lexsort([ranks] if ids is None else [ids, ranks])
    index_map = index.reorder_images(order)
    label_lists = [item._replace(rows=index_map[item.rows]) for item in label_lists]
    context = _Discovery(None if ids is None else ids[order], label_lists, layout.is_ilsvrc)
    return index.to_file_index(class_list=class_list, context=context)


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Convert the corners, and add the ids, the image-level labels and the default classes."""
    if options.is_unselected:
        return batch
    discovery: _Discovery = index.context
    batch = finalize_annotations(batch, index, options, IMAGENET)
    if discovery.image_ids is not None:
        ids = discovery.image_ids[batch.images.file_row]
        batch = replace(batch, images=batch.images.with_columns(id=ids))
    class_list = index.class_list or infer_class_list(batch)
    if index.class_list is None and discovery.is_ilsvrc and len(batch.categories):
        benchmark_classes = make_benchmark_classes()
        if set(batch.categories.name) <= set(benchmark_classes.labels):
            class_list = ClassList(benchmark_classes)
            batch = batch.with_problems([catalogue.BENCHMARK_CLASSES_USED.report()])
    batch = replace(batch, class_list=class_list, protocol="imagenet")
    return _with_labels(batch, discovery.label_lists, class_list.categories, len(index.files))


def infer_class_list(batch: RecordBatch) -> ClassList:
    """Return the sorted names that a batch uses, each with a code if it is a wnid."""
    names = sorted(set(batch.categories.name))
    return ClassList(make_coded_categories(names, names), declares_order=False)


def _with_labels(
    batch: RecordBatch, label_lists: list[LabelList], classes: Categories, file_count: int
) -> RecordBatch:
    """Add the labels of the batch's images. Their classes are appended to its categories."""
    if not label_lists:
        return batch
    class_ids = [] if classes.id is None else classes.id.tolist()
    row_by_id = {class_id: row for row, class_id in enumerate(class_ids, len(batch.categories))}
    image_rows = np.full(file_count, -1, np.int32)
    image_rows[batch.images.file_row] = np.arange(len(batch.images))
    tables, unknown_lists = [], []
    for class_id, path, rows, status in label_lists:
        if not (is_selected := image_rows[rows] >= 0).any():
            continue
        if class_id not in row_by_id:
            unknown_lists.append(Location(str(path)))
            continue
        category = np.full(len(rows), row_by_id[class_id], np.int32)
        labels = Labels(image=image_rows[rows], category=category, status=status)
        tables.append(labels.take(is_selected))
    names = make_object_column([*batch.categories.name, *classes.labels])
    return replace(
        batch,
        categories=Categories(name=names),
        labels=Labels.concatenate(tables) if tables else None,
    ).with_problems(
        catalogue.UNKNOWN_LABEL_CLASS.report_locations(unknown_lists, file_name=MAP_NAME)
    )
