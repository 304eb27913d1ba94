"""Values that a format cannot encode are kept, listed or rejected, and the output is readable."""

import json
import math

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.api.problems import suppress_warning_logs
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.schema import make_object_column
from tests.formats.trials import expect_located_error
from tests.support import build_two_image_dataset, replace_columns

LATIN_1_NAME = b"caf\xe9".decode(errors="surrogateescape")
BOM_NAME = "\ufeffcafe"


@pytest.fixture(autouse=True)
def disable_logging():
    """pytest-xdist cannot send a captured log record that contains a lone surrogate."""
    with suppress_warning_logs():
        yield


def write_coco(directory, section, value):
    document = {
        "info": {},
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
    }
    (document["info"] if section == "info" else document[section][0])["depth"] = {"range": [value]}
    (directory / "input.json").write_text(json.dumps(document))
    return directory / "input.json"


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("section", ["info", "images", "categories", "annotations"])
def test_non_finite_unknown_key_is_listed_for_coco(tmp_path, section, value):
    source = write_coco(tmp_path, section, value)
    with expect_located_error(dtk.DataError, "not-finite", detail="depth"):
        dtk.convert(source, tmp_path / "output.json", strict=True)
    losses = dtk.convert(source, tmp_path / "output.json").losses
    assert [(loss.code, loss.count) for loss in losses] == [("not-finite", 1)]


def test_null_in_unknown_key_is_no_loss(tmp_path):
    source = write_coco(tmp_path, "annotations", None)
    assert dtk.convert(source, tmp_path / "output.json", strict=True).losses == ()


def test_parquet_keeps_infinity(tmp_path):
    dtk.convert(write_coco(tmp_path, "images", math.inf), tmp_path / "output.parquet", strict=True)
    assert dtk.load(tmp_path / "output.parquet").images.extra[0] == {"depth": {"range": [math.inf]}}


@pytest.mark.parametrize("table_name", ["images", "objects"])
def test_non_finite_unknown_key_is_listed_for_labelme(tmp_path, table_name):
    extra = make_object_column([None, {"labelme": {"depth": math.inf}}])
    dataset = replace_columns(build_two_image_dataset(), table_name, extra=extra)
    with expect_located_error(dtk.DataError, "not-finite", detail="b.jpg"):
        dtk.save(dataset, tmp_path / "output", "labelme", strict=True)


@pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
@pytest.mark.parametrize("name", [LATIN_1_NAME, BOM_NAME], ids=["latin-1", "bom"])
@pytest.mark.parametrize("role", ["file_name", "class_name", "split_name"])
def test_name_is_kept_renamed_or_rejected(tmp_path, format_name, name, role):
    dataset = build_two_image_dataset(**{role: f"{name}.jpg" if role == "file_name" else name})
    if role == "split_name":  # YOLO requires a role.
        dataset = build_two_image_dataset(split_name=f"{name} train")
    try:
        losses = dtk.save(dataset, tmp_path / "output", format_name)
    except dtk.DataError as error:
        message = str(error)
    else:
        actual = dtk.load(tmp_path / "output")
        assert (len(actual.images), len(actual.objects), len(actual.categories)) == (2, 2, 2)
        names = [*actual.images.names, *actual.categories.name, *actual.splits]
        is_listed = any(loss.code.endswith(("-renamed", "split-dropped")) for loss in losses)
        assert is_listed or any(name in actual_name for actual_name in names)
        return
    assert name == LATIN_1_NAME
    assert "caf" in message
    assert list(tmp_path.iterdir()) == []


def test_bom_file_name_is_renamed_for_voc(tmp_path):
    losses = dtk.save(build_two_image_dataset(f"{BOM_NAME}.jpg"), tmp_path / "output", "voc")
    assert "image-renamed" in [loss.code for loss in losses]
    assert dtk.load(tmp_path / "output", split="train").images.names.tolist() == ["_cafe"]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_command_names_the_file_that_is_not_utf8(tmp_path, cli, options):
    dtk.save(build_two_image_dataset(f"{LATIN_1_NAME}.jpg"), tmp_path / "input.parquet")
    result = cli("convert", tmp_path / "input.parquet", tmp_path / "output.json", *options)
    assert result.status == 1
    assert "udce9.jpg" in result.out + result.err
