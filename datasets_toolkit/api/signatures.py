"""Derives a public function's signature, docstring and validation from its declared options."""

import os
import re
from annotationlib import type_repr
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin
lazy import difflib
lazy import reprlib

import numpy as np

lazy from datasets_toolkit.schema.catalogue import api as catalogue
lazy from datasets_toolkit.schema.catalogue.choices import validate_choice

_MODULE_PREFIX = re.compile(r"\b(?:[a-z_]\w*\.)+")
_ARGS_SECTION = re.compile(r"^Args:\n(?: .*\n)+", re.MULTILINE)
_OPTIONS_ENTRY = re.compile(r"^    \*\*\w+:.*\n(?:     .*\n)*", re.MULTILINE)
_KEYWORD_SYNONYMS = {
    "class": "categories",
    "classes": "categories",
    "conf": "score",
    "confidence": "score",
    "groups": "group_by",
    "labels": "categories",
    "overwrite": "force",
    "random_state": "seed",
    "size": "side",
    "sizes": "ratios",
    "threshold": "score",
}
"""Tokens of other libraries' keywords that `difflib` cannot relate to this package's."""

# Checked by protocol, so that NumPy scalars and arrays, tensors and sets are accepted too.
_DUCK_TYPE_CHECKS: Mapping[object, Callable[[object], bool]] = {
    bool: lambda value: value is None or isinstance(value, int | np.bool_ | np.integer),
    int: lambda value: hasattr(value, "__index__"),
    float: lambda value: hasattr(value, "__float__"),
    Sequence: lambda value: isinstance(value, Iterable) and not isinstance(value, os.PathLike),
}


class Option(NamedTuple):
    """The metadata of a `TypedDict` field, as in `Annotated[bool, Option(False, "...")]`.

    Attributes:
        default: The value that is equivalent to omitting the option.
        description: Its entry under `Args`. Line breaks are kept.
    """

    default: object
    description: str


class _Declaration(NamedTuple):
    annotation: Any
    parameter: Parameter
    description: str = ""


class _TypeText(str):
    """An annotation that `inspect` prints without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def accepts_options[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """Expose the options of a public function, and validate them on entry.

    Each field of `**options: Unpack[SomeTypedDict]` becomes a keyword-only parameter in
    `inspect.signature` and `help()`, and an entry under `Args` unless the docstring has one. These
    entries replace the docstring's `**options` entry. A field without `Option` metadata defaults
    to False if it is a `bool`, else to None.

    Every keyword-only argument is checked against its annotation: `Literal` choices, and the outer
    type of anything else. An option that has its default value is omitted from `options`.

    Args:
        function: Its annotations are evaluated now, so they must not name a lazy import except
            through a `type` alias, which is resolved only when a value is checked against it.

    Returns:
        A function with the same static type. It raises `TypeError` for an unknown keyword, and
        `UsageError` with the code `bad-option` for an invalid value.

    Examples:
        >>> from typing import TypedDict, Unpack
        >>> class Options(TypedDict, total=False):
        ...     seed: Annotated[int, Option(0, "The random seed.")]
        >>> @accepts_options
        ... def shuffle(**options: Unpack[Options]) -> None: ...
        >>> print(signature(shuffle))
        (*, seed: int = 0) -> None
        >>> shuffle(sed=1)
        Traceback (most recent call last):
        TypeError: shuffle() got an unexpected keyword argument 'sed'. Did you mean 'seed'?
    """
    source_signature = signature(function)
    declarations: dict[str, _Declaration] = {}
    option_declarations: Mapping[str, _Declaration] = {}
    for name, parameter in source_signature.parameters.items():
        if parameter.kind is Parameter.VAR_KEYWORD:
            option_declarations = _collect_options(get_args(parameter.annotation)[0])
        else:
            readable_parameter = parameter.replace(annotation=_format_type(parameter.annotation))
            declarations[name] = _Declaration(parameter.annotation, readable_parameter)
    declarations |= option_declarations

    @wraps(function)
    def call_with_validation(*args: P.args, **kwargs: P.kwargs) -> Result:
        for name, value in list(kwargs.items()):
            if name not in declarations:
                raise _make_keyword_error(function.__qualname__, name, declarations)
            annotation, parameter, _ = declarations[name]
            if value is parameter.default:
                if name in option_declarations:
                    del kwargs[name]
            elif parameter.kind is Parameter.KEYWORD_ONLY:
                _validate_value(name, value, annotation)
        return function(*args, **kwargs)

    call_with_validation.__dict__["__signature__"] = source_signature.replace(
        parameters=[declaration.parameter for declaration in declarations.values()],
        return_annotation=_format_type(source_signature.return_annotation),
    )
    if function.__doc__ and option_declarations:
        call_with_validation.__doc__ = _document_options(function.__doc__, option_declarations)
    return call_with_validation


@cache
def _collect_options(typed_dict: type) -> Mapping[str, _Declaration]:
    declarations = {}
    for name, annotation in typed_dict.__annotations__.items():
        option = Option(False if annotation is bool else None, "")
        origin: object = get_origin(annotation)
        if origin is Annotated:
            annotation, option = get_args(annotation)
        parameter = Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=option.default,
            annotation=_format_type(annotation),
        )
        declarations[name] = _Declaration(annotation, parameter, option.description)
    return declarations


def _format_type(annotation: object) -> object:
    """Return the annotation as text without module names, or `Parameter.empty` unchanged."""
    if annotation is Parameter.empty:
        return annotation
    return _TypeText(_MODULE_PREFIX.sub("", type_repr(annotation)))


def _document_options(docstring: str, declarations: Mapping[str, _Declaration]) -> str:
    def extend_section(regex_match: re.Match[str]) -> str:
        section = _OPTIONS_ENTRY.sub("", regex_match[0])
        return section + "".join(
            f"    {name}: {declaration.description.replace('\n', '\n        ')}\n"
            for name, declaration in declarations.items()
            if declaration.description and f"\n    {name}:" not in section
        )

    return _ARGS_SECTION.sub(extend_section, docstring, count=1)


def _make_keyword_error(function_name: str, keyword: str, known: Iterable[str]) -> TypeError:
    message = f"{function_name}() got an unexpected keyword argument {keyword!r}"
    known_names = list(known)
    synonym = "_".join(_KEYWORD_SYNONYMS.get(token, token) for token in keyword.split("_"))
    synonym = _KEYWORD_SYNONYMS.get(keyword, synonym)
    query = synonym if synonym in known_names else keyword
    if close_matches := difflib.get_close_matches(query, known_names, n=1):
        message += f". Did you mean {close_matches[0]!r}?"
    return TypeError(message)


def _validate_value(name: str, value: object, annotation: Any) -> None:
    if _is_instance(value, annotation):
        return
    if isinstance(value, str):
        for member in (annotation, *get_args(annotation)):
            if get_origin(member) is Literal:
                validate_choice(name, value, member)
    raise catalogue.INVALID_OPTION_TYPE.make_error(
        option=name, expected=_format_type(annotation), value=reprlib.repr(value)
    )


def _is_instance(value: object, annotation: Any) -> bool:
    """Return whether `value` has the annotation's outer type. Elements are not checked."""
    origin = get_origin(annotation) or annotation
    if origin is Union:
        return any(_is_instance(value, member) for member in get_args(annotation))
    if origin is Literal:
        return isinstance(value, str) and value in get_args(annotation)
    if isinstance(origin, TypeAliasType):
        return _is_instance(value, origin.__value__)
    if origin in _DUCK_TYPE_CHECKS:
        return _DUCK_TYPE_CHECKS[origin](value)
    return origin is Any or isinstance(value, origin)
