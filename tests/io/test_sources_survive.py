"""No writing command damages a source or changes how it loads, wherever its output points."""

import random
import shutil

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.io.earlier_output import MARKER_NAME
from tests.support import build_dataset, write_tree

SPLITS = {"train": [0], "val": [1]}
IMAGE_NAMES = ["a.jpg", "b.jpg"]
NEW_NAMES = ["out", "images", "labels", "annotations", "val", "test", "data"]
NEW_FILE_NAMES = ["out.json", "out.xml", "out.csv", "out.md", "out.html", "classes.txt", "a.txt"]
NEW_PATH_CASE_COUNT = 150
"""Every existing path is tried with every command. Cases with new paths are sampled."""

# For each source: its format, and the path below its root that is given to the command.
SOURCES = {name: (name, "") for name in WRITTEN_FORMATS} | {
    "coco-file": ("coco", "annotations/instances_val.json"),
    "yolo-file": ("yolo", "data.yaml"),
    "cvat-file": ("cvat", "annotations.xml"),
    "voc-file": ("voc", "Annotations/b.xml"),
    "labelme-file": ("labelme", "val/b.json"),
    "yolo-labels": ("yolo", "labels/val"),
    "voc-annotations": ("voc", "Annotations"),
    "openimages-file": ("openimages", "annotations/val-annotations-bbox.csv"),
    "parquet-file": ("parquet", "objects.parquet"),
    "yolo-flat": ("yolo-flat", ""),
    "text": ("text", ""),
    "imagenet-loc": ("imagenet-loc", ""),
}
SINGLE_IMAGE_SOURCES = ("voc-file", "labelme-file", "yolo-labels")
"""These name image `b` only, so the files of image `a` are another dataset."""
HANDWRITTEN_FILES = {
    "yolo-flat": {"a.txt": "0 0.5 0.5 0.2 0.2\n", "b.txt": "", "classes.txt": "cat\n"},
    "text": {"a.txt": "cat 10 10 50 50\n", "b.txt": "cat 10 10 50 50\n"},
    "imagenet-loc": {
        "LOC_val_solution.csv": "ImageId,PredictionString\nb,n01440764 10 10 50 50\n",
        "LOC_synset_mapping.txt": "n01440764 tench\n",
    },
}
DETECTOR = "def detect(image):\n    return {'boxes': [], 'labels': [], 'scores': []}\n"

# SOURCE, OUT and the other capitals are replaced with paths.
COMMANDS = [
    *(f"convert SOURCE OUT --to {name} --images copy" for name in ("yolo", "voc", "labelme")),
    "convert SOURCE OUT --to coco",
    "convert SOURCE OUT --to cvat",
    "filter SOURCE OUT --to voc --min-side 1",
    "merge SOURCE OTHER OUT --to parquet",
    "split SOURCE OUT --to openimages --ratios train=1",
    "stats SOURCE --csv OUT",
    "stats SOURCE --markdown OUT",
    "stats SOURCE --plots OUT",
    "eval SOURCE DETECTIONS --csv OUT",
    "compare SOURCE DETECTIONS DETECTIONS --resamples 100 --markdown OUT",
    "report SOURCE --out OUT",
    "draw SOURCE --out OUT",
    "run SOURCE DETECTOR --warmup 0 --out OUT",
]


def write_source(root, format_name, image_directory):
    if format_name in HANDWRITTEN_FILES:
        write_tree(root, HANDWRITTEN_FILES[format_name] | dict.fromkeys(IMAGE_NAMES, (200, 100)))
        return
    data = build_dataset([[10, 10, 50, 50]] * 2, IMAGE_NAMES, [0, 1], splits=SPLITS)
    paths = np.array([str(image_directory / name) for name in IMAGE_NAMES], object)
    data = dtk.Dataset(**vars(data) | {"images": data.images.with_columns(picture=paths)})
    dtk.save(data, root, format_name, images="copy")


