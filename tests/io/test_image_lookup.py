import unicodedata

import pytest

from datasets_toolkit.io.image_lookup import ImageDirectory, ImageQuery, find_image_files
from datasets_toolkit.io.source import Source
from tests.support import write_tree

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café.jpg") for form in ("NFC", "NFD"))

# Each case has the image files, the queries, and the expected file of each query.
CASES = {
    "exact path": (["a.jpg", "x/a.jpg"], [("x/a.jpg",), ("a.jpg",)], ["x/a.jpg", "a.jpg"]),
    "letter case and extension": (["A.PNG"], [("a.jpg",)], ["A.PNG"]),
    "normalisation form": ([DECOMPOSED], [(COMPOSED,)], [DECOMPOSED]),
    "two extensions": (["a.png", "a.bmp"], [("a.jpg",)], [None]),
    "root of another machine": (["x/a.jpg", "y/a.jpg"], [("C:\\data\\x\\a.jpg",)], ["x/a.jpg"]),
    "deeper file": (["x/a.jpg"], [("a.jpg",)], ["x/a.jpg"]),
    "another directory": (["y/a.jpg"], [("x/a.jpg",)], [None]),
    "file of another image": (["a.jpg"], [("x/a.jpg",), ("a.jpg",)], [None, "a.jpg"]),
    "two claims": (["a.jpg"], [("x/a.jpg",), ("y/a.jpg",)], [None, None]),
    "own split first": (["a.jpg", "val/a.jpg"], [("a.jpg", None, "val")], ["val/a.jpg"]),
    "another split": (["val/a.jpg"], [("a.jpg", None, "train")], [None]),
    "label name before declared name": (["a.png", "b.jpg"], [("b.jpg", "a")], ["a.png"]),
    "declared name": (["b.jpg"], [("b.jpg", "a")], ["b.jpg"]),
    "declared name of another label": (["b.jpg"], [("b.jpg", "a"), ("", "b")], [None, "b.jpg"]),
    "label named with extension": (["a.jpg"], [("", "a.jpg")], ["a.jpg"]),
    "sibling directories": (["photos/a.jpg"], [("", "xml/a")], ["photos/a.jpg"]),
}


@pytest.mark.parametrize(("files", "queries", "expected"), CASES.values(), ids=CASES)
def test_each_query_gets_the_expected_file(tmp_path, files, queries, expected):
    write_tree(tmp_path, dict.fromkeys(files, b""))
    queries = [ImageQuery(*query) for query in queries]
    label_names = [query.name for query in queries if query.name]
    matches = find_image_files(queries, [ImageDirectory(tmp_path)], label_names)
    assert [match and match.path for match in matches] == [
        name and f"{tmp_path}/{name}" for name in expected
    ]


@pytest.mark.parametrize("is_above_source", [False, True])
def test_declared_path_never_leads_outside_the_directory(tmp_path, is_above_source):
    write_tree(tmp_path, {"outside.jpg": b"", "data/labels.json": b"", "data/x/a.jpg": b""})
    source = Source(tmp_path / "data" / "labels.json") if is_above_source else None
    names = ["../outside.jpg", f"{tmp_path}/outside.jpg", "x/../../outside.jpg", "x/a.jpg"]
    matches = find_image_files(
        list(map(ImageQuery, names)), [ImageDirectory(tmp_path / "data", source)]
    )
    assert [match and match.file_name for match in matches] == [None, None, None, "x/a.jpg"]
