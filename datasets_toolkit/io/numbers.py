"""Parses numbers in annotation text, with one rule for decimal commas in all formats."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from datasets_toolkit.geometry.arrays import Floats

_AMBIGUOUS_NUMBER = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")


def is_ambiguous_number(value: object) -> bool:
    """Return whether `value` is text whose comma may be a thousands or a decimal separator.

    Examples:
        >>> [is_ambiguous_number(text) for text in ("1,234", "12,5", "0,125", "1234,567")]
        [True, False, False, False]
    """
    return isinstance(value, str) and _AMBIGUOUS_NUMBER.fullmatch(value) is not None


def parse_number(value: object) -> float:
    """Return a number, or text with a decimal point or a decimal comma, as a float.

    Infinity and NaN are returned unchanged.

    Raises:
        ValueError: `value` is not a number, or `is_ambiguous_number(value)` is true. Report the
            latter with `AMBIGUOUS_NUMBER` from `catalogue.formats`.

    Examples:
        >>> parse_number("12,5")
        12.5
    """
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            if "_" not in value and not ("," in value and is_ambiguous_number(value)):
                return float(value.replace(",", "."))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            return float(value)
    raise ValueError(f"value must be an unambiguous number, got {value!r:.60}")


def parse_numbers(texts: Sequence[str | None]) -> Floats:
    """Apply `parse_number` to a column.

    Returns:
        (N,) float64. NaN where the text is None or `parse_number` rejects it.
    """
    with suppress(TypeError, ValueError):
        if "_" not in "".join(texts):  # type: ignore[arg-type]
            return np.fromiter(map(float, texts), np.float64, len(texts))  # type: ignore[arg-type]
    return np.fromiter(map(_parse_number_or_nan, texts), np.float64, len(texts))


def _parse_number_or_nan(text: str | None) -> float:
    try:
        return parse_number(text)
    except ValueError:
        return math.nan
