"""This module defines voxopf's errors, warnings and log."""

import importlib
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

log = logging.getLogger("voxopf")


class VoxopfError(ValueError):
    """An input cannot be used. The message is one line: the file, the cause and the remedy."""


class UsageError(VoxopfError):
    """Options are out of range or do not go together."""


class Occupied(VoxopfError):
    """Another result is in the way. That is no fault of the scan."""


class Cancelled(Exception):
    """The work was stopped on request."""


class VoxopfWarning(UserWarning):
    """A result was made, but there is reason to look at it."""


_warned: ContextVar[list[str] | None] = ContextVar("warned", default=None)
Message = tuple[int, str]
"""A message that is held back has a level and a text."""
_AS_WARNING = -1
_held: ContextVar[list[Message] | None] = ContextVar("held", default=None)


def warn(message: str) -> None:
    """Issue a warning, unless the current result has already recorded it."""
    if (record := _warned.get()) is not None:
        if message in record:
            return
        record.append(message)
    if (held := _held.get()) is not None:
        held.append((_AS_WARNING, message))
    else:
        warnings.warn(message, VoxopfWarning, stacklevel=2)


def _show_or_hold(notice: logging.LogRecord) -> bool:
    if (held := _held.get()) is not None:
        held.append((notice.levelno, notice.getMessage()))
    return held is None


log.addFilter(_show_or_hold)


@contextmanager
def held_messages() -> Iterator[list[Message]]:
    """Hold back this thread's notices and warnings, so that another process can show them."""
    held: list[Message] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def show_messages(held: Iterable[Message]) -> None:
    for level, text in held:
        if level == _AS_WARNING:
            warn(text)
        else:
            log.log(level, "%s", text)


@contextmanager
def recorded_warnings(earlier: Iterable[str] = ()) -> Iterator[list[str]]:
    """Collect what this thread warns of, for a result's own record."""
    record = [*earlier]
    token = _warned.set(record)
    try:
        yield record
    finally:
        _warned.reset(token)


def optional(module: str, purpose: str, extra: str = "all") -> ModuleType:
    """Import a dependency that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise VoxopfError(
            f"{purpose} needs the package {module.partition('.')[0]}: "
            f"install voxopf with its '{extra}' extra"
        ) from error


def printable(text: str) -> str:
    """Return the text as one line, with any character that would steer a terminal escaped."""
    controls = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], " ".join(text.splitlines()))


def one_line(error: BaseException) -> str:
    """Describe any failure in a line."""
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, VoxopfError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return printable(text)
