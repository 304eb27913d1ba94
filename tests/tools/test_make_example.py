import subprocess
import sys

import datasets_toolkit as dtk
from tests.conftest import ROOT
from tests.support import EXAMPLE


def test_generated_annotations_equal_committed_fixtures(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools" / "make_example.py", tmp_path], check=True)
    generated_paths = [path for path in tmp_path.rglob("*.*") if path.suffix != ".jpg"]
    assert len(generated_paths) == 18
    for path in generated_paths:
        assert path.read_text() == (EXAMPLE / path.relative_to(tmp_path)).read_text()


def test_voc_and_coco_fixtures_agree():
    def list_records(table, truth):
        names = truth.images.file_name[table.image], truth.categories.name[table.category]
        return sorted(zip(*names, table.box.tolist(), table.flag("difficult"), strict=True))

    voc, coco = dtk.load(EXAMPLE / "VOC2007"), dtk.load(EXAMPLE / "instances.json")
    assert list_records(voc.objects, voc) == list_records(coco.objects, coco)
    results = dtk.load_detections(EXAMPLE / "results", voc)
    assert list_records(results, voc) == list_records(
        dtk.load_detections(EXAMPLE / "detections.json", coco), coco
    )
