"""What all figures share: their style, and the literal rendering of class names."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from numpy.typing import ArrayLike

from datasets_toolkit.report import fonts

BLUE, ORANGE, GREY, LIGHT_GREY = "#2563a8", "#d9730d", "#5b6572", "#e3e7ec"
WIDTH_INCHES, HEIGHT_INCHES = 4.8, 3.2
MAX_BARS = 40

_MAX_NAME_LENGTH = 28

FigureFactories = dict[str, Callable[[], Figure]]


class LazyFigures(Mapping[str, Figure]):
    """Figures by name. Every lookup plots a new figure."""

    def __init__(self, factories: FigureFactories) -> None:
        self._factories = factories

    def __getitem__(self, name: str) -> Figure:
        return self._factories[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._factories

    def __iter__(self) -> Iterator[str]:
        return iter(self._factories)

    def __len__(self) -> int:
        return len(self._factories)

    def __repr__(self) -> str:
        return f"<Figures: {', '.join(self)}>"


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def create_chart(
    title: str,
    x_label: str = "",
    y_label: str = "",
    size_inches: tuple[float, float] = (WIDTH_INCHES, HEIGHT_INCHES),
) -> tuple[Figure, Axes]:
    """Create a titled figure with one set of axes in the shared style."""
    figure = NotebookFigure(size_inches, layout="constrained")
    figure.suptitle(title, x=0.02, ha="left", size=11, parse_math=False)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    apply_style(axes)
    return figure, axes


def apply_style(axes: Axes) -> None:
    """Give `axes` the shared spines, ticks and grid."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)
    axes.set_axisbelow(True)
    axes.grid(color=LIGHT_GREY)


def truncate_name(name: str) -> str:
    """Escape characters that have no glyph, and limit `name` to 28 characters."""
    name = fonts.escape_missing_glyphs(name)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def build_text_properties(texts: Sequence[str]) -> dict[str, Any]:
    """Return `Text` properties that render `texts` literally: with font fallback, without TeX."""
    fallback_families = fonts.find_font_families("".join(texts))
    families = [*FontProperties().get_family(), *fallback_families]
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def create_row_chart(title: str, names: Sequence[str], x_label: str) -> tuple[Figure, Axes]:
    """Create a chart whose y axis has a row for each of `names`, the first at the top."""
    height_inches = max(HEIGHT_INCHES, 1 + 0.19 * len(names))
    figure, axes = create_chart(title, x_label, size_inches=(WIDTH_INCHES, height_inches))
    labels = list(map(truncate_name, names))
    axes.set_yticks(range(len(labels)), labels, **build_text_properties(labels))
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    return figure, axes


def plot_sorted_values(
    title: str, names: Sequence[str], values: ArrayLike, value_label: str, value_format: str
) -> Figure:
    """Plot values in descending order: as labelled bars, or as a step plot if there are over 40.

    Args:
        title: The figure's title.
        names: The name of each value.
        values: (N,) numbers.
        value_label: The label of the value axis.
        value_format: The format specification of the number beside each bar.
    """
    order = np.argsort(-np.asarray(values), kind="stable")
    sorted_values = np.asarray(values)[order]
    if len(order) > MAX_BARS:
        x_label = f"{len(order):,} classes, in descending order"
        figure, axes = create_chart(title, x_label, value_label)
        axes.stairs(sorted_values, fill=True, color=BLUE)
        axes.set_xlim(0, len(order))
        return figure
    figure, axes = create_row_chart(title, [names[index] for index in order], value_label)
    bars = axes.barh(range(len(order)), sorted_values, 0.72, color=BLUE)
    bar_labels = [format(value, value_format) for value in sorted_values]
    axes.bar_label(bars, bar_labels, padding=3, size=8, color=GREY)
    axes.margins(x=0.14)
    axes.locator_params("x", nbins=5, integer=sorted_values.dtype.kind == "i")
    return figure
