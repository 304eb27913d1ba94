import contextlib
import io
import json
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import datasets_toolkit as dtk
from datasets_toolkit.evaluation import timing
from tests.evaluation.box_cases import write_inputs
from tests.evaluation.shape_cases import (
    build_coco_truth,
    generate_keypoint_case,
    generate_mask_case,
)
from tests.evaluation.streaming.cases import (
    assert_evaluations_equal,
    count_evaluation_codes,
    split_by_image,
)
from tests.support import EXAMPLE, EXIF_ORIENTATION, assert_contains, expect_error

VOC = EXAMPLE / "VOC2007"
EMPTY_PREDICTION = {"boxes": [], "labels": [], "scores": []}


def write_inputs_with_images(directory, truth, results=()):
    for image in truth["images"]:
        Image.new("L", (image["width"], image["height"])).save(directory / image["file_name"])
    return write_inputs(directory, truth, list(results))


def make_replay_detector(predictions):
    prediction_cycle = cycle(predictions)
    return lambda image: next(prediction_cycle)


def test_timing_excludes_warmup_and_includes_device_sync(tmp_path, monkeypatch):
    truth, _ = write_inputs_with_images(tmp_path, build_coco_truth([{}], [(10, 10)] * 5))
    clock_seconds, queued_seconds, call_seconds = [0.0], [], iter([9, 9, 0.1, 0.2, 0.7])
    monkeypatch.setattr(timing, "perf_counter", lambda: clock_seconds[0])
    original_open = Image.open

    def open_slowly(path):
        clock_seconds[0] += 0.05
        return original_open(path)

    def detect(images):
        assert {image.mode for image in images} == {"RGB"}
        queued_seconds.append(next(call_seconds))
        return [EMPTY_PREDICTION] * len(images)

    def wait_for_device():
        clock_seconds[0] += sum(queued_seconds)
        queued_seconds.clear()

    monkeypatch.setattr(Image, "open", open_slowly)
    speed = dtk.run(
        truth, detect, warmup=2, batch_size=2, sync=wait_for_device, images_dir=tmp_path
    ).speed
    assert (speed.fps, speed.fps_with_decoding) == pytest.approx((5 / 1.0, 5 / 1.25))
    # The 90th percentile of three calls lies 0.8 of the way from the second to the third.
    expected = {"mean": 1000 / 3, "p50": 200, "p90": 600, "p95": 650, "p99": 690, "max": 700}
    assert speed.latency_ms == pytest.approx(expected)
    assert speed.decoding_ms == pytest.approx(dict.fromkeys(expected, 50))


@pytest.mark.parametrize("format", ["coco", "voc", "imagenet", "yolo", "cvat", "labelme"])
def test_saved_detections_give_same_metrics_for_every_truth_format(format, tmp_path):
    source = dtk.load(VOC, split="test")
    dtk.save(source, tmp_path / "truth", format, images="copy")
    truth, rng = dtk.load(tmp_path / "truth"), np.random.default_rng(0)
    objects, names = truth.objects, truth.categories.name
    predictions = []
    for row in range(len(truth.images)):
        rows = np.flatnonzero(objects.image == row).repeat(2)
        predictions.append(
            {
                "boxes": (objects.box[rows] + rng.normal(0, 3, (len(rows), 4))).astype(np.float32),
                "labels": [*names[objects.category[rows[1:]]], "unicorn"][: len(rows)],
                "scores": rng.integers(4, size=len(rows)) / 3,
            }
        )
    output_path = tmp_path / "detections.json"
    result = dtk.run(
        tmp_path / "truth",
        make_replay_detector(predictions),
        warmup=0,
        out=output_path,
        det_boxes="xywh",
    )
    expected = dtk.evaluate(tmp_path / "truth", output_path)
    assert 0.1 < expected.metrics["AP"] < 1
    np.testing.assert_equal(result.evaluation.metrics, expected.metrics)
    np.testing.assert_equal(result.evaluation.by_class, expected.by_class)
    assert "unknown-category" in count_evaluation_codes(result)


