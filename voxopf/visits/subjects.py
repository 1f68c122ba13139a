"""This module finds each subject's visits: on the command line, in a manifest or in BIDS."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voxopf.cohort import discovery
from voxopf.cohort.manifest import read_manifest
from voxopf.cohort.naming import BatchEntry
from voxopf.core.errors import VoxopfError, log
from voxopf.io import names
from voxopf.io.tables import is_missing, read_table
from voxopf.outputs.layout import RECORD
from voxopf.outputs.private import read_links
from voxopf.outputs.reading import find_scan, paths_of, read_record
from voxopf.products.corrected import CORRECTED
from voxopf.segment.inputs import Inputs, shared_out
from voxopf.visits.days import parse_dates, parse_days, since_the_first

_FIRST_SESSIONS = ("baseline", "bl", "pre", "test", "screening")


@dataclass(frozen=True, eq=False)
class Subject:
    """A subject has ``visits`` in order, and their ``days`` if known. A ``problem`` stops it alone.

    The visits that are ``saved`` were given as results, and are not segmented again.
    """

    name: str
    visits: Sequence[BatchEntry]
    days: Sequence[float] | None
    saved: Sequence[BatchEntry] = ()
    problem: VoxopfError | None = None


def from_arguments(
    given: Sequence[Path],
    name: str,
    days: str | None,
    shared: Mapping[str, Any],
    folder: Path,
    series: object,
) -> Subject:
    """Return the subject whose visits are scans, or results in the folder."""
    numbers = parse_days(days.split(","), "--days") if days else None
    since_the_first(numbers, len(given), name)
    _check_distinct(given)
    results = {path: entry for path in given if (entry := _as_result(path, folder))}
    scans = [path for path in given if path not in results]
    channels = shared_out(shared["channels"], len(scans)) if scans else []
    inputs = [
        Inputs(scan, **{**shared, "channels": own})
        for scan, own in zip(scans, channels, strict=True)
    ]
    entries = results | dict(
        zip(scans, _as_entries([(own, "") for own in inputs], folder, series), strict=True)
    )
    return Subject(name, [entries[path] for path in given], numbers, [*results.values()])


def _check_distinct(scans: Sequence[Path]) -> None:
    for number, path in enumerate(scans):
        if path.resolve() in map(Path.resolve, scans[:number]):
            raise VoxopfError(f"{path}: is given twice; give each visit once")


def _as_entries(scans: list[tuple[Inputs, str]], folder: Path, series: object) -> list[BatchEntry]:
    """Return the scans' entries in their own order."""
    entries = discovery.as_entries(scans, folder, series)
    by_path = {(own.inputs.dicom_folder or own.inputs.path).resolve(): own for own in entries}
    return [by_path[inputs.path.resolve()] for inputs, _ in scans]


def _as_result(path: Path, folder: Path) -> BatchEntry | None:
    """Return the entry of a result that is given by its name, its record or its label map."""
    name = re.sub(r"_dseg(\.json)?$", "", names.stem(path))
    is_result = name != names.stem(path) or not path.exists()
    if not is_result or not (record := read_record(file := folder / f"{name}_{RECORD}")):
        if path.name.endswith(RECORD):
            raise VoxopfError(f"{path}: is no result in {folder}; give its own folder as --output")
        return None
    if path.exists() and path.resolve().parent != folder.resolve():
        raise VoxopfError(f"{path}: is no result in {folder}; give its own folder as --output")
    paths = paths_of(file, record)
    linked = filter(Path.is_file, map(Path, read_links(folder).get(name, ())))
    corrected = filter(Path.exists, [paths.map(CORRECTED, str(record["settings"]["format"]))])
    if not (scan := find_scan(record, folder, *linked) or next(corrected, None)):
        raise VoxopfError(
            f"{file}: its scan is not in or beside the folder; give the scan, "
            "and its result is reused"
        )
    return BatchEntry(Inputs(scan), paths)


def from_manifest(
    path: Path, shared: Mapping[str, Any], folder: Path, series: object
) -> list[Subject]:
    """Return a manifest's subjects, each with its visits in the order of their days or dates."""
    rows = read_manifest(path, shared, also=("days", "date"))
    if nameless := [inputs for inputs, _ in rows if not inputs.subject]:
        raise VoxopfError(
            f"{path}: {nameless[0].path.name} has no subject; add that column, and fill it in"
        )
    _check_distinct([inputs.path for inputs, _ in rows])
    column = "days" if any("days" in row for _, row in rows) else "date"
    timed = [number for number, (_, row) in enumerate(rows) if column in row]
    parse = parse_days if column == "days" else parse_dates
    times = dict(
        zip(
            timed,
            parse([rows[n][1][column] for n in timed], str(path)) if timed else [],
            strict=True,
        )
    )
    entries = _as_entries([(inputs, row.get("name", "")) for inputs, row in rows], folder, series)
    numbers = defaultdict(list)
    for number, (inputs, _) in enumerate(rows):
        numbers[inputs.subject].append(number)
    if len({name.casefold() for name in numbers}) < len(numbers):
        raise VoxopfError(
            f"{path}: two subjects' names differ only in their capitals; spell them alike or apart"
        )
    return [
        _in_order(name, [entries[n] for n in own], [times.get(n) for n in own])
        for name, own in numbers.items()
    ]


def _in_order(name: str, visits: list[BatchEntry], times: Sequence[float | None]) -> Subject:
    known = [time for time in times if time is not None]
    if not known:
        return Subject(name, visits, None)
    if len(known) < len(times):
        return Subject(
            name,
            visits,
            None,
            problem=VoxopfError(f"{name}: only some visits have a date or days; fill in all"),
        )
    order = sorted(range(len(visits)), key=known.__getitem__)
    if order != sorted(order):
        log.info("%s: its visits are listed out of order, so they are taken by their days", name)
    return Subject(name, [visits[n] for n in order], sorted(known))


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
    """Order sessions by their days or dates, else by their table's rows, else by their numbers."""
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
            return _in_order(participant, [*visits.values()], parse(cells, str(table)))
    labels = {session: session.removeprefix("ses-").lower() for session in visits}
    later = [label for label in labels.values() if label not in _FIRST_SESSIONS]
    kinds = {re.sub(r"\d+", "0", label) for label in later}
    if len(kinds) == 1 and len(later) >= len(labels) - 1:
        order = sorted(
            visits, key=lambda s: (labels[s] in later, [*map(int, re.findall(r"\d+", labels[s]))])
        )
    elif rows.keys() >= visits.keys():
        order = [session for session in rows if session in visits]
    else:
        raise VoxopfError(
            f"{participant}: the order of its sessions is not clear; list them, "
            f"with acq_time or days, in {table}"
        )
    return Subject(participant, [visits[session] for session in order], None)


def _scan_time(visit: BatchEntry) -> str:
    scan = visit.inputs.path
    for table in scan.parents[1].glob("sub-*_scans.tsv"):
        for row in read_table(table, ["filename"]):
            if Path(row["filename"]).name == scan.name:
                return row.get("acq_time", "")
    return ""
