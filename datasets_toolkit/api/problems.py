"""Raises or logs problems, in the same way for every public function."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
lazy import logging

from datasets_toolkit.schema import DataError, Location, Problem, group_problems
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_is_logging_enabled = ContextVar("is_logging_enabled", default=True)


def raise_or_skip_errors(problems: Iterable[Problem], skip_invalid: bool) -> tuple[Problem, ...]:
    """Raise if any problem is an error; otherwise log the warnings.

    Args:
        problems: Problems of any severity.
        skip_invalid: Whether to convert errors to warnings about skipped records instead.

    Returns:
        The grouped problems, none of which is an error.

    Raises:
        DataError: With all the problems, if one is an error and `skip_invalid` is False.
    """
    problems = group_problems(problems)
    if not skip_invalid and any(problem.severity == "error" for problem in problems):
        raise DataError(problems)
    problems = tuple(
        problem.to_skipped() if problem.severity == "error" else problem for problem in problems
    )
    log_warnings(problems)
    return problems


def log_warnings(problems: Iterable[Problem]) -> None:
    """Send each problem with the severity "warning" to the `datasets_toolkit` logger."""
    for problem in problems:
        if problem.severity == "warning" and _is_logging_enabled.get():
            logging.getLogger("datasets_toolkit").warning("%s", problem)


@contextmanager
def suppress_warning_logs() -> Iterator[None]:
    """Disable `log_warnings` in this context, for callers that report the problems themselves."""
    with _is_logging_enabled.set(False):
        yield


@contextmanager
def translate_file_errors() -> Iterator[None]:
    """Convert `OSError`, and the `RecursionError` of a deeply nested value, to `DataError`."""
    try:
        yield
    except OSError as error:
        location = Location(None if error.filename is None else os.fsdecode(error.filename))
        raise catalogue.FILE_ERROR.make_error(location, reason=error.strerror or error) from error
    except RecursionError:
        raise catalogue.NESTING_TOO_DEEP.make_error() from None
