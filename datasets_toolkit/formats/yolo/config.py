"""Finds and reads a dataset's configuration: `data.yaml`, Darknet's `.data`, or a class list."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datasets_toolkit.io.inputs import record_input
from datasets_toolkit.io.row_files import remove_auxiliary_files
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Categories, Location, make_object_column, make_optional_column
from datasets_toolkit.schema.names import get_base_name
from datasets_toolkit.schema.splits import is_split_directory
lazy from datasets_toolkit.io import yaml_files
lazy from datasets_toolkit.io.class_lists import read_class_names
lazy from datasets_toolkit.io.text_files import read_text
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue

type KeypointShape = tuple[int, int]
"""The number of keypoints, and the number of values of each: 2, or 3 with its visibility."""

STANDARD_SPLITS = ("train", "val", "valid", "validation", "test", "minival")
KEY_LIST_SUFFIX = ".selection.txt"
"""Of a list file that is written for a key that is not a union of the splits' own paths."""
LAYOUT_KEYS = frozenset(
    (*STANDARD_SPLITS, "path", "splits", "unsplit", "names", "nc", "kpt_shape", "kpt_names")
)
MAX_PATH_DEPTH = 32

_YAML_SUFFIXES = (".yaml", ".yml")
_CONFIG_SUFFIXES = (*_YAML_SUFFIXES, ".data")
_USUAL_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "obj.data")
_CLASS_LIST_NAMES = ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")
_MAX_CLASS_LIST_BYTES = 4 << 20
_CLASSES_KEY = re.compile(r"""(?:^|[\r\n{,])[ \t]*["']?(?:names|kpt_shape)["']?[ \t]*:""")
_COUNT_KEY = re.compile(r"(?:^|[\r\n])nc[ \t]*:")
_SPLIT_KEY = re.compile(r"(?:^|[\r\n])(?:train|val|test)[ \t]*:")
_DARKNET_KEY = re.compile(r"(?:^|[\r\n])[ \t]*(?:train|valid|names)[ \t]*=")
_DARKNET_PAIR = re.compile(r"^[ \t]*(\w[\w .-]{0,99}+)\t*=(.*)", re.MULTILINE)
_NDJSON_HEADER = re.compile(r'"type"\s*:\s*"dataset"')


@dataclass(frozen=True, kw_only=True)
class YoloConfig:
    """What a configuration file or a class list declares.

    Attributes:
        path: The file.
        names: The class names in index order, if it has any.
        root: The dataset's root directory, as written.
        splits: Each split's directories and list files, as written. None is for images in no split.
        derived_paths: The paths under keys that only regroup the images of `splits`.
        declares_task: Whether the absence of `keypoint_shape` means that rows are not poses.
        keypoint_shape: The value of `kpt_shape`.
        keypoint_names: The value of `kpt_names`, by class index or name.
        other_values: The remaining keys.
    """

    path: Path
    names: list[str] | None = None
    root: str = ""
    splits: dict[str | None, list[str]] = field(default_factory=dict)
    derived_paths: list[str] = field(default_factory=list)
    declares_task: bool = False
    keypoint_shape: KeypointShape | None = None
    keypoint_names: dict[str, list[str]] = field(default_factory=dict)
    other_values: dict[str, Any] = field(default_factory=dict)

    def make_categories(self) -> Categories:
        """Return the classes of `names`, with their keypoint names."""
        names, keypoint_names = self.names or [], self.keypoint_names
        keypoints = [
            keypoint_names.get(str(index), keypoint_names.get(name))
            for index, name in enumerate(names)
        ]
        return Categories(name=make_object_column(names), keypoints=make_optional_column(keypoints))


def list_config_files(path: Path) -> list[Path]:
    """Return the configuration files that `path` is, or has at its top level."""
    return list(filter(_is_config_file, _list_candidates(path) if path.is_dir() else [path]))


def list_nested_config_files(source: Source) -> list[Path]:
    """Return the configuration files at any depth."""
    paths = (source.root / path for path in source.list_files(*_CONFIG_SUFFIXES))
    return list(filter(_is_config_file, paths))


