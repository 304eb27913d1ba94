"""Writes COCO: one file, a directory with a file for each split, or a result list."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from datasets_toolkit.formats.coco.encoding import encode_dataset, encode_results
from datasets_toolkit.formats.coco.layout import NO_SPLIT, ROBOFLOW_FILE_NAME
from datasets_toolkit.geometry.arrays import Ids, Rows
from datasets_toolkit.geometry.boxes import is_before_origin
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.schema import DataError, Dataset, Detections, Location, Problem
from datasets_toolkit.schema.columns import make_id_column
from datasets_toolkit.schema.dataset import SPLIT_METADATA
from datasets_toolkit.schema.splits import get_split_role
lazy from datasets_toolkit.io.file_index import group_rows_by_split
lazy from datasets_toolkit.io.output_names import make_safe_names
lazy from datasets_toolkit.io.unencodable import (
    locate_non_finite,
    report_non_finite,
    report_surrogates,
)
lazy from datasets_toolkit.schema.catalogue import coco as catalogue
lazy from datasets_toolkit.schema.catalogue import writing as writing_catalogue

_ROBOFLOW_DIRECTORIES = {"train": "train", "val": "valid", "test": "test"}


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write one file if the output's name ends in `.json`, and otherwise `plan.layout`."""
    is_single_file = sink.has_suffix(".json")
    if is_single_file and plan.with_images:
        raise catalogue.IMAGES_REQUIRE_DIRECTORY.make_error(file_name=sink.path.name)
    if is_single_file and plan.layout is not None:
        raise catalogue.LAYOUT_REQUIRES_DIRECTORY.make_error(
            layout=plan.layout, file_name=sink.path.name
        )
    if is_single_file:
        rows_by_split = {NO_SPLIT: np.arange(len(dataset.images), dtype=np.int32)}
    elif plan.layout == "roboflow":
        rows_by_split = _assign_roboflow_splits(plan)
    else:
        rows_by_split = _assign_standard_splits(plan)
    dataset, id_problems = assign_ids(dataset, list(rows_by_split.values()))
    plan.problems += [*id_problems, *_report_clipped_boxes(dataset)]
    dataset = plan.dataset = _with_file_names(dataset, plan)
    if is_single_file:
        has_null = _write_file(dataset, sink.open_file(), sink.path.name)
    else:
        has_null = _write_directory(dataset, rows_by_split, plan, sink)
    if has_null:  # msgspec writes NaN and infinities as null, so other outputs need no search.
        plan.problems += report_non_finite(locate_non_finite(dataset))


def write_results(detections: Detections, path: Path) -> None:
    """Write a result list whose ids are those of the ground truth's COCO form.

    Where an id is not the source's own, each record also has `file_name` or `truth_category`,
    so that the list can be joined to the source too.
    """
    images, categories = detections.images, detections.categories
    image_ids = _make_unique_ids(images.id, len(images), [np.arange(len(images))])[0]
    category_ids = _make_unique_ids(categories.id, len(categories), [np.arange(len(categories))])[0]
    image_keys, category_keys = {"image_id": image_ids}, {"category_id": category_ids}
    if image_ids is not images.id:
        image_keys["file_name"] = images.file_name if images.name is None else images.names
    if category_ids is not categories.id:
        category_keys["truth_category"] = categories.name
    with open(path, "wb") as file:
        file.writelines(encode_results(detections, image_keys, category_keys))


def convert_to_document(dataset: Dataset) -> tuple[dict[str, Any], list[Problem]]:
    """Return the value that a dataset's COCO file parses to, and a warning for each changed id."""
    dataset, problems = assign_ids(dataset, [np.arange(len(dataset.images), dtype=np.int32)])
    try:
        return msgspec.json.decode(b"".join(encode_dataset(dataset))), problems
    except UnicodeEncodeError:
        raise DataError([report_surrogates(dataset, "coco")]) from None


