"""The behaviour that CVAT and LabelMe share."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

import datasets_toolkit as dtk
from datasets_toolkit.io import outlines
from datasets_toolkit.io.numbers import parse_numbers
from datasets_toolkit.schema import Masks, make_object_column, make_optional_attributes
from tests.formats.trials import build_small_dataset, expect_located_error
from tests.support import (
    count_codes,
    expect_error,
    get_split_image_names,
    replace_columns,
    write_tree,
)

for_shape_formats = pytest.mark.parametrize("format_name", ["cvat", "labelme"])
TRIANGLE, SQUARE = [10, 20, 40, 20, 10, 60], [50, 50, 60, 50, 60, 60, 50, 60]


def run_round_trip(dataset, format_name, tmp_path):
    losses = dtk.save(dataset, tmp_path / "out", format_name)
    return dtk.load(tmp_path / "out"), losses


def encode_rle(pixels):
    return coco_mask.encode(np.asfortranarray(pixels, np.uint8))


@given(
    arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))),
    st.integers(-2, 4),
    st.integers(-2, 4),
)
def test_bitmap_run_lengths_match_pycocotools(bitmap, left, top):
    canvas = np.zeros((20, 20), bool)
    canvas[top + 2 :, left + 2 :][: bitmap.shape[0], : bitmap.shape[1]] = bitmap
    image = canvas[2:7, 2:8]
    if not image.any():
        with pytest.raises(outlines.ShapeError):
            outlines.make_bitmap_outline(bitmap, left, top, (6, 5))
        return
    outline = outlines.make_bitmap_outline(bitmap, left, top, (6, 5))
    assert coco_mask.frPyObjects(outline.mask, 5, 6) == encode_rle(image)
    x, y, w, h = coco_mask.toBbox(encode_rle(image)).astype(int)
    assert outline.corners == [x, y, x + w, y + h]
    pixels, *corner = outlines.crop_bitmap(outline.mask["counts"], 5)
    assert corner == [x, y]
    assert np.array_equal(pixels, image[y : y + h, x : x + w])


@for_shape_formats
def test_a_mask_with_a_hole_keeps_every_pixel(format_name, tmp_path):
    pixels = np.zeros((80, 100), bool)
    pixels[20:60, 10:40] = True
    pixels[30:35, 15:20] = False
    reloaded, losses = run_round_trip(
        build_small_dataset(mask=Masks.from_segmentations([encode_rle(pixels)])),
        format_name,
        tmp_path,
    )
    assert not losses
    assert coco_mask.frPyObjects(reloaded.objects.mask.get_segmentation(0), 80, 100) == encode_rle(
        pixels
    )
    assert reloaded.objects.box.tolist() == [[10, 20, 30, 40]]


@for_shape_formats
def test_multipart_objects_round_trip(format_name, tmp_path):
    masks = [[TRIANGLE, SQUARE], [SQUARE, TRIANGLE], None]
    dataset = build_small_dataset([(10, 20, 50, 40)] * 3, mask=Masks.from_segmentations(masks))
    reloaded, losses = run_round_trip(dataset, format_name, tmp_path)
    assert not losses
    assert [reloaded.objects.mask.get_segmentation(row) for row in range(3)] == masks


@for_shape_formats
def test_objects_that_would_share_a_group_are_regrouped(format_name, tmp_path):
    masks, extra = (
        Masks.from_segmentations([[TRIANGLE]] * 2),
        make_object_column([{format_name: {"group_id": 1}}] * 2),
    )
    reloaded, losses = run_round_trip(
        build_small_dataset([(10, 20, 30, 40)] * 2, mask=masks, extra=extra), format_name, tmp_path
    )
    assert len(reloaded.objects) == 2
    assert set(count_codes(losses)) == {"group-renumbered"}


@for_shape_formats
@pytest.mark.parametrize(
    ("mask", "box", "code"),
    [
        ([[11, 20, 40, 20, 11, 60]], [11, 20, 29, 40], "box-changed"),
        ([[1, 2, 3, 4]], [10, 20, 30, 40], "mask-dropped"),
        ({"size": [80, 100], "counts": "~~~"}, [10, 20, 30, 40], "mask-dropped"),
        ({"size": [2, 2], "counts": [1, 3]}, [10, 20, 30, 40], "mask-dropped"),
    ],
)
def test_unrepresentable_mask_or_box_is_listed(format_name, mask, box, code, tmp_path):
    reloaded, losses = run_round_trip(
        build_small_dataset(mask=Masks.from_segmentations([mask])), format_name, tmp_path
    )
    assert set(count_codes(losses)) == {code}
    assert reloaded.objects.box.tolist() == [box]


@for_shape_formats
def test_scored_shapes_are_read_as_detections(format_name, tmp_path):
    detections = build_small_dataset(
        [(10, 20, 30, 40), (60, 0, 5, 5)], score=np.array([0.25, 0.75])
    )
    dtk.save(detections, tmp_path / "out", format_name)
    assert dtk.load_detections(tmp_path / "out", build_small_dataset()).score.tolist() == [
        0.25,
        0.75,
    ]


@for_shape_formats
def test_a_detection_without_a_score_is_an_error(format_name, tmp_path):
    dtk.save(
        build_small_dataset([(1, 1, 2, 2)] * 2, score=np.array([0.5, np.nan])),
        tmp_path / "out",
        format_name,
    )
    with expect_error(dtk.DataError, "missing-field"):
        dtk.load_detections(tmp_path / "out", build_small_dataset())


@for_shape_formats
def test_splits_classes_and_empty_images_are_kept(format_name, tmp_path):
    names = ["train/a.jpg", "val/a.jpg", "train/b.png"]
    dataset = build_small_dataset(names=names, classes=["zebra", "ant"], image=[1])
    splits = {"train": np.array([0, 2]), "val": np.array([1])}
    reloaded, losses = run_round_trip(replace(dataset, splits=splits), format_name, tmp_path)
    assert not losses
    assert reloaded.categories.name.tolist() == ["zebra", "ant"]
    assert reloaded.declares_classes
    assert get_split_image_names(reloaded) == {"train": ["train/a", "train/b"], "val": ["val/a"]}
    val = dtk.load(tmp_path / "out", split="val")
    assert (list(val.splits), len(val.images), len(val.objects)) == (["val"], 1, 1)


@for_shape_formats
def test_a_split_that_overlaps_others_is_listed(format_name, tmp_path):
    splits = {"trainval": np.array([0, 1]), "train": np.array([0]), "val": np.array([1])}
    reloaded, losses = run_round_trip(
        replace(build_small_dataset(names=["a.jpg", "b.jpg"]), splits=splits), format_name, tmp_path
    )
    assert set(reloaded.splits) == {"train", "val"}
    locations = [str(location) for loss in losses for location in loss.places]
    assert locations == ["trainval: 2 of its 2 images"]


@pytest.mark.parametrize("format_name", ["cvat", "labelme", "openimages", "parquet"])
def test_image_files_are_copied_inside_the_output(format_name, tmp_path):
    names = ["a.jpg", "a.png", "../../up.jpg", "sub/A.jpg", "sub/a.jpg"]
    splits = {"train": np.array([0, 1, 3]), "val": np.array([2, 4])}
    for number in range(5):
        (tmp_path / f"{number}.jpg").write_text(str(number))
    dataset = build_small_dataset([(n, 0, 1, 1) for n in range(5)], names, image=range(5))
    paths = make_object_column(str(tmp_path / f"{number}.jpg") for number in range(5))
    dataset = replace(dataset, images=dataset.images.with_columns(picture=paths), splits=splits)
    out = tmp_path / "deep" / "er" / "out"
    assert "image-renamed" in set(count_codes(dtk.save(dataset, out, format_name, images="copy")))
    assert all(out in path.parents for path in (tmp_path / "deep").rglob("*.*"))
    reloaded = dtk.load(out)
    for image, box in zip(reloaded.objects.image, reloaded.objects.box, strict=True):
        with open(reloaded.images.picture[image]) as file:
            assert int(file.read()) == box[0]


@pytest.mark.parametrize("directory_name", ["cvat_format", "labelme_format", "openimages_format"])
def test_formats_of_one_real_dataset_agree(directory_name, real_data):
    def list_boxes(dataset):
        objects = dataset.objects
        name_pairs = zip(
            dataset.images.names[objects.image],
            dataset.categories.name[objects.category],
            strict=True,
        )
        return sorted(
            (*names, *box)
            for names, box in zip(name_pairs, objects.box.round(3).tolist(), strict=True)
        )

    root = real_data("one-set-many-formats") / "gts"
    voc = dtk.load(root / "pascalvoc_format", pixels="continuous")
    assert len(list_boxes(voc)) == 273
    assert list_boxes(dtk.load(root / directory_name, sizes_from=voc)) == list_boxes(voc)


def test_decimal_commas_are_parsed_unless_ambiguous():
    texts = ["12,5", "0,125", "1234,567", "1.234", "1,234", "1,234.5", "1_0", "", None]
    np.testing.assert_array_equal(
        parse_numbers(texts), [12.5, 0.125, 1234.567, 1.234, *[np.nan] * 5]
    )


@for_shape_formats
def test_plain_boxes_are_written_like_other_shapes(format_name, tmp_path):
    columns = {
        "score": np.array([0.25, np.nan, 1.0]),
        "occluded": np.array([1, 0, -1], np.int8),
        "difficult": np.array([-1, 1, 0], np.int8),
    }
    boxes = [(0.1, 1e-7, 30, 40), (-2, 3, 0, 1e17), (10, 100, 0.5, 1)]
    dataset = build_small_dataset(boxes, classes=['a "<&" ü'], **columns)
    # An object with format fields, even none, is converted singly.
    extra = make_object_column([{format_name: {}}] * 3)
    contents = []
    for name, data in (("a", dataset), ("b", replace_columns(dataset, "objects", extra=extra))):
        dtk.save(data, tmp_path / name, format_name)
        contents.append(
            {path.name: path.read_text("utf-8") for path in (tmp_path / name).iterdir()}
        )
    assert contents[0] == contents[1]
    objects = dtk.load(tmp_path / "a").objects
    np.testing.assert_allclose(objects.box, boxes)
    np.testing.assert_array_equal(objects.score, columns["score"])


@for_shape_formats
def test_image_attributes_round_trip(format_name, tmp_path):
    attributes = [{"night": True, "weather": "rain", "camera": 3}, None]
    dataset = build_small_dataset(names=["a.jpg", "b.jpg"])
    dataset = replace_columns(dataset, "images", attributes=make_optional_attributes(attributes))
    reloaded, losses = run_round_trip(dataset, format_name, tmp_path)
    assert (losses, reloaded.problems) == ((), ())
    assert reloaded.images.attributes.tolist() == attributes
    assert reloaded.categories.name.tolist() == ["cat"]


@for_shape_formats
def test_class_outside_names_is_an_error(format_name, tmp_path):
    dtk.save(build_small_dataset(), tmp_path / "out", format_name)
    names = write_tree(tmp_path, {"names.txt": "dog\n"}) / "names.txt"
    with expect_located_error(dtk.DataError, "unknown-category", detail="cat"):
        dtk.load(tmp_path / "out", names=names)


@pytest.mark.parametrize(("format_name", "file_name"), [("cvat", "b.xml"), ("labelme", "b.json")])
@pytest.mark.parametrize("text", ["", " \n"])
def test_empty_file_is_reported_as_empty(format_name, file_name, text, tmp_path):
    dtk.save(build_small_dataset(), tmp_path / "out", format_name)
    write_tree(tmp_path / "out", {file_name: text})
    with expect_located_error(dtk.DataError, "nothing-readable", file=file_name, mentions="empty"):
        dtk.load(tmp_path / "out")


LINE_LABELS = ["car", "face", "lane"]
LINE_FILES = {
    "cvat": {
        "a.xml": '<annotations><image name="a.jpg" width="9" height="9">'
        + '<box label="car" xtl="1" ytl="1" xbr="3" ybr="3"/>'
        + "".join(f'<polyline label="{label}" points="1,1;2,2"/>' for label in LINE_LABELS)
        + "</image></annotations>"
    },
    "labelme": {
        "a.json": json.dumps(
            {
                "imagePath": "a.jpg",
                "shapes": [
                    {"label": label, "points": [[1, 1], [3, 3]], "shape_type": shape_type}
                    for label, shape_type in zip(
                        ["car", *LINE_LABELS], ["rectangle", "line", "line", "line"], strict=True
                    )
                ],
            }
        )
    },
}


@for_shape_formats
@pytest.mark.parametrize(
    ("options", "expected_labels"),
    [
        ({"exclude_categories": "face", "rename": {"car": "vehicle"}}, ["vehicle", "lane"]),
        ({"categories": "car,lane", "rename": {"lane": "road"}}, ["car", "road"]),
    ],
)
def test_filter_removes_and_renames_lines(format_name, options, expected_labels, tmp_path):
    dataset = dtk.load(write_tree(tmp_path / "in", LINE_FILES[format_name]))
    reloaded, _ = run_round_trip(dtk.filter(dataset, **options), format_name, tmp_path)
    for data, labels in ((reloaded, expected_labels), (dataset, LINE_LABELS)):
        shapes = data.images.extra[0][format_name]["other_shapes"]
        assert [shape["label"] for shape in shapes] == labels
