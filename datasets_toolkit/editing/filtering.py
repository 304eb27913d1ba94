"""Selects a subset of a dataset's images, classes and objects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import NamedTuple, TypedDict

import numpy as np

from datasets_toolkit.editing.changes import (
    MAX_EXAMPLES,
    make_locations,
    with_problems,
    with_source_locations,
)
from datasets_toolkit.editing.classes import rename_classes, resolve_class_names, resolve_renames
from datasets_toolkit.editing.groups import compile_pattern
from datasets_toolkit.editing.stored_shapes import filter_stored_shapes, list_editable_classes
from datasets_toolkit.geometry.arrays import Bools, Floats
from datasets_toolkit.schema import Dataset, Location, Objects, Problem, UsageError
from datasets_toolkit.schema.catalogue.template import ProblemTemplate
from datasets_toolkit.schema.join import find_images
from datasets_toolkit.schema.scaling import require_pixels
from datasets_toolkit.schema.tables import FLAGS, Flag
lazy from datasets_toolkit.schema.catalogue import editing as catalogue

Names = str | Sequence[str]


class FilterCriteria(TypedDict, total=False):
    """The options of a filter. A row is kept only if it meets all of them; limits are inclusive.

    A value of None is the same as an absent key. Class and flag names may be comma-separated.

    Attributes:
        categories: The names or codes of the classes to keep, before renaming.
        exclude_categories: The names or codes of the classes to remove, before renaming.
        rename: New class names by old name or code. Classes that end with one name are merged.
        min_area: The minimum declared area, or else box area, in square pixels.
        max_area: The maximum of the same area.
        min_side: The minimum length of a box's shorter side, in pixels.
        max_side: The maximum length of a box's longer side, in pixels.
        min_score: The minimum confidence. An object whose score is NaN is kept.
        flags: The flags that an object must all have.
        exclude_flags: The flags of which an object must have none.
        image_names: The images to keep.
        exclude_image_names: The images to remove.
        match: A regular expression to search for in each image's name, which has no extension.
        drop_empty: Whether to remove the images that have no objects left.
    """

    categories: Names | None
    exclude_categories: Names | None
    rename: Mapping[str, str] | None
    min_area: float | None
    max_area: float | None
    min_side: float | None
    max_side: float | None
    min_score: float | None
    flags: Names | None
    exclude_flags: Names | None
    image_names: Names | None
    exclude_image_names: Names | None
    match: str | re.Pattern[str] | None
    drop_empty: bool


class _ObjectCondition(NamedTuple):
    """One criterion, evaluated on every object.

    Attributes:
        keep_mask: (objects,) bool. True where the object meets the criterion.
        template: The problem that reports the other objects.
        parameters: The values of the template's placeholders.
    """

    keep_mask: Bools
    template: ProblemTemplate
    parameters: Mapping[str, object]


def filter_dataset(dataset: Dataset, criteria: FilterCriteria) -> Dataset:
    """Filter images, then classes, then objects; then rename classes and drop empty images.

    Args:
        dataset: The dataset to filter.
        criteria: What to keep.

    Returns:
        The filtered dataset, whose problems list what was removed, renamed or renumbered.

    Raises:
        UsageError: A criterion is invalid or names an unknown class, image or flag; a size limit
            is set and an image's size is unknown; or no image is left.
        DataError: `rename` merges classes whose keypoints cannot be matched.
    """
    for option, value in criteria.items():
        if isinstance(value, float) and isnan(value):
            raise catalogue.NAN_LIMIT.make_error(option=option)
    old_class_names = dataset.categories.name.tolist()
    renames = resolve_renames(criteria.get("rename") or {}, list_editable_classes(dataset))
    dataset = with_source_locations(dataset)
    is_selected = _select_images(dataset, criteria)
    dataset = _filter_images(
        dataset, is_selected, catalogue.UNSELECTED_IMAGE_REMOVED, catalogue.NO_IMAGES_SELECTED
    )
    dataset = _filter_classes(dataset, criteria)
    dataset = _filter_objects(dataset, criteria)
    dataset = rename_classes(dataset, renames)
    if criteria.get("drop_empty"):
        has_objects = np.bincount(dataset.objects.image, minlength=len(dataset.images)) > 0
        dataset = _filter_images(
            dataset, has_objects, catalogue.EMPTY_IMAGE_REMOVED, catalogue.ALL_IMAGES_EMPTY
        )
    if dataset.declares_classes and dataset.categories.id is None:
        old_indices = {name: index for index, name in enumerate(old_class_names)}
        locations = make_locations(
            f"{name}: {old_indices[name]} is now {index}"
            for index, name in enumerate(dataset.categories.name)
            if old_indices.get(name, index) != index
        )
        dataset = with_problems(dataset, catalogue.CLASS_INDEX_CHANGED.report_locations(locations))
    return dataset


def _parse_names(value: Names | None, literal_names: Sequence[str] = ()) -> list[str] | None:
    """Split each string in `value` at commas, unless it is one of `literal_names`."""
    if value is None:
        return None
    literals = set(literal_names)
    return [
        name
        for text in ([value] if isinstance(value, str) else map(str, value))
        for name in ([text] if text in literals else filter(None, map(str.strip, text.split(","))))
    ]


def _select_images(dataset: Dataset, criteria: FilterCriteria) -> Bools:
    """Return the (images,) mask of the images whose names meet `criteria`."""
    images = dataset.images
    keep_mask = np.ones(len(images), bool)
    for names, is_included in (
        (criteria.get("image_names"), True),
        (criteria.get("exclude_image_names"), False),
    ):
        if names is not None:
            names = [names] if isinstance(names, str) else list(names)
            rows = find_images(names, images)
            if unknown_names := [repr(names[index]) for index in np.flatnonzero(rows < 0)]:
                raise UsageError(
                    catalogue.UNKNOWN_IMAGE.report_locations(
                        make_locations(unknown_names), example_name=images.get_display_name(0)
                    )
                )
            keep_mask &= (np.bincount(rows, minlength=len(images)) > 0) == is_included
    if (pattern := criteria.get("match")) is not None:
        matches = map(compile_pattern(pattern, "match").search, images.names)
        keep_mask &= np.array(list(map(bool, matches)), bool)
    return keep_mask


def _filter_images(
    dataset: Dataset,
    keep_mask: Bools,
    removal_template: ProblemTemplate,
    nothing_left_template: ProblemTemplate,
) -> Dataset:
    if keep_mask.all():
        return dataset
    if not keep_mask.any():
        raise nothing_left_template.make_error(Location(dataset.source))
    filtered = dataset.take_images(keep_mask)
    problems = removal_template.report_rows(
        dataset.images, ~keep_mask, dataset.locate_image, max_locations=MAX_EXAMPLES
    )
    problems += catalogue.SPLIT_REMOVED.report_locations(
        make_locations(name for name in dataset.splits if name not in filtered.splits)
    )
    templates = {
        "objects": catalogue.OBJECT_REMOVED_WITH_IMAGE,
        "captions": catalogue.CAPTION_REMOVED_WITH_IMAGE,
        "labels": catalogue.LABEL_REMOVED_WITH_IMAGE,
    }
    return with_problems(filtered, problems + _report_removed_rows(dataset, filtered, templates))


def _filter_classes(dataset: Dataset, criteria: FilterCriteria) -> Dataset:
    categories = dataset.categories
    class_names = categories.name.tolist()
    keep_mask, editable_classes = np.ones(len(class_names), bool), list_editable_classes(dataset)
    for value, is_included in (
        (criteria.get("categories"), True),
        (criteria.get("exclude_categories"), False),
    ):
        if (queries := _parse_names(value, editable_classes.name.tolist())) is not None:
            requested_names = set(resolve_class_names(queries, editable_classes).values())
            dataset = filter_stored_shapes(dataset, requested_names, is_included)
            is_requested = np.array([name in requested_names for name in class_names], bool)
            keep_mask &= is_requested == is_included
    if keep_mask.all():
        return dataset
    new_indices = np.where(keep_mask, np.cumsum(keep_mask) - 1, -1).astype(np.int32)
    filtered = dataset.with_categories(categories.take(keep_mask), new_indices)
    problems = catalogue.CLASS_REMOVED.report_rows(
        categories, ~keep_mask, lambda row: Location(detail=class_names[row])
    )
    templates = {
        "objects": catalogue.OBJECT_REMOVED_WITH_CLASS,
        "labels": catalogue.LABEL_REMOVED_WITH_CLASS,
    }
    return with_problems(filtered, problems + _report_removed_rows(dataset, filtered, templates))


def _report_removed_rows(
    original: Dataset, filtered: Dataset, templates: Mapping[str, ProblemTemplate]
) -> list[Problem]:
    """Report the number of rows removed from each table that is a key of `templates`."""
    return [
        template.report(count=removed_count)
        for name, template in templates.items()
        if (removed_count := _count_rows(original, name) - _count_rows(filtered, name))
    ]


def _count_rows(dataset: Dataset, table_name: str) -> int:
    return len(getattr(dataset, table_name) or ())


def _filter_objects(dataset: Dataset, criteria: FilterCriteria) -> Dataset:
    """Remove the objects that fail a criterion, and report each under the first that it fails."""
    keep_mask = np.ones(len(dataset.objects), bool)
    problems = []
    for condition in (
        *_evaluate_size_limits(dataset, criteria),
        *_evaluate_score_and_flags(dataset, criteria),
    ):
        problems += condition.template.report_rows(
            dataset.objects,
            keep_mask & ~condition.keep_mask,
            dataset.locate_object,
            max_locations=MAX_EXAMPLES,
            **condition.parameters,
        )
        keep_mask &= condition.keep_mask
    if not keep_mask.all():
        dataset = replace(dataset, objects=dataset.objects.take(keep_mask))
    if not len(dataset.objects) and not dataset.captions:
        problems.append(catalogue.NO_OBJECTS_LEFT.report())
    return with_problems(dataset, problems)


def _evaluate_size_limits(dataset: Dataset, criteria: FilterCriteria) -> Iterator[_ObjectCondition]:
    min_area, max_area = criteria.get("min_area"), criteria.get("max_area")
    min_side, max_side = criteria.get("min_side"), criteria.get("max_side")
    if all(limit is None for limit in (min_area, max_area, min_side, max_side)):
        return
    require_pixels(dataset, "Filtering by size")
    if min_area is not None or max_area is not None:
        area = _compute_areas(dataset.objects)
        if min_area is not None:
            template = catalogue.OBJECT_BELOW_MIN_AREA
            yield _ObjectCondition(area >= min_area, template, {"limit": min_area})
        if max_area is not None:
            template = catalogue.OBJECT_ABOVE_MAX_AREA
            yield _ObjectCondition(area <= max_area, template, {"limit": max_area})
    box_sizes = dataset.objects.box[:, 2:]
    if min_side is not None:
        template = catalogue.OBJECT_BELOW_MIN_SIDE
        yield _ObjectCondition(box_sizes.min(axis=1) >= min_side, template, {"limit": min_side})
    if max_side is not None:
        template = catalogue.OBJECT_ABOVE_MAX_SIDE
        yield _ObjectCondition(box_sizes.max(axis=1) <= max_side, template, {"limit": max_side})


def _compute_areas(objects: Objects) -> Floats:
    """Return each object's declared area, or else its box's, in square pixels."""
    box_area: Floats = objects.box[:, 2:].clip(0).prod(axis=1)
    if objects.area is None:
        return box_area
    return np.where(np.isnan(objects.area), box_area, objects.area)


def _evaluate_score_and_flags(
    dataset: Dataset, criteria: FilterCriteria
) -> Iterator[_ObjectCondition]:
    objects = dataset.objects
    if (min_score := criteria.get("min_score")) is not None:
        if objects.score is None:
            raise catalogue.MISSING_SCORES.make_error(Location(dataset.source), limit=min_score)
        keep_mask = ~(objects.score < min_score)  # Unlike >=, this keeps a NaN score.
        yield _ObjectCondition(keep_mask, catalogue.OBJECT_BELOW_MIN_SCORE, {"limit": min_score})
    for name in _parse_names(criteria.get("flags")) or ():
        has_flag = objects.flag(_parse_flag(name, "flags"))
        yield _ObjectCondition(has_flag, catalogue.OBJECT_WITHOUT_REQUIRED_FLAG, {"flag": name})
    for name in _parse_names(criteria.get("exclude_flags")) or ():
        has_flag = objects.flag(_parse_flag(name, "exclude_flags"))
        yield _ObjectCondition(~has_flag, catalogue.OBJECT_WITH_EXCLUDED_FLAG, {"flag": name})


def _parse_flag(name: str, option: str) -> Flag:
    for flag in FLAGS:
        if flag == name.lower().replace("-", "_"):
            return flag
    choices = ", ".join(FLAGS).replace("_", "-")
    raise catalogue.UNKNOWN_FLAG.make_error(option=option, name=name, choices=choices)
