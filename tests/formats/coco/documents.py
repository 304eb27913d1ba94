"""Builds small COCO documents."""

import json

BOX = [10, 20, 50, 60]


def make_document(annotations=({},), file_names=("a.jpg",), categories=None, **other_keys):
    """Return a document of 200 x 100 images. Each annotation overrides a complete default one."""
    defaults = {"image_id": 1, "category_id": 1, "bbox": BOX, "area": 3000, "iscrowd": 0}
    return {
        "info": {},
        "licenses": [],
        "categories": [
            {"id": category_id, "name": name}
            for category_id, name in (categories or {1: "cat"}).items()
        ],
        "images": [
            {"id": image_id, "file_name": name, "width": 200, "height": 100}
            for image_id, name in enumerate(file_names, 1)
        ],
        "annotations": [
            {"id": annotation_id, **defaults, "segmentation": [], **record}
            for annotation_id, record in enumerate(annotations, 1)
        ],
        **other_keys,
    }


def make_result(**keys):
    """Return a detection that equals the default annotation."""
    return {"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.9, **keys}


def write_json(path, value):
    """Write `value` to `path`, with any missing directories, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def read_json(path):
    return json.loads(path.read_text())
