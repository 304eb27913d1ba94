"""Names each file of a source that could hold labels, splits or classes, and was not read."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import filterfalse, groupby

from datasets_toolkit.io.file_index import FileIndex
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Location, Problem
from datasets_toolkit.schema.names import get_base_name, strip_image_extension
from datasets_toolkit.schema.splits import is_split_directory
lazy from datasets_toolkit.schema.catalogue import reading as catalogue

_HEAD_BYTES = 16384
_MAX_FILES_TO_SAMPLE = 50
"""Of one directory and suffix. If there are more, they are all judged by a sample."""

_XML_LABELS = re.compile(r"<(?:annotations?|bndbox|xmin|box|polygon)[\s>]", re.IGNORECASE)
_JSON_LABELS = re.compile(
    r'"(?:annotations?|images|licenses|shapes|bbox|boxes|box2d|regions|objects|labels'
    r'|result|coordinates)"\s*:\s*[\[{]|"(?:imagePath|imageData|file_name|source-ref)"\s*:'
    r'|"categories"\s*:\s*\['
)
_JSON_DETECTIONS = re.compile(r'\[\s*\{(?=.*"image_id")(?=.*"score")', re.DOTALL)
_CSV_LABELS = re.compile(r"x_?min|bbox|label|class|predictionstring", re.IGNORECASE)
_CSV_DETECTIONS = re.compile(r"\bscore\b", re.IGNORECASE)
_YAML_LISTS = re.compile(r"^(?:names|nc|train|val|valid)[ \t]*[:=]", re.MULTILINE)
_CLASS_LIST_NAME = re.compile(r"classes|labels?|label_?(?:map|list)|names", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(?:\d{1,20}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d{1,3})?")


def report_unread_files(source: Source, index: FileIndex, options: ReadOptions) -> list[Problem]:
    """Return the warnings for the files below a directory that `index` does not account for.

    Detections are not reported, since they are often stored beside their ground truth.
    """
    auxiliary_files = [*index.auxiliary_files, *filter(None, [options.names])]
    known_paths = {*index.files.path.tolist(), *map(str, auxiliary_files)}
    prefix = source.get_path("")
    listed_paths = map(prefix.__add__, source.list_suffixes_unsorted(_SUFFIXES))
    relative_paths = [
        path[len(prefix) :] for path in filterfalse(known_paths.__contains__, listed_paths)
    ]
    base_names = set(map(get_base_name, relative_paths))
    absolute_paths = {
        os.path.abspath(path)
        for path in (known_paths if base_names else ())
        if path and path[path.rfind("/") + 1 :] in base_names
    }
    relative_paths = sorted(
        (
            path
            for path in relative_paths
            if os.path.abspath(source.get_path(path)) not in absolute_paths
        ),
        key=lambda path: (_get_group_key(path), path),
    )
    problems = []
    for template, predicate in (
        (catalogue.LABEL_FILE_NOT_READ, _has_labels),
        (catalogue.LIST_NOT_READ, partial(_has_list, index)),
    ):
        unread_paths = list(_filter_files(source, relative_paths, predicate))
        problems += template.report_locations(
            [Location(source.get_path(path)) for path in unread_paths]
        )
        relative_paths = list(filterfalse(frozenset(unread_paths).__contains__, relative_paths))
    return problems


def find_label_files(source: Source) -> list[str]:
    """Return the paths of the files that could hold labels, in any format."""
    relative_paths = sorted(source.list_files(*_LABEL_PREDICATES), key=_get_group_key)
    return list(map(source.get_path, _filter_files(source, relative_paths, _has_labels)))


def has_unread_labels(problems: tuple[Problem, ...]) -> bool:
    """Return whether `problems` include the warning about unread label files."""
    return any(problem.code == catalogue.LABEL_FILE_NOT_READ.code for problem in problems)


def _get_group_key(path: str) -> tuple[str, str]:
    return path[: path.rfind("/") + 1], path[path.rfind(".") :].lower()


def _filter_files(
    source: Source, paths: list[str], predicate: Callable[[str, str], bool]
) -> Iterator[str]:
    def is_match(path: str) -> bool:
        if not os.path.isfile(source.get_path(path)):
            return False
        try:
            return predicate(path, source.read_head_text(path, _HEAD_BYTES))
        except OSError:
            return True

    for _, group in groupby(paths, _get_group_key):
        group_paths = list(group)
        if len(group_paths) <= _MAX_FILES_TO_SAMPLE:
            yield from filter(is_match, group_paths)
        elif any(map(is_match, group_paths[:: len(group_paths) // _MAX_FILES_TO_SAMPLE])):
            yield from group_paths


def _has_labels(path: str, head: str) -> bool:
    has_labels = _LABEL_PREDICATES.get(_get_group_key(path)[1])
    return has_labels is not None and bool(has_labels(head))


def _has_list(index: FileIndex, path: str, head: str) -> bool:
    stem, suffix = os.path.splitext(get_base_name(path))
    if suffix.lower() in (".yaml", ".yml", ".data"):
        return bool(_YAML_LISTS.search(head))
    is_list_name = bool(_CLASS_LIST_NAME.fullmatch(stem)) or is_split_directory(stem)
    if suffix.lower() in _CLASS_LIST_SUFFIXES or is_list_name:
        return bool(head)
    if suffix.lower() != ".txt" or not (lines := head.splitlines()[:3]):
        return False
    label_names = () if index.files.name is None else index.files.name
    return all(strip_image_extension(line) != line or line in label_names for line in lines)


def _has_json_labels(head: str) -> bool:
    return bool(_JSON_LABELS.search(head)) and not _JSON_DETECTIONS.match(head)


def _has_csv_labels(head: str) -> bool:
    header = head.partition("\n")[0]
    has_labels = bool(_CSV_LABELS.search(header)) or _has_label_rows(head)
    return has_labels and not _CSV_DETECTIONS.search(header)


def _has_label_rows(head: str) -> bool:
    """A row has a class and at least four numbers. One with five numbers also has a score."""
    for line in head.splitlines()[:5]:
        tokens = re.split(r"[\s,;]+", line.strip())
        numbers = [float(token) for token in tokens[1:] if _NUMBER.fullmatch(token)]
        is_detection = len(tokens) == len(numbers) + 1 and (
            len(numbers) == 5 or (len(numbers) == 6 and max(numbers) > 2)
        )
        if len(numbers) >= 4 and 2 * len(numbers) > len(tokens) and not is_detection:
            return True
    return False


_LABEL_PREDICATES: dict[str, Callable[[str], object]] = {
    ".xml": _XML_LABELS.search,
    ".txt": _has_label_rows,
    ".parquet": bool,
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".manifest"), _has_json_labels),
    **dict.fromkeys((".csv", ".tsv"), _has_csv_labels),
}
_CLASS_LIST_SUFFIXES = (".names", ".labels", ".pbtxt")
_SUFFIXES = (*_LABEL_PREDICATES, *_CLASS_LIST_SUFFIXES, ".yaml", ".yml", ".data")
