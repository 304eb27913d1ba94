import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.io.earlier_output import MARKER_NAME
from datasets_toolkit.io.output import stage_output
from datasets_toolkit.schema import UsageError, make_object_column
from tests.support import EXAMPLE, build_dataset, capture_error, write_tree

VOC = EXAMPLE / "VOC2007"
DTK = [sys.executable, "-c", "from datasets_toolkit.cli.main import main; main()"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, limits and signals")


def write_output(path, content="new", **options):
    """Stage a file from a string, or a directory from a dict."""
    with stage_output(path, **options) as staged_path:
        assert not staged_path.exists() and staged_path.name == os.path.basename(path)
        staged_path.write_text(content) if isinstance(content, str) else write_tree(
            staged_path, content
        )


def read_files(root):
    paths = (path for path in root.rglob("*") if path.is_file() and path.name != MARKER_NAME)
    return {str(path.relative_to(root)): path.read_text("latin-1") for path in paths}


def get_error_code(function, *arguments, **options):
    return capture_error(function, *arguments, **options).code


def test_force_replaces_an_earlier_output_completely(tmp_path):
    write_output(tmp_path / "new/out", {"old": "1"})
    assert get_error_code(write_output, tmp_path / "new/out", {"a": "2"}) == "output-exists"
    write_output(tmp_path / "new/out", {"a": "2"}, force=True)
    assert read_files(tmp_path) == {"new/out/a": "2"}


def test_empty_directory_is_filled_but_never_replaced_by_a_file(tmp_path):
    (tmp_path / "out").mkdir()
    write_output(tmp_path / "out", {"a": "1"})
    assert get_error_code(write_output, tmp_path / "out", force=True) == "bad-output"
    assert read_files(tmp_path) == {"out/a": "1"}


def test_exception_keeps_the_earlier_output_and_removes_staging(tmp_path):
    write_output(tmp_path / "out", {"a": "old"})
    for name in ("out", "deep/er/out"):
        with pytest.raises(KeyboardInterrupt), stage_output(tmp_path / name, force=True) as staged:
            write_tree(staged, {"a": "half"})
            raise KeyboardInterrupt
    assert (read_files(tmp_path), os.listdir(tmp_path)) == ({"out/a": "old"}, ["out"])


@pytest.mark.parametrize("is_directory", [False, True])
def test_exactly_one_of_concurrent_writers_succeeds(is_directory, tmp_path):
    writer_count = 8
    barrier = threading.Barrier(writer_count, timeout=30)

    def write_index(index):
        try:
            with stage_output(tmp_path / "out") as path:
                write_tree(path, {"a": str(index)}) if is_directory else path.write_text(str(index))
                barrier.wait()
        except UsageError as error:
            return error.problems[0].code
        return "written"

    with ThreadPoolExecutor(writer_count) as pool:
        outcomes = list(pool.map(write_index, range(writer_count)))
    assert sorted(outcomes) == ["output-exists"] * (writer_count - 1) + ["written"]
    assert list(read_files(tmp_path).values()) == [str(outcomes.index("written"))]


@pytest.mark.parametrize(
    "files",
    [
        {"thesis.tex": "text"},
        {"a.jpg": (8, 8)},
        {"labels/a.txt": "0 0.5 0.5 1 1"},
        {".git/HEAD": ""},
    ],
)
def test_force_refuses_a_directory_that_is_no_earlier_output(files, tmp_path):
    expected = read_files(write_tree(tmp_path / "out", files))
    assert get_error_code(dtk.save, VOC, tmp_path / "out", "yolo", force=True) == "output-exists"
    assert get_error_code(dtk.draw, VOC, out=tmp_path / "out", force=True) == "output-exists"
    assert read_files(tmp_path / "out") == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jpg", (8, 8)), ("a.json", "{}"), ("a.xml", "<annotation/>"), ("train.py", "print(1)")],
)
def test_force_refuses_a_file_of_another_type(name, content, tmp_path):
    path = write_tree(tmp_path, {name: content}) / name
    assert get_error_code(write_output, path, "| table |", force=True) == "output-exists"


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("package.json", '{"name": "%s"}', "convert {source} {out}"),
        (
            "labelled.json",
            '{"info": {"description": "%s"}, "images": []}',
            "convert {source} {out}",
        ),
        (
            "pom.xml",
            '<?xml version="1.0"?><project><id>%s</id></project>',
            "convert {source} {out} --to cvat",
        ),
        ("README.md", "# Title\n%s", "stats {source} --markdown {out}"),
        ("boxes.csv", "ImageID,XMin\n%s,1", "stats {source} --csv {out}"),
    ],
)
def test_force_replaces_an_earlier_file_but_not_a_foreign_one(
    name, content, command, tmp_path, cli
):
    path = write_tree(tmp_path, {name: content % ("x" * 64)}) / name
    arguments = [token.format(source=VOC, out=path) for token in command.split()]
    assert "[output-exists]" in cli(*arguments, "--force").err
    assert path.read_text() == content % ("x" * 64)
    path.unlink()
    assert [cli(*arguments, "--force").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "command",
    [
        *(f"split {{}} --images copy --to {name}" for name in WRITTEN_FORMATS),
        "draw --out {}",
        "stats --csv {}",
        "stats --plot-format svg --plots {}",
    ],
)
def test_output_without_marker_is_recognised_by_layout(command, tmp_path, cli):
    name, *arguments = command.format(tmp_path / "out").split()
    assert cli(name, VOC, *arguments).status == 0
    (tmp_path / "out" / MARKER_NAME).unlink()
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    assert cli(name, VOC, *arguments, "--force").status == 0
    write_tree(tmp_path / "copy", {"notes/todo.doc": "mine"})
    name, *arguments = command.format(tmp_path / "copy").split()
    assert cli(name, VOC, *arguments, "--force").status == 2


