"""`dtk stats`."""

from typing import Any

import click

from datasets_toolkit.cli.exports import Exports, add_export_options
from datasets_toolkit.cli.help import OptionGroup, define_command
from datasets_toolkit.cli.options import add_load_options
from datasets_toolkit.cli.output import CommandOutput, handle_output
lazy from datasets_toolkit.api.statistics import stats
lazy from datasets_toolkit.inspection.statistics import combine_statistics
lazy from datasets_toolkit.report.statistics import build_statistics_blocks
lazy from datasets_toolkit.schema import group_problems

_STATISTICS = OptionGroup("Statistics options")


@define_command(
    "stats", "dtk stats VOC2007", "dtk stats train.json val.json --csv classes.csv --plots plots"
)
@click.argument("data", nargs=-1, required=True)
@_STATISTICS.add_flag("--all-classes", help="List every class, even if there are over 100.")
@_STATISTICS.add_flag("--boxes-only", help="Skip masks and keypoints, which is faster.")
@add_load_options
@handle_output
@add_export_options
def command(
    data: tuple[str, ...], all_classes: bool, exports: Exports, **options: Any
) -> CommandOutput:
    """Count and measure the images, objects and classes of the dataset DATA.

    Its splits, or several datasets, are shown side by side.
    """
    results = [stats(path, **options) for path in data]
    output = CommandOutput(
        lambda: results[0].to_dict() if len(results) == 1 else combine_statistics(results),
        lambda: build_statistics_blocks(results, all_classes=all_classes),
        group_problems(problem for result in results for problem in result.problems),
    )
    return exports.save(output, *results)
