"""Problems of running a detector on a dataset's images."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

_FUNCTION_HINT = "Pass module:function, or path/to/file.py:function."
_IMAGES_HINT = "Pass [[images_dir=]] with the directory that contains the image files."

VALUE_BELOW_MINIMUM = define_usage_error(
    "bad-option", "[[{option}]] must be >= {minimum}, got {value!r}"
)
OUTPUT_NOT_JSON = define_usage_error(
    "bad-output", "[[out]] must be a file name that ends in .json, for COCO results"
)
OUTPUT_NOT_WRITABLE = define_usage_error("bad-output", "[[out]] is not in a writable directory")
INVALID_FUNCTION_NAME = define_usage_error(
    "bad-option", "{name!r} is not the name of a function", _FUNCTION_HINT
)
MODULE_FILE_NOT_FOUND = define_usage_error(
    "not-found", "The Python file does not exist", _FUNCTION_HINT
)
IMPORT_FAILED = define_usage_error("bad-function", "Cannot import {name}")
NOT_CALLABLE = define_usage_error("bad-function", "{name} is not callable", _FUNCTION_HINT)

NO_IMAGE_FILES = define_usage_error("missing-image", "No image file was found", _IMAGES_HINT)
MISSING_IMAGE_FILE = define_error(
    "missing-image",
    "An image file was not found, so the detector cannot run on it",
    _IMAGES_HINT + " [[skip_invalid=True]] counts its objects as false negatives.",
)
UNDECODABLE_IMAGE = define_error(
    "unreadable-image",
    "An image file cannot be decoded",
    "[[skip_invalid=True]] counts its objects as false negatives.",
)
EXIF_APPLIED = define_info("exif-rotation", "An image was transposed by its EXIF orientation")
SIZE_MISMATCH = define_warning(
    "size-mismatch",
    "An image file's size differs from the ground truth's, and detections are not rescaled",
)
DETECTOR_FAILED = define_error("detector-failed", "The detector raised an exception on {image}")
PREDICTION_NOT_A_DICT = define_error(
    "malformed",
    "A detector must return one dict of boxes, labels and scores",
    "For an image without detections, return empty lists.",
)
PREDICTION_COUNT_MISMATCH = define_error(
    "malformed", "A detector must return one dict for each image of the batch"
)
