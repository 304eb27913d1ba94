"""Problems of diagnosis, protocol explanation, model comparison and `det_fix`."""

from datasets_toolkit.schema.catalogue.tables import SIZES_HINT
from datasets_toolkit.schema.catalogue.template import define_error, define_usage_error

DIAGNOSIS_UNAVAILABLE = define_usage_error(
    "no-diagnosis",
    "A diagnosis requires the ground truth, the detections and a detection protocol",
    "A streamed result does not store boxes, and [[protocol='imagenet-loc']] does not rank "
    "detections.",
)
NON_FINITE_CONFIDENCE_THRESHOLD = define_usage_error(
    "bad-option", "[[score]] must be a finite confidence threshold, got {value}"
)
EXPLANATION_UNAVAILABLE = define_usage_error(
    "no-explanation", "Protocol imagenet-loc reports an error rate, so it has no mAP to explain"
)

COMPARISON_UNAVAILABLE = define_usage_error(
    "no-comparison", "Protocol {protocol} has no mAP to compare"
)
NO_VERDICT = define_error(
    "no-verdict",
    "The models cannot be ranked, because detections have a likely mismatch with the ground truth",
    "Correct them with [[a_det_fix=]] or [[b_det_fix=]], as the likely-mismatch warning suggests.",
)
INVALID_RESAMPLE_COUNT = define_usage_error(
    "bad-option", "[[resamples]] must be an integer from 1 to {max_resamples:,}, got {value}"
)
INVALID_SEED = define_usage_error("bad-option", "[[seed]] must be an integer >= 0, got {value}")
INVALID_CONFIDENCE_LEVEL = define_usage_error(
    "bad-option", "[[confidence]] must be a level > 0 and < 1, such as 0.95, got {value}"
)

INVALID_FIX = define_usage_error(
    "bad-option",
    "[[det_fix]] has an unknown or malformed fix: {value!r}",
    "The fixes are {choices}. N is a number > 0.",
)
FIX_REQUIRES_IMAGE_SIZE = define_usage_error(
    "unknown-size",
    "[[det_fix='{fix}']] requires the size of an image, which is unknown",
    SIZES_HINT,
)
