import math
from dataclasses import replace

import numpy as np
import pytest
from lxml import etree

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_object_column, make_optional_attributes
from tests.formats.trials import (
    assert_mutations_load_or_raise,
    build_small_dataset,
    expect_located_error,
    round_trip_through_coco,
)
from tests.support import (
    build_dataset,
    capture_error,
    count_codes,
    expect_error,
    get_split_image_names,
    replace_columns,
    write_tree,
)

BOX = '<box label="car" occluded="1" xtl="10.5" ytl="20" xbr="40" ybr="60" z_order="0"/>'
SHAPES = """
<box label="car" source="manual" occluded="0" xtl="1" ytl="2" xbr="3" ybr="4" z_order="2">
  <attribute name="parked">true</attribute><attribute name="plate">007</attribute>
</box>
<polyline label="car" occluded="0" points="1,2;3,4" z_order="0"/>
<box label="car" occluded="0" xtl="10" ytl="20" xbr="50" ybr="40" rotation="30" z_order="0"/>
<ellipse label="car" occluded="0" cx="50" cy="40" rx="20" ry="10" rotation="90" z_order="0"/>
<polygon label="car" occluded="0" points="0,0;4,0;0,4" group_id="3" z_order="0"/>
<polygon label="car" occluded="1" points="8,8;9,8;8,9" group_id="3" z_order="1"/>
<mask label="car" occluded="0" rle="1, 3, 2" left="5" top="6" width="3" height="2" z_order="0"/>
<skeleton label="person" z_order="0">
  <points label="foot" outside="0" occluded="1" points="30,70"/>
  <points label="hand" outside="1" occluded="0" points="0,0"/>
  <points label="head" outside="0" occluded="0" points="20,10"/>
</skeleton>
<tag label="car" source="manual"><attribute name="plate">x</attribute></tag>
"""


def make_document(shapes):
    points = "".join(
        f"<label><name>{name}</name><parent>person</parent></label>"
        for name in ("head", "hand", "foot")
    )
    return f"""<annotations><version>1.1</version><meta><task><name>streets</name><labels>
<label><name>person</name><type>skeleton</type><attributes/></label>{points}
<label><name>car</name><color>#ff0000</color><attributes>
<attribute><name>parked</name><input_type>checkbox</input_type></attribute>
<attribute><name>plate</name><input_type>text</input_type></attribute></attributes></label>
</labels></task></meta>
<image id="7" name="street/ü.jpg" width="100" height="80">{shapes}</image></annotations>"""


@pytest.fixture
def write_annotations(tmp_path):
    def write(shapes=SHAPES):
        path = tmp_path / "in" / "annotations.xml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(make_document(shapes), "utf-8")
        return path

    return write


def convert_to_tuples(element):
    return (
        element.tag,
        dict(element.attrib),
        (element.text or "").strip(),
        list(map(convert_to_tuples, element)),
    )


def test_every_shape_type_is_read(write_annotations):
    dataset = dtk.load(write_annotations())
    objects = dataset.objects
    width, height = 40 * math.sqrt(3) / 2 + 20 / 2, 40 / 2 + 20 * math.sqrt(3) / 2
    expected = [
        [1, 2, 2, 2],
        [30 - width / 2, 30 - height / 2, width, height],
        [40, 20, 20, 40],
        [0, 0, 9, 9],
        [5, 6, 3, 2],
        [20, 10, 10, 60],
    ]
    np.testing.assert_allclose(objects.box, expected, atol=1e-5)
    assert objects.attributes[0] == {"parked": True, "plate": "007"}
    # After a clockwise rotation, the top left corner has the smallest y.
    assert objects.mask.get_segmentation(1)[0][1] == pytest.approx(30 - height / 2)
    assert objects.mask.get_segmentation(3) == [[0, 0, 4, 0, 0, 4], [8, 8, 9, 8, 8, 9]]
    # The rows 011 and 100 are the pixels (5, 7), (6, 6) and (7, 6).
    assert objects.mask.get_segmentation(4)["counts"] == [5 * 80 + 7, 1, 78, 1, 79, 1, 8000 - 567]
    assert objects.keypoints[5].tolist() == [20, 10, 2, 0, 0, 0, 30, 70, 1]
    assert dataset.categories.name.tolist() == ["person", "car"]
    assert dataset.categories.keypoints[0] == ["head", "hand", "foot"]
    assert objects.source_line[0] == 8
    assert count_codes(dataset.problems) == {
        "not-an-object": 2,
        "shape-enclosed": 3,
    }


