"""Removes what identifies the people and machines behind a dataset, whatever its format.

Annotation tools record account names, e-mail addresses, server URLs, local paths and whole images
in fields that readers preserve. They are recognised by their key or by their value.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from posixpath import commonpath, dirname, normpath
from typing import Any

import numpy as np

from datasets_toolkit.geometry.arrays import Values
from datasets_toolkit.io.nesting import MAX_NESTING_DEPTH
from datasets_toolkit.schema import Attributes, Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.attributes import make_optional_attributes
from datasets_toolkit.schema.validation import TABLE_TYPES
lazy from datasets_toolkit.schema.catalogue import losses as catalogue

type _KeyPath = tuple[str, ...]

_REMOVED: Any = object()

# Keys are compared in lower case, without separators.
_ACCOUNT_KEY = re.compile(
    r"(user|login|account)(name|id)|login|e?mail(address)?|assignee"
    r"|(annotator|label+er|reviewer)(s|name)?"
    r"|(created|updated|modified|completed|annotated|label+ed|reviewed)by"
)
_TOOL_ACCOUNT_KEYS = ("owner", "user", "creator", "account")
"""These name an account in a tool's own fields, but may describe the object in an attribute."""
_CONTENT_KEYS = ("counts", "label", "mask")
"""These hold annotations, whose encodings can resemble a path or an image."""
_PROVENANCE_PATH = re.compile(
    r".*(licen[cs]e|coco_?url|flickr|original\w*url|thumbnail\w*url|author|homepage|citation).*"
    r"|(.*\.)?(info|roboflow)\.url|\w+\.url",
    re.IGNORECASE,
)

_EMAIL = re.compile(
    r"\w@[\w-]+(?:\.[\w-]+)*\.(?!(?i:jpe?g|png|gif|webp|bmp|tiff?)\b)[A-Za-z]{2,}\b"
)
_URL = re.compile(r"\b([A-Za-z][A-Za-z0-9]{1,15})://([^/\s?#]*)(\S*)")
_PUBLIC_HOST = re.compile(
    r"(?!(.*\.)?(internal|intranet|corp)(\.|$))([\w-]+\.)+(?!(local|lan|home|localhost)$)[a-z]{2,}",
    re.IGNORECASE,
)
_CREDENTIAL = re.compile(r"[?&][\w-]{0,30}(?:token|sig|key|credential|password)\w*=", re.IGNORECASE)
_HOME_DIRECTORY = r"(?:[A-Za-z]:|(?:\.\.[/\\])*\.\.)?[/\\](?:home|Users)[/\\][^/\\]+[/\\]"
# `/m/01g317` is a class in Open Images, and not a path.
_LOCAL_PATH = re.compile(
    rf"[A-Za-z]:[/\\]|\\\\\w|~[/\\]|(?!/[a-z]/\w+\Z)/+[^/\s][^/]*/|{_HOME_DIRECTORY}"
)
_LOCAL_PATH_IN_TEXT = re.compile(rf"""[\s"'=(](?:[A-Za-z]:\\|{_HOME_DIRECTORY})""")
_PATH_ROOT = re.compile(rf"{_HOME_DIRECTORY}|\w+://[^/]*/+|[A-Za-z]:/+|//[^/]+/+|~?/+")
# A data URI, or the signature of JPEG, PNG, GIF, WebP, TIFF or BMP in Base64.
_EMBEDDED_IMAGE = re.compile(
    r"data:image/|(?:/9j/|iVBORw0KGgo|R0lGOD|UklGR|SUkqA|TU0AK|Qk)[A-Za-z0-9+/]{60}"
)


