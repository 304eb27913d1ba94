"""Reads and validates the Parquet files of a dataset, which another program may have edited."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datasets_toolkit.formats.parquet.columns import decode_column, decode_json, list_array_names
from datasets_toolkit.formats.parquet.layout import (
    DENORMALISED_COLUMNS,
    FORMAT_VERSION,
    MANIFEST,
    PRIMARY_KEYS,
    TABLES,
    Manifest,
    get_stored_columns,
)
from datasets_toolkit.geometry.arrays import Bools, Rows, Values
from datasets_toolkit.io.file_index import FileGroup, FileIndex, LabelFiles
from datasets_toolkit.io.inputs import record_input
from datasets_toolkit.io.interface import OptionalField, ReadOptions
from datasets_toolkit.io.record_batch import ImageRecords, RecordBatch
from datasets_toolkit.io.source import Source, find_child_path
from datasets_toolkit.schema import DataError, DtkError, Location, Problem, Ragged
from datasets_toolkit.schema.masks import RUN_COUNTS, RUN_TEXT
from datasets_toolkit.schema.tables import ABSENT, FLAGS, NOT_EXHAUSTIVE
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import parquet as catalogue

# A few compressed bytes can encode any number of values, so the footer is checked first.
MAX_ROWS = 200_000_000
MAX_VALUES = 4_000_000_000

_FILE_STEMS = (MANIFEST, *TABLES, "splits")
_REQUIRED_TABLES = ("images", "categories", "objects")
_OPTIONAL_FIELDS: dict[tuple[str, str], OptionalField] = {
    ("objects", "mask"): "masks",
    ("objects", "keypoints"): "keypoints",
    **{(table, "extra"): "extra" for table in TABLES},
}
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
"""The column in which pandas saves the unnamed index of a filtered or sorted frame."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _StoredImages(ImageRecords):
    """`name` would take precedence over `file_name` in the image lookup, so it is set afterwards.

    Attributes:
        stored_name: Optional (N,) object (str). The stored `name` column.
    """

    stored_name: Values | None = None


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the files of the dataset that `source` is, or that it is one file of."""
    paths = {
        stem: find_child_path(source.root, f"{stem}.parquet") or source.root / f"{stem}.parquet"
        for stem in _FILE_STEMS
    }
    is_other_file = source.is_file and source.path.stem.lower() not in _FILE_STEMS
    if is_other_file or not paths[MANIFEST].exists():
        raise _make_format_error(source.path)
    for path in paths.values():
        record_input(path)
    manifest = _read_manifest(paths[MANIFEST])
    read_stems = {MANIFEST, "splits", *_REQUIRED_TABLES, *manifest.tables}
    paths = {stem: path for stem, path in paths.items() if stem in read_stems}
    group = FileGroup(
        image_directories=(find_child_path(source.root, "images") or source.root / "images",),
        name_prefix=None if options.images_dir else "",  # `images/` has no split directories.
        context=(manifest, paths),
    )
    return FileIndex(
        files=LabelFiles.from_paths([source.get_path(paths[MANIFEST].name)], group),
        has_inner_splits=True,
        auxiliary_files=list(paths.values()),
        prefixes_duplicate_names=False,
    )


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Read all tables. An invalid object is omitted with an error; other invalid rows raise."""
    manifest, paths = files.group[0].context
    reader = _TableReader(manifest, paths, options.requested_fields)
    columns = {name: reader.read_columns(name) for name in TABLES if name in paths}
    image_columns = columns.pop("images")
    if (names := image_columns.pop("name", None)) is not None:
        lookup_names = np.where(image_columns["file_name"] == "", names, np.array(None))
        image_columns |= {"name": lookup_names, "stored_name": names}
    with _translate_errors(paths[MANIFEST], "metadata"):
        metadata = msgspec.convert(decode_json(manifest.metadata), dict)
    tables: dict[str, Any] = {name: TABLES[name](**values) for name, values in columns.items()}
    batch = RecordBatch(
        images=_StoredImages(**image_columns),
        **tables,
        class_keys="rows",
        splits=reader.read_splits(),
        metadata=metadata,
        declares_classes=manifest.declares_classes,
        protocol=manifest.protocol,
        source=str(paths[MANIFEST].parent),
        problems=tuple(reader.problems),
    )
    _validate_images_and_labels(batch, paths)
    return _reject_invalid_objects(batch)


def restore_image_names(batch: RecordBatch) -> RecordBatch:
    """Set the stored `name` column, once the image files are found."""
    images = batch.images
    assert isinstance(images, _StoredImages)
    return replace(batch, images=images.with_columns(name=images.stored_name))


