"""Writes small ImageNet localisation files. A prediction is `(wnid, xmin, ymin, xmax, ymax)`."""

TENCH, CRANE_BIRD, FOX, CRANE = WNIDS = ["n01440764", "n02012849", "n02119789", "n03126707"]
NAMES = ["tench, Tinca tinca", "crane", "kit fox, Vulpes macrotis", "crane"]
DEVKIT_IDS = {FOX: 1, CRANE: 2, TENCH: 3, CRANE_BIRD: 4}
KAGGLE_IDS = {wnid: line for line, wnid in enumerate(WNIDS, 1)}


def make_image_name(number):
    return f"ILSVRC2012_val_{number:08d}"


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def write_kaggle_list(directory):
    lines = (f"{wnid} {name}" for wnid, name in zip(WNIDS, NAMES, strict=True))
    return write_lines(directory / "LOC_synset_mapping.txt", lines)


def write_devkit_map(directory):
    lines = (f"{wnid} {number} class_{number}" for wnid, number in DEVKIT_IDS.items())
    return write_lines(directory / "map_clsloc.txt", lines)


def write_xml(path, boxes):
    objects = [
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
        "<ymax>{}</ymax></bndbox></object>".format(*box)
        for box in boxes
    ]
    head = f"<annotation><folder>val</folder><filename>{path.stem}</filename>"
    size = "<size><width>500</width><height>375</height></size>"
    write_lines(path, [head, size, *objects, "</annotation>"])


def write_tree(root, images):
    """Write the 2015 layout, with the devkit inside it and Kaggle's list beside it."""
    for number, boxes in enumerate(images, 1):
        write_xml(root / f"ILSVRC/Annotations/CLS-LOC/val/{make_image_name(number)}.xml", boxes)
    write_kaggle_list(root)
    write_devkit_map(root / "ILSVRC/devkit/data")
    return root / "ILSVRC"


def format_line(predictions, ids=None):
    return " ".join(
        " ".join(map(str, (ids[wnid] if ids else wnid, *corners))) for wnid, *corners in predictions
    )


def write_csv(path, images, ids=None):
    """Write rows in descending order of name, since Kaggle's files are unsorted."""
    lines = [
        f"{make_image_name(number)},{format_line(boxes, ids)} "
        for number, boxes in enumerate(images, 1)
    ]
    return write_lines(path, ["ImageId,PredictionString", *reversed(lines)])


def write_devkit_submission(path, images):
    return write_lines(path, (format_line(boxes, DEVKIT_IDS) or "0 0 0 0 0" for boxes in images))
