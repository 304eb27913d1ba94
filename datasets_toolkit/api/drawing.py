"""Draws a dataset's objects, and detections, on its images."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from PIL import Image

from datasets_toolkit.api.diagnosing import reject_result
from datasets_toolkit.api.loading import list_inputs, resolve_dataset
from datasets_toolkit.api.options import ScoreOptions, accepts_options
from datasets_toolkit.api.problems import raise_or_skip_errors, translate_file_errors
from datasets_toolkit.api.scoring import extract_load_options, prepare_request
from datasets_toolkit.diagnosis.result import Diagnosis
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.inspection.image_files import check_image_sizes
from datasets_toolkit.io.image_decoding import DECODE_ERRORS
from datasets_toolkit.io.image_headers import read_headers
from datasets_toolkit.io.output import check_output, make_parent_directories, stage_output
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.report.painting import Painter
from datasets_toolkit.schema import (
    DataError,
    Dataset,
    Detections,
    Location,
    Problem,
    group_problems,
)
from datasets_toolkit.schema.join import find_ids, find_images
lazy from datasets_toolkit.schema.catalogue import api as catalogue

_MAX_SIZE_PIXELS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Drawing:
    """The result of `draw`: a sequence of Pillow images, each rendered when it is accessed.

    Attributes:
        painter: Renders one image of the ground truth.
        rows: The index of each image in the ground truth's `images`.
        problems: The warnings and notices of reading, evaluating and drawing.
        files: The path of each output file, if `out` was given.

    Examples:
        >>> drawing = dtk.draw("fixtures/example/VOC2007", limit=2)
        >>> len(drawing), drawing[0].mode, drawing.files
        (2, 'RGB', ())
    """

    painter: Painter
    rows: list[int]
    problems: tuple[Problem, ...]
    files: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Image.Image:
        """Render one image.

        Args:
            index: Its index in this sequence.

        Returns:
            A new RGB image.

        Raises:
            DataError: If the image file cannot be decoded, or a blank image has no known size.
        """
        row = self.rows[index]
        try:
            return self.painter.paint(row)
        except DECODE_ERRORS as error:
            location = self.painter.truth.locate_image(row, str(error))
            raise catalogue.IMAGE_NOT_DRAWN.make_error(location) from error

    @property
    def names(self) -> list[str]:
        """The name of each image."""
        return list(map(self.painter.truth.images.get_display_name, self.rows))

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `dtk draw --json`, without `problems`."""
        diagnosis = self.painter.diagnosis
        thresholds = {} if diagnosis is None else {"iou": diagnosis.iou, "score": diagnosis.score}
        return {"images": len(self), "names": self.names, "files": self.files, **thresholds}

    def __repr__(self) -> str:
        return f"<Drawing: {len(self):,} images>"


@accepts_options
def draw(
    truth: Dataset | PathLike,
    detections: Detections | PathLike | None = None,
    *,
    out: PathLike | None = None,
    image: str | int | Sequence[str | int] = (),
    limit: int = 100,
    score: float | None = None,
    size: int | None = None,
    labels: bool = True,
    blank: bool = False,
    force: bool = False,
    **options: Unpack[ScoreOptions],
) -> Drawing:
    """Draw the ground truth coloured by class or, with detections, coloured as TP, FP and FN.

    Args:
        truth: The ground truth, or its path.
        detections: The detections, or their path. The images with the most errors then come first.
            Without them, only the options of `load` are accepted.
        out: A directory to write the images to.
        image: The names or ids of the images to draw.
        limit: The maximum number of images if `image` is empty; 0 for all.
        score: The confidence threshold; by default the one with the highest F1.
        size: The length in pixels, 1 to 10,000, to which each image's longer dimension is resized.
        labels: Whether to print class names.
        blank: Whether to draw on a blank background where an image file is missing.
        force: Whether to replace an existing output.
        **options: The fields of `ScoreOptions`.

    Returns:
        The selected images, and their paths if they were written.

    Raises:
        DataError: If a file cannot be read or written, if no image can be decoded, or if a record
            is invalid and `skip_invalid` is False.
        UsageError: If an option is invalid or missing, if no image file is found, or if `out` must
            not be replaced.

    Examples:
        >>> drawing = dtk.draw("fixtures/example/VOC2007", image="000001", size=64, out="drawn")
        >>> drawing.files, max(drawing[0].size)
        (('drawn/000001.jpg',), 64)
    """
    reject_result(truth, "draw")
    if limit < 0:
        raise catalogue.OPTION_BELOW_MINIMUM.make_error(option="limit", minimum=0, value=limit)
    if size is not None and not 0 < size <= _MAX_SIZE_PIXELS:
        raise catalogue.OPTION_OUT_OF_RANGE.make_error(
            option="size", minimum=1, maximum=_MAX_SIZE_PIXELS, value=size
        )
    sources = list_inputs(options, truth, detections)
    if out is not None:
        with translate_file_errors():
            check_output(out, force=force, sources=sources)
    if detections is None:
        dataset = resolve_dataset(truth, extract_load_options(options, score))
        painter, input_problems = Painter(dataset, None, labels, size), dataset.problems
    else:
        request = prepare_request(truth, detections, options, frozenset(("image-files",)))
        diagnosis = Diagnosis.from_evaluation(request.run_evaluation(), score)
        painter = Painter(diagnosis.truth, diagnosis, labels, size)
        input_problems = diagnosis.problems
    image_names = [image] if isinstance(image, str | int) else list(image)
    rows, image_problems = _select_images(painter, image_names, limit, blank)
    drawing = Drawing(painter, rows.tolist(), ())
    image_problems += _check_image_headers(painter.truth, rows)
    if out is not None:
        with (
            translate_file_errors(),
            stage_output(out, force=force, sources=[*sources, painter.truth]) as staged_path,
        ):
            drawing = _write_images(drawing, staged_path, os.fspath(out))
    warnings = raise_or_skip_errors([*image_problems, *drawing.problems], skip_invalid=False)
    return replace(drawing, problems=group_problems((*input_problems, *warnings)))


