"""The records of a cohort's folder, with the failures and refusals that came after them."""

from pathlib import Path

from voxopf.outputs.layout import FAILURE, RECORD, OutputPaths
from voxopf.outputs.record import read_record, sources
from voxopf.segment.record import Record

_NEAR_FOLDERS = 4


def _files(folder: Path, nested: bool, ending: str) -> dict[OutputPaths, Record]:
    found = {
        OutputPaths(path.parent, path.name.removesuffix(f"_{ending}"), nested): read_record(path)
        for path in folder.glob(("sub-*/**/" if nested else "") + f"*_{ending}")
    }
    return {paths: record for paths, record in found.items() if record}


def read_records(folder: Path, nested: bool) -> dict[OutputPaths, Record]:
    """A failure is the later news, since a success removes its file. After a refusal, the earlier
    result's figures stand, with that status."""
    records = _files(folder, nested, RECORD)
    for paths, failure in _files(folder, nested, FAILURE).items():
        if failure["status"] != "refused":
            records[paths] = failure
        elif paths in records:
            records[paths] |= Record(status="refused", error=failure["error"])
    return dict(sorted(records.items(), key=lambda item: item[0].record))


def forget_deleted_scans(folder: Path, nested: bool) -> None:
    """Remove the failures of scans that were there, and have since been deleted.

    A scan that was never found keeps its row, and so does one whose disk is not in reach.
    """
    for paths, failure in _files(folder, nested, FAILURE).items():
        places = sources(failure, paths.folder)
        near = (parent for place in places for parent in place.parents[:-1][:_NEAR_FOLDERS])
        was_found = failure.get("was_found", failure.get("scan_digest"))
        if was_found and not any(map(Path.exists, places)) and any(map(Path.exists, near)):
            paths.failure.unlink(missing_ok=True)
