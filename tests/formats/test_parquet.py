import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.api.loading import read_dataset
from datasets_toolkit.formats.parquet.layout import TABLES, get_stored_columns
from datasets_toolkit.schema import (
    Attributes,
    Captions,
    Categories,
    Dataset,
    Images,
    Labels,
    Masks,
    Objects,
    Ragged,
    make_id_column,
    make_object_column,
)
from tests.formats.trials import assert_mutations_load_or_raise, build_small_dataset
from tests.support import capture_error, replace_columns, write_tree

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "parquet-version-1"


def build_full_dataset():
    """Build a dataset with every column. `VERSION_1` has all of it but `images.attributes`."""
    rows, flags = np.array([1, 0, 1], np.int32), np.array([1, 0, -1], np.int8)
    extra = make_object_column([{"a": [1, 2.5, None, {"b": "é"}]}, None, {}])
    return Dataset(
        images=Images(
            file_name=make_object_column(["a.jpg", "ü/b.png", ""]),
            width=np.array([100, 2, 0]),
            height=np.array([80, 2, 0]),
            id=make_id_column([7, "7", 2**70]),
            name=make_object_column([None, "b", "c"]),
            normalised=np.array([False, False, True]),
            attributes=Attributes.from_dicts([{"camera": 2, "night": True}, None, {"camera": 5}]),
            extra=extra,
        ),
        categories=Categories(
            name=make_object_column(["cat", "animal"]),
            id=make_id_column([5, 0]),
            supercategory=make_object_column(["animal", None]),
            code=make_object_column(["/m/1", None]),
            parents=make_object_column([["animal"], None]),
            frequency=make_object_column(["r", "f"]),
            keypoints=make_object_column([["nose", "tail"], None]),
            skeleton=make_object_column([[[1, 2]], None]),
            extra=extra[:2],
        ),
        objects=Objects(
            image=rows,
            category=np.array([0, 0, 1], np.int32),
            box=np.array([[0, 0, 2, 2], [-1, 0.1 + 0.2, 30, 40], [0, 1, 1, 1]]),
            score=np.array([0.5, np.nan, 1]),
            id=make_id_column(["x", "y", None]),
            area=np.array([3, 9.5, np.nan]),
            **dict.fromkeys(
                ("crowd", "difficult", "truncated", "occluded", "group_of", "ignore"), flags
            ),
            mask=Masks.from_segmentations(
                [
                    {"size": [2, 2], "counts": [1, 3]},
                    [[0, 1, 2, 3, 4, 9], [5, 5, 6, 5, 6, 6]],
                    {"size": [2, 2], "counts": "112"},
                ]
            ),
            keypoints=Ragged.from_lists([[], [1, 2, 2, 0, 0, 0], []]),
            num_keypoints=np.array([-1, 1, 0], np.int32),
            pose=make_object_column(["Left", None, ""]),
            parts=make_object_column([None, [{"name": "head", "bbox": [1, 2, 3, 4]}], None]),
            actions=make_object_column([{"jumping": 1}, None, None]),
            attributes=Attributes.from_dicts([None, None, {"asleep": True}]),
            shifted=np.array([False, True, False]),
            extra=extra,
        ),
        captions=Captions(
            image=rows,
            text=make_object_column(["a", "", "null"]),
            id=make_id_column([1, 2, 3]),
            extra=extra,
        ),
        labels=Labels(image=rows, category=rows, status=np.array([0, 1, 2], np.int8), extra=extra),
        splits={"val": rows[:1], "all": np.array([2, 0, 1], np.int32), "none": rows[:0]},
        metadata={"info": {"year": 2020}},
        declares_classes=True,
        protocol="lvis",
    )


def convert_to_builtins(value):
    """Return Python values that are equal only if the dtypes and elements are."""
    if isinstance(value, np.ndarray):
        return value.dtype.name, repr(value.tolist())
    if isinstance(value, Ragged):
        return convert_to_builtins(value.items), convert_to_builtins(value.offsets)
    if isinstance(value, (Masks, *TABLES.values())):
        return {
            name: convert_to_builtins(getattr(value, name)) for name in get_stored_columns(value)
        }
    if isinstance(value, Dataset):
        names = {field.name for field in fields(value)} - {"format", "source", "input_paths"}
        return {name: convert_to_builtins(getattr(value, name)) for name in names}
    if isinstance(value, Attributes):
        return "attributes", repr(value.tolist())
    if isinstance(value, dict):
        return [(key, convert_to_builtins(item)) for key, item in value.items()]
    return value


