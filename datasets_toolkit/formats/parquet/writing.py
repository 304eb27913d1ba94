"""Writes the Parquet files of a dataset."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datasets_toolkit.formats.parquet.columns import encode_json, encode_table
from datasets_toolkit.formats.parquet.layout import (
    DENORMALISED_COLUMNS,
    FORMAT_VERSION,
    MANIFEST,
    PRIMARY_KEYS,
    TABLES,
    Manifest,
)
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.schema import Dataset, make_object_column


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write each table, the splits and the manifest. Image files belong in `images/`."""
    if plan.with_images:
        file_names = make_object_column(plan.assign_image_file_names())
        dataset = replace(dataset, images=dataset.images.with_columns(file_name=file_names))
        sink.image_paths = dict(enumerate(f"images/{name}" for name in file_names))
    arrays_by_key: dict[str, dict[str, Any]] = {}
    table_names, json_columns = [], []
    for name, table_type in TABLES.items():
        if (table := getattr(dataset, name)) is None:
            continue
        arrays, json_names = encode_table(table, table_type)
        for key, (column, copy_name) in DENORMALISED_COLUMNS.items():
            if key in arrays:
                arrays[copy_name] = arrays_by_key[key][column].take(arrays[key])
        if (primary_key := PRIMARY_KEYS.get(name)) is not None:
            arrays = {primary_key: np.arange(len(table), dtype=np.int32), **arrays}
            arrays_by_key[primary_key] = arrays
        _write_file(sink, name, pa.table(arrays))
        table_names.append(name)
        json_columns += [f"{name}.{column}" for column in json_names]

    splits = dataset.splits
    split_indices = np.repeat(np.arange(len(splits)), list(map(len, splits.values())))
    memberships = {
        "split": pa.array(list(splits), pa.string()).take(split_indices),
        "image": np.concatenate([np.zeros(0, np.int32), *splits.values()]).astype(np.int32),
    }
    _write_file(sink, "splits", pa.table(memberships))
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        protocol=dataset.protocol,
        declares_classes=dataset.declares_classes,
        splits=list(splits),
        metadata=encode_json(dict(dataset.metadata)),
        tables=table_names,
        json_columns=json_columns,
    )
    _write_file(sink, MANIFEST, pa.Table.from_pylist([msgspec.structs.asdict(manifest)]))


def _write_file(sink: Sink, stem: str, table: Any) -> None:
    with sink.open_file(f"{stem}.parquet") as file:
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)
