"""The columns that a format parses from some label files, and how batches are concatenated."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from datasets_toolkit.geometry.arrays import Bools, Rows
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.file_index import ClassList
from datasets_toolkit.schema import Captions, Categories, Dataset, Images, Labels, Objects, Problem
from datasets_toolkit.schema.columns import compute_offsets, concatenate_columns, make_id_column
lazy from datasets_toolkit.schema.catalogue import reading as catalogue
lazy from datasets_toolkit.schema.catalogue.template import ProblemTemplate

type ClassKeys = Literal["names", "indices", "rows"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImageRecords(Images):
    """Images as label files declare them. A format may subclass it to add columns.

    Set `name` if an image is identified by its label file's name, and `file_name` to what that
    file declares, or to "". An unknown size is 0.

    Attributes:
        file_row: (N,) int32 row of each image's label file. In `parse_files` it is a row of the
            shard, and may be omitted if there is one file, or one image for each file. Later it
            is a row of `FileIndex.files`.
    """

    file_row: Rows | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RecordBatch(Dataset):
    """A dataset whose image files, sizes and classes are not yet resolved.

    A format may subclass `Objects` to pass columns from `parse_files` to `finalize_batch`.

    Attributes:
        images: The images of the parsed files.
        class_keys: What `objects.category` holds. "names": rows of `categories`, which has the
            names in use, in any order. "indices": indices into the class list; `categories` is
            empty. "rows": rows of `categories`, which is final.
        class_list: The classes that the label files declare, for "names" and "indices".
        unselected: In `finalize_batch`, the records of the splits that were not requested, if they
            were parsed. They have no optional fields.
    """

    images: ImageRecords
    class_keys: ClassKeys = "names"
    class_list: ClassList | None = None
    unselected: RecordBatch | None = None

    def with_problems(self, problems: Sequence[Problem]) -> Self:
        """Return the batch with `problems` appended."""
        return replace(self, problems=(*self.problems, *problems)) if problems else self

    def reject_objects(
        self, is_invalid: Bools, template: ProblemTemplate, **parameters: Any
    ) -> Self:
        """Return the batch without the objects of an (N,) mask, and with one problem for them."""
        if not is_invalid.any():
            return self
        problems = template.report_rows(self.objects, is_invalid, self.locate_object, **parameters)
        objects = self.objects.with_record_numbers().take(~is_invalid)
        return replace(self, objects=objects).with_problems(problems)

    def to_dataset(self) -> Dataset:
        """Return the plain dataset, without the columns that only readers use."""
        values = {name: getattr(self, name) for name in Dataset.__dataclass_fields__}
        for name, table_type in (("images", Images), ("objects", Objects)):
            columns = {key: getattr(values[name], key) for key in table_type.__dataclass_fields__}
            values[name] = table_type(**columns)
        return Dataset(**values)


def merge_categories(tables: Sequence[Categories]) -> tuple[Categories, list[Rows], list[Problem]]:
    """Merge category tables by name. The nth class of a name in one is the nth in another.

    Returns:
        The merged table in order of first occurrence; for each input, the (C,) int32 new row of
        each of its rows; and a notice if the inputs' ids conflict, which removes the ids.
    """
    row_by_key: dict[tuple[str, int], int] = {}
    new_tables: list[Categories] = []
    index_maps = []
    for table in tables:
        start, occurrences, rows = len(row_by_key), Counter[str](), []
        for name in table.name.tolist():
            rows.append(row_by_key.setdefault((name, occurrences[name]), len(row_by_key)))
            occurrences[name] += 1
        index_maps.append(np.array(rows, np.int32))
        if len(row_by_key) > start or not new_tables:
            new_tables.append(table.take(index_maps[-1] >= start))
    merged = Categories.concatenate(new_tables)
    if merged.id is None or (
        len(set(merged.id.tolist())) == len(merged)
        and all(
            table.id is None or np.array_equal(merged.id[rows], table.id)
            for table, rows in zip(tables, index_maps, strict=True)
        )
    ):
        return merged, index_maps, []
    return merged.with_columns(id=None), index_maps, [catalogue.CATEGORY_IDS_DIFFER.report()]


def copy_category_ids(subset: Categories, categories: Categories) -> Categories:
    """Return `categories` with the ids of `subset`, and with None for each class that it lacks."""
    if subset.id is None:
        return categories
    ids = np.full(len(categories), None)
    ids[merge_categories([categories, subset.with_columns(id=None)])[1][1]] = subset.id.tolist()
    return categories.with_columns(id=make_id_column(ids.tolist()))


def share_categories(batches: Sequence[RecordBatch]) -> tuple[list[RecordBatch], list[Problem]]:
    """Give all batches one category table and one class list, merged in their order."""
    if len(batches) == 1:
        return list(batches), []
    categories, index_maps, problems = merge_categories([batch.categories for batch in batches])
    class_lists = [batch.class_list for batch in batches if batch.class_list is not None]
    class_list = None
    if class_lists:
        declared_categories = merge_categories([item.categories for item in class_lists])[0]
        class_list = class_lists[0]._replace(categories=declared_categories)
    return [
        replace(
            batch.with_categories(categories, rows) if len(rows) else batch,
            categories=categories,
            class_list=class_list,
        )
        for batch, rows in zip(batches, index_maps, strict=True)
    ], problems


def concatenate_batches(batches: Sequence[RecordBatch]) -> RecordBatch:
    """Concatenate batches that share their categories. Other fields come from the first."""
    if len(batches) == 1:
        return batches[0]
    starts = compute_offsets([len(batch.images) for batch in batches]).tolist()
    split_chunks: dict[str, list[Rows]] = {}
    for batch, start in zip(batches, starts, strict=False):
        for name, rows in batch.splits.items():
            split_chunks.setdefault(name, []).append(rows + start)
    first = batches[0]
    return replace(
        first,
        images=type(first.images).concatenate([batch.images for batch in batches]),
        splits={name: np.concatenate(chunks) for name, chunks in split_chunks.items()},
        problems=tuple(problem for batch in batches for problem in batch.problems),
        source=first.source if all(batch.source == first.source for batch in batches) else None,
        **{
            name: _concatenate_linked_tables([getattr(batch, name) for batch in batches], starts)
            for name in ("objects", "captions", "labels")
        },
    )


def join_images(batch: RecordBatch, first_rows: Rows) -> RecordBatch:
    """Merge image records that are one image.

    Args:
        batch: A batch of N images.
        first_rows: (N,) int32 first row that is the same image as each row. That row is kept, with
            the objects, captions, labels and splits of all.
    """
    is_first = first_rows == np.arange(len(first_rows))
    if is_first.all():
        return batch
    index_map = (np.cumsum(is_first, dtype=np.int32) - 1)[first_rows]
    tables: dict[str, Any] = {
        name: table.with_columns(image=index_map[table.image])
        for name in ("objects", "captions", "labels")
        if (table := getattr(batch, name)) is not None
    }
    splits = {name: np.unique(index_map[rows]) for name, rows in batch.splits.items()}
    return replace(batch, images=batch.images.take(is_first), splits=splits, **tables)


def join_images_by_name(batch: RecordBatch) -> RecordBatch:
    """Merge the image records that have one name into the first of them."""
    codes = encode_values(batch.images.names)[0]
    return join_images(batch, np.unique(codes, return_index=True)[1].astype(np.int32)[codes])


def _concatenate_linked_tables(
    tables: list[Objects | Captions | Labels | None], image_starts: list[int]
) -> Any:
    """Concatenate tables whose `image` columns count from the first image of their own batch."""
    chunks, lengths, prototype = [], [], None
    for table, start in zip(tables, image_starts, strict=False):
        if table is not None:
            prototype = table
            chunks.append(table.get_columns() | {"image": table.image + start})
            lengths.append(len(table))
    if prototype is None:
        return None
    return type(prototype)(**concatenate_columns(chunks, lengths))
