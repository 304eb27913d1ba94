"""The HTML report."""

import base64
import hashlib
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import PurePath

from jinja2 import Environment, StrictUndefined

from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.inspection.statistics import Statistics
from datasets_toolkit.report.page import sections
from datasets_toolkit.report.painting import OUTCOME_COLOURS, get_outcome_style
from datasets_toolkit.report.table import Table, escape_control_characters, split_code_spans
from datasets_toolkit.schema import Dataset, Problem
from datasets_toolkit.schema.catalogue.template import spell_options
from datasets_toolkit.schema.problems import use_command_syntax
from datasets_toolkit.version import __version__


def render_page(
    title: str | None,
    truth: Dataset,
    statistics: Statistics,
    evaluation: Evaluation | None,
    diagnosis: Diagnosis | None,
    problems: Sequence[Problem],
) -> str:
    """Render the report as one self-contained HTML document.

    Args:
        title: The heading. The default is the name of `truth`'s source, and of its only split.
        truth: The ground truth.
        statistics: The statistics of `truth`.
        evaluation: The source of the Metrics and Classes sections, if any.
        diagnosis: The source of the Errors and Images sections, if any.
        problems: The problems to list.

    Returns:
        The HTML text. Its Content Security Policy forbids every network request.
    """
    template, style, script = (
        files(__name__).joinpath(f"page.{extension}").read_text("utf-8")
        for extension in ("html", "css", "js")
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = escape_control_characters
    environment.filters["split_code_spans"] = split_code_spans
    environment.filters["estimate_table_width"] = sections.estimate_table_width
    environment.filters["spell_options"] = partial(
        spell_options, is_command=use_command_syntax.get()
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    split_text = f", {next(iter(truth.splits))}" if len(truth.splits) == 1 else ""
    detection_source = evaluation and evaluation.inputs and evaluation.inputs.detections.source
    return environment.from_string(template).render(
        title=title or f"{PurePath(truth.source or '').name or 'Dataset'}{split_text}",
        sources={
            "Ground truth" if evaluation else "Dataset": truth.source,
            "Predictions": detection_source,
        },
        tiles=sections.build_summary_tiles(statistics, evaluation, diagnosis),
        evaluation=evaluation and sections.build_evaluation_context(evaluation, diagnosis),
        diagnosis=diagnosis and sections.build_diagnosis_context(diagnosis),
        statistics=sections.build_statistics_context(statistics),
        problems=problems,
        outcome_styles={name: get_outcome_style(name) for name in OUTCOME_COLOURS},
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
