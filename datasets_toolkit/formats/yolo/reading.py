"""Reads YOLO labels as a dataset, and YOLO predictions as detections."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from datasets_toolkit.formats.yolo.config import (
    YoloConfig,
    find_config_file,
    find_nearby_class_list,
    list_class_lists,
    list_config_files,
    list_ndjson_files,
    read_config,
)
from datasets_toolkit.formats.yolo.layout import PairedFiles, YoloLayout
from datasets_toolkit.formats.yolo.shapes import convert_rows, locate_names, report_number_rows
from datasets_toolkit.geometry.codes import encode_values
from datasets_toolkit.io.class_lists import read_class_names
from datasets_toolkit.io.class_resolution import MAX_CLASSES
from datasets_toolkit.io.file_index import (
    ClassList,
    FileGroup,
    FileIndex,
    LabelFiles,
    find_directory_split,
)
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.number_rows import (
    RowFileImages,
    get_number_rows,
    parse_all_files,
    parse_row_files,
    reject_rows,
)
from datasets_toolkit.io.record_batch import RecordBatch
from datasets_toolkit.io.row_files import is_number, list_row_files
from datasets_toolkit.io.source import PathLike, Source
from datasets_toolkit.schema import (
    Categories,
    DtkError,
    Keys,
    Location,
    Problem,
    RawDetections,
    make_object_column,
)
from datasets_toolkit.schema.join import find_categories
from datasets_toolkit.schema.scaling import with_image_sizes
from datasets_toolkit.schema.splits import match_splits
lazy from datasets_toolkit.formats.yolo.ndjson import parse_ndjson_file, read_ndjson_config
lazy from datasets_toolkit.schema.catalogue import reading as shared_catalogue
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue


def discover_files(source: Source, options: ReadOptions) -> FileIndex:
    """List every image with its label file. The index's context is the `YoloConfig`, or None."""
    config_path = find_config_file(source)
    if config_path is None and (ndjson_paths := list_ndjson_files(source)):
        return _discover_ndjson(source, ndjson_paths, options)
    source_config = None if config_path is None else read_config(config_path, options.encoding)
    layout, unlisted_paths = YoloLayout(source, options), []
    has_splits = source_config is not None and bool(source_config.splits)
    if source_config is not None and has_splits:
        layout.add_declared_splits(source_config)
        unlisted_paths = layout.list_unlisted_labels() if layout and not source.is_file else []
    if config_path is None and source.is_file:
        layout.add_label_file(source.path)
    elif not layout and not (has_splits and options.split):
        layout.add_label_directories(source.path if config_path is None else config_path.parent)
    declared_config, problems = _with_nearby_classes(source_config, source, options)
    config = _with_user_classes(declared_config, options)
    auxiliary_files: list[PathLike] = [
        *(item.path for item in (source_config, declared_config) if item is not None),
        *layout.list_paths,
        *unlisted_paths,
        *_list_equal_class_lists(source, declared_config, options),
    ]
    return FileIndex(
        files=layout.make_files(),
        splits=layout.make_splits(),
        needs_other_splits=not (config and config.declares_task),
        class_list=_make_class_list(declared_config),
        auxiliary_files=auxiliary_files,
        context=config,
        problems=[
            *layout.problems,
            *problems,
            *_report_unlisted_labels(source, unlisted_paths, options.split),
        ],
    )


def read_user_class_list(source: Source, options: ReadOptions) -> Categories:
    """Read `options.names`, with the keypoint names of that file or else of the source's own."""
    config_path = find_config_file(source)
    source_config = None if config_path is None else read_config(config_path, options.encoding)
    config = _with_user_classes(source_config, options)
    if config is None or not config.names:
        raise shared_catalogue.EMPTY_CLASS_LIST.make_error(Location(str(options.names)))
    return config.make_categories()


def parse_files(files: LabelFiles, options: ReadOptions) -> RecordBatch:
    """Parse label files or one NDJSON file into `NumberRows`."""
    if files.name is None:
        return parse_ndjson_file(files.path[0], options.encoding)
    batch = parse_row_files(files, options.encoding, locate_names)
    if not isinstance(files, PairedFiles):
        return batch
    images = batch.images.with_columns(
        file_name=files.file_name,
        picture=files.image_path if any(files.image_path) else None,
        source_file=np.where(files.path.astype(bool), files.path, files.image_path),
    )
    return replace(batch, images=images)


