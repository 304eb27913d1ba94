import numpy as np
import pytest
from pycocotools import mask as reference

from datasets_toolkit.geometry.masks import compress_runs, encode_bitmap
from tests.geometry.mask_cases import (
    encode_compressed_rle,
    encode_uncompressed_rle,
    generate_bitmap,
)


def test_bitmaps_encode_as_in_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(400):
        bitmap = generate_bitmap(rng, *rng.integers(1, 50, 2))
        runs = encode_bitmap(np.ascontiguousarray(bitmap) * 255)
        assert runs.tolist() == encode_uncompressed_rle(bitmap)["counts"]
        assert compress_runs(runs).decode() == encode_compressed_rle(bitmap)["counts"]


def test_long_runs_and_large_deltas_compress_as_in_pycocotools():
    runs = [0, 15, 16, 511, 512, 20_000_000, 1, 3, 5_000_000, 17, 4_998_925]
    expected = reference.frPyObjects({"size": [5000, 6000], "counts": runs}, 5000, 6000)
    assert compress_runs(runs) == expected["counts"]


def test_bitmap_must_be_two_dimensional():
    with pytest.raises(ValueError, match=r"\(H, W\).*\(1, 4, 4\)"):
        encode_bitmap(np.zeros((1, 4, 4)))
