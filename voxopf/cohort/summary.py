"""The cohort's tables and pages. They are rebuilt from the records, so jobs can share a folder."""

from collections import Counter
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from voxopf.cohort import methods, outliers, ownership, rows
from voxopf.cohort.mixing import mixing
from voxopf.cohort.records import read_records
from voxopf.cohort.rows import Row
from voxopf.core.errors import Occupied, UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.scratch import write_text
from voxopf.io.tables import digest, format_table
from voxopf.outputs import privacy
from voxopf.outputs.layout import INDEX, METHODS, OutputPaths
from voxopf.products import catalogue
from voxopf.segment.figures import SUMMARY
from voxopf.segment.record import Record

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
    records = read_records(folder, nested) if tables else {}
    for name, table in ((table.name, _ours(table)) for table in tables):
        expected = {}
        for paths, record in records.items():
            with suppress(OSError):  # Another job may have removed it.
                written = (paths.failure if "error" in record else paths.record).stat().st_mtime
                expected[record["name"]] = _possible_rows(name, paths, record), written
        if table.is_file() and ownership.was_changed(table, expected):
            mend = "move it to keep it. --overwrite replaces it"
            raise Occupied(f"{table}: was changed since voxopf wrote it; {mend}")


def _shown(paths: OutputPaths, record: Record) -> Record:
    return privacy.of_an_earlier_release(record, paths.folder, paths.bids)


def _possible_rows(table: str, paths: OutputPaths, record: Record) -> list[Row]:
    """Return the rows that voxopf may have written for a record. Before 0.5 they held paths."""
    if table != SUMMARY:
        return [rows.further_row(table, record)]
    with_paths = rows.summary_row(record) | {"dicom_folder": str(record.get("dicom_folder", ""))}
    return [rows.summary_row(_shown(paths, record)), with_paths]


def _ours(table: Path) -> Path:
    """Where a table goes: beside a file of the user's that has its name."""
    own = () if table.name == SUMMARY else map(str.lower, rows.further_row(table.name, {}))
    return table if ownership.is_ours_or_free(table, ("name", *own)) else ownership.beside(table)


def _write_table(
    table: Path, cells: list[Row], columns: list[str], blank: list[str], records: list[Record]
) -> None:
    """With its sidecar. In the ``blank`` columns a missing value is an empty cell, which R reads
    as NA. In the others it is ``n/a``."""
    if (path := _ours(table)) != table:
        log.info("%s: is not voxopf's, so the table is %s", table, path.name)
    write_text(path, format_table(cells, columns, blank))
    sidecar = ownership.sealed_sidecar(rows.sidecar(table.name, columns, records))
    ownership.update(path.with_suffix(".json"), sidecar, ownership.is_our_sidecar)


def _write_further(table: Path, records: list[Record]) -> None:
    """It goes with the last result that has its figures."""
    figures = [figure for figure in catalogue.figures() if figure.table == table.name]
    if any(figure.value(record) for figure in figures for record in records):
        cells = [rows.further_row(table.name, record) for record in records]
        columns = [*dict.fromkeys(column for row in cells for column in row)]
        return _write_table(table, cells, columns, columns[1:], records)
    (path := _ours(table)).unlink(missing_ok=True)
    ownership.update(path.with_suffix(".json"), None, ownership.is_our_sidecar)


def _index(
    folder: Path,
    records: dict[OutputPaths, Record],
    cells: list[Row],
    outlying: list[list[str]],
    warnings: list[str],
) -> bytes | None:
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        return None
    from voxopf.quality import index

    entries = []
    for (paths, record), row, far in zip(records.items(), cells, outlying, strict=True):
        page, thumbnail = (
            path.relative_to(folder) if path.name in record.get("outputs", ()) else None
            for path in (paths.report, paths.thumbnail)
        )
        entries.append(index.Entry(record, row, far, page, thumbnail))
    columns = [c for part in rows.summary_columns([*records.values()]) for c in part]
    return ownership.sealed_text(index.page(entries, columns, rows.figures_of(SUMMARY), warnings))


def _duplicates(records: list[Record]) -> list[list[str]]:
    """Flag the results that were made from the very same files, as after a scan is renamed."""
    inputs = [record.get("inputs", {}) for record in records]
    keys = [digest(own) if own.get("image") else None for own in inputs]
    counts = Counter(keys)
    return [["duplicate"] if key and counts[key] > 1 else [] for key in keys]


def _write(folder: Path, by_paths: dict[OutputPaths, Record], with_pages: bool) -> list[Row]:
    by_paths = {paths: _shown(paths, record) for paths, record in by_paths.items()}
    records = [*by_paths.values()]
    outlying, mixed = outliers.outliers([*map(outliers.figures, records)]), mixing(records)
    cohort_flags = zip(outlying, mixed.flags, _duplicates(records), strict=True)
    cells = [
        rows.summary_row(record, [*map(outliers.flag, far), *unlike, *twice])
        for record, (far, unlike, twice) in zip(records, cohort_flags, strict=True)
    ]
    first, last = rows.summary_columns(records)
    _write_table(folder / SUMMARY, cells, first + last, last, records)
    for table in {*catalogue.tables()} - {SUMMARY}:
        _write_further(folder / table, records)
    # In BIDS the pages are asked for once, and are then kept current.
    with_pages |= any(p.bids for p in by_paths) and (folder / INDEX).exists()
    with_pages |= any(record.get("settings", {}).get("report") for record in records)
    index = _index(folder, by_paths, cells, outlying, mixed.sentences) if with_pages else None
    ownership.update(folder / INDEX, index, ownership.is_our_page)
    finished = [record for record in records if "volumes_ml" in record and with_pages]
    text = ownership.sealed_text(methods.text(finished)) if finished else None
    ownership.update(folder / METHODS, text, ownership.is_our_text)
    return cells


def rebuild(folder: Path, nested: bool = False, with_pages: bool = False) -> dict[str, Row]:
    """Write until nothing has changed meanwhile: the last job to write then leaves all rows.

    Returns the summary's rows by name.
    """
    written, cells = None, []
    while (records := read_records(folder, nested)) != written:
        written, cells = records, _write(folder, records, with_pages)
    for sentence in mixing([*records.values()]).sentences:
        log.warning("%s: %s", folder, sentence)
    return {str(row["name"]): row for row in cells}
