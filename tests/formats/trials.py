"""Error assertions, round trips and mutation tests that the format tests share."""

import random
import re
from contextlib import contextmanager

import numpy as np

import datasets_toolkit as dtk
from datasets_toolkit.schema import DtkError, Location
from tests.support import build_dataset, expect_error

_TOKENS = [
    b"",
    b"-1",
    b"0",
    b"1e999",
    b"nan",
    b"99999999999999999999",
    b"null",
    b"[]",
    b"{}",
    b"x",
    b"true",
    b"0.5",
]


@contextmanager
def expect_located_error(error_type, code, *, file="", detail="", mentions="", **position):
    """Require that the block raises `error_type`, and check its first problem.

    Args:
        error_type: The exception class.
        code: The problem's code.
        file: The end of the first location's path.
        detail: A substring of the first location's detail.
        mentions: An option's keyword or a value that the message or hint must contain.
        **position: The first location's `line` or `record`.
    """
    with expect_error(error_type, code) as raised:
        yield
    problem = raised.value.problems[0]
    location = problem.places[0] if problem.places else Location()
    assert (location.file or "").endswith(file) and detail in location.detail
    assert {name: getattr(location, name) for name in position} == position
    assert mentions in problem.message + problem.hint


def build_small_dataset(boxes=((10, 20, 30, 40),), names=("a.jpg",), classes=("cat",), **columns):
    """Build a dataset of images of 100 x 80 pixels."""
    return build_dataset(boxes, names, classes=classes, size=(100, 80), **columns)


def round_trip_through_coco(dataset, directory):
    path = directory / ("coco" if dataset.splits else "coco.json")
    dtk.save(dataset, path, "coco")
    return dtk.load(path)


def mutate_bytes(data, rng):
    tokens = list(re.finditer(rb'[\w.]+|"[^"]*"|\[[^][]*\]', data))
    token, replacement = rng.choice(tokens), rng.choice(tokens)
    offset = rng.randrange(len(data))
    return rng.choice(
        [
            data[:offset],
            data[:offset] + bytes([rng.randrange(256)]) + data[offset + 1 :],
            data[:offset] + data[offset + rng.randrange(1, 20) :],
            data[: token.start()] + replacement[0] + data[token.end() :],
            data[: token.start()] + rng.choice(_TOKENS) + data[token.end() :],
            data[: token.start()] + b'"%s"' % rng.choice(_TOKENS) + data[token.end() :],
        ]
    )


def assert_mutations_load_or_raise(directory, format, output_directory, mutation_count=200):
    """Assert that each mutated copy raises `DtkError`, or loads as a valid, writable dataset."""
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    outcomes = set()
    for seed in range(mutation_count):
        rng = random.Random(seed)
        path = rng.choice(files)
        original = path.read_bytes()
        path.write_bytes(mutate_bytes(original, rng))
        try:
            dataset = dtk.load(directory, format=format, skip_invalid=bool(seed % 2))
            objects = dataset.objects
            assert np.isfinite(objects.box).all(), seed
            assert set(objects.image) <= set(range(len(dataset.images))), seed
            assert set(objects.category) <= set(range(len(dataset.categories))), seed
            dtk.save(dataset, output_directory / f"mutant{seed}", format)
            outcomes.add("read")
        except DtkError:
            outcomes.add("rejected")
        path.write_bytes(original)
    assert outcomes == {"read", "rejected"}
