"""The entry point. A command's module is imported only when that command runs."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import click

from datasets_toolkit.version import __version__
lazy from datasets_toolkit.cli.output import print_usage_error_as_json

# Each command's module in this package, and its summary in `dtk --help`.
_COMMANDS = {
    "stats": ("stats", "Count and measure images, objects and classes"),
    "check": ("check", "List every problem in a dataset"),
    "convert": ("convert", "Write a dataset in another format, and list what is lost"),
    "eval": ("evaluate", "Compute the mAP of predictions against the ground truth"),
    "compare": ("compare", "Compare two models' mAP, with a confidence interval"),
    "report": ("report", "Write statistics, metrics and diagnostics as one HTML file"),
    "draw": ("draw", "Draw the ground truth and predictions on the images"),
    "filter": ("filter", "Select classes, objects or images; rename classes"),
    "merge": ("merge", "Merge datasets by class name"),
    "split": ("split", "Create seeded, stratified splits"),
    "run": ("run", "Measure a detector's speed and mAP on a dataset's images"),
}


@contextmanager
def _report_usage_errors_as_json(arguments: list[str]) -> Iterator[None]:
    """With `--json`, report click's errors, which it raises before any command function runs."""
    as_json = "--json" in arguments
    try:
        yield
    except click.UsageError as error:
        if as_json:
            print_usage_error_as_json(error.format_message())
            sys.exit(error.exit_code)
        raise


class _LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _report_usage_errors_as_json(args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _report_usage_errors_as_json(ctx.args):
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__package__}.{_COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Run 'dtk COMMAND --help' for a command's options and examples.",
)
@click.version_option(__version__, prog_name="dtk")
def dtk() -> None:
    """Load, convert and check object-detection datasets, and evaluate predictions."""


def main() -> None:
    """Configure the process for a short run, then run the command in `sys.argv`."""
    if "run" not in sys.argv[1:2]:  # `dtk run` hosts the user's detector, so it keeps the defaults.
        # No command uses BLAS, and starting its threads slows NumPy's import.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Garbage collection of imported modules, now and at exit, takes a sixth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if sys.stdout is not None:
        # Always buffered: under PYTHONUNBUFFERED, a short write would lose its remainder silently.
        encoding, errors = sys.stdout.encoding, "backslashreplace"
        sys.stdout = open(1, "w", encoding=encoding, errors=errors, closefd=False)  # noqa: SIM115
    dtk()
