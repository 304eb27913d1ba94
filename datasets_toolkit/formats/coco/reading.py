"""Reads COCO files into record batches, joins the files of several splits, and reads detections."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any
lazy import mmap

import numpy as np

from datasets_toolkit.formats.coco.categories import read_categories, scan_categories
from datasets_toolkit.formats.coco.layout import NO_SPLIT, FileContext, list_dataset_files
from datasets_toolkit.formats.coco.results import build_detections
from datasets_toolkit.formats.coco.shapes import read_with_shapes
from datasets_toolkit.formats.coco.truth import build_dataset, has_only_urls
from datasets_toolkit.geometry.arrays import Rows, Values
from datasets_toolkit.io.file_index import FileIndex, LabelFiles
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import ImageRecords, RecordBatch, join_images
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Masks, Objects, Ragged, RawDetections, make_object_column
from datasets_toolkit.schema.dataset import SPLIT_METADATA
from datasets_toolkit.schema.names import get_base_name
lazy from datasets_toolkit.schema.catalogue import coco as catalogue


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _CocoImages(ImageRecords):
    """Images with the columns that `finalize_batch` uses.

    Attributes:
        file_metadata: Optional (N,) object (dict). The other top-level keys of each image's file.
        base_name: Optional (N,) object (str). The final `file_name`, where the current one starts
            with a directory that serves only to find the image file.
    """

    file_metadata: Values | None = None
    base_name: Values | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _CocoObjects(Objects):
    """Objects of one of several files.

    Attributes:
        counted_mask: Optional masks whose polygons have lengths but no coordinates, which cannot
            be concatenated with those of a file whose polygons had to be read.
    """

    counted_mask: Masks | None = None


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Parse one file or, if its split is not requested, only its categories."""
    path: str = files.path[0]
    context: FileContext = files.group[0].context
    if options.is_unselected:
        return _parse_categories(path, options.encoding)
    document = read_with_shapes(path, options.requested_fields, options.encoding, is_results=False)
    reads_splits = not context.has_siblings or context.name == NO_SPLIT
    dataset = build_dataset(document, options.requested_fields, reads_splits)
    columns = dataset.images.get_columns()
    image_count, objects, splits = len(dataset.images), dataset.objects, dataset.splits
    if has_only_urls(document):
        columns["base_name"] = make_object_column(map(get_base_name, columns["file_name"]))
    if context.is_in_directory:
        columns["source_file"] = make_object_column([path]).repeat(image_count)
    if context.has_siblings:
        columns["file_metadata"] = make_object_column([dataset.metadata]).repeat(image_count)
        objects = _CocoObjects(**objects.get_columns())
        if objects.mask is not None and objects.mask.polygons.items.items.ndim > 1:
            objects = objects.with_columns(mask=None, counted_mask=objects.mask)
    elif context.fallback_split is not None and not splits:
        splits = {context.fallback_split: np.arange(image_count, dtype=np.int32)}
    fields: dict[str, Any] = vars(dataset) | {
        "images": _CocoImages(**columns),
        "objects": objects,
        "splits": splits,
        "source": None if context.is_in_directory else path,
    }
    return RecordBatch(**fields, class_keys="rows")


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Merge the images that several files share, and keep each file's metadata."""
    images: Any = batch.images
    if images.base_name is not None:
        file_names = np.where(images.base_name.astype(bool), images.base_name, images.file_name)
        batch = replace(batch, images=images.with_columns(file_name=file_names))
    if images.file_metadata is not None:
        file_rows, image_rows = np.unique(images.file_row, return_index=True)
        split_metadata = {
            group.context.name: metadata
            for group, metadata in zip(
                index.files.group[file_rows], images.file_metadata[image_rows], strict=True
            )
            if metadata != batch.metadata
        }
        if split_metadata:
            batch = replace(batch, metadata={**batch.metadata, SPLIT_METADATA: split_metadata})
        batch = replace(batch, objects=_merge_mask_columns(batch.objects))
        if len(file_rows) > 1:
            batch = _join_shared_images(batch)
    return replace(batch, layout=index.context)


