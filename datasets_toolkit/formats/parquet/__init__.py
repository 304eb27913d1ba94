"""Parquet: a directory with one file for each table of the schema, which stores every field."""

from importlib.util import find_spec

from datasets_toolkit.formats.parquet.layout import MANIFEST, TABLES, get_stored_columns
from datasets_toolkit.io.interface import (
    Confidence,
    DetectionReader,
    Format,
    Reader,
    ReadOptions,
    StoredFields,
    Writer,
)
from datasets_toolkit.io.source import Source, find_child_path
from datasets_toolkit.schema import Dataset
lazy from datasets_toolkit.formats.parquet import reading, writing
lazy from datasets_toolkit.io.file_index import FileIndex, LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch
lazy from datasets_toolkit.io.sink import Sink
lazy from datasets_toolkit.io.write_plan import WritePlan
lazy from datasets_toolkit.schema.catalogue import parquet as catalogue


def _detect_format(source: Source) -> Confidence:
    if source.is_file:
        return Confidence.WEAK if source.has_suffix([".parquet"]) else Confidence.NONE
    has_manifest = find_child_path(source.path, f"{MANIFEST}.parquet") is not None
    return Confidence.LAYOUT if has_manifest else Confidence.NONE


def _discover_files(source: Source, options: ReadOptions) -> FileIndex:
    _require_pyarrow()
    return reading.discover_files(source, options)


def _parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    return reading.parse_files(files, options)


def _write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    _require_pyarrow()
    writing.write_dataset(dataset, plan, sink)


def _require_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        raise catalogue.PYARROW_MISSING.make_error()


# The writer iterates over the same columns, so a column that is added to the schema is stored.
_STORED_COLUMNS = [
    f"{name}.{column}" for name, table in TABLES.items() for column in get_stored_columns(table)
]

FORMAT = Format(
    reader=Reader(
        detect_format=_detect_format,
        discover_files=_discover_files,
        parse_files=_parse_files,
        is_verbatim=True,
        finalize_batch=lambda batch, index, options: reading.restore_image_names(batch),
        files_per_shard=None,
    ),
    detection_reader=DetectionReader(detect_format=_detect_format),
    writer=Writer(
        stored_fields=StoredFields(
            frozenset((*_STORED_COLUMNS, "captions", "labels", "splits")), "*"
        ),
        write_dataset=_write_dataset,
    ),
)
