"""A scan's row in each of the cohort's tables, and what the columns mean."""

from collections.abc import Iterable, Iterator, Sequence

from voxopf.cohort.review import Review
from voxopf.products import catalogue
from voxopf.results import measures
from voxopf.results.measures import SUMMARY, Measure
from voxopf.results.record import Record, other_warnings

Row = dict[str, str | float | None]

PLAIN_COLUMNS = {
    "name": "The scan's name, with which its files' names start.",
    "status": "The word ok, failed, incomplete or refused. After a refused rerun, the figures are "
    "those of an earlier run.",
    "qc_flags": "A word for each reason to look at the scan before its figures are used.",
    "error": "Why the scan failed or was refused.",
    "notes": "The record's warnings and notes.",
    "input": "The name of the scan's file, if the result is named after it.",
    "verdict": "The verdict in review.tsv: accept; reject; or out_of_date, if the result has "
    "changed since.",
    "review_note": "The note in review.tsv.",
}
_OF_A_REVIEW = ("verdict", "review_note")
REGION_COLUMNS = {
    "name": PLAIN_COLUMNS["name"],
    "seg": "The map that has the region: structures, parcels, or the name of a model or an atlas.",
    "index": "The region's code in that map.",
    "region": "The region's name.",
    "volume_ml": "The region's volume, in mL.",
    "gm_ml": "Its grey matter in mL, as experts label that, whatever the convention.",
    "thickness_mm": "With --parcels, its mean cortical thickness in mm, if it is mostly cortex.",
    "area_cm2": "With --parcels, the area of its white surface in cm².",
    "dice": "Its overlap with the truth.",
}


def _cells(wanted: Iterable[Measure], record: Record) -> Row:
    return {column: value for measure in wanted for column, value in measure.cells(record).items()}


def measures_of(table: str, *records: Record) -> list[Measure]:
    """Return the measures that a table has, in the order of its columns."""
    own = [
        measure
        for measure in catalogue.measures(catalogue.keys_in(*records))
        if measure.table == table
    ]
    if table != SUMMARY:
        return [measures.ICV, *own]
    return [*own, *measures.OF_EVERY_SUMMARY]


def summary_row(record: Record, cohort_flags: Sequence[str] = ()) -> Row:
    flags = [*record.get("qc", {}).get("flags", [])]
    if other_warnings(record):
        flags.append("warning")
    return {
        "name": record["name"],
        "status": record["status"],
        **_cells(measures_of(SUMMARY, record), record),
        "qc_flags": ",".join([*flags, *cohort_flags]),
        "error": record.get("error"),
        "notes": " ".join(record.get("warnings", []) + record.get("notes", [])) or None,
        "input": record.get("input"),
    }


def summary_columns(records: Sequence[Record]) -> list[str]:
    """Return the summary's columns. The columns by class depend on which classes the scans have."""
    columns = ["name", "status"]
    for measure in measures_of(SUMMARY, *records):
        by_class = records if measure.by else ()
        columns += [column for record in ({}, *by_class) for column in measure.cells(record)]
    return [*dict.fromkeys([*columns, *(c for c in PLAIN_COLUMNS if c not in _OF_A_REVIEW)])]


def review_cells(name: str, review: Review) -> Row:
    """Return a scan's verdict and note. Without a review, the summary has no such columns."""
    note = own.row["note"] or None if (own := review.verdicts.get(name)) else None
    return (
        dict(zip(_OF_A_REVIEW, (review.state(name), note), strict=True)) if review.verdicts else {}
    )


def further_row(table: str, record: Record) -> Row:
    return {"name": record.get("name"), **_cells(measures_of(table), record)}


def further_cells(record: Record) -> Row:
    """Return a scan's cells in the products' own tables. If two tables have the same column, the
    later table's name is added to its column, as in ``ctx-lh-insula_thickness``."""
    cells: Row = {}
    for measure in catalogue.measures():
        if measure.table not in ("", SUMMARY) and measure.value(record):
            ending = "_" + measure.table.removesuffix(".tsv")
            cells |= {c + ending if c in cells else c: v for c, v in measure.cells(record).items()}
    return cells


def sidecar(table: str, columns: Sequence[str], records: Sequence[Record]) -> dict[str, dict]:
    known = {column: {"Description": text} for column, text in PLAIN_COLUMNS.items()}
    for measure in measures_of(table, *records):
        for record in ({}, *records):
            known |= {} if known.keys() >= {*columns} else measure.described(record)
    return {column: known[column] for column in columns}


def region_rows(records: Iterable[Record]) -> Iterator[Row]:
    """Yield the rows of the long table of regions, which are too many to hold at once."""
    for record in records:
        yield from catalogue.region_rows(record)


def region_columns(records: Iterable[Record]) -> dict[str, dict]:
    """Return the sidecar of the table of regions, which lists its columns."""
    present = dict.fromkeys(
        c
        for row in region_rows(records)
        for c, value in row.items()
        if value is not None or c not in REGION_COLUMNS
    )
    texts = {column: text for column, text in REGION_COLUMNS.items() if column in present}
    for column in (column for column in present if column not in texts):
        stem, _, statistic = column.rpartition("_")
        texts[column] = f"The {statistic} of the image {stem} in the region, in that image's units."
    return {column: {"Description": text} for column, text in texts.items()}