def test_round_trip_through_coco_is_lossless(write_annotations, tmp_path):
    dtk.save(
        round_trip_through_coco(dtk.load(write_annotations()), tmp_path),
        tmp_path / "output.xml",
        "cvat",
    )
    assert convert_to_tuples(etree.parse(tmp_path / "output.xml").getroot()) == convert_to_tuples(
        etree.parse(write_annotations()).getroot()
    )


@pytest.mark.parametrize("format_name", ["voc", "labelme", "openimages"])
def test_simplified_and_other_shapes_are_listed_as_lost(format_name, write_annotations, tmp_path):
    losses = dtk.save(dtk.load(write_annotations()), tmp_path / "out", format_name)
    warnings = "\n".join(str(loss) for loss in losses if loss.severity == "warning")
    assert "original_shape" in warnings
    assert "other_shapes" in warnings


def test_edited_box_replaces_original_shape(write_annotations, tmp_path):
    dataset = dtk.load(write_annotations())
    box = dataset.objects.box.copy()
    box[[1, 5]] = 1, 1, 5, 5
    losses = dtk.save(replace_columns(dataset, "objects", box=box), tmp_path / "out", "cvat")
    assert set(count_codes(losses)) == {"shape-simplified", "mask-dropped", "keypoints-dropped"}
    assert dtk.load(tmp_path / "out").objects.box.tolist() == box.tolist()


def test_renamed_class_keeps_its_skeleton_points(write_annotations, tmp_path):
    dataset = dtk.load(write_annotations())
    categories = dataset.categories.with_columns(name=make_object_column(["human", "car"]))
    dtk.save(replace(dataset, categories=categories), tmp_path / "out", "cvat")
    reloaded = dtk.load(tmp_path / "out").categories
    assert (reloaded.name.tolist(), reloaded.keypoints[0]) == (
        ["human", "car"],
        ["head", "hand", "foot"],
    )


def test_attribute_types_are_declared_and_restored(tmp_path):
    attributes = {"on": False, "count": 3, "speed": 0.5, "note": " <b>&\n"}
    assert not dtk.save(
        build_small_dataset(attributes=make_object_column([attributes])), tmp_path / "a", "cvat"
    )
    assert dtk.load(tmp_path / "a").objects.attributes[0] == attributes
    losses = dtk.save(
        build_small_dataset(attributes=make_object_column([{"list": [1]}])), tmp_path / "b", "cvat"
    )
    assert set(count_codes(losses)) == {"attribute-changed"}


def test_an_attribute_is_a_score_only_for_detections(write_annotations):
    path = write_annotations(
        BOX.replace("/>", '><attribute name="Confidence">0.25</attribute></box>')
    )
    truth = dtk.load(path)
    assert truth.objects.score is None
    assert dtk.load_detections(path, truth).score.tolist() == [0.25]


