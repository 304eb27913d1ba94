"""Problems of detecting a format, and of the steps that every reader shares."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

UNKNOWN_FORMAT = define_usage_error(
    "unknown-format", "[[{option}]] must be one of {choices}, got {name!r}"
)
ANNOTATIONS_NOT_RECOGNISED = define_error(
    "nothing-readable",
    "Found no annotations in a known format",
    "Check the path, or set [[format=]] to one of {choices}.",
)
DETECTIONS_NOT_RECOGNISED = define_error(
    "nothing-readable",
    "Found no detections in a known format",
    "Check the path, or set [[det_format=]] to one of {choices}.",
)
AMBIGUOUS_FORMAT = define_usage_error(
    "ambiguous-format",
    "The directory has annotations as {formats}, and they do not agree",
    "Choose one with [[format=]], or pass the path of its files.",
)
AMBIGUOUS_DETECTION_FORMAT = define_usage_error(
    "ambiguous-format",
    "The path has detections as {formats}",
    "Choose one with [[det_format=]], or pass the path of its files.",
)
ONLY_UNREAD_LABELS = define_usage_error(
    "ambiguous-format",
    "Found no objects as {format}, but other files could hold labels",
    "Pass the path of those files, or name the format with [[format=]].",
)
PREDICTIONS_AMONG_LABELS = define_usage_error(
    "ambiguous-format",
    "The directory has both labels and scored predictions for the same images",
    "Pass the path of the labels alone, or move the predictions out of the directory.",
)
NORMALISED_BOXES = define_error(
    "normalised-boxes",
    "Every box is normalised to the range 0 to 1, but this format's coordinates are in pixels",
    "Multiply the coordinates by the image's width and height and, if x and y are the centre as "
    "in YOLO, subtract half the size.",
)
UNSUPPORTED_LABELS = define_error(
    "nothing-readable",
    "Found files that could hold labels, but their format is not supported",
    "Export the labels as one of {choices}. If they are, set [[format=]] to see the error.",
)
NO_LABEL_FILES = define_error("nothing-readable", "Found no label files of this format")
EMPTY_FILE = define_error("nothing-readable", "A file is empty")
EMPTY_SPLIT = define_error("nothing-readable", "The split {split!r} has no images")
LABEL_FILE_NOT_READ = define_warning(
    "other-formats",
    "A file could hold labels, and was not read",
    "To read it, pass its path or set [[format=]].",
)
LIST_NOT_READ = define_warning(
    "not-read", "A file could hold a split or a class list, and was not read"
)

EMPTY_CLASS_LIST = define_error("class-list", "A class list is empty")
BLANK_LINE_IN_CLASS_LIST = define_error(
    "class-list",
    "A class list has a blank line, so the indices of the names after it are ambiguous",
    "Remove the line, or put a class name on it.",
)
DUPLICATE_IN_CLASS_LIST = define_error("class-list", "A class list has a duplicate name or id")
MALFORMED_CLASS_MAP_LINE = define_error("malformed", "A class map line is not `wnid id name`")
MALFORMED_JSON_CLASS_LIST = define_error(
    "class-list",
    "A JSON class list must be a list of names, or have `id2label` with the keys 0 to N - 1",
)
LABEL_MAP_UNSUPPORTED = define_error(
    "class-list",
    "A TensorFlow label map is not read, because its ids start at 1 and class indices at 0",
    "Pass a file with one class name per line, in index order.",
)
CLASS_LIST_REORDERED = define_usage_error(
    "class-list",
    "[[names=]] lists the dataset's own classes in another order, which would relabel its objects",
    "To renumber the classes, use [[class_order=]]. To rename them, filter with [[rename=]].",
)
CATEGORY_IDS_DIFFER = define_warning(
    "category-ids-differ",
    "Category ids differ between the splits, so categories are matched by name only",
)
NO_CLASS_LIST = define_warning(
    "no-class-names",
    "Found no class list, so each class is named by its index",
    "Set [[names=]] to a file with one class name per line, or to a data.yaml.",
)
INVALID_CLASS_INDEX = define_error(
    "class-index", "A class index is not an integer from 0 to {max_index:,}"
)
CLASS_INDEX_NOT_IN_LIST = define_error(
    "class-index",
    "A class index is not an integer from 0 to {max_index:,}, the last index of the class list",
    "Set [[names=]] to the complete class list, in index order.",
)
CLASS_NOT_IN_LIST = define_error(
    "unknown-category",
    "An object's class is not in the class list",
    "Add it to the list, or skip these objects with [[skip_invalid=True]].",
)
LABEL_CLASS_NOT_IN_LIST = define_error(
    "unknown-category",
    "An image-level label's class is not in the class list",
    "Add it to the list, or skip these labels with [[skip_invalid=True]].",
)
CLASS_APPENDED = define_warning(
    "unknown-category", "An object's class is not in the dataset's class list, so it is appended"
)
CLASS_CASE_DIFFERS = define_warning(
    "class-respelt",
    "An object's class differs from the class list in letter case, so the list's spelling is used",
)

IMAGE_PATH_REBASED = define_info(
    "path-rebased", "An image's declared directory does not exist, so its file was found without it"
)
SIZE_FROM_IMAGE_FILE = define_info(
    "size-from-picture", "An image has no declared size, so it was read from the image file"
)
UNREADABLE_IMAGE_SIZE = define_warning(
    "unreadable-image",
    "An image has no declared size, and its image file's cannot be read",
    "Replace the file, or take the sizes from another dataset with [[sizes_from=]].",
)
SIZE_MISMATCH = define_warning(
    "size-mismatch",
    "An image's declared size differs from its image file's",
    "The annotations are taken to refer to the declared size. Correct it if they do not.",
)
ORIENTATION_RESET = define_warning(
    "size-mismatch",
    "An image is annotated before its EXIF rotation, so its file is copied without that rotation",
)
SIZE_BEFORE_ROTATION = define_warning(
    "size-mismatch",
    "An image's declared size is that of its image file before EXIF rotation",
    "Ultralytics and LabelMe apply the rotation, so they will misplace these annotations.",
)
