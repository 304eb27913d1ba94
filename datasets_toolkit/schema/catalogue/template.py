"""The type of a catalogue entry, which makes `Problem` values and exceptions."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np

from datasets_toolkit.geometry.arrays import Selection
from datasets_toolkit.schema.columns import Table
from datasets_toolkit.schema.problems import (
    MAX_LOCATIONS,
    DataError,
    DtkError,
    Location,
    Problem,
    ProblemText,
    Severity,
    UsageError,
)

omitted_keyword_prefix = ContextVar("omitted_keyword_prefix", default="")
"""Set where keywords lack a prefix: `load_detections` has `boxes` in place of `det_boxes`."""

_OPTION_MARKUP = re.compile(r"\[\[(.*?)\]\]")


@dataclass(frozen=True)
class ProblemTemplate:
    """The wording of one problem. Several templates may share a code.

    `message` and `hint` are `str.format` templates. An option goes between double brackets, and is
    spelled for the interface in use:

    ================================  =========================  ========================
    Markup                            Python                     Command
    ================================  =========================  ========================
    `[[max_dets]]`                    `max_dets`                 `--max-dets`
    `[[images_dir=]]`                 `images_dir=`              `--images-dir`
    `[[force=True]]`                  `force=True`               `--force`
    `[[pixels='continuous']]`         `pixels='continuous'`      `--pixels continuous`
    `[[dtk.check()|dtk check]]`       `dtk.check()`              `dtk check`
    ================================  =========================  ========================

    Attributes:
        severity: The default severity.
        code: The stable identifier.
        message: One sentence without a final period. Problems with equal messages are merged, so
            a value that differs between records belongs in `Location.detail`.
        hint: What to do, in full sentences.
        error_type: The exception class that `make_error` returns.

    Examples:
        >>> template = define_usage_error("bad-option", "[[max_dets]] must be >= 1, got {value}")
        >>> problem = template.report(value=0)
        >>> problem.message, problem.command_text.message
        ('max_dets must be >= 1, got 0', '--max-dets must be >= 1, got 0')
    """

    severity: Severity
    code: str
    message: str
    hint: str = ""
    error_type: type[DtkError] = DataError

    def report(
        self, location: Location | None = None, /, *, count: int = 1, **parameters: object
    ) -> Problem:
        """Return one problem.

        Args:
            location: Where it occurs, if anywhere in particular.
            count: The number of occurrences.
            **parameters: The values of the placeholders.
        """
        text = self._format_text(parameters, is_command=False)
        has_options = "[[" in self.message or "[[" in self.hint
        return Problem(
            self.severity,
            self.code,
            text.message,
            () if location is None else (location,),
            count,
            text.hint,
            command_text=self._format_text(parameters, is_command=True) if has_options else None,
        )

    def make_error(self, location: Location | None = None, /, **parameters: object) -> DtkError:
        """Return the exception for one occurrence, with severity "error"."""
        return self.error_type(
            [self.report(location, count=1, **parameters).with_severity("error")]
        )

    def report_locations(
        self, locations: Sequence[Location], /, *, count: int | None = None, **parameters: object
    ) -> list[Problem]:
        """Return one problem for all `locations`, or no problem if there are none.

        Args:
            locations: Where it occurs.
            count: The number of occurrences, if `locations` has only the first ones.
            **parameters: The values of the placeholders.
        """
        if not locations:
            return []
        problem = self.report(None, count=count or len(locations), **parameters)
        return [replace(problem, places=tuple(locations[:MAX_LOCATIONS]))]

    def report_rows(
        self,
        table: Table | None,
        rows: Selection,
        locate: Callable[[int], Location],
        /,
        *,
        max_locations: int = MAX_LOCATIONS,
        **parameters: object,
    ) -> list[Problem]:
        """Return one problem for all `rows`, or no problem if there are none.

        Args:
            table: The table that `rows` index, or None if they index something else.
            rows: (N,) integer indices, or a boolean mask.
            locate: Returns the location of a row index.
            max_locations: How many of the first rows to locate.
            **parameters: The values of the placeholders.
        """
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        locations = list(map(locate, indices[:max_locations].tolist()))
        problems = self.report_locations(locations, count=len(indices), **parameters)
        if table is None:
            return problems
        return [replace(problem, table=table, rows=indices) for problem in problems]

    def _format_text(self, parameters: Mapping[str, object], is_command: bool) -> ProblemText:
        return ProblemText(
            *(_format_markup(text, parameters, is_command) for text in (self.message, self.hint))
        )


def define_error(code: str, message: str, hint: str = "") -> ProblemTemplate:
    """Define an error in the data, which raises `DataError`."""
    return ProblemTemplate("error", code, message, hint)


def define_usage_error(code: str, message: str, hint: str = "") -> ProblemTemplate:
    """Define an invalid or missing argument, which raises `UsageError`."""
    return ProblemTemplate("error", code, message, hint, UsageError)


def define_warning(code: str, message: str, hint: str = "") -> ProblemTemplate:
    """Define a warning, which `strict` turns into an error."""
    return ProblemTemplate("warning", code, message, hint)


def define_info(code: str, message: str, hint: str = "") -> ProblemTemplate:
    """Define a notice that needs no action."""
    return ProblemTemplate("info", code, message, hint)


def spell_options(text: str, is_command: bool) -> str:
    """Replace the option markup in `text` with its spelling in Python or on the command line."""
    return _OPTION_MARKUP.sub(lambda match: _spell_option(match[1], is_command), text)


def _spell_option(markup: str, is_command: bool) -> str:
    python_text, separator, command_text = markup.partition("|")
    if separator:
        return command_text if is_command else python_text
    if not is_command:
        return markup.removeprefix(omitted_keyword_prefix.get())
    keyword, _, value = markup.partition("=")
    option = "--" + keyword.replace("_", "-")
    return option if value in ("", "True") else f"{option} {value.strip('\'"')}"


def _format_markup(text: str, parameters: Mapping[str, object], is_command: bool) -> str:
    """The markup is parsed first, so that no parameter's value is ever taken for markup."""
    parts = [part.format_map(parameters) for part in _OPTION_MARKUP.split(text)]
    parts[1::2] = [_spell_option(part, is_command) for part in parts[1::2]]
    return "".join(parts)
