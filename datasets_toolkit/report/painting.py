"""Renders one image with its ground truth and, optionally, its detections."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from datasets_toolkit.diagnosis.result import FALSE_NEGATIVE, Diagnosis
from datasets_toolkit.evaluation.matching import FALSE_POSITIVE, IGNORED, TRUE_POSITIVE
from datasets_toolkit.geometry.arrays import Ints
from datasets_toolkit.io.image_decoding import convert_to_rgb, ignore_pillow_warnings
from datasets_toolkit.report.image_canvas import ImageCanvas, LineStyle
from datasets_toolkit.schema import Categories, Dataset, Objects
from datasets_toolkit.schema.geometries import GEOMETRIES, KEYPOINTS, MASKS
from datasets_toolkit.schema.mask_geometry import compute_run_lengths

OUTCOME_COLOURS = {
    "TP": "#1f7bff",
    "FP": "#e5281e",
    "FN": "#ffc800",
    "matched ground truth": "#ffffff",
    "ignored": "#9aa3ad",
}
"""The colour of each entry of the legend. They stay distinct under red-green colour blindness."""

_OUTCOME_LINE_STYLES: dict[str, LineStyle] = {"FN": "dashed", "ignored": "dotted"}
_CLASS_COLOURS = (
    *("#00b884", "#ff7a00", "#2f8cff", "#e83ea8", "#ffd400", "#9b5cff"),
    *("#00d5e8", "#e5281e", "#9be000", "#ffa8c5", "#a5682a", "#3d4fe0"),
)
_BLANK_COLOUR = "#30363d"
_MAX_BLANK_PIXELS = 100_000_000
_MIN_SIZE_FOR_LABELS = 160
_IGNORE_FLAGS = ("crowd", "difficult", "group_of")


class Overlay(NamedTuple):
    """One object or detection to draw.

    Attributes:
        table: The ground-truth objects or the detections.
        row: The index into `table`.
        colour: The colour of all its shapes.
        label: The text beside its box, or "".
        line_style: The style of the box's outline.
        is_secondary: Whether to draw only a thin box, without mask or keypoints.
    """

    table: Objects
    row: int
    colour: str
    label: str = ""
    line_style: LineStyle = "solid"
    is_secondary: bool = False


class Painter(NamedTuple):
    """Renders the images of one dataset.

    Attributes:
        truth: The ground truth.
        diagnosis: If set, its detections are drawn too, and colours show outcomes, not classes.
        labels: Whether to draw class names.
        size: The length in pixels to resize each image's longer side to, or None.
    """

    truth: Dataset
    diagnosis: Diagnosis | None = None
    labels: bool = True
    size: int | None = None

    def paint(self, image_index: int) -> Image.Image:
        """Render one image. If it has no file, a blank of its declared size is used.

        Args:
            image_index: The index into `truth.images`.

        Returns:
            An RGB image, without any of the file's metadata.

        Raises:
            Exception: One of `DECODE_ERRORS`, if the file cannot be decoded or a blank's size is
                out of range.
        """
        image = self._load_image(image_index)
        image.info = {}  # Pillow's encoders would copy a comment, an ICC profile or XMP from it.
        original_size = image.size
        if self.size:
            zoom = self.size / max(original_size)
            width, height = (max(1, round(length * zoom)) for length in original_size)
            image = image.resize((width, height))
        normalised = self.truth.images.normalised
        extent = (1, 1) if normalised is not None and normalised[image_index] else original_size
        canvas = ImageCanvas(image, np.divide(image.size, extent))
        if self.diagnosis is None:
            overlays, geometries = self._build_class_overlays(image_index), [MASKS, KEYPOINTS]
        else:
            overlays = self._build_outcome_overlays(self.diagnosis, image_index)
            geometries = [GEOMETRIES[self.diagnosis.evaluation.task]]
        primary_overlays = [overlay for overlay in overlays if not overlay.is_secondary]
        if MASKS in geometries:
            canvas.draw_masks(self._decode_masks(primary_overlays, image_index, original_size))
        for table, row, colour, _, line_style, is_secondary in overlays:
            canvas.draw_box(table.box[row], colour, line_style, is_thin=is_secondary)
        if KEYPOINTS in geometries:
            for overlay in primary_overlays:
                self._draw_keypoints(canvas, overlay)
        if self.labels and max(image.size) >= _MIN_SIZE_FOR_LABELS:
            for overlay in reversed(overlays):
                if overlay.label:
                    canvas.draw_label(overlay.table.box[overlay.row], overlay.label, overlay.colour)
        return image

    def _load_image(self, image_index: int) -> Image.Image:
        """Apply the EXIF orientation, unless only the stored size equals the declared size."""
        images = self.truth.images
        declared_size = int(images.width[image_index]), int(images.height[image_index])
        if images.picture is None or not images.picture[image_index]:
            if not 0 < declared_size[0] * declared_size[1] <= _MAX_BLANK_PIXELS:
                raise ValueError(
                    f"a blank image must have 1 to {_MAX_BLANK_PIXELS:,} pixels, "
                    f"got {declared_size[0]} x {declared_size[1]}"
                )
            return Image.new("RGB", declared_size, _BLANK_COLOUR)
        with ignore_pillow_warnings(), Image.open(images.picture[image_index]) as stored_image:
            oriented_image = ImageOps.exif_transpose(stored_image)
            ignores_exif = oriented_image.size != declared_size == stored_image.size
            return convert_to_rgb(stored_image if ignores_exif else oriented_image)

    def _build_class_overlays(self, image_index: int) -> list[Overlay]:
        objects, overlays = self.truth.objects, []
        for row in np.flatnonzero(objects.image == image_index).tolist():
            colour = _CLASS_COLOURS[objects.category[row] % len(_CLASS_COLOURS)]
            line_style: LineStyle = "dashed" if self._list_ignore_flags(row) else "solid"
            overlays.append(Overlay(objects, row, colour, self._format_label(row), line_style))
        return overlays

    def _build_outcome_overlays(self, diagnosis: Diagnosis, image_index: int) -> list[Overlay]:
        """FPs and FNs come last, so that they are on top and their labels have priority."""
        objects, detections = self.truth.objects, diagnosis.detections
        object_rows = np.flatnonzero(objects.image == image_index)
        object_outcomes = diagnosis.object_outcome[object_rows]
        detection_rows = np.flatnonzero(detections.image == image_index)
        detection_rows = detection_rows[np.argsort(detections.score[detection_rows], kind="stable")]
        detection_outcomes = diagnosis.detection_outcome[detection_rows]

        def build_object_overlays(outcome: int, outcome_name: str) -> Iterator[Overlay]:
            colour, line_style = get_outcome_style(outcome_name)
            for row in object_rows[object_outcomes == outcome]:
                yield Overlay(objects, row, colour, self._format_label(row), line_style)

        def build_detection_overlays(outcome: int, outcome_name: str) -> Iterator[Overlay]:
            colour, line_style = get_outcome_style(outcome_name)
            for row in detection_rows[detection_outcomes == outcome]:
                class_name = detections.categories.name[detections.category[row]]
                label = f"{class_name} {detections.score[row]:.2f}"
                yield Overlay(detections, row, colour, label, line_style, outcome == IGNORED)

        return [
            *(
                Overlay(objects, row, OUTCOME_COLOURS["matched ground truth"], is_secondary=True)
                for row in object_rows[object_outcomes == TRUE_POSITIVE]
            ),
            *build_object_overlays(IGNORED, "ignored"),
            *build_detection_overlays(IGNORED, "ignored"),
            *build_detection_overlays(TRUE_POSITIVE, "TP"),
            *build_detection_overlays(FALSE_POSITIVE, "FP"),
            *build_object_overlays(FALSE_NEGATIVE, "FN"),
        ]

    def _list_ignore_flags(self, row: int) -> list[str]:
        """Return the flags of a ground-truth object that make a protocol ignore it."""
        columns = {flag: getattr(self.truth.objects, flag) for flag in _IGNORE_FLAGS}
        return [flag for flag, column in columns.items() if column is not None and column[row] > 0]

    def _format_label(self, row: int) -> str:
        flags_text = "".join(
            f" ({flag.replace('_', '-')})" for flag in self._list_ignore_flags(row)
        )
        return f"{self.truth.categories.name[self.truth.objects.category[row]]}{flags_text}"

    def _decode_masks(
        self, overlays: list[Overlay], image_index: int, image_size: tuple[int, int]
    ) -> Iterator[tuple[Ints, int, str]]:
        """Yield the arguments of `draw_masks`, largest box first so that it hides no mask."""
        declared_size = self.truth.images.width[image_index], self.truth.images.height[image_index]
        width, height = declared_size if min(declared_size) > 0 else image_size
        overlays = sorted(overlays, key=lambda overlay: -overlay.table.box[overlay.row, 2:].prod())
        for overlay in overlays:
            if (masks := overlay.table.mask) is not None and masks.kind[overlay.row]:
                yield compute_run_lengths(masks, overlay.row, height, width), height, overlay.colour

    def _draw_keypoints(self, canvas: ImageCanvas, overlay: Overlay) -> None:
        if overlay.table.keypoints is None:
            return
        values = overlay.table.keypoints[overlay.row]
        points = values[: len(values) // 3 * 3].reshape(-1, 3).copy()
        if overlay.table is not self.truth.objects:  # OKS ignores a detection's visibility values.
            points[:, 2] = 2
        canvas.draw_keypoints(points, _get_skeleton(self.truth.categories, overlay), overlay.colour)


def get_outcome_style(outcome_name: str) -> tuple[str, LineStyle]:
    """Return the colour and the line style of a key of `OUTCOME_COLOURS`."""
    return OUTCOME_COLOURS[outcome_name], _OUTCOME_LINE_STYLES.get(outcome_name, "solid")


def _get_skeleton(categories: Categories, overlay: Overlay) -> list[list[int]]:
    category = overlay.table.category[overlay.row]
    if categories.skeleton is None or category >= len(categories):
        return []
    return categories.skeleton[category] or []
