"""Writes a dataset in Ultralytics' layout: `data.yaml`, `images/SPLIT` and `labels/SPLIT`."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import yaml

from datasets_toolkit.formats.yolo.config import KEY_LIST_SUFFIX, LAYOUT_KEYS, KeypointShape
from datasets_toolkit.formats.yolo.row_encoder import YoloRowEncoder
from datasets_toolkit.formats.yolo.split_keys import select_key_images
from datasets_toolkit.geometry.arrays import Bools, Ints
from datasets_toolkit.io.number_rows import MAX_MAGNITUDE, write_row_files
from datasets_toolkit.io.output_names import make_safe_names
from datasets_toolkit.io.row_kernels import read_file_heads
from datasets_toolkit.io.sink import Sink
from datasets_toolkit.io.write_plan import WritePlan, sort_splits_by_precedence
from datasets_toolkit.schema import Dataset, Location, make_object_column
from datasets_toolkit.schema.splits import SplitRole
lazy from datasets_toolkit.schema.catalogue import formats as format_catalogue
lazy from datasets_toolkit.schema.catalogue import yolo as catalogue

type _SplitPaths = dict[str | None, list[str]]
"""The directories or the list file of each split. None is for the images in no split."""

_SUPPORTED_SUFFIXES = (
    ".avif", ".bmp", ".dng", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif",
    ".tiff", ".webp",
)  # fmt: skip
"""Ultralytics skips an image file with another suffix."""
_UNSUPPORTED_SIGNATURE = re.compile(rb"GIF8|P[1-7fF]\s")
_MIN_IMAGE_SIZE = 10
_SIDE = re.compile(r"left|right|(?<![a-z])[lr]|[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def write_dataset(dataset: Dataset, plan: WritePlan, sink: Sink) -> None:
    """Write a label file for each image, `data.yaml`, and the image lists that it needs."""
    key_masks, key_problems = select_key_images(dataset)
    split_names = sort_splits_by_precedence(dataset)
    reserved_names = ("images", *(role + KEY_LIST_SUFFIX[:-4] for role in key_masks))
    directories = (
        make_safe_names([*split_names, "unsplit"], reserved_names) if split_names else [""]
    )
    directory_indices = np.full(len(dataset.images), len(split_names))
    for index, name in reversed(list(enumerate(split_names))):
        directory_indices[dataset.splits[name]] = index
    image_directories = make_object_column(directories)[directory_indices].tolist()
    stems, image_names = _assign_names(plan, sink, image_directories)
    image_paths = [f"images/{name}" for name in image_names]
    sink.image_paths = dict(enumerate(image_paths))
    for directory in {"labels", *(path.rpartition("/")[0] for path in image_paths)}:
        sink.make_directory(directory)

    encoder = YoloRowEncoder(dataset, _resolve_score_output(dataset, plan))
    row_counts = np.bincount(dataset.objects.image[encoder.object_rows], minlength=len(stems))
    write_row_files(sink, [f"labels/{stem}.txt" for stem in stems], row_counts, encoder.numbers)
    split_paths = _list_split_paths(dataset, split_names, directories, directory_indices)
    document = {
        **_write_split_keys(dataset, sink, split_paths, key_masks),
        "names": dict(enumerate(dataset.categories.name.tolist())),
        **_make_pose_keys(dataset, encoder.keypoint_shape),
        **_make_other_keys(dataset, plan),
    }
    base = yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper
    dumper = type("Dumper", (base,), {"ignore_aliases": lambda self, data: True})
    text = yaml.dump(document, Dumper=dumper, sort_keys=False, allow_unicode=True, width=2**20)
    sink.write_bytes("data.yaml", text.encode())

    plan.problems += key_problems + encoder.problems
    images = dataset.images
    is_small = (images.width > 0) & (np.minimum(images.width, images.height) < _MIN_IMAGE_SIZE)
    if plan.with_images:
        plan.problems += catalogue.IMAGE_TOO_SMALL.report_rows(
            images, is_small, dataset.locate_image, min_size=_MIN_IMAGE_SIZE
        )
    plan.report_sizes_not_stored()


def _assign_names(
    plan: WritePlan, sink: Sink, directories: list[str]
) -> tuple[list[str], list[str]]:
    """Return each image's label path without a suffix, and its image path, from `directories`."""
    images = plan.dataset.images
    names = images.names.tolist()
    prefixes = [directory and f"{directory}/" for directory in directories]
    # Reading puts the directories before all names if two have one in common. That is undone here.
    is_prefixed = all(map(str.startswith, names, prefixes, strict=True))
    is_prefixed = is_prefixed and len(
        set(map(str.removeprefix, names, prefixes, strict=True))
    ) < len(set(names))
    has_common_name = len(set(zip(prefixes, names, strict=True))) > len(set(names))
    is_prefixed = is_prefixed or has_common_name
    # Ultralytics finds a label file by replacing the last `images` in its image's path.
    stems = plan.assign_label_names(directories if is_prefixed else None, (), "images")
    file_names = plan.assign_image_names_after_labels(stems)
    extensions = make_object_column(map(str.removeprefix, file_names, stems, strict=True))
    is_renamed = (images.file_name != "") & (images.file_name != images.names + extensions)
    plan.problems += format_catalogue.IMAGE_FILE_NAMED_AFTER_LABEL.report_rows(
        images,
        is_renamed & (images.file_name != make_object_column(file_names)),
        lambda row: plan.dataset.locate_image(row, f"now {file_names[row]}"),
    )
    if has_common_name:
        plan.report_changed_file_names(np.where(is_renamed, images.file_name, file_names).tolist())
    if plan.with_images:
        file_names = _replace_unsupported_files(plan, sink, stems, file_names)
    if is_prefixed:
        return stems, file_names
    prefix_column = make_object_column(prefixes)
    return (
        (prefix_column + make_object_column(stems)).tolist(),
        (prefix_column + make_object_column(file_names)).tolist(),
    )


