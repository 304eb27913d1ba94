"""Chooses the names in an output, by the same rules in every format, and lists each change."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import count
from os.path import splitext

import numpy as np

from datasets_toolkit.geometry.arrays import Rows, Values
from datasets_toolkit.geometry.boxes import PixelConvention
from datasets_toolkit.io.output_names import (
    make_distinct_paths,
    make_safe_names,
    make_safe_path,
    normalise_separators,
)
from datasets_toolkit.schema import Dataset, Location, Problem, make_object_column
from datasets_toolkit.schema.names import strip_image_extension
from datasets_toolkit.schema.splits import get_split_role
lazy from datasets_toolkit.schema.catalogue import writing as catalogue

_MAX_SPLIT_NAME_LENGTH = 60
_INVALID_IN_LINE = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class WritePlan:
    """The options of one write. Each `assign_` method adds what it changes to `problems`.

    Attributes:
        dataset: What is written.
        pixels: The convention of corner coordinates, or None for the format's.
        with_images: Whether image files are copied or linked, so the output must be a directory.
        keeps_scores: Whether to write scores where they make the output unfit for training.
        layout: The variant of the format's directory layout, or None for the standard one.
        problems: Every change so far. A writer appends its own.
    """

    dataset: Dataset
    pixels: PixelConvention | None = None
    with_images: bool = False
    keeps_scores: bool = False
    layout: str | None = None
    problems: list[Problem] = field(default_factory=list)

    def assign_label_names(
        self,
        directories: Sequence[str] | None = None,
        reserved_names: Collection[str] = (),
        omitted_directory: str | None = None,
    ) -> list[str]:
        """Return each image's safe and distinct relative path, without an extension.

        Args:
            directories: For each image, a safe directory or "" that its path starts with. Images
                in different directories may have one name.
            reserved_names: The stems of the format's own files.
            omitted_directory: A lower-case directory name to remove from the names.
        """
        images = self.dataset.images
        names = images.names.tolist()
        stems = self._make_safe_stems(names)
        if omitted_directory is not None:
            stems = [_omit_directory(omitted_directory, stem) for stem in stems]
        stems = make_distinct_paths(_join_paths(directories, stems), reserved_names)
        unchanged_stems = _join_paths(directories, list(map(normalise_separators, names)))
        is_renamed = (make_object_column(stems) != make_object_column(unchanged_stems)) & (
            images.names != ""
        )
        self.problems += catalogue.LABEL_FILE_RENAMED.report_rows(
            images, is_renamed, lambda row: self.dataset.locate_image(row, f"now {stems[row]}")
        )
        return stems

    def assign_image_file_names(self, directories: Sequence[str] | None = None) -> list[str]:
        """Return each image file's safe and distinct relative path, with its extension.

        Args:
            directories: For each image, the directory that the path is relative to. Images in
                different directories may have one path.
        """
        images = self.dataset.images
        image_paths = [None] * len(images) if images.picture is None else images.picture.tolist()
        names = np.where(images.file_name != "", images.file_name, images.names).tolist()
        stems = list(map(strip_image_extension, names))
        extensions = [
            name[len(stem) :] or splitext(path or "")[1]
            for name, stem, path in zip(names, stems, image_paths, strict=True)
        ]
        # The extension goes before the stem, so that it takes part and a number follows the stem.
        prefixes = [
            f"{extension[1:]}/{directory}".removesuffix("/")
            for directory, extension in zip(
                [""] * len(names) if directories is None else directories, extensions, strict=True
            )
        ]
        keys = make_distinct_paths(
            [f"{a}/{b}" for a, b in zip(prefixes, self._make_safe_stems(stems), strict=True)]
        )
        file_names = [
            key[len(prefix) + 1 :] + extension
            for key, prefix, extension in zip(keys, prefixes, extensions, strict=True)
        ]
        self.report_changed_file_names(file_names)
        return file_names

    def assign_image_names_after_labels(
        self, stems: Sequence[str], default_extension: str = ".jpg"
    ) -> list[str]:
        """Return each of `stems` with the extension of its image's file, or else of its name."""
        images = self.dataset.images
        names = images.file_name
        if images.picture is not None:
            names = np.where(images.has_image_file, images.picture, names)
        return [
            stem + (name[len(strip_image_extension(name)) :] or default_extension)
            for stem, name in zip(stems, names.tolist(), strict=True)
        ]

    def report_changed_file_names(self, file_names: Sequence[str]) -> None:
        """List each image whose `file_name` will read back as another, given all N of those."""
        images = self.dataset.images
        self.problems += catalogue.IMAGE_PATH_CHANGED.report_rows(
            images,
            (make_object_column(file_names) != images.file_name) & (images.file_name != ""),
            lambda row: self.dataset.locate_image(row, f"now {file_names[row]}"),
        )

    def assign_single_splits(self, can_store: Callable[[str], object] = bool) -> Values:
        """Return each image's split of highest precedence, or "", as an (N,) object array.

        Args:
            can_store: Tests a split's name. An image of a test split that fails it never stays in
                a train split.
        """
        dataset = self.dataset
        split_names = np.full(len(dataset.images), "", object)
        is_train = np.zeros(len(dataset.images), bool)
        for name in reversed(sort_splits_by_precedence(dataset)):
            rows, role = dataset.splits[name], get_split_role(name)
            if can_store(name):
                split_names[rows], is_train[rows] = name, role == "train"
            elif role == "test":
                split_names[rows[is_train[rows]]] = ""
        for name, rows in dataset.splits.items():
            lost_count = int((split_names[rows] != name).sum())
            if lost_count or not len(rows):
                template = (
                    catalogue.SPLIT_OVERLAP_DROPPED
                    if can_store(name)
                    else catalogue.SPLIT_NAME_UNSUPPORTED
                )
                self._report(template.report, f"{name}: {lost_count:,} of its {len(rows):,} images")
        return split_names

    def assign_split_file_names(
        self, is_reserved: Callable[[str], object] = lambda name: False
    ) -> dict[str, Rows]:
        """Return the non-empty splits under safe and distinct names that keep their roles."""
        splits: dict[str, Rows] = {}
        taken_names = set()
        for name, rows in self.dataset.splits.items():
            if not len(rows):
                self._report(catalogue.EMPTY_SPLIT_DROPPED.report, name)
                continue
            stem = make_safe_names([name[:_MAX_SPLIT_NAME_LENGTH] or "split"])[0]
            if get_split_role(stem) != (role := get_split_role(name)):
                stem = role or "split"
            candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
            safe_name = next(
                candidate
                for candidate in candidates
                if candidate.casefold() not in taken_names and not is_reserved(candidate)
            )
            taken_names.add(safe_name.casefold())
            splits[safe_name] = rows
            if safe_name != name:
                self._report(catalogue.SPLIT_RENAMED.report, f"{name} is now {safe_name}")
        return splits

    def assign_class_lines(self, names: Sequence[str] | None = None) -> list[str]:
        """Return class names, or these `names`, so that each is one line of XML or of a list."""
        categories = self.dataset.categories
        old_names = categories.name.tolist() if names is None else names
        lines = [
            _INVALID_IN_LINE.sub("_", name.strip()) or f"class {row + 1}"
            for row, name in enumerate(old_names)
        ]
        self.problems += catalogue.CLASS_RENAMED.report_rows(
            categories,
            make_object_column(lines) != make_object_column(old_names),
            lambda row: self._locate(f"{old_names[row]!r} is now {lines[row]!r}"),
        )
        return lines

    def report_sizes_not_stored(self) -> None:
        """For a format without image sizes, list their loss unless the image files are included."""
        if not self.with_images and self.dataset.images.width.any():
            self.problems.append(catalogue.SIZE_NOT_STORED.report())

    def report_merged_classes(self, written_names: Sequence[str]) -> None:
        """List the classes that will read back as one, given the name written for each."""
        name_counts = Counter(written_names)
        self.problems += catalogue.CLASSES_MERGED.report_rows(
            self.dataset.categories,
            np.array([name_counts[name] > 1 for name in written_names], bool),
            lambda row: self._locate(f"class {row + 1}, {written_names[row]!r}"),
        )

    def _make_safe_stems(self, names: Sequence[str]) -> list[str]:
        get_display_name = self.dataset.images.get_display_name
        return [
            make_safe_path(name)
            or make_safe_path(get_display_name(row).replace(" ", "_"))
            or "image"
            for row, name in enumerate(names)
        ]

    def _locate(self, detail: str) -> Location:
        return Location(self.dataset.source, detail=detail)

    def _report(self, report: Callable[[Location], Problem], detail: str) -> None:
        self.problems.append(report(self._locate(detail)))


def sort_splits_by_precedence(dataset: Dataset) -> list[str]:
    """Order the splits by their claim to an image that is in several.

    Returns:
        The names of the test splits, the val splits and then the rest, each smallest first.
    """

    def get_sort_key(name: str) -> tuple[bool, bool, int]:
        role = get_split_role(name)
        return role != "test", role != "val", len(dataset.splits[name])

    return sorted(dataset.splits, key=get_sort_key)


def _omit_directory(name: str, path: str) -> str:
    *directories, stem = path.split("/")
    return "/".join([*(item for item in directories if item.lower() != name), stem])


def _join_paths(directories: Sequence[str] | None, names: list[str]) -> list[str]:
    """A name that already starts with its directory does not get it twice."""
    if directories is None:
        return names
    return [
        f"{directory}/{name}" if directory and not name.startswith(f"{directory}/") else name
        for directory, name in zip(directories, names, strict=True)
    ]
