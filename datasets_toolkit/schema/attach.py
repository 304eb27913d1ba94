"""Joins a reader's detections to a ground truth, and reports every key that has no unique match."""

from collections.abc import Callable, Sequence

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Ids, Rows
from datasets_toolkit.geometry.codes import look_up_codes
from datasets_toolkit.schema.columns import make_id_column, make_object_column
from datasets_toolkit.schema.dataset import Dataset, locate_row
from datasets_toolkit.schema.detections import Detections, RawDetections
from datasets_toolkit.schema.join import AMBIGUOUS, MISSING, find_categories, find_ids, find_images
from datasets_toolkit.schema.problems import DataError, Location, Problem, UsageError
from datasets_toolkit.schema.scaling import scale_objects
from datasets_toolkit.schema.tables import Categories, Objects
lazy from datasets_toolkit.schema.catalogue import joins as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

Key = str | int
"""A name, id or index by which detections refer to an image or a class."""

_MAX_REPORTED_ROWS = 20


def attach_detections(
    raw: RawDetections, truth: Dataset, names: Sequence[str] | None = None
) -> Detections:
    """Resolve the image and class keys of detections to row indices of the ground truth.

    Args:
        raw: A reader's detections.
        truth: The ground truth.
        names: The class names that class indices refer to. The default is `truth`'s class list.

    Returns:
        Detections in `truth`'s coordinate units. A detection with an unknown or ambiguous image,
        or an ambiguous class, is dropped and has an error in `problems`. An unknown class is
        appended to `categories` and has a warning.

    Raises:
        DataError: If scores are missing, a class index is out of range, or a file with one line
            per image has another line count.
        UsageError: If `truth` lacks the ids, class list or image sizes that the join requires, or
            if `names` is passed for class ids that are not integers.
    """
    objects = raw.objects
    if objects.score is None and len(objects):
        raise catalogue.MISSING_SCORES.make_error(Location(raw.source))
    image_rows, image_problems = _resolve_images(raw, truth)
    category_rows, categories, category_problems = _resolve_categories(raw, truth, names)
    problems = [*raw.problems, *image_problems, *category_problems]
    objects = objects.with_columns(
        image=look_up_codes(image_rows, objects.image),
        category=look_up_codes(category_rows, objects.category),
        score=np.zeros(0) if objects.score is None else objects.score,
    )
    if (image_rows < 0).any() or (category_rows < 0).any():
        objects = objects.with_record_numbers()
        objects = objects.take((objects.image >= 0) & (objects.category >= 0))
    return Detections(
        **_convert_to_truth_units(objects, raw.normalised, truth).get_columns(),
        images=truth.images,
        categories=categories,
        has_explicit_boxes=raw.has_explicit_boxes,
        follows_voc_devkit=raw.follows_voc_devkit,
        split=raw.split,
        source=raw.source,
        problems=tuple(problems),
    )


def _resolve_images(raw: RawDetections, truth: Dataset) -> tuple[Rows, list[Problem]]:
    """Return the row of `truth.images` for each image key (negative if none), and the problems."""
    images, (names, ids, indices) = truth.images, raw.images
    if indices is not None:
        return _resolve_image_indices(indices, raw, truth), []
    keys: Sequence[Key] = ids or []
    if names is not None and (ids is None or images.file_name.any()):
        keys, rows = names, find_images(names, images)
    elif images.id is not None:
        rows = _find_by_id_or_name(keys, images.id, lambda strings: find_images(strings, images))
    elif all(isinstance(key, str) for key in keys):
        rows = find_images(keys, images)
    else:
        raise catalogue.MISSING_TRUTH_IMAGE_IDS.make_error(Location(raw.source))
    if names is not None:
        rows[_has_directory_conflict(names, rows)] = AMBIGUOUS

    reporter = _KeyReporter(raw, raw.objects.image, keys, "image")
    problems = []
    if (is_unknown := rows == MISSING).any():
        if not is_unknown.all():
            problems += reporter.report(catalogue.SOME_IMAGES_UNKNOWN, is_unknown)
        elif len(images):
            image_name = images.get_display_name(0)
            template = catalogue.ALL_IMAGES_UNKNOWN
            problems += reporter.report(template, is_unknown, image_name=image_name)
        else:
            problems += reporter.report(catalogue.EMPTY_TRUTH_IMAGES, is_unknown)
    if (is_ambiguous := rows == AMBIGUOUS).any():
        problems += reporter.report(catalogue.AMBIGUOUS_IMAGE, is_ambiguous)
    return rows, problems