@pytest.mark.parametrize("task", ["segm", "keypoints"])
@pytest.mark.parametrize("seed", range(3))
def test_masks_and_keypoints_match_saved_file_and_pycocotools(task, seed, tmp_path):
    rng = np.random.default_rng(seed)
    truth, results = (
        generate_mask_case(rng, with_boxes=False)
        if task == "segm"
        else generate_keypoint_case(rng, 17, with_boxes=False)
    )
    paths = write_inputs_with_images(tmp_path, truth, results)
    output_path = tmp_path / "detections.json"
    detect = make_replay_detector(
        [prediction for prediction, _ in split_by_image(truth, results, task)]
    )
    result = dtk.run(paths[0], detect, warmup=0, task=task, out=output_path, images_dir=tmp_path)
    assert_evaluations_equal(result.evaluation, dtk.evaluate(*paths))
    assert_evaluations_equal(result.evaluation, dtk.evaluate(paths[0], output_path))
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(paths[0])
        reference = COCOeval(coco, coco.loadRes(str(output_path)), task)
        reference.evaluate(), reference.accumulate(), reference.summarize()
    assert result.evaluation.metrics["AP"] == pytest.approx(reference.stats[0], abs=1e-12)


def test_normalised_boxes_are_saved_in_pixels(tmp_path):
    truth, _ = write_inputs_with_images(
        tmp_path, build_coco_truth([{"bbox": [10, 5, 20, 10]}], [(20, 40)])
    )
    prediction = {"boxes": [[0.5, 0.5, 0.5, 0.5]], "labels": [0], "scores": [1]}
    options = {"det_boxes": "cxcywh", "normalised": True, "det_names": ["class 1"]}
    output_path = tmp_path / "detections.json"
    dtk.run(
        dtk.load(truth), lambda image: prediction, out=output_path, images_dir=tmp_path, **options
    )
    expected = {"image_id": 1, "category_id": 1, "bbox": [10, 5, 20, 10], "score": 1}
    assert json.loads(output_path.read_text()) == [expected]


@pytest.mark.parametrize(
    ("declared_size", "expected_size", "codes"),
    [
        ((40, 20), (40, 20), set()),
        ((20, 40), (20, 40), {"exif-rotation"}),
        ((9, 9), (20, 40), {"exif-rotation", "size-mismatch"}),
    ],
)
def test_exif_orientation_is_applied_to_match_declared_size(
    declared_size, expected_size, codes, tmp_path
):
    truth, _ = write_inputs_with_images(tmp_path, build_coco_truth([{}], [declared_size[::-1]]))
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "1.jpg", exif=exif)
    sizes = set()
    result = dtk.run(
        truth, lambda image: sizes.add(image.size) or EMPTY_PREDICTION, images_dir=tmp_path
    )
    assert sizes == {expected_size}
    assert count_evaluation_codes(result).keys() - {"no-detections"} == codes


@pytest.mark.parametrize("code", ["missing-image", "unreadable-image"])
def test_invalid_image_file_raises_or_counts_as_false_negatives(code, tmp_path):
    truth, _ = write_inputs_with_images(
        tmp_path, build_coco_truth([{}, {"image_id": 2}], [(10, 10)] * 2)
    )
    (tmp_path / "1.jpg").write_text("not an image")
    if code == "missing-image":
        (tmp_path / "1.jpg").unlink()
    detect = make_replay_detector([{"boxes": [[2, 2, 6, 6]], "labels": [1], "scores": [1]}])
    options = {"images_dir": tmp_path, "protocol": "voc2012"}
    with expect_error(dtk.DataError, code, "1.jpg"):
        dtk.run(truth, detect, **options)
    result = dtk.run(truth, detect, skip_invalid=True, **options)
    assert (result.evaluation.metrics["AP"], count_evaluation_codes(result)) == (0.5, {code: 1})
    assert result.detections.image.tolist() == [1]


