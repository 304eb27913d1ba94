"""The problems of filtering, merging and splitting datasets, and of renaming splits."""

from datasets_toolkit.schema.catalogue.template import (
    define_error,
    define_info,
    define_usage_error,
    define_warning,
)

# Classes

UNKNOWN_CLASS = define_usage_error(
    "unknown-category",
    "No class has this name or code",
    "`[[dtk.stats()|dtk stats]]` lists the classes.",
)
INVALID_NEW_CLASS_NAME = define_usage_error(
    "bad-option", "[[rename]] must map {old_name!r} to a non-empty name, got {new_name!r}"
)
CLASS_RENAMED = define_info("class-renamed", "A class was renamed")
CLASS_ADDED = define_info("class-added", "A class without objects was added to the class list")
CLASS_REPEATED_IN_ORDER = define_usage_error("class-list", "[[class_order]] has a class twice")
CLASS_MISSING_FROM_ORDER = define_usage_error(
    "class-list",
    "[[class_order]] lacks a class that has objects or labels",
    "Add it to the list, or remove it first with `[[dtk.filter()|dtk filter]]`.",
)
CLASS_FIELD_DROPPED = define_warning(
    "class-field-dropped", "Merged classes have different values in a field, so one was dropped"
)
CONFLICTING_LABEL_DROPPED = define_warning(
    "label-dropped",
    "An image-level label was dropped because it duplicates another, "
    "or does not apply to the whole merged class",
)
SKELETON_MISMATCH = define_error(
    "skeleton-mismatch",
    "Classes to be merged have different keypoints, and no unique keypoint names to match them by",
    "Rename one of the classes first, with `[[dtk.filter(rename=...)|dtk filter --rename]]`.",
)
SKELETONS_MERGED = define_warning(
    "skeleton-joined",
    "Merged classes have different keypoints, which were matched by name",
    "Keypoints that an object's original class did not define are unlabelled.",
)

# Filtering

NAN_LIMIT = define_usage_error("bad-option", "[[{option}]] must be a number, got NaN")
INVALID_PATTERN = define_usage_error(
    "bad-option", "[[{option}]] must be a regular expression, got {pattern!r}: {error}"
)
UNKNOWN_FLAG = define_usage_error(
    "bad-option", "[[{option}]] must contain flag names, got {name!r}", "Choose from {choices}."
)
MISSING_SCORES = define_usage_error(
    "bad-option", "[[min_score={limit:g}]] requires confidence scores, but the objects have none"
)
UNKNOWN_IMAGE = define_usage_error(
    "unknown-image",
    "A listed image name matches no image, or more than one",
    "Image names in this dataset look like {example_name!r}.",
)
NO_IMAGES_SELECTED = define_usage_error(
    "nothing-left", "The filter leaves no images: no image name meets the criteria"
)
ALL_IMAGES_EMPTY = define_usage_error(
    "nothing-left", "The filter leaves no images: [[drop_empty=True]] removes every image"
)
NO_OBJECTS_LEFT = define_warning("nothing-left", "The filter leaves no objects")
UNSELECTED_IMAGE_REMOVED = define_info(
    "image-removed", "An image was removed because its name does not meet the criteria"
)
EMPTY_IMAGE_REMOVED = define_info("image-removed", "An image was removed because it has no objects")
SPLIT_REMOVED = define_warning("split-removed", "A split was removed because it has no images left")
CLASS_REMOVED = define_info("class-removed", "A class was removed")
CLASS_INDEX_CHANGED = define_info("class-renumbered", "A class has a new index in the class list")
OBJECT_REMOVED_WITH_IMAGE = define_info("object-removed", "An object was removed with its image")
OBJECT_REMOVED_WITH_CLASS = define_info("object-removed", "An object was removed with its class")
CAPTION_REMOVED_WITH_IMAGE = define_info("caption-removed", "A caption was removed with its image")
LABEL_REMOVED_WITH_IMAGE = define_info(
    "label-removed", "An image-level label was removed with its image"
)
LABEL_REMOVED_WITH_CLASS = define_info(
    "label-removed", "An image-level label was removed with its class"
)
OBJECT_BELOW_MIN_AREA = define_info(
    "object-removed", "An object was removed because its area is below [[min_area={limit:g}]]"
)
OBJECT_ABOVE_MAX_AREA = define_info(
    "object-removed", "An object was removed because its area is above [[max_area={limit:g}]]"
)
OBJECT_BELOW_MIN_SIDE = define_info(
    "object-removed",
    "An object was removed because its box's shorter side is below [[min_side={limit:g}]]",
)
OBJECT_ABOVE_MAX_SIDE = define_info(
    "object-removed",
    "An object was removed because its box's longer side is above [[max_side={limit:g}]]",
)
OBJECT_BELOW_MIN_SCORE = define_info(
    "object-removed",
    "An object was removed because its confidence is below [[min_score={limit:g}]]",
)
OBJECT_WITHOUT_REQUIRED_FLAG = define_info(
    "object-removed", "An object was removed because it does not have the flag {flag}"
)
OBJECT_WITH_EXCLUDED_FLAG = define_info(
    "object-removed", "An object was removed because it has the flag {flag}"
)

