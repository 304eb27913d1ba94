"""Boxes are `(image, class, (xmin, ymin, xmax, ymax), is_group or score)`, in units of 1/32."""

import json
import warnings

import numpy as np
import pytest

import datasets_toolkit as dtk
from tests.evaluation.shape_cases import build_coco_truth, build_detection

# A chicken is both a bird and food.
ANCESTORS = {
    "animal": [],
    "bird": ["animal"],
    "chicken": ["animal", "bird", "food"],
    "dog": ["animal"],
    "food": [],
}
CLASSES = list(ANCESTORS)
BOX, DISJOINT_BOX, WIDE_BOX = (0, 0, 8, 8), (20, 20, 28, 28), (0, 0, 32, 16)


def build_node(name, *children):
    return {"LabelName": f"/m/{name}"} | ({"Subcategory": list(children)} if children else {})


HIERARCHY = build_node(
    "0bl9f",
    build_node("animal", build_node("bird", build_node("chicken")), build_node("dog")),
    build_node("food", build_node("chicken")),
)


def evaluate_ap(directory, boxes, labels, detections):
    """Write files in the challenge's layout, and return the AP of each class."""

    def write_csv(name, header, rows):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (directory / name).write_text("\n".join(lines) + "\n")

    def iter_records(rows):
        for image, name, (left, top, right, bottom), last_value in rows:
            yield (
                f"i{image}",
                f"/m/{name}",
                left / 32,
                right / 32,
                top / 32,
                bottom / 32,
                last_value,
            )

    (directory / "truth").mkdir(exist_ok=True)
    columns = "ImageID,LabelName,XMin,XMax,YMin,YMax"
    write_csv("truth/validation-annotations-bbox.csv", f"{columns},IsGroupOf", iter_records(boxes))
    write_csv(
        "truth/validation-annotations-human-imagelabels.csv",
        "ImageID,Source,LabelName,Confidence",
        [
            (f"i{image}", "verification", f"/m/{name}", confidence)
            for image, name, confidence in labels
        ],
    )
    write_csv(
        "truth/class-descriptions.csv",
        "LabelName,DisplayName",
        [(f"/m/{name}", name) for name in CLASSES],
    )
    (directory / "truth/hierarchy.json").write_text(json.dumps(HIERARCHY))
    write_csv("detections.csv", f"{columns},Score", iter_records(detections))
    evaluation = dtk.evaluate(directory / "truth", directory / "detections.csv")
    assert evaluation.protocol == "openimages"
    by_class = {
        category["name"]: category["AP"]
        for category in evaluation.categories
        if category["objects"]
    }
    assert evaluation.metrics["AP"] == pytest.approx(np.mean(list(by_class.values())))
    return by_class


def compute_area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def compute_intersection(first, second):
    return compute_area((*np.maximum(first, second)[:2], *np.minimum(first, second)[2:]))


def expand_hierarchy(boxes):
    return [
        (image, class_name, *box_and_flag)
        for image, name, *box_and_flag in boxes
        for class_name in (name, *ANCESTORS[name])
    ]


def compute_reference_ap(boxes, labels, detections):
    boxes = expand_hierarchy(boxes)
    verified = {(image, name) for image, name, *_ in boxes}
    for image, name, confidence in labels:
        descendants = [class_name for class_name in CLASSES if name in ANCESTORS[class_name]]
        verified.update(
            (image, class_name)
            for class_name in (name, *(ANCESTORS[name] if confidence else descendants))
        )
    by_class = {}
    for name in {box[1] for box in boxes}:
        matched_rows, true_positives = set(), []
        for image, detection_class, box, score in sorted(
            detections, key=lambda detection: -detection[3]
        ):
            if detection_class != name or (image, name) not in verified or not compute_area(box):
                continue
            # Each item is (overlap, -row), so that the first row wins a tie.
            object_overlaps, group_overlaps = [(0, 0)], [(0, 0)]
            for row, (*image_and_class, corners, is_group) in enumerate(boxes):
                if image_and_class == [image, name]:
                    intersection = compute_intersection(box, corners)
                    if is_group:
                        group_overlaps.append((intersection / compute_area(box), -row))
                    else:
                        union = compute_area(box) + compute_area(corners) - intersection
                        object_overlaps.append((intersection / union, -row))
            iou, best_object = max(object_overlaps)
            group_overlap, best_group = max(group_overlaps)
            if iou >= 0.5 and best_object not in matched_rows:
                matched_rows.add(best_object)
                true_positives.append(True)
            elif group_overlap < 0.5:
                true_positives.append(False)
            elif best_group not in matched_rows and score > 0:
                matched_rows.add(best_group)
                true_positives.append(True)
        precision = np.cumsum(true_positives) / np.arange(1, len(true_positives) + 1)
        precision_sum = sum(precision[index:].max() for index in np.flatnonzero(true_positives))
        by_class[name] = precision_sum / sum(box[1] == name for box in boxes)
    return by_class


def generate_case(rng, classes=CLASSES):
    def generate_corners(min_extent, max_extent):
        top_left = rng.integers(0, 6, 2) * 2
        return (
            *top_left.tolist(),
            *(top_left + rng.integers(min_extent, max_extent, 2) * 2).tolist(),
        )

    def sample_image_and_class():
        return int(rng.integers(5)), str(rng.choice(classes))

    boxes = [
        (*sample_image_and_class(), generate_corners(3, 9), int(rng.random() < 0.25))
        for _ in range(25)
    ]
    labels = [(image, sample_image_and_class()[1], int(rng.integers(2))) for image in range(5)]
    predictions = [(*sample_image_and_class(), generate_corners(0, 7)) for _ in range(50)]
    for image, name, box, _ in boxes * 3:
        shifted_box = tuple(np.add(box, rng.integers(0, 3, 4)).tolist())
        predictions.append((image, str(rng.choice([name, name, *ANCESTORS[name]])), shifted_box))
    scores = (rng.permutation(len(predictions)) / 128).tolist()  # Tie order is unspecified.
    return boxes, labels, [(*row, score) for row, score in zip(predictions, scores, strict=True)]


