"""Problems of a dataset's tables: invalid columns, split lookup, unknown image sizes and masks."""

from collections.abc import Mapping

from datasets_toolkit.geometry import mask_codes
from datasets_toolkit.schema.catalogue.template import (
    ProblemTemplate,
    define_error,
    define_usage_error,
    define_warning,
)

# Tables that were built or edited in Python. `label` is an expression such as `objects.box`.

MISSING_COLUMN = define_error("missing-field", "{label} is required, got None")
WRONG_TYPE = define_error("malformed", "{label} must be of type {expected}, got {actual}")
WRONG_CELL_TYPE = define_error("malformed", "Each value of {label} must be of type {expected}")
WRONG_SHAPE = define_error("malformed", "{label} must have shape {expected}, got {actual}")
UNEQUAL_ROW_LENGTHS = define_error("malformed", "The rows of {label} differ in length")
NON_NUMERIC_COLUMN = define_error("malformed", "{label} must be numeric, got dtype {dtype}")
INEXACT_CAST = define_error("malformed", "{label} cannot be cast to {dtype} exactly")
NON_FINITE_VALUE = define_error("not-finite", "{label} is not finite")
VALUE_BELOW_MINIMUM = define_error("malformed", "{label} must be >= {minimum}")
VALUE_OUT_OF_RANGE = define_error("malformed", "{label} must be from {minimum} to {maximum}")
INVALID_OFFSETS = define_error(
    "malformed", "{label}.offsets must ascend from 0 to the item count, {item_count:,}"
)
INVALID_KEYPOINT_LENGTH = define_error(
    "malformed", "The length of each row of {label} must be a multiple of 3 (x, y, visibility)"
)
IMAGE_INDEX_OUT_OF_RANGE = define_error(
    "unknown-image", "{label} must be a row index into images, whose length is {row_count:,}"
)
CATEGORY_INDEX_OUT_OF_RANGE = define_error(
    "unknown-category", "{label} must be a row index into categories, whose length is {row_count:,}"
)
NON_STRING_SPLIT_NAME = define_error(
    "malformed", "The key of {label} must be of type str, got {actual}"
)
BOOLEAN_SPLIT_ROWS = define_error("malformed", "{label} must be row indices, got a boolean mask")

# Split lookup.

AMBIGUOUS_SPLIT = define_usage_error(
    "ambiguous-split", "Several splits match {split!r}", "Choose one of: {split_names}."
)
UNKNOWN_SPLIT = define_usage_error(
    "unknown-split", "No split is named {split!r}", "The dataset's splits are {split_names}."
)
NO_SPLITS = define_usage_error(
    "unknown-split", "No split is named {split!r}", "The dataset has no splits."
)

# Unknown image sizes.

SIZES_HINT = (
    "Put the image files next to the label files, or pass "
    "[[images_dir= or sizes_from= when loading|--images-dir or --sizes-from]]."
)
"""The hint of every template that reports an unknown image size."""

PIXEL_COORDINATES_REQUIRED = define_usage_error(
    "unknown-size",
    "{operation} requires pixel coordinates, but the size of an image is unknown",
    SIZES_HINT,
)
IMAGE_SIZE_REQUIRED = define_usage_error(
    "unknown-size", "{operation}: the size of an image is unknown", SIZES_HINT
)

# Masks. These templates have no placeholders.

TOO_FEW_POLYGON_VERTICES = define_warning(
    "short-polygon", "A polygon has fewer than 3 vertices, so it covers no pixels"
)
INVALID_RLE_TEXT = define_error(
    "malformed-mask",
    "A mask's compressed RLE string is malformed",
    "Convert the `counts` bytes from pycocotools with .decode(), not with str().",
)
INVALID_RLE_TOTAL = define_error(
    "malformed-mask", "A mask's run lengths do not sum to its height * width"
)
MASK_SIZE_MISMATCH = define_error(
    "mask-size",
    "A mask's size differs from its image's size",
    "`size` is [height, width]. Resize each mask to its image before encoding it.",
)
INVALID_MASK_SIZE = define_error(
    "mask-size",
    "The height or width of a mask or its image is not between 1 and "
    f"{mask_codes.MAX_IMAGE_DIMENSION:,} pixels",
)
ODD_POLYGON_COORDINATE_COUNT = define_error(
    "malformed-mask", "A polygon has an odd number of coordinates"
)
POLYGON_VERTEX_OUT_OF_RANGE = define_error(
    "absurd-coordinate",
    "A polygon coordinate is NaN or exceeds "
    f"{mask_codes.MAX_IMAGE_DIMENSION:,} pixels in magnitude",
)
POLYGON_OUTLINE_TOO_LONG = define_error(
    "too-large",
    f"A mask's outline crosses pixel columns more than {mask_codes.MAX_CROSSINGS:,} times",
)

MASK_PROBLEMS: Mapping[int, ProblemTemplate] = {
    mask_codes.TOO_FEW_VERTICES: TOO_FEW_POLYGON_VERTICES,
    mask_codes.INVALID_RLE_TEXT: INVALID_RLE_TEXT,
    mask_codes.INVALID_RLE_TOTAL: INVALID_RLE_TOTAL,
    mask_codes.SIZE_MISMATCH: MASK_SIZE_MISMATCH,
    mask_codes.INVALID_SIZE: INVALID_MASK_SIZE,
    mask_codes.ODD_COORDINATE_COUNT: ODD_POLYGON_COORDINATE_COUNT,
    mask_codes.VERTEX_OUT_OF_RANGE: POLYGON_VERTEX_OUT_OF_RANGE,
    mask_codes.OUTLINE_TOO_LONG: POLYGON_OUTLINE_TOO_LONG,
}
"""The template for each non-zero value of `MaskMeasurements.error_code`."""
