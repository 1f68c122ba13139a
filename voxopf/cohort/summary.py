"""``summary.tsv`` and the report index, rebuilt from the JSON files: jobs can share a folder."""

from pathlib import Path

from voxopf.core.errors import UsageError, VoxopfError
from voxopf.io import names
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_table, read_table
from voxopf.outputs.layout import FAILURE, INDEX, RECORD, SUMMARY, OutputPaths
from voxopf.outputs.record import read_record
from voxopf.segment.record import Record

_OUR_COLUMNS = ("name", "status", "error", "notes", "input")
_BY_TISSUE = {
    "volumes_ml": "{}_ml",
    "pve_volumes_ml": "{}_pve_ml",
    "dice": "dice_{}",
    "dice_unseen": "dice_unseen_{}",
}


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the summary would replace a file of the user's."""
    if folder.exists() and not folder.is_dir():
        raise VoxopfError(f"{folder}: is a file; give a folder to write into")
    if not folder.exists() and names.suffix(folder):
        raise UsageError(f"{folder}: is named like an image; give a folder to write into")
    try:
        if (table := folder / SUMMARY).is_file():
            read_table(table, _OUR_COLUMNS)
    except VoxopfError as error:
        raise VoxopfError(f"{table}: is not voxopf's and would be overwritten; move it") from error


def _records(folder: Path, nested: bool) -> dict[Path, Record]:
    """By the path of each scan's report, from the folder.

    A failure is the later news, since a success removes its file.
    """
    records: dict[Path, Record] = {}
    for ending in (RECORD, FAILURE):
        for path in folder.glob(("sub-*/**/" if nested else "") + f"*_{ending}"):
            if record := read_record(path):
                name = path.name.removesuffix(f"_{ending}")
                records[OutputPaths(path.parent.relative_to(folder), name).report] = record
    return dict(sorted(records.items(), key=lambda item: (item[0].parent, item[1]["name"])))


def _figures(record: Record) -> dict[str, object]:
    """A scan's name, status, volumes and Dice, by column."""
    row: dict[str, object] = {"name": record["name"], "status": record["status"]}
    for key, column in _BY_TISSUE.items():
        for tissue, value in record.get(key, {}).items():  # type: ignore[attr-defined]
            row[column.format(tissue)] = None if value is None else round(value, 4)
    return row


def _table(records: list[Record]) -> str:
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
        write_text(folder / SUMMARY, _table(list(records.values())))
        if len(records) > 1 and any(r.get("settings", {}).get("report") for r in records.values()):
            from voxopf.quality import report

            index = folder / INDEX
            ours = not index.exists() or b'content="voxopf"' in index.read_bytes()
            write_text(index if ours else folder / f"voxopf_{INDEX}", report.index(records))
        written = records
