"""Matplotlib figures. None uses pyplot, so none needs a display or changes rcParams."""

from datasets_toolkit.diagnosis.comparison import Comparison
from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.inspection.statistics import Statistics
from datasets_toolkit.report.plots.canvas import FigureFactories
from datasets_toolkit.report.plots.comparison import list_comparison_figures
from datasets_toolkit.report.plots.diagnosis import list_diagnosis_figures
from datasets_toolkit.report.plots.evaluation import list_evaluation_figures
from datasets_toolkit.report.plots.statistics import list_statistics_figures


def list_figures(result: object) -> FigureFactories:
    """Return a factory for each figure of `result`, by name.

    Raises:
        TypeError: If `result` is not a result of `stats`, `evaluate`, `diagnose` or `compare`.
    """
    match result:
        case Statistics():
            return list_statistics_figures(result)
        case Evaluation():
            return list_evaluation_figures(result)
        case Diagnosis():
            return list_evaluation_figures(result.evaluation) | list_diagnosis_figures(result)
        case Comparison():
            return list_comparison_figures(result)
    raise TypeError(f"expected a result of stats, evaluate, diagnose or compare, got {result!r}")
