"""The package's exports load, and a typical call imports only what it needs."""

import subprocess
import sys

import datasets_toolkit as dtk
from tests.conftest import ROOT


def list_imported_modules(statement):
    """Return the modules that a new interpreter has imported after `statement`."""
    script = f"import sys, datasets_toolkit as dtk\n{statement}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split())


def test_every_public_name_loads():
    assert set(dtk.__all__) <= set(dir(dtk))
    assert all(getattr(dtk, name).__name__ == name for name in dtk.__all__)


def test_box_evaluation_imports_no_large_library():
    module_names = list_imported_modules(
        'dtk.evaluate("fixtures/example/instances.json", "fixtures/example/detections.json")'
    )
    assert "numpy" in module_names
    assert not {"lxml", "PIL", "pycocotools", "matplotlib", "jinja2", "torch"} & module_names


def test_option_declarations_import_neither_executors_nor_evaluation():
    module_names = list_imported_modules("dtk.load.__signature__")
    assert "datasets_toolkit.api.options" in module_names
    assert not {"concurrent.futures", "datasets_toolkit.evaluation", "difflib"} & module_names
