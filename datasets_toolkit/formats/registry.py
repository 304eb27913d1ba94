"""The list of formats. A format's module is imported only when it is needed."""

from importlib import import_module
from typing import NamedTuple

lazy from datasets_toolkit.io.interface import Format
lazy from datasets_toolkit.schema.catalogue import reading as catalogue


class Registration(NamedTuple):
    """What is known about a format without importing it.

    Attributes:
        truth_suffixes: The space-separated suffixes of its ground truth, if it has a reader.
        detection_suffixes: Those of its detections, if it has a detection reader.
        is_writable: Whether it has a writer.
        output_suffix: The suffix of an output path that implies this format, if any.
    """

    truth_suffixes: str = ""
    detection_suffixes: str = ""
    is_writable: bool = False
    output_suffix: str = ""


# The order is only that of `--help`; detection does not depend on it.
FORMATS = {
    "coco": Registration(".json .jsonl", ".json .jsonl", is_writable=True, output_suffix=".json"),
    "voc": Registration(".xml .txt", ".txt .xml", is_writable=True),
    "imagenet": Registration(".xml", ".txt", is_writable=True),
    "imagenet-loc": Registration(".xml .csv", ".txt .csv"),
    "yolo": Registration(".txt .yaml .yml .data .ndjson", ".txt .yaml .yml", is_writable=True),
    "cvat": Registration(".xml", ".xml", is_writable=True),
    "labelme": Registration(".json", ".json", is_writable=True),
    "openimages": Registration(".csv", ".csv", is_writable=True),
    "parquet": Registration(".parquet", ".parquet", is_writable=True, output_suffix=".parquet"),
    "text": Registration(".txt", ".txt"),
    "ultralytics": Registration(detection_suffixes=".json"),
}

TRUTH_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.truth_suffixes)
DETECTION_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.detection_suffixes)
WRITTEN_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.is_writable)


def get_format(name: str, choices: tuple[str, ...], option: str = "format") -> Format:
    """Import a format, or raise `UsageError`, naming `option`, if it is not among `choices`."""
    if name not in choices:
        raise catalogue.UNKNOWN_FORMAT.make_error(
            option=option, name=name, choices=", ".join(choices)
        )
    file_format: Format = import_module(f"{__package__}.{name.replace('-', '_')}").FORMAT
    return file_format
