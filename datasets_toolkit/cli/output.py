"""What all commands share: `--json`, problem output, progress bars and the exit status."""

import functools
import os
import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import Any, NamedTuple
lazy from time import monotonic

import click
lazy import msgspec
lazy from tqdm import tqdm

from datasets_toolkit.cli.help import GENERAL
from datasets_toolkit.report.table import Table, wrap_line
lazy from datasets_toolkit.api.cluster import connect_dask_executor
lazy from datasets_toolkit.api.problems import suppress_warning_logs, translate_file_errors
lazy from datasets_toolkit.io.output import committed_outputs
lazy from datasets_toolkit.parallel import progress_reporter
lazy from datasets_toolkit.schema import DtkError, Problem, UsageError
lazy from datasets_toolkit.schema.catalogue import report as catalogue
lazy from datasets_toolkit.schema.catalogue.losses import MINOR_CODES
lazy from datasets_toolkit.schema.problems import use_command_syntax

type _Problems = Sequence[Problem]  # A lazily evaluated alias, so `--help` imports no NumPy.

_SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}
_SEVERITY_PLURALS = {"error": "errors", "warning": "warnings", "info": "notices"}
_PROGRESS_DELAY_SECONDS = 0.3
_MAX_PROBLEM_LINES = 26
_SUMMARY_LINES = 6
_MAX_FIELD_NAMES = 8
_QUOTED_FIELD = re.compile(r"The `(.+?)`")
_MINOR_NOTICE_CODES = ("size-from-picture", "path-rebased", "pixel-convention", "private-dropped")


class CommandOutput(NamedTuple):
    """A command's result. Only the form that is printed or exported is built.

    Attributes:
        build_document: Returns the JSON document, without its `problems` key.
        build_blocks: Returns the tables and paragraphs of the text output.
        problems: The problems to print. The exit status is 1 if any is an error.
        max_locations: How many locations of each problem the text output shows.
        problems_to_stdout: Whether problems go to standard output, as those of `check` do.
        export_text: The CSV or Markdown to print verbatim instead of the blocks, if any.
        fits_screen: Whether to abbreviate the problems to one screen, with what affects
            training first.
    """

    build_document: Callable[[], Mapping[str, Any]]
    build_blocks: Callable[[], Iterable[Table | str]]
    problems: _Problems
    max_locations: int = 3
    problems_to_stdout: bool = False
    export_text: str | None = None
    fits_screen: bool = False


def handle_output(run_command: Callable[..., CommandOutput]) -> Callable[..., None]:
    """Decorate a command's function: add `--json`, print its output or error, and exit."""

    @GENERAL.add_flag("--json", "as_json", help="Print one JSON document instead of text.")
    @functools.wraps(run_command)
    def run_and_exit(as_json: bool, **arguments: Any) -> None:
        output_paths: list[str] = []
        with ExitStack() as stack:
            try:
                # This imports NumPy, so it is inside `try` for Ctrl-C to be reported.
                stack.enter_context(use_command_syntax.set(True))
                stack.enter_context(committed_outputs.set(output_paths))
                sys.exit(_run_and_print(run_command, arguments, as_json))
            except DtkError as error:
                problems, exit_status = error.problems, 2 if isinstance(error, UsageError) else 1
            except MemoryError:
                problems, exit_status = (catalogue.OUT_OF_MEMORY.report(),), 1
            except KeyboardInterrupt:
                problems, exit_status = (_report_interrupt(output_paths),), 130
            is_loss_list = any(problem.code == "strict" for problem in problems)
            output = CommandOutput(dict, list, problems, max_locations=10, fits_screen=is_loss_list)
            _print_output(output, as_json)
        sys.exit(exit_status)

    return run_and_exit


def print_usage_error_as_json(parser_error: str) -> None:
    """Print the JSON document for a command line that click rejected."""
    problem = catalogue.INVALID_COMMAND_LINE.report(parser_error=parser_error)
    _print_output(CommandOutput(dict, list, [problem]), as_json=True)


def _run_and_print(
    run_command: Callable[..., CommandOutput], arguments: dict[str, Any], as_json: bool
) -> int:
    """Run a command, print its output, and return the exit status."""
    with translate_file_errors(), suppress_warning_logs(), ExitStack() as stack:
        if sys.stdout is None:
            raise catalogue.STDOUT_CLOSED.make_error()
        if sys.stderr is not None and sys.stderr.isatty():
            stack.enter_context(progress_reporter.set(_show_progress_bar))
        if address := arguments.pop("scheduler", None):
            arguments["executor"] = stack.enter_context(connect_dask_executor(address))
        output = run_command(**arguments)
        _print_output(output, as_json)
    return int(any(problem.severity == "error" for problem in output.problems))


def _report_interrupt(output_paths: list[str]) -> Problem:
    if output_paths:
        return catalogue.INTERRUPTED_AFTER_WRITING.report(paths=", ".join(output_paths))
    return catalogue.INTERRUPTED_BEFORE_WRITING.report()