def _replace_unsupported_files(
    plan: WritePlan, sink: Sink, stems: list[str], file_names: list[str]
) -> list[str]:
    """Rename the JPEG files, and re-encode the others, that Ultralytics would not read."""
    dataset, file_names = plan.dataset, list(file_names)
    assert dataset.images.picture is not None
    paths = [os.fsencode(path or "") for path in dataset.images.picture.tolist()]
    renamed_rows, reencoded_rows = list[int](), list[int]()
    for row, signature in enumerate(read_file_heads(paths, 4)):
        is_supported = file_names[row].lower().endswith(_SUPPORTED_SUFFIXES)
        if signature is None or (is_supported and not _UNSUPPORTED_SIGNATURE.match(signature)):
            continue
        is_jpeg = signature.startswith(b"\xff\xd8\xff")
        file_names[row] = stems[row] + (".jpg" if is_jpeg else ".png")
        (renamed_rows if is_jpeg else reencoded_rows).append(row)
    sink.png_rows = frozenset(reencoded_rows)
    for rows, template in (
        (renamed_rows, catalogue.JPEG_RENAMED),
        (reencoded_rows, catalogue.IMAGE_REENCODED),
    ):
        plan.problems += template.report_rows(
            dataset.images,
            np.array(rows),
            lambda row: dataset.locate_image(row, f"now {file_names[row]}"),
        )
    return file_names


def _resolve_score_output(dataset: Dataset, plan: WritePlan) -> bool:
    """Return whether the rows have scores, and report either outcome."""
    scores = dataset.objects.score
    if scores is None or np.isnan(scores).all():
        return False
    if plan.keeps_scores and (np.abs(scores) < MAX_MAGNITUDE).all():
        plan.problems.append(catalogue.SCORES_WRITTEN.report())
        return True
    template = catalogue.PARTIAL_SCORES_DROPPED if plan.keeps_scores else catalogue.SCORES_DROPPED
    plan.problems += template.report_rows(
        dataset.objects, ~np.isnan(scores), dataset.locate_object, max_locations=100
    )
    return False


def _list_split_paths(
    dataset: Dataset, split_names: list[str], directories: list[str], directory_indices: Ints
) -> _SplitPaths:
    """A split is its images' directories if they have no other image, and else a list file."""
    paths = [f"images/{directory}".removesuffix("/") for directory in directories]
    image_counts = np.bincount(directory_indices, minlength=len(directories))
    directory_by_split = dict(zip(split_names, directories, strict=False))
    split_paths: _SplitPaths = {}
    for name, rows in dataset.splits.items():
        indices, counts = np.unique(directory_indices[np.unique(rows)], return_counts=True)
        if len(rows) and (counts == image_counts[indices]).all():
            split_paths[name] = [paths[index] for index in indices.tolist()]
        else:
            split_paths[name] = [f"{directory_by_split[name]}.txt"]
    if image_counts[-1]:
        split_paths[None] = paths[-1:]
    return split_paths


