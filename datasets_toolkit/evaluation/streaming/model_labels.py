"""Maps a model's labels to classes, by a rule that the label values never influence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from datasets_toolkit.evaluation.streaming.tensors import Array
from datasets_toolkit.geometry.arrays import Rows
from datasets_toolkit.schema import (
    Categories,
    Dataset,
    Location,
    Problem,
    make_id_column,
    make_object_column,
)
from datasets_toolkit.schema.attach import Key
from datasets_toolkit.schema.catalogue.template import ProblemTemplate
from datasets_toolkit.schema.join import AMBIGUOUS, find_categories, find_ids
lazy from datasets_toolkit.schema.catalogue import streaming as catalogue

Numbering = Literal["ids", "indices"]
"""Whether an integer label is a class id, or an index into the ground truth's class list."""
type ClassNames = Sequence[str] | Mapping[int, str]
"""The class name of each integer label."""

_LOOKUP_TABLE_SIZE = 1 << 15


class InvalidLabelError(Exception):
    """A label has no class. The caller knows its image, and raises `template` for it."""

    def __init__(self, label: Key, template: ProblemTemplate) -> None:
        self.label, self.template = label, template


@dataclass
class LabelResolver:
    """Assigns class indices: first the known classes, then unknown labels in order of appearance.

    Attributes:
        known_categories: The classes that are known before the first batch.
        numbering: What an integer label means. None makes it an error.
        accepts_new_ids: Whether an unknown id is a new class instead of an error.
        unknown_labels: The labels seen so far that match no known class.
    """

    known_categories: Categories
    numbering: Mapping[int, str] | Numbering | None
    accepts_new_ids: bool

    def __post_init__(self) -> None:
        self.unknown_labels: list[Key] = []
        self._index_by_label: dict[Key, int] = {}
        self._lookup_table: Rows | None = None

    @classmethod
    def from_options(
        cls, truth: Dataset | None, names: ClassNames | Categories | None, labels: Numbering | None
    ) -> LabelResolver:
        """Build the resolver for the `truth`, `names` and `labels` arguments of `Evaluator`.

        Raises:
            UsageError: If the arguments conflict, or `truth` lacks what `labels` refers to.
        """
        if names is not None and not isinstance(names, Categories):
            if labels is not None:
                raise catalogue.NAMES_WITH_LABELS.make_error(labels=labels)
            pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
            name_by_label = {int(label): str(name) for label, name in pairs}
            if truth is not None:
                return cls(truth.categories, name_by_label, accepts_new_ids=False)
            names = _build_category_table(list(name_by_label.values()), list(name_by_label))
        elif names is not None and truth is not None:
            raise catalogue.CATEGORIES_WITH_TRUTH.make_error()
        categories = names if truth is None else truth.categories
        if categories is None:
            return cls(_build_category_table([], []), "ids", accepts_new_ids=True)
        has_class_list = truth is None or truth.declares_classes
        if labels == "ids" and categories.id is None:
            raise catalogue.TRUTH_WITHOUT_CLASS_IDS.make_error()
        if labels == "indices" and not has_class_list:
            raise catalogue.TRUTH_WITHOUT_CLASS_LIST.make_error()
        fallback: Numbering | None = "indices" if has_class_list else None
        numbering = labels or ("ids" if categories.id is not None else fallback)
        return cls(categories, numbering, accepts_new_ids=labels == "ids")

    def resolve_labels(self, labels: Array) -> Rows:
        """Return the (N,) int32 class indices of (N,) int64 labels, or of int and str objects.

        Raises:
            InvalidLabelError: For the first label that cannot be resolved.
        """
        # The unsigned view makes a negative label exceed the table size too.
        if labels.dtype == object or labels.view(np.uint64).max(initial=0) >= _LOOKUP_TABLE_SIZE:
            return np.array([self._resolve_label(label) for label in labels.tolist()], np.int32)
        if self._lookup_table is None:
            self._lookup_table = np.full(_LOOKUP_TABLE_SIZE, -1, np.int32)
        indices = self._lookup_table.take(labels)
        if indices.min(initial=0) < 0:
            for label in dict.fromkeys(labels[indices < 0].tolist()):
                self._lookup_table[label] = self._resolve_label(label)
            indices = self._lookup_table.take(labels)
        return indices

    def build_categories(self, unknown_labels: Sequence[Key]) -> Categories:
        """Return the known classes, followed by one class for each of `unknown_labels`."""
        if not unknown_labels:
            return self.known_categories
        prefix = "id " if len(self.known_categories) else ""
        new_categories = _build_category_table(
            [label if isinstance(label, str) else f"{prefix}{label}" for label in unknown_labels],
            [None if isinstance(label, str) else label for label in unknown_labels],
        )
        return Categories.concatenate([self.known_categories, new_categories])

    def report_unknown_labels(self, unknown_labels: Sequence[Key]) -> list[Problem]:
        """Return a warning for `unknown_labels`, unless no class was known beforehand."""
        if not unknown_labels or not len(self.known_categories):
            return []
        return catalogue.UNKNOWN_CLASS.report_locations(
            [Location(detail=f"class {label!r}") for label in unknown_labels],
            examples=", ".join(map(repr, self.known_categories.name[:3])),
        )

    def truncate_unknown_labels(self, count: int) -> None:
        """Keep only the first `count` unknown labels, to roll back a failed batch."""
        del self.unknown_labels[count:]
        self._index_by_label, self._lookup_table = {}, None

    def __getstate__(self) -> dict[str, object]:
        caches: dict[str, object] = {"_index_by_label": {}, "_lookup_table": None}
        return {**self.__dict__, "unknown_labels": list(self.unknown_labels), **caches}

    def _resolve_label(self, label: Key) -> int:
        if label not in self._index_by_label:
            key, class_index = self._find_known_class(label)
            if class_index == AMBIGUOUS:
                raise InvalidLabelError(label, catalogue.AMBIGUOUS_LABEL)
            if class_index < 0:
                if key not in self.unknown_labels:
                    self.unknown_labels.append(key)
                class_index = len(self.known_categories) + self.unknown_labels.index(key)
            self._index_by_label[label] = class_index
        return self._index_by_label[label]

    def _find_known_class(self, label: Key) -> tuple[Key, int]:
        """Return the label's name or id, and its class index, which is negative if unknown."""
        categories, numbering = self.known_categories, self.numbering
        if isinstance(label, str):
            return label, int(find_categories([label], categories)[0])
        if numbering is None:
            raise InvalidLabelError(label, catalogue.INTEGER_LABEL_WITHOUT_NUMBERING)
        if numbering == "ids":
            assert categories.id is not None
            index = int(find_ids([label], categories.id.tolist())[0]) if len(categories) else -1
            if index < 0 and not self.accepts_new_ids:
                raise InvalidLabelError(label, catalogue.UNKNOWN_CLASS_ID)
            return label, index
        if isinstance(numbering, Mapping) and label in numbering:
            return self._find_known_class(numbering[label])
        if numbering == "indices" and 0 <= label < len(categories):
            return label, label
        raise InvalidLabelError(label, catalogue.LABEL_OUT_OF_RANGE)


def _build_category_table(names: Sequence[str], ids: Sequence[int | None]) -> Categories:
    return Categories(name=make_object_column(names), id=make_id_column(ids))
