"""The options that public functions share, each with its type, default and description.

A function declares `**options: Unpack[LoadOptions]`, which editors complete and mypy checks, and is
decorated with `accepts_options`, which does the same for `help()` and validates the values.
"""

import typing
from collections.abc import Sequence
from typing import Annotated, TypedDict
lazy from concurrent import futures

from datasets_toolkit.api.signatures import Option, accepts_options
from datasets_toolkit.geometry.boxes import BoxFormat, PixelConvention
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.schema import Dataset
from datasets_toolkit.schema.geometries import Task
lazy from datasets_toolkit.evaluation import protocols

__all__ = [
    "CompareOptions",
    "DaskClient",
    "DetectionOptions",
    "LoadOptions",
    "RunOptions",
    "ScoreOptions",
    "accepts_options",
]

# The annotations of a TypedDict are evaluated at import. An alias defers these two imports.
type Executor = futures.Executor | DaskClient
type Protocol = protocols.Protocol


@typing.runtime_checkable
class DaskClient(typing.Protocol):
    """The method of `distributed.Client` that is used, so that Dask need not be imported."""

    def get_executor(self, *, pure: bool) -> futures.Executor:
        """Return an executor on the client's cluster."""


_Encoding = Annotated[
    str | None,
    Option(None, "The encoding of text and JSON files; UTF-8 by default. XML declares its own."),
]
_SkipInvalid = Annotated[
    bool,
    Option(False, "Whether to skip invalid records with a warning instead of raising `DataError`."),
]
_ExecutorOption = Annotated[
    Executor | None,
    Option(None, "A `concurrent.futures.Executor` or a Dask `Client` on which to parse files."),
]
_DetectionFormat = Annotated[
    str | None, Option(None, "The format of the detections; detected from the path by default.")
]
_DetectionPixels = Annotated[
    PixelConvention | None,
    Option(None, "The pixel convention of the detections' corners; the format's by default."),
]
_DetectionNames = Annotated[
    PathLike | Sequence[str] | None,
    Option(None, "The class names that the detections' class indices refer to, or their file."),
]
_DetectionBoxes = Annotated[
    BoxFormat | None,
    Option(None, "The box format of detections in plain text files or COCO results."),
]
_DetectionScore = Annotated[
    float | None, Option(None, "The confidence score of each detection that has none.")
]
_MODEL_A_OPTION = Option(None, "Replaces the option without the prefix `a_`, for model A only.")
_MODEL_B_OPTION = Option(None, "Replaces the option without the prefix `b_`, for model B only.")


class LoadOptions(TypedDict, total=False):
    """How to read annotations. Every function that takes a path to them has these options."""

    format: Annotated[
        str | None,
        Option(None, 'The annotation format, such as "voc"; detected from the path by default.'),
    ]
    split: Annotated[
        str | None,
        Option(None, 'The only split to read, by name or role ("val"); all by default.'),
    ]
    pixels: Annotated[
        PixelConvention | None,
        Option(None, "The pixel convention of the annotations' corners; the format's by default."),
    ]
    names: Annotated[
        PathLike | None, Option(None, "The path of a class list, or of ImageNet's class map.")
    ]
    boxes: Annotated[
        BoxFormat | None, Option(None, "The box format of annotations in plain text files.")
    ]
    kind: Annotated[
        str | None,
        Option(None, 'Which files of a COCO root to read: "instances", "keypoints" or "captions".'),
    ]
    encoding: _Encoding
    images_dir: Annotated[
        PathLike | None,
        Option(None, "The directory of the image files, if the format's layout does not give it."),
    ]
    sizes_from: Annotated[
        PathLike | Dataset | None,
        Option(None, "A dataset or an image directory from which to take unknown image sizes."),
    ]
    skip_invalid: _SkipInvalid
    executor: _ExecutorOption


class DetectionOptions(TypedDict, total=False):
    """How to read detections. `ScoreOptions` has the first five with the prefix `det_`."""

    format: _DetectionFormat
    pixels: _DetectionPixels
    names: _DetectionNames
    boxes: _DetectionBoxes
    score: _DetectionScore
    encoding: _Encoding
    skip_invalid: _SkipInvalid
    executor: _ExecutorOption


class ProtocolOptions(LoadOptions, total=False):
    """How to read the ground truth, and the rules of the evaluation."""

    protocol: Annotated[
        str | Protocol | None,
        Option(
            None,
            'A `Protocol`, or "coco", "voc2007", "voc2012", "imagenet", "imagenet-loc",\n'
            '"lvis" or "openimages"; by default that of the ground truth\'s format.',
        ),
    ]
    task: Annotated[
        Task | None,
        Option(None, "The geometry to evaluate; inferred from the detections by default."),
    ]
    iou: Annotated[
        str | float | Sequence[float] | None,
        Option(
            None,
            'One IoU threshold, several, or a range such as "0.5:0.05:0.95"; the protocol\'s\n'
            "by default.",
        ),
    ]
    max_dets: Annotated[
        int | None,
        Option(
            None,
            "The maximum number of detections per image and class (per image for LVIS);\n"
            "the protocol's by default.",
        ),
    ]
    sigmas: Annotated[
        str | Sequence[float] | None,
        Option(
            None,
            "The OKS constant of each keypoint, or \"coco\"; by default the dataset's or COCO's.",
        ),
    ]
    blacklist: Annotated[
        PathLike | None,
        Option(None, "The path of ImageNet's list of the images and classes to exclude."),
    ]


class ScoreOptions(ProtocolOptions, total=False):
    """How to read the ground truth and the detections, and the rules of the evaluation."""

    det_format: _DetectionFormat
    det_pixels: _DetectionPixels
    det_names: _DetectionNames
    det_boxes: _DetectionBoxes
    det_score: _DetectionScore
    det_fix: Annotated[
        str | None,
        Option(None, "The corrections to apply to the detections, as `likely-mismatch` suggests."),
    ]


class RunOptions(ProtocolOptions, total=False):
    """The options of `ScoreOptions` that apply to a detector, which has no detections file."""

    det_names: _DetectionNames
    det_boxes: Annotated[
        BoxFormat | None, Option(None, 'The format of the detector\'s boxes; "xyxy" by default.')
    ]


class CompareOptions(ScoreOptions, total=False):
    """Each `det_` option can be replaced for one model, with the prefix `a_` or `b_`."""

    a_det_format: Annotated[str | None, _MODEL_A_OPTION]
    a_det_pixels: Annotated[PixelConvention | None, _MODEL_A_OPTION]
    a_det_names: Annotated[PathLike | Sequence[str] | None, _MODEL_A_OPTION]
    a_det_boxes: Annotated[BoxFormat | None, _MODEL_A_OPTION]
    a_det_score: Annotated[float | None, _MODEL_A_OPTION]
    a_det_fix: Annotated[str | None, _MODEL_A_OPTION]
    b_det_format: Annotated[str | None, _MODEL_B_OPTION]
    b_det_pixels: Annotated[PixelConvention | None, _MODEL_B_OPTION]
    b_det_names: Annotated[PathLike | Sequence[str] | None, _MODEL_B_OPTION]
    b_det_boxes: Annotated[BoxFormat | None, _MODEL_B_OPTION]
    b_det_score: Annotated[float | None, _MODEL_B_OPTION]
    b_det_fix: Annotated[str | None, _MODEL_B_OPTION]