class _TableReader:
    """Reads tables in the order of `TABLES`, so that primary keys precede their foreign keys."""

    def __init__(
        self, manifest: Manifest, paths: dict[str, Path], fields: frozenset[OptionalField]
    ) -> None:
        self._manifest, self._paths, self._requested_fields = manifest, paths, fields
        self._primary_keys: dict[str, Any] = {}
        self.problems: list[Problem] = []

    def read_columns(self, table_name: str) -> dict[str, Any]:
        path, specs = self._paths[table_name], get_stored_columns(TABLES[table_name])
        array_names = {name: list_array_names(name, spec) for name, spec in specs.items()}
        skipped_names = {
            array_name
            for (owner, name), field in _OPTIONAL_FIELDS.items()
            if owner == table_name and field not in self._requested_fields
            for array_name in array_names[name]
        }
        table = _read_file(path, skipped_names)
        mask_names = skipped_names.intersection(array_names.get("mask", ()))
        has_areas = "area" in table.column_names and not table["area"].null_count
        if mask_names and not has_areas and mask_names.intersection(pq.read_schema(path).names):
            table = _read_file(path, skipped_names - mask_names)  # Masks define the missing areas.
        stored_names = set(table.column_names)
        json_names = [
            name for name in specs if f"{table_name}.{name}" in self._manifest.json_columns
        ]
        columns = {}
        for name, spec in specs.items():
            with _translate_errors(path, name):
                if name in DENORMALISED_COLUMNS:
                    columns[name] = self._resolve_foreign_key(table, name, path)
                elif spec.is_required or stored_names.intersection(array_names[name]):
                    columns[name] = decode_column(table, name, spec, json_names)
        if (key_name := PRIMARY_KEYS.get(table_name)) is not None:
            with _translate_errors(path, key_name):
                keys = table[key_name].cast(pa.int64()).combine_chunks()
                if keys.null_count or len(keys.unique()) < len(keys):
                    raise ValueError("a key is null or a duplicate")
            self._primary_keys[key_name] = keys
        copy_names = (copy_name for _, copy_name in DENORMALISED_COLUMNS.values())
        unknown_names = stored_names.difference(
            DENORMALISED_COLUMNS, copy_names, *array_names.values()
        )
        self.problems += [
            format_catalogue.COLUMN_NOT_READ.report(Location(str(path), detail=name))
            for name in sorted(unknown_names)
            if not _PANDAS_INDEX.fullmatch(name)
        ]
        if hasattr(TABLES[table_name], "source_record"):
            columns["source_record"] = np.arange(1, len(table) + 1, dtype=np.int32)
            columns["source_file"] = np.broadcast_to(np.array(str(path), object), len(table))
        return columns

    def read_splits(self) -> dict[str, Rows]:
        path = self._paths["splits"]
        table = _read_file(path)
        with _translate_errors(path, "split"):
            rows = self._resolve_foreign_key(table, "image", path)
            column = table["split"].cast(pa.string()).combine_chunks()
            if column.null_count:
                raise ValueError("a value is null")
            names = list(dict.fromkeys([*self._manifest.splits, *column.unique().to_pylist()]))
            codes = pc.index_in(column, pa.array(names, pa.string())).to_numpy()
        ends = np.cumsum(np.bincount(codes, minlength=len(names)))
        return dict(zip(names, np.split(rows[np.argsort(codes, stable=True)], ends), strict=False))

    def _resolve_foreign_key(self, table: Any, name: str, path: Path) -> Rows:
        """Rows are joined by key, so a file keeps its meaning if it is sorted or filtered."""
        indices = pc.index_in(table[name].cast(pa.int64()), self._primary_keys[name])
        rows: Rows = np.array(indices.fill_null(-1).to_numpy(), np.int32)
        template = catalogue.UNKNOWN_IMAGE if name == "image" else catalogue.UNKNOWN_CATEGORY
        if errors := template.report_rows(
            None,
            rows < 0,
            lambda row: Location(str(path), None, row + 1, f"{name} {table[name][row]}"),
            max_locations=20,
        ):
            raise DataError(errors)
        return rows


def _read_manifest(path: Path) -> Manifest:
    table = _read_file(path)
    if len(table) != 1 or "format_version" not in table.column_names:
        raise _make_format_error(path)
    with _translate_errors(path):
        [row] = table.to_pylist()
        if (version := msgspec.convert(row["format_version"], int)) > FORMAT_VERSION:
            detail = f"format version {version}; this one reads {FORMAT_VERSION}"
            raise catalogue.UNSUPPORTED_VERSION.make_error(Location(str(path), detail=detail))
        return msgspec.convert(row, Manifest)


