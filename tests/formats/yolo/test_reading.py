import json

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.support import (
    capture_error,
    count_codes,
    get_problem,
    get_split_image_names,
    list_objects,
    write_tree,
)

ROW = "1 0.5 0.5 0.2 0.4\n"
BOX = [80, 30, 40, 40]  # In 200 x 100: the centre (100, 50), less half of 40 x 40.
NAMES = "names: [cat, dog]\n"
PAIR = {"images/train/a.jpg": (200, 100), "labels/train/a.txt": ROW}


def load_rows(root, rows, extra_entries="", **options):
    files = {
        **PAIR,
        "labels/train/a.txt": rows,
        "data.yaml": f"train: images/train\n{NAMES}{extra_entries}",
    }
    return dtk.load(write_tree(root, files), **options)


@pytest.mark.parametrize(
    ("config", "files"),
    [
        ("train: images/train", PAIR),
        ("train: [images/train]", PAIR),
        ("train: images\\train", PAIR),
        ("path: /content/gone\ntrain: images/train", PAIR),
        ("path: ../datasets/gone\ntrain: images/train", PAIR),
        ("train: /content/gone/images/train", PAIR),
        ("train: 'D:\\gone\\images\\train'", PAIR),
        ("path: inner\ntrain: images/train", {f"inner/{k}": v for k, v in PAIR.items()}),
        ("train: ../train/images", {"train/images/a.jpg": (200, 100), "train/labels/a.txt": ROW}),
        ("train: list.txt", {**PAIR, "list.txt": "./images/train/a.jpg\r\n\r\n"}),
        ("train: list.txt", {**PAIR, "list.txt": "C:\\gone\\images\\train\\a.jpg"}),
        ("train: photos", {"photos/a.jpg": (200, 100), "photos/a.txt": ROW}),
        ("train: Images", {"Images/a.JPG": (200, 100), "Labels/a.TXT": ROW}),
        ("train: images/train", {**PAIR, "labels/train/classes.txt": "cat\ndog"}),
        ("train: images/train", {**PAIR, "labels/train/._a.txt": b"\0\5", "Thumbs.db": b"\0"}),
    ],
)
def test_layouts_of_data_yaml(tmp_path, config, files):
    root = write_tree(tmp_path / "set", {"data.yaml": f"{config}\n{NAMES}", **files})
    is_foreign = "gone" in config
    for path in (root, root / "data.yaml", tmp_path):
        data = dtk.load(path)
        assert (data.format, get_split_image_names(data)) == ("yolo", {"train": ["a"]})
        assert data.objects.box.tolist() == [BOX]
        assert data.categories.name[data.objects.category].tolist() == ["dog"]
        assert count_codes(data.problems) == ({"path-rebased": 1} if is_foreign else {})


@pytest.mark.parametrize(("images", "labels"), [("obj", "obj"), ("JPEGImages", "labels")])
def test_darknet(tmp_path, images, labels):
    files = {
        "obj.data": "classes = 2\ntrain = data/train.txt\nvalid=data/val.txt\nnames = data/x.names",
        "x.names": "cat\ndog\n",
        "train.txt": f"data/{images}/a.jpg\n",
        "val.txt": f"data/{images}/b.jpg\n",
        f"{images}/a.jpg": (200, 100),
        f"{images}/b.jpg": (200, 100),
        f"{labels}/a.txt": ROW,
    }
    data = dtk.load(write_tree(tmp_path, files))
    assert get_split_image_names(data) == {"train": ["a"], "valid": ["b"]}
    assert (data.objects.box.tolist(), data.categories.name.tolist()) == ([BOX], ["cat", "dog"])


def test_label_directories_without_config_find_images_splits_and_names(tmp_path, monkeypatch):
    extra_entries = {
        "labels/val/b.txt": "",
        "images/val/b.png": (20, 10),
        "classes.txt": "cat\ndog",
    }
    data = dtk.load(
        write_tree(tmp_path, {**PAIR, **extra_entries, "notes.txt": "Made on a Monday."})
    )
    assert get_split_image_names(data) == {"train": ["a"], "val": ["b"]}
    assert dtk.load(tmp_path, split="val").images.file_name.tolist() == ["b.png"]
    monkeypatch.chdir(tmp_path / "labels")
    for path in (tmp_path / "labels/train", "train", ".", "train/a.txt"):
        part = dtk.load(path)
        assert (part.objects.box.tolist(), part.categories.name.tolist()) == ([BOX], ["cat", "dog"])


