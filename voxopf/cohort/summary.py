"""The cohort's tables and index. They are rebuilt from the records, so jobs can share a folder."""

from collections.abc import Iterable
from pathlib import Path

from voxopf.cohort import outliers
from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_table, read_table
from voxopf.outputs.layout import FAILURE, INDEX, RECORD, OutputPaths
from voxopf.outputs.record import read_record
from voxopf.products import catalogue
from voxopf.segment.figures import ICV, OF_ICV, QUALITY, SUMMARY, Figure
from voxopf.segment.record import Record

Row = dict[str, str | float | None]

_OUR_COLUMNS = ("name", "status", "error", "notes", "input")


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the summary would replace a file of the user's."""
    if folder.exists() and not folder.is_dir():
        raise VoxopfError(f"{folder}: is a file; give a folder to write into")
    if not folder.exists() and names.suffix(folder):
        raise UsageError(f"{folder}: is named like an image; give a folder to write into")
    if not _is_ours_or_free(folder / SUMMARY, _OUR_COLUMNS):
        raise VoxopfError(f"{folder / SUMMARY}: is not voxopf's and would be overwritten; move it")


def _is_ours_or_free(table: Path, columns: tuple[str, ...]) -> bool:
    try:
        return not table.is_file() or read_table(table, columns) is not None
    except VoxopfError:
        return False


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
    flags = ",".join([*record.get("qc", {}).get("flags", []), *map(outliers.flag, outlying)])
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
        (f for f in catalogue.figures() if f.table != SUMMARY and f.value(record)), record
    )


def _write_summary(path: Path, records: list[Record], rows: list[Row]) -> None:
    """After ``input``, a missing value is an empty cell, which R reads as NA. Before, ``n/a``."""
    leading = dict.fromkeys(c for figure in _leading() for r in records for c in figure.cells(r))
    first = ["name", "status", *leading, "error", "notes", "input"]
    every = (column for row in (_last_cells({}, []), *rows) for column in row)
    last = [*dict.fromkeys(column for column in every if column not in first)]
    write_text(path, format_table(rows, first + last, blank=last))


def _write_further(path: Path, records: list[Record]) -> None:
    figures = [figure for figure in catalogue.figures() if figure.table == path.name]
    if not (path.exists() or any(figure.value(r) for figure in figures for r in records)):
        return
    always = ("name", *(column.lower() for column in _cells([ICV, *figures], {})))
    if not _is_ours_or_free(path, always):
        log.info("%s: is not voxopf's, so the table is voxopf_%s", path, path.name)
        path = path.with_name(f"voxopf_{path.name}")
    rows = [{"name": record["name"], **_cells([ICV, *figures], record)} for record in records]
    columns = [*dict.fromkeys(column for row in rows for column in row)]
    write_text(path, format_table(rows, columns, blank=columns[1:]))


def _write_index(
    folder: Path, records: dict[OutputPaths, Record], outlying: list[list[str]]
) -> None:
    from voxopf.quality import report

    rows = []
    for (paths, record), far in zip(records.items(), outlying, strict=True):
        page, thumbnail = (
            path.relative_to(folder) if path.name in record.get("outputs", ()) else None
            for path in (paths.report, paths.thumbnail)
        )
        figures = {name: figure.value for name, figure in outliers.figures(record).items()}
        rows.append(report.IndexRow(record, figures, far, page, thumbnail))
    index = folder / INDEX
    ours = not index.exists() or report.GENERATOR in index.read_bytes()
    write_text(index if ours else folder / f"voxopf_{INDEX}", report.index(rows))


def rebuild(folder: Path, nested: bool = False, with_index: bool = False) -> dict[OutputPaths, Row]:
    """Write until nothing has changed meanwhile: the last job to write then leaves all rows.

    Returns the summary's rows.
    """
    check_folder(folder)
    written, rows = None, []
    while (by_paths := read_records(folder, nested)) != written:
        records = list(by_paths.values())
        outlying = outliers.outliers([outliers.figures(record) for record in records])
        rows = [row(record, far) for record, far in zip(records, outlying, strict=True)]
        _write_summary(folder / SUMMARY, records, rows)
        for table in {figure.table for figure in catalogue.figures()} - {SUMMARY}:
            _write_further(folder / table, records)
        reported = any(record.get("settings", {}).get("report") for record in records)
        if with_index or (reported and len(records) > 1):
            _write_index(folder, by_paths, outlying)
        written = by_paths
    return dict(zip(by_paths, rows, strict=True))
