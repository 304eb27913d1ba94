"""The annotations that VOC and ImageNet share: one XML file for each image."""

import re
from collections.abc import Iterator
from typing import NamedTuple

lazy from datasets_toolkit.geometry.boxes import PixelConvention
lazy from datasets_toolkit.io.source import Source

EXTRA_KEY = "voc"
CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
FLAG_TAGS = ("truncated", "occluded", "difficult")
FILES_PER_SHARD = 512
STORED_FIELDS = frozenset(
    f"objects.{name}" for name in (*FLAG_TAGS, "score", "pose", "parts", "actions", "attributes")
) | {"images.name", "splits"}
"""The fields that every format with this XML stores."""

_SAMPLE_SIZE = 20
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_FIRST_TAG = re.compile(r"<(?![?!])([^\s/>]*)")

type _Convention = PixelConvention


class Dialect(NamedTuple):
    """The differences between the formats that share this XML.

    Attributes:
        pixels: The default pixel convention.
        image_suffix: The default extension of an image file.
        is_voc: Whether `<filename>` has that extension, and the convention depends on the tool.
    """

    pixels: _Convention
    image_suffix: str
    is_voc: bool


VOC = Dialect("one-based", ".jpg", is_voc=True)
IMAGENET = Dialect("zero-based", ".JPEG", is_voc=False)


def sample_xml_files(source: Source) -> list[str]:
    """Return the relative paths of evenly spaced XML files, for format detection."""
    files = source.list_files(".xml")
    return files[:: len(files) // _SAMPLE_SIZE + 1]


def read_annotation_heads(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the relative path and first text of each sampled file that annotates one image."""
    for file in sample_xml_files(source):
        try:
            head = _COMMENT.sub("", source.read_head_text(file))
        except OSError:
            continue  # The reader reports it.
        root_tag = regex_match[1] if (regex_match := _FIRST_TAG.search(head)) else None
        if root_tag == "annotation" or (root_tag == "doc" and "<outputs" in head):
            yield file, head