def assign_ids(dataset: Dataset, file_rows: Sequence[Rows]) -> tuple[Dataset, list[Problem]]:
    """Give every row an id, and keep each one that is usable.

    Args:
        dataset: The dataset.
        file_rows: The (K,) int32 image rows of each output file. Ids are unique within a file.

    Returns:
        The dataset, and a warning for the rows of each table whose id was replaced.
    """
    categories, objects, captions = dataset.categories, dataset.objects, dataset.captions
    object_rows = [
        np.flatnonzero(np.isin(objects.image, rows)) for rows in file_rows if objects.id is not None
    ]

    def locate_category(row: int) -> Location:
        return Location(dataset.source, detail=categories.name[row])

    tables: dict[str, Any] = {}
    problems = []
    for name, groups, locate_row in (
        ("images", file_rows, dataset.locate_image),
        ("categories", [np.arange(len(categories))], locate_category),
        ("objects", object_rows, dataset.locate_object),
    ):
        table = getattr(dataset, name)
        # pycocotools counts a match with annotation 0 as a false positive.
        ids, changed_rows = _make_unique_ids(table.id, len(table), groups, name != "objects")
        tables[name] = table.with_columns(id=ids)
        if len(changed_rows):
            template = {
                "images": catalogue.IMAGE_ID_RENUMBERED,
                "categories": catalogue.CATEGORY_ID_RENUMBERED,
                "objects": catalogue.ANNOTATION_ID_RENUMBERED,
            }[name]
            problems += template.report_rows(table, changed_rows, locate_row, max_locations=3)
    if captions is not None and captions.id is None:
        tables["captions"] = captions.with_columns(id=np.arange(len(captions)) + len(objects) + 1)
    return replace(dataset, **tables), problems


def _make_unique_ids(
    column: Ids | None, row_count: int, groups: Sequence[Any], accepts_zero: bool = True
) -> tuple[Ids, Rows]:
    """Return ids that are unique in each group of rows, and the rows whose id was replaced."""
    no_rows = np.zeros(0, np.int32)
    if column is None:
        return np.arange(1, row_count + 1), no_rows
    ids = column.tolist()
    unusable_ids = {None, -1} if accepts_zero else {None, -1, 0}
    invalid_rows: set[int] = set()
    for rows in groups:
        distinct_ids = set(column[rows].tolist())
        if len(distinct_ids) == len(rows) and distinct_ids.isdisjoint(unusable_ids):
            continue
        seen_ids = set(unusable_ids)
        for row in rows.tolist():
            if ids[row] in seen_ids:
                invalid_rows.add(row)
            seen_ids.add(ids[row])
    if not invalid_rows:
        return column, no_rows
    used_ids = set(ids)
    # pycocotools sorts ids, so the new ones are strings if any existing one is.
    id_type = str if any(isinstance(value, str) for value in used_ids) else int
    first_number = max((value for value in used_ids if isinstance(value, int)), default=0) + 1
    unused_ids = (
        value for value in map(id_type, count(max(first_number, 1))) if value not in used_ids
    )
    changed_rows = [row for row in sorted(invalid_rows) if ids[row] not in (None, -1)]
    for row in sorted(invalid_rows):
        ids[row] = next(unused_ids)
    return make_id_column(ids), np.array(changed_rows, np.int32)


def _assign_standard_splits(plan: WritePlan) -> dict[str, Rows]:
    """Return the image rows of each file, by the split name in its file name."""
    splits = plan.assign_split_file_names(lambda name: name.lower() == NO_SPLIT != name)
    rows_by_split = {name: np.unique(rows) for name, rows in splits.items()}
    is_in_default = np.ones(len(plan.dataset.images), bool)
    for rows in splits.values():
        is_in_default[rows] = False
    if is_in_default.any():
        is_in_default[splits.get(NO_SPLIT, [])] = True
        rows_by_split[NO_SPLIT] = np.flatnonzero(is_in_default).astype(np.int32)
    return rows_by_split


def _assign_roboflow_splits(plan: WritePlan) -> dict[str, Rows]:
    """Return the image rows of each directory. RF-DETR reads only `train`, `valid` and `test`."""
    split_names = plan.assign_single_splits().tolist()
    directories = {name: _get_roboflow_directory(name) for name in dict.fromkeys(split_names)}
    other_names = [name for name, directory in directories.items() if not directory]
    reserved_names = [*_ROBOFLOW_DIRECTORIES.values(), NO_SPLIT]
    directories.update(zip(other_names, make_safe_names(other_names, reserved_names), strict=True))
    for name, directory in directories.items():
        if name not in ("", directory):
            is_lossless = name not in other_names and [*directories.values()].count(directory) == 1
            template = (
                catalogue.SPLIT_NAMED_BY_ROLE if is_lossless else writing_catalogue.SPLIT_RENAMED
            )
            location = Location(plan.dataset.source, detail=f"{name} is now {directory}")
            plan.problems.append(template.report(location))
    return group_rows_by_split(map(directories.__getitem__, split_names))


def _get_roboflow_directory(split_name: str) -> str | None:
    if split_name in ("", NO_SPLIT):
        return NO_SPLIT
    return _ROBOFLOW_DIRECTORIES.get(get_split_role(split_name) or "")


