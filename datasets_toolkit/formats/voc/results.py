"""Reads the devkit's result files, `comp4_det_test_cat.txt`: one for each class."""

import re
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from datasets_toolkit.formats.xml.result_lines import read_result_lines
from datasets_toolkit.geometry.boxes import PixelConvention
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.source import Source
from datasets_toolkit.parallel import map_ordered
from datasets_toolkit.schema import (
    Keys,
    Location,
    Objects,
    Problem,
    RawDetections,
    UsageError,
)
from datasets_toolkit.schema.splits import get_split_role
lazy from datasets_toolkit.schema.catalogue import voc as catalogue

# py-faster-rcnn puts a run's id after the competition, and Darknet's files have none.
_FILE_NAME = re.compile(
    r"(?P<run>(?:.*/)?(?:comp[^/]*?_)?)det_(?P<suffix>[^/_]+_[^/]+)\.txt", re.IGNORECASE
)
_LEADING_WORD = re.compile(r"([A-Za-z]+)(?:_aug|_val)?(?=_.)")


class _ResultFile(NamedTuple):
    path: str
    run: str
    split: str | None
    category: str


def read_results(source: Source, options: ReadOptions) -> RawDetections:
    """Read the result files of one run."""
    files = _list_result_files(source)
    paths = [source.get_path(file.path) for file in files]
    results = map_ordered(
        partial(_read_file, encoding=options.encoding, pixels=options.pixels or "one-based"),
        paths,
        holds_gil=True,
        label="Reading results",
        executor=options.executor,
    )
    row_by_name: dict[str, int] = {}
    tables = []
    for file_index, (objects, names, _) in enumerate(results):
        rows = np.array(
            [row_by_name.setdefault(name, len(row_by_name)) for name in names], np.int32
        )
        tables.append(
            objects.with_columns(
                image=rows[objects.image],
                category=objects.category + file_index,
                source_file=np.array([paths[file_index]], object).repeat(len(objects)),
            )
        )
    return RawDetections(
        objects=Objects.concatenate(tables),
        images=Keys(names=list(row_by_name)),
        categories=Keys(names=[file.category for file in files]),
        follows_voc_devkit=options.pixels is None,
        split=files[0].split,
        problems=tuple(problem for _, _, problems in results for problem in problems),
    )


def _list_result_files(source: Source) -> list[_ResultFile]:
    text_files = source.list_files(".txt")
    names = list(filter(None, map(_FILE_NAME.fullmatch, text_files)))
    splits = _parse_splits([name["suffix"] for name in names])
    files = [
        _ResultFile(name[0], name["run"], split, name["suffix"][len(split) + 1 :])
        for name, split in zip(names, splits, strict=True)
    ]
    # Under --det-format voc, files may be named for their class alone, as detectron2's are.
    files = files or [
        _ResultFile(text, text[: text.rfind("/") + 1], None, text[text.rfind("/") + 1 : -4])
        for text in text_files
    ]
    if not files:
        raise catalogue.NO_RESULT_FILES.make_error(Location(str(source)))
    runs = {(file.run, file.split): file.path for file in reversed(files)}
    if len(runs) > 1:
        locations = tuple(Location(str(source.root / path)) for path in sorted(runs.values()))
        raise UsageError(catalogue.MIXED_RESULTS.report_locations(locations))
    return files


def _parse_splits(suffixes: list[str]) -> list[str]:
    """Return the split of each `<split>_<class>`. One without a role is the common prefix."""
    token_columns = zip(*(suffix.split("_")[:-1] for suffix in suffixes), strict=False)
    common_tokens = [
        tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, token_columns)
    ]
    common_prefix = "_".join(common_tokens) if len(suffixes) > 1 else ""
    role_matches = map(_LEADING_WORD.match, suffixes)
    return [
        match[0]
        if match and get_split_role(match[1])
        else common_prefix or suffix.partition("_")[0]
        for suffix, match in zip(suffixes, role_matches, strict=True)
    ]


def _read_file(
    path: str, encoding: str, pixels: PixelConvention
) -> tuple[Objects, list[str], list[Problem]]:
    lines = read_result_lines(path, encoding, pixels, ("image",), object)
    names = lines.keys[:, 0].tolist()
    row_by_name = {name: row for row, name in enumerate(dict.fromkeys(names))}
    objects = Objects(
        image=np.fromiter(map(row_by_name.__getitem__, names), np.int32, len(names)),
        category=np.zeros(len(names), np.int32),
        box=lines.box,
        score=lines.score,
        source_line=lines.line,
    )
    return objects, list(row_by_name), lines.problems