def remove_private_data(dataset: Dataset) -> tuple[Dataset, list[Problem]]:
    """Remove private values from `extra`, `attributes` and `metadata`, and make paths relative.

    Public provenance, such as licences, `coco_url` and a photograph's author, is kept.

    Returns:
        The dataset, and a notice that names each affected field but none of the values.
    """
    remover = _PrivateDataRemover({*dataset.categories.labels, *dataset.categories.name})
    changes: dict[str, Any] = {}
    for table_name in TABLE_TYPES:
        if (table := getattr(dataset, table_name)) is None:
            continue
        columns: dict[str, Any] = {}
        if table.extra is not None:
            columns["extra"] = remover.clean_extra(table.extra, table_name)
        if (attributes := getattr(table, "attributes", None)) is not None:
            columns["attributes"] = remover.clean_attributes(attributes, table_name)
        for name in ("file_name", "name", "id") if table_name == "images" else ():
            if (column := getattr(table, name)) is not None and column.dtype == object:
                columns[name] = remover.make_paths_relative(column, name)
        if any(column is not getattr(table, name) for name, column in columns.items()):
            changes[table_name] = table.with_columns(**columns)
    metadata = remover.clean_value(dict(dataset.metadata), ("metadata",))
    if not remover.removals:
        return dataset, []
    locations = [
        Location(dataset.source, detail=f"{field}: {kind}")
        for field, kind in dict.fromkeys(remover.removals)
    ]
    changes["metadata"] = {} if metadata is _REMOVED else metadata
    return replace(dataset, **changes), catalogue.PRIVATE_DATA_OMITTED.report_locations(locations)


class _PrivateDataRemover:
    """Each method returns its argument itself if that has nothing private.

    Args:
        class_names: Values that are never private.

    Attributes:
        removals: The dotted field name and the kind of each removed value.
    """

    def __init__(self, class_names: set[str]) -> None:
        self._class_names = class_names
        self.removals: list[tuple[str, str]] = []

    def clean_extra(self, column: Values, table_name: str) -> Values:
        """Clean an (N,) object array of dicts. A dict that rows share is traversed once."""
        cells, removal_count = column.tolist(), len(self.removals)
        cleaned_by_id = {
            cell_id: self.clean_value(cell, (table_name,))
            for cell_id, cell in dict(zip(map(id, cells), cells, strict=True)).items()
        }
        if len(self.removals) == removal_count:
            return column
        cleaned_cells = map(cleaned_by_id.__getitem__, map(id, cells))
        return make_object_column(None if cell is _REMOVED else cell for cell in cleaned_cells)

    def clean_attributes(self, column: Attributes, table_name: str) -> Attributes | None:
        """Clean a column of attributes, of which only those of dtype object can hold text."""
        removal_count = len(self.removals)
        for name, values in zip(column.names, column.values, strict=True):
            if values.dtype == object:
                cells = values.tolist()
                is_text = set(map(type, cells)) == {str}
                self.clean_value(
                    {name: list(set(cells)) if is_text else cells}, (table_name, "attributes")
                )
        if len(self.removals) == removal_count:
            return column
        rows = (self.clean_value(row, (table_name, "attributes")) for row in column)
        return make_optional_attributes([None if row is _REMOVED else row for row in rows])

    def make_paths_relative(self, column: Values, column_name: str) -> Values:
        """Shorten each local path or server URL in an (N,) object array of image names."""
        names = column.tolist()
        text = "".join(map(str, names))
        if "/" not in text and "\\" not in text:
            return column
        rows = [
            row
            for row, name in enumerate(names)
            if isinstance(name, str) and ("/" in name or "\\" in name) and _is_private_path(name)
        ]
        if not rows:
            return column
        self.removals.append((f"images.{column_name}", "the directory of a local path or URL"))
        paths = list(dict.fromkeys(names[row] for row in rows))
        relative_paths = _strip_common_directory(paths)
        name_counts = Counter([*relative_paths, *set(names)])
        new_names = {
            path: name if name_counts[name] == 1 else f"{number}/{name}"
            for number, (path, name) in enumerate(zip(paths, relative_paths, strict=True), 1)
        }
        column = column.copy()
        column[np.array(rows)] = [new_names[names[row]] for row in rows]
        return column

    def clean_value(self, value: Any, path: _KeyPath) -> Any:
        """Return a JSON value without its private parts, or `_REMOVED` if nothing else remains."""
        if isinstance(value, str):
            could_be_private = "/" in value or "\\" in value or "@" in value or len(value) > 64
            if could_be_private and value not in self._class_names:
                return self._remove(path, _classify_text(value, path)) or value
            return value
        if not isinstance(value, dict | list | tuple) or len(path) > MAX_NESTING_DEPTH:
            return value
        removal_count = len(self.removals)
        cleaned: Any
        if isinstance(value, dict):
            items = [(key, self._clean_field(key, item, path)) for key, item in value.items()]
            if len(self.removals) == removal_count:
                return value
            return {key: item for key, item in items if item is not _REMOVED} or _REMOVED
        if _is_xml_element(value):
            tag, attributes, content = value
            attributes = self.clean_value(attributes, (*path, tag))
            if (content := self._clean_field(tag, content, path)) is _REMOVED:
                return _REMOVED
            cleaned = [tag, {} if attributes is _REMOVED else attributes, content]
        else:
            cleaned = [
                item for old in value if (item := self.clean_value(old, path)) is not _REMOVED
            ]
        return value if len(self.removals) == removal_count else cleaned or _REMOVED

    def _clean_field(self, key: object, value: Any, parent_path: _KeyPath) -> Any:
        if not value or isinstance(value, int | float):
            return value
        path, private_kind, is_content = _describe_key(parent_path, key)
        if private_kind and not (isinstance(value, list) and set(map(type, value)) <= {int, float}):
            return self._remove(path, private_kind)
        return value if is_content else self.clean_value(value, path)

    def _remove(self, path: _KeyPath, kind: str | None) -> Any:
        """Record a removal and return `_REMOVED`, or return None if `kind` is None."""
        if kind is None:
            return None
        self.removals.append((".".join(path), kind))
        return _REMOVED


