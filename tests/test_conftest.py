"""The hooks in `conftest.py` and `tests/conftest.py`."""

import subprocess
import sys
from importlib import import_module
from importlib.machinery import ExtensionFileLoader

import pytest

from tests.conftest import ROOT

SKIPPED_TEST = "def test_skipped(): pytest.skip('reason')"
SKIPPED_MODULE = "pytest.skip('reason', allow_module_level=True)"


@pytest.mark.parametrize(
    ("source", "options", "expected_status"),
    [
        (SKIPPED_TEST, [], 0),
        ("", ["--fail-on-skip"], 0),
        (SKIPPED_TEST, ["--fail-on-skip", "-n1"], 1),
        (SKIPPED_MODULE, ["--fail-on-skip"], 1),
        (SKIPPED_MODULE, ["--fail-on-skip", "-n1"], 1),
    ],
)
def test_fail_on_skip_sets_exit_status(source, options, expected_status, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    (tmp_path / "conftest.py").write_bytes((ROOT / "tests/conftest.py").read_bytes())
    (tmp_path / "test_first.py").write_text("def test_passing(): assert True")
    (tmp_path / "test_second.py").write_text(f"import pytest\n{source}")
    command = [sys.executable, "-m", "pytest", *options]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "1 passed" in process.stdout
    assert process.returncode == expected_status
    assert ("1 skipped with --fail-on-skip" in process.stdout) == bool(expected_status)


def test_kernels_stay_compiled_after_doctest_collection():
    source_paths = list((ROOT / "datasets_toolkit").rglob("*_kernels.py"))
    assert source_paths
    for path in source_paths:
        module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        assert isinstance(module.__loader__, ExtensionFileLoader), path
