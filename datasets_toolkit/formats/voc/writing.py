"""Writes a year's directory: Annotations, ImageSets/Main, JPEGImages and perhaps labelmap.txt."""

import numpy as np

from datasets_toolkit.formats.voc.classes import LABELMAP_NAME, format_labelmap
from datasets_toolkit.formats.xml import EXTRA_KEY, VOC
from datasets_toolkit.formats.xml.writing import assign_list_names, write_annotations
from datasets_toolkit.geometry.arrays import Bools
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.schema import Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.known_classes import get_voc_supercategories
lazy from datasets_toolkit.schema.catalogue import losses as loss_catalogue
lazy from datasets_toolkit.schema.catalogue import voc as catalogue


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write the dataset, and add each change to the plan's `problems`."""
    stems = make_object_column(plan.assign_label_names())
    class_names = plan.assign_class_lines()
    plan.report_merged_classes(class_names)
    sink.make_directory("JPEGImages")
    for name, rows in assign_list_names(plan, "trainval").items():
        sink.write_lines(f"ImageSets/Main/{name}.txt", stems[rows].tolist())
    is_all_used = np.bincount(dataset.objects.category, minlength=len(class_names)).all()
    # A list declares an order for bare class indices, so none is written where none is needed.
    if class_names and (
        dataset.declares_classes or not is_all_used or class_names != sorted(class_names)
    ):
        sink.write_lines(LABELMAP_NAME, format_labelmap(dataset, class_names))
    needs_defaults = _find_foreign_images(dataset)
    write_annotations(
        plan,
        sink,
        VOC,
        stems=stems,
        class_names=class_names,
        xml_directories="Annotations/",
        image_directories="JPEGImages/",
        needs_defaults=needs_defaults,
    )
    plan.problems += _report_lost_supercategories(dataset, class_names)
    if needs_defaults.any():
        plan.problems.append(catalogue.DEFAULT_FIELDS_ADDED.report())
    if plan.with_images:
        is_jpeg = [path.endswith(VOC.image_suffix) for path in sink.image_paths.values()]
        plan.problems += catalogue.IMAGE_NOT_JPEG.report_rows(
            dataset.images, ~np.array(is_jpeg, bool), dataset.locate_image
        )


def _find_foreign_images(dataset: Dataset) -> Bools:
    """Return the (N,) mask of the images that were not read from VOC, and so may lack fields."""
    images = dataset.images
    if dataset.protocol.startswith("voc"):
        return np.zeros(len(images), bool)
    if images.extra is None or dataset.categories.code is not None:  # ImageNet has fewer fields.
        return np.ones(len(images), bool)
    return np.array([not (extra and extra.get(EXTRA_KEY)) for extra in images.extra.tolist()], bool)


def _report_lost_supercategories(dataset: Dataset, class_names: list[str]) -> list[Problem]:
    """VOC's four groups follow from its class names, and no other supercategory is stored."""
    groups = dataset.categories.supercategory
    if groups is None:
        return []
    derived_groups = get_voc_supercategories(class_names) or [""] * len(class_names)
    return loss_catalogue.FIELD_DROPPED.report_rows(
        dataset.categories,
        groups.astype(bool) & (groups != make_object_column(derived_groups)),
        lambda row: Location(dataset.source, detail=f"{class_names[row]}: {groups[row]}"),
        field="supercategory",
        table="categories",
    )
