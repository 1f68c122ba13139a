"""What ``segment`` and ``bids`` share: making the job, and reporting how its batch went."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from voxopf.cli import console
from voxopf.options import Settings
from voxopf.results.record import Record

if TYPE_CHECKING:
    from voxopf.cohort.batch import Batch
    from voxopf.cohort.naming import BatchEntry
    from voxopf.cohort.rows import Row
    from voxopf.segment.identity import Job


def job(flags: dict[str, Any]) -> "Job":
    from voxopf.pipeline.jobs import open_job

    return open_job(Settings.of(flags))


def tell(entry: "BatchEntry", record: Record) -> None:
    if "error" in record:
        console.notice(f"{'warning' if entry.is_optional else 'error'}: {record['error']}")
    elif record["status"] == "skipped":
        console.notice(f"{record['name']}: skipped, as its result is already there")


def conclude(batch: "Batch", records: list[Record], rows: dict[str, "Row"]) -> None:
    from voxopf.products import catalogue
    from voxopf.results.measures import SUMMARY

    statuses = [record["status"] for record in records]
    if statuses == ["ok"] or statuses == ["skipped"]:
        console.result(records[0])
        console.notice(f"Labels: {batch.entries[0].paths.folder / records[0]['outputs'][0]}")
    elif len(records) > 1:
        console.by_scan(records, {name: str(row["qc_flags"]) for name, row in rows.items()})
        console.lines(*dict.fromkeys(note for r in records for note in r.get("notes", ())))
        for reason in (measure for measure in catalogue.measures() if measure.explains_missing):
            for why, count in Counter(filter(None, map(reason.value, records))).items():
                console.lines(
                    f"No {reason.explains_missing} in {count} of {len(records)} scans: {why}"
                )
        finished = [rows[record["name"]] for record in records if "error" not in record]
        flagged = sum(bool(row["qc_flags"]) for row in finished)
        counts = f"{len(finished) - flagged} fine, {flagged} flagged"
        counts += "".join(
            f", {statuses.count(s)} {s}" for s in ("failed", "refused") if s in statuses
        )
        counts += f" ({statuses.count('skipped')} skipped)" if "skipped" in statuses else ""
        console.notice(f"{len(records)} scans: {counts}. Summary: {batch.folder / SUMMARY}")
    if any(
        "error" in r and not entry.is_optional
        for r, entry in zip(records, batch.entries, strict=True)
    ):
        click.get_current_context().exit(1)
