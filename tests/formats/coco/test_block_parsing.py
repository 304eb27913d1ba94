"""Any block size and thread count gives what the standard parser gives, on damaged files too."""

import json
import os
import random
import re

import numpy as np
import pytest

from datasets_toolkit.formats.coco import blocks, column_arenas
from datasets_toolkit.formats.coco.records import ColumnBuilder
from datasets_toolkit.schema import DtkError, Masks, Ragged

SEED_COUNT = int(os.environ.get("DTK_FUZZ_SEEDS", 300))
FIELD_SETS = [("masks", "keypoints", "extra"), ("mask-sizes",), ()]
TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|[-+.\w]+|[^\s]')
REPLACEMENTS = [
    *b'-1 0 2 2.0 2.5 -0 -0.0 1e3 1e999 NaN null true false [] {} [[]] [1] "" "7" "x"'.split(),
    *b'9007199254740993 9223372036854775808 18446744073709551616 "\\ud800" , : ] } "id"'.split(),
    b"",
    b'"\xff"',
]


def make_document(rng):
    def make_numbers(count):
        return [round(rng.uniform(0, 99), rng.choice([None, 2, 15])) for _ in range(count)]

    def make_annotation(index):
        optional_values = {
            "segmentation": rng.choice(
                [
                    [make_numbers(6), make_numbers(8)],
                    [make_numbers(rng.choice([6, 600]))],
                    {"size": [4, 5], "counts": [3, 17]},
                    {"counts": "3a0\\", "size": [4, 5]},
                    [],
                ]
            ),
            "keypoints": make_numbers(6),
            "area": rng.random(),
            "iscrowd": rng.choice([0, 1, True]),
            "occluded": rng.choice([0.5, "partly"]),
            "note": rng.choice(
                ['}, {"image_id": 1, "id": 2}, {', [{"image_id": 3}, {"image_id": 4}]]
            ),
        }
        values = {key: value for key, value in optional_values.items() if rng.random() < 0.7}
        return {
            "id": index,
            "image_id": index % 9,
            "category_id": 1,
            "bbox": make_numbers(4),
            **values,
        }

    return {
        "images": [{"id": i, "file_name": f"é{i}.jpg", "width": 5, "height": 4} for i in range(20)],
        "annotations": list(map(make_annotation, range(60))),
        "categories": [{"id": 1, "name": "cat"}],
    }


def mutate_tokens(data, rng):
    for _ in range(rng.randrange(4)):
        start, stop = rng.choice([match.span() for match in TOKEN.finditer(data)])
        data = data[:start] + rng.choice(REPLACEMENTS) + data[stop:]
    return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data


def convert_to_builtins(column):
    if isinstance(column, Masks):
        is_polygon_read = column.polygons.items.items.ndim == 1
        lengths = column.polygons.items.lengths.tolist()
        return column.kind.tolist(), lengths, is_polygon_read and column.to_segmentations()
    if isinstance(column, Ragged):
        return column.items.tolist(), column.offsets.tolist()
    return repr(np.asarray(column).tolist())


def summarise_read(path, requested_fields):
    try:
        document = blocks.read_file(str(path), requested_fields, is_results=False)
    except DtkError as error:
        return error.problems
    summary = {"problems": document.problems, "other_keys": repr(document.other_keys)}
    for name, array in document.arrays.items():
        length, columns, distinct_values, keys = array.columns
        values = {key: convert_to_builtins(column) for key, column in columns.items()}
        record_numbers = None if array.record_numbers is None else array.record_numbers.tolist()
        summary[name] = length, values, distinct_values, keys, record_numbers
    return summary


@pytest.mark.parametrize("first_seed", range(3))
def test_blocks_agree_with_the_standard_parser(first_seed, tmp_path, monkeypatch):
    path, loaded_count = tmp_path / "instances.json", 0
    for seed in range(first_seed, SEED_COUNT, 3):
        rng = random.Random(seed)
        text = json.dumps(make_document(rng), indent=rng.choice([None, 1]), ensure_ascii=False)
        path.write_bytes(mutate_tokens(text.encode(), rng))
        requested_fields = frozenset(FIELD_SETS[first_seed])
        with monkeypatch.context() as patch:
            patch.setattr(ColumnBuilder, "add_json", lambda *_: False)
            expected = summarise_read(path, requested_fields)
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "BLOCK_BYTES", rng.choice([50, 700, 5000]))
            patch.setattr(blocks, "SHARD_BYTES", rng.choice([400, 6000, 1 << 20]))
            patch.setattr(column_arenas, "MIN_ARENA_BYTES", rng.choice([1, 1, 1 << 20]))
            patch.setattr(column_arenas, "_HEADROOM_BYTES", rng.choice([0, 64, 1 << 20]))
            patch.setattr(column_arenas, "_CAPACITY_FACTOR", rng.choice([0.5, 1.5]))
            patch.setenv("DTK_WORKERS", str(rng.randint(1, 8)))
            assert summarise_read(path, requested_fields) == expected, seed
        loaded_count += isinstance(expected, dict)
    assert loaded_count > SEED_COUNT / 10


def test_ordinary_records_do_not_fall_back_to_dicts(tmp_path, monkeypatch):
    annotations = [
        {"image_id": 1, "bbox": [0, 0, 1, 1], "segmentation": [[0, 0, 1, 0, 1, 1]], "note": "a"}
    ] * 20_000
    (tmp_path / "a.json").write_text(json.dumps({"annotations": annotations}))
    add_dicts, dict_counts = ColumnBuilder.add_dicts, []

    def count_dicts(builder, records, *arguments):
        dict_counts.append(len(records))
        return add_dicts(builder, records, *arguments)

    monkeypatch.setattr(ColumnBuilder, "add_dicts", count_dicts)
    document = blocks.read_file(
        str(tmp_path / "a.json"), frozenset(FIELD_SETS[0]), is_results=False
    )
    assert document.arrays["annotations"].columns.row_count == len(annotations)
    assert sum(dict_counts) < len(annotations) / 50
