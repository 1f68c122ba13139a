"""``voxopf segment`` and ``voxopf bids``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.errors import UsageError

if TYPE_CHECKING:
    from voxopf.segment.batch import Batch


def _file(text: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Inputs")


def segment(
    context: typer.Context,
    output: o.Folder,
    images: Annotated[
        list[Path] | None, Argument(metavar="T1...", help="Scans, or folders of scans.")
    ] = None,
    model: o.Model = None,
    train: Annotated[
        Path | None, _file("Labels drawn on this scan, to train on.", "LABELS")
    ] = None,
    truth: Annotated[Path | None, _file("Labels to score against.", "LABELS")] = None,
    manifest: Annotated[
        Path | None, _file("A batch: columns image and, optionally, truth, mask, name.", "TSV")
    ] = None,
    mask: o.Mask = "auto",
    tissues: o.Tissues = None,
    label_scheme: o.LabelScheme = None,
    truth_scheme: o.TruthScheme = None,
    probabilities: o.Probabilities = False,
    pve: o.Pve = False,
    save_corrected: o.SaveCorrected = False,
    report: o.Report = False,
    format: o.Format = "nifti",
    overwrite: o.Overwrite = False,
    method: o.Method = "standard",
    classifier: o.Classifier = "opf",
    kernel: o.Kernel = "rbf",
    zero_label: o.ZeroLabel = "unlabelled",
    z1: o.Z1 = None,
    z2: o.Z2 = None,
    iterations: o.Iterations = 10,
    seed: o.Seed = 0,
    chunk: o.Chunk = 128,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    scratch: o.Scratch = None,
) -> None:
    """Label the tissues of one scan or many.

    \b
    voxopf segment T1.nii.gz -o out --pve --report
    voxopf segment T1.nii.gz --train strokes.nii.gz -o drawn
    voxopf segment scans/ --model model.npz -o cohort
    """
    if not images and not manifest:
        raise UsageError("give a scan, a folder of scans, or a --manifest")
    from voxopf.segment import cohort
    from voxopf.segment.batch import Batch
    from voxopf.segment.modelfile import load_parts
    from voxopf.segment.pipeline import Inputs

    settings, common = o.settings(context.params), (o.mask(mask), train, truth)
    entries = [(Inputs(scan, *common), "") for path in images or () for scan in cohort.expand(path)]
    entries += cohort.read_manifest(manifest, Inputs(None, *common)) if manifest else []
    members = cohort.members(entries, output)
    if len(members) > 1 and (shared := [str(f) for f in common if isinstance(f, Path)]):
        console.say(f"{', '.join(shared)}: used for every scan; a --manifest can give each its own")
    parts, others = load_parts(model) if model else None, tuple(filter(None, (model, manifest)))
    with o.resources(context.params, output) as resources:
        batch = Batch(members, output, settings, resources, parts, others, overwrite)
        records = batch.run(_tell)
    _conclude(batch, records)


def bids(
    context: typer.Context,
    bids_dir: Annotated[Path, Argument(help="The data set's root.")],
    out_dir: Annotated[Path, Argument(help="The derivative's root.")],
    analysis_level: Annotated[str, Argument(help="participant.")],
    participant_label: Annotated[
        list[str] | None,
        Option(
            "--participant-label", "--participant_label", metavar="LABEL...", help="Only these."
        ),
    ] = None,
    model: o.Model = None,
    mask: o.Mask = "auto",
    tissues: o.Tissues = None,
    probabilities: o.Probabilities = False,
    pve: o.Pve = False,
    save_corrected: o.SaveCorrected = False,
    report: o.Report = False,
    overwrite: o.Overwrite = False,
    method: o.Method = "standard",
    classifier: o.Classifier = "opf",
    kernel: o.Kernel = "rbf",
    z1: o.Z1 = None,
    z2: o.Z2 = None,
    iterations: o.Iterations = 10,
    seed: o.Seed = 0,
    chunk: o.Chunk = 128,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    scratch: o.Scratch = None,
) -> None:
    """Run as a BIDS App, and write a derivative.

    \b
    voxopf bids study study/derivatives/voxopf participant --participant-label 01 02
    """
    if analysis_level != "participant":
        raise UsageError(f"there is no level '{analysis_level}'; use participant")
    if context.args and not participant_label:
        raise UsageError(f"'{context.args[0]}' is one argument too many; see --help")
    from voxopf.segment.batch import Batch
    from voxopf.segment.bids import describe, find_members
    from voxopf.segment.modelfile import load_parts

    settings = o.settings(context.params, bids_order=True)
    labels = [*(participant_label or ()), *context.args]
    members, parts = (
        find_members(bids_dir, out_dir, labels, o.mask(mask)),
        load_parts(model) if model else None,
    )
    describe(out_dir, parts)
    with o.resources(context.params, out_dir) as resources:
        batch = Batch(members, out_dir, settings, resources, parts, (), overwrite)
        records = batch.run(_tell)
    _conclude(batch, records)


def _tell(record: dict[str, Any]) -> None:
    if "error" in record:
        console.say(f"error: {record['error']}")
    elif record["status"] == "skipped":
        console.say(f"{record['name']}: skipped, as its result is already there")


def _conclude(batch: "Batch", records: list[dict[str, Any]]) -> None:
    statuses = [record["status"] for record in records]
    if statuses == ["ok"] or statuses == ["skipped"]:
        console.by_tissue(records[0])
        console.say(f"Labels: {batch.members[0].place.map_path('dseg', batch.settings.format)}")
    elif len(records) > 1:
        console.by_scan(records)
        for note in dict.fromkeys(note for record in records for note in record.get("notes", ())):
            print(note)
        counts = ", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses)))
        console.say(f"{len(records)} scans: {counts}. Summary: {batch.folder / 'summary.tsv'}")
    if any("error" in record for record in records):
        raise typer.Exit(1)
