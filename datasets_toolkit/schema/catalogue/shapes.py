"""Problems in reading and writing CVAT and LabelMe, which store objects as shapes."""

from datasets_toolkit.schema.catalogue.template import define_error, define_info, define_warning

NOT_A_NUMBER = define_error("malformed", "A coordinate, size or score is not a number")
INVALID_DIMENSION = define_error(
    "malformed", "A width or height is not an integer from 0 to {max_dimension:,}"
)
INVALID_POINTS = define_error("malformed", "A shape's points are not pairs of x and y")
WRONG_POINT_COUNT = define_error("malformed", "A shape has the wrong number of points for its type")
TOO_FEW_VERTICES = define_error("short-polygon", "A polygon has fewer than 3 vertices")
MISSING_COORDINATE = define_error("missing-field", "A shape is missing a coordinate")
MISSING_LABEL = define_error("missing-field", "A shape has no `label`")
MASK_TOO_LARGE = define_error("too-large", "A mask has more than {max_pixels:,} pixels")
MASK_TOO_LARGE_TO_WRITE = define_error(
    "too-large",
    "A mask has more than {max_pixels:,} pixels",
    "Write coco or parquet instead, or pass [[shapes='boxes']].",
)
MASK_WITHOUT_IMAGE_SIZE = define_error(
    "unknown-size", "A mask requires the image size, which the file does not declare"
)
EMPTY_MASK = define_error("empty-mask", "A mask has no foreground pixel inside its image")
INVALID_RLE_TOTAL = define_error(
    "malformed", "A mask's run lengths do not sum to its width * height"
)
UNLABELLED_SHAPE = define_warning(
    "not-an-object",
    "A shape has no label, so it is not read as an object",
    "It is preserved in COCO, Parquet and its source format.",
)
SHAPE_WITHOUT_AREA = define_warning(
    "not-an-object",
    "A shape encloses no area, so it is not read as an object",
    "It is preserved in COCO, Parquet and its source format.",
)
SHAPE_ENCLOSED = define_info(
    "shape-enclosed",
    "A shape is read as its bounding box, with a mask or keypoints",
    "It is preserved in COCO, Parquet and its source format.",
)
IGNORED_SHAPE = define_info(
    "not-an-object",
    "A shape's label marks a region to ignore, so it is not read as an object",
    "It is preserved in COCO, Parquet and its source format.",
)
CLASS_IS_IGNORED_LABEL = define_info(
    "not-an-object",
    "A class's name marks a region to ignore, so its shapes will not be read back as objects",
)
BOX_CHANGED = define_warning(
    "box-changed",
    "A box is replaced by its shape's bounding box, because this format stores only the shape",
)
ORIGINAL_SHAPE_DROPPED = define_warning(
    "shape-simplified", "An object was edited, so its original shape is not written"
)
MASK_DROPPED = define_warning(
    "mask-dropped", "A mask is fully or partly dropped, because no shape can represent it"
)
KEYPOINTS_DROPPED = define_warning(
    "keypoints-dropped", "Keypoints are dropped, because they are not an unedited CVAT skeleton"
)
UNNAMED_KEYPOINTS_DROPPED = define_warning(
    "keypoints-dropped",
    "Keypoints are dropped, because their class does not have a distinct name for each",
)
KEYPOINT_CHANGED = define_warning(
    "keypoints-dropped",
    "A keypoint is changed, because a point shape stores only a position with visibility 1 or 2",
)
INVALID_KEYPOINT_NAMES = define_warning(
    "keypoints-dropped",
    "A class's keypoint names are dropped, because a name is blank, unprintable or a duplicate",
)
ATTRIBUTE_CHANGED = define_warning(
    "attribute-changed",
    "An attribute is converted to a string, because this format does not support its type",
)
SHAPE_TYPE_RENAMED = define_info(
    "shape-simplified", "A shape that LabelMe rejects is written as its equivalent type"
)
SHAPE_TYPE_CHANGED = define_warning(
    "shape-simplified", "A shape of a type that LabelMe rejects is written as a list of points"
)
IMAGE_EMBEDDED = define_info(
    "size-mismatch",
    "An image is also embedded at its declared size, since LabelMe would reject its image file",
)
FRAMES_RENUMBERED = define_info(
    "id-renumbered", "CVAT's frame ids are renumbered, because a subset has duplicates"
)
GROUP_RENUMBERED = define_warning(
    "group-renumbered", "A `group_id` is changed, so that two objects are not read back as one"
)
UNNAMED_CLASS = define_warning(
    "unlabelled", "An object's class has no name, so it will not be read back as an object"
)
INVALID_STORED_SHAPES = define_warning(
    "malformed", "Shapes stored in `extra` are dropped, because they are malformed"
)
IMAGE_TOO_LARGE = define_error(
    "too-large", "An image's width or height exceeds the reader's limit of {max_dimension:,} pixels"
)
CVAT_META_NOT_READ = define_warning(
    "not-read", "The source has several files, and only the first one's <meta> is kept"
)
INVALID_CVAT_ROOT = define_error(
    "malformed", "The root element of a CVAT file must be <annotations>"
)
CVAT_VIDEO_UNSUPPORTED = define_error(
    "cvat-video",
    "CVAT for video, which has tracks, is not supported",
    'Export the task again as "CVAT for images 1.1".',
)
MISSING_IMAGE_NAME = define_error("missing-field", "An <image> has no `name`")
INVALID_OCCLUDED = define_error("malformed", "`occluded` must be 0 or 1")
INVALID_XML_CONTENT = define_error(
    "not-xml", "A name or an extra field has a value that XML cannot represent", "{reason}."
)
KEYPOINT_NAMES_DROPPED = define_warning(
    "keypoints-dropped",
    "A class's keypoint names are dropped, because the class is not a CVAT skeleton",
)
NOT_LABELME_FILE = define_warning(
    "not-read", "A JSON file is skipped, because it is not a LabelMe file"
)
MISSING_SHAPES = define_error("missing-field", "A LabelMe file has no `shapes` list")
UNDECODABLE_JSON = define_error(
    "encoding", "A JSON file is not Unicode text", "Set [[encoding=]] to the file's encoding."
)
INVALID_JSON = define_error("malformed", "A file is not well-formed JSON")
INVALID_IMAGE_PATH = define_error("malformed", "`imagePath` must be a string")
EMBEDDED_IMAGE_TOO_LARGE = define_error(
    "too-large", "An embedded image or mask has too many pixels"
)
INVALID_EMBEDDED_IMAGE = define_error("malformed", "An embedded image or mask cannot be decoded")
CLASS_NOT_LISTED = define_warning(
    "class-unlisted",
    "A class is omitted from {file_name}, because its name is blank or has outer whitespace or "
    "unprintable characters",
)
STORED_SHAPE_REMOVED = define_info(
    "object-removed", "A line, point, tag or other shape that is no object was removed by its label"
)
STORED_SHAPE_RENAMED = define_info(
    "class-renamed", "The label of a line, point, tag or other shape that is no object was renamed"
)
