"""What a format implements. It detects, discovers, parses and writes; `io` does the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from datasets_toolkit.io.source import DEFAULT_ENCODING
from datasets_toolkit.parallel import CallerExecutor
lazy from datasets_toolkit.geometry.arrays import Values
lazy from datasets_toolkit.geometry.boxes import BoxFormat, PixelConvention
lazy from datasets_toolkit.io.file_index import FileIndex, LabelFiles
lazy from datasets_toolkit.io.record_batch import RecordBatch
lazy from datasets_toolkit.io.sink import Sink
lazy from datasets_toolkit.io.source import Source
lazy from datasets_toolkit.io.write_plan import WritePlan
lazy from datasets_toolkit.schema import Categories, Dataset, RawDetections

OptionalField = Literal["masks", "mask-sizes", "keypoints", "extra", "image-files"]
"""With "mask-sizes", a reader may count a polygon's vertices instead of reading them. A reader
returns masks even if they are not requested, where an object's area depends on them."""
ALL_OPTIONAL_FIELDS: frozenset[OptionalField] = frozenset(
    ("masks", "keypoints", "extra", "image-files")
)

FormatOption = Literal["boxes", "pixels", "names"]
"""The options that say what a file's numbers mean, which only some formats leave open."""
FORMAT_OPTIONS: tuple[FormatOption, ...] = get_args(FormatOption)

# An alias defers the imports in it, so that detecting a format loads no reader or writer.
type DetectFormat = Callable[[Source], Confidence]
type DiscoverFiles = Callable[[Source, ReadOptions], FileIndex]
type ParseFiles = Callable[[LabelFiles, ReadOptions], RecordBatch]
type FinalizeBatch = Callable[[RecordBatch, FileIndex, ReadOptions], RecordBatch]
type ReadClassList = Callable[[Source, ReadOptions], Categories]
type ReadDetections = Callable[[Source, ReadOptions], RawDetections]
type PrepareDataset = Callable[[Dataset], Dataset]
type WriteDataset = Callable[[Dataset, WritePlan, Sink], None]


