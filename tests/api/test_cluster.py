"""Loading on executors. The Dask cluster is real, and listens only on loopback."""

import os
import signal
import socket
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.api import cluster as cluster_module
from datasets_toolkit.api.cluster import connect_dask_executor
from datasets_toolkit.schema import Categories, Dataset, Images, Objects, make_object_column
from tests.support import EXAMPLE, expect_error

FORMATS = ["voc", "imagenet", "yolo", "labelme", "cvat", "openimages"]


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=50,
    ) as local_cluster:
        yield local_cluster


@pytest.fixture(scope="module")
def formats_directory(tmp_path_factory):
    """One dataset in each format, with enough files for several shards."""
    rng, image_count = np.random.default_rng(0), 1100
    size = np.full(image_count, 200)
    dataset = Dataset(
        images=Images(
            file_name=make_object_column(f"{index}.jpg" for index in range(image_count)),
            width=size,
            height=size,
        ),
        categories=Categories(name=make_object_column(["cat", "dog"])),
        objects=Objects(
            image=np.arange(image_count, dtype=np.int32).repeat(2),
            category=rng.integers(2, size=2 * image_count, dtype=np.int32),
            box=rng.integers(1, 99, (2 * image_count, 4)).astype(float),
        ),
    )
    root = tmp_path_factory.mktemp("formats")
    for format_name in FORMATS:
        dtk.save(dataset, root / format_name, format_name)
    return root


def convert_to_builtins(value):
    """Return every field and column as comparable values."""
    if is_dataclass(value):
        return {
            field.name: convert_to_builtins(getattr(value, field.name))
            for field in fields(value)
            if field.name != "input_paths"
        }
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value


class SpyExecutor(Executor):
    """Delegates to `executor`, counts shards, and calls `before_shard(index)` on the worker."""

    def __init__(self, executor, before_shard=lambda index: None):
        self.executor, self.before_shard, self.shard_count = executor, before_shard, 0

    def map(self, function, items):
        self.shard_count += len(items)
        before_shard = self.before_shard  # The task must not capture `self`, which cannot pickle.
        return self.executor.map(
            lambda index, item: before_shard(index) or function(item), range(len(items)), items
        )


@pytest.mark.parametrize("format_name", FORMATS)
def test_executor_loads_identical_dataset(format_name, formats_directory, cluster):
    expected = convert_to_builtins(dtk.load(formats_directory / format_name))
    with (
        ThreadPoolExecutor(2) as thread_executor,
        connect_dask_executor(cluster.scheduler_address) as dask_executor,
    ):
        for executor in (thread_executor, dask_executor):
            spy = SpyExecutor(executor)
            np.testing.assert_equal(
                convert_to_builtins(dtk.load(formats_directory / format_name, executor=spy)),
                expected,
            )
            assert spy.shard_count


@pytest.mark.parametrize("format_name", FORMATS)
def test_relative_path_uses_client_working_directory(
    format_name, formats_directory, cluster, monkeypatch
):
    monkeypatch.chdir(formats_directory)
    with connect_dask_executor(cluster.scheduler_address) as dask_executor:
        assert len(dtk.load(format_name, executor=dask_executor).objects) == 2200


def test_scheduler_option_does_not_change_output(cli, cluster):
    arguments = "eval", EXAMPLE / "VOC2007", EXAMPLE / "results", "--json"
    task_count = cluster.scheduler.n_tasks
    assert cli(*arguments, "--scheduler", cluster.scheduler_address) == cli(*arguments)
    assert cluster.scheduler.n_tasks > task_count


def test_malformed_file_is_reported_identically_with_scheduler(cli, cluster, tmp_path):
    dtk.convert(EXAMPLE / "VOC2007", tmp_path / "voc", "voc")
    arguments = "stats", tmp_path / "voc", "--json", "--scheduler", cluster.scheduler_address
    assert cli(*arguments).status == 0
    (tmp_path / "voc/Annotations/000003.xml").write_text("<annotation><object>")
    invocation = cli(*arguments)
    assert invocation == cli(*arguments[:3])
    assert invocation.status == 1 and "000003.xml" in invocation.err


def test_load_survives_killed_worker(formats_directory, cluster, tmp_path):
    marker_path = tmp_path / "killed"

    def kill_worker_once(index):
        if index == 2 and not marker_path.exists():
            marker_path.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)

    with connect_dask_executor(cluster.scheduler_address) as executor:
        spy = SpyExecutor(executor, kill_worker_once)
        dataset = dtk.load(formats_directory / "voc", executor=spy)
    assert spy.shard_count >= 3 and int(marker_path.read_text()) != os.getpid()
    np.testing.assert_equal(
        convert_to_builtins(dataset), convert_to_builtins(dtk.load(formats_directory / "voc"))
    )


def test_shard_that_kills_every_worker_raises_data_error(cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with (
        expect_error(dtk.DataError, "cluster-failed"),
        connect_dask_executor(cluster.scheduler_address) as executor,
    ):
        dtk.load(EXAMPLE / "VOC2007", executor=SpyExecutor(executor, lambda index: os._exit(1)))


def test_unreachable_scheduler_is_usage_error(cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster_module, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        invocation = cli(
            "stats", EXAMPLE / "VOC2007", "--scheduler", "{}:{}".format(*bound_socket.getsockname())
        )
    assert invocation.status == 2 and "no-scheduler" in invocation.err


def test_missing_dask_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with expect_error(dtk.UsageError, "missing-extra", "dask"), connect_dask_executor("unused"):
        pass


def test_dask_client_is_accepted_as_executor(cluster, formats_directory):
    path = formats_directory / "voc"
    with cluster.get_client() as client:
        count_before = cluster.scheduler.n_tasks
        dataset = dtk.load(path, executor=client)
        assert cluster.scheduler.n_tasks > count_before
    np.testing.assert_array_equal(dataset.objects.box, dtk.load(path).objects.box)
