"""`.ci/run` tests exactly the minimum versions that `pyproject.toml` declares."""

import re
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.conftest import ROOT
from tools.pin_minimums import PYPROJECT_PATH, read_minimum_versions


def write_pyproject(directory, dependency):
    path = directory / "pyproject.toml"
    path.write_text(f"""
        [build-system]
        requires = ["Cython>=3.0"]
        [project]
        name = "example"
        dependencies = ["{dependency}"]
        optional-dependencies = {{test = ["example[lint]", "lvis==0.5.3"], lint = ["cython>=3.0"]}}
    """)
    return path


def test_installed_versions_match_declared_minimums(pytestconfig):
    minimum_versions = read_minimum_versions()
    if pytestconfig.getoption("require_minimums"):
        actual = {name: Version(version(name)) for name in minimum_versions}
        assert actual == {name: Version(minimum) for name, minimum in minimum_versions.items()}
    else:
        dependencies = tomllib.loads(PYPROJECT_PATH.read_text())["project"]["dependencies"]
        for requirement in map(Requirement, dependencies):
            assert version(requirement.name) in requirement.specifier


def test_minimums_cover_build_runtime_and_optional_requirements(tmp_path):
    actual = read_minimum_versions(write_pyproject(tmp_path, "Some_Library>=1.2"))
    assert actual == {"cython": "3.0", "some-library": "1.2", "lvis": "0.5.3"}


@pytest.mark.parametrize(
    ("dependency", "expected_message"),
    [
        ("numpy", "got 'numpy'"),
        ("numpy>2", "got 'numpy>2'"),
        ("Cython>=3.1", "cython has two minimums: 3.0 and 3.1"),
    ],
)
def test_requirement_without_one_minimum_is_rejected(dependency, expected_message, tmp_path):
    with pytest.raises(ValueError, match=expected_message):
        read_minimum_versions(write_pyproject(tmp_path, dependency))


def test_ci_runs_readme_test_command():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^python3 .*pytest.*$", readme, re.MULTILINE)
    assert f"({command})" in (ROOT / ".ci/run").read_text().splitlines()
