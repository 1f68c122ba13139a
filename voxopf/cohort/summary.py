"""The cohort's tables and index. They are rebuilt from the records, so jobs can share a folder."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from voxopf.cohort import outliers, ownership
from voxopf.core.errors import Occupied, UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.scratch import whole_file, write_text
from voxopf.io.tables import format_table
from voxopf.outputs.layout import FAILURE, INDEX, RECORD, OutputPaths
from voxopf.outputs.record import read_record
from voxopf.products import catalogue
from voxopf.segment.figures import ICV, OF_ICV, QUALITY, SUMMARY, Figure
from voxopf.segment.record import Record, other_warnings

Row = dict[str, str | float | None]

_OUR_COLUMNS = ("name", "status", "error", "notes", "input")


def check_folder(folder: Path, nested: bool, overwrite: bool) -> None:
    """Refuse a folder in which a table would replace a file of the user's, or their changes."""
    if folder.exists() and not folder.is_dir():
        raise VoxopfError(f"{folder}: is a file; give a folder to write into")
    if not folder.exists() and names.suffix(folder):
        raise UsageError(f"{folder}: is named like an image; give a folder to write into")
    if not ownership.is_ours_or_free(folder / SUMMARY, _OUR_COLUMNS):
        raise VoxopfError(f"{folder / SUMMARY}: is not voxopf's and would be overwritten; move it")
    tables = [t for t in map(folder.joinpath, catalogue.tables()) if t.is_file() and not overwrite]
    tables = [_ours(table) for table in tables]
    records = read_records(folder, nested) if tables else {}
    for table in filter(Path.is_file, tables):
        expected = {}
        for paths, record in records.items():
            with suppress(OSError):  # Another job may have removed it.
                written = (paths.failure if "error" in record else paths.record).stat().st_mtime
                cells = (
                    row(record, []) if table.name == SUMMARY else _further_row(table.name, record)
                )
                expected[record["name"]] = cells, written
        if ownership.was_changed(table, expected):
            mend = "move it to keep it. --overwrite replaces it"
            raise Occupied(f"{table}: was changed since voxopf wrote it; {mend}")


def _ours(table: Path) -> Path:
    """Where a table goes: beside a file of the user's that has its name."""
    columns = (
        ("name",) if table.name == SUMMARY else (*map(str.lower, _further_row(table.name, {})),)
    )
    return table if ownership.is_ours_or_free(table, columns) else _beside(table)


def _beside(path: Path) -> Path:
    return path.with_name(f"voxopf_{path.name}")


def read_records(folder: Path, nested: bool) -> dict[OutputPaths, Record]:
    """A failure is the later news, since a success removes its file."""
    records: dict[OutputPaths, Record] = {}
    for ending in (RECORD, FAILURE):
        for path in folder.glob(("sub-*/**/" if nested else "") + f"*_{ending}"):
            if record := read_record(path):
                records[OutputPaths(path.parent, path.name.removesuffix(f"_{ending}"), nested)] = (
                    record
                )
    return dict(sorted(records.items(), key=lambda item: item[0].record))


def _cells(figures: Iterable[Figure], record: Record) -> Row:
    return {column: value for figure in figures for column, value in figure.cells(record).items()}


def _leading() -> list[Figure]:
    return [figure for figure in catalogue.figures() if figure.leads]


def _last_cells(record: Record, outlying: list[str]) -> Row:
    own = [*record.get("qc", {}).get("flags", []), *["warning"] * bool(other_warnings(record))]
    flags = ",".join([*own, *map(outliers.flag, outlying)])
    later = (f for f in catalogue.figures() if f.table == SUMMARY and not f.leads)
    return _cells((ICV, OF_ICV, *QUALITY), record) | {"qc_flags": flags} | _cells(later, record)


def row(record: Record, outlying: list[str]) -> Row:
    notes = " ".join(record.get("warnings", []) + record.get("notes", []))
    return {
        "name": record["name"],
        "status": record["status"],
        **_cells(_leading(), record),
        "error": record.get("error"),
        "notes": notes or None,
        "input": record.get("input"),
        **_last_cells(record, outlying),
    }