# Merging

_SAME_IMAGES_HINT = "Omit [[same_images=True]] to keep them as separate images."

CLASSES_DIFFER = define_info(
    "classes-differ",
    "A source does not have all the classes of the other sources",
    "Any objects of those classes in its images are unlabelled.",
)
SOURCE_WITHOUT_SPLITS = define_warning(
    "no-split",
    "A source has no splits, so its images are in no split of the merged dataset",
    "`[[dtk.split()|dtk split]]` creates new splits.",
)
PROTOCOLS_DIFFER = define_info(
    "protocol-changed", "The sources have different protocols, so the merged dataset uses coco"
)
METADATA_CONFLICT = define_warning(
    "metadata-dropped", "The sources' metadata differ, and the earlier source's value was kept"
)
IMAGE_ID_CHANGED = define_info("id-renumbered", "An image has a new id")
OBJECT_ID_CHANGED = define_info("id-renumbered", "An object has a new id")
CAPTION_ID_CHANGED = define_info("id-renumbered", "A caption has a new id")
CLASS_ID_CHANGED = define_info("id-renumbered", "A class has a new id")
LICENCE_ID_CHANGED = define_info("id-renumbered", "A licence has a new id")
COLLIDING_IMAGE_RENAMED = define_warning(
    "image-renamed",
    "An image was renamed because an earlier source has an image of the same name",
    "[[dtk.save(images='copy')|--images copy]] copies the image files under their new names. "
    "If equal names mean the same image, pass [[same_images=True]].",
)
SAME_NAME_SIZE_MISMATCH = define_error(
    "size-mismatch",
    "Images of the same name have different sizes, so they cannot be merged",
    _SAME_IMAGES_HINT,
)
SAME_NAME_IN_ONE_SOURCE = define_error(
    "duplicate-file-name", "A source has two images of the same name", _SAME_IMAGES_HINT
)
IMAGES_MERGED = define_info(
    "image-joined",
    "An image was merged into an earlier source's image of the same name, whose fields were kept",
    "Every object was kept; `[[dtk.check()|dtk check]]` finds duplicates among them.",
)
NO_IMAGES_MERGED = define_warning(
    "nothing-joined", "[[same_images=True]] had no effect: no two sources share an image name"
)

# Split names

INVALID_SPLIT_RENAMES = define_usage_error(
    "bad-option", "[[rename_split]] must map split names to non-empty names, got {value!r}"
)
CONFLICTING_SPLIT_RENAMES = define_usage_error(
    "bad-option", "[[rename_split]] maps {old_name!r} to both {first_name!r} and {second_name!r}"
)
TEST_RENAMED_TO_TRAIN = define_warning(
    "split-leak",
    "A test split was renamed to a train split",
    "Metrics on these images will not be valid for a model that is trained on the output.",
)
SPLIT_RENAMED = define_info("split-renamed", "A split was renamed, as requested")
SPLIT_RENAMED_TO_ROLE = define_info(
    "split-renamed",
    "A split was renamed after its role, to merge with the other sources' splits of that role",
)
PATH_SPLIT_ASSIGNED = define_info(
    "split-renamed", "A source without splits was assigned to the split that its path names"
)
SPLIT_METADATA_CONFLICT = define_warning(
    "metadata-dropped",
    "A split's metadata was dropped because the split that it merges with has different metadata",
)

