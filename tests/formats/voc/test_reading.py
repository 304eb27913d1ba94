import pytest

import datasets_toolkit as dtk
from tests.formats.xml.files import (
    list_warning_codes,
    make_annotation,
    make_object,
    write_year,
)
from tests.support import capture_error, count_codes, get_problem, get_split_image_names, write_tree


@pytest.fixture
def devkit(tmp_path):
    write_year(tmp_path / "VOC2007", ["000001", "000002"], test=["000001"], train=["000002"])
    write_year(tmp_path / "VOC2012", ["2012_1", "2012_2"], train=["2012_1"])
    return tmp_path


def test_a_devkit_names_its_splits_by_year(devkit):
    dataset = dtk.load(devkit)
    assert (len(dataset.images), dataset.protocol) == (4, "voc2012")
    assert list(dataset.splits) == ["VOC2007/test", "VOC2007/train", "VOC2012/train"]


@pytest.mark.parametrize(
    ("path", "split", "names", "protocol"),
    [
        ("", "test", ["000001"], "voc2007"),
        ("", "VOC2012/train", ["2012_1"], "voc2012"),
        ("", "VOC2012", ["2012_1", "2012_2"], "voc2012"),
        ("VOC2007", "train", ["000002"], "voc2007"),
        ("VOC2007", "VOC2007/train", ["000002"], "voc2007"),
        ("VOC2007/Annotations", "test", ["000001"], "voc2007"),
    ],
)
def test_choosing_a_split(devkit, path, split, names, protocol):
    dataset = dtk.load(devkit / path, split=split)
    assert (dataset.images.names.tolist(), dataset.protocol) == (names, protocol)
    ((actual_split, actual_names),) = get_split_image_names(dataset).items()
    assert (actual_split.split("/")[-1], actual_names) == (split.split("/")[-1], names)


def test_a_split_that_is_ambiguous_or_unknown_lists_the_choices(devkit):
    problem = capture_error(dtk.load, devkit, split="train")
    assert problem.code == "ambiguous-split"
    assert "VOC2007/train" in problem.hint and "VOC2012/train" in problem.hint
    assert "VOC2007/test" in capture_error(dtk.load, devkit, split="val").hint


def test_one_file_and_relative_paths(devkit, monkeypatch):
    write_tree(devkit, {"VOC2007/JPEGImages/000001.jpg": (100, 80)})
    monkeypatch.chdir(devkit / "VOC2007/Annotations")
    one = dtk.load("000001.xml")
    assert (len(one.images), one.protocol, dict(one.splits)) == (1, "voc2007", {})
    assert one.images.picture.tolist() == ["../JPEGImages/000001.jpg"]
    assert list(dtk.load(".").splits) == ["test", "train"]


def test_years_without_lists_are_splits_and_duplicate_names_get_their_year(tmp_path):
    write_year(tmp_path / "day", ["1"])
    write_year(tmp_path / "night", ["1"])
    assert get_split_image_names(dtk.load(tmp_path)) == {"day": ["day/1"], "night": ["night/1"]}


def test_directories_named_as_splits_are_splits(tmp_path):
    for name in ("train/a", "valid/b"):
        write_tree(tmp_path, {f"{name}.xml": make_annotation(make_object())})
    assert get_split_image_names(dtk.load(tmp_path)) == {"train": ["train/a"], "valid": ["valid/b"]}


def test_lists_as_people_write_them(tmp_path):
    lines = ["\ufeffa 1\r", "", "b.jpg ", "C:\\data\\JPEGImages\\c.JPG", "d"]
    write_year(tmp_path, ["a 1", "b", "c", "deep/d"], my_val=lines, cat_my_val=["b -1", "c  1"])
    (tmp_path / "ImageSets").rename(tmp_path / "imagesets")
    dataset = dtk.load(tmp_path)
    assert get_split_image_names(dataset) == {"my_val": ["a 1", "b", "c", "deep/d"]}
    assert not list_warning_codes(dataset)


