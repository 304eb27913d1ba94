import base64
import io
import json
from pathlib import Path

import lxml.html
import numpy as np
import pytest
from PIL import Image

import datasets_toolkit as dtk
from tests.report.coco_files import SPECIAL_NAMES, write_coco_files, write_special_names
from tests.support import EXAMPLE, assert_contains


def parse_html(path):
    return lxml.html.fromstring(path.read_text("utf-8"))


def get_texts(page, xpath):
    return [element.text_content() for element in page.xpath(xpath)]


def get_class_rows(page):
    headers = get_texts(page, "//*[@id='classes']//th")
    rows = page.xpath("//*[@id='classes']//tbody/tr")
    return [dict(zip(headers, get_texts(row, "td"), strict=True)) for row in rows]


@pytest.fixture(scope="module")
def special_names_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("special_names")
    Image.new("RGB", (200, 100)).save(directory / "a.png")
    options = {"images_dir": directory, "score": 0.1, "title": "</title><b>"}
    dtk.write_report(*write_special_names(directory), out=directory / "report.html", **options)
    return directory / "report.html"


def test_special_names_are_escaped_and_the_page_is_self_contained(special_names_report):
    page = parse_html(special_names_report)
    assert [row["class"] for row in get_class_rows(page)] == SPECIAL_NAMES
    assert get_texts(page, "//*[@id='classes']//figcaption/b") == SPECIAL_NAMES
    assert get_texts(page, "//h1") == ["</title><b>"]
    assert len(page.xpath("//script")) == 1
    assert all(link.startswith(("data:", "#")) for _, _, link, _ in page.iterlinks())


def test_counts_and_thumbnails_follow_the_score(special_names_report):
    page = parse_html(special_names_report)
    assert {(row["TP"], row["FP"], row["FN"]) for row in get_class_rows(page)} == {("1", "1", "0")}
    captions = get_texts(page, "//*[@class='thumbnails']//figcaption")
    assert captions == ["a.pngTP 5, FP 5, FN 0"]


def test_headline_names_the_task_and_the_iou_threshold(tmp_path):
    paths = EXAMPLE / "VOC2007", EXAMPLE / "results"
    result = dtk.write_report(*paths, out=tmp_path / "report.html", iou=0.7)
    page = parse_html(tmp_path / "report.html")
    assert get_texts(page, "//dt")[0] == "mAP (voc2007): boxes, IoU 0.7"
    expected = [f"{ap:.3f}" for ap in result.evaluation.by_class["AP"]]
    assert [row["AP"] for row in get_class_rows(page)] == expected


def test_printed_class_threshold_gives_the_printed_f1(tmp_path):
    """Rounding the TP's confidence to nearest would exclude it."""
    boxes = [[0, 0, 10, 10], [50, 0, 10, 10]]
    detections = [(0, 0, boxes[0], 0.6789999), (0, 0, [0, 50, 10, 10], 0.6)]
    paths = write_coco_files(tmp_path, ["cat"], [(0, 0, box) for box in boxes], detections)
    dtk.write_report(*paths, out=tmp_path / "report.html")
    (row,) = get_class_rows(parse_html(tmp_path / "report.html"))
    diagnosis = dtk.diagnose(*paths, score=float(row["at confidence"]))
    assert row["best F1"] == f"{diagnosis.by_class.f1[0]:.3f}" == f"{2 / 3:.3f}"


def test_counts_are_integers_and_backticks_become_code(tmp_path):
    objects = [(0, 0, [index, 0, 5, 5], {"area": 25}) for index in range(41)]
    truth, _ = write_coco_files(tmp_path, ["cat"], [*objects[:-1], (0, 0, [9, 9, 0, 5])])
    dtk.write_report(truth, out=tmp_path / "report.html")
    page = parse_html(tmp_path / "report.html")
    count_row = page.xpath("//tr[td[1]='Objects per image']")[-1]
    assert [text.strip() for text in get_texts(count_row, "td")[1:]] == ["41", "41", "41.00", "41"]
    assert "`" not in page.xpath("//main")[0].text_content()
    assert "area" in get_texts(page, "//*[@id='data']//code")


def test_thumbnails_and_drawings_have_no_metadata(tmp_path):
    secret, exif = b"confidential", Image.Exif()
    exif[0x013B] = secret.decode()  # Artist.
    metadata = {"exif": exif, "icc_profile": secret}
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg", comment=secret, xmp=secret, **metadata)
    Image.new("RGB", (200, 100)).save(tmp_path / "b.png", **metadata)
    objects = [(image, 0, [0, 0, 5, 5]) for image in (0, 1)]
    paths = write_coco_files(tmp_path, ["cat"], objects, file_names=["a.jpg", "b.png"])
    dtk.write_report(*paths, out=tmp_path / "report.html", images_dir=tmp_path)
    urls = parse_html(tmp_path / "report.html").xpath("//*[@class='thumbnails']//img/@src")
    contents = [base64.b64decode(url.partition(",")[2]) for url in urls]
    drawing = dtk.draw(paths[0], out=tmp_path.with_suffix(".drawn"), images_dir=tmp_path)
    contents += [Path(path).read_bytes() for path in drawing.files]
    assert len(contents) == 2 * 2 + 2
    for content in contents:
        assert secret not in content
        assert not Image.open(io.BytesIO(content)).info.keys() & {"comment", "xmp", *metadata}
    assert drawing[0].info == {}


