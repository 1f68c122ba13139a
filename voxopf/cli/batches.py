"""What ``segment`` and ``bids`` share: the job, and telling how its batch went."""

from typing import TYPE_CHECKING, Any

import click

from voxopf.cli import console
from voxopf.options import Settings
from voxopf.segment.record import Record

if TYPE_CHECKING:
    from voxopf.cohort.batch import Batch
    from voxopf.outputs.identity import Job


def job(flags: dict[str, Any]) -> "Job":
    from voxopf.model import files
    from voxopf.outputs.identity import Job

    return Job(Settings.of(flags), files.load(flags["model"]) if flags["model"] else None)


def tell(record: Record) -> None:
    if "error" in record:
        console.notice(f"error: {record['error']}")
    elif record["status"] == "skipped":
        console.notice(f"{record['name']}: skipped, as its result is already there")


def conclude(batch: "Batch", records: list[Record]) -> None:
    from voxopf.segment.figures import SUMMARY

    statuses = [record["status"] for record in records]
    if statuses == ["ok"] or statuses == ["skipped"]:
        console.result(records[0])
        console.notice(f"Labels: {batch.entries[0].paths.folder / records[0]['outputs'][0]}")
    elif len(records) > 1:
        console.by_scan(records)
        for note in dict.fromkeys(note for record in records for note in record.get("notes", ())):
            print(note)
        counts = ", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses)))
        console.notice(f"{len(records)} scans: {counts}. Summary: {batch.folder / SUMMARY}")
    if any("error" in record for record in records):
        click.get_current_context().exit(1)
