"""The `--plots`, `--csv` and `--markdown` options of `stats`, `eval` and `compare`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

from datasets_toolkit.cli.options import OUTPUT, add_force_option, combine_decorators
from datasets_toolkit.cli.output import CommandOutput
lazy from datasets_toolkit.api.loading import list_inputs
lazy from datasets_toolkit.io.inputs import collect_inputs
lazy from datasets_toolkit.io.output import check_output, stage_output
lazy from datasets_toolkit.report import exporting, figures
lazy from datasets_toolkit.schema.catalogue import report as catalogue

_INPUT_ARGUMENTS = ("truth", "detections", "a", "b")

_add_options = combine_decorators(
    OUTPUT.add_option(
        "--plots", metavar="DIR", help="Save every figure in this directory.", default_text="none"
    ),
    OUTPUT.add_option(
        "--plot-format",
        type=click.Choice(["png", "svg"]),
        default="png",
        help="The file format of --plots.",
    ),
    OUTPUT.add_option(
        "--csv",
        metavar="PATH",
        help="Save the class table as NAME.csv, or all tables in a directory; - prints the "
        "class table.",
        default_text="none",
    ),
    OUTPUT.add_option(
        "--markdown",
        metavar="FILE",
        help="Save the text output as Markdown; - prints it.",
        default_text="none",
    ),
    add_force_option,
)


class Exports(NamedTuple):
    """The export options of one invocation.

    Attributes:
        paths: The absolute path of each requested export, by option: "plots", "csv", "markdown".
        plot_format: "png" or "svg".
        force: Whether an existing output may be overwritten.
        sources: The command's inputs, which are never overwritten.
        stdout_option: "csv" or "markdown" if that export is printed instead of saved.
    """

    paths: dict[str, Path]
    plot_format: str
    force: bool
    sources: set[Any]
    stdout_option: str | None

    def validate_paths(self) -> None:
        """Raise `UsageError` if two exports share a path, or if a path may not be written."""
        paths = list(self.paths.values())
        for path in paths:
            if paths.count(path) > 1:
                raise catalogue.DUPLICATE_EXPORT_PATH.make_error(path=str(path))
        for path in paths:
            check_output(path, force=self._may_replace(path), sources=self.sources)

    def save(self, output: CommandOutput, *results: object) -> CommandOutput:
        """Write the requested exports.

        Args:
            output: Its JSON document is the source of CSV, and its blocks of Markdown.
            *results: The results to plot.

        Returns:
            `output`, with the text of an export whose path is "-".
        """
        # Sorted by path, so that a directory is written before an export inside it.
        for option, path in sorted(self.paths.items(), key=lambda item: item[1]):
            with stage_output(
                path, force=self._may_replace(path), sources=self.sources
            ) as staged_path:
                if option == "plots":
                    exporting.save_figures(figures(*results), staged_path, self.plot_format)
                elif option == "csv":
                    exporting.save_csv(output.build_document(), staged_path)
                else:
                    text = exporting.format_markdown(output.build_blocks(), output.problems)
                    staged_path.write_text(text, "utf-8", "backslashreplace")
        if self.stdout_option == "csv":
            return output._replace(export_text=exporting.format_class_csv(output.build_document()))
        if self.stdout_option == "markdown":
            text = exporting.format_markdown(output.build_blocks(), output.problems)
            return output._replace(export_text=text)
        return output

    def _may_replace(self, path: Path) -> bool:
        """An empty file needs no `--force`: a CI system creates one for its job summary."""
        return self.force or (path.is_file() and not path.stat().st_size)


def add_export_options(run_command: Callable[..., CommandOutput]) -> Callable[..., CommandOutput]:
    """Decorate a command's function with the export options. Apply it below `@handle_output`.

    The function receives them validated, as `exports`, and must call `exports.save`.
    """

    @_add_options
    @functools.wraps(run_command)
    def run_with_exports(plot_format: str, force: bool, **arguments: Any) -> CommandOutput:
        values = {option: arguments.pop(option) for option in ("plots", "csv", "markdown")}
        stdout_options = [option for option, value in values.items() if value == "-"]
        as_json = click.get_current_context().params["as_json"]
        if "plots" in stdout_options or len(stdout_options) + as_json > 1:
            raise catalogue.INVALID_STDOUT_EXPORT.make_error()
        export_paths = {
            option: Path(os.path.abspath(value))
            for option, value in values.items()
            if value and value != "-"
        }
        input_paths = [*map(arguments.get, _INPUT_ARGUMENTS), *arguments.get("data", ())]
        # Auxiliary inputs, such as class lists, are added to `sources` as they are read.
        with collect_inputs() as sources:
            exports = Exports(
                export_paths, plot_format, force, sources, next(iter(stdout_options), None)
            )
            exports.sources.update(list_inputs(arguments, *input_paths))
            exports.validate_paths()
            return run_command(exports=exports, **arguments)

    return run_with_exports
