"""Buffers batches, matches them in chunks, and merges the partial results."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from datasets_toolkit.evaluation.coverage import report_classes_without_detections
from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.inputs import align_inputs
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.evaluation.state import PartialMatches, merge_partial_matches
from datasets_toolkit.evaluation.streaming.batches import BatchColumns, BatchReader, Columns
from datasets_toolkit.evaluation.streaming.fields import BatchFields, Record, read_image_ids
from datasets_toolkit.evaluation.streaming.loaded_truth import LoadedTruth, scale_to_truth_units
from datasets_toolkit.schema import (
    Categories,
    DataError,
    Dataset,
    Detections,
    Images,
    Labels,
    Location,
    Objects,
)
from datasets_toolkit.schema.attach import Key
from datasets_toolkit.schema.columns import compute_offsets
from datasets_toolkit.schema.geometries import GEOMETRIES
lazy from datasets_toolkit.schema.catalogue import streaming as catalogue

MAX_PENDING_ROWS = {"bbox": 1 << 16, "keypoints": 1 << 13, "segm": 0}
"""Each pipeline call has a fixed cost of a millisecond, so small batches are buffered."""
_MAX_SAMPLE_IMAGES, _MAX_SAMPLE_ROWS = 200, 10_000


class MatchedChunk(NamedTuple):
    """The matches of one or more consecutive batches.

    Attributes:
        matches: The outcome of every detection.
        unknown_labels: The labels of the classes in `matches` that follow the known ones.
        token: A random identifier, so that a chunk in several states is merged only once.
    """

    matches: PartialMatches
    unknown_labels: tuple[Key, ...]
    token: bytes


class State(NamedTuple):
    """An evaluator's matches without its ground truth, to send between processes.

    Attributes:
        settings: What must be equal for two states to merge.
        chunks: The matches, in order of arrival.
    """

    settings: dict[str, object]
    chunks: tuple[MatchedChunk, ...]


class _Batch(NamedTuple):
    image_keys: Sequence[Any]
    """Rows of the loaded ground truth or, without one, image ids."""
    detections: BatchColumns
    objects: BatchColumns | None = None
    verified_labels: Sequence[Columns] = ()


class _BoxSample:
    """The boxes of the first images, in which to search for a likely mismatch."""

    def __init__(self) -> None:
        self.batches: list[_Batch] = []
        self._remaining_images, self._remaining_rows = _MAX_SAMPLE_IMAGES, _MAX_SAMPLE_ROWS

    def add_batch(self, batch: _Batch) -> None:
        if min(self._remaining_images, self._remaining_rows, len(batch.image_keys)) <= 0:
            return
        row_offsets = compute_offsets(batch.detections.row_counts[: self._remaining_images])
        image_count = int(row_offsets[:-1].searchsorted(self._remaining_rows))
        self._remaining_images -= image_count
        self._remaining_rows -= int(row_offsets[image_count])
        detections = batch.detections.take_first_images(image_count)
        objects = batch.objects and batch.objects.take_first_images(image_count)
        self.batches.append(_Batch(batch.image_keys[:image_count], detections, objects))


class MatchAccumulator:
    """The thread-safe, picklable implementation of `Evaluator`.

    Args:
        reader: Converts the dicts of a batch to columns.
        truth: The ground truth, or None if every batch has targets.
    """

    def __init__(self, reader: BatchReader, truth: LoadedTruth | None) -> None:
        self._reader, self._truth = reader, truth
        self._label_resolver = reader.label_resolver
        self._lock = threading.RLock()
        self.reset()

    def reset(self) -> None:
        """Discard all batches."""
        with self._lock:
            self._chunks: list[MatchedChunk] = []
            self._pending_batches: list[_Batch] = []
            self._pending_row_count = 0
            self._sample = _BoxSample()
            self._label_resolver.truncate_unknown_labels(0)

    def add_batch(self, predictions: list[Record], targets: list[Record] | None) -> None:
        """Add one batch, or raise `DataError` and change nothing."""
        if (targets is None) == (self._truth is None):
            raise catalogue.TRUTH_FROM_BOTH_OR_NEITHER.make_error()
        with self._lock:
            unknown_label_count = len(self._label_resolver.unknown_labels)
            try:
                batch = self._read_batch(predictions, targets)
                row_count = len(predictions) + sum(batch.detections.row_counts)
                row_count += sum(batch.objects.row_counts) if batch.objects else 0
                if self._pending_row_count + row_count >= MAX_PENDING_ROWS[self._reader.task]:
                    self._flush_pending(batch)
                else:
                    self._pending_batches.append(batch)
                    self._pending_row_count += row_count
            except DataError:
                self._label_resolver.truncate_unknown_labels(unknown_label_count)
                raise
            if GEOMETRIES[self._reader.task].is_box:
                self._sample.add_batch(batch)

    def get_box_sample(self) -> tuple[Dataset, Detections] | None:
        """Return the first images that were added here, or None if there are none with boxes."""
        with self._lock:
            return self._build_tables(self._sample.batches)[:2] if self._sample.batches else None

    def get_state(self) -> State:
        """Match the pending batches, and return all matches."""
        with self._lock:
            self._flush_pending()
            chunks = tuple(self._chunks)
        categories = self._label_resolver.known_categories
        class_columns = (categories.name, categories.id)
        settings: dict[str, object] = {
            "protocol": self._reader.protocol,
            "task": self._reader.task,
            "classes": [column.tolist() for column in class_columns if column is not None],
            "truth": self._truth and self._truth.fingerprint,
        }
        return State(settings, chunks)

    def merge_states(self, states: Sequence[State]) -> None:
        """Add the chunks of `states`, or raise `UsageError` if their settings differ."""
        for setting, value in self.get_state().settings.items():
            if any(state.settings[setting] != value for state in states):
                raise catalogue.INCOMPATIBLE_STATES.make_error(setting=setting)
        # A chunk that is here already moves to its position in `states`, so that every process
        # that merges the same list breaks score ties in the same order.
        new_chunks = {chunk.token: chunk for state in states for chunk in state.chunks}
        with self._lock:
            other_chunks = [chunk for chunk in self._chunks if chunk.token not in new_chunks]
            self._chunks = [*other_chunks, *new_chunks.values()]

    def compute_evaluation(self) -> Evaluation:
        """Return the metrics so far. `problems` omits those of the whole ground truth."""
        chunks = list(self.get_state().chunks)
        unseen_rows = self._find_unseen_images(chunks)
        if unseen_rows or not chunks:
            with self._lock:
                chunks.append(self._match_batches([self._build_empty_batch(unseen_rows)]))
        resolver = self._label_resolver
        unknown_labels = sorted(
            {label for chunk in chunks for label in chunk.unknown_labels},
            key=lambda label: (isinstance(label, str), label),
        )
        categories = resolver.build_categories(unknown_labels)
        known_indices = range(len(resolver.known_categories))
        index_by_label = {label: i for i, label in enumerate(unknown_labels, len(known_indices))}
        class_indices = [
            np.array([*known_indices, *map(index_by_label.get, chunk.unknown_labels)], np.int32)
            for chunk in chunks
        ]
        merged = merge_partial_matches(
            [chunk.matches for chunk in chunks], class_indices, categories, self._reader.protocol
        )
        truth_codes = {problem.code for problem in self._truth.problems} if self._truth else set()
        problems = [catalogue.IMAGE_NOT_SEEN.report(count=len(unseen_rows))] if unseen_rows else []
        problems += [problem for problem in merged.problems if problem.code not in truth_codes]
        problems += resolver.report_unknown_labels(unknown_labels)
        task = self._reader.task
        result = Evaluation.from_matches(merged.matches, task, categories, merged.detection_counts)
        return replace(result, problems=(*problems, *report_classes_without_detections(result)))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._flush_pending()
            attributes = self.__dict__ | {"_chunks": list(self._chunks), "_pending_batches": []}
        attributes["_sample"] = _BoxSample()  # It would be most of a small pickle.
        del attributes["_lock"]
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes, _lock=threading.RLock())

    def _find_unseen_images(self, chunks: list[MatchedChunk]) -> list[int]:
        if self._truth is None:
            return []
        seen_ranks = np.array([rank for chunk in chunks for rank in chunk.matches.image_ids])
        return np.flatnonzero(~np.isin(self._truth.image_ranks, seen_ranks)).tolist()

    def _read_batch(self, predictions: list[Record], targets: list[Record] | None) -> _Batch:
        reader, image_ids = self._reader, read_image_ids(predictions, "prediction")
        if self._truth is not None:
            rows = [self._truth.find_image_row(key, index) for index, key in enumerate(image_ids)]
            image_sizes = reader.get_image_sizes(self._truth.dataset.images, rows)
            fields = BatchFields(predictions, "prediction", image_ids, image_sizes)
            return _Batch(rows, reader.read_predictions(fields))
        assert targets is not None
        image_ids = _merge_image_ids(image_ids, read_image_ids(targets, "target"))
        image_sizes = reader.get_image_sizes(None, image_ids)  # Shared, and filled in by masks.
        target_fields = BatchFields(targets, "target", image_ids, image_sizes)
        prediction_fields = BatchFields(predictions, "prediction", image_ids, image_sizes)
        objects = reader.read_targets(target_fields)
        detections = reader.read_predictions(prediction_fields)
        return _Batch(image_ids, detections, objects, reader.read_verified_labels(target_fields))

    def _build_empty_batch(self, image_rows: list[int]) -> _Batch:
        batch = self._read_batch([], None if self._truth else [])
        detections = batch.detections._replace(row_counts=[0] * len(image_rows))
        return batch._replace(image_keys=image_rows, detections=detections)

    def _flush_pending(self, *new_batches: _Batch) -> None:
        if batches := [*self._pending_batches, *new_batches]:
            self._chunks.append(self._match_batches(batches))
            self._pending_batches, self._pending_row_count = [], 0

    def _match_batches(self, batches: list[_Batch]) -> MatchedChunk:
        truth, detections, blacklist = self._build_tables(batches)
        image_keys = [key for batch in batches for key in batch.image_keys]
        if self._truth is not None:
            image_keys = self._truth.image_ranks[image_keys].tolist()
        reader = self._reader
        inputs = align_inputs(truth, detections, reader.protocol, reader.task, blacklist)
        matches = PartialMatches.from_inputs(inputs, image_keys)
        return MatchedChunk(matches, tuple(self._label_resolver.unknown_labels), os.urandom(16))

    def _build_tables(
        self, batches: list[_Batch]
    ) -> tuple[Dataset, Detections, ImageCategoryPairs | None]:
        """Return the ground truth, the detections and the blacklist of the batches' images."""
        categories = self._label_resolver.build_categories(self._label_resolver.unknown_labels)
        image_keys = [key for batch in batches for key in batch.image_keys]
        columns = BatchColumns.concatenate([batch.detections for batch in batches])
        if self._truth is None:
            truth, blacklist = _build_truth(batches, categories), None
        else:
            truth, blacklist = self._truth.select_images(image_keys)
        detections = Detections(
            **columns,
            images=truth.images,
            categories=categories,
            has_explicit_boxes="area" not in columns,
        )
        if self._truth is not None and (factors := self._truth.scale_factors) is not None:
            detections = scale_to_truth_units(detections, factors[image_keys])
        return truth, detections, blacklist


