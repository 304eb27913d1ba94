import pytest

from tests.compat.comparison import Case


@pytest.fixture
def box_case(tmp_path):
    return Case(tmp_path, "bbox", seed=5)
