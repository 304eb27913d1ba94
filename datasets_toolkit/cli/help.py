"""Lays out `--help`: options under headings, each with its default, followed by examples."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_MAX_FLAG_COLUMN_WIDTH = 22


class GroupedOption(click.Option):
    """An option that is listed under a heading, and whose help ends with its default.

    Args:
        flags: The option's flags and, optionally, its parameter name.
        heading: The heading to list it under.
        help: What it does, in full sentences.
        default_text: Describes the default. It is required unless the option is a flag or has a
            `default` value.
        **attributes: Passed to `click.Option`.
    """

    def __init__(
        self,
        flags: Sequence[str],
        *,
        heading: str,
        help: str,
        default_text: str | None = None,
        **attributes: Any,
    ) -> None:
        if default_text is None:
            default_text = "off" if attributes.get("is_flag") else attributes["default"]
        super().__init__(flags, help=f"{help} Default: {default_text}.", **attributes)
        self.heading = heading


class OptionGroup(NamedTuple):
    """A heading in `--help`. Its methods return decorators that add an option under it."""

    heading: str

    def add_option(self, *flags: str, **attributes: Any) -> Decorator:
        """Return a decorator like `click.option`'s, for the arguments of `GroupedOption`."""
        return click.option(*flags, cls=GroupedOption, heading=self.heading, **attributes)

    def add_flag(self, *flags: str, help: str) -> Decorator:
        """Return a decorator that adds a boolean option, which is off by default."""
        return self.add_option(*flags, is_flag=True, help=help)

    def add_choice(
        self, flag: str, choices: Sequence[str], *, help: str, default_text: str
    ) -> Decorator:
        """Return a decorator that adds a case-insensitive choice. `choices` follow `help`."""
        return self.add_option(
            flag,
            type=click.Choice(choices, case_sensitive=False),
            metavar="NAME",
            help=f"{help}: {', '.join(choices)}.",
            default_text=default_text,
        )


GENERAL = OptionGroup("General options")


class DocumentedCommand(click.Command):
    """A command whose help has option groups and examples.

    Args:
        name: The command's name.
        examples: Complete command lines.
        **attributes: Passed to `click.Command`.
    """

    def __init__(self, name: str, *, examples: Sequence[str], **attributes: Any) -> None:
        super().__init__(name, **attributes)
        self.examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the examples, then the groups in order of declaration with `GENERAL` last."""
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"{' ' * formatter.current_indent}{example}\n")
        records_by_heading: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                heading = getattr(parameter, "heading", GENERAL.heading)
                records_by_heading.setdefault(heading, []).append(record)
        for heading in sorted(records_by_heading, key=lambda heading: heading == GENERAL.heading):
            with formatter.section(heading):
                formatter.write_dl(records_by_heading[heading], col_max=_MAX_FLAG_COLUMN_WIDTH)


def define_command(name: str, *examples: str) -> Callable[[Callable[..., Any]], DocumentedCommand]:
    """Return a decorator that makes a function a command, with `examples` in its help."""
    return click.command(name, cls=DocumentedCommand, examples=examples)
