import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets_toolkit as dtk
from datasets_toolkit.schema import Attributes
from tests.support import DEFAULT_BOX, build_dataset

VALUES = st.one_of(
    st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(max_size=2), st.none()
)
ROWS = st.lists(st.none() | st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1))


@given(ROWS, ROWS, st.data())
def test_concatenation_and_selection_equal_those_of_lists(first_rows, second_rows, data):
    rows = first_rows + second_rows
    column = Attributes.concatenate(list(map(Attributes.from_dicts, (first_rows, second_rows))))
    indices = data.draw(st.lists(st.sampled_from(range(len(rows))))) if rows else []
    selection = column.take(np.array(indices, np.int64))
    # `repr` distinguishes 1, 1.0 and True, and compares the order of keys.
    assert repr(selection.tolist()) == repr([rows[index] for index in indices])
    assert repr([column[index] for index in indices]) == repr(selection.tolist())


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([True, False], bool), ([1, 2], np.int64), ([1, 2.5], np.float64), (["a", 1], object)],
)
def test_column_has_the_type_of_its_values(values, dtype):
    column = Attributes.from_dicts([{"x": values[0]}, {"y": 0}, {"x": values[1]}])["x"]
    assert (column.dtype, column.tolist()) == (dtype, [values[0], None, values[1]])


def test_dicts_are_stored_and_read_as_typed_columns(tmp_path):
    dataset = build_dataset([DEFAULT_BOX] * 3, attributes=[{"age": 3}, None, {"age": 9}])
    dtk.save(dataset, tmp_path / "out.json")
    objects = dtk.load(tmp_path / "out.json").objects
    assert objects.take((objects.attributes["age"] > 5).filled(False)).attributes[0] == {"age": 9}
