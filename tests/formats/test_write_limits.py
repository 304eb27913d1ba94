"""A writer rejects exactly what its reader would reject as too large."""

import pytest
from PIL import Image

import datasets_toolkit as dtk
from datasets_toolkit.formats.labelme import layout as labelme_layout
from datasets_toolkit.formats.xml import records
from datasets_toolkit.io import outlines, xml_files
from datasets_toolkit.schema import Masks, make_object_column
from tests.support import build_two_image_dataset, replace_columns


def assert_too_large(dataset, output_path, format_name):
    with pytest.raises(dtk.DataError, match=r"[ab]\.jpg") as error:
        dtk.save(dataset, output_path, format_name)
    assert [problem.code for problem in error.value.problems] == ["too-large"]
    assert not output_path.exists()


@pytest.mark.parametrize(
    ("format_name", "module", "pattern"),
    [
        ("voc", records, "*.xml"),
        ("imagenet", records, "*.xml"),
        ("cvat", xml_files, "*.xml"),
        ("labelme", labelme_layout, "*.json"),
    ],
)
def test_file_size_limit_is_shared(tmp_path, monkeypatch, format_name, module, pattern):
    dataset = build_two_image_dataset()
    dtk.save(dataset, tmp_path / "reference", format_name)
    max_bytes = max(path.stat().st_size for path in (tmp_path / "reference").rglob(pattern))
    constant = {xml_files: "MAX_XML_BYTES", labelme_layout: "MAX_FILE_BYTES"}.get(
        module, "MAX_FILE_BYTES" if module is records else "MOST_BYTES"
    )
    monkeypatch.setattr(module, constant, max_bytes)
    dtk.save(dataset, tmp_path / "at_limit", format_name)
    assert len(dtk.load(tmp_path / "at_limit").objects) == 2
    monkeypatch.setattr(module, constant, max_bytes - 1)
    assert_too_large(dataset, tmp_path / "over_limit", format_name)


@pytest.mark.parametrize(
    ("format_name", "module", "constant", "limit"),
    [
        ("cvat", outlines, "MAX_BITMAP_PIXELS", 64 * 48),
        ("labelme", outlines, "MAX_BITMAP_PIXELS", 64 * 48),
        ("labelme", Image, "MAX_IMAGE_PIXELS", 64 * 48 // 2),  # Pillow raises at twice this.
    ],
)
def test_mask_pixel_limit_is_shared(tmp_path, monkeypatch, format_name, module, constant, limit):
    mask = Masks.from_segmentations([{"size": [48, 64], "counts": [0, 64 * 48]}, None])
    dataset = replace_columns(build_two_image_dataset(), "objects", mask=mask)
    monkeypatch.setattr(module, constant, limit)
    dtk.save(dataset, tmp_path / "at_limit", format_name)
    assert (
        dtk.load(tmp_path / "at_limit").objects.mask.to_segmentations() == mask.to_segmentations()
    )
    monkeypatch.setattr(module, constant, limit - 1)
    assert_too_large(dataset, tmp_path / "over_limit", format_name)


@pytest.mark.parametrize("format_name", ["voc", "cvat"])
def test_text_over_libxml2_limit_is_rejected(tmp_path, format_name):
    extra = make_object_column([{format_name: {"note": "x" * 10_000_001}}, None])
    dataset = replace_columns(build_two_image_dataset(), "objects", extra=extra)
    assert_too_large(dataset, tmp_path / "output", format_name)


@pytest.mark.parametrize("format_name", ["cvat", "labelme"])
def test_image_dimension_over_limit_is_rejected(tmp_path, format_name):
    width = [outlines.MAX_IMAGE_DIMENSION + 1, 64]
    dataset = replace_columns(build_two_image_dataset(), "images", width=width)
    assert_too_large(dataset, tmp_path / "output", format_name)
