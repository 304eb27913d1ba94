"""The bootstrap against duplicating the sampled images and evaluating them again."""

import random

import numpy as np
import pytest

import datasets_toolkit as dtk
from datasets_toolkit.diagnosis.bootstrap import sample_images
from datasets_toolkit.schema import Objects
from tests.evaluation.box_cases import generate_box_case, run_pycocotools, write_inputs
from tests.support import EXAMPLE


def resample_rows(table, sampled_images):
    """Return the rows of each sampled image, reindexed to its position in the sample."""
    rows = [np.flatnonzero(table.image == image) for image in sampled_images]
    image = np.repeat(np.arange(len(sampled_images), dtype=np.int32), list(map(len, rows)))
    return table.take(np.concatenate(rows)).with_columns(image=image)


def evaluate_resample(truth, detections, sampled_images, protocol):
    images = truth.images.take(sampled_images).with_columns(id=np.arange(len(sampled_images)))
    resampled_truth = dtk.Dataset(
        images=images,
        categories=truth.categories,
        objects=resample_rows(truth.objects, sampled_images),
        labels=None if truth.labels is None else resample_rows(truth.labels, sampled_images),
    )
    return dtk.evaluate(
        resampled_truth,
        resample_rows(detections, sampled_images).with_columns(images=images),
        protocol=protocol,
    )


def perturb_detections(detections, seed):
    rng = np.random.default_rng(seed)
    box = detections.box + rng.normal(0, 0.04, detections.box.shape) * np.tile(
        detections.box[:, 2:], 2
    )
    return detections.with_columns(box=box, score=rng.random(len(detections)))


def assert_matches_explicit_resampling(truth, detections_a, detections_b, protocol, resamples):
    result = dtk.compare(
        truth,
        detections_a,
        detections_b,
        protocol=protocol,
        resamples=resamples,
        seed=7,
        confidence=0.8,
    )
    samples = [sample_images(len(truth.images), 7, resample) for resample in range(resamples)]
    pairs = [
        [
            evaluate_resample(truth, detections, sampled_images, protocol)
            for detections in (detections_a, detections_b)
        ]
        for sampled_images in samples
    ]
    for name, actual in result.resampled.items():
        differences = [second.metrics[name] - first.metrics[name] for first, second in pairs]
        assert actual == pytest.approx(differences, abs=1e-12, nan_ok=True)
    by_class = np.array([second.by_class["AP"] - first.by_class["AP"] for first, second in pairs])
    for actual, differences in zip(result.class_intervals, by_class.T, strict=True):
        defined_differences = differences[~np.isnan(differences)]
        expected = (
            np.quantile(defined_differences, [0.1, 0.9])
            if len(defined_differences)
            else [np.nan] * 2
        )
        assert actual == pytest.approx(expected, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize(
    "protocol", ["coco", "voc2007", "voc2012", "imagenet", "lvis", "openimages"]
)
def test_bootstrap_matches_explicit_resampling_for_every_protocol(tmp_path, protocol):
    for seed in range(4):
        truth_path, detections_path = write_inputs(
            tmp_path, *generate_box_case(seed, difficult=True)
        )
        truth = dtk.load(truth_path)
        detections = dtk.load_detections(detections_path, truth)
        assert_matches_explicit_resampling(
            truth, perturb_detections(detections, 1), perturb_detections(detections, 2), protocol, 4
        )


def test_bootstrap_matches_explicit_resampling_on_real_detections(real_data):
    directory = real_data("coco-samples")
    truth = dtk.load(directory / "instances_val2014_100.json")
    detections = dtk.load_detections(directory / "results_bbox.json", truth)
    assert_matches_explicit_resampling(
        truth, perturb_detections(detections, 1), perturb_detections(detections, 2), "coco", 40
    )


def test_resampled_ap_matches_pycocotools(tmp_path):
    truth, results = generate_box_case(3)
    rng = random.Random(0)
    results = [record | {"score": rng.random()} for record in results]
    paths = write_inputs(tmp_path, truth, results)
    (tmp_path / "none.json").write_text("[]")
    actual = dtk.compare(paths[0], tmp_path / "none.json", paths[1], resamples=3).resampled["AP"]
    for resample, value in enumerate(actual):
        sampled_images = [
            truth["images"][index] for index in sample_images(len(truth["images"]), 0, resample)
        ]
        objects, detections = (
            [
                record | {"image_id": index}
                for index, image in enumerate(sampled_images)
                for record in records
                if record["image_id"] == image["id"]
            ]
            for records in (truth["annotations"], results)
        )
        resampled_truth = truth | {
            "images": [image | {"id": index} for index, image in enumerate(sampled_images)],
            "annotations": [record | {"id": index} for index, record in enumerate(objects, 1)],
        }
        assert value == pytest.approx(
            run_pycocotools(resampled_truth, detections).stats[0], abs=1e-12
        )


def test_image_sampling_is_uniform_and_seeded():
    samples = np.array([sample_images(10, 0, resample) for resample in range(2000)])
    assert np.bincount(samples.ravel()) == pytest.approx([2000] * 10, rel=0.1)
    assert (
        samples[5].tolist() == sample_images(10, 0, 5).tolist() != sample_images(10, 1, 5).tolist()
    )


def test_identical_model_has_zero_difference_and_perfect_model_always_wins():
    truth = dtk.load(EXAMPLE / "instances.json")
    detections = dtk.load_detections(EXAMPLE / "detections.json", truth)
    identical = dtk.compare(truth, detections, detections, resamples=50)
    assert (identical.difference, identical.interval, identical.b_wins) == (0, (0, 0), 0)
    objects = Objects(
        image=truth.objects.image, category=truth.objects.category, box=truth.objects.box
    )
    perfect_detections = dtk.Detections(
        **objects.get_columns(),
        score=np.ones(len(objects)),
        images=truth.images,
        categories=truth.categories,
    )
    improved = dtk.compare(truth, detections, perfect_detections, resamples=50)
    assert improved.difference == pytest.approx(1 - dtk.evaluate(truth, detections).metrics["AP"])
    assert 0 < improved.interval[0] < improved.difference < improved.interval[1]
    assert improved.b_wins == 1


def test_interval_is_nan_without_objects(tmp_path):
    truth, results = generate_box_case(1)
    paths = write_inputs(tmp_path, truth | {"annotations": []}, results)
    assert np.isnan(dtk.compare(*paths, paths[1], resamples=5).interval).all()
