"""This module reads tables as people and spreadsheets save them, and formats tables and JSON."""

import csv
import hashlib
import html
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from voxopf.core.errors import VoxopfError

_FORMULA = r"'*[=+\-@\t\r]"
_MOST_TITLE_LINES = 20


def is_missing(cell: str) -> bool:
    return cell.lower() in ("", "na", "n/a", "#n/a")


def read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    # Paths and codes are not prose, so judging how natural they look would misread some UTF-8.
    # With no sample to judge, the first of these encodings that fits the whole file wins.
    match = from_bytes(
        path.read_bytes(),
        steps=1,
        chunk_size=0,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise VoxopfError(f"{path}: cannot be read as text; save it as UTF-8 CSV")
    return str(match)


def _sniff_delimiter(text: str, column: str) -> str:
    """Return the delimiter beside the heading ``column``, in the widest line that has it.

    The sniffer sees only that heading, because titles and other cells may hold commas of their own.
    """
    heading = re.compile(rf'(^|[\t,;])[ "]*{re.escape(column)}[ "]*([\t,;]|$)', re.IGNORECASE)
    lines = [line for line in text.splitlines() if line.strip('\t,;" ')][:_MOST_TITLE_LINES]
    lines.sort(key=lambda line: -len(re.findall(r"[^\t,;]+", line)))
    match = next(filter(None, map(heading.search, lines)), None)
    if not match or not any(match.groups()):
        return "\t"  # A table of one column has no delimiter, and its cells may hold commas.
    return csv.Sniffer().sniff(match[0], "\t,;").delimiter


def read_table(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """Return the rows that are not empty, keyed by lower-case column name.

    The header is the widest line that has the ``required`` columns, so a title may stand above it.
    """
    text = read_text(path)
    try:
        delimiter = _sniff_delimiter(text, required[0])
        file = io.StringIO(text, newline="")
        lines = [*csv.reader(file, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise VoxopfError(f"{path}: cannot be read ({error}); save it as UTF-8 CSV") from error
    lines = [[re.sub(f"^'(?={_FORMULA})", "", cell.strip()) for cell in line] for line in lines]
    lines = [line for line in lines if any(line)]
    tables = [
        lines[number:]
        for number, line in enumerate(lines[:_MOST_TITLE_LINES])
        if {*required} <= {cell.lower() for cell in line}
    ]
    if not tables:
        names = " and ".join(f"'{name}'" for name in required)
        raise VoxopfError(f"{path}: has no column {names} in a header; add one")
    header, *rows = max(tables, key=lambda table: sum(map(bool, table[0])))
    header = [name.lower() for name in header]
    if rows and all(len(row) == len(header) + 1 and row[0].isdigit() and row[-1] for row in rows):
        rows = [row[1:] for row in rows]  # R numbers its rows, and gives that column no heading.
    for name in header:
        if name and header.count(name) > 1:
            raise VoxopfError(f"{path}: has two columns called '{name}'; keep one")
    for row in rows:
        if any(row[len(header) :]):
            raise VoxopfError(f"{path}: the row '{row[0]}' has more cells than there are columns")
    return [dict(zip(header, row + [""] * len(header), strict=False)) for row in rows]


def format_table(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    """Return a TSV. Missing values are ``n/a``, and text that a spreadsheet would run is quoted."""

    def cell(value: object) -> object:
        if isinstance(value, str) and re.match(_FORMULA, value):
            return "'" + value
        return "n/a" if value is None else value

    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def as_markdown(text: str) -> str:
    """Return a user's text so that Markdown shows it as it is."""
    escaped = re.sub(r"[\\`*_\[\]()#!|~$.:@]", r"\\\g<0>", " ".join(text.split()))
    return html.escape(escaped, quote=False)


def format_json(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def content_digest(path: Path) -> str | None:
    """A checksum of a file, or of all in a folder; None if there is none."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        return digest({file.relative_to(path).as_posix(): content_digest(file) for file in files})
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """Return one checksum of the content of several files, in their order."""
    return digest([*map(content_digest, paths)])


def digest(content: object) -> str:
    """A checksum of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
