"""Derives what a dataset loses in a format from the format's `StoredFields`.

An uninformative value, such as a flag of 0 or an empty string, is no loss. One that a reader can
derive from the output is at most a notice, which `strict` accepts.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Ints, Selection, Values
from datasets_toolkit.geometry.duplicates import find_first_occurrences
from datasets_toolkit.io.interface import StoredFields
from datasets_toolkit.schema import Attributes, Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.catalogue import losses as catalogue
from datasets_toolkit.schema.catalogue.template import ProblemTemplate
from datasets_toolkit.schema.columns import Ragged, Table, compute_offsets, compute_segment_indices
from datasets_toolkit.schema.dataset import PIXEL_CONVENTION_KEY
from datasets_toolkit.schema.masks import NO_MASK
from datasets_toolkit.schema.names import strip_image_extension
from datasets_toolkit.schema.validation import TABLE_TYPES
lazy from datasets_toolkit.schema.areas import compute_object_areas
lazy from datasets_toolkit.schema.known_classes import get_voc_supercategories

_MAX_LOCATIONS = 20
_MAX_NAMED_FIELDS = 30
_MAX_DETAIL_LENGTH = 50

_UNLISTED_COLUMNS = frozenset((
    # Every format stores these.
    "images.file_name", "images.width", "images.height", "categories.name",
    "objects.image", "objects.category", "objects.box",
    # These describe how a row was read, and are not data.
    "images.picture", "images.normalised", "images.source_file", "images.source_record",
    "objects.shifted", "objects.source_file", "objects.source_line", "objects.source_record",
))  # fmt: skip
_TEMPLATE_BY_TABLE = {
    "captions": catalogue.CAPTION_DROPPED,
    "labels": catalogue.IMAGE_LABEL_DROPPED,
}
"""The optional tables, which a format stores or drops as a whole."""
_TEMPLATE_BY_GEOMETRY = {
    "objects.mask": catalogue.MASK_DROPPED,
    "objects.keypoints": catalogue.KEYPOINTS_DROPPED,
}
_EVALUATION_FLAGS = ("crowd", "difficult", "group_of")
_TEMPLATE_BY_DERIVABLE_COLUMN = {
    "id": catalogue.SEQUENTIAL_ID_DROPPED,
    "supercategory": catalogue.DERIVABLE_SUPERCATEGORY_DROPPED,
}


def list_losses(
    dataset: Dataset, stored_fields: StoredFields, format_names: Collection[str] = ()
) -> list[Problem]:
    """Return a problem for each field that has informative values and is not stored.

    Args:
        dataset: The dataset to write.
        stored_fields: What the output format stores.
        format_names: The keys in `extra` and `metadata` whose fields are named one by one, as
            in `voc.source`.
    """
    problems = []
    for table_name in TABLE_TYPES:
        if getattr(dataset, table_name) is not None:
            problems += _TableLosses(dataset, table_name, stored_fields, format_names).list_all()
    if "splits" not in stored_fields.fields:
        problems += catalogue.SPLIT_DROPPED.report_locations(
            [Location(dataset.source, detail=name) for name in dataset.splits]
        )
    keys = _iterate_lost_keys(dataset.metadata, stored_fields.extra_key, format_names)
    return problems + catalogue.METADATA_DROPPED.report_locations(
        [Location(dataset.source, detail=key) for key in keys]
    )


@dataclass(frozen=True)
class _TableLosses:
    """Lists the losses of one table. The other attributes are the arguments of `list_losses`."""

    dataset: Dataset
    table_name: str
    stored_fields: StoredFields
    format_names: Collection[str]

    @property
    def table(self) -> Table:
        """The table called `table_name`."""
        table: Table = getattr(self.dataset, self.table_name)
        return table

    def list_all(self) -> list[Problem]:
        """Return the losses of the table's columns, or that of the whole table."""
        stored_names, columns = self.stored_fields.fields, self.table.get_columns()
        extra_column = columns.pop("extra", None)
        problems = []
        if template := _TEMPLATE_BY_TABLE.get(self.table_name):
            if self.table_name not in stored_names:
                return self._report(template, np.arange(len(self.table)))
        else:
            for name, column in columns.items():
                if f"{self.table_name}.{name}" not in stored_names | _UNLISTED_COLUMNS:
                    problems += self._list_column_losses(name, column)
        if extra_column is not None and self.stored_fields.extra_key != "*":
            problems += self._report_fields(self._find_lost_extra(extra_column))
        return problems

    def _list_column_losses(self, name: str, column: Any) -> list[Problem]:
        if isinstance(column, Attributes):
            return self._report_fields(_find_informative_attributes(column))
        is_lost = _is_informative(name, column)
        if template := _TEMPLATE_BY_GEOMETRY.get(f"{self.table_name}.{name}"):
            return self._report(template, is_lost)
        if name in _EVALUATION_FLAGS:
            return self._report(catalogue.FLAG_DROPPED, is_lost, name)
        is_derivable = is_lost & self._is_derivable(name, column, is_lost)
        template = catalogue.ID_DROPPED if name == "id" else catalogue.FIELD_DROPPED
        problems = self._report(template, is_lost & ~is_derivable, name, column.item)
        if template := _TEMPLATE_BY_DERIVABLE_COLUMN.get(name):
            problems += self._report(template, is_derivable, name, column.item)
        return problems

    def _find_lost_extra(self, column: Values) -> dict[str, Ints]:
        """Return the rows of each lost key. A dict that rows share is traversed once."""
        cells = column.tolist()
        first_rows = find_first_occurrences(list(map(id, cells)))
        first_rows_by_key = defaultdict(list)
        for row in np.flatnonzero(
            (first_rows == np.arange(len(cells))) & column.astype(bool)
        ).tolist():
            for key in _iterate_lost_keys(
                cells[row], self.stored_fields.extra_key, self.format_names
            ):
                first_rows_by_key[key].append(row)
        counts = np.bincount(first_rows, minlength=len(cells))
        sharing_rows = Ragged(np.argsort(first_rows, stable=True), compute_offsets(counts))
        return {
            key: np.sort(sharing_rows.take(np.array(rows)).items)
            for key, rows in first_rows_by_key.items()
        }

    def _report_fields(self, rows_by_field: Mapping[str, Ints]) -> list[Problem]:
        """Report the most frequent fields by name, and the others as one problem."""
        fields = sorted(rows_by_field, key=lambda field: -len(rows_by_field[field]))
        problems = []
        for field in fields[:_MAX_NAMED_FIELDS]:
            problems += self._report(catalogue.FIELD_DROPPED, rows_by_field[field], field)
        if other_rows := [rows_by_field[field] for field in fields[_MAX_NAMED_FIELDS:]]:
            problems += self._report(catalogue.OTHER_FIELDS_DROPPED, np.concatenate(other_rows))
        return problems

    def _report(
        self,
        template: ProblemTemplate,
        rows: Selection,
        field: str = "",
        get_value: Callable[[int], object] = lambda row: "",
    ) -> list[Problem]:
        return template.report_rows(
            self.table,
            rows,
            lambda row: self._locate_row(row, str(get_value(row))),
            max_locations=_MAX_LOCATIONS,
            table=self.table_name,
            field=field,
        )

    def _locate_row(self, row: int, detail: str) -> Location:
        dataset = self.dataset
        if len(detail) > _MAX_DETAIL_LENGTH:
            detail = f"{detail[: _MAX_DETAIL_LENGTH - 3]}..."
        if self.table_name == "objects":
            return dataset.locate_object(row, detail)
        if self.table_name == "categories":
            detail = ": ".join(filter(None, (dataset.categories.name[row], detail)))
            return Location(dataset.source, detail=detail)
        image_indices = getattr(self.table, "image", None)
        return dataset.locate_image(row if image_indices is None else image_indices[row], detail)

    def _is_derivable(self, name: str, column: Any, is_declared: Bools) -> Bools:
        """Return where a reader of the output computes the same value, as an (N,) or () mask."""
        dataset = self.dataset
        is_derivable: Any = False
        if name == "id":
            row_indices = np.arange(len(column))
            is_derivable = (column == row_indices).all() or (column == row_indices + 1).all()
        elif name == "name":
            file_names = dataset.images.file_name
            stems = make_object_column(map(strip_image_extension, file_names.tolist()))
            is_derivable = (file_names == "") | (column == stems)
        elif name == "supercategory":
            class_names = dataset.categories.name
            default_names = get_voc_supercategories(class_names.tolist()) or class_names
            is_derivable = (column == make_object_column(default_names)).all()
        elif name == "num_keypoints" and (keypoints := dataset.objects.keypoints) is not None:
            object_rows, value_indices = compute_segment_indices(keypoints.lengths)
            is_labelled = (value_indices % 3 == 2) & (keypoints.items > 0)
            is_derivable = column == np.bincount(object_rows[is_labelled], minlength=len(column))
        elif name == "area":
            stores_masks = "objects.mask" in self.stored_fields.fields
            is_derivable = _is_area_derivable(dataset, is_declared, stores_masks)
        return np.asarray(is_derivable, bool)


