"""The streaming evaluator, for training loops."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from datasets_toolkit.api.options import ScoreOptions
from datasets_toolkit.api.problems import log_warnings, translate_file_errors
from datasets_toolkit.api.scoring import (
    EvaluationRequest,
    get_rule_overrides,
    prepare_request_without_detections,
)
from datasets_toolkit.api.scoring.request import is_mismatch_plausible
from datasets_toolkit.evaluation.protocols import Protocol, resolve_protocol
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.evaluation.streaming.accumulator import MatchAccumulator, State
from datasets_toolkit.evaluation.streaming.batches import BatchReader
from datasets_toolkit.evaluation.streaming.fields import Record, validate_records
from datasets_toolkit.evaluation.streaming.loaded_truth import LoadedTruth, get_scale_factors
from datasets_toolkit.evaluation.streaming.model_labels import ClassNames, LabelResolver, Numbering
from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.geometry.boxes import BoxFormat
from datasets_toolkit.io.source import DEFAULT_ENCODING, PathLike
from datasets_toolkit.schema import Categories, Dataset, Problem, group_problems
from datasets_toolkit.schema.catalogue.choices import validate_choice
from datasets_toolkit.schema.geometries import Task
from datasets_toolkit.schema.scaling import require_pixels
lazy from datasets_toolkit.api.image_sizes import with_detector_sizes
lazy from datasets_toolkit.api.scoring.mismatches import detect_streamed_mismatch
lazy from datasets_toolkit.io.class_lists import read_class_names
lazy from datasets_toolkit.schema.catalogue import streaming as catalogue


class Evaluator:
    """Matches batches as they arrive, and gives the metrics that `evaluate` would give for all.

    Every method is thread-safe, and an evaluator can be pickled.

    Args:
        truth: The ground truth, as a dataset or a path. If None, pass targets to `update`.
        split: The split of `truth` to evaluate on.
        protocol: The benchmark's name, or a `Protocol`. The default is that of `truth`, or "coco".
        task: "bbox", "segm" or "keypoints".
        iou: An IoU threshold, several, or a range such as "0.5:0.05:0.95".
        max_dets: The maximum number of detections for each image and class.
        sigmas: One OKS constant for each keypoint, or "coco".
        blacklist: The path of ImageNet's list of image and class pairs to exclude.
        boxes: The box format of predictions and targets: "xyxy", "xywh" or "cxcywh". A tensor
            that declares its format, as torchvision's `BoundingBoxes` do, is read in that.
        names: The class name of each integer label: a list, a dict, or the path of a class list.
        labels: Whether integer labels are the class "ids" of `truth`, or "indices" into its
            class list. The default is ids if it has them.
        normalised: Whether predictions are fractions of the image size.

    Raises:
        UsageError: If an argument is invalid, or needs `truth` and there is none.
        DataError: If `truth` cannot be read, or cannot be evaluated for `task`.

    Examples:
        >>> evaluator = dtk.Evaluator(protocol="voc2012")
        >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
        >>> evaluator.update([{**target, "scores": [0.9]}], [target])
        >>> evaluator.compute().metrics["AP"]
        1.0
    """

    def __init__(
        self,
        truth: Dataset | PathLike | None = None,
        *,
        split: str | None = None,
        protocol: str | Protocol | None = None,
        task: Task = "bbox",
        iou: str | float | Sequence[float] | None = None,
        max_dets: int | None = None,
        sigmas: str | Sequence[float] | None = None,
        blacklist: PathLike | None = None,
        boxes: BoxFormat = "xyxy",
        names: PathLike | ClassNames | Categories | None = None,
        labels: Numbering | None = None,
        normalised: bool = False,
    ) -> None:
        validate_choice("task", task, Task)
        validate_choice("boxes", str(boxes), BoxFormat)
        options = ScoreOptions(iou=iou, max_dets=max_dets, sigmas=sigmas)
        dataset = loaded_truth = scale_factors = None
        self._truth_problems: tuple[Problem, ...] = ()
        if truth is None:
            truth_options = {
                "split": split,
                "blacklist": blacklist,
                "normalised": normalised or None,
            }
            for option, value in truth_options.items():
                if value is not None:
                    raise catalogue.OPTION_NEEDS_TRUTH.make_error(option=option)
            rules = resolve_protocol(protocol or "coco", task)
            _require_ranking_protocol(rules)
            rules = resolve_protocol(rules, task, **get_rule_overrides(options))
        else:
            options |= {"protocol": protocol, "task": task, "blacklist": blacklist, "split": split}
            request = prepare_request_without_detections(
                truth, options, frozenset(("image-files",)) if normalised else frozenset()
            )
            _require_ranking_protocol(request.protocol)
            dataset = request.truth
            if normalised:
                request, scale_factors = resolve_scale_factors(request)
            else:
                require_pixels(dataset, "Evaluating predictions without normalised=True")
            # Evaluating no detections finds every error in the ground truth before training starts.
            empty_evaluation = request.run_pipeline_only()
            rules = empty_evaluation.rules
            loaded_truth = LoadedTruth(dataset, empty_evaluation, request.blacklist, scale_factors)
            load_problems = (
                replace(problem, table=None, rows=None) for problem in request.problems
            )
            self._truth_problems = (*load_problems, *loaded_truth.problems)
        reader = BatchReader(task, rules, boxes, build_label_resolver(dataset, names, labels))
        self._accumulator = MatchAccumulator(reader, loaded_truth)

    def update(
        self, predictions: Iterable[Record], targets: Iterable[Record] | None = None
    ) -> None:
        """Add one batch.

        Args:
            predictions: One dict for each image, with (N, 4) `boxes`, (N,) `labels` and (N,)
                `scores`, and `masks` or `keypoints` as the task needs. Values are lists, or arrays
                or tensors of any framework and device. With `truth`, `image_id` is required.
            targets: The ground truth of the same images, as dicts without `scores`. Required
                exactly if the evaluator has no `truth`.

        Raises:
            DataError: If a value is missing or invalid. The evaluator is then unchanged.
            UsageError: If both or neither of `truth` and `targets` were given.

        Examples:
            >>> evaluator = dtk.Evaluator("fixtures/example/instances.json")
            >>> evaluator.update([{"image_id": 1, "boxes": [], "labels": [], "scores": []}])
        """
        # The iterables may be generators that run a model, so they are consumed without the lock.
        prediction_records = validate_records(predictions, "prediction")
        target_records = None if targets is None else validate_records(targets, "target")
        self._accumulator.add_batch(prediction_records, target_records)

    def compute(self) -> Evaluation:
        """Compute the metrics of all batches so far. More batches may follow.

        Returns:
            The evaluation. Objects in images of `truth` that were in no batch are false negatives.

        Examples:
            >>> dtk.Evaluator("fixtures/example/instances.json").compute().metrics["AP"]
            0.0
        """
        result = self._accumulator.compute_evaluation()
        if is_mismatch_plausible(result) and (sample := self._accumulator.get_box_sample()):
            mismatch_warnings = detect_streamed_mismatch(*sample, result.rules)
            result = replace(result, problems=(*mismatch_warnings, *result.problems))
        log_warnings(result.problems)
        return replace(result, problems=group_problems((*self._truth_problems, *result.problems)))

    def reset(self) -> None:
        """Discard all batches, as at the start of an epoch."""
        self._accumulator.reset()

    @property
    def state(self) -> State:
        """The matches so far, without the ground truth: what to send to `merge` elsewhere."""
        return self._accumulator.get_state()

    def merge(self, *others: Evaluator | State | Iterable[Evaluator | State]) -> Self:
        """Add the batches of other evaluators, which stay unchanged.

        A batch that is here already counts once, so every process may merge all states.

        Args:
            *others: Evaluators, their `state`s, or lists of either.

        Returns:
            This evaluator.

        Raises:
            UsageError: If the protocol, task, classes or ground truth differ.

        Examples:
            >>> first, second = dtk.Evaluator(), dtk.Evaluator()
            >>> target = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
            >>> second.update([{**target, "scores": [0.9]}], [target])
            >>> round(first.merge(second.state).compute().metrics["AP"], 6)
            1.0
        """
        groups = ([other] if isinstance(other, Evaluator | State) else other for other in others)
        items = [item for group in groups for item in group]
        states = [item.state if isinstance(item, Evaluator) else item for item in items]
        self._accumulator.merge_states(states)
        return self


def build_label_resolver(
    truth: Dataset | None,
    names: PathLike | ClassNames | Categories | None,
    labels: Numbering | None,
) -> LabelResolver:
    """Validate `labels`, read `names` if it is a path, and return the resolver for them."""
    validate_choice("labels", labels, Numbering)
    if isinstance(names, str | os.PathLike):
        with translate_file_errors():
            names = read_class_names(Path(names), DEFAULT_ENCODING)
    return LabelResolver.from_options(truth, names, labels)


def resolve_scale_factors(request: EvaluationRequest) -> tuple[EvaluationRequest, Floats]:
    """Return `request` with any size warning, and the factors of `get_scale_factors`."""
    sized_truth, size_warnings = with_detector_sizes(request.truth)
    log_warnings(size_warnings)
    request = request._replace(problems=(*request.problems, *size_warnings))
    return request, get_scale_factors(sized_truth, request.task)


def _require_ranking_protocol(protocol: Protocol) -> None:
    if protocol.name == "imagenet-loc":
        raise catalogue.UNSUPPORTED_PROTOCOL.make_error()
