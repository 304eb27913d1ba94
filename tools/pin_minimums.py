"""Print every requirement in `pyproject.toml` pinned to its declared minimum, for pip."""

import re
import tomllib
from pathlib import Path

PYPROJECT_PATH = Path(__file__).parent.parent / "pyproject.toml"

_REQUIREMENT_PATTERN = re.compile(r"(?P<name>[\w.-]+)[>=]=(?P<version>\d[\w.]*)")


def read_minimum_versions(pyproject_path: Path = PYPROJECT_PATH) -> dict[str, str]:
    """Return the minimum version of each build, runtime and optional requirement, by name.

    Raises:
        ValueError: A requirement is not `NAME>=VERSION` or `NAME==VERSION`, or a distribution
            is declared with two different minimums.
    """
    pyproject = tomllib.loads(pyproject_path.read_text(encoding="utf-8"))
    project = pyproject["project"]
    requirements = [*pyproject["build-system"]["requires"], *project["dependencies"]]
    for extra_requirements in project.get("optional-dependencies", {}).values():
        requirements += extra_requirements
    minimum_versions: dict[str, str] = {}
    for requirement in requirements:
        if requirement.startswith(f"{project['name']}["):
            continue
        regex_match = _REQUIREMENT_PATTERN.fullmatch(requirement)
        if regex_match is None:
            raise ValueError(f"expected NAME>=VERSION or NAME==VERSION, got {requirement!r}")
        name = re.sub(r"[-_.]+", "-", regex_match["name"]).lower()
        version = regex_match["version"]
        if minimum_versions.setdefault(name, version) != version:
            raise ValueError(f"{name} has two minimums: {minimum_versions[name]} and {version}")
    return minimum_versions


if __name__ == "__main__":
    print("\n".join(f"{name}=={version}" for name, version in read_minimum_versions().items()))