def test_invalid_xml_text_is_rejected_without_output(tmp_path):
    with expect_error(dtk.DataError, "not-xml"):
        dtk.save(build_small_dataset(classes=["a\0"]), tmp_path / "out", "cvat")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "code"),
    [
        ('<polygon label="car" points="1,2;3,4"/>', "short-polygon"),
        ('<polygon label="car" points="1,5,2;3,4;5,6"/>', "malformed"),
        (BOX.replace("10.5", "NaN"), "not-finite"),
        (BOX.replace('xtl="10.5"', ""), "missing-field"),
        ('<mask label="car" rle="1, 9" left="0" top="0" width="2" height="2"/>', "malformed"),
        ('<mask label="car" rle="1" left="0" top="0" width="20000" height="20000"/>', "too-large"),
    ],
)
def test_invalid_shape_is_reported_with_its_line(shape, code, write_annotations):
    path = write_annotations(f"{BOX}\n{shape}")
    problem = capture_error(dtk.load, path)
    assert (problem.code, problem.places[0].line) == (code, 8)
    assert dtk.load(path, skip_invalid=True).objects.box.tolist() == [[10.5, 20, 29.5, 40]]


def test_tracks_and_deep_nesting_are_rejected(write_annotations):
    assert capture_error(dtk.load, write_annotations("<a>" * 30 + "</a>" * 30)).code == "too-large"
    path = write_annotations()
    path.write_text('<annotations><track id="0" label="car"/></annotations>')
    assert capture_error(dtk.load, path).code == "cvat-video"


def test_utf16_and_decimal_commas(write_annotations):
    path = write_annotations()
    path.write_text(make_document(BOX.replace("10.5", "10,5")), "utf-16")
    assert dtk.load(path.parent).objects.box.tolist() == [[10.5, 20, 29.5, 40]]


def test_several_files_are_splits(tmp_path):
    for name in ("train", "val"):
        (tmp_path / f"{name}.xml").write_text(make_document(BOX), "utf-8")
    dataset = dtk.load(tmp_path)
    assert {name: rows.tolist() for name, rows in dataset.splits.items()} == {
        "train": [0],
        "val": [1],
    }
    assert dataset.objects.image.tolist() == [0, 1]


def test_a_real_project_export(real_data, tmp_path):
    exports = real_data("tool-exports") / "datumaro-cvat"
    project = dtk.load(exports / "for_images" / "export_project", split="Train")
    assert [path.split("images/")[-1] for path in project.images.picture] == [
        "Train/img0.jpg",
        "Train/img1.jpg",
    ]
    assert project.objects.attributes[0] == {"a1": True, "a2": "v3", "a3": "0003", "a4": 2.4}
    assert len(dtk.load(exports / "for_images" / "export_task").images) == 2
    assert capture_error(dtk.load, exports / "for_video").code == "cvat-video"


def test_mutated_files_load_or_raise(write_annotations, tmp_path):
    assert_mutations_load_or_raise(write_annotations().parent, "cvat", tmp_path)


@pytest.mark.parametrize("text", ["1,234", "-12,500"])
def test_ambiguous_comma_is_an_error(text, write_annotations):
    path = write_annotations(f"{BOX}\n{BOX.replace('10.5', text)}")
    with expect_located_error(
        dtk.DataError, "malformed", line=8, detail=text, mentions="thousands"
    ):
        dtk.load(path)


def test_boxes_of_any_fields_keep_file_order_and_values(write_annotations):
    fields = ['source="auto"', 'rotation="0.00"', 'source="manual"', 'source="auto"', 'left="1"']
    shapes = [
        f'<box label="car" xtl="{index}" ytl="0" xbr="9" ybr="9" {text}/>'
        for index, text in enumerate(fields)
    ]
    shapes.insert(1, '<polygon label="car" points="7,0;9,0;9,9"/>')
    objects = dtk.load(write_annotations("\n".join(shapes))).objects
    assert objects.box[:, 0].tolist() == [0, 7, 1, 2, 3, 4]
    assert objects.source_line.tolist() == list(range(7, 13))
    sources = [extra and extra["cvat"]["source"] for extra in objects.extra]
    assert sources == ["auto", None, None, "manual", "auto", None]


