"""Folders and files as other tools and home-made scripts leave them."""

import json

import pytest

import datasets_toolkit as dtk
from tests.formats.trials import expect_located_error
from tests.support import (
    capture_error,
    count_codes,
    expect_error,
    get_split_image_names,
    write_tree,
)

ROW = "0 0.5 0.5 0.2 0.2\n"
XML = (
    "<annotation><size><width>100</width><height>50</height></size><object><name>cat</name><bndbox>"
    "<xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"
)
TRIANGLE = [1, 1, 9, 1, 9, 9]


def make_coco_json(*changes, name="cat"):
    record = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 8, 8]}
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
        "annotations": [record | change for change in changes or [{}]],
        "categories": [{"id": 1, "name": name}],
    }
    return json.dumps(document, ensure_ascii=False)


def make_labelme_json(name="cat", kind="rectangle", points=((1, 1), (9, 9))):
    shape = {"label": name, "points": points, "shape_type": kind}
    document = {"shapes": [shape], "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 50}
    return json.dumps(document, ensure_ascii=False)


def test_label_studios_notes_do_not_make_a_yolo_export_coco(tmp_path):
    notes = json.dumps({"categories": [{"id": 0, "name": "cat"}], "info": {"year": 2024}})
    files = {"images/a.jpg": (100, 50), "labels/a.txt": ROW, "classes.txt": "cat"}
    data = dtk.load(write_tree(tmp_path, files | {"notes.json": notes}))
    assert (data.format, data.objects.box.tolist()) == ("yolo", [[40, 20, 20, 10]])


@pytest.mark.parametrize("label", ["labels/a.jpg.txt", "labels/A.txt", "annotations/a.txt"])
def test_yolo_label_file_matches_image_file_with_unique_name(tmp_path, label):
    data = dtk.load(write_tree(tmp_path, {"images/a.jpg": (100, 50), label: ROW}))
    assert len(data.images) == 1
    assert data.objects.box.tolist() == [[40, 20, 20, 10]]


def test_yolo_label_file_does_not_match_image_file_of_other_label_directory(tmp_path):
    files = {"day/a.txt": ROW, "night/a.jpg": (100, 50), "night/b.txt": ROW}
    assert dtk.load(write_tree(tmp_path, files)).images.names.tolist() == [
        "day/a",
        "night/a",
        "night/b",
    ]


def test_yaml_split_key_may_be_valid(tmp_path):
    yaml = "train: images/train\nvalid: images/valid\nnames: [cat]"
    write_tree(tmp_path, {"data.yaml": yaml, "labels/train/a.txt": ROW, "labels/valid/b.txt": ROW})
    assert get_split_image_names(dtk.load(tmp_path / "data.yaml")) == {
        "train": ["a"],
        "valid": ["b"],
    }


def test_voc_lists_are_found_directly_in_imagesets(tmp_path):
    files = {"Annotations/a.xml": XML, "Annotations/b.xml": XML, "ImageSets/val.txt": "b"}
    assert get_split_image_names(dtk.load(write_tree(tmp_path, files))) == {"val": ["b"]}


def test_blank_lines_before_xml_declaration_are_ignored(tmp_path):
    start = '\n  <?xml version="1.0" encoding="GBK"?>\n'
    write_tree(tmp_path, {"a.xml": (start + XML.replace("cat", "猫")).encode("gbk")})
    assert dtk.load(tmp_path).categories.name.tolist() == ["猫"]
    assert (
        capture_error(dtk.load, write_tree(tmp_path, {"a.xml": start + XML[:-2]})).places[0].line
        == 3
    )


@pytest.mark.parametrize(
    "text", [make_coco_json(name="猫咪"), make_labelme_json(name="猫咪")], ids=["coco", "labelme"]
)
def test_json_in_code_page_requires_encoding_option(tmp_path, text):
    write_tree(tmp_path, {"a.json": text.encode("gbk")})
    with expect_located_error(dtk.DataError, "encoding", file="a.json", mentions="encoding="):
        dtk.load(tmp_path)
    assert dtk.load(tmp_path, encoding="gbk").categories.name.tolist() == ["猫咪"]


def test_unambiguous_coco_values_are_coerced_and_reported(tmp_path):
    irregular_fields = (
        {"segmentation": TRIANGLE},
        {"segmentation": ""},
        {"segmentation": {}},
        {"area": [5]},
    )
    path = (
        write_tree(
            tmp_path, {"a.json": make_coco_json({"segmentation": [1, 1, 8, 8]}, *irregular_fields)}
        )
        / "a.json"
    )
    data = dtk.load(path)
    assert data.objects.mask.to_segmentations() == [None, [TRIANGLE], None, None, None]
    assert (data.objects.area[4], count_codes(data.problems, "warning")["odd-form"]) == (5, 4)
    assert {problem.places[0].record for problem in data.problems} == {1, 2, 3, 5}
    assert dtk.stats(path).objects == 5


def test_a_misspelt_list_of_annotations_is_not_silently_empty(tmp_path):
    write_tree(tmp_path, {"a.json": make_coco_json().replace("annotations", "annotation")})
    (problem,) = dtk.load(tmp_path).problems
    assert problem.code == "no-annotations"
    assert "annotation" in problem.places[0].detail


def test_panoptic_coco_is_rejected(tmp_path):
    assert (
        capture_error(
            dtk.load, write_tree(tmp_path, {"a.json": make_coco_json({"segments_info": []})})
        ).code
        == "coco-panoptic"
    )


@pytest.mark.parametrize(
    ("file", "splits"), [("result", []), ("val2", ["val2"]), ("instances_day", ["day"])]
)
def test_single_coco_file_is_a_split_only_with_a_split_name(tmp_path, file, splits):
    assert list(dtk.load(write_tree(tmp_path, {f"{file}.json": make_coco_json()})).splits) == splits


def test_x_anylabelings_rotated_box_is_an_object(tmp_path):
    corners = (5, 1), (9, 5), (5, 9), (1, 5)
    data = dtk.load(
        write_tree(tmp_path, {"a.json": make_labelme_json(kind="rotation", points=corners)})
    )
    assert data.objects.box.tolist() == [[1, 1, 8, 8]]


def test_images_without_names_keep_their_splits_in_labelme(tmp_path):
    write_tree(tmp_path, {"in/val.json": make_coco_json().replace("file_name", "path")})
    dtk.convert(tmp_path / "in", tmp_path / "out", "labelme")
    assert list(dtk.load(tmp_path / "out").splits) == ["val"]


def test_parquet_round_trips_valid_malformed_and_missing_masks(tmp_path):
    masks = {"segmentation": [TRIANGLE]}, {"segmentation": [[*TRIANGLE, 4]]}
    write_tree(tmp_path, {"a.json": make_coco_json(*masks), "b.xml": XML})
    dtk.save(dtk.merge(tmp_path / "a.json", tmp_path / "b.xml"), tmp_path / "out.parquet")
    back = dtk.load(tmp_path / "out.parquet")
    assert back.objects.mask.to_segmentations() == [[TRIANGLE], [[*TRIANGLE, 4]], None]
    assert count_codes(dtk.check(back).problems, "error") == {"malformed-mask": 1}


def test_file_of_a_second_format_is_reported_as_unread(tmp_path):
    write_tree(tmp_path, {"a.json": make_labelme_json(), "export.json": make_coco_json()})
    for format_name, unread_name in ((None, "a.json"), ("labelme", "export.json")):
        (problem,) = dtk.load(tmp_path, format=format_name).problems
        assert problem.severity == "warning"
        assert [location.file for location in problem.places] == [f"{tmp_path}/{unread_name}"]


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("voc/Annotations", "voc/ImageSets"),
        ("voc", "voc/ImageSets/Main/val.txt"),
        ("voc", "voc/labelmap.txt"),
        ("yolo/labels", "yolo/data.yaml"),
    ],
)
def test_force_does_not_replace_auxiliary_files(tmp_path, source, part):
    files = {
        "voc/Annotations/a.xml": XML,
        "voc/ImageSets/Main/val.txt": "a",
        "voc/labelmap.txt": "cat",
        "yolo/labels/a.txt": ROW,
        "yolo/data.yaml": "names: [cat]",
    }
    data = dtk.load(write_tree(tmp_path, files) / source)
    for edited in (data, dtk.merge(data, data)):
        with expect_error(dtk.UsageError, "output-is-source"):
            dtk.save(edited, tmp_path / part, "yolo", force=True)
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_invalid_options_are_rejected(tmp_path):
    write_tree(tmp_path, {"a.xml": XML})
    with expect_located_error(dtk.UsageError, "bad-option", file="typo"):
        dtk.stats(tmp_path, images_dir=tmp_path / "typo")
    with expect_located_error(dtk.UsageError, "bad-option", mentions="names"):
        dtk.load(tmp_path, names=["dog", "cat"])
    with expect_located_error(dtk.UsageError, "bad-option", mentions="min_area"):
        dtk.filter(tmp_path, min_area=float("nan"))


