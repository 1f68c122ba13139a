"""The records of a cohort's folder, with the failures and refusals that came after them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from voxopf.outputs.layout import FAILURE, RECORD, OutputPaths
from voxopf.outputs.privacy import location_of
from voxopf.outputs.record import read_record
from voxopf.segment.record import Record


def _files(folder: Path, nested: bool, ending: str) -> dict[Path, Record]:
    paths = folder.glob(("sub-*/**/" if nested else "") + f"*_{ending}")
    return {path: record for path in paths if (record := read_record(path))}


def read_records(folder: Path, nested: bool) -> dict[OutputPaths, Record]:
    """A failure is the later news, since a success removes its file. After a refusal, the earlier
    result's figures stand, with that status."""
    found = _files(folder, nested, RECORD)
    records = {OutputPaths.of_record(path, nested): record for path, record in found.items()}
    for path, failure in _files(folder, nested, FAILURE).items():
        paths = OutputPaths(path.parent, path.name.removesuffix(f"_{FAILURE}"), nested)
        if failure["status"] != "refused":
            records[paths] = failure
        elif paths in records:
            records[paths] |= Record(status="refused", error=failure["error"])
    return dict(sorted(records.items(), key=lambda item: item[0].failure))


def forget_deleted_scans(folder: Path, nested: bool, scans: Iterable[Path]) -> None:
    """Remove the failures of scans that lay beside these ``scans``, and have been deleted."""
    failures = {
        path: failure
        for path, failure in _files(folder, nested, FAILURE).items()
        if "folder_location" in failure
    }
    for parent in {scan.parent for scan in scans} if failures else ():
        here = location_of(parent)
        for path, failure in failures.items():
            with suppress(OSError):  # Its disk may be out of reach.
                was_here = failure["folder_location"] == here
                if was_here and failure["location"] not in {*map(location_of, parent.iterdir())}:
                    path.unlink()
