"""Problems in Pascal VOC, and in the XML and result files that ImageNet shares with it."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

XML_ENTITY = define_error(
    "xml-entity",
    "An XML file uses an entity",
    "Entities are neither expanded nor fetched. Replace each with its text.",
)
XML_LIMIT_EXCEEDED = define_error(
    "too-large", "An XML file has more than 256 levels, or a text node over 10 MB"
)
WRONG_XML_ENCODING = define_error(
    "encoding",
    "An XML file is not valid in its declared encoding, or in UTF-8 if it declares none",
    "Pass its encoding, such as [[encoding='gbk']], or save it as UTF-8.",
)
INVALID_XML = define_error("malformed", "A file is not well-formed XML")
BARE_AMPERSAND = define_error(
    "malformed", "An XML file has a bare &, which XML does not allow", "Write it as &amp;."
)
EMPTY_XML = define_error("malformed", "An XML file is empty")
NOT_ANNOTATION = define_warning(
    "not-annotation", "An XML file is skipped, because its root element is not <annotation>"
)
INVALID_IMAGE_SIZE = define_warning(
    "bad-size", "An image's <size> is not two integers, so it is treated as unknown"
)
MISSING_NAME = define_error("missing-field", "Each <{tag}> must have exactly one <name>")
MISSING_BOX = define_error(
    "missing-field", "Each <{tag}> must have exactly one <bndbox>, with xmin, ymin, xmax and ymax"
)
INVALID_COORDINATE = define_error("malformed", "A coordinate in <{tag}> is not a number")
NON_FINITE_COORDINATE = define_error("not-finite", "A coordinate in <{tag}> is not finite")
INVALID_FLAG = define_warning(
    "odd-flag", "<{tag}> is not a boolean, so it is treated as not set", "Write 0 or 1."
)
BOX_OUTSIDE_OBJECT = define_error(
    "malformed", "A file has a box that is not in an <object> directly under <annotation>"
)
IMAGE_LISTED_TWICE = define_warning(
    "listed-twice", "A split lists an image more than once, and the duplicates are ignored"
)
FILE_OUTSIDE_ANNOTATIONS = define_warning(
    "file-ignored", "An XML file is skipped, because it is outside {directory}"
)
UNLABELLED_SPLIT = define_warning(
    "split-unlabelled",
    "A split is skipped, because none of its images has an XML file",
    "Select it with [[split=]] to read it anyway.",
)
DUPLICATE_XML_FILE = define_error(
    "duplicate-file", "Two XML file names differ only in the letter case of their extension"
)
FILENAME_DIFFERS = define_info(
    "filename-differs",
    "No image file has an XML file's name, so its <filename> is used as the image file name",
    "If <filename> is outdated, set [[images_dir=]] to the directory of the image files.",
)
UNKNOWN_LISTED_IMAGE = define_error(
    "unknown-image",
    "A split lists an image that has neither an XML file nor an image file",
    "Select another [[split=]], or skip these images with [[skip_invalid=True]].",
)
IMAGE_WITHOUT_XML = define_warning(
    "no-annotation",
    "A split lists an image that has no XML file, so it is read as having no objects",
)
NO_RESULT_FILES = define_error(
    "nothing-readable",
    "Found no VOC result files",
    "Result files have names such as comp4_det_test_cat.txt.",
)
MIXED_RESULTS = define_usage_error(
    "mixed-results",
    "The result files are from more than one directory, competition or split",
    "Pass a directory that contains the files of one run.",
)
MALFORMED_RESULT_LINE = define_error(
    "malformed",
    "A line is not `{fields}`",
    "Separate the fields with spaces, and use a decimal point.",
)
NON_FINITE_RESULT = define_error("not-finite", "A detection has a number that is not finite")
DEFAULT_FIELDS_ADDED = define_info(
    "fields-added",
    "Fields that VOC readers require are given default values, such as difficult = 0",
)
IMAGE_NOT_JPEG = define_info(
    "not-jpeg",
    "An image file is not a JPEG, but loaders such as torchvision's search only for .jpg",
)
INVALID_XML_CONTENT = define_warning(
    "not-xml",
    "A character that is invalid in XML is replaced by _, or a field with an invalid XML name is "
    "dropped",
)
SPLIT_ADDED = define_info(
    "split-added", "The dataset has no splits, so every image is listed in {split}.txt"
)
IMAGE_FILE_NAMED_AFTER_XML = define_warning(
    "picture-renamed", "An image file is renamed to match its XML file, as this format requires"
)
ATTRIBUTE_CHANGED = define_warning(
    "attribute-changed",
    "An object's attribute reads back as another type, or is dropped because it would rotate the "
    "box",
    "XML stores each value as text. Write coco or parquet to keep it.",
)
INCOMPLETE_SHAPE = define_error("missing-field", "A polygon or rotated box lacks a number")
SHAPE_NOT_READ = define_warning(
    "not-read", "An object's polygon or rotated box is invalid, so only its <bndbox> is read"
)
MASK_FILE_NOT_READ = define_warning("not-read", "A segmentation mask file is not read")
IMAGE_FILE_WITHOUT_XML = define_warning(
    "not-read",
    "An image file is skipped, because it has no XML file",
    "To read it as an image without objects, name it in a list in ImageSets/Main.",
)
PIXELS_DETECTED = define_info(
    "pixel-convention",
    "Corners are read as {convention} ({formula}), because {reason}",
    "Set [[pixels=]] to override this.",
)
PIXELS_FROM_OPTION = define_info(
    "pixel-convention", "Corners are read as {convention} ({formula}), as [[pixels]] specifies"
)
UNKNOWN_PIXEL_CONVENTION = define_error(
    "malformed",
    "<pixel_convention> is not one-based, zero-based, continuous or roboflow",
    "Correct it, or set [[pixels=]].",
)
RESULTS_AS_TRUTH = define_usage_error(
    "nothing-readable",
    "These are VOC result files, which hold detections and not annotations",
    "Pass them as the detections, after the ground truth, to [[dtk.evaluate()|dtk eval]].",
)
