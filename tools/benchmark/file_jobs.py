"""Conversions, statistics and checks, as jobs like those of `scoring_jobs`.

A conversion's metric is the object count of its output, which is read after timing has stopped.
"""

import json
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path


def prepare_conversion(tool, directory, source, target):
    module = import_module("datasets_toolkit" if tool == "dtk" else tool)
    path = directory / {"coco": "truth.json", "voc": "VOC2012", "yolo": "yolo"}[source]
    scratch_directory = tempfile.TemporaryDirectory(dir=directory)
    output_path = Path(scratch_directory.name, "out.json" if target == "coco" else "out")
    convert = {
        "dtk": _convert_with_dtk,
        "hotcoco": _convert_with_hotcoco,
        "globox": _convert_with_globox,
    }[tool]

    def count_output():
        with scratch_directory:
            return [_count_objects(output_path, target)]

    def run_job():
        convert(module, path, source, output_path, target)
        return count_output

    return run_job


def _convert_with_dtk(dtk, path, source, output_path, target):
    # The peers write boxes only.
    dtk.convert(path, output_path, target, shapes="boxes" if target == "yolo" else None)


def _convert_with_hotcoco(hotcoco, path, source, output_path, target):
    coco_type = hotcoco.COCO
    if source == "yolo":
        dataset = coco_type.from_yolo(str(path.parent / "flat"), images_dir=str(path / "images"))
    else:
        dataset = coco_type(str(path)) if source == "coco" else coco_type.from_voc(str(path))
    {"coco": dataset.save, "voc": dataset.to_voc, "yolo": dataset.to_yolo}[target](str(output_path))


def _convert_with_globox(globox, path, source, output_path, target):
    set_type = globox.AnnotationSet
    if source == "yolo":
        dataset = set_type.from_yolo_v5(path / "labels", image_folder=path / "images")
    else:
        dataset = (
            set_type.from_coco(path)
            if source == "coco"
            else set_type.from_pascal_voc(path / "Annotations")
        )
    if target == "coco":
        dataset.save_coco(output_path, auto_ids=True)
    elif target == "voc":
        dataset.save_pascal_voc(output_path)
    else:
        labels = sorted({box.label for box in dataset.all_boxes})
        dataset.save_yolo_v5(
            output_path, label_to_id={label: index for index, label in enumerate(labels)}
        )


def _count_objects(output_path, target):
    if target == "coco":
        return len(json.loads(output_path.read_text())["annotations"])
    if target == "voc":
        return sum(path.read_text().count("<object>") for path in output_path.rglob("*.xml"))
    labels = (path for path in output_path.rglob("*.txt") if path.stem.isdecimal())
    return sum(len(path.read_text().splitlines()) for path in labels)


def prepare_inspection(tool, directory, command):
    """Return a job that runs `command` ("stats" or "check") and returns image and object counts."""
    path = str(
        directory / "truth.json" if (directory / "truth.json").exists() else directory / "tree"
    )
    if tool == "dtk":
        return partial(_count_with_dtk, getattr(import_module("datasets_toolkit"), command), path)
    from hotcoco import COCO

    def run_job():
        if command == "stats":
            summary = COCO(path).stats()
            return [summary["image_count"], summary["annotation_count"]]
        summary = COCO(path).healthcheck()["summary"]
        return [summary["num_images"], summary["num_annotations"]]

    return run_job


def _count_with_dtk(function, path):
    summary = function(path).to_dict()
    return [summary["images"], summary["objects"]]
