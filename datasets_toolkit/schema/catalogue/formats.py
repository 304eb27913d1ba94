"""Problems that several formats share."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_usage_error,
    define_warning,
)

NO_INPUT_FILES = define_error("nothing-readable", "Found no {file_type} file")
FILE_READ_ERROR = define_error("file-error", "Cannot read a file: {reason}")
FILE_TOO_LARGE = define_error(
    "too-large", "The {file_type} exceeds the size limit of {max_megabytes:,} MB"
)
NESTING_TOO_DEEP = define_error(
    "too-large", "A {file_type} file is nested more than {max_depth} levels deep"
)
UNKNOWN_ENCODING = define_usage_error(
    "encoding", "[[encoding]] must be the name of a text encoding, got {encoding!r}"
)
WRONG_ENCODING = define_error(
    "encoding",
    "A file cannot be decoded as {encoding} text",
    "Pass its encoding, such as [[encoding='cp1252']] or [[encoding='utf-16']].",
)
COLUMN_NOT_READ = define_warning("not-read", "An unknown column is not read")
NON_FINITE_NUMBER = define_error("not-finite", "A number is NaN or infinite")
AMBIGUOUS_NUMBER = define_error(
    "malformed",
    "A number is ambiguous, because its comma may be a thousands or a decimal separator",
    "Write it without thousands separators, and with a decimal point.",
)
MISSING_SCORE = define_error(
    "missing-field",
    "A detection has no confidence score",
    "Set [[det_score=1]] to give each such detection that score.",
)
NO_SCORES = define_error(
    "no-scores",
    "The detections have no confidence scores",
    "Give each detection a score. If this is the ground truth, swap the two arguments.",
)
OUTPUT_TOO_LARGE = define_error(
    "too-large",
    "An output file would exceed a size limit of its format's reader",
    "Write coco or parquet instead.",
)
IMAGE_FILE_NAMED_AFTER_LABEL = define_warning(
    "picture-renamed", "An image file is renamed to match its label file, as this format requires"
)
NON_FINITE_WRITTEN_AS_NULL = define_warning(
    "not-finite",
    "A NaN or infinite value is written as null, because JSON cannot represent it",
    "Write parquet to keep it.",
)
UNENCODABLE_TEXT = define_error(
    "encoding",
    "A name or value is not valid UTF-8, which {format_name} requires",
    "Rename the file or class, or correct the value.",
)
