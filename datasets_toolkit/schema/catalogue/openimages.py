"""Problems in reading and writing Open Images."""

from datasets_toolkit.schema.catalogue.template import define_error, define_info, define_warning

UNDESCRIBED_LABEL = define_warning(
    "unknown-category", "A label is not in the class descriptions, so it is used as the class name"
)
HIERARCHY_NOT_READ = define_warning(
    "not-read", "The source has several class hierarchies, and only the first is read"
)
PARENT_DROPPED = define_warning(
    "parent-dropped",
    "A parent is dropped from the class hierarchy, because it is not one of the classes",
)
HIERARCHY_REBUILT = define_warning(
    "hierarchy-rebuilt",
    "The classes were edited, so the hierarchy is rebuilt without its extra fields",
)
HIERARCHY_TOO_LARGE = define_error(
    "too-large",
    "The class hierarchy has a cycle, or more than {max_depth} levels or {max_nodes:,} nodes",
)
MALFORMED_HIERARCHY = define_error(
    "malformed", "A class hierarchy is not a JSON tree of LabelName and Subcategory"
)
MALFORMED_CLASS_DESCRIPTION = define_error(
    "malformed", "A class description row is not a unique label and its name"
)
MISSING_HEADER = define_error(
    "missing-field",
    "An annotation file has no Open Images header",
    "The header must include ImageID and LabelName, and for boxes XMin, XMax, YMin and YMax.",
)
MISSING_COLUMN = define_error("missing-field", "A required column is missing")
MASKS_NOT_READ = define_warning(
    "not-read", "Segmentation masks are not read, so the objects have only boxes"
)
FILE_NOT_READ = define_warning(
    "not-read", "A CSV file is not read, because it has no boxes, verified labels or image list"
)
MALFORMED_IMAGE_SIZE = define_error("malformed", "A line of images.meta is not `id height width`")
NOT_NORMALISED = define_warning(
    "not-normalised",
    "A coordinate is greater than 2, but Open Images coordinates are normalised to [0, 1]",
    "If these are pixels, divide them by the image's width and height.",
)
MALFORMED_PREDICTION_STRING = define_error(
    "malformed", "A PredictionString is not a sequence of `label confidence xmin ymin xmax ymax`"
)
INVALID_LABEL_CONFIDENCE = define_error(
    "malformed", "An image-level label's Confidence must be 0 or 1"
)
INVALID_FLAG = define_error("malformed", "A flag must be 1, 0 or -1")
MISSING_IDENTIFIER = define_error("missing-field", "A row has no {column}")
REPEATED_BOX = define_info(
    "duplicate-box", "A box is in several files, and is read from the first one only"
)
SPLITS_DISAGREE = define_warning(
    "duplicate-id",
    "An ImageID has different boxes in the files of several splits, so the image gets all of them",
    "If these are different images, give them different ids, or read one [[split=]] at a time.",
)
EXPANDED_FILE_NOT_READ = define_warning(
    "not-read",
    "An expanded file is not read, because its original is",
    "Add the class hierarchy file, or pass the expanded file of boxes as the source.",
)
NO_HIERARCHY = define_warning(
    "no-hierarchy",
    "Found no class hierarchy file, which the official Open Images protocol needs",
    "To get the official AP, put bbox_labels_600_hierarchy.json, or the challenge's hierarchy, "
    "beside the boxes. Conversion does not need it.",
)
LABEL_STATUS_CHANGED = define_warning(
    "label-changed", "A class that is not exhaustively annotated in an image is written as present"
)
UNNAMED_CLASS = define_warning(
    "class-renamed", "A class has no name, so its code or _ is written as the name"
)