def _resolve_image_indices(indices: Sequence[int], raw: RawDetections, truth: Dataset) -> Rows:
    """Convert indices into the images sorted by name to rows of `truth.images`."""
    if len(indices) != len(truth.images):
        detail = f"{len(indices):,} lines, {len(truth.images):,} images"
        raise catalogue.IMAGE_COUNT_MISMATCH.make_error(Location(raw.source, detail=detail))
    return np.argsort(truth.images.names, kind="stable")[list(indices)].astype(np.int32)


def _has_directory_conflict(names: Sequence[Key], rows: Rows) -> Bools:
    """Mark the names that resolve to an image that names in two different directories match.

    `a/1.jpg` and `b/1.jpg` are different images, even if the ground truth has only one `1.jpg`.
    """
    shares_row = (rows >= 0) & (np.bincount(rows.clip(0))[rows.clip(0)] > 1)
    directories_by_row: dict[int, set[str]] = {}
    for index in np.flatnonzero(shares_row).tolist():
        directory = str(names[index]).replace("\\", "/").rpartition("/")[0]
        directories_by_row.setdefault(int(rows[index]), set()).add(directory)
    conflicting_rows = [
        row for row, directories in directories_by_row.items() if len(directories - {""}) > 1
    ]
    return np.isin(rows, conflicting_rows)


def _resolve_categories(
    raw: RawDetections, truth: Dataset, class_names: Sequence[str] | None
) -> tuple[Rows, Categories, list[Problem]]:
    """Return each class key's row, the table with unknown classes appended, and the problems."""
    categories = truth.categories
    keys, rows, keys_are_ids = _find_category_rows(raw, truth, class_names)
    reporter = _KeyReporter(raw, raw.objects.category, keys, "class")
    problems = []
    if (is_ambiguous := rows == AMBIGUOUS).any():
        problems += reporter.report(catalogue.AMBIGUOUS_CLASS, is_ambiguous)
    if not (is_unknown := rows == MISSING).any():
        return rows, categories, problems

    example_names = ", ".join(map(repr, categories.name[:3]))
    problems += reporter.report(catalogue.UNKNOWN_CLASS, is_unknown, class_names=example_names)
    is_appended = is_unknown & (np.bincount(raw.objects.category, minlength=len(keys)) > 0)
    unknown_keys = [keys[index] for index in np.flatnonzero(is_appended).tolist()]
    if unknown_keys:
        distinct_keys = list(dict.fromkeys(unknown_keys))
        row_by_key = {key: row for row, key in enumerate(distinct_keys, len(categories))}
        rows[is_appended] = [row_by_key[key] for key in unknown_keys]
        categories = _append_categories(categories, distinct_keys, keys_are_ids)
    return rows, categories, problems


