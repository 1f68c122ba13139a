"""This module reads a reviewer's verdicts from ``review.tsv``, which voxopf never writes.

The pages save each verdict with the fingerprint of its result. A verdict that was typed without one
is taken to be about the result that the folder held when voxopf first saw that verdict.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from voxopf.core.errors import VoxopfError
from voxopf.io.tables import digest, is_missing, read_table, read_text
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import REVIEW, REVIEWED
from voxopf.results.record import Record, fingerprint, still_holds

ACCEPT, REJECT, OUT_OF_DATE = "accept", "reject", "out_of_date"
_SPELLINGS = {"accept": ACCEPT, "accepted": ACCEPT, "reject": REJECT, "rejected": REJECT, "": ""}
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MANGLED = re.compile(rf"\d+([-/.]\d+){{1,2}}|\d+-{_MONTH}|{_MONTH}-\d+|[\d.,]+E\+\d+")
"""A spreadsheet may have made such a date or number of a name, which its fingerprint then tells."""
_MISNAMED = re.compile(r"review( ?\(\d+\))?(\.(tsv|csv|txt|xlsx))+", re.IGNORECASE)


class Verdict(NamedTuple):
    """``row`` is a row of the file, with the scan's own name and the fingerprint of the result that
    was judged. ``state`` is ACCEPT, REJECT, OUT_OF_DATE, or None if the row only has a note."""

    row: dict[str, str]
    state: str | None


@dataclass(frozen=True)
class Review:
    """A review has the ``verdicts`` by name, and ``warnings`` on any that cannot be applied."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def state(self, name: object) -> str | None:
        return own.state if (own := self.verdicts.get(str(name))) else None

    def keeps(self, record: Record) -> bool:
        return self.state(record["name"]) != REJECT

    def sentence(self, finished: Sequence[Record]) -> str:
        """Return what ``methods.md`` says of the review."""
        counts = Counter(self.state(record["name"]) for record in finished)
        parts = [f"{counts[ACCEPT]} accepted", f"{counts[REJECT]} rejected"]
        parts += [f"{counts[OUT_OF_DATE]} changed since the verdict"] if counts[OUT_OF_DATE] else []
        parts += [f"{counts[None]} not reviewed"] if counts[None] else []
        return f"A visual review of the {len(finished)} scans gave: {', '.join(parts)}."


def note_verdicts(root: Path) -> None:
    """Check the file, and tie its new verdicts to today's results, before any result changes."""
    if (root / REVIEW).is_file():
        read_review(root, Folder(root).records().values())


def read_review(root: Path, records: Iterable[Record]) -> Review:
    path, results = root / REVIEW, {record["name"]: fingerprint(record) for record in records}
    warnings = [
        f"{own.name} is not read; to apply its verdicts, save it as {REVIEW}."
        for own in sorted(root.glob("[Rr]eview*"))
        if _MISNAMED.fullmatch(own.name) and not (path.exists() and own.samefile(path))
    ]
    if not path.is_file() or not read_text(path).strip():
        return Review({}, warnings)
    rows = _read_rows(path, results)
    _add_fingerprints(root / REVIEWED, [row for row in rows if row["name"] in results], results)
    verdicts = {}
    for row in rows:
        has_changed = row["verdict"] and not still_holds(
            row["result"], results.get(row["name"], row["result"])
        )
        verdicts[row["name"]] = Verdict(row, OUT_OF_DATE if has_changed else row["verdict"] or None)
    if unknown := [name for name in verdicts if name not in results]:
        warnings.append(f"{REVIEW} names scans that have no result here: {_some(unknown)}.")
    if changed := [name for name, own in verdicts.items() if own.state == OUT_OF_DATE]:
        warnings.append(
            f"These results have changed since their verdicts in {REVIEW}, which are therefore not "
            f"applied: {_some(changed)}. Review them again."
        )
    return Review(verdicts, warnings)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _read_rows(path: Path, results: Mapping[str, str]) -> list[dict[str, str]]:
    """Return one row for each scan that has a verdict or a note."""
    by_loose_name, by_result = defaultdict(list), defaultdict(list)
    for name, result in results.items():
        by_loose_name[_loosely(name)].append(name)
        by_result[result].append(name)
    rows: dict[str, dict[str, str]] = {}
    for cells in read_table(path, ("name", "verdict")):
        cells.pop("", None)
        given = {
            key: "" if is_missing(cells.get(key, "")) else cells[key]
            for key in ("verdict", "note", "result")
        }
        if (verdict := _SPELLINGS.get(given["verdict"].lower())) is None:
            raise VoxopfError(
                f"{path}: the verdict on {cells['name']} is '{cells['verdict']}'; write accept or "
                "reject, or leave it empty"
            )
        if not verdict and not given["note"]:
            continue
        # A spreadsheet turns the name 007 into 7, and may turn one such as 1-2 into a date.
        alike, judged = by_loose_name[_loosely(name := cells["name"])], by_result[given["result"]]
        names = [own for own in alike if own in judged] or alike
        names = [name] if name in results else names or (judged if _MANGLED.fullmatch(name) else [])
        if len(names) > 1:
            raise VoxopfError(
                f"{path}: '{name}' could be {names[0]} or {names[1]}; write it in full"
            )
        row = cells | given | {"name": names[0] if names else name, "verdict": verdict}
        if (first := rows.setdefault(row["name"], row)) != row:
            what = "verdicts" if first["verdict"] != verdict else "rows"
            raise VoxopfError(f"{path}: has two different {what} for {row['name']}; keep one")
    return [*rows.values()]


def _loosely(name: str) -> str | float:
    with suppress(ValueError):
        return float(name.replace(",", "."))
    return name.casefold()


def _add_fingerprints(
    path: Path, rows: Sequence[dict[str, str]], results: Mapping[str, str]
) -> None:
    """Give each verdict that has no fingerprint the one that it had when it was first seen."""
    lines = path.read_text("utf-8", "replace").splitlines() if path.exists() else []
    seen = {key: result for key, _, result in (line.partition(" ") for line in reversed(lines))}
    new = []
    for row in (row for row in rows if row["verdict"] and not row["result"]):
        key = digest([row["name"], row["verdict"], row["note"]])[:16]
        row["result"] = seen.get(key, results[row["name"]])
        new += [] if key in seen else [f"{key} {row['result']}\n"]
    if new:  # Lines are only ever appended, so jobs need no lock.
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write("".join(new))
