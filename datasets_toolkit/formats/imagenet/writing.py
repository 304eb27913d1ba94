"""Writes an ILSVRC tree: Annotations/DET, ImageSets/DET, Data/DET and devkit/data/map_det.txt."""

from collections.abc import Iterable, Mapping

import numpy as np

from datasets_toolkit.formats.imagenet.classes import MAP_NAME
from datasets_toolkit.formats.imagenet.lists import (
    LABEL_LIST_STEM,
    STATUS_BY_MARK,
    UNLISTED_DIRECTORY,
)
from datasets_toolkit.formats.xml import EXTRA_KEY, IMAGENET
from datasets_toolkit.formats.xml.writing import assign_list_names, write_annotations
from datasets_toolkit.geometry.arrays import Ids, Ints, Rows, Values
from datasets_toolkit.io.class_lists import WNID
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.schema import Dataset, Labels, Location, make_object_column
from datasets_toolkit.schema.known_classes import ILSVRC_DET_CLASSES
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

_MARK_BY_STATUS = {status: mark for mark, status in STATUS_BY_MARK.items()}
_BENCHMARK_IDS = {wnid: class_id for class_id, wnid in enumerate(ILSVRC_DET_CLASSES, 1)}


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write the dataset, and add each change to the plan's `problems`."""

    def is_label_list(name: str) -> bool:
        return bool((stem := LABEL_LIST_STEM.fullmatch(name)) and stem["split"] in dataset.splits)

    stems = make_object_column(plan.assign_label_names())
    splits = assign_list_names(plan, "val", is_label_list)
    # The devkit reads a list's files from one directory, so an image is in its largest split's.
    directories = np.full(len(stems), UNLISTED_DIRECTORY, object)
    for name in sorted(splits, key=lambda name: len(splits[name])):
        directories[splits[name]] = name
    _write_split_lists(plan, sink, stems, splits)
    codes, class_ids = _write_class_map(plan, sink)
    if dataset.labels is not None:
        _write_label_lists(dataset.labels, sink, stems, directories, class_ids)
    write_annotations(
        plan,
        sink,
        IMAGENET,
        stems=stems,
        class_names=codes,
        xml_directories="Annotations/DET/" + directories + "/",
        image_directories="Data/DET/" + directories + "/",
    )


def _assign_ids(ids: Ids | None, count: int, groups: Iterable[Rows]) -> Ints:
    """Return `ids` if they are integers >= 0 that differ within each group, else 1 to `count`."""
    if (
        ids is not None
        and ids.dtype == np.int64
        and ((ids >= 0) & (ids < 10**18)).all()
        and all(len(np.unique(ids[rows])) == len(rows) for rows in groups)
    ):
        return ids
    return np.arange(1, count + 1)


def _write_split_lists(
    plan: WritePlan, sink: Sink, stems: Values, splits: Mapping[str, Rows]
) -> None:
    images = plan.dataset.images
    ids = _assign_ids(images.id, len(stems), splits.values())
    is_listed = np.zeros(len(stems), bool)
    for name, rows in splits.items():
        rows = rows[np.argsort(ids[rows], stable=True)]
        lines = map("{} {}".format, stems[rows].tolist(), ids[rows].tolist(), strict=True)
        sink.write_lines(f"ImageSets/DET/{name}.txt", lines)
        is_listed[rows] = True
    # The reader numbers the images that are in no list after the others, in path order.
    unlisted_rows = np.flatnonzero(~is_listed)[np.argsort(stems[~is_listed] + ".xml")]
    ids = ids.copy()
    ids[unlisted_rows] = ids[is_listed].max(initial=0) + 1 + np.arange(len(unlisted_rows))
    is_id_lost = np.zeros(len(stems), bool) if images.id is None else images.id != ids
    plan.problems += catalogue.IMAGE_ID_RENUMBERED.report_rows(
        images, is_id_lost, plan.dataset.locate_image
    )


def _write_class_map(plan: WritePlan, sink: Sink) -> tuple[list[str], Ints]:
    """Return the `<name>` and the (C,) id of each class."""
    dataset, categories = plan.dataset, plan.dataset.categories
    names = plan.assign_class_lines()
    source_codes = [None] * len(names) if categories.code is None else categories.code.tolist()
    codes = plan.assign_class_lines(
        [code or name for code, name in zip(source_codes, names, strict=True)]
    )
    plan.report_merged_classes(codes)
    source_ids = categories.id
    if source_ids is None and _BENCHMARK_IDS.keys() >= set(codes):
        source_ids = np.array([_BENCHMARK_IDS[code] for code in codes], np.int64)
    ids = _assign_ids(source_ids, len(names), [np.arange(len(names), dtype=np.int32)])
    first_rows = {code: row for row, code in reversed(list(enumerate(codes)))}
    rows = sorted(first_rows.values())
    # Invented ids beside wnids would pass for the devkit's, so they are avoided or reported.
    has_wnids = any(map(WNID.fullmatch, codes))
    is_all_used = np.bincount(dataset.objects.category, minlength=len(names)).all()
    is_derivable = is_all_used and codes == names == sorted(names) and not dataset.labels
    is_declared = source_ids is not None or dataset.declares_classes
    if names and (is_declared or not (has_wnids and is_derivable)):
        separator = "\t" if any(len(code.split()) > 1 for code in codes) else " "
        lines = (separator.join([codes[row], str(ids[row]), names[row]]) for row in rows)
        sink.write_lines(f"devkit/data/{MAP_NAME}", lines)
        plan.problems += catalogue.CLASS_ID_RENUMBERED.report_rows(
            categories,
            np.full(len(names), has_wnids) if source_ids is None else source_ids != ids,
            lambda row: Location(dataset.source, detail=f"{names[row]} is now {ids[row]}"),
        )
    has_fields = any(get_format_extra(categories.extra, row, EXTRA_KEY) for row in rows)
    if has_fields or dataset.metadata.get(EXTRA_KEY):
        plan.problems.append(catalogue.LABELMAP_FIELDS_DROPPED.report(Location(dataset.source)))
    return codes, ids[[first_rows[code] for code in codes]]


def _write_label_lists(
    labels: Labels, sink: Sink, stems: Values, directories: Values, class_ids: Ints
) -> None:
    lines_by_name: dict[str, list[str]] = {}
    columns = directories[labels.image], class_ids[labels.category], stems[labels.image]
    for directory, class_id, stem, status in zip(
        *(column.tolist() for column in (*columns, labels.status)), strict=True
    ):
        line = f"{stem} {_MARK_BY_STATUS[status]}"
        lines_by_name.setdefault(f"{directory}_{class_id}", []).append(line)
    for name, lines in lines_by_name.items():
        sink.write_lines(f"ImageSets/DET/{name}.txt", lines)
