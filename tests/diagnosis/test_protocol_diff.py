from dataclasses import fields
from itertools import permutations

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.diagnosis.protocol_diff import RULES
from tests.evaluation.box_cases import generate_box_case, write_inputs

PROTOCOLS = ["coco", "voc2007", "voc2012", "imagenet", "lvis", "openimages"]


def test_every_protocol_field_belongs_to_rule():
    covered_fields = {field for rule_fields, _ in RULES.values() for field in rule_fields}
    assert covered_fields == {field.name for field in fields(dtk.Protocol)} - {"name", "sigmas"}


@pytest.mark.parametrize("seed", [0, 3])
def test_step_changes_sum_to_ap_difference_for_every_protocol_pair(tmp_path, seed):
    truth_path, detections_path = write_inputs(tmp_path, *generate_box_case(seed, difficult=True))
    truth = dtk.load(truth_path)
    detections = dtk.load_detections(detections_path, truth)
    ap = {name: dtk.evaluate(truth, detections, protocol=name).metrics["AP"] for name in PROTOCOLS}
    for source, target in permutations(PROTOCOLS, 2):
        result = dtk.explain(truth, detections, protocol=source, against=target)
        assert (result.ap, result.against_ap) == (ap[source], ap[target])
        assert sum(step.change for step in result.steps) == pytest.approx(ap[target] - ap[source])


def test_worked_example_differs_only_by_interpolation(real_data):
    directory = real_data("ap-worked-example")
    target = dtk.Protocol(name="all-point", iou_thresholds=(0.3,))
    result = dtk.explain(
        directory, directory / "results", protocol="voc2007", iou=0.3, against=target
    )
    (step,) = result.steps
    assert step[:3] == ("interpolation", "11-point", "all-point")
    assert step.change == pytest.approx(356 / 1449 - 62 / 231)
