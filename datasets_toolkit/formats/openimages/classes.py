"""Builds the class list from the class descriptions, the hierarchy and the labels in use.

A label is a value of `LabelName`. Between parsing and `finalize_classes`, the name of a category is
a class key: its label and, if the file has a `ClassName` column, a NUL character and that cell.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from datasets_toolkit.formats.openimages.hierarchy import (
    Parents,
    list_parents,
    make_hierarchy_metadata,
    read_hierarchy,
)
from datasets_toolkit.formats.openimages.layout import MetadataFiles
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.class_lists import read_class_list
from datasets_toolkit.io.csv_files import (
    ColumnRequest,
    CsvTable,
    TextColumn,
    find_header,
    infer_header,
    read_header_lines,
    read_table,
)
from datasets_toolkit.io.file_index import ClassList
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Keys,
    Location,
    Problem,
    make_object_column,
    make_optional_column,
)
from datasets_toolkit.schema.join import find_categories
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import openimages as catalogue
lazy from datasets_toolkit.schema.catalogue import reading as reading_catalogue

_MID = re.compile(r"/[mg]/\w+")
"""A machine-generated identifier, by which the official files identify a class."""
_DESCRIPTION_ROW = re.compile(r"[^,;\t|]*[,;\t|]")


def encode_class_keys(table: CsvTable) -> TextColumn:
    """Return the class key of each row of a table that has `LabelName`."""
    labels, names = table.texts["LabelName"], table.texts.get("ClassName")
    if names is None:
        return labels
    codes, pair_codes = encode_values(labels.codes.astype(np.int64) << 32 | names.codes)
    pairs = (divmod(pair_code, 1 << 32) for pair_code in pair_codes.tolist())
    return TextColumn(codes, [f"{labels.values[a]}\0{names.values[b]}" for a, b in pairs])


def read_user_classes(files: MetadataFiles, options: ReadOptions) -> Categories:
    """Read `options.names`: class descriptions, or any list of names or labels."""
    assert options.names is not None
    if _is_description_file(options):
        names = _read_descriptions([str(options.names)], options, [])[0]
    else:
        described_names = _merge(_read_descriptions(files.descriptions, options, []))
        label_by_name = _invert_unique_names(described_names)
        categories = read_class_list(options.names, options.encoding)
        names = {}
        for key, name in zip(categories.labels, categories.name.tolist(), strict=True):
            label = key if key in described_names else label_by_name.get(key, key)
            names[label] = described_names.get(label, name)
    tree = read_hierarchy(files.hierarchies[0]) if files.hierarchies else None
    return _make_categories(names, {} if tree is None else list_parents(tree))


def finalize_classes(
    batch: RecordBatch, files: MetadataFiles, options: ReadOptions, *, is_expanded: bool
) -> RecordBatch:
    """Convert the class keys to labels or names, and set the class list and the hierarchy.

    Args:
        batch: Its categories are the class keys of all splits.
        files: The class descriptions and hierarchies.
        options: With `names`, that list takes the place of the one that is set here.
        is_expanded: Whether each box is already repeated for every ancestor of its class.
    """
    pairs = [key.partition("\0")[::2] for key in batch.categories.name.tolist()]
    labels = [label for label, _ in pairs]
    inline_names = {label: name for label, name in pairs if name}
    supercategories = {}
    if any(name not in ("", inline_names.get(label)) for label, name in pairs):
        # A label with several values of ClassName is a group of classes.
        supercategories = {name: label for label, name in pairs if name}
        labels, inline_names = [name or label for label, name in pairs], {}
    tree = read_hierarchy(files.hierarchies[0]) if files.hierarchies else None
    parents = {} if tree is None else list_parents(tree)
    problems = catalogue.HIERARCHY_NOT_READ.report_locations(
        [Location(path) for path in files.hierarchies[1:]]
    )
    is_truth = len(batch.objects) > 0 and batch.objects.score is None
    if tree is None and is_truth and not is_expanded and any(map(_MID.fullmatch, labels)):
        problems.append(catalogue.NO_HIERARCHY.report(Location(batch.locate_object(0).file)))
    if options.names is None:
        names = _list_all_classes(labels, inline_names, parents, files, options, problems)
        categories = _make_categories(names, parents).with_columns(
            supercategory=make_optional_column(list(map(supercategories.get, names)))
        )
    else:
        categories = read_user_classes(files, options)
        rows = find_categories(labels, categories).tolist()
        labels = [
            label if row >= 0 else inline_names.get(label, label)
            for label, row in zip(labels, rows, strict=True)
        ]
    return replace(
        batch,
        categories=Categories(name=make_object_column(labels)),
        class_list=ClassList(categories, declares_order=bool(files.descriptions)),
        metadata={} if tree is None else make_hierarchy_metadata(tree, categories.labels),
    ).with_problems(problems)


def make_detection_keys(
    class_keys: Sequence[str], files: MetadataFiles, options: ReadOptions
) -> Keys:
    """Return the keys by which detections with `class_keys` join the ground truth's classes."""
    pairs = (key.partition("\0")[::2] for key in class_keys)
    labels = [label if _MID.fullmatch(label) else name or label for label, name in pairs]
    paths = files.descriptions
    if options.names is not None:
        if _is_description_file(options):
            paths = [str(options.names)]
        elif all(label.isdecimal() and len(label) < 10 for label in labels):
            return Keys(indices=list(map(int, labels)))
    label_by_name = _invert_unique_names(_merge(_read_descriptions(paths, options, [])))
    name_by_label = {label: name for name, label in label_by_name.items()}
    return Keys([name_by_label.get(label, label) for label in labels])


