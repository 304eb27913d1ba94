import json
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import MagicMock

import pytest
from click.testing import CliRunner
from hypothesis import settings

from datasets_toolkit.cli.main import dtk

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail if any test is skipped")
    parser.addoption(
        "--require-minimums",
        action="store_true",
        help="require every dependency to be installed at exactly its declared minimum",
    )


def count_forbidden_skips(config):
    """Count skipped tests and modules. Under xdist, the controller receives every such report."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or not config.getoption("fail_on_skip"):
        return 0
    return len(reporter.stats.get("skipped", ()))


def pytest_sessionfinish(session):
    if session.exitstatus == pytest.ExitCode.OK and count_forbidden_skips(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if skip_count := count_forbidden_skips(config):
        terminalreporter.write_line(f"ERROR: {skip_count} skipped with --fail-on-skip", red=True)


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """`real_data("voc2007-test")` returns that archive's extracted, read-only directory."""
    directory = tmp_path_factory.mktemp("real")

    def unpack_archive(name):
        archive_path = SHARED / f"{name}.tar.gz"
        if not archive_path.exists():
            pytest.skip(f"the public data set {archive_path.name} is not in ../shared/data")
        if not (directory / name).exists():
            with tarfile.open(archive_path) as tar_file:
                tar_file.extractall(directory, filter="data")
        return directory / name

    return unpack_archive


@pytest.fixture
def without_opencv(monkeypatch):
    """Stub `cv2`, which reference packages import to draw and which requires libGL."""
    monkeypatch.setitem(sys.modules, "cv2", MagicMock())


class CliResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli():
    """Return a function that runs `dtk` with its arguments. A traceback fails the test."""

    def invoke_command(*arguments):
        result = CliRunner().invoke(dtk, list(map(str, arguments)), catch_exceptions=False)
        return CliResult(result.exit_code, result.stdout, result.stderr)

    return invoke_command
