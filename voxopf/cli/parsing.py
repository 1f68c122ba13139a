"""What voxopf adds to Click: help in sections, and options that are declared in one line."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from voxopf import __version__

PATH = click.Path(readable=False, path_type=Path)
"""Click does not check paths, so that an unreadable scan fails without stopping its batch."""
with_version = click.version_option(
    __version__, message="voxopf %(version)s", help="Show the version."
)


def whole_number(text: str) -> int:
    """Return the integer in a text. "3.0" is accepted too, as a script may print it so."""
    digits, _, decimals = str(text).strip().partition(".")
    if not decimals.strip("0"):
        with suppress(ValueError):
            return int(digits)
    raise click.BadParameter(f"'{text}' is not a whole number")


def positive_number(text: str) -> int:
    if (number := whole_number(text)) < 1:
        raise click.BadParameter(f"{number} is less than 1")
    return number


class Option(click.Option):
    """An option with space-separated spellings in ``flags``. It takes a value given a ``metavar``.

    ``name`` is the function's argument that gets the option, if that is not named after the flag.
    """

    def __init__(
        self,
        flags: str,
        metavar: str | None,
        text: str,
        section: str = "Options",
        name: str = "",
        **how: Any,
    ) -> None:
        self.section = section
        how |= {"show_default": True, "metavar": metavar} if metavar else {"is_flag": True}
        super().__init__(f"{flags} {name}".split(), help=text, **how)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections[getattr(option, "section", "Options")].append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def command(
    *parameters: click.Parameter, kind: type[Command] = Command, **how: Any
) -> Callable[[Callable[..., None]], Command]:
    """Make a command of a function. Its docstring is the help, and its arguments the flags."""
    return click.command(cls=kind, params=[*parameters], **how)
