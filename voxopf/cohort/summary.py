"""The cohort's tables and pages. They are rebuilt from the records, so jobs can share a folder."""

import csv
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from voxopf.cohort import changes, methods, rows
from voxopf.cohort.review import Review, read_review
from voxopf.cohort.rows import Row
from voxopf.cohort.standing import Standing, find_standings, usual_values
from voxopf.core.errors import log
from voxopf.io.tables import format_json, format_table
from voxopf.outputs import ledger
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import (
    CHANGES,
    COHORT,
    INDEX,
    METHODS,
    OutputPaths,
)
from voxopf.products import catalogue
from voxopf.products.catalogue import REGIONS
from voxopf.results.measures import SUMMARY
from voxopf.results.record import Record

_Texts = dict[str, str | None]
"""These are the texts of files by name. A file whose text is None is removed."""


def rebuild(root: Path, with_pages: bool = False) -> dict[str, Row]:
    """Write a folder's tables and pages, and return the summary's rows by name.

    They are rewritten until no record has changed meanwhile, so the last job leaves every row.
    """
    folder, written = Folder(root), None
    while (checksums := _take_checksums(folder)) != written:
        written, files = checksums, checksums.keys() - {*changes.change_files(root)}
        cells, sentences = _write(root, folder.records(files), with_pages)
    for sentence in sentences:
        log.warning("%s: %s", root, sentence)
    return {str(row["name"]): row for row in cells}


def _take_checksums(folder: Folder) -> dict[Path, int]:
    checksums = {}
    for path in (*folder.record_files(), *changes.change_files(folder.root)):
        with suppress(OSError):  # Another job may have removed it.
            checksums[path] = zlib.crc32(path.read_bytes())
    return checksums


def _write(
    root: Path, by_paths: dict[OutputPaths, Record], with_pages: bool
) -> tuple[list[Row], list[str]]:
    """Write the files once. Return the summary's rows, and any warnings on the whole cohort."""
    records = [*by_paths.values()]
    review = read_review(root, records)
    standings, mixtures = find_standings(records, review)
    cells = [
        rows.summary_row(record, own.flags) | rows.review_cells(record["name"], review)
        for record, own in zip(records, standings, strict=True)
    ]
    columns = [*rows.summary_columns(records), *rows.review_cells("", review)]
    texts = _table(SUMMARY, cells, columns, rows.sidecar(SUMMARY, columns, records))
    for table in sorted({*catalogue.tables()} - {SUMMARY, REGIONS}):
        texts |= _further_table(table, records, review)
    texts |= _with_verdicts(
        REGIONS, rows.region_rows(records), rows.region_columns(records), review
    )
    subjects = {
        path: own for path in changes.change_files(root) if (own := changes.read_change(path))
    }
    texts |= _change_table([*subjects.values()], records, review)
    # In BIDS, the group level asks for the pages once, and later runs keep them current.
    with_pages |= any(paths.bids for paths in by_paths) and (root / INDEX).exists()
    with_pages |= any(record.get("settings", {}).get("report") for record in records)
    finished = [record for record in records if "volumes_ml" in record]
    kept, warnings = [*filter(review.keeps, finished)], [*mixtures, *review.warnings]
    if shared := changes.shared_visits([*subjects.values()]):
        warnings.append(
            f"The visit {shared[0]} belongs to several subjects, so {CHANGES} counts it twice. If "
            "you have renamed a subject, delete the files that have its old name."
        )
    further = [review.sentence(finished)] if review.verdicts else []
    further += [changes.sentences([*subjects.values()])] if subjects else []
    has_methods = finished and (with_pages or further)
    texts[METHODS] = methods.text(kept or finished, further) if has_methods else None
    if not with_pages:
        texts |= {INDEX: None, COHORT: None}
    elif find_spec("jinja2") and find_spec("matplotlib"):
        # The first summary identifies the study, so two studies at one URL share no verdicts.
        study = ledger.first_digest(root, SUMMARY, str(texts[SUMMARY]))[:12]
        known = {"study": study, "review": [own.row for own in review.verdicts.values()]}
        remarks = [
            (r["name"], s.remarks) for r, s in zip(records, standings, strict=True) if s.remarks
        ]
        for_pages = known | {"remarks": remarks, "usual": usual_values(kept)}
        texts[COHORT] = f"window.cohort = {format_json(for_pages)}"
        texts[INDEX] = _index(root, by_paths, cells, columns, standings, warnings, subjects, known)
    files = {
        n: None if t is None else t.encode("utf-8", "backslashreplace") for n, t in texts.items()
    }
    ledger.replace_shared(root, files, _would_lose_rows(root, str(texts[SUMMARY])))
    return cells, warnings


