from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.api.loading import read_dataset
from tests.formats.xml.files import (
    list_warning_codes,
    load_document,
    make_annotation,
    make_box,
    make_object,
)
from tests.support import capture_error, count_codes, write_tree


def test_a_part_before_the_objects_own_box_is_not_taken_for_it(tmp_path):
    part = f"<part><name>head</name>{make_box(12, 22, 14, 24)}</part>"
    dataset = load_document(
        tmp_path, make_annotation(f"<object>{part}{make_box()}<name>person</name></object>")
    )
    assert dataset.categories.name.tolist() == ["person"]
    assert dataset.objects.box.tolist() == [[10, 20, 30, 40]]
    assert dataset.objects.parts[0] == [{"name": "head", "bbox": [11, 21, 3, 3]}]


def test_flags_pose_actions_and_unknown_fields(tmp_path):
    fields = (
        "<difficult> 1 </difficult><occluded>0</occluded><pose>Left</pose>"
        '<actions><jumping>1</jumping></actions><tag id="4">x</tag><tag>y</tag>'
    )
    objects = load_document(
        tmp_path, make_annotation(make_object(fields=fields), make_object())
    ).objects
    assert (objects.difficult.tolist(), objects.occluded.tolist()) == ([1, -1], [0, -1])
    assert objects.truncated is None
    assert objects.pose.tolist() == ["Left", None]
    assert objects.actions.tolist() == [{"jumping": 1}, None]
    assert objects.extra.tolist() == [{"voc": {"tag": [{"@id": "4", "#text": "x"}, "y"]}}, None]


@pytest.mark.parametrize(
    ("text", "flag"),
    [("true", 1), ("True", 1), ("YES", 1), ("1.0", 1), ("False", 0), ("no", 0), ("maybe", -1)],
)
def test_flags_in_common_spellings(tmp_path, text, flag):
    document = make_annotation(make_object(fields=f"<difficult>{text}</difficult>"))
    dataset = load_document(tmp_path, document)
    assert dataset.objects.difficult.tolist() == [flag]
    assert list_warning_codes(dataset) == ["odd-flag"] * (flag < 0)


def test_an_undeclared_encoding_needs_the_option(tmp_path):
    data = make_annotation(make_object("狐狸"), fields="<folder>我的数据</folder>").encode("gbk")
    assert "encoding='gbk'" in capture_error(load_document, tmp_path, data).hint
    assert load_document(tmp_path, data, encoding="gbk").categories.name.tolist() == ["狐狸"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (make_annotation(fields="<path>pics&labels/a.jpg</path>"), "&"),
        (make_annotation(make_object("R & D")), "&"),
        (" \n", "empty"),
    ],
)
def test_the_message_names_a_bare_ampersand_or_an_empty_file(tmp_path, text, expected):
    assert expected in capture_error(load_document, tmp_path, text).message


@pytest.mark.parametrize(
    ("invalid", "code", "detail"),
    [
        (make_object("dog", ("x", 1, 2, 3)), "malformed", "dog: xmin is 'x'"),
        (make_object("dog", (1, "1,234", 2, 3)), "malformed", "dog: ymin is '1,234'"),
        (make_object("dog", (1, 1, "nan", 3)), "not-finite", "dog: xmax is 'nan'"),
        (make_object("dog", (1, 1, 2, "1e999")), "not-finite", "dog: ymax is '1e999'"),
        (
            make_object("dog", None, "<robndbox><cx>1</cx></robndbox>"),
            "missing-field",
            "expected exactly one <cy>",
        ),
        ("<object><name>dog</name></object>", "missing-field", "dog: expected exactly one <xmin>"),
        (make_object(" "), "missing-field", ""),
    ],
)
def test_an_invalid_object_is_named_and_can_be_skipped(tmp_path, invalid, code, detail):
    path = write_tree(tmp_path, {"a.xml": make_annotation(make_object(), invalid)}) / "a.xml"
    problem = capture_error(dtk.load, path)
    assert (problem.code, problem.places) == (code, ((str(path), None, 2, detail),))
    assert dtk.load(path, skip_invalid=True).categories.name.tolist() == ["cat"]