def read_tree(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def summarise_source(source, options):
    data = dtk.load(source, **options)
    image_paths = data.images.picture
    return (
        data.format,
        data.images.names.tolist(),
        None if image_paths is None else image_paths.tolist(),
        data.categories.name.tolist(),
        data.objects.box.tolist(),
        {name: rows.tolist() for name, rows in data.splits.items()},
        [(problem.code, problem.count) for problem in data.problems],
    )


@pytest.fixture(autouse=True)
def skip_rendering(monkeypatch):
    """Rendering figures takes most of the time, and has no bearing on where files go."""
    monkeypatch.setattr("datasets_toolkit.report.exporting.encode_figure", lambda *_: b"figure")


@pytest.mark.parametrize("source_name", SOURCES)
def test_source_is_unchanged_by_any_command_at_any_path(source_name, tmp_path, cli):
    format_name, relative_path = SOURCES[source_name]
    image_directory = write_tree(tmp_path / "originals", dict.fromkeys(IMAGE_NAMES, (200, 100)))
    parent, backup = tmp_path / "parent", tmp_path / "backup"
    root = parent / "set"
    write_source(root, format_name, image_directory)
    (root / MARKER_NAME).unlink(missing_ok=True)
    (parent / "link").symlink_to("set")
    shutil.copytree(parent, backup, symlinks=True)
    source = root / relative_path
    load_options = {"boxes": "xyxy"} if format_name == "text" else {}
    expected_summary, expected_files = summarise_source(source, load_options), read_tree(root)
    original_files = expected_files
    if source_name in SINGLE_IMAGE_SOURCES:
        expected_files = {path: data for path, data in expected_files.items() if path.stem != "a"}
    reading_arguments = [f"--{name}={value}" for name, value in load_options.items()]
    # With --split, the train split is a part of the source that is not read.
    reading_arguments += ["--split=val"] * (len(expected_summary[5]) > 1)
    class_name = expected_summary[3][0]
    write_tree(
        tmp_path, {"detections/b.txt": f"{class_name} 0.9 10 10 50 50\n", "model.py": DETECTOR}
    )
    dtk.save(build_dataset([[1, 1, 5, 5]], ["c.jpg"], splits={"val": [0]}), tmp_path / "other.json")
    placeholders = {
        "SOURCE": [source],
        "OTHER": [tmp_path / "other.json"],
        "DETECTIONS": [tmp_path / "detections", "--det-boxes=xyxy"],
        "DETECTOR": [f"{tmp_path}/model.py:detect"],
    }

    existing_paths = [parent, parent / "link", root, *sorted(root.rglob("*"))]
    directories = [path for path in existing_paths if path.is_dir()]
    new_paths = [path / name for path in directories for name in NEW_NAMES + NEW_FILE_NAMES]
    new_paths = [path for path in new_paths if not path.exists()]
    cases = [(command, path, True) for command in COMMANDS for path in existing_paths]
    cases += [(command, path, False) for command in COMMANDS for path in existing_paths]
    new_cases = [
        (c, path, force) for c in COMMANDS for path in new_paths for force in (True, False)
    ]
    cases += random.Random(0).sample(new_cases, min(len(new_cases), NEW_PATH_CASE_COUNT))
    cases += [(command, parent / "result.json", False) for command in COMMANDS]

    failures, successful_commands = [], set()
    for command, output_path, force in cases:
        placeholders["OUT"] = [output_path]
        arguments = [part for word in command.split() for part in placeholders.get(word, [word])]
        run = cli(*arguments, *reading_arguments, *["--force"] * force)
        actual_files = read_tree(root)
        is_intact = expected_files.items() <= actual_files.items()
        if run.status == 0:
            successful_commands.add(command)
            try:
                is_intact &= summarise_source(source, load_options) == expected_summary
            except dtk.DtkError:
                is_intact = False
        else:
            is_intact &= actual_files == original_files
        if not is_intact:
            failures.append(f"{command} at {output_path.relative_to(tmp_path)}, {force=}")
        if run.status == 0 or not is_intact:
            shutil.rmtree(parent)
            shutil.copytree(backup, parent, symlinks=True)
    assert failures == []
    assert len(successful_commands) > len(COMMANDS) / 2
