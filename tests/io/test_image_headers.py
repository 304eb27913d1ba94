"""Image sizes from the kernel and from Pillow, against the values that were written."""

import os
import random

import numpy as np
import pytest
from PIL import Image

from datasets_toolkit.io import image_headers
from datasets_toolkit.io.header_kernels import fill_headers
from tests.support import EXIF_ORIENTATION

XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def make_exif(orientation, byte_order="<"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[0x010F], exif[EXIF_ORIENTATION] = "maker", orientation
    return exif.tobytes()


def read_header(path):
    return [column.item() for column in image_headers.read_headers([str(path)])]


def run_kernel(path):
    table = np.zeros((1, 3), np.int64)
    fill_headers([os.fsencode(path)], table)
    return table[0].tolist()


@pytest.mark.parametrize(
    ("name", "options", "orientation", "is_in_kernel"),
    [
        ("a.jpg", {}, 1, True),
        ("a.jpg", {"progressive": True, "exif": make_exif(6)}, 6, True),
        ("a.jpg", {"exif": make_exif(8, ">"), "icc_profile": bytes(70_000)}, 8, True),
        ("a.jpg", {"exif": make_exif(3), "icc_profile": bytes(200_000)}, 3, False),
        ("a.jpg", {"xmp": XMP}, 6, False),
        ("a.png", {"dpi": (72, 72)}, 1, True),
        ("a.png", {"exif": make_exif(5)}, 5, False),
        ("a.webp", {"exif": make_exif(6)}, 6, False),
        ("a.bmp", {}, 1, False),
    ],
)
def test_size_and_orientation(tmp_path, name, options, orientation, is_in_kernel):
    Image.new("RGB", (300, 20)).save(tmp_path / name, **options)
    assert read_header(tmp_path / name) == [300, 20, orientation]
    assert (run_kernel(tmp_path / name)[2] != 0) == is_in_kernel


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.png", {"exif": make_exif(1)}), ("a.tif", {"compression": "group4"})],
)
def test_size_above_pillows_pixel_limit(tmp_path, monkeypatch, name, options):
    Image.new("1", (300, 20)).save(tmp_path / name, **options)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_header(tmp_path / name) == [300, 20, 1]


def test_unreadable_files_have_no_size(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\xff\xd8\xff\xe0" + bytes(20))
    paths = [None, str(tmp_path), str(tmp_path / "absent.jpg"), str(tmp_path / "a.jpg")]
    assert not np.any(image_headers.read_headers(paths))


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {"exif": make_exif(6)}), ("a.png", {"dpi": (72, 72)})]
)
def test_kernel_agrees_with_pillow_on_mutated_files(tmp_path, name, options):
    path, generator, compared_count = tmp_path / name, random.Random(0), 0
    Image.new("RGB", (300, 20)).save(path, **options)
    original = path.read_bytes()
    for _ in range(1000):
        data = bytearray(original)
        data[generator.randrange(min(len(data), 260))] = generator.randrange(256)
        path.write_bytes(data[: generator.choice([None, None, generator.randrange(len(data))])])
        actual, expected = run_kernel(path), image_headers._read_with_pillow(str(path))
        if actual[2] and expected[0]:
            assert tuple(actual) == expected
            compared_count += 1
    assert compared_count > 50
