"""Problems of the streaming evaluator, and of the predictions that a detector returns."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

_NAMES_OPTION = "[[names= (det_names= in dtk.run)|--det-names]]"
_LABELS_HINT = (
    f"Pass the model's class names as {_NAMES_OPTION}. Or pass [[labels='indices']] if the labels "
    "index the ground truth's class list, or [[labels='ids']] if they are its class ids."
)

OPTION_NEEDS_TRUTH = define_usage_error(
    "bad-option", "[[{option}]] requires a ground truth dataset, but truth is None"
)
UNSUPPORTED_PROTOCOL = define_usage_error(
    "bad-option",
    "Evaluator does not support [[protocol='imagenet-loc']], which does not rank detections",
    "Use dtk.evaluate.",
)
TRUTH_FROM_BOTH_OR_NEITHER = define_usage_error(
    "bad-option",
    "Exactly one of truth and targets must be given",
    "Pass targets to every update(), or truth to Evaluator().",
)
NAMES_WITH_LABELS = define_usage_error(
    "bad-option", "Class names and [[labels={labels!r}]] are mutually exclusive"
)
CATEGORIES_WITH_TRUTH = define_usage_error(
    "bad-option", "names must be a list of class names when truth is given, got a Categories table"
)
NORMALISED_MASKS = define_usage_error(
    "bad-option", "[[normalised=True]] does not apply to [[task='segm']]: masks are in pixels"
)
TRUTH_WITHOUT_CLASS_IDS = define_usage_error(
    "needs-names",
    "[[labels='ids']] requires class ids, but the ground truth has none",
    f"Pass the model's class names as {_NAMES_OPTION}.",
)
TRUTH_WITHOUT_CLASS_LIST = define_usage_error(
    "needs-names",
    "[[labels='indices']] requires an ordered class list, but the ground truth has none",
    f"Pass the model's class names as {_NAMES_OPTION}.",
)
INCOMPATIBLE_STATES = define_usage_error(
    "bad-merge", "Evaluators that differ in their {setting} cannot be merged"
)

NOT_A_LIST_OF_DICTS = define_error(
    "malformed", "The {role}s must be a list with one dict for each image"
)
BATCH_LENGTH_MISMATCH = define_error(
    "malformed", "A batch must have one target for each prediction"
)
IMAGE_ID_MISMATCH = define_error("malformed", "A prediction's image_id differs from its target's")
MISSING_KEY = define_error("missing-field", "A {role} lacks a required key")
INVALID_VALUE = define_error("malformed", "A {role} has an invalid value")
UNKNOWN_IMAGE_ID = define_error(
    "unknown-image",
    "A prediction's image_id does not identify exactly one ground truth image",
    "Set image_id to the image's id or name, such as {example!r}.",
)
AMBIGUOUS_LABEL = define_error(
    "unknown-category", "A label matches several classes", "Give the classes distinct names."
)
INTEGER_LABEL_WITHOUT_NUMBERING = define_error(
    "unknown-category",
    "A label is an integer, but the ground truth has neither class ids nor a class list",
    f"Pass the model's class names as {_NAMES_OPTION}.",
)
UNKNOWN_CLASS_ID = define_error("unknown-category", "A label is not a class id", _LABELS_HINT)
LABEL_OUT_OF_RANGE = define_error(
    "unknown-category",
    "A label is outside the class list",
    f"Pass the model's complete class list, starting with class 0, as {_NAMES_OPTION}.",
)
UNKNOWN_CLASS = define_warning(
    "unknown-category", "A label matches no known class", "The known classes include {examples}."
)
IMAGE_NOT_SEEN = define_info(
    "image-not-seen", "An image was in no batch, so its objects count as false negatives"
)
