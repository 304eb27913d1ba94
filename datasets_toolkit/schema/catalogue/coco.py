"""Problems in reading and writing COCO JSON and Ultralytics' `predictions.json`."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

_EXPORT_HINT = "Export the annotations from their tool as COCO, Pascal VOC or YOLO."

NO_DETECTION_FILE = define_usage_error(
    "needs-file", "Detections must be one COCO file, but {source} contains none"
)
MULTIPLE_DETECTION_FILES = define_usage_error(
    "needs-file",
    "Detections must be one COCO file, but {source} contains {file_count}",
    "Pass one file: {file_names}.",
)
NO_ANNOTATION_FILES = define_error("nothing-readable", "Found no COCO annotation file")
INVALID_ROOT_TYPE = define_error(
    "malformed", "The top-level JSON value must be an object or a list"
)
VALUE_NOT_A_LIST = define_error("malformed", "The value of `{key}` must be a list")
LARGE_FILE_NOT_PARSED = define_error(
    "malformed", "The file is not valid JSON, or its records are not in COCO's arrays"
)
EMPTY_JSON = define_error("malformed", "The file is empty")
UNSUPPORTED_FORMAT = define_error(
    "unsupported", "The file is in the format of {format}, which is not supported", _EXPORT_HINT
)
UNKNOWN_JSON_FORMAT = define_error(
    "unsupported",
    "The JSON file's format is not supported: it has neither COCO's `images` nor COCO's records",
    _EXPORT_HINT,
)
INVALID_JSON = define_error("malformed", "The file is not valid JSON")
TRUNCATED_JSON = define_error(
    "malformed",
    "The JSON ends unexpectedly",
    "The file was probably truncated while it was written or copied.",
)
PARSER_LIMIT_EXCEEDED = define_error(
    "too-large", "The JSON is nested too deeply, or has a number with thousands of digits"
)
TOO_MUCH_NON_RECORD_DATA = define_error(
    "too-large", "More than {max_gibibytes} GiB of the file is not COCO records"
)
MALFORMED_RECORD = define_error("malformed", "A record in `{section}` is malformed")
UNNAMED_CATEGORY = define_warning(
    "unnamed-category", "A category has no name, so its id is used as the name"
)
DUPLICATE_CATEGORY = define_warning("duplicate-id", "A category is listed twice")
CONFLICTING_CATEGORY_ID = define_error("duplicate-id", "Two different categories have the same id")
UNKNOWN_KIND = define_usage_error(
    "unknown-kind", "Found no annotation files for [[kind='{kind}']]", "Choose one of {choices}."
)
OTHER_KINDS_NOT_READ = define_info(
    "other-kinds",
    "A file of {other_kinds} was not read, because only the {kind} files were",
    "Set [[kind=]] to choose the files to read.",
)
AREA_IN_LIST = define_warning(
    "odd-form", "An `area` is a list of one number, and is read as that number"
)
EMPTY_SEGMENTATION = define_warning(
    "odd-form", "A `segmentation` is an empty string or object, and is read as missing"
)
FLAT_POLYGON = define_warning(
    "odd-form", "A `segmentation` is a flat list of coordinates, and is read as one polygon"
)
EXTRA_BRACKETS = define_warning(
    "odd-form", "A `segmentation` is nested in an additional list, and is read without it"
)
POINT_PAIRS = define_warning(
    "odd-form", "A `segmentation` has a list of [x, y] pairs, which is read as one polygon"
)
MASK_NOT_READ = define_warning(
    "not-read", "A `segmentation` is malformed, so the record is read with only its `bbox`"
)
BOX_ROTATED = define_info(
    "box-rotated",
    "A `bbox` has CVAT's `rotation` attribute, so it is read as a polygon and its enclosing box",
)
IMAGE_ID_RENUMBERED = define_warning(
    "id-renumbered", "An image is given a new id, because its id is a duplicate"
)
CATEGORY_ID_RENUMBERED = define_warning(
    "id-renumbered", "A category is given a new id, because its id is a duplicate"
)
ANNOTATION_ID_RENUMBERED = define_warning(
    "id-renumbered", "An annotation is given a new id, because its id is a duplicate or 0"
)
NOT_RESULTS = define_error(
    "malformed", "Detections must be a list of results, or an object with `annotations`"
)
MISSING_CATEGORY_ID = define_error("missing-field", "A detection has no `category_id`")
UNKNOWN_DETECTION_IMAGE = define_error(
    "unknown-image", "A detection's `image_id` is not among its file's `images`"
)
UNKNOWN_DETECTION_CATEGORY = define_error(
    "unknown-category", "A detection's `category_id` is not among its file's `categories`"
)
MISSING_GEOMETRY = define_error(
    "missing-field", "A record has no `bbox`, `segmentation` or `keypoints`"
)
RESULTS_AS_GROUND_TRUTH = define_error(
    "not-truth",
    "The file is a list of results without `images`, so it cannot be ground truth",
    "Pass the ground truth first and the detections second.",
)
PANOPTIC_UNSUPPORTED = define_error(
    "coco-panoptic", "Panoptic COCO is not supported", "Pass the instances file of the same images."
)
NO_ANNOTATIONS = define_warning(
    "no-annotations", "A file has no `annotations` list, so its images have no objects"
)
DUPLICATE_IMAGE = define_warning("duplicate-id", "An image is listed twice")
CONFLICTING_IMAGE_ID = define_error("duplicate-id", "Two different images have the same id")
UNKNOWN_IMAGE_ID = define_error("unknown-image", "An annotation's `image_id` is not in `images`")
AMBIGUOUS_IMAGE_ID = define_error(
    "unknown-image", "An annotation's `image_id` matches more than one image"
)
UNKNOWN_CATEGORY_ID = define_error(
    "unknown-category", "An annotation's `category_id` is not in `categories`"
)
AMBIGUOUS_CATEGORY_ID = define_error(
    "unknown-category", "An annotation's `category_id` matches more than one category"
)
UNKNOWN_LABEL_CATEGORY = define_warning(
    "unknown-category",
    "An image-level label is dropped, because its category is not in `categories`",
)
LAYOUT_REQUIRES_DIRECTORY = define_usage_error(
    "bad-option",
    "[[layout={layout!r}]] requires a directory, but {file_name} is a single file",
    "Remove .json from the output path, or omit [[layout]].",
)
IMAGES_REQUIRE_DIRECTORY = define_usage_error(
    "needs-folder",
    "[[images=]] requires an output directory, but {file_name!r} is a JSON file",
    "Pass a directory as the output.",
)
EXTENSION_ASSUMED = define_info(
    "fields-added",
    "An image's extension is unknown, so its `file_name` ends in .jpg",
    "Set [[images_dir=]] to take the extension from the image file.",
)
SPLIT_NAMED_BY_ROLE = define_info(
    "split-renamed", "A split is renamed to train, valid or test, as the Roboflow layout requires"
)
SUPERCATEGORY_ADDED = define_info(
    "fields-added", "A category without `supercategory` gets its own name, since RF-DETR needs one"
)
BOX_CLIPPED = define_info(
    "box-clipped",
    "A box that started at pixel 0 is clipped to the image; `bbox_unclipped` stores the original",
)
ULTRALYTICS_ORIENTED_BOXES = define_error(
    "unsupported",
    "Oriented boxes cannot be read from predictions.json",
    "Run Ultralytics' validation with save_txt=True and save_conf=True, and pass the labels "
    "directory.",
)
ULTRALYTICS_NON_INTEGER_CATEGORY = define_error("malformed", "A `category_id` is not an integer")
ULTRALYTICS_ZERO_BASED_CLASSES = define_info(
    "class-numbering", "`category_id` was read as the model's class index"
)
ULTRALYTICS_COCO_IDS = define_info(
    "class-numbering", "`category_id` was read as the COCO category id"
)
ULTRALYTICS_ONE_BASED_CLASSES = define_info(
    "class-numbering", "`category_id` was read as the model's class index plus 1"
)
ULTRALYTICS_ONE_BASED_CLASSES_ASSUMED = define_warning(
    "class-numbering",
    "`category_id` was read as the model's class index plus 1",
    "Ultralytics releases before December 2024 were 0-based. If this one was, and it never "
    "predicted class 0, evaluate its labels directory instead.",
)
ULTRALYTICS_AMBIGUOUS_CLASSES = define_usage_error(
    "class-numbering",
    "`category_id` may be the COCO category id, or the model's class index plus 1",
    "Pass [[det_format='coco']] for COCO ids, or set [[det_names=]] for 1-based class indices.",
)
