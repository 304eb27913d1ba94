from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image

import datasets_toolkit as dtk
from datasets_toolkit.schema import Masks, Ragged, make_id_column, make_object_column
from tests.formats.yolo.samples import read_rows
from tests.support import (
    build_dataset,
    count_codes,
    get_split_image_names,
    replace_columns,
    write_tree,
)

BOX = [80, 30, 40, 40]
ROW = [0, 0.5, 0.5, 0.2, 0.4]
TRIANGLE = [80, 30, 120, 30, 100, 70]


def write_yolo(data, root, **options):
    """Return the warning counts, the rows of image `a`, and the content of data.yaml."""
    losses = dtk.save(data, root / "out", "yolo", **options)
    config = yaml.safe_load((root / "out/data.yaml").read_text())
    return (
        count_codes(losses, "warning"),
        read_rows(next((root / "out/labels").rglob("a.txt"))),
        config,
    )


def compute_area(ring):
    x, y = np.reshape(ring, (-1, 2)).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def test_class_ids_with_gaps_become_indices(tmp_path):
    data = build_dataset([BOX], classes=["no", "007", "a: b"], category=[2])
    data = replace(data, categories=data.categories.with_columns(id=make_id_column([0, 7, 90])))
    losses, rows, config = write_yolo(data, tmp_path)
    assert (losses, rows) == ({"id-renumbered": 3}, [[2, *ROW[1:]]])
    assert config["names"] == {0: "no", 1: "007", 2: "a: b"}


def test_boxes_are_clipped_to_unit_range(tmp_path):
    boxes = [[-20, 50, 60, 80], [0, 0, 200.01, 100], [300, 0, 9, 9], [50, 50, -9, 9], [9, 9, 0, 0]]
    losses, rows, _ = write_yolo(build_dataset(boxes), tmp_path)
    assert rows == [[0, 0.1, 0.75, 0.2, 0.5], [0, 0.5, 0.5, 1, 1], [0, 0.045, 0.09, 0, 0]]
    assert losses == {"box-clipped": 2, "object-dropped": 2}


def test_decimal_coordinates_round_trip(tmp_path):
    boxes = np.random.default_rng(1).uniform(0, 45, (500, 4)).round(5)
    data = build_dataset(boxes)
    sizes = {"width": np.array([4033]), "height": np.array([97])}
    data = replace(data, images=data.images.with_columns(**sizes))
    dtk.save(data, tmp_path / "out", "yolo", strict=True)
    assert dtk.load(tmp_path / "out", sizes_from=data).objects.box.tolist() == boxes.tolist()


def test_images_never_share_a_label_file(tmp_path):
    names = ["a.jpg", "a.png", "A.JPG", "images/a.jpg", "x/images/b.jpg", "../a.jpg"]
    sources = write_tree(
        tmp_path, {f"{row}.{name[-3:]}": (200, 100) for row, name in enumerate(names)}
    )
    data = build_dataset([[row, 0, 9, 9] for row in range(6)], names, image=list(range(6)))
    image_paths = make_object_column(sorted(map(str, sources.iterdir())))
    data = replace(data, images=data.images.with_columns(picture=image_paths))
    assert write_yolo(data, tmp_path, images="copy")[0] == {"image-renamed": 5}
    reloaded = dtk.load(tmp_path / "out")
    assert sorted(reloaded.objects.box[:, 0]) == sorted(reloaded.objects.image) == list(range(6))
    for image_path in map(str, (tmp_path / "out/images").rglob("*.*")):  # By Ultralytics' rule.
        assert (
            len(
                read_rows(
                    tmp_path / ("/labels/".join(image_path.rsplit("/images/", 1))[:-3] + "txt")
                )
            )
            == 1
        )


def test_parts_are_joined_without_adding_area(tmp_path):
    parts = [[0, 0, 20, 0, 20, 20, 0, 20], TRIANGLE, [150, 80, 190, 80, 190, 90, 150, 90]]
    masks = Masks.from_segmentations([parts, [TRIANGLE], parts[:2]])
    losses, rows, _ = write_yolo(
        build_dataset([[0, 0, 190, 90], BOX, [0, 0, 120, 70]], mask=masks), tmp_path
    )
    assert losses == {"shape-simplified": 2}
    assert [compute_area(row[1:]) * 200 * 100 for row in rows] == pytest.approx([1600, 800, 1200])


