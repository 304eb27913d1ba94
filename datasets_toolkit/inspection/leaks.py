"""Finds images that are in two splits that should be disjoint."""

from itertools import combinations

import numpy as np

from datasets_toolkit.geometry.arrays import Ints, Rows
from datasets_toolkit.geometry.duplicates import find_first_occurrences
from datasets_toolkit.schema import Dataset, Location, Problem
from datasets_toolkit.schema.splits import get_named_roles
lazy from datasets_toolkit.schema.catalogue import inspection as catalogue


def check_split_leaks(dataset: Dataset, first_identical_rows: Ints) -> list[Problem]:
    """Report each image that is in two splits that should be disjoint, once.

    Args:
        dataset: The dataset to check.
        first_identical_rows: (images,) int64 first row whose image file has the same bytes.

    Returns:
        A `split-leak` warning, if there are any such images. Its rows are those in the smaller
        split of each pair.
    """
    splits, image_count = dataset.splits, len(dataset.images)
    if len(splits) < 2:
        return []
    identities = _compute_identities(dataset, first_identical_rows)
    row_bitsets = {name: _pack_bitset(rows, image_count) for name, rows in splits.items()}
    identity_bitsets = {
        name: _pack_bitset(identities[rows], image_count) for name, rows in splits.items()
    }
    split_pairs: dict[int, tuple[str, str]] = {}
    reported_bitset = 0
    # Smaller splits come first, so that a leak is attributed to train and not to trainval.
    names = sorted(splits, key=lambda name: len(splits[name]))
    for smaller, larger in combinations(_select_overlapping(names, identity_bitsets), 2):
        shared_bitset = identity_bitsets[smaller] & identity_bitsets[larger] & ~reported_bitset
        if shared_bitset and _should_be_disjoint(
            smaller, larger, is_subset=not row_bitsets[smaller] & ~row_bitsets[larger]
        ):
            shared_identities = _unpack_bitset(shared_bitset, image_count)
            split_pairs |= dict.fromkeys(shared_identities, (smaller, larger))
            reported_bitset |= shared_bitset
    row_by_identity = {
        name: dict(zip(identities[splits[name]].tolist(), splits[name].tolist(), strict=True))
        for name in {name for pair in split_pairs.values() for name in pair}
    }

    def locate_leak(row: int) -> Location:
        identity = int(identities[row])
        smaller, larger = split_pairs[identity]
        other_row = row_by_identity[larger][identity]
        alias = "" if row == other_row else f" as {dataset.images.get_display_name(other_row)}"
        return dataset.locate_image(row, f"in {smaller}, and in {larger}{alias}")

    leaked_rows = [
        row_by_identity[smaller][identity] for identity, (smaller, _) in sorted(split_pairs.items())
    ]
    template = catalogue.SPLIT_LEAK
    return template.report_rows(dataset.images, np.array(leaked_rows, np.int64), locate_leak)


def _select_overlapping(names: list[str], bitsets: dict[str, int]) -> list[str]:
    """Return the splits that share an image with any other, so that only they are paired."""
    seen_bitset = repeated_bitset = 0
    for bitset in bitsets.values():
        repeated_bitset |= seen_bitset & bitset
        seen_bitset |= bitset
    return [name for name in names if bitsets[name] & repeated_bitset]


def _should_be_disjoint(first_name: str, second_name: str, is_subset: bool) -> bool:
    """Decide by role if both splits have one: trainval may overlap val, but not test.

    Any other two splits may overlap only if one is a subset of the other.
    """
    first_roles, second_roles = get_named_roles(first_name), get_named_roles(second_name)
    return first_roles.isdisjoint(second_roles) if first_roles and second_roles else not is_subset


def _compute_identities(dataset: Dataset, first_identical_rows: Ints) -> Ints:
    """Return the (images,) int64 first row that is the same image as each row.

    Images are compared by their files' bytes or, without a file, by file name, name and size.
    """
    images = dataset.images
    image_paths = [None] * len(images) if images.picture is None else images.picture.tolist()
    fallback_keys = zip(
        images.file_name, images.names, images.width.tolist(), images.height.tolist(), strict=True
    )
    return find_first_occurrences(
        [
            first_row if image_path else fallback_key if fallback_key[1] else None
            for image_path, first_row, fallback_key in zip(
                image_paths, first_identical_rows.tolist(), fallback_keys, strict=True
            )
        ]
    )


def _pack_bitset(rows: Rows | Ints, row_count: int) -> int:
    """Return `rows` as the bits of one integer, which is fast to intersect for many splits."""
    return int.from_bytes(np.packbits(np.bincount(rows, minlength=row_count) > 0).tobytes())


def _unpack_bitset(bitset: int, row_count: int) -> list[int]:
    packed_bits = np.frombuffer(bitset.to_bytes((row_count + 7) // 8), np.uint8)
    rows: list[int] = np.flatnonzero(np.unpackbits(packed_bits)).tolist()
    return rows
