import unicodedata
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets_toolkit.io.write_plan import WritePlan
from tests.support import build_dataset, count_codes


@pytest.mark.parametrize(
    ("names", "stems", "renamed_count"),
    [
        (
            ["a.jpg", "sub/a.jpg", "b.rf.05ac.png", "猫 1.jpg"],
            ["a", "sub/a", "b.rf.05ac", "猫 1"],
            0,
        ),
        (["./a.jpg", "sub\\b.jpg"], ["a", "sub/b"], 0),
        (["a.jpg", "a.png", "A.JPG", "a_2.jpg"], ["a", "a_3", "A_4", "a_2"], 2),
        (["é.jpg", "e\u0301.jpg"], ["é", "e\u0301_2"], 1),
        (["../../a.jpg", "/b.jpg", "C:\\x\\c.jpg", "https://x.org/d.jpg"], ["a", "b", "c", "d"], 4),
        ([".a.jpg", "CON.jpg", "a?b.jpg", "x /y..jpg"], ["_a", "_CON", "a_b", "x_/y_"], 4),
        (["a.jpg", "a.txt/b.jpg"], ["a_2", "a.txt/b"], 1),
        (["猫" * 100 + ".jpg"], ["猫" * 66], 1),
        (["", ""], ["image_1", "image_2"], 0),
    ],
)
def test_label_names_are_safe_and_distinct(names, stems, renamed_count):
    plan = WritePlan(build_dataset([], names))
    assert plan.assign_label_names() == stems
    assert count_codes(plan.problems, "warning").get("image-renamed", 0) == renamed_count


FRAGMENTS = ["a", "A", "/", "\\", ".", "..", ".jpg", ".txt", "_2", " ", "nul", ":", "\0", "x" * 300]


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=7).map("".join), max_size=8))
def test_any_names_give_distinct_files_inside_the_output(names):
    stems = WritePlan(build_dataset([], names)).assign_label_names()
    files = {
        PurePosixPath(unicodedata.normalize("NFC", stem).casefold() + ".txt") for stem in stems
    }
    assert len(files) == len(names)
    assert files.isdisjoint(directory for file in files for directory in file.parents)
    for file in files:
        assert not file.is_absolute() and not PureWindowsPath(file).drive
        assert all(part[0] != "." and len(part.encode()) <= 255 for part in file.parts)