@pytest.mark.parametrize("name", ["coco-masks", "coco-masks-as-voc"])
def test_force_replaces_an_output_of_the_first_release(name, real_data, tmp_path):
    path = shutil.copytree(real_data("stored-v1") / name, tmp_path / "out")
    dtk.save(VOC, path, dtk.load(path).format, force=True)
    assert len(dtk.load(path).images) == len(os.listdir(VOC / "Annotations"))


def test_common_layout_without_marker_is_replaced_only_by_the_same_layout(tmp_path):
    path = shutil.copytree(VOC, tmp_path / "mine")
    assert get_error_code(dtk.save, VOC, path, "yolo", force=True) == "output-exists"
    # The same layout, but the new output would have no images.
    assert get_error_code(dtk.save, VOC, path, "voc", force=True) == "output-exists"
    os.utime(path / "Annotations/000001.xml", (0, 0))  # Labelled at another time than the rest.
    assert get_error_code(dtk.save, VOC, path, "voc", force=True, images="copy") == "output-exists"
    assert read_files(path) == read_files(VOC)


@posix_only
@pytest.mark.parametrize("mode", [0o700, 0o2770])
def test_directory_mode_is_kept(mode, tmp_path):
    (path := tmp_path / "out").mkdir()
    path.chmod(mode)
    for force in (False, True):
        write_output(path, {"inner/a": "1"}, force=force)
        assert stat.S_IMODE(path.stat().st_mode) == mode
        assert (path / "inner").stat().st_mode & stat.S_ISGID == mode & stat.S_ISGID


