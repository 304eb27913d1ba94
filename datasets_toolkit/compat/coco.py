"""`COCO`: a subclass of pycocotools' class that builds its dictionaries on first access."""

import io
import os
import time
from collections.abc import Collection
from contextlib import redirect_stdout
from typing import Any, Unpack

import numpy as np
from pycocotools.coco import COCO as ReferenceCOCO

from datasets_toolkit.api.options import LoadOptions, accepts_options
from datasets_toolkit.compat.annotation_file import AnnotationFile, FileColumns
from datasets_toolkit.compat.overrides import has_override
from datasets_toolkit.compat.results import Results
from datasets_toolkit.formats.coco import is_labelme
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema.geometries import Task
lazy from datasets_toolkit.compat.other_formats import load_as_coco
lazy from datasets_toolkit.io.source import PathLike

_DEFERRED_ATTRIBUTES = ("dataset", "anns", "cats", "imgs", "imgToAnns", "catToImgs")


class COCO(ReferenceCOCO):
    """A drop-in replacement for `pycocotools.coco.COCO` that also opens every other format.

    `dataset`, `anns`, `cats`, `imgs`, `imgToAnns` and `catToImgs` are built when one of them is
    first read. From then on they are what is evaluated, so edits to them take effect.

    Args:
        annotation_file: A COCO JSON file, or any other path that `datasets_toolkit.load` reads.
            None creates an empty index: assign `dataset`, then call `createIndex`.
        **options: The options of `datasets_toolkit.load`: `format`, `split`, `pixels`, `names`,
            `boxes`, `kind`, `encoding`, `images_dir`, `sizes_from`, `skip_invalid` and `executor`.
            With any option, a COCO file is read through `load` too.

    Attributes:
        ignores_difficult: Whether evaluation ignores objects marked `difficult`. True for data
            read through `load`. In a plain COCO file they count, as in pycocotools.

    Raises:
        OSError: If `annotation_file` does not exist or cannot be read.
        AssertionError: If it is a JSON list, as in pycocotools.
        json.JSONDecodeError: If a COCO file is truncated. Other syntax errors are raised on first
            use.
        DataError: If data read through `load` is invalid.
        UsageError: If an option is invalid, if the data has several splits and `split` is None
            (`needs-split`), or if normalised coordinates have no image size (`unknown-size`).

    Examples:
        >>> from datasets_toolkit.compat import COCO
        >>> coco = COCO("fixtures/example/VOC2007", split="test")  # doctest: +ELLIPSIS
        loading annotations into memory...
        index created!
        >>> len(coco.getImgIds())
        12
        >>> [category["name"] for category in coco.loadCats(coco.getCatIds())]
        ['circle', 'square', 'triangle']
    """

    ignores_difficult = False

    @accepts_options
    def __init__(
        self, annotation_file: PathLike | None = None, **options: Unpack[LoadOptions]
    ) -> None:
        super().__init__()
        if annotation_file is None:
            return
        print("loading annotations into memory...")
        start_time, path = time.time(), os.fsdecode(annotation_file)
        if options or not _is_coco_json(path):
            dataset: Any = load_as_coco(path, options)
            self.ignores_difficult = True
        else:
            source = AnnotationFile(path)
            dataset = source.build_dataset() if has_override(self, "createIndex") else source
        print(f"Done (t={time.time() - start_time:0.2f}s)")
        if isinstance(dataset, AnnotationFile):
            self._defer_indexing(dataset)
        else:
            self.dataset = dataset
            self.createIndex()

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """Return the ids of the images that pass both filters. An empty filter passes all.

        Args:
            imgIds: An image id or a sequence of them, to which the result is limited.
            catIds: A category id or a sequence of them. An image must have an object of each.

        Returns:
            The image ids.
        """
        if _is_unfiltered(imgIds, catIds) and (file_columns := get_file_columns(self)):
            return list(dict.fromkeys(file_columns.image_ids))
        return super().getImgIds(imgIds, catIds)

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        """Return the ids of the categories that pass every filter. An empty filter passes all.

        Args:
            catNms: A sequence of category names.
            supNms: A sequence of supercategory names.
            catIds: A category id or a sequence of them.

        Returns:
            The category ids, in file order.
        """
        if _is_unfiltered(catNms, supNms, catIds) and (file_columns := get_file_columns(self)):
            return list(file_columns.category_ids)
        return super().getCatIds(catNms, supNms, catIds)

    def loadRes(self, resFile: Any) -> COCO:
        """Load detections for this ground truth.

        `COCO.loadRes(truth, resFile)` also accepts an instance of pycocotools' class as `truth`.

        Args:
            resFile: The path of a COCO results file, a list of result dicts, or an (N, 7) array
                of image id, x, y, width, height (in pixels), score and category id.

        Returns:
            An index of the detections. It may be empty.

        Raises:
            AssertionError: If the results are not a list or an (N, 7) array, or if an image id is
                not in the ground truth, as in pycocotools.
            OSError: If the file cannot be read.

        Examples:
            >>> from datasets_toolkit.compat import COCO
            >>> truth = COCO("fixtures/example/instances.json")  # doctest: +ELLIPSIS
            loading annotations into memory...
            >>> result = {"image_id": 1, "category_id": 3, "bbox": [0, 0, 20, 10], "score": 0.9}
            >>> detections = truth.loadRes([result])  # doctest: +ELLIPSIS
            Loading and preparing results...
            >>> detections.anns[1]["area"]
            200
        """
        print("Loading and preparing results...")
        start_time = time.time()
        if isinstance(resFile, str | os.PathLike):
            results = Results.from_file(self, os.fsdecode(resFile))
        elif isinstance(resFile, np.ndarray) and has_override(self, "loadNumpyAnnotations"):
            results = Results.from_list(self, self.loadNumpyAnnotations(resFile))
        elif isinstance(resFile, np.ndarray):
            print("Converting ndarray to lists...", resFile.shape, sep="\n")
            results = Results.from_array(self, resFile)
            for row in range(0, len(resFile), 1_000_000):
                print(f"{row}/{len(resFile)}")
        else:
            results = Results.from_list(self, resFile)
        # Parse the ground truth once, for both `getImgIds` and the geometries to be evaluated.
        get_file_columns(self, results.tasks)
        if unknown_ids := results.image_ids.difference(self.getImgIds()):
            error = AssertionError("Results do not correspond to current coco set")
            examples = ", ".join(sorted(map(repr, unknown_ids))[:5])
            error.add_note(
                f"{len(unknown_ids):,} of their image ids are not in the ground truth, such as "
                f"{examples}."
            )
            raise error
        print(f"DONE (t={time.time() - start_time:0.2f}s)")
        detections = COCO()
        detections._defer_indexing(results)
        return detections

    def _defer_indexing(self, source: AnnotationFile | Results) -> None:
        """Delete the dictionaries, so that `__getattr__` builds them from `source` on demand."""
        print("creating index...\nindex created!")
        for name in _DEFERRED_ATTRIBUTES:
            delattr(self, name)
        self._source = source

    def __getattr__(self, name: str) -> Any:
        attributes = vars(self)
        if name not in _DEFERRED_ATTRIBUTES or (source := attributes.get("_source")) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        reference_coco = ReferenceCOCO()
        reference_coco.dataset = source.build_dataset()
        with redirect_stdout(io.StringIO()):
            reference_coco.createIndex()
        # Attributes that the caller has already assigned take precedence.
        attributes.update(vars(reference_coco) | attributes)
        attributes.pop("_source", None)
        return attributes[name]


