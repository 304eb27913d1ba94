"""Every public function shows, documents and validates each of its options."""

import doctest
import inspect
import pickle
import pydoc
import re
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.api import signatures
from datasets_toolkit.cli.main import dtk as command_group
from tests.support import EXAMPLE, capture_error

TRUTH_PATH, DETECTIONS_PATH = EXAMPLE / "instances.json", EXAMPLE / "detections.json"
FUNCTION_NAMES = [name for name in dtk.__all__ if name.islower()]

# The differences between commands and functions, as the table in docs/library.md lists them.
FUNCTION_BY_COMMAND = {"eval": "evaluate", "report": "write_report"}
PARAMETER_BY_OPTION = {"scheduler": "executor"}
SAVE_PARAMETER_BY_OPTION = {"to": "format", "to_pixels": "pixels"}
EDIT_COMMANDS = ("filter", "merge", "split")
EXPORT_OPTIONS = {"plots", "plot_format", "csv", "markdown", "force"}
FUNCTION_OPTIONS = {"diagnose", "explain"}
PRINTING_OPTIONS = {"json", "all", "all_classes", "ranks"}
"""These select what a command prints from the result, which has all of it."""


def get_parameters(function):
    return inspect.signature(function).parameters


def list_documented_parameters(function):
    section = re.search(r"^Args:\n((?: .*\n)+)", inspect.getdoc(function), re.MULTILINE)[1]
    return re.findall(r"^    \**(\w+):", section, re.MULTILINE)


def list_command_options(command_name):
    """Return the first long name of each option, spelled as a keyword."""
    command = command_group.get_command(click.Context(command_group), command_name)
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    names = [next(name for name in option.opts if name.startswith("--")) for option in options]
    return {name.removeprefix("--").replace("-", "_") for name in names}


@pytest.fixture(scope="module")
def truth():
    return dtk.load(TRUTH_PATH)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_signature_lists_every_option_with_its_type(name):
    signature = inspect.signature(getattr(dtk, name))
    assert signature.return_annotation is not signature.empty
    for parameter in signature.parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert parameter.kind is not parameter.KEYWORD_ONLY or (
            parameter.default is not parameter.empty
        )


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_docstring_has_every_parameter_a_result_and_an_example(name):
    function = getattr(dtk, name)
    assert sorted(list_documented_parameters(function)) == sorted(get_parameters(function))
    assert "\nReturns:\n" in inspect.getdoc(function)
    assert doctest.DocTestParser().get_examples(function.__doc__)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_function_pickles_by_reference(name):
    assert pickle.loads(pickle.dumps(getattr(dtk, name))) is getattr(dtk, name)


def test_help_shows_types_and_defaults():
    text = pydoc.render_doc(dtk.evaluate, renderer=pydoc.plaintext)
    assert "task: Literal['bbox', 'segm', 'keypoints'] | None = None" in text
    assert "executor: Executor | None = None" in text
    assert "skip_invalid: bool = False" in text


@pytest.mark.parametrize("command_name", command_group.list_commands(click.Context(command_group)))
def test_each_command_option_is_a_parameter(command_name):
    function = getattr(dtk, FUNCTION_BY_COMMAND.get(command_name, command_name))
    parameters = set(get_parameters(function))
    options = list_command_options(command_name) - PRINTING_OPTIONS
    if "plots" in options:
        options -= EXPORT_OPTIONS
    if command_name in EDIT_COMMANDS:
        save_options = options - parameters - PARAMETER_BY_OPTION.keys()
        save_parameters = {SAVE_PARAMETER_BY_OPTION.get(name, name) for name in save_options}
        assert save_parameters <= get_parameters(dtk.save).keys()
        options -= save_options
    if command_name == "eval":
        parameters |= {*get_parameters(dtk.diagnose), *get_parameters(dtk.explain)}
        options -= FUNCTION_OPTIONS
    assert {PARAMETER_BY_OPTION.get(name, name) for name in options} - parameters == set()


@pytest.mark.parametrize("name", sorted(set(FUNCTION_NAMES) - {"iou"}))
def test_unknown_keyword_names_the_function_and_a_close_match(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) .* 'pixel'\. Did you mean 'pixels'\?$"):
        getattr(dtk, name)(pixel="continuous")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pixels", "junk"),
        ("pixels", 1),
        ("boxes", np.array(["xyxy", "xywh"])),
        ("names", ["cat"]),
        ("split", 2017),
        ("skip_invalid", "no"),
        ("executor", 4),
        ("det_boxes", "corners"),
        ("task", "masks"),
        ("protocol", 2007),
        ("max_dets", 1.5),
        ("blacklist", ["a"]),
        ("cross_check", "yes"),
    ],
)
def test_invalid_value_is_rejected_for_loaded_data(name, value, truth):
    detections = dtk.load_detections(DETECTIONS_PATH, truth)
    with pytest.raises(dtk.UsageError) as raised:
        dtk.evaluate(truth, detections, **{name: value})
    (problem,) = raised.value.problems
    assert (problem.code, problem.message.split()[0]) == ("bad-option", name)


def test_options_are_validated_before_any_file_is_read(tmp_path):
    problem = capture_error(dtk.convert, tmp_path / "absent", tmp_path / "out.json", images="move")
    assert problem.code == "bad-option"


def test_numpy_values_sets_and_executors_are_accepted(truth):
    with ThreadPoolExecutor(1) as executor:
        result = dtk.evaluate(
            truth,
            DETECTIONS_PATH,
            iou=np.array([0.5, 0.75]),
            max_dets=np.int64(5),
            skip_invalid=np.True_,
            executor=executor,
        )
    expected = dtk.evaluate(truth, DETECTIONS_PATH, iou=(0.5, 0.75), max_dets=5)
    assert result.metrics["AP"] == expected.metrics["AP"]
    subset = dtk.filter(truth, categories={"circle"}, min_area=np.float32(1))
    assert subset.categories.name.tolist() == ["circle"]


def test_passing_every_default_equals_omitting_it(truth):
    result = dtk.evaluate(truth, DETECTIONS_PATH)
    arguments = inspect.signature(dtk.diagnose).bind(result)
    arguments.apply_defaults()
    assert dtk.diagnose(*arguments.args, **arguments.kwargs).score == dtk.diagnose(result).score


def test_nested_calls_do_not_validate_again(monkeypatch, tmp_path):
    validated_names = []
    monkeypatch.setattr(
        signatures, "_validate_value", lambda name, *_: validated_names.append(name)
    )
    dtk.convert(TRUTH_PATH, tmp_path / "out.json", force=True, shapes="boxes")
    dtk.draw(TRUTH_PATH, DETECTIONS_PATH, score=0.5, blank=True)
    assert validated_names == ["force", "shapes", "score", "blank"]


@pytest.mark.parametrize(
    ("function", "keyword", "expected"),
    [
        (dtk.filter, "classes", "categories"),
        (dtk.filter, "exclude_classes", "exclude_categories"),
        (dtk.draw, "conf", "score"),
    ],
)
def test_unknown_keyword_suggests_its_synonym(function, keyword, expected):
    with pytest.raises(TypeError, match=f"Did you mean '{expected}'"):
        function(TRUTH_PATH, **{keyword: 1})


def test_run_lists_only_the_detection_options_that_it_accepts():
    names = {name for name in get_parameters(dtk.run) if name.startswith("det_")}
    assert names == {"det_names", "det_boxes"}