def _list_all_classes(
    labels: list[str],
    inline_names: Mapping[str, str],
    parents: Parents,
    files: MetadataFiles,
    options: ReadOptions,
    problems: list[Problem],
) -> dict[str, str]:
    """Return the name of each label: the declared ones, then the others in use, sorted."""
    descriptions = _read_descriptions(files.descriptions, options, problems)
    described_names = _merge(descriptions)
    described_labels = list(described_names)
    # A file may have a class's name in place of its label.
    rows = find_categories(labels, _make_categories(described_names, {})).tolist()
    used_labels = {
        label if label in described_names or row < 0 else described_labels[row]
        for label, row in zip(labels, rows, strict=True)
    }
    other_labels = sorted({*used_labels, *parents} - {""})
    names = {**inline_names, **described_names}
    problems += catalogue.UNDESCRIBED_LABEL.report_locations(
        [
            Location(path, detail=label)
            for path in files.descriptions[:1]
            for label in other_labels
            if label not in names
        ]
    )
    declared_labels = descriptions[0] if descriptions else ()
    return {label: names.get(label, label) for label in (*declared_labels, *other_labels)}


def _make_categories(names: Mapping[str, str], parents: Parents) -> Categories:
    """Build the table from each label's name. A parent outside `names` is skipped over."""
    codes = [
        label if name != label or _MID.fullmatch(label) else None for label, name in names.items()
    ]
    unique_names = {label: name for name, label in _invert_unique_names(names).items()}

    def list_parent_names(label: str) -> list[str] | None:
        queue = list(parents.get(label, ()))
        for parent in queue:
            if parent not in names:
                queue += [ancestor for ancestor in parents[parent] if ancestor not in queue]
        return [unique_names.get(parent, parent) for parent in queue if parent in names] or None

    return Categories(
        name=make_object_column(names.values()),
        code=make_optional_column(codes),
        parents=make_optional_column(list(map(list_parent_names, names))),
    )


def _merge(descriptions: list[dict[str, str]]) -> dict[str, str]:
    """The first file that describes a label takes precedence."""
    return {label: name for names in reversed(descriptions) for label, name in names.items()}


def _invert_unique_names(names: Mapping[str, str]) -> dict[str, str]:
    name_counts = Counter(names.values())
    return {name: label for label, name in names.items() if name_counts[name] == 1}


def _is_description_file(options: ReadOptions) -> bool:
    path = str(options.names)
    rows = list(filter(_DESCRIPTION_ROW.match, read_header_lines(path, options.encoding)))
    return bool(rows) and (path.lower().endswith(".csv") or any(map(_MID.match, rows)))


def _read_descriptions(
    paths: Sequence[str], options: ReadOptions, problems: list[Problem]
) -> list[dict[str, str]]:
    """Return the name of each label in each file, and append any warnings to `problems`."""
    return [_read_description_file(path, options, problems) for path in paths]


def _read_description_file(
    path: str, options: ReadOptions, problems: list[Problem]
) -> dict[str, str]:
    lines = read_header_lines(path, options.encoding)
    if not "".join(lines).strip():
        raise reading_catalogue.EMPTY_CLASS_LIST.make_error(Location(path))
    columns = ["LabelName", "DisplayName"]
    header = find_header(lines, columns[:1], columns) or infer_header(lines, columns)
    if "DisplayName" not in header.names:
        header.names[int(header.names[0] == "LabelName")] = "DisplayName"
    problems += format_catalogue.COLUMN_NOT_READ.report_locations(
        [
            Location(path, header.line_count, None, name)
            for name in header.names
            if name not in ("", *columns)
        ]
    )
    table = read_table(path, header, ColumnRequest(texts=columns), replace(options, executor=None))
    if table.problems:
        raise DataError(table.problems)
    names: dict[str, str] = {}
    cells = (table.texts[column].decode() for column in columns)
    for row, (label, name) in enumerate(zip(*cells, strict=True)):
        if not label or not name or names.setdefault(label, name) != name:
            raise catalogue.MALFORMED_CLASS_DESCRIPTION.make_error(table.locate_row(row))
    return names
