"""Builds small VOC and ImageNet files, and compares directories of them without the toolkit."""

from xml.etree import ElementTree

import datasets_toolkit as dtk
from tests.support import count_codes, write_tree


def make_box(xmin=11, ymin=21, xmax=40, ymax=60):
    corners = f"<xmin>{xmin}</xmin><ymin>{ymin}</ymin><xmax>{xmax}</xmax><ymax>{ymax}</ymax>"
    return f"<bndbox>{corners}</bndbox>"


def make_object(name="cat", corners=(11, 21, 40, 60), fields=""):
    box = "" if corners is None else make_box(*corners)
    return f"<object><name>{name}</name>{fields}{box}</object>"


def make_annotation(*objects, filename=None, size=(100, 80), fields=""):
    head = "" if filename is None else f"<filename>{filename}</filename>"
    head += f"<size><width>{size[0]}</width><height>{size[1]}</height><depth>3</depth></size>"
    return f"<annotation>\n{head}{fields}\n{''.join(objects)}\n</annotation>\n"


def load_document(directory, text, **options):
    return dtk.load(write_tree(directory, {"a.xml": text}) / "a.xml", format="voc", **options)


def list_warning_codes(dataset):
    return sorted(count_codes(dataset.problems, "warning"))


def write_year(directory, names, **splits):
    files = {f"Annotations/{name}.xml": make_annotation(make_object()) for name in names}
    files |= {f"ImageSets/Main/{name}.txt": "\n".join(lines) for name, lines in splits.items()}
    return write_tree(directory, files)


def write_ilsvrc(directory):
    """Two classes whose ids are not in wnid order, nested training files, and empty images."""
    cat, ant = "n02121808", "n02219486"
    ant_object = make_object(ant, fields="<subcategory>n07</subcategory>")
    files = {
        "devkit/data/map_det.txt": f"{ant} 1 ant\n{cat} 2 domestic cat\n",
        "Annotations/DET/val/v1.xml": make_annotation(
            make_object(cat, (0, 0, 9, 19)), filename="v1"
        ),
        "Annotations/DET/val/v2.xml": make_annotation(filename="v2"),
        "Annotations/DET/train/2013/n1/t1.xml": make_annotation(ant_object, filename="%s"),
        "ImageSets/DET/val.txt": "v2 1\nv1 2\nv3 3\n",
        "ImageSets/DET/train.txt": "2013/n1/t1 1\n2013/extra/t2 2\n",
        "ImageSets/DET/train_1.txt": "2013/n1/t1 1\n2013/extra/t2 -1\n",
        "ImageSets/DET/train_2.txt": "2013/n1/t1 0\n",
    }
    return write_tree(directory, files)


def read_content(path):
    """Return a file's elements but `<pixel_convention>`, in order only among those of one tag."""

    def convert_element(element):
        children = [convert_element(child) for child in element if child.tag != "pixel_convention"]
        text = (element.text or "").strip().removesuffix(".0")
        return element.tag, element.attrib, text, sorted(children, key=lambda child: child[0])

    return convert_element(ElementTree.parse(path).getroot())


def read_contents(directory):
    return {path.relative_to(directory): read_content(path) for path in directory.rglob("*.xml")}


def run_round_trip(source, directory, format, intermediate_name="intermediate.json"):
    """Convert to COCO or Parquet and back. Both steps are strict, so a listed loss fails them."""
    dtk.convert(source, directory / intermediate_name, strict=True, keep_private=True)
    dtk.convert(
        directory / intermediate_name, directory / "back", format, strict=True, keep_private=True
    )
    return directory / "back"
