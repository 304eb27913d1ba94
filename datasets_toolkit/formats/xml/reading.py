"""Makes the decisions that depend on all XML files: pixel conventions and image file names."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from datasets_toolkit.formats.xml import EXTRA_KEY, Dialect
from datasets_toolkit.formats.xml.parsing import XmlImages, XmlObjects
from datasets_toolkit.formats.xml.pixels import (
    EVIDENCE,
    FORMULAS,
    NO_EVIDENCE,
    ROBOFLOW,
    ZERO_CORNER,
    convert_to_boxes,
)
from datasets_toolkit.formats.xml.records import restore_text
from datasets_toolkit.geometry.arrays import Bools, Values
from datasets_toolkit.geometry.boxes import is_before_origin
from datasets_toolkit.io.file_index import FileIndex
from datasets_toolkit.io.interface import ReadOptions, get_format_extra
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.schema import Problem, make_object_column
from datasets_toolkit.schema.dataset import PIXEL_CONVENTION_KEY
from datasets_toolkit.schema.names import get_base_name, strip_image_extension
lazy from datasets_toolkit.schema.catalogue import voc as catalogue


def finalize_annotations(
    batch: RecordBatch, index: FileIndex, options: ReadOptions, dialect: Dialect
) -> RecordBatch:
    """Convert corners to boxes, and name each image whose file was not found."""
    conventions, problems = _select_conventions(batch, options, dialect)
    images = cast(XmlImages, batch.images)
    assert images.name is not None and index.files.name is not None
    file_names, is_stale = replace_stale_names(
        images.name, images.file_name, images.has_image_file, index.files.name, dialect
    )
    images = images.with_columns(file_name=file_names)
    if is_stale.any():
        problems += catalogue.FILENAME_DIFFERS.report_rows(
            images, is_stale, lambda row: batch.locate_image(row, file_names[row])
        )
    if options.pixels is None:
        rows = np.flatnonzero(conventions != dialect.pixels).tolist()
        images = _with_field(images, PIXEL_CONVENTION_KEY, {row: conventions[row] for row in rows})
    if "extra" in options.requested_fields:
        declared_names = images.declared_name
        rows = np.flatnonzero((declared_names != file_names) & declared_names.astype(bool)).tolist()
        underivable_names = {
            row: declared_names[row]
            for row in rows
            if declared_names[row] != get_filename_text(file_names[row], dialect)
        }
        images = _with_field(images, "filename", underivable_names)
    objects = _convert_corners(cast(XmlObjects, batch.objects), conventions)
    return replace(batch, images=images, objects=objects).with_problems(problems)


def get_filename_text(file_name: str, dialect: Dialect) -> str:
    """Return the usual `<filename>` of an image file. ImageNet omits the extension."""
    name = get_base_name(file_name)
    return name if dialect.is_voc else name.removesuffix(dialect.image_suffix)


def replace_stale_names(
    names: Values,
    file_names: Values,
    has_image_file: Bools,
    all_names: Collection[str],
    dialect: Dialect,
) -> tuple[Values, Bools]:
    """Name an image after its XML file, unless only this file declares another image file.

    Args:
        names: (N,) object (str). The XML files' relative paths, without the extension.
        file_names: (N,) object (str). The result of `join_declared_names`, or of the image lookup.
        has_image_file: (N,) bool. True where the image file exists, so that its name is final.
        all_names: The `names` of all splits.
        dialect: Gives the default extension.

    Returns:
        The (N,) file names, and the (N,) mask of the unconfirmed ones that differ from `names`.
    """
    is_stale = (file_names != names + dialect.image_suffix) & ~has_image_file
    if not is_stale.any():
        return file_names, is_stale
    file_names = file_names.copy()
    claim_counts, taken_names = Counter(file_names.tolist()), set(all_names)
    for row in np.flatnonzero(is_stale).tolist():
        name, file_name = names[row], file_names[row]
        stem = strip_image_extension(file_name)
        if name in (stem, file_name):
            is_stale[row] = False
        elif stem == file_name or stem in taken_names or claim_counts[file_name] > 1:
            file_names[row], is_stale[row] = name + dialect.image_suffix, False
    return file_names, is_stale


def _select_conventions(
    batch: RecordBatch, options: ReadOptions, dialect: Dialect
) -> tuple[Values, list[Problem]]:
    """Return each image's (N,) pixel convention, and a notice for each reason."""
    evidence = cast(XmlImages, batch.images).evidence
    if options.pixels is not None:
        notice = catalogue.PIXELS_FROM_OPTION.report(
            convention=options.pixels, formula=FORMULAS[options.pixels]
        )
        return np.full(len(evidence), options.pixels, object), [notice] * dialect.is_voc
    if any(
        records is not None and (cast(XmlImages, records.images).evidence == ZERO_CORNER).any()
        for records in (batch, batch.unselected)
    ):
        evidence = np.where(evidence == NO_EVIDENCE, ZERO_CORNER, evidence)
    conventions = make_object_column(item.convention for item in EVIDENCE)
    conventions[NO_EVIDENCE] = dialect.pixels
    has_objects = np.bincount(batch.objects.image, minlength=len(evidence)) > 0
    used_indices = np.unique(evidence[has_objects]).tolist()
    problems = []
    for index in used_indices:
        if dialect.is_voc or conventions[index] != dialect.pixels:
            name, reason = EVIDENCE[index]
            parameters = {"convention": name, "formula": FORMULAS[name], "reason": reason}
            if len(used_indices) == 1:
                problems.append(catalogue.PIXELS_DETECTED.report(None, count=1, **parameters))
            else:
                rows = has_objects & (evidence == index)
                problems += catalogue.PIXELS_DETECTED.report_rows(
                    None, rows, batch.locate_image, max_locations=3, **parameters
                )
    return conventions[evidence], problems


def _convert_corners(objects: XmlObjects, image_conventions: Values) -> XmlObjects:
    conventions = image_conventions[objects.image]
    if objects.parts is not None:
        rows = np.flatnonzero(objects.parts.astype(bool))
        parts = [part for items in objects.parts[rows] for part in items]
        corners = np.array([part["bbox"] for part in parts], np.float64).reshape(-1, 4)
        part_conventions = conventions[rows].repeat(list(map(len, objects.parts[rows])))
        for part, box in zip(
            parts, convert_to_boxes(corners, part_conventions).tolist(), strict=True
        ):
            part["bbox"] = box
    if objects.is_continuous is not None:
        conventions[objects.is_continuous] = "continuous"
    box = convert_to_boxes(objects.box, conventions)
    shifted = is_before_origin(box)
    shifted[shifted] = np.isin(conventions[shifted], ["one-based", ROBOFLOW])
    return objects.with_columns(box=box, shifted=shifted if shifted.any() else None)


def _with_field(images: XmlImages, tag: str, text_by_row: Mapping[int, str]) -> XmlImages:
    """Add a field to the `extra` of some rows. Equal results share one dict."""
    if not text_by_row:
        return images
    old_extras = np.full(len(images), None) if images.extra is None else images.extra
    extras = old_extras.copy()
    new_extras: dict[tuple[int, str], dict[str, Any]] = {}
    for row, text in text_by_row.items():
        if (key := (id(old_extras[row]), text)) not in new_extras:
            record = get_format_extra(old_extras, row, EXTRA_KEY)
            new_extras[key] = {EXTRA_KEY: restore_text(record, tag, text)}
        extras[row] = new_extras[key]
    return images.with_columns(extra=extras)