class Confidence(IntEnum):
    """How strongly a source suggests a format. The format with the highest value is read."""

    NONE = 0
    WEAK = 1
    """Only the suffix fits, or content that other formats have too."""
    CONTENT = 2
    """Files have content that is particular to the format."""
    LAYOUT = 3
    """The top level of the directory marks the format, as `data.yaml` or `Annotations/` does."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The validated options of one read.

    Attributes:
        split: The only split to return. `assemble_dataset` selects it.
        pixels: The convention of corner coordinates, or None for the format's.
        names: The path of a class list. `assemble_dataset` applies it to ground truth.
        boxes: The meaning of the four numbers of a box, where a format leaves it open.
        kind: Which annotations to read, where a source has several kinds.
        default_score: The score of each detection that has none. A detection reader accepts such
            a record if this is set, and may leave its score NaN or the column None, which
            `read_detection_source` fills.
        keypoint_count: The number of keypoints of a detection, if the ground truth has keypoints.
        encoding: The encoding of text files.
        images_dir: The directory of the image files. `assemble_dataset` searches it.
        requested_fields: The optional fields to read. "extra" is all that no score or count uses.
        executor: The caller's executor for parsing.
        is_unselected: Whether the files belong to splits that were not requested. Only their
            classes and `finalize_batch` use the result, and its problems are discarded.
    """

    split: str | None = None
    pixels: PixelConvention | None = None
    names: Path | None = None
    boxes: BoxFormat | None = None
    kind: str | None = None
    default_score: float | None = None
    keypoint_count: int | None = None
    encoding: str = DEFAULT_ENCODING
    images_dir: Path | None = None
    requested_fields: frozenset[OptionalField] = ALL_OPTIONAL_FIELDS
    executor: CallerExecutor | None = None
    is_unselected: bool = False


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Reads ground truth, in the steps that `assemble_dataset` runs.

    Attributes:
        detect_format: Judges a source by its layout and the heads of its files. It never raises
            for their content.
        discover_files: Lists the label files of every split, without parsing them.
        parse_files: Parses one shard of them. It omits each record that has no clear meaning,
            with an error in the batch's `problems`, and raises only if nothing can be read. It
            must be a module-level function, so that it pickles.
        finalize_batch: Makes the decisions that depend on all files. It runs once the image files
            are found, and before sizes and classes are resolved.
        read_class_list: Reads `options.names`, if `io.class_lists` does not suffice.
        files_per_shard: The number of files in one call of `parse_files`. None passes them all on
            the calling thread, with `options.executor`, to a parser that divides the work itself.
        holds_gil: Whether `parse_files` holds the GIL, so that threads would not help.
        is_verbatim: Whether the format stores our own tables, which must open whatever they hold.
        options: The options that the format follows. A user who gives another is warned.
        refines: The formats whose files this one also has. It wins over them if it is detected.
    """

    detect_format: DetectFormat
    discover_files: DiscoverFiles
    parse_files: ParseFiles
    finalize_batch: FinalizeBatch | None = None
    read_class_list: ReadClassList | None = None
    files_per_shard: int | None = 256
    holds_gil: bool = True
    is_verbatim: bool = False
    options: tuple[FormatOption, ...] = ()
    refines: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DetectionReader:
    """Reads detections.

    Attributes:
        detect_format: As for `Reader`.
        read_detections: Reads a source. None uses the format's `Reader`, and requires scores.
        options: As for `Reader`.
        refines: As for `Reader`.
        needs_keypoint_count: Whether it follows `ReadOptions.keypoint_count`, for which the ground
            truth must be read first.
    """

    detect_format: DetectFormat
    read_detections: ReadDetections | None = None
    options: tuple[FormatOption, ...] = ()
    refines: tuple[str, ...] = ()
    needs_keypoint_count: bool = False


class StoredFields(NamedTuple):
    """The fields that survive writing a format and reading it back.

    Attributes:
        fields: Optional columns as `objects.difficult`, and `captions`, `labels` and `splits`.
        extra_key: The key inside `extra` and `metadata` that is stored; "*" for all of them.
    """

    fields: frozenset[str]
    extra_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class Writer:
    """Writes a dataset.

    Attributes:
        stored_fields: What the format can store. The loss of anything else is listed for it.
        write_dataset: Writes into the sink, with names from the plan. It adds each change that
            `stored_fields` cannot predict to the plan's `problems`.
        prepare_dataset: Removes the values that the format stores in another form, before the
            losses are listed.
        has_pixel_conventions: Whether it follows the plan's `pixels`.
        layouts: The values of the plan's `layout` that it follows.
        normalises_coordinates: Whether it divides by the image size, so that a wrong one matters.
        requires_exact_sizes: Whether its tool rejects a size other than the displayed image's.
    """

    stored_fields: StoredFields
    write_dataset: WriteDataset
    prepare_dataset: PrepareDataset | None = None
    has_pixel_conventions: bool = False
    layouts: tuple[str, ...] = ()
    normalises_coordinates: bool = False
    requires_exact_sizes: bool = False


@dataclass(frozen=True, kw_only=True)
class Format:
    """The parts that a format has. Its module defines one of these, named `FORMAT`.

    Attributes:
        embedded_image_field: The field, among the format's own in `images.extra`, that can hold
            the image in base64. It is extracted to a file when image files are copied or linked.
    """

    reader: Reader | None = None
    detection_reader: DetectionReader | None = None
    writer: Writer | None = None
    embedded_image_field: str | None = None


def get_format_extra(column: Values | None, row: int, key: str) -> dict[str, Any]:
    """Return a copy of the fields that one row of an `extra` column has under a format's `key`."""
    extra = None if column is None else column[row]
    fields = extra.get(key) if isinstance(extra, dict) else None
    return dict(fields) if isinstance(fields, dict) else {}
