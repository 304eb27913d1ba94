"""Validates an option against its allowed values, for every layer."""

from typing import get_args

from datasets_toolkit.schema.catalogue.template import define_usage_error

INVALID_CHOICE = define_usage_error(
    "bad-option", "[[{option}]] must be one of {choices}, got {value!r}"
)


def validate_choice(option: str, value: object, literal_type: object) -> None:
    """Require that `value` is None or one of the values of `literal_type`.

    Args:
        option: The keyword argument's name.
        value: The value that was passed.
        literal_type: A `Literal[...]`. A `type` alias will not do: `get_args` returns () for it.

    Raises:
        UsageError: If `value` is any other value.
    """
    choices = get_args(literal_type)
    if value is not None and value not in choices:
        raise INVALID_CHOICE.make_error(option=option, choices=", ".join(choices), value=value)
