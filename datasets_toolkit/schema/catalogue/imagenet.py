"""Problems in reading and writing ImageNet detection and localisation data."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

BLACKLIST_REQUIRES_IMAGE_IDS = define_usage_error(
    "no-image-ids",
    "The blacklist identifies images by index, but the ground truth has no image indices",
    "Pass the ILSVRC directory that contains ImageSets/DET as the ground truth.",
)
MALFORMED_BLACKLIST_LINE = define_error("malformed", "A blacklist line is not `image_index wnid`")
AMBIGUOUS_BLACKLIST_PAIR = define_error(
    "ambiguous-image",
    "A blacklisted pair matches more than one image or class of the ground truth",
    "Select one split with [[split=]].",
)
UNUSED_BLACKLIST_PAIR = define_warning(
    "blacklist-unused",
    "A blacklisted pair has no effect, because its image or class is not in the ground truth",
)
INVALID_BLACKLIST_INDEX = define_error(
    "malformed",
    "A blacklist line is not the index of a ground truth image",
    "For localisation, each line is one 1-based index, in file name order.",
)
BENCHMARK_CLASSES_USED = define_info(
    "built-in-classes", "Found no map_det.txt, so the classes are the 200 of ILSVRC DET"
)
UNKNOWN_LABEL_CLASS = define_warning(
    "unknown-category",
    "A class's image-level labels are dropped, because no class map has its id",
    "Set [[names=]] to the devkit's {file_name}.",
)
MALFORMED_IMAGE_LIST_LINE = define_error("malformed", "An image list line is not `name index`")
INVALID_IMAGE_INDEX = define_error(
    "duplicate-id", "An index in an image list is a duplicate or is out of range"
)
SUBMISSION_NOT_A_FILE = define_usage_error(
    "not-a-file", "An ImageNet submission must be one file, not a directory"
)
NON_INTEGER_KEY = define_error(
    "malformed", "A detection's image index or class id is not an integer"
)
IMAGE_ID_RENUMBERED = define_warning(
    "id-renumbered",
    "An image's id is not preserved, because image lists store unique integer indices within each "
    "split",
)
CLASS_ID_RENUMBERED = define_warning(
    "id-renumbered", "A class is given a new id, which is neither the source's nor the devkit's"
)
LABELMAP_FIELDS_DROPPED = define_warning(
    "field-dropped", "The colours and other fields of labelmap.txt are dropped"
)
MALFORMED_BOX_GROUPS = define_error(
    "malformed",
    "A line is not a sequence of `label xmin ymin xmax ymax` with finite coordinates",
    "Omit confidence scores, separate the fields with spaces, and use a decimal point.",
)
INVALID_IMAGE_ID = define_error("duplicate-id", "A line's ImageId is empty or a duplicate")
NO_LOCALISATION_FILES = define_error(
    "nothing-readable", "Found neither XML files nor LOC_<split>_solution.csv"
)
MISSING_SOLUTION_HEADER = define_error(
    "missing-field", "A solution file is missing the header `ImageId,PredictionString`"
)
CLASS_NAME_READ_AS_WNID = define_info(
    "class-respelt", "An object's class is a name instead of a wnid, and is read as its wnid"
)
INVALID_SYNSET_NUMBER = define_error(
    "class-index",
    "A prediction's label is not a valid synset number",
    "Labels are 1-based. If yours are 0-based, add 1 to each, or write wnids.",
)
LABELS_WITHOUT_BOXES = define_warning(
    "labels-only",
    "Most boxes are inverted, so each line may be five labels without boxes",
    "Follow each label with xmin ymin xmax ymax. For classification only, any box is accepted.",
)
