"""An object without a declared area has its mask's, whichever fields are read."""

import json

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import Masks
from tests.support import build_dataset


@pytest.mark.parametrize("area", [None, np.array([np.nan])])
@pytest.mark.parametrize("format_name", ["coco", "cvat", "labelme", "parquet", "yolo"])
def test_area_range_is_the_same_for_a_path_and_a_loaded_dataset(format_name, area, tmp_path):
    # The box has 1,600 pixels, which is medium. The triangle has half of them, which is small.
    box, masks = [10, 10, 40, 40], Masks.from_segmentations([[[10, 10, 50, 10, 10, 50]]])
    dataset = build_dataset([box], mask=masks, area=area)
    dtk.save(dataset, path := tmp_path / "truth", format_name)
    result = {"image_id": "a", "category_id": "cat", "bbox": box, "score": 0.9}
    (results_path := tmp_path / "results.json").write_text(json.dumps([result]))
    for truth in (path, dtk.load(path, sizes_from=dataset)):
        metrics = dtk.evaluate(truth, results_path, protocol="coco", sizes_from=dataset).metrics
        assert metrics["APs"] == pytest.approx(1)
        assert np.isnan(metrics["APm"])
