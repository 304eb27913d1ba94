"""Names and writes one XML file for each image, for VOC and for ImageNet."""

from collections.abc import Callable, Sequence

import numpy as np

from datasets_toolkit.formats.xml import EXTRA_KEY, FILES_PER_SHARD, Dialect
from datasets_toolkit.formats.xml.documents import DocumentRenderer
from datasets_toolkit.formats.xml.parsing import join_declared_names
from datasets_toolkit.formats.xml.pixels import get_recorded_conventions
from datasets_toolkit.formats.xml.reading import get_filename_text, replace_stale_names
from datasets_toolkit.geometry.arrays import Bools, Rows, Values
from datasets_toolkit.io.interface import get_format_extra
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import make_object_column
from datasets_toolkit.schema.names import strip_image_extension
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")


def write_annotations(
    plan: WritePlan,
    sink: Sink,
    dialect: Dialect,
    *,
    stems: Values,
    class_names: Sequence[str],
    xml_directories: Values | str,
    image_directories: Values | str,
    needs_defaults: Bools | None = None,
) -> None:
    """Write the XML files of the plan's N images, and set the sink's `image_paths`.

    Args:
        plan: The dataset and the options. Its `problems` receive each change.
        sink: The output.
        dialect: The format.
        stems: (N,) object (str). The result of `plan.assign_label_names`.
        class_names: The `<name>` of each class.
        xml_directories: The directory of all XML files or of each, with a trailing slash.
        image_directories: Likewise, of the image files.
        needs_defaults: (N,) bool. True where missing fields get their default values.
    """
    dataset, images = plan.dataset, plan.dataset.images
    file_names = images.file_name
    if plan.with_images:
        file_names = _assign_image_names(plan, stems, dialect)
        sink.image_paths = dict(enumerate((image_directories + file_names).tolist()))
    # The convention in which a VOC file was read does not apply to ImageNet, nor the reverse.
    is_same_dialect = dialect.is_voc != dataset.protocol.startswith("imagenet")
    filename_texts = _assign_filename_texts(plan, stems, file_names, dialect, is_same_dialect)
    conventions = np.full(len(images), plan.pixels or dialect.pixels, object)
    if plan.pixels is None and is_same_dialect:
        conventions = get_recorded_conventions(images, dialect.pixels)
    if needs_defaults is None:
        needs_defaults = np.zeros(len(images), bool)
    renderer = DocumentRenderer(dataset, class_names, filename_texts, conventions, needs_defaults)
    paths = (xml_directories + stems + ".xml").tolist()

    def write_shard(start: int) -> None:
        rows = range(len(paths))[start : start + FILES_PER_SHARD]
        data, offsets = renderer.render_files(rows)
        sink.write_files(paths[rows.start : rows.stop], memoryview(data), offsets.tolist())

    map_ordered(write_shard, range(0, len(paths), FILES_PER_SHARD), label="Writing XML")
    for template, is_affected in (
        (catalogue.INVALID_XML_CONTENT, renderer.has_invalid_content),
        (catalogue.ATTRIBUTE_CHANGED, renderer.has_changed_attribute),
    ):
        plan.problems += template.report_rows(images, is_affected, dataset.locate_image)


def assign_list_names(
    plan: WritePlan, default_name: str, is_reserved: Callable[[str], object] = lambda name: False
) -> dict[str, Rows]:
    """Return the splits by the names of their list files. Without splits, there is one list."""
    splits = plan.assign_split_file_names(is_reserved)
    if not splits:
        splits[default_name] = np.arange(len(plan.dataset.images), dtype=np.int32)
        plan.problems.append(catalogue.SPLIT_ADDED.report(split=default_name))
    return splits


def _assign_image_names(plan: WritePlan, stems: Values, dialect: Dialect) -> Values:
    """Loaders append one fixed extension to a stem, so every JPEG file gets that one."""
    names = plan.assign_image_names_after_labels(stems.tolist(), dialect.image_suffix)
    return make_object_column(
        strip_image_extension(name) + dialect.image_suffix
        if name.lower().endswith(_JPEG_SUFFIXES)
        else name
        for name in names
    )


def _assign_filename_texts(
    plan: WritePlan, stems: Values, file_names: Values, dialect: Dialect, is_same_dialect: bool
) -> list[str]:
    """Return each `<filename>`, and list each image whose `file_name` will read back as another."""
    images = plan.dataset.images
    file_names = np.where(file_names != "", file_names, stems + dialect.image_suffix)
    texts = make_object_column([get_filename_text(name, dialect) for name in file_names.tolist()])
    is_restored = np.zeros(len(images), bool)
    for row in range(0 if images.extra is None else len(images)):
        value = get_format_extra(images.extra, row, EXTRA_KEY).get("filename")
        if isinstance(text := value.get("#text") if isinstance(value, dict) else value, str):
            texts[row] = text or texts[row]
            is_restored[row] = is_same_dialect and not plan.with_images
    if not plan.with_images:
        declared_paths = join_declared_names(stems, texts, dialect)
        has_image_file = np.zeros(len(images), bool)
        file_names = replace_stale_names(stems, declared_paths, has_image_file, stems, dialect)[0]
    plan.problems += catalogue.IMAGE_FILE_NAMED_AFTER_XML.report_rows(
        images,
        (file_names != images.file_name) & (images.file_name != "") & ~is_restored,
        lambda row: plan.dataset.locate_image(row, f"now {file_names[row]}"),
    )
    filename_texts: list[str] = texts.tolist()
    return filename_texts
