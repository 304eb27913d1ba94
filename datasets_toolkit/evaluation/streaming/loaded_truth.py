"""A ground truth that was loaded beforehand, indexed so that any batch's images select quickly."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.inputs import rank_images
from datasets_toolkit.evaluation.ranking import group_rows_by_key
from datasets_toolkit.evaluation.result import Evaluation
from datasets_toolkit.geometry.arrays import Floats, Rows
from datasets_toolkit.schema import Dataset, Detections, Images, Labels, Location, Objects, Ragged
from datasets_toolkit.schema.areas import compute_object_areas
from datasets_toolkit.schema.attach import Key
from datasets_toolkit.schema.geometries import GEOMETRIES, MASKS, Task
from datasets_toolkit.schema.join import find_ids, find_images
from datasets_toolkit.schema.scaling import get_normalisation_divisors, scale_objects
from datasets_toolkit.schema.tables import FLAGS
lazy from datasets_toolkit.schema.catalogue import streaming as catalogue

_EVALUATED_COLUMNS = ("image", "category", "box", "area", "ignore", *FLAGS)


def get_scale_factors(truth: Dataset, task: Task) -> Floats:
    """Return (images, 2) float64 x and y factors from normalised coordinates to `truth`'s units.

    Raises:
        UsageError: If `task` evaluates masks, or an image's size is needed and unknown.
    """
    if GEOMETRIES[task] is MASKS:
        raise catalogue.NORMALISED_MASKS.make_error()
    return get_normalisation_divisors(truth, "Scaling normalised predictions").clip(1)


def scale_to_truth_units(detections: Detections, factors: Floats) -> Detections:
    """Multiply coordinates by `factors`, which has an x, y row for each of `detections.images`."""
    detections = scale_objects(detections, factors[detections.image])
    area = None if detections.area is None else detections.box[:, 2] * detections.box[:, 3]
    return detections.with_columns(area=area)


class LoadedTruth:
    """The columns of a ground truth that evaluation reads, grouped by image.

    Args:
        truth: One split of the ground truth.
        empty_evaluation: The result of evaluating no detections against `truth`. It has resolved
            whatever depends on the whole dataset, such as the protocol's OKS sigmas.
        blacklist: The image and class pairs that are not evaluated.
        scale_factors: The result of `get_scale_factors`, if predictions are normalised.

    Attributes:
        dataset: `truth` without the columns that evaluation does not read.
        image_ranks: (images,) int32 position of each image in id order, which breaks score ties.
        problems: The notices that concern the whole ground truth.
        fingerprint: Equal for evaluators that may be merged.
    """

    def __init__(
        self,
        truth: Dataset,
        empty_evaluation: Evaluation,
        blacklist: ImageCategoryPairs | None,
        scale_factors: Floats | None,
    ) -> None:
        self.scale_factors, self._blacklist = scale_factors, blacklist
        self.problems = tuple(
            # Without its table, a problem does not keep unused columns in memory or in a pickle.
            replace(problem, table=None, rows=None)
            for problem in empty_evaluation.problems
            if problem.code != "no-detections"
        )
        objects = _select_evaluated_objects(empty_evaluation)
        images = truth.images.with_columns(extra=None, picture=None, source_file=None)
        self.dataset = Dataset(
            images=images, categories=truth.categories, objects=objects, labels=truth.labels
        )
        self.image_ranks = rank_images(images)
        label_images = np.zeros(0, np.int32) if truth.labels is None else truth.labels.image
        self._object_index = _index_by_image(objects.image, len(images))
        self._label_index = _index_by_image(label_images, len(images))
        self._blacklist_index = blacklist and _index_by_image(blacklist[0], len(images))
        self._row_by_key = _index_unique_keys(images)
        checksum = zlib.crc32(objects.box.tobytes() + self.image_ranks.tobytes())
        self.fingerprint = len(images), checksum

    def find_image_row(self, image_key: Key | None, batch_index: int) -> int:
        """Return the row of the image with this id or name. An integer is never a row index.

        Raises:
            DataError: If no image matches, or several do.
        """
        images = self.dataset.images
        if image_key is not None and image_key not in self._row_by_key:
            row = -1 if images.id is None else int(find_ids([image_key], images.id.tolist())[0])
            if row == -1 and isinstance(image_key, str):
                row = int(find_images([image_key], images)[0])
            if row >= 0:
                self._row_by_key[image_key] = row
        if image_key is None or image_key not in self._row_by_key:
            raise catalogue.UNKNOWN_IMAGE_ID.make_error(
                Location(detail=f"batch index {batch_index}, 'image_id': {image_key!r}"),
                example=images.names[0] if images.id is None else images.id.item(0),
            )
        return self._row_by_key[image_key]

    def select_images(self, rows: Sequence[int]) -> tuple[Dataset, ImageCategoryPairs | None]:
        """Return these images without their ids, and their blacklist pairs. Rows may repeat."""
        truth, image_rows = self.dataset, np.array(rows, np.int32)
        labels = truth.labels
        subset = replace(
            truth,
            images=truth.images.take(image_rows).with_columns(id=None),
            objects=_take_images(truth.objects, self._object_index, image_rows),
            labels=None if labels is None else _take_images(labels, self._label_index, image_rows),
        )
        if self._blacklist is None or self._blacklist_index is None:
            return subset, None
        pair_rows, image = _find_rows(self._blacklist_index, image_rows)
        return subset, (image, self._blacklist[1][pair_rows])


def _select_evaluated_objects(empty_evaluation: Evaluation) -> Objects:
    assert empty_evaluation.inputs is not None
    inputs, protocol = empty_evaluation.inputs, empty_evaluation.rules
    truth, objects = inputs.truth, inputs.truth.objects
    if len(protocol.area_ranges) > 1:
        objects = objects.with_columns(area=compute_object_areas(truth))
    column_names = (*_EVALUATED_COLUMNS, *GEOMETRIES[empty_evaluation.task].columns)
    objects = Objects(**{name: getattr(objects, name) for name in column_names})
    if protocol.federation == "openimages":
        # Expand the class hierarchy once: a single batch cannot tell if it is expanded already.
        class_indices = np.arange(len(truth.categories), dtype=np.int32)
        category = class_indices.repeat(np.diff(inputs.truth_offsets))
        objects = objects.take(inputs.truth_rows).with_columns(category=category)
    return objects


def _index_by_image(image: Rows, image_count: int) -> Ragged:
    """Return the rows of a table for each image, given its `image` column."""
    groups = group_rows_by_key(np.ascontiguousarray(image, np.int32), image_count)
    return Ragged(groups.rows, groups.offsets)


def _find_rows(index: Ragged, image_rows: Rows) -> tuple[Rows, Rows]:
    """Return the table rows of these images, and each row's index into `image_rows`."""
    selection = index.take(image_rows)
    return selection.items, np.arange(len(image_rows), dtype=np.int32).repeat(selection.lengths)


def _take_images[T: (Objects, Labels)](table: T, index: Ragged, image_rows: Rows) -> T:
    rows, image = _find_rows(index, image_rows)
    return table.take(rows).with_columns(image=image)


def _index_unique_keys(images: Images) -> dict[Key, int]:
    """Map file names, names and ids to rows, if unique, to avoid a search. Ids take precedence."""
    row_by_key: dict[Key, int] = {}
    for column in (images.file_name, images.names, images.id):
        if column is not None and len(set(keys := column.tolist())) == len(keys):
            row_by_key.update(zip(keys, range(len(keys)), strict=True))
    return row_by_key
