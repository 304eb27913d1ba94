import pytest

import datasets_toolkit as dtk
from tests.formats.trials import expect_located_error
from tests.support import build_dataset, write_tree

TRUTH = build_dataset([[80, 30, 40, 40]], ["a.jpg", "b.jpg"], classes=["cat", "dog"])
NAMES = ["dog", "cat"]


def load_predictions(root, text, **options):
    write_tree(root, {"predict/labels/b.txt": text})
    return dtk.load_detections(root / "predict", TRUTH, **{"names": NAMES, **options})


@pytest.mark.parametrize(
    "row",
    [
        "1 .5 .5 .2 .4 .75",
        "1 .5 .5 .2 .4 .75 12",
        "1 .4 .3 .6 .3 .5 .7 .75",
        "1 .4 .3 .6 .3 .6 .7 .4 .7 .75 3",
        "1 .5 .5 .2 .4" + " .5 .5 .9" * 17 + " .75",
    ],
    ids=["box", "tracked", "polygon", "tracked oriented box", "pose"],
)
def test_every_kind_of_row_gives_its_box_and_score(tmp_path, row):
    detections = load_predictions(tmp_path, row)
    assert detections.box.tolist() == [[80, 30, 40, 40]]
    assert (detections.image[0], detections.category[0], detections.score[0]) == (1, 0, 0.75)


def test_yaml_class_list_gives_names_and_keypoint_shape(tmp_path):
    write_tree(tmp_path, {"d.yaml": "names: [dog, cat]\nkpt_shape: [2, 2]"})
    detections = load_predictions(
        tmp_path, "0 .5 .5 .2 .4 .5 .5 .4 .4 .3", names=tmp_path / "d.yaml"
    )
    assert (detections.category[0], detections.score[0]) == (1, 0.3)
    assert detections.keypoints[0].tolist() == [100, 50, 2, 80, 40, 2]


def test_invalid_boxes_are_unchanged(tmp_path):
    box = load_predictions(tmp_path, "0 .5 .5 -.2 .4 .9\n0 1 1 .5 .5 .8", format="yolo").box
    assert box.tolist() == [[120, 30, -40, 40], [150, 75, 100, 50]]


def test_no_predictions_at_all(tmp_path):
    (tmp_path / "labels").mkdir()
    assert len(dtk.load_detections(tmp_path / "labels", TRUTH)) == 0
    assert len(load_predictions(tmp_path, "")) == 0


@pytest.mark.parametrize(
    ("row", "options", "code", "expected"),
    [
        ("1 .5 .5 .2 .4", {}, "no-scores", {"mentions": "save_conf"}),
        ("1 .4 .3 .6 .3 .5 .7", {}, "no-scores", {"mentions": "save_conf"}),
        ("1 .5 .5 .2 .4 .9", {"names": None}, "needs-names", {"mentions": "names"}),
        ("2 .5 .5 .2 .4 .9", {}, "class-index", {"file": "b.txt", "line": 1}),
        ("1 .5 .5 .2 .4 .3", {"boxes": "cxcywh"}, "bad-option", {"mentions": "format='text'"}),
    ],
)
def test_ambiguous_predictions_are_errors(tmp_path, row, options, code, expected):
    with expect_located_error(dtk.DtkError, code, **expected):
        load_predictions(tmp_path, row, **options)


def test_the_score_is_that_of_the_same_detections_as_voc_results(real_data, tmp_path, cli):
    root = real_data("voc2007-test")
    voc_directory = next(root.rglob("Annotations")).parent
    truth = dtk.load(voc_directory)
    size = dict(
        zip(
            truth.images.names,
            zip(truth.images.width, truth.images.height, strict=True),
            strict=True,
        )
    )
    results = sorted(root.rglob("comp*_det_*.txt"), reverse=True)  # Not the truth's class order.
    rows = {}
    for index, file in enumerate(results):
        for name, score, *corners in map(str.split, file.read_text().splitlines()):
            left, top, right, bottom = map(float, corners)
            left, top, (width, height) = left - 1, top - 1, size[name]
            box = (left + right) / 2 / width, (top + bottom) / 2 / height
            box += (right - left) / width, (bottom - top) / height
            rows.setdefault(f"labels/{name}.txt", []).append(
                " ".join(map(str, (index, *box, score)))
            )
    write_tree(tmp_path, {name: "\n".join(lines) for name, lines in rows.items()})
    write_tree(tmp_path, {"model.names": "\n".join(file.stem.split("_")[-1] for file in results)})
    invocation = cli(
        "eval",
        voc_directory,
        tmp_path / "labels",
        "--det-names",
        tmp_path / "model.names",
        "--json",
    )
    assert invocation.json["metrics"]["AP"] == pytest.approx(
        0.6774832454120603, abs=1e-9
    )  # The devkit's.


@pytest.mark.parametrize("shape", [".5 .5 .2 .4", ".4 .3 .6 .3 .6 .7 .4 .7"])
def test_track_ids_are_not_scores(tmp_path, shape):
    rows = f"1 {shape} 1\n1 {shape} 3"
    with expect_located_error(dtk.DataError, "no-scores", line=2, mentions="track ids"):
        load_predictions(tmp_path, rows)
    detections = load_predictions(tmp_path, rows, score=0.5)
    assert detections.score.tolist() == [0.5, 0.5]
    assert detections.box.tolist() == [[80, 30, 40, 40]] * 2


def test_default_score_keeps_a_last_vertex_on_the_edge(tmp_path):
    detections = load_predictions(tmp_path, "1 .4 .3 .6 .3 .6 .5 .5 1", score=0.5)
    assert (detections.box.tolist(), detections.score.tolist()) == ([[80, 30, 40, 70]], [0.5])


@pytest.mark.parametrize("points", [".4 .4 .6 .6", ".4 .4 .9 .6 .6 .2"])
def test_poses_follow_the_keypoint_count_of_the_ground_truth(tmp_path, points):
    config = "val: images\nnames: [cat]\nkpt_shape: [2, 3]"
    files = {
        "truth/data.yaml": config,
        "truth/images/a.jpg": (200, 100),
        "truth/labels/a.txt": "0 .5 .5 .4 .4 .4 .4 2 .6 .6 2",
        "predict/a.txt": f"0 .5 .5 .4 .4 {points} .9",
    }
    write_tree(tmp_path, files)
    result = dtk.evaluate(
        tmp_path / "truth", tmp_path / "predict", task="keypoints", sigmas=[0.05, 0.05]
    )
    assert result.metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("prefix", ["", "val/", "images/val/"])
def test_flattened_names_of_validation_are_joined(tmp_path, prefix):
    truth = build_dataset([], [f"{prefix}{name}.jpg" for name in ("a/1", "b/1", "b/c/1")])
    write_tree(tmp_path, {f"labels/{name}.txt": "0 .5 .5 .2 .4 .9" for name in ("b_1", "b_c_1")})
    assert dtk.load_detections(tmp_path, truth, names=["cat"]).image.tolist() == [1, 2]
