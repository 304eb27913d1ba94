import ast
import re
from string import Formatter

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.schema import Location, group_problems
from datasets_toolkit.schema.catalogue.template import define_warning, spell_options
from datasets_toolkit.schema.problems import use_command_syntax
from tests.conftest import ROOT
from tests.support import EXAMPLE, build_dataset, capture_error
from tools.generate_problem_list import PAGE_PATH, format_page, list_templates

TEMPLATES = list_templates()
PACKAGE = ROOT / "datasets_toolkit"
SOURCES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
REPORTING_METHODS = ("report", "report_locations", "report_rows", "make_error")


def get_catalogue_aliases(tree):
    return {
        alias.asname or alias.name: alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module == "datasets_toolkit.schema.catalogue"
        for alias in node.names
    }


def get_template_name(node, aliases):
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in aliases:
        return f"{aliases[node.value.id]}.{node.attr}"
    return None


def test_documented_list_is_up_to_date():
    assert PAGE_PATH.read_text("utf-8") == format_page(), "python -m tools.generate_problem_list"


def test_every_call_supplies_the_placeholders_of_its_template():
    mismatches, call_count = [], 0
    for path, tree in SOURCES.items():
        aliases = get_catalogue_aliases(tree)
        for call in ast.walk(tree):
            if (
                not isinstance(call, ast.Call)
                or getattr(call.func, "attr", "") not in REPORTING_METHODS
            ):
                continue
            template = TEMPLATES.get(get_template_name(call.func.value, aliases))
            keywords = {keyword.arg for keyword in call.keywords}
            if template is None or None in keywords:
                continue
            call_count += 1
            fields = Formatter().parse(template.message + template.hint)
            placeholders = {re.match(r"\w+", field[1])[0] for field in fields if field[1]}
            if placeholders != keywords - {"count", "max_locations"}:
                mismatches.append(f"{path.name}:{call.lineno}")
    assert call_count > len(TEMPLATES) / 2
    assert mismatches == []


def test_only_the_catalogue_constructs_problems():
    constructor_calls = [
        f"{path.name}:{node.lineno}"
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if path.parent.name != "catalogue" and isinstance(node, ast.Call)
        if re.fullmatch(
            r"Problem|ProblemTemplate|define_(\w*error|warning|info)", getattr(node.func, "id", "")
        )
    ]
    assert constructor_calls == []


def test_python_wording_names_no_command_line_option():
    texts = {
        name: spell_options(f"{template.message} {template.hint}", is_command=False)
        for name, template in TEMPLATES.items()
    }
    assert [name for name, text in texts.items() if re.search(r"(?<![\w-])--[a-z]", text)] == []


@pytest.mark.parametrize(
    ("markup", "python_text", "command_text"),
    [
        ("max_dets", "max_dets", "--max-dets"),
        ("images_dir=", "images_dir=", "--images-dir"),
        ("force=True", "force=True", "--force"),
        ("pixels='continuous'", "pixels='continuous'", "--pixels continuous"),
        ("dtk.check()|dtk check", "dtk.check()", "dtk check"),
    ],
)
def test_option_is_spelled_for_the_interface(markup, python_text, command_text):
    problem = define_warning("example", "Message", f"[[{markup}]]").report()
    assert problem.hint == problem.to_dict()["hint"] == python_text
    with use_command_syntax.set(True):
        assert problem.to_dict()["hint"] == command_text


def test_parameter_values_are_never_parsed_as_markup():
    problem = define_warning("example", "[[force]] {name}").report(name="[[x_y]] {z}")
    assert problem.command_text.message == "--force [[x_y]] {z}"


def test_hint_names_keyword_in_python_and_option_in_command(tmp_path, cli):
    arguments = EXAMPLE / "VOC2007", tmp_path / "out.json"
    dtk.convert(*arguments)
    assert "force=True" in capture_error(dtk.convert, *arguments).hint
    assert "--force" in cli("convert", *arguments, "--json").json["problems"][0]["hint"]


def test_load_detections_names_its_own_keywords():
    detections = dtk.load_detections(EXAMPLE / "results", EXAMPLE / "VOC2007", boxes="xyxy")
    (problem,) = (problem for problem in detections.problems if problem.code == "option-unused")
    assert problem.message.startswith("boxes ")


def test_check_problem_holds_its_table_and_rows():
    dataset = build_dataset([[0, 0, 5, 5], [1, 1, 0, 5], [2, 2, 5, 5], [3, 3, 5, 0]])
    result = dtk.check(dataset)
    (problem,) = (problem for problem in result.problems if problem.count == 2)
    assert problem.rows.tolist() == [1, 3]
    assert problem.table is result.dataset.objects


def test_grouping_keeps_rows_only_within_one_table():
    template, first, second = (
        define_warning("example", "Message"),
        *(build_dataset([[0, 0, 1, 1]] * 2).objects for _ in range(2)),
    )

    def report_row(table, row):
        return template.report_rows(table, np.array([row]), lambda _: Location())

    (merged,) = group_problems(report_row(first, 0) + report_row(first, 1))
    assert (merged.table, merged.rows.tolist()) == (first, [0, 1])
    (merged,) = group_problems(report_row(first, 0) + report_row(second, 1))
    assert (merged.table, merged.rows, merged.count) == (None, None, 2)