def test_boxes_stay_normalised_without_image_files(tmp_path):
    labels = write_tree(tmp_path / "loose", {"a.txt": ROW})
    data = dtk.load(labels)
    assert data.images.normalised.all() and count_codes(data.problems, "warning") == {
        "no-class-names": 1
    }
    assert data.objects.box[0] == pytest.approx([0.4, 0.3, 0.2, 0.4])
    assert capture_error(dtk.save, data, tmp_path / "x.json").code == "unknown-size"
    image_directory = write_tree(tmp_path / "elsewhere", {"a.png": (200, 100)})
    for option in ("images_dir", "sizes_from"):
        assert dtk.load(labels, **{option: image_directory}).objects.box.tolist() == [BOX]


def test_label_files_in_no_split_are_reported(tmp_path):
    write_tree(tmp_path, {"labels/val/b.txt": ROW})
    assert count_codes(load_rows(tmp_path, ROW).problems, "warning") == {"unlisted-labels": 1}


def test_one_name_in_two_splits_is_two_images(tmp_path):
    write_tree(tmp_path, {"images/val/a.jpg": (20, 10)})
    data = load_rows(tmp_path, ROW, "val: images/val")
    assert get_split_image_names(data) == {"train": ["train/a"], "val": ["val/a"]}


def test_image_files_that_share_a_label_file(tmp_path):
    data = load_rows(write_tree(tmp_path, {"images/train/a.png": (100, 50)}), ROW)
    assert data.objects.box.tolist() == [BOX, [40, 15, 20, 20]]
    assert count_codes(data.problems, "warning") == {"shared-label-file": 1}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_sizes_follow_exif(tmp_path, suffix, orientation):
    images = dtk.load(
        write_tree(tmp_path, {f"a.{suffix}": (40, 20, orientation), "a.txt": ROW})
    ).images
    assert (images.width[0], images.height[0]) == ((20, 40) if orientation >= 5 else (40, 20))


def test_polygons_and_oriented_boxes_beside_boxes(tmp_path):
    rows = f"0 .1 .1 .5 .1 .3 .9\n{ROW}0 .5 .2 .8 .5 .5 .8 .2 .5\n"
    objects = load_rows(tmp_path, rows).objects
    assert objects.box.tolist() == [[20, 10, 80, 80], BOX, [40, 20, 120, 60]]
    assert list(map(objects.mask.get_segmentation, range(3))) == [
        [[20, 10, 100, 10, 60, 90]],
        None,
        [[100, 20, 160, 50, 100, 80, 40, 50]],
    ]


@pytest.mark.parametrize(
    ("points", "shape", "expected"),
    [
        (".5 .5 1 0 0 0", "kpt_shape: [2, 3]", [100, 50, 1, 0, 0, 0]),
        (".5 .5 .45 .4", "kpt_shape: [2, 2]", [100, 50, 2, 90, 40, 2]),
    ],
)
def test_poses(tmp_path, points, shape, expected):
    data = load_rows(tmp_path, f"{ROW[:-1]} {points}", f"{shape}\nkpt_names: {{1: [nose, tail]}}")
    assert (data.objects.keypoints[0].tolist(), data.objects.box.tolist()) == (expected, [BOX])
    assert data.categories.keypoints.tolist() == [None, ["nose", "tail"]]


def test_poses_without_config_are_not_read_as_polygons(tmp_path):
    with_flags = dtk.load(write_tree(tmp_path / "a", {"a.txt": f"{ROW[:-1]} .5 .5 2 .4 .4 1\n"}))
    assert with_flags.objects.mask is None and len(with_flags.objects.keypoints[0]) == 6
    write_tree(tmp_path / "b", {"a.txt": f"{ROW[:-1]} .5 .5 .4 .4 .5 .6\n" * 10})
    assert capture_error(dtk.load, tmp_path / "b").code == "pose-or-polygon"
    names = write_tree(tmp_path / "c", {"d.yaml": f"{NAMES}kpt_shape: [3, 2]"}) / "d.yaml"
    assert len(dtk.load(tmp_path / "b", names=names).objects.keypoints[0]) == 9


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + ROW,
        "\r\n\r\n" + ROW.replace("\n", "\r\n \r\n"),
        "\r" + ROW.replace("\n", "\r"),
        ROW.replace(" ", "\t"),
        ROW.replace(" ", "\xa0"),
        ROW.replace(" ", ","),
        ROW.replace(" ", ", "),
        ROW.replace(".", ","),
        ROW.replace(".", ",").replace(" ", ";"),
        '"1" "0.5" "0.5" "0.2" "0.4"',
        "1.0 5e-1 +.5 2.000000000000000111e-01 0.40000000000000002220446049250313",
    ],
)
def test_separators_line_endings_and_number_notations(tmp_path, content):
    assert load_rows(tmp_path, content).objects.box.tolist() == [BOX]