def read_detections(source: Source, options: ReadOptions) -> RawDetections:
    """Read a result list, or a COCO file whose annotations have scores."""
    paths = [source.path.name] if source.is_file else list_dataset_files(source)
    if len(paths) != 1:
        template = catalogue.MULTIPLE_DETECTION_FILES if paths else catalogue.NO_DETECTION_FILE
        raise template.make_error(
            source=source, file_count=len(paths), file_names=", ".join(paths[:5])
        )
    requested_fields = options.requested_fields - {"extra"}
    path = source.get_path(paths[0])
    document = read_with_shapes(path, requested_fields, options.encoding, is_results=True)
    raw = build_detections(document, options)
    if raw.objects.mask is None and "segmentation" in document.arrays["annotations"].columns.keys:
        return replace(raw, has_unread_masks=_starts_with_mask(path))
    return raw


def _starts_with_mask(path: str) -> bool:
    """Return whether the first `segmentation` is not empty, as exporters of boxes leave it."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        regex_match = re.search(rb'"segmentation"\s*:\s*(\{\s*"|\[[\s\[]*[-\d])?', content)
        return regex_match is not None and regex_match[1] is not None


def _parse_categories(path: str, encoding: str) -> RecordBatch:
    if (records := scan_categories(path)) is None:
        records = read_with_shapes(path, frozenset(), encoding, is_results=False).other_keys.get(
            "categories"
        )
    no_rows, no_sizes = np.zeros(0, np.int32), np.zeros(0, np.int64)
    return RecordBatch(
        images=_CocoImages(file_name=make_object_column([]), width=no_sizes, height=no_sizes),
        categories=read_categories(records or [], path)[0],
        objects=Objects(image=no_rows, category=no_rows, box=np.zeros((0, 4))),
        class_keys="rows",
    )


def _merge_mask_columns(objects: Any) -> Any:
    """Move `counted_mask` into `mask`. Beside real polygons, its coordinates become zeros."""
    masks = objects.counted_mask
    if masks is not None and objects.mask is not None:
        rings = masks.polygons.items
        zero_rings = Ragged(np.zeros(len(rings.items)), rings.offsets)
        masks = masks.with_columns(polygons=Ragged(zero_rings, masks.polygons.offsets))
        rows = np.arange(len(objects)) + len(objects) * (masks.kind > 0)
        masks = Masks.concatenate([objects.mask, masks]).take(rows)
    return objects if masks is None else objects.with_columns(mask=masks, counted_mask=None)


def _join_shared_images(batch: RecordBatch) -> RecordBatch:
    first_rows = _find_first_equal_images(batch)
    is_first = first_rows == np.arange(len(first_rows))
    if is_first.all():
        return batch
    tables: dict[str, Any] = {
        name: table.take(is_first[table.image])
        for name in ("objects", "captions", "labels")
        if (table := getattr(batch, name)) is not None
    }
    return join_images(replace(batch, **tables), first_rows)


def _find_first_equal_images(batch: RecordBatch) -> Rows:
    """Return each image's first row with the same id, name, size, image file and annotations."""
    images, objects = batch.images, batch.objects
    assert images.id is not None
    keys = list(zip(images.id.tolist(), images.file_name.tolist(), strict=True))
    key_counts = Counter(keys)
    signatures: dict[int, list[Any]] = {
        row: [key, images.width.item(row), images.height.item(row)]
        for row, key in enumerate(keys)
        if key_counts[key] > 1
    }
    first_rows = np.arange(len(images), dtype=np.int32)
    if not signatures:
        return first_rows
    is_candidate = np.isin(objects.image, list(signatures))
    for image, category, box in zip(
        *(
            column[is_candidate].tolist()
            for column in (objects.image, objects.category, objects.box)
        ),
        strict=True,
    ):
        signatures[image] += [category, *box]
    if batch.captions is not None:
        for image, text in zip(batch.captions.image.tolist(), batch.captions.text, strict=True):
            signatures.get(image, []).append(text)
    row_by_signature: dict[tuple[Any, ...], int] = {}
    for row, signature in signatures.items():
        image_path = None if images.picture is None else images.picture[row]
        first_rows[row] = row_by_signature.setdefault((image_path, *signature), row)
    return first_rows
