"""An `Evaluator` shared by threads gives the single-threaded result."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import datasets_toolkit as dtk
from datasets_toolkit.evaluation.streaming import accumulator

IMAGE_COUNT = 120


def add_image(evaluator, image_id):
    """Add one object and one detection, which is a true positive in every third image."""
    target = {"boxes": [[0, 0, 10, 10]], "labels": [image_id % 7], "image_id": image_id}
    boxes = [[0, 0, 10, 10] if image_id % 3 == 0 else [50, 50, 60, 60]]
    evaluator.update([target | {"boxes": boxes, "scores": [1 / (1 + image_id)]}], [target])


@pytest.mark.parametrize("max_pending_rows", [0, 10])
def test_concurrent_updates_lose_no_batch(monkeypatch, max_pending_rows):
    monkeypatch.setitem(accumulator.MAX_PENDING_ROWS, "bbox", max_pending_rows)
    expected, actual = dtk.Evaluator(), dtk.Evaluator()
    for image_id in range(IMAGE_COUNT):
        add_image(expected, image_id)

    def add_and_read(image_id):
        add_image(actual, image_id)
        if image_id % 20 == 0:
            actual.merge(pickle.loads(pickle.dumps(actual))).compute()

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(add_and_read, range(IMAGE_COUNT)))
    result = actual.compute()
    assert sum(category["objects"] for category in result.categories) == IMAGE_COUNT
    assert result.flat(per_class=True) == expected.compute().flat(per_class=True)


def test_unpickled_evaluator_accepts_updates():
    original = dtk.Evaluator()
    add_image(original, 0)
    restored = pickle.loads(pickle.dumps(original))
    add_image(restored, 7)
    object_counts = [
        evaluator.compute().categories[0]["objects"] for evaluator in (original, restored)
    ]
    assert object_counts == [1, 2]
