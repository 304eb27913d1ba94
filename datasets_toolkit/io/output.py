"""The one gate for output: it appears whole or not at all, and never changes a source."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from datasets_toolkit.io import earlier_output
from datasets_toolkit.io.protection import Input, ProtectedPaths
from datasets_toolkit.io.signals import defer_signals, unwind_on_termination
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Location
lazy from datasets_toolkit.schema.catalogue import files as catalogue

committed_outputs: ContextVar[list[str] | None] = ContextVar("committed_outputs", default=None)
"""If set, receives the path of each output as it is committed."""


@contextmanager
def stage_output(
    path: PathLike, *, force: bool = False, sources: Iterable[Input] = ()
) -> Iterator[Path]:
    """Yield a path that does not exist yet; what the block creates there then becomes `path`.

    The staged path has the same name as `path`, inside a hidden directory on the same file
    system. That directory is removed after success, an exception, SIGINT, SIGTERM and SIGHUP.

    Args:
        path: The file or directory to create. One that is replaced passes on its mode and group.
        force: Whether to replace an earlier output.
        sources: Everything that the operation reads.

    Raises:
        UsageError: As `check_output`, or if the staged content would change how a source reads.
        DataError: With the code `file-error`, if writing fails.
    """
    protected_paths = ProtectedPaths(sources)
    target = _check_target(path, force, protected_paths)
    may_replace = force and not _is_vacant(target)
    with unwind_on_termination(), ExitStack() as cleanup:
        with defer_signals(), _translate_write_errors(path):
            staging_directory = _make_staging_directory(target)
            cleanup.callback(_remove_staging_directory, staging_directory)
        staged_path = staging_directory / Path(os.path.abspath(path)).name
        with _translate_write_errors(path, staging_directory):
            _inherit_group(staging_directory, target)
            yield staged_path
            _check_content(path, target, staged_path, protected_paths)
            if may_replace:
                _check_replacement(path, target, staged_path)
            if staged_path.is_dir():
                earlier_output.mark_output_directory(staged_path)
            with defer_signals():
                _commit(path, staged_path, target, may_replace)
                if (outputs := committed_outputs.get()) is not None:
                    outputs.append(os.fspath(path))


def check_output(path: PathLike, *, force: bool = False, sources: Iterable[Input] = ()) -> None:
    """Raise the error that `stage_output` would raise on entry, before any long work.

    Only `stage_output` lists the sources' directories, to follow their links.

    Raises:
        UsageError: If `path` is, contains or lies inside a source; if it exists and `force` is
            False; or if it is a directory that is not an earlier output.
    """
    _check_target(path, force, ProtectedPaths(sources, follows_links=False))


def make_parent_directories(root: Path, relative_paths: Iterable[str]) -> None:
    """Create the directories below `root` that these forward-slash paths need."""
    for directory in {path.rpartition("/")[0] for path in relative_paths}:
        (root / directory).mkdir(parents=True, exist_ok=True)


def _check_target(path: PathLike, force: bool, protected_paths: ProtectedPaths) -> Path:
    """Return the resolved `path`, if an output may be written there."""
    target, location = Path(os.path.realpath(path)), Location(os.fspath(path))
    if target.exists() and not target.is_dir() and not target.is_file():
        raise catalogue.OUTPUT_IS_SPECIAL_FILE.make_error(location)
    for role, directory in (("working", os.getcwd()), ("home", os.path.expanduser("~"))):
        if Path(os.path.realpath(directory)).is_relative_to(target):
            raise catalogue.OUTPUT_REPLACES_ESSENTIAL_DIRECTORY.make_error(location, role=role)
    if source_path := protected_paths.find_part_within(target):
        raise catalogue.OUTPUT_REPLACES_SOURCE.make_error(_locate_conflict(path, source_path))
    source_path = protected_paths.find_enclosing_directory(target)
    if source_path and not _is_report_path(target):
        raise catalogue.OUTPUT_INSIDE_SOURCE.make_error(_locate_conflict(path, source_path))
    if _is_vacant(target):
        return target
    if source_path := protected_paths.find_searched_directory(target, target):
        raise catalogue.OUTPUT_REPLACES_SOURCE.make_error(_locate_conflict(path, source_path))
    if target.is_dir() and not earlier_output.is_output_directory(target):
        raise catalogue.OUTPUT_NOT_RECOGNISED.make_error(location)
    if not force:
        raise catalogue.OUTPUT_EXISTS.make_error(location)
    return target


def _is_report_path(target: Path) -> bool:
    """No reader looks at reports, so they may lie inside a source."""
    if target.suffix.lower() not in (".html", ".md") or not target.parent.is_dir():
        return False
    return not target.exists() or (target.is_file() and earlier_output.is_report_file(target))


def _check_content(
    path: PathLike, target: Path, staged_path: Path, protected_paths: ProtectedPaths
) -> None:
    """The checks that need the staged output."""
    location = Location(os.fspath(path))
    if staged_path.is_file() and target.is_dir():
        raise catalogue.OUTPUT_FILE_IS_DIRECTORY.make_error(location)
    source_path = protected_paths.find_enclosing_directory(target)
    if source_path and not staged_path.is_file():
        raise catalogue.OUTPUT_INSIDE_SOURCE.make_error(_locate_conflict(path, source_path))
    if source_path := protected_paths.find_searched_directory(target, staged_path):
        raise catalogue.OUTPUT_ADDS_TO_SOURCE.make_error(_locate_conflict(path, source_path))


def _check_replacement(path: PathLike, target: Path, staged_path: Path) -> None:
    if target.is_dir():
        is_recognised = earlier_output.is_output_directory(target, staged_path)
    else:
        is_recognised = not target.exists() or earlier_output.can_replace_file(target, staged_path)
    if not is_recognised:
        raise catalogue.OUTPUT_NOT_RECOGNISED.make_error(Location(os.fspath(path)))


def _is_vacant(target: Path) -> bool:
    return not target.exists() or (target.is_dir() and not os.listdir(target))


def _make_staging_directory(target: Path) -> Path:
    parent = next(directory for directory in target.parents if directory.exists())
    return Path(tempfile.mkdtemp(prefix=".dtk-partial-", dir=parent))


def _remove_staging_directory(staging_directory: Path) -> None:
    with defer_signals():
        shutil.rmtree(staging_directory, ignore_errors=True)


def _inherit_group(staging_directory: Path, target: Path) -> None:
    """Give staged files the group that they would get inside a set-group-ID `target`."""
    if target.is_dir() and target.stat().st_mode & stat.S_ISGID:
        _copy_group(target, staging_directory)
        staging_directory.chmod(stat.S_IRWXU | stat.S_ISGID)


def _copy_group(original: Path, path: Path) -> None:
    if (group := original.stat().st_gid) != path.stat().st_gid:
        with suppress(PermissionError):  # Only a member may assign a group.
            shutil.chown(path, group=group)


def _commit(path: PathLike, staged_path: Path, target: Path, may_replace: bool) -> None:
    """Move `staged_path` to `target`. Of several writers to one new path, exactly one succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        _copy_group(target, staged_path)
        shutil.copymode(target, staged_path)
    if may_replace and staged_path.is_dir() and target.exists():
        # A rename cannot replace a non-empty directory. Cleanup removes the earlier output.
        backup_path = target.rename(staged_path.with_name(f"{staged_path.name[:100]}-earlier"))
        try:
            staged_path.rename(target)
        except OSError:
            backup_path.rename(target)
            raise
    elif may_replace:
        staged_path.replace(target)
    else:
        try:
            if staged_path.is_dir():
                with suppress(FileNotFoundError):
                    target.rmdir()
            else:
                target.touch(exist_ok=False)
            staged_path.replace(target)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise
            raise catalogue.OUTPUT_EXISTS.make_error(Location(os.fspath(path))) from None


@contextmanager
def _translate_write_errors(
    path: PathLike, staging_directory: Path | None = None
) -> Iterator[None]:
    """Name the output in place of a staged file. An error about an input file passes through."""
    try:
        yield
    except OSError as error:
        file_names = [os.fsdecode(name) for name in (error.filename, error.filename2) if name]
        is_staged = any(name.startswith(str(staging_directory)) for name in file_names)
        if staging_directory and file_names and not is_staged:
            raise
        location = Location(os.fspath(path), detail=error.strerror or str(error))
        raise catalogue.WRITE_FAILED.make_error(location) from error


def _locate_conflict(path: PathLike, source_path: str) -> Location:
    return Location(os.fspath(path), detail=f"the source has {source_path}")
