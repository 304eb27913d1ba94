"""Runs one tool on one row in its own process, and prints the time, peak memory and metrics.

`--ultrafast-python` runs this module under Python 3.14, so neither it nor the modules that it
imports may use newer syntax.
"""

import contextlib
import io
import json
import sys
import time
from pathlib import Path
from threading import Event, Thread

from tools.benchmark.measuring import read_peak_bytes
from tools.benchmark.rows import ROWS


def main(row_name, tool, workload_directory, warm_up_directory):
    row = ROWS[row_name]
    # Notebooks and training programs have other threads, so every job runs beside one.
    Thread(target=Event().wait, daemon=True).start()
    with contextlib.redirect_stdout(io.StringIO()):
        if not row.includes_start_up:  # Resolves the tool's lazy imports before timing starts.
            _resolve_metrics(row.job(tool, Path(warm_up_directory))())
        run_job = row.job(tool, Path(workload_directory))
        start = time.perf_counter()
        result = run_job()
        seconds = time.perf_counter() - start
    peak_bytes = read_peak_bytes()
    metrics = dict(enumerate(_resolve_metrics(result)))
    print(json.dumps({"seconds": seconds, "peak_bytes": peak_bytes, "metrics": metrics}))


def _resolve_metrics(result):
    return result() if callable(result) else result


if __name__ == "__main__":
    main(*sys.argv[1:])
