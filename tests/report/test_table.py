from datasets_toolkit.report.table import Table


def test_numbers_align_and_undefined_shows_as_not_available():
    table = Table("", ["class", "n", "AP"], [["猫", 1200, 0.5], ["dog", 3, float("nan")]])
    assert str(table).splitlines()[2:] == ["猫     1,200  0.5000", "dog        3     n/a"]


def test_a_wide_table_continues_below_with_its_first_column():
    lines = str(Table("", ["name", *"abcdefghijklmnop"], [["x" * 200, *[0.25] * 16]])).splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.count("0.2500") for line in lines if line.startswith("xxx")) == 16


def test_control_characters_never_reach_the_terminal():
    assert "\\x1b[31m\\n" in str(Table("", ["class"], [["\x1b[31m\n"]]))


def test_joiners_print_as_text_but_direction_overrides_are_escaped():
    persian_name = "\u0645\u06cc\u200c\u0631\u0648\u062f"
    text = str(Table("", ["class"], [[persian_name], ["a\u202eb"]]))
    assert text.splitlines()[2:] == [persian_name, "a\\u202eb"]


def test_totals_and_the_note_follow_a_separator():
    table = Table("", ["class", "TP"], [["cat", 1], ["(all)", 1]], total_count=1, note="A note.")
    assert str(table).splitlines()[2:] == ["cat     1", "-----  --", "(all)   1", "A note."]
