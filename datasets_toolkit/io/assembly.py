"""Runs a format's reader, and applies the rules that every format shares."""

from dataclasses import replace
from functools import partial

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Ints, Rows
from datasets_toolkit.io.class_resolution import resolve_classes, select_class_list
from datasets_toolkit.io.file_index import FileIndex, LabelFiles
from datasets_toolkit.io.image_resolution import (
    attach_image_files,
    fill_missing_sizes,
    finalize_image_names,
)
from datasets_toolkit.io.interface import ParseFiles, Reader, ReadOptions
from datasets_toolkit.io.plausibility import (
    reject_normalised_boxes,
    reject_predictions_among_labels,
)
from datasets_toolkit.io.record_batch import (
    RecordBatch,
    concatenate_batches,
    copy_category_ids,
    join_images_by_name,
    merge_categories,
    share_categories,
)
from datasets_toolkit.io.source import Source
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import Dataset, DtkError, Location
from datasets_toolkit.schema.columns import compute_offsets, gather_segments
from datasets_toolkit.schema.splits import match_splits, resolve_split
lazy from datasets_toolkit.io.unread_files import report_unread_files
lazy from datasets_toolkit.schema.catalogue import reading as catalogue


def assemble_dataset(reader: Reader, source: Source, options: ReadOptions) -> Dataset:
    """Read a source.

    The classes, and each decision of `finalize_batch`, are those of the whole source whichever
    split is requested. Problems in the files of other splits are not reported.

    Args:
        reader: The reader of the source's format.
        source: The file or directory.
        options: The validated options.

    Returns:
        The valid records. Their `problems` have an error for each record that was omitted, and a
        warning for each file that could hold labels and was not read.

    Raises:
        DataError: If nothing can be read.
        UsageError: If an option does not fit the source, or is required.
    """
    index = reader.discover_files(source, options)
    if not len(index.files):
        raise catalogue.NO_LABEL_FILES.make_error(Location(str(source)))
    class_list = select_class_list(reader, source, index, options)
    is_selected = _select_files(index, source, options.split)
    needs_other_splits = index.needs_other_splits or not (class_list and class_list.is_complete)
    batch, unselected = _parse_files(reader, index, is_selected, needs_other_splits, options)
    batch = attach_image_files(batch, source, index, options)
    if reader.finalize_batch is not None:
        batch = reader.finalize_batch(replace(batch, unselected=unselected), index, options)
        if unselected is not None:
            unselected = _finalize_unselected(reader, unselected, index, options)
    if not reader.is_verbatim:
        reject_predictions_among_labels(batch)
        reject_normalised_boxes(batch)
    batch = resolve_classes(batch, unselected, class_list, source)
    if options.split is not None:
        split_names = dict.fromkeys([*batch.splits, *index.splits])
        batch = _take_split(batch, resolve_split(options.split, split_names, str(source)))
    batch = finalize_image_names(fill_missing_sizes(batch), index)
    unread_files = [] if source.is_file else report_unread_files(source, index, options)
    return replace(batch, problems=(*index.problems, *batch.problems, *unread_files)).to_dataset()


def _select_files(index: FileIndex, source: Source, requested_split: str | None) -> Bools:
    """Return the (N,) mask of the files that can have images of the requested split."""
    is_selected = np.full(len(index.files), requested_split is None or index.has_inner_splits)
    if requested_split is None:
        return is_selected
    if index.has_inner_splits:
        for rows in index.splits.values():
            is_selected[rows] = False
        split_names = match_splits(requested_split, index.splits)
    else:
        split_names = [resolve_split(requested_split, index.splits, str(source))]
    for name in split_names:
        is_selected[index.splits[name]] = True
    if not is_selected.any():
        split_name = resolve_split(requested_split, index.splits, str(source))
        raise catalogue.EMPTY_SPLIT.make_error(Location(str(source)), split=split_name)
    return is_selected


