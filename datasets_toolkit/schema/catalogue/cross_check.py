"""Problems of the cross-check against pycocotools."""

from datasets_toolkit.schema.catalogue.template import define_error, define_info

OTHER_PROTOCOL = define_info(
    "cross-check-protocol",
    "pycocotools implements only the coco protocol, so the cross-check uses it on both sides",
)
METRICS_DIFFER = define_error(
    "cross-check-failed",
    "The metrics differ from pycocotools' by up to {difference:.3g}",
    "Please report this as a bug.",
)
ANNOTATION_IDS_REPLACED = define_info(
    "pycocotools-accident",
    "pycocotools counts a match with annotation id 0 as a false positive, and conflates duplicate "
    "ids. It was given new ids; with the file's ids its AP is {ap:.4f}",
)
NON_DEFAULT_MAX_DETECTIONS = define_info(
    "pycocotools-accident",
    "pycocotools prints AP only for maxDets=100, and -1 otherwise. Its metrics here are the means "
    "of its arrays at maxDets={max_detections}",
)
EMPTY_RESULTS = define_info(
    "pycocotools-accident",
    "pycocotools cannot load an empty result list, so it was given an empty COCO object",
)
