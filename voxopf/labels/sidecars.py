"""This module finds a label map's scheme from a table near it, or from the map's name."""

import re
from pathlib import Path

from voxopf.io import names
from voxopf.io.tables import read_table
from voxopf.labels.schemes import BACKGROUND, FAST, KNOWN, Scheme, class_name, custom

_BIDS_NAME = re.compile(r"(sub|tpl)-[a-z0-9+]+(_[a-z]+-[a-z0-9+]+)*_dseg", re.I)
_BIDS_MAPPING = {1: "GM", 2: "WM", 3: "CSF", 8: "GM", 9: "GM"}
_BIDS_MAPPING |= dict.fromkeys((0, 4, 5, 6), BACKGROUND)
_BIDS_ABBREVIATIONS = {"CGM": "GM", "SGM": "GM", **dict.fromkeys(("B", "ST", "NB"), BACKGROUND)}
_MOST_TISSUE_ROWS = 12
"""A table with more rows than this is an atlas, whose regions keep their own names."""


def table_for(path: Path) -> Path | None:
    """Return a map's table: one beside it or, by BIDS's inheritance, further up its data set."""
    stem = names.stem(path)
    beside = (f"{name}{suffix}" for name in (stem, f"{stem}_dseg") for suffix in (".tsv", ".csv"))
    tables = [path.with_name(name) for name in beside]
    folders = list(path.absolute().parents)
    if _BIDS_NAME.fullmatch(stem):
        roots = [n for n, f in enumerate(folders) if (f / "dataset_description.json").is_file()]
        for folder in folders[: roots[0] + 1 if roots else 1]:
            fitting = (
                t for t in folder.glob("*dseg.tsv") if {*t.stem.split("_")} <= {*stem.split("_")}
            )
            tables += sorted(fitting, key=lambda table: -len(table.name))
    return next((table for table in (*tables, path.with_name("dseg.tsv")) if table.is_file()), None)


def _tissue_of_row(row: dict[str, str]) -> str | None:
    mapping = row.get("mapping", "").partition(".")[0]
    short = row.get("abbreviation", "")
    guesses = (
        class_name(row["name"]),
        _BIDS_MAPPING.get(int(mapping)) if mapping.isdigit() else None,
        _BIDS_ABBREVIATIONS.get(short.upper(), class_name(short)),
    )
    return next((guess for guess in guesses if guess in (*FAST, BACKGROUND)), None)


def from_names(title: str, pairs: list[tuple[str, str]]) -> Scheme:
    """Return a scheme from (code, name) texts. Plain tissues are written with FAST's codes."""
    scheme = custom(title, pairs, may_name_none=True)
    if scheme.written and {*scheme.written} <= {*FAST}:
        return Scheme(title, scheme.meaning, FAST)
    return scheme


def scheme_for(path: Path | None) -> Scheme:
    if path is None:
        return KNOWN["fast"]
    if table := table_for(path):
        rows = read_table(table, ("index", "name"))
        are_tissues = len(rows) <= _MOST_TISSUE_ROWS and all(map(_tissue_of_row, rows))
        pairs = [(r["index"], (are_tissues and _tissue_of_row(r)) or r["name"]) for r in rows]
        return from_names(str(table), pairs)
    if _BIDS_NAME.fullmatch(names.stem(path)) and not re.search("desc-(aparc)?aseg", path.name):
        return KNOWN["bids"]
    if re.match(r"phantom_.*crisp", path.name, re.I):
        return KNOWN["brainweb"]
    return KNOWN["brainweb20" if re.match(r"subject\d\d_crisp", path.name, re.I) else "fast"]
