"""Inputs that other converters are known to corrupt. Those of one format are in its own tests."""

import json

import numpy as np
import pytest
from pycocotools import mask as mask_utils

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from tests.formats.trials import expect_located_error
from tests.support import build_dataset, count_codes, write_tree

TRIANGLE = [[2, 2, 12, 2, 2, 12]]


def write_coco(directory, *annotations, category_ids=(1,)):
    document = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 20, "height": 20, "camera": "left"}],
        "categories": [{"id": number, "name": f"class {number}"} for number in category_ids],
        "annotations": [
            {"id": 10 * number, "image_id": 7, "category_id": category_ids[0]} | annotation
            for number, annotation in enumerate(annotations, 1)
        ],
    }
    return write_tree(directory, {"in.json": json.dumps(document)}) / "in.json", document


def make_ring_mask():
    pixels = np.zeros((20, 20), np.uint8, order="F")
    pixels[2:12, 2:12], pixels[5:9, 5:9] = 1, 0
    return {"size": [20, 20], "counts": mask_utils.encode(pixels)["counts"].decode()}


def test_coco_to_coco_keeps_vertices_holes_ids_and_keys_and_infers_no_crowd(tmp_path):
    box = {"bbox": [2, 2, 10, 10], "category_id": 5}
    shapes = {"segmentation": TRIANGLE, "track": 3}, {"segmentation": make_ring_mask()}
    path, before = write_coco(tmp_path, *(box | shape for shape in shapes), category_ids=(0, 5, 90))
    dtk.convert(path, tmp_path / "out.json", strict=True)
    after = json.loads((tmp_path / "out.json").read_text())
    assert (after["images"], after["categories"]) == (before["images"], before["categories"])
    areas = [annotation.pop("area") for annotation in after["annotations"]]
    assert after["annotations"] == [
        annotation | {"iscrowd": 0} for annotation in before["annotations"]
    ]
    assert areas[1] == 10 * 10 - 4 * 4


def test_a_polygon_of_two_points_is_listed_and_never_read_as_a_box(tmp_path):
    line = {"segmentation": [[1, 1, 15, 15]]}
    path, _ = write_coco(tmp_path, line | {"bbox": [2, 2, 10, 10]})
    assert "polygon" in " ".join(map(str, dtk.check(path).problems))
    for name in ("yolo", "cvat", "labelme"):
        losses = dtk.convert(path, tmp_path / name, name).losses
        objects = dtk.load(tmp_path / name, sizes_from=path).objects
        assert np.allclose(objects.box, [[2, 2, 10, 10]]) and "mask-dropped" in count_codes(
            losses, "warning"
        ), name
    with expect_located_error(dtk.DataError, "short-polygon", record=1):
        dtk.load(write_coco(tmp_path, line)[0])


def test_index_outside_class_list_is_located(tmp_path):
    write_tree(tmp_path, {"classes.txt": "cat\n", "a.txt": "0 .5 .5 .2 .2\n1 .5 .5 .2 .2\n"})
    with expect_located_error(dtk.DataError, "class-index", file="a.txt", line=2):
        dtk.load(tmp_path)


@pytest.mark.parametrize("name", WRITTEN_FORMATS)
def test_images_with_colliding_names_keep_their_objects(tmp_path, name):
    names = ["a.jpg", "a.png", "A.jpg", "x/a.jpg", "X/a.jpg", "../a.jpg", "é.jpg", "e\u0301.jpg"]
    boxes = [[index, 0, 10, 10] for index in range(len(names))]
    dtk.save(build_dataset(boxes, names, list(range(len(names)))), tmp_path / "out", name)
    files = [str(path).lower() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(set(files)) == len(files) and all(f"{tmp_path}/out/".lower() in f for f in files)
    assert sorted(dtk.load(tmp_path / "out").objects.image) == list(range(len(names)))


def test_infinite_score_is_located(tmp_path):
    write_tree(tmp_path, {"a.txt": "0 .5 .5 .2 .2 .9\n0 .5 .5 .2 .2 1e999\n0 .4 .4 .2 .2 .8\n"})
    with expect_located_error(dtk.DataError, "malformed", file="a.txt", line=2):
        dtk.load_detections(tmp_path, build_dataset([]), names=["cat"])


def test_open_images_headers_may_have_spaces(tmp_path):
    files = {
        "boxes.csv": "Image ID,Label Name,X Min,X Max,Y Min,Y Max\na,/m/1,0.25,0.5,0,1\n",
        "classes.csv": "Label Name,Display Name\n/m/1,Cat\n",
    }
    data = dtk.load(write_tree(tmp_path, files))
    assert data.categories.name.tolist() == ["Cat"]
    assert data.objects.box.tolist() == [[0.25, 0, 0.25, 1]]


def test_empty_box_file_is_an_error(tmp_path):
    write_tree(
        tmp_path, {"val-images.csv": "ImageID,Subset\na,val\n", "val-annotations-bbox.csv": ""}
    )
    with expect_located_error(dtk.DataError, "nothing-readable", file="val-annotations-bbox.csv"):
        dtk.load(tmp_path)


def test_malformed_line_in_kaggle_csv_is_an_error(tmp_path):
    text = "ImageId,PredictionString\na,n01440764 1 1 5 5\nEnd of table\n"
    with expect_located_error(dtk.DataError, "malformed", line=3):
        dtk.load(write_tree(tmp_path, {"LOC_val_solution.csv": text}))