@pytest.mark.parametrize(
    "text", ["", '{"info": {"ye', "\0" * 70_000], ids=["empty", "cut", "zeros"]
)
def test_malformed_split_file_in_coco_root_is_an_error(tmp_path, text):
    write_tree(tmp_path, {"annotations/train.json": make_coco_json(), "annotations/val.json": text})
    assert capture_error(dtk.load, tmp_path).places[0].file.endswith("val.json")
    assert len(dtk.load(tmp_path, split="train").objects) == 1


@pytest.mark.parametrize(
    "file",
    ["{}/result.json", "{}/annotations/instances_default.json", "set/{}/_annotations.coco.json"],
)
def test_coco_files_with_equal_names_are_splits_named_by_directory(tmp_path, file):
    write_tree(tmp_path, {file.format(split): make_coco_json() for split in ("train", "val")})
    assert list(dtk.load(tmp_path).splits) == ["train", "val"]


def test_format_coco_reads_directory_with_xml_or_yaml_files(tmp_path):
    write_tree(
        tmp_path, {"train.json": make_coco_json(), "a.xml": XML, "environment.yaml": "name: x"}
    )
    assert dtk.load(tmp_path, format="coco").objects.box.tolist() == [[1, 1, 8, 8]]


def test_image_extension_comes_from_sizes_from_or_a_reported_default(tmp_path):
    files = {"in/a.txt": ROW, "in/b.txt": "", "image_files/a.png": (100, 50)}
    write_tree(tmp_path, files)
    result = dtk.convert(
        tmp_path / "in", tmp_path / "out.json", sizes_from=tmp_path / "image_files"
    )
    images = json.loads((tmp_path / "out.json").read_text())["images"]
    assert [image["file_name"] for image in images] == ["a.png", "b.jpg"]
    assert count_codes(result.losses, "info") == {"fields-added": 1}


@pytest.mark.parametrize("source", ["valid", "valid/_annotations.coco.json"])
def test_force_does_not_replace_another_roboflow_split(tmp_path, source):
    files = {
        f"{split}/_annotations.coco.json": make_coco_json(name=split)
        for split in ("train", "valid")
    }
    write_tree(tmp_path, files)
    with expect_error(dtk.UsageError, "output-is-source"):
        dtk.convert(tmp_path / source, tmp_path / "train/_annotations.coco.json", force=True)
    assert {name: (tmp_path / name).read_text() for name in files} == files
    dtk.convert(tmp_path / source, tmp_path / "output.json")
