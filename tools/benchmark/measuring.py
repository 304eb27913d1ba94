"""Measures the wall time and peak memory of a process. Linux only."""

import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tools.benchmark.rows import ROOT


def time_command(command, working_directory=ROOT) -> tuple[float, str]:
    """Return the wall time in seconds and the standard output of `command`."""
    start = time.perf_counter()
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{process.stderr[-2000:]}")
    return time.perf_counter() - start, process.stdout


def read_peak_bytes(process_id="self") -> int:
    """Return the peak resident set size of a running process."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def measure_peak_bytes(command) -> int:
    """Run `command`, and return its peak resident set size up to its first output."""
    peak_bytes = 0
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        while not select.select([process.stdout], [], [], 0.001)[0]:
            with suppress(OSError, IndexError):  # The process has exited.
                peak_bytes = read_peak_bytes(process.pid)
        process.stdout.read()
    return peak_bytes