@pytest.fixture
def directory(tmp_path):
    assert not dtk.save(build_full_dataset(), tmp_path / "in", "parquet")
    return tmp_path / "in"


def replace_file_columns(path, **columns):
    table = pq.read_table(path)
    for name, column in columns.items():
        table = table.drop_columns([name] if name in table.column_names else [])
        table = table if column is None else table.append_column(name, pa.array(column))
    pq.write_table(table, path)


def test_sample_has_every_schema_column():
    for name in TABLES:
        table = getattr(build_full_dataset(), name)
        assert set(table.get_columns()) == set(get_stored_columns(table))


def test_round_trip_preserves_every_column(directory):
    assert convert_to_builtins(dtk.load(directory)) == convert_to_builtins(build_full_dataset())
    assert convert_to_builtins(dtk.load(directory / "objects.parquet")) == convert_to_builtins(
        build_full_dataset()
    )


def test_version_1_fixture_loads_completely():
    expected = replace_columns(build_full_dataset(), "images", attributes=None)
    assert convert_to_builtins(dtk.load(VERSION_1)) == convert_to_builtins(expected)


@pytest.mark.parametrize(
    "dataset",
    [
        build_small_dataset([], classes=[]),
        build_small_dataset(names=["\udcff.jpg"], extra=make_object_column([{"x": float("nan")}])),
        replace(build_full_dataset(), objects=build_full_dataset().objects.take(np.zeros(0, int))),
    ],
)
def test_round_trip_of_edge_cases(dataset, tmp_path):
    dtk.save(dataset, tmp_path / "out", "parquet")
    assert convert_to_builtins(dtk.load(tmp_path / "out")) == convert_to_builtins(dataset)


def test_objects_file_has_flat_columns_names_and_nulls(directory):
    objects = pq.read_table(directory / "objects.parquet").to_pydict()
    assert objects["file_name"] == ["ü/b.png", "a.jpg", "ü/b.png"]
    assert objects["category_name"] == ["cat", "cat", "animal"]
    assert (objects["w"], objects["difficult"], objects["score"]) == (
        [2, 30, 1],
        [1, 0, None],
        [0.5, None, 1],
    )


def test_reordered_table_is_joined_by_key(directory):
    pq.write_table(
        pq.read_table(directory / "images.parquet").take([2, 0, 1]), directory / "images.parquet"
    )
    dataset = dtk.load(directory, split="val")
    assert dataset.images.file_name[dataset.objects.image].tolist() == ["ü/b.png"] * 2


def test_only_requested_fields_are_read(directory):
    assert read_dataset(directory, {}, frozenset()).objects.mask is not None  # An area is missing.
    replace_file_columns(directory / "objects.parquet", area=[1.0, 2.0, 3.0])
    objects = read_dataset(directory, {}, frozenset()).objects
    assert (objects.mask, objects.keypoints, objects.extra) == (None, None, None)


def test_dataset_with_scores_loads_as_detections(tmp_path):
    dtk.save(build_small_dataset(score=np.array([0.25])), tmp_path / "detections.parquet")
    assert dtk.load_detections(
        tmp_path / "detections.parquet", build_small_dataset()
    ).score.tolist() == [0.25]


@pytest.mark.parametrize(
    ("table", "columns", "code"),
    [
        ("dataset", {"format_version": [2], "tables": None}, "later-version"),
        ("objects", {"image": [0, 3, 1]}, "unknown-image"),
        ("labels", {"category": [0, -1, None]}, "unknown-category"),
        ("splits", {"image": [9, 0, 1, 2]}, "unknown-image"),
        ("images", {"image": [0, 1, 1]}, "malformed"),
        ("images", {"width": [-5, 1, 1]}, "malformed"),
        ("images", {"file_name": ["a", None, "b"]}, "malformed"),
        ("labels", {"status": [0, 1, 9]}, "malformed"),
        ("objects", {"x": [0, np.inf, 0]}, "not-finite"),
        ("objects", {"h": [0, None, 0]}, "not-finite"),
        ("objects", {"h": None}, "malformed"),
        ("objects", {"w": ["a", "b", "c"]}, "malformed"),
        ("objects", {"crowd": [0, 1, 300]}, "malformed"),
        ("objects", {"keypoints": [[], [1.0], []]}, "malformed"),
        ("objects", {"mask_kind": [1, 9, 1]}, "malformed"),
        ("objects", {"mask_polygons": [[], [[1.0, np.nan]], []]}, "not-finite"),
        ("objects", {"mask_polygons": [[], [1.0], []]}, "malformed"),
        ("objects", {"parts": ["[1]", None, None]}, "malformed"),
        ("objects", {"extra": ['{"a":' * 101 + "1" + "}" * 101, None, None]}, "malformed"),
    ],
)
def test_inconsistent_file_raises_data_error(table, columns, code, directory):
    replace_file_columns(directory / f"{table}.parquet", **columns)
    problem = capture_error(dtk.load, directory)
    assert problem.code == code
    assert problem.places[0].file.endswith(f"{table}.parquet")


