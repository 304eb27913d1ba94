import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from datasets_toolkit.parallel import (
    get_worker_count,
    map_ordered,
    map_row_slices,
    progress_reporter,
)


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("DTK_WORKERS", "2")


def get_thread_id(_):
    return threading.get_ident()


def test_results_keep_input_order():
    assert map_ordered(str, range(5000)) == [str(index) for index in range(5000)]
    assert map_ordered(str, []) == []


def test_items_run_concurrently_and_no_thread_outlives_the_call():
    thread_count = threading.active_count()
    barrier = threading.Barrier(2, timeout=30)
    assert sorted(map_ordered(lambda _: barrier.wait(), range(2))) == [0, 1]
    assert threading.active_count() == thread_count


def test_function_that_holds_the_gil_runs_on_calling_thread_or_executor():
    assert set(map_ordered(get_thread_id, range(9), holds_gil=True)) == {threading.get_ident()}
    with ThreadPoolExecutor(1) as executor:
        expected_id = executor.submit(threading.get_ident).result()
        actual_ids = map_ordered(get_thread_id, range(9), holds_gil=True, executor=executor)
    assert set(actual_ids) == {expected_id}


def test_first_exception_propagates_and_cancels_pending_items():
    started_items = []

    def invert(item):
        started_items.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        map_ordered(invert, range(10_000))
    assert len(started_items) < 100


def test_exception_of_lowest_index_propagates_when_it_is_raised_last():
    second_item_failed = threading.Event()

    def raise_index(index):
        if index == 0:
            second_item_failed.wait(timeout=30)
        second_item_failed.set()
        raise ValueError(index)

    with pytest.raises(ValueError, match="0"):
        map_ordered(raise_index, range(2))


def test_keyboard_interrupt_on_calling_thread_joins_the_workers():
    thread_count, barrier = threading.active_count(), threading.Barrier(2, timeout=30)
    calling_thread_id = threading.get_ident()

    def raise_by_thread(_):
        barrier.wait()
        raise KeyboardInterrupt if threading.get_ident() == calling_thread_id else ValueError

    with pytest.raises(KeyboardInterrupt):
        map_ordered(raise_by_thread, range(2))
    assert threading.active_count() == thread_count


@pytest.mark.parametrize(("row_count", "slice_count"), [(0, 1), (1000, 1), (1_000_001, 2)])
def test_row_slices_partition_the_range(row_count, slice_count):
    ranges = map_row_slices(lambda rows: range(row_count)[rows], row_count)
    assert len(ranges) == slice_count
    assert [row for rows in ranges for row in rows] == list(range(row_count))


@pytest.mark.parametrize("thread_limit", [0, 1])
def test_each_item_runs_once_when_threads_cannot_start(thread_limit, monkeypatch):
    start_thread, started_threads, processed_items = threading.Thread.start, [], []

    def start_within_limit(thread):
        if len(started_threads) == thread_limit:
            raise RuntimeError("can't start new thread")
        started_threads.append(thread)
        start_thread(thread)

    monkeypatch.setattr(threading.Thread, "start", start_within_limit)
    map_ordered(processed_items.append, range(20))
    assert processed_items == list(range(20))


def test_map_works_during_interpreter_shutdown():
    script = """
import atexit
from datasets_toolkit.parallel import map_ordered
atexit.register(lambda: print(map_ordered(abs, [-1, -2, -3])))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 2, 3]\n"


def test_progress_counts_completed_items():
    completed_counts = []
    with progress_reporter.set(lambda label, step_count: nullcontext(completed_counts.append)):
        map_ordered(str, range(3), label="Reading")
    assert completed_counts == [1, 2, 3]


def test_worker_count_defaults_to_usable_cpus(monkeypatch):
    monkeypatch.delenv("DTK_WORKERS")
    assert get_worker_count() == os.process_cpu_count()