@pytest.mark.parametrize(
    "invalid",
    [
        make_annotation(make_object())[:-30],
        "",
        make_annotation() * 2,
        make_annotation() + "trailing",
        make_annotation(f"<group>{make_object()}</group>"),
        make_annotation(make_object().replace("object", "Object")),
        f"<doc>{make_object()}</doc>",
    ],
)
def test_one_invalid_file_among_many_is_named(tmp_path, invalid):
    for number in range(300):
        write_tree(
            tmp_path,
            {f"{number:03}.xml": invalid if number == 270 else make_annotation(make_object())},
        )
    assert [location.file for location in capture_error(dtk.load, tmp_path).places] == [
        str(tmp_path / "270.xml")
    ]
    assert len(dtk.load(tmp_path, skip_invalid=True).objects) == 299


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f'<?xml version="1.0" encoding="GBK"?>{text}'.encode("gbk"),
        lambda text: f"<?xml version='1.0' encoding='utf-8'?>\n{text}",
        lambda text: f"<!-- <other> -->{text}",
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("猫", "\n  猫 <!-- c -->\n"),
        lambda text: text.replace("猫", "<![CDATA[猫]]>"),
        lambda text: text.replace("11", '"11"').replace("100", " 100.0 "),
    ],
)
def test_files_as_people_save_them(tmp_path, encode):
    write_tree(tmp_path, {"图 1.XML": encode(make_annotation(make_object("猫")))})
    write_tree(tmp_path, {"._图 1.XML": b"\0\5"})
    dataset = dtk.load(tmp_path)
    assert dataset.images.file_name.tolist() == ["图 1.jpg"]
    assert dataset.categories.name.tolist() == ["猫"]
    assert (dataset.objects.box.tolist(), dataset.images.width[0]) == ([[10, 20, 30, 40]], 100)
    assert not list_warning_codes(dataset)


def test_xml_of_another_kind_is_skipped_with_a_warning(tmp_path):
    write_tree(tmp_path, {"a.xml": make_annotation(make_object())})
    write_tree(tmp_path, {"pom.xml": "<project/>"})
    dataset = dtk.load(tmp_path)
    assert (len(dataset.images), set(list_warning_codes(dataset))) == (1, {"not-annotation"})


def test_a_file_is_its_stem_and_then_an_unclaimed_filename(tmp_path):
    declared_names = {
        "a": "stale.jpg",
        "b": "C:\\old\\free.jpg",
        "c": "twice.jpg",
        "d": "twice.jpg",
    }
    declared_names |= {"e": "a.png", "f": "f.png", "g": "g"}
    for name, filename in declared_names.items():
        write_tree(tmp_path, {f"{name}.xml": make_annotation(filename=filename)})
    for name in ("a.png", "free.jpg", "twice.jpg", "f.jpg", "f.png", "G.JPG"):
        write_tree(tmp_path, {name: (100, 80)})
    images = dtk.load(tmp_path).images
    assert images.names.tolist() == list(declared_names)
    expected = ["a.png", "free.jpg", "c.jpg", "d.jpg", "e.jpg", "f.png", "G.JPG"]
    assert images.file_name.tolist() == expected
    assert images.picture.astype(bool).tolist() == [True, True, False, False, False, True, True]


def test_nested_directories_keep_their_own_image_files(tmp_path):
    for name in ("x/1", "y/2", "labels/3"):
        write_tree(tmp_path, {f"{name}.xml": make_annotation(make_object())})
    for name in ("y/1.jpg", "y/2.jpg", "photos/3.png"):
        write_tree(tmp_path, {name: (100, 80)})
    images = dtk.load(tmp_path).images
    assert images.names.tolist() == ["labels/3", "x/1", "y/2"]
    assert images.picture.tolist() == [f"{tmp_path}/photos/3.png", None, f"{tmp_path}/y/2.jpg"]


@pytest.mark.parametrize(
    ("declared_size", "expected"),
    [((0, 0), (100, 80)), (("", ""), (100, 80)), ((50, 70), (50, 70))],
)
def test_only_a_missing_size_comes_from_the_image_file(tmp_path, declared_size, expected):
    write_tree(tmp_path, {"a.jpg": (100, 80)})
    images = load_document(tmp_path, make_annotation(make_object(), size=declared_size)).images
    assert (images.width[0], images.height[0]) == expected


def test_a_size_that_differs_from_the_image_file_fails_a_strict_conversion(tmp_path):
    document = make_annotation(make_object(), size=(50, 70)).replace("<depth>3</depth>", "")
    write_tree(tmp_path, {"in/Annotations/a.xml": document, "in/JPEGImages/a.jpg": (100, 140)})
    with pytest.raises(dtk.DataError) as raised:
        dtk.convert(tmp_path / "in", tmp_path / "out", "yolo", strict=True)
    assert "size-mismatch" in count_codes(raised.value.problems)


def test_a_size_that_is_no_number_is_unknown(tmp_path):
    dataset = load_document(tmp_path, make_annotation(size=("wide", 80)))
    assert (dataset.images.width[0], set(list_warning_codes(dataset))) == (0, {"bad-size"})


def test_shards_join_in_order_on_any_executor(tmp_path):
    for number in range(600):
        elements = [make_object(f"c{(600 - number) // 200}", (number + 1, 1, 900, 9))] * (
            number % 3
        )
        write_tree(tmp_path, {f"{number:03}.xml": make_annotation(*elements)})
    with ThreadPoolExecutor(2) as executor:
        threaded = dtk.load(tmp_path, executor=executor)
    minimal = read_dataset(tmp_path, {}, frozenset())
    assert minimal.images.extra is None
    expected = np.repeat(np.arange(600), np.arange(600) % 3)
    for dataset in (dtk.load(tmp_path), threaded, minimal):
        assert (dataset.objects.image == expected).all()
        assert (dataset.objects.box[:, 0] == expected).all()
        assert (dataset.objects.category == (600 - expected) // 200).all()