@pytest.mark.parametrize("function", [dtk.write_report, dtk.draw, dtk.explain])
def test_a_result_as_truth_is_an_error_that_names_the_call(function):
    result = dtk.evaluate(EXAMPLE / "VOC2007", EXAMPLE / "results")
    for argument in (result, dtk.diagnose(result)):
        with pytest.raises(TypeError, match=rf"{function.__name__}\(truth, detections\)"):
            function(argument)


def test_voc2007_metrics_equal_the_devkit(cli, real_data, tmp_path):
    directory, out = real_data("voc2007-test"), tmp_path / "voc.html"
    result = cli("report", directory / "VOC2007", directory / "results", "--out", out, "--json")
    assert result.json["metrics"]["AP"] == pytest.approx(0.6774832454120603, abs=1e-12)
    page = parse_html(out)
    assert get_texts(page, "//dd")[0] == "0.6775"
    class_aps = [float(row["AP"]) for row in get_class_rows(page)]
    # 193 TP and 46 FP at the best-F1 threshold, against a precision of 0.126 over all detections.
    aeroplane = get_class_rows(page)[0]
    assert (aeroplane["TP"], aeroplane["FP"]) == ("193", "46")
    assert aeroplane["precision"] == f"{193 / (193 + 46):.3f}"
    assert get_texts(page, "//dt")[0] == "mAP (voc2007): boxes, IoU 0.5"
    assert (len(class_aps), np.mean(class_aps)) == (20, pytest.approx(0.67748, abs=5e-4))
    difficult = [
        problem for problem in result.json["problems"] if problem["code"] == "difficult-ignored"
    ]
    assert [problem["count"] for problem in difficult] == [2944]


def test_1200_classes_fit_in_10_megabytes(tmp_path):
    """Forty objects a class, with interleaved TPs and FPs, give every curve many vertices."""
    boxes = [[20 * index, 0, 10, 10] for index in range(40)]
    objects = [(row % 100, row, box) for row in range(1200) for box in boxes]
    scores = np.random.default_rng(0).random((len(objects), 2)).round(4).tolist()
    detections = [
        (*fields, score) for fields, pair in zip(objects, scores, strict=True) for score in pair
    ]
    names = [f"class {index}" for index in range(1200)]
    images = [f"image {index}" for index in range(100)]
    paths = write_coco_files(tmp_path, names, objects, detections, images, (800, 100))
    result = dtk.write_report(*paths, out=tmp_path / "report.html")
    assert result.size == (tmp_path / "report.html").stat().st_size < 10_000_000
    page = parse_html(tmp_path / "report.html")
    assert len(get_class_rows(page)) == len(page.xpath("//svg[@class='curve']")) == 1200


def test_omitted_curves_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets_toolkit.report.page.sections._MAX_CURVES", 2)
    dtk.write_report(*write_special_names(tmp_path), out=tmp_path / "report.html")
    page = parse_html(tmp_path / "report.html")
    assert len(page.xpath("//svg[@class='curve']")) == 2
    assert_contains(get_texts(page, "//*[@id='classes']/p")[-1], 5 - 2, "report.figures()")


def test_report_without_detections_has_statistics_and_unique_problems(cli, tmp_path):
    objects = [(0, 0, [0, 0, 5, 5]), (0, 0, [0, 0, 5, 5]), (0, 0, [9, 9, 0, 5])]
    truth, _ = write_coco_files(tmp_path, ["cat"], objects)
    result = cli("report", truth, "--out", tmp_path / "report.html", "--json")
    expected_counts = {problem.code: problem.count for problem in dtk.check(truth).problems}
    assert {
        problem["code"]: problem["count"] for problem in result.json["problems"]
    } == expected_counts
    page = parse_html(tmp_path / "report.html")
    assert page.xpath("//section/@id") == ["data", "problems"]
    assert sorted(get_texts(page, "//*[@id='problems']//p/code[1]")) == sorted(expected_counts)


@pytest.mark.parametrize("objects", [[], [(0, 0, [0, 0, 5, 5])]])
def test_empty_detections_produce_a_report(tmp_path, objects):
    paths = write_coco_files(tmp_path, ["cat"], objects)
    dtk.write_report(*paths, out=tmp_path / "report.html")
    assert get_texts(parse_html(tmp_path / "report.html"), "//dd")[0] == (
        "0.0000" if objects else "n/a"
    )


def test_errors_leave_existing_files_unchanged(cli, tmp_path):
    truth, _ = write_coco_files(tmp_path, ["cat"], [])
    (out := tmp_path / "report.html").write_text("existing")
    assert "output-exists" in cli("report", EXAMPLE / "VOC2007", "--out", out).err
    assert "output-is-source" in cli("report", truth, "--out", truth, "--force").err
    assert "[bad-option]" in cli("report", truth, "--out", out, "--force", "--iou", "0.7").err
    assert (out.read_text(), json.loads(truth.read_text())["annotations"]) == ("existing", [])