def _select_images(
    painter: Painter, image_names: list[str | int], limit: int, blank: bool
) -> tuple[Ints, list[Problem]]:
    """Return the (N,) indices of the images to draw, in order, and why others are omitted."""
    truth = painter.truth
    rows = np.arange(len(truth.images))
    if image_names:
        rows = _find_named_images(truth, image_names)
    elif painter.diagnosis is not None:
        worst_rows = painter.diagnosis.worst_images
        rows = np.concatenate([worst_rows, np.setdiff1d(rows, worst_rows)])
    is_drawable = truth.images.has_image_file[rows] | blank
    if not is_drawable.any():
        raise catalogue.NO_IMAGE_FILES.make_error(Location(truth.source))
    problems = catalogue.IMAGE_FILE_MISSING.report_rows(
        truth.images, rows[~is_drawable], truth.locate_image
    )
    rows = rows[is_drawable]
    if not image_names and 0 < limit < len(rows):
        problems.append(catalogue.DRAWING_LIMITED.report(limit=limit, image_count=len(rows)))
        rows = rows[:limit]
    return rows, problems


def _find_named_images(truth: Dataset, image_names: list[str | int]) -> Ints:
    """Return the (N,) distinct image indices. A name takes precedence over an id."""
    rows = find_images(image_names, truth.images)
    if truth.images.id is not None:
        rows = np.where(rows >= 0, rows, find_ids(image_names, truth.images.id.tolist()))
    if rows.min() < 0:
        raise catalogue.UNKNOWN_IMAGE.make_error(
            Location(truth.source),
            name=image_names[rows.argmin()],
            first_name=truth.images.get_display_name(0),
        )
    return np.array(list(dict.fromkeys(rows.tolist())))


def _check_image_headers(truth: Dataset, rows: Ints) -> list[Problem]:
    """Report size mismatches and EXIF rotations, which make correct annotations look misplaced."""
    subset = truth.take_images(rows)
    if subset.images.picture is None:
        return []
    headers = read_headers(subset.images.picture.tolist())
    return check_image_sizes(subset, headers[:2], headers.get_oriented_size(), headers.orientation)


def _write_images(drawing: Drawing, staged_directory: Path, output_directory: str) -> Drawing:
    """Write the images. One that cannot be rendered is a warning, unless none can be."""
    painter, truth = drawing.painter, drawing.painter.truth
    names = WritePlan(truth.take_images(np.array(drawing.rows))).assign_image_file_names()
    file_names = {
        row: name if name.lower().endswith((".jpg", ".jpeg", ".png")) else f"{name}.png"
        for row, name in zip(drawing.rows, names, strict=True)
    }
    make_parent_directories(staged_directory, list(file_names.values()))
    error_messages = map_ordered(
        lambda row: _write_image(painter, row, staged_directory / file_names[row]),
        drawing.rows,
        label="Drawing",
    )
    errors = {row: text for row, text in zip(drawing.rows, error_messages, strict=True) if text}
    problems = catalogue.IMAGE_NOT_DRAWN.report_rows(
        truth.images, np.array(list(errors), int), lambda row: truth.locate_image(row, errors[row])
    )
    written_rows = [row for row in drawing.rows if row not in errors]
    if not written_rows:
        raise DataError(problem.with_severity("error") for problem in problems)
    paths = tuple(os.path.join(output_directory, file_names[row]) for row in written_rows)
    return Drawing(painter, written_rows, tuple(problems), paths)


def _write_image(painter: Painter, row: int, path: Path) -> str | None:
    """Render and write one image. Return the error message if it cannot be rendered."""
    try:
        image = painter.paint(row)
    except DECODE_ERRORS as error:
        return str(error)
    # Encode to memory: Pillow's encoders ignore a short write to a file, as on a full disk.
    buffer = io.BytesIO()
    image_format = "PNG" if path.suffix.lower() == ".png" else "JPEG"
    image.save(buffer, image_format, quality=92, subsampling=0, compress_level=1)
    path.write_bytes(buffer.getbuffer())
    return None
