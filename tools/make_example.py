"""Generates fixtures/example: images of shapes, their ground truth, and synthetic detections.

Run as `python tools/make_example.py [OUTPUT_DIRECTORY]`. It does not import the toolkit, so that
the VOC and COCO files are independent of its readers and writers.
"""

import json
import random
import sys
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

CLASSES = ("circle", "square", "triangle")
COLOURS = ((214, 69, 65), (52, 120, 198), (60, 160, 95), (235, 170, 50), (140, 90, 180))
BACKGROUND = (238, 236, 230)
WIDTH, HEIGHT = 256, 192
SHAPES_PER_IMAGE = (3, 4, 2, 5, 1, 3, 0, 4, 3, 2, 5, 4)
DIFFICULT = {(4, 5), (8, 4)}
"""1-based (image, shape) numbers of the difficult objects, which are drawn in low contrast."""


class Shape(NamedTuple):
    category: str
    box: tuple[float, float, float, float]
    """`x, y, w, h`, continuous and 0-based."""
    difficult: bool = False
    score: float = 1.0


def generate_box(rng, size):
    return rng.randrange(WIDTH - size), rng.randrange(HEIGHT - size), size, size


def is_touching(first, second):
    return all(
        first[axis] <= second[axis] + second[axis + 2]
        and second[axis] <= first[axis] + first[axis + 2]
        for axis in (0, 1)
    )


def generate_truth(rng, image_number, shape_count):
    shapes = []
    while len(shapes) < shape_count:
        box = generate_box(rng, rng.choice((18, 24, 30, 40, 52, 66, 104)))
        if not any(is_touching(box, shape.box) for shape in shapes):
            shapes.append(
                Shape(rng.choice(CLASSES), box, (image_number, len(shapes) + 1) in DIFFICULT)
            )
    return shapes


def simulate_detections(rng, truth):
    """Return detections with some FNs, wrong classes, duplicates and background FPs."""

    def generate_detection(category, box, noise_scale, min_score, max_score):
        x, y, w, h = (value + rng.gauss(0, noise_scale * box[2]) for value in box)
        x, y = max(x, 0), max(y, 0)
        box = x, y, min(w, WIDTH - x), min(h, HEIGHT - y)
        score = round(rng.uniform(min_score, max_score), 3)
        return Shape(category, tuple(round(float(value), 1) for value in box), score=score)

    detections = []
    for shape in truth:
        outcome_sample = rng.random()
        if outcome_sample < 0.74:
            detections.append(generate_detection(shape.category, shape.box, 0.04, 0.5, 0.99))
        elif outcome_sample < 0.84:
            detections.append(generate_detection(shape.category, shape.box, 0.22, 0.3, 0.8))
        elif outcome_sample < 0.92:
            other_classes = [name for name in CLASSES if name != shape.category]
            detections.append(
                generate_detection(rng.choice(other_classes), shape.box, 0.04, 0.3, 0.8)
            )
        if outcome_sample < 0.12:
            detections.append(generate_detection(shape.category, shape.box, 0.06, 0.2, 0.6))
    if rng.random() < 0.5:
        detections.append(
            generate_detection(rng.choice(CLASSES), generate_box(rng, 36), 0, 0.05, 0.7)
        )
    return detections


def draw_image(rng, shapes, path):
    image = Image.new("RGB", (WIDTH, HEIGHT), BACKGROUND)
    canvas = ImageDraw.Draw(image)
    for shape in shapes:
        x, y, w, h = shape.box
        right, bottom = x + w - 1, y + h - 1
        colour = (222, 220, 212) if shape.difficult else rng.choice(COLOURS)
        if shape.category == "circle":
            canvas.ellipse((x, y, right, bottom), colour)
        elif shape.category == "square":
            canvas.rectangle((x, y, right, bottom), colour)
        else:
            canvas.polygon(((x, bottom), (right, bottom), ((x + right) / 2, y)), colour)
    image.save(path, quality=85, optimize=True)


