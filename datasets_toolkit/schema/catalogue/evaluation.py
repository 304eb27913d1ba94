"""Problems of evaluation: invalid protocols, unusable geometry, and what the rules exclude."""

from datasets_toolkit.schema.catalogue.tables import SIZES_HINT
from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

# The fields of `Protocol`.

INVALID_FIELD_LENGTH = define_usage_error(
    "bad-option", "{field} must have 1 to {max_length:,} values, got {length:,}"
)
FIELD_OUTSIDE_UNIT_INTERVAL = define_usage_error(
    "bad-option", "{field} must be between 0 and 1, got {value}"
)
INVALID_FIELD_CHOICE = define_usage_error(
    "bad-option", "{field} must be one of {choices}, got {value!r}"
)
INVALID_CAPS = define_usage_error(
    "bad-option", "caps must be a non-empty ascending sequence of integers >= 1, got {value!r}"
)

# The options that select and modify a protocol.

_IOU_HINT = (
    "Pass one threshold, as in [[iou=0.7]], or first:step:last, as in [[iou='0.5:0.05:0.95']]."
)

UNKNOWN_PROTOCOL = define_usage_error(
    "bad-option", "The protocol must be one of {choices}, got {value!r}"
)
INVALID_MAX_DETECTIONS = define_usage_error(
    "bad-option", "[[max_dets]] must be an integer from 1 to {limit:,}, got {value!r}"
)
NON_NUMERIC_OPTION = define_usage_error(
    "bad-option", "[[{option}]] must be one or more numbers, got {value!r}"
)
INVALID_SIGMAS = define_usage_error(
    "bad-option", "[[sigmas]] must be finite numbers > 0, got {value!r}"
)
INVALID_IOU = define_usage_error(
    "bad-option", "[[iou]] must be thresholds in (0, 1] or a range, got {value!r}", _IOU_HINT
)
INVALID_IOU_STEP = define_usage_error(
    "bad-option",
    "An [[iou]] range must reach its last value in 0 to {max_steps:,} equal steps, got {value!r}",
    _IOU_HINT,
)
MULTIPLE_LOCALISATION_THRESHOLDS = define_usage_error(
    "bad-option", "Localisation error requires one [[iou]] threshold, got {threshold_count}"
)

# Queries on an `Evaluation`.

THRESHOLD_NOT_EVALUATED = define_usage_error(
    "bad-option", "IoU threshold {iou:g} was not evaluated; the thresholds are {thresholds}"
)
UNKNOWN_CLASS = define_usage_error(
    "unknown-category",
    "{category!r} is not the name, code or id of exactly one class",
    "The most similar names are {similar_names}.",
)
NO_CURVES = define_usage_error(
    "no-curves", "The {protocol} protocol has no precision-recall curves"
)

# Masks and keypoints that cannot be evaluated.

_MISSING_MASK_HINT = "Pass [[task='bbox']] to evaluate boxes, or add the missing masks."
_MISSING_KEYPOINTS_HINT = (
    "Pass [[task='bbox']] to evaluate boxes, or add the missing keypoints. "
    "An unlabelled keypoint is 0, 0, 0."
)
_KEYPOINT_COUNT_HINT = "Evaluate each skeleton separately, with its own [[sigmas]]."
_SIGMAS_HINT = (
    "Pass [[sigmas=]] with {keypoint_count} comma-separated numbers. Each is a keypoint's standard "
    "deviation relative to the object's scale: COCO's range from 0.025 (eye) to 0.107 (hip)."
)

