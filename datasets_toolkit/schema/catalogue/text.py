"""Problems in text files: rows of numbers, YAML, and the plain text format.

`option_prefix` is "det_" for detections and "" otherwise.
"""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

YAML_TOO_LARGE = define_error(
    "too-large",
    "A YAML file has more than {max_values:,} values with aliases expanded, or is nested more "
    "than {max_depth} levels deep",
)
INVALID_YAML = define_error("malformed", "A dataset's YAML file is invalid")
INVALID_NUMBER = define_error(
    "malformed",
    "A row is missing a number, or has a value that is not a finite number",
    "Separate the numbers with spaces, use a decimal point, and remove any header line.",
)
BOX_FORMAT_REQUIRED = define_usage_error(
    "needs-boxes",
    "[[{option_prefix}boxes]] is required, because plain text files do not declare their box "
    "format",
    "Pass [[{option_prefix}boxes='xyxy']] for two corners, xywh for the top left corner and the "
    "size, or cxcywh for the centre and the size. If these are YOLO files, with any confidence "
    "last, pass [[{option_prefix}format='yolo']].",
)
MALFORMED_ROW = define_error(
    "malformed",
    "A row is not a class and four coordinates",
    "If a class name ends in a number, join the two with an underscore.",
)
MALFORMED_SCORED_ROW = define_error(
    "malformed",
    "A row is not a class, a confidence and four coordinates",
    "If a class name ends in a number, join the two with an underscore.",
)
NORMALISED_ASSUMED = define_info(
    "fractions", "Most coordinates are at most 2, so they were read as normalised by the image size"
)
UNLIKELY_BOX_FORMAT = define_warning(
    "box-layout",
    "Many boxes are outside their images when read as {box_format}, but not as {likely_format}",
    "Check whether [[{option_prefix}boxes='{likely_format}']] is correct.",
)
