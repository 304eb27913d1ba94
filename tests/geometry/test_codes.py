import numpy as np
import pytest

from datasets_toolkit.geometry.codes import encode_values, look_up_codes


@pytest.mark.parametrize("dtype", [np.int64, object])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 5_000])
def test_codes_follow_first_appearance(count, dtype):
    pool = [0, -1, 2**63 - 1, -(2**63), *range(0, 2**50, 2**40)]
    column = np.random.default_rng(count).choice(pool, count).astype(dtype)
    codes, unique_values = encode_values(column)
    assert unique_values.tolist() == list(dict.fromkeys(column.tolist()))
    assert unique_values[codes].tolist() == column.tolist()


@pytest.mark.parametrize("code", [-1, 3])
def test_out_of_range_code_is_rejected(code):
    table = np.array([7, 8, 9], np.int32)
    assert look_up_codes(table, np.array([2, 0], np.int32)).tolist() == [9, 7]
    with pytest.raises(IndexError):
        look_up_codes(table, np.array([0, code], np.int32))
