import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import datasets_toolkit as dtk
from datasets_toolkit.api.loading import read_dataset
from datasets_toolkit.formats.labelme import layout
from datasets_toolkit.schema import Masks, Ragged, make_object_column
from tests.formats.trials import (
    assert_mutations_load_or_raise,
    build_small_dataset,
    round_trip_through_coco,
)
from tests.support import (
    capture_error,
    count_codes,
    get_split_image_names,
    replace_columns,
    write_tree,
)


def encode_png(pixels):
    file = io.BytesIO()
    Image.fromarray(np.array(pixels, np.uint8)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def make_shape(shape_type, points, label="cat", **fields):
    defaults = {"group_id": None, "description": "", "flags": {}}
    return {"label": label, "points": points, "shape_type": shape_type, **defaults, **fields}


BOX = make_shape("rectangle", [[10, 20], [40, 60]], flags={"asleep": True}, description="tabby")
SHAPES = [
    BOX,
    make_shape("point", [[15, 25]], "nose", group_id=4),
    make_shape("circle", [[50, 40], [53, 44]]),
    make_shape("polygon", [[0, 0], [4, 0], [0, 4]], "dog", group_id=0),
    make_shape("polygon", [[8, 8], [9, 8], [8, 9]], "dog", group_id=0, description="tail"),
    make_shape("oriented_rectangle", [[5, 0], [10, 5], [5, 10], [0, 5]]),
    make_shape("mask", [[5, 6], [7, 7]], mask=encode_png([[0, 1, 1], [0, 0, 0]])),
    make_shape("linestrip", [[0, 0], [9, 9], [0, 9]], "lead"),
]


def make_document(shapes=SHAPES, **fields):
    image_fields = {"imagePath": "a.png", "imageData": None, "imageHeight": 80, "imageWidth": 100}
    return {
        "version": "5.4.1",
        "flags": {"night": False},
        "shapes": shapes,
        **image_fields,
        **fields,
    }


def read_shapes(directory):
    return json.loads((directory / "a.json").read_text())["shapes"]


@pytest.fixture
def write_label_file(tmp_path):
    def write(shapes=SHAPES, name="a.json", **fields):
        path = tmp_path / "in" / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(json.dumps(make_document(shapes, **fields)))
        return path

    return write


def test_every_shape_type_is_read(write_label_file):
    dataset = dtk.load(write_label_file())
    objects = dataset.objects
    assert objects.box.tolist() == [
        [10, 20, 30, 40],
        [45, 35, 10, 10],
        [0, 0, 9, 9],
        [0, 0, 10, 10],
        [6, 6, 2, 1],
    ]
    assert dataset.categories.name.tolist() == ["cat", "dog"]
    assert not dataset.declares_classes
    assert objects.attributes[0] == {"asleep": True}
    assert objects.source_record.tolist() == [1, 3, 4, 6, 7]
    assert count_codes(dataset.problems)["not-an-object"] == 2


def test_corners_are_accepted_in_any_order(write_label_file):
    assert dtk.load(
        write_label_file([make_shape("rectangle", [[40, 20], [10, 60]])])
    ).objects.box.tolist() == [[10, 20, 30, 40]]


def test_round_trip_through_coco_is_lossless(write_label_file, tmp_path):
    fields = {
        "imagePath": "..\\pictures\\a.png",
        "camera": [1],
    }
    dtk.save(
        round_trip_through_coco(dtk.load(write_label_file(**fields)), tmp_path),
        tmp_path / "back",
        "labelme",
    )
    assert json.loads((tmp_path / "back" / "a.json").read_text()) == make_document(**fields)


def test_edited_mask_replaces_original_shape(write_label_file, tmp_path):
    polygon = [45, 35, 55, 35, 55, 45]
    edited = replace_columns(
        dtk.load(write_label_file(SHAPES[2:3])),
        "objects",
        mask=Masks.from_segmentations([[polygon]]),
    )
    assert set(count_codes(dtk.save(edited, tmp_path / "out", "labelme"))) == {"shape-simplified"}
    assert dtk.load(tmp_path / "out").objects.mask.get_segmentation(0) == [polygon]


def test_embedded_image_gives_size_and_is_kept_only_if_requested(write_label_file, tmp_path):
    path = write_label_file([BOX], imageData=encode_png(np.zeros((7, 9))), imageWidth=None)
    dataset = read_dataset(path, {}, frozenset())
    assert (dataset.images.width[0], dataset.images.height[0], dataset.images.extra) == (9, 7, None)
    dtk.save(dtk.load(path), tmp_path / "out", "labelme")
    document = json.loads((tmp_path / "out" / "a.json").read_text())
    assert document["imageData"] == json.loads(path.read_text())["imageData"]


def test_image_file_gives_missing_size(write_label_file):
    path = write_label_file([BOX], imageWidth=None, imageHeight=None)
    Image.new("L", (9, 7)).save(path.with_suffix(".png"))
    images = dtk.load(path.parent).images
    assert (images.width[0], images.height[0], images.picture[0]) == (
        9,
        7,
        str(path.with_suffix(".png")),
    )


def test_stale_image_path_does_not_claim_another_image_file(write_label_file):
    for name in "ab":
        path = write_label_file([BOX], f"{name}.json")
        Image.new("L", (100, 80)).save(path.with_suffix(".png"))
    images = dtk.load(path.parent).images
    assert images.names.tolist() == ["a", "b"]
    assert [path[-5:] for path in images.picture] == ["a.png", "b.png"]


def test_many_files_join_in_order_on_an_executor(write_label_file):
    for number in range(70):
        path = write_label_file(
            [{**BOX, "label": f"c{69 - number:02}"}], f"{number:02}.JSON", imagePath=f"{number}.jpg"
        )
    (path.parent / "settings.json").write_text("{}")
    with ThreadPoolExecutor(2) as executor:
        dataset = dtk.load(path.parent, executor=executor)
    assert dataset.objects.image.tolist() == list(range(70))
    assert dataset.objects.category.tolist() == list(range(69, -1, -1))
    assert set(count_codes(dataset.problems)) == {"not-read"}


def test_labelmes_own_class_list_declares_no_indices(write_label_file):
    directory = write_label_file([BOX]).parent
    (directory / "labels.txt").write_text("__ignore__\n_background_\ndog\ncat\n")
    dataset = dtk.load(directory)
    assert (dataset.categories.name.tolist(), dataset.declares_classes) == (["dog", "cat"], False)


def test_flags_are_boolean_and_other_attributes_are_separate(tmp_path):
    dataset = build_small_dataset(
        [(40, 20, -30, 40)], attributes=make_object_column([{"on": True, "colour": "red"}])
    )
    assert set(count_codes(dtk.save(dataset, tmp_path / "out", "labelme"))) == {"box-changed"}
    (record,) = read_shapes(tmp_path / "out")
    assert (record["flags"], record["attributes"]) == ({"on": True}, {"colour": "red"})
    assert dtk.load(tmp_path / "out").objects.attributes[0] == {"on": True, "colour": "red"}


@pytest.mark.parametrize(
    ("invalid_shape", "code"),
    [
        (make_shape("polygon", [[1, 2], [3, 4]]), "short-polygon"),
        (make_shape("rectangle", [[1, 2]]), "malformed"),
        (make_shape("rectangle", [[1, 2], ["inf", 4]]), "not-finite"),
        (make_shape("mask", [[1, 2], [3, 4]], mask="AAAA"), "malformed"),
        ({"points": []}, "missing-field"),
    ],
)
def test_invalid_shape_is_reported_with_its_record(invalid_shape, code, write_label_file):
    path = write_label_file([BOX, invalid_shape])
    problem = capture_error(dtk.load, path)
    assert (problem.code, problem.places[0].record) == (code, 2)
    assert len(dtk.load(path, skip_invalid=True).objects) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_numbers_in_quotes(encoding, write_label_file):
    path = write_label_file()
    quoted = make_document(
        [make_shape("rectangle", [["1,5", "2"], [3, 4]], "猫")], imageWidth="100"
    )
    path.write_text(json.dumps(quoted, ensure_ascii=False), encoding)
    dataset = dtk.load(path.parent)
    assert (dataset.objects.box.tolist(), dataset.categories.name[0]) == ([[1.5, 2, 1.5, 2]], "猫")


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_rejected(depth, write_label_file):
    path = write_label_file()
    path.write_text('{"shapes": [], "x": ' + "[" * depth + "]" * depth + "}")
    assert capture_error(dtk.load, path).code == "too-large"


def test_oversized_file_is_rejected(write_label_file):
    path = write_label_file()
    with open(path, "ab") as file:
        file.truncate(layout.MAX_FILE_BYTES + 1)
    assert capture_error(dtk.load, path, format="labelme").code == "too-large"


@pytest.mark.parametrize(
    ("name", "object_count"),
    [("bbox_detection", 9), ("instance_segmentation", 12), ("primitives", 5)],
)
def test_real_files_round_trip_through_coco(name, object_count, real_data, tmp_path):
    directory = real_data("tool-exports") / f"labelme-{name}"
    dataset = dtk.load(directory)
    assert len(dataset.objects) == object_count
    dtk.save(round_trip_through_coco(dataset, tmp_path), tmp_path / "back", "labelme")
    for path in directory.glob("*.json"):
        before, after = (
            json.loads(file.read_text())["shapes"] for file in (path, tmp_path / "back" / path.name)
        )
        for old, new in zip(before, after, strict=True):
            assert all(old[key] == new[key] for key in ("label", "shape_type", "group_id"))
            if old["shape_type"] != "mask":
                np.testing.assert_allclose(new["points"], old["points"], atol=1e-9)


def test_mutated_files_load_or_raise(write_label_file, tmp_path):
    assert_mutations_load_or_raise(write_label_file().parent, "labelme", tmp_path)


@pytest.mark.parametrize("prefix", ["", "data/"])
def test_split_directories_are_splits_at_any_depth(prefix, write_label_file, tmp_path):
    for split, name in (("train2017", "a"), ("val2017", "b")):
        write_label_file([BOX], f"{prefix}{split}/{name}.json", imagePath=f"{name}.png")
    names = [f"{prefix}train2017/a", f"{prefix}val2017/b"] if prefix else ["a", "b"]
    expected = {"train2017": names[:1], "val2017": names[1:]}
    assert get_split_image_names(dtk.load(tmp_path / "in")) == expected


def test_x_anylabeling_fields_are_read_and_written_for_labelme(write_label_file, tmp_path):
    quadrilateral = [[60, 10], [90, 15], [88, 40], [58, 35]]
    path = write_label_file(
        [
            make_shape("rectangle", [[1, 1], [5, 1], [5, 4], [1, 4]], "fox", difficult=True),
            make_shape("quadrilateral", quadrilateral, "plate", attributes={"text": "AB"}),
            make_shape("rectangle", [[10, 5], [30, 75]], "person", group_id=1, difficult=False),
            make_shape("point", [[20, 10]], "nose", group_id=1, description="tip"),
        ]
    )
    dataset = dtk.load(path)
    assert not count_codes(dtk.save(dataset, tmp_path / "out", "labelme"), "warning")
    for loaded in (dataset, dtk.load(tmp_path / "out")):
        objects = loaded.objects
        assert objects.box.tolist() == [[1, 1, 4, 3], [58, 10, 32, 30], [10, 5, 20, 70]]
        assert objects.difficult.tolist() == [1, -1, 0]
        assert objects.attributes[1] == {"text": "AB"}
        assert objects.keypoints[2].tolist() == [20, 10, 2]
        assert loaded.categories.keypoints[objects.category[2]] == ["nose"]
    shapes = read_shapes(tmp_path / "out")
    assert [(shape["shape_type"], len(shape["points"])) for shape in shapes] == [
        ("rectangle", 2),
        ("polygon", 4),
        ("rectangle", 2),
        ("point", 1),
    ]
    assert shapes[3]["description"] == "tip"


def test_keypoint_names_do_not_depend_on_the_split(write_label_file, tmp_path):
    owner = make_shape("rectangle", [[0, 0], [9, 9]], group_id=0)
    tail, ear = (make_shape("point", [[1, 2]], name, group_id=0) for name in ("tail", "ear"))
    write_label_file([owner, tail, ear], "train/a.json")
    write_label_file([owner, ear | {"difficult": True}], "val/b.json")
    dataset = dtk.load(tmp_path / "in", split="val")
    assert dataset.categories.keypoints.tolist() == [["tail", "ear"]]
    assert dataset.objects.keypoints[0].tolist() == [0, 0, 0, 1, 2, 1]


def test_cocos_keypoint_names_are_put_in_cocos_order(write_label_file):
    names = ["right_ankle", "left_eye", "nose"]
    points = [make_shape("point", [[1, 2]], name, group_id=0) for name in names]
    dataset = dtk.load(write_label_file([BOX | {"group_id": 0}, *points]))
    assert dataset.categories.keypoints[0] == ["nose", "left_eye", "right_ankle"]


def test_point_in_a_group_of_two_objects_is_no_keypoint(write_label_file):
    boxes = [make_shape("rectangle", [[0, 0], [9, 9]], name, group_id=0) for name in "ab"]
    dataset = dtk.load(write_label_file([*boxes, make_shape("point", [[1, 2]], group_id=0)]))
    assert dataset.objects.keypoints is None
    assert count_codes(dataset.problems, "warning") == {"not-an-object": 1}


@pytest.mark.parametrize(
    ("names", "expected_losses"),
    [
        (["paw", "tail"], set()),
        (None, {"keypoints-dropped"}),
        (["paw", "paw"], {"keypoints-dropped"}),
    ],
)
def test_keypoints_with_distinct_names_are_written(names, expected_losses, tmp_path):
    keypoints = [[0, 0, 0, 12, 22, 1], [0, 0, 0, 13, 23, 2]]
    dataset = build_small_dataset([(10, 20, 30, 40)] * 2, keypoints=Ragged.from_lists(keypoints))
    dataset = replace_columns(dataset, "categories", keypoints=make_object_column([names]))
    assert set(count_codes(dtk.save(dataset, tmp_path / "out", "labelme"))) == expected_losses
    if not expected_losses:
        objects = dtk.load(tmp_path / "out").objects
        assert [objects.keypoints[row].tolist() for row in range(2)] == keypoints


@pytest.mark.parametrize("label", ["__ignore__", "_background_"])
def test_ignored_label_is_no_class_and_survives(label, write_label_file, tmp_path):
    shapes = [make_shape("rectangle", [[50, 50], [90, 70]], label), BOX]
    directory = write_label_file(shapes).parent
    write_tree(directory, {"labels.txt": "__ignore__\n_background_\ncat\n"})
    dataset = dtk.load(directory)
    assert (dataset.categories.name.tolist(), len(dataset.objects)) == (["cat"], 1)
    assert not count_codes(dataset.problems, "warning")
    assert dtk.load(directory, names=directory / "labels.txt").categories.name.tolist() == ["cat"]
    dtk.save(dtk.filter(dataset, categories="cat"), tmp_path / "out", "labelme", strict=True)
    assert read_shapes(tmp_path / "out") == shapes


def test_fields_stored_in_extra_by_an_earlier_release_are_written(tmp_path):
    point = {"geometry": {"points": [[1, 2]], "shape_type": "point"}, "label": "nose"}
    image_extra = {"labelme": {"flags": {"night": True}, "other_shapes": [point]}}
    dataset = build_small_dataset(extra=make_object_column([{"labelme": {"difficult": True}}]))
    dataset = replace_columns(dataset, "images", extra=make_object_column([image_extra]))
    dtk.save(dataset, tmp_path / "out", "labelme", strict=True)
    reloaded = dtk.load(tmp_path / "out")
    assert reloaded.images.attributes[0] == {"night": True}
    assert reloaded.objects.difficult.tolist() == [1]
    assert [shape["label"] for shape in read_shapes(tmp_path / "out")] == ["nose", "cat"]


@pytest.mark.parametrize(("file_size", "orientation"), [((100, 80), 6), ((50, 40), 1)])
def test_image_of_another_size_is_embedded_at_the_declared_size(file_size, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", file_size).save(tmp_path / "a.jpg", exif=exif)
    paths = make_object_column([str(tmp_path / "a.jpg")])
    dataset = replace_columns(build_small_dataset(), "images", picture=paths)
    for name, images in (("with_images", "copy"), ("without_images", None)):
        losses = dtk.save(dataset, tmp_path / name, "labelme", images=images)
        assert count_codes(losses, "warning") == {"size-mismatch": 1}
        data = json.loads((tmp_path / name / "a.json").read_text())["imageData"]
        # LabelMe compares the declared size with the embedded image's, without EXIF rotation.
        embedded_size = data and Image.open(io.BytesIO(base64.b64decode(data))).size
        assert embedded_size == ((100, 80) if images else None)
