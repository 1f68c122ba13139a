"""A scan's row in each of the cohort's tables, and what the columns mean."""

from collections.abc import Iterable, Sequence

from voxopf.products import catalogue
from voxopf.segment.figures import ICV, OF_ICV, QUALITY, SUMMARY, Figure
from voxopf.segment.record import Record, other_warnings

Row = dict[str, str | float | None]

_PLAIN_COLUMNS = {
    "name": "The scan's name, with which its files' names start.",
    "status": "ok; failed; incomplete; or refused, if a rerun was refused and the figures are an "
    "earlier run's.",
    "error": "Why the scan failed or was refused.",
    "notes": "The record's warnings and notes.",
    "input": "The name of the scan's file, if the result is named after it.",
    "qc_flags": "A word for each reason to look at the scan before its figures are used.",
}


def _cells(figures: Iterable[Figure], record: Record) -> Row:
    return {column: value for figure in figures for column, value in figure.cells(record).items()}


def _leading() -> list[Figure]:
    return [figure for figure in catalogue.figures() if figure.leads]


def figures_of(table: str) -> list[Figure]:
    own = [figure for figure in catalogue.figures() if figure.table == table]
    return [
        *dict.fromkeys(
            [ICV, *(OF_ICV, *QUALITY, *catalogue.SUMMARY_ORDER) * (table == SUMMARY), *own]
        )
    ]


def _last_cells(record: Record, cohort_flags: Sequence[str]) -> Row:
    own = [*record.get("qc", {}).get("flags", []), *["warning"] * bool(other_warnings(record))]
    flags = {"qc_flags": ",".join([*own, *cohort_flags])}
    later = (figure for figure in figures_of(SUMMARY) if not figure.leads)
    return _cells((ICV, OF_ICV, *QUALITY), record) | flags | _cells(later, record)


def summary_row(record: Record, cohort_flags: Sequence[str] = ()) -> Row:
    notes = " ".join(record.get("warnings", []) + record.get("notes", []))
    return {
        "name": record["name"],
        "status": record["status"],
        **_cells(_leading(), record),
        "error": record.get("error"),
        "notes": notes or None,
        "input": record.get("input"),
        **_last_cells(record, cohort_flags),
    }


def summary_columns(records: Sequence[Record]) -> tuple[list[str], list[str]]:
    """Those up to ``input``, and those after it."""
    leading = dict.fromkeys(c for figure in _leading() for r in records for c in figure.cells(r))
    return ["name", "status", *leading, "error", "notes", "input"], [*_last_cells({}, [])]


def further_row(table: str, record: Record) -> Row:
    return {"name": record.get("name"), **_cells(figures_of(table), record)}


def further_cells(record: Record) -> Row:
    """Those that a scan has in the products' own tables. Where two tables have the same column,
    the later one's gains its name, as in ``ctx-lh-insula_thickness``."""
    cells: Row = {}
    for figure in catalogue.figures():
        if figure.table not in ("", SUMMARY) and figure.value(record):
            ending = "_" + figure.table.removesuffix(".tsv")
            cells |= {c + ending * (c in cells): v for c, v in figure.cells(record).items()}
    return cells


def sidecar(table: str, columns: Sequence[str], records: Sequence[Record]) -> dict[str, dict]:
    known = {column: {"Description": text} for column, text in _PLAIN_COLUMNS.items()}
    for figure in figures_of(table):
        for record in ({}, *records):
            known |= {} if known.keys() >= {*columns} else figure.described(record)
    return {column: known[column] for column in columns}
