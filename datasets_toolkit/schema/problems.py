"""Problems as values, and the exceptions that carry them."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.schema.columns import Table

type Severity = Literal["error", "warning", "info"]

MAX_LOCATIONS = 10_000
"""A problem counts every occurrence, and keeps the locations of this many."""

use_command_syntax = ContextVar("use_command_syntax", default=False)
"""Whether rendered problems name command-line options instead of keyword arguments."""

_SEVERITY_ORDER = {"error": 0, "warning": 1, "info": 2}


class Location(NamedTuple):
    """Where a problem occurs.

    Attributes:
        file: The path of the file, if there is one.
        line: The 1-based line number.
        record: The 1-based number of the record in the file.
        detail: What is particular to this occurrence, such as the image and the value.

    Examples:
        >>> str(Location("a.txt", line=3, detail="class 7"))
        'a.txt, line 3: class 7'
    """

    file: str | None = None
    line: int | None = None
    record: int | None = None
    detail: str = ""

    def __str__(self) -> str:
        parts = [self.file, self.line and f"line {self.line}"]
        parts.append(self.record and f"record {self.record}")
        position = ", ".join(str(part) for part in parts if part)
        return ": ".join(part for part in (position, self.detail) if part)


class ProblemText(NamedTuple):
    """A problem's message and hint."""

    message: str
    hint: str


@dataclass(frozen=True)
class Problem:
    """One kind of error, loss or notice, with how often and where it occurs.

    Attributes:
        severity: "error", "warning" or "info".
        code: The stable identifier to test in programs.
        message: What is wrong. What differs between occurrences is in each location's `detail`.
        places: The locations of up to 10,000 occurrences.
        count: The number of occurrences.
        hint: What to do. It names keyword arguments; the command prints its options instead.
        table: The table that `rows` index, or None if the problem is not about a table's rows.
        rows: (count,) int64 indices into `table`, of every occurrence.
        is_skipped: Whether this was an error, and `skip_invalid` left its records out.
        command_text: The message and hint with command-line options, where they differ.

    Examples:
        >>> dataset = dtk.load("fixtures/example/VOC2007")
        >>> losses = dtk.save(dataset, "out", "yolo")
        >>> problem = next(problem for problem in losses if problem.code == "flag-dropped")
        >>> problem.severity, problem.count == int(dataset.objects.flag("difficult").sum())
        ('warning', True)
    """

    severity: Severity
    code: str
    message: str
    places: tuple[Location, ...] = ()
    count: int = 1
    hint: str = ""
    table: Table | None = field(default=None, compare=False, repr=False, kw_only=True)
    rows: Ints | None = field(default=None, compare=False, repr=False, kw_only=True)
    is_skipped: bool = field(default=False, repr=False, kw_only=True)
    command_text: ProblemText | None = field(default=None, compare=False, repr=False, kw_only=True)

    def with_severity(self, severity: Severity) -> Self:
        """Return a copy with another severity, as `strict` makes a warning an error."""
        return replace(self, severity=severity)

    def with_prefix(self, prefix: str) -> Self:
        """Return a copy whose message starts with `prefix`."""
        text = self.command_text and self.command_text._replace(
            message=prefix + self.command_text.message
        )
        return replace(self, message=prefix + self.message, command_text=text)

    def to_skipped(self) -> Self:
        """Return the warning that replaces this error under `skip_invalid`."""
        problem = self.with_prefix("Skipped: ")
        text = problem.command_text and problem.command_text._replace(hint="")
        return replace(problem, severity="warning", hint="", is_skipped=True, command_text=text)

    def get_text(self) -> ProblemText:
        """Return the message and hint for the interface in use: the command or Python."""
        if self.command_text is not None and use_command_syntax.get():
            return self.command_text
        return ProblemText(self.message, self.hint)

    def format_lines(self, max_locations: int = 3) -> list[str]:
        """Return the message, the first `max_locations` locations and the hint, as lines."""
        message, hint = self.get_text()
        location_lines = [str(location) for location in self.places[:max_locations]]
        if location_lines and self.count > len(location_lines):
            location_lines.append(f"and {self.count - len(location_lines):,} more")
        count_text = f" ({self.count:,} times)" if self.count > 1 else ""
        return [message + count_text, *location_lines, *([hint] if hint else [])]

    def to_dict(self) -> dict[str, Any]:
        """Return the problem as it appears under `problems` in a command's JSON output."""
        message, hint = self.get_text()
        first_location = self.places[0] if self.places else Location()
        return {
            "severity": self.severity,
            "code": self.code,
            "message": message,
            "count": self.count,
            "file": first_location.file,
            "line": first_location.line,
            "record": first_location.record,
            "hint": hint,
            "examples": [location._asdict() for location in self.places],
        }

    def __str__(self) -> str:
        return "\n  ".join(self.format_lines())


def group_problems(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Merge problems that differ only in their locations, and sort errors first.

    Args:
        problems: Problems in the order in which they were found.

    Returns:
        One problem for each severity, code and message. Order is stable within a severity.
    """
    groups: dict[tuple[str, str, str], list[Problem]] = {}
    for problem in problems:
        groups.setdefault((problem.severity, problem.code, problem.message), []).append(problem)
    merged_problems = map(_merge_occurrences, groups.values())
    return tuple(sorted(merged_problems, key=lambda problem: _SEVERITY_ORDER[problem.severity]))


def _merge_occurrences(problems: list[Problem]) -> Problem:
    first = problems[0]
    locations = (location for problem in problems for location in problem.places)
    row_arrays = [p.rows for p in problems if p.rows is not None and p.table is first.table]
    has_all_rows = len(row_arrays) == len(problems)
    return replace(
        first,
        places=tuple(islice(locations, MAX_LOCATIONS)),
        count=sum(problem.count for problem in problems),
        table=first.table if has_all_rows else None,
        rows=np.concatenate(row_arrays) if has_all_rows else None,
    )


class DtkError(ValueError):
    """The base class of the errors that this package raises.

    Args:
        problems: Every reason that was found, and any warnings found with them.

    Attributes:
        problems: The same, grouped, with errors first.

    Examples:
        >>> try:
        ...     dtk.load("fixtures/example/VOC2007", split="val")
        ... except dtk.DtkError as error:
        ...     print(error.problems[0].code)
        unknown-split
    """

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = group_problems(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(str(problem) for problem in self.problems if problem.severity == "error")


class DataError(DtkError):
    """The data has errors, or a file cannot be read or written. The command exits with 1.

    Examples:
        >>> try:
        ...     dtk.load("absent.json")
        ... except dtk.DataError as error:
        ...     print(error.problems[0].code)
        not-found
    """


class UsageError(DtkError):
    """An argument is invalid, or is required because the data is ambiguous. Exit status 2.

    Examples:
        >>> try:
        ...     dtk.load("fixtures/example/VOC2007", pixels="inclusive")
        ... except dtk.UsageError as error:
        ...     print(error.problems[0].code)
        bad-option
    """