def test_wrong_encoding_error_names_the_option(tmp_path):
    assert "encoding=" in capture_error(load_rows, tmp_path / "a", ROW.encode("utf-16")).hint
    write_tree(tmp_path / "b", {"a.txt": ROW, "classes.txt": "chat\nmüle".encode("cp1252")})
    assert "encoding=" in capture_error(dtk.load, tmp_path / "b").hint
    assert dtk.load(tmp_path / "b", encoding="cp1252").categories.name[1] == "müle"


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("2 .5 .5 .2 .4", "class-index"),
        ("-1 .5 .5 .2 .4", "class-index"),
        ("0.5 .5 .5 .2 .4", "class-index"),
        ("owl .5 .5 .2 .4", "unknown-category"),
        ("0 .5 .5 1,000 .4", "malformed"),
        ("0 .5 nan .2 .4", "malformed"),
        ("0 .5 1e999 .2 .4", "malformed"),
        ("0 .5 .5 .2", "malformed"),
        ("0", "malformed"),
        ("0 .5 .5 .2 .4 .9", "malformed"),
        ("0 100 50 40 40", "not-fractions"),
        ("0 .1 .1 .2 .2 30 30", "not-fractions"),
    ],
)
def test_invalid_row_has_location_and_can_be_skipped(tmp_path, row, code):
    rows = f"{ROW}\n{row}\n{ROW}"
    problem = capture_error(load_rows, tmp_path, rows)
    location = problem.places[0]
    assert (problem.code, location.file, location.line) == (
        code,
        f"{tmp_path}/labels/train/a.txt",
        3,
    )
    assert load_rows(tmp_path, rows, skip_invalid=True).objects.box.tolist() == [BOX, BOX]


def test_invalid_row_in_later_shard_has_location(tmp_path):
    files = {f"{number:04}.txt": ROW for number in range(700)}
    write_tree(tmp_path, {**files, "0613.txt": f"{ROW}0 x"})
    location = capture_error(dtk.load, tmp_path).places[0]
    assert (location.file, location.line, location.detail) == (f"{tmp_path}/0613.txt", 2, "0 x")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("names: [no, on, 007, 1.10, 猫]", ["no", "on", "007", "1.10", "猫"]),
        ("names: {1: dog, '0': cat}", ["cat", "dog"]),
        ("nc: 2", ["class_0", "class_1"]),
    ],
)
def test_class_names_are_read_as_text(tmp_path, text, names):
    write_tree(tmp_path, {**PAIR, "data.yaml": f"train: images/train\n{text}"})
    assert dtk.load(tmp_path).categories.name.tolist() == names


