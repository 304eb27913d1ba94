"""Derives a split's role (train, val, test or none) from its name, and resolves split requests."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from datasets_toolkit.schema.problems import Location
lazy from datasets_toolkit.schema.catalogue import tables as catalogue

type SplitRole = Literal["train", "val", "test"]

SPLIT_ROLES: tuple[SplitRole, ...] = ("train", "val", "test")

_KEYWORD = re.compile(
    r"(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|dev)|(?P<test>test(?:ing|s(?!et|td))?)"
)
_PREFIXES = "voc|coco|mini|sub"
_SUFFIXES = "sets?|data(?:set)?|split|lists?|files|images|imgs|aug|std|challenge|no"
_SPLIT_WORD = re.compile(rf"(?:{_PREFIXES})*(?:{_KEYWORD.pattern})+(?:{_SUFFIXES})?")
_QUALIFIER = re.compile(rf"{_PREFIXES}|{_SUFFIXES}|[a-z]")
_LETTERS = re.compile(r"[^\W\d_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SAFE_DIRECTORY_NAME = re.compile(r"\w(?:[\w -]{0,58}\w)?", re.ASCII)
_GENERIC_NAME = re.compile(r"_?(?:annotations|labels|images)(?:\..*)?", re.IGNORECASE)
_SPLIT_PREFIX = re.compile(rf"(?:mini)?(?:{_KEYWORD.pattern})", re.IGNORECASE)


def get_split_role(name: str) -> SplitRole | None:
    """Return the role of the split called `name`.

    Only whole words count, in any letter case. Where they conflict, test takes precedence over
    train, and train over val. In a name with `/`, the last component that has a role decides;
    if only an earlier component has a test word, the name has no role.

    Args:
        name: A split name.

    Returns:
        "train", "val" or "test", or None if the name does not determine a role.

    Examples:
        >>> [get_split_role(name) for name in ("VOC2007/trainval", "minival", "test-dev2017")]
        ['train', 'val', 'test']
        >>> get_split_role("contest") is None
        True
    """
    roles = get_named_roles(name)
    if "test" in roles:
        return "test"
    if not roles or "test" in _find_roles(name):
        return None
    return "train" if "train" in roles else "val"


def get_named_roles(name: str) -> frozenset[SplitRole]:
    """Return every role whose images a split may contain: train and val for `trainval`.

    Args:
        name: A split name.

    Returns:
        The roles in the last `/`-separated component that has any. `test-dev` is only test.
    """
    return next(filter(None, map(_find_roles, reversed(name.split("/")))), frozenset())


def get_path_role(source: str | None) -> SplitRole | None:
    """Return the role that a source's path implies, for a dataset without splits.

    Args:
        source: A path such as `instances_test.json` or `test/labels`.

    Returns:
        The role in the name of the file or directory, or in its parent's if that name is generic.

    Examples:
        >>> get_path_role("export/test/_annotations.coco.json")
        'test'
    """
    if source is None:
        return None
    path = Path(os.path.abspath(source))
    if _GENERIC_NAME.fullmatch(path.name):
        path = path.parent
    if path.suffix.lower() in (".json", ".csv", ".parquet"):
        return get_split_role(path.stem)
    return get_split_role(path.stem) if is_split_directory(path.stem) else None


def find_split_words(text: str) -> list[str]:
    """Return the words of `text` that have a role.

    Args:
        text: A name or a path.

    Returns:
        The words in lower case, in order of occurrence.
    """
    return [word for word in _split_into_words(text) if _SPLIT_WORD.fullmatch(word)]


def is_split_directory(name: str) -> bool:
    """Return whether a directory's name alone marks it as a split.

    This is stricter than `get_split_role`, because directories are also named after classes.

    Args:
        name: One path component.

    Returns:
        True for `valid`, `train2017` and `test_set`; False for `train_station` and `test_tube`.
    """
    if not (_SAFE_DIRECTORY_NAME.fullmatch(name) and get_split_role(name)):
        return False
    words = _split_into_words(name)
    return all(_SPLIT_WORD.fullmatch(word) or _QUALIFIER.fullmatch(word) for word in words)


def has_split_prefix(text: str, start: int = 0) -> bool:
    """Return whether `text[start:]` starts like a split name. It is cheap enough for every file.

    Args:
        text: A file name or a path.
        start: The offset of the name in `text`.

    Returns:
        True for `train.txt` and `testlist01.txt`, but also for `valley.txt`: confirm by content.
    """
    return _SPLIT_PREFIX.match(text, start) is not None


def match_splits(requested_split: str, split_names: Collection[str]) -> list[str]:
    """Return the names in `split_names` that `requested_split` may refer to.

    Args:
        requested_split: A split's name, or a role keyword such as `val` or `validation`.
        split_names: The dataset's split names.

    Returns:
        The exact name if there is one. Otherwise, for a role keyword, every split with that role;
        for any other name, the splits that differ by letter case, a `directory/` prefix or a year.
    """
    if requested_split in split_names:
        return [requested_split]
    prefix, separator, keyword = requested_split.rpartition("/")
    if not _KEYWORD.fullmatch(keyword.lower()):
        pattern = re.compile(rf"(?:.*/)?{re.escape(requested_split)}(?:\d{{4}})?", re.IGNORECASE)
        return [name for name in split_names if pattern.fullmatch(name)]
    role = get_split_role(keyword)
    roles = {
        name: get_split_role(name) for name in split_names if name.startswith(prefix + separator)
    }
    matches = [name for name in roles if roles[name] == role]
    # If a val split exists, trainval would leak its images into the requested train split.
    is_superset = len(matches) == 1 and role == "train" and "val" in get_named_roles(matches[0])
    return [] if is_superset and "val" in roles.values() else matches


def resolve_split(requested_split: str, split_names: Collection[str], source: str | None) -> str:
    """Return the one split that `requested_split` refers to, by the rules of `match_splits`.

    Args:
        requested_split: A split's name, or a role keyword such as `val`.
        split_names: The dataset's split names.
        source: The dataset's path, for error messages.

    Returns:
        An element of `split_names`.

    Raises:
        UsageError: No split matches (`unknown-split`), or several do (`ambiguous-split`).
    """
    matches = match_splits(requested_split, split_names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        template = catalogue.AMBIGUOUS_SPLIT
    else:
        template = catalogue.UNKNOWN_SPLIT if split_names else catalogue.NO_SPLITS
    raise template.make_error(
        Location(source), split=requested_split, split_names=", ".join(matches or split_names)
    )


def _split_into_words(text: str) -> list[str]:
    """Split at non-letters, and at camel-case boundaries unless the letters form a split word."""
    return [
        word.lower()
        for letters in _LETTERS.findall(text)
        for word in (
            [letters]
            if _SPLIT_WORD.fullmatch(letters.lower())
            else _CAMEL_CASE_BOUNDARY.split(letters)
        )
    ]


def _find_roles(text: str) -> frozenset[SplitRole]:
    keywords = " ".join(find_split_words(text))
    keywords = re.sub(r"test ?dev", "test", keywords)
    groups = {keyword.lastgroup for keyword in _KEYWORD.finditer(keywords)}
    return frozenset(role for role in SPLIT_ROLES if role in groups)
