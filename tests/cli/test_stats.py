import json
import xml.etree.ElementTree as xml
from collections import Counter

import numpy as np
import pytest
from pycocotools import mask as reference

import datasets_toolkit as dtk
from tests.support import EXAMPLE


def test_json_agrees_with_the_file(cli):
    source = json.loads((EXAMPLE / "instances.json").read_text())
    result = cli("stats", EXAMPLE / "instances.json", "--json")
    assert (result.status, result.json["problems"]) == (0, [])
    assert result.json["objects_per_image"] == len(source["annotations"]) / len(source["images"])
    for actual, category in zip(result.json["categories"], source["categories"], strict=True):
        image_ids = [
            annotation["image_id"]
            for annotation in source["annotations"]
            if annotation["category_id"] == category["id"]
        ]
        expected = [category["id"], category["name"], len(image_ids), len(set(image_ids))]
        assert [actual[key] for key in ("id", "name", "objects", "images")] == expected


def test_several_datasets_are_shown_side_by_side(cli):
    paths = EXAMPLE / "VOC2007", EXAMPLE / "instances.json"
    assert cli("stats", *paths).out.splitlines()[0].split() == ["VOC2007", "instances.json"]
    document = cli("stats", *paths, "--json").json
    assert document["images"] == sum(record["images"] for record in document["datasets"]) == 24


def test_voc2007_counts_match_the_xml_files(cli, real_data):
    directory = real_data("voc2007-test") / "VOC2007"
    lines = cli("stats", directory).out.splitlines()
    rows = [" ".join(line.split()) for line in lines]
    row_index = rows.index("Objects per image 3.02")
    assert rows[row_index + 1] == "without difficult and crowd 2.43"
    assert max(map(len, lines)) <= 80
    names = Counter(
        element.text
        for file in directory.glob("*/*.xml")
        for element in xml.parse(file).findall("object/name")
    )
    animal_count = sum(names[name] for name in ("bird", "cat", "cow", "dog", "horse", "sheep"))
    assert any(row.startswith(f"animal {animal_count:,} ") for row in rows)


def test_all_three_kinds_of_coco_annotation(real_data):
    root = real_data("coco-samples") / "mini"

    def load_statistics(kind, prefix):
        source = json.loads((root / "annotations" / f"{prefix}_val2017.json").read_text())
        return dtk.stats(root, kind=kind).distributions, source["annotations"]

    distributions, records = load_statistics("instances", "instances")
    rings = [
        ring
        for annotation in records
        if not annotation["iscrowd"]
        for ring in annotation["segmentation"]
    ]
    assert distributions["points_per_polygon"].mean == np.mean([len(ring) / 2 for ring in rings])
    assert distributions["mask_area"].median == np.median(
        [annotation["area"] for annotation in records]
    )
    distributions, records = load_statistics("keypoints", "person_keypoints")
    assert distributions["labelled_keypoints"].mean == np.mean(
        [annotation["num_keypoints"] for annotation in records]
    )
    visible = [annotation["keypoints"][2::3].count(2) for annotation in records]
    assert distributions["visible_keypoints"].mean == np.mean(visible)
    distributions, records = load_statistics("captions", "captions")
    assert distributions["caption_words"].mean == np.mean(
        [len(annotation["caption"].split()) for annotation in records]
    )


def test_masks_without_areas_are_measured_as_pycocotools_does(real_data, tmp_path):
    source = json.loads((real_data("coco-samples") / "lvis_val_100.json").read_text())
    sizes = {
        annotation["id"]: (annotation["height"], annotation["width"])
        for annotation in source["images"]
    }
    areas = []
    for annotation in source["annotations"]:
        del annotation["area"]
        rles = reference.frPyObjects(annotation["segmentation"], *sizes[annotation["image_id"]])
        areas.append(reference.area(reference.merge(rles)))
    (tmp_path / "lvis.json").write_text(json.dumps(source))
    distribution = dtk.stats(tmp_path / "lvis.json").distributions["mask_area"]
    assert distribution.mean == pytest.approx(np.mean(areas), rel=1e-12)


def test_unknown_image_sizes_give_undefined_size_shares(cli, real_data):
    path = real_data("one-set-many-formats") / "gts" / "openimages_format"
    document = cli("stats", path, "--json").json
    assert (document["objects"], document["size_shares"]["small"]) == (273, None)
    assert "--sizes-from" in cli("stats", path).out
