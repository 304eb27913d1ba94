"""Options that several commands share. Each is passed to the library under the same name.

The choices are literals because importing the library's would import NumPy for `--help`.
"""

from collections.abc import Callable
from typing import Any

import click

from datasets_toolkit.cli.help import Decorator, OptionGroup
from datasets_toolkit.formats.registry import DETECTION_FORMATS, TRUTH_FORMATS

PIXEL_CONVENTIONS = ("one-based", "zero-based", "continuous")
BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
PROTOCOLS = ("coco", "voc2007", "voc2012", "imagenet", "imagenet-loc", "lvis", "openimages")
TASKS = ("bbox", "segm", "keypoints")
COCO_KINDS = ("instances", "keypoints", "captions")

INPUT = OptionGroup("Dataset input options")
PREDICTIONS = OptionGroup("Prediction input options")
_SINGLE_MODEL = OptionGroup("Single model prediction input options")
EVALUATION = OptionGroup("Evaluation options")
OUTPUT = OptionGroup("Output options")


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator equivalent to stacking `decorators`, the first outermost."""

    def apply_decorators(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def add_score_option(group: OptionGroup, help: str) -> Decorator:
    """Return a decorator that adds `--score`, the confidence threshold, to `group`."""
    default_text = "the threshold with the best F1 over all classes"
    return group.add_option(
        "--score", type=float, metavar="S", help=help, default_text=default_text
    )


add_force_option = OUTPUT.add_flag("--force", help="Overwrite an existing output.")

add_load_options = combine_decorators(
    INPUT.add_option(
        "--split",
        metavar="NAME",
        help="Read only this split.",
        default_text="all splits or, to evaluate, the one that the result files name",
    ),
    INPUT.add_choice(
        "--format", TRUTH_FORMATS, help="The dataset's format", default_text="auto-detected"
    ),
    INPUT.add_option(
        "--pixels",
        type=click.Choice(PIXEL_CONVENTIONS),
        help="The pixel convention of box corners.",
        default_text="the format's",
    ),
    INPUT.add_option(
        "--names",
        metavar="FILE",
        help="The class list: one name per line, a data.yaml, or ImageNet's class map.",
        default_text="the dataset's",
    ),
    INPUT.add_option(
        "--boxes",
        type=click.Choice(BOX_FORMATS),
        help="The box format of plain text annotations.",
        default_text="none; such files require it",
    ),
    INPUT.add_choice(
        "--kind",
        COCO_KINDS,
        help="The annotation files to read in a COCO directory",
        default_text="instances, or keypoints to evaluate keypoints",
    ),
    INPUT.add_option(
        "--encoding", metavar="NAME", help="The encoding of text files.", default_text="UTF-8"
    ),
    INPUT.add_option(
        "--images-dir",
        metavar="DIR",
        help="The directory of the image files.",
        default_text="the format's standard location",
    ),
    INPUT.add_option(
        "--sizes-from",
        metavar="PATH",
        help="Take image sizes from this dataset or image directory.",
        default_text="the dataset's annotations or image files",
    ),
    INPUT.add_flag("--skip-invalid", help="Skip and list invalid records instead of failing."),
    INPUT.add_option(
        "--scheduler",
        metavar="ADDRESS",
        help="Read files on the Dask cluster with this scheduler.",
        default_text="read locally",
    ),
)

_DETECTION_OPTIONS: dict[str, dict[str, Any]] = {
    "format": {
        "type": click.Choice(DETECTION_FORMATS, case_sensitive=False),
        "metavar": "NAME",
        "help": f"The predictions' format: {', '.join(DETECTION_FORMATS)}.",
        "default_text": "auto-detected",
    },
    "pixels": {
        "type": click.Choice(PIXEL_CONVENTIONS),
        "help": "The pixel convention of predicted box corners.",
        "default_text": "the format's",
    },
    "names": {
        "metavar": "FILE",
        "help": "The class list that predicted class indices refer to.",
        "default_text": "the ground truth's class list",
    },
    "boxes": {
        "type": click.Choice(BOX_FORMATS),
        "help": "The box format of plain text predictions or COCO results.",
        "default_text": "xywh for COCO results; plain text requires it",
    },
    "score": {
        "type": float,
        "metavar": "S",
        "help": "The confidence score of each prediction that has none.",
        "default_text": "none; scores are required",
    },
    "fix": {
        "metavar": "NAME",
        "help": "Correct the predictions' coordinates or class numbers as a likely-mismatch "
        "warning suggests, such as corners or scale=2.",
        "default_text": "none",
    },
}

add_detection_options = combine_decorators(
    *(
        PREDICTIONS.add_option(f"--det-{name}", **attributes)
        for name, attributes in _DETECTION_OPTIONS.items()
    )
)

add_model_options = combine_decorators(
    *(
        _SINGLE_MODEL.add_option(
            f"--{model_name}-det-{name}",
            type=attributes.get("type"),
            metavar=attributes.get("metavar", "NAME"),
            help=f"For {model_name.upper()} only.",
            default_text=f"--det-{name}",
        )
        for model_name in ("a", "b")
        for name, attributes in _DETECTION_OPTIONS.items()
    )
)

add_protocol_options = combine_decorators(
    EVALUATION.add_choice(
        "--protocol",
        PROTOCOLS,
        help="The benchmark whose rules define mAP",
        default_text="that of the ground truth's format",
    ),
    EVALUATION.add_choice(
        "--task",
        TASKS,
        help="The geometry to evaluate",
        default_text="inferred from the predictions",
    ),
    EVALUATION.add_option(
        "--iou",
        metavar="T",
        help="The IoU threshold for a TP (OKS for keypoints): a value such as 0.7, a "
        "comma-separated list, or a range such as 0.5:0.05:0.95.",
        default_text="the protocol's",
    ),
    EVALUATION.add_option(
        "--max-dets",
        type=int,
        metavar="N",
        help="The maximum number of detections per image and class (per image under lvis).",
        default_text="the protocol's",
    ),
    EVALUATION.add_option(
        "--blacklist",
        metavar="FILE",
        help="ImageNet's list of images and classes to exclude from evaluation.",
        default_text="none",
    ),
    EVALUATION.add_option(
        "--sigmas",
        metavar="A,B,...",
        help="The OKS constants, one per keypoint, or coco.",
        default_text="the dataset's kpt_oks_sigmas, or COCO's for its skeleton",
    ),
)