def test_tag_attributes_are_image_attributes_and_edits_are_written(write_annotations, tmp_path):
    tag = '<tag label="car"><attribute name="parked">true</attribute></tag>'
    dataset = dtk.load(write_annotations(tag + tag.replace("true", "false")))
    assert dataset.images.attributes.tolist() == [{"parked": True}]
    attributes = make_optional_attributes([{"parked": False}])
    dtk.save(replace_columns(dataset, "images", attributes=attributes), tmp_path / "a.xml", "cvat")
    assert etree.parse(tmp_path / "a.xml").xpath("//tag/attribute/text()") == ["false", "false"]
    assert dtk.filter(dataset, exclude_categories="car").images.attributes is None


def test_names_option_keeps_skeletons(write_annotations, tmp_path):
    names = write_tree(tmp_path, {"names.txt": "car\nperson\n"}) / "names.txt"
    categories = dtk.load(write_annotations(), names=names).categories
    assert categories.keypoints.tolist() == [None, ["head", "hand", "foot"]]


def save_with_images(directory, file_names, splits):
    """Save a dataset in which the content of each image file is its row number."""
    rows = range(len(file_names))
    write_tree(directory / "files", {f"{row}.jpg": str(row) for row in rows})
    paths = make_object_column(str(directory / "files" / f"{row}.jpg") for row in rows)
    dataset = build_dataset([(1, 1, 2, 2)], file_names, splits=splits)
    dataset = replace_columns(dataset, "images", picture=paths)
    return dtk.save(dataset, directory / "out", "cvat", images="copy")


@pytest.mark.parametrize(
    ("file_names", "splits", "expected_losses"),
    [
        (["x.jpg", "train/x.jpg"], {"train": [0], "val": [1]}, set()),
        (["train/x.jpg", "val/x.jpg"], {"train": [0], "val": [1]}, set()),
        (["x.jpg", "train/x.jpg"], {"train": [0]}, {"image-renamed"}),
        (["a.jpg", "b.jpg"], {"../train": [0], "val": [1]}, {"split-renamed"}),
    ],
)
def test_project_import_finds_each_image(file_names, splits, expected_losses, tmp_path):
    assert set(count_codes(save_with_images(tmp_path, file_names, splits))) == expected_losses
    root = etree.parse(tmp_path / "out" / "annotations.xml")
    # CVAT reads the lines of <subsets>, and looks for an image at images/SUBSET/NAME.
    subsets = [image.get("subset", "default") for image in root.iterfind("image")]
    assert root.findtext("meta/project/subsets").split("\n") == subsets
    paths = [
        tmp_path / "out" / "images" / image.get("subset", "") / image.get("name")
        for image in root.iterfind("image")
    ]
    assert [path.read_text() for path in paths] == ["0", "1"]
    reloaded = dtk.load(tmp_path / "out")
    assert reloaded.images.picture.tolist() == [path.as_posix() for path in paths]
    assert reloaded.metadata == {}


def test_image_named_with_a_subset_directory_keeps_its_file(tmp_path):
    images = '<image name="x.jpg" subset="train"/><image name="train/x.jpg" subset="val"/>'
    files = {"images/x.jpg": (4, 3), "images/train/x.jpg": (8, 6)}
    write_tree(tmp_path, files | {"annotations.xml": f"<annotations>{images}</annotations>"})
    dataset = dtk.load(tmp_path)
    assert dataset.images.width.tolist() == [4, 8]
    assert get_split_image_names(dataset) == {"train": ["x"], "val": ["train/x"]}


def test_duplicate_frame_ids_are_renumbered(tmp_path):
    extra = make_object_column([{"cvat": {"id": "1"}}, None])
    dataset = replace_columns(build_small_dataset(names=["a.jpg", "b.jpg"]), "images", extra=extra)
    assert count_codes(dtk.save(dataset, tmp_path / "a.xml", "cvat")) == {"id-renumbered": 1}
    assert etree.parse(tmp_path / "a.xml").xpath("image/@id") == ["0", "1"]