def further_cells(record: Record) -> Row:
    """Those that a scan has in the products' own tables."""
    return _cells(
        (f for f in catalogue.figures() if f.table not in ("", SUMMARY) and f.value(record)), record
    )


def _write_summary(path: Path, records: list[Record], rows: list[Row]) -> None:
    """After ``input``, a missing value is an empty cell, which R reads as NA. Before, ``n/a``."""
    leading = dict.fromkeys(c for figure in _leading() for r in records for c in figure.cells(r))
    first = ["name", "status", *leading, "error", "notes", "input"]
    every = (column for row in (_last_cells({}, []), *rows) for column in row)
    last = [*dict.fromkeys(column for column in every if column not in first)]
    write_text(path, format_table(rows, first + last, blank=last))


def _further_row(table: str, record: Record) -> Row:
    figures = (f for f in catalogue.figures() if f.table == table.removeprefix("voxopf_"))
    return {"name": record.get("name"), **_cells([ICV, *figures], record)}


def _write_further(table: Path, records: list[Record]) -> None:
    """It goes with the last result that has its figures."""
    path, figures = _ours(table), [f for f in catalogue.figures() if f.table == table.name]
    if not any(figure.value(record) for figure in figures for record in records):
        return path.unlink(missing_ok=True)
    if path != table:
        log.info("%s: is not voxopf's, so the table is %s", table, path.name)
    rows = [_further_row(table.name, record) for record in records]
    columns = [*dict.fromkeys(column for row in rows for column in row)]
    write_text(path, format_table(rows, columns, blank=columns[1:]))


def _write_index(
    folder: Path, records: dict[OutputPaths, Record], outlying: list[list[str]], asked: bool
) -> None:
    """It lists several scans' reports. In BIDS it is ``asked`` for, and is then kept current."""
    places = (folder / INDEX, _beside(folder / INDEX))
    index = next((p for p in places if not p.exists() or ownership.is_our_page(p)), None)
    reported = any(record.get("settings", {}).get("report") for record in records.values())
    if index is None:
        return log.info("%s: is not as voxopf wrote it, so no index is written", places[-1])
    is_due = (
        asked
        or (reported and len(records) > 1)
        or (index.exists() and any(p.bids for p in records))
    )
    if not (is_due and find_spec("jinja2") and find_spec("matplotlib")):
        return index.unlink(missing_ok=True)
    if index != places[0]:
        log.info("%s: is not as voxopf wrote it, so the index is %s", places[0], index.name)
    from voxopf.quality import report

    rows = []
    for (paths, record), far in zip(records.items(), outlying, strict=True):
        page, thumbnail = (
            path.relative_to(folder) if path.name in record.get("outputs", ()) else None
            for path in (paths.report, paths.thumbnail)
        )
        figures = {name: figure.value for name, figure in outliers.figures(record).items()}
        rows.append(report.IndexRow(record, figures, far, page, thumbnail))
    with whole_file(index) as staged:
        staged.write_bytes(ownership.sealed(report.index(rows)))


def rebuild(folder: Path, nested: bool = False, with_index: bool = False) -> dict[str, Row]:
    """Write until nothing has changed meanwhile: the last job to write then leaves all rows.

    Returns the summary's rows by name.
    """
    written, rows = None, []
    while (by_paths := read_records(folder, nested)) != written:
        records = list(by_paths.values())
        outlying = outliers.outliers([outliers.figures(record) for record in records])
        rows = [row(record, far) for record, far in zip(records, outlying, strict=True)]
        _write_summary(folder / SUMMARY, records, rows)
        for table in {*catalogue.tables()} - {SUMMARY}:
            _write_further(folder / table, records)
        _write_index(folder, by_paths, outlying, with_index)
        written = by_paths
    return {str(row["name"]): row for row in rows}