def _print_output(output: CommandOutput, as_json: bool) -> None:
    if as_json:
        problem_records = [problem.to_dict() for problem in output.problems]
        _write_stdout(_encode_json({**output.build_document(), "problems": problem_records}))
    elif output.export_text is not None:
        _write_stdout(output.export_text.rstrip("\r\n").encode(errors="backslashreplace"))
    elif block_texts := list(map(_format_block, output.build_blocks())):
        _write_stdout("\n\n".join(block_texts))
    problems = [
        problem for problem in output.problems if not as_json or problem.severity == "error"
    ]
    if output.fits_screen:
        problem_texts = _abbreviate_problems(problems)
    else:
        problem_texts = [_format_problem(problem, output.max_locations) for problem in problems]
    for text in problem_texts:
        if output.problems_to_stdout and not as_json:
            _write_stdout(f"\n{text}")
        else:
            click.echo(f"\n{text}", err=True)


def _write_stdout(text: str | bytes) -> None:
    """Print to standard output, and exit with status 1 if that fails."""
    try:
        click.echo(text)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # As from `| head`, which needs no message.
            problem = catalogue.STDOUT_WRITE_FAILED.report(reason=error.strerror)
            click.echo(_format_problem(problem, 0), err=True)
        # Otherwise the interpreter retries the buffered bytes at exit, and prints a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _encode_json(document: Mapping[str, Any]) -> bytes:
    encoder = msgspec.json.Encoder(enc_hook=lambda numpy_value: numpy_value.tolist())
    try:
        content = encoder.encode(document)
    except UnicodeEncodeError:  # A file name that is not valid Unicode contains surrogates.
        content = encoder.encode(_escape_surrogates(document))
    return msgspec.json.format(content)


def _escape_surrogates(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_escape_surrogates(key): _escape_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escape_surrogates, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _format_block(block: Table | str) -> str:
    return "\n".join(map(wrap_line, block.split("\n"))) if isinstance(block, str) else str(block)


def _abbreviate_problems(problems: _Problems) -> list[str]:
    """Return texts that take about `_MAX_PROBLEM_LINES` lines, with a blank line before each.

    Problems are ordered by their effect on training. While lines remain, each has its message, one
    location and its hint. The others are named in one last paragraph.
    """
    problems = sorted(
        problems, key=lambda p: (p.code != "strict", _is_minor(p), p.severity == "info")
    )
    texts = [_format_problem(problem, 1, is_brief=True) for problem in problems]
    line_counts = list(accumulate(text.count("\n") + 2 for text in texts))
    if not texts or line_counts[-1] <= _MAX_PROBLEM_LINES:
        return texts
    shown_count = bisect_right(line_counts, _MAX_PROBLEM_LINES - _SUMMARY_LINES)
    shown_count = min(shown_count, max(1, sum(not _is_minor(problem) for problem in problems)))
    summaries = [
        wrap_line(f"Other {label}: {_summarise_problems(others)}", hanging_indent="  ")
        for severity, label in _SEVERITY_PLURALS.items()
        if (
            others := [
                problem for problem in problems[shown_count:] if problem.severity == severity
            ]
        )
    ]
    return [*texts[:shown_count], "\n".join([*summaries, "--json lists each of them."])]


def _is_minor(problem: Problem) -> bool:
    return problem.code in MINOR_CODES or problem.code in _MINOR_NOTICE_CODES


def _summarise_problems(problems: _Problems) -> str:
    """Return each code with the fields that its messages quote, or else with its count."""
    summaries = []
    for code in dict.fromkeys(problem.code for problem in problems):
        group = [problem for problem in problems if problem.code == code]
        regex_matches = (_QUOTED_FIELD.match(problem.message) for problem in group)
        names = list(dict.fromkeys(match[1] for match in regex_matches if match))
        if (omitted_count := len(names) - _MAX_FIELD_NAMES) > 0:
            names[_MAX_FIELD_NAMES:] = [f"and {omitted_count:,} more"]
        details = ", ".join(names) or f"{sum(problem.count for problem in group):,}"
        summaries.append(f"{code} ({details})")
    return ", ".join(summaries)


def _format_problem(problem: Problem, max_locations: int, *, is_brief: bool = False) -> str:
    # `repr` escapes the joiners that Persian and Indic names contain.
    message, *detail_lines = (
        line.replace(r"\u200c", "\u200c").replace(r"\u200d", "\u200d")
        for line in problem.format_lines(max_locations)
    )
    if is_brief and problem.count > len(problem.places[:max_locations]) > 0:
        del detail_lines[max_locations]  # The message already has the count.
    heading = wrap_line(f"{problem.severity} [{problem.code}]: {message}", hanging_indent="  ")
    severity = click.style(problem.severity, fg=_SEVERITY_COLOURS[problem.severity], bold=True)
    details = [wrap_line(line, "    ", "  ") for line in detail_lines]
    return "\n".join([severity + heading.removeprefix(problem.severity), *details])


@contextmanager
def _show_progress_bar(label: str, step_count: int) -> Iterator[Callable[[int], object]]:
    """Yield a callback for the number of completed steps. A short task never imports tqdm."""
    display_time = monotonic() + _PROGRESS_DELAY_SECONDS
    bar: Any = None

    def update_progress(completed_count: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(completed_count - bar.n)
        elif monotonic() > display_time:
            bar = tqdm(
                desc=label,
                total=step_count,
                initial=completed_count,
                leave=False,
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            )

    try:
        yield update_progress
    finally:
        if bar is not None:
            bar.close()
