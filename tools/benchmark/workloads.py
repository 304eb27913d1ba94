"""Seeded synthetic datasets with the sizes of public ones. Each is written once."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 640, 480


class WorkloadSpec(NamedTuple):
    image_count: int
    object_count: int
    class_count: int
    detections_per_image: int
    polygon_points: int = 0
    result_key: str = "bbox"
    with_boxes: bool = False
    has_float32_digits: bool = False
    federated: bool = False
    max_box_size: float = 420
    crowd_fraction: float = 0.01
    min_noise_scale: float = 0


VAL = WorkloadSpec(5_000, 37_000, 80, 100, polygon_points=25)
KEYPOINTS = WorkloadSpec(5_000, 11_000, 1, 20, polygon_points=25, result_key="keypoints")
DENSE = WorkloadSpec(100, 100_000, 1, 3_000, max_box_size=40)
WORKLOAD_SPECS = {
    "val": VAL,
    "val-tenfold": VAL._replace(image_count=50_000, object_count=370_000),
    "val-float32": VAL._replace(has_float32_digits=True),
    "masks": VAL._replace(result_key="segmentation"),
    "masks-boxed": VAL._replace(result_key="segmentation", with_boxes=True),
    "keypoints": KEYPOINTS,
    "keypoints-boxed": KEYPOINTS._replace(with_boxes=True),
    "keypoints-float32": KEYPOINTS._replace(with_boxes=True, has_float32_digits=True),
    "lvis": WorkloadSpec(5_000, 61_000, 1_203, 300, polygon_points=25, federated=True),
    # The objects and detections per image are those of "objects365" and of "val".
    "classes-365": WorkloadSpec(30_000, 450_000, 365, 100),
    "objects365": WorkloadSpec(80_000, 1_200_000, 365, 30),
    "dense": DENSE,
    # AP and precision are low enough to start the search for a likely mismatch.
    "dense-weak": DENSE._replace(min_noise_scale=0.2),
    # No crowds, since converters disagree on whether to write them.
    "convertible": VAL._replace(detections_per_image=0, crowd_fraction=0),
    "train": WorkloadSpec(118_000, 860_000, 80, 0, polygon_points=25),
}


def write_coco(directory: Path, spec: WorkloadSpec, seed: int = 0) -> None:
    """Write `truth.json` to `directory`, and `results.json` if `spec` has detections."""
    rng = np.random.default_rng(seed)
    image_ids = np.sort(rng.choice(spec.image_count * 100, spec.image_count, replace=False)) + 1
    # Objects per image and per class are long-tailed; dense workloads are uniform over images.
    image_weights = rng.gamma(
        1.2 if spec.object_count < 100 * spec.image_count else 1e4, size=spec.image_count
    )
    image = rng.choice(spec.image_count, spec.object_count, p=image_weights / image_weights.sum())
    category = _sample_classes(rng, spec, spec.object_count)
    box = _generate_boxes(rng, spec, spec.object_count).round(2)
    columns = {}
    if spec.polygon_points:
        rings = _generate_polygons(rng, box, spec.polygon_points).round(2)
        columns["segmentation"] = ([ring.tolist()] for ring in rings)
    points = _generate_keypoints(rng, box) if spec.result_key == "keypoints" else None
    if points is not None:
        columns["num_keypoints"] = (points[..., 2] > 0).sum(axis=1).tolist()
        columns["keypoints"] = points.astype(int).reshape(len(box), -1).tolist()
    columns["area"] = (box[:, 2] * box[:, 3] * 0.7).tolist()
    if not spec.federated:
        columns["iscrowd"] = (rng.random(len(box)) < spec.crowd_fraction).astype(int).tolist()
    columns |= {
        "image_id": image_ids[image].tolist(),
        "bbox": box.tolist(),
        "category_id": (category + 1).tolist(),
        "id": range(1, len(box) + 1),
    }
    header = {
        "info": {"description": "made up"},
        "licenses": [],
        "images": _generate_images(rng, spec, image_ids, image, category),
        "categories": _generate_categories(spec),
    }
    with open(directory / "truth.json", "w") as file:
        file.write(json.dumps(header)[:-1] + ', "annotations": ')
        _write_records(file, columns)
        file.write("}")
    if spec.detections_per_image:
        with open(directory / "results.json", "w") as file:
            _write_records(
                file, _generate_results(rng, spec, image_ids, image, category, box, points)
            )


def write_image_files(directory: Path, names: list[str]) -> None:
    from PIL import Image

    jpeg_buffer = io.BytesIO()
    Image.new("L", (WIDTH, HEIGHT)).save(jpeg_buffer, "JPEG")
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).write_bytes(jpeg_buffer.getvalue())


def write_imagenet_tree(directory: Path, file_count: int) -> None:
    rng = np.random.default_rng(0)
    for index in range(file_count):
        wnid = f"n{index // 1000 % 200:08}"
        class_directory = directory / "Annotations/DET/train" / f"part{index // 200_000}" / wnid
        if index % 1000 == 0:
            class_directory.mkdir(parents=True)
        objects = "".join(
            f"\t<object>\n\t\t<name>{wnid}</name>\n\t\t<bndbox>\n\t\t\t<xmin>{x}</xmin>\n"
            f"\t\t\t<xmax>{x + w}</xmax>\n\t\t\t<ymin>{y}</ymin>\n\t\t\t<ymax>{y + h}</ymax>\n"
            "\t\t</bndbox>\n\t</object>\n"
            for x, y, w, h in rng.integers(5, 230, (1 + (index % 16 == 0), 4)).tolist()
        )
        (class_directory / f"{wnid}_{index}.xml").write_text(
            f"<annotation>\n\t<folder>{wnid}</folder>\n\t<filename>{wnid}_{index}</filename>\n"
            "\t<source>\n\t\t<database>made up</database>\n\t</source>\n\t<size>\n"
            f"\t\t<width>{WIDTH}</width>\n\t\t<height>{HEIGHT}</height>\n\t</size>\n"
            f"{objects}</annotation>\n"
        )


def _write_records(file, columns):
    rows = zip(*columns.values(), strict=True)
    file.write("[")
    for index, row in enumerate(rows):
        file.write(", " * bool(index) + json.dumps(dict(zip(columns, row, strict=True))))
    file.write("]")


def _sample_classes(rng, spec, count):
    weight = 1 / np.arange(1, spec.class_count + 1)
    return rng.choice(spec.class_count, count, p=weight / weight.sum())


def _generate_boxes(rng, spec, count):
    scale = np.exp(rng.uniform(np.log(8), np.log(spec.max_box_size), (count, 1)))
    size = np.minimum(scale * rng.uniform(0.6, 1.4, (count, 2)), [WIDTH - 1, HEIGHT - 1])
    return np.hstack([rng.random((count, 2)) * ([WIDTH, HEIGHT] - size), size])


def _generate_polygons(rng, box, vertex_count):
    angle = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    unit_vertices = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    unit_vertices = unit_vertices * rng.uniform(0.9, 1, (len(box), vertex_count, 1))
    return (box[:, None, :2] + box[:, None, 2:] * (1 + unit_vertices) / 2).reshape(len(box), -1)


def _generate_keypoints(rng, box):
    xy = box[:, None, :2] + box[:, None, 2:] * rng.random((len(box), 17, 2))
    visibility = rng.choice(3, (len(box), 17, 1), p=[0.3, 0.1, 0.6]) * (
        rng.random((len(box), 1, 1)) < 0.6
    )
    return np.concatenate([xy.round() * (visibility > 0), visibility], axis=2)


def _generate_images(rng, spec, image_ids, image, category):
    records = [
        {
            "license": 1,
            "file_name": f"{image_id:012}.jpg",
            "coco_url": f"http://example.org/made-up/pictures/{image_id:012}.jpg",
            "height": HEIGHT,
            "width": WIDTH,
            "date_captured": "2020-01-01 12:00:00",
            "flickr_url": f"http://example.org/made-up/originals/{image_id:024}.jpg",
            "id": image_id,
        }
        for image_id in image_ids.tolist()
    ]
    if spec.federated:
        present_ids_by_image = [set() for _ in records]
        for row, label in zip(image.tolist(), (category + 1).tolist(), strict=True):
            present_ids_by_image[row].add(label)
        for record, present_ids in zip(records, present_ids_by_image, strict=True):
            record["neg_category_ids"] = sorted(
                set((_sample_classes(rng, spec, 12) + 1).tolist()) - present_ids
            )
            record["not_exhaustive_category_ids"] = [
                category_id for category_id in sorted(present_ids) if rng.random() < 0.1
            ]
    return records


def _generate_categories(spec):
    records = [{"id": index + 1, "name": f"class{index}"} for index in range(spec.class_count)]
    for index, record in enumerate(records):
        if spec.federated:
            record["frequency"] = "fcr"[3 * index // spec.class_count]
        if spec.result_key == "keypoints":
            record |= {
                "keypoints": [f"point{point_index}" for point_index in range(17)],
                "skeleton": [],
            }
    return records


def _generate_results(rng, spec, image_ids, truth_image, truth_category, truth_box, truth_points):
    """Return result columns: up to 4 noisy detections per object, plus low-score random boxes."""
    per_image = spec.detections_per_image
    image = np.repeat(np.arange(spec.image_count), per_image)
    order = np.argsort(truth_image, kind="stable")
    counts = np.bincount(truth_image, minlength=spec.image_count)
    index_in_image = np.tile(np.arange(per_image), spec.image_count)
    targets_object = (index_in_image < 4 * counts[image]) & (rng.random(len(image)) < 0.75)
    first_object = (np.cumsum(counts) - counts)[image]
    target_object = order[
        (first_object + index_in_image % counts[image].clip(1)).clip(max=len(order) - 1)
    ]
    noise_scale = spec.min_noise_scale + rng.gamma(2, 0.06, len(image))
    target_box = truth_box[target_object]
    noise = rng.normal(size=target_box.shape) * noise_scale[:, None]
    perturbed_box = target_box + noise * np.tile(target_box[:, 2:], 2)
    box = np.where(
        targets_object[:, None], perturbed_box, _generate_boxes(rng, spec, len(image))
    ).clip([0, 0, 2, 2])
    has_correct_class = targets_object & (rng.random(len(image)) < 0.85)
    category = np.where(
        has_correct_class, truth_category[target_object], _sample_classes(rng, spec, len(image))
    )
    score = rng.beta(1, 9, len(image))
    score = np.where(
        has_correct_class, np.exp(-5 * noise_scale) * rng.beta(5, 1, len(image)), score
    )

    def convert_to_json_numbers(values, decimals):
        return (
            values.astype(np.float32) if spec.has_float32_digits else values.round(decimals)
        ).tolist()

    columns = {"image_id": image_ids[image].tolist(), "category_id": (category + 1).tolist()}
    if spec.result_key == "bbox" or spec.with_boxes:
        columns["bbox"] = convert_to_json_numbers(box, 2)
    if spec.result_key == "segmentation":
        from pycocotools import mask

        rings = (ring.tolist() for ring in _generate_polygons(rng, box, 12))
        rles = (mask.frPyObjects([ring], HEIGHT, WIDTH)[0] for ring in rings)
        columns["segmentation"] = ({**rle, "counts": rle["counts"].decode()} for rle in rles)
    elif spec.result_key == "keypoints":
        points = np.where(
            targets_object[:, None, None],
            truth_points[target_object],
            _generate_keypoints(rng, box),
        )
        points[..., :2] += (
            rng.normal(size=(len(box), 17, 2)) * (noise_scale * box[:, 2] / 3)[:, None, None]
        )
        points[..., 2] = 1
        columns["keypoints"] = convert_to_json_numbers(points.reshape(len(box), -1), 2)
    return columns | {"score": convert_to_json_numbers(score, 5)}
