"""This module finds each participant's sessions in a BIDS data set, and puts them in order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from voxopf.cohort.naming import BatchEntry
from voxopf.core.errors import VoxopfError, log
from voxopf.io.tables import is_missing, read_table
from voxopf.visits.days import parse_dates, parse_days
from voxopf.visits.subjects import Subject, in_order

_FIRST_SESSIONS = ("baseline", "bl", "pre", "test", "screening")
_YEAR_FIRST = re.compile(r"(?<!\d)(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")


def from_bids(entries: Sequence[BatchEntry], root: Path) -> list[Subject]:
    """Return the participants that have several sessions. Each session gives its first scan."""
    sessions: dict[str, dict[str, BatchEntry]] = defaultdict(dict)
    for entry in (entry for entry in entries if not entry.problem):
        participant, session, *_ = entry.paths.from_root
        if (first := sessions[participant].setdefault(session, entry)) is not entry:
            log.info(
                "%s: its session's change is measured on %s", entry.paths.name, first.paths.name
            )
    subjects = []
    for participant, own in sessions.items():
        if len(own) < 2:
            log.warning("%s: has only one session, so it has no change", participant)
            continue
        try:
            subjects.append(_order_sessions(participant, own, root / participant))
        except VoxopfError as error:
            subjects.append(Subject(participant, [*own.values()], None, problem=error))
    return subjects


def _order_sessions(participant: str, visits: dict[str, BatchEntry], folder: Path) -> Subject:
    """Order the sessions by their days or dates if all have one, and else by their names."""
    table, rows = folder / f"{participant}_sessions.tsv", {}
    if table.is_file():
        rows = {row["session_id"]: row for row in read_table(table, ["session_id"])}
    days = [rows.get(session, {}).get("days", "") for session in visits]
    dates = [rows.get(session, {}).get("acq_time", "") for session in visits]
    dates = [
        own if not is_missing(own) else _scan_time(visit)
        for own, visit in zip(dates, visits.values(), strict=True)
    ]
    for cells, parse in ((days, parse_days), (dates, parse_dates)):
        if not any(map(is_missing, cells)):
            return in_order(participant, [*visits.values()], parse(cells, str(table)))
    if not (order := order_by_name([*visits], [*rows])):
        raise VoxopfError(
            f"{participant}: the order of its sessions is not clear; list them, "
            f"with acq_time or days, in {table}"
        )
    return Subject(participant, [visits[session] for session in order], None)


def order_by_name(sessions: Sequence[str], listed: Sequence[str]) -> list[str] | None:
    """Return the sessions in order, or None if neither their names nor their table tell it.

    The order in which the table has ``listed`` them prevails, unless it is merely alphabetical.
    """
    by_table = [session for session in listed if session in sessions]
    is_listed = {*by_table} == {*sessions}
    if is_listed and by_table != sorted(by_table):
        return by_table
    labels = {session: session.removeprefix("ses-").lower() for session in sessions}
    later = [label for label in labels.values() if label not in _FIRST_SESSIONS]
    if any(re.search(r"\d{6}", label) and not _YEAR_FIRST.search(label) for label in later):
        return None  # The name holds a date whose digits do not sort in time.
    if len({re.sub(r"\d+", "0", label) for label in later}) == 1 and len(later) >= len(labels) - 1:
        numbers = {own: [*map(int, re.findall(r"\d+", label))] for own, label in labels.items()}
        return sorted(sessions, key=lambda own: (labels[own] in later, numbers[own]))
    return by_table if is_listed else None


def _scan_time(visit: BatchEntry) -> str:
    scan = visit.inputs.path
    for table in scan.parents[1].glob("sub-*_scans.tsv"):
        for row in read_table(table, ["filename"]):
            if Path(row["filename"]).name == scan.name:
                return row.get("acq_time", "")
    return ""