def test_dataset_never_mixes_boxes_and_polygons(tmp_path):
    run_lengths = {"size": [100, 200], "counts": [20_000]}
    masks = Masks.from_segmentations([[TRIANGLE], run_lengths, [[80, 30, 120, 70]], None])
    data = build_dataset(
        [[79, 30, 41, 40], BOX, BOX, BOX], ["a.jpg", "b.jpg"], [0, 0, 0, 1], mask=masks
    )
    losses, rows, _ = write_yolo(data, tmp_path)
    assert losses == {"mask-dropped": 2, "box-as-polygon": 3, "box-changed": 1}
    assert rows == [
        [0, 0.4, 0.3, 0.6, 0.3, 0.5, 0.7],
        *[[0, 0.4, 0.3, 0.6, 0.3, 0.6, 0.7, 0.4, 0.7]] * 2,
    ]
    assert read_rows(tmp_path / "out/labels/b.txt") == rows[1:2]
    losses, rows, _ = write_yolo(data, tmp_path, shapes="boxes", force=True)
    assert (losses, rows[1:]) == ({"mask-dropped": 3}, [ROW, ROW])


def test_keypoints_are_written_with_names_and_flip_idx(tmp_path):
    points = Ragged.from_lists([[100, 50, 2, 250, 50, 2, 90, 40, 1], []])
    data = build_dataset(
        [BOX, BOX], keypoints=points, mask=Masks.from_segmentations([[TRIANGLE], None])
    )
    names = ["nose", "left_eye", "right_eye"]
    data = replace(
        data, categories=data.categories.with_columns(keypoints=make_object_column([names]))
    )
    losses, rows, config = write_yolo(data, tmp_path)
    assert rows == [[*ROW, 0.5, 0.5, 2, 0, 0, 0, 0.45, 0.4, 1], ROW + [0] * 9]
    assert losses == {"mask-dropped": 1, "keypoint-dropped": 1, "keypoints-padded": 1}
    keys = [config[key] for key in ("kpt_shape", "flip_idx", "kpt_names")]
    assert keys == [[3, 3], [0, 2, 1], {0: names}]
    losses, rows, _ = write_yolo(data, tmp_path, shapes="polygons", force=True)
    assert (losses["keypoints-dropped"], len(rows[0])) == (1, 7)


def test_scores_make_predictions_that_are_not_clipped(tmp_path):
    data = build_dataset([[180, 30, 40, 40]], score=np.array([0.25]))
    assert write_yolo(data, tmp_path, keep_scores=True)[:2] == ({}, [[0, 1, 0.5, 0.2, 0.4, 0.25]])
    detections = dtk.load_detections(tmp_path / "out", data)
    assert (detections.box.tolist(), detections.score.tolist()) == ([[180, 30, 40, 40]], [0.25])


@pytest.mark.parametrize(
    ("splits", "train", "val"),
    [
        ({}, "images", None),
        ({"train": [0, 1], "val": [2], "test": [3]}, "images/train", "images/val"),
        ({"train2017": [0], "valid": [1]}, "images/train2017", "images/valid"),
        ({"trainval": [0, 1], "test": [2, 3]}, "images/trainval", None),
        ({"trainval": [0, 1], "train": [0], "val": [1]}, "images/train", "images/val"),
        ({"train": [0, 1, 2], "val": [2, 3]}, "train.txt", "images/val"),
        (
            {"../train": [0], "images": [1], "Val": [2], "names": [3]},
            "images/_._train",
            "images/Val",
        ),
        ({"train": [0, 1, 2, 3], "val": [0, 1, 2, 3]}, "images/val", "images/val"),
    ],
)
def test_splits_round_trip(tmp_path, splits, train, val):
    data = build_dataset([BOX], ["a.jpg", "b.jpg", "sub/c.jpg", "d e.jpg"], splits=splits)
    _, _, config = write_yolo(data, tmp_path)
    assert (config["train"], config["val"]) == (train, val)
    reloaded = dtk.load(tmp_path / "out")
    assert (get_split_image_names(reloaded), len(reloaded.images), reloaded.problems) == (
        get_split_image_names(data),
        4,
        (),
    )


def test_exif_rotation_is_reported(tmp_path):
    data = build_dataset([BOX])
    image_path = write_tree(tmp_path, {"a.jpg": (200, 100, 6)}) / "a.jpg"
    data = replace(
        data, images=data.images.with_columns(picture=make_object_column([str(image_path)]))
    )
    assert write_yolo(data, tmp_path, images="link")[0] == {"size-mismatch": 1}


def test_download_key_is_dropped(tmp_path):
    data = replace(build_dataset([BOX]), metadata={"yolo": {"download": "print()", "channels": 1}})
    losses, _, config = write_yolo(data, tmp_path)
    assert (losses, config["channels"], "download" in config) == (
        {"field-dropped": 1},
        1,
        False,
    )


def test_scores_are_dropped_by_default(tmp_path):
    dataset = build_dataset([BOX], score=np.array([0.25]))
    assert write_yolo(dataset, tmp_path)[:2] == ({"field-dropped": 1}, [ROW])


