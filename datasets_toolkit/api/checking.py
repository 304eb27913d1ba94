"""Lists every problem of a dataset in one pass."""

from typing import Any, NamedTuple, Unpack

from datasets_toolkit.api.loading import read_dataset, resolve_dataset
from datasets_toolkit.api.options import LoadOptions, accepts_options
from datasets_toolkit.api.problems import (
    raise_or_skip_errors,
    suppress_warning_logs,
)
from datasets_toolkit.inspection import image_files, labels
from datasets_toolkit.inspection.box_warnings import BOX_WARNING_CODES
from datasets_toolkit.inspection.leaks import check_split_leaks
from datasets_toolkit.io.image_headers import read_headers
from datasets_toolkit.io.interface import ALL_OPTIONAL_FIELDS
from datasets_toolkit.io.source import PathLike
from datasets_toolkit.parallel import MIN_ROWS_FOR_THREADS, map_ordered
from datasets_toolkit.schema import DataError, Dataset, Problem, group_problems

_LABEL_CHECKS = (
    labels.check_duplicate_boxes,
    labels.check_masks,
    labels.check_boxes,
    labels.check_polygon_extents,
    labels.check_duplicate_ids,
    labels.check_duplicate_file_names,
    labels.check_keypoints,
    labels.check_similar_class_names,
    labels.check_unused_categories,
)
_COUNT_KEY_BY_SEVERITY = {"error": "errors", "warning": "warnings", "info": "notices"}


class Check(NamedTuple):
    """The result of `check`.

    Attributes:
        dataset: The valid records, or None if nothing could be read.
        problems: The grouped problems, with errors first.

    Examples:
        >>> result = dtk.check("absent.json")
        >>> result.ok, result.dataset, result.to_dict()["errors"]
        (False, None, 1)
    """

    dataset: Dataset | None
    problems: tuple[Problem, ...]

    @property
    def ok(self) -> bool:
        """Whether no problem is an error."""
        return not any(problem.severity == "error" for problem in self.problems)

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `dtk check --json`, without `problems`."""
        document: dict[str, Any] = {"ok": self.ok}
        for table_name in ("images", "objects", "categories"):
            document[table_name] = len(getattr(self.dataset, table_name, ()))
        for severity, key in _COUNT_KEY_BY_SEVERITY.items():
            document[key] = sum(
                problem.count for problem in self.problems if problem.severity == severity
            )
        return document


@accepts_options
def check(
    data: Dataset | PathLike,
    *,
    strict: bool = False,
    decode: bool = False,
    **options: Unpack[LoadOptions],
) -> Check:
    """Check a dataset's annotations and image files, and return every problem.

    Args:
        data: A dataset, or its path.
        strict: Whether to report every warning as an error.
        decode: Whether to decode each image file in full, which is slow. By default the pixel
            data is not decoded.
        **options: The fields of `LoadOptions`.

    Returns:
        The problems and the valid records. Errors in the data are returned, not raised.

    Raises:
        UsageError: If an option is invalid, or is required because the data is ambiguous.

    Examples:
        >>> dtk.check("fixtures/example/VOC2007").ok
        True
        >>> [problem.code for problem in dtk.check("absent.json").problems]
        ['not-found']
    """
    try:
        if isinstance(data, Dataset):
            dataset = resolve_dataset(data, options)
        else:
            dataset = read_dataset(data, options, ALL_OPTIONAL_FIELDS - {"extra"})
    except DataError as error:
        return Check(None, error.problems)
    problems = drop_box_warnings(dataset.problems)
    if options.get("skip_invalid"):
        with suppress_warning_logs():
            problems = list(raise_or_skip_errors(problems, skip_invalid=True))
    problems += run_checks(dataset, decode)
    if strict:
        problems = [
            problem.with_severity("error") if problem.severity == "warning" else problem
            for problem in problems
        ]
    return Check(dataset, group_problems(problems))


def run_checks(dataset: Dataset, decode: bool) -> list[Problem]:
    """Run every check of the labels and the image files.

    Args:
        dataset: A validated dataset.
        decode: Whether to decode each image file in full.

    Returns:
        The problems that the checks find, without `dataset.problems`.
    """
    is_small = len(dataset.objects) < MIN_ROWS_FOR_THREADS
    results = map_ordered(lambda run_check: run_check(dataset), _LABEL_CHECKS, holds_gil=is_small)
    label_problems = [problem for problems in results for problem in problems]
    return label_problems + _check_image_files(dataset, decode)


def drop_box_warnings(problems: tuple[Problem, ...]) -> list[Problem]:
    """Remove the abbreviated box warnings of loading, which `run_checks` reports in full."""
    return [problem for problem in problems if problem.code not in BOX_WARNING_CODES]


def _check_image_files(dataset: Dataset, decode: bool) -> list[Problem]:
    first_identical_rows = image_files.find_identical_images(dataset.images)
    problems = check_split_leaks(dataset, first_identical_rows)
    problems += image_files.check_missing_images(dataset)
    if dataset.images.picture is not None:
        headers = read_headers(dataset.images.picture.tolist())
        stored_size = headers.width, headers.height
        problems += image_files.check_corrupt_images(dataset, headers.width > 0, decode)
        problems += image_files.check_image_sizes(
            dataset, stored_size, headers.get_oriented_size(), headers.orientation
        )
        problems += image_files.check_duplicate_images(dataset, first_identical_rows)
    return problems