@pytest.mark.parametrize("seed", range(30))
def test_ap_matches_reference_implementation(seed, tmp_path):
    case = generate_case(np.random.default_rng(seed))
    assert evaluate_ap(tmp_path, *case) == pytest.approx(compute_reference_ap(*case), abs=1e-12)


def test_pre_expanded_truth_gives_same_ap(tmp_path):
    boxes, labels, detections = generate_case(np.random.default_rng(0))
    expected = compute_reference_ap(boxes, labels, detections)
    assert evaluate_ap(tmp_path, expand_hierarchy(boxes), labels, detections) == pytest.approx(
        expected
    )


def test_group_of_box_counts_once_and_further_matches_are_ignored(tmp_path):
    boxes = [(0, "food", WIDE_BOX, 1), (0, "food", BOX, 0)]
    # A TP on the single box; an FP; a duplicate, which matches the group; an ignored one.
    order = [BOX, DISJOINT_BOX, BOX, (20, 0, 24, 4)]
    detections = [(0, "food", box, 0.9 - index / 10) for index, box in enumerate(order)]
    assert evaluate_ap(tmp_path, boxes, [], detections) == {"food": pytest.approx((1 + 2 / 3) / 2)}


def test_hierarchy_expands_objects_but_not_detections(tmp_path):
    detections = [(0, "chicken", BOX, 0.9), (0, "food", BOX, 0.9)]
    ap_by_class = evaluate_ap(tmp_path, [(0, "chicken", BOX, 0)], [], detections)
    assert ap_by_class == {"chicken": 1, "food": 1, "bird": 0, "animal": 0}


@pytest.mark.parametrize(
    ("label", "is_verified"),
    [(("dog", 0), False), (("animal", 1), False), (("chicken", 0), False)]
    + [(label, True) for label in (("bird", 0), ("bird", 1), ("animal", 0), ("chicken", 1))],
)
def test_image_labels_verify_classes_through_hierarchy(label, is_verified, tmp_path):
    detections = [(1, "bird", BOX, 0.9), (0, "bird", BOX, 0.5)]
    ap_by_class = evaluate_ap(tmp_path, [(0, "bird", BOX, 0)], [(1, *label)], detections)
    assert ap_by_class["bird"] == (0.5 if is_verified else 1)


def compute_hotcoco_ap(boxes, detections):
    hotcoco = pytest.importorskip("hotcoco")

    def build_record(image, name, box):
        xywh = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
        return {"image_id": image + 1, "category_id": CLASSES.index(name) + 1, "bbox": xywh}

    objects = [build_record(*row[:3]) | {"is_group_of": bool(row[3])} for row in boxes]
    truth = hotcoco.COCO(build_coco_truth(objects, [(32, 32)] * 5, len(CLASSES)))
    coco_detections = truth.loadRes(
        [
            build_detection(**build_record(*detection[:3]), score=detection[3])
            for detection in detections
        ]
    )
    ids = {f"/m/{name}": index for index, name in enumerate(CLASSES, 1)}
    hierarchy = hotcoco.Hierarchy.from_dict(HIERARCHY, label_to_id=ids)
    evaluator = hotcoco.COCOeval(
        truth, coco_detections, "bbox", oid_style=True, hierarchy=hierarchy
    )
    with warnings.catch_warnings(action="ignore"):  # It warns about missing verified labels.
        evaluator.run()
    by_id = evaluator.results(per_class=True)["per_class"]
    return {
        name: by_id[key]
        for index, name in enumerate(CLASSES, 1)
        if (key := f"class {index}") in by_id
    }


@pytest.mark.parametrize("seed", range(10))
def test_ap_matches_hotcoco_where_it_follows_challenge_rules(seed, tmp_path):
    """hotcoco verifies every class everywhere, and keeps one parent for each class."""
    rng = np.random.default_rng(seed)
    boxes, _, detections = generate_case(rng, [name for name in CLASSES if name != "chicken"])
    labels = [(image, name, 0) for image in range(5) for name in CLASSES]

    def is_unambiguous(image, name, box, score):
        candidates = [row[2:] for row in expand_hierarchy(boxes) if row[:2] == (image, name)]
        object_matches = [
            3 * compute_intersection(box, other_box) >= compute_area(box) + compute_area(other_box)
            for other_box, is_group in candidates
            if not is_group
        ]
        group_matches = [
            2 * compute_intersection(box, other_box) >= compute_area(box)
            for other_box, is_group in candidates
            if is_group
        ]
        return compute_area(box) and score and sum(object_matches) < 2 and sum(group_matches) < 2

    detections = [detection for detection in detections if is_unambiguous(*detection)]
    actual = evaluate_ap(tmp_path, boxes, labels, detections)
    assert actual == pytest.approx(compute_hotcoco_ap(boxes, detections), abs=1e-12)


def test_detection_does_not_fall_back_to_second_best_object(tmp_path):
    boxes = [(0, "food", BOX, 0), (0, "food", (0, 0, 8, 10), 0)]
    detections = [(0, "food", BOX, 0.9), (0, "food", BOX, 0.8)]
    assert evaluate_ap(tmp_path, boxes, [], detections) == {"food": 0.5}
    assert compute_hotcoco_ap(boxes, detections) == {"food": 1}
