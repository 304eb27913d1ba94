"""Sets of (image, category) pairs, such as a blacklist or the verified labels of a dataset."""

import numpy as np

from datasets_toolkit.evaluation import ranking_kernels
from datasets_toolkit.evaluation.ranking import group_rows_by_key
from datasets_toolkit.geometry.arrays import Bools, Rows
from datasets_toolkit.geometry.codes import encode_values

ImageCategoryPairs = tuple[Rows, Rows]
"""Image indices and category indices, as two int32 arrays of equal length."""


def is_in_pairs(image: Rows, category: Rows, pairs: ImageCategoryPairs) -> Bools:
    """Test each (image, category) for membership in `pairs`.

    Args:
        image: (n,) int32 image indices.
        category: (n,) int32 category indices.
        pairs: The set to search, in any order. It may have duplicates.

    Returns:
        (n,) bool.
    """
    pair_image, pair_category = pairs
    if not len(pair_image):
        return np.zeros(len(image), bool)
    unique_keys = encode_values(pair_image.astype(np.int64) << 32 | pair_category)[1]
    image_count = int(pair_image.max()) + 1
    offsets, order = group_rows_by_key((unique_keys >> 32).astype(np.int32), image_count)
    is_member = np.empty(len(image), bool)
    members = unique_keys.astype(np.int32).take(order)
    ranking_kernels.fill_membership(image, category, offsets, members, is_member.view(np.uint8))
    return is_member
