"""`python -m tools.benchmark.scaling [FILTER ...]`: every command and reader at two sizes.

Each line times a complete `dtk` process on the COCO val workload and on one ten times as large.
With filters, only the lines whose label contains one of them are run.
"""

import json
import random
import shutil
import sys
from statistics import median

from tools.benchmark.__main__ import DTK, SLOW_SECONDS
from tools.benchmark.measuring import time_command
from tools.benchmark.rows import ROOT, prepare_workload

FORMATS = ("voc", "imagenet", "yolo", "cvat", "labelme", "openimages", "parquet")
JSON_VARIANTS = {
    "indented": lambda document: json.dumps(document, indent=2),
    "compact, sorted keys": lambda document: json.dumps(
        document, separators=(",", ":"), sort_keys=True
    ),
    "shuffled": lambda document: json.dumps(_transform_document(document, _shuffle_records)),
    "text ids, more keys": lambda document: json.dumps(
        _transform_document(document, _with_text_ids)
    ),
}
COMMANDS = {
    "eval": "eval truth.json results.json",
    "eval --diagnose": "eval truth.json results.json --diagnose",
    "eval --explain": "eval truth.json results.json --explain",
    "eval, wrong boxes": "eval truth.json results.json --det-fix swapped",
    "compare": "compare truth.json results.json results.json",
    "report": "report truth.json results.json --out out/report.html",
    "stats": "stats truth.json",
    "check": "check truth.json",
    "filter": "filter truth.json out/kept.json --min-side 16",
    "merge": "merge truth.json truth.json out/both.json",
    "split": "split truth.json out/splits.json",
    "write coco": "convert truth.json out/same.json",
    **{f"write {name}": f"convert truth.json out/{name} --to {name}" for name in FORMATS},
    **{f"read {name}": f"stats forms/{name}" for name in FORMATS},
    **{
        f"eval, {name}": f"eval forms/truth{index}.json forms/results{index}.json"
        for index, name in enumerate(JSON_VARIANTS)
    },
}


def _transform_document(document, transform_records):
    if isinstance(document, list):
        return transform_records(document, "image_id")
    id_keys = {"annotations": "image_id", "images": "id"}
    return {
        key: transform_records(value, id_keys[key]) if key in id_keys else value
        for key, value in reversed(document.items())
    }


def _shuffle_records(records, _):
    """Return the records in random order, each with its keys in random order."""
    rng = random.Random(0)
    records = rng.sample(records, len(records))
    return [dict(rng.sample(list(record.items()), len(record))) for record in records]


def _with_text_ids(records, key):
    return [
        {**record, key: f"frame-{record[key]}", "meta": {"tags": [{"a": 1}] * 2}}
        for record in records
    ]


def _write_variants(directory):
    if not (directory / "forms/complete").exists():
        shutil.rmtree(directory / "forms", ignore_errors=True)
        (directory / "forms").mkdir()
        for name in FORMATS:
            time_command([DTK, "convert", "truth.json", f"forms/{name}", "--to", name], directory)
        for file_stem in ("truth", "results"):
            document = json.loads((directory / f"{file_stem}.json").read_text())
            for index, serialise in enumerate(JSON_VARIANTS.values()):
                (directory / f"forms/{file_stem}{index}.json").write_text(serialise(document))
        (directory / "forms/complete").touch()
    return directory


def _measure_seconds(arguments, directory):
    """Return the median of three runs, or of fewer once they exceed `SLOW_SECONDS` in total."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < SLOW_SECONDS:
        shutil.rmtree(directory / "out", ignore_errors=True)
        (directory / "out").mkdir()
        seconds.append(time_command([DTK, *arguments.split()], directory)[0])
    shutil.rmtree(directory / "out")
    return median(seconds)


def main(label_filters):
    directories = [
        _write_variants(prepare_workload(name, ROOT / ".benchmark"))
        for name in ("val", "val-tenfold")
    ]
    for label, arguments in COMMANDS.items():
        if not label_filters or any(label_filter in label for label_filter in label_filters):
            seconds_1x, seconds_10x = (
                _measure_seconds(arguments, directory) for directory in directories
            )
            ratio = seconds_10x / seconds_1x
            print(f"{label:28} {seconds_1x:7.2f} s {seconds_10x:7.2f} s {ratio:5.1f}x", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
