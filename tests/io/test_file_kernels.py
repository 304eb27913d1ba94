import pytest

from datasets_toolkit.io.sink import Sink
from datasets_toolkit.schema import DataError


def test_each_file_gets_its_span(tmp_path):
    paths = ["a.txt", "x/y/猫.txt", "x/empty.txt"]
    Sink(tmp_path / "out").write_files(paths, memoryview(b"one\0two"), [0, 4, 7, 7])
    assert [(tmp_path / "out" / path).read_bytes() for path in paths] == [b"one\0", b"two", b""]


def test_an_existing_file_is_named_and_not_overwritten(tmp_path):
    with pytest.raises(FileExistsError, match=r"a\.txt"):
        Sink(tmp_path / "out").write_files(["a.txt", "a.txt"], memoryview(b"12"), [0, 1, 2])
    assert (tmp_path / "out/a.txt").read_bytes() == b"1"


def test_a_path_outside_the_output_is_rejected(tmp_path):
    with pytest.raises(DataError):
        Sink(tmp_path / "out").write_files(["a.txt", "../b.txt"], memoryview(b"12"), [0, 1, 2])
    assert not list(tmp_path.iterdir())
