"""One small set of objects, and one of detections, as the files of every reader."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import datasets_toolkit as dtk
from datasets_toolkit.schema import make_object_column
from tests.support import build_dataset, write_tree

CLASSES = ["tabby", "collie"]
WNIDS = ["n02123045", "n02106030"]
# Image, class and x, y, w, h in images of 200 x 100, then the score as a detection.
ROWS = [
    ("first", 0, [20, 10, 50, 40], 0.9),
    ("first", 1, [100, 25, 60.5, 50], 0.75),
    ("second", 1, [40, 20, 80, 30], 0.5),
]
IMAGES = ["first", "second"]


class Sample(NamedTuple):
    directory: Path
    path: str
    """The source path, relative to `directory`."""
    options: dict
    truth: object = None
    """The ground truth if the files are detections, otherwise None."""

    def load(self, **options):
        options |= {
            key: self.directory / value if key == "names" else value
            for key, value in self.options.items()
        }
        if self.truth is None:
            return dtk.load(self.directory / self.path, **options)
        return dtk.load_detections(self.directory / self.path, self.truth, **options)

    def read_rows(self, **options):
        """Return the loaded objects in the form of `ROWS`, with class names for indices."""
        loaded = self.load(**options)
        objects = loaded.objects if self.truth is None else loaded
        classes = loaded.categories.name
        scores = [None] * len(objects) if self.truth is None else objects.score.tolist()
        return sorted(
            zip(
                loaded.images.names[objects.image].tolist(),
                classes[objects.category].tolist(),
                objects.box.round(6).tolist(),
                scores,
                strict=True,
            )
        )

    def get_expected_rows(self):
        has_scores = self.truth is not None
        return sorted(
            (name, CLASSES[class_index], box, score if has_scores else None)
            for name, class_index, box, score in ROWS
        )

    def list_annotation_files(self):
        paths = (path for path in self.directory.rglob("*") if path.is_file())
        return sorted(path for path in paths if path.suffix.lower() not in (".jpg", ".jpeg"))

    def copy(self, directory):
        return self._replace(directory=Path(shutil.copytree(self.directory, directory)))


def write_samples(root):
    image_directory = write_tree(root / "images", {f"{name}.jpg": (200, 100) for name in IMAGES})
    truth = _build_dataset(image_directory)
    scores = np.array([row[3] for row in ROWS])
    scored_dataset = replace(truth, objects=truth.objects.with_columns(score=scores))
    samples = {}

    def save_sample(name, data, format, truth=None):
        copies_images = format != "parquet" and truth is None
        dtk.save(data, root / name, format, images="copy" if copies_images else None)
        samples[name] = Sample(root / name, "", {}, truth)

    def write_sample(name, files, path="", truth=None, **options):
        samples[name] = Sample(write_tree(root / name, files), path, options, truth)

    for format in ("coco", "voc", "imagenet", "yolo", "cvat", "labelme", "openimages", "parquet"):
        save_sample(format, truth, format)
    for format in ("cvat", "labelme", "openimages", "parquet"):
        save_sample(f"{format} detections", scored_dataset, format, truth)

    names = {"classes.txt": _join_lines(CLASSES)}
    jpegs = {f"data/{name}.jpg": (200, 100) for name in IMAGES}
    darknet = {
        "obj.data": "classes = 2\ntrain = train.txt\nnames = obj.names\n",
        "obj.names": _join_lines(CLASSES),
        "train.txt": _join_lines(jpegs),
    }
    write_sample(
        "darknet",
        darknet
        | jpegs
        | _format_label_files(
            "data", lambda class_index, box, _: [class_index, *_convert_to_yolo(box)]
        ),
    )
    text_files = _format_label_files(
        "data", lambda class_index, box, _: [CLASSES[class_index], *box]
    )
    write_sample("text", text_files | jpegs, "data", boxes="xywh")
    text_files = _format_label_files(
        "out", lambda class_index, box, score: [class_index, score, *box]
    )
    write_sample(
        "text detections", text_files | names, "out", truth, boxes="xywh", names="classes.txt"
    )
    predicted = _format_label_files(
        "labels", lambda class_index, box, score: [class_index, *_convert_to_yolo(box), score]
    )
    write_sample("yolo detections", predicted | names, "labels", truth, names="classes.txt")
    write_sample("voc results", _format_voc_results(), truth=truth)
    write_sample("coco results", {"results.json": _format_coco_results()}, "results.json", truth)
    write_sample(
        "ultralytics", {"predictions.json": _format_predictions()}, "predictions.json", truth
    )
    lines = (
        [IMAGES.index(name) + 1, class_index + 1, score, *_convert_to_corners(box, 0)]
        for name, class_index, box, score in ROWS
    )
    write_sample(
        "imagenet submission",
        {"submission.txt": _format_rows(lines)},
        "submission.txt",
        samples["imagenet"].load(),
    )
    synsets = _join_lines(map(" ".join, zip(WNIDS, CLASSES, strict=True)))
    write_sample(
        "kaggle", {"LOC_val_solution.csv": _format_kaggle_csv(), "LOC_synset_mapping.txt": synsets}
    )
    return samples


def _build_dataset(image_directory):
    data = build_dataset(
        [row[2] for row in ROWS],
        [f"{name}.jpg" for name in IMAGES],
        [IMAGES.index(row[0]) for row in ROWS],
        CLASSES,
        {"val": [0, 1]},
        category=[row[1] for row in ROWS],
    )
    paths, ids = (
        make_object_column(f"{image_directory}/{name}.jpg" for name in IMAGES),
        np.array([1, 2]),
    )
    return replace(
        data,
        images=data.images.with_columns(picture=paths, id=ids),
        categories=data.categories.with_columns(id=ids, code=make_object_column(WNIDS)),
        declares_classes=True,
    )


def _join_lines(items):
    return "".join(f"{item}\n" for item in items)


def _format_rows(rows):
    return _join_lines(" ".join(map(str, row)) for row in rows)


def _format_label_files(directory, make_tokens):
    return {
        f"{directory}/{name}.txt": _format_rows(
            make_tokens(*row[1:]) for row in ROWS if row[0] == name
        )
        for name in IMAGES
    }


def _convert_to_yolo(box):
    x, y, w, h = box
    return (x + w / 2) / 200, (y + h / 2) / 100, w / 200, h / 100


def _convert_to_corners(box, first_pixel):
    x, y, w, h = box
    return x + first_pixel, y + first_pixel, x + w - 1 + first_pixel, y + h - 1 + first_pixel


def _format_voc_results():
    return {
        f"comp4_det_val_{CLASSES[file_class_index]}.txt": _format_rows(
            [name, score, *_convert_to_corners(box, 1)]
            for name, class_index, box, score in ROWS
            if class_index == file_class_index
        )
        for file_class_index in (0, 1)
    }


def _format_coco_results():
    return json.dumps(
        [
            {
                "image_id": IMAGES.index(name) + 1,
                "category_id": class_index + 1,
                "bbox": box,
                "score": score,
            }
            for name, class_index, box, score in ROWS
        ]
    )


def _format_predictions():
    return json.dumps(
        [
            {"image_id": name, "file_name": f"{name}.jpg", "category_id": class_index + 1}
            | {"bbox": box, "score": score}
            for name, class_index, box, score in ROWS
        ]
    )


def _format_kaggle_csv():
    def format_boxes(image):
        rows = (
            [WNIDS[class_index], *_convert_to_corners(box, 0)]
            for name, class_index, box, _ in ROWS
            if name == image
        )
        return _format_rows(rows).replace("\n", " ")

    return _join_lines(
        ["ImageId,PredictionString", *(f"{name},{format_boxes(name)}" for name in IMAGES)]
    )
