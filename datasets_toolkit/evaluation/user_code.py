"""Imports a function that the user names, and locates the exceptions that it raises."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datasets_toolkit.schema import Location
lazy from datasets_toolkit.schema.catalogue import running as catalogue

type Function = Callable[..., Any]

_IMPORT_MACHINERY_FILES = (pkgutil.__file__, importlib.__file__)


def import_function(function: Function | str) -> Function:
    """Return `function` itself, or the function that it names.

    Args:
        function: A callable; `module:name`, looked up in the working directory first; or
            `path/to/file.py:name`.

    Raises:
        UsageError: If the name is malformed, cannot be imported, or is not callable.
    """
    if callable(function):
        return function
    module_name, _, attribute = function.rpartition(":")
    if not module_name or not attribute:
        raise catalogue.INVALID_FUNCTION_NAME.make_error(name=function)
    directory = Path()
    if module_name.endswith(".py"):
        if not (path := Path(module_name)).is_file():
            raise catalogue.MODULE_FILE_NOT_FOUND.make_error(Location(module_name))
        directory, module_name = path.parent, path.stem
    # The entry stays in `sys.path`, because the function may import sibling modules when called.
    if str(directory.absolute()) not in sys.path:
        sys.path.insert(0, str(directory.absolute()))
    try:
        result: Function = pkgutil.resolve_name(f"{module_name}:{attribute}")
    except Exception as error:
        raise catalogue.IMPORT_FAILED.make_error(locate_exception(error), name=function) from error
    if not callable(result):
        raise catalogue.NOT_CALLABLE.make_error(name=function)
    return result


def locate_exception(error: Exception) -> Location:
    """Return the outermost line of user code below the frame that caught `error`."""
    positions = (
        (frame.filename, frame.lineno)
        for frame in traceback.extract_tb(error.__traceback__)[1:]
        if not frame.filename.startswith("<") and frame.filename not in _IMPORT_MACHINERY_FILES
    )
    file, line = next(positions, (None, None))
    return Location(file, line, detail=f"{type(error).__name__}: {error}")