@posix_only
def test_file_mode_is_kept_and_new_paths_follow_the_umask(tmp_path):
    write_tree(tmp_path, {"reference/a": ""})
    write_output(tmp_path / "out", {"a": "1"})
    for name in ("", "a"):
        assert (tmp_path / "out" / name).stat().st_mode == (
            tmp_path / "reference" / name
        ).stat().st_mode
    write_output(tmp_path / "file")
    (tmp_path / "file").chmod(0o600)
    write_output(tmp_path / "file", force=True)
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def run_with_file_size_limit(max_bytes, *arguments, **options):
    """A write past the limit is cut short, as on a full disk."""
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes},) * 2); "
    command = [sys.executable, "-B", "-c", limit + DTK[-1], *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


@posix_only
@pytest.mark.parametrize(
    "command",
    [
        *(f"convert {{}} --to {name}" for name in WRITTEN_FORMATS),
        *("draw --out {}", "report --out {}", "stats --csv {}", "stats --markdown {}"),
    ],
)
def test_short_write_is_an_error_and_leaves_no_output(command, tmp_path):
    name, *arguments = command.format(tmp_path / "out").split()
    run = run_with_file_size_limit(100, name, VOC, *arguments)
    assert (run.returncode, os.listdir(tmp_path)) == (1, [])
    assert "[file-error]" in run.stderr and "Traceback" not in run.stderr


@posix_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("options", [["--json"], []])
def test_short_write_to_standard_output_is_an_error(unbuffered, options, tmp_path):
    with open(tmp_path / "out", "wb") as file:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        run = run_with_file_size_limit(100, "stats", VOC, *options, stdout=file, env=environment)
    assert run.returncode == 1
    assert "[file-error]" in run.stderr and "Exception" not in run.stderr


@posix_only
def test_closed_standard_output_is_an_error():
    command = ["sh", "-c", 'exec "$@" >&-', "sh", *DTK, "stats", str(VOC)]
    run = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    assert run.returncode == 1
    assert "[file-error]" in run.stderr and "Traceback" not in run.stderr


def test_memory_error_is_reported_without_traceback(monkeypatch, cli):
    def allocate(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(os, "scandir", allocate)
    run = cli("stats", VOC, "--json")
    assert (run.status, run.json["problems"][0]["code"]) == (1, "too-large")


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize(
    ("function", "is_replaced"), [("pathlib.Path.write_text", False), ("pathlib.Path.rename", True)]
)
def test_signal_removes_staging_and_message_matches_outcome(
    signal_name, function, is_replaced, tmp_path
):
    """`write_text` is called while staging, and `rename` while committing."""
    write_output(tmp_path / "out", {"old": "1"})
    script = f"""
import pathlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
original = {function}
{function} = lambda *a, **k: (original(*a, **k), signal.raise_signal(signal.{signal_name}))[0]
{DTK[-1]}"""
    arguments = ["convert", VOC, tmp_path / "out", "--to", "yolo", "--force"]
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out/data.yaml").exists() == is_replaced
    assert (tmp_path / "out/old").exists() != is_replaced
    if signal_name == "SIGTERM":
        assert run.returncode == -signal.SIGTERM
    else:
        assert (run.returncode, str(tmp_path / "out") in run.stderr) == (130, is_replaced)


def test_only_reports_may_be_written_inside_a_source_directory(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(VOC, tmp_path / "set"))
    (tmp_path / "set/README.md").write_text("Mine")
    for _ in range(2):
        assert cli("report", ".", "--force").status == 0
        assert cli("stats", ".", "--markdown", "stats.md", "--force").status == 0
    for arguments in (["draw", "."], ["stats", ".", "--markdown", "README.md"]):
        run = cli(*arguments, "--force", "--json")
        assert [problem["code"] for problem in run.json["problems"]] == ["output-is-source"]


def test_force_keeps_an_earlier_output_that_unread_links_point_into(tmp_path):
    dtk.save(dtk.split(VOC), tmp_path / "copied", "yolo", images="copy")
    dtk.save(tmp_path / "copied", tmp_path / "linked", "voc", images="link")
    arguments = tmp_path / "linked", tmp_path / "copied", "yolo"
    assert get_error_code(dtk.convert, *arguments, force=True) == "output-is-source"


@pytest.mark.parametrize(
    "output", ["set/data", "set", "set/data/labels", "link", "photos", "set/data/labels/a.txt"]
)
def test_force_never_replaces_the_source(tmp_path, output):
    write_tree(tmp_path, {"set/data/labels/a.txt": "only copy", "photos/a.jpg": "only copy"})
    (tmp_path / "link").symlink_to(tmp_path / "set/data")
    (tmp_path / "a.jpg").symlink_to(tmp_path / "photos/a.jpg")
    data, before = build_dataset([]), read_files(tmp_path)
    images = data.images.with_columns(
        source_file=make_object_column([f"{tmp_path}/set/data/labels/a.txt"]),
        picture=make_object_column([f"{tmp_path}/a.jpg"]),
    )
    data = replace(data, images=images, source=f"{tmp_path}/set/data")
    assert (
        get_error_code(write_output, tmp_path / output, {"a": "new"}, force=True, sources=[data])
        == "output-is-source"
    )
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("output", ["work", "work/here", "home"])
def test_force_never_replaces_the_working_or_home_directory(tmp_path, monkeypatch, output):
    write_tree(tmp_path, {"work/here/a": "1", "home/b": "2"})
    monkeypatch.chdir(tmp_path / "work/here")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert get_error_code(write_output, tmp_path / output, {"a": "new"}, force=True) == "bad-output"
