"""Problems in reading and writing YOLO.

`option_prefix` is "det_" for detections and "" otherwise.
"""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

_RENAME_HINT = (
    "Rename each split to train, val or test with [[dtk.convert(rename_split={{old_name: "
    "'{role}'}})|`dtk convert --rename-split {example}`]], or create new splits with "
    "[[dtk.split()|`dtk split`]]."
)
_REWRITE_HINT = "Rewrite the labels with [[dtk.convert(..., to='yolo')|`dtk convert --to yolo`]]."
_SPLIT_HINT = (
    "Before training, create splits with [[dtk.split(data, ratios=(0.8, 0.2))|`dtk split {source} "
    "OUT --to yolo --ratios 0.8,0.2`]]."
)

MULTIPLE_CONFIGS = define_usage_error(
    "ambiguous-source",
    "A directory has several YOLO dataset configuration files",
    "Pass the path of one of them.",
)
CONFLICTING_CLASS_LISTS = define_usage_error(
    "class-list",
    "A directory has class lists that differ",
    "Select one with [[names=]], or load each directory separately and merge them.",
)
CLASS_LIST_FROM_PARENT = define_info(
    "class-list", "The class names were read from a parent directory of the labels"
)
SPLIT_OUTSIDE_DIRECTORY = define_info(
    "outside-folder", "A split was read from outside the directory of the configuration file"
)
SPLIT_PATH_REBASED = define_info(
    "path-rebased",
    "A split's declared root does not exist, so the split was found below the configuration file",
)
INVALID_NDJSON_LINE = define_error(
    "malformed", "A line is not a record of Ultralytics' NDJSON format with rows of numbers"
)
ORPHAN_LABEL_FILE = define_warning(
    "unlisted-labels",
    "A label file has no image file, so it is omitted, as Ultralytics omits it",
    "Restore the image file, or pass the directory that has it as [[images_dir=]].",
)
UNLISTED_LABEL_FILE = define_warning(
    "unlisted-labels", "A label file was not read, because no split of the dataset includes it"
)
MISSING_SPLIT = define_warning("missing-split", "A split's directory or image list was not found")
MISSING_LISTED_IMAGE = define_warning(
    "missing-image", "A listed image has neither an image file nor a label file"
)
BOX_FORMAT_NOT_APPLICABLE = define_usage_error(
    "bad-option",
    "[[{option_prefix}boxes='{box_format}']] does not apply to these files, which are read as YOLO",
    "Pass [[{option_prefix}format='text']] if a row is `class [confidence] box`. Otherwise omit "
    "[[{option_prefix}boxes=]].",
)
SHARED_LABEL_FILE = define_warning(
    "shared-label-file",
    "Two image files differ only in their extension, so both have the objects of one label file",
)
NO_SCORES = define_error(
    "no-scores",
    "The detections have no confidence scores",
    "Predict with Ultralytics' save_conf=True, or set [[det_score=1]] to give each detection that "
    "score. If this is the ground truth, swap the two arguments.",
)
TRACK_IDS_AS_SCORES = define_error(
    "no-scores",
    "The rows end with track ids instead of confidence scores",
    "Track with Ultralytics' save_conf=True, or set [[det_score=1]] to give each detection that "
    "score.",
)
PUNCTUATION_IN_ROWS = define_warning(
    "trainer-rejects",
    "A label file has commas, semicolons, quotes or a byte order mark, so Ultralytics would "
    "discard its image",
    _REWRITE_HINT,
)
CLASS_NAME_IN_ROW = define_warning(
    "trainer-rejects",
    "A row has a class name instead of an index, so Ultralytics would discard its image",
    _REWRITE_HINT,
)
BOX_IN_POLYGON_FILE = define_warning(
    "trainer-rejects",
    "A box is in a label file with polygons, so Ultralytics would discard its image",
    _REWRITE_HINT,
)
BOX_IN_POLYGON_DATASET = define_warning(
    "trainer-rejects",
    "A box is in a dataset with polygons, so Ultralytics would ignore all polygons or refuse to "
    "train on them",
    _REWRITE_HINT,
)
BOX_AMONG_POSES = define_warning(
    "trainer-rejects",
    "A row of a pose dataset has no keypoints, so Ultralytics would discard its image",
    _REWRITE_HINT,
)
VISIBILITY_FROM_CONFIDENCE = define_warning(
    "visibility-changed",
    "An object's keypoints have confidences instead of visibilities, which became 2 from 0.5 up "
    "and otherwise 0",
)
MALFORMED_ROW = define_error("malformed", "A row is not a class index and a box or polygon")
MALFORMED_SCORED_ROW = define_error(
    "malformed", "A row is not a class index, a box or polygon, and a confidence"
)
MALFORMED_POSE_ROW = define_error(
    "malformed", "A row is not a class index, a box and {keypoint_count} keypoints"
)
MALFORMED_SCORED_POSE_ROW = define_error(
    "malformed", "A row is not a class index, a box, {keypoint_count} keypoints and a confidence"
)
NOT_NORMALISED = define_error(
    "not-fractions",
    "A row's coordinates are not normalised by the image size",
    "YOLO coordinates are from 0 to 1. For pixel coordinates, pass "
    "[[{option_prefix}format='text']].",
)
POSE_ASSUMED = define_info(
    "pose-assumed",
    "The rows were read as poses of {keypoint_count} keypoints, although no YAML file declares "
    "kpt_shape",
)
POSE_OR_POLYGON = define_usage_error(
    "pose-or-polygon",
    "All rows have the same length, so they may be poses instead of polygons",
    "Set [[{option_prefix}names=]] to the dataset's YAML file, which has a kpt_shape if they are "
    "poses.",
)
OBJECT_DROPPED = define_warning(
    "object-dropped", "An object was dropped, because its box is inverted or outside its image"
)
POSE_MASK_DROPPED = define_warning(
    "mask-dropped",
    "The mask of an object with keypoints was dropped",
    "Keep the polygons with [[shapes='polygons']], or only the boxes with [[shapes='boxes']].",
)
OBJECT_CLIPPED = define_warning("box-clipped", "An object was clipped to its image")
KEYPOINTS_PADDED = define_warning(
    "keypoints-padded",
    "An object was padded with unlabelled keypoints, because every row must have {keypoint_count}",
)
KEYPOINT_DROPPED = define_warning(
    "keypoint-dropped", "A keypoint outside its image was marked as unlabelled"
)
POLYGON_PARTS_JOINED = define_warning(
    "shape-simplified", "The parts of a multi-part polygon were joined into one polygon"
)
BOX_AS_POLYGON = define_warning(
    "box-as-polygon",
    "A box was written as a polygon of 4 vertices, to match the other rows",
    "Pass [[shapes='boxes']] to write only boxes.",
)
BOX_CHANGED = define_warning(
    "box-changed",
    "A box differs from its polygon's bounding box, and YOLO stores only the polygon",
    "Pass [[shapes='boxes']] to write only boxes.",
)
RLE_MASK_DROPPED = define_warning(
    "mask-dropped", "An RLE mask was dropped, because YOLO stores only polygons; its box is kept"
)
INVALID_POLYGON_DROPPED = define_warning(
    "mask-dropped", "A polygon was dropped, because it is not a list of 3 or more valid vertices"
)
OUTSIDE_POLYGON_DROPPED = define_warning(
    "mask-dropped", "A polygon was dropped, because it is outside its image; its box is kept"
)
JPEG_RENAMED = define_warning(
    "picture-renamed", "A JPEG file gets the extension .jpg, because Ultralytics skips its own"
)
IMAGE_REENCODED = define_warning(
    "image-reencoded", "An image file is converted to PNG, because Ultralytics skips its format"
)
IMAGE_TOO_SMALL = define_info(
    "trainer-rejects",
    "Ultralytics will discard an image that is under {min_size} pixels wide or high",
)
TRAIN_TEST_LEAK = define_warning(
    "split-leak",
    "An image is in both a train split and a test split, so `train` in data.yaml omits it",
)
TRAIN_VAL_LEAK = define_warning(
    "split-leak",
    "An image is in both a train split and a val split of the source, and so under both keys",
    "Make disjoint splits with [[dtk.split()|dtk split]].",
)
SPLIT_ROLE_REQUIRED = define_usage_error(
    "needs-split-role",
    "YOLO requires train and val splits, but a split's name does not indicate its role",
    _RENAME_HINT,
)
SPLIT_WITHOUT_ROLE = define_info(
    "split-without-role",
    "A split has no role, so it is written but not listed under train, val or test",
    _RENAME_HINT,
)
EMPTY_KEYS = define_info(
    "split-stands-in",
    "The dataset has no {roles} images, so data.yaml has no paths under {keys}",
    _SPLIT_HINT,
)
EMPTY_KEYS_FOR_SOURCE_ROLE = define_info(
    "split-stands-in",
    "The source's name marks all images as {source_role}, so data.yaml has no paths under {keys}",
    _SPLIT_HINT,
)
TEST_USED_AS_VAL = define_info(
    "split-stands-in",
    "The dataset has no val images, so `val` in data.yaml is empty and Ultralytics validates on "
    "`test`",
    "To divide the train split and omit the test split, run [[dtk.split(data, ratios=(0.9, 0.1), "
    "split='train')|`dtk split {source} OUT --to yolo --split train --ratios 0.9,0.1`]].",
)
SCORES_WRITTEN = define_info(
    "scores-written",
    "Each row ends with its confidence, as in predictions, so the labels cannot be used for "
    "training",
)
SCORES_DROPPED = define_warning(
    "field-dropped",
    "The `score` field of objects was dropped, because training labels have no confidence",
    "Pass [[keep_scores=True]] to write predictions.",
)
PARTIAL_SCORES_DROPPED = define_warning(
    "field-dropped", "The `score` field of objects was dropped, because some have no valid score"
)
DOWNLOAD_KEY_DROPPED = define_warning(
    "field-dropped", "The `download` key was dropped, because Ultralytics would execute it"
)