def test_a_listed_image_needs_an_xml_file_or_an_image_file(tmp_path):
    write_year(tmp_path, ["b"], val=["b", "a", "gone", "b"], test=["withheld"])
    write_tree(tmp_path, {"JPEGImages/a.jpg": (30, 20)})
    problem = capture_error(dtk.load, tmp_path)
    assert problem.code == "unknown-image"
    assert problem.places == ((str(tmp_path / "ImageSets/Main/val.txt"), 3, None, "gone"),)
    dataset = dtk.load(tmp_path, skip_invalid=True)
    assert get_split_image_names(dataset) == {"val": ["a", "b"]}
    assert dataset.images.names[dataset.splits["val"]].tolist() == ["b", "a"]
    assert (dataset.images.width.tolist(), dataset.objects.image.tolist()) == ([30, 100], [1])
    assert {"no-annotation", "listed-twice", "split-unlabelled"} < set(
        count_codes(dataset.problems)
    )


def test_xml_outside_annotations_is_reported(tmp_path):
    write_tree(write_year(tmp_path, ["a"]), {"backup/a.xml": make_annotation(make_object())})
    dataset = dtk.load(tmp_path)
    assert (len(dataset.images), set(list_warning_codes(dataset))) == (1, {"file-ignored"})


def test_classes_are_sorted_unless_a_list_declares_them(tmp_path):
    write_tree(tmp_path, {"data/a.xml": make_annotation(make_object("dog"), make_object("cat"))})
    dataset = dtk.load(tmp_path / "data")
    assert (dataset.categories.name.tolist(), dataset.declares_classes) == (["cat", "dog"], False)
    assert dataset.categories.supercategory.tolist() == ["animal", "animal"]

    dataset = dtk.load(
        tmp_path / "data", names=(write_tree(tmp_path, {"names": "dog\nyak\nCat\n"}) / "names")
    )
    assert (dataset.objects.category.tolist(), dataset.declares_classes) == ([0, 2], True)
    assert dataset.categories.supercategory is None
    assert set(list_warning_codes(dataset)) == {"class-respelt"}

    problem = capture_error(
        dtk.load, tmp_path / "data", names=(write_tree(tmp_path, {"names": "dog\n"}) / "names")
    )
    assert (problem.code, problem.places[0].record) == ("unknown-category", 2)


def test_a_labelmaps_background_is_no_class(tmp_path):
    write_tree(
        write_year(tmp_path, ["a"]),
        {"labelmap.txt": "# c\nbackground:0,0,0::\ndog:1,2,3::\ncat:::\n"},
    )
    assert dtk.load(tmp_path).categories.name.tolist() == ["dog", "cat"]


def test_a_class_list_in_a_windows_code_page_names_the_option(tmp_path):
    write_tree(tmp_path, {"a.xml": make_annotation(make_object("café"))})
    write_tree(tmp_path, {"labelmap.txt": "café".encode("cp1252")})
    assert "encoding=" in capture_error(dtk.load, tmp_path).hint
    assert len(dtk.load(tmp_path, encoding="cp1252").objects) == 1


def test_a_directory_with_nothing_is_an_error(tmp_path):
    assert capture_error(dtk.load, tmp_path, format="voc").code == "nothing-readable"


@pytest.mark.parametrize(
    ("archive", "path", "difficult", "expected_warnings"),
    [
        ("tool-exports", "bccd-voc", 0, {"degenerate-box": 2}),
        ("one-set-many-formats", "gts/pascalvoc_format", 38, {}),
        ("one-set-many-formats", "gts/imagenet_format", 0, {}),
    ],
)
def test_real_sets(real_data, archive, path, difficult, expected_warnings):
    dataset = dtk.load(real_data(archive) / path)
    assert (dataset.format, dataset.objects.flag("difficult").sum()) == ("voc", difficult)
    assert count_codes(dataset.problems, "warning") == expected_warnings


def test_an_empty_list_is_not_ignored(tmp_path):
    write_year(tmp_path, ["a"], test=[])
    assert set(list_warning_codes(dtk.load(tmp_path))) == {"split-unlabelled"}
    assert capture_error(dtk.load, tmp_path, split="test").code == "nothing-readable"


