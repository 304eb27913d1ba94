"""The benchmark's rows, and the data that each one needs."""

import os
import shutil
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tools.benchmark import file_jobs, scoring_jobs, training_jobs

ROOT = Path(__file__).parent.parent.parent
PEERS = ("ultrafast-pycocotools", "hotcoco", "vernier")
CONVERTERS = ("hotcoco", "globox")


class Row(NamedTuple):
    workload: str
    job: Callable
    peers: tuple[str, ...] = PEERS
    includes_start_up: bool = False


def _make_evaluation_row(workload, peers=PEERS, **options):
    return Row(workload, partial(scoring_jobs.prepare_evaluation, **options), peers)


def _make_conversion_row(workload, source, target):
    return Row(
        workload, partial(file_jobs.prepare_conversion, source=source, target=target), CONVERTERS
    )


def _make_inspection_row(workload, command, peers=("hotcoco",)):
    return Row(workload, partial(file_jobs.prepare_inspection, command=command), peers)


ROWS = {
    "boxes": _make_evaluation_row("val", (*PEERS, "pycocotools")),
    "boxes-float32": _make_evaluation_row("val-float32"),
    "boxes-loaded": _make_evaluation_row("val", is_preloaded=True),
    "boxes-process": _make_evaluation_row("val")._replace(includes_start_up=True),
    # vernier rejects a result without a box.
    "masks": _make_evaluation_row("masks", PEERS[:2], task="segm"),
    "masks-boxed": _make_evaluation_row("masks-boxed", task="segm"),
    "keypoints": _make_evaluation_row("keypoints", PEERS[:2], task="keypoints"),
    "keypoints-boxed": _make_evaluation_row("keypoints-boxed", task="keypoints"),
    "keypoints-float32": _make_evaluation_row("keypoints-float32", task="keypoints"),
    "lvis": Row("lvis", scoring_jobs.prepare_lvis_evaluation),
    "classes-365": _make_evaluation_row("classes-365"),
    "objects365": _make_evaluation_row("objects365"),
    "dense": _make_evaluation_row("dense", is_dense=True),
    "dense-weak": _make_evaluation_row("dense-weak"),
    "drop-in": Row("val", training_jobs.prepare_drop_in),
    "drop-in-dicts": Row("val", partial(training_jobs.prepare_drop_in, from_dicts=True)),
    # ultrafast-pycocotools streams precision and recall, but no AP.
    "streaming": Row("val", training_jobs.prepare_streaming, ("hotcoco", "vernier")),
    "voc-to-coco": _make_conversion_row("voc2012-part", "voc", "coco"),
    "coco-to-voc": _make_conversion_row("convertible", "coco", "voc"),
    "coco-to-yolo": _make_conversion_row("convertible", "coco", "yolo"),
    "yolo-to-coco": _make_conversion_row("convertible", "yolo", "coco"),
    "stats": _make_inspection_row("train", "stats"),
    "check": _make_inspection_row("train", "check"),
    "imagenet-47k": _make_inspection_row("imagenet-47000", "stats", ()),
    "imagenet-470k": _make_inspection_row("imagenet-470000", "stats", ()),
}


def prepare_workload(name: str, data_directory: Path, *, small: bool = False) -> Path:
    """Generate a workload unless it exists, and return its directory.

    `small` selects the version with a few images, which is used for warm-up runs.
    """
    directory = data_directory / (f"{name}-small" if small else name)
    if not (directory / "complete").exists():
        print(f"Generating {directory.name}", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        _generate_workload(name, directory, small)
        (directory / "complete").touch()
    return directory


def _generate_workload(name, directory, small):
    from tools.benchmark import workloads

    if name.startswith("imagenet"):
        workloads.write_imagenet_tree(directory / "tree", 5 if small else int(name.split("-")[1]))
    elif name == "voc2012-part" and small:
        shutil.copytree(ROOT / "fixtures/example/VOC2007", directory / "VOC2012")
    elif name == "voc2012-part":
        with tarfile.open(ROOT.parent / "shared/data/voc2012-part.tar.gz") as archive:
            archive.extractall(directory, filter="data")
        (directory / name / "VOC2012").rename(directory / "VOC2012")
    else:
        spec = workloads.WORKLOAD_SPECS[name]
        workloads.write_coco(
            directory, spec._replace(image_count=4, object_count=30) if small else spec
        )
    if name == "convertible":
        _add_yolo(directory)


def _add_yolo(directory):
    """Write Ultralytics' layout, and the same labels in the flat directory that hotcoco reads."""
    import datasets_toolkit as dtk
    from tools.benchmark import workloads

    truth = dtk.load(directory / "truth.json")
    dtk.save(truth, directory / "written", "yolo", shapes="boxes")
    workloads.write_image_files(directory / "yolo/images", truth.images.file_name.tolist())
    classes = f"nc: {len(truth.categories)}\nnames: [{', '.join(truth.categories.name)}]\n"
    for label_directory, splits in (("yolo/labels", "train: images\nval: images\n"), ("flat", "")):
        (directory / label_directory).mkdir()
        for label_path in (directory / "written/labels").rglob("*.txt"):
            os.link(label_path, directory / label_directory / label_path.name)
        (directory / label_directory.partition("/")[0] / "data.yaml").write_text(splits + classes)
