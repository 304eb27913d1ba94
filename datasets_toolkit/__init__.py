"""Load, convert, check and edit object-detection datasets, and evaluate detections.

Each command of `dtk` is a function here, which takes paths or loaded data. `help(dtk.evaluate)`
lists every option of a function.

Examples:
    >>> import datasets_toolkit as dtk
    >>> truth = dtk.load("fixtures/example/VOC2007")
    >>> dtk.evaluate(truth, "fixtures/example/results").protocol
    'voc2007'
"""

import os
from importlib.machinery import EXTENSION_SUFFIXES

from datasets_toolkit.version import __version__ as __version__
lazy from datasets_toolkit.api.checking import check
lazy from datasets_toolkit.api.comparing import compare
lazy from datasets_toolkit.api.converting import convert
lazy from datasets_toolkit.api.diagnosing import diagnose, explain
lazy from datasets_toolkit.api.drawing import draw
lazy from datasets_toolkit.api.editing import filter, merge, split
lazy from datasets_toolkit.api.evaluator import Evaluator
lazy from datasets_toolkit.api.loading import load, load_detections
lazy from datasets_toolkit.api.reporting import write_report
lazy from datasets_toolkit.api.running import run
lazy from datasets_toolkit.api.saving import save
lazy from datasets_toolkit.api.scoring import evaluate
lazy from datasets_toolkit.api.statistics import stats
lazy from datasets_toolkit.evaluation.protocols import Protocol
lazy from datasets_toolkit.evaluation.result import Evaluation
lazy from datasets_toolkit.geometry.boxes import iou
lazy from datasets_toolkit.schema import (
    DataError,
    Dataset,
    Detections,
    DtkError,
    Problem,
    UsageError,
)

__all__ = [
    "DataError",
    "Dataset",
    "Detections",
    "DtkError",
    "Evaluation",
    "Evaluator",
    "Problem",
    "Protocol",
    "UsageError",
    "check",
    "compare",
    "convert",
    "diagnose",
    "draw",
    "evaluate",
    "explain",
    "filter",
    "iou",
    "load",
    "load_detections",
    "merge",
    "run",
    "save",
    "split",
    "stats",
    "write_report",
]

_kernel_stem = os.path.join(os.path.dirname(__file__), "geometry", "box_kernels")
if not any(os.path.exists(_kernel_stem + suffix) for suffix in EXTENSION_SUFFIXES):
    raise ImportError(
        f"{os.path.dirname(__file__)} is source that has not been compiled. Run "
        "`pip install -e .` in the checkout, or start Python from another directory to use an "
        "installed copy."
    )