def test_unknown_column_is_reported(directory):
    replace_file_columns(directory / "objects.parquet", colour=["a", "b", "c"])
    assert [problem.places[0].detail for problem in dtk.load(directory).problems] == ["colour"]


def test_table_filtered_by_pandas_converts_under_strict(directory, tmp_path):
    pandas = pytest.importorskip("pandas")
    path = directory / "objects.parquet"
    pandas.read_parquet(path).iloc[[2, 0, 1]].query("w < 30").to_parquet(path, index=True)
    assert "__index_level_0__" in pq.read_schema(path).names
    dtk.convert(directory, tmp_path / "out", to="parquet", strict=True)
    expected = build_full_dataset().objects.take(np.array([2, 0]))
    assert convert_to_builtins(dtk.load(tmp_path / "out").objects) == convert_to_builtins(expected)


def test_image_files_are_found_by_file_name_and_not_by_name(tmp_path):
    names = make_object_column(["b", "a"])
    dataset = replace_columns(build_small_dataset(names=["a.jpg", "b.jpg"]), "images", name=names)
    dtk.save(dataset, tmp_path / "out", "parquet")
    write_tree(tmp_path / "out", {"images/a.jpg": (100, 80), "images/b.jpg": (100, 80)})
    images = dtk.load(tmp_path / "out").images
    assert [Path(path).name for path in images.picture] == ["a.jpg", "b.jpg"]
    assert (images.file_name.tolist(), images.name.tolist()) == (["a.jpg", "b.jpg"], ["b", "a"])


def test_missing_size_is_read_after_exif_rotation(tmp_path):
    dataset = build_small_dataset([(1, 2, 3, 4)])
    dataset = replace_columns(dataset, "images", width=np.array([0]), height=np.array([0]))
    dtk.save(dataset, tmp_path / "out", "parquet")
    write_tree(tmp_path / "out", {"images/a.jpg": (100, 80, 6)})
    images = dtk.load(tmp_path / "out").images
    assert (images.width.tolist(), images.height.tolist()) == ([80], [100])


def test_other_parquet_file_in_directory_is_reported_as_unread(directory):
    pq.write_table(pa.table({"a": [1]}), directory / "more_objects.parquet")
    (problem,) = dtk.load(directory).problems
    assert (problem.code, Path(problem.places[0].file).name) == (
        "other-formats",
        "more_objects.parquet",
    )


def test_parquet_file_of_other_program_is_rejected(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "other.parquet")
    assert capture_error(dtk.load, tmp_path / "other.parquet").code == "nothing-readable"


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_VALUES"])
def test_table_over_limit_is_rejected(limit, directory, monkeypatch):
    monkeypatch.setattr(f"datasets_toolkit.formats.parquet.reading.{limit}", 2)
    assert capture_error(dtk.load, directory).code == "too-large"


def test_missing_pyarrow_error_names_the_extra(directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "datasets-toolkit[parquet]" in capture_error(dtk.load, directory).hint


def test_mutated_files_load_or_raise_dtk_error(directory, tmp_path):
    assert_mutations_load_or_raise(directory, "parquet", tmp_path, mutation_count=100)


def test_corrupt_column_metadata_raises_instead_of_aborting(directory):
    # In the footer's Thrift schema, make column `x` required, which its statistics contradict.
    path = directory / "objects.parquet"
    data = path.read_bytes()
    assert data.count(b"\x25\x02\x18\x01x") == 1
    path.write_bytes(data.replace(b"\x25\x02\x18\x01x", b"\x25\x00\x18\x01x"))
    assert capture_error(dtk.load, directory).code == "malformed"
