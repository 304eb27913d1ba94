import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation.pipeline import run_pipeline
from tests.evaluation.box_cases import build_one_image_case, write_inputs


@pytest.mark.parametrize(
    ("image_cap", "has_blacklist", "expected"),
    [
        (2, False, {"top 2": 3}),
        # The last detection is both over the limit and blacklisted, and is reported once.
        (2, True, {"top 2": 3, "blacklisted": 1}),
        (5, True, {"blacklisted": 2}),
    ],
)
def test_image_cap_and_blacklist_are_reported_separately(
    image_cap, has_blacklist, expected, tmp_path
):
    box = [0, 0, 10, 10]
    truth, results = build_one_image_case(
        [(box, {})], [(box, score) for score in (0.9, 0.8, 0.7, 0.6, 0.5)], ("cat", "dog")
    )
    results[0]["category_id"] = results[-1]["category_id"] = 2
    truth_path, results_path = write_inputs(tmp_path, truth, results)
    dataset = dtk.load(truth_path)
    result = run_pipeline(
        dataset,
        dtk.load_detections(results_path, dataset),
        dtk.Protocol(name="custom", image_cap=image_cap),
        blacklist=(np.array([0], np.int32), np.array([1], np.int32)) if has_blacklist else None,
    )
    problems = [problem for problem in result.problems if problem.code == "detection-left-out"]
    for problem, (reason, count) in zip(problems, expected.items(), strict=True):
        assert reason in problem.message
        assert problem.count == count