def _is_informative(name: str, column: Any) -> Bools:
    """Return the (N,) mask of the rows whose value is neither missing nor the default."""
    is_informative: Any
    if name == "mask":
        is_informative = column.kind != NO_MASK
    elif isinstance(column, Ragged):
        is_informative = np.diff(np.append(0, np.cumsum(column.items != 0))[column.offsets]) > 0
    elif column.dtype == object:
        default = "Unspecified" if name == "pose" else None
        is_informative = [value != default and not _is_blank(value) for value in column.tolist()]
    elif column.dtype.kind == "f":
        is_informative = ~np.isnan(column)
    else:
        is_informative = column != -1 if name == "id" else column > 0
    return np.asarray(is_informative, bool)


def _find_informative_attributes(column: Attributes) -> dict[str, Ints]:
    """Return the rows in which each attribute is not blank, keyed as `attributes.name`."""
    name_indices, value_indices = column.entries.items.T
    counts = np.bincount(name_indices, minlength=len(column.names))
    entries_by_name = Ragged(np.argsort(name_indices, stable=True), compute_offsets(counts))
    rows_by_field = {}
    for index, (name, values) in enumerate(zip(column.names, column.values, strict=True)):
        entries = entries_by_name[index]
        if values.dtype == object:
            entries = entries[_is_informative("", values[value_indices[entries]])]
        rows_by_field[f"attributes.{name}"] = column.entries.find_rows(entries)
    return rows_by_field


