"""Completes a batch of VOC annotations: its classes, its protocol and its images without XML."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from datasets_toolkit.formats.voc.classes import remove_background, with_supercategories
from datasets_toolkit.formats.voc.discovery import Discovery, fold_stem
from datasets_toolkit.formats.xml import VOC
from datasets_toolkit.formats.xml.reading import finalize_annotations
from datasets_toolkit.io.file_index import ClassList, FileIndex
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.schema import Categories, Location, Problem
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

_YEAR_DIRECTORY = re.compile(r"voc[-_ ]?(20\d\d)", re.IGNORECASE)


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Convert the corners, and set the class list and the default protocol."""
    if options.is_unselected:
        return batch
    discovery: Discovery = index.context
    batch = finalize_annotations(batch, index, options, VOC)
    batch = batch.with_problems(_report_unlabelled_images(batch, discovery.unlabelled_images))
    groups = set(index.files.group[batch.images.file_row].tolist())
    is_2007 = all(_find_year(group.context) == "2007" for group in groups)
    used_names = batch.categories.name
    categories, metadata = Categories(name=np.sort(used_names)), batch.metadata
    if discovery.classes is not None:
        categories, metadata = remove_background(discovery.classes, used_names.tolist())
    batch = replace(
        batch,
        class_list=ClassList(
            with_supercategories(categories), declares_order=discovery.classes is not None
        ),
        metadata=metadata,
        protocol="voc2007" if is_2007 else "voc2012",
    )
    return _check_listed_images(batch, discovery.list_locations)


def _find_year(root: Path) -> str | None:
    """Return the year of the nearest directory that is named for one."""
    names = (*Path(os.path.realpath(root)).parts, *Path(os.path.abspath(root)).parts)
    matches = map(_YEAR_DIRECTORY.match, reversed(names))
    return next((regex_match[1] for regex_match in matches if regex_match), None)


def _report_unlabelled_images(batch: RecordBatch, paths: list[str]) -> list[Problem]:
    """An image file that a `<filename>` declares has an XML file under another name."""
    if not paths:
        return []
    declared_stems = {
        fold_stem(file_name)
        for records in (batch, batch.unselected)
        if records is not None
        for name, file_name in zip(records.images.names, records.images.file_name, strict=True)
        if fold_stem(file_name) != fold_stem(name)
    }
    return catalogue.IMAGE_FILE_WITHOUT_XML.report_locations(
        [Location(path) for path in paths if fold_stem(path) not in declared_stems]
    )


def _check_listed_images(batch: RecordBatch, list_locations: dict[int, Location]) -> RecordBatch:
    """In VOC every image has an XML file, though labelling tools save none for an empty one."""
    images, file_rows = batch.images, batch.images.file_row
    if not list_locations or file_rows is None:
        return batch
    lacks_xml = np.isin(file_rows, list(list_locations))
    is_unknown = lacks_xml & ~images.has_image_file
    for template, rows in (
        (catalogue.UNKNOWN_LISTED_IMAGE, is_unknown),
        (catalogue.IMAGE_WITHOUT_XML, lacks_xml & ~is_unknown),
    ):
        problems = template.report_rows(images, rows, lambda row: list_locations[file_rows[row]])
        batch = batch.with_problems(problems)
    return batch.take_images(~is_unknown)