def test_lists_of_image_and_xml_pairs_with_a_label_list(tmp_path):
    files = {f"annotations/{name}.xml": make_annotation(make_object("fox")) for name in "abc"}
    files |= {f"images/{name}.jpg": (100, 80) for name in "abc"}
    for split, names in {"train": "ab", "valid": "c"}.items():
        lines = (f"./images/{name}.jpg ./annotations/{name}.xml\n" for name in names)
        files[f"{split}.txt"] = "".join(lines)
    dataset = dtk.load(write_tree(tmp_path, files | {"label_list.txt": "owl\nfox\n"}))
    assert get_split_image_names(dataset) == {"train": ["a", "b"], "valid": ["c"]}
    assert dataset.categories.name.tolist() == ["owl", "fox"]
    assert dataset.images.has_image_file.all() and not list_warning_codes(dataset)


def test_an_unlabelled_list_at_the_top_concerns_only_its_own_split(tmp_path):
    write_tree(write_year(tmp_path, ["a"]), {"train.txt": "a\n", "test.txt": "withheld\n"})
    assert list_warning_codes(dtk.load(tmp_path)) == ["split-unlabelled"]
    assert not list_warning_codes(dtk.load(tmp_path, split="train"))


def test_per_class_lists_give_the_splits_if_there_are_no_others(tmp_path):
    lists = {"cat_train": ["a.jpg 1"], "red_fox_train": ["a.jpg -1", "b.jpg 1"]}
    dataset = dtk.load(write_year(tmp_path, "abc", **lists, cat_val=["c.jpg 1"]))
    assert get_split_image_names(dataset) == {"train": ["a", "b"], "val": ["c"]}
    assert not list_warning_codes(dataset)


def test_lists_named_for_a_class_alone_are_no_splits(tmp_path):
    dataset = dtk.load(write_year(tmp_path, "ab", cat=["a.jpg 1"], train=["a.jpg -1", "b.jpg 1"]))
    assert (dict(dataset.splits), list_warning_codes(dataset)) == ({}, [])


def test_class_indices_do_not_depend_on_the_split(tmp_path):
    write_year(tmp_path, ["a"], train=["a"], val=["b"])
    write_tree(tmp_path, {"Annotations/b.xml": make_annotation(make_object("dog"))})
    dataset = dtk.load(tmp_path, split="val")
    assert dataset.categories.name.tolist() == ["cat", "dog"]
    assert dataset.objects.category.tolist() == [1]


@pytest.mark.parametrize("directory", ["annots", "label_xml", "boxes"])
@pytest.mark.parametrize("image_files", [{}, {"images/1.jpg": (100, 80)}])
def test_the_directory_of_the_xml_files_is_not_part_of_a_name(tmp_path, directory, image_files):
    files = {f"{directory}/1.xml": make_annotation(make_object(), filename="1.jpg")}
    images = dtk.load(write_tree(tmp_path, files | image_files)).images
    assert (images.file_name.tolist(), images.names.tolist()) == (["1.jpg"], ["1"])
    assert images.has_image_file.tolist() == [bool(image_files)]


@pytest.mark.parametrize(
    "name", ["SegmentationClass/a.png", "SegmentationObject/a.png", "JPEGImages/b.jpg"]
)
def test_masks_and_images_without_xml_fail_a_strict_conversion(tmp_path, name):
    source = write_tree(write_year(tmp_path / "in", ["a"]), {name: (100, 80)})
    dataset = dtk.load(source)
    assert get_problem(dataset.problems, "not-read").places[0].file == str(source / name)
    assert not dataset.images.has_image_file.any()
    assert capture_error(dtk.convert, source, tmp_path / "out.json", strict=True).code == "not-read"


def test_an_image_file_that_a_filename_declares_is_not_reported(tmp_path):
    files = {"a.xml": make_annotation(make_object(), filename="b.jpg"), "b.jpg": (100, 80)}
    assert not list_warning_codes(dtk.load(write_tree(tmp_path, files)))


def test_an_unlabelled_test_split_does_not_concern_another_split(tmp_path):
    write_year(tmp_path, ["a"], train=["a"], test=["b"])
    write_tree(tmp_path, {"JPEGImages/a.jpg": (100, 80), "JPEGImages/b.jpg": (100, 80)})
    assert not list_warning_codes(dtk.load(tmp_path, split="train"))


def test_an_only_year_without_lists_is_no_split(tmp_path):
    assert not dtk.load(write_year(tmp_path / "day", ["a"]).parent).splits
