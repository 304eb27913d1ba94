"""Reads the 1,000 synsets. Kaggle numbers them in wnid order, and the devkit in another."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from datasets_toolkit.formats.imagenet.classes import find_in_devkit
from datasets_toolkit.io.class_lists import read_class_list
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.schema import Categories, make_object_column

_LIST_NAMES = ("LOC_synset_mapping.txt", "map_clsloc.txt")
"""Kaggle's list and the devkit's map."""


def find_synset_files(root: Path) -> list[Path]:
    """Return Kaggle's list and the devkit's map, if they are in `root`, its parent or a devkit."""
    directories = [root, Path(os.path.normpath(root / ".."))]
    return [path for name in _LIST_NAMES if (path := find_in_devkit(directories, name))]


def read_synsets(root: Path, options: ReadOptions) -> Categories | None:
    """Read `options.names`, or else the first of `find_synset_files(root)`.

    Returns:
        The classes in Kaggle's order, with the devkit's ids if any of those files has them; or
        None if there is no file.
    """
    paths = [*filter(None, [options.names]), *find_synset_files(root)]
    class_lists = [read_class_list(path, options.encoding) for path in paths]
    if not class_lists:
        return None
    classes, wnids = class_lists[0], class_lists[0].labels
    for other in class_lists:
        if other.id is not None and set(other.labels) == set(wnids):
            id_by_wnid = dict(zip(other.labels, other.id.tolist(), strict=True))
            classes = classes.with_columns(id=np.array([id_by_wnid[wnid] for wnid in wnids]))
            break
    # Two synsets are named "crane", and other formats identify a class by its name.
    name_counts = Counter(classes.name.tolist())
    names = make_object_column(
        name if name_counts[name] == 1 else f"{name} ({wnid})"
        for name, wnid in zip(classes.name.tolist(), wnids, strict=True)
    )
    classes = classes.with_columns(name=names)
    return classes if class_lists[0].id is None else classes.take(np.argsort(wnids))