def test_polygon_outside_its_image_leaves_the_box(tmp_path):
    masks = Masks.from_segmentations([[[-10, -20, -60, -20, -60, 80]]])
    losses, rows, _ = write_yolo(build_dataset([BOX], mask=masks), tmp_path)
    assert (losses, rows) == ({"mask-dropped": 1}, [ROW])


def test_polygon_is_cut_at_the_edge(tmp_path):
    masks = Masks.from_segmentations([[[-40, 50, 40, 10, 40, 90]]])
    losses, rows, _ = write_yolo(build_dataset([[-40, 10, 80, 80]], mask=masks), tmp_path)
    # The edges from (-40, 50) to (40, 10) and to (40, 90) cross x = 0 at y = 30 and y = 70.
    assert losses == {"box-clipped": 1}
    assert rows == [pytest.approx([0, 0, 0.3, 0.2, 0.1, 0.2, 0.9, 0, 0.7])]


@pytest.mark.parametrize(
    ("centre", "length", "is_unchanged"),
    [((10, 50), 60, True), ((-9, 50), 60, False), ((99, 50), 400, False)],
)
def test_oriented_box_over_the_edge_stays_a_rectangle(tmp_path, centre, length, is_unchanged):
    axes = np.array([[0.8 * length, 0.6 * length], [-12, 16]]) / 2
    corners = centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ axes
    box = [*corners.min(axis=0), *np.ptp(corners, axis=0)]
    masks = Masks.from_segmentations([[corners.ravel().tolist()]])
    losses, rows, _ = write_yolo(build_dataset([box], mask=masks), tmp_path)
    points = np.reshape(rows[0][1:], (4, 2))
    # Ultralytics validates the centre and size of a polygon's bounding box.
    assert (np.abs(points.mean(axis=0) - 0.5) <= 0.5).all() and np.ptp(points, axis=0).max() < 1.001
    edges = np.diff(points * [200, 100], axis=0)
    directions = edges / np.linalg.norm(edges, axis=1, keepdims=True)
    assert np.allclose(directions, [[0.8, 0.6], [-0.6, 0.8], [-0.8, -0.6]])
    assert np.allclose(points * [200, 100], corners) == is_unchanged
    assert losses == ({} if is_unchanged else {"box-clipped": 1})


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_image_files_get_formats_that_ultralytics_reads(tmp_path, mode):
    formats = {"a.jfif": "JPEG", "b.gif": "GIF", "c.jpg": "GIF", "d.ppm": "PPM", "e.BMP": "BMP"}
    for name, image_format in formats.items():
        Image.new("RGB", (200, 100), "red").save(tmp_path / name, image_format)
    paths = make_object_column(str(tmp_path / name) for name in formats)
    dataset = replace_columns(build_dataset([BOX], list(formats)), "images", picture=paths)
    losses = write_yolo(dataset, tmp_path, images=mode)[0]
    assert losses == {"picture-renamed": 1, "image-reencoded": 3}
    names = sorted(path.name for path in (tmp_path / "out/images").iterdir())
    assert names == ["a.jpg", "b.png", "c.png", "d.png", "e.BMP"]
    with Image.open(tmp_path / "out/images/c.png") as image:
        assert (image.format, image.convert("RGB").getpixel((0, 0))) == ("PNG", (255, 0, 0))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Nose,L_Eye,R_Eye", [0, 2, 1]),
        ("Left Eye,Right Eye,tail", [1, 0, 2]),
        ("LEar,rear_paw_l,REar,rear_paw_r", [2, 3, 0, 1]),
        ("topLeft,topRight,front-l-paw,front-r-paw", [1, 0, 3, 2]),
        ("left_eye,right_eye,left_ear", None),
        ("head,tail", None),
    ],
)
def test_flip_idx_pairs_left_with_right(tmp_path, names, expected):
    names = names.split(",")
    dataset = build_dataset([BOX], keypoints=Ragged.from_lists([[100, 50, 2] * len(names)]))
    dataset = replace_columns(dataset, "categories", keypoints=make_object_column([names]))
    assert write_yolo(dataset, tmp_path)[2].get("flip_idx") == expected


@pytest.mark.parametrize(
    ("names", "label_path"),
    [(["train/a.jpg", "val/a.jpg"], "val/a.txt"), (["train/a.jpg", "val/b.jpg"], "val/val/b.txt")],
)
def test_names_that_start_with_their_split_round_trip(tmp_path, names, label_path):
    dataset = build_dataset([BOX], names, splits={"train": [0], "val": [1]})
    write_yolo(dataset, tmp_path)
    assert (tmp_path / "out/labels" / label_path).is_file()
    assert get_split_image_names(dtk.load(tmp_path / "out")) == get_split_image_names(dataset)