def get_deferred_source(coco: object) -> AnnotationFile | Results | None:
    """Return the deferred source of `coco`, or None once a dictionary was read or assigned."""
    attributes = vars(coco)
    return attributes.get("_source") if attributes.keys().isdisjoint(_DEFERRED_ATTRIBUTES) else None


def get_file_columns(coco: object, tasks: Collection[Task] = ()) -> FileColumns | None:
    """Return the columns of the annotation file behind `coco`, parsing it if necessary.

    Args:
        coco: This package's `COCO` or pycocotools'.
        tasks: The tasks whose geometries the columns must include.

    Returns:
        The columns, or None if the caller must use the dictionaries.
    """
    source = get_deferred_source(coco)
    return source.load_columns(tasks) if isinstance(source, AnnotationFile) else None


def _is_coco_json(path: str) -> bool:
    os.stat(path)  # A missing file raises `FileNotFoundError`, as in pycocotools.
    if not os.path.isfile(path):
        return not os.path.isdir(path)  # A pipe can be read only once, so it must be COCO JSON.
    head = Source(path).read_head()
    assert head[:1] != b"[", f"annotation file format {list} not supported"
    return head[:1] == b"{" and not is_labelme(head)


def _is_unfiltered(*filters: Any) -> bool:
    return all(isinstance(values, list | tuple) and not values for values in filters)