def list_ndjson_files(source: Source) -> list[str]:
    """Return the relative paths of the files in Ultralytics' NDJSON format."""
    return [
        path
        for path in source.list_files(".ndjson")
        if os.path.isfile(source.get_path(path))
        and _NDJSON_HEADER.search(source.read_head_text(path).partition("\n")[0])
    ]


def find_config_file(source: Source) -> Path | None:
    """Return the source's own configuration file, or raise `UsageError` if it has several."""
    paths = list_config_files(source.path) or list_nested_config_files(source)
    paths = [path for path in paths if path.name.lower() in _USUAL_NAMES] or paths
    paths = list(filter(_is_yaml, paths)) or paths
    if len(paths) > 1:
        location = Location(str(source), detail=", ".join(map(str, paths[:5])))
        raise catalogue.MULTIPLE_CONFIGS.make_error(location)
    return paths[0] if paths else None


def list_class_lists(source: Source) -> list[str]:
    """Return the relative paths of the files that are named as class lists, and have no rows."""
    paths = [
        path
        for path in source.list_suffixes_unsorted((".names", ".labels", ".txt"))
        if path.lower().endswith((".names", *_CLASS_LIST_NAMES))
    ]
    return sorted(path for path in paths if _is_class_list(source, path))


def find_nearby_class_list(source: Source) -> Path | None:
    """Return the class list or YAML file of labels that have no configuration file with names.

    Raises:
        UsageError: If the source has class lists that differ.
    """
    if paths := list_class_lists(source):
        texts = {
            source.read_head_text(path, _MAX_CLASS_LIST_BYTES).rstrip() for path in paths[:100]
        }
        if len(texts) > 1:
            location = Location(str(source), detail=", ".join(paths[:5]))
            raise catalogue.CONFLICTING_CLASS_LISTS.make_error(location)
        return source.root / paths[0]
    # A list in a parent directory belongs to the labels only if the directories are YOLO's.
    directory = Path(os.path.abspath(source.root))
    if "labels" in (part.lower() for part in directory.parts[-2:]):
        parent_count = 2
    else:
        parent_count = int((directory / "labels").is_dir() or directory.name.startswith("obj"))
    for parent in [directory, *directory.parents][: parent_count + 1]:
        candidates = list(filter(_is_yaml, list_config_files(parent))) or [
            path for path in _list_candidates(parent) if _is_class_list(Source(parent), path.name)
        ]
        if len(candidates) == 1:
            return candidates[0]
    return None


def read_config(path: Path, encoding: str) -> YoloConfig:
    """Read a YAML file, a `.data` file or a class list."""
    if _is_yaml(path):
        return parse_yaml_config(yaml_files.read_yaml(path, encoding))
    if path.suffix.lower() == ".data":
        return _read_darknet_config(path, encoding)
    return YoloConfig(path=path, names=read_class_names(path, encoding))


def parse_yaml_config(document: yaml_files.YamlDocument) -> YoloConfig:
    """Interpret the keys of `data.yaml`, and raise `DataError` for an invalid value."""
    values = document.values
    named_splits = values["splits"] if isinstance(values.get("splits"), dict) else {}
    splits: dict[str | None, list[str]] = {
        name: _parse_paths(document, name, value) for name, value in named_splits.items()
    }
    splits[None] = _parse_paths(document, "unsplit", values.get("unsplit"))
    # In this package's output, train, val and test regroup the paths of `splits` and `unsplit`.
    split_paths = {path for paths in splits.values() for path in paths}
    other_keys = [key for key in values if key not in LAYOUT_KEYS]
    split_keys = [*STANDARD_SPLITS, *(key for key in other_keys if _is_split(key, values[key]))]
    derived_paths = []
    for key in split_keys:
        paths = _parse_paths(document, key, values.get(key))
        if split_paths.issuperset(paths) or (named_splits and paths == [key + KEY_LIST_SUFFIX]):
            derived_paths += paths
        else:
            splits[key] = paths
    keypoint_names = document.texts.get("kpt_names")
    return YoloConfig(
        path=document.path,
        names=yaml_files.parse_class_names(document),
        root=document.texts["path"] if isinstance(values.get("path"), str | int) else "",
        splits={name: paths for name, paths in splits.items() if paths},
        derived_paths=derived_paths,
        declares_task=True,
        keypoint_shape=_parse_keypoint_shape(document),
        keypoint_names={
            key: names
            for key, names in (keypoint_names.items() if isinstance(keypoint_names, dict) else ())
            if yaml_files.is_string_list(names)
        },
        other_values={key: values[key] for key in other_keys if key not in splits},
    )


