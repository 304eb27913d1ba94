import io

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.text import Text

import datasets_toolkit as dtk
from datasets_toolkit import report
from datasets_toolkit.report import fonts
from datasets_toolkit.report.curves import build_class_curve
from tests.report.coco_files import SPECIAL_NAMES, write_coco_files, write_special_names


@pytest.fixture
def install_fonts(monkeypatch):
    """Replace the system fonts, so that results do not depend on the machine."""

    def install(*paths):
        monkeypatch.setattr(fonts, "findSystemFonts", lambda: list(map(str, paths)))

    clear_font_caches()
    yield install
    clear_font_caches()


def clear_font_caches():
    fonts.find_font_file.cache_clear()
    fonts._list_system_fonts.cache_clear()


def write_single_glyph_font(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    builder = FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder([".notdef", "cat"])
    builder.setupCharacterMap({ord("猫"): "cat"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "cat": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "cat": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Only Cat", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return path


def render_texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=50)
    return {text.get_text().split("\n")[0] for text in figure.findobj(Text)}


@pytest.mark.filterwarnings("error:Glyph")
def test_special_names_are_rendered_literally(tmp_path, install_fonts):
    (invalid_font := tmp_path / "broken.ttf").write_text("no font")
    install_fonts(invalid_font, write_single_glyph_font(tmp_path / "cat.ttf"))
    truth, detections = write_special_names(tmp_path)
    diagnosis_figures = report.figures(dtk.diagnose(truth, detections))
    for figure in (
        report.figures(dtk.stats(truth))["objects-per-class"],
        report.figures(dtk.compare(truth, detections, detections, resamples=5))[
            "difference-per-class"
        ],
        *(
            diagnosis_figures[name]
            for name in ("ap-per-class", "confusion", "precision-recall-classes-01")
        ),
    ):
        assert set(SPECIAL_NAMES) <= render_texts(figure)


@pytest.mark.filterwarnings("error:Glyph")
def test_character_without_a_glyph_is_escaped(tmp_path, install_fonts):
    install_fonts()
    truth, _ = write_special_names(tmp_path)
    assert r"\u732b" in render_texts(report.figures(dtk.stats(truth))["objects-per-class"])


@pytest.fixture
def evaluation(tmp_path):
    """TP, FP, TP on four objects: precision 1, 1/2, 2/3 at recall 1/4, 1/4, 1/2."""
    boxes = [[x, 0, 10, 10] for x in (0, 20, 40, 60)]
    detections = [(0, 0, boxes[0], 0.9), (0, 0, [100, 50, 10, 10], 0.8), (0, 0, boxes[1], 0.7)]
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, box) for box in boxes], detections)
    return dtk.evaluate(*paths, protocol="voc2012")


def test_curve_and_envelope_match_calculated_points(evaluation):
    curve = build_class_curve(evaluation, 0, grid_steps=12)
    assert curve.measured.tolist() == [[3, 12], [3, 6], [6, 8]]
    assert curve.envelope.tolist() == [[0, 12], [3, 12], [3, 8], [6, 8], [6, 0]]
    envelope = report.curve_figure(evaluation, "cat").axes[0].lines[0]
    area = np.trapezoid(envelope.get_ydata(), envelope.get_xdata())
    assert area == pytest.approx(1 / 4 + 2 / 3 / 4, abs=1e-3)


def test_the_mean_curve_of_one_class_is_its_envelope(evaluation):
    mean = report.figures(evaluation)["precision-recall"].axes[0].lines[0]
    precisions = np.interp([0.1, 0.4, 0.6], *mean.get_data())
    assert precisions == pytest.approx([1, 2 / 3, 0], abs=1e-3)


def test_bars_are_the_counts_in_order(tmp_path):
    objects = [(0, category, [0, 0, 5, 5]) for category in (0, 1, 1, 1, 2, 2)]
    truth, _ = write_coco_files(tmp_path, ["one", "three", "two"], objects)
    axes = report.figures(dtk.stats(truth))["objects-per-class"].axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["three", "two", "one"]
    assert [bar.get_width() for bar in axes.patches] == [3, 2, 1]


def test_figure_names_of_several_results_are_numbered(tmp_path):
    truth, _ = write_coco_files(tmp_path, ["cat"], [(0, 0, [0, 0, 5, 5])])
    statistics = dtk.stats(truth)
    assert list(report.figures(statistics, statistics)) == [
        "1-objects-per-class",
        "2-objects-per-class",
    ]
    with pytest.raises(TypeError, match="expected a result"):
        report.figures(truth)
