"""The cohort's tables and pages. They are rebuilt from the records, so jobs can share a folder."""

import csv
import statistics
from collections import Counter
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from voxopf.cohort import changes, methods, outliers, rows
from voxopf.cohort.mixing import mixing
from voxopf.cohort.rows import Row
from voxopf.core.errors import log
from voxopf.io.tables import digest, format_json, format_table
from voxopf.outputs import ledger
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import (
    CHANGE_PAGE,
    CHANGE_RECORD,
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

_FEWEST_TO_COMPARE = 3


def rebuild(root: Path, with_pages: bool = False) -> dict[str, Row]:
    """Write a folder's tables and pages, and return the summary's rows by name.

    They are rewritten until no record has changed meanwhile, so the last job leaves every row.
    """
    folder, written = Folder(root), None
    while (contents := _read_all(folder)) != written:
        written, records = contents, folder.records(contents.keys() - {*changes.change_files(root)})
        cells, sentences = _write(root, records, with_pages)
    for sentence in sentences:
        log.warning("%s: %s", root, sentence)
    return {str(row["name"]): row for row in cells}


def _read_all(folder: Folder) -> dict[Path, bytes]:
    contents = {}
    for path in (*folder.record_files(), *changes.change_files(folder.root)):
        with suppress(OSError):  # Another job may have removed it.
            contents[path] = path.read_bytes()
    return contents


def _write(
    root: Path, by_paths: dict[OutputPaths, Record], with_pages: bool
) -> tuple[list[Row], list[str]]:
    """Write the files once. Return the summary's rows, and the sentences on any mixtures."""
    records = [*by_paths.values()]
    outlying, mixed = outliers.outliers([*map(outliers.judged_measures, records)]), mixing(records)
    cohort_flags = zip(outlying, mixed.flags, _flag_duplicates(records), strict=True)
    cells = [
        rows.summary_row(record, [*map(outliers.flag, far), *unlike, *twice])
        for record, (far, unlike, twice) in zip(records, cohort_flags, strict=True)
    ]
    columns = rows.summary_columns(records)
    texts = _table(SUMMARY, cells, columns, records)
    for table in sorted({*catalogue.tables()} - {SUMMARY, REGIONS}):
        texts |= _further_table(table, records)
    regions, described = rows.region_table(records)
    texts[REGIONS] = format_table(regions, [*described]) if regions else None
    texts[REGIONS.replace(".tsv", ".json")] = format_json(described) if regions else None
    # In BIDS, the group level asks for the pages once, and later runs keep them current.
    with_pages |= any(paths.bids for paths in by_paths) and (root / INDEX).exists()
    with_pages |= any(record.get("settings", {}).get("report") for record in records)
    finished = [record for record in records if "volumes_ml" in record]
    subjects = {
        path: own for path in changes.change_files(root) if (own := changes.read_change(path))
    }
    texts |= _change_table([*subjects.values()], records)
    on_change = changes.sentences([*subjects.values()]) if subjects else ""
    texts[METHODS] = (
        methods.text(finished, on_change) if finished and (with_pages or subjects) else None
    )
    texts[COHORT] = _describe_cohort(finished) if with_pages else None
    if not with_pages:
        texts[INDEX] = None
    elif find_spec("jinja2") and find_spec("matplotlib"):
        texts[INDEX] = _index(root, by_paths, cells, columns, outlying, mixed.sentences, subjects)
    files = {
        n: None if t is None else t.encode("utf-8", "backslashreplace") for n, t in texts.items()
    }
    ledger.replace_shared(root, files, _would_lose_rows(root, str(texts[SUMMARY])))
    return cells, mixed.sentences


def _change_table(
    subjects: list[changes.ChangeRecord], records: list[Record]
) -> dict[str, str | None]:
    results = {record["name"]: record for record in records}
    cells = [row for change in subjects for row in changes.rows_of(change, results)]
    has_lesions = any("new_lesion_count" in row for row in cells)
    columns = changes.COLUMNS | (changes.LESION_COLUMNS if has_lesions else {})
    sidecar = format_json({column: {"Description": text} for column, text in columns.items()})
    texts = {CHANGES: format_table(cells, [*columns]), CHANGE_RECORD: sidecar}
    return {name: text if cells else None for name, text in texts.items()}


def _describe_cohort(records: list[Record]) -> str | None:
    """Return a script with the number of scans and their medians, for measures that pages draw."""
    usual = {}
    for measure in catalogue.measures():
        known = [own for own in map(measure.value, records) if own] if measure.draw_names else []
        if len(known) >= _FEWEST_TO_COMPARE:
            by_name = (
                [own[name] for own in known if own[name] is not None] for name in measure.names
            )
            medians = [statistics.median(values) if values else None for values in by_name]
            usual[measure.key] = {"scans": len(known), "medians": medians}
    return f"window.cohort = {format_json(usual)}" if usual else None


def _table(
    name: str, cells: list[Row], columns: list[str], records: list[Record]
) -> dict[str, str | None]:
    """Return the text of a table and of its sidecar, by file name."""
    sidecar = format_json(rows.sidecar(name, columns, records))
    return {name: format_table(cells, columns), name.replace(".tsv", ".json"): sidecar}


def _further_table(name: str, records: list[Record]) -> dict[str, str | None]:
    """Return the texts of a product's table and sidecar, or Nones if no result has its measures."""
    own = [measure for measure in catalogue.measures() if measure.table == name]
    if not any(measure.value(record) for measure in own for record in records):
        return {name: None, name.replace(".tsv", ".json"): None}
    cells = [rows.further_row(name, record) for record in records]
    return _table(name, cells, [*dict.fromkeys(c for row in cells for c in row)], records)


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
    outlying: list[list[str]],
    warnings: list[str],
    subjects: dict[Path, changes.ChangeRecord],
) -> str:
    from voxopf.report import index

    entries = []
    for (paths, record), row, far in zip(records.items(), cells, outlying, strict=True):
        page, thumbnail = (
            path.relative_to(root) if path.name in record.get("outputs", ()) else None
            for path in (paths.report, paths.thumbnail)
        )
        entries.append(index.Entry(record, row, far, page, thumbnail))
    pages = {
        change["subject"]: path.relative_to(root).with_name(
            path.name.removesuffix(CHANGE_RECORD) + CHANGE_PAGE
        )
        for path, change in subjects.items()
    }
    return index.page(
        entries, columns, rows.measures_of(SUMMARY, *records.values()), warnings, pages
    )


def _flag_duplicates(records: list[Record]) -> list[list[str]]:
    """Flag the results that were made from the very same files, as after a scan is renamed."""
    finished = (record["inputs"] if "volumes_ml" in record else {} for record in records)
    keys = [digest(inputs) if inputs.get("image") else None for inputs in finished]
    counts = Counter(keys)
    return [["duplicate"] if key and counts[key] > 1 else [] for key in keys]
