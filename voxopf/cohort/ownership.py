"""Whether a cohort's table, sidecar or page is still as voxopf wrote it, and may be replaced."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from voxopf.core.errors import VoxopfError, log
from voxopf.io.scratch import whole_file
from voxopf.io.tables import digest, format_json, is_missing, read_table

_GENERATOR = b'content="voxopf"'
"""In the head of every page of ours."""
_SEAL = re.compile(rb"<!-- [0-9a-f]{64} -->\n")
_OF_THE_COHORT = re.compile(r",?\b(outlier_\w+|mixed_\w+|duplicate|warning)\b,?")
"""Flags that the table adds to those of a record."""


def sealed_text(page: str) -> bytes:
    content = page.encode("utf-8", "backslashreplace")
    return content + f"<!-- {hashlib.sha256(content).hexdigest()} -->\n".encode()


def is_our_page(path: Path) -> bool:
    """Before 0.4 a page had no seal."""
    content = path.read_bytes()
    bare = _SEAL.sub(b"", content)
    return _GENERATOR in content and content in (bare, sealed_text(bare.decode(errors="replace")))


def is_our_text(path: Path) -> bool:
    content = path.read_bytes()
    return content == sealed_text(_SEAL.sub(b"", content).decode(errors="replace"))


def sealed_sidecar(columns: Mapping[str, Mapping[str, str]]) -> bytes:
    """The seal stands among what is said of the first column."""
    first = {**columns["name"], "Checksum": digest(columns)}
    return format_json({**columns, "name": first}).encode()


def is_our_sidecar(path: Path) -> bool:
    try:
        columns = json.loads(path.read_bytes())
        return bool(columns["name"].pop("Checksum") == digest(columns))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def beside(path: Path) -> Path:
    """Our name for a file, if the user has one of the plain name."""
    return path.with_name(f"voxopf_{path.name}")


def update(path: Path, content: bytes | None, is_ours: Callable[[Path], bool]) -> None:
    """Write a file of the cohort's, or with no ``content`` remove it. The user's stays as it is."""
    own = next((p for p in (path, beside(path)) if not p.exists() or is_ours(p)), None)
    if own and content is None:
        own.unlink(missing_ok=True)
    elif own and content:
        with whole_file(own) as staged:
            staged.write_bytes(content)
    if content and own != path:
        ours = f"ours is {own.name}" if own else "none is written"
        log.info("%s: is not as voxopf wrote it, so %s", path if own else beside(path), ours)


def is_ours_or_free(table: Path, columns: tuple[str, ...]) -> bool:
    try:
        return not table.is_file() or read_table(table, columns) is not None
    except VoxopfError:
        return False


def was_changed(
    table: Path, expected: Mapping[str, tuple[Sequence[Mapping[str, object]], float]]
) -> bool:
    """``expected`` has, by name, each record's possible rows and when it was written.

    Many jobs write one table, so it has no digest. But a row must say what its record says,
    unless that is the newer of the two.
    """
    written = table.stat().st_mtime
    if not re.match(rb'(\xef\xbb\xbf)?"?name\b', table.read_bytes()):  # A title is the user's.
        return True
    for row in read_table(table, ("name",)):
        possible, changed = expected.get(row["name"], ([{}], written))
        possible = [{column.lower(): v for column, v in cells.items()} for cells in possible]
        if row.get("status", "ok") not in ("ok", "failed", "refused", "incomplete"):
            return True
        is_marked = row.get("status") in ("failed", "refused") and is_missing(row.get("error", ""))
        is_current = changed < written and (
            is_marked or row.get("status") in (possible[0].get("status"), None)
        )
        matches = (all(_says(c, own.get(column)) for column, c in row.items()) for own in possible)
        if is_current and not any(matches):
            return True
    return False


def _says(cell: str, value: object) -> bool:
    """A spreadsheet may have saved it, and spelled its numbers otherwise."""
    if isinstance(value, float | int):
        return bool(re.fullmatch(r"-?[\d.]+(e-?\d+)?", cell, re.I)) and float(cell) == value
    text = str(value or "").encode("utf-8", "backslashreplace").decode()
    one, other = (_OF_THE_COHORT.sub("", part).split() for part in (cell, text))
    return one == other or (is_missing(cell) and not other)
