"""`python -m tools.benchmark.floors [ROW ...]`: lower bounds on the time of some rows.

Each step runs alone on all cores, with JSON already in memory, so the sum omits reading it,
validating, joining, ranking, matching and all serial work.
"""

import argparse
import os
import threading
import time
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import median

import numpy as np

import datasets_toolkit as dtk
from datasets_toolkit.formats.coco.blocks import BLOCK_BYTES
from datasets_toolkit.formats.coco.record_boundaries import find_record_comma
from datasets_toolkit.formats.xml import FILES_PER_SHARD
from datasets_toolkit.io.json_kernels import PADDING, RecordParser
from datasets_toolkit.io.source import Source
from datasets_toolkit.io.xml_kernels import ShardParser
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema.mask_geometry import SizedMasks
from tools.benchmark.rows import ROOT, ROWS, prepare_workload

DEFAULT_ROWS = "boxes", "keypoints", "keypoints-float32", "masks", "masks-boxed", "voc-to-coco"


class BlockParser(threading.local):
    def __init__(self):
        self.parser = RecordParser([])

    def parse_block(self, block):
        return self.parser.parse_records(block, 0, len(block) - PADDING)


def split_into_blocks(path):
    """Return the file's blocks as padded JSON arrays, except those with the end of an array."""
    data, blocks = path.read_bytes(), []
    start = find_record_comma(data, 0, len(data))
    while start and (stop := find_record_comma(data, start + BLOCK_BYTES, len(data))):
        blocks.append(b"[" + data[start + 1 : stop] + b"]" + bytes(PADDING))
        start = stop
    return list(filter(BlockParser().parse_block, blocks))


def prepare_steps(directory, has_masks):
    """Return a function for each step that no exact evaluation can omit, by label."""
    paths = directory / "truth.json", directory / "results.json"
    blocks = [block for path in paths for block in split_into_blocks(path)]
    label = f"simdjson, {sum(map(len, blocks)) / 1e6:.0f} MB"
    steps = {label: partial(map_ordered, BlockParser().parse_block, blocks)}
    if has_masks:
        truth = dtk.load(paths[0])
        for label, objects in (
            ("rasterise the polygons", truth.objects),
            ("decode the RLE", dtk.load_detections(paths[1], truth)),
        ):
            masks = SizedMasks(objects.mask, truth.images.height, truth.images.width, objects.image)
            # An explicit selection bypasses the cache of measurements.
            steps[label] = partial(masks.measure, np.ones(len(objects), bool))
    return steps


def prepare_xml_steps(directory):
    """Return the steps of reading XML files, with no value extracted and nothing written."""
    source = Source(directory)
    paths = [os.fsencode(source.get_path(path)) for path in source.list_files(".xml")]
    shards = list(map(list, batched(paths, FILES_PER_SHARD, strict=False)))

    def parse_shard(shard):
        return ShardParser(shard, [("annotation", {}, False)]).parse_plain_files()

    return {
        "list the files": lambda: Source(directory).list_files(".xml"),
        "read, scan, pugixml": partial(map_ordered, parse_shard, shards),
    }


def time_call(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=DEFAULT_ROWS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--data", type=Path, default=ROOT / ".benchmark", help="workload directory")
    options = parser.parse_args()
    if unknown_rows := set(options.rows) - ROWS.keys():
        parser.error(f"no row is named {min(unknown_rows)}")
    for row_name in options.rows:
        directory = prepare_workload(ROWS[row_name].workload, options.data.resolve())
        if row_name.startswith("voc"):
            steps = prepare_xml_steps(directory)
        else:
            steps = prepare_steps(directory, row_name.startswith("masks"))
        for label, run_step in steps.items():
            seconds = median(time_call(run_step) for _ in range(options.runs))
            print(f"{row_name:18} {label:24} {seconds:7.3f} s", flush=True)


if __name__ == "__main__":
    main()