def _is_area_derivable(dataset: Dataset, is_declared: Bools, stores_masks: bool) -> Bools:
    """Return the (objects,) mask of the declared areas that equal their mask's or box's."""
    objects = dataset.objects
    assert objects.area is not None
    with np.errstate(over="ignore", invalid="ignore"):
        derived_area = objects.box[:, 2] * objects.box[:, 3]
    if stores_masks and objects.mask is not None:
        has_mask = objects.mask.kind != NO_MASK
        derived_area[has_mask] = np.nan
        # Rasterising is slow, and can only give an integer.
        if (is_integer := is_declared & has_mask & (objects.area % 1 == 0)).any():
            candidates = objects.take(is_integer).with_columns(area=None)
            derived_area[is_integer] = compute_object_areas(replace(dataset, objects=candidates))
    return np.isclose(objects.area, derived_area, rtol=1e-6, atol=0)


def _iterate_lost_keys(
    fields: Mapping[str, Any], stored_key: str | None, format_names: Collection[str]
) -> Iterator[str]:
    """Yield the dotted name of each informative field of `extra` or `metadata` that is lost."""
    if stored_key == "*":
        return
    for key, value in fields.items():
        if not isinstance(value, dict) or (key != stored_key and key not in format_names):
            if not _is_blank(value):
                yield key
        elif key != stored_key:
            for name, item in value.items():
                if name != PIXEL_CONVENTION_KEY and not _is_blank(item):
                    # An only child is named too: VOC's `size` has nothing left but `depth`.
                    children = list(item) if isinstance(item, dict) and len(item) == 1 else []
                    yield ".".join((key, name, *children))


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return value is None or value == ""
