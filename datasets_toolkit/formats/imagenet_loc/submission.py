"""Reads a submission: for each image, predictions of `label xmin ymin xmax ymax`, best first.

The devkit's has a line per image in file name order, and its labels are the devkit's ids.
Kaggle's is a CSV file with image names, and its labels are line numbers of the synset list.
"""

import numpy as np

from datasets_toolkit.formats.imagenet_loc.groups import BoxGroups, read_groups, tokenize_head
from datasets_toolkit.geometry.arrays import Bools, Floats
from datasets_toolkit.io.class_lists import WNID, read_class_list
from datasets_toolkit.io.interface import Confidence, ReadOptions
from datasets_toolkit.io.numbers import parse_numbers
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Keys, Location, Problem, RawDetections, locate_row
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

_MAX_LABEL = 10**9
_SAMPLED_LINE_COUNT = 20


def detect_submission(source: Source) -> Confidence:
    """Detect one file in which most of the first lines are groups of five tokens, in pixels."""
    if not source.is_file or source.path.suffix.lower() in (".json", ".xml", ".parquet"):
        return Confidence.NONE
    rows = tokenize_head(source.read_head_lines())[1][:_SAMPLED_LINE_COUNT]
    is_submission = 2 * sum(map(_has_predictions, rows)) >= max(len(rows), 1)
    return Confidence.CONTENT if is_submission else Confidence.NONE


def read_submission(source: Source, options: ReadOptions) -> RawDetections:
    """Read a submission. The score of an image's nth prediction is 1 / n."""
    path = str(source)
    if not source.is_file:
        raise catalogue.SUBMISSION_NOT_A_FILE.make_error(Location(path))
    groups = read_groups(path, options)
    objects, names = groups.objects.with_columns(score=1 / (groups.rank + 1)), groups.image_names
    numbers = parse_numbers(groups.labels)
    if np.isnan(numbers).sum() * 2 > len(numbers):
        categories, is_valid_label = Keys(names=groups.labels), np.ones(len(numbers), bool)
    else:
        categories, is_valid_label = _resolve_class_numbers(numbers, names is not None, options)
    # A matrix of predictions is padded with zeros where an image has fewer than the others.
    is_padding = (numbers[objects.category] == 0) & (np.abs(objects.box) <= 1).all(axis=1)
    keep_mask = is_valid_label[objects.category]
    problems = catalogue.INVALID_SYNSET_NUMBER.report_rows(
        objects,
        ~keep_mask & ~is_padding,
        lambda row: locate_row(objects, row, path, f"{groups.labels[objects.category[row]]!r:.40}"),
    )
    index_map = np.cumsum(is_valid_label, dtype=np.int32) - 1
    return RawDetections(
        objects=objects.with_columns(category=index_map[objects.category]).take(keep_mask),
        images=Keys(indices=range(len(groups.is_valid))) if names is None else Keys(names=names),
        categories=categories,
        problems=(*groups.problems, *problems, *_report_missing_boxes(groups, path)),
    )


def _has_predictions(tokens: list[str]) -> bool:
    if len(tokens) % 5:
        return False
    numbers = parse_numbers(tokens).reshape(-1, 5)
    has_labels = all(
        WNID.fullmatch(token) or number.is_integer()
        for token, number in zip(tokens[::5], numbers[:, 0].tolist(), strict=True)
    )
    return has_labels and bool((numbers[:, 3:] > 2).any())


def _resolve_class_numbers(
    numbers: Floats, is_kaggle: bool, options: ReadOptions
) -> tuple[Keys, Bools]:
    """Return the keys of those of the (L,) labels that are class numbers, and their (L,) mask."""
    is_valid = (numbers >= 1) & (numbers <= _MAX_LABEL) & (numbers == np.floor(numbers))
    if options.names is not None:
        classes = read_class_list(options.names, options.encoding)
        ids = list(range(1, len(classes) + 1)) if classes.id is None else classes.id.tolist()
        label_by_id = dict(zip(ids, classes.labels, strict=True))
        is_valid &= np.isin(numbers, ids)
        return Keys(names=[label_by_id[number] for number in numbers[is_valid].tolist()]), is_valid
    integers = numbers[is_valid].astype(np.int64)
    keys = Keys(indices=(integers - 1).tolist()) if is_kaggle else Keys(ids=integers.tolist())
    return keys, is_valid


def _report_missing_boxes(groups: BoxGroups, path: str) -> list[Problem]:
    """Five labels on a line parse as one prediction, whose box is inverted in 3 cases of 4."""
    is_inverted = (groups.objects.box[:, 2:] <= 0).any(axis=1)
    if groups.rank.any() or 2 * is_inverted.sum() <= len(groups.objects):
        return []
    return [catalogue.LABELS_WITHOUT_BOXES.report(Location(path))]
