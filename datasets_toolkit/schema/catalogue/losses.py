"""Data that an output format cannot store. `table` is the name of a dataset table."""

from datasets_toolkit.schema.catalogue.template import (
    define_info,
    define_usage_error,
    define_warning,
)

LAYOUT_UNSUPPORTED = define_usage_error(
    "bad-option", "{format} cannot be written with [[layout={layout!r}]]", "Omit [[layout]]."
)
CAPTION_DROPPED = define_warning("captions-dropped", "A caption was dropped")
IMAGE_LABEL_DROPPED = define_warning("labels-dropped", "An image-level label was dropped")
SPLIT_DROPPED = define_warning("split-dropped", "A split was dropped")
METADATA_DROPPED = define_warning("metadata-dropped", "A dataset-level metadata field was dropped")
FLAG_DROPPED = define_warning(
    "flag-dropped",
    "The `{field}` flag was dropped, so a flagged object became an ordinary object",
    "Training and evaluation will now count these objects. [[dtk.filter()|dtk filter]] can remove "
    "them.",
)
CROWD_OMITTED = define_warning(
    "object-dropped",
    "A crowd or group-of region was omitted, because this format cannot mark it",
    "[[crowds='keep']] writes each as one ordinary object.",
)
CROWD_OMITTED_ON_REQUEST = define_warning(
    "object-dropped", "A crowd or group-of region was omitted, as [[crowds='omit']] requests"
)
CROWD_WRITTEN_AS_GROUP = define_warning(
    "flag-changed", "The `crowd` flag was written as `group_of`, which is evaluated differently"
)
MASK_DROPPED = define_warning("mask-dropped", "The `mask` field of objects was dropped")
KEYPOINTS_DROPPED = define_warning(
    "keypoints-dropped", "The `keypoints` field of objects was dropped"
)
ID_DROPPED = define_warning("id-renumbered", "The `id` field of {table} was dropped")
SEQUENTIAL_ID_DROPPED = define_info(
    "id-renumbered", "The `id` field of {table} was dropped, but it was only the row number"
)
FIELD_DROPPED = define_warning("field-dropped", "The `{field}` field of {table} was dropped")
DERIVABLE_SUPERCATEGORY_DROPPED = define_info(
    "field-dropped",
    "The `supercategory` field was dropped, but it can be derived from the class name",
)
OTHER_FIELDS_DROPPED = define_warning(
    "field-dropped", "Further extra fields of {table} were dropped"
)
PRIVATE_DATA_OMITTED = define_info(
    "private-dropped",
    "A field with private data was omitted",
    "[[keep_private=True]] carries it into a format that can store it. [[images='copy']] writes an "
    "embedded image as a file.",
)

MINOR_CODES = ("field-dropped", "metadata-dropped", "id-renumbered")
"""Losses that do not affect training. They are listed after the others."""