def _write_split_keys(
    dataset: Dataset, sink: Sink, split_paths: _SplitPaths, key_masks: dict[SplitRole, Bools]
) -> dict[str, Any]:
    """Write the list files, and return the keys of `data.yaml` that have paths."""

    def write_image_list(path: str, rows: Ints) -> None:
        sink.write_lines(path, (f"./{sink.image_paths[row]}" for row in rows.tolist()))

    for name, rows in dataset.splits.items():
        if "/" not in (path := split_paths[name][0]):
            write_image_list(path, np.unique(rows))
    keys: dict[str, Any] = {}
    for role, mask in key_masks.items():
        if not mask.any():
            if role != "test":  # Ultralytics requires the key. It would take "" for a path.
                keys[role] = None
        elif paths := _find_key_paths(dataset, split_paths, mask):
            keys[role] = _unwrap_single_path(paths)
        else:
            keys[role] = role + KEY_LIST_SUFFIX
            write_image_list(keys[role], np.flatnonzero(mask))
    splits = {name: _unwrap_single_path(split_paths[name]) for name in dataset.splits}
    if splits and splits != {role: value for role, value in keys.items() if value}:
        keys["splits"] = splits
    if None in split_paths:
        keys["unsplit"] = split_paths[None][0]
    return keys


def _find_key_paths(dataset: Dataset, split_paths: _SplitPaths, key_mask: Bools) -> list[str]:
    """Return paths of splits that have each image of `key_mask` once, or none if none do."""
    if not any(map(len, dataset.splits.values())):
        return split_paths[None]
    remaining_mask, selected_names = key_mask.copy(), set()
    for name, rows in sorted(dataset.splits.items(), key=lambda item: -len(item[1])):
        if len(rows) and remaining_mask[rows].all():
            remaining_mask[rows] = False
            selected_names.add(name)
    if remaining_mask.any():
        return []
    return [path for name in split_paths if name in selected_names for path in split_paths[name]]


def _unwrap_single_path(paths: list[str]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else paths


def _make_pose_keys(dataset: Dataset, shape: KeypointShape | None) -> dict[str, Any]:
    column = dataset.categories.keypoints
    name_lists = [] if column is None else column.tolist()
    names_by_class = {index: list(names) for index, names in enumerate(name_lists) if names}
    keys: dict[str, Any] = {}
    if shape is not None:
        keys["kpt_shape"] = list(shape)
        flip_orders = {_compute_flip_order(names) for names in names_by_class.values()}
        if len(flip_orders) == 1 and len(flip_order := flip_orders.pop()) == shape[0]:
            keys["flip_idx"] = list(flip_order)
    return keys | {"kpt_names": names_by_class} if names_by_class else keys


def _compute_flip_order(names: Sequence[str]) -> tuple[int, ...]:
    """Return the index of each keypoint's mirror image, or nothing if the sides do not pair up.

    Examples:
        >>> _compute_flip_order(["Nose", "L_Eye", "R_Eye", "Right Ear", "Left Ear"])
        (0, 2, 1, 4, 3)
    """
    folded_names = [str(name).casefold() for name in names]
    index_by_name = {name: index for index, name in enumerate(folded_names)}
    order = []
    for index, name in enumerate(folded_names):
        mirrored_name = next(filter(index_by_name.__contains__, _list_mirrored_names(name)), None)
        if mirrored_name is None and re.search(r"(?<![a-z])(?:left|right|[lr](?![a-z]))", name):
            return ()
        order.append(index if mirrored_name is None else index_by_name[mirrored_name])
    identity = list(range(len(order)))
    is_pairing = order != identity and [order[index] for index in order] == identity
    return tuple(order) if is_pairing else ()


def _list_mirrored_names(name: str) -> Iterator[str]:
    for side in _SIDE.finditer(name):
        yield name[: side.start()] + _OTHER_SIDE[side[0]] + name[side.end() :]


def _make_other_keys(dataset: Dataset, plan: WritePlan) -> dict[str, Any]:
    values = dataset.metadata.get("yolo")
    if not isinstance(values, dict):
        return {}
    if "download" in values:
        plan.problems.append(catalogue.DOWNLOAD_KEY_DROPPED.report(Location(dataset.source)))
    return {key: value for key, value in values.items() if key not in {*LAYOUT_KEYS, "download"}}
