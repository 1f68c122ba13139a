"""``voxopf change``, and what ``bids --longitudinal`` shares with it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from voxopf.cli import batches, console
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, Option, command
from voxopf.core.errors import UsageError
from voxopf.results.record import Record

if TYPE_CHECKING:
    from voxopf.cohort.batch import Batch
    from voxopf.cohort.naming import BatchEntry
    from voxopf.segment.resources import Resources
    from voxopf.visits.subjects import Subject


@command(
    click.Argument(
        ["visits"],
        metavar="VISIT...",
        nargs=-1,
        type=PATH,
        help="Scans or results, from first to last.",
    ),
    *(o.FOLDER, o.OVERWRITE),
    Option("--subject", "NAME", "The person, after whom the files are named.", "Inputs"),
    Option("--days", "N,N", "Each visit's days since the first, as in 0,365.", "Inputs"),
    o.input_file(
        "--manifest", "TSV", "The columns subject, image, and days or date; and any of segment's."
    ),
    o.input_file("--channel", "IMAGE", "A FLAIR or other contrast, visit by visit.", multiple=True),
    *(o.CONTRASTS, o.MASK, o.SERIES),
    *o.flags(
        but=("tissues", "truth_scheme", "zero_label", "label_scheme", "measure", "structures")
    ),
)
def change(visits: tuple[Path, ...], output: Path, manifest: Path | None, **flags: Any) -> None:
    """Measure atrophy and new lesions between visits.

    \b
    voxopf change first.nii.gz later.nii.gz --subject anna --days 0,365 -o out
    voxopf change --manifest visits.tsv -o study
    """
    if bool(manifest) == bool(visits) or bool(manifest) == bool(flags["subject"]):
        raise UsageError("give the visits and a --subject, or else a --manifest alone")
    if manifest and (flags["days"] or flags["channel"]):
        raise UsageError("with a --manifest, give days and channels in its columns")
    from voxopf.cohort.batch import Batch
    from voxopf.io import names
    from voxopf.io.contrasts import parse_contrasts
    from voxopf.visits import subjects as finding

    job = batches.job(flags | {"structures": True})
    shared = {"mask": o.mask(flags["mask"]), "contrasts": parse_contrasts(flags["contrasts"])}
    if manifest:
        subjects = finding.from_manifest(manifest, shared, output, flags["series"])
    else:
        names.check_name(name := flags["subject"])
        shared["channels"] = flags["channel"]
        subjects = [
            finding.from_arguments(visits, name, flags["days"], shared, output, flags["series"])
        ]
    entries = [own for subject in subjects for own in subject.visits if own not in subject.saved]
    others = tuple(filter(None, (*flags["model"], manifest)))
    with o.resources(flags, output) as resources:
        batch = Batch(entries, output, job, resources, others, fail_alone=True)
        records = _segment_visits(batch, flags["overwrite"])
        if not measure(subjects, records, output, resources, flags["overwrite"]):
            click.get_current_context().exit(1)


def _segment_visits(batch: "Batch", overwrite: bool) -> list[Record]:
    """Return the visits' records. ``overwrite`` replaces only the results that are in the way.

    The others keep any further products that they have.
    """

    def is_in_the_way(record: Record) -> bool:
        return overwrite and record["status"] == "refused"

    def tell(entry: "BatchEntry", record: Record) -> None:
        if not is_in_the_way(record):
            batches.tell(entry, record)

    records = batch.run(tell)[0] if batch.entries else []
    refused = [
        own for own, record in zip(batch.entries, records, strict=True) if is_in_the_way(record)
    ]
    again = replace(batch, entries=refused, overwrite=True).run(batches.tell)[0] if refused else []
    return [record for record in records if not is_in_the_way(record)] + again


def measure(
    subjects: Sequence["Subject"],
    records: Sequence[Record],
    folder: Path,
    resources: "Resources",
    overwrite: bool,
) -> bool:
    """Measure and print each subject's change, and return whether no subject failed."""
    from voxopf.outputs.layout import CHANGES
    from voxopf.visits.running import measure_subjects

    def tell(record: dict[str, Any]) -> None:
        for sentence in record.get("sentences", ()):
            console.notice(f"{record['subject']}: {sentence}")
        if "error" in record:
            console.notice(f"error: {record['error']}")

    failed = [record["name"] for record in records if "error" in record]
    found = measure_subjects(subjects, failed, folder, resources, overwrite, tell)
    rows = [
        [
            record["subject"],
            visit["name"],
            console.number(visit["days"], 0),
            *(
                console.number(visit["change_percent"].get(own), 2)
                for own in ("brain", "ventricles")
            ),
            console.number(visit.get("new_lesion_count"), 0),
            ",".join(record["flags"]),
        ]
        for record in found
        for visit in record.get("visits", ())[1:]
    ]
    if rows:
        console.table(
            ["Subject", "Visit", "Days", "Brain\n(%)", "Ventricles\n(%)", "New\nlesions", "Flags"],
            rows,
        )
        console.notice(f"Change: {folder / CHANGES}")
    return not any("error" in record for record in found)