OBJECT_WITHOUT_MASK = define_error(
    "missing-mask", "A ground-truth object has no mask", _MISSING_MASK_HINT
)
DETECTION_WITHOUT_MASK = define_error("missing-mask", "A detection has no mask", _MISSING_MASK_HINT)
OBJECT_WITHOUT_KEYPOINTS = define_error(
    "missing-keypoints", "A ground-truth object has no keypoints", _MISSING_KEYPOINTS_HINT
)
DETECTION_WITHOUT_KEYPOINTS = define_error(
    "missing-keypoints", "A detection has no keypoints", _MISSING_KEYPOINTS_HINT
)
OBJECT_KEYPOINT_COUNT = define_error(
    "keypoint-count",
    "A ground-truth object does not have {keypoint_count} keypoints of x, y, visibility",
    _KEYPOINT_COUNT_HINT,
)
DETECTION_KEYPOINT_COUNT = define_error(
    "keypoint-count",
    "A detection does not have {keypoint_count} keypoints of x, y, visibility",
    _KEYPOINT_COUNT_HINT,
)
OBJECT_KEYPOINT_NOT_FINITE = define_error(
    "not-finite", "A ground-truth object has a keypoint that is not finite"
)
DETECTION_KEYPOINT_NOT_FINITE = define_error(
    "not-finite", "A detection has a keypoint that is not finite"
)
SIGMAS_REQUIRED = define_usage_error(
    "needs-sigmas",
    "The skeleton has {keypoint_count} keypoints, but COCO's default sigmas are for {sigma_count}",
    _SIGMAS_HINT,
)
SKELETON_NOT_COCO = define_usage_error(
    "needs-sigmas",
    "The skeleton's {keypoint_count} keypoints are not COCO's, so COCO's sigmas do not apply",
    _SIGMAS_HINT + " Pass [[sigmas='coco']] to use COCO's nonetheless.",
)
SIGMAS_FROM_DATASET = define_info("dataset-sigmas", "The OKS sigmas are the dataset's `{key}`")
SIGMA_COUNT_MISMATCH = define_usage_error(
    "needs-sigmas",
    "The skeleton has {keypoint_count} keypoints, but [[sigmas]] has {sigma_count} values",
    _SIGMAS_HINT,
)

# How the protocol treats the ground truth.

DIFFICULT_IGNORED = define_info(
    "difficult-ignored",
    "A difficult object is ignored: it is never an FN, and its detection is neither TP nor FP",
)
DIFFICULT_COUNTED = define_info(
    "difficult-counted", "A difficult object counts as a regular object under {protocol}"
)
GROUP_COUNTED = define_info(
    "group-counted", "A group-of box counts as one object, which any detection inside it matches"
)
CROWD_IGNORED = define_info(
    "crowd-ignored",
    "A crowd region is ignored: it is never an FN, and a detection inside it is not an FP",
)
CROWD_COUNTED = define_info(
    "crowd-counted", "A crowd region counts as a regular object under {protocol}"
)
NO_VERIFIED_LABELS = define_warning(
    "no-verified-labels",
    "The ground truth has no verified image labels, so a class is evaluated only in images that "
    "have an object of that class",
    "This overestimates mAP.",
)
OBJECT_EXCLUDED = define_info(
    "object-left-out", "A ground-truth object is excluded, as it is blacklisted or has zero area"
)
AREA_ESTIMATED = define_info(
    "area-estimated",
    "An object has no `area`, so its OKS and area range use {factor} x box width x box height",
)
NO_OBJECTS = define_warning("no-objects", "The ground truth has no objects")
NO_METRICS_BY_SIZE = define_warning(
    "unknown-size",
    "Image sizes are unknown, so the metrics by object size are undefined",
    SIZES_HINT,
)

# How the protocol treats the detections.

_MAX_DETECTIONS_HINT = "Pass a larger [[max_dets]] to raise the limit."

