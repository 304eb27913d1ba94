"""Makes names distinct and safe on every file system, so that none leads outside an output."""

import ntpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from datasets_toolkit.io.source import SYSTEM_NAMES

_MAX_COMPONENT_BYTES = 200
"""Of the usual 255, this leaves enough for a number and an extension."""
_MAX_PATH_BYTES = 800

_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f\x85\u2028\u2029\ufeff<>:"|?*\ud800-\udfff]|^[.\s]|[.\s]\Z')
"""Includes U+FEFF, which a reader strips as a byte order mark from the start of a list file."""
_SIMPLE_COMPONENT = rf"[\w-][\w.-]{{0,{_MAX_COMPONENT_BYTES - 1}}}(?<!\.)"
_SIMPLE_PATH = re.compile(rf"{_SIMPLE_COMPONENT}(?:/{_SIMPLE_COMPONENT}){{0,3}}", re.ASCII)
_ABSOLUTE = re.compile(r"/|[A-Za-z]+:/")


def make_safe_path(name: str) -> str:
    """Return a relative path that keeps only the directories of `name` that lead downwards.

    Examples:
        >>> [make_safe_path(name) for name in ("a/b", "/etc/b", "../b", "con")]
        ['a/b', 'b', 'b', '_con']
    """
    if _SIMPLE_PATH.fullmatch(name) and not any(map(_is_reserved, name.split("/"))):
        return name
    path = normalise_separators(name)
    components = [component for component in path.split("/") if component not in ("", ".")]
    if _ABSOLUTE.match(path):
        components = components[-1:]
    elif ".." in components:
        components = [*components[: components.index("..")], components[-1]]
    safe_components = list(map(_make_safe_component, components))
    safe_path = "/".join(safe_components)
    return safe_path if len(safe_path.encode()) <= _MAX_PATH_BYTES else safe_components[-1]


def make_safe_names(names: Sequence[str], reserved_names: Collection[str] = ()) -> list[str]:
    """Return distinct, safe names for files or directories in one directory, such as splits."""
    components = [_make_safe_component(re.sub(r"[/\\]", "_", name)) or "_" for name in names]
    return make_distinct_paths(components, reserved_names)


def make_distinct_paths(paths: Sequence[str], reserved_names: Collection[str] = ()) -> list[str]:
    """Append a number to each path that repeats an earlier or reserved one, in any letter case.

    Examples:
        >>> make_distinct_paths(["a", "A", "b"], reserved_names=["b"])
        ['a', 'A_2', 'b_2']
    """
    distinct_paths, keys = list(paths), list(map(_fold, paths))
    directories = {key.rpartition("/")[0] for key in keys}
    taken_keys = set(map(_fold, reserved_names))
    taken_keys.update(stem for path in directories for stem in _list_colliding_stems(path))
    input_keys = set(keys)
    if len(input_keys) == len(keys) and input_keys.isdisjoint(taken_keys):
        return distinct_paths
    last_numbers: dict[str, int] = {}
    for row, key in enumerate(keys):
        if key in taken_keys:
            number = last_numbers.get(key, 1) + 1
            while f"{key}_{number}" in input_keys or f"{key}_{number}" in taken_keys:
                number += 1
            last_numbers[key] = number
            distinct_paths[row], key = f"{paths[row]}_{number}", f"{key}_{number}"
        taken_keys.add(key)
    return distinct_paths


def normalise_separators(name: str) -> str:
    """Return a path with forward slashes, and without a leading `./`."""
    return name.replace("\\", "/").removeprefix("./")


def _make_safe_component(component: str) -> str:
    component = component.encode(errors="replace")[:_MAX_COMPONENT_BYTES].decode(errors="ignore")
    component = _FORBIDDEN.sub("_", component)
    return f"_{component}" if _is_reserved(component) else component


def _is_reserved(component: str) -> bool:
    """Whether it is a Windows device name, or the name of a system file that readers skip."""
    is_short = len(component.partition(".")[0].rstrip()) <= len("CONOUT$")  # Avoids a slow call.
    return component.lower() in SYSTEM_NAMES or (is_short and ntpath.isreserved(component))


def _fold(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _list_colliding_stems(directory: str) -> Iterator[str]:
    """A directory named `a.txt` would collide with the label file of an image named `a`."""
    while directory:
        parent, _, name = directory.rpartition("/")
        if "." in name:
            yield directory.rpartition(".")[0]
        directory = parent