def _read_file(path: Path, skipped_names: Collection[str] = ()) -> Any:
    with open(path, "rb") as stream, _translate_errors(path):
        file = pq.ParquetFile(stream, page_checksum_verification=True)
        footer = file.metadata
        groups = list(map(footer.row_group, range(footer.num_row_groups)))
        row_count = max(footer.num_rows, sum(group.num_rows for group in groups))
        # `group.column` aborts the process if its metadata is corrupt, whereas reading raises.
        probe = pq.ParquetFile(stream, metadata=footer, buffer_size=1 << 16, pre_buffer=False)
        for index in range(len(groups)):
            next(probe.iter_batches(1, [index], use_threads=False), None)
        value_count = sum(
            group.column(index).num_values for group in groups for index in range(group.num_columns)
        )
        if row_count > MAX_ROWS or value_count > MAX_VALUES:
            raise catalogue.TABLE_TOO_LARGE.make_error(
                Location(str(path)), max_rows=MAX_ROWS, max_values=MAX_VALUES
            )
        table = file.read([name for name in file.schema_arrow.names if name not in skipped_names])
        table.validate(full=True)
        if len(table) != row_count:
            raise ValueError(f"it has {len(table):,} of its {row_count:,} rows")
        return table


@contextmanager
def _translate_errors(path: Path, column: str = "") -> Iterator[None]:
    try:
        yield
    except DtkError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, msgspec.ValidationError) as error:
        reason = " ".join(str(error).strip("'").split())[:200]
        location = Location(str(path), detail=f"column {column}: {reason}" if column else reason)
        raise catalogue.CORRUPT_FILE.make_error(location) from None


def _make_format_error(path: Path) -> Exception:
    return catalogue.NOT_A_DATASET.make_error(Location(str(path)), manifest=MANIFEST)


def _validate_images_and_labels(batch: RecordBatch, paths: dict[str, Path]) -> None:
    images, labels = batch.images, batch.labels
    is_negative = (images.width < 0) | (images.height < 0)
    errors = catalogue.NEGATIVE_IMAGE_SIZE.report_rows(images, is_negative, batch.locate_image)
    if labels is not None:
        errors += catalogue.INVALID_LABEL_STATUS.report_rows(
            labels,
            (labels.status < ABSENT) | (labels.status > NOT_EXHAUSTIVE),
            lambda row: Location(str(paths["labels"]), record=row + 1),
        )
    if errors:
        raise DataError(errors)


def _reject_invalid_objects(batch: RecordBatch) -> RecordBatch:
    """The kernels do not check the values that they index with."""
    objects = batch.objects
    is_non_finite = np.any(~np.isfinite(objects.box), axis=1)
    is_malformed = np.zeros(len(objects), bool)
    for column in (objects.score, objects.area):
        is_non_finite |= column is not None and np.isinf(column)
    for flags in (getattr(objects, name) for name in (*FLAGS, "ignore")):
        is_malformed |= flags is not None and (flags < -1) | (flags > 1)
    if (points := objects.keypoints) is not None:
        is_non_finite |= _has_any_item(points, ~np.isfinite(points.items))
        is_malformed |= points.lengths % 3 != 0
    if (mask := objects.mask) is not None:
        rings = mask.polygons.items
        is_non_finite |= _has_any_item(
            mask.polygons, _has_any_item(rings, ~np.isfinite(rings.items))
        )
        is_malformed |= _has_any_item(mask.counts, mask.counts.items < 0)
        is_malformed |= _has_any_item(mask.text, mask.text.items > 127)
        is_malformed |= mask.kind > RUN_TEXT
        is_malformed |= np.isin(mask.kind, (RUN_COUNTS, RUN_TEXT)) & (mask.size < 0).any(axis=1)
    batch = batch.reject_objects(is_non_finite, catalogue.NON_FINITE_OBJECT)
    return batch.reject_objects(is_malformed[~is_non_finite], catalogue.MALFORMED_OBJECT)


def _has_any_item(column: Ragged, item_mask: Bools) -> Bools:
    """Return the (N,) mask of the rows that have an item in the (M,) `item_mask`."""
    has_item = np.zeros(len(column), bool)
    has_item[column.find_rows(np.flatnonzero(item_mask))] = True
    return has_item
