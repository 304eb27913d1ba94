"""Runs the examples of the README and the docs, and checks their links."""

import re
import shlex
import shutil

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def get_relative_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE_BLOCK_PATTERN.search(page.read_text())],
    ids=get_relative_name,
)
def test_examples_run_and_print_documented_output(page, tmp_path, monkeypatch, cli):
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, code in CODE_BLOCK_PATTERN.findall(page.read_text()):
        if language == "python":
            exec(compile(code, get_relative_name(page), "exec"), namespace)
            continue
        for step in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *expected_lines = step.splitlines()
            program, *arguments = shlex.split(command, comments=True)
            assert program == "dtk"
            invocation = cli(*arguments)
            assert invocation.status == ("# exits with 1" in command), (
                f"{command}\n{invocation.err}"
            )
            actual_lines = (invocation.out + invocation.err).splitlines()
            assert [
                line for line in expected_lines if line not in ("", "...", *actual_lines)
            ] == [], command


@pytest.mark.parametrize("page", PAGES, ids=get_relative_name)
def test_relative_links_and_anchors_resolve(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]
