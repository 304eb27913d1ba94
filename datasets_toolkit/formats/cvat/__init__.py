"""CVAT for images: one XML file with the shapes of every image."""

import re
from dataclasses import replace

from datasets_toolkit.io.interface import (
    Confidence,
    DetectionReader,
    Format,
    Reader,
    ReadOptions,
    StoredFields,
    Writer,
)
lazy from datasets_toolkit.formats.cvat import reading, writing
lazy from datasets_toolkit.io.assembly import assemble_dataset
lazy from datasets_toolkit.io.dataset_detections import convert_to_detections
lazy from datasets_toolkit.io.file_index import (
    FileGroup,
    FileIndex,
    LabelFiles,
    find_directory_split,
)
lazy from datasets_toolkit.io.source import Source, find_child_path
lazy from datasets_toolkit.schema import RawDetections, make_object_column

_COMMENT_OR_START_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<([A-Za-z][\w:.-]*)[\s>/]", re.DOTALL)
_STORED_FIELDS = (
    *("images.attributes", "categories.keypoints", "splits"),
    *(f"objects.{name}" for name in ("mask", "keypoints", "score", "occluded", "attributes")),
)


def detect_format(source: Source) -> Confidence:
    """Look for the root element `<annotations>`, in an export's top level and then elsewhere."""
    paths = source.list_files(".xml")
    if "annotations.xml" in paths and _read_root_tag(source, "annotations.xml") == "annotations":
        return Confidence.CONTENT if source.is_file else Confidence.LAYOUT
    has_root = any(_read_root_tag(source, path) == "annotations" for path in paths[:20])
    return Confidence.CONTENT if has_root else Confidence.NONE


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List the XML files. Each group's `context` is the split of its images without a subset."""
    paths = [source.path.name]
    if not source.is_file:
        # A file without a root element is included, so that it gets its error.
        paths = source.list_files(".xml")
        paths = [path for path in paths if _read_root_tag(source, path) in ("annotations", None)]
    groups = []
    for path in paths:
        directory = (source.root / path).parent
        split_name = find_directory_split(path.rpartition("/")[0])
        if len(paths) > 1:
            split_name = path.rpartition(".")[0].removesuffix("/annotations")
        image_directory = find_child_path(directory, "images") or directory
        groups.append(FileGroup((image_directory,), context=split_name))
    files = LabelFiles(
        path=make_object_column(map(source.get_path, paths)), group=make_object_column(groups)
    )
    return FileIndex(files=files, has_inner_splits=True)


def read_detections(source: Source, options: ReadOptions) -> RawDetections:
    """Read objects as detections, whose score may be an attribute `score` or `confidence`."""
    dataset = assemble_dataset(_READER, source, replace(options, names=None))
    return convert_to_detections(reading.with_attribute_scores(dataset), options.default_score)


def _read_root_tag(source: Source, path: str) -> str | None:
    return next(
        filter(None, _COMMENT_OR_START_TAG.findall(source.read_head_text(path, 4096))), None
    )


_READER = Reader(
    detect_format=detect_format,
    discover_files=discover_files,
    parse_files=lambda files, options: reading.parse_files(files, options),
    files_per_shard=None,
    options=("pixels", "names"),
)

FORMAT = Format(
    reader=_READER,
    detection_reader=DetectionReader(
        detect_format=detect_format, read_detections=read_detections, options=("pixels",)
    ),
    writer=Writer(
        stored_fields=StoredFields(frozenset(_STORED_FIELDS), "cvat"),
        write_dataset=lambda dataset, plan, sink: writing.write_dataset(dataset, plan, sink),
    ),
)
