"""Reads a submission: lines of `image_index class_id score xmin ymin xmax ymax`."""

import numpy as np

from datasets_toolkit.formats.xml.result_lines import read_result_lines
from datasets_toolkit.io.interface import ReadOptions
from datasets_toolkit.io.source import Source
from datasets_toolkit.schema import Keys, Location, Objects, RawDetections
lazy from datasets_toolkit.schema.catalogue import imagenet as catalogue

_MAX_EXACT_INTEGER = 2**53


def read_submission(source: Source, options: ReadOptions) -> RawDetections:
    """Read the one file of a submission."""
    if not source.is_file:
        raise catalogue.SUBMISSION_NOT_A_FILE.make_error(Location(str(source)))
    path, pixels = str(source), options.pixels or "zero-based"
    # The devkit reads the ids as floats, and NumPy's savetxt writes them so.
    lines = read_result_lines(path, options.encoding, pixels, ("image_index", "class_id"), float)
    keys = lines.keys
    is_integer = ((keys == np.floor(keys)) & (np.abs(keys) < _MAX_EXACT_INTEGER)).all(axis=1)
    problems = catalogue.NON_INTEGER_KEY.report_rows(
        None, ~is_integer, lambda row: Location(path, int(lines.line[row]))
    )
    (image_ids, image), (class_ids, category) = (
        np.unique(column.astype(np.int64), return_inverse=True) for column in keys[is_integer].T
    )
    return RawDetections(
        objects=Objects(
            image=image.astype(np.int32),
            category=category.astype(np.int32),
            box=lines.box[is_integer],
            score=lines.score[is_integer],
            source_line=lines.line[is_integer],
        ),
        images=Keys(ids=image_ids.tolist()),
        categories=Keys(ids=class_ids.tolist()),
        problems=(*lines.problems, *problems),
    )
