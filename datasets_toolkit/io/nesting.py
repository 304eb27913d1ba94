"""Traverses nested JSON values, and limits the depth of those that a reader keeps."""

from collections.abc import Iterator
from itertools import chain, compress, islice, repeat
from typing import Any

MAX_NESTING_DEPTH = 100
"""Far above real files, and far below what would overflow the stack of an encoder."""

_MAX_TRAVERSAL_DEPTH = 10_000
"""Ends the traversal of a value that contains itself."""


def iterate_levels(value: object) -> Iterator[list[Any]]:
    """Yield `[value]`, then all the items at each further nesting depth, without dict keys."""
    level = [value]
    for _ in range(_MAX_TRAVERSAL_DEPTH):
        yield level
        is_container = map(isinstance, level, repeat((dict, list, tuple)))
        containers: list[Any] = list(compress(level, is_container))
        if not containers:
            return
        children = [item.values() if isinstance(item, dict) else item for item in containers]
        level = list(chain.from_iterable(children))


def is_too_deep(value: object) -> bool:
    """Return whether a JSON value is nested more than `MAX_NESTING_DEPTH` levels deep."""
    return next(islice(iterate_levels(value), MAX_NESTING_DEPTH + 1, None), None) is not None