# Splitting

_RATIOS_HINT = (
    "Pass ratios such as [[(0.8, 0.2), (80, 10, 10) or dict(train=0.9, test=0.1)"
    "|0.8,0.2 or 80,10,10 or train=0.9,test=0.1]]."
)
_IMAGE_NAMES_HINT = "Image names have no extension, like {example_name!r}."

INVALID_SPLIT_NAME = define_usage_error(
    "bad-option",
    "[[ratios]] must give each split a name of letters, digits, dots, hyphens or underscores, "
    "got {ratios!r}",
    _RATIOS_HINT,
)
DUPLICATE_SPLIT_NAME = define_usage_error(
    "bad-option", "[[ratios]] must name each split once, got {ratios!r}", _RATIOS_HINT
)
INVALID_RATIOS = define_usage_error(
    "bad-option", "[[ratios]] must be two or more positive numbers, got {ratios!r}", _RATIOS_HINT
)
INVALID_RATIO_SUM = define_usage_error(
    "bad-option",
    "Fractional [[ratios]] must sum to 1, got {ratios!r}, which sum to {total:g}",
    _RATIOS_HINT,
)
GROUP_COUNT_MISMATCH = define_usage_error(
    "bad-option",
    "[[group_by]] must have one value for each of {image_count:,} images, got {value_count:,}",
)
NO_IMAGES_GROUPED = define_usage_error(
    "bad-option", "[[group_by]] assigns no image to a group", _IMAGE_NAMES_HINT
)
UNGROUPED_IMAGE = define_warning(
    "ungrouped-image",
    "[[group_by]] assigns an image to no group, so it forms a group by itself",
    _IMAGE_NAMES_HINT,
)
DUPLICATES_GROUPED = define_info(
    "copies-kept-together",
    "An image is in the same split as its duplicate, its augmented variant "
    "or an image of the same name",
)
TOO_FEW_GROUPS = define_usage_error(
    "too-few-groups",
    "{split_count} splits require at least {split_count} images or groups, got {group_count}",
)
_GROUP_BY_NONE_HINT = "If they are not frames of a video, pass [[group_by='none']]."
FRAMES_GROUPED = define_info(
    "frames-kept-together",
    "The numbered frames in a clip's directory were kept together in one split",
    _GROUP_BY_NONE_HINT,
)
TOO_FEW_CLIPS = define_usage_error(
    "too-few-groups",
    "{split_count} splits require at least {split_count} clips, got {group_count}: "
    "the numbered frames in one directory stay together",
    _GROUP_BY_NONE_HINT,
)
SPLITS_KEPT = define_info(
    "splits-kept",
    "Images that had a split kept it, and the other {new_count:,} were assigned",
    "[[reassign=True]] divides all images anew.",
)
ONLY_SPLIT_REPLACED = define_info(
    "split-replaced",
    "An existing split was replaced",
    "To divide only one split and omit the others, pass [[split=]].",
)
SEVERAL_SPLITS_REPLACED = define_warning(
    "split-replaced", ONLY_SPLIT_REPLACED.message, ONLY_SPLIT_REPLACED.hint
)
RATIO_NOT_MET = define_warning("ratio-missed", "There are too few images or groups to meet a ratio")
CLASS_NOT_IN_SPLIT = define_warning("class-not-in-split", "A class is missing from some splits")
SPLIT_METADATA_DROPPED = define_warning(
    "metadata-dropped", "The replaced splits' metadata differ, and the first split's was kept"
)