def _read_darknet_config(path: Path, encoding: str) -> YoloConfig:
    """CVAT writes a key for each subset, with any name."""
    text = read_text(path, encoding, _MAX_CLASS_LIST_BYTES, "dataset configuration file")
    names = None
    splits: dict[str | None, list[str]] = {}
    for key, value in _DARKNET_PAIR.findall(text):
        key, value = key.strip(), value.strip().replace("\\", "/")
        if key.lower() == "names":
            parts = value.split("/")[-MAX_PATH_DEPTH:]
            tails = (path.parent.joinpath(*parts[start:]) for start in range(len(parts)))
            if list_path := next(filter(os.path.isfile, [path.parent / value, *tails]), None):
                names = read_class_names(list_path, encoding)
        elif value and key.lower() in STANDARD_SPLITS:
            splits[key.lower()] = [value]
        elif _is_split(key, value):
            splits[key] = [value]
    return YoloConfig(path=path, names=names, splits=splits)


def _is_split(key: str, value: object) -> bool:
    """Whether a non-standard key has a split, as `Validation` or `night: night.txt` does."""
    first_value = value[0] if isinstance(value, list) and value else value
    if not isinstance(first_value, str) or not first_value:
        return False
    return is_split_directory(key) or get_base_name(first_value) == f"{key}.txt"


def _parse_paths(document: yaml_files.YamlDocument, key: str, value: Any) -> list[str]:
    paths = value if isinstance(value, list) else [] if value in (None, "") else [value]
    if not yaml_files.is_string_list(paths) or any("\0" in path for path in paths):
        raise document.make_error(f"{key} must be a path or a list of paths")
    return paths


def _parse_keypoint_shape(document: yaml_files.YamlDocument) -> KeypointShape | None:
    match document.values.get("kpt_shape"):
        case None:
            return None
        case [int(keypoint_count), 2 | 3 as value_count] if 0 < keypoint_count < 1_000_000:
            return keypoint_count, int(value_count)
    raise document.make_error("kpt_shape must be [keypoint count, 2] or [keypoint count, 3]")


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in _YAML_SUFFIXES


def _is_class_list(source: Source, path: str) -> bool:
    name = get_base_name(path).lower()
    if name.endswith(".txt"):
        return name in _CLASS_LIST_NAMES and not remove_auxiliary_files(source, [path])
    return name in _CLASS_LIST_NAMES or name.endswith(".names")


def _list_candidates(directory: Path) -> list[Path]:
    """Return the top-level files whose names fit a configuration file or a class list."""
    for name in _CLASS_LIST_NAMES:
        record_input(directory / name)
    endings = (*_CONFIG_SUFFIXES, ".names", *_CLASS_LIST_NAMES)
    try:
        names = [name for name in os.listdir(directory) if name.lower().endswith(endings)]
    except PermissionError:
        return []
    paths = (directory / name for name in sorted(names) if not name.startswith("."))
    return list(filter(os.path.isfile, paths))


def _is_config_file(path: Path) -> bool:
    if path.suffix.lower() not in _CONFIG_SUFFIXES or not path.is_file():
        return False
    head = Source(path).read_head_text()
    if not _is_yaml(path):
        return bool(_DARKNET_KEY.search(head))
    return bool(_CLASSES_KEY.search(head) or (_COUNT_KEY.search(head) and _SPLIT_KEY.search(head)))
