from dataclasses import replace

import datasets_toolkit as dtk
from datasets_toolkit.report.statistics import build_statistics_blocks
from datasets_toolkit.report.table import Table
from tests.support import build_from_tuples


def build_tables(*datasets, **options):
    blocks = build_statistics_blocks([dtk.stats(dataset) for dataset in datasets], **options)
    return {block.title: block for block in blocks if isinstance(block, Table)}


def test_many_long_class_names_are_truncated_to_fit():
    objects = [(row % 7, f"{'long_' * 12}{row}") for row in range(1200)]
    dataset = build_from_tuples(
        7, objects, splits={f"split number {row}": [row] for row in range(7)}
    )
    lines = "\n".join(map(str, build_tables(dataset).values())).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 400
    assert len(build_tables(dataset, all_classes=True)["By class"].rows) == 1200


def test_datasets_are_columns_with_classes_joined_by_name():
    first = replace(
        build_from_tuples(1, [(0, "cat"), (0, "dog")], ["dog", "cat", "ox"]), source="d/a/x.json"
    )
    second = replace(build_from_tuples(2, [(0, "cat"), (1, "cat")]), source="d/b/x.json")
    table = build_tables(first, second)["Objects per class"]
    assert table.headers == ["class", "a", "b"]
    assert table.rows == [["cat", 1, 2], ["dog", 1, None], ["ox", 0, None]]


def test_a_dataset_beside_itself_has_two_columns():
    dataset = build_from_tuples(1, [(0, "cat")])
    assert build_tables(dataset, dataset)[""].rows[0] == ["Images", 1, 1]


def test_histogram_merges_bins_of_larger_counts():
    dataset = build_from_tuples(3, [(0, "a")] * 7 + [(1, "a")] * 10 + [(2, "a")] * 150)
    rows = build_tables(dataset)["Images by their number of objects"].rows
    assert {row[0]: row[1] for row in rows if row[1]} == {"7-10": 2, "101-200": 1}
