"""Write docs/columns.md from the declarations of the products: ``python scripts/columns.py``."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_type_hints

from voxopf.cohort import changes, rows
from voxopf.products import catalogue
from voxopf.results.measures import OF_EVERY_SUMMARY, SUMMARY, TISSUE, Measure
from voxopf.results.record import QualityRecord, Record, SurveyRecord

PAGE = Path(__file__).parent.parent / "docs/columns.md"
INTRODUCTION = """# Columns and keys

This page lists every column of the tables and every key of the records. It is written by
`python scripts/columns.py`, from the declarations in the code. A word in capitals stands for a
name, and STEM is that of a model's, an atlas's or an image's file without its suffixes. A missing
value is `n/a` in a table, and `null` or no key at all in a record. Counts, shares and words have no
unit.

Every table but `change.tsv` and `regions.tsv` has one row for each scan. All tables have the column
`verdict` once there is a [review](reviewing.md).
"""
_UNITS = {"_ml": "mL", "_mm": "mm", "_cm2": "cm²", "_s": "s", "percent": "%", "a_year": "% a year"}
_UNITS |= {"days": "days", "years": "years"}
_NAMES = {TISSUE: "TISSUE", "Structures": "STRUCTURE", "Parcels": "PARCEL"}
_MEASURES = catalogue.measures(f"{option}:STEM" for option in catalogue.families())


def unit_of(name: str) -> str:
    return next((unit for ending, unit in _UNITS.items() if name.endswith(ending)), "")


def table(title: str, first: str, lines: Iterable[Sequence[str]]) -> str:
    body = "".join(f"| `{name}` | {unit} | {meaning} |\n" for name, unit, meaning in lines)
    return f"## {title}\n\n| {first} | Unit | Meaning |\n| --- | --- | --- |\n{body}"


def plain(meanings: dict[str, str]) -> Iterator[Sequence[str]]:
    return ((name, unit_of(name), meaning) for name, meaning in meanings.items())


def columns(measures: Iterable[Measure]) -> Iterator[Sequence[str]]:
    for measure in measures:
        column = measure.column.format(name := _NAMES.get(measure.by, ""))
        yield column, measure.unit or unit_of(column), measure.meaning.format(name)


def record_keys() -> Iterator[Sequence[str]]:
    for prefix, kind in {"": Record, "survey.": SurveyRecord, "qc.": QualityRecord}.items():
        hints = get_type_hints(kind, include_extras=True)
        written = hints.keys() - {"output_bytes"}
        yield from plain(
            {prefix + k: hint.__metadata__[0] for k, hint in hints.items() if k in written}
        )
    for measure in _MEASURES:
        if measure.key not in Record.__annotations__ and (measure.in_record or not measure.derive):
            meaning = measure.in_record or measure.meaning.format(
                f"each {_NAMES.get(measure.by, '').lower()}"
            )
            assert meaning, f"{measure.key} has no meaning"
            yield measure.key, "" if measure.in_record else measure.unit, meaning


def page() -> str:
    own = [measure for measure in _MEASURES if measure.table == SUMMARY]
    lines = [*plain(rows.PLAIN_COLUMNS), *columns([*own, *OF_EVERY_SUMMARY])]
    parts = [INTRODUCTION, table(SUMMARY, "Column", lines)]
    for name in catalogue.tables()[1:-1]:
        lines = [*plain({"name": rows.PLAIN_COLUMNS["name"]}), *columns(rows.measures_of(name))]
        parts.append(table(name, "Column", lines))
    of_images = [
        (f"STEM_{own}", "the image's", f"The {own} of a --measure image in the region.")
        for own in ("mean", "median")
    ]
    parts += [
        table(catalogue.REGIONS, "Column", [*plain(rows.REGION_COLUMNS), *of_images]),
        table("change.tsv", "Column", plain(changes.COLUMNS | changes.LESION_COLUMNS)),
        table("NAME_dseg.json", "Key", record_keys()),
        table("SUBJECT_change.json", "Key", plain(changes.KEYS)),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
