import random

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation import ranking
from tests.evaluation.box_cases import generate_box_case, run_pycocotools, write_inputs


def assert_identical(result, reference):
    for name, actual in result.curves._asdict().items():
        np.testing.assert_array_equal(np.nan_to_num(actual, nan=-1), reference.eval[name], name)


@pytest.mark.parametrize("seed", range(120))
def test_arrays_equal_pycocotools(seed, tmp_path):
    truth, results = generate_box_case(seed)
    result, reference = (
        dtk.evaluate(*write_inputs(tmp_path, truth, results)),
        run_pycocotools(truth, results),
    )
    assert_identical(result, reference)
    actual = np.nan_to_num(list(result.metrics.values()), nan=-1)
    np.testing.assert_allclose(actual, reference.stats, rtol=0, atol=1e-14)


@pytest.mark.parametrize("seed", range(200, 212))
def test_over_64_settings_and_custom_max_dets_match_pycocotools_with_threads(
    seed, tmp_path, monkeypatch
):
    monkeypatch.setattr(ranking, "_MIN_ROWS_PER_THREAD", 5)
    monkeypatch.setattr("datasets_toolkit.evaluation.box_overlap._PAIRS_PER_CHUNK", 3)
    truth, results = generate_box_case(seed)
    result = dtk.evaluate(*write_inputs(tmp_path, truth, results), iou="0.05:0.05:1", max_dets=120)
    thresholds = np.linspace(0.05, 1, 20)
    assert_identical(
        result, run_pycocotools(truth, results, iouThrs=thresholds, maxDets=[1, 10, 100, 120])
    )


@pytest.mark.parametrize("seed", range(300, 320))
def test_difficult_objects_are_ignored_like_out_of_range_areas(seed, tmp_path):
    truth, results = generate_box_case(seed, difficult=True)
    result = dtk.evaluate(*write_inputs(tmp_path, truth, results))
    for annotation in truth["annotations"]:
        annotation["area"] += 1e12 * annotation["difficult"]
    assert_identical(result, run_pycocotools(truth, results))


@pytest.mark.parametrize("seed", range(12))
def test_score_sort_equals_numpy_stable_sort(seed):
    rng = np.random.default_rng(seed)
    count = random.Random(seed).choice([17, 300, 60_000])
    score = [
        rng.random(count),
        rng.random(count).round(2),
        rng.normal(size=count) * 10.0 ** rng.integers(-300, 300, count),
        0.5 + rng.integers(0, 50, count) * 2.0**-52 + (rng.random(count) < 0.01),
    ][seed % 4]
    group = rng.integers(-1, 3, count, np.int32)
    groups = ranking.group_rows_by_key(group, 3)
    sorted_scores = ranking.sort_by_score(groups, score)
    expected = np.lexsort((-score, group))[np.count_nonzero(group < 0) :]
    np.testing.assert_array_equal(groups.rows, expected)
    np.testing.assert_array_equal(sorted_scores, score[expected])
