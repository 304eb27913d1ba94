"""Converts any result to tables, CSV, Markdown or figures.

Every command imports this module, even for `--help`, so its imports are lazy.
"""

from collections.abc import Mapping
from typing import Any

lazy from matplotlib.figure import Figure

lazy from datasets_toolkit.diagnosis.comparison import Comparison
lazy from datasets_toolkit.diagnosis.protocol_diff import Explanation
lazy from datasets_toolkit.diagnosis.result import Diagnosis
lazy from datasets_toolkit.evaluation.result import Evaluation
lazy from datasets_toolkit.inspection.statistics import Statistics
lazy from datasets_toolkit.report import comparison, diagnosis, evaluation, statistics
lazy from datasets_toolkit.report.exporting import format_csv, format_markdown
lazy from datasets_toolkit.report.plots import list_figures
lazy from datasets_toolkit.report.plots.canvas import LazyFigures
lazy from datasets_toolkit.report.plots.evaluation import plot_class_curves
lazy from datasets_toolkit.report.table import Table
lazy from datasets_toolkit.schema.catalogue import report as catalogue
lazy from datasets_toolkit.schema.flatten import flatten_document


def tables(result: Any) -> list[Table | str]:
    """Build the tables and paragraphs that the command prints for a result.

    An evaluation's precision and recall are at the confidence threshold with the best F1, which
    the table's title names. Those in `result.categories` are over all detections.

    Args:
        result: A result of `stats`, `evaluate`, `diagnose`, `explain` or `compare`.

    Returns:
        Paragraphs as strings, and tables with `title`, `headers` and `rows`. `str` formats either.

    Raises:
        TypeError: If `result` has another type.

    Examples:
        >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
        >>> headline, class_table, metrics_table = tables(result)
        >>> metrics_table.rows[0][:2] == ["AP", result.metrics["AP"]]
        True
    """
    match result:
        case Statistics():
            return statistics.build_statistics_blocks([result], all_classes=True)
        case Evaluation():
            return evaluation.build_evaluation_blocks(result)
        case Diagnosis():
            return diagnosis.build_diagnosis_blocks(result)
        case Explanation():
            return [diagnosis.build_explanation_table(result)]
        case Comparison():
            return comparison.build_comparison_blocks(result)
    raise TypeError(
        f"expected a result of stats, evaluate, diagnose, explain or compare, got {result!r}"
    )


def to_markdown(result: Any) -> str:
    """Format `tables(result)` and the result's problems as GitHub Flavored Markdown.

    Args:
        result: A result of `stats`, `evaluate`, `diagnose`, `explain` or `compare`.

    Returns:
        The Markdown text. Markup in class and file names is escaped.

    Raises:
        TypeError: If `result` has another type.

    Examples:
        >>> statistics = dtk.stats("fixtures/example/instances.json")
        >>> f"| Images | {statistics.images} |" in to_markdown(statistics)
        True
    """
    return format_markdown(tables(result), result.problems)


def to_csv(result: Any, table: str = "categories") -> str:
    """Format one table of a result's JSON document as CSV.

    Args:
        result: A result that has `to_dict`.
        table: The table's name, such as "metrics" or "worst_images". The default has a row for
            each class.

    Returns:
        The CSV text. Numbers keep full precision, and an undefined value is an empty cell.

    Raises:
        UsageError: If the result has no such table. The message lists those that it has.

    Examples:
        >>> statistics = dtk.stats("fixtures/example/instances.json")
        >>> header, *rows = to_csv(statistics).splitlines()
        >>> len(rows) == len(statistics.categories)
        True
    """
    records_by_table = flatten_document(result.to_dict())
    if table not in records_by_table:
        raise catalogue.UNKNOWN_TABLE.make_error(table=table, choices=", ".join(records_by_table))
    return format_csv(records_by_table[table])


def figures(*results: Any) -> Mapping[str, Figure]:
    """Return the Matplotlib figures of one or more results, by name.

    Args:
        *results: Results of `stats`, `evaluate`, `diagnose` or `compare`. With several, each name
            is prefixed with its result's 1-based number.

    Returns:
        A mapping that plots a new figure at each lookup. No figure needs pyplot or a display.

    Raises:
        TypeError: If a result has another type.

    Examples:
        >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
        >>> figures(result)["precision-recall"].axes[0].get_xlabel()
        'Recall'
    """
    return LazyFigures(
        {
            f"{number}-{name}" if len(results) > 1 else name: factory
            for number, result in enumerate(results, 1)
            for name, factory in list_figures(result).items()
        }
    )


def curve_figure(result: Evaluation, category: str | int) -> Figure:
    """Plot one class's precision-recall curve at the protocol's first IoU threshold.

    Args:
        result: A result of `evaluate`.
        category: The class's name, code or id.

    Returns:
        A Matplotlib figure of the measured curve and its interpolated envelope.

    Raises:
        UsageError: If `category` is unknown, or the protocol ranks no detections.

    Examples:
        >>> result = dtk.evaluate("fixtures/example/VOC2007", "fixtures/example/results")
        >>> curve_figure(result, "circle").axes[0].get_title().splitlines()[0]
        'circle'
    """
    return plot_class_curves(result, [result.get_class_index(category)])
