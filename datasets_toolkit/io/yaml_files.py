"""Reads YAML within limits, and the class names that a dataset's YAML file declares."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml
from yaml.constructor import SafeConstructor

from datasets_toolkit.io.text_files import read_text
from datasets_toolkit.schema import DataError, DtkError, Location
lazy from datasets_toolkit.schema.catalogue import text as catalogue

MAX_YAML_BYTES = 4 << 20
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 500_000
_MAX_CLASS_COUNT = 100_000
_STRING_TAG, _MERGE_TAG = "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge"


class YamlDocument(NamedTuple):
    """A YAML mapping.

    Attributes:
        path: The file.
        values: The mapping, as JSON values.
        texts: The same with every scalar as it is written, so that `no` and `007` stay text.
    """

    path: Path
    values: dict[str, Any]
    texts: dict[str, Any]

    def make_error(self, detail: str) -> DtkError:
        """Return the exception for an invalid value, which `detail` describes."""
        return _make_error(self.path, detail)


def read_yaml(path: Path, encoding: str) -> YamlDocument:
    """Read a file. Raise `DataError` unless it is a mapping of distinct keys within the limits."""
    text = read_text(path, encoding, MAX_YAML_BYTES, "dataset configuration file")
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        _require_within_limits(path, yaml.parse(text, loader))
        root = yaml.compose(text, loader)
        if not isinstance(root, yaml.MappingNode):
            raise _make_error(path, "the top level must be a mapping of keys to values")
        scalars = list(_prepare_nodes(path, root))
        values = SafeConstructor().construct_document(root)
        values = msgspec.json.decode(msgspec.json.encode(values))
        for scalar in scalars:
            scalar.tag = _STRING_TAG
        return YamlDocument(path, values, SafeConstructor().construct_document(root))
    except DataError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise _make_error(path, str(error.problem), line) from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise _make_error(path, str(error).partition("\n")[0]) from None


def parse_class_names(document: YamlDocument) -> list[str] | None:
    """Return the names that the keys `names` and `nc` declare, or None if it has neither."""
    names = document.texts.get("names") if document.values.get("names") else None
    count = document.values.get("nc")
    if count is not None and not re.fullmatch(r"\d{1,6}(\.0)?", str(count)):
        raise document.make_error("nc must be a non-negative integer")
    count = None if count is None else int(float(count))
    if names is None:
        if count is not None and count > _MAX_CLASS_COUNT:
            raise document.make_error(f"nc is above {_MAX_CLASS_COUNT:,}")
        return None if count is None else [f"class_{index}" for index in range(count)]
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise document.make_error(f"the keys of names must be 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if not is_string_list(names):
        raise document.make_error("names must be a list of class names")
    if count not in (None, len(names)):
        raise document.make_error(f"nc is {count}, but there are {len(names)} names")
    return list(names)


def is_string_list(value: object) -> bool:
    """Return whether `value` is a list of only strings."""
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _prepare_nodes(path: Path, node: yaml.Node) -> Iterator[yaml.ScalarNode]:
    """Make each key below `node` a string, reject repeated keys, and yield the other scalars."""
    if isinstance(node, yaml.ScalarNode):
        if node.value in ("=", "<<"):  # YAML 1.1 gives them tags that have no constructor.
            node.tag = _STRING_TAG
        yield node
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            yield from _prepare_nodes(path, child)
    else:
        value_by_key: dict[str, object] = {}
        for key, child in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE_TAG:
                key.tag = _STRING_TAG  # Otherwise `on` and `no` would be booleans.
                if value_by_key.setdefault(key.value, child.value) != child.value:
                    detail = f"the key {key.value!r} is repeated, with another value"
                    raise _make_error(path, detail, key.start_mark.line + 1)
            yield from _prepare_nodes(path, child)


def _require_within_limits(path: Path, events: Iterable[Any]) -> None:
    """Count the values that the document has once its aliases are expanded."""
    value_count = 0
    size_by_anchor: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            value_count += size_by_anchor.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            size_by_anchor[event.anchor] = 1 + len(event.value) // 64
            value_count += size_by_anchor[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            size_by_anchor[event.anchor] = MAX_YAML_VALUES  # A self-reference is unbounded.
            value_count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            size_by_anchor[anchor] = value_count - start_count
        if value_count > MAX_YAML_VALUES or len(open_collections) > MAX_YAML_DEPTH:
            raise catalogue.YAML_TOO_LARGE.make_error(
                Location(str(path), event.start_mark.line + 1),
                max_values=MAX_YAML_VALUES,
                max_depth=MAX_YAML_DEPTH,
            )


def _make_error(path: Path, detail: str, line: int | None = None) -> DtkError:
    return catalogue.INVALID_YAML.make_error(Location(str(path), line, None, detail))
