"""Problems of the steps that every writer shares."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

UNSAFE_OUTPUT_PATH = define_error("bad-output", "A name would lead outside the output")
NO_IMAGE_FILES = define_usage_error(
    "missing-image",
    "[[images=]] requires image files, but none was found",
    "Pass the directory of the image files as [[images_dir= when loading|--images-dir]].",
)
MISSING_IMAGE_FILE = define_warning(
    "missing-image",
    "An image file was not found, so it is missing from the output",
    "Pass the directory of the image files as [[images_dir= when loading|--images-dir]].",
)
OUTPUT_CANNOT_STORE_IMAGES = define_usage_error(
    "bad-option",
    "[[images=]] requires an output directory that can store image files",
    "Pass a directory as the output, or omit [[images=]].",
)
IMAGE_NOT_CONVERTIBLE = define_error(
    "unreadable-image", "An image file must be converted to PNG, but cannot be decoded"
)
LABEL_FILE_RENAMED = define_warning(
    "image-renamed",
    "An image's label file is renamed, because its name is a duplicate or is not a safe file name",
)
IMAGE_PATH_CHANGED = define_warning(
    "image-renamed", "An image file's path is changed to be safe and unique within the output"
)
SPLIT_OVERLAP_DROPPED = define_warning(
    "split-dropped",
    "A split is fully or partly dropped, because this format stores one split per image",
)
SPLIT_NAME_UNSUPPORTED = define_warning(
    "split-dropped", "A split is fully or partly dropped, because this format cannot store its name"
)
CLASSES_MERGED = define_warning(
    "classes-merged",
    "Classes with the same name are merged, because this format identifies classes by name",
)
CLASS_RENAMED = define_warning(
    "class-renamed",
    "A class is renamed, because its name is blank or has outer whitespace or control characters",
)
EMPTY_SPLIT_DROPPED = define_warning("split-dropped", "An empty split is dropped")
SPLIT_RENAMED = define_warning(
    "split-renamed",
    "A split is renamed, because its name is a duplicate or is not a safe file name",
)
SIZE_NOT_STORED = define_info(
    "size-not-stored",
    "This format stores no image sizes or extensions, so readers need the image files",
    "Pass [[images='copy']] or [[images='link']], or add the image files yourself.",
)
