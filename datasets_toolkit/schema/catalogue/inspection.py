"""The problems that `check` finds in a dataset's annotations and image files."""

from datasets_toolkit.schema.catalogue.template import define_error, define_info, define_warning

# Boxes

INVERTED_BOX = define_error(
    "inverted-box",
    "A box has a negative width or height",
    "Its corners are probably swapped. No detection can match it.",
)
EMPTY_BOX = define_warning(
    "degenerate-box",
    "A box has zero width or height",
    "This is often an accidental click in the annotation tool. "
    "`[[dtk.filter(min_side=2)|dtk filter --min-side 2]]` removes such boxes.",
)
THIN_BOX = define_warning("degenerate-box", "A box is at most 1 pixel wide or high", EMPTY_BOX.hint)
BOX_OUTSIDE_IMAGE = define_warning(
    "out-of-image",
    "A box extends outside its image",
    "If there are many, check the image sizes and [[pixels=]].",
)
NON_POSITIVE_AREA = define_warning(
    "bad-area",
    "An object declares an area <= 0, although its box is not empty",
    "COCO evaluation takes an object's area range from the declared area.",
)
IMPLAUSIBLE_AREA = define_warning(
    "bad-area",
    "An object declares an area that its box cannot have",
    "COCO evaluation takes an object's area range (small, medium or large) from the declared area.",
)
POLYGON_OUTSIDE_IMAGE = define_warning(
    "out-of-image", "An object's polygons lie entirely outside its image, so its mask is empty"
)
DUPLICATE_BOX = define_warning(
    "duplicate-box",
    "An object has the same class and box as another",
    "A detection can match only one of them, so the other counts as an FN.",
)
BOX_IN_TWO_CLASSES = define_info(
    "box-in-two-classes", "Objects of different classes have the same box"
)

# The abbreviated box warnings that every load reports

_SEE_CHECK_HINT = "Run `[[dtk.check()|dtk check]]` for the full list."

INVERTED_BOX_ON_LOAD = define_warning("inverted-box", INVERTED_BOX.message, _SEE_CHECK_HINT)
EMPTY_BOX_ON_LOAD = define_warning("degenerate-box", EMPTY_BOX.message, _SEE_CHECK_HINT)
THIN_BOX_ON_LOAD = define_warning("degenerate-box", THIN_BOX.message, _SEE_CHECK_HINT)
BOX_OUTSIDE_IMAGE_ON_LOAD = define_warning(
    "out-of-image", BOX_OUTSIDE_IMAGE.message, _SEE_CHECK_HINT
)

# Ids, names, classes and keypoints

_DUPLICATE_ID_HINT = "Tools that look up records by id find only one of them."

DUPLICATE_OBJECT_ID = define_warning(
    "duplicate-id", "An object has the same id as another", _DUPLICATE_ID_HINT
)
DUPLICATE_IMAGE_ID = define_warning(
    "duplicate-id", "An image has the same id as another", _DUPLICATE_ID_HINT
)
DUPLICATE_CLASS_ID = define_warning(
    "duplicate-id", "A class has the same id as another", _DUPLICATE_ID_HINT
)
DUPLICATE_FILE_NAME = define_warning(
    "duplicate-file-name", "An image has the same file name as another"
)
DUPLICATE_CLASS_NAME = define_warning("duplicate-class-name", "Two classes have the same name")
SIMILAR_CLASS_NAMES = define_warning(
    "similar-class-names",
    "Class names differ only by letter case, spaces, hyphens or underscores",
    "They count as different classes. To make them one, filter or merge with "
    "[[rename={{old: new}}|--rename OLD=NEW]].",
)
UNUSED_CLASS = define_info("unused-category", "A class has no objects")
KEYPOINT_COUNT_MISMATCH = define_error(
    "keypoint-count",
    "An object's number of keypoints differs from its class's",
    "Each keypoint has three values: x, y and visibility.",
)

# Image files and splits

_IMAGE_DIRECTORY_HINT = "If the image files are in another directory, pass [[images_dir=]]."

NO_IMAGE_FILES = define_info(
    "no-pictures",
    "No image files were found, so only the annotations were checked",
    _IMAGE_DIRECTORY_HINT,
)
MISSING_IMAGE_FILE = define_warning(
    "missing-image", "An image file is missing", _IMAGE_DIRECTORY_HINT
)
UNREADABLE_IMAGE_FILE = define_error("unreadable-image", "An image file cannot be read")
DUPLICATE_IMAGE_FILE = define_info("duplicate-image", "An image file has the same bytes as another")
IMAGE_SIZE_MISMATCH = define_warning(
    "size-mismatch",
    "An image's declared size differs from the size of its image file",
    "If the image was resized after annotation, its boxes are no longer aligned with it.",
)
EXIF_ORIENTATION = define_warning(
    "exif-rotation",
    "An image file is rotated or mirrored by its EXIF orientation",
    "OpenCV applies the EXIF orientation and Pillow does not, so the boxes are aligned with the "
    "image in only one of them.",
)
SPLIT_LEAK = define_warning(
    "split-leak",
    "The same image is in two splits",
    "Metrics are inflated on images that the model was trained or tuned on.",
)
