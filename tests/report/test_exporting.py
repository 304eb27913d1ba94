import csv
import io

import lxml.html
import pytest

import datasets_toolkit as dtk
from datasets_toolkit import report
from tests.report.coco_files import SPECIAL_NAMES, write_coco_files, write_special_names
from tests.support import EXAMPLE, capture_error


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    truth, detections = write_special_names(tmp_path_factory.mktemp("special_names"))
    return {
        "stats": dtk.stats(truth),
        "evaluate": dtk.evaluate(truth, detections),
        "diagnose": dtk.diagnose(truth, detections),
        "compare": dtk.compare(truth, detections, detections, resamples=5),
    }


@pytest.mark.parametrize("function_name", ["stats", "evaluate", "diagnose", "compare"])
def test_special_names_stay_text_in_csv_markdown_and_notebooks(results, function_name):
    result = results[function_name]
    names = [row["name"] for row in parse_csv(report.to_csv(result))]
    assert names == [name.replace("=1+1", "'=1+1") for name in SPECIAL_NAMES]

    markdown = report.to_markdown(result)
    for escaped in (r"\<script\>alert(1)\</script\>", "=1+1", r"\[red\]", r"\$x^\$", "猫"):
        assert f"| {escaped} |" in markdown

    html = lxml.html.fromstring(result._repr_html_())
    assert not html.xpath("//script")
    assert set(SPECIAL_NAMES) <= {cell.text_content() for cell in html.iter("td")}


def test_special_names_stay_text_on_the_terminal(cli, tmp_path):
    truth, detections = write_special_names(tmp_path)
    for result in (cli("stats", truth), cli("eval", truth, detections, "--diagnose")):
        assert all(f"\n{name} " in result.out for name in SPECIAL_NAMES)


def test_csv_keeps_full_precision_and_leaves_undefined_values_empty(tmp_path):
    boxes = [[x, 0, 10, 10] for x in (0, 20, 40)]
    objects = [(0, 0, box) for box in boxes]
    paths = write_coco_files(tmp_path, ['a,"b"', "unused"], objects, [(0, 0, boxes[0], 0.5)])
    first, second = parse_csv(report.to_csv(dtk.evaluate(*paths, protocol="voc2012")))
    assert (first["name"], float(first["AP"]), second["AP"]) == ('a,"b"', 1 / 3, "")


def test_unknown_table_error_lists_the_available_tables(results):
    assert parse_csv(report.to_csv(results["diagnose"], "errors_types"))[0]["count"] == "5"
    problem = capture_error(report.to_csv, results["diagnose"], "nothing")
    assert problem.code == "bad-option" and "errors_types" in problem.message


def test_a_bar_or_line_break_in_a_name_does_not_split_a_markdown_row(tmp_path):
    truth, _ = write_coco_files(tmp_path, ["a|b\nc_d"], [(0, 0, [0, 0, 5, 5])])
    assert r"| a\|b\\nc_d | 1 |" in report.to_markdown(dtk.stats(truth))


def test_commands_write_files_and_a_directory_of_tables(cli, tmp_path):
    truth, detections = write_special_names(tmp_path)
    output_directory = tmp_path / "out"
    result = cli(
        "eval",
        truth,
        detections,
        "--csv",
        output_directory,
        "--markdown",
        output_directory / "all.md",
        "--json",
    )
    assert result.json["metrics"]["AP"] == pytest.approx(1)
    assert float(
        parse_csv((output_directory / "metrics.csv").read_text())[0]["AP"]
    ) == pytest.approx(1)
    assert "| AP | 1.0000 |" in (output_directory / "all.md").read_text("utf-8")

    assert cli("stats", truth, "--csv", tmp_path / "classes.csv").status == 0
    content = (tmp_path / "classes.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    assert parse_csv(content.decode("utf-8-sig"))[-1]["name"] == "猫"


@pytest.mark.parametrize(("file_format", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_plots_are_saved_in_either_format(cli, tmp_path, file_format, signature):
    truth, _ = write_coco_files(tmp_path, ["cat"], [(0, 0, [0, 0, 5, 5])])
    assert (
        cli("stats", truth, "--plots", tmp_path / "plots", "--plot-format", file_format).status == 0
    )
    assert (
        (tmp_path / "plots" / f"objects-per-class.{file_format}").read_bytes().startswith(signature)
    )


def test_exports_replace_nothing_without_force_and_never_their_source(cli, tmp_path):
    truth, _ = write_special_names(tmp_path)
    (existing_path := tmp_path / "existing.md").write_text("existing")
    result = cli("stats", truth, "--csv", tmp_path / "new.csv", "--markdown", existing_path)
    assert (result.status, existing_path.read_text()) == (2, "existing")
    assert not (tmp_path / "new.csv").exists()
    assert cli("stats", truth, "--markdown", existing_path, "--force").status == 0
    assert "Images" in existing_path.read_text("utf-8")
    for option, path in (("--markdown", truth), ("--plots", tmp_path)):
        assert "output-is-source" in cli("stats", truth, option, path, "--force").err


def test_exports_must_have_different_paths(cli, tmp_path):
    path = tmp_path / "out"
    result = cli("stats", EXAMPLE / "VOC2007", "--csv", path, "--plots", path, "--json")
    assert (result.status, result.json["problems"][0]["code"]) == (2, "bad-output")