NO_DETECTIONS = define_warning("no-detections", "There are no detections")
CLASS_WITHOUT_DETECTIONS = define_info(
    "class-without-detections",
    "A class has ground-truth objects but no detections, so its AP is 0",
)
MOST_IMAGES_WITHOUT_DETECTIONS = define_warning(
    "partial-detections",
    "An image has objects but no detection, like most of the {image_count:,} images with objects",
    "If the model ran on only some images, restrict the ground truth to them with "
    "[[dtk.filter(image_list=...)|dtk filter --image-list]].",
)
BOXES_DERIVED = define_info(
    "boxes-derived",
    "The detections have no boxes, so each box is derived from the extent of a mask or of "
    "keypoints; the model's own boxes may have another mAP",
)
MASKS_NOT_EVALUATED = define_info(
    "masks-beside-boxes",
    "The detections have both boxes and masks, and only the boxes are evaluated",
    "Pass [[task='segm']] to evaluate the masks.",
)
MASK_SIZE_FROM_BOX = define_info(
    "masks-beside-boxes",
    "The detections have both boxes and masks, so each takes its area range from its box, as in "
    "pycocotools",
    "This changes only the metrics by object size. Omit the boxes to use the masks' areas.",
)
DEGENERATE_DETECTION = define_info(
    "odd-detection", "A detection's box has width or height <= 0; it is evaluated with IoU 0"
)
DETECTION_BLACKLISTED = define_info(
    "detection-left-out", "A detection is excluded, as its class is blacklisted in its image"
)
DETECTION_OVER_IMAGE_LIMIT = define_info(
    "detection-left-out",
    "A detection is excluded, as it is not among its image's top {max_detections} by confidence",
    _MAX_DETECTIONS_HINT,
)
DETECTION_UNVERIFIED = define_info(
    "detection-left-out",
    "A detection is excluded, as its class is not verified in its image or it has zero area",
)
DETECTION_UNVERIFIED_OR_OVER_LIMIT = define_info(
    "detection-left-out",
    "A detection is excluded, as its class is not verified in its image, it has zero area, or it "
    "is not among the image's top {max_detections} by confidence",
)
CLASS_WITHOUT_OBJECTS = define_info(
    "class-without-objects",
    "A class has detections but no ground-truth objects, so it is excluded from every mean",
)
DETECTION_OVER_LIMIT = define_info(
    "cap-reached",
    "A detection is excluded, as it is not among the top {max_detections} by confidence for its "
    "image and class",
    _MAX_DETECTIONS_HINT,
)
MAX_DETECTIONS_LIMITS_RECALL = define_warning(
    "cap-limits-recall",
    "An image has more objects than the limit of {max_detections} detections, which limits recall",
    _MAX_DETECTIONS_HINT,
)

# ImageNet localisation.

IMAGE_WITHOUT_OBJECTS = define_warning(
    "no-objects", "An image has no ground-truth object, so it is excluded"
)
IMAGE_WITH_SEVERAL_CLASSES = define_warning(
    "several-classes", "An image has several ground-truth classes, whose errors are averaged"
)
IMAGE_WITHOUT_PREDICTIONS = define_warning(
    "no-detections", "An image has no prediction, and counts as an error"
)
IMAGE_BLACKLISTED = define_info(
    "blacklisted", "An image is blacklisted, and counts for classification error only"
)
PREDICTION_OVER_LIMIT = define_info(
    "cap-reached",
    "A prediction is excluded, as it is not among its image's top {max_detections} by confidence",
)
CROWD_EXCLUDED = define_info("crowd-ignored", "A crowd region is not an object, and is excluded")
LABELS_MISNUMBERED = define_warning(
    "labels-misnumbered",
    "Almost no image has a prediction of its class, so the labels may be misnumbered",
    "A devkit submission is numbered as map_clsloc.txt, and a Kaggle submission as the lines of "
    "LOC_synset_mapping.txt. Pass [[det_names=]] with the class list that your labels index, "
    "from 1.",
)

# Merging streamed batches.

DUPLICATE_IMAGE = define_info("repeated-image", "An image was added again, and counts once")
CONFLICTING_DUPLICATE_IMAGE = define_warning(
    "repeated-image",
    "An image_id was added again with different objects or scores; only the first one counts",
    "Call reset() between epochs, and give different images different ids.",
)
