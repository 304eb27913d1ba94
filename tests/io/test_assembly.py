"""The format of docs/architecture.md inherits the shared behaviour from one registry line."""

import re
import sys
from types import ModuleType

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats import registry
from tests.conftest import ROOT
from tests.support import (
    EXAMPLE,
    count_codes,
    expect_error,
    get_problem,
    get_split_image_names,
    list_objects,
    write_tree,
)

PAGE = (ROOT / "docs" / "architecture.md").read_text()
FILES = {
    "train/a.boxes": "1 2 30 40 owl\n",
    "train/a.png": (200, 100),
    "val/b.boxes": "5 6 7 8 red fox\n\n9 9 9 9 ant\n",
    "val/b.JPG": (60, 80, 6),
}
ROTATED_90_DEGREES = 6


@pytest.fixture(autouse=True)
def register_documented_format(monkeypatch):
    module = ModuleType("datasets_toolkit.formats.boxlist")
    exec(re.search(r"## Adding a format.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    line = re.search(r"Its registry line is `(.*?)`", PAGE)[1]
    monkeypatch.setitem(registry.FORMATS, *eval(f"{{{line}}}", vars(registry)).popitem())
    # The package derives these tuples from the registry when it is imported.
    dtk.convert, dtk.check  # noqa: B018
    for name in ("TRUTH_FORMATS", "WRITTEN_FORMATS"):
        names = (*getattr(registry, name), "boxlist")
        for module_name, importer in list(sys.modules.items()):
            if module_name.startswith("datasets_toolkit") and name in vars(importer):
                monkeypatch.setattr(importer, name, names)


def test_load_resolves_splits_image_files_sizes_and_classes(tmp_path):
    dataset = dtk.load(write_tree(tmp_path, FILES))
    assert dataset.format == "boxlist"
    assert get_split_image_names(dataset) == {"train": ["train/a"], "val": ["val/b"]}
    assert dataset.categories.name.tolist() == ["ant", "owl", "red fox"]
    assert list_objects(dataset)[0] == ("train/a.png", "owl", (1, 2, 30, 40))
    assert dataset.images.picture.tolist() == [f"{tmp_path}/train/a.png", f"{tmp_path}/val/b.JPG"]
    assert dataset.images.width.tolist() == [200, 80]  # The second is rotated by its EXIF data.


def test_missing_size_is_the_stored_size_if_only_that_fits_the_boxes(tmp_path):
    files = {"a.boxes": "0 0 10 75 owl", "a.jpg": (60, 80, ROTATED_90_DEGREES)}
    images = dtk.load(write_tree(tmp_path, files)).images
    assert (images.width[0], images.height[0]) == (60, 80)


def test_split_has_all_classes_and_no_errors_of_other_splits(tmp_path):
    write_tree(tmp_path, FILES | {"val/c.boxes": "not a row\n"})
    dataset = dtk.load(tmp_path, split="training")
    assert get_split_image_names(dataset) == {"train": ["train/a"]}
    assert dataset.categories.name.tolist() == ["ant", "owl", "red fox"]
    with expect_error(dtk.DataError, "malformed", "c.boxes, line 1"):
        dtk.load(tmp_path, split="val")


def test_class_list_orders_respells_and_restricts_classes(tmp_path):
    source = write_tree(tmp_path / "source", FILES)
    names = write_tree(tmp_path, {"names.txt": "Red Fox\nowl\nunused\n"}) / "names.txt"
    with expect_error(dtk.DataError, "unknown-category", "ant"):
        dtk.load(source, names=names)
    dataset = dtk.load(source, names=names, skip_invalid=True)
    assert dataset.categories.name.tolist() == ["Red Fox", "owl", "unused"]
    assert dataset.objects.category.tolist() == [1, 0]
    assert count_codes(dataset.problems)["class-respelt"] == 1


def test_unread_class_list_is_named_and_fails_strict(tmp_path):
    source = write_tree(tmp_path / "source", FILES | {"classes.txt": "owl\n", "README.txt": "Hi"})
    problem = get_problem(dtk.load(source).problems, "not-read")
    assert [location.file for location in problem.places] == [f"{source}/classes.txt"]
    with expect_error(dtk.DataError, "not-read", "classes.txt"):
        dtk.convert(source, tmp_path / "out.json", strict=True)


def test_round_trip_keeps_boxes_and_lists_the_dropped_flag(tmp_path):
    original = dtk.load(EXAMPLE / "VOC2007")
    losses = dtk.save(original, tmp_path / "out", "boxlist", images="copy")
    assert get_problem(losses, "flag-dropped").count == original.objects.flag("difficult").sum()
    expected = [(f"test/{name}", label, box) for name, label, box in list_objects(original)]
    assert list_objects(dtk.load(tmp_path / "out")) == expected
