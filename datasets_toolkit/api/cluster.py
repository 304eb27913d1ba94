"""Connects to a Dask cluster, for the `--scheduler` option."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib.util import find_spec

lazy from distributed import Client, KilledWorker

from datasets_toolkit.schema import Location
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def connect_dask_executor(address: str) -> Iterator[Executor]:
    """Yield an executor on a Dask cluster, and disconnect afterwards.

    Args:
        address: The scheduler's address, such as `tcp://host:8786`.

    Raises:
        UsageError: If Dask is not installed, or the connection fails or times out.
        DataError: If a task is cancelled or its workers terminate.
    """
    if find_spec("distributed") is None:
        raise catalogue.DASK_NOT_INSTALLED.make_error()
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise catalogue.SCHEDULER_UNREACHABLE.make_error(address=address, reason=error) from error
    with client:
        if not client.nthreads():  # Not an error: an adaptive cluster starts workers on demand.
            logging.getLogger("datasets_toolkit").warning("Waiting for a worker at %s", address)
        try:
            # With pure=True, Dask would return a cached result for a file that has since changed.
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError) as error:
            location = Location(detail=" ".join([f"{address}:", *str(error).split()]))
            raise catalogue.CLUSTER_FAILED.make_error(location) from error
