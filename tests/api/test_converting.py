import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from tests.support import EXAMPLE, build_dataset, count_codes, expect_error, write_tree

VOC = EXAMPLE / "VOC2007"
BOX = [80, 30, 40, 40]
ZERO_BASED_XML = """<annotation><filename>a.jpg</filename><size>
<width>200</width><height>100</height></size><object><name>cat</name><bndbox>
<xmin>0</xmin><ymin>1</ymin><xmax>40</xmax><ymax>50</ymax></bndbox></object></annotation>"""


def read_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_output_format_is_inferred_from_unambiguous_suffix(tmp_path, cli):
    assert cli("convert", VOC, tmp_path / "a.JSON", "--json").json["format"] == "coco"
    invocation = cli("convert", VOC, tmp_path / "a.txt")
    assert invocation.status == 2 and "--to" in invocation.err


def test_strict_reports_losses_and_writes_nothing(tmp_path, cli):
    invocation = cli("convert", VOC, tmp_path / "out", "--to", "yolo", "--strict", "--json")
    assert (invocation.status, os.listdir(tmp_path)) == (1, [])
    assert {"flag-dropped", "strict"} <= {
        problem["code"] for problem in invocation.json["problems"]
    }
    assert cli("convert", VOC, tmp_path / "out.json", "--strict").status == 0


@pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
def test_box_only_dataset_has_no_losses_in_any_format(tmp_path, format_name):
    assert not count_codes(
        dtk.save(build_dataset([BOX]), tmp_path / "out", format_name, strict=True), "warning"
    )


@pytest.mark.parametrize("format_name", [name for name in WRITTEN_FORMATS if name != "parquet"])
@pytest.mark.parametrize("copy_mode", ["copy", "link"])
def test_image_files_are_copied_or_linked(tmp_path, format_name, copy_mode):
    source = dtk.convert(VOC, tmp_path / "out", format_name, images=copy_mode).dataset
    image_paths = list(map(Path, dtk.load(tmp_path / "out").images.picture))
    assert [path.read_bytes() for path in image_paths] == [
        Path(path).read_bytes() for path in source.images.picture
    ]
    assert {(path.is_symlink(), path.is_relative_to(tmp_path)) for path in image_paths} == {
        (copy_mode == "link", True)
    }


def test_copying_images_requires_image_files_and_output_directory(tmp_path):
    with expect_error(dtk.UsageError, "missing-image", "images_dir"):
        dtk.save(build_dataset([BOX]), tmp_path / "out", "yolo", images="copy")
    with expect_error(dtk.UsageError, "needs-folder"):
        dtk.convert(VOC, tmp_path / "out.json", images="copy")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("format_name", ["imagenet", "yolo", "cvat", "labelme", "openimages"])
def test_zero_in_one_based_voc_is_clipped_to_origin(tmp_path, format_name):
    source = write_tree(tmp_path / "voc", {"a.xml": ZERO_BASED_XML})
    result = dtk.convert(source, tmp_path / "out", format_name, pixels="one-based")
    assert result.dataset.objects.box.tolist() == [[-1, 0, 41, 50]]
    assert count_codes(result.losses, "warning") == {"box-clipped": 1}
    assert dtk.load(tmp_path / "out", sizes_from=source).objects.box.tolist() == [[0, 0, 40, 50]]


@pytest.mark.parametrize(
    ("options", "expected_corners"),
    [
        ({}, "<xmin>0</xmin><ymin>1</ymin>"),
        ({"pixels": "continuous"}, "<xmin>0</xmin><ymin>1</ymin>"),
        ({"pixels": "one-based", "to_pixels": "continuous"}, "<xmin>0</xmin><ymin>0</ymin>"),
        ({"pixels": "continuous", "to_pixels": "one-based"}, "<xmin>1</xmin><ymin>2</ymin>"),
    ],
)
def test_voc_to_voc_keeps_coordinates_without_to_pixels(tmp_path, options, expected_corners):
    dtk.convert(
        write_tree(tmp_path / "voc", {"a.xml": ZERO_BASED_XML}), tmp_path / "out", "voc", **options
    )
    assert expected_corners in "".join((tmp_path / "out/Annotations/a.xml").read_text().split())