def _find_category_rows(
    raw: RawDetections, truth: Dataset, class_names: Sequence[str] | None
) -> tuple[Sequence[Key], Rows, bool]:
    """Return the class keys, each one's row (negative if none), and whether the keys are ids."""
    categories, (names, ids, indices) = truth.categories, raw.categories
    if names is None and indices is None and class_names is not None:
        if not all(isinstance(key, int) for key in ids or []):
            raise catalogue.CLASS_LIST_UNUSED.make_error()
        indices = [int(key) for key in ids or []]
    keys: Sequence[Key] = names or indices or ids or []
    if not keys or names is not None:
        return keys, find_categories(keys, categories), False
    if indices is not None:
        if class_names is None and not truth.declares_classes:
            raise catalogue.MISSING_TRUTH_CLASS_LIST.make_error(Location(raw.source))
        class_count = len(categories if class_names is None else class_names)
        rows = np.array([index if 0 <= index < class_count else -1 for index in indices], np.int32)
        if (is_out_of_range := rows < 0).any():
            reporter = _KeyReporter(raw, raw.objects.category, keys, "class")
            template = catalogue.CLASS_INDEX_OUT_OF_RANGE
            if errors := reporter.report(template, is_out_of_range, class_count=class_count):
                raise DataError(errors)
        if class_names is not None:
            keys = [class_names[index] for index in indices]
            rows = find_categories(keys, categories)
        return keys, rows, False
    if categories.id is not None:
        rows = _find_by_id_or_name(
            keys, categories.id, lambda strings: find_categories(strings, categories)
        )
        return keys, rows, True
    if all(isinstance(key, str) for key in keys):
        return keys, find_categories(keys, categories), False
    raise catalogue.MISSING_TRUTH_CLASS_IDS.make_error(Location(raw.source))


def _append_categories(categories: Categories, keys: list[Key], keys_are_ids: bool) -> Categories:
    ids = [key if keys_are_ids else None for key in keys]
    new_categories = Categories(
        name=make_object_column(f"id {key}" if keys_are_ids else str(key) for key in keys),
        id=None if categories.id is None else make_id_column(ids),
    )
    return Categories.concatenate([categories, new_categories])


def _find_by_id_or_name(
    keys: Sequence[Key], truth_ids: Ids, find_by_name: Callable[[list[Key]], Rows]
) -> Rows:
    """Look each key up as an id. Look a string that matches no id up as a name."""
    rows = find_ids(keys, truth_ids)
    name_indices = [
        index for index in np.flatnonzero(rows == MISSING).tolist() if isinstance(keys[index], str)
    ]
    rows[name_indices] = find_by_name([keys[index] for index in name_indices])
    return rows


class _KeyReporter:
    """Reports the detections that use an invalid image key or class key.

    Args:
        raw: N detections.
        key_indices: (N,) int32 index into `keys` of each detection.
        keys: The K keys.
        key_type: "image" or "class", which prefixes the key in each location's detail.
    """

    def __init__(
        self, raw: RawDetections, key_indices: Rows, keys: Sequence[Key], key_type: str
    ) -> None:
        self._raw, self._key_indices, self._keys, self._key_type = raw, key_indices, keys, key_type

    def report(
        self, template: ProblemTemplate, is_invalid_key: Bools, **parameters: object
    ) -> list[Problem]:
        """Return one problem for the detections whose key is set in the (K,) mask, if any."""
        return template.report_rows(
            self._raw.objects,
            is_invalid_key[self._key_indices],
            self._locate_detection,
            max_locations=_MAX_REPORTED_ROWS,
            **parameters,
        )

    def _locate_detection(self, row: int) -> Location:
        detail = f"{self._key_type} {self._keys[self._key_indices[row]]!r}"
        return locate_row(self._raw.objects, row, self._raw.source, detail)


def _convert_to_truth_units(objects: Objects, is_normalised: bool, truth: Dataset) -> Objects:
    """Scale normalised detections to pixels, except on images whose ground truth is normalised."""
    images = truth.images
    if not is_normalised and images.normalised is None:
        return objects
    is_truth_normalised = images.is_normalised
    image_sizes = np.column_stack([images.width, images.height]).astype(np.float64)
    if is_normalised:
        needs_size = ~is_truth_normalised & (image_sizes <= 0).any(axis=1)
    else:
        has_objects = np.bincount(truth.objects.image, minlength=len(images)) > 0
        needs_size = is_truth_normalised & has_objects
    needs_size &= np.bincount(objects.image, minlength=len(images)) > 0
    if needs_size.any():
        template = catalogue.COORDINATE_UNITS_DIFFER
        raise UsageError(template.report_rows(images, needs_size, truth.locate_image))
    image_sizes[is_truth_normalised] = 1.0
    return scale_objects(objects, image_sizes[objects.image]) if is_normalised else objects
