"""Every public set loads with the counts that its description gives."""

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.formats.generated import count_values
from tests.formats.yolo.samples import read_rows
from tests.support import count_codes, expect_error


@pytest.mark.parametrize(
    ("path", "split", "name", "expected"),
    [
        (
            "voc2007-test",
            None,
            "voc",
            {"images": 4952, "objects": 14976, "difficult": 2944, "parts": 1512},
        ),
        (
            "ilsvrc-det-val2",
            None,
            "imagenet",
            {"images": 9917, "objects": 26782, "empty": 677, "classes": 200},
        ),
        (
            "voc2012-part",
            None,
            "voc",
            {"images": 9969, "objects": 26599, "difficult": 3410, "with parts": 610},
        ),
        (
            "coco-samples/instances_val2014_100.json",
            None,
            "coco",
            {"images": 100, "objects": 839, "crowd": 9},
        ),
        ("coco-samples/lvis_val_100.json", None, "coco", {"images": 100}),
        ("ap-worked-example", None, "voc", {"images": 7, "objects": 15}),
        ("tool-exports/bccd-voc", None, "voc", {"images": 364, "objects": 4888}),
        ("tool-exports/roboflow-yolo", "test", "yolo", {"images": 138, "objects": 2554}),
        ("tool-exports/roboflow-yolo", "valid", "yolo", {"images": 274, "objects": 5420}),
        ("tool-exports/roboflow-yolo/test", None, "yolo", {"objects": 2554, "classes": 9}),
        ("tool-exports/roboflow-yolo", None, "yolo", {"images": 412, "objects": 7974}),
        ("tool-exports/voc-actions", None, "voc", {"images": 2}),
        ("tool-exports/labelme-primitives", None, "labelme", {"images": 1}),
        ("tool-exports/labelme-bbox_detection", None, "labelme", {"images": 3}),
        ("tool-exports/labelme-instance_segmentation", None, "labelme", {"images": 3}),
        ("tool-exports/datumaro-cvat/for_images/export_task", None, "cvat", {"images": 2}),
        ("tool-exports/datumaro-cvat/for_images/export_project", None, "cvat", {"images": 6}),
        ("tool-exports/datumaro-open_images/v6", None, "openimages", {"images": 4}),
    ],
)
def test_counts(real_data, path, split, name, expected):
    archive, _, rest = path.partition("/")
    data = dtk.load(real_data(archive) / rest, split=split)
    objects = data.objects
    part_counts = [] if objects.parts is None else [len(parts) for parts in objects.parts if parts]
    actual = {
        "images": len(data.images),
        "objects": len(objects),
        "classes": len(data.categories),
        "empty": len(data.images) - len(set(objects.image)),
        "difficult": objects.flag("difficult").sum(),
        "crowd": objects.flag("crowd").sum(),
        "parts": sum(part_counts),
        "with parts": len(part_counts),
    }
    assert (data.format, {key: actual[key] for key in expected}) == (name, expected)


def test_video_tracks_are_rejected(real_data):
    with expect_error(dtk.DataError, "cvat-video"):
        dtk.load(real_data("tool-exports") / "datumaro-cvat/for_video")


@pytest.mark.parametrize(
    "form",
    [
        "coco_format_v1",
        "coco_format_v2",
        *(f"{name}_format" for name in ("imagenet", "cvat", "labelme", "openimages", "yolo")),
    ],
)
def test_one_dataset_agrees_in_every_format(real_data, form):
    root = real_data("one-set-many-formats") / "gts"

    def summarize_objects(data):
        objects = data.objects
        names = data.images.names[objects.image], data.categories.name[objects.category]
        rows = sorted(zip(*names, objects.box.round(1).tolist(), objects.box.tolist(), strict=True))
        corners = np.array([[x, y, x + w, y + h] for *_, (x, y, w, h) in rows])
        return len(data.images), [row[:2] for row in rows], corners

    voc = dtk.load(root / "pascalvoc_format", pixels="continuous")
    count, names, corners = summarize_objects(
        dtk.load(root / form, pixels="continuous", sizes_from=voc)
    )
    assert (count, len(names), voc.objects.flag("difficult").sum()) == (100, 273, 38)
    assert names == summarize_objects(voc)[1]
    assert np.abs(corners - summarize_objects(voc)[2]).max() <= 0.001


def test_roboflow_export_round_trips_through_coco(real_data, tmp_path):
    root = real_data("tool-exports") / "roboflow-yolo"
    dtk.convert(root, tmp_path / "hub.json", split="test", strict=True)
    assert not count_codes(
        dtk.convert(tmp_path / "hub.json", tmp_path / "out", "yolo").losses, "warning"
    )
    files = sorted((root / "test/labels").iterdir())
    assert len(files) == 138
    for file in files:
        written = read_rows(tmp_path / "out/labels/test" / file.name)
        assert written == [pytest.approx(row, abs=1e-12) for row in read_rows(file)]


@pytest.mark.parametrize(
    "path",
    [
        "coco-samples/instances_val2014_100.json",
        "coco-samples/keypoints_one_image.json",
        "one-set-many-formats/gts/cvat_format",
        "one-set-many-formats/gts/pascalvoc_format",
        "tool-exports/voc-actions",
        "tool-exports/labelme-primitives",
        "tool-exports/labelme-instance_segmentation",
        "tool-exports/datumaro-cvat/for_images/export_project",
    ],
)
def test_real_files_round_trip_through_coco(real_data, tmp_path, path):
    archive, _, rest = path.partition("/")
    before = dtk.convert(
        real_data(archive) / rest, tmp_path / "hub.json", keep_private=True
    ).dataset
    dtk.convert(tmp_path / "hub.json", tmp_path / "out", before.format, keep_private=True)
    assert count_values(before) - count_values(dtk.load(tmp_path / "out")) == {}
