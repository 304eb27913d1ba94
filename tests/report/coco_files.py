"""Writes small COCO files for the tests of reports, figures and drawing."""

import json

SPECIAL_NAMES = ["<script>alert(1)</script>", "=1+1", "[red]", "$x^$", "猫"]
"""Class names that HTML, a spreadsheet, a terminal, TeX or the default font could misrender."""


def write_coco_files(
    directory, class_names, objects, detections=(), file_names=("a.png",), size=(200, 100)
):
    """Write ground truth and detections, and return both paths.

    An object is `(image_index, class_index, box[, extra_fields])`, and a detection is
    `(image_index, class_index, box, score)`.
    """
    truth = {
        "images": [
            {"id": index, "file_name": file_name, "width": size[0], "height": size[1]}
            for index, file_name in enumerate(file_names)
        ],
        "categories": [{"id": index, "name": name} for index, name in enumerate(class_names)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": box} | dict(*extra)
            for number, (image, category, box, *extra) in enumerate(objects, 1)
        ],
    }
    results = [
        {"image_id": image, "category_id": category, "bbox": box, "score": score}
        for image, category, box, score in detections
    ]
    paths = directory / "truth.json", directory / "detections.json"
    for path, document in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(document))
    return paths


def write_special_names(directory):
    """Give each of `SPECIAL_NAMES` one object, a TP at confidence 0.9 and an FP at 0.2."""
    boxes = [[40 * index, 40, 20 + index, 20] for index in range(len(SPECIAL_NAMES))]
    objects = [(0, index, box) for index, box in enumerate(boxes)]
    true_positives = [(0, index, box, 0.9) for index, box in enumerate(boxes)]
    false_positives = [(0, index, boxes[index - 1], 0.2) for index in range(len(boxes))]
    return write_coco_files(directory, SPECIAL_NAMES, objects, true_positives + false_positives)
