"""Draws boxes, masks, keypoints and labels on a Pillow image."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import Literal

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from datasets_toolkit.geometry.arrays import Floats, Ints
from datasets_toolkit.report.table import escape_control_characters
lazy from datasets_toolkit.report import fonts

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
LineStyle = Literal["solid", "dashed", "dotted"]

_MASK_OPACITY = 0.45
_MAX_LABEL_LENGTH = 48


class ImageCanvas:
    """Draws on an image in place. Line width and font size scale with the image.

    Args:
        image: An RGB image.
        scale: (2,) float64 pixels of `image` per annotation unit, in x and y. Every method takes
            coordinates in annotation units.
    """

    def __init__(self, image: Image.Image, scale: Floats) -> None:
        self._image, self._scale = image, scale
        self._draw = ImageDraw.Draw(image)
        self._line_width = max(2 if max(image.size) > 200 else 1, round(max(image.size) / 400))
        self._font_size = max(11, round(max(image.size) / 55))
        self._label_bounds: list[tuple[float, float, float, float]] = []

    def draw_box(self, box: Floats, colour: str, line_style: LineStyle, *, is_thin: bool) -> None:
        """Outline a (4,) xywh `box`, from its outermost pixels inwards."""
        left, top, right, bottom = self._compute_pixel_bounds(box)
        width = max(1, self._line_width // 2) if is_thin else self._line_width
        dash_length, period = {
            "solid": (2 * max(self._image.size), 3 * max(self._image.size)),
            "dashed": (4 * self._line_width, 6 * self._line_width),
            "dotted": (self._line_width - 1, 2 * self._line_width),
        }[line_style]
        for x in range(left, right + 1, period):
            for y in (top, max(top, bottom - width + 1)):
                dash = x, y, min(x + dash_length, right), min(y + width - 1, bottom)
                self._draw.rectangle(dash, colour)
        for y in range(top, bottom + 1, period):
            for x in (left, max(left, right - width + 1)):
                dash = x, y, min(x + width - 1, right), min(y + dash_length, bottom)
                self._draw.rectangle(dash, colour)

    def draw_masks(self, masks: Iterable[tuple[Ints, int, str]]) -> None:
        """Blend masks into the image in one pass, so that overlaps are no more opaque.

        Args:
            masks: For each mask, its (N,) column-major run lengths starting with background, its
                height in pixels, and its colour. A later mask covers an earlier one.
        """
        opaque_layer = None
        for run_lengths, height, colour in masks:
            edges = np.cumsum(run_lengths)[: len(run_lengths) // 2 * 2]
            if not len(edges):
                continue
            # Decode only the columns that contain foreground.
            start_column, end_column = edges[0] // height, -(-edges[-1] // height)
            lengths = np.diff(edges, prepend=start_column * height, append=end_column * height)
            alpha_values = np.resize(np.array([0, 255], np.uint8), len(lengths))
            alpha_mask = Image.fromarray(alpha_values.repeat(lengths).reshape(-1, height).T)
            bounds = self._scale[[0, 0, 1]] * np.array([start_column, end_column, height])
            left, right, bottom = np.rint(bounds).astype(int)
            alpha_mask = alpha_mask.resize((max(right - left, 1), max(bottom, 1)))
            opaque_layer = opaque_layer or self._image.copy()
            opaque_layer.paste(colour, (left, 0), alpha_mask)
        if opaque_layer:
            self._image.paste(Image.blend(self._image, opaque_layer, _MASK_OPACITY))

    def draw_keypoints(
        self, points: Floats, skeleton: Sequence[Sequence[int]], colour: str
    ) -> None:
        """Draw labelled keypoints, white if visible and black if occluded, and their skeleton.

        Args:
            points: (K, 3) float64 x, y and COCO visibility.
            skeleton: Pairs of 1-based keypoint numbers.
            colour: The colour of the skeleton and of the outlines.
        """
        pixels = self._convert_to_pixels(points[:, :2], max(self._image.size)).tolist()
        labelled_indices = np.flatnonzero(points[:, 2] > 0).tolist()
        positions = {index + 1: tuple(pixels[index]) for index in labelled_indices}
        for limb in skeleton:
            if all(number in positions for number in limb):
                self._draw.line([positions[number] for number in limb], colour, self._line_width)
        radius = self._line_width + 1
        for number, (x, y) in positions.items():
            fill = "white" if points[number - 1, 2] > 1 else "black"
            self._draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill, colour)

    def draw_label(self, box: Floats, text: str, colour: str) -> None:
        """Draw `text` above, inside or below `box`, unless all three overlap earlier labels."""
        segments = _split_by_font(text[:_MAX_LABEL_LENGTH], self._font_size)
        width = sum(font.getlength(segment) for segment, font in segments) + 4
        height = round(self._font_size * 1.25)
        left, top, _, bottom = self._compute_pixel_bounds(box)
        x = max(0, min(left, self._image.width - width))
        for y in (top - height, max(top, 0), bottom + 1):
            if 0 <= y <= self._image.height - height and self._is_unoccupied(x, y, width, height):
                break
        else:
            return
        self._label_bounds.append((x, y, x + width, y + height))
        self._draw.rectangle((x, y, x + width, y + height - 1), colour)
        text_colour = "black" if ImageColor.getcolor(colour, "L") > 120 else "white"  # type: ignore[operator]
        for segment, font in segments:
            self._draw.text((x + 2, y + self._font_size), segment, text_colour, font, anchor="ls")
            x += font.getlength(segment)

    def _is_unoccupied(self, x: float, y: float, width: float, height: float) -> bool:
        return not any(
            x < right and left < x + width and y < bottom and top < y + height
            for left, top, right, bottom in self._label_bounds
        )

    def _compute_pixel_bounds(self, box: Floats) -> tuple[int, int, int, int]:
        """Return inclusive bounds. An inverted box is reordered, and an empty one gets a pixel."""
        corners = self._convert_to_pixels(np.array([box[:2], box[:2] + box[2:]]), self._line_width)
        (left, top), (right, bottom) = np.sort(corners, axis=0).tolist()
        return left, top, max(left, right - 1), max(top, bottom - 1)

    def _convert_to_pixels(self, points: Floats, margin: int) -> Ints:
        """Scale (N, 2) `points`, and clip them to `margin` pixels outside the image.

        Pillow iterates over a line's full length, even outside the image.
        """
        scaled_points = np.nan_to_num(points * self._scale)
        clipped_points = scaled_points.clip(-margin, np.add(self._image.size, margin))
        pixels: Ints = np.rint(clipped_points).astype(np.int64)
        return pixels


def _split_by_font(text: str, font_size: int) -> list[tuple[str, Font]]:
    """Split `text` into segments that one font can render, since Pillow has no font fallback."""
    if text.isascii():
        return [(escape_control_characters(text), _load_font(None, font_size))]
    groups = groupby(fonts.escape_missing_glyphs(text), fonts.find_font_file)
    return [("".join(characters), _load_font(path, font_size)) for path, characters in groups]


@cache
def _load_font(path: str | None, size: int) -> Font:
    return ImageFont.load_default(size) if path is None else ImageFont.truetype(path, size)