def _table(name: str, cells: Iterable[Row], columns: Sequence[str], sidecar: dict) -> _Texts:
    """Return the texts of a table and of its sidecar. A table with no column is removed."""
    texts = {
        name: format_table(cells, columns),
        name.replace(".tsv", ".json"): format_json(sidecar),
    }
    return {file: text if columns else None for file, text in texts.items()}


def _with_verdicts(name: str, cells: Iterable[Row], sidecar: dict, review: Review) -> _Texts:
    """Return the texts of a table whose ``sidecar`` lists its columns, with each row's verdict."""
    if review.verdicts and sidecar:
        cells = (row | {"verdict": review.state(row["name"])} for row in cells)
        sidecar = sidecar | {"verdict": {"Description": rows.PLAIN_COLUMNS["verdict"]}}
    return _table(name, cells, [*sidecar], sidecar)


def _change_table(
    subjects: list[changes.ChangeRecord], records: list[Record], review: Review
) -> _Texts:
    results = {record["name"]: record for record in records}
    rejected = {name for name, record in results.items() if not review.keeps(record)}
    marked = {"rejected_visit": rejected, "shared_visit": {*changes.shared_visits(subjects)}}
    cells = [row for change in subjects for row in changes.rows_of(change, results, marked)]
    has_lesions = any("new_lesion_count" in row for row in cells)
    columns = changes.COLUMNS | (changes.LESION_COLUMNS if has_lesions else {}) if cells else {}
    sidecar = {column: {"Description": text} for column, text in columns.items()}
    return _with_verdicts(CHANGES, cells, sidecar, review)


def _further_table(name: str, records: list[Record], review: Review) -> _Texts:
    """Return the texts of a product's table, which is removed if no result has its measures."""
    own = [measure for measure in catalogue.measures() if measure.table == name]
    if not any(measure.value(record) for measure in own for record in records):
        return _table(name, [], [], {})
    cells = [rows.further_row(name, record) for record in records]
    columns = [*dict.fromkeys(column for row in cells for column in row)]
    return _with_verdicts(name, cells, rows.sidecar(name, columns, records), review)


def _would_lose_rows(root: Path, new_summary: str) -> bool:
    """Return whether a table in the folder has measures of a scan whose record is gone."""

    def parse(text: str) -> csv.DictReader:
        return csv.DictReader(text.splitlines(), delimiter="\t")

    present = {row["name"] for row in parse(new_summary)}
    names = [SUMMARY] if (root / SUMMARY).is_file() else catalogue.tables()
    return any(
        row.get("status") != "failed" and row.get("name") not in present
        for table in filter(Path.is_file, map(root.joinpath, names))
        for row in parse(table.read_text("utf-8", "replace"))
    )


def _index(
    root: Path,
    records: dict[OutputPaths, Record],
    cells: list[Row],
    columns: list[str],
    standings: list[Standing],
    warnings: list[str],
    subjects: dict[Path, changes.ChangeRecord],
    review: dict,
) -> str:
    from voxopf.report import index

    entries = []
    for (paths, record), row, standing in zip(records.items(), cells, standings, strict=True):
        page, thumbnail = (
            path.relative_to(root) if path.name in record.get("outputs", ()) else None
            for path in (paths.report, paths.thumbnail)
        )
        entries.append(index.Entry(record, row, standing.remarks, page, thumbnail))
    pages = {
        change["subject"]: changes.page_of(path.relative_to(root))
        for path, change in subjects.items()
    }
    measures = rows.measures_of(SUMMARY, *records.values())
    return index.page(entries, columns, measures, warnings, pages, review)