def finalize_batch(batch: RecordBatch, index: FileIndex, options: ReadOptions) -> RecordBatch:
    """Omit label files without an image, and convert rows to objects."""
    config: YoloConfig | None = index.context
    if isinstance(batch.images, RowFileImages):
        batch = _omit_orphan_labels(batch, index)
        batch = batch.with_problems(_report_label_files(batch))
    batch, shape = convert_rows(batch, config, options, is_detections=False)
    is_name = np.array([not is_number(name) for name in batch.categories.name], bool)
    rows = get_number_rows(batch)
    has_name = is_name[rows.category] & (rows.class_index == 0)
    batch = _convert_classes(batch, config.names if config else None).with_problems(
        report_number_rows(batch, has_name, catalogue.CLASS_NAME_IN_ROW)
    )
    values = dict(config.other_values) if config else {}
    if shape is not None and shape[1] == 2:
        values["kpt_shape"] = list(shape)
    batch = replace(batch, metadata={"yolo": values} if values else {})
    width, height = batch.images.width, batch.images.height
    if not width.any():
        return batch
    # Only NDJSON declares sizes. They scale the coordinates as those of image files do.
    images = batch.images.with_columns(width=np.zeros_like(width), height=np.zeros_like(height))
    return with_image_sizes(replace(batch, images=images), width, height)


def read_detections(source: Source, options: ReadOptions) -> RawDetections:
    """Read predictions. An image without any has no file, so only the truth knows all images."""
    config_path = find_config_file(source) if list_config_files(source.path) else None
    source_config = None if config_path is None else read_config(config_path, options.encoding)
    config = _with_user_classes(source_config, options)
    files = _list_prediction_files(source, config_path, options)
    batch = parse_all_files(files, parse_files, options)
    batch = convert_rows(batch, config, options, is_detections=True)[0]
    # The join applies `options.names`, which may also be a list that a reader does not see.
    class_names = source_config.names if source_config and options.names is None else None
    batch = _convert_classes(batch, class_names)
    objects = batch.to_dataset().objects
    codes, keys = encode_values(objects.category.astype(np.int64))
    if batch.class_keys == "names":
        categories = Keys(names=batch.categories.name[keys].tolist())
    elif class_names is None:
        categories = Keys(indices=keys.tolist())
    else:
        categories = Keys(names=[class_names[key] for key in keys.tolist()])
    return RawDetections(
        objects=objects.with_columns(category=codes, source_file=files.path[objects.image]),
        images=Keys(names=batch.images.names.tolist()),
        categories=categories,
        normalised=True,
        has_explicit_boxes=objects.mask is None,
        problems=batch.problems,
    )


def _discover_ndjson(source: Source, paths: list[str], options: ReadOptions) -> FileIndex:
    if len(paths) > 1:
        location = Location(str(source), detail=", ".join(paths[:5]))
        raise catalogue.MULTIPLE_CONFIGS.make_error(location)
    path = source.get_path(paths[0])
    config = read_ndjson_config(Path(path), options.encoding)
    directory = config.path.parent
    return FileIndex(
        files=LabelFiles.from_paths(
            [path], FileGroup((directory / config.root / "images", directory / "images", directory))
        ),
        has_inner_splits=True,
        class_list=_make_class_list(config),
        context=_with_user_classes(config, options),
    )


def _list_prediction_files(
    source: Source, config_path: Path | None, options: ReadOptions
) -> LabelFiles:
    """With a configuration file, the predictions were written as a dataset."""
    if config_path is None:
        relative_paths = list_row_files(source)
        start = len("labels/") * all(path.startswith("labels/") for path in relative_paths)
        paths = list(map(source.get_path, relative_paths))
        names = [path[start:-4] for path in relative_paths]
        return LabelFiles.from_paths(paths, FileGroup(), names)
    layout = YoloLayout(source, options)
    layout.add_label_directories(config_path.parent)
    files = layout.make_files()
    assert files.name is not None
    pairs = dict(zip(files.path.tolist(), zip(files.group, files.name, strict=True), strict=True))
    pairs.pop(None, None)
    names = [name for _, name in pairs.values()]
    if len(set(names)) < len(names):
        names = [f"{group.name_prefix or '.'}/{name}" for group, name in pairs.values()]
    return LabelFiles.from_paths(list(pairs), FileGroup(), names)


def _with_nearby_classes(
    config: YoloConfig | None, source: Source, options: ReadOptions
) -> tuple[YoloConfig | None, list[Problem]]:
    """Add the classes of a nearby file to a configuration that has none."""
    if config is not None and config.names is not None:
        return config, []
    try:
        path = find_nearby_class_list(source)
        config = config if path is None else _merge_class_list(config, path, options.encoding)
    except DtkError:
        if options.names is None:
            raise
        return config, []
    if path is None or options.names or path.is_relative_to(source.root):
        return config, []
    return config, [catalogue.CLASS_LIST_FROM_PARENT.report(Location(str(path)))]


