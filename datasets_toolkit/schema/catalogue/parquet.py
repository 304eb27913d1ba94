"""Problems in reading and writing Parquet datasets."""

from datasets_toolkit.schema.catalogue.template import define_error, define_usage_error

PYARROW_MISSING = define_usage_error(
    "missing-extra",
    "Parquet requires the pyarrow package",
    "Install it with: pip install 'datasets-toolkit[parquet]'",
)
NEGATIVE_IMAGE_SIZE = define_error("malformed", "An image's width or height is negative")
INVALID_LABEL_STATUS = define_error("malformed", "An image-level label's status must be 0, 1 or 2")
NON_FINITE_OBJECT = define_error(
    "not-finite", "A coordinate, area or score is missing or not finite"
)
MALFORMED_OBJECT = define_error("malformed", "An object has an invalid flag, mask or keypoint list")
VALUE_TOO_DEEP = define_error(
    "too-large",
    "A value is nested more than {max_depth} levels deep, which Parquet cannot store",
    "Write coco instead.",
)
UNKNOWN_IMAGE = define_error("unknown-image", "A row's `image` key is not in the images table")
UNKNOWN_CATEGORY = define_error(
    "unknown-category", "A row's `category` key is not in the categories table"
)
UNSUPPORTED_VERSION = define_error(
    "later-version",
    "The dataset was written by a later release of datasets-toolkit",
    "Upgrade datasets-toolkit to read it.",
)
TABLE_TOO_LARGE = define_error(
    "too-large",
    "A table has more than {max_rows:,} rows or {max_values:,} values",
    "Divide the dataset into smaller ones.",
)
CORRUPT_FILE = define_error(
    "malformed", "A Parquet file is corrupt, or its columns do not match the schema"
)
NOT_A_DATASET = define_error(
    "nothing-readable",
    "The path is not a Parquet dataset written by dtk",
    "Pass the whole directory that [[dtk.convert(to='parquet')|dtk convert --to parquet]] wrote, "
    "including {manifest}.parquet.",
)
