"""Tables share arrays, so no column can be written in place."""

import copy
import pickle

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.formats.registry import WRITTEN_FORMATS
from datasets_toolkit.schema import Masks, Ragged
from tests.support import build_two_image_dataset, replace_columns


@pytest.mark.parametrize("format_name", WRITTEN_FORMATS)
def test_filter_result_cannot_modify_its_source(tmp_path, format_name):
    dtk.save(build_two_image_dataset(), tmp_path / "input", format_name)
    dataset = dtk.load(tmp_path / "input")
    expected = dataset.objects.box.tolist()
    with pytest.raises(ValueError, match="read-only"):
        dtk.filter(dataset, drop_empty=True).objects.box[:] *= 0.5
    assert dataset.objects.box.tolist() == expected


def test_callers_array_stays_writable_and_is_not_copied():
    box = np.ones((2, 4))
    objects = build_two_image_dataset().objects.with_columns(box=box)
    assert (box.flags.writeable, objects.box.flags.writeable) == (True, False)
    assert np.shares_memory(box, objects.box)


@pytest.mark.parametrize(
    "copy_value", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value, 4))]
)
def test_nested_and_cached_arrays_are_read_only(copy_value):
    mask = Masks.from_segmentations([[[0, 0, 5, 0, 5, 5]], None])
    keypoints = Ragged.from_lists([[1, 2, 2], []])
    dataset = copy_value(
        replace_columns(build_two_image_dataset(), "objects", mask=mask, keypoints=keypoints)
    )
    objects = dataset.objects
    arrays = [objects.box, objects.mask.kind, objects.mask.polygons[0][0], objects.keypoints[0]]
    arrays += [objects.keypoints.offsets, dataset.images.names, dataset.categories.name]
    assert [array.flags.writeable for array in arrays] == [False] * len(arrays)