def test_voc_to_coco_adds_no_data_and_has_ap_of_one_against_itself(tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    objects = dtk.convert(VOC, tmp_path / "out.json").dataset.objects
    document = json.loads((tmp_path / "out.json").read_text())
    records = document["annotations"]
    assert objects.flag("difficult").any() and not any(record["iscrowd"] for record in records)
    assert [record["id"] for record in records] == list(range(1, len(objects) + 1))
    assert not document["licenses"]
    truth = COCO(tmp_path / "out.json")
    evaluator = COCOeval(
        truth, truth.loadRes([{**record, "score": 1} for record in records]), "bbox"
    )
    for step in (evaluator.evaluate, evaluator.accumulate, evaluator.summarize):
        step()
    assert evaluator.stats[0] == pytest.approx(1)


def test_splits_share_one_class_map(tmp_path):
    def format_split_json(name):
        annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": BOX}
        image = {"id": 1, "file_name": f"{name}.jpg", "width": 200, "height": 100}
        categories = [{"id": 1, "name": name}]
        return json.dumps(
            {"images": [image], "annotations": [annotation], "categories": categories}
        )

    files = {
        "annotations/instances_train.json": format_split_json("cat"),
        "annotations/instances_val.json": format_split_json("dog"),
    }
    dtk.convert(write_tree(tmp_path / "coco", files), tmp_path / "out", "yolo")
    labels = tmp_path / "out/labels"
    label_texts = [(labels / name).read_text() for name in ("train/cat.txt", "val/dog.txt")]
    assert [text.split()[0] for text in label_texts] == ["0", "1"]


@pytest.mark.parametrize("format_name", ["voc", "imagenet", "yolo", "openimages"])
def test_rotated_box_becomes_enclosing_box_or_polygon(tmp_path, format_name):
    source = write_tree(
        tmp_path / "obb", {"a.txt": "0 .5 .2 .8 .5 .5 .8 .2 .5", "a.jpg": (200, 100)}
    )
    losses = dtk.convert(source, tmp_path / "out", format_name).losses
    objects = dtk.load(tmp_path / "out", sizes_from=source).objects
    assert np.allclose(objects.box, [[40, 20, 120, 60]])
    assert count_codes(losses, "warning") == (
        {} if objects.mask is not None else {"mask-dropped": 1}
    )


SELF_KILLING_PROGRAM = """
import os, signal, sys
import datasets_toolkit as dtk

def kill_on_fifth_write(event, arguments, written=[]):
    if event == "open" and ".dtk-partial" in str(arguments[0]):
        written.append(arguments[0])
        if len(written) == 5:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_on_fifth_write)
dtk.convert(*sys.argv[1:], force=True, images="copy")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("format_name", ["yolo", "coco"])
def test_killed_conversion_keeps_source_and_previous_output(tmp_path, format_name):
    dtk.convert(VOC, tmp_path / "source", "voc", images="copy")
    dtk.save(build_dataset([BOX]), tmp_path / "out", format_name)
    files_before = read_files(tmp_path)
    command = [
        sys.executable,
        "-c",
        SELF_KILLING_PROGRAM,
        tmp_path / "source",
        tmp_path / "out",
        format_name,
    ]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    files_after = read_files(tmp_path)
    assert len(files_after) > len(files_before)
    assert {
        path: files_after[path] for path in files_after if ".dtk-partial" not in str(path)
    } == files_before
    assert (
        len(
            dtk.convert(
                tmp_path / "source", tmp_path / "out", format_name, force=True
            ).dataset.images
        )
        == 12
    )
