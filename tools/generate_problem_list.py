"""Writes `docs/problems.md` from the catalogue: `python -m tools.generate_problem_list`."""

import pkgutil
import re
from importlib import import_module
from itertools import groupby
from pathlib import Path

from datasets_toolkit.schema import catalogue
from datasets_toolkit.schema.catalogue.template import ProblemTemplate, spell_options

PAGE_PATH = Path(__file__).parent.parent / "docs" / "problems.md"

HEADER = """\
# Problems

<!-- Generated from datasets_toolkit/schema/catalogue by tools/generate_problem_list.py. -->

Every error, warning and notice has one of these codes. A code is stable, so test that and not the
message. Braces stand for a value. Options are shown as the command prints them; in Python they
are keyword arguments. `--strict` makes a warning an error, and `--skip-invalid` makes a record's
error a warning.

| Code | Severity | Message | Hint |
|---|---|---|---|
"""


def list_templates():
    """Return every template of the catalogue, by `module.NAME`."""
    return {
        f"{module.name}.{name}": value
        for module in pkgutil.iter_modules(catalogue.__path__)
        for name, value in vars(import_module(f"{catalogue.__name__}.{module.name}")).items()
        if isinstance(value, ProblemTemplate)
    }


def format_cell(text):
    """Return a template's text as Markdown, with each placeholder's name in braces."""
    text = text.replace("{option_prefix}", "(det_)")
    text = re.sub(r"(?<!\{)\{(\w+)[^{}]*\}", r"{\1}", text)
    text = spell_options(text, is_command=True).replace("{{", "{").replace("}}", "}")
    spans = re.split(r"(`[^`]*`)", text)
    spans[::2] = [re.sub(r"[\\*\[]|<(?=[\w/!?])", r"\\\g<0>", span) for span in spans[::2]]
    return "".join(spans).replace("|", r"\|")


def format_page():
    """Return the text of the page."""
    rows = sorted(
        {
            (template.code, template.severity, *map(format_cell, (template.message, template.hint)))
            for template in list_templates().values()
        }
    )
    lines = [
        f"| {f'`{code}`' if index == 0 else ''} | {severity} | {message} | {hint} |\n"
        for code, code_rows in groupby(rows, lambda row: row[0])
        for index, (_, severity, message, hint) in enumerate(code_rows)
    ]
    return HEADER + "".join(lines)


if __name__ == "__main__":
    PAGE_PATH.write_text(format_page(), "utf-8")
