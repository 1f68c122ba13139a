"""``voxopf segment`` and ``voxopf bids``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option
from typer.models import OptionInfo

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.core.errors import UsageError
from voxopf.options import CHUNK, MASK, Settings, Training, parse_tissues
from voxopf.segment.record import Record

if TYPE_CHECKING:
    from voxopf.cohort.batch import Batch
    from voxopf.outputs.identity import Job


def _file(text: str, metavar: str) -> OptionInfo:
    return Option(metavar=metavar, help=text, rich_help_panel="Inputs")


def segment(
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
        Path | None,
        _file("A batch: columns image and, optionally, truth, mask, exclude, name.", "TSV"),
    ] = None,
    mask: o.Mask = MASK,
    tissues: o.Tissues = None,
    exclude: o.Exclude = None,
    label_scheme: o.LabelScheme = None,
    truth_scheme: o.TruthScheme = None,
    priors: o.Priors = Settings.priors,
    convention: o.Convention = Settings.convention,
    structures: o.Structures = False,
    masks: o.Masks = False,
    probabilities: o.Probabilities = False,
    pve: o.Pve = False,
    save_corrected: o.SaveCorrected = False,
    report: o.Report = False,
    format: o.Format = Settings.format,
    overwrite: o.Overwrite = False,
    method: o.Method = Training.method,
    classifier: o.Classifier = Training.classifier,
    kernel: o.Kernel = Training.kernel,
    zero_label: o.ZeroLabel = Training.zero_label,
    z1: o.Z1 = Training.z1,
    z2: o.Z2 = Training.z2,
    iterations: o.Iterations = Training.iterations,
    seed: o.Seed = Training.seed,
    chunk: o.Chunk = CHUNK,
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
    from voxopf.cohort import finding
    from voxopf.cohort.batch import Batch
    from voxopf.segment.inputs import Inputs

    how = Training(method, classifier, kernel, zero_label, z1, z2, iterations, seed, label_scheme)
    settings = Settings(
        training=how,
        tissues=parse_tissues(tissues),
        truth_scheme=truth_scheme,
        probabilities=probabilities,
        pve=pve,
        save_corrected=save_corrected,
        report=report,
        priors=priors,
        convention=convention,
        structures=structures,
        masks=masks,
        format=format,
    )
    common = Inputs(Path(), o.mask(mask), train, truth, exclude)
    entries = finding.find_scans(images or [], manifest, common, output)
    job, others = _job(settings, model), tuple(filter(None, (model, manifest)))
    with o.resources(threads, scratch or output, chunk, scheduler) as resources:
        batch = Batch(entries, output, job, resources, others, overwrite)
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
    mask: o.Mask = MASK,
    tissues: o.Tissues = None,
    priors: o.Priors = Settings.priors,
    convention: o.Convention = Settings.convention,
    structures: o.Structures = False,
    masks: o.Masks = False,
    probabilities: o.Probabilities = False,
    pve: o.Pve = False,
    save_corrected: o.SaveCorrected = False,
    report: o.Report = False,
    overwrite: o.Overwrite = False,
    method: o.Method = Training.method,
    classifier: o.Classifier = Training.classifier,
    kernel: o.Kernel = Training.kernel,
    z1: o.Z1 = Training.z1,
    z2: o.Z2 = Training.z2,
    iterations: o.Iterations = Training.iterations,
    seed: o.Seed = Training.seed,
    chunk: o.Chunk = CHUNK,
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
    from voxopf.cohort.batch import Batch
    from voxopf.cohort.bids import describe, find_scans

    how = Training(method, classifier, kernel, z1=z1, z2=z2, iterations=iterations, seed=seed)
    settings = Settings(
        training=how,
        tissues=parse_tissues(tissues),
        probabilities=probabilities,
        pve=pve,
        save_corrected=save_corrected,
        report=report,
        priors=priors,
        convention=convention,
        structures=structures,
        masks=masks,
        bids_order=True,
    )
    labels = [*(participant_label or ()), *context.args]
    entries, job = find_scans(bids_dir, out_dir, labels, o.mask(mask)), _job(settings, model)
    describe(out_dir, job.model)
    with o.resources(threads, scratch or out_dir, chunk, scheduler) as resources:
        batch = Batch(entries, out_dir, job, resources, (), overwrite, fail_alone=True)
        records = batch.run(_tell)
    _conclude(batch, records)


def _job(settings: Settings, model: Path | None) -> "Job":
    from voxopf.model import files
    from voxopf.outputs.identity import Job

    return Job(settings, files.load(model) if model else None)


def _tell(record: Record) -> None:
    if "error" in record:
        console.say(f"error: {record['error']}")
    elif record["status"] == "skipped":
        console.say(f"{record['name']}: skipped, as its result is already there")


def _conclude(batch: "Batch", records: list[Record]) -> None:
    from voxopf.outputs.layout import SUMMARY

    statuses = [record["status"] for record in records]
    if statuses == ["ok"] or statuses == ["skipped"]:
        console.by_tissue(records[0])
        console.say(f"Labels: {batch.entries[0].paths.folder / records[0]['outputs'][0]}")
    elif len(records) > 1:
        console.by_scan(records)
        for note in dict.fromkeys(note for record in records for note in record.get("notes", ())):
            print(note)
        counts = ", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses)))
        console.say(f"{len(records)} scans: {counts}. Summary: {batch.folder / SUMMARY}")
    if any("error" in record for record in records):
        raise typer.Exit(1)
