"""Problems of the `dtk` command itself and of the `report` package."""

from datasets_toolkit.schema.catalogue.template import define_error, define_usage_error

UNKNOWN_TABLE = define_usage_error("bad-option", "table must be one of {choices}, got {table!r}")
INVALID_COMMAND_LINE = define_usage_error("bad-option", "{parser_error}")
DUPLICATE_EXPORT_PATH = define_usage_error(
    "bad-output",
    "[[plots]], [[csv]] and [[markdown]] must have different paths, got {path!r} twice",
)
INVALID_STDOUT_EXPORT = define_usage_error(
    "bad-output",
    "Standard output takes only one of [[json]], [[csv='-']] and [[markdown='-']], and no plots",
)
STDOUT_CLOSED = define_error("file-error", "Standard output is closed")
STDOUT_WRITE_FAILED = define_error("file-error", "Writing to standard output failed: {reason}")
OUT_OF_MEMORY = define_error("too-large", "The process ran out of memory")
INTERRUPTED_BEFORE_WRITING = define_error("interrupted", "Interrupted before writing any file")
INTERRUPTED_AFTER_WRITING = define_error("interrupted", "Interrupted after writing {paths}")
