"""Records the paths that a read depends on, so that no output can change them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from datasets_toolkit.schema.dataset import InputPath, SearchPath

_recorded_inputs: ContextVar[set[InputPath] | None] = ContextVar("inputs", default=None)


@contextmanager
def collect_inputs() -> Iterator[set[InputPath]]:
    """Yield a set that receives every input recorded on this thread inside the block.

    An enclosing block receives them too, when this one exits.
    """
    inputs: set[InputPath] = set()
    try:
        with _recorded_inputs.set(inputs):
            yield inputs
    finally:
        if (outer_inputs := _recorded_inputs.get()) is not None:
            outer_inputs |= inputs


def record_input(path: str | os.PathLike[str]) -> None:
    """Mark a file, or a whole directory, as a part of the source. It need not exist."""
    if (inputs := _recorded_inputs.get()) is not None:
        inputs.add(os.path.abspath(path))


def record_search(
    directory: str | os.PathLike[str], suffixes: Iterable[str], *, recursive: bool
) -> None:
    """Mark that files in `directory` with these lower-case `suffixes` affect the read."""
    if (inputs := _recorded_inputs.get()) is not None:
        inputs.add(SearchPath(os.path.abspath(directory), frozenset(suffixes), recursive))
