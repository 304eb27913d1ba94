"""For every pair of formats, the list of losses equals the differences after a conversion."""

import re
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.schema import make_object_column
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.catalogue.writing import LABEL_FILE_RENAMED
from tests.formats.generated import find_differences, generate_dataset, get_row_keys

SEEDS = range(4)
FIELD_BY_CODE = {
    "box-as-polygon": "objects.polygon",
    "box-changed": "objects.box",
    "box-clipped": "objects.box",
    "captions-dropped": "captions",
    "flag-changed": "objects.crowd",
    "id-renumbered": "{table}.id",
    "image-renamed": "images.file_name",
    "keypoints-dropped": "{table}.keypoints",
    "label-changed": "labels.status",
    "labels-dropped": "labels",
    "mask-dropped": "objects.mask",
    "metadata-dropped": "metadata",
    "object-dropped": "objects",
    "picture-renamed": "images.file_name",
    "shape-simplified": "objects.mask",
    "split-dropped": "splits",
    # The message of these quotes the field's name.
    "field-dropped": "{table}.{quoted_name}",
    "flag-dropped": "{table}.{quoted_name}",
}
"""The field that each code reports. A warning with any other code fails the tests."""


def run_round_trip(dataset, path, format_name):
    """Return the dataset as it is read back, and the losses. YOLO's sizes need the image files."""
    problems = dtk.save(
        dataset, path, format_name, images="link" if format_name == "yolo" else None
    )
    result = dtk.load(path)
    assert result.format == format_name
    path_by_width = dict(zip(dataset.images.width, dataset.images.picture, strict=True))
    image_paths = make_object_column(path_by_width[width] for width in result.images.width)
    losses = [
        problem
        for problem in problems
        if (problem.severity == "warning" or problem.code in FIELD_BY_CODE)
        # ImageNet also warns about the ids that it gives to classes that had none.
        and not (problem.code == "id-renumbered" and problem.table.id is None)
    ]
    return replace(result, images=result.images.with_columns(picture=image_paths)), losses


def get_reported_rows(dataset, loss):
    """Return the field that a loss reports, and the keys of its rows."""
    quoted_name = re.search("`(.+?)`", loss.message)
    field = FIELD_BY_CODE[loss.code].format(
        table="categories" if loss.table is None else type(loss.table).__name__.lower(),
        quoted_name=quoted_name and quoted_name[1],
    )
    if loss.message == LABEL_FILE_RENAMED.message:
        field = "images.name"
    if loss.table is None:
        keys = [location.detail.partition(":")[0] for location in loss.places]
    else:
        keys = get_row_keys(dataset, loss.table.take(loss.rows))
    assert len(keys) == loss.count
    return field, keys


def is_within(name, parent):
    """Return whether a dotted name is `parent` or lies below it, as `voc.source.database`."""
    return f"{name}.".startswith(f"{parent}.")


def find_consequences(before, after, differences):
    """Return the differences that follow from another one, and so need no report of their own."""
    objects = before.objects
    implied_areas = compute_object_areas(replace(before, objects=objects.with_columns(area=None)))
    is_implied = np.isclose(compute_object_areas(before), implied_areas)
    consequences = {
        ("objects.area", key)
        for key in compress(get_row_keys(before, objects), is_implied)
        if differences & {(f"objects.{name}", key) for name in ("box", "mask", "polygon")}
    }
    for field, key in differences:
        if after.format == "yolo" and field == "objects.box":  # A polygon is clipped with its box.
            consequences.add(("objects.mask", key))
        if after.format == "yolo" and field == "images.name":  # The two files have one stem.
            consequences.add(("images.file_name", key))
    return consequences & differences


def compare_losses(dataset, differences, losses):
    """Return the differences that no loss reports, and the reported rows that do not differ."""
    unlisted, unfounded = set(differences), set()
    for loss in losses:
        field, keys = get_reported_rows(dataset, loss)
        for key in keys:
            if field == "metadata":
                matches = {
                    item for item in differences if item[0] == field and is_within(item[1], key)
                }
            elif "." in field:
                matches = {
                    item for item in differences if item[1] == key and is_within(item[0], field)
                }
            else:
                matches = differences & {(field, key)}
            unlisted -= matches
            if not matches:
                unfounded.add((field, key))
    return unlisted, unfounded


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    """Return a function that passes a generated dataset through formats, and caches the results."""

    @cache
    def convert_dataset(seed, *format_names):
        """Return the dataset after all the conversions, and the losses of the last one."""
        directory = tmp_path_factory.mktemp("pair")
        if not format_names:
            return generate_dataset(seed, directory), []
        dataset, _ = convert_dataset(seed, *format_names[:-1])
        return run_round_trip(dataset, directory / "out", format_names[-1])

    return convert_dataset


def parametrize_format_pairs(test):
    sources = [(), *((name,) for name in WRITTEN_FORMATS)]
    test = pytest.mark.parametrize("source", sources, ids=["generated", *WRITTEN_FORMATS])(test)
    return pytest.mark.parametrize("target", WRITTEN_FORMATS)(test)


@parametrize_format_pairs
def test_losses_equal_the_differences(convert, source, target):
    for seed in SEEDS:
        (before, _), (after, losses) = convert(seed, *source), convert(seed, *source, target)
        differences = find_differences(before, after)
        unlisted, unfounded = compare_losses(before, differences, losses)
        unlisted -= find_consequences(before, after, differences)
        assert (unlisted, unfounded) == (set(), set()), seed


@parametrize_format_pairs
def test_comparison_fails_without_any_one_loss(convert, source, target):
    for seed in SEEDS:
        (before, _), (after, losses) = convert(seed, *source), convert(seed, *source, target)
        differences = find_differences(before, after)
        consequences = find_consequences(before, after, differences)
        for removed_loss in losses:
            other_losses = [loss for loss in losses if loss is not removed_loss]
            unlisted, _ = compare_losses(before, differences, other_losses)
            assert unlisted - consequences, (seed, removed_loss.message)


def test_generated_data_causes_every_code(convert):
    losses = (loss for seed in SEEDS for name in WRITTEN_FORMATS for loss in convert(seed, name)[1])
    assert {loss.code for loss in losses} == set(FIELD_BY_CODE)


@pytest.mark.parametrize("coco_name", ["coco", "coco.json"])
@pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
def test_round_trip_through_coco_changes_nothing(convert, tmp_path, format_name, coco_name):
    for seed in SEEDS:
        before, _ = convert(seed, format_name)
        in_coco, _ = run_round_trip(before, tmp_path / f"{seed}-{coco_name}", "coco")
        after, _ = run_round_trip(in_coco, tmp_path / f"{seed}-result", format_name)
        assert find_differences(before, after) == set(), seed