def _write_directory(
    dataset: Dataset, rows_by_split: Mapping[str, Rows], plan: WritePlan, sink: Sink
) -> bool:
    """Write each split's file, and return whether any of them contains `null`."""
    if plan.layout == "roboflow":
        prefixes = {name: f"{name}/" if dataset.splits else "" for name in rows_by_split}
        paths = {name: prefix + ROBOFLOW_FILE_NAME for name, prefix in prefixes.items()}
        dataset = _with_supercategories(dataset, plan)
    else:
        has_overlap = sum(map(len, rows_by_split.values())) > len(dataset.images)
        prefixes = {
            name: "images/" if has_overlap or name == NO_SPLIT else f"{name}/"
            for name in rows_by_split
        }
        is_captions = dataset.captions is not None and not len(dataset.objects)
        kind = "captions" if is_captions else "instances"
        paths = {name: f"annotations/{kind}_{name}.json" for name in rows_by_split}
    if plan.with_images:
        image_prefixes = np.empty(len(dataset.images), object)
        for name, rows in rows_by_split.items():
            image_prefixes[rows] = prefixes[name]
        file_names = np.array(plan.assign_image_file_names(image_prefixes.tolist()), object)
        sink.image_paths = dict(enumerate((image_prefixes + file_names).tolist()))
        dataset = replace(dataset, images=dataset.images.with_columns(file_name=file_names))
    has_null = False
    for name, rows in rows_by_split.items():
        # The name `default` in a path means no split, so a split of that name is listed inside.
        splits = {name: dataset.splits[name]} if name == NO_SPLIT in dataset.splits else {}
        part = replace(dataset, splits=splits, metadata=_get_split_metadata(dataset, name, rows))
        part = part if len(rows) == len(dataset.images) else part.take_images(rows)
        has_null |= _write_file(part, sink.open_file(paths[name]), paths[name])
    return has_null


def _get_split_metadata(dataset: Dataset, name: str, rows: Rows) -> Mapping[str, Any]:
    """Return the metadata of an output file. A renamed split is identified by its image `rows`."""
    shared_metadata = dict(dataset.metadata)
    metadata_by_split = shared_metadata.pop(SPLIT_METADATA, None)
    if not isinstance(metadata_by_split, dict):
        return shared_metadata
    if name not in dataset.splits:
        original_names = (
            key
            for key in metadata_by_split
            if np.array_equal(np.unique(dataset.splits.get(key, [])), rows)
        )
        name = next(original_names, name)
    metadata: Mapping[str, Any] = metadata_by_split.get(name, shared_metadata)
    return metadata


def _write_file(dataset: Dataset, file: BinaryIO, name: str) -> bool:
    """Write and close `file`, and return whether it contains `null`."""
    has_null = False
    with file:
        for chunk in encode_dataset(dataset, f"Writing {name}"):
            has_null = has_null or b"null" in chunk
            file.write(chunk)
    return has_null


def _with_file_names(dataset: Dataset, plan: WritePlan) -> Dataset:
    """Other tools identify an image only by `file_name`, which a label file may not declare."""
    images = dataset.images
    if images.name is None or not (is_missing := images.file_name == "").any():
        return dataset
    is_missing &= images.names != ""
    plan.problems += catalogue.EXTENSION_ASSUMED.report_rows(
        images, is_missing, dataset.locate_image, max_locations=3
    )
    file_names = np.where(is_missing, images.names + ".jpg", images.file_name)
    return replace(dataset, images=images.with_columns(file_name=file_names))


def _with_supercategories(dataset: Dataset, plan: WritePlan) -> Dataset:
    """RF-DETR reads the `supercategory` of every category."""
    categories = dataset.categories
    declared_names = np.full(len(categories), None)
    if categories.supercategory is not None:
        declared_names = categories.supercategory
    is_missing = np.equal(declared_names, np.array(None))
    if is_missing.any():
        plan.problems.append(catalogue.SUPERCATEGORY_ADDED.report())
    names = np.where(is_missing, categories.name, declared_names)
    return replace(dataset, categories=categories.with_columns(supercategory=names))


def _report_clipped_boxes(dataset: Dataset) -> list[Problem]:
    objects = dataset.objects
    if objects.shifted is None:
        return []
    is_clipped = objects.shifted & is_before_origin(objects.box)
    return catalogue.BOX_CLIPPED.report_rows(
        objects, is_clipped, dataset.locate_object, max_locations=3
    )
