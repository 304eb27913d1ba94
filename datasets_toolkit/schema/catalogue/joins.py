"""Problems of joining detections to the ground truth's images, classes and coordinate units."""

from datasets_toolkit.schema.catalogue.tables import SIZES_HINT
from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_usage_error,
    define_warning,
)

MISSING_SCORES = define_error(
    "no-scores",
    "The detections have no confidence scores",
    "Set [[det_score=1]] to give each detection that score. If this is the ground truth, swap the "
    "two arguments.",
)
COORDINATE_UNITS_DIFFER = define_usage_error(
    "unknown-size",
    "Either the detections or the ground truth use normalised coordinates and the other pixels, "
    "but the size of an image is unknown",
    SIZES_HINT,
)

# Images.

MISSING_TRUTH_IMAGE_IDS = define_usage_error(
    "no-image-ids",
    "The detections identify images by numeric id, but the ground truth has no image ids",
    "Evaluate against the file that defines the ids, or add a file_name to each detection. "
    "If the numbers are the image file names, pass [[det_format='ultralytics']].",
)
IMAGE_COUNT_MISMATCH = define_error(
    "image-count",
    "The detections file must have one line for each ground-truth image, in file-name order",
)
AMBIGUOUS_IMAGE = define_error(
    "ambiguous-image",
    "A detection's image name does not identify exactly one image",
    "Name images by relative path in both the detections and the ground truth, or select one "
    "split with [[split=]].",
)

_UNKNOWN_IMAGE_MESSAGE = "A detection refers to an image that is not in the ground truth"
SOME_IMAGES_UNKNOWN = define_error(
    "unknown-image",
    _UNKNOWN_IMAGE_MESSAGE,
    "The detections probably cover more images than this split; [[skip_invalid=True]] drops the "
    "detections of the other images.",
)
ALL_IMAGES_UNKNOWN = define_error(
    "unknown-image",
    _UNKNOWN_IMAGE_MESSAGE,
    "No image matches, so the detections are probably for another dataset or split. "
    "The ground truth has images such as {image_name!r}.",
)
EMPTY_TRUTH_IMAGES = define_error(
    "unknown-image",
    _UNKNOWN_IMAGE_MESSAGE,
    "The ground truth has no images, so the detections are probably for another dataset or split.",
)

# Classes.

_CLASS_LIST_OPTION = "[[det_names=]]"
_CLASS_LIST_HINT = (
    f"Pass the model's class names with {_CLASS_LIST_OPTION}: one name per line, from class 0."
)
MISSING_TRUTH_CLASS_LIST = define_usage_error(
    "needs-names",
    "The detections identify classes by index, but the ground truth declares no class list",
    _CLASS_LIST_HINT,
)
MISSING_TRUTH_CLASS_IDS = define_usage_error(
    "needs-names",
    "The detections identify classes by numeric id, but the ground truth has no class ids",
    "Evaluate against the file that defines the ids. If the detections are Ultralytics' "
    "predictions.json, pass [[det_format='ultralytics']]. If the ids are 0-based class indices, "
    f"pass the model's class names with {_CLASS_LIST_OPTION}.",
)
CLASS_LIST_UNUSED = define_usage_error(
    "names-unused", f"{_CLASS_LIST_OPTION} requires detections whose classes are integers"
)
CLASS_INDEX_OUT_OF_RANGE = define_error(
    "class-index",
    "A class index is out of range for the list of {class_count} class names",
    f"Pass the model's complete class list, in index order, with {_CLASS_LIST_OPTION}.",
)
AMBIGUOUS_CLASS = define_error(
    "ambiguous-category",
    "A detection's class name matches more than one ground-truth class",
    "Give the ground-truth classes distinct names.",
)
UNKNOWN_CLASS = define_warning(
    "unknown-category",
    "A detection's class is not in the ground truth, so it is excluded from mAP and every other "
    "mean over classes",
    "The ground-truth classes include {class_names}.",
)
