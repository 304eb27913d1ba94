"""Private data stays in the source's format, and public provenance reaches every format."""

import base64
import io
import json
from dataclasses import replace

import pytest
from PIL import Image

import datasets_toolkit as dtk
from datasets_toolkit.io.private_data import remove_private_data
from datasets_toolkit.schema import Attributes, make_object_column
from tests.support import build_dataset, count_codes, replace_columns, write_tree

BOX = [10, 10, 20, 20]


def encode_image(format_name):
    Image.new("RGB", (100, 100)).save(buffer := io.BytesIO(), format_name)
    return base64.b64encode(buffer.getvalue()).decode()


CVAT_XML = """<annotations><version>1.1</version><meta><task><name>streets</name>
<labels><label><name>car</name></label></labels>
<owner><username>jdoe</username><email>jdoe@example.org</email></owner>
<segments><segment><id>7</id><url>https://cvat.example.org/api/jobs/7</url></segment></segments>
</task></meta><image id="0" name="a.jpg" width="100" height="100">
<box label="car" xtl="1" ytl="1" xbr="20" ybr="20" occluded="0"/></image></annotations>"""
VOC_XML = r"""<annotation><filename>a.jpg</filename><path>D:\jdoe\a.jpg</path>
<size><width>100</width><height>100</height></size><object><name>car</name>
<bndbox><xmin>11</xmin><ymin>11</ymin><xmax>40</xmax><ymax>40</ymax></bndbox></object></annotation>"""
LABELME_DOCUMENT = {
    "version": "5.0",
    "imagePath": "a.jpg",
    "imageData": encode_image("JPEG"),
    "imageWidth": 100,
    "imageHeight": 100,
    "shapes": [{"label": "car", "shape_type": "rectangle", "points": [[1, 1], [30, 30]]}],
}
SOURCES = {
    "cvat": ({"annotations.xml": CVAT_XML}, ["jdoe", "cvat.example.org"]),
    "voc": ({"a.xml": VOC_XML}, ["jdoe"]),
    "labelme": ({"a.json": json.dumps(LABELME_DOCUMENT)}, [LABELME_DOCUMENT["imageData"]]),
}


def read_all_text(path):
    return "".join(file.read_text() for file in path.rglob("*.*") if file.suffix != ".jpg")


@pytest.mark.parametrize("source_format", SOURCES)
def test_private_data_reaches_another_format_only_on_request(tmp_path, source_format):
    files, secrets = SOURCES[source_format]
    source = write_tree(tmp_path / "source", files)
    result = dtk.convert(source, tmp_path / "coco", "coco", strict=True)
    assert "private-dropped" in count_codes(result.losses, "info")
    text = read_all_text(tmp_path / "coco") + str(result.losses)
    assert [secret for secret in secrets if secret in text] == []
    for name, options in [("kept", {"to": "coco", "keep_private": True}), ("same", {})]:
        dtk.convert(source, tmp_path / name, **{"to": source_format, **options})
        assert [secret for secret in secrets if secret not in read_all_text(tmp_path / name)] == []


def test_parquet_stores_private_data_only_on_request(tmp_path):
    source = write_tree(tmp_path / "source", SOURCES["voc"][0])
    for keep_private in (False, True):
        dtk.convert(
            source, path := tmp_path / str(keep_private), "parquet", keep_private=keep_private
        )
        assert ("jdoe" in str(dtk.load(path).images.extra)) == keep_private


def test_embedded_image_travels_as_a_file_under_images(tmp_path):
    source = write_tree(tmp_path / "source", SOURCES["labelme"][0])
    dtk.convert(source, tmp_path / "out", "coco", images="copy")
    (image_path,) = (tmp_path / "out").rglob("a.jpg")
    assert image_path.read_bytes() == base64.b64decode(LABELME_DOCUMENT["imageData"])
    assert LABELME_DOCUMENT["imageData"] not in read_all_text(tmp_path / "out")


def clean_image_extra(fields):
    dataset = replace_columns(build_dataset([BOX]), "images", extra=make_object_column([fields]))
    return remove_private_data(dataset)[0].images.extra[0]


@pytest.mark.parametrize(
    "fields",
    [
        {"creator": "jdoe"},
        {"review": {"Created By": {"id": 3, "name": "jdoe"}}},
        {"note": "ask j.doe@example.org"},
        {"path": "/data/project/a.jpg"},
        {"path": r"\\server\share\a.jpg"},
        {"path": "../../Users/jdoe/a.jpg"},
        {"note": "copied from /home/jdoe/set"},
        {"job": "https://tool.example.org/jobs/1"},
        {"coco_url": "http://localhost:8080/data/a.jpg"},
        {"coco_url": "s3://bucket/a.jpg"},
        {"coco_url": "https://images.example.org/a.jpg?X-Amz-Signature=1"},
        {"preview": encode_image("PNG")},
        {"preview": "data:image/png;base64,AAAA"},
    ],
)
def test_private_field_is_removed(fields):
    assert clean_image_extra({**fields, "camera": "front"}) == {"camera": "front"}


@pytest.mark.parametrize(
    "fields",
    [
        {"coco_url": "http://images.cocodataset.org/val2017/1.jpg", "license": 3},
        {"flickr_url": "http://farm1.staticflickr.com/1/1.jpg", "date_captured": "2013/11/19"},
        {"openimages": {"Author": "J. Doe", "License": "https://creativecommons.org/by/2.0/"}},
        {"openimages": {"LabelName": "/m/01g317"}},
        {"original": "icons/logo@2x.png", "annotator": 3},
        {"shape": {"mask": encode_image("PNG")}, "rle": {"counts": "a:\\0"}},
    ],
)
def test_public_field_is_kept(fields):
    assert clean_image_extra(fields) is fields


def test_licences_and_dataset_url_are_kept():
    metadata = {
        "info": {"url": "http://cocodataset.org", "contributor": "COCO Consortium"},
        "licenses": [{"id": 1, "url": "http://creativecommons.org/licenses/by/2.0/"}],
    }
    dataset = replace(build_dataset([BOX]), metadata=metadata)
    assert remove_private_data(dataset) == (dataset, [])


def test_attribute_is_removed_only_if_it_names_an_account():
    attributes = Attributes.from_dicts([{"annotator": "jdoe", "owner": "city", "age": 3}])
    dataset, _ = remove_private_data(build_dataset([BOX], attributes=attributes))
    assert dataset.objects.attributes[0] == {"owner": "city", "age": 3}


@pytest.mark.parametrize(
    ("file_names", "expected"),
    [
        (["/mnt/jdoe/day/a.jpg", "/mnt/jdoe/night/a.jpg"], ["day/a.jpg", "night/a.jpg"]),
        ([r"C:\Users\jdoe\a.jpg", "/home/ann/b.jpg", "c.jpg"], ["a.jpg", "b.jpg", "c.jpg"]),
        (["/home/jdoe/a.jpg", "/home/ann/a.jpg"], ["1/a.jpg", "2/a.jpg"]),
        (["http://10.0.0.1/set/a.jpg?token=1"], ["a.jpg"]),
    ],
)
def test_absolute_file_names_become_relative_and_stay_distinct(file_names, expected):
    dataset, problems = remove_private_data(build_dataset([BOX], file_names))
    assert dataset.images.file_name.tolist() == expected
    assert count_codes(problems) == {"private-dropped": 1}
