"""`python -m tools.benchmark [ROW ...]`: medians of interleaved runs in fresh processes."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from tools.benchmark.measuring import measure_peak_bytes, time_command
from tools.benchmark.rows import ROOT, ROWS, prepare_workload

DTK = Path(sys.executable).with_name("dtk")
ULTRAFAST = "ultrafast-pycocotools"
CONVERSION_PROCESS = "convert-process"
ALL_ROWS = (*ROWS, CONVERSION_PROCESS, "start-up")
SLOW_SECONDS = 8
TOLERANCE = 1e-9


def select_tools(row_name, options):
    """Return the Python interpreter of each tool that runs the row, by tool name."""
    interpreters = {
        tool: options.ultrafast_python if tool == ULTRAFAST else sys.executable
        for tool in ("dtk", *ROWS[row_name].peers)
        if not options.tools or tool in options.tools
    }
    return {tool: interpreter for tool, interpreter in interpreters.items() if interpreter}


def build_commands(row_name, options):
    """Prepare the row's workload, and return each tool's command."""
    row = ROWS[row_name]
    data_directory = options.data.resolve()
    warm_up_directory = prepare_workload(row.workload, data_directory, small=True)
    directory = prepare_workload(row.workload, data_directory, small=options.small)
    commands = {
        tool: [python, "-m", "tools.benchmark.child", row_name, tool, directory, warm_up_directory]
        for tool, python in select_tools(row_name, options).items()
    }
    if row.includes_start_up and "dtk" in commands:
        paths = directory / "truth.json", directory / "results.json"
        commands["dtk"] = [DTK, "eval", *paths, "--json"]
    return commands


def run_row(row_name, commands, run_count):
    """Print one line for each tool, and return whether all tools gave the same metrics."""
    durations = {tool: [] for tool in commands}
    peak_bytes = dict.fromkeys(commands, 0)
    metrics = {}
    for _ in range(run_count):
        for tool, command in commands.items():
            if durations[tool] and durations[tool][0] > SLOW_SECONDS and tool != "dtk":
                continue
            wall_seconds, output = time_command(command)
            result = json.loads(output)
            includes_start_up = ROWS[row_name].includes_start_up
            durations[tool].append(wall_seconds if includes_start_up else result["seconds"])
            peak_bytes[tool] = max(peak_bytes[tool], result.get("peak_bytes", 0))
            # `dtk eval --json` prints null where the pycocotools API gives -1.
            metrics[tool] = [-1 if value is None else value for value in result["metrics"].values()]
    baseline_tool = next(iter(commands))
    all_agree = True
    for tool, command in commands.items():
        mebibytes = (peak_bytes[tool] or measure_peak_bytes(command)) / 2**20
        metric_pairs = zip(metrics[baseline_tool], metrics[tool], strict=True)
        max_difference = max(abs(expected - actual) for expected, actual in metric_pairs)
        all_agree &= max_difference <= TOLERANCE
        seconds = median(durations[tool])
        duration_range = f"{min(durations[tool]):.3f}-{max(durations[tool]):.3f}"
        warning = "" if max_difference <= TOLERANCE else f"  DIFFERS by {max_difference:.2g}"
        print(
            f"{row_name:18} {tool:22} {seconds:7.3f} s {duration_range:>14} "
            f"{seconds / median(durations[baseline_tool]):7.2f}x {mebibytes:6.0f} MiB{warning}",
            flush=True,
        )
    return all_agree


def run_start_up(run_count):
    example = ROOT / "fixtures" / "example"
    commands = {
        "import numpy": [sys.executable, "-c", "import numpy"],
        "dtk --help": [DTK, "--help"],
        "dtk eval, VOC example": [DTK, "eval", example / "VOC2007", example / "results"],
        "dtk eval, COCO example": [
            DTK,
            "eval",
            example / "instances.json",
            example / "detections.json",
        ],
    }
    rounds = [
        [time_command(command)[0] for command in commands.values()] for _ in range(4 * run_count)
    ]
    medians = [median(durations) for durations in zip(*rounds, strict=True)]
    for label, seconds in zip(commands, medians, strict=True):
        print(f"{'start-up':18} {label:22} {seconds:7.3f} s {'':14} {seconds / medians[0]:7.2f}x")


def run_conversion_process(options):
    """Time VOC to COCO as whole processes, and return whether their object counts are equal."""
    workload = prepare_workload("voc2012-part", options.data.resolve(), small=options.small)
    source = workload / "VOC2012"
    with tempfile.TemporaryDirectory(dir=workload) as scratch_directory:
        output_path = Path(scratch_directory, "out.json")
        commands = {
            "dtk": [DTK, "convert", source, output_path],
            "panlabel": [
                *(DTK.with_name("panlabel"), "convert", "-f", "voc", "-t", "coco"),
                *("-i", source, "-o", output_path, "--allow-lossy"),
            ],
        }
        durations, object_counts = {tool: [] for tool in commands}, set()
        for _ in range(options.runs):
            for tool, command in commands.items():
                durations[tool].append(time_command(command)[0])
                object_counts.add(len(json.loads(output_path.read_text())["annotations"]))
                output_path.unlink()
        for tool, command in commands.items():
            mebibytes, seconds = measure_peak_bytes(command) / 2**20, median(durations[tool])
            output_path.unlink()
            print(
                f"{CONVERSION_PROCESS:18} {tool:22} {seconds:7.3f} s {'':14} "
                f"{seconds / median(durations['dtk']):7.2f}x {mebibytes:6.0f} MiB"
            )
    return len(object_counts) == 1


def print_versions(row_names, options):
    program = (
        "import importlib.metadata, platform, sys;"
        "print(importlib.metadata.version(sys.argv[1]), 'on Python', platform.python_version())"
    )
    interpreters = {}
    for row_name in row_names:
        interpreters |= select_tools(row_name, options)
    for tool, python in interpreters.items():
        distribution = "datasets-toolkit" if tool == "dtk" else tool
        print(tool, time_command([python, "-c", program, distribution])[1], end="")
    if not options.ultrafast_python and any(ULTRAFAST in ROWS[name].peers for name in row_names):
        print(f"{ULTRAFAST} is omitted, because --ultrafast-python is not set")


def find_interpreter(command):
    path = shutil.which(command)
    if path is None:
        raise argparse.ArgumentTypeError(f"{command!r} is not an executable")
    return os.path.abspath(path)  # Resolving symlinks would leave a virtual environment.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ALL_ROWS)}")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--tools", nargs="+", help="run only these tools")
    parser.add_argument("--data", type=Path, default=ROOT / ".benchmark", help="workload directory")
    parser.add_argument("--small", action="store_true", help="smoke test on the warm-up workloads")
    parser.add_argument(
        "--ultrafast-python",
        type=find_interpreter,
        metavar="PYTHON",
        help=f"an interpreter with NumPy and {ULTRAFAST}, which has no wheel for Python 3.15",
    )
    options = parser.parse_args()
    if unknown_rows := set(options.rows) - set(ALL_ROWS):
        parser.error(f"no row is named {min(unknown_rows)}")
    if ULTRAFAST in (options.tools or ()) and not options.ultrafast_python:
        parser.error(f"--tools {ULTRAFAST} requires --ultrafast-python")
    row_names = options.rows or ALL_ROWS
    print_versions([name for name in row_names if name in ROWS], options)
    all_agree = True
    for row_name in row_names:
        if row_name == "start-up":
            run_start_up(options.runs)
        elif row_name == CONVERSION_PROCESS:
            all_agree &= run_conversion_process(options)
        elif select_tools(row_name, options):
            try:
                commands = build_commands(row_name, options)
            except FileNotFoundError as error:
                print(f"{row_name}: skipped, because {error.filename} does not exist")
            else:
                all_agree &= run_row(row_name, commands, options.runs)
    sys.exit(0 if all_agree else f"The tools' metrics differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