def convert_to_voc_corners(box):
    """Return 1-based, inclusive `xmin, ymin, xmax, ymax`."""
    x, y, w, h = box
    return [round(value, 1) for value in (x + 1, y + 1, x + w, y + h)]


def format_voc_xml(name, shapes):
    objects = "".join(
        f"""\t<object>
\t\t<name>{shape.category}</name>
\t\t<difficult>{shape.difficult:d}</difficult>
\t\t<bndbox>
\t\t\t<xmin>{xmin}</xmin>
\t\t\t<ymin>{ymin}</ymin>
\t\t\t<xmax>{xmax}</xmax>
\t\t\t<ymax>{ymax}</ymax>
\t\t</bndbox>
\t</object>
"""
        for shape in shapes
        for xmin, ymin, xmax, ymax in [convert_to_voc_corners(shape.box)]
    )
    return f"""<annotation>
\t<folder>VOC2007</folder>
\t<filename>{name}.jpg</filename>
\t<source>
\t\t<database>Drawn shapes</database>
\t</source>
\t<size>
\t\t<width>{WIDTH}</width>
\t\t<height>{HEIGHT}</height>
\t\t<depth>3</depth>
\t</size>
\t<segmented>0</segmented>
{objects}</annotation>
"""


def write_voc(output_directory, truth, detections):
    for name, shapes in truth.items():
        write_text(
            output_directory / "VOC2007" / "Annotations" / f"{name}.xml",
            format_voc_xml(name, shapes),
        )
    write_text(
        output_directory / "VOC2007/ImageSets/Main/test.txt", "".join(f"{name}\n" for name in truth)
    )
    for category in CLASSES:
        lines = [
            " ".join(map(str, [name, shape.score, *convert_to_voc_corners(shape.box)])) + "\n"
            for name, shapes in detections.items()
            for shape in shapes
            if shape.category == category
        ]
        write_text(output_directory / "results" / f"comp4_det_test_{category}.txt", "".join(lines))


def iter_coco_records(by_image):
    for name, shapes in by_image.items():
        for shape in shapes:
            category = CLASSES.index(shape.category) + 1
            yield shape, {"image_id": int(name), "category_id": category, "bbox": shape.box}


def write_coco(output_directory, truth, detections):
    tables = {
        "images": [
            {"id": int(name), "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT}
            for name in truth
        ],
        "annotations": [
            {"id": number, **record}
            | {"area": shape.box[2] * shape.box[3], "iscrowd": 0, "difficult": int(shape.difficult)}
            for number, (shape, record) in enumerate(iter_coco_records(truth), 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)],
    }
    members = ['"info": {"description": "Drawn shapes"}']
    members += [f'"{key}": {format_json_array(records)}' for key, records in tables.items()]
    write_text(output_directory / "instances.json", "{\n" + ",\n".join(members) + "\n}\n")
    results = [record | {"score": shape.score} for shape, record in iter_coco_records(detections)]
    write_text(output_directory / "detections.json", format_json_array(results) + "\n")


def format_json_array(records):
    return "[\n  " + ",\n  ".join(map(json.dumps, records)) + "\n]"


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="\n")


def main(output_directory):
    rng = random.Random(7)
    truth = {
        f"{number:06d}": generate_truth(rng, number, count)
        for number, count in enumerate(SHAPES_PER_IMAGE, 1)
    }
    detections = {name: simulate_detections(rng, shapes) for name, shapes in truth.items()}
    write_voc(output_directory, truth, detections)
    write_coco(output_directory, truth, detections)
    image_directory = output_directory / "VOC2007" / "JPEGImages"
    image_directory.mkdir(exist_ok=True)
    for name, shapes in truth.items():
        draw_image(rng, shapes, image_directory / f"{name}.jpg")


if __name__ == "__main__":
    default_directory = Path(__file__).parent.parent / "fixtures" / "example"
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else default_directory)
