"""This module keeps the one table that links results to their scans' paths."""

import csv
from collections.abc import Mapping
from pathlib import Path

from voxopf.core.errors import log
from voxopf.io.tables import format_table

PRIVATE = "private_sources.tsv"


def read_links(folder: Path) -> dict[str, set[str]]:
    """Return the paths that each result in the table has been made from."""
    links: dict[str, set[str]] = {}
    if (folder / PRIVATE).is_file():
        lines = (folder / PRIVATE).read_text("utf-8", "surrogateescape").splitlines()
        for row in csv.DictReader(lines, delimiter="\t"):
            links.setdefault(row.get("name", ""), set()).add(row.get("source", ""))
    return links


def link_privately(folder: Path, sources: Mapping[str, Path]) -> None:
    """Add to the private table where these results' scans lie, and say that it is private."""
    if not sources:
        return
    rows = [{"name": name, "source": str(path.absolute())} for name, path in sources.items()]
    header, *lines = format_table(rows, ("name", "source")).splitlines(keepends=True)
    folder.mkdir(parents=True, exist_ok=True)
    # Lines are only ever appended, so jobs can share the table, and a user's changes stay.
    with (folder / PRIVATE).open("a+", encoding="utf-8", errors="surrogateescape") as table:
        table.seek(0)
        held = {*table}
        table.write("".join(([] if held else [header]) + [x for x in lines if x not in held]))
    log.warning(
        "%s: is private. It links results to their folders, which may be named after patients; "
        "leave it out when you share the rest",
        folder / PRIVATE,
    )
