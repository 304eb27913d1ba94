"""Input over a documented limit is rejected, in a process with a memory limit."""

import json
import os
import subprocess
import sys

import pytest

import datasets_toolkit as dtk
from tests.support import expect_error, write_tree

CAPPED = """
import json, resource, sys
import datasets_toolkit as dtk

resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
found = {}
for path in sys.argv[1:]:
    try:
        dtk.load(path)
    except dtk.DataError as error:
        found[path] = [error.problems[0].code, str(error)]
print(json.dumps(found))
"""
MB = 1 << 20
VOC = "<annotation><filename>a.jpg</filename>"
CVAT = '<annotations><version>1.1</version><image id="0" name="a.jpg" width="9" height="9">'
COCO = '{"images": [{"id": 1, "file_name": "a.jpg", "width": 9, "height": 9'
LABELME = '{"imagePath": "a.jpg", "shapes": [], "x": '
BOXES = "ImageID,LabelName,XMin,XMax,YMin,YMax"
OPEN_IMAGES = {"boxes.csv": f"{BOXES}\na,cat,0,1,0,1\n"}
ROW = "0 0.5 0.5 0.2 0.2\n"
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(12))


def nest_tokens(levels, opening="[", closing="]"):
    return opening * levels + closing * levels


# The first file of a case is the invalid one. A size extends it as a sparse file.
CASES = {
    "voc size": ({"a.xml": VOC}, 32 * MB + 1),
    "voc nesting": ({"a.xml": f"{VOC}{nest_tokens(300, '<a>', '</a>')}</annotation>"}, None),
    "cvat size": ({"a.xml": CVAT}, 1024 * MB + 1),
    "cvat nesting": (
        {"a.xml": f"{CVAT}{nest_tokens(30, '<a>', '</a>')}</image></annotations>"},
        None,
    ),
    "coco size": ({"a.json": COCO}, 1100 * MB),
    "coco endless nesting": ({"a.json": COCO + ', "x": ' + nest_tokens(MB) + "}]}"}, None),
    "labelme size": ({"a.json": LABELME}, 256 * MB + 1),
    "labelme nesting": ({"a.json": LABELME + nest_tokens(101) + "}"}, None),
    "labelme endless nesting": ({"a.json": LABELME + nest_tokens(MB) + "}"}, None),
    "yolo size": ({"a.txt": ROW, "b.txt": ROW}, 32 * MB + 1),
    "yaml size": ({"data.yaml": "names: [a]\n", "a.txt": ROW}, 4 * MB + 1),
    "yaml nesting": ({"data.yaml": f"names: [a]\nx: {nest_tokens(33)}", "a.txt": ROW}, None),
    "yaml aliases": ({"data.yaml": f"names: [a]\na0: &a0 x\n{ALIASES}", "a.txt": ROW}, None),
    "yolo class list": ({"classes.txt": "cat\n", "a.txt": ROW}, 1100 * MB),
    "voc class list": (
        {"labelmap.txt": "cat\n", "Annotations/a.xml": f"{VOC}</annotation>"},
        2100 * MB,
    ),
    "voc split": (
        {"ImageSets/Main/val.txt": "a\n", "Annotations/a.xml": f"{VOC}</annotation>"},
        2100 * MB,
    ),
    "csv line": (OPEN_IMAGES, 1100 * MB),
    "csv columns": ({"a.csv": BOXES + "".join(f",c{n}" for n in range(1000))}, None),
    "class descriptions": ({"classes.csv": "cat,Cat\n"} | OPEN_IMAGES, 64 * MB + 1),
    "hierarchy nesting": ({"hierarchy.json": nest_tokens(MB)} | OPEN_IMAGES, None),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    root = tmp_path_factory.mktemp("limits")
    for name, (files, size) in CASES.items():
        write_tree(root / name, files)
        if size is not None:
            os.truncate(root / name / next(iter(files)), size)
    bomb = f'<!DOCTYPE annotation [<!ENTITY e0 "x">{ENTITIES}]>{VOC}<a>&e12;</a></annotation>'
    write_tree(root / "entities", {"a.xml": bomb})
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *CASES, "entities"],
        cwd=root,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")


@pytest.mark.parametrize("name", CASES)
def test_error_names_the_file(refusals, name):
    code, message = refusals[name]
    assert code == "too-large" and next(iter(CASES[name][0])) in message, message


def test_entities_are_not_expanded(refusals):
    assert refusals["entities"][0] == "xml-entity"


def test_parquet_writer_enforces_reader_limits(tmp_path):
    write_tree(tmp_path, {"a.json": COCO + ', "x": ' + nest_tokens(150) + "}]}"})
    with expect_error(dtk.DataError, "too-large"):
        dtk.convert(tmp_path / "a.json", tmp_path / "out.parquet")
