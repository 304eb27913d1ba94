"""Runs one usage scenario against pycocotools and against `datasets_toolkit.compat`."""

import contextlib
import copy
import io
import logging
import re
import warnings
from types import SimpleNamespace

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from datasets_toolkit import compat
from tests.evaluation import box_cases, shape_cases

REFERENCE = SimpleNamespace(COCO=COCO, COCOeval=COCOeval)
TASKS = ["bbox", "segm", "keypoints"]


class Case:
    """Seeded ground truth and results, as files and as independent copies of the documents."""

    def __init__(self, directory, task, seed=0, documents=None):
        rng = np.random.default_rng(seed)
        self.task = task
        self._documents = (
            documents
            or {
                "bbox": lambda: box_cases.generate_box_case(seed),
                "segm": lambda: shape_cases.generate_mask_case(rng, with_boxes=seed % 2),
                "keypoints": lambda: shape_cases.generate_keypoint_case(
                    rng, 17, with_boxes=seed % 2
                ),
            }[task]()
        )
        self.truth_path, self.results_path = map(
            str, box_cases.write_inputs(directory, *self._documents)
        )

    def copy_truth(self):
        return copy.deepcopy(self._documents[0])

    def copy_results(self):
        return copy.deepcopy(self._documents[1])

    def create_evaluator(self, api, evaluator_type=None):
        coco = api.COCO(self.truth_path)
        return (evaluator_type or api.COCOeval)(coco, coco.loadRes(self.results_path), self.task)


def build_index(api, dataset):
    coco = api.COCO()
    coco.dataset = dataset
    coco.createIndex()
    return coco


def run_evaluator(evaluator, **params):
    vars(evaluator.params).update(params)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return get_results(evaluator)


def get_results(evaluator):
    arrays = {key: evaluator.eval[key] for key in ("counts", "precision", "recall", "scores")}
    return {"stats": evaluator.stats, **arrays}


def capture_output(scenario, api):
    """Return the result of `scenario(api)`, and its standard output without timings."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        result = scenario(api)
    return result, re.sub(r"t=\d+\.\d\ds", "t=", stdout.getvalue())


@contextlib.contextmanager
def capture_fallbacks():
    """Collect the log messages that report a fallback from the compiled path."""
    logger, handler, messages = logging.getLogger("datasets_toolkit"), logging.Handler(), []
    handler.emit = lambda record: messages.append(record.getMessage())
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def assert_matches_pycocotools(scenario, *, compiled=True):
    expected, expected_text = capture_output(scenario, REFERENCE)
    with capture_fallbacks() as messages:
        result, text = capture_output(scenario, compat)
    assert expected is not None
    assert_equal(result, expected)
    assert text == expected_text
    assert bool(messages) != compiled, messages


def assert_equal(actual, expected, path="result"):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key in expected:
            assert_equal(actual[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, type(expected)) and len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_equal(*pair, f"{path}[{index}]")
    elif isinstance(expected, np.ndarray):
        assert np.array_equal(actual, expected), path
    else:
        assert actual == expected, path
