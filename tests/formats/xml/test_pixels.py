import pytest

import datasets_toolkit as dtk
from tests.formats.trials import build_small_dataset
from tests.formats.xml.files import (
    load_document,
    make_annotation,
    make_box,
    make_object,
    read_contents,
    run_round_trip,
    write_year,
)
from tests.support import capture_error, get_problem, write_tree

VOC_SOURCE = "<source><database>The VOC2007 Database</database></source>"
ROBOFLOW_SOURCE = "<source><database>roboflow.ai</database></source>"
LABELIMG_SOURCE = "<source><database>Unknown</database></source>"
CVAT_SOURCE = (
    "<source><database>Unknown</database><annotation>Unknown</annotation>"
    "<image>Unknown</image></source>"
)
ZERO_OBJECT = make_object(corners=(0, 5, 9, 9))

# The corners 11, 21, 40, 60 in each convention.
ONE_BASED, ZERO_BASED = [10, 20, 30, 40], [11, 21, 30, 40]
CONTINUOUS, ROBOFLOW = [11, 21, 29, 39], [10, 20, 29, 39]
CASES = [
    (f"<pixel_convention>zero-based</pixel_convention>{VOC_SOURCE}", ZERO_OBJECT, ZERO_BASED),
    (VOC_SOURCE, ZERO_OBJECT, ONE_BASED),
    (ROBOFLOW_SOURCE, ZERO_OBJECT, ROBOFLOW),
    (CVAT_SOURCE, "", CONTINUOUS),
    (LABELIMG_SOURCE, ZERO_OBJECT, CONTINUOUS),
    (LABELIMG_SOURCE, make_object(corners=(0.5, 1.5, 9, 9)), ONE_BASED),
]


@pytest.mark.parametrize(("fields", "other_object", "expected"), CASES)
def test_evidence_in_order(tmp_path, fields, other_object, expected):
    dataset = load_document(tmp_path, make_annotation(make_object(), other_object, fields=fields))
    assert dataset.objects.box[0].tolist() == expected
    assert get_problem(dataset.problems, "pixel-convention").severity == "info"


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [("one-based", ONE_BASED), ("zero-based", ZERO_BASED), ("continuous", CONTINUOUS)],
)
def test_the_option_overrides_the_evidence(tmp_path, pixels, expected):
    document = make_annotation(make_object(), fields=ROBOFLOW_SOURCE)
    dataset = load_document(tmp_path, document, pixels=pixels)
    assert dataset.objects.box.tolist() == [expected]
    assert pixels in get_problem(dataset.problems, "pixel-convention").message


def test_an_unknown_declared_convention_is_an_error(tmp_path):
    document = make_annotation(make_object(), fields="<pixel_convention>mm</pixel_convention>")
    assert capture_error(load_document, tmp_path, document).places[0].detail == "mm"


def test_a_zero_in_another_split_counts_except_for_files_with_their_own_evidence(tmp_path):
    write_year(tmp_path, ["b"], train=["a"], val=["b", "c"])
    files = {
        "a": make_annotation(ZERO_OBJECT),
        "c": make_annotation(make_object(), fields=VOC_SOURCE),
    }
    write_tree(tmp_path, {f"Annotations/{name}.xml": text for name, text in files.items()})
    assert dtk.load(tmp_path, split="val").objects.box.tolist() == [CONTINUOUS, ONE_BASED]


def test_a_zero_in_a_one_based_file_is_marked_as_shifted(tmp_path):
    elements = ZERO_OBJECT, make_object(), make_object(corners=(-7, 5, 9, 9))
    objects = load_document(tmp_path, make_annotation(*elements, fields=VOC_SOURCE)).objects
    assert objects.box[0].tolist() == [-1, 4, 10, 5]
    assert objects.shifted.tolist() == [True, False, False]


@pytest.mark.parametrize("name", [None, "intermediate.json", "intermediate.parquet"])
@pytest.mark.parametrize(("fields", "other_object", "expected"), CASES)
def test_writing_back_changes_no_coordinate(tmp_path, fields, other_object, expected, name):
    person = make_object(fields=f"<part><name>head</name>{make_box(12, 22, 14.5, 24)}</part>")
    document = make_annotation(person, other_object, filename="a.jpg", fields=fields)
    source = write_tree(tmp_path / "in", {"Annotations/a.xml": document})
    if name is None:
        dtk.convert(source, tmp_path / "back", "voc", strict=True)
    else:
        run_round_trip(source, tmp_path, "voc", name)
    assert read_contents(tmp_path / "back") == read_contents(source)
    assert dtk.load(tmp_path / "back").objects.box[0].tolist() == expected


def test_a_subset_without_the_zero_keeps_its_convention(tmp_path):
    write_year(tmp_path / "in", ["b"], train=["a"], val=["b"])
    write_tree(tmp_path / "in", {"Annotations/a.xml": make_annotation(ZERO_OBJECT)})
    dtk.convert(tmp_path / "in", tmp_path / "out", "voc", split="val")
    assert dtk.load(tmp_path / "out").objects.box.tolist() == [CONTINUOUS]


@pytest.mark.parametrize("format", ["voc", "imagenet"])
@pytest.mark.parametrize("pixels", [None, "one-based", "zero-based", "continuous"])
def test_output_reads_back_without_an_option(tmp_path, format, pixels):
    boxes = [[0, 0, 5, 5], [-1, 20, 30, 40]]
    dtk.save(build_small_dataset(boxes), tmp_path / "out", format, pixels=pixels)
    assert dtk.load(tmp_path / "out").objects.box.tolist() == boxes


def test_the_recorded_convention_is_no_loss(tmp_path):
    document = make_annotation(ZERO_OBJECT).replace("<depth>3</depth>", "")
    losses = dtk.save(load_document(tmp_path / "in", document), tmp_path / "out", "labelme")
    assert "pixel_convention" not in str([loss.message for loss in losses])


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("fields", ["", CVAT_SOURCE, ROBOFLOW_SOURCE])
def test_result_files_are_evaluated_with_the_extra_pixel_on_both_sides(tmp_path, fields, is_loaded):
    truth = write_tree(tmp_path, {"a.xml": make_annotation(ZERO_OBJECT, fields=fields)}) / "a.xml"
    path = tmp_path / "comp4_det_test_cat.txt"
    # Inclusive widths give IoU 5 * 5 / (10 * 5) = 0.5, which only just matches.
    path.write_text("a 0.9 0 5 4 9\n")
    detections = dtk.load_detections(path, truth) if is_loaded else path
    assert dtk.evaluate(dtk.load(truth) if is_loaded else truth, detections).metrics["AP"] == 1
    assert dtk.evaluate(truth, path, pixels="continuous").metrics["AP"] == 0
