"""Problems of the pycocotools-compatible classes, which have no command-line interface."""

from datasets_toolkit.schema.catalogue.template import define_usage_error

SPLIT_REQUIRED = define_usage_error(
    "needs-split",
    "The dataset has several splits",
    "Select one with COCO(path, split=...): {split_names}.",
)
