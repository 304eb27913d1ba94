"""Problems in reading CSV files, whatever their format."""

from datasets_toolkit.schema.catalogue.template import define_error, define_warning

LINE_TOO_LONG = define_error("too-large", "A line is longer than {max_length:,} characters")
TOO_MANY_COLUMNS = define_error("too-large", "A CSV file has more than {max_columns:,} columns")
DUPLICATE_COLUMN = define_error("malformed", "Two columns have the same name")
SHORT_ROW = define_warning(
    "short-row", "A row has fewer cells than the header, so its last columns are read as empty"
)
MALFORMED_ROW = define_error(
    "malformed",
    "A row does not match the header's columns",
    "Quote each cell that contains the delimiter or a decimal comma.",
)
NON_FINITE_CELL = define_error("not-finite", "A cell is empty or is not a finite number")
