"""Text files: tables as people and spreadsheets save them, and JSON."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from voxopf.core.errors import VoxopfError

_FORMULA = r"'*[=+\-@\t\r]"


def read_table(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """The rows that are not empty, keyed by lower-case column name."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [
                [re.sub(f"^'(?={_FORMULA})", "", cell.strip()) for cell in line]
                for line in csv.reader(file, delimiter="\t", strict=True)
            ]
    except (UnicodeError, csv.Error) as error:
        raise VoxopfError(f"{path}: cannot be read ({error}); save it as UTF-8 TSV") from error
    header, *rows = [line for line in lines if any(line)] or [[]]
    header = [name.lower() for name in header]
    for name in required:
        if name not in header:
            raise VoxopfError(f"{path}: has no column '{name}'; columns are separated by tabs")
    for name in header:
        if name and header.count(name) > 1:
            raise VoxopfError(f"{path}: has two columns called '{name}'; keep one")
    for row in rows:
        if any(row[len(header) :]):
            raise VoxopfError(f"{path}: the row '{row[0]}' has more cells than there are columns")
    return [dict(zip(header, row + [""] * len(header), strict=False)) for row in rows]


def format_table(
    rows: Iterable[Mapping[str, object]], columns: Sequence[str], blank: Sequence[str] = ()
) -> str:
    """Missing values are ``n/a``, or empty in the ``blank`` columns. Text that a spreadsheet would
    run gets an apostrophe."""

    def cell(value: object, missing: str = "n/a") -> object:
        if isinstance(value, str) and re.match(_FORMULA, value):
            return "'" + value
        return missing if value is None else value

    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(
        [cell(row.get(c), "" if c in blank else "n/a") for c in columns] for row in rows
    )
    return text.getvalue()


def format_json(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def digest(content: object) -> str:
    """A checksum of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
