"""Whether a cohort's table or index is still as voxopf wrote it, and so may be written again."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.io.tables import is_missing, read_table

_GENERATOR = b'content="voxopf"'
"""In the head of every page of ours."""
_SEAL = re.compile(rb"<!-- [0-9a-f]{64} -->\n")
_OF_THE_COHORT = re.compile(r",?\b(outlier_\w+|warning)\b,?")
"""Flags that the table adds to those of a record."""


def sealed(page: str) -> bytes:
    content = page.encode("utf-8", "backslashreplace")
    return content + f"<!-- {hashlib.sha256(content).hexdigest()} -->\n".encode()


def is_our_page(path: Path) -> bool:
    """Before 0.4 a page had no seal."""
    content = path.read_bytes()
    bare = _SEAL.sub(b"", content)
    return _GENERATOR in content and content in (bare, sealed(bare.decode(errors="replace")))


def is_ours_or_free(table: Path, columns: tuple[str, ...]) -> bool:
    try:
        return not table.is_file() or read_table(table, columns) is not None
    except VoxopfError:
        return False


def was_changed(table: Path, expected: Mapping[str, tuple[Mapping[str, object], float]]) -> bool:
    """``expected`` has, by name, each record's cells and when it was written.

    Many jobs write one table, so it has no digest. But a row must say what its record says,
    unless that is the newer of the two.
    """
    written = table.stat().st_mtime
    if not re.match(rb'(\xef\xbb\xbf)?"?name\b', table.read_bytes()):  # A title is the user's.
        return True
    for row in read_table(table, ("name",)):
        cells, changed = expected.get(row["name"], ({}, written))
        own = {column.lower(): value for column, value in cells.items()}
        if row.get("status", "ok") not in ("ok", "failed", "incomplete"):
            return True
        is_marked = row.get("status") == "failed" and is_missing(row.get("error", ""))
        is_current = changed < written and (
            is_marked or row.get("status") in (own.get("status"), None)
        )
        if is_current and not all(_says(cell, own.get(column)) for column, cell in row.items()):
            return True
    return False


def _says(cell: str, value: object) -> bool:
    """A spreadsheet may have saved it, and spelled its numbers otherwise."""
    if isinstance(value, float | int):
        return bool(re.fullmatch(r"-?[\d.]+(e-?\d+)?", cell, re.I)) and float(cell) == value
    text = str(value or "").encode("utf-8", "backslashreplace").decode()
    one, other = (_OF_THE_COHORT.sub("", part).split() for part in (cell, text))
    return one == other or (is_missing(cell) and not other)
