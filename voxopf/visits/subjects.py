"""This module finds each subject's visits: on the command line or in a manifest."""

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
from voxopf.outputs.layout import RECORD
from voxopf.outputs.private import read_links
from voxopf.outputs.reading import find_scan, paths_of, read_record
from voxopf.products.corrected import CORRECTED
from voxopf.segment.inputs import Inputs, shared_out
from voxopf.visits.days import parse_dates, parse_days, since_the_first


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
    times: dict[str, dict[int, float]] = {}
    for column, parse in (("days", parse_days), ("date", parse_dates)):
        cells = {number: row[column] for number, (_, row) in enumerate(rows) if column in row}
        times[column] = dict(zip(cells, parse([*cells.values()], str(path)), strict=True))
    entries = _as_entries([(inputs, row.get("name", "")) for inputs, row in rows], folder, series)
    numbers = defaultdict(list)
    for number, (inputs, _) in enumerate(rows):
        numbers[inputs.subject].append(number)
    if len({name.casefold() for name in numbers}) < len(numbers):
        raise VoxopfError(
            f"{path}: two subjects' names differ only in their capitals; spell them alike or apart"
        )
    subjects = []
    for name, own in numbers.items():
        fullest = max(times.values(), key=lambda column: len(column.keys() & {*own}))
        subjects.append(in_order(name, [entries[n] for n in own], [*map(fullest.get, own)]))
    return subjects


def in_order(name: str, visits: list[BatchEntry], times: Sequence[float | None]) -> Subject:
    """Return the subject with its visits sorted by their ``times``, in days, if they have any."""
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