@lru_cache(maxsize=4096)
def _describe_key(parent_path: _KeyPath, key: object) -> tuple[_KeyPath, str | None, bool]:
    """Return the key's path, the kind of private data that it implies, and if it is content."""
    word = re.sub(r"[\W_]", "", str(key)).lower()
    is_tool_account = word in _TOOL_ACCOUNT_KEYS and "attributes" not in parent_path
    private_kind = "an embedded image" if word == "imagedata" else None
    if is_tool_account or _ACCOUNT_KEY.fullmatch(word):
        private_kind = "an account name or e-mail address"
    return (*parent_path, str(key)), private_kind, word in _CONTENT_KEYS


@lru_cache(maxsize=4096)
def _is_provenance(path: _KeyPath) -> bool:
    return _PROVENANCE_PATH.fullmatch(".".join(path)) is not None


def _classify_text(text: str, path: _KeyPath) -> str | None:
    """Return the kind of private data in `text`, the value of the field at `path`, or None."""
    if "@" in text and _EMAIL.search(text):
        return "an e-mail address"
    if "://" in text:
        if url := _URL.fullmatch(text):
            return None if _is_provenance(path) and _is_public_url(url) else "a server URL"
        if not all(map(_is_public_url, _URL.finditer(text))):
            return "a server URL"
    if _EMBEDDED_IMAGE.match(text):
        return "an embedded image"
    return "a local path" if _LOCAL_PATH.match(text) or _LOCAL_PATH_IN_TEXT.search(text) else None


def _is_public_url(url: re.Match[str]) -> bool:
    scheme, host, rest = url.groups()
    return _is_public_server(scheme, host) and not ("?" in rest and _CREDENTIAL.search(rest))


@lru_cache(maxsize=4096)
def _is_public_server(scheme: str, host: str) -> bool:
    """A host with a user, a port, an IP address or a private domain is not public."""
    return scheme.lower() in ("http", "https", "ftp") and _PUBLIC_HOST.fullmatch(host) is not None


def _is_private_path(name: str) -> bool:
    if url := _URL.match(name):
        return not _is_public_url(url)
    return _LOCAL_PATH.match(name) is not None


def _strip_common_directory(paths: Sequence[str]) -> list[str]:
    """Remove each path's root, home directory and query, then the directory that all share."""
    relative_paths = []
    for path in paths:
        path = (path.partition("?")[0] if "://" in path else path).replace("\\", "/")
        root = _PATH_ROOT.match(path)
        relative_paths.append(normpath(path[root.end() if root else 0 :].lstrip("/")))
    common_directory = commonpath(list(map(dirname, relative_paths)))
    return [path.removeprefix(f"{common_directory}/") for path in relative_paths]


def _is_xml_element(value: Sequence[Any]) -> bool:
    """Readers preserve an XML element as `[tag, attributes, text or children]`."""
    return len(value) == 3 and isinstance(value[0], str) and isinstance(value[1], dict)
