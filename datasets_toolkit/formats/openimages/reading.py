"""Joins the files of an Open Images dataset by `ImageID`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from datasets_toolkit.formats.openimages.classes import finalize_classes, make_detection_keys
from datasets_toolkit.formats.openimages.layout import (
    CsvFile,
    find_metadata_files,
    is_expanded_file,
    list_csv_files,
)
from datasets_toolkit.formats.openimages.records import parse_file
from datasets_toolkit.geometry.arrays import Bools, Floats, Rows
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.file_index import FileIndex, LabelFiles
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import (
    RecordBatch,
    concatenate_batches,
    join_images,
    share_categories,
)
from datasets_toolkit.io.source import Source
from datasets_toolkit.io.text_files import read_numbered_lines
from datasets_toolkit.schema import Keys, Location, RawDetections, make_object_column
from datasets_toolkit.schema.names import strip_image_extension
from datasets_toolkit.schema.scaling import with_image_sizes
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import openimages as catalogue

_DEFAULT_EXTENSION = ".jpg"


def parse_files(label_files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Parse the files, lists of images first, and merge the images that have one `ImageID`."""
    files: list[CsvFile] = [group.context for group in label_files.group]
    batch, first_rows = _concatenate_files(files, options, is_detections=False)
    batch = join_images(_drop_repeated_rows(batch, first_rows, files), first_rows)
    images = batch.images
    assert images.id is not None
    # An image without a declared file name is looked up by its name, in any extension.
    file_names, names = images.file_name.copy(), np.full(len(images), None)
    for row in np.flatnonzero(file_names == "").tolist():
        file_names[row] = image_id = images.id[row]
        if strip_image_extension(image_id) == image_id:
            file_names[row], names[row] = image_id + _DEFAULT_EXTENSION, image_id
    return replace(batch, images=images.with_columns(file_name=file_names, name=names))


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Name the images by their ids, and apply the sizes, class descriptions and hierarchy."""
    if options.is_unselected:
        return batch
    images = batch.images
    assert images.id is not None
    image_ids = images.id.tolist()
    names = make_object_column(
        strip_image_extension(image_id) if image_id == file_name else image_id
        for image_id, file_name in zip(image_ids, images.file_name.tolist(), strict=True)
    )
    splits = dict(sorted(batch.splits.items(), key=lambda item: item[1].min()))
    batch = replace(batch, images=images.with_columns(name=names, id=None), splits=splits)
    if sizes := _read_sizes(index.context.sizes, options.encoding):
        size = np.array([sizes.get(image_id, (0, 0)) for image_id in image_ids], np.int64)
        height, width = size.reshape(-1, 2).T
        batch = with_image_sizes(batch, width, height)
    box_paths = [group.context.path for group in index.files.group if group.context.type == "boxes"]
    is_expanded = bool(box_paths) and all(map(is_expanded_file, box_paths))
    return finalize_classes(batch, index.context, options, is_expanded=is_expanded)


def read_detections(source: Source, options: ReadOptions) -> RawDetections:
    """Read boxes or prediction strings. The ground truth supplies the image sizes."""
    files = [
        file for file in list_csv_files(source, options) if file.type in ("boxes", "predictions")
    ]
    if not files:
        raise format_catalogue.NO_INPUT_FILES.make_error(
            Location(str(source)), file_type="Open Images bounding box CSV"
        )
    batch = join_images(*_concatenate_files(files, options, is_detections=True))
    assert batch.images.id is not None
    class_keys = batch.categories.name.tolist()
    return RawDetections(
        objects=batch.objects,
        images=Keys(batch.images.id.tolist()),
        categories=make_detection_keys(class_keys, find_metadata_files(source), options),
        normalised=True,
        problems=batch.problems,
    )


def _concatenate_files(
    files: Sequence[CsvFile], options: ReadOptions, *, is_detections: bool
) -> tuple[RecordBatch, Rows]:
    """Return all files' records, and the (N,) first row that has each image record's id."""
    batches = []
    for file_row, file in enumerate(files):
        batch = parse_file(file, options, is_detections=is_detections)
        rows = np.arange(len(batch.images), dtype=np.int32)
        splits = {**batch.splits, file.split: rows} if file.split and len(rows) else batch.splits
        images = batch.images.with_columns(file_row=np.full_like(rows, file_row))
        batches.append(replace(batch, images=images, splits=splits))
    batch = concatenate_batches(share_categories(batches)[0])
    assert batch.images.id is not None
    codes = encode_values(batch.images.id)[0]
    return batch, np.unique(codes, return_index=True)[1].astype(np.int32)[codes]


def _drop_repeated_rows(batch: RecordBatch, first_rows: Rows, files: list[CsvFile]) -> RecordBatch:
    """Drop each box or label that an earlier file has too, and report splits that disagree."""
    objects, labels, file_rows = batch.objects, batch.labels, batch.images.file_row
    assert file_rows is not None
    keys: list[Any]
    if labels is not None:
        rows = _find_rows_of_shared_images(labels.image, first_rows)
        keys = [first_rows[labels.image[rows]], labels.category[rows], labels.status[rows]]
        is_repeat = _group_equal_rows(np.column_stack(keys), file_rows[labels.image[rows]])[1]
        batch = replace(
            batch, labels=labels.take(np.delete(np.arange(len(labels)), rows[is_repeat]))
        )
    rows = _find_rows_of_shared_images(objects.image, first_rows)
    if not len(rows):
        return batch
    records = objects.image[rows]
    scores = [] if objects.score is None else [np.nan_to_num(objects.score[rows])]
    keys = [first_rows[records], objects.category[rows], objects.box[rows], *scores]
    codes, is_repeat = _group_equal_rows(np.column_stack(keys), file_rows[records])
    # A box that is missing from another split's file makes the image depend on the split read.
    split_codes = encode_values(make_object_column(file.split for file in files))[0]
    splits = split_codes[file_rows[records]]
    is_conflict = _count_distinct(codes, splits) < _count_distinct(first_rows[records], splits)
    named_batch = replace(batch, images=batch.images.with_columns(name=batch.images.id))
    problems = [
        *catalogue.REPEATED_BOX.report_rows(
            None, rows[is_repeat], lambda row: _locate_box(named_batch, row)
        ),
        *catalogue.SPLITS_DISAGREE.report_rows(
            None, rows[is_conflict], lambda row: _locate_box(named_batch, row)
        ),
    ]
    objects = objects.take(np.delete(np.arange(len(objects)), rows[is_repeat]))
    return replace(batch, objects=objects).with_problems(problems)


def _find_rows_of_shared_images(image_records: Rows, first_rows: Rows) -> Rows:
    """Return the rows of a table whose image has rows in several files, each with its record."""
    is_used = np.bincount(image_records, minlength=len(first_rows)) > 0
    is_shared = np.bincount(first_rows[is_used], minlength=len(first_rows))[first_rows] > 1
    return np.flatnonzero(is_shared[image_records]).astype(np.int32)


def _group_equal_rows(keys: Floats, file_rows: Rows) -> tuple[Rows, Bools]:
    """Return a code for each of the (N, K) `keys`, and the mask of those in an earlier file."""
    _, first_indices, codes = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return codes.astype(np.int32), file_rows > file_rows[first_indices][codes]


def _count_distinct(groups: Rows, values: Rows) -> Rows:
    """Return, for each of N rows, the number of distinct `values` in its group."""
    pairs = np.unique(groups.astype(np.int64) << 32 | values)
    return np.bincount(pairs >> 32).astype(np.int32)[groups]


def _locate_box(batch: RecordBatch, row: int) -> Location:
    location = batch.locate_object(row)
    return location._replace(detail=batch.images.get_display_name(batch.objects.image[row]))


def _read_sizes(paths: Sequence[str], encoding: str) -> dict[str, tuple[int, int]]:
    """Return the height and width of each image id in the `images.meta` files."""
    sizes = {}
    for path in paths:
        for line_number, line in read_numbered_lines(path, encoding):
            image_id, *numbers = line.rsplit(maxsplit=2)
            if len(numbers) == 2 and all(text.isdecimal() and len(text) < 10 for text in numbers):
                sizes[image_id] = int(numbers[0]), int(numbers[1])
            elif not line.startswith("#"):
                raise catalogue.MALFORMED_IMAGE_SIZE.make_error(Location(path, line_number))
    return sizes