def _parse_files(
    reader: Reader,
    index: FileIndex,
    is_selected: Bools,
    needs_other_splits: bool,
    options: ReadOptions,
) -> tuple[RecordBatch, RecordBatch | None]:
    """Return the batch of the selected files, and that of the others if it is needed."""
    shards = _parse_shards(reader, index.files, np.flatnonzero(is_selected), options)
    if needs_other_splits and not is_selected.all():
        other_options = replace(options, requested_fields=frozenset(), is_unselected=True)
        shards += _parse_shards(reader, index.files, np.flatnonzero(~is_selected), other_options)
    # Categories are merged in file order, so that their order does not depend on the selection.
    shards.sort(key=lambda shard: shard[0])
    batches, problems = share_categories([batch for _, batch in shards])
    selected_tables = [batch.categories for row, batch in shards if is_selected[row]]
    batches_by_selection: dict[bool, list[RecordBatch]] = {True: [], False: []}
    for (first_row, _), batch in zip(shards, batches, strict=True):
        batches_by_selection[bool(is_selected[first_row])].append(batch)
    del shards, batches
    batch = _with_file_splits(concatenate_batches(batches_by_selection.pop(True)), index)
    if index.joins_images_by_name:
        batch = join_images_by_name(batch)
    other_batches = batches_by_selection[False]
    if problems and other_batches:
        # Ids that conflict only between splits still identify the classes of the requested one.
        selected_categories, _, problems = merge_categories(selected_tables)
        batch = replace(batch, categories=copy_category_ids(selected_categories, batch.categories))
    unselected = concatenate_batches(other_batches) if other_batches else None
    return batch.with_problems(problems), unselected


def _parse_shards(
    reader: Reader, files: LabelFiles, rows: Ints, options: ReadOptions
) -> list[tuple[int, RecordBatch]]:
    """Parse the files at ascending `rows`, and return each shard's first row with its batch."""
    shard_size = reader.files_per_shard or len(rows)
    row_shards = np.split(rows.astype(np.int32), range(shard_size, len(rows), shard_size))
    is_sharded = reader.files_per_shard is not None
    shard_options = replace(options, executor=None) if is_sharded else options
    batches = map_ordered(
        partial(_parse_shard, reader.parse_files, shard_options),
        [(shard, files.take(shard)) for shard in row_shards],
        label="Reading label files" if len(row_shards) > 1 else "",
        holds_gil=reader.holds_gil,
        executor=options.executor if is_sharded else None,
    )
    return [
        (int(shard[0]), batch)
        for shard, batch in zip(row_shards, batches, strict=True)
        if batch is not None
    ]


def _parse_shard(
    parse_files: ParseFiles, options: ReadOptions, shard: tuple[Rows, LabelFiles]
) -> RecordBatch | None:
    """Parse one shard, and convert `file_row` to rows of the whole index."""
    rows, files = shard
    try:
        batch = parse_files(files, options)
    except DtkError:
        if options.is_unselected:
            return None
        raise
    images = batch.images
    if images.file_row is not None:
        rows = rows[images.file_row]
    elif len(files) == 1:
        rows = rows.repeat(len(images))
    return replace(batch, images=images.with_columns(file_row=rows))


def _with_file_splits(batch: RecordBatch, index: FileIndex) -> RecordBatch:
    """Add the images of each file to the splits that the index lists the file in."""
    file_rows = batch.images.file_row
    assert file_rows is not None
    image_order = np.argsort(file_rows, stable=True).astype(np.int32)
    image_counts = np.bincount(file_rows, minlength=len(index.files))
    starts = compute_offsets(image_counts)
    splits = {
        name: gather_segments(image_order, starts[rows], image_counts[rows]).items
        for name, rows in index.splits.items()
    }
    for name, rows in batch.splits.items():
        splits[name] = np.union1d(splits[name], rows) if name in splits else rows
    non_empty_splits = {
        name: rows for name, rows in splits.items() if len(rows) or name in batch.splits
    }
    return replace(batch, splits=non_empty_splits)


def _finalize_unselected(
    reader: Reader, batch: RecordBatch, index: FileIndex, options: ReadOptions
) -> RecordBatch | None:
    assert reader.finalize_batch is not None
    other_options = replace(options, requested_fields=frozenset(), is_unselected=True)
    try:
        return reader.finalize_batch(batch, index, other_options)
    except DtkError:
        return None


def _take_split(batch: RecordBatch, name: str) -> RecordBatch:
    rows = batch.splits.get(name, np.zeros(0, np.int32))
    batch, distinct_rows = replace(batch, splits={name: rows}), np.unique(rows)
    return batch if len(distinct_rows) == len(batch.images) else batch.take_images(distinct_rows)
