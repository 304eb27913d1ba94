"""The problems that the public functions report themselves."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

# Options
NON_FINITE_DEFAULT_SCORE = define_usage_error(
    "bad-option", "[[det_score]] must be a finite number, got {value}"
)
INVALID_OPTION_TYPE = define_usage_error(
    "bad-option", "[[{option}]] must be of type {expected}, got {value}"
)
OPTION_BELOW_MINIMUM = define_usage_error(
    "bad-option", "[[{option}]] must be >= {minimum}, got {value}"
)
OPTION_OUT_OF_RANGE = define_usage_error(
    "bad-option", "[[{option}]] must be between {minimum:,} and {maximum:,}, got {value}"
)
OPTION_REQUIRES_DETECTIONS = define_usage_error(
    "bad-option", "[[{option}]] requires detections, but none were given"
)
ANNOTATION_OPTION_UNUSED = define_warning(
    "option-unused", "[[{option}]] has no effect on {format} annotations"
)
DETECTION_OPTION_UNUSED = define_warning(
    "option-unused", "[[det_{option}]] has no effect on these {format} detections"
)
LOADED_DETECTION_OPTION_UNUSED = define_warning(
    "option-unused", "[[det_{option}]] has no effect on detections that are already loaded"
)

# Loading
FILE_ERROR = define_error("file-error", "{reason}")
NESTING_TOO_DEEP = define_error("too-large", "A value is nested too deeply")
NO_IMAGES = define_error(
    "nothing-readable",
    "Found no images",
    "The path was read as {format}. Pass [[format=]] to read it as another format.",
)
IMAGE_DIRECTORY_NOT_FOUND = define_usage_error(
    "bad-option", "[[images_dir]] must be an existing directory"
)

# Dask
DASK_NOT_INSTALLED = define_usage_error(
    "missing-extra", "[[scheduler]] requires Dask", "Install this package with its `dask` extra."
)
SCHEDULER_UNREACHABLE = define_usage_error(
    "no-scheduler", "Cannot connect to a Dask scheduler at {address}: {reason}"
)
CLUSTER_FAILED = define_error(
    "cluster-failed",
    "A task on the Dask cluster was cancelled, or its workers terminated",
    "See the logs of the workers and the scheduler for the cause.",
)

# Evaluation
SPLIT_REQUIRED = define_usage_error(
    "needs-split", "The ground truth has several splits", "Pass [[split=]] with one of {splits}."
)
IMAGE_OUTSIDE_SPLIT = define_info(
    "outside-split", "An image is outside the only split, {split}, and is not evaluated"
)
LOCALISATION_REQUIRES_BOXES = define_usage_error(
    "bad-option", "[[protocol='imagenet-loc']] evaluates only boxes, got [[task={task!r}]]"
)
FIX_REQUIRES_BOXES = define_usage_error(
    "bad-option", "[[det_fix='{fix}']] changes only boxes, but the task is {task}"
)
FIX_APPLIED = define_info(
    "fix-applied", "The detections were corrected on the assumption that {description}"
)
DETECTIONS_SCALED_BY_FILE_SIZE = define_warning(
    "size-mismatch",
    "An image's declared size differs from its file's, so its normalised detections are scaled by "
    "the file's size",
    "If the image files were resized after annotation, evaluate against the original files.",
)
DETECTIONS_SCALED_BY_DECLARED_SIZE = define_warning(
    "size-mismatch",
    "An image's declared size differs from its file's; normalised detections are scaled by the "
    "declared size, since ground-truth boxes exceed the file's",
)
_MISMATCH_MESSAGE = "The detections match the ground truth poorly; it seems that {description}"
LIKELY_MISMATCH = define_warning(
    "likely-mismatch",
    _MISMATCH_MESSAGE,
    "Nothing was changed. With [[det_fix='{fixes}']] AP would be {ap:.4f}.",
)
LIKELY_MISMATCH_IN_MEMORY = define_warning(
    "likely-mismatch",
    _MISMATCH_MESSAGE,
    "Nothing was changed. With the detections saved and passed to [[dtk.evaluate()|dtk eval]] "
    "with [[det_fix='{fixes}']], AP would be {ap:.4f}.",
)
LIKELY_MISMATCH_STREAMED = define_warning(
    "likely-mismatch",
    _MISMATCH_MESSAGE,
    "Nothing was changed. Predictions must be in the format that boxes= names, and in the pixels "
    "of the ground truth's images. With a loaded ground truth, normalised=True accepts fractions.",
)

# Writing
OUTPUT_FORMAT_REQUIRED = define_usage_error(
    "needs-format",
    "The output format cannot be inferred from the output path",
    "Pass [[{parameter}=|--to]] with one of {formats}.",
)
PIXEL_CONVENTION_UNSUPPORTED = define_usage_error(
    "bad-option",
    "{format} is always written with continuous coordinates, "
    "got [[{parameter}={pixels!r}|--to-pixels {pixels}]]",
    "Omit [[{parameter}|--to-pixels]].",
)
BOX_CLIPPED_TO_ORIGIN = define_warning(
    "box-clipped",
    "A box was clipped to the image: its file has one-based pixel coordinates, but contains a 0",
    "If the tool that wrote the files counts from 0, read them with [[pixels='continuous']].",
)
_STRICT_MESSAGE = "Nothing was written, because [[strict=True]] allows no loss"
STRICT_CONVERSION_REJECTED = define_error(
    "strict",
    _STRICT_MESSAGE,
    "Omit [[strict]] to accept these losses, or write coco or parquet.",
)

# Editing
STRICT_EDIT_REJECTED = define_error(
    "strict", _STRICT_MESSAGE, "Omit [[strict]] to accept these losses."
)
CONFLICTING_IMAGE_OPTIONS = define_usage_error(
    "bad-option", "[[{names_option}]] and [[{list_option}]] are mutually exclusive"
)
TOO_FEW_DATASETS = define_usage_error(
    "bad-option", "Merging requires at least 2 datasets, got {dataset_count}"
)

# Drawing
_IMAGE_FILE_HINT = (
    "Pass [[images_dir=]] with the directory of the image files, or [[blank=True]] to draw on a "
    "blank background."
)
NO_IMAGE_FILES = define_usage_error(
    "missing-image", "Found no image file to draw on", _IMAGE_FILE_HINT
)
IMAGE_FILE_MISSING = define_warning(
    "missing-image", "An image file was not found, so the image is not drawn", _IMAGE_FILE_HINT
)
IMAGE_NOT_DRAWN = define_warning("not-drawn", "An image cannot be drawn")
DRAWING_LIMITED = define_info(
    "limited", "Only {limit:,} of {image_count:,} images are drawn", "Pass [[limit=0]] for all."
)
UNKNOWN_IMAGE = define_usage_error(
    "unknown-image",
    "[[image={name!r}]] matches no image, or more than one",
    "The first image is named {first_name}.",
)
