"""Recognises an earlier output, which is all that `force` may replace."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from datasets_toolkit.io.source import Source, decode_text
from datasets_toolkit.schema.names import IMAGE_SUFFIXES

MARKER_NAME = ".dtk-output"
_MARKER_TEXT = "Written by datasets-toolkit. `--force` may replace this whole directory.\n"
_HEAD_SIZE = 1 << 16

_IMAGE = rf".*(?i:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})"
_XML_SIGNATURE = rb"<annotation>\n\t<"
_JPEG_SIGNATURE = (  # Quality 92, no chroma subsampling, standard Huffman tables.
    rb"\xff\xd8.*\xff\xdb\x00\x43\x00\x03\x02\x02\x02\x02\x02\x03\x02.*"
    rb"\xff\xc0\x00\x11\x08....\x03\x01\x11.{7}\xff\xc4\x00\x1f\x00\x00\x01\x05"
)
# RGB at compression level 1. OpenCV writes that too, but in chunks of at most 8,192 bytes.
_PNG_SIGNATURE = rb"\x89PNG.{20}\x08\x02.{7}(....iCCP.*)?\0(\x01\0|\0[\x21-\xff]).IDAT\x78\x01"
_MAX_WRITE_SECONDS = 3600
"""Files modified further apart than this were labelled or edited by a person."""


class _Layout(NamedTuple):
    """An output directory of release 0.1.0, which wrote no marker. Fields are regexes."""

    main_files: str
    """At least one relative path matches."""
    signature: bytes
    """Every main file starts with this."""
    other_files: str
    """All remaining relative paths match."""
    required_paths: tuple[str, ...] = ()
    is_unique: bool = False
    """No other tool writes this layout, so an output of any kind may replace it."""


_UNMARKED_LAYOUTS = (
    _Layout(r"annotations/(instances|captions)_.*\.json", rb'\{"info":\S', _IMAGE, is_unique=True),
    _Layout(
        r"Annotations/.*\.xml",
        _XML_SIGNATURE,
        r"ImageSets/Main/[^/]*\.txt|JPEGImages/.*|labelmap\.txt",
        ("ImageSets/Main", "JPEGImages"),
    ),
    _Layout(
        r"Annotations/DET/.*\.xml",
        _XML_SIGNATURE,
        r"ImageSets/DET/[^/]*\.txt|Data/DET/.*|devkit/data/map_det\.txt",
        ("ImageSets/DET", "devkit/data/map_det.txt"),
    ),
    _Layout(
        r"data\.yaml",
        rb"train:\s(?!.*\n(path|nc):).*\nnames:( \{\}\n|\n  0: )",
        rf"images/{_IMAGE}|labels/.*\.(txt|cache)|labels\.cache|[^/]*\.txt",
    ),
    _Layout(r"annotations\.xml", rb"<\?xml [^>]*>\n<annotations>\n  <version>", r"images/.*"),
    _Layout(
        r".*\.json",
        rb'\{\n  "version": [^\n]*\n  "flags": ',
        rf"labels\.txt|{_IMAGE}",
        ("labels.txt",),
    ),
    _Layout(
        r"annotations/images\.csv",
        rb"([^\n]*,)?ImageID,",
        r"annotations/[^/]*\.(csv|meta|json)|images/.*",
        is_unique=True,
    ),
    _Layout(r"dataset\.parquet", rb"PAR1", r"[a-z]+\.parquet|images/.*", is_unique=True),
    _Layout(_IMAGE, _JPEG_SIGNATURE + b"|" + _PNG_SIGNATURE, r""),
    _Layout(
        r"(objects-per-class|ap-per-class|precision-recall|difference-per-class)\.(png|svg)",
        rb".*Matplotlib",
        r"[a-z0-9-]+\.(png|svg)|([^/]+/)?[^/]+\.(csv|md)",
        is_unique=True,
    ),
    _Layout(
        r"summary\.csv", rb"(\xef\xbb\xbf)?(name,images,|protocol,)", r"[a-z_]+\.csv|[^/]+\.md"
    ),
)

_REPORT_SIGNATURE = re.compile(
    rb'<!doctype html>.*<footer class="note">datasets-toolkit |.*\n\| :-- \|', re.DOTALL
)
_MAX_PLACEHOLDER_BYTES = 64
# JSON through its first key and the spacing after it, XML through its root tag, or a CSV cell.
_OPENING = re.compile(rb'[\[{][\s\[{]*"\w+": ?|(<\?xml[^>]*>\s*)<\w+>\s*<\w+|(\xef\xbb\xbf)?\w+,')
_OUTPUT_FILE_SUFFIXES = ("", ".csv", ".html", ".json", ".md", ".xml")


def mark_output_directory(directory: Path) -> None:
    """Write the hidden file by which `is_output_directory` recognises `directory`."""
    (directory / MARKER_NAME).write_text(_MARKER_TEXT)


def is_output_directory(directory: Path, replacement: Path | None = None) -> bool:
    """Return whether `directory` has the marker, or exactly the layout of an unmarked output.

    Args:
        directory: An existing directory.
        replacement: The staged new output, if there is one yet. An unmarked layout that other
            tools write too counts only if `replacement` has that layout, as when a command is
            run again.
    """
    if (directory / MARKER_NAME).is_file():
        return True
    if any(name.startswith(".") and name != ".DS_Store" for name in os.listdir(directory)):
        return False  # Such as a Git or DVC repository.
    relative_paths = Source(directory).list_all_files()
    new_paths = None if replacement is None else Source(replacement).list_all_files()
    # The images in an unmarked directory may be the only copies.
    if new_paths is not None and _has_images(relative_paths) and not _has_images(new_paths):
        return False
    return any(
        _has_layout(directory, relative_paths, layout)
        for layout in _UNMARKED_LAYOUTS
        if new_paths is None or layout.is_unique or _find_main_paths(new_paths, layout)
    )


def is_report_file(path: Path) -> bool:
    """Return whether `path` is an HTML or Markdown report that this package wrote."""
    if _detect_content_type(path) in ("json", "binary"):
        return False
    return _REPORT_SIGNATURE.match(path.read_bytes()) is not None


def can_replace_file(existing_path: Path, new_path: Path) -> bool:
    """Return whether the existing file could be an earlier version of the new one.

    Output files carry no marker, so this goes by the suffix and by how the content starts. It stops
    a mistyped path from replacing a script, a README, or the annotations that another tool wrote.
    """
    size = existing_path.stat().st_size
    if not new_path.is_file():
        return False
    if not size or is_report_file(existing_path):
        return True
    if existing_path.suffix.lower() not in _OUTPUT_FILE_SUFFIXES:
        return False
    if size <= _MAX_PLACEHOLDER_BYTES:
        return _detect_content_type(existing_path) in ("text", _detect_content_type(new_path))
    existing_opening, new_opening = (
        _OPENING.match(_read_head(p)) for p in (existing_path, new_path)
    )
    return bool(existing_opening and new_opening and existing_opening[0] == new_opening[0])


def _detect_content_type(path: Path) -> str:
    text = decode_text(_read_head(path), errors="replace").lstrip()
    if "\0" in text.strip("\0"):
        return "binary"
    return {"{": "json", "[": "json", "<": "markup"}.get(text[:1], "text")


def _has_images(relative_paths: list[str]) -> bool:
    return any(map(re.compile(_IMAGE).fullmatch, relative_paths))


def _has_layout(directory: Path, relative_paths: list[str], layout: _Layout) -> bool:
    paths = [directory / path for path in _find_main_paths(relative_paths, layout)]
    if not paths or not all((directory / path).exists() for path in layout.required_paths):
        return False
    if not all(re.match(layout.signature, _read_head(path), re.DOTALL) for path in paths):
        return False
    modification_times = [path.stat().st_mtime for path in paths]
    return max(modification_times) - min(modification_times) <= _MAX_WRITE_SECONDS


def _find_main_paths(relative_paths: list[str], layout: _Layout) -> list[str]:
    """Return no paths if any path is foreign to `layout`."""
    main_paths = list(filter(re.compile(layout.main_files).fullmatch, relative_paths))
    other_paths = set(relative_paths).difference(main_paths)
    return main_paths if all(map(re.compile(layout.other_files).fullmatch, other_paths)) else []


def _read_head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_SIZE)