class TestRunCommand:
    SOURCE = """
def detect(image):
    print("model log")
    return {"boxes": [[0, 0, *image.size]], "labels": ["circle"], "scores": [0.5]}
def raise_error(image):
    raise OSError("out of memory")
def omit_scores(image):
    return {"boxes": [[0, 0, 1, 1]], "labels": ["circle"]}
def return_empty_batch(images):
    return []
def detect_nothing(image):
    return {"boxes": [], "labels": [], "scores": []}
number = 3
"""

    @pytest.fixture(autouse=True)
    def model_directory(self, tmp_path, monkeypatch):
        (tmp_path / "my_model.py").write_text(self.SOURCE)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        yield
        sys.modules.pop("my_model", None)

    @pytest.mark.parametrize("detector", ["my_model:detect", "my_model.py:detect_nothing"])
    def test_json_and_saved_file_agree_with_eval(self, cli, detector):
        arguments = "--split", "test", "--iou", "0.01", "--json"
        actual = cli("run", VOC, detector, "--out", "detections.json", *arguments).json
        expected = cli("eval", VOC, "detections.json", *arguments).json
        assert {key: actual[key] for key in expected} == expected
        image_names = (VOC / "ImageSets/Main/test.txt").read_text().split()
        assert actual["speed"]["images"] == actual["speed"]["calls"] == len(image_names)

    def test_text_output_fits_80_columns(self, cli):
        invocation = cli("run", VOC, "my_model:detect", "--split", "test")
        assert "voc2007" in invocation.out.splitlines()[0] and "FPS" in invocation.out
        assert "model log" not in invocation.out
        assert max(map(len, invocation.out.splitlines())) <= 80

    @pytest.mark.parametrize(
        ("arguments", "status", "code", "values"),
        [
            (["my_model"], 2, "bad-option", ["my_model", "module:function"]),
            (["absent:detect"], 2, "bad-function", ["ModuleNotFoundError", "'absent'"]),
            (["absent.py:detect"], 2, "not-found", ["absent.py"]),
            (["my_model:absent"], 2, "bad-function", ["AttributeError", "'absent'"]),
            (["my_model:number"], 2, "bad-function", ["my_model:number"]),
            (
                ["my_model:raise_error"],
                1,
                "detector-failed",
                ["my_model.py, line 6: OSError: out of memory"],
            ),
            (["my_model:omit_scores"], 1, "missing-field", ["scores"]),
            (["my_model:return_empty_batch", "--batch-size", "2"], 1, "malformed", [0, 2]),
            (["my_model:detect", "--warmup", "-1"], 2, "bad-option", ["warmup"]),
            (["my_model:raise_error", "--task", "segm"], 1, "missing-mask", ["VOC2007"]),
        ],
    )
    def test_failure_is_reported_and_writes_no_output(self, cli, arguments, status, code, values):
        invocation = cli("run", VOC, *arguments, "--split", "test", "--out", "detections.json")
        assert invocation.status == status
        assert_contains(" ".join(invocation.err.split()), code, *values)
        assert not Path("detections.json").exists()

    def test_invalid_output_is_rejected_before_detector_runs(self, cli):
        shutil.copy(EXAMPLE / "instances.json", "truth.json")
        Path("old.json").write_text("[]")
        for arguments in (["old.json"], ["truth.json", "--force"], ["a.txt"], ["old.json/a.json"]):
            invocation = cli(
                "run", "truth.json", "my_model:raise_error", "--json", "--out", *arguments
            )
            assert invocation.status == 2
            assert "output" in invocation.json["problems"][0]["code"]


@pytest.mark.parametrize("return_value", [None, [EMPTY_PREDICTION]])
def test_unbatched_detector_must_return_dict(return_value):
    with expect_error(dtk.DataError, "malformed", ".jpg", type(return_value).__name__):
        dtk.run(VOC, lambda image: return_value)


def test_native_stdout_is_redirected_to_stderr(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import ctypes\n"
        "def detect(image):\n"
        "    ctypes.CDLL(None).puts(b'engine ready')\n"
        f"    return {EMPTY_PREDICTION}\n"
    )
    command = [sys.executable, "-c", "from datasets_toolkit.cli.main import main; main()", "run"]
    process = subprocess.run(
        [*command, VOC, f"{tmp_path}/noisy.py:detect", "--json"], capture_output=True, check=True
    )
    assert json.loads(process.stdout)["metrics"]["AP"] == 0 and b"engine ready" in process.stderr
