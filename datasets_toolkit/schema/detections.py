"""Detections before and after they are joined to a ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from datasets_toolkit.geometry.arrays import Floats
from datasets_toolkit.schema.columns import NON_COLUMN
from datasets_toolkit.schema.dataset import Dataset
from datasets_toolkit.schema.problems import Problem
from datasets_toolkit.schema.tables import Categories, Images, Objects


class Keys(NamedTuple):
    """How a detections file identifies its images, or its classes.

    Each sequence has one entry per key, or is None if the file has no such identifier.

    Attributes:
        names: The names. An integer is an all-digit image name that lost its leading zeros.
        ids: The ids.
        indices: 0-based indices into an external class list, or into the images sorted by name.
    """

    names: Sequence[str | int] | None = None
    ids: Sequence[str | int] | None = None
    indices: Sequence[int] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class RawDetections:
    """Detections as a reader returns them, before `attach_detections` joins them.

    Attributes:
        objects: The detections. `image` and `category` are indices into the keys below.
        images: The image keys.
        categories: The class keys.
        normalised: Whether coordinates are normalised. The ground truth supplies the image sizes.
        has_explicit_boxes: False if the boxes were derived from masks or keypoints.
        follows_voc_devkit: Whether these are VOC result files, read as the devkit reads them.
        has_unread_masks: Whether the source has masks that were not requested.
        split: The ground-truth split, if the files name one.
        source: The path that was read.
        problems: The problems found while reading.
    """

    objects: Objects
    images: Keys
    categories: Keys
    normalised: bool = False
    has_explicit_boxes: bool = True
    follows_voc_devkit: bool = False
    has_unread_masks: bool = False
    split: str | None = None
    source: str | None = None
    problems: tuple[Problem, ...] = ()

    @staticmethod
    def from_dataset(dataset: Dataset) -> RawDetections:
        """Convert a dataset with scores. Its coordinates must be all pixels or all normalised."""
        images, categories = dataset.images, dataset.categories
        names = images.file_name if images.name is None else images.names
        return RawDetections(
            objects=dataset.objects,
            images=Keys(
                names.tolist() if names.all() else None,
                None if images.id is None else images.id.tolist(),
            ),
            categories=Keys(
                categories.name.tolist(), None if categories.id is None else categories.id.tolist()
            ),
            normalised=images.normalised is not None and bool(images.normalised.any()),
            source=dataset.source,
            problems=dataset.problems,
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections(Objects):
    """A table of N detections that is joined to one ground truth, as `load_detections` returns.

    It has every column and method of `Objects`; the attributes below are the required columns and
    the additional fields. Coordinates are in the ground truth's units.

    Attributes:
        image: (N,) int32 row indices into `images`.
        category: (N,) int32 row indices into `categories`.
        box: (N, 4) float64 `x, y, w, h` in continuous, 0-based pixels; normalised where
            `images.normalised` is set.
        score: (N,) float64 confidence scores, which must be finite.
        images: The ground truth's images.
        categories: The ground truth's categories, then any that only the detections have.
        has_explicit_boxes: False if the boxes were derived from masks or keypoints.
        follows_voc_devkit: Whether these are VOC result files, read as the devkit reads them.
        split: The ground-truth split, if the detection files name one.
        source: The path that was read, if any.
        problems: The warnings and notices from reading and joining.

    Raises:
        ValueError: If the columns differ in length.

    Examples:
        >>> truth = dtk.load("fixtures/example/instances.json")
        >>> detections = dtk.load_detections("fixtures/example/detections.json", truth)
        >>> confident = detections.take(detections.score >= 0.5)
        >>> bool(confident.score.min() >= 0.5), confident.images is truth.images
        (True, True)

        An exact copy of each ground-truth object has an AP of 1:

        >>> objects = truth.objects
        >>> exact = dtk.Detections(
        ...     image=objects.image,
        ...     category=objects.category,
        ...     box=objects.box,
        ...     score=np.ones(len(objects)),
        ...     images=truth.images,
        ...     categories=truth.categories,
        ... )
        >>> round(dtk.evaluate(truth, exact).metrics["AP"], 6)
        1.0
    """

    score: Floats = field()  # Without `field()`, it would inherit the default of None.
    images: Images = field(metadata=NON_COLUMN)
    categories: Categories = field(metadata=NON_COLUMN)
    has_explicit_boxes: bool = field(metadata=NON_COLUMN, default=True)
    follows_voc_devkit: bool = field(metadata=NON_COLUMN, default=False)
    split: str | None = field(metadata=NON_COLUMN, default=None)
    source: str | None = field(metadata=NON_COLUMN, default=None)
    problems: tuple[Problem, ...] = field(metadata=NON_COLUMN, default=())
