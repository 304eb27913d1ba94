"""Times a detector on a dataset's images, and evaluates its detections."""

import os
from collections.abc import Iterable
from itertools import batched, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from datasets_toolkit.api.evaluator import build_label_resolver, resolve_scale_factors
from datasets_toolkit.api.loading import list_inputs
from datasets_toolkit.api.options import RunOptions, ScoreOptions
from datasets_toolkit.api.problems import (
    raise_or_skip_errors,
    suppress_warning_logs,
    translate_file_errors,
)
from datasets_toolkit.api.scoring import prepare_request_without_detections
from datasets_toolkit.api.signatures import accepts_options
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.evaluation.speed import Speed
from datasets_toolkit.evaluation.streaming.batches import BatchReader
from datasets_toolkit.evaluation.streaming.loaded_truth import (
    scale_to_truth_units,
)
from datasets_toolkit.evaluation.streaming.model_labels import Numbering
from datasets_toolkit.evaluation.timing import Detector, DetectorPass
from datasets_toolkit.evaluation.user_code import Function, import_function
from datasets_toolkit.formats.coco import write_results
from datasets_toolkit.io.output import check_output, stage_output
from datasets_toolkit.io.protection import Input
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.parallel import track_progress
from datasets_toolkit.schema import Dataset, Detections, Location, Problem
from datasets_toolkit.schema.scaling import require_pixels
lazy from datasets_toolkit.schema.catalogue import running as catalogue


class RunResult(NamedTuple):
    """The result of `run`.

    Attributes:
        speed: The throughput and latency.
        evaluation: The metrics of the detections.
        detections: The detector's output, joined to the ground truth.
        path: Where the detections were saved, or None.
    """

    speed: Speed
    evaluation: Evaluation
    detections: Detections
    path: str | None

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The problems of reading, running and evaluating."""
        return self.evaluation.problems

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON document of `dtk run`, without `problems`."""
        return {"speed": self.speed.to_dict(), "path": self.path, **self.evaluation.to_dict()}


@accepts_options
def run(
    truth: Dataset | PathLike,
    detector: Function | str,
    *,
    out: PathLike | None = None,
    force: bool = False,
    warmup: int = 5,
    batch_size: int | None = None,
    sync: Function | str | None = None,
    labels: Numbering | None = None,
    normalised: bool = False,
    **options: Unpack[RunOptions],
) -> RunResult:
    """Time a detector on every image of a dataset, and evaluate its detections.

    Args:
        truth: The ground truth, as a dataset or a path.
        detector: A function, or its name as "module:function" or "file.py:function". It takes an
            RGB Pillow image and returns a prediction dict as `Evaluator.update` takes it.
        out: A `.json` file in which to save the detections, as COCO results.
        force: Whether to replace an earlier `out`.
        warmup: The number of calls before the timed pass. They are not evaluated.
        batch_size: If given, `detector` takes a list of this many images and returns a list.
        sync: A function, or its name, that waits for the GPU before and after each call.
        labels: Whether integer labels are the class "ids" of `truth`, or "indices" into its
            class list.
        normalised: Whether predictions are fractions of the image size.

    Returns:
        The speed, the evaluation and the detections.

    Raises:
        UsageError: If an argument is invalid, or no image file is found.
        DataError: If the data is invalid, or the detector raises or returns an invalid value.

    Examples:
        >>> def detect(image):
        ...     return {"boxes": [], "labels": [], "scores": []}
        >>> result = dtk.run("fixtures/example/VOC2007", detect, warmup=0)
        >>> result.evaluation.metrics["AP"], len(result.detections)
        (0.0, 0)
    """
    for option, value, minimum in (("warmup", warmup, 0), ("batch_size", batch_size, 1)):
        if value is not None and value < minimum:
            raise catalogue.VALUE_BELOW_MINIMUM.make_error(
                option=option, minimum=minimum, value=value
            )
    score_options = cast(ScoreOptions, options)
    request = prepare_request_without_detections(truth, score_options, frozenset(("image-files",)))
    dataset, skip_invalid = request.truth, options.get("skip_invalid", False)
    sources = list_inputs(options, truth, dataset)
    if out is not None:
        _check_results_path(out, force, sources)
    image_rows, missing_image_problems = _select_images(dataset, skip_invalid)
    with suppress_warning_logs():
        request.run_evaluation()  # Raises for errors in the ground truth before the detector runs.
    request, scale_factors = resolve_scale_factors(request) if normalised else (request, None)
    resolver = build_label_resolver(dataset, options.get("det_names"), labels)
    box_format = options.get("det_boxes") or "xyxy"
    reader = BatchReader(request.task, request.protocol, box_format, resolver)
    sync_function = None if sync is None else import_function(sync)
    model = Detector(import_function(detector), sync_function, batch_size)

    batches = list(batched(image_rows, batch_size or 1, strict=False))
    for batch in islice(cycle(batches), warmup):
        DetectorPass(dataset, reader, model, skip_invalid).run_batch(batch)
    resolver.truncate_unknown_labels(0)
    timed_pass = DetectorPass(dataset, reader, model, skip_invalid)
    with track_progress("Detecting", len(batches)) as report_progress:
        for batch_count, batch in enumerate(batches, 1):
            timed_pass.run_batch(batch)
            report_progress(batch_count)

    detections = timed_pass.build_detections()
    if scale_factors is not None:
        detections = scale_to_truth_units(detections, scale_factors)
    run_problems = [*timed_pass.problems, *resolver.report_unknown_labels(resolver.unknown_labels)]
    problems = (
        *request.problems,
        *missing_image_problems,
        *raise_or_skip_errors(run_problems, skip_invalid),
    )
    request = request._replace(detections=detections, problems=problems, detection_source=None)
    evaluation = request.run_evaluation()
    if out is not None:
        with (
            translate_file_errors(),
            stage_output(out, force=force, sources=sources) as staged_path,
        ):
            write_results(detections, staged_path)
    output_path = None if out is None else str(out)
    return RunResult(timed_pass.get_speed(warmup), evaluation, detections, output_path)


def _check_results_path(path: PathLike, force: bool, sources: Iterable[Input]) -> None:
    """Reject an unusable path before the detector runs, which may take hours."""
    if Path(path).suffix.lower() != ".json" or Path(path).is_dir():
        raise catalogue.OUTPUT_NOT_JSON.make_error(Location(str(path)))
    with translate_file_errors():
        check_output(path, force=force, sources=sources)
    directory = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise catalogue.OUTPUT_NOT_WRITABLE.make_error(Location(str(path)))


def _select_images(truth: Dataset, skip_invalid: bool) -> tuple[list[int], tuple[Problem, ...]]:
    """Return the rows of the images that have a file, and a warning for the others."""
    has_file = truth.images.has_image_file
    if not has_file.any():
        raise catalogue.NO_IMAGE_FILES.make_error(Location(truth.source))
    require_pixels(truth.take_images(has_file), "Running a detector")
    errors = catalogue.MISSING_IMAGE_FILE.report_rows(truth.images, ~has_file, truth.locate_image)
    return np.flatnonzero(has_file).tolist(), raise_or_skip_errors(errors, skip_invalid)
