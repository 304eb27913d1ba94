"""Runs a detector on a dataset's images, and times the decoding and the calls separately."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from datasets_toolkit.evaluation.speed import Speed
from datasets_toolkit.evaluation.streaming.batches import BatchColumns, BatchReader
from datasets_toolkit.evaluation.streaming.fields import BatchFields, validate_records
from datasets_toolkit.evaluation.user_code import Function, locate_exception
from datasets_toolkit.io.image_decoding import DECODE_ERRORS, convert_to_rgb
from datasets_toolkit.schema import DataError, Dataset, Detections, Location, Problem
from datasets_toolkit.schema.geometries import GEOMETRIES
lazy from datasets_toolkit.schema.catalogue import running as catalogue

_TRANSPOSING_ORIENTATIONS = range(2, 9)


class Detector(NamedTuple):
    """The user's model.

    Attributes:
        function: Takes an image and returns a prediction; with a `batch_size`, a list of each.
        sync: Waits until the device has finished its queued work.
        batch_size: The number of images in a call, or None for one image without a list.
    """

    function: Function
    sync: Function | None
    batch_size: int | None

    def run_timed(self, images: Sequence[Image.Image], image_name: str) -> tuple[Any, float]:
        """Return the batch's predictions, and the seconds until the device had finished them.

        Raises:
            DataError: If the detector raises. The message names `image_name`.
        """
        sync = self.sync or (lambda: None)
        try:
            sync()
            start_time = perf_counter()
            output = self.function(images) if self.batch_size else [self.function(*images)]
            sync()
            return output, perf_counter() - start_time
        except Exception as error:
            location = locate_exception(error)
            raise catalogue.DETECTOR_FAILED.make_error(location, image=image_name) from error


class DetectorPass:
    """Collects the detections, timings and problems of one pass over a dataset's images.

    Args:
        truth: The dataset, with image file paths.
        reader: Converts the detector's predictions to columns.
        detector: The model.
        skip_invalid: Whether to continue past an image file that cannot be decoded.
    """

    def __init__(
        self, truth: Dataset, reader: BatchReader, detector: Detector, skip_invalid: bool
    ) -> None:
        self._truth, self._reader, self._detector = truth, reader, detector
        self._skip_invalid = skip_invalid
        self._image_rows: list[int] = []
        self._batches: list[BatchColumns] = []
        self._call_seconds: list[float] = []
        self._decode_seconds: list[float] = []
        self.problems: list[Problem] = []

    def run_batch(self, image_rows: Sequence[int]) -> None:
        """Decode these rows of `truth.images`, and call the detector once on them."""
        decoded_rows, images = [], []
        for row in image_rows:
            if (image := self._decode_image(row)) is not None:
                decoded_rows.append(row)
                images.append(image)
        if images:
            image_name = self._truth.images.get_display_name(decoded_rows[0])
            output, seconds = self._detector.run_timed(images, image_name)
            self._batches.append(self._read_output(output, decoded_rows))
            self._call_seconds.append(seconds)
            self._image_rows += decoded_rows

    def build_detections(self) -> Detections:
        """Return all detections, or raise `DataError` if no image could be decoded."""
        if not self._image_rows:
            raise DataError(self.problems)
        columns, resolver = BatchColumns.concatenate(self._batches), self._reader.label_resolver
        columns["image"] = np.array(self._image_rows, np.int32)[columns["image"]]
        return Detections(
            **columns,
            images=self._truth.images,
            categories=resolver.build_categories(resolver.unknown_labels),
            has_explicit_boxes=GEOMETRIES[self._reader.task].is_box,
        )

    def get_speed(self, warmup: int) -> Speed:
        """Return the timings of this pass, which followed `warmup` untimed calls."""
        detector = self._detector
        seconds = np.array(self._call_seconds), np.array(self._decode_seconds)
        return Speed(*seconds, warmup, detector.batch_size or 1, detector.sync is not None)

    def _decode_image(self, row: int) -> Image.Image | None:
        """Return RGB pixels. EXIF applies, unless only the stored size equals the declared one."""
        images, start_time = self._truth.images, perf_counter()
        assert images.picture is not None
        path, declared_size = images.picture[row], (images.width.item(row), images.height.item(row))
        problems = []
        try:
            with Image.open(path) as stored_image:
                stored_image.load()  # For a TIFF, this applies the orientation already.
                image: Image.Image = stored_image
                orientation = stored_image.getexif().get(ExifTags.Base.Orientation, 1)
                if orientation in _TRANSPOSING_ORIENTATIONS:
                    oriented_image = ImageOps.exif_transpose(stored_image)
                    if oriented_image.size == declared_size or stored_image.size != declared_size:
                        image = oriented_image
                        problems.append(catalogue.EXIF_APPLIED.report(Location(path)))
                image = convert_to_rgb(image)
        except DECODE_ERRORS as error:
            location = Location(path, detail=str(error))
            if not self._skip_invalid:
                raise catalogue.UNDECODABLE_IMAGE.make_error(location) from error
            self.problems.append(catalogue.UNDECODABLE_IMAGE.report(location))
            return None
        self._decode_seconds.append(perf_counter() - start_time)
        if all(declared_size) and image.size != declared_size:
            detail = "{} x {}, but {} x {} declared".format(*image.size, *declared_size)
            problems.append(catalogue.SIZE_MISMATCH.report(Location(path, detail=detail)))
        self.problems += problems
        return image

    def _read_output(self, output: Any, image_rows: list[int]) -> BatchColumns:
        images = self._truth.images
        image_names = [images.get_display_name(row) for row in image_rows]
        if not self._detector.batch_size and not isinstance(output[0], Mapping):
            detail = f"{image_names[0]}: got {type(output[0]).__name__}"
            raise catalogue.PREDICTION_NOT_A_DICT.make_error(Location(detail=detail))
        predictions = validate_records(output, "prediction")
        if len(predictions) != len(image_rows):
            detail = f"{len(predictions)} predictions, {len(image_rows)} images"
            raise catalogue.PREDICTION_COUNT_MISMATCH.make_error(Location(detail=detail))
        if not GEOMETRIES[self._reader.task].is_box:
            # As in a COCO result file without boxes, the mask or keypoints set the area range.
            predictions = [{**prediction, "boxes": None} for prediction in predictions]
        image_sizes = self._reader.get_image_sizes(images, image_rows)
        fields = BatchFields(predictions, "prediction", image_names, image_sizes)
        return self._reader.read_predictions(fields)
