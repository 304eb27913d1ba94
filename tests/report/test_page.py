"""The HTML report in Chromium: on a desktop, on a phone and in print."""

import shutil

import pytest
from PIL import Image

import datasets_toolkit as dtk
from tests.report.browser import start_browser
from tests.report.coco_files import write_coco_files, write_special_names
from tests.support import build_from_tuples

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

DESKTOP_WIDTH, PHONE_WIDTH = 1280, 360
A4_CONTENT_WIDTH = 718
"""210 mm minus two margins of 10 mm, at 96 CSS pixels per inch."""
CLASS_NAMES = ["teddy_bear", "Café table", *(f"class {number}" for number in range(38))]
VISIBLE_CLASS_CELLS = """
    all("table:has([data-class-column]) tbody tr:not([hidden]) td:first-child")
        .map((cell) => cell.textContent)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("profile")) as running_browser:
        yield running_browser


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Has `scores.html` and `data.html` for 40 classes. The last 20 have no TP."""
    directory = tmp_path_factory.mktemp("reports")
    Image.new("RGB", (800, 100)).save(directory / "a.png")
    objects = [(0, index, [20 * index, 0, 10, 10]) for index in range(40)]
    detections = [
        (0, index, [20 * index, 50 * (index >= 20), 10, 10], 0.9 - index / 700)
        for index in range(40)
    ]
    truth, results = write_coco_files(directory, CLASS_NAMES, objects, detections, size=(800, 100))
    dtk.write_report(truth, results, out=directory / "scores.html", images_dir=directory, score=0.1)
    dtk.write_report(truth, out=directory / "data.html")
    return directory


def search_classes(browser, query):
    """Type `query`, and return the match count that the page shows."""
    return browser.evaluate_script(f"""
        all("input")[0].value = {query!r};
        all("input")[0].dispatchEvent(new Event("input"));
        all("output")[0].textContent""")


def test_special_names_cause_no_console_error(browser, tmp_path):
    dtk.write_report(*write_special_names(tmp_path), out=tmp_path / "report.html")
    browser.open_page(tmp_path / "report.html")
    assert search_classes(browser, "<script>") == "1 of 5 classes"
    assert browser.console_errors == []


@pytest.mark.parametrize("file_name", ["scores.html", "data.html"])
@pytest.mark.parametrize(
    ("query", "expected_name"),
    [
        *((query, "teddy_bear") for query in ("teddy bear", "teddy ", "BEAR-teddy", "teddybear")),
        ("cafe", "Café table"),
    ],
)
def test_search_filters_every_class_table(browser, directory, file_name, query, expected_name):
    browser.open_page(directory / file_name)
    assert search_classes(browser, query) == "1 of 40 classes"
    assert set(browser.evaluate_script(VISIBLE_CLASS_CELLS)) == {expected_name}
    curve_names = browser.evaluate_script(
        'all(".curves figure:not([hidden]) b").map((caption) => caption.textContent)'
    )
    assert curve_names == ([expected_name] if file_name == "scores.html" else [])


def test_search_without_a_match_has_a_count_and_can_be_cleared(browser, directory):
    browser.open_page(directory / "scores.html")
    all_cells = browser.evaluate_script(VISIBLE_CLASS_CELLS)
    assert search_classes(browser, "zebra") == "0 of 40 classes"
    assert browser.evaluate_script(VISIBLE_CLASS_CELLS) == []
    assert search_classes(browser, "") == ""
    assert browser.evaluate_script(VISIBLE_CLASS_CELLS) == all_cells


def test_sorting_scrolls_to_the_first_row(browser, directory):
    browser.open_page(directory / "scores.html")
    offsets = browser.evaluate_script("""
        var container = all("#classes .scroll")[0];
        container.scrollTop = 300;
        var offsets = [container.scrollTop];
        var header = all("#classes th").find((cell) => cell.textContent === "AP");
        header.click();
        header.click();
        [...offsets, container.scrollTop, all("#classes td")[header.cellIndex].textContent]""")
    assert offsets == [300, 0, "0.000"]


def test_totals_stay_below_the_sorted_error_types(browser, directory):
    browser.open_page(directory / "scores.html")
    row_names = browser.evaluate_script("""
        var table = all("#errors table")[0];
        table.tHead.rows[0].cells[1].click();
        [...table.rows].map((row) => row.cells[0].textContent)""")
    assert set(row_names[1:3]) == {"background", "missed"}  # 20 of each.
    assert row_names[-2:] == ["(all FP)", "(all FN)"]


@pytest.mark.parametrize("width", [DESKTOP_WIDTH, PHONE_WIDTH])
def test_page_fits_the_viewport_and_curves_have_legible_ticks(browser, directory, width):
    browser.open_page(directory / "scores.html", width)
    assert browser.evaluate_script("document.documentElement.scrollWidth") <= width
    assert browser.evaluate_script('all(".curve")[0].getBoundingClientRect().width') >= 240
    tick_labels = browser.evaluate_script('all("#axes text").map((text) => text.textContent)')
    assert {"0", "0.5", "1", "Recall", "Precision"} <= set(tick_labels)


@pytest.mark.parametrize("width", [DESKTOP_WIDTH, PHONE_WIDTH])
@pytest.mark.parametrize("container", [".thumbnails", ".curves"])
def test_click_enlarges_a_thumbnail_or_a_curve(browser, directory, width, container):
    browser.open_page(directory / "scores.html", width)
    original_width, enlarged_width, is_open_after_closing = browser.evaluate_script(f"""
        var button = all("{container} button")[0];
        button.click();
        var widths = [button, all("dialog img, dialog svg")[0]].map((item) => item.clientWidth);
        all("dialog button")[0].click();
        [...widths, all("dialog")[0].open]""")
    assert enlarged_width > 1.5 * original_width
    assert not is_open_after_closing
    assert browser.console_errors == []


def list_clipped_elements(browser):
    return browser.evaluate_script(f"""
        all("table, img, svg, .scroll, .curves")
            .filter((element) => element.getBoundingClientRect().right > {A4_CONTENT_WIDTH}
                || (element.matches("div") && element.scrollHeight > element.clientHeight + 1))
            .map((element) => element.outerHTML.slice(0, 200))""")


def test_print_has_every_column_and_the_legend_colours(browser, directory):
    browser.open_page(directory / "scores.html", A4_CONTENT_WIDTH, media="print")
    assert list_clipped_elements(browser) == []
    adjustments = browser.evaluate_script(
        'all(".legend i").map((swatch) => getComputedStyle(swatch).printColorAdjust)'
    )
    assert set(adjustments) == {"exact"}


def test_print_fits_a_table_with_twenty_splits(browser, tmp_path):
    splits = {f"camera_{index}": [index] for index in range(20)}
    dataset = build_from_tuples(20, [(index, "cat") for index in range(20)], splits=splits)
    dtk.write_report(dataset, out=tmp_path / "report.html")
    browser.open_page(tmp_path / "report.html", A4_CONTENT_WIDTH, media="print")
    assert list_clipped_elements(browser) == []
