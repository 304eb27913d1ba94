"""An ordered parallel map, and progress reporting for long operations."""

import gc
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from itertools import pairwise, starmap
lazy from concurrent.futures import Executor
lazy from threading import Thread

type ProgressCallback = Callable[[int], object]
"""Receives the number of steps completed so far."""
type ProgressReporter = Callable[[str, int], AbstractContextManager[ProgressCallback]]
"""Receives an operation's label and step count, and yields the callback for that operation."""
type CallerExecutor = Executor
"""For class fields. Their annotations are evaluated at import, and an alias defers the import."""

progress_reporter: ContextVar[ProgressReporter | None] = ContextVar("reporter", default=None)
"""Set by the command line when standard error is a terminal."""

MIN_ROWS_FOR_THREADS = 10_000
"""NumPy operations on shorter arrays spend most of their time holding the GIL."""
_MIN_ROWS_PER_SLICE = 100_000


def track_progress(label: str, step_count: int) -> AbstractContextManager[ProgressCallback]:
    """Return a context that yields the progress callback of an operation.

    Args:
        label: The text beside the progress bar. An empty label shows no bar.
        step_count: The total number of steps.
    """
    reporter = progress_reporter.get()
    return reporter(label, step_count) if reporter and label else nullcontext(lambda _: None)


def get_worker_count() -> int:
    """Return `DTK_WORKERS` if it is set, else the number of CPUs that the process may use."""
    configured_count = os.environ.get("DTK_WORKERS", "")
    if configured_count.isdecimal():
        return max(1, int(configured_count))
    return os.process_cpu_count() or 1


def map_ordered[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    label: str = "",
    holds_gil: bool = False,
    executor: Executor | None = None,
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on threads or on `executor`.

    Args:
        function: Called once for each item, on the calling thread or on a worker thread. Worker
            threads do not inherit context variables.
        items: The inputs. The results have the same order.
        label: The text beside the progress bar. An empty label shows no bar.
        holds_gil: Whether `function` holds the GIL. If so, it runs on the calling thread unless
            `executor` is given, because threads would only add lock contention.
        executor: The caller's executor. A process or cluster executor requires `function`,
            the items and the results to be picklable.

    Raises:
        Exception: The exception of the first item that fails. Pending items are cancelled.
    """
    worker_count = 1 if holds_gil else min(get_worker_count(), len(items))
    with track_progress(label, len(items)) as report_progress:
        if executor is None and worker_count > 1:
            return _map_on_threads(function, items, worker_count, report_progress)
        results = []
        for result in (map if executor is None else executor.map)(function, items):
            results.append(result)
            report_progress(len(results))
    return results


def map_row_slices[Result](function: Callable[[slice], Result], row_count: int) -> list[Result]:
    """Divide `range(row_count)` into one slice per thread, and return `function` of each.

    This is for work of a few nanoseconds per row that releases the GIL, so a short range is one
    slice. Threads also share the page faults of a new output array.
    """
    if row_count < 2 * _MIN_ROWS_PER_SLICE:
        return [function(slice(0, row_count))]
    slice_count = min(get_worker_count(), row_count // _MIN_ROWS_PER_SLICE)
    bounds = [row_count * index // slice_count for index in range(slice_count + 1)]
    return map_ordered(function, list(starmap(slice, pairwise(bounds))))


def _map_on_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    worker_count: int,
    report_progress: ProgressCallback,
) -> list[Result]:
    """Run `function` on the calling thread and on `worker_count - 1` others.

    A `ThreadPoolExecutor` would wake the calling thread for each result, to compete for the GIL.
    """
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}
    pending_indices = deque(range(len(items)))
    reported_count = 0

    def report_new_results() -> None:
        nonlocal reported_count
        while reported_count < len(results):
            reported_count += 1
            report_progress(reported_count)

    def process_items(after_item: Callable[[], None], error_type: type[BaseException]) -> None:
        while True:
            try:
                index = pending_indices.popleft()
            except IndexError:
                return
            try:
                results[index] = function(items[index])
            except error_type as error:
                errors[index] = error
                pending_indices.clear()
            after_item()

    threads = []
    try:
        # Starting fails at the process's thread limit and during interpreter shutdown.
        with suppress(RuntimeError):
            for _ in range(worker_count - 1):
                thread = Thread(target=process_items, args=(lambda: None, BaseException))
                thread.start()
                threads.append(thread)
        process_items(report_new_results, Exception)  # `KeyboardInterrupt` takes precedence.
    finally:
        pending_indices.clear()
        for thread in threads:
            thread.join()
    if errors:
        raise errors[min(errors)]
    report_new_results()
    return [results[index] for index in range(len(items))]


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Disable `gc` during work that allocates millions of containers and no reference cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
