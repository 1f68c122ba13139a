"""``summary.tsv`` and the report index, rebuilt from the JSON files: jobs can share a folder."""

import json
import re
from pathlib import Path
from typing import Any

from voxopf.errors import UsageError, VoxopfError
from voxopf.io import names
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_table

_TABLE, _INDEX = "summary.tsv", "index.html"
_OUR_HEADER = rb"\W*name\W+status\W.*error\W+notes\W+input"
_BY_TISSUE = {
    "volumes_ml": "{}_ml",
    "pve_volumes_ml": "{}_pve_ml",
    "dice": "dice_{}",
    "dice_unseen": "dice_unseen_{}",
}


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def read_record(path: Path) -> dict[str, Any]:
    """The record in a file of ours; empty if the file is missing or something else."""
    try:
        record = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and "fingerprint" in record else {}


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the summary would replace a file of the user's."""
    if folder.exists() and not folder.is_dir():
        raise VoxopfError(f"{folder}: is a file; give a folder to write into")
    if not folder.exists() and names.suffix(folder):
        raise UsageError(f"{folder}: is named like an image; give a folder to write into")
    table = folder / _TABLE
    if table.is_file() and not re.match(_OUR_HEADER, table.read_bytes()):
        raise VoxopfError(f"{table}: is not voxopf's and would be overwritten; move it")


def _records(folder: Path, nested: bool) -> list[dict[str, Any]]:
    """A record for each name. A failure is the later news, since a success removes its file."""
    found: dict[Path, dict[str, Any]] = {}
    for ending in ("dseg.json", "failed.json"):
        for path in folder.glob(("sub-*/**/" if nested else "") + f"*_{ending}"):
            key, record = path.parent / path.name.removesuffix(ending), read_record(path)
            if record:
                found[key] = {**record, "folder": path.parent.relative_to(folder).as_posix()}
    return [found[key] for key in sorted(found)]


def _figures(record: dict[str, Any]) -> dict[str, Any]:
    """A scan's name, status, volumes and Dice, by column."""
    row = {"name": record["name"], "status": record["status"]}
    for key, column in _BY_TISSUE.items():
        for tissue, value in record.get(key, {}).items():
            row[column.format(tissue)] = None if value is None else round(value, 4)
    return row


def _table(records: list[dict[str, Any]]) -> str:
    rows = [_figures(record) for record in records]
    columns = dict.fromkeys(["name", "status", *(column for row in rows for column in row)])
    for row, record in zip(rows, records, strict=True):
        row["input"], row["error"] = record.get("input"), record.get("error")
        row["notes"] = " ".join(record.get("warnings", []) + record.get("notes", [])) or None
    return format_table(rows, [*columns, "error", "notes", "input"])


def rebuild(folder: Path, nested: bool = False) -> None:
    """Write until nothing has changed meanwhile: the last job to write then leaves all rows."""
    check_folder(folder)
    written = None
    while (records := _records(folder, nested)) != written:
        write_text(folder / _TABLE, _table(records))
        if len(records) > 1 and any(r.get("settings", {}).get("report") for r in records):
            from voxopf.quality import report

            index = folder / _INDEX
            ours = not index.exists() or b'content="voxopf"' in index.read_bytes()
            write_text(index if ours else folder / f"voxopf_{_INDEX}", report.index(records))
        written = records