ALIAS_EXPANSION = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (ALIAS_EXPANSION, "too-large"),
        ("a: &a [*a]", "too-large"),
        ("a: " + "[" * 100 + "]" * 100, "too-large"),
        ("#" * 5_000_000, "too-large"),
        ("nc: 3", "malformed"),
        ("kpt_shape: [17]", "malformed"),
        ("val: {a: b}", "malformed"),
        ("a: 2024-13-45", "malformed"),
        ("a: !!python/name:os.getcwd", "malformed"),
        ("a: [", "malformed"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_yaml_is_rejected(tmp_path, text, code):
    assert capture_error(load_rows, tmp_path, ROW, text).code == code


def test_mutated_files_give_dataset_or_dtk_error(tmp_path):
    random = np.random.default_rng(0)
    files = {
        "labels/train/a.txt": f"{ROW}0 .1 .1 .5 .1 .3 .9\n".encode(),
        "data.yaml": f"path: .\ntrain: [images/train]\nval: v.txt\nnc: 2\n{NAMES}".encode(),
        "v.txt": b"./images/train/a.jpg\n",
    }
    write_tree(tmp_path, PAIR)
    outcomes = set()
    for name in list(files) * 100:
        damaged = bytearray(files[name])
        for offset in random.integers(len(damaged), size=2):
            damaged[offset] = random.choice(list(b"\0\n\xff -.,:[]{}*&/\\e09"))
        try:
            outcomes.add(type(dtk.load(write_tree(tmp_path, {**files, name: bytes(damaged)}))))
        except dtk.DtkError:
            outcomes.add(dtk.DtkError)
    assert outcomes == {dtk.Dataset, dtk.DtkError}


def test_foreign_root_is_rebased_to_its_tail(tmp_path):
    config = f"path: /Users/user/project/data\ntrain: images/train\nval: images/train\n{NAMES}"
    files = {f"data/{name}": content for name, content in PAIR.items()}
    dataset = dtk.load(write_tree(tmp_path, {"data.yaml": config, **files}))
    assert get_split_image_names(dataset) == {"train": ["a"], "val": ["a"]}
    assert count_codes(dataset.problems) == {"path-rebased": 2}
    assert "split-leak" in count_codes(dtk.check(tmp_path).problems)


def test_absent_listed_directory_is_not_resolved_to_other_images(tmp_path):
    files = {"images/a.jpg": (200, 100), "labels/a.txt": ROW, "t.txt": "/gone/test/images/a.jpg"}
    write_tree(tmp_path, {"data.yaml": f"train: images\ntest: t.txt\n{NAMES}", **files})
    dataset = dtk.load(tmp_path)
    assert not dataset.images.has_image_file[dataset.splits["test"]].any()
    assert count_codes(dataset.problems, "warning") == {"missing-image": 1}


@pytest.mark.parametrize(
    ("name", "line"), [("obj.data", "{0} = data/{0}.txt"), ("data.yaml", "{0}: {0}.txt")]
)
def test_cvat_subsets_have_any_name(tmp_path, name, line):
    subsets, files = ["Train", "Validation", "night"], {"obj.names": "cat\ndog"}
    for subset in subsets:
        files[f"{subset}.txt"] = f"data/obj_{subset}_data/{subset}.jpg"
        files[f"obj_{subset}_data/{subset}.jpg"] = (200, 100)
        files[f"obj_{subset}_data/{subset}.txt"] = ROW
    names = NAMES if name == "data.yaml" else "names = data/obj.names\nbackup = backup/\n"
    files[name] = names + "\n".join(map(line.format, subsets))
    dataset = dtk.load(write_tree(tmp_path, files))
    actual = {split.lower(): names for split, names in get_split_image_names(dataset).items()}
    assert actual == {subset.lower(): [subset] for subset in subsets}
    assert (dataset.objects.box.tolist(), dataset.problems) == ([BOX] * 3, ())


@pytest.mark.parametrize("template", ["{}/a", "data/{}/a", "{}/labels/a", "labels/{}/a"])
def test_directories_name_splits_without_config(tmp_path, template):
    files = {f"{template.format(split)}.txt": ROW for split in ("train2017", "val2017")}
    actual = get_split_image_names(dtk.load(write_tree(tmp_path, files)))
    assert actual == {"train2017": ["train2017/a"], "val2017": ["val2017/a"]}


def test_oriented_boxes_in_pixels_with_class_names(tmp_path):
    files = {
        "data.yaml": f"train: ../train/images\n{NAMES}",
        "train/images/train_1.jpg": (200, 100),
        "train/labelTxt/train_1.txt": "100 20 160 50 150 70 90 40 dog 1\n0 0 0 1 1 1 1 0 cat 0",
    }
    dataset = dtk.load(write_tree(tmp_path, files))
    objects = dataset.objects
    assert objects.mask.get_segmentation(0) == [[100, 20, 160, 50, 150, 70, 90, 40]]
    assert objects.box.tolist() == [[90, 20, 70, 50], [0, 0, 1, 1]]
    assert (objects.category.tolist(), objects.difficult.tolist()) == ([1, 0], [1, 0])
    assert not count_codes(dataset.problems, "warning")


def test_label_file_without_image_is_omitted_if_others_have_one(tmp_path):
    write_tree(tmp_path / "set", {"labels/train/absent.txt": ROW, "labels/val/b.txt": ROW})
    dataset = load_rows(tmp_path / "set", ROW, "val: images/val")
    assert get_split_image_names(dataset) == {"train": ["a"], "val": ["b"]}
    assert count_codes(dataset.problems, "warning") == {"unlisted-labels": 1}
    write_tree(tmp_path, {"other/absent.png": (200, 100)})
    dataset = dtk.load(tmp_path / "set", split="train", images_dir=tmp_path / "other")
    assert dataset.objects.box.tolist() == [BOX, BOX]


@pytest.mark.parametrize("entry", ["images/test", "absent/images", "absent.txt"])
def test_other_splits_do_not_fail_a_strict_conversion(tmp_path, entry):
    write_tree(tmp_path / "set", {"images/test/b.jpg": (200, 100)})
    load_rows(tmp_path / "set", ROW, f"test: {entry}")
    dtk.convert(tmp_path / "set", tmp_path / "out.json", split="train", strict=True)
    assert dtk.load(tmp_path / "out.json").objects.box.tolist() == [BOX]


def test_keypoint_confidences_become_visibilities(tmp_path):
    rows = f"{ROW[:-1]} .5 .5 .97 .4 .4 .12 .6 .6 1\n{ROW[:-1]} .5 .5 2 .4 .4 1 0 0 0"
    dataset = load_rows(tmp_path / "set", rows, "kpt_shape: [3, 3]")
    assert dataset.objects.keypoints.items[2::3].tolist() == [2, 0, 2, 2, 1, 0]
    problem = capture_error(dtk.save, dataset, tmp_path / "out.json", strict=True)
    assert (problem.code, problem.count) == ("visibility-changed", 1)


def test_track_ids_are_attributes_and_not_scores(tmp_path):
    objects = load_rows(tmp_path, f"{ROW[:-1]} 1\n{ROW[:-1]} 7").objects
    assert objects.score is None
    assert [objects.attributes[row] for row in (0, 1)] == [{"track_id": 1}, {"track_id": 7}]


def test_reordered_class_list_is_rejected(tmp_path):
    names = write_tree(tmp_path, {"order.txt": "dog\ncat"}) / "order.txt"
    assert "class_order" in capture_error(load_rows, tmp_path / "set", ROW, names=names).hint


@pytest.mark.parametrize(
    ("rows", "other_rows"),
    [
        ("dog .5 .5 .2 .4", ""),
        (ROW.replace(" ", ","), ROW),
        (ROW.replace(".", ","), ROW),
        (f"\ufeff{ROW}", ROW),
        (f"{ROW}0 .1 .1 .5 .1 .3 .9", ""),
        (ROW, "0 .1 .1 .5 .1 .3 .9"),
    ],
)
def test_rows_that_ultralytics_rejects_are_read_with_a_warning(tmp_path, rows, other_rows):
    write_tree(tmp_path, {"images/train/b.jpg": (200, 100), "labels/train/b.txt": other_rows})
    objects = load_rows(tmp_path, rows).objects
    assert (objects.category[0], objects.box[0].tolist()) == (1, BOX)
    problem = get_problem(dtk.check(tmp_path).problems, "trainer-rejects")
    assert (problem.count, problem.places[0].file) == (1, f"{tmp_path}/labels/train/a.txt")


def test_yaml_merge_keys_and_boolean_keys(tmp_path):
    config = "base: &base\n  names: [no, =]\n  train: other\n<<: *base\non: 1\ntrain: images/train"
    dataset = dtk.load(write_tree(tmp_path, {**PAIR, "data.yaml": config}))
    assert (dataset.categories.name.tolist(), dataset.metadata["yolo"]["on"]) == (["no", "="], 1)
    assert get_split_image_names(dataset) == {"train": ["a"]}


def test_repeated_yaml_key_is_an_error_with_its_line(tmp_path):
    write_tree(tmp_path, {**PAIR, "data.yaml": "names:\n  0: cat\n  1: dog\n  '1': fox"})
    problem = capture_error(dtk.load, tmp_path)
    assert (problem.code, problem.places[0].line) == ("malformed", 4)


def test_ndjson(tmp_path):
    image = {"type": "image", "width": 200, "height": 100}
    annotations = {"boxes": [[1, 0.5, 0.5, 0.2, 0.4]]}
    records = [
        {"type": "dataset", "task": "detect", "class_names": {"0": "cat", "1": "dog"}},
        image | {"file": "a.jpg", "split": "val", "annotations": annotations},
        image | {"file": "b.jpg", "split": "train"},
        image | {"file": "c.jpg", "split": "val", "annotations": {"boxes": [[1, 0.5]]}},
    ]
    files = {"set.ndjson": "\n".join(map(json.dumps, records)), "images/val/a.jpg": (200, 100)}
    assert capture_error(dtk.load, write_tree(tmp_path, files)).places[0].line == 4
    for path in (tmp_path, tmp_path / "set.ndjson"):
        dataset = dtk.load(path, skip_invalid=True)
        assert get_split_image_names(dataset) == {"val": ["a"], "train": ["b"]}
        assert list_objects(dataset) == [("a.jpg", "dog", tuple(BOX))]
        assert dataset.images.has_image_file.tolist() == [True, False]