def _merge_image_ids(
    prediction_ids: list[Key | None], target_ids: list[Key | None]
) -> list[Key | None]:
    """Return each image's id from whichever side has one, and require both sides to agree."""
    if len(prediction_ids) != len(target_ids):
        detail = f"{len(prediction_ids)} predictions, {len(target_ids)} targets"
        raise catalogue.BATCH_LENGTH_MISMATCH.make_error(Location(detail=detail))
    if prediction_ids == target_ids or prediction_ids.count(None) == len(prediction_ids):
        return target_ids
    id_pairs = list(zip(prediction_ids, target_ids, strict=True))
    for index, (prediction_id, target_id) in enumerate(id_pairs):
        if prediction_id is not None and target_id is not None and prediction_id != target_id:
            detail = f"batch index {index}, 'image_id': {prediction_id!r} and {target_id!r}"
            raise catalogue.IMAGE_ID_MISMATCH.make_error(Location(detail=detail))
    return [second if first is None else first for first, second in id_pairs]


def _build_truth(batches: list[_Batch], categories: Categories) -> Dataset:
    """Return the targets as a dataset without image ids; `merge_partial_matches` breaks ties."""
    label_tables, image_count = [], 0
    for batch in batches:
        label_tables += [
            Labels(**columns | {"image": columns["image"] + image_count})
            for columns in batch.verified_labels
        ]
        image_count += len(batch.image_keys)
    object_batches = [batch.objects for batch in batches if batch.objects]
    return Dataset(
        images=Images.from_file_names(np.full(image_count, "", object)),
        categories=categories,
        objects=Objects(**BatchColumns.concatenate(object_batches)),
        labels=Labels.concatenate(label_tables) if label_tables else None,
    )