def _with_user_classes(config: YoloConfig | None, options: ReadOptions) -> YoloConfig | None:
    if options.names is None:
        return config
    return _merge_class_list(config, options.names, options.encoding)


def _merge_class_list(config: YoloConfig | None, path: Path, encoding: str) -> YoloConfig:
    """A YAML file also replaces the keypoints, if it declares any."""
    class_list = read_config(path, encoding)
    if config is None or class_list.keypoint_shape or not config.declares_task:
        return class_list
    return replace(config, path=path, names=class_list.names)


def _make_class_list(config: YoloConfig | None) -> ClassList | None:
    if config is None or config.names is None:
        return None
    return ClassList(config.make_categories(), is_complete=True)


def _list_equal_class_lists(
    source: Source, config: YoloConfig | None, options: ReadOptions
) -> list[str]:
    """Return the files that repeat the classes: labelImg's copies, and Label Studio's notes."""
    paths = [source.get_path("notes.json")]
    for path in map(source.get_path, list_class_lists(source)):
        with suppress(DtkError, OSError):
            if config and read_class_names(Path(path), options.encoding) == config.names:
                paths.append(path)
    return paths


def _report_unlisted_labels(
    source: Source, paths: list[str], requested_split: str | None
) -> list[Problem]:
    """The files in the directory of a split that was not requested are no loss."""
    if requested_split is not None:
        splits = (find_directory_split(path.removeprefix(source.get_path(""))) for path in paths)
        paths = [
            path
            for path, split in zip(paths, splits, strict=True)
            if split is None or match_splits(requested_split, [split])
        ]
    return catalogue.UNLISTED_LABEL_FILE.report_locations(list(map(Location, paths)))


def _omit_orphan_labels(batch: RecordBatch, index: FileIndex) -> RecordBatch:
    """Omit each label file without an image file, if its directory's image files are present.

    A group's context is whether it has a directory only for images. In a shared directory, an
    image file without a label file may be unrelated.
    """
    images = batch.images
    has_image = images.has_image_file
    if has_image.all() or not has_image.any():
        return batch
    has_label = index.files.path[images.file_row].astype(bool)
    group_codes, groups = encode_values(index.files.group[images.file_row])
    has_image_directory = np.array([group.context for group in groups], bool)[group_codes]
    present_codes = group_codes[has_image & (has_label | has_image_directory)]
    is_orphan = has_label & ~has_image & np.isin(group_codes, present_codes)
    problems = catalogue.ORPHAN_LABEL_FILE.report_rows(None, is_orphan, batch.locate_image)
    batch = batch.with_problems(problems)
    return batch.take_images(~is_orphan) if problems else batch


def _report_label_files(batch: RecordBatch) -> list[Problem]:
    images = batch.images
    assert isinstance(images, RowFileImages)
    assert images.source_file is not None and images.has_punctuation is not None
    file_codes = encode_values(images.source_file)[0]
    is_repeated = images.source_file.astype(bool)
    is_repeated[np.unique(file_codes, return_index=True)[1]] = False
    return [
        *catalogue.SHARED_LABEL_FILE.report_rows(None, is_repeated, batch.locate_image),
        *catalogue.PUNCTUATION_IN_ROWS.report_rows(
            None, images.has_punctuation, batch.locate_image
        ),
    ]


def _convert_classes(batch: RecordBatch, class_names: list[str] | None) -> RecordBatch:
    """Convert class tokens to indices. Without `class_names`, only names are left as they are."""
    tokens, category = batch.categories.name.tolist(), batch.objects.category
    indices = np.array([float(token) if is_number(token) else np.nan for token in tokens])
    is_name = np.isnan(indices)
    if class_names is None:
        if len(category) and is_name[category].all():
            return batch
        batch = reject_rows(batch, is_name[category], catalogue.MALFORMED_ROW)
    elif is_name.any():
        rows = find_categories(tokens, Categories(name=make_object_column(class_names)))
        indices[is_name] = rows[is_name]
        batch = reject_rows(
            batch, (is_name & (rows < 0))[category], shared_catalogue.CLASS_NOT_IN_LIST
        )
    class_count = MAX_CLASSES if class_names is None else len(class_names)
    is_valid = (indices >= 0) & (indices < class_count) & (indices == np.floor(indices))
    template = (
        shared_catalogue.INVALID_CLASS_INDEX
        if class_names is None
        else shared_catalogue.CLASS_INDEX_NOT_IN_LIST
    )
    batch = reject_rows(
        batch, ~is_valid[batch.objects.category], template, max_index=class_count - 1
    )
    category = np.where(is_valid, indices, -1).astype(np.int32)[batch.objects.category]
    objects = batch.objects.with_columns(category=category)
    return replace(batch, objects=objects, class_keys="indices")
