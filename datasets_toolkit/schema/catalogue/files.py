"""Problems of source paths and of the output gate."""

from datasets_toolkit.schema.catalogue.template import define_error, define_usage_error

_OTHER_PATH_HINT = "Choose another output path."
_OUTSIDE_SOURCE_HINT = "Choose an output path outside the source."

SOURCE_NOT_FOUND = define_error("not-found", "No such file or directory")
SOURCE_IS_SPECIAL_FILE = define_error(
    "not-a-file",
    "The source is neither a regular file nor a directory",
    "Save its content to a file first.",
)

OUTPUT_IS_SPECIAL_FILE = define_usage_error(
    "bad-output", "The output is neither a regular file nor a directory", _OTHER_PATH_HINT
)
OUTPUT_REPLACES_ESSENTIAL_DIRECTORY = define_usage_error(
    "bad-output", "The output would replace the {role} directory", "Name a new directory inside it."
)
OUTPUT_FILE_IS_DIRECTORY = define_usage_error(
    "bad-output", "The output is a directory, but a file is to be written", "Give a file name."
)
OUTPUT_REPLACES_SOURCE = define_usage_error(
    "output-is-source", "The output would replace a part of its source", _OUTSIDE_SOURCE_HINT
)
OUTPUT_INSIDE_SOURCE = define_usage_error(
    "output-is-source", "The output would lie inside its source", _OUTSIDE_SOURCE_HINT
)
OUTPUT_ADDS_TO_SOURCE = define_usage_error(
    "output-is-source", "The output would add files that its source reads", _OUTSIDE_SOURCE_HINT
)
OUTPUT_EXISTS = define_usage_error(
    "output-exists",
    "The output exists already",
    "Pass [[force=True]] to replace it, with everything in it.",
)
OUTPUT_NOT_RECOGNISED = define_usage_error(
    "output-exists",
    "The output exists, and is not recognised as an earlier output of this kind",
    "Choose another path, or delete it yourself. [[force=True]] replaces only an earlier output.",
)
WRITE_FAILED = define_error("file-error", "The output could not be written")
