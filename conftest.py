"""Sets up the doctests of the package. The fixtures of the tests are in `tests/conftest.py`."""

import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import datasets_toolkit

ROOT = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)
def pytest_collect_file(file_path):
    """Import each compiled kernel before the doctest collector visits its source file.

    The collector imports by path. Unless the module is already in `sys.modules`, that would
    install the uncompiled source under the kernel's name for the whole test session.
    """
    if file_path.name.endswith("_kernels.py") and ROOT / "datasets_toolkit" in file_path.parents:
        import_module(".".join(file_path.relative_to(ROOT).with_suffix("").parts))


@pytest.fixture(autouse=True)
def prepare_doctest(request):
    """Give each doctest `dtk`, `np` and a temporary working directory with `fixtures/` in it."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    working_directory = request.getfixturevalue("tmp_path")
    shutil.copytree(ROOT / "fixtures", working_directory / "fixtures")
    request.getfixturevalue("monkeypatch").chdir(working_directory)
    request.getfixturevalue("doctest_namespace").update(dtk=datasets_toolkit, np=np)
